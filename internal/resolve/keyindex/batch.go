package keyindex

import (
	"context"
	"sync"
)

// handOverBytes is how many bytes of entries a [FileWriter] gathers before it takes the batch's lock.
const handOverBytes = 32 << 10

// Batch sorts the entries of some files through runs of its own, which then join the index or are removed. Goroutines
// may write different files side by side.
type Batch struct {
	index *Index
	ctx   context.Context

	mu     sync.Mutex
	sorter sorter
	// buffered counts the sorter's entries by file.
	buffered map[uint32]int64
	runs     []*run
	files    map[string]uint32
}

// NewBatch returns a batch that sorts in the given memory, or in less if it expects few entries. It must be closed.
func (x *Index) NewBatch(ctx context.Context, memory, expected int64) *Batch {
	return &Batch{
		index: x, ctx: ctx, sorter: newSorter(memory, expected),
		buffered: map[uint32]int64{}, files: map[string]uint32{},
	}
}

// FileWriter takes the entries of one file.
type FileWriter struct {
	// Number is the file's number. No other file of the index has had it.
	Number uint32

	batch   *Batch
	entries []byte
	count   int
	// topic is the last entry's topic, and topicNumber its number.
	topic       string
	topicNumber int
}

// NewFile begins a file.
func (b *Batch) NewFile() *FileWriter { return &FileWriter{batch: b, Number: b.index.newNumber()} }

// Add copies an entry, and sets its File.
func (w *FileWriter) Add(e *Entry) error {
	if e.Topic != w.topic {
		w.topic, w.topicNumber = e.Topic, w.batch.index.topicNumber(e.Topic)
	}
	e.File = w.Number
	w.entries = appendEntry(w.entries, e, w.topicNumber)
	w.count++
	if len(w.entries) < handOverBytes {
		return nil
	}
	return w.handOver()
}

func (w *FileWriter) handOver() error {
	b := w.batch
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.sorter.hasRoom(w.count, len(w.entries)) {
		if err := b.spill(); err != nil {
			return err
		}
	}
	b.sorter.add(w.entries)
	b.buffered[w.Number] += int64(w.count)
	w.entries, w.count = w.entries[:0], 0
	return nil
}

// Finish says that every row of the file has been added. Once the batch is committed, the index knows the file by id.
// With an empty id, the entries serve only [Batch.Sorted].
func (w *FileWriter) Finish(id string) error {
	if err := w.handOver(); err != nil || id == "" {
		return err
	}
	w.batch.mu.Lock()
	defer w.batch.mu.Unlock()
	w.batch.files[id] = w.Number
	return nil
}

// spill turns the sorter's entries into a run.
func (b *Batch) spill() error {
	if len(b.sorter.keys) == 0 {
		return nil
	}
	r, err := b.index.writeRun(b.buffered, b.sorter.drain)
	if err == nil {
		b.runs, b.buffered = append(b.runs, r), map[uint32]int64{}
	}
	return err
}

// Sorted returns the batch's entries in order. No file may be written afterwards.
func (b *Batch) Sorted() (*Stream, error) {
	if err := b.spill(); err != nil {
		return nil, err
	}
	b.sorter = sorter{}
	for len(b.runs) > maxMergeRuns {
		inputs := b.runs[:min(len(b.runs)-maxMergeRuns+1, maxMergeRuns)]
		merged, err := b.index.merge(b.ctx, inputs, nil)
		if err != nil {
			return nil, err
		}
		b.index.remove(inputs)
		b.runs = append(b.runs[len(inputs):], merged)
	}
	all, err := b.index.openRuns(b.runs, b.index.topics())
	return newStream(all), err
}

// Commit adds the finished files to the index. No file may be written afterwards.
func (b *Batch) Commit() error {
	if err := b.spill(); err != nil {
		return err
	}
	runs := b.runs
	b.runs, b.sorter = nil, sorter{}
	return b.index.add(runs, b.files)
}

// Close removes the batch's runs, unless it was committed.
func (b *Batch) Close() { b.index.remove(b.runs) }
