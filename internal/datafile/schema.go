package datafile

import (
	"fmt"
	"strings"
	"unicode"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/datafile/shred"
	"github.com/icefence/icefence/internal/record/column"
)

// noID marks the groups that Iceberg gives no field id: the root, and the repeated level of a list or map. The parts of
// a variant have no field id either.
const noID = -1

// KeepNames turns off the escaping of field names. It is for files outside a table, where no Iceberg schema restores
// the names.
func (f *Format) KeepNames() error {
	f.keepNames = true
	var err error
	f.footer, err = f.newFooter(nil)
	return err
}

// schemaBuilder follows the appendix on Parquet in Iceberg's specification.
type schemaBuilder struct {
	keepNames bool
	variants  map[*column.Node]*shred.Plan
}

// newFooter builds the schema of a file. A variant with no plan is given as one column of bytes, which no file has.
func (f *Format) newFooter(variants map[*column.Node]*shred.Plan) (*footerTemplate, error) {
	fields, err := schemaBuilder{f.keepNames, variants}.childNodes(f.Layout.Root)
	if err != nil {
		return nil, err
	}
	root, err := schema.NewGroupNode("table", pq.Repetitions.Required, fields, noID)
	if err != nil {
		return nil, err
	}
	return newFooterTemplate(schema.NewSchema(root))
}

func (b schemaBuilder) childNodes(parent *column.Node) (schema.FieldList, error) {
	var nodes schema.FieldList
	names := map[string]bool{}
	for _, child := range parent.Children {
		if child.First == child.End {
			continue
		}
		name := child.Name
		if !b.keepNames {
			name = compatibleName(name)
		}
		for names[name] {
			name += "_"
		}
		names[name] = true
		node, err := b.newNode(child, name)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", child.Name, err)
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

// compatibleName escapes as Iceberg's Java library does. Readers go by field id, but some trip over dots and spaces.
func compatibleName(name string) string {
	var out strings.Builder
	for i, r := range name {
		switch {
		case r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) && i > 0:
			out.WriteRune(r)
		case unicode.IsDigit(r):
			out.WriteString("_" + string(r))
		default:
			fmt.Fprintf(&out, "_x%X", r)
		}
	}
	return out.String()
}

func (b schemaBuilder) newNode(node *column.Node, name string) (schema.Node, error) {
	repetition, id := pq.Repetitions.Optional, max(int32(node.ID), noID)
	if node.Required {
		repetition = pq.Repetitions.Required
	}
	if plan := b.variants[node]; plan != nil {
		// Readers find a shredded field by its name, which must be its key.
		parts, err := schemaBuilder{keepNames: true}.childNodes(plan.Parts.Root)
		if err != nil {
			return nil, err
		}
		return schema.NewGroupNodeLogical(name, repetition, parts, schema.VariantLogicalType{}, id)
	}
	if len(node.Children) == 0 {
		physical, logical := typesOf(node)
		length := -1
		if physical == pq.Types.FixedLenByteArray {
			length = node.Width
		}
		return schema.NewPrimitiveNodeLogical(name, repetition, logical, physical, length, id)
	}

	fields, err := b.childNodes(node)
	if err != nil {
		return nil, err
	}
	if node.Kind == column.Struct {
		return schema.NewGroupNode(name, repetition, fields, id)
	}
	level, logical := "list", schema.NewListLogicalType()
	if node.Kind == column.Map {
		level, logical = "key_value", schema.MapLogicalType{}
	}
	repeated, err := schema.NewGroupNode(level, pq.Repetitions.Repeated, fields, noID)
	if err != nil {
		return nil, err
	}
	return schema.NewGroupNodeLogical(name, repetition, schema.FieldList{repeated}, logical, id)
}

func typesOf(node *column.Node) (pq.Type, schema.LogicalType) {
	switch node.Kind {
	case column.Boolean:
		return pq.Types.Boolean, nil
	case column.Int:
		return pq.Types.Int32, nil
	case column.Long:
		return pq.Types.Int64, nil
	case column.Float:
		return pq.Types.Float, nil
	case column.Double:
		return pq.Types.Double, nil
	case column.Decimal:
		return decimalType(node), schema.NewDecimalLogicalType(int32(node.Precision), int32(node.Scale))
	case column.Date:
		return pq.Types.Int32, schema.DateLogicalType{}
	case column.Time:
		return pq.Types.Int64, schema.NewTimeLogicalType(false, schema.TimeUnitMicros)
	case column.Timestamp, column.TimestampTz:
		return pq.Types.Int64, schema.NewTimestampLogicalTypeForce(node.Kind == column.TimestampTz,
			schema.TimeUnitMicros)
	case column.TimestampNs, column.TimestampTzNs:
		return pq.Types.Int64, schema.NewTimestampLogicalType(node.Kind == column.TimestampTzNs, schema.TimeUnitNanos)
	case column.String:
		return pq.Types.ByteArray, schema.StringLogicalType{}
	case column.UUID:
		return pq.Types.FixedLenByteArray, schema.UUIDLogicalType{}
	case column.Fixed:
		return pq.Types.FixedLenByteArray, nil
	default:
		return pq.Types.ByteArray, geospatialType(node.Type)
	}
}

// geospatialType annotates the columns that a rewrite copies as bytes. It returns nil for other types.
func geospatialType(typ iceberg.Type) schema.LogicalType {
	switch typ := typ.(type) {
	case iceberg.GeometryType:
		return schema.GeometryLogicalType{Crs: typ.CRS()}
	case iceberg.GeographyType:
		algorithm := schema.GeographyEdgeInterpolationAlgorithm(typ.Algorithm())
		return schema.GeographyLogicalType{Crs: typ.CRS(), Algorithm: algorithm}
	}
	return nil
}

func decimalType(node *column.Node) pq.Type {
	switch {
	case node.InBytes:
		return pq.Types.FixedLenByteArray
	case node.Precision > 9:
		return pq.Types.Int64
	}
	return pq.Types.Int32
}
