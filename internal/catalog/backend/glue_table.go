package backend

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/icefence/icefence/internal/tablefmt"
)

const (
	metadataParameter = "metadata_location"
	fieldIDParameter  = "iceberg.field.id"

	// Glue refuses a table with anything longer.
	maxCommentBytes = 255
	maxTypeBytes    = 131072
)

// glueTable is the part of a Glue table that an update sends back. Glue erases whatever an update leaves out.
type glueTable struct {
	Name              string
	Description       string          `json:",omitempty"`
	Owner             string          `json:",omitempty"`
	Retention         int             `json:",omitempty"`
	PartitionKeys     json.RawMessage `json:",omitempty"`
	TableType         string
	Parameters        map[string]string
	StorageDescriptor map[string]json.RawMessage
	VersionID         string `json:"VersionId,omitempty"`
}

type glueColumn struct {
	Name, Type string
	Comment    string `json:",omitempty"`
	Parameters map[string]string
}

func (t glueTable) isIceberg() bool {
	return strings.EqualFold(t.Parameters["table_type"], "iceberg") && t.Parameters[metadataParameter] != ""
}

// pointingAt returns the input of a call that makes next current. Athena and Lake Formation rely on the columns that
// the input lists.
func (t glueTable) pointingAt(next Table) glueTable {
	parameters := map[string]string{"table_type": "ICEBERG"}
	maps.Copy(parameters, t.Parameters)
	if previous := t.Parameters[metadataParameter]; previous != "" {
		parameters["previous_metadata_location"] = previous
	}
	parameters[metadataParameter] = next.Location

	var known []glueColumn
	_ = json.Unmarshal(t.StorageDescriptor["Columns"], &known)
	descriptor := map[string]json.RawMessage{}
	maps.Copy(descriptor, t.StorageDescriptor)
	descriptor["Location"], _ = json.Marshal(next.Metadata.Location())
	descriptor["Columns"], _ = json.Marshal(glueColumns(next.Metadata, known))

	t.TableType, t.Parameters, t.StorageDescriptor, t.VersionID = "EXTERNAL_TABLE", parameters, descriptor, ""
	return t
}

// glueColumns keeps the comments and parameters that were written in Glue, also through a retype.
func glueColumns(meta table.Metadata, known []glueColumn) []glueColumn {
	recorded, _ := tablefmt.ColumnsOf(meta.Properties(), meta.LastColumnID()) // A damaged record names no retype.
	byID := map[string]glueColumn{}
	for _, column := range known {
		id, _ := strconv.Atoi(column.Parameters[fieldIDParameter])
		byID[strconv.Itoa(recorded.Successor(id))] = column
	}
	var columns []glueColumn
	for _, field := range meta.CurrentSchema().Fields() {
		id := strconv.Itoa(field.ID)
		column := glueColumn{
			Name: plainLine(field.Name), Type: hiveType(field.Type), Comment: byID[id].Comment,
			Parameters: map[string]string{},
		}
		if field.Doc != "" {
			column.Comment = plainLine(field.Doc)
		}
		if len(column.Type) > maxTypeBytes {
			column.Type = "string"
		}
		maps.Copy(column.Parameters, byID[id].Parameters)
		maps.Copy(column.Parameters, map[string]string{
			fieldIDParameter: id, "iceberg.field.optional": strconv.FormatBool(!field.Required),
			"iceberg.field.current": "true",
		})
		columns = append(columns, column)
	}
	return columns
}

// plainLine shortens and cleans text to fit a Glue name or comment. The metadata file keeps the original.
func plainLine(text string) string {
	text = strings.ToValidUTF8(text[:min(len(text), maxCommentBytes)], "")
	return strings.Map(func(r rune) rune { return max(r, ' ') }, text)
}

func hiveType(typ iceberg.Type) string {
	switch typ := typ.(type) {
	case iceberg.BooleanType, iceberg.Int32Type, iceberg.Float32Type, iceberg.Float64Type, iceberg.DateType:
		return typ.String()
	case iceberg.Int64Type:
		return "bigint"
	case iceberg.TimestampType, iceberg.TimestampTzType, iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return "timestamp"
	case iceberg.BinaryType, iceberg.FixedType:
		return "binary"
	case iceberg.DecimalType:
		return fmt.Sprintf("decimal(%d,%d)", typ.Precision(), typ.Scale())
	case *iceberg.ListType:
		return "array<" + hiveType(typ.Element) + ">"
	case *iceberg.MapType:
		return "map<" + hiveType(typ.KeyType) + "," + hiveType(typ.ValueType) + ">"
	case *iceberg.StructType:
		var members []string
		for _, field := range typ.FieldList {
			members = append(members, plainLine(field.Name)+":"+hiveType(field.Type))
		}
		return "struct<" + strings.Join(members, ",") + ">"
	}
	return "string"
}
