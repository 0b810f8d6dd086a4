package scan

import (
	"fmt"
	"slices"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
)

// matcher maps each leaf of the projection to the columns of one file, by field id.
type matcher struct {
	*Projection
	file      *schema.Schema
	constants constants
	byName    bool

	// sources has the file's columns that must be read, in their order, and mappings an entry for each
	// leaf of the projection.
	sources  []*source
	mappings []leafMapping
}

// field is a node of the file's schema.
type field struct {
	schema.Node
	// first is the number of the first column at or under the node.
	first int
	// names is the name mapping of its children.
	names []iceberg.MappedField
}

func match(to *Projection, file *schema.Schema, constants constants) ([]*source, []leafMapping, error) {
	m := &matcher{
		Projection: to, file: file, constants: constants, byName: !hasIDs(file.Root()),
		mappings: make([]leafMapping, len(to.Layout.Leaves)),
	}
	err := m.matchStruct(to.Layout.Root, field{Node: file.Root(), names: to.names}, levels{0})
	slices.SortFunc(m.sources, func(a, b *source) int { return a.index - b.index })
	return m.sources, m.mappings, err
}

func childrenOf(node schema.Node) (children []schema.Node) {
	if group, ok := node.(*schema.GroupNode); ok {
		for i := range group.NumFields() {
			children = append(children, group.Field(i))
		}
	}
	return children
}

func hasIDs(parent schema.Node) bool {
	return slices.ContainsFunc(childrenOf(parent), func(child schema.Node) bool {
		return child.FieldID() >= 0 || hasIDs(child)
	})
}

func columnsUnder(node schema.Node) (n int) {
	if node.Type() == schema.Primitive {
		return 1
	}
	for _, child := range childrenOf(node) {
		n += columnsUnder(child)
	}
	return n
}

// identify returns the id of a child that starts at that column. It is negative if the child has none.
func (m *matcher) identify(parent field, child schema.Node, name string, first int) (int, field) {
	found := field{Node: child, first: first}
	if !m.byName {
		return int(child.FieldID()), found
	}
	for _, mapped := range parent.names {
		if slices.Contains(mapped.Names, name) {
			found.names = mapped.Fields
			return mapped.ID(), found
		}
	}
	return -1, found
}

func (m *matcher) matchStruct(node *column.Node, from field, defs levels) error {
	first, matched := from.first, map[*column.Node]bool{}
	for _, child := range childrenOf(from.Node) {
		id, found := m.identify(from, child, child.Name(), first)
		first += columnsUnder(child)
		switch to := m.Layout.Node(id); {
		case to == nil && m.partial && (!m.byName || len(m.names) > 0):
		case id < 0:
			return fmt.Errorf("its column %.200q has no field id, and %s gives it none", child.Path(), NameMappingKey)
		case to == nil && id <= m.table.LastFieldID:
			// The column was dropped, and its id will never be used again.
		case to == nil || to.Parent != node || matched[to]:
			return fmt.Errorf("its column %.200q has the field id %d, which the table has never had in that place",
				child.Path(), id)
		default:
			matched[to] = true
			if err := m.matchField(to, found, defs); err != nil {
				return err
			}
		}
	}
	for _, child := range node.Children {
		if !matched[child] {
			if err := m.matchMissing(child, from, defs); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *matcher) matchField(node *column.Node, from field, defs levels) error {
	if node.First == node.End {
		return fmt.Errorf("column %q has type %.200s, which icefence cannot write", node.Path, node.Type)
	}
	if from.RepetitionType() == pq.Repetitions.Repeated ||
		(from.Type() == schema.Primitive) != (len(node.Children) == 0 && node.Kind != column.Variant) {
		return misshapen(node)
	}
	defs = defs.enter(node, from.RepetitionType() == pq.Repetitions.Optional)
	switch node.Kind {
	case column.Struct:
		return m.matchStruct(node, from, defs)
	case column.Variant:
		return m.matchVariant(node, from, defs)
	case column.List, column.Map:
		return m.matchElements(node, from, defs)
	}
	values, err := valuesFor(node, m.file.Column(from.first))
	if err != nil {
		return err
	}
	m.mappings[node.First] = leafMapping{node: node, source: m.addSource(from.first, values), defs: defs}
	return nil
}

// matchElements takes only the form with three levels, which Iceberg's specification demands.
func (m *matcher) matchElements(node *column.Node, from field, defs levels) error {
	between := childrenOf(from.Node)
	if len(between) != 1 || between[0].RepetitionType() != pq.Repetitions.Repeated ||
		len(childrenOf(between[0])) != len(node.Children) {
		return misshapen(node)
	}
	if name := between[0].Name(); node.Kind == column.List && (name == "array" || name == from.Name()+"_tuple") {
		return misshapen(node)
	}
	first := from.first
	for i, child := range childrenOf(between[0]) {
		to := node.Children[i]
		id, found := m.identify(from, child, to.Name, first)
		first += columnsUnder(child)
		if id != to.ID {
			return fmt.Errorf("its column %.200q does not have the field id %d of %q", child.Path(), to.ID, to.Path)
		}
		if err := m.matchField(to, found, defs.repeat()); err != nil {
			return err
		}
	}
	return nil
}

// matchMissing maps a field that the file's struct lacks.
// Any column under that struct shows where the struct is not NULL.
func (m *matcher) matchMissing(node *column.Node, parent field, defs levels) error {
	defaults := node.WriteDefault()
	for id, value := range m.constants {
		switch constant := m.Layout.Node(id); {
		case constant == node:
			leaf, err := constantLeaf(node, value)
			if err != nil {
				return err
			}
			defaults = []column.Leaf{leaf}
		case constant != nil && node.First <= constant.First && constant.First < node.End:
			return fmt.Errorf("it lacks column %q, whose value is only in its partition", constant.Path)
		}
	}
	if node.First == node.End {
		return nil
	}
	var sibling *source
	if end := parent.first + columnsUnder(parent.Node); len(defs) > 1 {
		at := slices.IndexFunc(m.sources, func(s *source) bool { return parent.first <= s.index && s.index < end })
		switch {
		case at >= 0:
			sibling = m.sources[at]
		case parent.first < end:
			sibling = m.addSource(parent.first, values{})
		default:
			return misshapen(node.Parent)
		}
	}
	for _, leaf := range m.Layout.Leaves[node.First:node.End] {
		m.mappings[leaf.First] = leafMapping{node: leaf, source: sibling, defs: defs, missing: node, defaults: defaults}
	}
	return nil
}

func (m *matcher) addSource(index int, values values) *source {
	s := newSource(index, m.file.Column(index), values)
	m.sources = append(m.sources, s)
	return s
}

func misshapen(node *column.Node) error {
	return fmt.Errorf("it does not store column %q in the form that Iceberg gives a %s", node.Path, node.Type.Type())
}
