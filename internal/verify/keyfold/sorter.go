package keyfold

import (
	"bytes"
	"cmp"
	"container/heap"
	"context"
	"slices"
	"sync"

	"github.com/icefence/icefence/internal/spill"
)

const (
	// chunkBytes is how much of a run is in memory while the run is read, and fanIn is how many runs are read at once.
	chunkBytes = 32 << 10
	fanIn      = 128
	// placeBytes is the memory that an entry takes besides its encoding.
	placeBytes = 8
)

// Sorter sorts entries by key. Several goroutines may add entries at once.
type Sorter struct {
	// Memory is how many bytes of entries are sorted at a time. It must be below 2 GiB.
	Memory int64

	mu   sync.Mutex
	file spill.File
	// pending holds encoded entries, and places says where each begins and ends.
	pending []byte
	places  [][2]uint32
	runs    []run
}

// run is a sorted sequence of encodings, each after its length. No encoding spans two chunks.
type run []spill.Chunk

// Add copies an entry.
func (s *Sorter) Add(e *Entry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	from := len(s.pending)
	s.pending = e.Append(s.pending)
	s.places = append(s.places, [2]uint32{uint32(from), uint32(len(s.pending))})
	if int64(len(s.pending)+placeBytes*len(s.places)) < s.Memory {
		return nil
	}
	return s.flush()
}

// Close frees the temporary file.
func (s *Sorter) Close() { s.file.Close() }

func (s *Sorter) flush() error {
	at := func(place [2]uint32) []byte { return s.pending[place[0]:place[1]] }
	slices.SortFunc(s.places, func(a, b [2]uint32) int { return bytes.Compare(at(a), at(b)) })
	w := runWriter{file: &s.file}
	for _, place := range s.places {
		w.add(at(place))
	}
	w.flush()
	s.runs, s.pending, s.places = append(s.runs, w.run), s.pending[:0], s.places[:0]
	return w.err
}

// finish leaves all entries in at most fanIn runs.
func (s *Sorter) finish(ctx context.Context) error {
	err := s.flush()
	s.pending, s.places = nil, nil
	for err == nil && len(s.runs) > fanIn {
		n := min(fanIn, len(s.runs)-fanIn+1)
		from, w := s.merge(s.runs[:n]), runWriter{file: &s.file}
		for ; from.head() != nil && w.err == nil; from.advance() {
			w.add(from.head())
		}
		w.flush()
		s.runs, err = append(s.runs[n:], w.run), cmp.Or(from.err, w.err, ctx.Err())
	}
	return err
}

type runWriter struct {
	file  *spill.File
	chunk []byte
	run   run
	err   error
}

func (w *runWriter) add(encoding []byte) {
	w.chunk = appendSized(w.chunk, encoding)
	if len(w.chunk) >= chunkBytes {
		w.flush()
	}
}

func (w *runWriter) flush() {
	if len(w.chunk) > 0 && w.err == nil {
		var written spill.Chunk
		written, w.err = w.file.Append(w.chunk)
		w.run = append(w.run, written)
	}
	w.chunk = w.chunk[:0]
}

// merger reads several runs as one.
type merger struct {
	file *spill.File
	// readers is a heap of the runs that have not ended.
	readers []*runReader
	// err is set if the encodings ended early.
	err error
}

type runReader struct {
	unread            run
	chunk, head, rest []byte
}

func (s *Sorter) merge(runs []run) *merger {
	m := &merger{file: &s.file}
	for _, unread := range runs {
		r := &runReader{unread: unread}
		if m.next(r) {
			heap.Push(m, r)
		}
	}
	return m
}

// head returns the lowest encoding, or nil at the end. It is valid until the next advance.
func (m *merger) head() []byte {
	if len(m.readers) == 0 || m.err != nil {
		return nil
	}
	return m.readers[0].head
}

func (m *merger) advance() {
	if m.next(m.readers[0]) {
		heap.Fix(m, 0)
	} else {
		heap.Pop(m)
	}
}

// next moves a reader to its next encoding, and reports whether there is one.
func (m *merger) next(r *runReader) bool {
	if len(r.rest) == 0 {
		if len(r.unread) == 0 {
			return false
		}
		chunk, err := m.file.Read(r.unread[0], r.chunk)
		if err != nil {
			m.err = err
			return false
		}
		r.unread, r.chunk, r.rest = r.unread[1:], chunk, chunk
	}
	r.head, r.rest = cutSized(r.rest)
	return true
}

func (m *merger) Len() int           { return len(m.readers) }
func (m *merger) Less(i, j int) bool { return bytes.Compare(m.readers[i].head, m.readers[j].head) < 0 }
func (m *merger) Swap(i, j int)      { m.readers[i], m.readers[j] = m.readers[j], m.readers[i] }
func (m *merger) Push(r any)         { m.readers = append(m.readers, r.(*runReader)) }

func (m *merger) Pop() any {
	last := m.readers[len(m.readers)-1]
	m.readers = m.readers[:len(m.readers)-1]
	return last
}
