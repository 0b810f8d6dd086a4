//go:build itest

package itest

import (
	"fmt"
	"slices"
	"testing"
)

// sparkVariants are as Spark prints them. Most of their fields are shredded, and each has something that is not.
var sparkVariants = []string{
	`{"e":"trade","geo":{"lat":12.345678901234567891},"items":[{"n":1},{"n":2,"x":[]}],"ok":true,"price":19.99}`,
	`{"":0,"E":1700000000,"e":"é😀","http.method":"GET","id":9007199254740993,"items":[],"ok":false,"price":20}`,
	`{"e":null,"geo":{},"http.method":7,"id":18446744073709551615,"items":[null,"x",{}],"price":"n/a"}`,
	`{"e":"quote","geo":{"lat":-1},"http.method":"PUT","id":-1,"items":[{"n":3}],"price":-0.5}`,
	`{}`, `[1,{"a":null}]`, `"text"`,
}

func sparkReadsVariants(t *testing.T) {
	var input []byte
	var want []string
	// The first four are frequent. Row 0 has a rare field, which stays encoded.
	values := slices.Concat([]string{`{"e":"first","rare":{"a":[1.5]}}`}, slices.Repeat(sparkVariants[:4], 4), sparkVariants)
	for n, value := range values {
		input = fmt.Appendf(input, `{"n":%d,"v":%s,"s":{"v":%[2]s},"l":[null,%[2]s],"m":{"k":%[2]s}}`+"\n", n, value)
		want = append(want, fmt.Sprintf("%d | %s | %[2]s | %[2]s | %[2]s", n, value))
	}
	slices.Sort(want)
	icefence := stack.NewProcesses(t)
	saveIn(t, icefence.Dir, "in.jsonl", append(input, `{"n":-1,"v":null}`...))
	settings := saveIn(t, icefence.Dir, "settings.yaml", []byte(`properties: {format-version: "3"}
columns: {types: {v: variant, s.v: variant, l: list<variant>, m: "map<string,variant>"}}`))
	icefence.Run("dev", "--once", "--input", "in.jsonl", "--config", settings, "--table", "variants.events",
		"--catalog", stack.Catalog.URL, "--interval", "1h", "--dead-letters", "stop")

	const from = " FROM variants.events WHERE "
	for sql, want := range map[string][]string{
		"SELECT string(n), to_json(v), to_json(s.v), to_json(l[1]), to_json(m['k'])" + from + "l[0] IS NULL AND n >= 0": want,
		"SELECT string(n)" + from + "v IS NULL": {"-1"},
		"SELECT variant_get(v, '$.e', 'string'), string(variant_get(v, '$.rare.a[0]', 'double'))" + from + "n = 0": {
			"first | 1.5",
		},
		"SELECT string(count(*))" + from + "try_variant_get(v, '$.price', 'decimal(9,2)') = 19.99 " +
			"AND variant_get(v, '$.items[1].n', 'int') = 2": {"5"},
		"SELECT string(count(*))" + from + "is_variant_null(variant_get(v, '$.e'))": {"5"},
	} {
		if got := stack.Spark(t).Ask(t, sql).Rows; !slices.Equal(got, want) {
			t.Errorf("%s: Spark reads %q, want %q", sql, got, want)
		}
	}
}
