package datafile

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/bits"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/writeprops"
)

// These are the sizes that Parquet's Java library uses for DELTA_BINARY_PACKED, so every reader has met them.
const (
	deltaBlock     = 128
	deltaMiniblock = 32
)

// positionsFormat has no codec, since packed deltas leave little to compress.
var positionsFormat = sync.OnceValues(func() (*Format, error) {
	layout, err := column.NewLayout(iceberg.PositionalDeleteSchema)
	if err != nil {
		return nil, err
	}
	return NewFormat(layout, map[string]string{writeprops.CodecKey: "uncompressed"}, "")
})

// WritePositionDeletes writes a position delete file for one data file. It stores the path once, whereas a general
// encoder would look it up for each position.
func WritePositionDeletes(out io.Writer, dataFile string, positions *roaring64.Bitmap) error {
	format, err := positionsFormat()
	if err != nil {
		return err
	}
	if positions.IsEmpty() || positions.Maximum() > math.MaxUint32 {
		return errors.New("a position delete file needs at least one position, and all must be below 2^32")
	}
	f, rows := format.NewFile(out), int(positions.GetCardinality())
	if err := f.chooseSchema(nil); err != nil {
		return err
	}
	f.openGroup(rows)
	paths, numbers := &f.open[0], &f.open[1]
	path := column.Value{Bytes: []byte(dataFile)}
	paths.stats = statistics{values: int64(rows), bounded: true, lower: path, upper: path}
	numbers.stats = statistics{
		values: int64(rows), bounded: true,
		lower: column.Value{Num: int64(positions.Minimum())}, upper: column.Value{Num: int64(positions.Maximum())},
	}

	var body []byte
	addPage := func(to *chunk, p page) {
		encoded := append(p.appendHeader(nil, len(body), body), body...)
		to.keep(p, encoded, len(encoded))
	}
	body = append(binary.LittleEndian.AppendUint32(body, uint32(len(dataFile))), dataFile...)
	addPage(paths, page{dictionary: true, encoding: pq.Encodings.Plain, entries: 1})
	values, source := make([]uint64, min(rows, usualPageRows)), positions.ManyIterator()
	for n := source.NextMany(values); n > 0; n = source.NextMany(values) {
		const indexWidth = 1
		body = appendRun(append(body[:0], indexWidth), n, 0, indexWidth)
		addPage(paths, page{encoding: pq.Encodings.RLEDict, entries: n})
		body = appendDeltas(body[:0], values[:n])
		addPage(numbers, page{encoding: pq.Encodings.DeltaBinaryPacked, entries: n})
	}
	_, err = f.Finish()
	return err
}

// appendDeltas appends ascending values below 2^32 in the DELTA_BINARY_PACKED encoding.
func appendDeltas(dst []byte, values []uint64) []byte {
	for _, field := range []int{deltaBlock, deltaBlock / deltaMiniblock, len(values)} {
		dst = binary.AppendUvarint(dst, uint64(field))
	}
	dst = binary.AppendVarint(dst, int64(values[0]))
	for ; len(values) > 1; values = values[min(deltaBlock, len(values)-1):] {
		var block [deltaBlock]uint32
		deltas, least := block[:min(deltaBlock, len(values)-1)], uint32(math.MaxUint32)
		for i := range deltas {
			deltas[i] = uint32(values[i+1] - values[i])
			least = min(least, deltas[i])
		}
		dst = binary.AppendVarint(dst, int64(least))
		widths := len(dst)
		dst = append(dst, make([]byte, deltaBlock/deltaMiniblock)...)
		for start := 0; start < len(deltas); start += deltaMiniblock {
			var union uint32
			for i := start; i < min(start+deltaMiniblock, len(deltas)); i++ {
				deltas[i] -= least
				union |= deltas[i]
			}
			width := bits.Len32(union)
			dst[widths+start/deltaMiniblock] = byte(width)
			dst = appendPacked(dst, block[start:start+deltaMiniblock], uint(width))
		}
	}
	return dst
}
