package scan

import "github.com/icefence/icefence/internal/record/column"

// Batch is consecutive rows of one file, less [Input.Dropped]. Whoever visits it owns it, and may change or keep it.
type Batch struct {
	Layout *column.Layout
	// Leaves has an entry for each leaf of the layout.
	Leaves []column.Leaf
	Rows   int
	// Position is the position of the batch's first row in its file.
	Position int64
	// Held is the memory that reading holds besides the batch.
	Held int64
}

// Leaf returns the first leaf at or under a field of the layout.
func (b *Batch) Leaf(fieldID int) *column.Leaf { return &b.Leaves[b.Layout.Node(fieldID).First] }

// Cursor reads, row by row, a column that is in no list or map. The zero Cursor reads NULLs.
type Cursor struct {
	leaf             *column.Leaf
	def              int16
	inBytes          bool
	row, value, data int
}

// Cursor starts at the batch's first row. It reads NULLs if the layout has no such column.
func (b *Batch) Cursor(fieldID int) Cursor {
	node := b.Layout.Node(fieldID)
	if node == nil || node.First == node.End {
		return Cursor{}
	}
	return Cursor{leaf: &b.Leaves[node.First], def: node.Def, inBytes: node.InBytes}
}

// Next returns false for a NULL. The value's bytes are the batch's.
func (c *Cursor) Next() (value column.Value, present bool) {
	if c.leaf == nil {
		return value, false
	}
	c.row++
	if c.leaf.Defs[c.row-1] != c.def {
		return value, false
	}
	if c.inBytes {
		end := c.data + int(c.leaf.Lens[c.value])
		value.Bytes, c.data = c.leaf.Data[c.data:end:end], end
	} else {
		value.Num = c.leaf.Nums[c.value]
	}
	c.value++
	return value, true
}
