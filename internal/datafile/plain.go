package datafile

import (
	"encoding/binary"
	"math"
	"slices"

	pq "github.com/apache/arrow-go/v18/parquet"

	"github.com/icefence/icefence/internal/datafile/frame"
	"github.com/icefence/icefence/internal/record/column"
)

func toDouble(num int64) float64 { return math.Float64frombits(uint64(num)) }

// plainSize is the length of the leaf's values in the PLAIN encoding.
func plainSize(physical pq.Type, leaf *column.Leaf) int {
	switch physical {
	case pq.Types.Boolean:
		return (len(leaf.Nums) + 7) / 8
	case pq.Types.Int32, pq.Types.Float:
		return 4 * len(leaf.Nums)
	case pq.Types.ByteArray:
		return 4*len(leaf.Lens) + len(leaf.Data)
	default:
		return 8*len(leaf.Nums) + len(leaf.Data)
	}
}

// appendPlain appends the values of all the leaves in the PLAIN encoding.
func appendPlain(dst []byte, physical pq.Type, leaves ...column.Leaf) []byte {
	if physical == pq.Types.Boolean {
		return appendBooleans(dst, leaves)
	}
	for i := range leaves {
		leaf := &leaves[i]
		size := plainSize(physical, leaf)
		dst = slices.Grow(dst, size)[:len(dst)+size]
		putPlain(dst[len(dst)-size:], physical, leaf)
	}
	return dst
}

// PlainHint describes the PLAIN values that a page has from start on.
func PlainHint(physical pq.Type, body []byte, start int) frame.Hint {
	switch {
	case physical == pq.Types.Int64, physical == pq.Types.Double:
		return frame.Hint{Start: start, Stride: 8, Doubles: physical == pq.Types.Double}
	case physical == pq.Types.ByteArray && start < len(body):
		return frame.Hint{Start: start + 4, Stride: 4 + int(binary.LittleEndian.Uint32(body[start:]))}
	}
	return frame.Hint{Start: start}
}

func putPlain(out []byte, physical pq.Type, leaf *column.Leaf) {
	switch physical {
	case pq.Types.Int32:
		for i, num := range leaf.Nums {
			binary.LittleEndian.PutUint32(out[4*i:], uint32(num))
		}
	case pq.Types.Float:
		for i, num := range leaf.Nums {
			binary.LittleEndian.PutUint32(out[4*i:], math.Float32bits(float32(toDouble(num))))
		}
	case pq.Types.Int64, pq.Types.Double:
		for i, num := range leaf.Nums {
			binary.LittleEndian.PutUint64(out[8*i:8*i+8], uint64(num))
		}
	case pq.Types.ByteArray:
		data := leaf.Data
		for _, length := range leaf.Lens {
			binary.LittleEndian.PutUint32(out, length)
			copy(out[4:], data[:length])
			out, data = out[4+length:], data[length:]
		}
	default:
		copy(out, leaf.Data)
	}
}

func appendBooleans(dst []byte, leaves []column.Leaf) []byte {
	var packed byte
	var used uint
	for i := range leaves {
		for _, num := range leaves[i].Nums {
			packed |= byte(num) << (used % 8)
			used++
			if used%8 == 0 {
				dst, packed = append(dst, packed), 0
			}
		}
	}
	if used%8 != 0 {
		dst = append(dst, packed)
	}
	return dst
}
