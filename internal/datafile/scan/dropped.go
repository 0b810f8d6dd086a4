package scan

import (
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// Dropped has a bit for each row of a file, which is set if the row is left out. Every column looks at every row, and a
// roaring bitmap is too slow for that. Rows beyond its end are kept, so a nil Dropped keeps all.
type Dropped []uint64

// DroppedOf returns the positions that lie in a file of some rows. positions may be nil.
func DroppedOf(positions *roaring64.Bitmap, rows int64) Dropped {
	if positions == nil || positions.IsEmpty() {
		return nil
	}
	dropped, some, all := make(Dropped, (max(rows, 0)+63)/64), make([]uint64, windowEntries), positions.ManyIterator()
	for count := all.NextMany(some); count > 0; count = all.NextMany(some) {
		for _, position := range some[:count] {
			if int64(position) >= 0 && int64(position) < rows {
				dropped[position/64] |= 1 << (position % 64)
			}
		}
	}
	return dropped
}

func (d Dropped) has(position int64) bool {
	return position>>6 < int64(len(d)) && d[position>>6]>>(position&63)&1 != 0
}

// NextKept returns the first position from some position on that is not dropped.
func (d Dropped) NextKept(from int64) int64 { return d.keptBefore(from, 64*int64(len(d))) }

// keptBefore is NextKept, except that it may stop at any position from end on.
func (d Dropped) keptBefore(from, end int64) int64 {
	for ; from < end && from>>6 < int64(len(d)); from = (from | 63) + 1 {
		if kept := ^d[from>>6] >> (from & 63); kept != 0 {
			return from + int64(bits.TrailingZeros64(kept))
		}
	}
	return from
}

// countKept counts the positions from start to before end that are not dropped.
func (d Dropped) countKept(start, end int64) int64 {
	kept := end - start
	for at := start; at < end && at>>6 < int64(len(d)); at = (at | 63) + 1 {
		kept -= int64(bits.OnesCount64(d[at>>6] >> (at & 63) << max(64-(end-at), 0)))
	}
	return kept
}

// dropRows removes the entries of dropped rows from the window that was just decoded, before any value is copied.
func (s *source) dropRows() {
	if w := &s.window; len(w.nums) > 0 {
		w.nums = keptEntries(s, w.nums)
	} else {
		w.bytes = keptEntries(s, w.bytes)
	}
}

// keptEntries moves the kept levels and values to the front of their slices. It returns those values.
func keptEntries[T any](s *source, values []T) []T {
	w, entries, kept := &s.window, 0, 0
	if s.shape.Rep == 0 && len(values) == len(w.defs) {
		// Each entry is a row with a value, so all levels are equal, and only the kept rows need a look.
		start, end := s.position, s.position+int64(len(values))
		for at := s.dropped.keptBefore(start, end); at < end; at = s.dropped.keptBefore(at+1, end) {
			values[kept] = values[at-start]
			kept++
		}
		s.position, w.defs = end, w.defs[:kept]
		return values[:kept]
	}
	value := 0
	for i, def := range w.defs {
		if s.shape.Rep == 0 || w.reps[i] == 0 {
			s.dropping = s.dropped.has(s.position)
			s.position++
		}
		if !s.dropping {
			w.defs[entries] = def
			if s.shape.Rep > 0 {
				w.reps[entries] = w.reps[i]
			}
			entries++
		}
		if def == s.shape.Def {
			if !s.dropping {
				values[kept] = values[value]
				kept++
			}
			value++
		}
	}
	w.defs, w.reps = w.defs[:entries], w.reps[:min(entries, len(w.reps))]
	return values[:kept]
}
