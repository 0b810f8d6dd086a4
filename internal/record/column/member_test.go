package column

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/iceberg-go"
)

var memberTypes = []iceberg.Type{
	iceberg.PrimitiveTypes.String, iceberg.PrimitiveTypes.Int64, iceberg.PrimitiveTypes.Int32,
	iceberg.PrimitiveTypes.Float64, iceberg.PrimitiveTypes.Bool, iceberg.PrimitiveTypes.TimestampTz,
}

func layoutOfTypes(t testing.TB, required bool, types ...iceberg.Type) *Layout {
	var fields []iceberg.NestedField
	for i, each := range types {
		field := iceberg.NestedField{ID: i + 1, Name: fmt.Sprint("f", i), Type: each, Required: required}
		fields = append(fields, field)
	}
	layout, err := NewLayout(iceberg.NewSchema(0, fields...))
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

// roomyBuffer has room for some values and that many bytes in each leaf, as a buffer has after its first rows.
func roomyBuffer(layout *Layout, values, data int) *Buffer {
	b := NewBuffer(layout)
	for i := range b.leaves {
		b.leaves[i] = Leaf{
			Defs: make([]int16, 0, values), Nums: make([]int64, 0, values), Lens: make([]uint32, 0, values),
			Data: make([]byte, 0, data),
		}
	}
	return b
}

// appendToken appends one JSON value in the general way, and reports whether it is valid and fits.
func appendToken(b *Buffer, node *Node, token string) bool {
	text, quoted := strings.CutPrefix(token, `"`)
	text, closed := strings.CutSuffix(text, `"`)
	switch {
	case quoted:
		isSpecial := func(r rune) bool { return r < ' ' || r > 127 || r == '"' || r == '\\' }
		return closed && !strings.ContainsFunc(text, isSpecial) && b.AppendText(node, 0, []byte(text)) == OK
	case token == "null":
		return b.AppendNull(node, 0) == OK
	case token == "true", token == "false":
		return b.AppendBool(node, 0, token == "true") == OK
	}
	return token != "" && NumberLen([]byte(token)) == len(token) && b.AppendNumber(node, 0, []byte(token)) == OK
}

// checkValue gives text to each kind of column, and returns how many took its first value in one pass.
func checkValue(t *testing.T, layout *Layout, text []byte, room int) (taken int) {
	for _, node := range layout.Leaves {
		got, want, member := roomyBuffer(layout, 1, room), roomyBuffer(layout, 1, room), NewMember(node)
		end, _, count := got.AppendMembers(&member, 1, text, 0)
		if count > 0 && !bytes.ContainsAny(text[end:end+1], ",}") {
			t.Fatalf("%s took %d bytes of %q", node.Type, end, text)
		}
		if rest, quoted := bytes.CutPrefix(text, []byte(`"`)); count == 0 && quoted {
			end = 1 + got.AppendPlainString(node, 0, rest)
			count = min(end-1, 1)
		}
		if count > 0 && !appendToken(want, node, strings.TrimPrefix(string(text[:end]), " ")) {
			t.Fatalf("%s took %d bytes of %q", node.Type, end, text)
		}
		got.Commit()
		want.Commit()
		if !reflect.DeepEqual(got.Leaf(node), want.Leaf(node)) {
			t.Fatalf("%s made %+v of %q, want %+v", node.Type, got.Leaf(node), text, want.Leaf(node))
		}
		taken += count
	}
	return taken
}

var memberSamples = []string{
	`""`, `"a"`, `"` + strings.Repeat("x", 31) + `"`, `"` + strings.Repeat("y", 70) + `"`, ` "spaced"`, "null", "true",
	"false", "0", "-0", "7", " -12", "0.5", "-0.0", "999999999", "2147483648", "123456789012345", "1234567890123456",
	"1234567.8901234", "0.0000000000001", "1e3", "1.5E-2", `"2024-02-29T23:59:59Z"`, `"0001-01-01 00:00:00.5"`,
	`"9999-12-31T19:09:09.123456789Z"`, `"2026-01-01T00:00:00.12345678"`, `"2026-12-31T23:59:59.9999999Z"`,
	`"1970-01-01T20:00:00.050"`,
}

// The text ends where the readable memory does, or a little before.
func TestValuesInOnePassAgreeWithTheGeneralWay(t *testing.T) {
	page := syscall.Getpagesize()
	memory, err := syscall.Mmap(-1, 0, 2*page,
		syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil || syscall.Mprotect(memory[page:], syscall.PROT_NONE) != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Munmap(memory) }()
	layouts := []*Layout{layoutOfTypes(t, false, memberTypes...), layoutOfTypes(t, true, memberTypes...)}
	random, taken := rand.New(rand.NewPCG(1, 2)), 0
	const odd = "0123456789-+.,:}e \"\\\x00\x1f\x7f\x80\xff/Z"
	for range 15_000 {
		text := []byte(memberSamples[random.IntN(len(memberSamples))] + `,"next":"0123456789012345678901234567890",`)
		for range random.IntN(3) {
			text[random.IntN(len(text)-40)] = odd[random.IntN(len(odd))]
		}
		at := page - len(text) - random.IntN(40)
		length := copy(memory[at:], text)
		if random.IntN(3) == 0 {
			length = random.IntN(length)
		}
		if random.IntN(4) == 0 {
			at = page - copy(memory[page-length:], text[:length])
		}
		taken += checkValue(t, layouts[random.IntN(2)], memory[at:at+length], random.IntN(200))
	}
	if canAppendMembers && taken < 4000 || taken < 500 {
		t.Errorf("only %d values were taken in one pass", taken)
	}
}

func FuzzValuesInOnePassAgreeWithTheGeneralWay(f *testing.F) {
	for _, sample := range memberSamples {
		f.Add([]byte(sample + "," + strings.Repeat(" ", 32)))
	}
	layout := layoutOfTypes(f, false, memberTypes...)
	f.Fuzz(func(t *testing.T, text []byte) { checkValue(t, layout, text, 256) })
}

func TestMembersGoOnWhileTheirKeysAreTheExpectedOnes(t *testing.T) {
	if !canAppendMembers {
		t.Skip("this processor takes one value at a time")
	}
	long := `"` + strings.Repeat("k", keyBytes-3) + `":`
	layout := layoutOfTypes(t, false, memberTypes[1], memberTypes[1], memberTypes[1])
	for text, want := range map[string]int{
		`1,"b":2,` + long + `3}`:       3,
		`1, "b": 2, ` + long + ` 3}`:   3,
		`1,"b":2,` + long + `3,"a":4}`: 3,
		`1,"b":2,` + long[:31] + ` :3`: 2,
		`1,"b":2,` + long + `3`:        2,
		`1,"c":2}`:                     1,
		`1}"b":2}`:                     1,
		`1,"b":2 }`:                    1,
	} {
		var members [3]Member
		for i, key := range []string{`"a":`, `"b":`, long} {
			members[i] = NewMember(layout.Leaves[i])
			members[i].Next = &members[(i+1)%3]
			members[i].SetKey([]byte(key))
		}
		// The text starts its page, since the end of a page is left to the caller.
		rows, aligned := roomyBuffer(layout, 2, 0), append(make([]byte, 0, 8192), text...)
		end, last, count := rows.AppendMembers(&members[0], 7, aligned, 0)
		if count != want || last != &members[want-1] || last.SeenIn != 7 || text[end-1] != byte('0'+want) {
			t.Errorf("%s: took %d values, up to byte %d; want %d", text, count, end, want)
		}
	}
}
