package convert

import (
	"bytes"
	"slices"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/fieldpath"
	"github.com/icefence/icefence/internal/record/shape"
)

// maxPlaces bounds the paths that a converter remembers. Paths through maps have no end.
const maxPlaces = 4096

// rescued is the map of rescued values. from and to are nil if the table has none, and may be the same field.
type rescued struct {
	from, to *column.Node
	places   map[string]*place
	indexes  map[*column.Node]column.Index[column.Node]

	reader reader
	// entries has the row's values. waiting has those that belong in a replaced field, by [place.at].
	entries []*entry
	waiting map[string][]*entry
	kept    []shape.Rescued
}

func newRescued(from, to *column.Node) rescued {
	return rescued{
		from: from, to: to, places: map[string]*place{}, indexes: map[*column.Node]column.Index[column.Node]{},
	}
}

// entry is one rescued value. A restored one has left the map, though it may be left over again.
type entry struct {
	shape.Rescued
	place    *place
	restored bool
}

// place is where a path leads, if that is at or under a replaced field.
type place struct {
	field *field
	// at is the path of one value of the field, with each column's own key. inside leads on from there.
	at     string
	inside []fieldpath.Step
	// respelled says that the path selects some column by another key than its own.
	respelled bool
}

// findRescued returns the fields that some rescued value belongs in.
func (c *Converter) findRescued(leaves Leaves) map[*field]bool {
	concerned := map[*field]bool{}
	if c.rescued.from == nil {
		return concerned
	}
	key := c.rescued.from.Children[0]
	paths := cursor{leaf: leaves[key.ID]}
	for range paths.leaf.Values() {
		if found := c.placeOf(paths.next(key).Bytes); found != nil {
			concerned[found.field] = true
		}
	}
	return concerned
}

// placeOf returns nil for a path that leads to no replaced field.
func (c *Converter) placeOf(path []byte) *place {
	r := &c.rescued
	found, known := r.places[string(path)]
	if known {
		return found
	}
	if len(r.places) == maxPlaces {
		clear(r.places)
	}
	steps, _ := fieldpath.Parse(string(path))
	var at []byte
	for node := c.from.Root; node != nil && len(steps) > 0; {
		var step fieldpath.Step
		node, step = r.follow(node, steps[0])
		at, steps = fieldpath.Append(at, step), steps[1:]
		if i := slices.IndexFunc(c.fields, func(f *field) bool { return f.from == node }); i >= 0 {
			found = &place{field: c.fields[i], at: string(at), inside: steps}
		}
	}
	if found != nil {
		found.respelled = !bytes.HasPrefix(path, at)
	}
	r.places[string(path)] = found
	return found
}

// follow returns the column that a step selects, or nil, and the step with that column's own key.
func (r *rescued) follow(node *column.Node, step fieldpath.Step) (*column.Node, fieldpath.Step) {
	switch isKey := step.Index < 0; {
	case node.Kind == column.List && !isKey, node.Kind == column.Map && isKey:
		return node.Children[len(node.Children)-1], step
	case node.Kind != column.Struct || !isKey:
		return nil, step
	}
	index, known := r.indexes[node]
	if !known {
		index = column.NewIndex(node, node.Children, nil)
		r.indexes[node] = index
	}
	if child, _ := index.Find(step.Key); child != nil {
		return child, fieldpath.Key(child.Key)
	}
	return nil, step
}

// copy gives the new map the old one's leaves.
func (r *rescued) copy(leaves Leaves) {
	if r.from == nil || r.from.ID == r.to.ID {
		return
	}
	for i, part := range r.from.Children {
		leaf := leaves[part.ID]
		leaves[r.to.Children[i].ID] = leaf.Clone()
	}
}

func (r *rescued) start(layout *column.Layout, leaves Leaves) {
	if r.from != nil {
		r.reader = newReader(layout, r.from, leaves)
	}
}

// loadRescued reads the next row's rescued values.
func (c *Converter) loadRescued() {
	r := &c.rescued
	r.entries, r.waiting = r.entries[:0], nil
	if r.from == nil {
		return
	}
	row := c.writer.tree.New()
	r.reader.read(c.writer.tree, r.from, row)
	for path := row.First; path != nil; path = path.Next.Next {
		e := &entry{Rescued: shape.Rescued{Path: path.Bytes, JSON: path.Next.Bytes}, place: c.placeOf(path.Bytes)}
		r.entries = append(r.entries, e)
		if e.place == nil {
			continue
		}
		if r.waiting == nil {
			r.waiting = map[string][]*entry{}
		}
		r.waiting[e.place.at] = append(r.waiting[e.place.at], e)
		c.Counts.Stayed++
	}
}

// restoreRescued puts back into the field's value at hand whatever was rescued from it.
func (c *Converter) restoreRescued(stored *decode.Value) {
	if c.rescued.waiting == nil {
		return
	}
	waiting := c.rescued.waiting[string(c.writer.path())]
	// Of two keys that differ only in case, a column's own has the first claim to it.
	for _, respelled := range [...]bool{false, true} {
		for _, e := range waiting {
			if e.place.respelled == respelled {
				c.restore(e, stored)
			}
		}
	}
}

func (c *Converter) restore(e *entry, stored *decode.Value) {
	value := c.writer.parse(e.JSON)
	if value == nil || value.Kind == decode.Null {
		return
	}
	if hole := c.holeAt(e.place.field.from, stored, e.place.inside); hole != nil {
		hole.Become(value)
		c.writer.restored[hole], e.restored = e.JSON, true
		c.Counts.Moved, c.Counts.Stayed = c.Counts.Moved+1, c.Counts.Stayed-1
	}
}

// holeAt returns the NULL that some steps lead to from a column's value, and adds a last key that is missing. It
// returns nil if they lead to a value or nowhere, as they may once another engine has updated the row.
func (c *Converter) holeAt(node *column.Node, v *decode.Value, steps []fieldpath.Step) *decode.Value {
	for i, step := range steps {
		if node == nil || !v.IsContainer() || c.writer.isRestored(v) || len(node.Children) == 0 {
			return nil
		}
		parent, container := node, v
		var own fieldpath.Step
		node, own = c.rescued.follow(node, step)
		v = memberAt(container, own)
		if v != nil && own != step && i == len(steps)-1 {
			v, own = memberAt(container, step), step // The column belongs to another spelling in this object.
		}
		switch tree := c.writer.tree; {
		case v != nil:
		case i < len(steps)-1 || step.Index >= 0:
			return nil
		case container.Kind == decode.Object:
			return tree.Add(container, own.Key)
		case container.Kind == decode.Map && parent.Children[0].Kind == column.String:
			tree.Add(container, "").SetBytes(decode.Text, []byte(step.Key))
			return tree.Add(container, "")
		default:
			return nil
		}
	}
	if v.Kind != decode.Null {
		return nil
	}
	return v
}

func memberAt(container *decode.Value, step fieldpath.Step) *decode.Value {
	var key []byte
	for index, member := 0, container.First; member != nil; index, member = index+1, member.Next {
		var found bool
		switch container.Kind {
		case decode.List:
			found = index == step.Index
		case decode.Object:
			found = step.Index < 0 && member.Name == step.Key
		default:
			key, member = member.AppendText(key[:0]), member.Next
			found = step.Index < 0 && string(key) == step.Key
		}
		if found {
			return member
		}
	}
	return nil
}

// holds reports whether the row keeps a rescued value under that path.
func (r *rescued) holds(path []byte) bool {
	return slices.ContainsFunc(r.entries, func(e *entry) bool { return !e.restored && string(e.Path) == string(path) })
}

// storeRescued writes the row's rescued values: those that stayed in the map, and then those that are left over.
func (c *Converter) storeRescued(rows *column.Buffer) {
	r := &c.rescued
	if r.to == nil {
		return
	}
	r.kept = r.kept[:0]
	for _, e := range r.entries {
		if !e.restored {
			r.kept = append(r.kept, e.Rescued)
		}
	}
	for _, left := range c.writer.leftovers {
		r.kept = append(r.kept, left.Rescued)
	}
	shape.AppendRescued(rows, r.to, r.kept)
}
