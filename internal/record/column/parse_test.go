package column

import (
	"encoding/json"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
)

func FuzzExactNumbersAgreeWithBigRat(f *testing.F) {
	for _, seed := range []string{
		"0", "-0.0e5", "1", "-1", "10", "0.010", "1.50e1", "1200e-2", "1E+2", "01", "1.", "-", "1e",
		"9223372036854775807", "9223372036854775808",
		"-9223372036854775808", "-9223372036854775809", "99999999999999999999999999999999999999",
		"100000000000000000000000000000000000000",
	} {
		f.Add(seed, uint8(37), uint8(0))
		f.Add(seed, uint8(3), uint8(2))
	}
	longExponent := regexp.MustCompile(`[eE][+-]?[0-9]{4}`)
	power := func(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }
	f.Fuzz(func(t *testing.T, text string, p, s uint8) {
		valid := json.Valid([]byte(text)) && (text[0] == '-' || isDigit(text[0])) && isDigit(text[len(text)-1])
		if valid != (text != "" && NumberLen([]byte(text)) == len(text)) {
			t.Fatalf("valid: %v, but NumberLen is %d", valid, NumberLen([]byte(text)))
		}
		if !valid || longExponent.MatchString(text) {
			return
		}
		want, _ := new(big.Rat).SetString(text)
		if got, ok := ParseLong([]byte(text)); ok != (want.IsInt() && want.Num().IsInt64()) ||
			ok && got != want.Num().Int64() {
			t.Fatalf("ParseLong = %d, %v", got, ok)
		}

		precision, scale := 1+int(p%38), int(s%39)
		want.Mul(want, new(big.Rat).SetInt(power(scale)))
		value, ok := parseExact([]byte(text), precision, scale)
		got := new(big.Int).Lsh(big.NewInt(int64(value.high)), 64)
		got.Add(got, new(big.Int).SetUint64(value.low))
		if ok != (want.IsInt() && want.Num().CmpAbs(power(precision)) < 0) || ok && got.Cmp(want.Num()) != 0 {
			t.Fatalf("as decimal(%d,%d): %v, %v", precision, scale, got, ok)
		}
	})
}

// checkShortNumber reports how many of a long and a double column took text the fast path.
func checkShortNumber(t *testing.T, rows *Buffer, text []byte) (taken int) {
	for _, node := range rows.Layout.Leaves {
		length := rows.AppendShortNumber(node, 0, text)
		got, appended := rows.Last(node)
		rows.Rollback()
		if length == 0 && !appended {
			continue
		}
		if length == 0 || length != NumberLen(text) {
			t.Fatalf("%q starts with a number of %d bytes, not %d", text, NumberLen(text), length)
		}
		reason := rows.AppendNumber(node, 0, text[:length])
		if want, _ := rows.Last(node); reason != OK || got.Num != want.Num {
			t.Fatalf("%q as %s is %#x, want %#x %s", text, node.Type, got.Num, want.Num, reason)
		}
		rows.Rollback()
		taken++
	}
	return taken
}

func numberColumns(t testing.TB) *Buffer {
	layout, err := NewLayout(iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: "l", Type: iceberg.Int64Type{}},
		iceberg.NestedField{ID: 2, Name: "d", Type: iceberg.Float64Type{}}))
	if err != nil {
		t.Fatal(err)
	}
	return NewBuffer(layout)
}

func TestShortNumbersAgreeWithTheGeneralWay(t *testing.T) {
	rows, random, taken := numberColumns(t), rand.New(rand.NewPCG(1, 2)), 0
	const cases, others = 100_000, "..........--eE+,}/: \x00\xb0\xff"
	for range cases {
		text := make([]byte, random.IntN(28))
		for i := range text {
			text[i] = byte('0' + random.IntN(10))
			if random.IntN(8) == 0 {
				text[i] = others[random.IntN(len(others))]
			}
		}
		if random.IntN(4) == 0 {
			text = append([]byte{'-'}, text...)
		}
		taken += checkShortNumber(t, rows, text)
	}
	if taken < cases/2 {
		t.Fatalf("only %d numbers took the fast path", taken)
	}
}

func FuzzShortNumbersAgreeWithTheGeneralWay(f *testing.F) {
	for _, seed := range []string{
		"-0", "-0.0,", "00", "1.e5", "9007199254740993", "0.000000000000001", "999999999999999999}",
		"9999999999999999999",
	} {
		f.Add([]byte(seed))
	}
	rows := numberColumns(f)
	f.Fuzz(func(t *testing.T, text []byte) { checkShortNumber(t, rows, text) })
}

func FuzzTimestampsAgreeWithPackageTime(f *testing.F) {
	for _, seed := range []string{
		"2026-03-31T03:17:37.260514+00:00", "2026-03-31 03:17:37+00", "2026-03-31t03:17:37-0130", "2026-03-31T03:17z",
		"1969-12-31T23:59:59.999999999",
		"2024-02-29T00:00:00Z", "2100-02-29T00:00:00Z", "2000-02-29T00:00:00Z", "2024-03-01T00:00:00Z",
		"2024-04-31T00:00:00Z", "0000-01-01T00:00:00Z",
		"2026-01-01T24:00:00Z", "2026-01-01T23:59:60Z", "2026-01-01T00:00:00.Z", "2026-01-01T00:00:00.1234567890Z",
		"2026-01-01T00:00:00+1", "2026-01-01",
	} {
		f.Add(seed)
	}
	grammar := regexp.MustCompile(
		`^(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d)(:\d\d(?:\.\d{1,9})?)?(?:[Zz]|([+-](?:[01]\d|2[0-3]))(?::?([0-5]\d))?)?$`)
	f.Fuzz(func(t *testing.T, text string) {
		var want time.Time
		valid := false
		if parts := grammar.FindStringSubmatch(text); parts != nil {
			for i, absent := range map[int]string{3: ":00", 4: "+00", 5: "00"} {
				if parts[i] == "" {
					parts[i] = absent
				}
			}
			var err error
			want, err = time.Parse(time.RFC3339Nano, parts[1]+"T"+parts[2]+parts[3]+parts[4]+":"+parts[5])
			valid = err == nil && want.Year() > 0
		}
		if got, _, ok := ParseTimestamp([]byte(text)); ok != valid ||
			ok && got != (Instant{want.Unix(), int64(want.Nanosecond())}) {
			t.Fatalf("got %v, %v; want %v, %v", got, ok, want, valid)
		}
	})
}

func FuzzLongDigitsAgreeWithStrconv(f *testing.F) {
	for _, seed := range []string{
		"1767225600123456", "176722560012345678", "9223372036854775807", "9223372036854775808", "9999999999999999999",
		"18446744073709551617", "0767225600123456", "1767225600123456.5", "1767225600123456E1", "1767225,00123456",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		padded := []byte(text + `,"next":1234567890123456}`)
		size := NumberLen(padded)
		want, err := strconv.ParseInt(string(padded[:size]), 10, 64)
		if err != nil || want < 1e15 {
			want, size = 0, 0
		}
		if got, length := ParseLongDigits(padded); got != want || length != size {
			t.Errorf("%q gives %d in %d bytes, want %d in %d", text, got, length, want, size)
		}
	})
}
