package column

import (
	"encoding/binary"
	"math/bits"
)

// stepBytes is how many bytes copyPlain reads and writes at a time.
const stepBytes = 16

// AppendPlainString does in one pass what a JSON scanner and [Buffer.AppendText] do, for the usual string: ASCII with
// no escape for a string column, or a time in UTC for a timestamp column. text starts after the opening quote. It
// returns the length up to and including the closing quote, or 0 if it appended nothing.
func (b *Buffer) AppendPlainString(node *Node, rep int16, text []byte) int {
	if node.Kind != String {
		return b.appendShortTimestamp(node, rep, text)
	}
	leaf := &b.leaves[node.First]
	had := len(leaf.Data)
	steps := min(len(text), cap(leaf.Data)-had) / stepBytes
	if steps == 0 {
		return 0
	}
	length := copyPlain(&leaf.Data[:had+1][had], &text[0], steps*stepBytes)
	if length == steps*stepBytes || text[length] != '"' {
		return 0
	}
	leaf.Data = leaf.Data[:had+length]
	leaf.Lens = append(leaf.Lens, uint32(length))
	if !leaf.markValue(node, b.rows) {
		leaf.appendLevel(node, b.rows, node.Def, rep)
	}
	return length + 1
}

// CopyPlainString is [Buffer.AppendPlainString] into the start of dst, which it may overwrite beyond the string. It
// returns the string's length, or -1 if the string is not plain or dst has too little room.
func CopyPlainString(dst, text []byte) int {
	size := min(len(text), len(dst)) / stepBytes * stepBytes
	if size == 0 {
		return -1
	}
	length := copyPlain(&dst[0], &text[0], size)
	if length == size || text[length] != '"' {
		return -1
	}
	return length
}

// SpecialBytes marks, in their high bits, the bytes of a little-endian word that a JSON string cannot hold as plain
// ASCII. Only the lowest mark is reliable, because a borrow can also mark the bytes above it.
func SpecialBytes(word uint64) uint64 {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	return (word | (word - ones*' ') | ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones)) & highs
}

// copyPlainWords copies src, whose length is a multiple of stepBytes, up to the first of its [SpecialBytes] and perhaps
// a little further. It returns that byte's index, or the length.
func copyPlainWords(dst, src []byte) int {
	for i := 0; i+8 <= len(src); i += 8 {
		word := binary.LittleEndian.Uint64(src[i : i+8])
		binary.LittleEndian.PutUint64(dst[i:i+8], word)
		if marks := SpecialBytes(word); marks != 0 {
			return i + bits.TrailingZeros64(marks)/8
		}
	}
	return len(src)
}
