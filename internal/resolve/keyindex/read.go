package keyindex

import (
	"bytes"
	"os"
	"slices"
)

// cursors reads several runs.
type cursors struct {
	// open leaves out the cursors that have ended.
	open   []*cursor
	files  []*os.File
	topics []string
	entry  Entry
}

// openRuns must be called while the runs cannot be removed. Once they are open, their removal does no harm.
func (x *Index) openRuns(runs []*run, topics []string) (cursors, error) {
	all := cursors{topics: topics}
	for _, r := range runs {
		file, err := x.dir.Open(r.name())
		if err != nil {
			all.Close()
			return cursors{}, x.dir.explain(err)
		}
		all.files = append(all.files, file)
		c, err := newCursor(r, file)
		if err != nil {
			all.Close()
			return cursors{}, err
		}
		if c.head != nil {
			all.open = append(all.open, c)
		}
	}
	return all, nil
}

// Close closes the runs' files.
func (c *cursors) Close() {
	for _, file := range c.files {
		_ = file.Close() // It was only read.
	}
}

// Lookup finds the entries of keys, which must be asked for in ascending order of their hashes. It may also find
// entries of files that the index has forgotten.
type Lookup struct {
	cursors
	index *Index
	asked int64
}

// Lookup reads the index as it is now.
func (x *Index) Lookup() (*Lookup, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	all, err := x.openRuns(x.state.Runs, x.state.Topics)
	return &Lookup{cursors: all, index: x}, err
}

// Close ends the lookup.
func (l *Lookup) Close() {
	l.cursors.Close()
	l.index.mu.Lock()
	defer l.index.mu.Unlock()
	l.index.lookups = l.asked
}

// Find visits a key's entries in no set order. An entry and its bytes are valid only during its visit.
func (l *Lookup) Find(hash Hash, visit func(*Entry) error) (err error) {
	l.asked++
	for _, c := range l.open {
		if c.head != nil && c.hash.High < hash.High {
			err = c.skipTo(hash.High)
		}
		for err == nil && c.head != nil && !hash.Less(c.hash) {
			if c.hash == hash {
				if err := l.entry.decode(c.head, l.topics); err != nil {
					return err
				}
				if err := visit(&l.entry); err != nil {
					return err
				}
			}
			err = c.next()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Following returns the least hash above those that have been asked for, or false if there is none.
func (l *Lookup) Following() (least Hash, found bool) {
	for _, c := range l.open {
		if c.head != nil && (!found || c.hash.Less(least)) {
			least, found = c.hash, true
		}
	}
	return least, found
}

// Stream reads the entries of several runs in order. Its open cursors are a heap.
type Stream struct {
	cursors
	started bool
}

func newStream(all cursors) *Stream {
	slices.SortFunc(all.open, func(a, b *cursor) int { return bytes.Compare(a.head, b.head) })
	return &Stream{cursors: all}
}

// Next returns nil at the end. An entry and its bytes are valid until the next call.
func (s *Stream) Next() (*Entry, error) {
	encoded, err := s.nextEncoded()
	if encoded == nil {
		return nil, err
	}
	return &s.entry, s.entry.decode(encoded, s.topics)
}

func (s *Stream) nextEncoded() ([]byte, error) {
	if s.started && len(s.open) > 0 {
		if err := s.open[0].next(); err != nil {
			return nil, err
		}
		if last := len(s.open) - 1; s.open[0].head == nil {
			s.open[0], s.open = s.open[last], s.open[:last]
		}
		siftDown(s.open)
	}
	s.started = true
	if len(s.open) == 0 {
		return nil, nil
	}
	return s.open[0].head, nil
}

// siftDown restores a heap whose first cursor has moved on.
// It is called for each entry, so it avoids the indirect calls of container/heap.
func siftDown(heap []*cursor) {
	for at, child := 0, 1; child < len(heap); at, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(heap[at]) {
			return
		}
		heap[at], heap[child] = heap[child], heap[at]
	}
}

func (c *cursor) before(other *cursor) bool {
	if c.hash.High != other.hash.High {
		return c.hash.High < other.hash.High
	}
	return bytes.Compare(c.head, other.head) < 0
}
