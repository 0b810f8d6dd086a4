package schema

import (
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/record/column"
)

// This file shares out the columns that a table may still get, when the fields that get none can be rescued.

// columns counts the leaves that the limit applies to.
func (b *Base) columns() int {
	if b.Rescued != nil {
		return len(b.Layout.Leaves) - (b.Rescued.End - b.Rescued.First)
	}
	return len(b.Layout.Leaves)
}

// IsFull reports whether the table has reached its limit on columns.
func (b *Base) IsFull() bool { return b.columns() >= b.MaxColumns }

// IsEssential reports whether the field at a path is, holds or lies in one of [Rules.Essential].
func (b *Base) IsEssential(path string) bool {
	path = column.Fold(path) + "."
	return slices.ContainsFunc(b.Essential, func(essential string) bool {
		essential = column.Fold(essential) + "."
		return strings.HasPrefix(essential, path) || strings.HasPrefix(path, essential)
	})
}

// Fit returns a record's sample without the new fields that the table has no room for, or nil if nothing is left. Each
// new field is kept or left out whole. Essential fields take their room first, and are never left out.
func (b *Base) Fit(sample *Sample) *Sample {
	room := b.MaxColumns - b.columns()
	if !b.Rescues || sample.Columns() <= max(room, 0) {
		return sample
	}
	room -= keepNew(b.Layout.Root, sample, func(path string, _ *Sample) bool { return b.IsEssential(path) }).Columns()
	return keepNew(b.Layout.Root, sample, func(path string, field *Sample) bool {
		if b.IsEssential(path) {
			return true
		}
		columns := field.Columns()
		if columns > room {
			return false
		}
		room -= columns
		return true
	})
}

// keepNew copies the sample of an existing column with only the new fields that keep accepts.
func keepNew(node *column.Node, sample *Sample, keep func(path string, field *Sample) bool) *Sample {
	if sample == nil || len(node.Children) == 0 {
		return sample
	}
	kept := *sample
	kept.Fields, kept.byName = nil, nil
	if node.Kind != column.Struct {
		kept.Element = keepNew(node.Children[len(node.Children)-1], sample.Element, keep)
	}
	for _, field := range sample.Fields {
		if child := existingField(node, field.Name, field.Apart); child != nil {
			field = keepNew(child, field, keep)
		} else if !keep(node.PathOf(field.Name), field) {
			field = nil
		}
		if field != nil {
			kept.AddField(field)
		}
	}
	if kept.Optional {
		return &kept
	}
	return kept.OrNil()
}
