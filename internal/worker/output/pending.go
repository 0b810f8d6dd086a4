package output

import (
	"math"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/spill"
	"github.com/icefence/icefence/internal/worker/sink"
)

// flushedFiles is stored in pending.files at the flush. It keeps that count negative, so later files no longer add to
// the Writer's count.
const flushedFiles = math.MinInt64

// pending holds everything that a topic takes between two flushes.
type pending struct {
	sink.Pending
	topic *topic
	spill spill.File
	files atomic.Int64
	// tables is set by the flush, and sorted by name.
	tables []*tableFiles
}

func newPending(t *topic) *pending {
	return &pending{topic: t, spill: spill.File{Dir: t.writer.spillDir}}
}

// tableFiles is one table's files between two flushes.
type tableFiles struct {
	*fileset.Set
	pending *pending
	// streams counts the streams that have been started.
	streams int
	// ownSlot is the upload slot that [tableFiles.awaitUpload] falls back on.
	ownSlot chan struct{}
}

func newTableFiles(t *table) *tableFiles {
	w := t.topic.writer
	options := fileset.Options{Group: w.cfg.Group, Now: w.now, Meter: &w.meter, Around: t.topic.uploads.watch}
	files := fileset.New(&t.described.Table, options)
	files.Summary.DeadLetters, files.Summary.Key = t.deadLetters, t.key
	return &tableFiles{Set: files, pending: t.topic.pending, ownSlot: make(chan struct{}, 1)}
}

// setStarts tells the coordinator below which offsets records were skipped for the table.
func (f *tableFiles) setStarts(ledgers map[int32]map[string]int64) {
	for partition, tables := range ledgers {
		if start, ok := tables[f.Summary.Table]; ok {
			if f.Summary.Starts == nil {
				f.Summary.Starts = control.Offsets{}
			}
			f.Summary.Starts[partition] = start
		}
	}
}

func (p *pending) addFile() {
	if p.files.Add(1) > 0 {
		p.topic.writer.files.Add(1)
	}
}

// finish ends the buffers, and writes their rows in the background.
func (p *pending) finish(buffers []*partitionBuffer) {
	var unattended []*stream
	for _, buffer := range buffers {
		if s := buffer.end(); s != nil {
			unattended = append(unattended, s)
		}
	}
	// A goroutine writes one file after another, since a new one would have to grow its stack again.
	var next atomic.Int64
	for range min(len(unattended), maxUploads) {
		p.Writing.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(unattended)); i = next.Add(1) - 1 {
				s := unattended[i]
				unattended[i] = nil
				slot := s.files.awaitUpload()
				s.write()
				<-slot
			}
		})
	}
}

// summarise frees the resources used to write the files, and returns the files' descriptions.
func (p *pending) summarise() (summaries []control.TableFiles) {
	p.spill.Close()
	p.topic.Attempt(p.storeLists)
	for _, files := range p.tables {
		files.Close()
		summaries = append(summaries, files.Summary)
	}
	return summaries
}

// storeLists moves all lists of files to the stores, if together they are too long for a report.
func (p *pending) storeLists() error {
	var bytes int64
	for _, files := range p.tables {
		bytes += files.ListBytes()
	}
	if bytes <= p.topic.writer.InlineBytes {
		return nil
	}
	var lists errgroup.Group
	lists.SetLimit(maxUploads)
	for _, files := range p.tables {
		lists.Go(func() error { return files.FinishList(p.topic.Context) })
	}
	return lists.Wait()
}

func (p *pending) removeFiles() {
	for _, files := range p.tables {
		if err := files.Remove(); err != nil {
			p.topic.Log.Warn().Err(err).Str("table", files.Summary.Table).
				Msg("cannot remove files that were never reported; no table will name them")
		}
	}
}
