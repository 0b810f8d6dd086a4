package output

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/google/go-cmp/cmp"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/variant"
)

// row is a struct without its NULL fields. Lists and maps are []any, and primitives are text.
type row = map[string]any

func (r *rig) open(described control.File) *file.Reader {
	r.t.Helper()
	data, confirmed := r.store.files[described.Path]
	if !confirmed || int64(len(data)) != described.Bytes {
		r.t.Fatalf("%s is reported with %d bytes; confirmed: %v, with %d", described.Path, described.Bytes, confirmed,
			len(data))
	}
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		r.t.Fatalf("open %s: %v", described.Path, err)
	}
	return reader
}

// read decodes a file with arrow-go's reader, and checks the description against its footer.
func (r *rig) read(described control.File) (rows []row) {
	r.t.Helper()
	reader := r.open(described)
	var starts []int64
	for i := range reader.NumRowGroups() {
		first := reader.MetaData().RowGroups[i].Columns[0].MetaData
		start := first.DataPageOffset
		if first.DictionaryPageOffset != nil {
			start = *first.DictionaryPageOffset
		}
		starts = append(starts, start)
	}
	equal(r.t, "split offsets", described.SplitOffsets, starts)

	arrowReader, err := pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	if err != nil {
		r.t.Fatalf("read %s: %v", described.Path, err)
	}
	table, err := arrowReader.ReadTable(r.t.Context())
	if err != nil {
		r.t.Fatalf("read %s: %v", described.Path, err)
	}
	defer table.Release()
	for batches := array.NewTableReader(table, 0); batches.Next(); {
		structs := array.RecordToStructArray(batches.RecordBatch())
		for i := range structs.Len() {
			rows = append(rows, valueAt(structs, i).(row))
		}
	}
	equal(r.t, "rows in the file", int64(len(rows)), described.Rows)
	return rows
}

func valueAt(values arrow.Array, i int) any {
	if values.IsNull(i) {
		return nil
	}
	switch values := values.(type) {
	case *extensions.VariantArray:
		text, err := variant.AppendJSONAt(nil, values, i)
		if err != nil {
			return err
		}
		return string(text)
	case *array.Struct:
		fields := row{}
		for f, field := range values.DataType().(*arrow.StructType).Fields() {
			if value := valueAt(values.Field(f), i); value != nil {
				fields[field.Name] = value
			}
		}
		return fields
	case array.ListLike:
		elements := []any{}
		for at, end := values.ValueOffsets(i); at < end; at++ {
			elements = append(elements, valueAt(values.ListValues(), int(at)))
		}
		return elements
	case array.ExtensionArray:
		return valueAt(values.Storage(), i)
	case *array.Binary:
		return string(values.Value(i))
	case *array.FixedSizeBinary:
		return string(values.Value(i))
	case *array.Decimal128:
		return fmt.Sprintf("%se-%d", values.Value(i).BigInt(), values.DataType().(*arrow.Decimal128Type).Scale)
	case *array.Timestamp:
		typ := values.DataType().(*arrow.TimestampType)
		return fmt.Sprint(int64(values.Value(i)), typ.Unit, typ.TimeZone)
	case *array.Time64:
		return fmt.Sprint(int64(values.Value(i)))
	}
	return strings.Clone(values.ValueStr(i))
}

// outline prints a type without its ids.
func outline(typ iceberg.Type) string {
	switch typ := typ.(type) {
	case *iceberg.StructType:
		var fields []string
		for _, field := range typ.FieldList {
			if field.Required {
				field.Name += "!"
			}
			if field.Name != "_kafka" {
				fields = append(fields, field.Name+":"+outline(field.Type))
			}
		}
		return "{" + strings.Join(fields, " ") + "}"
	case *iceberg.ListType:
		return "[" + outline(typ.Element) + "]"
	case *iceberg.MapType:
		return "<" + outline(typ.KeyType) + "," + outline(typ.ValueType) + ">"
	}
	return typ.String()
}

func (r *rig) outlineOf(table string) string {
	root := r.catalog.tables[table].Schema.AsStruct()
	return outline(&root)
}

func equal[T any](t tester, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
