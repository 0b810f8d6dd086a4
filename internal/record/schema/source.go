package schema

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/tablefmt"
)

// This file says who chose each column's type, and so which columns may rescue a value or be retyped unasked.

// Refusal is a widening that the table cannot have, with the reason.
type Refusal struct {
	control.TypeChange
	Reason string
}

// Source says who chose a column's type. A hint that agrees with the column states its type.
func (b *Base) Source(node *column.Node) control.TypeSource {
	if hinted := b.HintedType(node); hinted != nil && sameType(hinted, node.Type) {
		return control.Stated
	}
	return b.table.Columns.Source(node.ID, b.Unrecorded)
}

// HintedType returns the type that the settings ask a column to have, or nil.
func (b *Base) HintedType(node *column.Node) iceberg.Type {
	return b.hints[node].Type(node.Kind >= column.Struct)
}

// Pin makes a column, which may be nil, and the structs around it refuse what does not fit. Key, order and partition
// columns are pinned, since a NULL there would give the row another identity or place.
func (b *Base) Pin(node *column.Node) {
	for ; node != nil; node = node.Parent {
		b.pinned[node], node.FractionWidens = true, false
	}
}

// MayRescue reports whether a NULL may stand in the column for a value that does not fit it.
func (b *Base) MayRescue(node *column.Node) bool {
	return !node.Required && b.MayRetype(node) && b.Source(node) != control.Stated
}

// MayRetype reports whether a column can be given any other type.
func (b *Base) MayRetype(node *column.Node) bool { return !b.pinned[node] && !isInKey(node) }

// MayWiden reports whether records may ask for the column to be retyped.
func (b *Base) MayWiden(node *column.Node) bool {
	return b.Widens && b.table.Created && b.MayRescue(node)
}

// Refusal returns why the table cannot have a widening, or "" if it has not been refused. Changes to a map are alike
// whatever their values' type.
func (b *Base) Refusal(change control.TypeChange) string {
	if change.TooLong() {
		return "the column's full name is too long"
	}
	const toMap = "map<"
	i := slices.IndexFunc(b.table.Refused, func(refused Refusal) bool {
		return refused.Column == change.Column && (refused.To == change.To ||
			strings.HasPrefix(refused.To, toMap) && strings.HasPrefix(change.To, toMap))
	})
	if i < 0 {
		return ""
	}
	return b.table.Refused[i].Reason
}

// bindSources pins the columns that the table itself depends on, and marks the guessed ones that take less than their
// type would.
func (b *Base) bindSources() {
	for _, id := range b.table.Schema.IdentifierFieldIDs {
		b.Pin(b.Layout.Node(id))
	}
	for _, field := range b.table.Spec.Fields() {
		if field.Transform != (iceberg.VoidTransform{}) {
			b.Pin(b.Layout.Node(field.SourceID()))
		}
	}
	for id, source := range b.table.Columns.Sources {
		if node := b.Layout.Node(id); node != nil && node.Kind == column.Map {
			node.RefusesPairs = source == control.Guessed && b.Rescues && b.MayRescue(node)
		}
	}
	for _, leaf := range b.Layout.Leaves {
		leaf.FractionWidens = leaf.IsWhole() && b.HintedType(leaf) == nil && b.Source(leaf) == control.Guessed &&
			b.MayWiden(leaf) && b.Refusal(control.TypeChange{Column: leaf.Path, To: iceberg.Float64Type{}.Type()}) == ""
	}
}

// findRescued returns the table's map of rescued values, or nil. A column that merely has the usual name does not count
// if records have filled it, or still may.
func (b *Base) findRescued() *column.Node {
	columns := b.table.Columns
	field, found := columns.FindRescued(b.table.Schema)
	_, filled := columns.Sources[field.ID]
	if !found || field.Name == tablefmt.RescuedColumn && field.ID != columns.Rescued &&
		(filled || !b.Rescues && columns.Rescued == 0) {
		return nil
	}
	return b.Layout.Node(field.ID)
}
