package shape

import (
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// This file has the targets at which a value ends: a column, the lack of one, or nothing.

// maxVacant bounds the names without a column that a target remembers.
const maxVacant = 1024

// errNoShortcut ends a shortcut. The general path then handles the record, so no user sees it.
var errNoShortcut = column.RecordErrorf(column.InternalError, "a value needs the general path")

// ignored is the target of a value that no row holds. Other targets embed it for the methods that they have no use for.
type ignored struct{}

func (ignored) Forms() decode.Forms           { return decode.Ignored }
func (ignored) Column() *column.Node          { return nil }
func (ignored) Put(int16, *decode.Value) bool { return true }
func (ignored) Open()                         {}
func (ignored) Field(string) decode.Target    { return ignored{} }
func (ignored) Columns() []*column.Node       { return nil }
func (ignored) Element() decode.Target        { return ignored{} }
func (ignored) Grow() bool                    { return true }

func isIgnored(target decode.Target) bool { return target.Forms()&decode.Ignored != 0 }

// columnTarget is a column at any depth, or a table's root.
type columnTarget struct {
	plan  *Plan
	field *field
	// schemaless says that the rows have an active [Schemaless].
	schemaless bool
	// leaves is what an element of a list counts for.
	leaves int
	vacant map[string]*vacant
}

func (t *columnTarget) at(f *field) decode.Target {
	return &columnTarget{plan: t.plan, field: f, schemaless: t.schemaless, leaves: max(f.End-f.First, 1)}
}

// Forms leaves out what [Plan.readSchemaless] may read in a way of its own.
func (t *columnTarget) Forms() decode.Forms {
	switch kind := t.field.Kind; {
	case kind == column.Struct:
		return decode.Objects
	case kind == column.List:
		return decode.Lists
	case kind == column.Unsupported, kind >= column.Variant:
		return 0
	case !t.schemaless, kind == column.Boolean, kind >= column.String:
		return decode.Texts | decode.Scalars
	case kind <= column.Decimal:
		return decode.Scalars
	case kind > column.Time:
		return decode.Texts
	}
	return 0
}

func (t *columnTarget) Column() *column.Node { return t.field.Node }

func (t *columnTarget) Put(rep int16, v *decode.Value) bool {
	// The usual values are spared the checks that cannot apply to them.
	switch node := t.field.Node; {
	case v.Kind == decode.Text && node.Kind == column.String:
		return t.plan.rows.AppendText(node, rep, v.Bytes) == column.OK
	case v.Kind == decode.Int && node.Kind == column.Long:
		return t.plan.rows.AppendInt(node, rep, v.Num) == column.OK
	case v.Kind == decode.Number && node.Kind == column.Long:
		if whole, ok := column.ParseLong(v.Bytes); ok && column.IsInteger(v.Bytes) {
			return t.plan.rows.AppendInt(node, rep, whole) == column.OK
		}
	}
	return t.plan.value(t.field, rep, v) == nil && t.plan.recordErr == nil
}

func (*columnTarget) Open() {}

func (t *columnTarget) Field(name string) decode.Target {
	switch child := t.plan.lookup(t.field, name); {
	case child == dropped:
		return ignored{}
	case child != nil:
		return t.at(child)
	case t.vacant[name] != nil:
	case len(t.vacant) == maxVacant || len(name) > column.MaxNameBytes:
		return nil
	default:
		if t.vacant == nil {
			t.vacant = map[string]*vacant{}
		}
		t.vacant[name] = &vacant{parent: t, node: &column.Node{Name: name}}
	}
	return t.vacant[name]
}

func (t *columnTarget) Columns() (nodes []*column.Node) {
	for _, child := range t.field.children {
		nodes = append(nodes, child.Node)
	}
	return nodes
}

func (t *columnTarget) Element() decode.Target { return t.at(t.field.children[0]) }

func (t *columnTarget) Grow() bool {
	t.plan.cells += t.leaves
	return t.plan.cells <= shortcutValues
}

// vacant is the target of a field that has no column yet. It takes only a null, which asks for none.
type vacant struct {
	ignored
	parent *columnTarget
	// node has no leaves. It lets a shortcut notice two fields that would get the same column.
	node *column.Node
}

func (*vacant) Forms() decode.Forms { return 0 }

func (t *vacant) Column() *column.Node { return t.node }

func (t *vacant) Put(_ int16, v *decode.Value) bool {
	plan, f := t.parent.plan, t.parent.field
	if v.Kind == decode.Null && v.Type == nil {
		return !plan.base.IsToBeMap(f.Node)
	}
	// An empty list or object is as good as a null, unless it may become a variant.
	return !hasType(v) && v.First == nil && f.hint.Field(t.node.Name) == nil && !plan.base.IsToBeMap(f.Node) &&
		plan.infer(v, nil) == nil
}
