// Package avro compiles Avro schemas to plans that read the binary encoding. It is pure.
package avro

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/twmb/avro"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/typed"
)

type op uint8

const (
	opNull op = iota
	opBoolean
	opInt
	opLong
	opFloat
	opDouble
	opBytes
	opString
	opFixed
	opEnum
	opRecord
	opArray
	opMap
	// opOptional is a union with at most one branch besides null. opUnion is any other union.
	opOptional
	opUnion
	opDuration
	opBigDecimal
)

// node is one step of a plan.
type node struct {
	op op
	// logical says that typ refines what op has read.
	logical bool
	// entry marks a record that Kafka Connect uses to represent a map entry.
	entry bool
	typ   *typed.Type
	// members are a record's fields or a union's branches.
	members []member
	element *node
	symbols [][]byte
	size    int
	// name is a named type's full name, or else the name of the kind.
	name string
	// aliases has a named type's other names.
	aliases []string
	// defaults holds the default values of a record's fields, by field name.
	defaults map[string]any
}

type member struct {
	name string
	*node
}

var primitives = map[string]node{
	"null": {op: opNull}, "boolean": {op: opBoolean, typ: typed.Boolean},
	"int": {op: opInt, typ: typed.Int}, "long": {op: opLong, typ: typed.Long},
	"float": {op: opFloat, typ: typed.Float}, "double": {op: opDouble, typ: typed.Double},
	"bytes": {op: opBytes, typ: typed.Binary}, "string": {op: opString, typ: typed.String},
}

// Compile makes the plan for a writer schema.
func Compile(source typed.Source) (*Plan, error) {
	p := parser{defined: map[string][sha256.Size]byte{}}
	for _, reference := range source.References {
		if _, err := p.parse(reference.Text); err != nil {
			return nil, fmt.Errorf("its reference %.200q: %w", reference.Name, err)
		}
	}
	schema, err := p.parse(source.Text)
	if err != nil {
		return nil, err
	}
	c, root := compiler{named: map[string]*node{}, definitions: map[string]*avro.SchemaNode{}}, schema.Root()
	c.index(root)
	plan := &Plan{root: c.compile(root, "", nil)}
	if c.err != nil {
		return nil, c.err
	}
	if plan.typ, err = plan.root.typ.Iceberg(); err != nil {
		return nil, err
	}
	plan.singleObject = singleObjectHeader(schema)
	return plan, nil
}

// singleObjectHeader is what precedes a value in the specification's single-object encoding.
func singleObjectHeader(schema *avro.Schema) []byte {
	rabin := avro.NewRabin()
	rabin.Write(schema.Canonical())
	return binary.LittleEndian.AppendUint64([]byte{0xc3, 0x01}, rabin.Sum64())
}

type compiler struct {
	named map[string]*node
	// definitions has every named type, since a type may be used before it is defined.
	definitions map[string]*avro.SchemaNode
	err         error
}

func (c *compiler) index(s *avro.SchemaNode) {
	switch s.Type {
	case "record", "error", "enum", "fixed":
		c.definitions[fullName(s.Name, s.Namespace)] = s
	case "array":
		c.index(s.Items)
	case "map":
		c.index(s.Values)
	}
	for i := range s.Fields {
		c.index(&s.Fields[i].Type)
	}
	for i := range s.Branches {
		c.index(&s.Branches[i])
	}
}

// compile makes the node for a type. It also takes the enclosing field's properties, where people often put a logical
// type.
func (c *compiler) compile(s *avro.SchemaNode, namespace string, field map[string]any) *node {
	n := &node{name: s.Type}
	switch s.Type {
	case "record", "error", "enum", "fixed":
		if known := c.named[fullName(s.Name, s.Namespace)]; known != nil {
			return known
		}
		c.define(n, s)
	case "array":
		n.op, n.element = opArray, c.compile(s.Items, namespace, nil)
		n.typ = &typed.Type{Kind: decode.List, Element: n.element.typ, Entries: n.element.entry}
	case "map":
		n.op, n.element = opMap, c.compile(s.Values, namespace, nil)
		n.typ = &typed.Type{Kind: decode.Map, Key: typed.String, Element: n.element.typ}
	case "union":
		c.union(n, s, namespace, field)
		return n
	default:
		primitive, ok := primitives[s.Type]
		if !ok {
			return c.lookup(s.Type, namespace)
		}
		n.op, n.typ = primitive.op, primitive.typ
	}
	n.annotate(s, field)
	return n
}

func (c *compiler) lookup(name, namespace string) *node {
	found := cmp.Or(c.definitions[fullName(name, namespace)], c.definitions[strings.TrimPrefix(name, ".")])
	if found == nil {
		c.err = fmt.Errorf("it uses the type %.200q, which it does not define", name)
		return &node{}
	}
	return c.compile(found, "", nil)
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func (c *compiler) define(n *node, s *avro.SchemaNode) {
	n.name, n.aliases = fullName(s.Name, s.Namespace), aliasesIn(s.Props)
	c.named[n.name] = n
	switch s.Type {
	case "enum":
		n.op, n.typ = opEnum, typed.String
		for _, symbol := range s.Symbols {
			n.symbols = append(n.symbols, []byte(symbol))
		}
	case "fixed":
		n.op, n.size, n.typ = opFixed, s.Size, typed.Binary
		if s.Size > 0 {
			n.typ = &typed.Type{Column: iceberg.FixedTypeOf(s.Size)}
		}
	default:
		n.op, n.typ, n.defaults = opRecord, &typed.Type{Kind: decode.Object}, map[string]any{}
		namespace := namespaceOf(n.name)
		for i := range s.Fields {
			field := &s.Fields[i]
			n.add(field.Name, aliasesIn(field.Props), c.compile(&field.Type, namespace, field.Props))
			if value, given := field.Props[hidden+"default"]; given {
				n.defaults[field.Name] = value
			}
		}
		// Confluent's converter writes a map as a list of entries, unless its keys are strings that cannot be null.
		n.entry = n.typ.IsEntry() &&
			(n.name == "io.confluent.connect.avro.MapEntry" || text(s.Props["connect.internal.type"]) == "MapEntry")
	}
}

func (n *node) add(name string, aliases []string, inner *node) {
	n.members = append(n.members, member{name, inner})
	described := &decode.AvroField{Name: name, Aliases: aliases, IsBranch: n.op == opUnion, AsBranch: inner.asBranch()}
	n.typ.Add(typed.Field{Name: name, Type: inner.typ, Avro: described}, n.op == opRecord && !inner.isNullable())
}

// aliasesIn returns the aliases among the properties of a field or a named type, without their namespaces.
func aliasesIn(properties map[string]any) (aliases []string) {
	listed, _ := properties[hidden+"aliases"].([]any)
	for _, alias := range listed {
		if name := shortName(text(alias)); name != "" {
			aliases = append(aliases, name)
		}
	}
	return aliases
}

// asBranch returns [decode.AvroField.AsBranch] for a field of this type.
func (n *node) asBranch() (names []string) {
	for ; n != nil; n = n.element {
		if n.op == opOptional && len(n.members) > 0 {
			n = n.only()
		}
		if n.op == opUnion {
			break
		}
		names = append(names, shortName(n.name))
	}
	return names
}

// only returns the branch of an optional that is not null, if it has one.
func (n *node) only() *node {
	return n.members[max(slices.IndexFunc(n.members, func(m member) bool { return m.op != opNull }), 0)].node
}

// union names each branch after its type, so that adding or moving a branch does not rename the others.
func (c *compiler) union(n *node, s *avro.SchemaNode, namespace string, field map[string]any) {
	var branches []*node
	var only *typed.Type
	values, uses := 0, map[string]int{}
	for i := range s.Branches {
		branch := c.compile(&s.Branches[i], namespace, field)
		branches = append(branches, branch)
		uses[column.Fold(shortName(branch.name))]++
		if branch.op != opNull {
			values, only = values+1, branch.typ
		}
	}
	n.op, n.typ = opUnion, &typed.Type{Kind: decode.Object}
	for _, branch := range branches {
		name := shortName(branch.name)
		if uses[column.Fold(name)] > 1 {
			name = strings.ReplaceAll(branch.name, ".", "_")
		}
		n.add(name, branch.aliases, branch)
	}
	if values <= 1 {
		n.op, n.typ = opOptional, only
	}
}

func namespaceOf(name string) string { return name[:max(strings.LastIndexByte(name, '.'), 0)] }

func shortName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }
