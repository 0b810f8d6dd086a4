// Package output turns a worker's records into durable data files. It resolves the pipeline's needs from the catalog,
// holds rows within the memory budget, and writes them to each table's store.
//
// [Writer.Take] decodes batches on all cores, and returns when every core has stopped. So between two calls the Writer
// holds exactly the records that it reported as taken, and a flush can cut there. Catalog calls, encoding and uploads
// run in the background.
package output

import (
	"maps"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/record/formats"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/worker/sink"
)

const (
	// maxUploads bounds the files that are written and closed in one go, which mostly wait for their store.
	maxUploads = 32
	// maxRoundFiles bounds the files of one flush. Each file takes some memory until the flush, and an entry in a list
	// of bounded size.
	maxRoundFiles = 16 << 10
	// forgetAfter is how long a table's description is kept once it has expired. Any record for the table renews the
	// description.
	forgetAfter = 6 * time.Hour
)

// Writer is the [sink.Writer] of tables.
type Writer struct {
	*sink.Background
	// InlineBytes is the most that a flush's summaries spend on listing files. It must not change during a flush.
	InlineBytes int64

	cfg     *spec.Deployment
	log     zerolog.Logger
	now     func() time.Time
	catalog *catalog
	topics  map[string]*topic
	// formats is by pipeline name.
	formats map[string]*formats.Formats
	// spillDir is empty for the system's folder of temporary files. After a spill fails, no further spill is tried
	// until spillAt.
	spillDir string
	spillAt  time.Time
	unbindAt time.Time

	// The fields below are shared with other goroutines.
	cores int
	meter budget.Meter
	// stages is the part of the meter's fixed bytes that the decoders' stages take.
	// inGroups is the part that open row groups take.
	stages, inGroups atomic.Int64
	// files counts the files that flushing now would yield. openFiles counts those kept open for more row groups.
	files, openFiles atomic.Int64
	// stalls counts the calls to stores that are overdue.
	stalls            atomic.Int64
	encoders, uploads chan struct{}
	reloads           *semaphore.Weighted
}

// New reads the pipelines' schema files, so that a fault in a file shows before any record is read.
func New(cfg *spec.Deployment, tables dest.Tables, log zerolog.Logger) (*Writer, error) {
	opened, err := formats.OpenAll(cfg.Pipelines, false)
	if err != nil {
		return nil, err
	}
	w := &Writer{
		Background: sink.NewBackground(), cfg: cfg, log: log, now: time.Now, topics: map[string]*topic{},
		InlineBytes: fileset.InlineListBytes, formats: opened, meter: budget.Meter{Limit: budget.Rows(cfg.Memory)},
		reloads: semaphore.NewWeighted(budget.Reload(cfg.Memory)), uploads: make(chan struct{}, maxUploads),
	}
	w.useCores(runtime.GOMAXPROCS(0))
	w.catalog = newCatalog(w, tables)
	return w, nil
}

// Meter lets other work in the process share the rows' memory, and see whether any rows are being encoded.
func (w *Writer) Meter() *budget.Meter { return &w.meter }

func (w *Writer) useCores(cores int) { w.cores, w.encoders = cores, make(chan struct{}, cores) }

// Close discards every topic, and gives background work a bounded time to remove its files.
func (w *Writer) Close() {
	for name := range w.topics {
		w.Discard(name)
	}
	w.Stop()
}

func (w *Writer) topic(name string) *topic {
	if w.topics[name] == nil {
		w.topics[name] = newTopic(w, name)
	}
	return w.topics[name]
}

// StartAt implements [sink.Writer].
func (w *Writer) StartAt(topic string, partition int32, ledgers map[string]int64) {
	w.topic(topic).ledgers[partition] = maps.Clone(ledgers)
}

// Full says that no more records should be fetched until [Writer.Changed]: memory is short, or the encoders are behind.
func (w *Writer) Full() bool {
	w.freeMemory()
	return w.meter.Tight() || w.meter.Leaving.Load()-w.meter.Stuck.Load() > int64(w.cores)*behindBytes+usualStepBytes
}

// StartFlush implements [sink.Writer].
func (w *Writer) StartFlush(topic string, done func(sink.Flushed, error)) { w.topic(topic).flush(done) }

// Discard implements [sink.Writer]. It also forgets the descriptions of the topic's tables, since a table may have been
// replaced.
func (w *Writer) Discard(topic string) {
	if t := w.topics[topic]; t != nil {
		t.Fail(sink.ErrDiscarded)
		t.flush(func(sink.Flushed, error) {})
		delete(w.topics, topic)
	}
	for _, table := range w.cfg.TablesOf(topic) {
		delete(w.catalog.known, table)
	}
	namesTables := func(p spec.Pipeline) bool { return len(p.TemplateFor(topic).Fields) > 0 }
	if slices.ContainsFunc(w.cfg.PipelinesOf(topic), namesTables) {
		feeds := w.cfg.FeedsOf(topic)
		maps.DeleteFunc(w.catalog.known, func(table string, _ *description) bool { return feeds(table) })
	}
}

// Refresh makes the table's next record wait for a new description.
func (w *Writer) Refresh(name string) {
	w.catalog.expire(name)
	for _, t := range w.topics {
		if t.tables[name] != nil {
			t.refreshedAt = time.Time{}
		}
	}
}

// Held implements [sink.Writer].
func (w *Writer) Held(topic string) (buffered, written int64) {
	if t := w.topics[topic]; t != nil {
		return t.pending.Buffered.Load(), t.pending.Written.Load()
	}
	return 0, 0
}

// Crowded implements [sink.Writer]. It counts the files of all topics, since their descriptions share the memory.
func (w *Writer) Crowded(string) bool { return w.files.Load() > maxRoundFiles }

// ForgetIdle drops the settings, decoders and descriptions of tables that no record has needed for a long time.
// Tables that are named by records would otherwise add up for as long as the worker runs.
func (w *Writer) ForgetIdle() {
	idle := func(d *description) bool { return w.now().Sub(d.expires) > forgetAfter }
	for name, t := range w.topics {
		t.forgetTables(idle)
		// A topic with nothing new is not flushed.
		if buffered, written := w.Held(name); buffered+written == 0 {
			t.freeIdleDecoders()
		}
	}
	maps.DeleteFunc(w.catalog.known, func(_ string, d *description) bool { return idle(d) })
}
