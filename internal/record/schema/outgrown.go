package schema

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/typename"
)

// This file keeps track of the table's structs that have turned out to be maps, and wait for their retype.

// maxMapText is well within what a coordinator accepts as a widening's text.
const maxMapText = 2 << 10

// mayBecomeMap reports whether a struct may stop growing, and has not done so yet.
func (b *Base) mayBecomeMap(node *column.Node) bool {
	return b.InfersMaps && b.Rescues && node != nil && node.Kind == column.Struct && node.Parent != nil &&
		b.toMaps[node] == nil && b.hints[node] == nil && b.MayWiden(node) && b.isAllGuessed(node) &&
		b.Refusal(control.TypeChange{Column: node.Path, To: typename.Format(mapOf(nil))}) == ""
}

// isAllGuessed is false if anyone has added, retyped, renamed or dropped a field inside the column. A map would undo
// that.
func (b *Base) isAllGuessed(node *column.Node) bool {
	return b.Source(node) == control.Guessed && len(node.Former) == 0 &&
		!slices.ContainsFunc(node.Children, func(child *column.Node) bool { return !b.isAllGuessed(child) })
}

// RecallMaps stops the structs from growing that any worker has reported as maps, or that earlier has found to be.
// earlier is a base of the same table, or nil.
func (b *Base) RecallMaps(earlier *Base) {
	recall := func(node *column.Node, to iceberg.Type) {
		if to != nil && column.KindOf(to) == column.Map && b.mayBecomeMap(node) {
			b.toMaps[node] = to
		}
	}
	for _, change := range b.table.Pending {
		if field, found := b.Layout.Schema.FindFieldByName(change.Column); found {
			to, _ := typename.Parse(change.To)
			recall(b.Layout.Node(field.ID), to)
		}
	}
	if earlier == nil {
		return
	}
	for was, to := range earlier.toMaps {
		if now := b.Layout.Node(was.ID); now != nil && now.Path == was.Path {
			recall(now, to)
		}
	}
}

// JudgeWhenFull decides whether a struct is a map, in a table that has no room for more columns. members counts the
// keys of an object that the struct cannot hold. Such a table records no arrivals, so they are assumed, the more so
// if the struct is what has filled the table.
func (b *Base) JudgeWhenFull(node *column.Node, members func() int) {
	if _, judged := b.toMaps[node]; judged {
		return
	}
	b.toMaps[node] = nil
	known := b.behaviourOf(node)
	known.objects, known.members, known.arrivals = 1, members(), someArrivals
	if known.keys.all >= someArrivals && 2*(node.End-node.First) > b.MaxColumns {
		known.arrivals = manyArrivals
	}
	if known.members > 0 && b.mayBecomeMap(node) && known.isMap() {
		b.toMaps[node] = brief(asMap(node.Type))
	}
}

// IsToBeMap reports whether a struct is to get no more fields.
func (b *Base) IsToBeMap(node *column.Node) bool { return b.toMaps[node] != nil }

// MapTaking returns the map that a struct is to become, after widening its numbers for one more value. So the order of
// records does not decide their type.
func (b *Base) MapTaking(node *column.Node, value *Sample) iceberg.Type {
	var voted *votes
	if entries := b.mapFor(node, voted.with(value)); entries != nil {
		b.toMaps[node] = brief(widenValues(b.toMaps[node], entries))
	}
	return b.toMaps[node]
}

// mapFor returns the map that some new values of a struct vote for, or nil if they have no type.
func (b *Base) mapFor(node *column.Node, values *votes) iceberg.Type {
	builder := b.newBuilder()
	for up := node; up.Parent != nil; up = up.Parent {
		builder.nesting++
	}
	// No column has this path, so the values' fields keep their names.
	if _, typ := builder.newField(values, "\x00"); typ != nil {
		return mapOf(typ)
	}
	return nil
}

// brief leaves fields out of a map's values until its text fits in a widening. [Widened] restores those that the table
// has, and records bring the others.
func brief(entries iceberg.Type) iceberg.Type {
	for most := maxMapText; ; most /= 2 {
		if short := withFields(entries, most); most == 1 || len(typename.Format(short)) <= maxMapText {
			return short
		}
	}
}

// withFields returns a type with at most so many fields in each struct, and no ids. A widening's text has no comments,
// so a field that needs its mark stays only if it is the struct's last.
func withFields(typ iceberg.Type, most int) iceberg.Type {
	switch typ := typ.(type) {
	case *iceberg.ListType:
		return &iceberg.ListType{Element: withFields(typ.Element, most)}
	case *iceberg.MapType:
		return mapOf(withFields(typ.ValueType, most))
	case *iceberg.StructType:
		var kept []iceberg.NestedField
		for i, field := range typ.FieldList {
			if len(kept) < most && field.Doc == "" || kept == nil && i == len(typ.FieldList)-1 {
				kept = append(kept, iceberg.NestedField{Name: field.Name, Type: withFields(field.Type, most)})
			}
		}
		return &iceberg.StructType{FieldList: kept}
	}
	return typ
}
