package datafile

import (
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
	t := thrift(dst)
	fields := func(values ...int32) {
		for _, value := range values {
			t = t.number(1, thriftI32, int64(value))
		}
	}
	checksum := int32(crc32.ChecksumIEEE(compressed))
	if p.dictionary {
		fields(dictionaryPage, int32(size), int32(len(compressed)), checksum)
		t = t.field(3, thriftStruct)
		fields(int32(p.entries), int32(p.encoding))
	} else {
		fields(dataPage, int32(size), int32(len(compressed)), checksum)
		t = t.field(1, thriftStruct)
		fields(int32(p.entries), int32(p.encoding), int32(pq.Encodings.RLE), int32(pq.Encodings.RLE))
	}
	return t.stop().stop()
}
