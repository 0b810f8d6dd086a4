//go:build bench && linux

package bench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	icebergtable "github.com/apache/iceberg-go/table"

	encoding "github.com/icefence/icefence/internal/record/variant"
)

type kind int

const (
	long kind = iota
	integer
	double
	text
	boolean
	timestamp
	texts
	object
	variant
)

type column struct {
	name   string
	kind   kind
	fields []column // of an object
	isKey  bool
}

// These are the columns that icefence would infer.
var clickColumns = []column{
	{name: "seq", kind: long}, {name: "event_id", kind: text},
	{name: "ts", kind: timestamp}, {name: "user_id", kind: long},
	{name: "session_id", kind: text}, {name: "event_type", kind: text},
	{name: "url", kind: text}, {name: "referrer", kind: text},
	{name: "country", kind: text}, {name: "user_agent", kind: text},
	{name: "price", kind: double}, {name: "quantity", kind: long},
	{name: "is_mobile", kind: boolean},
	{name: "geo", kind: object, fields: []column{
		{name: "lat", kind: double}, {name: "lon", kind: double}, {name: "city", kind: text},
	}},
	{name: "tags", kind: texts},
}

var kafkaColumn = column{name: "_kafka", kind: object, fields: []column{
	{name: "topic", kind: text}, {name: "partition", kind: integer},
	{name: "offset", kind: long}, {name: "timestamp", kind: timestamp},
}}

var primitives = map[kind]iceberg.Type{
	long: iceberg.Int64Type{}, integer: iceberg.Int32Type{}, double: iceberg.Float64Type{},
	text: iceberg.StringType{}, boolean: iceberg.BooleanType{}, timestamp: iceberg.TimestampTzType{},
	variant: iceberg.VariantType{},
}

func icebergFields(columns []column, lastID *int) (fields []iceberg.NestedField) {
	for _, c := range columns {
		*lastID++
		field := iceberg.NestedField{ID: *lastID, Name: c.name, Type: primitives[c.kind], Required: c.isKey}
		switch c.kind {
		case texts:
			*lastID++
			field.Type = &iceberg.ListType{ElementID: *lastID, Element: primitives[text]}
		case object:
			field.Type = &iceberg.StructType{FieldList: icebergFields(c.fields, lastID)}
		}
		fields = append(fields, field)
	}
	return fields
}

type partitionField struct {
	column    string
	transform iceberg.Transform
}

// A table has a namespace of its own, whose name also serves for its sink's group.
type table struct {
	namespace string
	catalog   *rest.Catalog
}

var tableCount atomic.Int64

// nameTable creates nothing.
func nameTable(t *testing.T) table {
	lake, err := rest.NewCatalog(t.Context(), "bench", stack.Catalog.URL)
	must(t, err)
	tb := table{namespace: fmt.Sprintf("bench%03d", tableCount.Add(1)), catalog: lake}
	t.Cleanup(func() { must(t, os.RemoveAll(filepath.Join(stack.Catalog.Warehouse, tb.namespace))) })
	return tb
}

func (tb table) name() string { return tb.namespace + ".events" }

func createTable(t *testing.T, columns []column, properties iceberg.Properties, partitionBy ...partitionField) table {
	declared := icebergFields(columns, new(0))
	var identifiers []int
	for _, field := range declared {
		if field.Required {
			identifiers = append(identifiers, field.ID)
		}
	}
	schema := iceberg.NewSchemaWithIdentifiers(0, identifiers, declared...)
	var fields []iceberg.PartitionOption
	for _, by := range partitionBy {
		fields = append(fields,
			iceberg.AddPartitionFieldByName(by.column, by.column+"_part", by.transform, schema, nil))
	}
	spec, err := iceberg.NewPartitionSpecOpts(fields...)
	must(t, err)
	tb := nameTable(t)
	must(t, tb.catalog.CreateNamespace(t.Context(), []string{tb.namespace}, nil))
	_, err = tb.catalog.CreateTable(t.Context(), catalog.ToIdentifier(tb.name()), schema,
		catalog.WithPartitionSpec(&spec), catalog.WithProperties(properties))
	must(t, err)
	return tb
}

// A commit is a table's totals as of one snapshot.
type commit struct {
	at                 time.Time
	rows, bytes, files int64
}

func commitOf(snapshot *icebergtable.Snapshot) commit {
	totals := snapshot.Summary.Properties
	return commit{
		at: time.UnixMilli(snapshot.TimestampMs), rows: int64(totals.GetInt("total-records", 0)),
		bytes: int64(totals.GetInt("total-files-size", 0)), files: int64(totals.GetInt("total-data-files", 0)),
	}
}

func (tb table) load(t *testing.T) *icebergtable.Table {
	loaded, err := tb.catalog.LoadTable(t.Context(), catalog.ToIdentifier(tb.name()))
	must(t, err)
	return loaded
}

// commits returns those that added rows, oldest first.
func (tb table) commits(t *testing.T) (commits []commit) {
	for _, snapshot := range tb.load(t).Metadata().Snapshots() {
		if snapshot.Summary.Properties.GetInt("added-records", 0) > 0 {
			commits = append(commits, commitOf(&snapshot))
		}
	}
	slices.SortFunc(commits, func(a, b commit) int { return cmp.Compare(a.rows, b.rows) })
	return commits
}

// head returns the zero commit for an empty table.
func (tb table) head(t *testing.T) commit {
	commits := append([]commit{{}}, tb.commits(t)...)
	return commits[len(commits)-1]
}

// check has PyIceberg count the rows, and compare the first ones with what was sent: a sink that wrote
// NULLs would be cheap.
func (tb table) check(t *testing.T, source topic, ignore ...column) {
	if source.events == variantClicks {
		tb.checkVariants(t, source)
		return
	}
	read := stack.Table(tb.name())
	must(t, read.HoldsOnce(source.records))

	// Arrow's JSON reader takes no line of that length.
	if source.events == largeEvents {
		var columns struct{ Body []string }
		_, err := read.Scan("seq = 0", &columns, "body")
		must(t, err)
		if fmt.Sprintf(`{"seq":0,"body":"%s"}`, columns.Body[0]) != string(source.events.json(0)) {
			t.Fatalf("%s: the first row is not the first record", tb.name())
		}
		return
	}

	tb.compareFirst(t, "seq", source.records, source.events.json, ignore...)
}

// checkVariants has iceberg-go compare some rows, since PyIceberg cannot load a table that has a variant.
func (tb table) checkVariants(t *testing.T, source topic) {
	wanted := min(source.records, 300)
	_, batches, err := tb.load(t).Scan(icebergtable.WithLimit(wanted)).ToArrowRecords(t.Context())
	must(t, err)
	for batch, err := range batches {
		must(t, err)
		for row := range int(batch.NumRows()) {
			var got, want any
			text, err := encoding.AppendJSONAt(nil, batch.Column(1).(*extensions.VariantArray), row)
			must(t, errors.Join(err, json.Unmarshal(text, &got),
				json.Unmarshal(clickJSON(batch.Column(0).(*array.Int64).Value(row)), &want)))
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("%s has %v, want %v", tb.name(), got, want)
			}
			wanted--
		}
	}
	if wanted > 0 {
		t.Fatalf("%s lacks %d rows", tb.name(), wanted)
	}
}

// compareFirst has PyIceberg compare the rows with the lowest of a column's values, which run from 0 to count-1.
// row returns nil for a value that no row has.
func (tb table) compareFirst(t *testing.T, by string, count int64, row func(int64) []byte, ignore ...column) {
	var lines []byte
	compared := min(count, 300)
	for value := range compared {
		if text := row(value); text != nil {
			lines = append(append(lines, text...), '\n')
		}
	}
	path := filepath.Join(t.TempDir(), "first.jsonl")
	must(t, os.WriteFile(path, lines, 0o644))
	var ignored []string
	for _, c := range ignore {
		for _, field := range c.fields {
			ignored = append(ignored, c.name+"."+field.name)
		}
	}
	must(t, stack.Table(tb.name()).EqualsWhere(fmt.Sprintf("%s < %d", by, compared), path, ignored...))
}
