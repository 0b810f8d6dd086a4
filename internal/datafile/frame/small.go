package frame

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/klauspost/compress/huff0"
)

const (
	// SmallBytes is the longest page that [Encoder.EncodeSmall] takes.
	SmallBytes = 32 << 10
	// A page or some literals below minCodedBytes are stored as they are.
	minCodedBytes = 64
	// maxMatch is the longest match whose length has no low bits.
	maxMatch = minMatch + 31
)

// smallCoder is what the small pages of many files share. Building a Huffman tree and the tables for sequences
// takes longer than coding a small page with them, and a column's next page can nearly always use the same ones.
type smallCoder struct {
	// seen maps the hash of six bytes to the offset at which they last began, in any page.
	seen  [1 << 12]uint16
	kinds [128]*pageKind
	coded []byte
}

type pageKind struct {
	tree   tree
	tables [3]keptTable
}

type tree struct {
	huff0.Scratch
	// counts are what the tree was built from. description is empty if there is no tree.
	counts      [256]uint32
	description []byte
}

// EncodeSmall is [Encoder.Encode] for a page of up to SmallBytes, in which it looks for any repeats. Pages of the
// same kind are expected to have similar bytes. A wrong kind only takes time.
func (e *Encoder) EncodeSmall(page []byte, hint Hint, kind int) []byte {
	const oneSegment, sizeInTwoBytes = 1 << 5, 1 << 6
	e.out, e.distance = binary.LittleEndian.AppendUint32(e.out[:0], magic), 0
	if len(page) < 256 {
		e.out = append(e.out, oneSegment, byte(len(page)))
	} else {
		e.out = binary.LittleEndian.AppendUint16(append(e.out, oneSegment|sizeInTwoBytes), uint16(len(page)-256))
	}
	start := len(e.out)
	if len(page) >= minCodedBytes {
		var found []sequence
		if hint.Stride == 8 && !hint.Doubles {
			found = e.findEnds(page, 0, hint.Start+8, 8)
		} else {
			found = e.findRepeats(page)
		}
		kept := &e.small.kinds[kind%len(e.small.kinds)]
		if *kept == nil {
			*kept = &pageKind{}
		}
		e.out = e.small.appendLiterals(append(e.out, 0, 0, 0), e.gather(page, found), &(*kept).tree)
		e.appendSequences(found, &(*kept).tables)
		if size := len(e.out) - start - 3; size < len(page) {
			putLittle(e.out[start:start+3], uint64(size)<<3|compressedBlock|lastBlock)
			return e.out
		}
	}
	e.out = append(appendLittle(e.out[:start], 3, uint64(len(page))<<3|rawBlock|lastBlock), page...)
	return e.out
}

// findRepeats takes the first match that it meets, and looks less often the longer it meets none. It returns none if
// they would not pay for their tables.
func (e *Encoder) findRepeats(page []byte) []sequence {
	const shortest, tableBytes, sequenceBytes = 6, 24, 3
	found, seen, taken, saved := e.sequences[:0], &e.small.seen, 0, 0
	for at := 0; at+8 <= len(page); {
		word := binary.LittleEndian.Uint64(page[at:])
		slot := &seen[word<<16*0x9e3779b97f4a7c15>>52]
		from := int(*slot)
		*slot = uint16(at)
		if from >= at || (word^binary.LittleEndian.Uint64(page[from:]))<<16 != 0 {
			at += 1 + (at-taken)>>4
			continue
		}
		end := at + shortest + commonPrefix(page[from+shortest:], page[at+shortest:])
		for at > taken && from > 0 && page[at-1] == page[from-1] {
			at, from = at-1, from-1
		}
		for distance := at - from; end-at >= shortest; at = taken {
			length, offset := min(end-at, maxMatch), distance+3
			if at > taken {
				offset = e.offsetOf(distance)
			}
			found, saved = append(found, newSequence(at-taken, length, offset)), saved+length-sequenceBytes
			taken, e.distance = at+length, distance
		}
	}
	if saved < tableBytes {
		return nil
	}
	return found
}

// commonPrefix counts the bytes with which later starts like earlier, which is longer.
func commonPrefix(earlier, later []byte) (n int) {
	for ; n+8 <= len(later); n += 8 {
		if differ := binary.LittleEndian.Uint64(earlier[n:]) ^ binary.LittleEndian.Uint64(later[n:]); differ != 0 {
			return n + bits.TrailingZeros64(differ)/8
		}
	}
	return n
}

func (c *smallCoder) appendLiterals(out, literals []byte, t *tree) []byte {
	ready := t.adapt(literals)
	if ready {
		code, oneStream := huff0.Compress4X, len(literals) < 1<<10
		if oneStream {
			code = huff0.Compress1X
		}
		t.Reuse, t.Out = huff0.ReusePolicyMust, c.coded
		streams, _, err := code(literals, &t.Scratch)
		c.coded, t.Out, t.OutData = t.Out, nil, nil
		if coded := len(t.description) + len(streams); err == nil && coded < len(literals) {
			if oneStream {
				out = appendLittle(out, 3, oneStreamHeader(len(literals), coded))
			} else {
				out = appendLittle(out, 5, fourStreamsHeader(len(literals), coded))
			}
			return append(append(out, t.description...), streams...)
		}
	}
	return appendRawLiterals(out, literals)
}

// adapt makes the tree suit the literals. It returns false if Huffman coding would save little.
func (t *tree) adapt(literals []byte) bool {
	if len(literals) < minCodedBytes {
		return false
	}
	var counts [256]uint32
	for _, symbol := range literals {
		counts[symbol]++
	}
	least, symbols := entropyBytes(&counts, len(literals))
	if least+symbols/2+8 > len(literals)-len(literals)/8 {
		return false
	}
	// A small sample's entropy is lower than that of its source, by a bit or two for each symbol that it has.
	switch size := t.EstimateSize(&counts); {
	case len(t.description) == 0:
	case size >= 0 && size <= least+least/16+symbols/4+8:
		return true
	case size < 0:
		// The earlier symbols stay, so that pages with different rare ones do not take turns.
		for symbol, count := range t.counts {
			counts[symbol] += count - count/2
		}
	}
	t.counts, t.description = counts, t.description[:0]
	if t.BuildCTable(&t.counts) != nil {
		return false
	}
	if description, err := t.AppendTable(t.description); err == nil {
		t.description = description
	}
	return len(t.description) > 0
}

// keptTable is a table for several codes, with the counts that it was built from.
type keptTable struct {
	table
	counts      [maxCodes]int
	description []byte
}

// lend is [table.build] for the table to, which it copies from the kept one if that suits the counts.
func (k *keptTable) lend(out []byte, to *table, counts *[maxCodes]int, total int) ([]byte, byte) {
	least, taken, codes, covered := timesLog(uint32(total)), float32(0), 0, true
	for code, count := range counts {
		switch {
		case count == total:
			return to.build(out, counts, total)
		case count == 0:
		case k.counts[code] == 0:
			covered = false
		default:
			states := k.codes[code].count
			taken += float32(count) * (tableLog - smallTimesLog[states]/float32(states))
			least, codes = least-timesLog(uint32(count)), codes+1
		}
	}
	if !covered || taken > least+least/8+float32(4*codes) {
		total = 0
		for code, count := range counts {
			if !covered {
				count += k.counts[code] - k.counts[code]/2
			}
			k.counts[code], total = count, total+count
		}
		k.description, _ = k.build(k.description[:0], &k.counts, total)
	}
	*to = k.table
	return append(out, k.description...), described
}

// entropyBytes returns the fewest bytes that any code takes for the counted symbols, and how many of them differ.
func entropyBytes(counts *[256]uint32, total int) (size, symbols int) {
	sum := timesLog(uint32(total))
	for _, count := range counts {
		sum -= timesLog(count)
		symbols += int(min(count, 1))
	}
	return int(sum / 8), symbols
}

// timesLog is n times its logarithm to the base 2.
func timesLog(n uint32) float32 {
	if n < uint32(len(smallTimesLog)) {
		return smallTimesLog[n]
	}
	return float32(float64(n) * math.Log2(float64(n)))
}

var smallTimesLog = func() (products [512]float32) {
	for n := 1; n < len(products); n++ {
		products[n] = float32(float64(n) * math.Log2(float64(n)))
	}
	return products
}()
