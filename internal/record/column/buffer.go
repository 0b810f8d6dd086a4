package column

import "unsafe"

// Buffer holds rows of one layout. A row is open from its first append until Commit or Rollback.
//
// Every append takes the repetition level of its value: the level passed for the enclosing value,
// or the element's own Rep from the second element of a list or map on.
//
// A NULL at definition level 0 is not stored until its leaf is next used, so a row pays little for the columns it
// lacks.
type Buffer struct {
	Layout  *Layout
	leaves  []Leaf
	rows    int
	scratch []byte
}

// NewBuffer returns an empty buffer.
func NewBuffer(layout *Layout) *Buffer {
	return &Buffer{Layout: layout, leaves: make([]Leaf, len(layout.Leaves))}
}

// Rows counts the committed rows.
func (b *Buffer) Rows() int { return b.rows }

// Size is the memory that the buffer holds, in bytes.
func (b *Buffer) Size() int64 {
	size := int64(unsafe.Sizeof(*b)) + int64(cap(b.scratch))
	for i := range b.leaves {
		size += b.leaves[i].Size()
	}
	return size
}

// Commit closes the open row, which must have reached every column that is not [Node.NullByDefault].
func (b *Buffer) Commit() { b.rows++ }

// Rollback removes whatever the open row has appended. It walks backwards, so good rows need not save a position.
func (b *Buffer) Rollback() {
	for i, node := range b.Layout.Leaves {
		for leaf := &b.leaves[i]; leaf.rows > b.rows; {
			leaf.pop(node)
		}
	}
}

// Retract removes the open row's last value of a node. That value must have reached every leaf under the node.
func (b *Buffer) Retract(node *Node) {
	for i := node.First; i < node.End; i++ {
		for leaf, rep := &b.leaves[i], node.Rep+1; leaf.rows > b.rows && rep > node.Rep; {
			rep = leaf.pop(b.Layout.Leaves[i])
		}
	}
}

// Reset removes all rows and keeps their memory.
func (b *Buffer) Reset() {
	for i := range b.leaves {
		clear(b.leaves[i].Defs)
		b.leaves[i].Reset()
	}
	b.rows = 0
}

// Value is one stored value, in the form that [Leaf] describes.
type Value struct {
	Num   int64
	Bytes []byte
}

// Last returns the value that the open row last appended to a primitive column, or false if that was NULL.
func (b *Buffer) Last(node *Node) (Value, bool) {
	leaf := &b.leaves[node.First]
	switch {
	case leaf.rows <= b.rows || leaf.Defs[len(leaf.Defs)-1] != node.Def:
		return Value{}, false
	case node.InBytes:
		return Value{Bytes: leaf.Data[len(leaf.Data)-int(leaf.Lens[len(leaf.Lens)-1]):]}, true
	}
	return Value{Num: leaf.Nums[len(leaf.Nums)-1]}, true
}

// LastLength returns the length of the last byte value in a column, of whichever row, or 0.
func (b *Buffer) LastLength(node *Node) int {
	if lens := b.leaves[node.First].Lens; len(lens) > 0 {
		return int(lens[len(lens)-1])
	}
	return 0
}

// AppendNull appends an explicit NULL, even if the column has a write default.
func (b *Buffer) AppendNull(node *Node, rep int16) Reason {
	if node.Required {
		return MissingValue
	}
	b.appendLevels(node, node.Def-1, rep)
	return OK
}

// AppendPlaceholder stands in for a NULL in a required column, in a row that will be rolled back.
func (b *Buffer) AppendPlaceholder(node *Node, rep int16) {
	const noLevel = -1
	for i := node.First; i < node.End; i++ {
		b.leaves[i].appendLevel(b.Layout.Leaves[i], b.rows, noLevel, rep)
	}
}

// AppendEmpty appends a list or map with no elements.
func (b *Buffer) AppendEmpty(node *Node, rep int16) { b.appendLevels(node, node.Def, rep) }

// AppendAbsent appends the entry that a node has where a field around it is NULL or empty, at definition level def.
func (b *Buffer) AppendAbsent(node *Node, def, rep int16) { b.appendLevels(node, def, rep) }

func (b *Buffer) appendLevels(node *Node, def, rep int16) {
	for i := node.First; i < node.End && def > 0; i++ {
		b.leaves[i].appendLevel(b.Layout.Leaves[i], b.rows, def, rep)
	}
}

func (b *Buffer) appendNum(node *Node, rep int16, num int64) Reason {
	leaf := &b.leaves[node.First]
	leaf.Nums = append(leaf.Nums, num)
	if !leaf.markValue(node, b.rows) {
		leaf.appendLevel(node, b.rows, node.Def, rep)
	}
	return OK
}

func (b *Buffer) appendData(node *Node, rep int16, data []byte) Reason {
	leaf := &b.leaves[node.First]
	leaf.Data = append(leaf.Data, data...)
	leaf.Lens = append(leaf.Lens, uint32(len(data)))
	if !leaf.markValue(node, b.rows) {
		leaf.appendLevel(node, b.rows, node.Def, rep)
	}
	return OK
}

// AppendVariant appends what a builder of package variant has encoded.
func (b *Buffer) AppendVariant(node *Node, rep int16, metadata, value []byte) {
	leaf := &b.leaves[node.First]
	leaf.AppendVariant(metadata, value)
	leaf.appendLevel(node, b.rows, node.Def, rep)
}

// Leaf returns the column for node, which belongs to the buffer's layout or to an extension of that layout (see
// [Layout.Extends]). For a column that the buffer lacks, it returns NULLs.
func (b *Buffer) Leaf(node *Node) *Leaf {
	own := node
	if node.First >= len(b.leaves) || b.Layout.Leaves[node.First] != node {
		own = b.Layout.byID[node.ID]
	}
	if own != nil {
		leaf := &b.leaves[own.First]
		leaf.pad(own, b.rows)
		return leaf
	}
	// The new column has a NULL for each entry of its nearest ancestor in the old layout. Any leaf under that ancestor
	// shows where the entries are.
	ancestor := b.Layout.Root
	for up := node.Parent; up.Parent != nil; up = up.Parent {
		if own := b.Layout.byID[up.ID]; own != nil {
			ancestor = own
			break
		}
	}
	nulls, sibling := &Leaf{}, b.Leaf(b.Layout.Leaves[ancestor.First])
	for i, def := range sibling.Defs {
		var rep int16
		if len(sibling.Reps) > 0 {
			rep = sibling.Reps[i]
		}
		if rep <= ancestor.Rep {
			nulls.appendLevel(node, 0, min(def, ancestor.Def), rep)
		}
	}
	return nulls
}
