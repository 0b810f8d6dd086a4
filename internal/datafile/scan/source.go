package scan

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/icefence/icefence/internal/record/column"
)

// aheadBytes is how much of a column's values is copied for one batch, unless one row has more.
const aheadBytes = 256 << 10

var errRowCount = errors.New("it does not have the number of rows that its row group says")

// source reads one column of a file, a row group at a time. It keeps the file's levels, and does not map them to the
// projection's.
type source struct {
	index  int
	path   string
	values values
	// shape holds the column's levels, which a leaf needs in order to find where rows start.
	shape column.Node

	chunk  file.ColumnChunkReader
	decode decoder
	window window
	ended  bool
	// With dropped, position is that of the next row to decode, and end that of the next row group. dropping is set if
	// the last decoded row is dropped.
	dropped       Dropped
	position, end int64
	dropping      bool
	// ahead has the entries that are converted but in no batch yet. Its last row may be incomplete.
	ahead column.Leaf
	batch column.Leaf
}

func newSource(index int, stored *schema.Column, values values) *source {
	if values.nums == nil && values.bytes == nil {
		// A leaf finds its rows by counting values, so each dropped value needs a placeholder.
		values.nums = sameNums
		values.bytes = func(to *column.Leaf, _ []byte) error { return sameNums(to, []int64{0}) }
	}
	return &source{
		index: index, path: stored.Path(), values: values,
		shape: column.Node{Def: stored.MaxDefinitionLevel(), Rep: stored.MaxRepetitionLevel(), InBytes: values.inBytes},
	}
}

func (s *source) open(group *file.RowGroupReader, windowSize int64) (err error) {
	if s.chunk, err = group.Column(s.index); err != nil {
		return s.explain(err)
	}
	s.decode, s.ended = newDecoder(s.chunk, windowSize), false
	return nil
}

// finish checks that the column ends with its row group.
func (s *source) finish() error {
	if err := s.advance(); err != nil {
		return s.explain(err)
	}
	if s.ahead.Rows() > 0 || s.dropped != nil && s.position != s.end {
		return s.explain(errRowCount)
	}
	err := s.chunk.Close()
	s.chunk, s.decode, s.window = nil, nil, window{}
	return s.explain(err)
}

func (s *source) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("its column %.200q: %w", s.path, err)
}

func (s *source) complete() int {
	if s.shape.Rep == 0 || s.ended {
		return s.ahead.Rows()
	}
	return max(s.ahead.Rows()-1, 0)
}

// prepare reads ahead, and returns how many of the wanted rows are ready. That is at least one.
func (s *source) prepare(wanted int) (int, error) {
	for !s.ended && s.complete() < wanted && (s.complete() == 0 || len(s.ahead.Data) < aheadBytes) {
		if err := s.advance(); err != nil {
			return 0, s.explain(err)
		}
	}
	if s.complete() == 0 {
		return 0, s.explain(errRowCount)
	}
	return min(s.complete(), wanted), nil
}

// advance converts at least one more entry, unless the column has ended.
func (s *source) advance() (err error) {
	w := &s.window
	for len(w.defs) == 0 && !s.ended {
		if *w, err = s.decode(); err != nil {
			return err
		}
		s.ended = len(w.defs) == 0
		if s.dropped != nil {
			s.dropRows()
		}
	}
	if len(w.reps) > 0 && len(s.ahead.Reps) == 0 && w.reps[0] != 0 {
		return errDamaged
	}
	entries := len(w.defs)
	if len(w.nums) > 0 {
		err, w.nums = s.values.nums(&s.ahead, w.nums), nil
	}
	for i := 0; len(w.bytes) > 0 && err == nil; i++ {
		if w.defs[i] == s.shape.Def {
			err, w.bytes = s.values.bytes(&s.ahead, w.bytes[0]), w.bytes[1:]
			if len(s.ahead.Data) >= aheadBytes {
				entries = i + 1
				break
			}
		}
	}
	repeated := min(entries, len(w.reps))
	s.ahead.AppendLevels(w.defs[:entries], w.reps[:repeated])
	w.defs, w.reps = w.defs[entries:], w.reps[repeated:]
	return err
}

// take moves the next rows into batch.
func (s *source) take(rows int) { s.batch = s.ahead.Take(&s.shape, rows) }
