package verify

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/spill"
)

const (
	// windowOffsets is how many consecutive offsets are sorted in memory at a time.
	windowOffsets = 1 << 14
	// maxPending is how many encoded bytes wait in memory before they go to the file.
	maxPending = 1 << 20
)

// rowSorter sorts rows by offset through a spill file of a few bytes a row. It groups rows by window of offsets, so
// every row is written once and read once. One goroutine adds rows and flushes; any number may then read.
type rowSorter struct {
	file    spill.File
	dirty   []*window
	pending int
}

// rowWindows holds one table's rows of one partition, by window number.
type rowWindows map[int64]*window

type window struct {
	chunks []spill.Chunk
	// pending holds three varints for each row: its offset in the window with a bit for a dead letter, the difference
	// from the previous timestamp, and the length of its entry, which follows.
	pending []byte
	lastMs  int64
}

func spillError(err error) error {
	return fmt.Errorf("cannot sort in a temporary file (TMPDIR chooses where): %w", err)
}

// add takes a row whose offset is not negative.
func (s *rowSorter) add(to rowWindows, r row) error {
	w := to[r.offset/windowOffsets]
	if w == nil {
		w = &window{}
		to[r.offset/windowOffsets] = w
	}
	before := len(w.pending)
	if before == 0 {
		s.dirty = append(s.dirty, w)
	}
	place := uint64(r.offset%windowOffsets) << 1
	if r.deadLetter {
		place |= 1
	}
	w.pending = binary.AppendVarint(binary.AppendUvarint(w.pending, place), r.timestampMs-w.lastMs)
	w.pending = append(binary.AppendUvarint(w.pending, uint64(len(r.entry))), r.entry...)
	w.lastMs = r.timestampMs
	s.pending += len(w.pending) - before
	if s.pending >= maxPending {
		return s.flush()
	}
	return nil
}

func (s *rowSorter) flush() error {
	for _, w := range s.dirty {
		chunk, err := s.file.Append(w.pending)
		if err != nil {
			return spillError(err)
		}
		w.chunks, w.pending = append(w.chunks, chunk), nil
	}
	s.dirty, s.pending = s.dirty[:0], 0
	return nil
}

// sortedRows returns one partition's rows by offset and then timestamp, a window at a time.
type sortedRows struct {
	file    *spill.File
	source  rowWindows
	windows []int64
	encoded []byte
	rows    []row
	// err is set if the rows ended early.
	err error
}

func (s *rowSorter) read(from rowWindows) *sortedRows {
	return &sortedRows{file: &s.file, source: from, windows: order.Keys(from)}
}

// next returns rows that are valid until the next call, or none at the end.
func (r *sortedRows) next() []row {
	if len(r.windows) == 0 || r.err != nil {
		return nil
	}
	index := r.windows[0]
	r.windows, r.rows = r.windows[1:], r.rows[:0]
	var ms int64
	for _, c := range r.source[index].chunks {
		var err error
		if r.encoded, err = r.file.Read(c, r.encoded); err != nil {
			r.err = spillError(err)
			return nil
		}
		for rest := r.encoded; len(rest) > 0; {
			place, n := binary.Uvarint(rest)
			step, m := binary.Varint(rest[n:])
			length, k := binary.Uvarint(rest[n+m:])
			rest, ms = rest[n+m+k:], ms+step
			r.rows = append(r.rows, row{
				offset: index*windowOffsets + int64(place>>1), timestampMs: ms, deadLetter: place&1 == 1,
				entry: string(rest[:length]),
			})
			rest = rest[length:]
		}
	}
	slices.SortFunc(r.rows, func(a, b row) int {
		if a.offset != b.offset {
			return cmp.Compare(a.offset, b.offset)
		}
		return cmp.Compare(a.timestampMs, b.timestampMs)
	})
	return r.rows
}
