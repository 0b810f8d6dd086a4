// Package scan reads some or all columns of a table's Parquet data files, whichever engine wrote them.
//
// It returns columns as Parquet holds them, levels and values, in the table's current schema. It refuses what it cannot
// read exactly, and converts the columns of a file from before a retype. It knows nothing of delete files: every row
// comes with its position.
package scan

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/tablefmt"
)

// NameMappingKey is the table property that gives ids to the columns of files that have none.
const NameMappingKey = "schema.name-mapping.default"

// Projection is the columns to read from a table's files. It is safe for concurrent use.
type Projection struct {
	Layout *column.Layout

	// table has the whole schema, also if the layout has only the chosen fields.
	table   dest.Table
	columns tablefmt.Columns
	options Options
	names   iceberg.NameMapping
	opaque  opaqueTypes
	// partial is set if the layout has only the chosen fields, and a file's other columns are to be ignored.
	partial bool
	chosen  []int
}

// Options adds to the columns that ingestion writes.
type Options struct {
	// Opaque adds geometry and geography columns, as the bytes that Parquet stores for them.
	Opaque bool
	// Lineage adds the row id and the last updated sequence number of format version 3, as far as a file stores them.
	Lineage bool
}

// All chooses every column. A file that has a value with no place in the layout is refused, so a copy loses nothing.
func All(table dest.Table, options Options) (*Projection, error) {
	return newProjection(table, table.Schema, options)
}

func newProjection(table dest.Table, schema *iceberg.Schema, options Options) (*Projection, error) {
	p := &Projection{table: table, options: options, opaque: opaqueTypes{}}
	fields := mapFields(schema.Fields(), func(field *iceberg.NestedField) {
		// A file that lacks a field holds its initial default.
		field.WriteDefault = field.InitialDefault
		if options.Opaque {
			p.opaque.asBytes(field)
		}
	})
	if options.Lineage {
		fields = append(fields, iceberg.RowID(), iceberg.LastUpdatedSequenceNumber())
	}
	var err error
	if p.Layout, err = column.NewLayout(iceberg.NewSchema(table.Schema.ID, fields...)); err != nil {
		return nil, err
	}
	p.opaque.restore(p.Layout)
	if p.columns, err = tablefmt.ColumnsOf(table.Properties, table.LastFieldID); err != nil {
		return nil, fmt.Errorf("the table cannot be read: %w", err)
	}
	if text, set := table.Properties[NameMappingKey]; set {
		if err := json.Unmarshal([]byte(text), &p.names); err != nil {
			return nil, fmt.Errorf("the property %s cannot be read: %w", NameMappingKey, err)
		}
	}
	return p, nil
}

// Project chooses the fields with those ids, each with all that is under it.
func Project(table dest.Table, fieldIDs ...int) (*Projection, error) {
	chosen := map[int]iceberg.Void{}
	for _, id := range fieldIDs {
		if _, found := table.Schema.FindFieldByID(id); !found {
			return nil, fmt.Errorf("the table has no column with the field id %d", id)
		}
		chosen[id] = iceberg.Void{}
	}
	pruned, err := iceberg.PruneColumns(table.Schema, chosen, true)
	if err != nil {
		return nil, err
	}
	p, err := newProjection(table, pruned, Options{})
	if err == nil {
		p.partial, p.chosen = true, fieldIDs
	}
	return p, err
}

// Optional returns a schema in which no struct has a required field. A projection of it reads a NULL where a file has
// one that the table forbids, instead of refusing the file.
func Optional(schema *iceberg.Schema) *iceberg.Schema {
	fields := mapFields(schema.Fields(), func(field *iceberg.NestedField) { field.Required = false })
	return iceberg.NewSchema(schema.ID, fields...)
}

// IsOpaque reports whether [Options.Opaque] added the column.
func (p *Projection) IsOpaque(fieldID int) bool { return p.opaque[fieldID] != nil }

// mapFields returns a deep copy of fields, with change applied to each at any depth.
func mapFields(fields []iceberg.NestedField, change func(*iceberg.NestedField)) []iceberg.NestedField {
	fields = slices.Clone(fields)
	for i := range fields {
		switch typ := fields[i].Type.(type) {
		case *iceberg.StructType:
			fields[i].Type = &iceberg.StructType{FieldList: mapFields(typ.FieldList, change)}
		case *iceberg.ListType:
			list := *typ
			list.Element = mapFields(typ.Fields(), change)[0].Type
			fields[i].Type = &list
		case *iceberg.MapType:
			entries, children := *typ, mapFields(typ.Fields(), change)
			entries.KeyType, entries.ValueType = children[0].Type, children[1].Type
			fields[i].Type = &entries
		}
		change(&fields[i])
	}
	return fields
}
