package frame

import (
	"encoding/binary"
	"math/bits"
)

// sameEnd returns how many of their last 7 bytes two records share, given the XOR of their last words.
func sameEnd(differ uint64) int { return bits.LeadingZeros64(differ|1) >> 3 }

// findEnds matches up to 7 bytes at the end of each record with the end of the previous record. The block starts at
// offset taken, and the first record to be matched starts at offset first.
func (e *Encoder) findEnds(page []byte, taken, first, stride int) []sequence {
	if first+stride > len(page) {
		return nil
	}
	found, last, offset := e.sequences[:0], binary.LittleEndian.Uint64(page[first-8:]), e.offsetOf(stride)
	for end := first + stride; end <= len(page); end += stride {
		word := binary.LittleEndian.Uint64(page[end-8 : end])
		if length := sameEnd(word ^ last); length >= minMatch {
			found, taken, offset = append(found, newSequence(end-length-taken, length, offset)), end, repeatDistance
		}
		last = word
	}
	if len(found) > 0 {
		e.distance = stride
	}
	return found
}

// repeatedEnd returns the sequence that suits every record of the block at offset first, if there is one.
func (e *Encoder) repeatedEnd(page []byte, first int, hint Hint) (each sequence, ok bool) {
	stride := hint.Stride
	if stride == 0 || hint.Doubles || e.distance != stride || first < hint.Start+stride || first+stride > len(page) {
		return 0, false
	}
	length := commonEnd(page[first-8:], stride)
	return newSequence(stride-length, max(length, minMatch), repeatDistance), length >= minMatch
}

// gatherStarts is [Encoder.gather] for records of stride bytes, of which the first own bytes are literals.
func (e *Encoder) gatherStarts(block []byte, stride, own int) []byte {
	to := 0
	for ; len(block) >= stride; block, to = block[stride:], to+own {
		switch {
		case own <= 8:
			*(*[8]byte)(e.literals[uint16(to):]) = [8]byte(block)
		case own <= 16 && stride >= 16:
			*(*[16]byte)(e.literals[uint16(to):]) = [16]byte(block)
		default:
			copy(e.literals[to:], block[:own])
		}
	}
	return e.literals[:to+copy(e.literals[to:], block)]
}

// commonEnd returns how many trailing bytes all records share, or 0 if many records share more than that. Identical
// matches take no bits and little time to encode. records starts with the last word of the record before the first.
func commonEnd(records []byte, stride int) int {
	var all uint64
	last, count := binary.LittleEndian.Uint64(records), 0
	for at := stride; at+8 <= len(records); at += stride {
		word := binary.LittleEndian.Uint64(records[at : at+8])
		all, count, last = all|(word^last), count+1, word
	}
	// A sample shows whether longer matches are common. Its step is odd, since carries come at even intervals.
	const step = 7
	length, longer := sameEnd(all), 0
	for at := stride; at+8 <= len(records); at += step * stride {
		word, before := binary.LittleEndian.Uint64(records[at:]), binary.LittleEndian.Uint64(records[at-stride:])
		longer += sameEnd(word^before) - length
	}
	if step*longer <= count/8 {
		return length
	}
	return 0
}

// findLowEnds matches each double with the latest double that has the same five low bytes.
func (e *Encoder) findLowEnds(page []byte, taken int) []sequence {
	found := e.sequences[:0]
	for end := taken + 8; end <= len(page); end += 8 {
		value := binary.LittleEndian.Uint64(page[end-8 : end])
		slot := &e.latest[value<<24*0x9e3779b97f4a7c15>>50]
		if from := int(*slot); from > 0 {
			if length := bits.TrailingZeros64(value^binary.LittleEndian.Uint64(page[from-8:from])) / 8; length >= 5 {
				own, offset := end-8-taken, end-from+3
				if own > 0 {
					offset = e.offsetOf(end - from)
				}
				found, taken, e.distance = append(found, newSequence(own, length, offset)), end-8+length, end-from
			}
		}
		*slot = uint32(end)
	}
	return found
}

// offsetOf encodes the distance of a match that follows at least one literal.
func (e *Encoder) offsetOf(distance int) int {
	if distance == e.distance {
		return repeatDistance
	}
	return distance + 3
}

// gather returns the bytes of a block that its sequences do not copy.
func (e *Encoder) gather(block []byte, found []sequence) []byte {
	if len(found) == 0 {
		return block
	}
	from, to := 0, 0
	for _, s := range found {
		own := s.literals()
		if own <= 8 && from+8 <= len(block) {
			binary.LittleEndian.PutUint64(e.literals[uint16(to):], binary.LittleEndian.Uint64(block[from:from+8]))
		} else {
			copy(e.literals[to:], block[from:from+own])
		}
		from, to = from+own+minMatch+int(s.matchCode()), to+own
	}
	return e.literals[:to+copy(e.literals[to:], block[from:])]
}
