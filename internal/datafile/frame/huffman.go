package frame

import (
	"cmp"
	"encoding/binary"
	"slices"
)

const (
	// maxCodeBits lets the codes of eight literals fit in a word, after the bits that are left from the last word.
	maxCodeBits = 7
	// An alphabet is estimated from sampleParts runs of sampleRun literals.
	sampleParts, sampleRun = 16, 96
	// minTextBytes is the fewest literals that repay the building of the table of pairs.
	minTextBytes = 4 * sampleParts * sampleRun
	// knownPair marks an entry in the table of pairs. The marks of four entries add up to a bit of their own.
	knownPair = 1 << 8
)

// textCoder is a Huffman coder for literals from a small ASCII alphabet in which no letter is rare, such as the digits
// of ids. It counts only a sample and codes two literals at a time, which makes it three times as fast as the library.
type textCoder struct {
	letters []letter
	// pairs has an entry for each two letters: their code in the high half, knownPair, and the code's width.
	pairs *[1 << 16]uint32
}

type letter struct {
	symbol, width uint8
	code          uint32
	count         int
}

// appendCoded appends the description of a Huffman tree and four streams. It returns false if the literals do not suit.
func (c *textCoder) appendCoded(out, literals []byte) (_ []byte, ok bool) {
	if len(literals) < minTextBytes || !c.sample(literals) || !c.chooseWidths() {
		return out, false
	}
	out = c.appendTree(out)
	if c.pairs == nil {
		c.pairs = new([1 << 16]uint32)
	}
	c.setPairs(func(first, second letter) uint32 {
		return (first.code<<second.width|second.code)<<16 | knownPair | uint32(first.width+second.width)
	})
	defer c.setPairs(func(_, _ letter) uint32 { return 0 })
	// Three sizes come before the streams.
	sizes, quarter := len(out), (len(literals)+3)/4
	out = append(out, make([]byte, 6)...)
	for i := range 4 {
		start := len(out)
		if out, ok = c.appendStream(out, literals[i*quarter:min((i+1)*quarter, len(literals))]); !ok {
			return out, false
		}
		if i < 3 {
			binary.LittleEndian.PutUint16(out[sizes+2*i:], uint16(len(out)-start))
		}
	}
	return out, true
}

// sample finds the letters, and reports whether they are few enough and all ASCII.
func (c *textCoder) sample(literals []byte) bool {
	var counts [256]uint16
	for part := range sampleParts {
		var union byte
		for _, symbol := range literals[part*(len(literals)-sampleRun)/(sampleParts-1):][:sampleRun] {
			counts[symbol]++
			union |= symbol
		}
		if union >= 0x80 {
			return false
		}
	}
	c.letters = c.letters[:0]
	for symbol, count := range counts[:0x80] {
		if count > 0 {
			c.letters = append(c.letters, letter{symbol: uint8(symbol), count: int(count)})
		}
	}
	return len(c.letters) >= 2 && len(c.letters) <= 64
}

// chooseWidths builds Huffman's tree, and reports whether it is shallow enough.
func (c *textCoder) chooseWidths() bool {
	slices.SortStableFunc(c.letters, func(a, b letter) int { return cmp.Compare(a.count, b.count) })
	// The leaves come first, and each inner node follows its children. Both kinds are in order of weight.
	var weights, parents, depths [128]int
	leaves := len(c.letters)
	for i, l := range c.letters {
		weights[i] = l.count
	}
	root, leaf, inner := 2*leaves-2, 0, leaves
	for node := leaves; node <= root; node++ {
		for range 2 {
			lightest := &inner
			if leaf < leaves && (inner == node || weights[leaf] <= weights[inner]) {
				lightest = &leaf
			}
			weights[node], parents[*lightest] = weights[node]+weights[*lightest], node
			*lightest++
		}
	}
	for node := root - 1; node >= 0; node-- {
		depths[node] = depths[parents[node]] + 1
	}
	for i := range c.letters {
		c.letters[i].width = uint8(depths[i])
	}
	return slices.Max(depths[:]) <= maxCodeBits
}

// appendTree gives the letters their codes, and appends each symbol's weight in four bits. A reader derives the codes
// from the weights, and the last weight from the others.
func (c *textCoder) appendTree(out []byte) []byte {
	slices.SortFunc(c.letters, func(a, b letter) int {
		return cmp.Or(cmp.Compare(b.width, a.width), cmp.Compare(a.symbol, b.symbol))
	})
	var weights [0x80]uint8
	var next uint32
	widest, last := c.letters[0].width, uint8(0)
	for i := range c.letters {
		l := &c.letters[i]
		l.code, next = next>>(widest-l.width), next+1<<(widest-l.width)
		weights[l.symbol], last = widest+1-l.width, max(last, l.symbol)
	}
	weights[last] = 0
	out = append(out, 127+last)
	for i := uint8(0); i < last; i += 2 {
		out = append(out, weights[i]<<4|weights[i+1])
	}
	return out
}

func (c *textCoder) setPairs(entry func(first, second letter) uint32) {
	for _, second := range c.letters {
		for _, first := range c.letters {
			c.pairs[uint16(second.symbol)<<8|uint16(first.symbol)] = entry(first, second)
		}
	}
}

// appendStream codes from the last literal to the first, since a reader goes backwards. It returns false at a literal
// that the sample missed.
func (c *textCoder) appendStream(out, literals []byte) (_ []byte, ok bool) {
	at := len(out)
	out = slices.Grow(out, len(literals)+8)[:at+len(literals)+8]
	pairs, word, used := c.pairs, uint64(0), uint32(0)
	for ; len(literals) >= 8; literals = literals[:len(literals)-8] {
		eight := (*[8]byte)(literals[len(literals)-8:])
		word, used = putPair(word, used, pairs[binary.LittleEndian.Uint16(eight[6:])])
		word, used = putPair(word, used, pairs[binary.LittleEndian.Uint16(eight[4:])])
		word, used = putPair(word, used, pairs[binary.LittleEndian.Uint16(eight[2:])])
		word, used = putPair(word, used, pairs[binary.LittleEndian.Uint16(eight[:])])
		if used&(4*knownPair) == 0 {
			return out, false
		}
		binary.LittleEndian.PutUint64(out[at:at+8], word)
		at, word, used = at+int(used&63)/8, word>>(used&56), used%8
	}
	rest := pending{word, uint64(used)}
	for _, symbol := range slices.Backward(literals) {
		i := slices.IndexFunc(c.letters, func(l letter) bool { return l.symbol == symbol })
		if i < 0 {
			return out, false
		}
		rest = rest.put(c.letters[i].code, c.letters[i].width)
	}
	return rest.put(1, 1).finish(out[:at]), true
}

// putPair adds the whole entry to used, which so counts the bits in its low byte and the known pairs above that.
func putPair(word uint64, used, entry uint32) (uint64, uint32) {
	return word | uint64(entry>>16)<<(used&63), used + entry
}
