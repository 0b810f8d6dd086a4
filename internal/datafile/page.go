package datafile

import (
	"encoding/binary"
	"hash/crc32"

	pq "github.com/apache/arrow-go/v18/parquet"

	"github.com/icefence/icefence/internal/datafile/frame"
)

// The values of PageType.
const dataPage, dictionaryPage = 0, 2

// page describes a dictionary page, or a data page of version 1.
type page struct {
	dictionary bool
	encoding   pq.Encoding
	// entries counts values and NULLs.
	entries int
	hint    frame.Hint
}

// appendHeader appends the PageHeader of parquet.thrift, in Thrift's compact protocol.
func (p page) appendHeader(dst []byte, size int, compressed []byte) []byte {
	// A field starts with the delta from the previous field's id, and its type.
	const nextI32, structType, stop = 1<<4 | 5, 12, 0
	fields := func(values ...int32) {
		for _, value := range values {
			dst = binary.AppendVarint(append(dst, nextI32), int64(value))
		}
	}
	checksum := int32(crc32.ChecksumIEEE(compressed))
	if p.dictionary {
		fields(dictionaryPage, int32(size), int32(len(compressed)), checksum)
		dst = append(dst, 3<<4|structType)
		fields(int32(p.entries), int32(p.encoding))
	} else {
		fields(dataPage, int32(size), int32(len(compressed)), checksum)
		dst = append(dst, 1<<4|structType)
		fields(int32(p.entries), int32(p.encoding), int32(pq.Encodings.RLE), int32(pq.Encodings.RLE))
	}
	return append(dst, stop, stop)
}
