package variant

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	arrow "github.com/apache/arrow-go/v18/parquet/variant"

	"github.com/icefence/icefence/internal/record/column"
)

func built(build func(*Builder)) []byte {
	var b Builder
	b.Reset()
	build(&b)
	return slices.Concat(b.Finish())
}

func parts(stored []byte) (metadata, value []byte) {
	_, value = Split(stored)
	return stored[:len(stored)-len(value)], value
}

func TestANumberGetsTheFirstTypeThatHoldsItsDigits(t *testing.T) {
	nines := strings.Repeat("9", MaxDigits)
	for want, numbers := range map[Type][]string{
		Int8: {"0", "127", "-128", "1e2", "0e999"}, Int16: {"128", "-129", "32767"}, Int32: {"32768", "-2147483648"},
		Int64:    {"2147483648", "9007199254740993", "-9223372036854775808"},
		Decimal4: {"19.99", "20.0", "-0.000000001", "1.5e-3", "99999999.9"},
		Decimal8: {"0.0000000001", "100000000.0", "0.30000000000000004"},
		Decimal16: {
			"9223372036854775808", nines, "-0." + nines, "1e37", "1e-38", "0.0000000000000000001",
			"0.5" + strings.Repeat("0", 50),
		},
		Double: {"-0", "-0.0", "1e38", "5e-324", "1.7976931348623157e308", "1.0000000000000001e-50"},
		String: {nines + "9", "1e999", "1e-999", "1.00000000000000000001e50"},
	} {
		for _, number := range numbers {
			if _, got := Split(built(func(b *Builder) { b.Number([]byte(number)) })); got.Type() != want {
				t.Errorf("%s has type %d, want %d", number, got.Type(), want)
			}
		}
	}
}

func FuzzANumberKeepsItsValue(f *testing.F) {
	for _, seed := range []string{
		"0", "-1", "-0.50", "12345678", "1234567890123456.12345678", "-1234567890123456.12345678",
		"123456789.123456789", "1234567890.123456789", "0.123456789",
		"1E+2", "120e-1", "18446744073709551615", "1e300", "1.", "01", "-",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		length := column.NumberLen(text)
		if short := new(Builder).ShortNumber(text); short != 0 && short != length {
			t.Fatalf("the short number has %d bytes, and the number %d", short, length)
		}
		text = text[:length]
		if at := bytes.IndexAny(text, "eE"); length == 0 || at >= 0 && length-at > 5 {
			return
		}
		stored := built(func(b *Builder) { b.Number(text) })
		value, err := arrow.New(parts(stored))
		if err != nil {
			t.Fatal(err)
		}
		read := strings.Trim(string(AppendJSON(nil, stored)), `"`)
		if float, ok := value.Value().(float64); ok && !bytes.Equal(significant([]byte(read)), significant(text)) {
			read = fmt.Sprintf("%.*e", len(significant(text))-1, float)
		}
		want, _ := new(big.Rat).SetString(string(text))
		if got, ok := new(big.Rat).SetString(read); !ok || got.Cmp(want) != 0 {
			t.Fatalf("%s reads back as %s", text, read)
		}
	})
}

// Each size needs wider ids, offsets or counts than the one before.
func TestArrowReadsContainersOfEverySize(t *testing.T) {
	var b Builder
	for _, size := range []int{0, 3, 64, 256, 3, 9000} {
		b.Reset()
		object := b.Open()
		for i := range size {
			b.Key(fmt.Append(nil, "a long key ", size-i))
			b.Text(fmt.Append(nil, "value ", size-i))
		}
		b.Key(nil)
		array := b.Open()
		for i := range size {
			b.Element()
			b.Int(int64(i))
		}
		b.CloseArray(array)
		b.CloseObject(object)
		value, err := arrow.New(b.Finish())
		if err != nil {
			t.Fatal(err)
		}
		var keys []string
		for key, field := range value.Value().(arrow.ObjectValue).Values() {
			keys = append(keys, key)
			if key == "" && field.Value().(arrow.ArrayValue).Len() != uint32(size) ||
				key != "" && field.Value() != strings.Replace(key, "a long key", "value", 1) {
				t.Fatalf("of %d fields, %q is %.100v", size, key, field)
			}
		}
		if len(keys) != size+1 || !slices.IsSorted(keys) {
			t.Errorf("of %d fields, the keys are %.10q", size, keys)
		}
	}
}

func TestCopyRefusesWhatIsDamaged(t *testing.T) {
	const keys = "\x01\x02\x00\x01\x02aa"
	// Both elements of each array are the same bytes, so these 400 bytes stand for 2^80 nulls.
	overlapping := "\x00"
	for range 80 {
		overlapping = "\x03\x02\x00\x00\x01" + overlapping
	}
	for name, c := range map[string]struct{ metadata, value, want string }{
		"no metadata":      {"", "\x00", "damaged"},
		"a later version":  {"\x02\x00\x00", "\x00", "version 2"},
		"a later type":     {keys, "\x7c", "type 31"},
		"a short integer":  {keys, "\x18\x01", "damaged"},
		"no UTF-8":         {keys, "\x05\xff", "damaged"},
		"an unknown key":   {keys, "\x02\x01\x02\x00\x01\x00", "damaged"},
		"a repeated key":   {keys, "\x02\x02\x00\x01\x00\x01\x02\x00\x00", "twice"},
		"too high a scale": {keys, "\x20\x27\x01\x00\x00\x00", "damaged"},
		"overlapping":      {keys, overlapping, "damaged"},
	} {
		built(func(b *Builder) {
			if err := b.Copy([]byte(c.metadata), []byte(c.value)); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%s: %v, want %q", name, err, c.want)
			}
		})
	}
}

// Whatever Copy takes, the readers that trust a builder can read, and so can arrow-go.
func FuzzCopy(f *testing.F) {
	for _, seed := range []string{`null`, `{"b":[1,-2.5,"x",{"a":true}],"a":{},"":1e300}`, `[70000,[[]]]`} {
		value, err := arrow.ParseJSON(seed, false)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(value.Metadata().Bytes(), value.Bytes())
	}
	f.Fuzz(func(t *testing.T, metadata, value []byte) {
		var err error
		stored := built(func(b *Builder) { err = b.Copy(metadata, value) })
		if err != nil {
			return
		}
		metadata, value = parts(stored)
		if Value(value).Size() != len(value) || len(AppendJSON(nil, stored)) == 0 {
			t.Fatalf("the value %x says that it has %d bytes", value, Value(value).Size())
		}
		if _, err := arrow.New(metadata, value); err != nil && !strings.Contains(err.Error(), "depth") {
			t.Fatal(err)
		}
		again := built(func(b *Builder) { err = b.Copy(metadata, value) })
		if err != nil || !bytes.Equal(AppendJSON(nil, again), AppendJSON(nil, stored)) {
			t.Fatalf("a copy of %x is %x: %v", stored, again, err)
		}
	})
}
