package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/google/go-cmp/cmp"
)

const variantHint = "columns: {types: {v: variant}}\n"

// variantValues have their keys in order, as a variant is printed.
var variantValues = []string{
	`{}`, `{"E":1,"e":"trade","price":20,"tags":[]}`, `{"e":"quote","price":19.99,"tags":["a",null]}`,
	`{"e":null,"id":18446744073709551615,"price":"n/a"}`, `"text"`, `[1,{"a":{}}]`, `null`, `{"e":"trade","price":5.5}`,
}

func (g *testGroup) produceVariants(from, to int) {
	for _, n := range span(from, to) {
		g.produce(0, fmt.Sprintf(`{"n":%d,"v":%s}`, n, variantValues[n]))
	}
}

// wantVariants demands that iceberg-go's scan, through `show`, gives each record's value once.
func (g *testGroup) wantVariants() {
	g.Helper()
	var shown struct {
		Tables []struct {
			Rows []struct {
				N int
				V json.RawMessage
			}
		}
	}
	g.must(json.Unmarshal([]byte(g.cli(0, "show", "--json", "--table", "db.t")), &shown))
	got := make([]string, len(variantValues))
	for _, row := range shown.Tables[0].Rows {
		got[row.N] += strings.Join(strings.Fields(string(row.V)), "")
	}
	if diff := cmp.Diff(variantValues, got); diff != "" {
		g.Fatal(diff)
	}
}

func (g *testGroup) wantShredded(path, column string) {
	g.Helper()
	reader, err := file.OpenParquetFile(strings.TrimPrefix(path, "file://"), false)
	g.must(err)
	defer reader.Close()
	if reader.MetaData().Schema.ColumnIndexByName(column) < 0 {
		g.Fatalf("%s is not among the columns of %s", column, reader.MetaData().Schema)
	}
}

func TestVariantsOutlastCompactionAndReplay(t *testing.T) {
	for name, settings := range map[string]string{"appends": "", "keyed": "key: [n]\n"} {
		t.Run(name, func(t *testing.T) {
			g := newTestGroup(t, 1)
			g.settings += variantHint + settings + "properties: {format-version: \"3\"}\n"
			g.start("run", "--interval", "1h")
			for _, from := range []int{0, 4} {
				g.produceVariants(from, from+4)
				g.cli(0, "commit", "--wait")
			}
			g.wantVariants()
			g.upkeep()
			tasks, err := g.loaded().Scan().PlanFiles(g.Context())
			g.must(err)
			if len(tasks) != 1 {
				t.Fatalf("compaction left %d files", len(tasks))
			}
			g.wantShredded(tasks[0].File.FilePath(), "v.typed_value.price.typed_value")
			g.wantVariants()
			g.cli(0, "offsets", "replay", "--from", "0:5", "--yes")
			g.cli(0, "commit", "--wait")
			g.wantVariants()
			g.cli(0, "verify")
		})
	}
}

func TestAVariantNeedsFormatVersion3(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings += variantHint
	g.produceVariants(0, 3)
	const advice = `is a variant; set properties: {format-version: `
	g.wantText(g.cli(0, "check"), "would stop their topic", advice)
	g.wantText(g.cli(1, "run", "--once"), advice)
	g.settings += "properties: {format-version: \"3\"}\n"
	g.wantText(g.cli(0, "preview"), "variant", variantValues[2])
}

func TestAParquetArchiveShredsVariants(t *testing.T) {
	g := newDefaultGroup(t, 1, "records: 3, encoding: parquet", "format: json\n"+variantHint)
	g.produceVariants(0, 3)
	g.cli(0, "run", "--once")
	objects, err := filepath.Glob(filepath.Join(g.folder, "in", "0", "*.parquet"))
	g.must(err)
	g.wantShredded(slices.Min(objects), "v.typed_value.e.typed_value")
	g.cli(0, "verify")
}
