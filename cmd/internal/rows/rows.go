// Package rows turns a table's schema and rows into text and JSON. Package render makes that safe to print.
package rows

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/variant"
	"github.com/icefence/icefence/internal/render"
)

// Columns lists the path and the type of each field, nested ones included.
func Columns(schema *iceberg.Schema) [][]string { return appendColumns(nil, "", schema.Fields()) }

func appendColumns(lines [][]string, prefix string, fields []iceberg.NestedField) [][]string {
	for _, field := range fields {
		typ := field.Type.String()
		var members []iceberg.NestedField
		if nested, ok := field.Type.(iceberg.NestedType); ok {
			typ, members = nested.Type(), nested.Fields()
		}
		if field.Required {
			typ += " not null"
		}
		lines = appendColumns(append(lines, []string{prefix + field.Name, typ}), prefix+field.Name+".", members)
	}
	return lines
}

// JSON returns row i as an object, in the order of the schema.
func JSON(batch arrow.RecordBatch, i int) json.RawMessage {
	return appendObject(nil, batch.Schema().Fields(), batch.Column, i)
}

// Cells returns the values of row i as text of at most width characters. Bytes that are text show as text.
func Cells(batch arrow.RecordBatch, i, width int) []string {
	var cells []string
	for _, column := range batch.Columns() {
		var text string
		if binary, ok := column.(*array.Binary); ok && column.IsValid(i) && utf8.Valid(binary.Value(i)) {
			text = string(binary.Value(i))
		} else if value := appendValue(nil, column, i); value[0] != '"' || json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		cells = append(cells, render.Clip(text, width))
	}
	return cells
}

func appendObject(out []byte, fields []arrow.Field, member func(int) arrow.Array, i int) []byte {
	out = append(out, '{')
	for n, field := range fields {
		if n > 0 {
			out = append(out, ',')
		}
		out = appendValue(append(appendPlain(out, field.Name), ':'), member(n), i)
	}
	return append(out, '}')
}

// appendValue writes a map as a list of keys and values, since its keys need not be text.
func appendValue(out []byte, column arrow.Array, i int) []byte {
	if column.IsNull(i) {
		return append(out, "null"...)
	}
	switch column := column.(type) {
	case *array.Struct:
		return appendObject(out, column.DataType().(*arrow.StructType).Fields(), column.Field, i)
	case array.ListLike:
		out = append(out, '[')
		start, end := column.ValueOffsets(i)
		for n := start; n < end; n++ {
			if n > start {
				out = append(out, ',')
			}
			out = appendValue(out, column.ListValues(), int(n))
		}
		return append(out, ']')
	case *extensions.VariantArray:
		out, err := variant.AppendJSONAt(out, column, i)
		if err != nil {
			return appendFailure(out, err)
		}
		return out
	case *array.Timestamp:
		typ, layout := column.DataType().(*arrow.TimestampType), time.RFC3339Nano
		if typ.TimeZone == "" {
			layout = "2006-01-02T15:04:05.999999999"
		}
		return appendPlain(out, column.Value(i).ToTime(typ.Unit).UTC().Format(layout))
	case *array.Decimal128:
		return appendPlain(out, column.Value(i).ToString(column.DataType().(*arrow.Decimal128Type).Scale))
	case *array.Float32:
		return appendFloat(out, column.Value(i))
	case *array.Float64:
		return appendFloat(out, column.Value(i))
	}
	return appendPlain(out, column.GetOneForMarshal(i))
}

// appendFloat writes NaN and the infinities as strings, since JSON has no numbers for them.
func appendFloat[T float32 | float64](out []byte, value T) []byte {
	if wide := float64(value); math.IsNaN(wide) || math.IsInf(wide, 0) {
		return appendPlain(out, strconv.FormatFloat(wide, 'g', -1, 64))
	}
	return appendPlain(out, value)
}

func appendPlain(out []byte, value any) []byte {
	buffer := bytes.NewBuffer(out)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return appendFailure(out, err)
	}
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}

func appendFailure(out []byte, err error) []byte {
	return appendPlain(out, "(cannot be shown: "+err.Error()+")")
}
