package partial

import (
	"slices"

	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/fieldpath"
	"github.com/icefence/icefence/internal/record/shape"
	"github.com/icefence/icefence/internal/tablefmt"
)

// This file moves rescued values with the column that they were rescued from. A NULL that a row inherits may stand for
// a value in the other row's map of rescued values.

// rescuedMap is a table's map of rescued values. id is 0 if the table has none.
type rescuedMap struct {
	id int
	// alone has the layout of that column alone.
	alone *column.Buffer
	// keyed has the top-level columns by the keys that paths start with.
	keyed map[string]columnRef
}

func findRescued(table *dest.Table) (rescuedMap, error) {
	recorded, err := tablefmt.ColumnsOf(table.Properties, table.LastFieldID)
	field, found := recorded.FindRescued(table.Schema)
	if err != nil || !found {
		return rescuedMap{}, err
	}
	layout, err := column.NewLayout(table.Schema)
	if err != nil {
		return rescuedMap{}, err
	}
	keyed := map[string]columnRef{}
	for _, node := range layout.Root.Children {
		keyed[node.Key] = columnRef{node.ID, node.Name}
	}
	alone, err := scan.Project(*table, field.ID)
	if err != nil {
		return rescuedMap{}, err
	}
	return rescuedMap{field.ID, column.NewBuffer(alone.Layout), keyed}, nil
}

// entries returns a row's rescued values. node is the map in the row's layout.
func entries(row []column.Leaf, node *column.Node) (all []shape.Rescued) {
	texts := elements(row, node, node.Children[1])
	for i, path := range elements(row, node, node.Children[0]) {
		all = append(all, shape.Rescued{Path: path.Bytes, JSON: texts[i].Bytes})
	}
	return all
}

// columnOf returns the top-level column that a value was rescued from. refer finds a column by a name that it had.
func (m rescuedMap) columnOf(entry shape.Rescued, refer func(name string) (columnRef, bool)) columnRef {
	steps, ok := fieldpath.Parse(string(entry.Path))
	if !ok {
		return columnRef{}
	}
	ref, found := m.keyed[steps[0].Key]
	if !found {
		ref, _ = refer(steps[0].Key)
	}
	return ref
}

// leaves returns one row of the map, which lasts until the next call.
func (m rescuedMap) leaves(kept []shape.Rescued) []column.Leaf {
	layout := m.alone.Layout
	m.alone.Reset()
	shape.AppendRescued(m.alone, layout.Node(m.id), kept)
	m.alone.Commit()
	return []column.Leaf{*m.alone.Leaf(layout.Leaves[0]), *m.alone.Leaf(layout.Leaves[1])}
}

// putRescued stores what a row has rescued from the column of v.
func (s *valueStore) putRescued(
	v *value, row []column.Leaf, node *column.Node, refer func(name string) (columnRef, bool),
) error {
	kept := slices.DeleteFunc(entries(row, node), func(entry shape.Rescued) bool {
		return s.rescued.columnOf(entry, refer) != v.columnRef
	})
	if len(kept) == 0 {
		return nil
	}
	v.rescued = &value{columnRef: columnRef{id: s.rescued.id}}
	return s.put(v.rescued, s.rescued.leaves(kept))
}

// takeRescued gives a copy's row the rescued values of the columns that it takes from other rows, in place of its own.
func (s *valueStore) takeRescued(
	one *rowCopy, row []column.Leaf, node *column.Node, refer func(name string) (columnRef, bool),
) error {
	kept := slices.DeleteFunc(entries(row, node), func(entry shape.Rescued) bool {
		from := s.rescued.columnOf(entry, refer)
		return slices.ContainsFunc(one.values, func(v *value) bool { return v.columnRef == from })
	})
	for _, v := range one.values {
		if v.rescued == nil {
			continue
		}
		taken := make([]column.Leaf, node.End-node.First)
		if err := s.take(v.rescued, taken); err != nil {
			return err
		}
		kept = append(kept, entries(taken, s.rescued.alone.Layout.Node(node.ID))...)
	}
	copy(row[node.First:node.End], s.rescued.leaves(kept))
	return nil
}
