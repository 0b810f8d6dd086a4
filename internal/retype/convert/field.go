package convert

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/fieldpath"
)

// field is a replaced field of a struct, and its successor. Inside lists and maps, a row has any number of its values.
type field struct {
	column string
	from   *column.Node
	to     *target
	// above holds the fields around it, outermost first. They are the same in both schemas.
	above []*column.Node
	// pairs has the leaves of the two fields, if only the types of those differ.
	pairs []pair

	values reader
	// keys reads, for each map in above, the keys that the values' paths need.
	keys []*reader
}

func (c *Converter) newField(from, to *column.Node, change control.TypeChange) (*field, error) {
	if unread := findUnsupported(from); unread != nil {
		return nil, fmt.Errorf("column %q has type %.200s, which icefence cannot convert", unread.Path, unread.Type)
	}
	if to.First == to.End {
		return nil, fmt.Errorf("column %q is to have type %.200s, which icefence cannot write", to.Path, to.Type)
	}
	for _, leaf := range c.to.Leaves[to.First:to.End] {
		leaf.Unit = column.UnitNamed(change.Unit)
	}
	f := &field{column: cmp.Or(change.Column, from.Path), from: from}
	f.to = newTarget(to, change.Source == control.Guessed)
	for up := from.Parent; up.Parent != nil; up = up.Parent {
		if up.Parent.Kind == column.Map && up == up.Parent.Children[0] {
			return nil, fmt.Errorf("column %q is part of a map's key; give the whole key its type", from.Path)
		}
		f.above = slices.Insert(f.above, 0, up)
	}
	if !f.pairUp(from, f.to) {
		f.pairs = nil
	}
	return f, nil
}

func findUnsupported(node *column.Node) *column.Node {
	if node.First == node.End {
		return node
	}
	for _, child := range node.Children {
		if found := findUnsupported(child); found != nil {
			return found
		}
	}
	return nil
}

func (f *field) start(layout *column.Layout, leaves Leaves) {
	f.values, f.keys = newReader(layout, f.from, leaves), make([]*reader, len(f.above))
	for i, node := range f.above {
		if node.Kind == column.Map {
			f.keys[i] = new(newReader(layout, node.Children[0], leaves))
		}
	}
}

// walk converts the field's values inside one value of f.above[depth], and copies the levels at which it has none.
func (c *Converter) walk(f *field, row, depth int, rep int16) (err error) {
	w := &c.writer
	if depth == len(f.above) {
		return c.convertValue(f, row, rep)
	}
	node, def := f.above[depth], f.values.def(f.from)
	if node.Parent.Kind == column.Struct {
		defer w.backTo(w.enter(step{key: node.Key}))
	}
	if def < node.Def || def == node.Def && node.Kind != column.Struct {
		f.values.skip(f.from)
		for i, keys := range f.keys[depth:] {
			if keys != nil {
				keys.skip(f.above[depth+i].Children[0])
			}
		}
		w.rows.AppendAbsent(f.to.Node, def, rep)
		return nil
	}
	if node.Kind == column.Struct {
		return c.walk(f, row, depth+1, rep)
	}
	for index := 0; err == nil && (index == 0 || f.values.continues(f.from, node)); index++ {
		to := step{index: index, inList: true}
		if keys := f.keys[depth]; keys != nil {
			to = step{mapKey: w.tree.New()}
			keys.read(w.tree, node.Children[0], to.mapKey)
		}
		mark := w.enter(to)
		err, rep = c.walk(f, row, depth+1, rep), node.Rep+1
		w.backTo(mark)
	}
	return err
}

// convertValue converts the field's next value, together with the rescued values that belong in it.
func (c *Converter) convertValue(f *field, row int, rep int16) error {
	w := &c.writer
	defer w.backTo(w.enter(step{key: f.from.Key}))
	value, before := w.tree.New(), len(w.leftovers)
	f.values.read(w.tree, f.from, value)
	isStored := value.Kind != decode.Null
	c.restoreRescued(value)
	placed := w.put(f.to, rep, value, true)
	if !placed {
		w.leave(value, true)
	}
	var isLost bool
	for _, left := range w.leftovers[before:] {
		if left.whole {
			c.Counts.Moved, c.Counts.Stayed = c.Counts.Moved-1, c.Counts.Stayed+1
		}
		if left.stored || !placed {
			loss := f.lossOf(row, left)
			canBeRescued := placed && !c.rescued.holds(left.Path)
			loss.Rescued = canBeRescued && c.rescued.to != nil
			loss.NeedsRescuedColumn, isLost = canBeRescued && c.rescued.to == nil, true
			if err := c.OnLoss(loss); err != nil {
				return err
			}
		}
	}
	switch {
	case isLost:
		c.Counts.Lost++
	case isStored:
		c.Counts.Converted++
	}
	return nil
}

// step is a [fieldpath.Step] whose key is not spelled until a path is needed.
type step struct {
	key    string
	mapKey *decode.Value
	index  int
	inList bool
}

func (s step) spelled() fieldpath.Step {
	switch {
	case s.inList:
		return fieldpath.Step{Index: s.index}
	case s.mapKey != nil:
		return fieldpath.Key(string(s.mapKey.AppendText(nil)))
	}
	return fieldpath.Key(s.key)
}
