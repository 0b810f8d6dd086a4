package frame

import "encoding/binary"

// A block's header has its size above these bits.
const lastBlock, rawBlock, compressedBlock = 1, 0, 2 << 1

// A header of literals has their sizes above these bits.
const rawLiterals, huffmanLiterals, longestSizes = 0, 2, 3 << 2

func appendRawLiterals(out, literals []byte) []byte {
	return append(appendLittle(out, 3, uint64(len(literals))<<4|longestSizes|rawLiterals), literals...)
}

// oneStreamHeader returns the three bytes before Huffman-coded literals. coded counts the tree's description too.
func oneStreamHeader(literals, coded int) uint64 {
	return uint64(coded)<<14 | uint64(literals)<<4 | huffmanLiterals
}

// fourStreamsHeader is [oneStreamHeader] for four streams, and takes five bytes.
func fourStreamsHeader(literals, coded int) uint64 {
	return uint64(coded)<<22 | uint64(literals)<<4 | longestSizes | huffmanLiterals
}

func appendLittle(dst []byte, size int, value uint64) []byte {
	return binary.LittleEndian.AppendUint64(dst, value)[:len(dst)+size]
}

// putLittle fills in a header for which room was left.
func putLittle(header []byte, value uint64) {
	for i := range header {
		header[i] = byte(value >> (8 * i))
	}
}
