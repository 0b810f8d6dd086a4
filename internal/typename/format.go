package typename

import (
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"
)

// Format writes a type so that [Parse] reads it back, apart from its ids, comments and required fields.
func Format(typ iceberg.Type) string {
	switch typ := typ.(type) {
	case *iceberg.StructType:
		fields := make([]string, len(typ.FieldList))
		for i, field := range typ.FieldList {
			fields[i] = quoted(field.Name) + ": " + Format(field.Type)
		}
		return "struct<" + strings.Join(fields, ", ") + ">"
	case *iceberg.ListType:
		return "list<" + Format(typ.Element) + ">"
	case *iceberg.MapType:
		return "map<" + Format(typ.KeyType) + "," + Format(typ.ValueType) + ">"
	case iceberg.DecimalType:
		return fmt.Sprintf("decimal(%d,%d)", typ.Precision(), typ.Scale())
	case iceberg.FixedType:
		return fmt.Sprintf("fixed(%d)", typ.Len())
	}
	return typ.String()
}

// quoted puts a name in backticks, as Spark does, unless it can stand bare.
func quoted(name string) string {
	if name != "" && name == strings.TrimSpace(name) && !strings.ContainsAny(name, "`.:,<>()") {
		return name
	}
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}
