package tablefmt

import (
	"slices"

	"github.com/apache/iceberg-go"
)

// The fields of an element of [ChangeInherited]: a column, and the rank and offset of the record that sent its value.
const (
	InheritedColumn      = "column"
	InheritedTopic       = "topic"
	InheritedPartition   = "partition"
	InheritedOffset      = "offset"
	InheritedTimestampMs = "timestamp_ms"
	InheritedOrder       = DeleteOrder
	InheritedLogPosition = DeleteLogPosition
)

// InheritedType returns the type of [ChangeInherited], without field ids.
func InheritedType() *iceberg.ListType {
	return &iceberg.ListType{Element: &iceberg.StructType{FieldList: []iceberg.NestedField{
		{Name: InheritedColumn, Type: iceberg.StringType{}},
		{Name: InheritedTopic, Type: iceberg.StringType{}},
		{Name: InheritedPartition, Type: iceberg.Int32Type{}},
		{Name: InheritedOffset, Type: iceberg.Int64Type{}},
		{Name: InheritedTimestampMs, Type: iceberg.Int64Type{}},
		{Name: InheritedOrder, Type: iceberg.BinaryType{}},
		{Name: InheritedLogPosition, Type: iceberg.BinaryType{}},
	}}}
}

// IsListOfChange reports whether a table's type suits [ChangeUnchanged] or [ChangeInherited], whichever name is.
func IsListOfChange(name string, typ iceberg.Type) bool {
	list, ok := typ.(*iceberg.ListType)
	if !ok {
		return false
	}
	if name == ChangeUnchanged {
		return list.Element == iceberg.StringType{}
	}
	element, ok := list.Element.(*iceberg.StructType)
	return ok && slices.EqualFunc(element.FieldList, InheritedType().Element.(*iceberg.StructType).FieldList,
		func(has, wanted iceberg.NestedField) bool {
			return has.Name == wanted.Name && has.Type.Equals(wanted.Type)
		})
}
