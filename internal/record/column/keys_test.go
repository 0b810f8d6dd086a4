package column

import (
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMarksKeepTheirStoredForm(t *testing.T) {
	golden, err := os.ReadFile("testdata/marks-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	keys := []string{"E", "", "a\"].[icefence key v1 \"é\n", ShortKey(strings.Repeat("k", 256))}
	var written strings.Builder
	for _, key := range keys {
		written.WriteString(KeyMark.Add("", key) + "\n")
	}
	written.WriteString(AliasMark.Add("", "ref") + "\n")
	if written.String() != string(golden) {
		t.Errorf("the marks are now\n%s", &written)
	}
	if read := KeyMark.In(string(golden)); !slices.Equal(read, keys) {
		t.Errorf("the stored keys read as %q", read)
	}
}

func FuzzAMarkReadsBackAfterAnyComment(f *testing.F) {
	f.Add("by hand", "E")
	f.Add(`[icefence key v1 "`, `"] [icefence alias v1 "x"]`)
	f.Add(`[icefence key v1 "\`, strings.Repeat("é", 200))
	f.Fuzz(func(t *testing.T, comment, key string) {
		if !utf8.ValidString(key) {
			return
		}
		key = ShortKey(key)
		got, want := KeyMark.In(KeyMark.Add(comment, key)), append(KeyMark.In(comment), key)
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if name := MadeName(key, 2); !IsMadeName(name, key) && name != key || len(name) > MaxNameBytes {
			t.Errorf("%q is no name for %q", name, key)
		}
	})
}
