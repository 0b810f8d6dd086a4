package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/typed"
)

// Columns converts the schema to columns, for values that were not written with the schema and so may not conform to
// it. A field is required unless it is nullable or has a default that Iceberg cannot express.
func (p *Plan) Columns() (*iceberg.Schema, error) {
	record, _ := p.typ.(*iceberg.StructType)
	if p.root.op != opRecord || len(record.FieldList) == 0 {
		return nil, errors.New("it must be an Avro record with at least one field")
	}
	var ids numbering
	return iceberg.NewSchema(0, ids.fields(p.root, record)...), nil
}

// numbering is the last field id that was given out.
type numbering int

func (ids *numbering) next() int {
	*ids++
	return int(*ids)
}

func (ids *numbering) fields(n *node, of *iceberg.StructType) (fields []iceberg.NestedField) {
	for _, field := range of.FieldList {
		field.ID, field.InitialDefault = ids.next(), nil
		if at := slices.IndexFunc(n.members, func(m member) bool { return m.name == field.Name }); at >= 0 {
			value, given := n.defaults[field.Name]
			inner := n.members[at].node
			field.Type, field.WriteDefault = ids.typeOf(inner, field.Type), writeDefault(field.Type, value)
			field.Required = n.op == opRecord && !inner.isNullable() && (!given || field.WriteDefault != nil)
		}
		fields = append(fields, field)
	}
	return fields
}

func (ids *numbering) typeOf(n *node, typ iceberg.Type) iceberg.Type {
	if n.op == opOptional {
		n = n.only()
	}
	switch typ := typ.(type) {
	case *iceberg.StructType:
		return &iceberg.StructType{FieldList: ids.fields(n, typ)}
	case *iceberg.ListType:
		return &iceberg.ListType{
			ElementID: ids.next(), Element: ids.typeOf(n.element, typ.Element),
			ElementRequired: !n.element.isNullable(),
		}
	case *iceberg.MapType:
		return &iceberg.MapType{
			KeyID: ids.next(), KeyType: typ.KeyType,
			ValueID: ids.next(), ValueType: ids.typeOf(n.element, typ.ValueType),
			ValueRequired: !n.element.isNullable(),
		}
	}
	return typ
}

func (n *node) isNullable() bool {
	isUnion := n.op == opOptional || n.op == opUnion
	return n.op == opNull || isUnion && slices.ContainsFunc(n.members, func(m member) bool { return m.op == opNull })
}

// writeDefault returns the default if Avro and Iceberg spell it alike, and nil otherwise.
func writeDefault(typ iceberg.Type, value any) any {
	kind := column.KindOf(typ)
	switch value := value.(type) {
	case bool:
		if kind == column.Boolean {
			return value
		}
	case string:
		if kind == column.String {
			return value
		}
	case int64, float64, json.Number:
		if kind == column.Int || kind == column.Long || kind == column.Float || kind == column.Double {
			return json.Number(fmt.Sprint(value))
		}
	case []any:
		if kind == column.List && len(value) == 0 {
			return value
		}
	case map[string]any:
		if kind == column.Map && len(value) == 0 {
			return value
		}
	}
	return nil
}

// ReadTimes converts numbers to dates and times wherever the schema has such a logical type. It is for values that were
// not written with the schema, as in [Plan.Columns].
func (p *Plan) ReadTimes(tree *decode.Tree, root *decode.Value) { readTimes(tree, p.root.typ, root) }

func readTimes(tree *decode.Tree, typ *typed.Type, v *decode.Value) {
	if typ == nil || v == nil {
		return
	}
	switch typ.Kind {
	case decode.Object:
		for _, field := range typ.Fields {
			readTimes(tree, field.Type, v.Field(field.Name))
		}
	case decode.List, decode.Map:
		for member := v.First; v.IsContainer() && member != nil; member = member.Next {
			if v.Kind == decode.Map {
				member = member.Next
			}
			readTimes(tree, typ.Element, member)
		}
	case decode.Date, decode.Time, decode.Timestamp, decode.TimestampTz:
		typ.Refine(tree, v) // Refine fails only for a decimal.
	default:
	}
}
