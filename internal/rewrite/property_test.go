package rewrite

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"pgregory.net/rapid"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
)

var primitiveTypes = []iceberg.Type{
	iceberg.Int32Type{}, iceberg.StringType{}, iceberg.BooleanType{}, iceberg.Int64Type{},
	iceberg.Float32Type{}, iceberg.Float64Type{},
	iceberg.DecimalTypeOf(4, 2), iceberg.DecimalTypeOf(9, 2), iceberg.DecimalTypeOf(18, 0),
	iceberg.DecimalTypeOf(19, 19), iceberg.DecimalTypeOf(38, 10),
	iceberg.DateType{}, iceberg.TimeType{}, iceberg.TimestampType{}, iceberg.TimestampTzType{},
	iceberg.TimestampNsType{}, iceberg.TimestampTzNsType{},
	iceberg.UUIDType{}, iceberg.FixedTypeOf(3), iceberg.BinaryType{},
}

type generator struct {
	*rapid.T
	lastID int
	// defaults has what old rows hold of the fields that were added with an initial default.
	defaults row
}

func (g *generator) upTo(n int) int { return rapid.IntRange(0, n).Draw(g.T, "n") }

func oneOf[T any](g *generator, choices ...T) T { return choices[g.upTo(len(choices)-1)] }

func (g *generator) id() int {
	g.lastID++
	return g.lastID
}

func (g *generator) fields(depth int) (fields []iceberg.NestedField) {
	for range 1 + g.upTo(3) {
		id := g.id()
		fields = append(fields,
			iceberg.NestedField{ID: id, Name: fmt.Sprint("f", id), Required: g.upTo(3) == 3, Type: g.typ(depth)})
	}
	return fields
}

func (g *generator) typ(depth int) iceberg.Type {
	if depth > 0 {
		switch g.upTo(4) {
		case 1:
			return &iceberg.StructType{FieldList: g.fields(depth - 1)}
		case 2:
			return &iceberg.ListType{ElementID: g.id(), Element: g.typ(depth - 1), ElementRequired: g.upTo(1) == 1}
		case 3:
			return &iceberg.MapType{
				KeyID: g.id(), KeyType: g.typ(0), ValueID: g.id(), ValueType: g.typ(depth - 1),
				ValueRequired: g.upTo(1) == 1,
			}
		}
	}
	return oneOf(g, primitiveTypes...)
}

// evolved drops, adds, moves, renames, relaxes and widens fields at every depth.
func (g *generator) evolved(typ iceberg.Type) iceberg.Type {
	switch typ := typ.(type) {
	case *iceberg.StructType:
		var fields []iceberg.NestedField
		for _, field := range typ.FieldList {
			field.Type, field.Required = g.evolved(field.Type), field.Required && g.upTo(2) < 2
			if g.upTo(3) < 3 {
				fields = append(fields, field)
			}
		}
		for len(fields) == 0 || g.upTo(2) == 2 {
			fields = append(fields, g.added())
		}
		// Names stay with the places, so that only ids can tell the fields apart.
		fields = rapid.Permutation(fields).Draw(g.T, "order")
		for i := range fields {
			fields[i].Name = fmt.Sprint("n", i)
		}
		return &iceberg.StructType{FieldList: fields}
	case *iceberg.ListType:
		list := *typ
		list.Element, list.ElementRequired = g.evolved(typ.Element), typ.ElementRequired && g.upTo(2) < 2
		return &list
	case *iceberg.MapType:
		entries := *typ
		entries.ValueType, entries.ValueRequired = g.evolved(typ.ValueType), typ.ValueRequired && g.upTo(2) < 2
		return &entries
	case iceberg.Int32Type:
		return oneOf[iceberg.Type](g, typ, iceberg.Int64Type{})
	case iceberg.Float32Type:
		return oneOf[iceberg.Type](g, typ, iceberg.Float64Type{})
	case iceberg.DecimalType:
		return iceberg.DecimalTypeOf(typ.Precision()+g.upTo(38-typ.Precision()), typ.Scale())
	}
	return typ
}

func (g *generator) added() iceberg.NestedField {
	field := iceberg.NestedField{ID: g.id()}
	switch g.upTo(5) {
	case 1:
		field.Type = iceberg.StringType{}
		field.Required = g.upTo(1) == 1
		field.InitialDefault = "then"
		field.WriteDefault = "now"
		g.defaults[field.ID] = "then"
	case 2:
		field.Type, field.WriteDefault = iceberg.Int64Type{}, float64(5)
	case 3:
		field.Type = &iceberg.ListType{ElementID: g.id(), Element: iceberg.Int32Type{}}
		field.InitialDefault = []any{float64(1), nil, float64(3)}
		g.defaults[field.ID] = []any{int64(1), nil, int64(3)}
	default:
		field.Type = g.typ(2)
	}
	return field
}

// project returns what a reader with that type sees of an older value.
func (g *generator) project(value any, typ iceberg.Type, known func(id int) bool) any {
	nested, isNested := typ.(iceberg.NestedType)
	switch value := value.(type) {
	case row:
		fields := row{}
		for _, field := range nested.Fields() {
			projected := g.project(value[field.ID], field.Type, known)
			if !known(field.ID) {
				projected = g.defaults[field.ID]
			}
			if projected != nil {
				fields[field.ID] = projected
			}
		}
		return fields
	case []any:
		if list, isList := typ.(*iceberg.ListType); isNested && isList {
			typ = list.Element
		}
		elements := []any{}
		for _, element := range value {
			elements = append(elements, g.project(element, typ, known))
		}
		return elements
	}
	return value
}

func (g *generator) value(typ iceberg.Type, required bool) any {
	if !required && g.upTo(4) == 4 {
		return nil
	}
	blob := func(least, most int) string {
		return string(rapid.SliceOfN(rapid.Byte(), least, most).Draw(g.T, "bytes"))
	}
	elements := []any{}
	switch typ := typ.(type) {
	case *iceberg.StructType:
		fields := row{}
		for _, field := range typ.FieldList {
			if value := g.value(field.Type, field.Required); value != nil {
				fields[field.ID] = value
			}
		}
		return fields
	case *iceberg.ListType:
		for range g.upTo(3) {
			elements = append(elements, g.value(typ.Element, typ.ElementRequired))
		}
		return elements
	case *iceberg.MapType:
		for range g.upTo(3) {
			elements = append(elements, g.value(&iceberg.StructType{FieldList: typ.Fields()}, true))
		}
		return elements
	case iceberg.BooleanType:
		return g.upTo(1) == 1
	case iceberg.Int32Type, iceberg.DateType:
		return int64(rapid.Int32().Draw(g.T, "int"))
	case iceberg.TimeType:
		return rapid.Int64Range(0, 86400e6-1).Draw(g.T, "time")
	case iceberg.Float32Type:
		return bits(math.Float64bits(float64(oneOf(g, rapid.Float32().Draw(g.T, "float"), float32(math.NaN()),
			float32(math.Inf(-1))))))
	case iceberg.Float64Type:
		return bits(oneOf(g, math.Float64bits(rapid.Float64().Draw(g.T, "double")), 1<<63, 0x7FF8_0000_0000_BEEF))
	case iceberg.DecimalType:
		unscaled, _ := new(big.Int).SetString(rapid.StringMatching(fmt.Sprintf(`-?[0-9]{1,%d}`,
			typ.Precision())).Draw(g.T, "digits"), 10)
		return unscaled.String()
	case iceberg.StringType:
		return rapid.String().Draw(g.T, "text")
	case iceberg.UUIDType:
		return blob(16, 16)
	case iceberg.FixedType:
		return blob(typ.Len(), typ.Len())
	case iceberg.BinaryType:
		return blob(0, 24)
	}
	return rapid.Int64().Draw(g.T, "long")
}

var encodingsOf = map[pq.Type][]pq.Encoding{
	pq.Types.Boolean:           {pq.Encodings.RLE},
	pq.Types.Int32:             {pq.Encodings.DeltaBinaryPacked, pq.Encodings.ByteStreamSplit},
	pq.Types.Int64:             {pq.Encodings.DeltaBinaryPacked, pq.Encodings.ByteStreamSplit},
	pq.Types.Float:             {pq.Encodings.ByteStreamSplit},
	pq.Types.Double:            {pq.Encodings.ByteStreamSplit},
	pq.Types.ByteArray:         {pq.Encodings.DeltaByteArray, pq.Encodings.DeltaLengthByteArray},
	pq.Types.FixedLenByteArray: {pq.Encodings.ByteStreamSplit},
}

func (g *generator) engine(root *iceberg.StructType) foreign {
	how := foreign{fields: arrowFields(root.FieldList), options: []pq.WriterProperty{
		pq.WithCompression(oneOf(g, compress.Codecs.Uncompressed, compress.Codecs.Snappy, compress.Codecs.Zstd,
			compress.Codecs.Gzip, compress.Codecs.Lz4Raw, compress.Codecs.Brotli)),
		pq.WithDataPageVersion(oneOf(g, pq.DataPageV1, pq.DataPageV2)), pq.WithStoreDecimalAsInteger(g.upTo(1) == 1),
		pq.WithDictionaryDefault(g.upTo(1) == 1), pq.WithDictionaryPageSizeLimit(oneOf[int64](g, 1<<20, 16)),
		pq.WithDataPageSize(oneOf[int64](g, 1<<20, 2000)), pq.WithMaxRowGroupLength(oneOf[int64](g, 1<<20, 700)),
	}}
	stored, err := pqarrow.ToParquet(arrow.NewSchema(how.fields, nil), pq.NewWriterProperties(how.options...),
		pqarrow.DefaultWriterProps())
	must(g, err)
	for _, leaf := range stored.Columns() {
		how.options = append(how.options, pq.WithEncodingFor(leaf.Path(),
			oneOf(g, append([]pq.Encoding{pq.Encodings.Plain}, encodingsOf[leaf.PhysicalType()]...)...)))
	}
	return how
}

// Another engine writes files while the schema changes, and now and then all files so far are merged, earlier merges
// too. Each merge must hold what a reader of the current schema saw before it, in the same order.
func TestRowsBeforeEqualRowsAfter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := &generator{T: t, defaults: row{}}
		root := &iceberg.StructType{FieldList: g.fields(3)}
		r := newRig(t)
		r.table.Properties["write.parquet.page-row-limit"] = oneOf(g, "20000", "300")
		r.table.Properties["write.target-file-size-bytes"] = oneOf(g, "100000000", "5000")
		var inputs []control.RewriteInput
		var want []row
		for steps := 2 + g.upTo(2); steps > 0; steps-- {
			var rows []row
			for range 1 + g.upTo(6) {
				rows = append(rows, g.value(root, true).(row))
			}
			if g.upTo(12) == 6 {
				rows = slices.Repeat(rows, 1+scan.BatchRows/len(rows))
			}
			inputs, want = append(inputs, r.putForeign(g.engine(root), rows...)), append(want, rows...)
			lastID := g.lastID
			root = g.evolved(root).(*iceberg.StructType)
			for i := range want {
				want[i] = g.project(want[i], root, func(id int) bool { return id <= lastID }).(row)
			}
			r.setSchema(root.FieldList...)
			r.table.LastFieldID = g.lastID
			if steps == 1 || g.upTo(1) == 1 {
				merged := r.merge(inputs...)
				sameRows(t, r.rowsOf(merged), want)
				inputs = asInputs(merged)
			}
		}
	})
}
