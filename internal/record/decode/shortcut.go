package decode

import (
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
)

// Splitter is a [Decoder] whose values may take a [Shortcut].
type Splitter interface {
	// Split returns the writer schema of data and the bytes that it describes, or nil if only Decode can tell.
	Split(data []byte, headers []Header) (Writer, []byte)
}

// Writer is a writer schema, or the lack of one. It is comparable.
type Writer interface {
	// Type returns the type that Decode sets on the root, which may be nil.
	Type() iceberg.Type
	// Shortcut returns the fast path into root's columns, or nil if there is none.
	Shortcut(root Target) Shortcut
}

// Shortcut is the fast path from one writer schema into one table's columns. It builds a tree only for unusual parts.
type Shortcut interface {
	// Append adds exactly what the general path would add, or returns false. The caller then rolls back and takes the
	// general path.
	Append(tree *Tree, rows *column.Buffer, data []byte) bool
}

// Forms is a set of the forms of a value that need no [Target.Put].
type Forms uint8

// The forms.
const (
	// Texts are strings that may be appended to the column, and Scalars are such numbers, booleans and nulls.
	Texts Forms = 1 << iota
	Scalars
	// Objects may be handed over field by field, and Lists element by element. A list of entries is no such list.
	Objects
	Lists
	// Ignored says that a value of any form need only be valid.
	Ignored
)

// Target says what becomes of a record's value, or of one part of it at any depth. A table's settings are compiled into
// its targets, so a shortcut knows nothing of them.
type Target interface {
	Forms() Forms
	// Column returns the column that the value fills, or nil. No two fields of an object may fill the same one.
	Column() *column.Node
	// Put takes a value of any form, and reports whether the value needs no more than its column. It may change v.
	Put(rep int16, v *Value) bool

	// Open is called before the fields of each object.
	Open()
	// Field returns the target of an object's field, or nil if only the general path can take the field.
	Field(name string) Target
	// Columns lists the columns that an object's fields may fill. Those that none fills must be appended as missing.
	Columns() []*column.Node

	// Element returns the target of a list's elements.
	Element() Target
	// Grow counts one more element of a list, and reports whether there is room for it.
	Grow() bool
}

// Keeper is a [Target] whose [Target.Put] also keeps the value, for settings that read it.
type Keeper interface {
	// KeepsTexts reports whether a string or a null may instead be appended to the column, and then be set in the Null
	// that Keep returns. The column is then a string outside any list.
	KeepsTexts() bool
	Keep() *Value
}

// Bind returns the targets of an object that always has the same fields, and the columns that they leave unfilled.
func Bind(target Target, names []string) (named []Target, rest Missing, ok bool) {
	if target.Forms()&Objects == 0 {
		return nil, nil, false
	}
	filled := map[*column.Node]bool{}
	for _, name := range names {
		field := target.Field(name)
		if field == nil || filled[field.Column()] {
			return nil, nil, false
		}
		named, filled[field.Column()] = append(named, field), field.Column() != nil
	}
	for _, node := range target.Columns() {
		if !filled[node] && !node.NullByDefault() {
			rest = append(rest, node)
		}
	}
	return named, rest, true
}

// Missing lists the columns for which an object has no field.
type Missing []*column.Node

// Append appends each missing column's default.
func (m Missing) Append(rows *column.Buffer, rep int16) bool {
	for _, node := range m {
		if rows.AppendMissing(node, rep) != column.OK {
			return false
		}
	}
	return true
}
