package tablefmt

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
)

// NeedsVersion3 says why only a table of format version 3 can have the schema, or returns "".
func NeedsVersion3(schema *iceberg.Schema) string {
	for _, id := range slices.Sorted(slices.Values(schema.FieldIDs())) {
		name, _ := schema.FindColumnName(id)
		switch typ, _ := schema.FindTypeByID(id); typ.(type) {
		case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
			return fmt.Sprintf("column %q has nanoseconds", name)
		case iceberg.VariantType:
			return fmt.Sprintf("column %q is a variant", name)
		}
	}
	return ""
}
