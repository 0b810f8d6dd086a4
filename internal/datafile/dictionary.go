package datafile

import (
	"math"
	"math/bits"

	pq "github.com/apache/arrow-go/v18/parquet"

	"github.com/icefence/icefence/internal/record/column"
)

const (
	// batchValues is how many values are looked up between two checks on whether the dictionary still pays.
	batchValues = 256
	// cachedValues is how many values of a dictionary are likely to stay in the CPU's cache.
	cachedValues = 4 << 10
)

// dictionary numbers the distinct values of one column chunk, in the order in which they first occur.
type dictionary struct {
	// values holds the distinct values, without levels. seen counts all values of the chunk so far.
	values column.Leaf
	seen   int
	// pool is the most distinct values that the data may have for a dictionary to still save space.
	pool float64
	// slots and entries are hash tables with linear probing, whose length is a power of two. Numbers use slots, which
	// hold an index plus one, or 0 if they are free. Byte values use entries.
	slots   []uint32
	entries []entry
}

// indexer looks values up in a dictionary. It keeps only scratch memory from one dictionary to the next.
type indexer struct {
	*dictionary
	indices []uint32
	keys    [batchValues]uint64
	offsets [2 * batchValues]uint32
	touched uint64
}

// index sets d.indices to the indices of the leaves' values. It reports whether a dictionary of at most limit bytes
// still saves space, given that the chunk may get growth times as many values. If the dictionary does not save space,
// index removes the values that this call added.
func (d *indexer) index(physical pq.Type, leaves []column.Leaf, growth float64, limit int) bool {
	had, total, size := d.values, 0, 0
	for i := range leaves {
		total, size = total+leaves[i].Values(), size+plainSize(physical, &leaves[i])
	}
	first, end := d.seen == 0, d.seen+total
	if first && (physical == pq.Types.Boolean || total == 0) {
		return false
	}
	pool := float64(end)
	if first {
		pool *= max(1, min(growth, float64(limit)/float64(size)*numberPenalty(physical)))
	}
	d.indices, d.pool = d.indices[:0], max(d.pool, pool/numberPenalty(physical))
	for i := range leaves {
		for rest := leaves[i]; rest.Values() > 0; {
			n, fits := min(rest.Values(), batchValues), true
			if len(rest.Lens) > 0 {
				rest.Data, fits = d.addBytes(take(&rest.Lens, n), rest.Data, limit)
			} else {
				d.addNums(take(&rest.Nums, n))
			}
			d.seen += n
			if !fits || plainSize(physical, &d.values) > limit ||
				!d.repeatsEnough(first && growth <= 1 && d.seen == end) {
				v := &d.values
				v.Nums, v.Data, v.Lens = v.Nums[:len(had.Nums)], v.Data[:len(had.Data)], v.Lens[:len(had.Lens)]
				return false
			}
		}
	}
	return true
}

// numberPenalty is the factor by which a value of this type must occur more often than a string before a dictionary
// index saves space.
func numberPenalty(physical pq.Type) float64 {
	if physical == pq.Types.ByteArray || physical == pq.Types.FixedLenByteArray {
		return 1
	}
	return 4
}

// repeatsEnough reports whether values have repeated at least as often as random draws from d.pool distinct values
// would. Before the last value it allows a margin for chance.
func (d *dictionary) repeatsEnough(last bool) bool {
	seen := float64(d.seen)
	expected := seen + d.pool*math.Expm1(-seen/d.pool)
	if !last {
		expected -= 4 * math.Sqrt(max(expected, 0))
	}
	return seen-float64(d.values.Values()) >= expected
}

func (d *dictionary) reset() {
	d.values.Reset()
	d.seen, d.pool, d.slots, d.entries = 0, 0, d.slots[:0], d.entries[:0]
}

// width is the number of bits in an index. Some readers fail on 0.
func (d *dictionary) width() int { return max(bits.Len(uint(d.values.Values()-1)), 1) }

func (d *dictionary) size() int64 {
	return d.values.Size() + int64(4*cap(d.slots)+16*cap(d.entries))
}

// take cuts the first n items off a slice.
func take[T any](from *[]T, n int) []T {
	first := (*from)[:n]
	*from = (*from)[n:]
	return first
}
