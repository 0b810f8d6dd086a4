package convert

import (
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// This file is the fast path. If a field keeps its shape, its levels stay as they are, and no row needs assembling.

// pair is a leaf of a replaced field, and the leaf that takes its values.
type pair struct{ from, to *column.Node }

func (p pair) isSame() bool { return p.from.StoresLike(p.to) && p.from.Measure == p.to.Measure }

// pairUp reports whether two fields have the same shape, and adds their leaves to f.pairs.
func (f *field) pairUp(from *column.Node, to *target) bool {
	switch {
	case from.Def != to.Def || len(from.Children) != len(to.children):
		return false
	case len(from.Children) == 0:
		f.pairs = append(f.pairs, pair{from, to.Node})
		return to.First < to.End
	case from.Kind != to.Kind:
		return false
	case from.Kind == column.Map && !(pair{from.Children[0], to.Children[0]}).isSame():
		return false // Two keys may become one.
	}
	for i, child := range from.Children {
		if child.Key != to.children[i].Key || !f.pairUp(child, to.children[i]) {
			return false
		}
	}
	return true
}

// convertByLeaf reports false if the field changes its shape, or if a value does not convert.
func (c *Converter) convertByLeaf(f *field, leaves Leaves) bool {
	if f.pairs == nil {
		return false
	}
	for _, p := range f.pairs {
		from := leaves[p.from.ID]
		if p.isSame() {
			leaves[p.to.ID] = from.Clone()
			continue
		}
		values, ok := c.convertValues(p, &from)
		if !ok {
			return false
		}
		to := column.Leaf{Nums: values.Nums, Data: values.Data, Lens: values.Lens}
		to.AppendLevels(from.Defs, from.Reps)
		leaves[p.to.ID] = to
	}
	first := leaves[f.pairs[0].from.ID]
	for i, def := range first.Defs {
		if def >= f.from.Def && (len(first.Reps) == 0 || first.Reps[i] <= f.from.Rep) {
			c.Counts.Converted++
		}
	}
	return true
}

// convertValues returns a leaf whose levels mean nothing.
func (c *Converter) convertValues(p pair, from *column.Leaf) (*column.Leaf, bool) {
	w, values := &c.writer, cursor{leaf: *from}
	w.rows = column.NewBuffer(c.to)
	var value decode.Value
	for range from.Values() {
		w.tree.Reset()
		value = decode.Value{}
		decodeStored(w.tree, p.from, values.next(p.from), &value)
		if value.Kind == decode.Null || !w.primitive(p.to, 0, &value, true) {
			return nil, false
		}
	}
	return w.rows.Leaf(p.to), true
}
