package datafile

import (
	"bytes"
	"context"
	stdjson "encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	arrowvariant "github.com/apache/arrow-go/v18/parquet/variant"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/variant"
	"github.com/icefence/icefence/internal/store"
	"github.com/icefence/icefence/internal/writeprops"
)

var variantSchema = iceberg.NewSchema(0,
	iceberg.NestedField{ID: 1, Name: "v", Type: iceberg.VariantType{}},
	iceberg.NestedField{ID: 2, Name: "l", Type: &iceberg.ListType{ElementID: 3, Element: iceberg.VariantType{}}})

// writeVariants writes records in batches of some rows, with two batches to a row group.
func writeVariants(t *testing.T, properties map[string]string, batch int, records ...string) ([]byte, control.File) {
	layout := must(column.NewLayout(variantSchema))
	plan := json.NewPlan(layout, decode.Options{Depth: 100, Cells: 1 << 20, Reserved: "_kafka"})
	var out bytes.Buffer
	f := must(NewFormat(layout, properties, "")).NewFile(&out)
	for i, some := range slices.Collect(slices.Chunk(records, batch)) {
		rows := column.NewBuffer(layout)
		for _, record := range some {
			if _, recordErr := plan.Append(rows, []byte(record)); recordErr != nil {
				t.Fatalf("%s: %s", record, recordErr.Message)
			}
			rows.Commit()
		}
		if i%2 == 0 {
			must(0, f.Add([]*column.Buffer{rows}, 2))
		} else {
			must(0, f.WriteGroup([]*column.Buffer{rows}))
		}
	}
	described := must(f.Finish())
	return out.Bytes(), described
}

// exact parses JSON with its numbers as fractions in their lowest terms, so that 1 equals 1.00.
func exact(text []byte) any {
	var value any
	decoder := stdjson.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	must(0, decoder.Decode(&value))
	var walk func(any) any
	walk = func(value any) any {
		switch value := value.(type) {
		case stdjson.Number:
			fraction, _ := new(big.Rat).SetString(string(value))
			return stdjson.Number(fraction.RatString())
		case []any:
			for i := range value {
				value[i] = walk(value[i])
			}
		case map[string]any:
			for key := range value {
				value[key] = walk(value[key])
			}
		}
		return value
	}
	return walk(value)
}

// sentVariants returns the values of v, and then the elements of l, that are not NULL.
func sentVariants(records []string) (sent [2][]any) {
	for _, record := range records {
		fields := exact([]byte(record)).(map[string]any)
		elements, _ := fields["l"].([]any)
		sent[0], sent[1] = append(sent[0], fields["v"]), append(sent[1], elements...)
	}
	for i := range sent {
		sent[i] = slices.DeleteFunc(sent[i], func(value any) bool { return value == nil })
	}
	return sent
}

// readByArrow is sentVariants for a file, which arrow-go alone reads and puts together.
func readByArrow(data []byte) (read [2][]any) {
	reader := must(file.NewParquetReader(bytes.NewReader(data)))
	rows := must(must(pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)).
		ReadTable(context.Background()))
	for i := range read {
		for _, chunk := range rows.Column(i).Data().Chunks() {
			if list, ok := chunk.(*array.List); ok {
				chunk = list.ListValues()
			}
			variants := chunk.(*extensions.VariantArray)
			for row := range variants.Len() {
				if variants.Storage().IsValid(row) {
					read[i] = append(read[i], exactOf(must(variants.Value(row))))
				}
			}
		}
	}
	return read
}

// exactOf does not leave containers to arrow-go's JSON, which gives null for an empty array.
func exactOf(v arrowvariant.Value) any {
	switch value := v.Value().(type) {
	case arrowvariant.ArrayValue:
		elements := []any{}
		for element := range value.Values() {
			elements = append(elements, exactOf(element))
		}
		return elements
	case arrowvariant.ObjectValue:
		fields := map[string]any{}
		for key, field := range value.Values() {
			fields[key] = exactOf(field)
		}
		return fields
	}
	return exact(must(v.MarshalJSON()))
}

func scanVariants(t *testing.T, data []byte, rows int) ([]column.Leaf, error) {
	path := filepath.Join(t.TempDir(), "file.parquet")
	must(0, os.WriteFile(path, data, 0o600))
	columns := must(scan.All(dest.Table{
		Schema: variantSchema, Specs: []iceberg.PartitionSpec{*iceberg.UnpartitionedSpec},
		StoreOf: func(string) (store.Store, error) { return store.Local{}, nil },
	}, scan.Options{}))
	leaves := make([]column.Leaf, len(columns.Layout.Leaves))
	from := scan.Input{File: control.File{Path: path, Rows: int64(rows)}, Limit: 1 << 30}
	return leaves, columns.Read(t.Context(), from, func(b *scan.Batch) error {
		for i := range leaves {
			leaves[i].AppendLevels(b.Leaves[i].Defs, b.Leaves[i].Reps)
			leaves[i].AppendValues(&b.Leaves[i])
		}
		return nil
	})
}

func variantsOf(leaf column.Leaf) (values []any) {
	for _, length := range leaf.Lens {
		values = append(values, exact(variant.AppendJSON(nil, take(&leaf.Data, int(length)))))
	}
	return values
}

func assertSameVariants(t *testing.T, reader string, got, want []any) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s reads %d variants, want %d", reader, len(got), len(want))
	}
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("%s reads variant %d as %.300v, want %.300v", reader, i, got[i], want[i])
		}
	}
}

// randomShape returns a source of JSON values that usually have one shape.
func randomShape(random *rand.Rand, depth int) func() string {
	var usual func() string
	switch choice := random.IntN(8 - min(depth/3, 1)*3); {
	case choice >= 6 || depth == 0 && choice > 1:
		fields := map[string]func() string{}
		keys := []string{"a", "A", "b", "a.b", "", "value", "typed_value", "é", "a key that is long", "a key that is 2"}
		random.Shuffle(len(keys), reflect.Swapper(keys))
		for _, key := range keys[:5] {
			fields[key] = randomShape(random, depth+1)
		}
		usual = func() string {
			members := []string{fmt.Sprintf(`"u%d":1`, random.IntN(1000))}[:random.IntN(2)]
			for _, key := range keys[:5] {
				if random.IntN(4) > 0 {
					members = append(members, fmt.Sprintf("%q:%s", key, fields[key]()))
				}
			}
			return "{" + strings.Join(members, ",") + "}"
		}
	case choice == 5:
		element := randomShape(random, depth+1)
		usual = func() string { return listOf(random.IntN(3), element) }
	default:
		choices := [][]string{
			{"true", "false"}, {"0", "-129", "70000", "9223372036854775807"}, {"19.99", "20", "-5.5", "0.001"},
			{"0.12345678901234567", "-123456.5", "18446744073709551615"},
			{`""`, `"é"`, `"` + strings.Repeat("x", 70) + `"`},
		}[choice]
		usual = func() string { return pick(random, choices...) }
	}
	return func() string {
		if random.IntN(8) == 0 {
			return pick(random, "null", "{}", "[]", `"n/a"`, "7", "0.0000001", "1e300", `[null,{"a":[]}]`, `{"a":null}`,
				"99999999999999999999999999999999999999")
		}
		return usual()
	}
}

func listOf(length int, element func() string) string {
	elements := make([]string, length)
	for i := range elements {
		elements[i] = element()
	}
	return "[" + strings.Join(elements, ",") + "]"
}

func TestVariantsReadBackEqual(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 7))
		v, element := randomShape(random, 0), randomShape(random, 1)
		var records []string
		for range 60 {
			records = append(records, pick(random, `{}`, `{"l":null,"v":`+v()+`}`,
				`{"v":`+v()+`,"l":`+listOf(random.IntN(4), element)+`}`))
		}
		properties := map[string]string{writeprops.ShredKey: fmt.Sprint(seed > 0), writeprops.PageRowsKey: "7"}
		data, described := writeVariants(t, properties, 1+random.IntN(40), records...)
		sent, byArrow := sentVariants(records), readByArrow(data)
		leaves := must(scanVariants(t, data, len(records)))
		for i, stats := range described.Columns {
			assertSameVariants(t, fmt.Sprint("with seed ", seed, ", arrow-go"), byArrow[i], sent[i])
			assertSameVariants(t, fmt.Sprint("with seed ", seed, ", scan"), variantsOf(leaves[i]), sent[i])
			if stats.Bytes == 0 || leaves[i].Rows() != len(records) ||
				*stats.Values != int64(len(leaves[i].Defs)) || *stats.Values-*stats.Nulls != int64(len(sent[i])) {
				t.Errorf("seed %d: %d variants have the statistics %+v", seed, len(sent[i]), stats)
			}
		}
	}
}

// typedColumns lists a file's typed_value columns, with their types and numbers of values.
func typedColumns(data []byte) (columns []string) {
	footer := must(file.NewParquetReader(bytes.NewReader(data))).MetaData()
	for i := range footer.Schema.NumColumns() {
		if stored := footer.Schema.Column(i); stored.Name() == "typed_value" {
			stats := must(must(footer.RowGroup(0).ColumnChunk(i)).Statistics())
			typ := stored.PhysicalType().String()
			if decimal, ok := stored.LogicalType().(interface{ Scale() int32 }); ok {
				typ += fmt.Sprint("/", decimal.Scale())
			}
			path := strings.ReplaceAll(stored.Path(), ".typed_value", "")
			columns = append(columns, fmt.Sprint(path, " ", typ, " ", stats.NumValues()))
		}
	}
	return columns
}

func TestFrequentFieldsOfASteadyTypeAreShredded(t *testing.T) {
	var records []string
	for n := range 1000 {
		price := []string{"19.99", "20", "5.5"}[n%3]
		if n == 500 {
			price = "0.30000000000000004"
		}
		// Two shapes take turns, and each has a field that the other lacks.
		records = append(records, fmt.Sprintf(
			`{"v":{"id":%d,"price":%s,"geo":{"lat":12.345678901234567891},"tags":["a","b"],`+
				`"mixed":%s,"u%[1]d":1,%[4]s}}`,
			n, price, []string{"1", `"x"`, "true"}[n%3], []string{`"even":true`, `"odd":"x"`}[n%2]))
	}
	data, _ := writeVariants(t, nil, 1000, records...)
	want := []string{
		"v.even BOOLEAN 500", "v.geo.lat FIXED_LEN_BYTE_ARRAY/18 1000", "v.id INT64 1000", "v.odd BYTE_ARRAY 500",
		"v.price INT64/2 999", "v.tags.list.element BYTE_ARRAY 2000",
	}
	if got := typedColumns(data); !slices.Equal(got, want) {
		t.Errorf("the typed columns are %q, want %q", got, want)
	}
	data, _ = writeVariants(t, map[string]string{writeprops.ShredKey: "false"}, 10, records[:10]...)
	if got := typedColumns(data); got != nil {
		t.Errorf("with shredding off, the typed columns are %q", got)
	}
}

// Spark tells a shredded variant by its bounds. They name no path, so that no filter can skip the file by them.
func TestOnlyAShreddedVariantHasBounds(t *testing.T) {
	const record = `{"v":{"a":1},"l":[{"a":1}]}`
	for _, mode := range []string{"full", "none"} {
		_, described := writeVariants(t, map[string]string{writeprops.MetricsDefaultKey: mode}, 1, record)
		for _, bound := range [][]byte{described.Columns[0].Lower, described.Columns[0].Upper} {
			if value := must(arrowvariant.New(bound[:3], bound[3:])); fmt.Sprint(exactOf(value)) != "map[]" {
				t.Errorf("with metrics %s, a bound is %x", mode, bound)
			}
		}
	}
	_, described := writeVariants(t, map[string]string{writeprops.ShredKey: "false"}, 1, record)
	if stats := described.Columns[0]; stats.Lower != nil || stats.Upper != nil {
		t.Errorf("an unshredded variant has the statistics %+v", stats)
	}
}

func TestShreddingIsBounded(t *testing.T) {
	n := 0
	wide := strings.Trim(listOf(200, func() string { n++; return fmt.Sprintf(`"k%d":1`, n) }), "[]")
	records := []string{`{"v":{"a":[{` + wide + `}],` + wide + `}}`}
	data, _ := writeVariants(t, nil, 1, records...)
	columns := typedColumns(data)
	if inArray := strings.Count(fmt.Sprint(columns), ".list."); len(columns) != 128 || inArray != 32 {
		t.Errorf("there are %d typed columns, and %d in the array", len(columns), inArray)
	}
	assertSameVariants(t, "arrow-go", readByArrow(data)[0], sentVariants(records)[0])
}

func TestALongColumnIsShreddedInSteps(t *testing.T) {
	text := strings.Repeat("x", shredStepBytes/16)
	var records []string
	for n := range 20 {
		records = append(records, fmt.Sprintf(`{"l":[{"n":%d},{"text":"%s"},{"n":1}]}`, n, text))
	}
	data, _ := writeVariants(t, nil, 20, records...)
	leaf := must(scanVariants(t, data, len(records)))[1]
	for n := range 20 {
		for _, want := range []string{fmt.Sprintf(`{"n":%d}`, n), `{"text":"` + text + `"}`, `{"n":1}`} {
			if got := variant.AppendJSON(nil, take(&leaf.Data, int(take(&leaf.Lens, 1)[0]))); string(got) != want {
				t.Fatalf("row %d has %.40s, want %.40s", n, got, want)
			}
		}
	}
}

func TestScanReadsTheShreddingOfAnotherWriter(t *testing.T) {
	shredded := extensions.NewShreddedVariantType(arrow.StructOf(
		arrow.Field{Name: "small", Type: arrow.PrimitiveTypes.Int8},
		arrow.Field{Name: "f", Type: arrow.PrimitiveTypes.Float32},
		arrow.Field{Name: "day", Type: arrow.FixedWidthTypes.Date32},
		arrow.Field{Name: "at", Type: arrow.FixedWidthTypes.Timestamp_ns},
		arrow.Field{Name: "id", Type: extensions.NewUUIDType()},
		arrow.Field{Name: "raw", Type: arrow.BinaryTypes.Binary},
		arrow.Field{Name: "grid", Type: arrow.ListOf(arrow.ListOf(arrow.PrimitiveTypes.Int32))}))
	var b arrowvariant.Builder
	must(0, b.Append(map[string]any{
		"small": int8(-3), "f": float32(0.1), "day": arrow.Date32(1), "id": uuid.UUID{15: 1}, "raw": []byte("hi"),
		"at": arrow.Timestamp(1), "grid": []any{[]any{1, "x"}, []any{2}, nil}, "other": true,
	}, arrowvariant.OptTimestampNano|arrowvariant.OptTimestampUTC))
	values := extensions.NewVariantBuilder(memory.DefaultAllocator, shredded)
	values.Append(must(b.Build()))
	values.AppendNull()
	values.Append(must(arrowvariant.ParseJSON(`{"small":"x"}`, false)))
	values.Append(must(arrowvariant.ParseJSON(`[1]`, false)))
	id := arrow.MetadataFrom(map[string]string{"PARQUET:field_id": "1"})
	schema := arrow.NewSchema([]arrow.Field{{Name: "v", Type: shredded, Nullable: true, Metadata: id}}, nil)
	var out bytes.Buffer
	writer := must(pqarrow.NewFileWriter(schema, &out, nil, pqarrow.DefaultWriterProps()))
	must(0, writer.Write(array.NewRecordBatch(schema, []arrow.Array{values.NewArray()}, 4)))
	must(0, writer.Close())

	leaf := must(scanVariants(t, out.Bytes(), 4))[0]
	assertSameVariants(t, "scan", variantsOf(leaf), exact([]byte(`[{"small":-3,"f":0.1,"day":"1970-01-02","raw":"aGk=",
		"id":"00000000-0000-0000-0000-000000000001","at":"1970-01-01T00:00:00.000000001Z","grid":[[1,"x"],[2],null],
		"other":true},{"small":"x"},[1]]`)).([]any))
	if !slices.Equal(leaf.Defs, []int16{1, 0, 1, 1}) {
		t.Errorf("the levels are %v", leaf.Defs)
	}
}
