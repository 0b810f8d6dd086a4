package keyfold

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/icefence/icefence/internal/record/column"
)

func textOf(values ...string) string {
	var key Key
	for _, value := range values {
		key.Add(&column.Node{Kind: column.String}, column.Value{Bytes: []byte(value)})
	}
	return string(key.Text())
}

func TestKeysAreDistinctPrintableAndShort(t *testing.T) {
	long, seen := strings.Repeat("é", 1<<16), map[string]bool{}
	for _, values := range [][]string{
		{""}, {"", ""}, {"a", "b"}, {`a", "b`}, {"\xff"}, {"\xfe"}, {"\x1b[2J\u202e"}, {long + "1"}, {long + "2"},
	} {
		text := textOf(values...)
		if text == "" || seen[text] || len(text) > maxKeyBytes || !utf8.ValidString(text) ||
			strings.ContainsAny(text, "\x1b\u202e") {
			t.Errorf("%.20q became %.200q", values, text)
		}
		seen[text] = true
	}
}

func TestADecimalIsTheSameKeyAtAnyPrecision(t *testing.T) {
	for _, value := range []column.Value{{Num: -258}, {Bytes: []byte("\xff\xff\xff\xff\xff\xff\xff\xfe\xfe")}} {
		var key Key
		key.Add(&column.Node{Kind: column.Decimal, Scale: 2, InBytes: value.Bytes != nil}, value)
		if got := string(key.Text()); got != "-2.58" {
			t.Errorf("%+v became %s", value, got)
		}
	}
}
