package column

import "slices"

// AppendLevels appends entries as a file holds them. The caller appends their values. reps is empty outside lists and
// maps.
func (l *Leaf) AppendLevels(defs, reps []int16) {
	l.Defs, l.Reps = append(l.Defs, defs...), append(l.Reps, reps...)
	if len(reps) == 0 {
		l.rows += len(defs)
	}
	l.rows += count(reps, 0)
}

// AppendValues appends the values of another leaf. The caller appends their levels.
func (l *Leaf) AppendValues(from *Leaf) {
	l.Nums, l.Data, l.Lens = append(l.Nums, from.Nums...), append(l.Data, from.Data...), append(l.Lens, from.Lens...)
}

// AppendVariant appends a variant's two parts as one value. The caller appends its levels.
func (l *Leaf) AppendVariant(metadata, value []byte) {
	l.Data, l.Lens = append(append(l.Data, metadata...), value...), append(l.Lens, uint32(len(metadata)+len(value)))
}

// SetRows is for a caller that has appended to the leaf's slices itself.
func (l *Leaf) SetRows(rows int) { l.rows = rows }

// Take removes the first rows, and returns them in memory of their own.
func (l *Leaf) Take(node *Node, rows int) Leaf {
	head, tail := l.Split(node, rows)
	head = head.Clone()
	l.Reset()
	l.extend(&tail)
	return head
}

// Clone returns a copy with no room to spare.
func (l *Leaf) Clone() Leaf {
	return Leaf{
		Defs: slices.Clone(l.Defs), Reps: slices.Clone(l.Reps), rows: l.rows,
		Nums: slices.Clone(l.Nums), Data: slices.Clone(l.Data), Lens: slices.Clone(l.Lens),
	}
}

// WriteDefault returns the field's write default as one row of each leaf under it, or nil if it has none.
func (n *Node) WriteDefault() []Leaf { return n.writeDefault }

// BufferOf returns a buffer that takes ownership of leaves. There must be one for each leaf of the layout, each with
// the given number of rows.
func BufferOf(layout *Layout, leaves []Leaf, rows int) *Buffer {
	return &Buffer{Layout: layout, leaves: leaves, rows: rows}
}
