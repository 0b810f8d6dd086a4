package tablefmt

import "github.com/apache/iceberg-go"

// The columns of a keyed table's deletes table, and of its key files. Both also have the origin column.
const (
	// DeleteOp is [OpDelete] or [OpTruncate].
	DeleteOp = "op"
	// DeleteKey is a struct with one field for each of the key's columns, in the order of their field ids in the keyed
	// table. Fields are matched by position, so renaming a key column changes nothing. It is NULL for a truncate.
	DeleteKey = "key"
	// DeleteOrder and DeleteLogPosition hold the bytes of a keyed.Rank's Order and LogPosition, or NULL.
	DeleteOrder       = "order_value"
	DeleteLogPosition = "log_position"
)

// The values of [DeleteOp].
const (
	OpDelete   = "D"
	OpTruncate = "T"
)

// DeletesSchema returns the schema of a deletes table. Key files have exactly these field ids. key holds the key's
// columns in the order of their field ids, under distinct names.
func DeletesSchema(key []iceberg.NestedField) *iceberg.Schema {
	const firstKeyID = 10
	fields := make([]iceberg.NestedField, len(key))
	for i, column := range key {
		fields[i] = iceberg.NestedField{ID: firstKeyID + i, Name: column.Name, Type: Widest(column.Type)}
	}
	return iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: DeleteOp, Type: iceberg.StringType{}, Required: true},
		iceberg.NestedField{ID: 2, Name: DeleteKey, Type: &iceberg.StructType{FieldList: fields}},
		iceberg.NestedField{ID: 3, Name: DeleteOrder, Type: iceberg.BinaryType{}},
		iceberg.NestedField{ID: 4, Name: DeleteLogPosition, Type: iceberg.BinaryType{}},
		OriginField(5))
}

// Widest returns the last type that a key's column can be promoted to, so that a promotion changes no stored key.
func Widest(t iceberg.Type) iceberg.Type {
	const maxPrecision = 38
	switch t := t.(type) {
	case iceberg.Int32Type:
		return iceberg.Int64Type{}
	case iceberg.DecimalType:
		return iceberg.DecimalTypeOf(maxPrecision, t.Scale())
	}
	return t
}
