package shred

import (
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
)

// noID is the field id of a variant's parts, which have none in a file.
const noID = -1

// Plan is how one file stores a variant column.
type Plan struct {
	// Parts has the file's columns under the variant. Its root stands for the variant itself.
	Parts  *column.Layout
	column *column.Node
	root   slot
}

// slot is a value and a typed_value, which between them hold one value of the variant.
type slot struct {
	// key is set for an object's field.
	key string
	// typed is nil if there is no typed_value.
	value, typed *column.Node
	// inner has an object's shredded fields in the order of their keys, or else an array's element.
	inner []slot
}

func pairOf(typed iceberg.Type) *iceberg.StructType {
	return &iceberg.StructType{FieldList: []iceberg.NestedField{
		{ID: noID, Name: Value, Type: iceberg.BinaryType{}}, {ID: noID, Name: TypedValue, Type: typed},
	}}
}

// NewPlan gives typed columns to the frequent fields of the leaves' variants. With no leaves, it shreds nothing.
func NewPlan(node *column.Node, leaves []column.Leaf) (*Plan, error) {
	fields := []iceberg.NestedField{
		{ID: noID, Name: Metadata, Type: iceberg.BinaryType{}, Required: true},
		{ID: noID, Name: Value, Type: iceberg.BinaryType{}, Required: true},
	}
	if typed := choose(leaves); typed != nil {
		fields = append(fields[:1], pairOf(typed).FieldList...)
	}
	parts, err := column.NewLayoutUnder(node, fields)
	if err != nil {
		return nil, err
	}
	return &Plan{Parts: parts, column: node, root: newSlot(parts.Root)}, nil
}

// Shreds reports whether the variant has any typed column.
func (p *Plan) Shreds() bool { return p.root.typed != nil }

func newSlot(group *column.Node) slot {
	s := slot{key: group.Name, value: group.Field(Value), typed: group.Field(TypedValue)}
	if s.typed != nil {
		for _, child := range s.typed.Children {
			s.inner = append(s.inner, newSlot(child))
		}
	}
	return s
}

// IsEncoded reports whether one of a plan's columns holds encoded variants or metadata, for which bounds mean nothing.
func IsEncoded(part *column.Node) bool { return part.Name != TypedValue }
