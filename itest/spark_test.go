//go:build itest

package itest

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// sparkColumn is a column of one type, with row n's value as JSON, as a Spark literal, and as Spark prints it.
type sparkColumn struct {
	name, typ  string
	value      func(n int) (sent any, literal, shown string)
	transforms []string
}

// The first rows are negative or before 1970, where hashing and rounding go wrong most easily.
const sparkRows, sparkZero = 8, 3

// sparkTime leaves a year between rows: before 1970, Iceberg also reads the next partition, for the
// sake of old writers.
func sparkTime(n int) time.Time {
	return time.Date(1970, 1, 1, 23, 59, 59, 999_999_000, time.UTC).AddDate(0, 0, 800*(n-sparkZero)-1)
}

func plain(sent any) (any, string, string) { return sent, fmt.Sprint(sent), fmt.Sprint(sent) }

func timeValue(keyword, layout, zone string) func(int) (any, string, string) {
	return func(n int) (any, string, string) {
		text := sparkTime(n).Format(layout)
		return text + zone, fmt.Sprintf("%s '%s'", keyword, text), text
	}
}

func bytesValue(n int) (any, string, string) {
	raw := []byte{0xff, byte(n), 0, 0x80}
	return base64.StdEncoding.EncodeToString(raw), fmt.Sprintf("X'%X'", raw), fmt.Sprintf("%X", raw)
}

func decimalValue(format string) func(int) (any, string, string) {
	return func(n int) (any, string, string) {
		text := fmt.Sprintf(format, 2*(n-sparkZero)+1)
		return json.Number(text), text, text
	}
}

// sparkColumns has every type but time and the nanosecond timestamps, which Spark cannot read from Iceberg.
var sparkColumns = []sparkColumn{
	{"flag", "boolean", func(n int) (any, string, string) { return plain(n%2 == 0) }, nil},
	{"i", "int", func(n int) (any, string, string) {
		return plain(101 * (n - sparkZero))
	}, []string{"identity(%s)", "bucket(64,%s)", "truncate(10,%s)"}},
	{"l", "long", func(n int) (any, string, string) {
		return plain(9007199254740993 * int64(n-sparkZero))
	}, []string{"bucket(64,%s)", "truncate(1000,%s)"}},
	{"f", "float", func(n int) (any, string, string) { return plain(float64(n) - 0.5) }, nil},
	{"d", "double", func(n int) (any, string, string) { return plain(float64(n) - 0.25) }, nil},
	{"small", "decimal(9,2)", decimalValue("%d.05"), []string{"identity(%s)", "bucket(64,%s)", "truncate(50,%s)"}},
	{"medium", "decimal(18,2)", decimalValue("%d000000000000.05"), nil},
	{"large", "decimal(38,10)", decimalValue("%d0000000000000000000000.0000000001"), []string{"bucket(64,%s)"}},
	{"dt", "date", timeValue("DATE", time.DateOnly, ""), []string{
		"identity(%s)", "bucket(64,%s)", "year(%s)", "month(%s)", "day(%s)",
	}},
	{"ts", "timestamp", timeValue("TIMESTAMP_NTZ", "2006-01-02 15:04:05.000000", ""), []string{"hour(%s)"}},
	{"tz", "timestamptz", timeValue("TIMESTAMP", "2006-01-02 15:04:05.000000", "Z"), []string{
		"identity(%s)", "bucket(64,%s)", "year(%s)", "month(%s)", "day(%s)", "hour(%s)",
	}},
	{"s", "string", func(n int) (any, string, string) {
		text := fmt.Sprintf("é😀%d/x", n)
		return text, fmt.Sprintf(`'\u00e9\U0001F600%d/x'`, n), text
	}, []string{"identity(%s)", "bucket(64,%s)", "truncate(3,%s)"}},
	{"id", "uuid", func(n int) (any, string, string) {
		return plain(fmt.Sprintf("f79c3e09-677c-4bbd-a479-3f349cb785e%d", n))
	}, nil},
	{"fx", "fixed(4)", bytesValue, nil},
	{"bin", "binary", bytesValue, []string{"bucket(64,%s)", "truncate(2,%s)"}},
	{"list", "list<struct<a: long, b: list<string>>>", func(n int) (any, string, string) {
		return []any{map[string]any{"a": n, "b": []any{"x", nil}}, nil}, "", fmt.Sprintf("[{%d, [x, null]}, null]", n)
	}, nil},
	{"attrs", "map<int,double>", func(n int) (any, string, string) {
		return map[string]any{fmt.Sprint(n): 1.5}, "", fmt.Sprintf("{%d -> 1.5}", n)
	}, nil},
}

// sparkCheck is a query, and the rows that it must give. With prunes, it may read only one file for each.
type sparkCheck struct {
	what, sql string
	want      []string
	prunes    bool
}

func TestSpark(t *testing.T) {
	t.Parallel()
	t.Run("reads every type and prunes on every transform", sparkReadsAndPrunes)
	t.Run("reads every type that a writer schema gives a new column", sparkReadsEveryTypeThatASchemaGives)
	t.Run("reads variants back equal", sparkReadsVariants)
	t.Run("reads variants of a table that it writes too", sparkSharesAVariantColumn)
	t.Run("changes a table that the sink writes and compacts", sparkChangesATableBesideTheSink)
	t.Run("deletes and updates rows, which verify and replay respect", sparkDeletesAndUpdates)
	t.Run("expires snapshots and removes orphans in a wide topic's table", sparkCleansAWideTable)
	t.Run("reads a retyped table, as do DuckDB and PyIceberg", threeEnginesReadARetypedTable)
}

func sparkReadsAndPrunes(t *testing.T) {
	// With no column metrics, only partition values can prune.
	settings := "properties: {write.metadata.metrics.default: none}\ncolumns:\n  types:\n"
	pipelines := "pipelines:\n  types: {topic: in, table: spark.types}\n"
	var checks []sparkCheck
	for _, column := range sparkColumns {
		settings += fmt.Sprintf("    %s: %q\n", column.name, column.typ)
		checks = append(checks, column.valuesCheck())
		for _, transform := range column.transforms {
			term, name := fmt.Sprintf(transform, column.name), fmt.Sprint("p", len(checks))
			pipelines += fmt.Sprintf("  %s: {topic: in, table: spark.%[1]s, partition-by: %q}\n", name, term)
			_, first, _ := column.value(0)
			_, late, _ := column.value(6)
			sql := fmt.Sprintf("SELECT string(n) FROM spark.%s WHERE %s IN (%s, %s)", name, column.name, first, late)
			checks = append(checks, sparkCheck{term, sql, []string{"0", "6"}, true})
		}
	}
	icefence := stack.NewProcesses(t)
	for name, text := range map[string]string{"in.jsonl": sparkInput(t), "settings.yaml": settings + pipelines} {
		if err := os.WriteFile(filepath.Join(icefence.Dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	icefence.Run("dev", "--once", "--input", "in.jsonl", "--config", "settings.yaml",
		"--catalog", stack.Catalog.URL, "--interval", "1h", "--dead-letters", "stop")
	saveIn(t, icefence.Dir, "pages.jsonl", pagesInput())
	icefence.Run("dev", "--once", "--input", "pages.jsonl",
		"--table", "spark.pages", "--catalog", stack.Catalog.URL, "--interval", "1h")
	lz4 := saveIn(t, icefence.Dir, "lz4.yaml", []byte("properties: {write.parquet.compression-codec: lz4}"))
	icefence.Run("dev", "--once", "--input", "pages.jsonl", "--table", "spark.lz4",
		"--config", lz4, "--catalog", stack.Catalog.URL, "--interval", "1h")
	checks = slices.Concat(checks, pagesChecks("spark.pages"), pagesChecks("spark.lz4"))

	for _, check := range checks {
		answer := stack.Spark(t).Ask(t, check.sql)
		if !slices.Equal(answer.Rows, check.want) {
			t.Errorf("%s: Spark reads %q, want %q", check.what, answer.Rows, check.want)
		}
		if check.prunes && (answer.Read > len(check.want) || answer.Skipped == 0) {
			t.Errorf("%s: Spark read %d files and skipped %d", check.what, answer.Read, answer.Skipped)
		}
	}
}

func (c sparkColumn) valuesCheck() sparkCheck {
	spell := "string"
	if c.typ == "binary" || strings.HasPrefix(c.typ, "fixed") {
		spell = "hex"
	}
	check := sparkCheck{
		what: c.typ,
		sql:  fmt.Sprintf("SELECT concat(n, ': ', coalesce(%s(%s), 'NULL')) FROM spark.types", spell, c.name),
	}
	for n := range sparkRows {
		_, _, shown := c.value(n)
		check.want = append(check.want, fmt.Sprintf("%d: %s", n, shown))
	}
	check.want = append(check.want, fmt.Sprintf("%d: NULL", sparkRows))
	return check
}

// sparkInput ends with a record that has no value for any column.
func sparkInput(t *testing.T) string {
	var lines strings.Builder
	for n := range sparkRows + 1 {
		record := map[string]any{"n": n}
		for _, column := range sparkColumns {
			if n < sparkRows {
				record[column.name], _, _ = column.value(n)
			}
		}
		if err := json.NewEncoder(&lines).Encode(record); err != nil {
			t.Fatal(err)
		}
	}
	return lines.String()
}

// pagesRows fill several pages of each column.
const pagesRows = 45_000

func pagesInput() (lines []byte) {
	for n := range pagesRows {
		rare := ""
		if n%11 == 0 || n/1000 == 7 {
			rare = fmt.Sprintf(`,"rare":%d`, n*n)
		}
		lines = fmt.Appendf(lines, `{"n":%d,"id":"%x","kind":"k%d","slow":%d,"mixed":%d,"odd":%t,"l":[%s]%s}`+"\n",
			n, md5.Sum(fmt.Append(nil, n)), n%300, n/500, n*n%999_983, n%2 == 1, strings.Repeat(`"x",`, n%3+1)+"null",
			rare)
	}
	return lines
}

// pagesChecks has Spark work out each value. Iceberg has one reader for flat columns, and another for nested ones.
func pagesChecks(table string) (checks []sparkCheck) {
	const flat = "id = md5(string(n)) AND kind = concat('k', n % 300) " +
		"AND slow = n div 500 AND mixed = n * n % 999983 " +
		"AND odd = (n % 2 = 1) AND rare <=> if(n % 11 = 0 OR n div 1000 = 7, n * n, NULL)"
	for _, condition := range []string{flat, flat + " AND l = array_append(array_repeat('x', int(n % 3 + 1)), NULL)"} {
		sql := "SELECT string(count(DISTINCT n)) FROM " + table + " WHERE " + condition
		checks = append(checks, sparkCheck{what: sql, sql: sql, want: []string{fmt.Sprint(pagesRows)}})
	}
	return checks
}
