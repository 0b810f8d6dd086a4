package scan

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
)

// Ingestion leaves variant, geometry and geography columns out of its files. A replay also rewrites other engines'
// files, and must keep their values. It lays such columns out as the bytes that Parquet stores for them.

// variantParts names the fields of a variant that is not shredded.
var variantParts = []string{"metadata", "value"}

// opaqueTypes remembers, by field id, the types that asBytes has replaced.
type opaqueTypes map[int]iceberg.Type

// asBytes replaces a variant, geometry or geography type with the type that it is stored as. A variant's parts get
// negative ids.
func (o opaqueTypes) asBytes(field *iceberg.NestedField) {
	switch field.Type.(type) {
	case iceberg.GeometryType, iceberg.GeographyType:
		o[field.ID], field.Type = field.Type, iceberg.BinaryType{}
	case iceberg.VariantType:
		parts := &iceberg.StructType{}
		for i, name := range variantParts {
			part := iceberg.NestedField{ID: -2*field.ID - i, Name: name, Type: iceberg.BinaryType{}, Required: true}
			parts.FieldList = append(parts.FieldList, part)
		}
		o[field.ID], field.Type = field.Type, parts
	}
}

// restore puts the original types back on a layout's nodes, because the file's schema takes its annotations from those
// types.
func (o opaqueTypes) restore(layout *column.Layout) {
	for id, typ := range o {
		layout.Node(id).Type = typ
	}
}

// matchVariant goes by name, since a variant's parts have no field ids.
func (m *matcher) matchVariant(node *column.Node, from field, defs levels) error {
	parts := childrenOf(from.Node)
	if len(parts) != len(variantParts) || parts[0].Name() == parts[1].Name() {
		return shredded(node)
	}
	for i, part := range parts {
		at := slices.Index(variantParts, part.Name())
		if at < 0 {
			return shredded(node)
		}
		if err := m.matchField(node.Children[at], field{Node: part, first: from.first + i}, defs); err != nil {
			return err
		}
	}
	return nil
}

func shredded(node *column.Node) error {
	return fmt.Errorf("it stores column %q as a shredded variant, which icefence cannot copy; "+
		"have another engine rewrite the file without shredding, or delete the replayed rows", node.Path)
}
