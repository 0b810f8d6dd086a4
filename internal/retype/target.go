// Package retype works out what changes of type do to a table's schema. It is pure.
package retype

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/suggest"
	"github.com/icefence/icefence/internal/tablefmt"
	"github.com/icefence/icefence/internal/typename"
)

// Table is what decides whether a table's columns may change their types.
type Table struct {
	Schema        *iceberg.Schema
	LastFieldID   int
	FormatVersion int
	Columns       tablefmt.Columns
	// Created says that icefence created the table.
	Created bool
	// Fixed gives the role, such as "a key column", of each field that must keep its id.
	Fixed map[int]string
}

// Target is what some changes of type make of a table's schema.
type Target struct {
	// Retype and Schema are nil if no change can be made. Retype.Changes has a column before those inside it.
	Retype *control.Retype
	Schema *iceberg.Schema
	Swaps  []Swap
	// Sources says who chose the type of each new field.
	Sources map[int]control.TypeSource
	// Refused says why each of some changes can never be made.
	Refused map[control.TypeChange]string
}

// Column is a column that may be asked to change its type.
type Column struct {
	iceberg.NestedField
	// Path is its full name.
	Path string
	// Replaced is the field that a retype replaces: the column itself, or else the nearest field of a struct around it.
	Replaced iceberg.NestedField
	// above holds the ids of the fields that surround the column.
	above    []int
	inMapKey bool
}

// Find returns the column with that full name. Its errors are for the user.
func (t Table) Find(name string) (Column, error) {
	field, found := t.Schema.FindFieldByName(name)
	if !found {
		names, _ := iceberg.IndexNameByID(t.Schema)
		var known []string
		for _, id := range slices.Sorted(slices.Values(t.Schema.FieldIDs())) {
			known = append(known, names[id])
		}
		if near := suggest.Nearest(name, known); near != "" {
			return Column{}, fmt.Errorf("it has no column %s; did you mean %s?", suggest.Quote(name), near)
		}
		return Column{}, fmt.Errorf("it has no column %s; `icefence show` lists its columns", suggest.Quote(name))
	}
	parents, err := iceberg.IndexParents(t.Schema)
	c := Column{NestedField: field}
	c.Path, _ = t.Schema.FindColumnName(field.ID)
	for at := field; ; {
		parent, nested := t.Schema.FindFieldByID(parents[at.ID])
		if _, inStruct := parent.Type.(*iceberg.StructType); (inStruct || !nested) && c.Replaced.Type == nil {
			c.Replaced = at
		}
		if !nested {
			return c, err
		}
		if entries, inMap := parent.Type.(*iceberg.MapType); inMap && entries.KeyID == at.ID {
			c.inMapKey = true
		}
		c.above, at = append(c.above, parent.ID), parent
	}
}

// Role returns why a field must keep its id, as "a key column", or "" if it need not.
func (t Table) Role(field iceberg.NestedField) string {
	for _, inner := range Within(field) {
		switch role := t.Fixed[inner.ID]; {
		case role != "" && inner.ID != field.ID:
			return "a struct that holds " + role
		case role != "":
			return role
		}
	}
	return ""
}

// Promoted returns the schema in which the column has the type to, or nil unless that is one of Iceberg's promotions.
// A promotion rewrites no file.
func (t Table) Promoted(c Column, to iceberg.Type) *iceberg.Schema {
	if c.inMapKey || t.isOwn(c) || !schema.Promotes(c.Type, to) {
		return nil
	}
	return withFields(t.Schema, func(field iceberg.NestedField) iceberg.NestedField {
		if field.ID == c.ID {
			field.Type = to
		}
		return field
	})
}

// Obstacle says why the `retype` command would refuse a change whatever the rows hold, or returns "".
func (t Table) Obstacle(change control.TypeChange) string {
	c, err := t.Find(change.Column)
	if to, _ := typename.Parse(change.To); err == nil && to != nil && t.Promoted(c, to) != nil {
		return ""
	}
	return Plan(t, []control.TypeChange{change}).Refused[change]
}

// isOwn reports whether icefence defines the column.
func (t Table) isOwn(c Column) bool {
	top := c.NestedField
	if len(c.above) > 0 {
		top, _ = t.Schema.FindFieldByID(c.above[len(c.above)-1])
	}
	rescued, _ := t.Columns.FindRescued(t.Schema)
	return top.ID == rescued.ID || strings.EqualFold(top.Name, tablefmt.OriginColumn) ||
		strings.EqualFold(top.Name, tablefmt.ChangeColumn)
}

// wanted is a change that can be made.
type wanted struct {
	change control.TypeChange
	column Column
	to     iceberg.Type
}

// Plan chooses the changes that one retype makes. A change that is not needed, or that overlaps a chosen one, is left
// out. The result depends only on the table and on the changes in its Retype, so those give the same result again.
func Plan(t Table, changes []control.TypeChange) Target {
	target := Target{Refused: map[control.TypeChange]string{}, Sources: map[int]control.TypeSource{}}
	widenings := slices.DeleteFunc(slices.Clone(changes), func(change control.TypeChange) bool {
		return change.Source == control.Stated
	})
	var possible []wanted
	for _, change := range changes {
		if w, err := t.judge(change, widenings); err != nil {
			target.Refused[change] = err.Error()
		} else if w.to != nil {
			possible = append(possible, w)
		}
	}
	chosen := choose(possible)
	if len(chosen) == 0 {
		return target
	}
	r := &control.Retype{SchemaID: t.Schema.ID, Replaces: map[int]int{}}
	lastID := t.LastFieldID
	add := func(old, next iceberg.NestedField, change control.TypeChange) iceberg.NestedField {
		next = renumbered(next, &lastID)
		r.Replaces[next.ID], target.Swaps = old.ID, append(target.Swaps, Swap{old, next, change})
		return next
	}
	for _, w := range chosen {
		for _, field := range Within(add(w.column.Replaced, w.field(), w.change)) {
			target.Sources[field.ID] = w.change.Source
		}
		r.Changes = append(append(r.Changes, w.change), w.absorbed(widenings, target.Refused)...)
	}
	if rescued, found := t.Columns.FindRescued(t.Schema); found {
		add(rescued, rescued, control.TypeChange{})
	}
	target.Retype, target.Schema = r, Apply(t.Schema, target.Swaps)
	return target
}

// judge returns no type for a widening that is not needed.
func (t Table) judge(change control.TypeChange, widenings []control.TypeChange) (w wanted, err error) {
	w.change = change
	w.column, err = t.Find(change.Column)
	switch {
	case err != nil && change.Source != control.Stated:
		return wanted{}, nil
	case err != nil:
	case change.Source == control.Stated:
		w.to, err = typename.Parse(change.To)
	default:
		w.to, err = schema.Widened(w.column.Type, change, widenings)
	}
	if err != nil || w.to == nil {
		return wanted{}, err
	}
	if err := t.check(w); err != nil {
		return wanted{}, fmt.Errorf("column %s %w", w.column.Path, err)
	}
	return w, nil
}

// check returns an error whose text follows the column's name.
func (t Table) check(w wanted) error {
	c, unasked := w.column, w.change.Source != control.Stated
	isStated := func(f iceberg.NestedField) bool { return t.Columns.Source(f.ID, w.change.Source) == control.Stated }
	hasDefault := func(f iceberg.NestedField) bool { return f.InitialDefault != nil || f.WriteDefault != nil }
	isUnsupported := func(f iceberg.NestedField) bool { return column.KindOf(f.Type) == column.Unsupported }
	switch role := t.Role(c.Replaced); {
	case t.isOwn(c) || tablefmt.HoldsDeadLetters(t.Schema):
		return errors.New("is icefence's own, and keeps its type")
	case role != "":
		return fmt.Errorf("is %s, so its type changes only by Iceberg's promotions (int to long, float to double, "+
			"a decimal to more digits); for any other type, load a new table", role)
	case unasked && !t.Created:
		return errors.New("does not widen by itself, since icefence did not create the table")
	case unasked && slices.ContainsFunc(Within(c.NestedField), isStated):
		return errors.New("does not widen by itself, since a user chose its type")
	case slices.ContainsFunc(Within(c.Replaced), hasDefault):
		return errors.New("has a default value, which a retype cannot convert; add a new column with another engine")
	case slices.ContainsFunc(Within(c.Replaced), isUnsupported):
		return fmt.Errorf("has the type %.200s, which icefence cannot read", c.Replaced.Type)
	}
	lastID := t.LastFieldID
	next := Apply(t.Schema, []Swap{{Old: c.Replaced, New: renumbered(w.field(), &lastID)}})
	if t.FormatVersion < 3 && tablefmt.NeedsVersion3(next) != "" {
		return fmt.Errorf("can have the type %.200s only on format version 3; set the table's format-version first",
			w.change.To)
	}
	if name := repeatedName(next); name != "" && repeatedName(t.Schema) == "" {
		return fmt.Errorf("would have a field called %.200s, which already names another column", name)
	}
	return nil
}

// repeatedName returns a full name that two fields have. Iceberg refuses such a schema.
func repeatedName(s *iceberg.Schema) string {
	seen := map[string]bool{}
	var visit func(prefix string, fields []iceberg.NestedField) string
	visit = func(prefix string, fields []iceberg.NestedField) (repeated string) {
		for _, field := range fields {
			name := prefix + field.Name
			if seen[name] {
				return name
			}
			seen[name] = true
			if nested, ok := field.Type.(iceberg.NestedType); ok {
				repeated = cmp.Or(repeated, visit(name+".", nested.Fields()))
			}
		}
		return repeated
	}
	return visit("", s.Fields())
}

// choose takes at most one change for each replaced field, and none inside another. A user's change goes first, then
// the outermost, and then a double, since that is where a column of numbers ends up.
func choose(possible []wanted) (chosen []wanted) {
	first := func(is bool) int { return map[bool]int{true: 0, false: 1}[is] }
	slices.SortStableFunc(possible, func(a, b wanted) int {
		return cmp.Or(first(a.change.Source == control.Stated)-first(b.change.Source == control.Stated),
			len(a.column.above)-len(b.column.above),
			first(column.KindOf(a.to) == column.Double)-first(column.KindOf(b.to) == column.Double))
	})
	for _, w := range possible {
		overlaps := func(other wanted) bool {
			a, b := w.column, other.column
			return a.Replaced.ID == b.Replaced.ID || slices.Contains(a.above, b.Replaced.ID) ||
				slices.Contains(b.above, a.Replaced.ID)
		}
		if !slices.ContainsFunc(chosen, overlaps) {
			chosen = append(chosen, w)
		}
	}
	return chosen
}

// absorbed returns the other widenings that have shaped the map which takes the place of a struct.
func (w wanted) absorbed(widenings []control.TypeChange, refused map[control.TypeChange]string) []control.TypeChange {
	if w.change.Source == control.Stated || column.KindOf(w.column.Type) != column.Struct {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(widenings), func(other control.TypeChange) bool {
		if other == w.change || !strings.HasPrefix(other.Column+".", w.change.Column+".") {
			return true
		}
		delete(refused, other)
		return false
	})
}

// field returns the replaced field as it will be, with the ids still to be assigned. It is optional, as is the column:
// older snapshots lack the new field, and a late value that does not fit is rescued.
func (w wanted) field() iceberg.NestedField {
	next := withField(w.column.Replaced, func(field iceberg.NestedField) iceberg.NestedField {
		if field.ID == w.column.ID {
			field.Type, field.Required = withComments(w.to, field.Type), false
		}
		return field
	})
	next.Required = false
	next.Doc = schema.Remeasured(next.Doc, w.column.inMapKey, w.column.Type, w.to, column.UnitNamed(w.change.Unit))
	return next
}

// withComments gives the fields inside typ the comments, and so the marks, of their namesakes inside old.
func withComments(typ, old iceberg.Type) iceberg.Type {
	before, nests := old.(iceberg.NestedType)
	if !nests {
		return typ
	}
	namesakes := before.Fields()
	return withChildren(typ, func(field iceberg.NestedField) iceberg.NestedField {
		for _, was := range namesakes {
			if strings.EqualFold(was.Name, field.Name) {
				field.Doc, field.Type = was.Doc, withComments(field.Type, was.Type)
			}
		}
		return field
	})
}

func renumbered(field iceberg.NestedField, lastID *int) iceberg.NestedField {
	*lastID++
	field.ID = *lastID
	field.Type = withChildren(field.Type, func(child iceberg.NestedField) iceberg.NestedField {
		return renumbered(child, lastID)
	})
	return field
}
