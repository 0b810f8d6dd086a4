package fieldpath

import (
	"slices"
	"testing"
	"unicode/utf8"
)

func join(steps []Step) string {
	var path []byte
	for _, step := range steps {
		path = Append(path, step)
	}
	return string(path)
}

func TestStoredPathsKeepTheirForm(t *testing.T) {
	for path, steps := range map[string][]Step{
		`price`:                 {Key("price")},
		`items[2].price`:        {Key("items"), {Index: 2}, Key("price")},
		`["http.method"]`:       {Key("http.method")},
		`labels[""].a b`:        {Key("labels"), Key(""), Key("a b")},
		`m["<a>[\"x\"]"][0][1]`: {Key("m"), Key(`<a>["x"]`), {Index: 0}, {Index: 1}},
	} {
		if got, ok := Parse(path); join(steps) != path || !ok || !slices.Equal(got, steps) {
			t.Errorf("%s is written as %s and read as %v", path, join(steps), got)
		}
	}
	for _, text := range []string{"", ".a", "a.", "a..b", "a[", "a[-1]", "a[0]b", `a["b]`, `a["b"`} {
		if steps, ok := Parse(text); ok {
			t.Errorf("%s is read as %v", text, steps)
		}
	}
}

func FuzzAnyKeysReadBack(f *testing.F) {
	f.Add("a.b", `["`, uint16(3))
	f.Fuzz(func(t *testing.T, first, second string, index uint16) {
		Parse(first)
		steps := []Step{Key(first), {Index: int(index)}, Key(second), Key(first)}
		if got, _ := Parse(join(steps)); utf8.ValidString(first) && utf8.ValidString(second) &&
			!slices.Equal(got, steps) {
			t.Errorf("%v reads back as %v", steps, got)
		}
	})
}
