package pipeline

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/tablefmt"
)

// This file gives a table what a keyed table needs: identifier fields, the origin column and the order column.

// needsKeyColumns reports whether a keyed table must change before it takes a record that fits its columns.
func (t *Table) needsKeyColumns(v conversion) bool {
	return t.keyed != nil && (t.key == nil || t.key.lacksOrigin || t.key.lacksOrder && !v.rowless)
}

// keySample holds the records from which a keyed table's schema is chosen.
type keySample struct {
	records []*Record
	// columns names the key's columns. hasRow says that the first record is a row.
	columns []path
	hasRow  bool
}

// sampleKey chooses among records, the first of which waits for the table to change. A table with no key takes it from
// the rows in sight, since a delete says less about the types. Without rows, it takes the key from the deletes.
// Rows that lack the key suggest a wrong setting, which a delete must not fix in the table.
func (t *Table) sampleKey(partition int32, records []*Record) (keySample, error) {
	var rows, deletes keySample
	var keyless error
	for _, record := range records {
		v := t.convert(partition, record)
		t.rows.Rollback()
		if t.key != nil {
			return keySample{records, t.key.paths, !v.rowless}, nil
		}
		if v.keyless && keyless == nil {
			keyless = fmt.Errorf("it is a delete, and no row in sight has the key (offset %d: %s); correct key, or "+
				"else it waits for a row that has it, or for the table to be created",
				record.Offset, v.recordErr.Within(nil).Message)
		}
		if v.need != nil || v.recordErr != nil || v.rowless && !v.deletes {
			continue
		}
		sample := &rows
		if v.rowless {
			sample = &deletes
		}
		if sample.records == nil {
			sample.columns, sample.hasRow = t.removal.paths, !v.rowless
		}
		sample.records = append(sample.records, record)
	}
	switch {
	case rows.records != nil:
		return rows, nil
	case deletes.records == nil:
		return rows, errors.New("it is a truncate, and no record in sight shows the key; it waits for a record that " +
			"does, or for the table to be created with identifier fields")
	case keyless != nil:
		return rows, keyless
	case !t.evolve:
		return rows, errors.New("it is a delete, no row is in sight, and with columns.evolve false the table would " +
			"keep only the key's columns; it waits for a row, or for the table to be created")
	}
	return deletes, nil
}

// withKey returns grown as a keyed table needs it.
func (t *Table) withKey(grown *iceberg.Schema, sample keySample) (*iceberg.Schema, error) {
	layout, err := column.NewLayout(grown)
	if err != nil {
		return nil, err
	}
	var identifiers []int
	required := map[int]bool{}
	for _, p := range sample.columns {
		node := p.find(layout.Root, (*column.Node).Field)
		if node == nil {
			return nil, fmt.Errorf("key names %q, which cannot become a column; it may have been dropped or renamed", p)
		}
		identifiers = append(identifiers, node.ID)
		for ; node.Parent != nil; node = node.Parent {
			required[node.ID] = true
		}
	}
	fields := withRequired(grown.Fields(), required)
	if layout.Root.Field(tablefmt.OriginColumn) == nil {
		fields = append(fields, tablefmt.OriginField(max(t.bound.LastFieldID, grown.HighestFieldID())+1))
	}
	slices.Sort(identifiers)
	keyed := iceberg.NewSchemaWithIdentifiers(grown.ID, identifiers, fields...)
	if layout, err = column.NewLayout(keyed); err != nil {
		return nil, err
	}
	key, err := t.keyed.bind(layout, false)
	if err == nil && key.lacksOrder && sample.hasRow {
		err = fmt.Errorf("order names %q, which is no column, and no record in sight has a value for it; "+
			"correct order, or give the column's type in columns.types", t.keyed.order)
	}
	return keyed, err
}

func withRequired(fields []iceberg.NestedField, required map[int]bool) []iceberg.NestedField {
	fields = slices.Clone(fields)
	for i := range fields {
		if field := &fields[i]; required[field.ID] {
			field.Required = true
			if inner, ok := field.Type.(*iceberg.StructType); ok {
				field.Type = &iceberg.StructType{FieldList: withRequired(inner.FieldList, required)}
			}
		}
	}
	return fields
}
