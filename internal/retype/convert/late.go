package convert

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/retype"
)

// ErrNoFormerSchema says that another engine has removed the schemas that had a replaced field.
var ErrNoFormerSchema = errors.New(
	"the table has lost the schema that gives the old type; restore that schema from an earlier metadata file")

// Late converts a file that was written before some retypes, as each of them would have. It rescues the values that do
// not convert, and fails if it cannot. One goroutine uses it.
type Late struct {
	// From is the table's schema with the replaced fields that the file has, in the places of their successors.
	From *iceberg.Schema

	steps []*Converter
}

// NewLate returns nil for a file that needs no conversion. inFile has the file's field ids.
func NewLate(t Table, inFile map[int]bool) (*Late, error) {
	var late Late
	for {
		var swaps, reversed []retype.Swap
		for _, field := range t.lacked(t.Schema.Fields(), inFile, false) {
			swap, err := t.swapFor(field)
			if err != nil {
				return nil, err
			}
			swaps, reversed = append(swaps, swap), append(reversed, retype.Swap{Old: swap.New, New: swap.Old})
		}
		if len(swaps) == 0 {
			break
		}
		t.Schema = retype.Apply(t.Schema, reversed)
		step, err := New(t, swaps)
		if err != nil {
			return nil, err
		}
		step.OnLoss = rescue
		late.From, late.steps = t.Schema, slices.Insert(late.steps, 0, step)
	}
	if late.From == nil {
		return nil, nil
	}
	return &late, nil
}

func rescue(loss *LossError) error {
	if loss.Rescued {
		return nil
	}
	return loss.Refuse()
}

// lacked returns the fields whose retypes came last among those that the file has missed. A field inside a new field
// was retyped later than that one. within says that the file has missed the retype of a field around these.
func (t Table) lacked(fields []iceberg.NestedField, inFile map[int]bool, within bool) (lacked []iceberg.NestedField) {
	for _, field := range fields {
		missed := t.replaced(field.ID) != 0 && !inFile[field.ID] && (within || t.hasReplaced(field.ID, inFile))
		var inner []iceberg.NestedField
		if nested, ok := field.Type.(iceberg.NestedType); ok {
			inner = t.lacked(nested.Fields(), inFile, within || missed)
		}
		if missed && len(inner) == 0 {
			lacked = append(lacked, field)
		}
		lacked = append(lacked, inner...)
	}
	return lacked
}

// replaced returns the id of the field whose place a field took, or 0. Ids only grow, so no chain is endless.
func (t Table) replaced(id int) int {
	if old := t.Columns.Replaces[id]; old < id {
		return old
	}
	return 0
}

func (t Table) hasReplaced(id int, inFile map[int]bool) bool {
	return slices.ContainsFunc(t.Columns.Predecessors(id), func(old int) bool { return inFile[old] })
}

// swapFor returns the swap that made a field.
func (t Table) swapFor(field iceberg.NestedField) (retype.Swap, error) {
	// A later schema may be one that an abandoned retype reserved, whose fields no file fills.
	schemas := t.Former
	conversion, recorded := t.Columns.Conversions[field.ID]
	at := slices.IndexFunc(schemas, func(s *iceberg.Schema) bool { return s.ID == conversion.SchemaID })
	if recorded && at >= 0 {
		schemas = schemas[:at+1]
	}
	old, found := retype.FindField(schemas, t.replaced(field.ID))
	if !found {
		return retype.Swap{}, fmt.Errorf("it has column %q from before a retype, and %w", field.Name, ErrNoFormerSchema)
	}
	old.Name, old.Required = field.Name, false
	change := control.TypeChange{Unit: conversion.Unit, Source: t.Columns.Sources[field.ID]}
	return retype.Swap{Old: old, New: field, Change: change}, nil
}

// Reads returns the ids of the fields of From that [Late.Convert] reads, as [Converter.Reads] does.
func (l *Late) Reads() (ids []int) {
	for _, step := range l.steps {
		ids = append(ids, step.Reads()...)
	}
	return slices.DeleteFunc(ids, func(id int) bool { return l.steps[0].from.Node(id) == nil })
}

// Changes reports whether [Late.Convert] makes or changes a leaf of the table's schema.
func (l *Late) Changes(leafID int) bool {
	first := l.steps[0]
	leaf := first.from.Node(leafID)
	return leaf == nil || leaf.Parent == first.rescued.from
}

// Convert adds the leaves of the table's schema that From lacks, and brings the rescued values up to date.
func (l *Late) Convert(leaves Leaves, rows int) error {
	for _, step := range l.steps {
		if err := step.Convert(leaves, rows); err != nil {
			return err
		}
	}
	return nil
}
