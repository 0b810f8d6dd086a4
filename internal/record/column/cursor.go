package column

import (
	"slices"
	"unsafe"
)

// Cursor reads a buffer's rows in batches.
type Cursor struct {
	// from holds the rows, and at has the position of the next row in each of its leaves. left counts the rows from
	// there on, and data the bytes of all the byte values.
	from       []Leaf
	at         []position
	left, data int
	// head or packed holds the latest batch.
	head   Buffer
	packed []byte

	sorted []Leaf
	starts []position
}

// position is where a row starts in a leaf.
type position struct{ level, value, data int }

// Start moves the cursor to the first row of from. If order is not nil, the rows are read in that order; it must list
// each row number exactly once.
func (c *Cursor) Start(from *Buffer, order []int32) {
	if c.head.Layout != from.Layout {
		*c = Cursor{at: make([]position, len(from.leaves)), head: *NewBuffer(from.Layout)}
	}
	if order != nil && c.sorted == nil {
		c.sorted = make([]Leaf, len(from.leaves))
	}
	clear(c.at)
	c.from, c.left, c.data = from.leaves, from.rows, 0
	for i, node := range from.Layout.Leaves {
		leaf := &from.leaves[i]
		leaf.pad(node, from.rows)
		c.data += len(leaf.Data)
		if order != nil {
			c.sort(node, &c.sorted[i], leaf, order)
		}
	}
	if order != nil {
		c.from = c.sorted
	}
}

// Next returns the next rows, which must not be changed. They are valid until the cursor or its buffer is next used.
func (c *Cursor) Next(rows int) *Buffer {
	for i, node := range c.head.Layout.Leaves {
		all, at, head := &c.from[i], &c.at[i], &c.head.leaves[i]
		rest := Leaf{rows: c.left, Defs: all.Defs[at.level:]}
		if node.Rep > 0 {
			rest.Reps = all.Reps[at.level:]
		}
		if node.InBytes {
			rest.Lens, rest.Data = all.Lens[at.value:], all.Data[at.data:]
		} else {
			rest.Nums = all.Nums[at.value:]
		}
		*head, _ = rest.Split(node, rows)
		*at = position{at.level + len(head.Defs), at.value + head.Values(), at.data + len(head.Data)}
	}
	c.head.rows, c.left = rows, c.left-rows
	return &c.head
}

// Copy appends the next rows to dst.
func (c *Cursor) Copy(dst *Buffer, rows int) {
	from := c.Next(rows)
	for i, node := range dst.Layout.Leaves {
		dst.leaves[i].pad(node, dst.rows)
		dst.leaves[i].extend(&from.leaves[i])
	}
	dst.rows += rows
}

// Size is the memory that the cursor keeps for the next rows.
func (c *Cursor) Size() int64 {
	size := int64(len(c.at))*int64(unsafe.Sizeof(Leaf{})) + int64(24*(len(c.at)+cap(c.starts))+cap(c.packed))
	for i := range c.sorted {
		size += c.sorted[i].Size()
	}
	return size
}

func (c *Cursor) sort(node *Node, to, from *Leaf, order []int32) {
	to.Reset()
	to.rows = from.rows
	// Most columns have one value in each row, so that their levels are the same in any order.
	regular := node.Rep == 0 && from.Values() == from.rows
	if regular {
		to.Defs = append(to.Defs, from.Defs...)
	}
	if regular && !node.InBytes {
		to.Nums = gather(to.Nums, from.Nums, order)
		return
	}
	starts := c.locate(node, from)
	if node.InBytes {
		data := to.Data
		for _, row := range order {
			data = append(data, from.Data[starts[row].data:starts[row+1].data]...)
		}
		to.Data = data
	}
	if regular {
		to.Lens = gather(to.Lens, from.Lens, order)
		return
	}
	for _, row := range order {
		start, end := &starts[row], &starts[row+1]
		for i := start.level; i < end.level; i++ {
			to.Defs = append(to.Defs, from.Defs[i])
			if node.Rep > 0 {
				to.Reps = append(to.Reps, from.Reps[i])
			}
		}
		for i := start.value; i < end.value; i++ {
			if node.InBytes {
				to.Lens = append(to.Lens, from.Lens[i])
			} else {
				to.Nums = append(to.Nums, from.Nums[i])
			}
		}
	}
}

func gather[T any](dst, from []T, order []int32) []T {
	dst = slices.Grow(dst, len(order))[:len(order)]
	for i, row := range order {
		dst[i] = from[row]
	}
	return dst
}

// locate returns the start of each row, and the end of the last.
func (c *Cursor) locate(node *Node, leaf *Leaf) []position {
	starts, value, data := c.starts[:0], 0, 0
	for level, def := range leaf.Defs {
		if node.Rep == 0 || leaf.Reps[level] == 0 {
			starts = append(starts, position{level, value, data})
		}
		if def == node.Def {
			if node.InBytes {
				data += int(leaf.Lens[value])
			}
			value++
		}
	}
	starts = append(starts, position{len(leaf.Defs), value, data})
	c.starts = starts
	return starts
}
