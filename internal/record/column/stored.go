package column

import "encoding/binary"

// StoresLike reports whether two primitive columns store each value in the same way.
func (n *Node) StoresLike(other *Node) bool {
	return n.Kind == other.Kind && n.Precision == other.Precision && n.Scale == other.Scale && n.Width == other.Width
}

// WideDecimal returns the unscaled value of a stored decimal, in big-endian two's complement.
func (n *Node) WideDecimal(value Value) (wide [16]byte) {
	var long [8]byte
	unscaled := value.Bytes
	if !n.InBytes {
		unscaled = binary.BigEndian.AppendUint64(long[:0], uint64(value.Num))
	}
	for i := range len(wide) - len(unscaled) {
		wide[i] = byte(int8(unscaled[0]) >> 7)
	}
	copy(wide[len(wide)-len(unscaled):], unscaled)
	return wide
}

// AppendStored appends a value that the column from has stored. node lies outside any list, and has the type of from or
// one that it can be promoted to.
func (b *Buffer) AppendStored(node, from *Node, value Value) Reason {
	switch {
	case !node.InBytes:
		return b.appendNum(node, 0, value.Num)
	case node.Kind == Decimal:
		wide := from.WideDecimal(value)
		return b.appendData(node, 0, wide[len(wide)-node.Width:])
	}
	return b.appendData(node, 0, value.Bytes)
}
