//go:build itest

package itest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/itest/internal/rig"
)

// sparkVariants are as Spark prints them. Most fields of the first four are shredded, and each has one that is not.
var sparkVariants = []string{
	`{"e":"trade","geo":{"lat":12.345678901234567891},"items":[{"n":1},{"n":2,"x":[]}],"ok":true,"price":19.99}`,
	`{"":0,"E":1700000000,"e":"é😀","http.method":"GET","id":9007199254740993,"items":[],"ok":false,"price":20}`,
	`{"e":null,"geo":{},"http.method":7,"id":18446744073709551615,"items":[null,"x",{}],"price":"n/a"}`,
	`{"a, (b)":1.0E300,"e":"quote","geo":{"lat":-1},"http.method":"PUT","id":-1,"items":[{"n":3}],"price":-0.5}`,
	`{}`, `[1,{"a":null}]`, `"text"`, `{"e":"` + strings.Repeat("long ", 20_000) + `"}`,
	strings.Repeat(`{"geo":[`, 40) + strings.Repeat(`]}`, 40), wideObject(),
}

// wideObject has more keys than a byte counts. Java sorts the last two otherwise than the encoding does.
func wideObject() string {
	var fields strings.Builder
	for n := range 300 {
		fmt.Fprintf(&fields, `"k%03d":%[1]d,`, n)
	}
	return `{` + fields.String() + `"😀":2,"Ａ":1}`
}

func sparkMustRead(t *testing.T, sql string, want ...string) {
	t.Helper()
	got := stack.Spark(t).Ask(t, sql).Rows
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), got); diff != "" {
		t.Errorf("%s: %.3000s", sql, diff)
	}
}

func sparkReadsVariants(t *testing.T) {
	var input []byte
	var want []string
	// Row 0 has a rare field, which stays encoded.
	const rare = `{"e":"first","rare":{"a":[1.5]}}`
	for n, value := range slices.Concat([]string{rare}, slices.Repeat(sparkVariants[:4], 4), sparkVariants) {
		input = fmt.Appendf(input, `{"n":%d,"v":%s,"s":{"v":%[2]s},"l":[null,%[2]s],"m":{"k":%[2]s}}`+"\n", n, value)
		want = append(want, fmt.Sprintf("%d | %s | %[2]s | %[2]s | %[2]s", n, value))
	}
	icefence := stack.NewProcesses(t)
	saveIn(t, icefence.Dir, "in.jsonl", append(input, `{"n":-1,"v":null}`...))
	settings := saveIn(t, icefence.Dir, "settings.yaml", []byte(`properties: {format-version: "3"}
columns: {types: {v: variant, s.v: variant, l: list<variant>, m: "map<string,variant>"}}`))
	icefence.Run("dev", "--once", "--input", "in.jsonl", "--config", settings, "--table", "variants.events",
		"--catalog", stack.Catalog.URL, "--interval", "1h", "--dead-letters", "stop")

	const from = " FROM variants.events WHERE "
	sparkMustRead(t, "SELECT string(n), to_json(v), to_json(s.v), to_json(l[1]), to_json(m['k'])"+from+
		"l[0] IS NULL AND n >= 0", want...)
	// Without the nested columns, Spark chooses between its two readers by the manifest's bounds.
	for count, conditions := range map[int][]string{
		len(want): {"v IS NOT NULL", "s.v IS NOT NULL"},
		1: {
			"v IS NULL AND n = -1", "s.v IS NULL", "variant_get(v, '$.k299', 'int') = 299",
			"variant_get(v, '$.rare.a[0]', 'double') = 1.5 AND variant_get(v, '$.e', 'string') = 'first'",
			`variant_get(v, '$.\uFF21', 'int') = 1 AND variant_get(v, '$.\U0001F600', 'int') = 2`,
		},
		5: {
			"try_variant_get(v, '$.price', 'decimal(9,2)') = 19.99 AND variant_get(v, '$.items[1].n', 'int') = 2",
			"is_variant_null(variant_get(v, '$.e'))", "variant_get(v, '$.price', 'string') = '20'",
		},
	} {
		for _, condition := range conditions {
			sparkMustRead(t, "SELECT string(count(*))"+from+condition, fmt.Sprint(count))
		}
	}

	latest := stack.Spark(t).Ask(t, "SELECT file, string(latest_snapshot_id) "+
		"FROM variants.events.metadata_log_entries ORDER BY timestamp DESC LIMIT 1").Rows[0]
	metadata, snapshot, _ := strings.Cut(strings.TrimPrefix(latest, "file:"), " | ")
	got := runPython(t, "duckdb", "duckdb_query.py", metadata, snapshot, "1",
		"SELECT v::JSON::varchar FROM events WHERE n = 0")
	if !strings.Contains(got, strconv.Quote(rare)) {
		t.Errorf("DuckDB reads %s", got)
	}
}

// Each writer shreds in its own way, and rewrites the other's files.
func sparkSharesAVariantColumn(t *testing.T) {
	settings := saveIn(t, t.TempDir(), "settings.yaml", []byte("columns: {types: {t: "+
		"'struct<d: date, at: timestamptz, local: timestamp, id: uuid, f: float, raw: binary>'}}"))
	g := stack.NewGroup(t, rig.GroupOptions{Flags: flags("--config", settings)})
	ask := func(sql string) { stack.Spark(t).Ask(t, strings.ReplaceAll(sql, "TABLE_NAME", g.Table.Name)) }
	ask("CREATE NAMESPACE " + g.Name)
	ask("CREATE TABLE TABLE_NAME (n bigint, v variant) USING iceberg " +
		"TBLPROPERTIES ('format-version'='3', 'write.parquet.shred-variants'='true')")

	var want, bySpark []string
	var records []*kgo.Record
	const typed = `{"at":"2026-01-02 03:04:05.678+00:00","d":"1969-12-31","f":0.1,` +
		`"id":"f79c3e09-677c-4bbd-a479-3f349cb785e7","local":"2026-01-02 03:04:05","raw":"/w=="}`
	for n, value := range sparkVariants[:7] {
		bySpark = append(bySpark, fmt.Sprintf("(%d, parse_json('%s'))", -1-n, value))
		records = append(records, &kgo.Record{
			Topic: g.Topic, Value: fmt.Appendf(nil, `{"n":%d,"v":%s,"t":%s}`, n, value, typed),
		})
		want = append(want, fmt.Sprintf("%d | %s", -1-n, value), fmt.Sprintf("%d | %s", n, value))
	}
	ask("INSERT INTO TABLE_NAME VALUES " + strings.Join(bySpark, ", "))
	if err := stack.Kafka.Client(t).ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
	wantValues := func() { sparkMustRead(t, "SELECT string(n), to_json(v) FROM "+g.Table.Name, want...) }
	g.Run("run", "--once")
	wantValues()
	ask("CALL system.rewrite_data_files(table => 'TABLE_NAME', options => map('rewrite-all', 'true'))")
	g.Run("verify")
	// The retype copies v out of Spark's file.
	g.Run("retype", "--column", "t", "--to", "variant", "--yes")
	wantValues()
	sparkMustRead(t, "SELECT DISTINCT to_json(t), schema_of_variant(t) FROM "+g.Table.Name+" WHERE n >= 0",
		typed+" | OBJECT<at: TIMESTAMP, d: DATE, f: FLOAT, id: UUID, local: TIMESTAMP_NTZ, raw: BINARY>")
}
