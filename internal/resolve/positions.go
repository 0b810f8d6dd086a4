package resolve

import (
	"math/bits"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// positions gathers positions of one file in any order, which a roaring bitmap is slow at. It takes little more than a
// bit for each of the file's rows.
type positions struct {
	// few lists the positions until many, which has a bit for each row, would be as small.
	few, many []uint64
}

// add returns the memory that it took. The position must be below rows.
func (p *positions) add(position, rows int64) (grown int64) {
	if p.many != nil {
		p.many[position/64] |= 1 << (position % 64)
		return 0
	}
	p.few = append(p.few, uint64(position))
	if words := (rows + 63) / 64; int64(len(p.few)) >= words {
		p.many = make([]uint64, words)
		for _, position := range p.few {
			p.many[position/64] |= 1 << (position % 64)
		}
		p.few = nil
	}
	return 8
}

// take returns the positions, or nil if there are none, and empties p.
func (p *positions) take() *roaring64.Bitmap {
	const atOnce = 4096
	sorted, many := p.few, p.many
	if sorted == nil && many == nil {
		return nil
	}
	*p = positions{}
	slices.Sort(sorted)
	all := roaring64.New()
	for i, word := range many {
		for ; word != 0; word &= word - 1 {
			sorted = append(sorted, uint64(64*i+bits.TrailingZeros64(word)))
		}
		if len(sorted) >= atOnce {
			all.AddMany(sorted)
			sorted = sorted[:0]
		}
	}
	all.AddMany(sorted)
	return all
}
