package shape

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/schema"
)

// This file fits an Avro schema to columns that another version of it made. A union of several types is a struct with a
// field for each branch, so a field that becomes a union, or stops being one, changes its form.

// avroMatcher makes the aliases for one model.
type avroMatcher struct {
	*Plan
	tree     *decode.Tree
	unmarked bool
}

// place is where a part of a model goes. field is nil if it has no column yet. numbering is that of the nearest struct
// at or inside the column, and is nil where fields match by name alone.
type place struct {
	field     *field
	numbering *schema.Numbering
}

// inner returns the place of the member v, which fills the field of that name.
func (at place) inner(name string, v *decode.Value) place {
	var inner place
	if at.field != nil {
		inner.field, _ = at.field.index.Find(name)
	}
	if at.numbering != nil && v.IsContainer() {
		inner.numbering = at.numbering.Inner(name)
	}
	return inner
}

// value returns what must be done to v. asBranch is as in [decode.AvroField].
func (m *avroMatcher) value(at place, v *decode.Value, asBranch []string) (one alias) {
	f := at.field
	switch {
	case f == dropped:
		return one
	case f == nil:
	case m.isUnion(v):
		if m.takesBranches(f, v) {
			return m.unwrap(at, v)
		}
	case f.Kind == column.Struct && len(asBranch) > 0 && m.isBranchOf(f, v, asBranch[0]):
		one.wrap, at = asBranch[0], at.inner(asBranch[0], v)
		f = at.field
		if f == dropped {
			return one
		}
	}
	switch {
	case v.Kind == decode.Object && (f == nil || f.Kind == column.Struct):
		one.inner = m.members(at, v)
	case v.Kind == decode.List && (f == nil || f.Kind == column.List):
		one.inner = only(elements, m.element(at, v.First, asBranch))
	case v.Kind == decode.Map && (f == nil || f.Kind == column.Map):
		one.inner = only(elements, m.element(at, mapValueOf(v), asBranch))
	case v.Kind == decode.List && f.Kind == column.Map:
		one.inner = only(elements, alias{inner: only("value", m.element(at, mapValueOf(v), nil))})
	}
	return one
}

func (m *avroMatcher) element(at place, v *decode.Value, asBranch []string) alias {
	if v == nil {
		return alias{}
	}
	if at.field != nil {
		at.field = at.field.children[len(at.field.children)-1]
	}
	return m.value(at, v, asBranch[min(1, len(asBranch)):])
}

// only returns the aliases that do one thing to the member of that name.
func only(name string, one alias) Aliases {
	if one.isEmpty() {
		return nil
	}
	one.name = name
	return Aliases{name: one}
}

func (m *avroMatcher) members(at place, v *decode.Value) (aliases Aliases) {
	names := m.names(at, v)
	for i, member := 0, v.First; member != nil; i, member = i+1, member.Next {
		var one alias
		described := m.tree.FieldOf(member)
		switch {
		case described == nil:
			one = m.value(at.inner(names[i], member), member, nil)
		case described.IsBranch && at.field != nil && m.holdsFieldsOf(at.field, member, names[i]):
			one = alias{inner: m.members(at, member), spreads: true}
		default:
			one = m.value(at.inner(names[i], member), member, described.AsBranch)
		}
		if !one.isEmpty() || names[i] != member.Name {
			if aliases == nil {
				aliases = Aliases{}
			}
			one.name = names[i]
			aliases[member.Name] = one
		}
	}
	return aliases
}

// names returns the names under which an object's members fill their columns.
func (m *avroMatcher) names(at place, v *decode.Value) []string {
	if at.numbering == nil {
		return slices.Collect(namesOf(v))
	}
	var members []schema.Member
	for member := v.First; member != nil; member = member.Next {
		one := schema.Member{Name: member.Name, Chosen: true}
		if described := m.tree.FieldOf(member); described != nil {
			one.Aliases, one.Chosen = described.Aliases, described.Name != member.Name
		}
		members = append(members, one)
	}
	names, unmarked := at.numbering.Follow(members)
	m.unmarked = m.unmarked || unmarked
	return names
}

func (m *avroMatcher) isUnion(v *decode.Value) bool {
	first := m.tree.FieldOf(v.First)
	return v.Kind == decode.Object && first != nil && first.IsBranch
}

// takesBranches reports whether a column takes the value of a union's branch, and not the struct around it.
func (m *avroMatcher) takesBranches(f *field, union *decode.Value) bool {
	switch f.Kind {
	case column.String:
		return m.base.TakesBranches(f.Node)
	case column.Map:
		return suitedBranch(f, union) != nil
	default:
		return f.Kind == column.List || f.Kind >= column.Boolean && f.Kind <= column.Binary
	}
}

// suitedBranch returns the branch that the column seems to have been made for, or nil.
func suitedBranch(f *field, union *decode.Value) (suited *decode.Value) {
	for branch := union.First; branch != nil; branch = branch.Next {
		switch {
		case f.Kind == column.Map && mapValueOf(branch) != nil,
			branch.Type != nil && f.Kind != column.Map && column.KindOf(branch.Type) == f.Kind:
			return branch
		case branch.Type == iceberg.PrimitiveTypes.Int64 && f.Kind == column.Int,
			branch.Type == iceberg.PrimitiveTypes.Float64 && f.Kind == column.Float:
			suited = branch
		}
	}
	return suited
}

func (m *avroMatcher) unwrap(at place, union *decode.Value) alias {
	one := alias{unwraps: true}
	for branch := union.First; branch != nil; branch = branch.Next {
		m.noteDeclared(at.field, branch.Type)
	}
	if suited := suitedBranch(at.field, union); suited != nil {
		var asBranch []string
		if described := m.tree.FieldOf(suited); described != nil {
			asBranch = described.AsBranch
		}
		one.suited, one.inner = suited.Name, only(suited.Name, m.value(at, suited, asBranch))
	}
	return one
}

// isBranchOf reports whether a value that is no union belongs in the field of a struct that is named for its type.
func (m *avroMatcher) isBranchOf(f *field, v *decode.Value, name string) bool {
	own, _ := f.index.Find(name)
	switch v.Kind {
	case decode.Object:
		return own != nil && (own == dropped || own.Kind == column.Struct) && columnsFor(f, v) == 0
	case decode.Map:
		return own != nil && own != dropped && own.Kind == column.Map
	default:
		return own != nil || f.source != control.Stated && !m.options.Frozen
	}
}

// holdsFieldsOf reports whether a struct was made for the record that has since become the branch of a union.
func (m *avroMatcher) holdsFieldsOf(f *field, branch *decode.Value, name string) bool {
	own, _ := f.index.Find(name)
	if branch.Kind != decode.Object || own == dropped || own != nil && own.Kind == column.Struct {
		return false
	}
	return 2*columnsFor(f, branch) >= max(len(slices.Collect(namesOf(branch))), 1)
}

// columnsFor counts the members of an object that have a column in a struct.
func columnsFor(f *field, object *decode.Value) (count int) {
	for name := range namesOf(object) {
		if child, _ := f.index.Find(name); child != nil {
			count++
		}
	}
	return count
}
