package schema

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/tablefmt"
)

// Rules say how a table's schema may change.
type Rules struct {
	// MaxColumns is the most leaf columns that the schema may grow to.
	MaxColumns int
	Lowercase  bool
	Hint       *Hint
	// LikeConnect gives new columns the types that the Kafka Connect sink would, and reads a bare number as a time in
	// milliseconds.
	LikeConnect bool
	// TimeAsText gives a time of day a string column, since Spark refuses a table that has a time column.
	TimeAsText bool
	// NoFixedWidth gives string and binary in place of uuid and fixed, which Unity Catalog refuses.
	NoFixedWidth bool
	// EntriesAsList gives a list of structs, and not a map, for a list of entries.
	EntriesAsList bool
	// InfersMaps gives a map, and not a struct, for an object whose keys are data.
	InfersMaps bool
	// StoresMeasures records an integer column's measure in the schema when the column first receives a time.
	StoresMeasures bool
	// Rescues says that a value which fits no column is kept in the row, and Widens that records may ask for a retype.
	Rescues, Widens bool
	// Unrecorded says who chose the types of the columns that icefence made before it recorded sources.
	Unrecorded control.TypeSource
	// Essential has the paths of the fields that may not be rescued for want of a column.
	Essential []string
}

// Table is what a change needs to know of a table.
type Table struct {
	Schema *iceberg.Schema
	// Former has the table's earlier schemas, oldest first.
	Former      []*iceberg.Schema
	LastFieldID int
	Spec        iceberg.PartitionSpec
	// Columns is what the table records of its fields. In the zero value, all types are stated.
	Columns tablefmt.Columns
	// Created says that icefence created the table. Refused has the widenings that must not be raised again.
	Created bool
	Refused []Refusal
	// Pending has the widenings that are still to come.
	Pending []control.TypeChange
}

// Base is a table's schema as the starting point of a change.
type Base struct {
	Layout *column.Layout
	Rules
	// Dropped has the full names of the dropped columns, whose values are left out.
	Dropped []string

	// Rescued is the map of rescued values, or nil.
	Rescued *column.Node

	table       Table
	pinned      map[*column.Node]bool
	lastFieldID int
	// taken holds folded full names. Iceberg refuses a schema in which "a.b" is both a field and a path,
	// or is also the name of a partition field.
	taken map[string]bool
	hints map[*column.Node]*Hint
	// toMaps has the structs that are to become maps. A nil type marks one that a full table has judged a struct.
	toMaps map[*column.Node]iceberg.Type
	// formerKeys has the marked keys of earlier schemas by field id, and onceMarked has the full names of those fields.
	// A new column of such a name needs a mark, or it would inherit the old one.
	formerKeys map[int]string
	onceMarked map[string]bool
}

// NewBase lays out the table's schema, with the units of its columns and the names that they once had.
func NewBase(table Table, rules Rules) (*Base, error) {
	layout, err := column.NewLayout(table.Schema)
	if err != nil {
		return nil, err
	}
	base := &Base{
		Layout: layout, Rules: rules, lastFieldID: table.LastFieldID, taken: map[string]bool{},
		hints: map[*column.Node]*Hint{}, table: table, pinned: map[*column.Node]bool{},
		toMaps:     map[*column.Node]iceberg.Type{},
		formerKeys: map[int]string{}, onceMarked: map[string]bool{},
	}
	for _, was := range slices.Backward(layout.Recall(table.Former)) {
		if keys := column.KeyMark.In(was.Comment); keys != nil {
			base.formerKeys[was.ID], base.onceMarked[was.Path] = keys[0], true
		}
	}
	past := history{}
	for _, former := range slices.Backward(table.Former) {
		past.add(0, former.Fields(), table.Columns.Reserved)
	}
	base.visit(layout.Root, rules.Hint, past)
	for _, field := range table.Spec.Fields() {
		base.taken[column.Fold(field.Name)] = true
	}
	base.Rescued = base.findRescued()
	if base.Rescued != nil {
		base.Rescued.Key = column.NoKey
	}
	base.bindSources()
	return base, nil
}

// history has the fields that each struct has had, by the struct's id and newest first.
type history map[int]*pastFields

type pastFields struct {
	fields []iceberg.NestedField
	named  map[string]bool
}

// add leaves out the fields that a retype only reserved, since no column ever had their ids.
func (h history) add(parent int, fields []iceberg.NestedField, reserved map[int]int) {
	if h[parent] == nil {
		h[parent] = &pastFields{named: map[string]bool{}}
	}
	for _, field := range fields {
		if reserved[field.ID] != 0 {
			continue
		}
		past, name := h[parent], column.Fold(field.Name)
		if !past.named[name] {
			past.named[name], past.fields = true, append(past.fields, field)
		}
		if nested, ok := field.Type.(iceberg.NestedType); ok {
			h.add(field.ID, nested.Fields(), reserved)
		}
	}
}

func (b *Base) visit(node *column.Node, hint *Hint, past history) {
	b.hints[node] = hint
	if hint != nil {
		node.Unit = hint.unit
	}
	if node.Unit == column.NoUnit && node.Kind >= column.Date && node.Kind <= column.TimestampTzNs {
		node.Unit = b.retypedUnit(node)
	}
	if b.LikeConnect && node.Unit == column.NoUnit && node.Kind >= column.Time && node.Kind <= column.TimestampTzNs {
		node.Unit = column.Millis
	}
	if node.IsInteger() {
		node.Measure = storedMeasure(b.Layout, node)
	}
	var inherited map[*column.Node]*Hint
	if node.Kind == column.Struct && past[node.ID] != nil {
		inherited = b.follow(node, hint, past[node.ID].fields)
	}
	for _, child := range node.Children {
		b.taken[column.Fold(child.Path)] = true
		if node.Kind == column.Struct {
			b.visit(child, inherited[child].under(hint.ofField(child)), past)
		} else {
			b.visit(child, hint.Inner(child.Name), past)
		}
	}
}

// retypedUnit returns the unit in which a retype read the column's numbers, since new records still have them.
func (b *Base) retypedUnit(node *column.Node) column.Unit {
	for node.Parent.Kind != column.Struct {
		node = node.Parent
	}
	return column.UnitNamed(b.table.Columns.Conversions[node.ID].Unit)
}

// follow records which of a struct's former fields were renamed or dropped, and returns the hints that renamed fields
// keep. A hint whose type differs from the old column's asks for a new column of that name.
func (b *Base) follow(node *column.Node, hint *Hint, fields []iceberg.NestedField) map[*column.Node]*Hint {
	current, inherited := map[string]bool{}, map[*column.Node]*Hint{}
	for _, child := range node.Children {
		if !child.HasMadeName() {
			current[column.Fold(child.Name)] = true
		}
	}
	for _, was := range fields {
		key, marked := b.formerKeys[was.ID]
		own, now := hint.Field(was.Name), b.Layout.Node(b.table.Columns.Successor(was.ID))
		_, nested := was.Type.(iceberg.NestedType)
		wanted := own.Type(nested)
		if current[column.Fold(was.Name)] || wanted != nil && !sameType(wanted, was.Type) {
			continue
		}
		switch {
		case now != nil && now.Parent == node:
			inherited[now] = own.under(inherited[now])
		case marked && node.Keyed(key) != nil:
			continue // Another column has taken the field's place.
		default:
			now, b.Dropped = nil, append(b.Dropped, node.PathOf(was.Name))
		}
		if marked && now == nil {
			node.Former = append(node.Former, column.FormerKey{Key: key})
		}
		if !marked || !column.IsMadeName(was.Name, key) {
			former := column.FormerKey{Key: was.Name, Now: now}
			if now == nil {
				former.Aliases = column.AliasMark.In(was.Doc)
			}
			node.Former = append(node.Former, former)
		}
	}
	return inherited
}

// sameType ignores ids, and the fields of structs, which change over time.
func sameType(a, b iceberg.Type) bool {
	switch a := a.(type) {
	case *iceberg.StructType:
		return a.Type() == b.Type()
	case *iceberg.ListType:
		other, ok := b.(*iceberg.ListType)
		return ok && sameType(a.Element, other.Element)
	case *iceberg.MapType:
		other, ok := b.(*iceberg.MapType)
		return ok && sameType(a.KeyType, other.KeyType) && sameType(a.ValueType, other.ValueType)
	}
	return a.Equals(b) || Promotes(a, b)
}

// LacksVariant reports whether a field with the hint variant has no column yet.
func (b *Base) LacksVariant() bool {
	lacking := b.Hint.Variants()
	for _, hint := range b.hints {
		if hint.Type(true) == (iceberg.VariantType{}) {
			lacking--
		}
	}
	return lacking > 0
}

// HintOf returns the hint for one of the layout's nodes.
func (b *Base) HintOf(node *column.Node) *Hint { return b.hints[node] }

// Wider returns the type that a column may be widened to, or nil. It uses the type of the column's hint if there is
// one, or else the declared type, or else the widest type that Iceberg allows.
func (b *Base) Wider(node *column.Node, declared iceberg.Type) iceberg.Type {
	if isInKey(node) {
		return nil
	}
	wider := b.hints[node].Type(true)
	switch {
	case wider != nil:
	case declared != nil:
		wider = declared
	case node.Kind == column.Int:
		wider = iceberg.Int64Type{}
	case node.Kind == column.Float:
		wider = iceberg.Float64Type{}
	case node.Kind == column.Decimal:
		wider = iceberg.DecimalTypeOf(maxDecimalDigits, node.Scale)
	}
	if !Promotes(node.Type, wider) {
		return nil
	}
	return wider
}

// MayBeOptional reports whether Iceberg lets a column be optional: the column must not be part of a map's key or hold
// an identifier field.
func (b *Base) MayBeOptional(node *column.Node) bool {
	for _, id := range b.Layout.Schema.IdentifierFieldIDs {
		for up := b.Layout.Node(id); up != nil; up = up.Parent {
			if up == node {
				return false
			}
		}
	}
	return !isInKey(node)
}

func isInKey(node *column.Node) bool {
	for up := node; up.Parent != nil; up = up.Parent {
		if up.Parent.Kind == column.Map && up == up.Parent.Children[0] {
			return true
		}
	}
	return false
}

// Promotes reports whether Iceberg can promote one type to the other without rewriting data files.
func Promotes(from, to iceberg.Type) bool {
	switch to := to.(type) {
	case iceberg.Int64Type:
		return from == iceberg.Int32Type{}
	case iceberg.Float64Type:
		return from == iceberg.Float32Type{}
	case iceberg.DecimalType:
		from, ok := from.(iceberg.DecimalType)
		return ok && from.Scale() == to.Scale() && from.Precision() < to.Precision()
	}
	return false
}
