package commit

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/record/variant"
)

const maxDecimalBytes = 16

type layoutID struct{ schema, spec int }

// layout turns the files of one schema and partition spec into manifest entries.
type layout struct {
	schema *iceberg.Schema
	spec   iceberg.PartitionSpec
	// written has the types of the partition values as the worker encoded them. stored has the types that the values
	// have in a new manifest.
	written, stored []iceberg.NestedField
	// outdated says why the table takes no data file of the schema. newFields is as in a [validator].
	outdated  error
	newFields []iceberg.NestedField
}

func schemaByID(meta table.Metadata, id int) *iceberg.Schema {
	for _, schema := range meta.Schemas() {
		if schema.ID == id {
			return schema
		}
	}
	return nil
}

func findLayout(meta table.Metadata, id layoutID) (*layout, error) {
	schema := schemaByID(meta, id.schema)
	if schema == nil {
		return nil, fmt.Errorf("schema %d: %w", id.schema, errUnknownID)
	}
	spec := meta.PartitionSpecByID(id.spec)
	if spec == nil {
		return nil, fmt.Errorf("partition spec %d: %w", id.spec, errUnknownID)
	}
	stored := snapshot.PartitionFields(meta, id.spec)
	written := stored // A replay writes files of an old spec, whose source columns may have been dropped.
	if snapshot.HasSources(schema, spec) {
		written = spec.PartitionType(schema).FieldList
	}
	return &layout{schema: schema, spec: *spec, written: written, stored: stored}, nil
}

// builder begins a file's entry, with its partition values and its sizes.
func (l *layout) builder(
	file control.File, content iceberg.ManifestEntryContent, format iceberg.FileFormat,
) (*iceberg.DataFileBuilder, error) {
	if len(file.Partition) != len(l.written) {
		return nil, fmt.Errorf("it has %d partition values, and spec %d has %d fields",
			len(file.Partition), file.SpecID, len(l.written))
	}
	partition := make(map[int]any, len(l.written))
	for i, field := range l.written {
		value, err := partitionValue(file.Partition[i], field.Type, l.stored[i].Type)
		if err != nil {
			return nil, fmt.Errorf("its value of partition field %q is no %s: %w", field.Name, field.Type, err)
		}
		partition[field.ID] = value
	}
	return iceberg.NewDataFileBuilder(l.spec, content, file.Path, format, partition, nil, nil, file.Rows, file.Bytes)
}

func (l *layout) dataFile(file control.File) (iceberg.DataFile, error) {
	builder, err := l.builder(file, iceberg.EntryContentData, iceberg.ParquetFile)
	if err != nil {
		return nil, err
	}
	if err := l.checkBounds(file.Columns); err != nil {
		return nil, err
	}
	if len(file.SplitOffsets) > 0 {
		builder.SplitOffsets(file.SplitOffsets)
	}
	return withMetrics(builder, file.Columns).Build(), nil
}

// checkBounds refuses a malformed bound, which would fail every read that filters on its column.
func (l *layout) checkBounds(columns []control.ColumnStats) error {
	for _, column := range columns {
		for _, bound := range [][]byte{column.Lower, column.Upper} {
			if bound == nil {
				continue
			}
			typ, found := l.schema.FindTypeByID(column.FieldID)
			isIt := func(field iceberg.NestedField) bool { return field.ID == column.FieldID }
			if i := slices.IndexFunc(l.newFields, isIt); i >= 0 {
				typ = l.newFields[i].Type
			} else if !found {
				return fmt.Errorf("it has a bound for field %d, which schema %d does not have",
					column.FieldID, l.schema.ID)
			}
			if typ == (iceberg.VariantType{}) && string(bound) == variant.EmptyObject {
				continue
			}
			if _, err := iceberg.LiteralFromBytes(typ, bound); err != nil {
				return fmt.Errorf("its bound for field %d is no %s: %w", column.FieldID, typ, err)
			}
		}
	}
	return nil
}

func partitionValue(data []byte, written, stored iceberg.Type) (any, error) {
	if data == nil {
		return nil, nil
	}
	if !hasValidForm(data, written) {
		return nil, iceberg.ErrInvalidBinSerialization
	}
	literal, err := iceberg.LiteralFromBytes(written, data)
	if err != nil {
		return nil, err
	}
	if decimal, ok := literal.Any().(iceberg.Decimal); ok {
		if typ, _ := written.(iceberg.DecimalType); !decimal.Val.FitsInPrecision(int32(typ.Precision())) {
			return nil, errors.New("it has too many digits")
		}
	} else if !written.Equals(stored) {
		if literal, err = literal.To(stored); err != nil {
			return nil, err
		}
	}
	return literal.Any(), nil
}

// hasValidForm makes the checks that iceberg-go's decoder leaves out.
func hasValidForm(data []byte, typ iceberg.Type) bool {
	switch typ := typ.(type) {
	case iceberg.StringType:
		return utf8.Valid(data)
	case iceberg.BooleanType:
		return len(data) == 1
	case iceberg.FixedType:
		return len(data) == typ.Len()
	case iceberg.DecimalType:
		return len(data) > 0 && len(data) < maxDecimalBytes || len(data) == maxDecimalBytes && data[0] != 0x80
	}
	return true
}

func withMetrics(builder *iceberg.DataFileBuilder, columns []control.ColumnStats) *iceberg.DataFileBuilder {
	n := len(columns)
	sizes, values, nulls := make(map[int]int64, n), make(map[int]int64, n), make(map[int]int64, n)
	nans, lower, upper := map[int]int64{}, make(map[int][]byte, n), make(map[int][]byte, n)
	for _, column := range columns {
		id := column.FieldID
		sizes[id] = column.Bytes
		if column.Values != nil {
			values[id] = *column.Values
		}
		if column.Nulls != nil {
			nulls[id] = *column.Nulls
		}
		if column.NaNs != nil {
			nans[id] = *column.NaNs
		}
		if column.Lower != nil {
			lower[id] = column.Lower
		}
		if column.Upper != nil {
			upper[id] = column.Upper
		}
	}
	return builder.ColumnSizes(sizes).ValueCounts(values).NullValueCounts(nulls).NaNValueCounts(nans).
		LowerBoundValues(lower).UpperBoundValues(upper)
}
