package column

import "encoding/binary"

// A packed image holds a few rows without the counts, padding and slices that an image has for each leaf, which would
// cost more than the rows do. Its header is an image's, with packedBit set. Each leaf's entries follow: a definition
// level, and then the value if there is one. A leaf inside a list or map starts with its number of entries, and each of
// those with its repetition level.
const packedBit = 1 << 63

// maxPackedRows is about where an image becomes cheaper. maxPackedData keeps large values from being copied again.
const maxPackedRows, maxPackedData = 8, 2 << 20

// NextPacked returns the next rows as an image that only [Layout.AppendMerged] can read. It is valid until the cursor
// is next used. If the rows are too many or too large for that form, NextPacked leaves them and returns nil.
func (c *Cursor) NextPacked(rows int) []byte {
	if rows > maxPackedRows || c.data > maxPackedData {
		return nil
	}
	order := binary.LittleEndian
	out := order.AppendUint64(c.packed[:0], packedBit|uint64(rows)<<32)
	for i, node := range c.head.Layout.Leaves {
		leaf, at, levels := &c.from[i], &c.at[i], rows
		if node.Rep > 0 {
			levels = endOfRows(leaf.Reps[at.level:], rows)
			out = order.AppendUint32(out, uint32(levels))
		}
		for end := at.level + levels; at.level < end; at.level++ {
			if node.Rep > 0 {
				out = order.AppendUint16(out, uint16(leaf.Reps[at.level]))
			}
			def := leaf.Defs[at.level]
			out = order.AppendUint16(out, uint16(def))
			switch {
			case def != node.Def:
				continue
			case node.InBytes:
				length := leaf.Lens[at.value]
				out = append(order.AppendUint32(out, length), leaf.Data[at.data:at.data+int(length)]...)
				at.data += int(length)
			default:
				out = order.AppendUint64(out, uint64(leaf.Nums[at.value]))
			}
			at.value++
		}
	}
	c.packed, c.left = aligned(out, imageAlign), c.left-rows
	order.PutUint32(c.packed, uint32(len(c.packed)/imageAlign))
	return c.packed
}

// addPacked appends the rows of a packed image, given the part after its header. No leaf may lack a row.
func (b *Buffer) addPacked(in []byte, rows int) {
	order, at := binary.LittleEndian, 0
	for i, node := range b.Layout.Leaves {
		leaf, levels := &b.leaves[i], rows
		if node.Rep > 0 {
			levels, at = int(order.Uint32(in[at:])), at+4
		}
		for range levels {
			if node.Rep > 0 {
				leaf.Reps = append(leaf.Reps, int16(order.Uint16(in[at:])))
				at += 2
			}
			def := int16(order.Uint16(in[at:]))
			leaf.Defs = append(leaf.Defs, def)
			at += 2
			switch {
			case def != node.Def:
			case node.InBytes:
				length := order.Uint32(in[at:])
				leaf.Lens = append(leaf.Lens, length)
				leaf.Data = append(leaf.Data, in[at+4:at+4+int(length)]...)
				at += 4 + int(length)
			default:
				leaf.Nums = append(leaf.Nums, int64(order.Uint64(in[at:])))
				at += 8
			}
		}
		leaf.rows += rows
	}
	b.rows += rows
}
