// Package column holds rows as typed columns, in Parquet's model of definition and repetition levels.
// It also holds the only copy of the rules that convert a decoded value to a column's type. It is pure.
package column

import (
	"fmt"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
)

// Kind is an Iceberg type without its parameters.
type Kind uint8

// The kinds. An Unsupported column is left out of files, so it reads as NULL. A Variant is one leaf of byte values, in
// the form that package variant describes.
const (
	Unsupported Kind = iota
	Boolean
	Int
	Long
	Float
	Double
	Decimal
	Date
	Time
	Timestamp
	TimestampTz
	TimestampNs
	TimestampTzNs
	String
	UUID
	Fixed
	Binary
	Variant
	Struct
	List
	Map
)

// NoKey is the [Node.Key] of a column that no record may fill. A record's keys are valid UTF-8, and it is not.
const NoKey = "\xff"

// Node is one field of a schema, at any depth.
type Node struct {
	// The fields that each append reads come first, so that they share a cache line.
	Kind     Kind
	Required bool
	// Def is the definition level at which the node has a value. Rep counts the lists and maps around it.
	Def, Rep int16
	// The leaves at or under the node are Layout.Leaves[First:End].
	First, End int

	ID   int
	Name string
	// Key is the record's key that the column stands for. It differs from Name if that key could not name a column.
	// A long key is in its short form: see [ShortKey].
	Key string
	// Marked says that Key comes from a mark. Aliases has the texts of the column's alias marks.
	Marked  bool
	Aliases []string
	// Path is Iceberg's full name, such as "items.element.price".
	Path string
	Type iceberg.Type

	Parent *Node
	// Children are a struct's fields, a list's element, or a map's key and value.
	Children []*Node

	Precision, Scale int
	// InBytes says that values are kept in [Leaf.Data] rather than [Leaf.Nums].
	InBytes bool
	// Width is the length of every value in [Leaf.Data], or 0 if it varies.
	Width int

	// Unit is the unit in which a time column interprets bare numbers.
	Unit Unit
	// Measure says how an integer column represents times.
	Measure Measure
	// FractionWidens says that a number spelled with a fraction or an exponent asks for another type, even if it fits.
	FractionWidens bool
	// RefusesPairs marks a map that was guessed from objects. A list of pairs would not read back from it as a list.
	RefusesPairs bool
	// Former has the keys of a struct's renamed and dropped fields, newest first.
	Former []FormerKey

	hasDefault   bool
	writeDefault []Leaf
}

// FormerKey is the key that a field had. Now is nil if the field was dropped.
type FormerKey struct {
	Key string
	Now *Node
	// Aliases has the alias marks of a dropped field.
	Aliases []string
}

// Layout is a schema, flattened for writing. It never changes once it is in use.
type Layout struct {
	Schema *iceberg.Schema
	Root   *Node
	Leaves []*Node
	byID   map[int]*Node
}

// NewLayout fails if no row could ever be written with the schema.
func NewLayout(schema *iceberg.Schema) (*Layout, error) {
	layout := &Layout{Schema: schema, Root: &Node{Kind: Struct, Required: true}, byID: map[int]*Node{}}
	if err := layout.addChildren(layout.Root, schema.Fields()); err != nil {
		return nil, err
	}
	return layout, nil
}

// NewLayoutUnder lays out the fields that a file stores in place of one column. The root stands for that column, and
// has its levels.
func NewLayoutUnder(node *Node, fields []iceberg.NestedField) (*Layout, error) {
	root := *node
	root.Kind, root.First = Struct, 0
	layout := &Layout{Root: &root, byID: map[int]*Node{}}
	return layout, layout.addChildren(&root, fields)
}

// Node returns the field with that id, or nil.
func (l *Layout) Node(id int) *Node { return l.byID[id] }

func (l *Layout) addChildren(parent *Node, fields []iceberg.NestedField) error {
	for _, field := range fields {
		node := newNode(parent, field)
		node.First = len(l.Leaves)
		parent.Children = append(parent.Children, node)
		l.byID[node.ID] = node

		switch nested, isNested := field.Type.(iceberg.NestedType); {
		case node.Kind == Unsupported && node.Required:
			return fmt.Errorf("the required column %q has type %s, which icefence cannot write", node.Path, node.Type)
		case node.Kind == Unsupported:
		case isNested:
			if err := l.addChildren(node, nested.Fields()); err != nil {
				return err
			}
		default:
			l.Leaves = append(l.Leaves, node)
		}
		node.End = len(l.Leaves)
		if err := l.compileDefault(node, field.WriteDefault); err != nil {
			return err
		}
	}
	parent.End = len(l.Leaves)
	return nil
}

func newNode(parent *Node, field iceberg.NestedField) *Node {
	node := &Node{
		ID: field.ID, Name: field.Name, Key: field.Name, Path: parent.PathOf(field.Name), Type: field.Type,
		Kind: KindOf(field.Type), Required: field.Required, Parent: parent, Def: parent.Def, Rep: parent.Rep,
		hasDefault: field.WriteDefault != nil || field.InitialDefault != nil,
	}
	node.readMarks(field.Doc)
	if parent.Kind != Struct {
		node.Def++
		node.Rep++
	}
	if !field.Required {
		node.Def++
	}
	switch typ := field.Type.(type) {
	case iceberg.DecimalType:
		node.Precision, node.Scale = typ.Precision(), typ.Scale()
		if node.Precision > maxLongDigits {
			node.InBytes, node.Width = true, int(math.Ceil((float64(node.Precision)*math.Log2(10)+1)/8))
		}
	case iceberg.FixedType:
		node.InBytes, node.Width = true, typ.Len()
	case iceberg.UUIDType:
		node.InBytes, node.Width = true, 16
	case iceberg.StringType, iceberg.BinaryType, iceberg.VariantType:
		node.InBytes = true
	}
	return node
}

var kindsByName = map[string]Kind{
	"boolean": Boolean, "int": Int, "long": Long, "float": Float, "double": Double, "date": Date, "time": Time,
	"timestamp": Timestamp, "timestamptz": TimestampTz, "timestamp_ns": TimestampNs, "timestamptz_ns": TimestampTzNs,
	"string": String, "uuid": UUID, "binary": Binary, "variant": Variant, "struct": Struct, "list": List,
}

// KindOf returns the kind of a type.
func KindOf(typ iceberg.Type) Kind {
	switch typ := typ.(type) {
	case iceberg.DecimalType:
		return Decimal
	case iceberg.FixedType:
		return Fixed
	case *iceberg.MapType:
		if hasLeaves(typ) {
			return Map
		}
	}
	return kindsByName[typ.Type()]
}

// hasLeaves reports whether Parquet, which has no empty groups, can hold the type.
func hasLeaves(typ iceberg.Type) bool {
	switch typ := typ.(type) {
	case *iceberg.MapType:
		return hasLeaves(typ.KeyType) && hasLeaves(typ.ValueType)
	case iceberg.NestedType:
		for _, field := range typ.Fields() {
			if hasLeaves(field.Type) {
				return true
			}
		}
		return false
	}
	return KindOf(typ) != Unsupported
}

// Extends reports whether l only adds optional fields to old, so that rows of both can share a file.
func (l *Layout) Extends(old *Layout) bool {
	return old.isKeptBy(l, old.Root) && l.addsOnlyNulls(old, l.Root)
}

func (l *Layout) isKeptBy(next *Layout, parent *Node) bool {
	for _, was := range parent.Children {
		now := next.byID[was.ID]
		if now == nil || now.Kind != was.Kind || now.Def != was.Def || now.Parent.ID != parent.ID ||
			now.Precision != was.Precision || now.Scale != was.Scale || now.Width != was.Width ||
			(was.First == was.End) != (now.First == now.End) || !l.isKeptBy(next, was) {
			return false
		}
	}
	return true
}

func (l *Layout) addsOnlyNulls(old *Layout, parent *Node) bool {
	for _, node := range parent.Children {
		if old.byID[node.ID] == nil {
			if node.Required || node.hasDefault {
				return false
			}
		} else if !l.addsOnlyNulls(old, node) {
			return false
		}
	}
	return true
}

// Field returns the struct's field of that name, or else the first that differs only in case, or nil.
func (n *Node) Field(name string) *Node {
	var similar *Node
	folded := Fold(name)
	for _, child := range n.Children {
		if child.Name == name {
			return child
		}
		if similar == nil && Fold(child.Name) == folded {
			similar = child
		}
	}
	return similar
}

// Follow is [Node.Field] for a name that another engine may have changed since.
func (n *Node) Follow(name string) *Node {
	if field := n.Field(name); field != nil {
		return field
	}
	for _, former := range n.Former {
		if Fold(former.Key) == Fold(name) {
			return former.Now
		}
	}
	return nil
}

// IsWhole reports whether the column has one of the two types that inference gives to whole numbers.
func (n *Node) IsWhole() bool { return n.Kind == Long || n.Kind == Decimal && n.Scale == 0 }

// IsComparable reports whether the column's values have an order, as keys and bounds need.
func (n *Node) IsComparable() bool { return n.Kind != Unsupported && n.Kind < Variant }

// PathOf returns the full name of a child.
func (n *Node) PathOf(name string) string {
	if n.Parent == nil {
		return name
	}
	return n.Path + "." + name
}

// Fold returns the form in which names are compared.
func Fold(name string) string { return strings.ToLower(name) }

// AppendFolded is [Fold] without an allocation.
func AppendFolded(dst, name []byte) []byte {
	for len(name) > 0 {
		r, size := utf8.DecodeRune(name)
		dst, name = utf8.AppendRune(dst, unicode.ToLower(r)), name[size:]
	}
	return dst
}
