package output

import (
	"sync"

	"github.com/icefence/icefence/internal/datafile"
)

const (
	// bytesPerOpenFile divides `memory` to give the number of files that may stay open between row groups.
	bytesPerOpenFile = 32 << 20
	// behindBytes is how many bytes of rows may wait for each of a stream's writers before it gets another writer.
	behindBytes = 48 << 20
)

// group holds all the rows of a row group, or the next part of them.
type group struct {
	format   *datafile.Format
	spilled  spilledRows
	segments []segment
	// size is the memory of the segments, and scratch is the extra memory needed to encode unusually large values.
	size, scratch int64
	// room is the memory that the row group may take if it stays open for more.
	room int64
}

// stream turns one table partition's row groups into files, in the background. It has one writer, and so one file at a
// time, unless large groups come faster than that writer encodes them.
type stream struct {
	files     *tableFiles
	described *description
	key       string
	// rank orders a table's files in the report.
	rank int
	// ofKeys says that the files are key files.
	ofKeys bool

	mu      sync.Mutex
	more    sync.Cond
	queue   []group
	ended   bool
	writers int
	// unwritten is the size of the groups that are queued or being written.
	unwritten int64
}

func newStream(t *table, key string) *stream {
	files := t.reportedFiles()
	files.streams++
	s := &stream{files: files, described: t.described, key: key, rank: files.streams, ofKeys: t.owner != nil}
	s.more.L = &s.mu
	return s
}

func (w *Writer) canOpenFile() bool {
	return w.openFiles.Load() < max(w.cfg.Memory/bytesPerOpenFile, 4)
}

func (s *stream) enqueue(g group) {
	if g.size > 0 || g.spilled.bytes > 0 {
		s.files.pending.topic.writer.Begin()
		s.queue, s.unwritten = append(s.queue, g), s.unwritten+g.size
	}
	s.more.Broadcast()
}

// add queues a group, and reports whether the stream has a writer.
func (s *stream) add(g group) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.enqueue(g)
	p := s.files.pending
	w := p.topic.writer
	behind := s.unwritten-g.size >= int64(s.writers)*behindBytes && s.writers < w.cores
	if (s.writers == 0 || behind) && w.canOpenFile() {
		s.writers++
		w.openFiles.Add(1)
		p.Writing.Go(func() {
			defer w.openFiles.Add(-1)
			s.write()
		})
	}
	return s.writers > 0
}

// end queues the last group, which may be empty, and reports whether the stream has a writer.
func (s *stream) end(g group) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.enqueue(g)
	return s.writers > 0
}

// next waits for a group. last says that none will follow it.
func (s *stream) next() (g group, last, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) == 0 && !s.ended {
		s.more.Wait()
	}
	if len(s.queue) == 0 {
		return group{}, false, false
	}
	g, s.queue[0] = s.queue[0], group{}
	s.queue = s.queue[1:]
	return g, s.ended && len(s.queue) == 0, true
}

// write works until the stream ends. Once the topic is broken, it only frees the groups.
func (s *stream) write() {
	p := s.files.pending
	w, out := p.topic.writer, &dataFile{stream: s}
	defer out.close()
	for g, last, ok := s.next(); ok; g, last, ok = s.next() {
		p.topic.Attempt(func() error { return out.add(g, last) })
		release(g.segments)
		s.mu.Lock()
		s.unwritten -= g.size
		s.mu.Unlock()
		p.Buffered.Add(-g.size)
		p.topic.uploads.add(-g.size - g.scratch)
		w.Done()
	}
	p.topic.Attempt(out.finish)
}
