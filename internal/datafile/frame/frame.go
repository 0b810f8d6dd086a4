// Package frame compresses pages of equally long values as zstd frames (RFC 8878).
//
// A general compressor spends most of its time searching for repeats at every byte. In ids, counts and measurements,
// repeats occur only at a few positions of each value, so this encoder looks only there.
//
// With the library's fastest encoder alone, click events take 76.6 bytes a row instead of 67.4 (14% more), and
// loading them takes about a third more CPU per record. To compare the two:
//
//	go test ./internal/record/formats -run '^$' -bench 'ToParquet$/json'
package frame

import (
	"encoding/binary"

	"github.com/klauspost/compress/huff0"
)

const (
	blockBytes = 64 << 10
	// minMatch is the shortest match that zstd can encode.
	minMatch = 3
	magic    = 0xFD2FB528
)

// Hint says that a page may hold records of Stride bytes, from Start on. A wrong hint makes the frame larger, but never
// incorrect. With the zero Hint, only Huffman coding is used.
type Hint struct {
	Start, Stride int
	// Doubles says that the records are 8-byte floats. Floats that came from short decimals often share their low
	// bytes. Without Doubles, a record is expected to end like the previous one: with the high bytes of an integer, or
	// the length of the next string.
	Doubles bool
}

// Encoder makes one frame after another. Its zero value is ready.
type Encoder struct {
	out []byte
	// literals and sequences make up the current block.
	literals  [blockBytes + 16]byte
	sequences [blockBytes / 8]sequence
	// steps has the bits that each sequence takes in the three tables, below a leading one.
	steps [blockBytes / 8]uint32
	// distance is the distance of the frame's last match. The next match can repeat it at almost no cost.
	distance int

	// latest maps the hash of a double's low bytes to the page offset at which the latest such double ends.
	latest  [1 << 14]uint32
	text    textCoder
	huffman huff0.Scratch
	tables  [3]table
	small   smallCoder
}

// Size is the memory that grows with the pages.
func (e *Encoder) Size() int { return cap(e.out) }

// Encode returns a frame that is valid until the next call. The page must be shorter than 2 GiB.
func (e *Encoder) Encode(page []byte, hint Hint) []byte {
	const oneSegmentWithSizeInFourBytes = 2<<6 | 1<<5
	e.out = append(binary.LittleEndian.AppendUint32(e.out[:0], magic), oneSegmentWithSizeInFourBytes)
	e.out, e.distance = binary.LittleEndian.AppendUint32(e.out, uint32(len(page))), 0
	if hint.Doubles {
		clear(e.latest[:])
	}
	// The bytes before the records have different statistics, so they get blocks of their own.
	start := min(hint.Start, len(page))
	for at := 0; at < start; at += blockBytes {
		e.block(page[:min(at+blockBytes, start)], at, Hint{})
	}
	size := blockBytes
	if hint.Stride >= 8 && hint.Stride <= blockBytes {
		size -= blockBytes % hint.Stride
	} else {
		hint = Hint{}
	}
	if hint.Stride > 0 && !hint.Doubles && len(page)-start > size/4 {
		// A first block of two records sets the distance, so that all matches in the next block can be identical.
		e.block(page[:min(start+2*hint.Stride, start+size, len(page))], start, hint)
		start += min(2*hint.Stride, size)
	}
	for at := start; at < len(page); at += size {
		e.block(page[:min(at+size, len(page))], at, hint)
	}
	e.out = appendLittle(e.out, 3, rawBlock|lastBlock)
	return e.out
}

// block appends page[at:], which starts with a record.
func (e *Encoder) block(page []byte, at int, hint Hint) {
	start, distance := len(e.out), e.distance
	e.out = append(e.out, 0, 0, 0)
	if each, ok := e.repeatedEnd(page, at, hint); ok {
		e.appendLiterals(e.gatherStarts(page[at:], hint.Stride, each.literals()))
		e.out = appendRepeated(e.out, each, (len(page)-at)/hint.Stride)
	} else {
		var found []sequence
		switch {
		case hint.Doubles:
			found = e.findLowEnds(page, at)
		case hint.Stride > 0:
			found = e.findEnds(page, at, max(at, hint.Start+hint.Stride), hint.Stride)
		}
		e.appendLiterals(e.gather(page[at:], found))
		e.appendSequences(found, nil)
	}
	header := (len(e.out)-start-3)<<3 | compressedBlock
	if size := len(page) - at; len(e.out)-start-3 >= size {
		header, e.out, e.distance = size<<3|rawBlock, append(e.out[:start+3], page[at:]...), distance
	}
	putLittle(e.out[start:start+3], uint64(header))
}

func (e *Encoder) appendLiterals(literals []byte) {
	start := len(e.out)
	if out, ok := e.text.appendCoded(append(e.out, 0, 0, 0, 0, 0), literals); ok {
		putLittle(out[start:start+5], fourStreamsHeader(len(literals), len(out)-start-5))
		e.out = out
		return
	}
	if len(literals) >= 256 {
		e.huffman.Reuse, e.huffman.WantLogLess = huff0.ReusePolicyNone, 5
		// An error means that Huffman coding would not save space.
		if coded, _, err := huff0.Compress4X(literals, &e.huffman); err == nil {
			e.out = append(appendLittle(e.out, 5, fourStreamsHeader(len(literals), len(coded))), coded...)
			return
		}
	}
	e.out = appendRawLiterals(e.out, literals)
}
