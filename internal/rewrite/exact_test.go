package rewrite

import (
	"math"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
)

func column1(typ iceberg.Type) iceberg.NestedField {
	return iceberg.NestedField{ID: 1, Name: "a", Type: typ}
}

func stored1(typ arrow.DataType) foreign {
	return foreign{fields: []arrow.Field{withID(1, arrow.Field{Name: "a", Type: typ, Nullable: true})}}
}

func TestOtherEnginesFormsAreConvertedExactlyOrRefused(t *testing.T) {
	const inexact, unreadable = "does not fit the table's type exactly", "cannot be read exactly as"
	nanos := arrow.FixedWidthTypes.Timestamp_ns
	millis := arrow.FixedWidthTypes.Timestamp_ms
	days := arrow.FixedWidthTypes.Date32
	for name, c := range map[string]struct {
		stored      arrow.DataType
		int96       bool
		table       iceberg.Type
		value, want any
		refusal     string
	}{
		"INT96": {
			stored: nanos, int96: true, table: iceberg.TimestampTzType{}, value: int64(1_700_000_000_123_456_000),
			want: int64(1_700_000_000_123_456),
		},
		"INT96 before 1970": {
			stored: nanos, int96: true, table: iceberg.TimestampType{}, value: int64(-86_400_000_001_000),
			want: int64(-86_400_000_001),
		},
		"INT96 as nanoseconds": {
			stored: nanos, int96: true, table: iceberg.TimestampNsType{}, value: int64(math.MaxInt64),
			want: int64(math.MaxInt64),
		},
		"INT96 too fine": {
			stored: nanos, int96: true, table: iceberg.TimestampTzType{}, value: int64(1001), refusal: inexact,
		},
		"milliseconds": {
			stored: millis, table: iceberg.TimestampTzType{}, value: int64(-7), want: int64(-7000),
		},
		"milliseconds too late": {
			stored: millis, table: iceberg.TimestampTzNsType{}, value: int64(1e13), refusal: inexact,
		},
		"whole nanoseconds": {
			stored: nanos, table: iceberg.TimestampTzType{}, value: int64(-7000), want: int64(-7),
		},
		"nanoseconds too fine": {
			stored: nanos, table: iceberg.TimestampTzType{}, value: int64(7001), refusal: inexact,
		},
		"time in milliseconds": {
			stored: arrow.FixedWidthTypes.Time32ms, table: iceberg.TimeType{}, value: int64(5), want: int64(5000),
		},
		"date become a timestamp": {
			stored: days, table: iceberg.TimestampType{}, value: int64(-2), want: int64(-172_800e6),
		},
		"date too late": {
			stored: days, table: iceberg.TimestampNsType{}, value: int64(200_000), refusal: inexact,
		},
		"small integer": {
			stored: arrow.PrimitiveTypes.Int8, table: iceberg.Int32Type{}, value: int64(-128), want: int64(-128),
		},
		"unsigned": {
			stored: arrow.PrimitiveTypes.Uint16, table: iceberg.Int32Type{}, value: int64(65535), want: int64(65535),
		},
		"unsigned too large": {
			stored: arrow.PrimitiveTypes.Uint32, table: iceberg.Int32Type{}, value: int64(1 << 31), refusal: inexact,
		},
		"bytes as a string": {
			stored: arrow.BinaryTypes.Binary, table: iceberg.StringType{}, value: "\xff\x00", want: "\xff\x00",
		},
		"long as an int": {
			stored: arrow.PrimitiveTypes.Int64, table: iceberg.Int32Type{}, value: int64(1), refusal: unreadable,
		},
		"double as a float": {
			stored: arrow.PrimitiveTypes.Float64, table: iceberg.Float32Type{}, value: bits(0), refusal: unreadable,
		},
		"timestamp as a long": {stored: millis, table: iceberg.Int64Type{}, value: int64(1), refusal: unreadable},
		"another scale": {
			stored: &arrow.Decimal128Type{Precision: 9, Scale: 2}, table: iceberg.DecimalTypeOf(12, 3),
			value: "1", refusal: unreadable,
		},
		"another length": {
			stored: &arrow.FixedSizeBinaryType{ByteWidth: 2}, table: iceberg.FixedTypeOf(3),
			value: "ab", refusal: unreadable,
		},
		"variant": {
			stored: arrow.BinaryTypes.Binary, table: iceberg.VariantType{}, value: "x",
			refusal: "in the form that Iceberg gives a variant",
		},
		"number as a list": {
			stored: arrow.PrimitiveTypes.Int32, table: &iceberg.ListType{ElementID: 2, Element: iceberg.Int32Type{}},
			value: int64(1), refusal: "in the form that Iceberg gives a list",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, column1(c.table), iceberg.NestedField{ID: 9, Name: "z", Type: iceberg.Int32Type{}})
			how := stored1(c.stored)
			how.int96 = c.int96
			input := r.putForeign(how, row{}, row{1: c.value})
			if c.refusal != "" {
				r.refuses(taskOf(input), c.refusal)
				return
			}
			equal(t, "rows", r.rowsOf(r.merge(input)), []row{{}, {1: c.want}})
		})
	}
}

func TestARequiredColumnNeedsValues(t *testing.T) {
	required := iceberg.NestedField{ID: 1, Name: "a", Type: iceberg.Int32Type{}, Required: true}
	r, optional := newRig(t, required), stored1(arrow.PrimitiveTypes.Int32)
	full := r.putForeign(optional, row{1: int64(1)})
	r.refuses(taskOf(full, r.putForeign(optional, row{})),
		`NULL where the table requires a value, at or above column "a"`)
	r.setSchema(required, iceberg.NestedField{ID: 2, Name: "b", Type: iceberg.Int32Type{}, Required: true})
	r.refuses(taskOf(full), `no value where the table requires one, at or above column "b"`)
	r.setSchema(required)
	equal(t, "rows", r.rowsOf(r.merge(full)), []row{{1: int64(1)}})
}

func TestFilesWithoutIDsGoByTheNameMapping(t *testing.T) {
	r := newRig(t, iceberg.NestedField{ID: 4, Name: "renamed", Type: iceberg.StringType{}})
	how := stored1(arrow.BinaryTypes.String)
	how.noIDs = true
	input := r.putForeign(how, row{1: "x"})
	r.refuses(taskOf(input), `column "a" has no field id`)
	r.table.Properties[scan.NameMappingKey] = `[{"field-id":4,"names":["a","renamed"]}]`
	equal(t, "rows", r.rowsOf(r.merge(input)), []row{{4: "x"}})
}

func TestATaskThatDoesNotFitTheTableIsRefused(t *testing.T) {
	r := newRig(t, column1(iceberg.Int32Type{}))
	input := r.putRows(row{1: int64(1)}, row{})

	task := taskOf(input)
	task.UUID = "another"
	r.refuses(task, `for the table with UUID "another"`)
	task = taskOf(input)
	task.Groups[0].SpecID = 3
	r.refuses(task, "no partition spec 3")
	r.refuses(taskOf(control.RewriteInput{Path: input.Path, Rows: 3}), "it has 2 rows, and the table says 3")
	r.refuses(taskOf(control.RewriteInput{Path: dataDir + "/gone", Rows: 1}), "gone: file does not exist")
	r.refuses(taskOf(r.put([]byte("not a Parquet file"), 1)), "input-2.parquet: parquet:")
	// A column that is newer than the description would be taken for a dropped one.
	newer := foreign{
		fields: arrowFields([]iceberg.NestedField{column1(iceberg.Int32Type{}),
			{ID: 2, Name: "b", Type: iceberg.Int32Type{}}}),
	}
	r.refuses(taskOf(r.putForeign(newer, row{2: int64(1)})), "field id 2, which the table has never had")
}

func TestAValueThatIsOnlyInThePartitionIsNotReplacedByNull(t *testing.T) {
	r := newRig(t, column1(iceberg.Int32Type{}))
	task := taskOf(r.putRows(row{1: int64(1)}))
	r.setSchema(column1(iceberg.Int32Type{}), iceberg.NestedField{ID: 2, Name: "region", Type: iceberg.StringType{}})
	r.table.Specs = append(r.table.Specs, iceberg.NewPartitionSpecID(1,
		iceberg.PartitionField{
			SourceIDs: []int{2}, FieldID: 1000, Name: "region", Transform: iceberg.IdentityTransform{},
		}))
	task.Groups[0].SpecID, task.Groups[0].Partition = 1, [][]byte{[]byte("eu")}
	filled, err := r.run(task)
	must(t, err)
	equal(t, "rows", r.rowsOf(filled), []row{{1: int64(1), 2: "eu"}})

	task.Groups[0].Partition = [][]byte{nil}
	merged, err := r.run(task)
	must(t, err)
	equal(t, "spec and partition", []any{merged.Files[0].SpecID, merged.Files[0].Partition}, []any{1, [][]byte{nil}})
}

func TestRowsKeepTheirLineage(t *testing.T) {
	const id, sequence = iceberg.RowIDFieldID, iceberg.LastUpdatedSequenceNumberFieldID
	r := newRig(t, column1(iceberg.Int32Type{}))
	r.table.FormatVersion = 3
	fresh, upgraded := r.putRows(slices.Repeat([]row{{}}, scan.BatchRows+1)...), r.putRows(row{})
	updated := r.putForeign(foreign{fields: arrowFields(iceberg.SchemaWithRowLineage(r.table.Schema).Fields())},
		row{id: int64(3), sequence: int64(1)}, row{id: int64(4)}, row{})
	r.refuses(taskOf(fresh), "does not say which ids its rows have")

	fresh.Lineage = &control.Lineage{FirstRowID: new(int64(100)), Sequence: 5}
	upgraded.Lineage = &control.Lineage{Sequence: 2}
	updated.Lineage = &control.Lineage{FirstRowID: new(int64(9000)), Sequence: 6}
	merged := r.merge(fresh, updated, upgraded)
	equal(t, "rows", r.rowsOf(merged)[scan.BatchRows:], []row{
		{id: int64(100 + scan.BatchRows), sequence: int64(5)},
		{id: int64(3), sequence: int64(1)}, {id: int64(4), sequence: int64(6)}, {id: int64(9002), sequence: int64(6)},
		{},
	})
	equal(t, "columns with statistics", len(merged.Files[0].Columns), 1)
}

// Whichever bit of a page is wrong, the rewrite fails or the rows are right.
func TestADamagedPageIsNotGivenASoundChecksum(t *testing.T) {
	r := newRig(t, column1(iceberg.StringType{}))
	r.table.Properties["write.parquet.compression-codec"] = "uncompressed"
	want := []row{{1: "the first value"}, {}, {1: "and the second"}}
	own := r.merge(r.putRows(want...)).Files[0]
	sound, refused := r.files[own.Path], 0
	for at := own.SplitOffsets[0]; at < own.SplitOffsets[0]+own.Columns[0].Bytes; at++ {
		damaged := slices.Clone(sound)
		damaged[at] ^= 1 << (at % 8)
		if merged, err := r.run(taskOf(r.put(damaged, len(want)))); err != nil {
			refused++
		} else {
			equal(t, "rows", r.rowsOf(merged), want)
		}
	}
	if refused < len("the first value") {
		t.Fatalf("only %d damaged files were refused", refused)
	}
}
