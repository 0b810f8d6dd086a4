package snapshot

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
)

// SchemaFor returns the schema that gives spec's values their types in new manifests. That is the current schema or, if
// a source column was dropped, the newest schema that has all the source columns.
func SchemaFor(meta table.Metadata, spec *iceberg.PartitionSpec) *iceberg.Schema {
	current := meta.CurrentSchema()
	if HasSources(current, spec) {
		return current
	}
	for _, schema := range slices.Backward(meta.Schemas()) {
		if HasSources(schema, spec) {
			return schema
		}
	}
	return current
}

// HasSources reports whether a schema has all of a spec's source columns.
func HasSources(schema *iceberg.Schema, spec *iceberg.PartitionSpec) bool {
	for _, field := range spec.Fields() {
		if _, found := schema.FindTypeByID(field.SourceID()); !found {
			return false
		}
	}
	return true
}

// withAvroNames renames spec's fields for use in a manifest. Readers match partition fields by id.
func withAvroNames(spec *iceberg.PartitionSpec) iceberg.PartitionSpec {
	var fields []iceberg.PartitionField
	taken := map[string]bool{}
	for _, field := range spec.Fields() {
		field.Name = avroName(field.Name)
		for field.Name == "" || taken[field.Name] {
			field.Name += "_"
		}
		taken[field.Name] = true
		fields = append(fields, field)
	}
	return iceberg.NewPartitionSpecID(spec.ID(), fields...)
}

// avroName escapes a name as Java does. It also escapes letters outside ASCII, which strict Avro readers refuse.
func avroName(name string) string {
	var out strings.Builder
	for i, r := range name {
		isDigit := r >= '0' && r <= '9'
		switch {
		case isDigit && i == 0:
			out.WriteString("_" + string(r))
		case isDigit || r == '_' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z':
			out.WriteRune(r)
		default:
			fmt.Fprintf(&out, "_x%X", r)
		}
	}
	return out.String()
}

// PartitionFields returns the types that a spec's values have in new manifests, or nil if there is no such spec.
func PartitionFields(meta table.Metadata, specID int) []iceberg.NestedField {
	spec := meta.PartitionSpecByID(specID)
	if spec == nil {
		return nil
	}
	return spec.PartitionType(SchemaFor(meta, spec)).FieldList
}

// PartitionKey is the JSON of [PartitionValues], for use as a map's key.
func PartitionKey(file iceberg.DataFile, fields []iceberg.NestedField) (string, bool) {
	values, ok := PartitionValues(file, fields)
	if !ok {
		return "", false
	}
	text, err := json.Marshal(values)
	return string(text), err == nil
}

// PartitionValues encodes a file's partition values canonically, whichever schema or engine wrote them: in their binary
// forms, with the types in fields. It returns false if a value cannot be encoded.
func PartitionValues(file iceberg.DataFile, fields []iceberg.NestedField) (encoded [][]byte, ok bool) {
	values := file.Partition()
	for _, field := range fields {
		value, present := values[field.ID]
		if !present {
			return nil, false
		}
		var data []byte
		if value != nil {
			literal := literalOf(value, field.Type)
			if literal == nil {
				return nil, false
			}
			binary, err := literal.MarshalBinary()
			if err != nil {
				return nil, false
			}
			data = append([]byte{}, binary...)
		}
		encoded = append(encoded, data)
	}
	return encoded, true
}

// literalOf returns a value as a literal. It widens a value that was written before its column was promoted.
func literalOf(value any, typ iceberg.Type) iceberg.Literal {
	switch value := value.(type) {
	case int32:
		if typ.Equals(iceberg.PrimitiveTypes.Int64) {
			return iceberg.NewLiteral(int64(value))
		}
		return iceberg.NewLiteral(value)
	case float32:
		if typ.Equals(iceberg.PrimitiveTypes.Float64) {
			return iceberg.NewLiteral(float64(value))
		}
		return iceberg.NewLiteral(value)
	case bool:
		return iceberg.NewLiteral(value)
	case int64:
		return iceberg.NewLiteral(value)
	case float64:
		return iceberg.NewLiteral(value)
	case string:
		return iceberg.NewLiteral(value)
	case []byte:
		return iceberg.NewLiteral(value)
	case uuid.UUID:
		return iceberg.NewLiteral(value)
	case iceberg.Date:
		return iceberg.NewLiteral(value)
	case iceberg.Time:
		return iceberg.NewLiteral(value)
	case iceberg.Timestamp:
		return iceberg.NewLiteral(value)
	case iceberg.TimestampNano:
		return iceberg.NewLiteral(value)
	case iceberg.Decimal:
		return iceberg.NewLiteral(value)
	case iceberg.DecimalLiteral:
		return value
	}
	return nil
}
