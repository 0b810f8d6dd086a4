package frame

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// The three codes of a sequence, in the order of their tables in a block.
const (
	literalsKind = iota
	offsetKind
	matchKind
)

// These modes announce a table.
const singleCode, described = 1, 2

// repeatDistance is the offset that repeats the last copy's distance. Any other offset is a distance plus 3.
const repeatDistance = 1

// sequence is some literals followed by a match, packed in one word so that it fits in a register: the offset, the
// number of literals, and the codes for that number, the offset and the match length. A code gives a value except for
// its low bits. Matches here are so short that their lengths have no low bits.
type sequence uint64

func newSequence(literals, length, offset int) sequence {
	return sequence(offset) | sequence(literals)<<32 | sequence(literalsCode(literals))<<48 |
		sequence(bits.Len32(uint32(offset)|1)-1)<<54 | sequence(length-minMatch)<<59
}

func (s sequence) offset() uint32      { return uint32(s) }
func (s sequence) literals() int       { return int(uint16(s >> 32)) }
func (s sequence) literalsCode() uint8 { return uint8(s>>48) % maxCodes }
func (s sequence) offsetCode() uint8   { return uint8(s>>54) % 32 }
func (s sequence) matchCode() uint8    { return uint8(s >> 59) }

// literalsBits is how many extra low bits follow each literals length code.
var literalsBits = [maxCodes]uint8{16: 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}

var shortLiteralsCodes = func() [64]uint8 {
	var codes []uint8
	for code := range uint8(25) {
		codes = append(codes, slices.Repeat([]uint8{code}, 1<<literalsBits[code])...)
	}
	return [64]uint8(codes)
}()

func literalsCode(count int) uint8 {
	if uint(count) < uint(len(shortLiteralsCodes)) {
		return shortLiteralsCodes[count]
	}
	return uint8(bits.Len(uint(count)) + 18)
}

func appendCount(out []byte, sequences int) []byte {
	if sequences >= 128 {
		out = append(out, byte(128+sequences>>8))
	}
	return append(out, byte(sequences))
}

// appendRepeated appends the same sequence count times. Each of its tables has a single code, which takes no bits.
func appendRepeated(out []byte, each sequence, count int) []byte {
	const modes = singleCode<<6 | singleCode<<4 | singleCode<<2
	out = append(appendCount(out, count), modes, each.literalsCode(), each.offsetCode(), each.matchCode())
	var w pending
	for low := each.lowBits(); low.used > 0 && count > 0; count-- {
		w = pending{w.word | low.word<<(w.used&63), w.used + low.used}
		if w.used > 16 {
			out, w = w.flush(out)
		}
	}
	return w.put(1, 1).finish(out)
}

// lowBits returns the extra low bits that a sequence's codes do not give.
func (s sequence) lowBits() pending {
	return pending{}.put(uint32(s.literals()), literalsBits[s.literalsCode()]).put(s.offset(), s.offsetCode())
}

// appendSequences uses the kept tables where they suit. kept may be nil.
func (e *Encoder) appendSequences(found []sequence, kept *[3]keptTable) {
	e.out = appendCount(e.out, len(found))
	if len(found) == 0 {
		return
	}
	var counts [3][maxCodes]int
	for _, s := range found {
		counts[literalsKind][s.literalsCode()]++
		counts[offsetKind][s.offsetCode()]++
		counts[matchKind][s.matchCode()]++
	}
	modes := len(e.out)
	e.out = append(e.out, 0)
	for kind := range e.tables {
		var mode byte
		if kept != nil {
			e.out, mode = kept[kind].lend(e.out, &e.tables[kind], &counts[kind], len(found))
		} else {
			e.out, mode = e.tables[kind].build(e.out, &counts[kind], len(found))
		}
		e.out[modes] |= mode << (6 - 2*kind)
	}
	states := e.findSteps(found)
	out, w := appendSteps(e.out, found, e.steps[:len(found)])
	for _, kind := range [...]int{matchKind, offsetKind, literalsKind} {
		w = w.put(states[kind], e.tables[kind].log)
	}
	e.out = w.put(1, 1).finish(out)
}

// findSteps walks the three tables from the last sequence to the first, since a reader goes backwards. It returns the
// states in which a reader starts. Writing the steps in a pass of its own lets both loops fit in registers.
func (e *Encoder) findSteps(found []sequence) [3]uint32 {
	last := found[len(found)-1]
	literals := e.tables[literalsKind].start(last.literalsCode())
	offset := e.tables[offsetKind].start(last.offsetCode())
	match := e.tables[matchKind].start(last.matchCode())
	e.steps[len(found)-1] = 1
	for i := len(found) - 2; i >= 0; i-- {
		s, step := found[i], uint32(1)
		literals, step = e.tables[literalsKind].step(literals, s.literalsCode(), step)
		match, step = e.tables[matchKind].step(match, s.matchCode(), step)
		offset, step = e.tables[offsetKind].step(offset, s.offsetCode(), step)
		e.steps[i] = step
	}
	return [3]uint32{literalsKind: literals, offsetKind: offset, matchKind: match}
}

// appendSteps writes each sequence's step and low bits, the last sequence first.
func appendSteps(out []byte, found []sequence, steps []uint32) ([]byte, pending) {
	const mostBytes = 3 + 2 + 4
	at := len(out)
	out = slices.Grow(out, mostBytes*len(found)+8)[:at+mostBytes*len(found)+8]
	var w pending
	for i := len(found) - 1; i >= 0; i-- {
		s, step := found[i], steps[i]
		w = w.put(step, uint8(bits.Len32(step|1)-1))
		if literals := s.literals(); literals >= 16 {
			w = w.put(uint32(literals), literalsBits[s.literalsCode()])
			binary.LittleEndian.PutUint64(out[at:at+8], w.word)
			at, w = at+int(w.used/8), pending{w.word >> (w.used & 56), w.used % 8}
		}
		w = w.put(s.offset(), s.offsetCode())
		binary.LittleEndian.PutUint64(out[at:at+8], w.word)
		at, w = at+int(w.used/8), pending{w.word >> (w.used & 56), w.used % 8}
	}
	return out[:at], w
}

// pending is the bits that are not yet whole bytes of the output. It holds up to 63.
type pending struct{ word, used uint64 }

// put adds the low bits of value.
func (p pending) put(value uint32, width uint8) pending {
	return pending{p.word | uint64(value)&(1<<(width&63)-1)<<(p.used&63), p.used + uint64(width)}
}

func (p pending) flush(out []byte) ([]byte, pending) {
	return binary.LittleEndian.AppendUint64(out, p.word)[:len(out)+int(p.used/8)],
		pending{p.word >> (p.used & 56), p.used % 8}
}

func (p pending) finish(out []byte) []byte { return appendLittle(out, int(p.used+7)/8, p.word) }

const (
	maxCodes  = 64
	tableLog  = 8
	tableSize = 1 << tableLog
)

// table is a finite state entropy coder. Its tableSize states are numbered from tableSize on. A table for a single code
// has only state 0.
type table struct {
	log uint8
	// states lists the states of each code, starting at index codes[code].first.
	states [tableSize]uint16
	codes  [maxCodes]struct {
		first, count uint8
		// (state + toWidth) >> 16 is the number of bits to write when leaving that state.
		toWidth uint32
	}
}

func (t *table) start(code uint8) uint32 { return uint32(t.states[t.codes[code].first]) }

// step returns the next state. It shifts into taken the bits that lead a decoder from there back to state.
func (t *table) step(state uint32, code uint8, taken uint32) (uint32, uint32) {
	c := &t.codes[code%maxCodes]
	width := (state + c.toWidth) >> 16 & 31
	next := state >> width
	return uint32(t.states[c.first+uint8(next)-c.count]), (taken-next)<<width + state
}

// build makes the table for codes with those counts, appends its description, and returns the mode that announces it.
func (t *table) build(out []byte, counts *[maxCodes]int, total int) ([]byte, byte) {
	if code := slices.Index(counts[:], total); code >= 0 {
		*t = table{}
		return append(out, byte(code)), singleCode
	}
	normalized := normalize(counts, total)
	var owners [tableSize]uint8
	var next [maxCodes]uint8
	first, at := 0, 0
	for code, n := range normalized {
		if n == 0 {
			continue
		}
		most := tableLog + 1 - bits.Len(uint(n-1))
		c := &t.codes[code]
		c.first, c.count, c.toWidth = uint8(first), uint8(n), uint32(most<<16-n<<most)
		next[code], first = c.first, first+n
		for range n {
			owners[at], at = uint8(code), (at+tableSize/2+tableSize/8+3)%tableSize
		}
	}
	for state, code := range owners {
		t.states[next[code]] = uint16(tableSize + state)
		next[code]++
	}
	t.log = tableLog
	return appendNormalized(out, normalized[:]), described
}

// normalize divides the states among the codes that occur, in proportion to their counts. Each gets at least one.
func normalize(counts *[maxCodes]int, total int) (normalized [maxCodes]int) {
	spare, left := tableSize, tableSize
	for _, count := range counts {
		spare -= min(count, 1)
	}
	for code, count := range counts {
		normalized[code] = min(count, 1) + count*spare/total
		left -= normalized[code]
	}
	normalized[slices.Index(counts[:], slices.Max(counts[:]))] += left
	return normalized
}

// appendNormalized encodes each code's number of states in as few bits as the remaining states allow. A zero is
// followed by the count of further zeros.
func appendNormalized(out []byte, normalized []int) []byte {
	w := pending{}.put(tableLog-5, 4)
	for code, left := 0, tableSize; left > 0; code++ {
		value, width := normalized[code]+1, bits.Len(uint(left+1))
		switch unused := 1<<width - 1 - (left + 1); {
		case value < unused:
			width--
		case value >= 1<<(width-1):
			value += unused
		}
		out, w = w.put(uint32(value), uint8(width)).flush(out)
		left -= normalized[code]
		if normalized[code] == 0 {
			zeros := slices.IndexFunc(normalized[code+1:], func(n int) bool { return n > 0 })
			for code += zeros; zeros >= 0; zeros -= 3 {
				out, w = w.put(uint32(min(zeros, 3)), 2).flush(out)
			}
		}
	}
	return w.finish(out)
}
