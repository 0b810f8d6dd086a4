package tablefmt

import (
	"slices"

	"github.com/apache/iceberg-go"
)

// The columns of a dead-letter table, which also has the origin column.
const (
	LetterTarget  = "target_table"
	LetterReason  = "reason"
	LetterMessage = "message"
	LetterKey     = "key"
	LetterValue   = "value"
	LetterHeaders = "headers"
	// LetterRedacted is true where a dead letter lacks parts of its record. A table gets this column with the first
	// such row.
	LetterRedacted = "redacted"
	// LetterLeftOut holds a redacted dead letter's [LeftOut], or NULL. It comes with LetterRedacted.
	LetterLeftOut = "left_out"
)

// DeadLetterSchema returns the schema of a new dead-letter table.
func DeadLetterSchema() *iceberg.Schema {
	header := &iceberg.StructType{FieldList: []iceberg.NestedField{
		{ID: 8, Name: "key", Type: iceberg.StringType{}},
		{ID: 9, Name: "value", Type: iceberg.BinaryType{}},
	}}
	return iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: LetterTarget, Type: iceberg.StringType{}},
		iceberg.NestedField{ID: 2, Name: LetterReason, Type: iceberg.StringType{}},
		iceberg.NestedField{ID: 3, Name: LetterMessage, Type: iceberg.StringType{}},
		iceberg.NestedField{ID: 4, Name: LetterKey, Type: iceberg.BinaryType{}},
		iceberg.NestedField{ID: 5, Name: LetterValue, Type: iceberg.BinaryType{}},
		iceberg.NestedField{ID: 6, Name: LetterHeaders, Type: &iceberg.ListType{ElementID: 7, Element: header}},
		OriginField(10),
	)
}

// DeadLetterProperties keeps raw bytes out of a dead-letter table's metadata, where their bounds would prune nothing.
func DeadLetterProperties() map[string]string {
	return map[string]string{
		"write.metadata.metrics.column." + LetterKey:   "counts",
		"write.metadata.metrics.column." + LetterValue: "counts",
	}
}

// WithRedacted returns the next schema of a dead-letter table, which has the columns [LetterRedacted] and
// [LetterLeftOut].
func WithRedacted(old *iceberg.Schema, lastFieldID int) *iceberg.Schema {
	id, fields := max(lastFieldID, old.HighestFieldID()), slices.Clone(old.Fields())
	for _, added := range []iceberg.NestedField{
		{Name: LetterRedacted, Type: iceberg.BooleanType{}}, {Name: LetterLeftOut, Type: iceberg.StringType{}},
	} {
		if _, found := old.FindFieldByNameCaseInsensitive(added.Name); !found {
			id++
			added.ID = id
			fields = append(fields, added)
		}
	}
	return iceberg.NewSchemaWithIdentifiers(old.ID+1, old.IdentifierFieldIDs, fields...)
}

// HoldsDeadLetters reports whether a table has the columns that readers of dead letters need.
func HoldsDeadLetters(schema *iceberg.Schema) bool {
	for _, name := range []string{LetterTarget, LetterReason, LetterMessage, LetterKey, LetterValue, OriginColumn} {
		if _, found := schema.FindFieldByName(name); !found {
			return false
		}
	}
	return true
}
