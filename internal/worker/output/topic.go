package output

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/worker/sink"
)

// topic is what a Writer holds for one topic.
type topic struct {
	*sink.Topic
	writer  *Writer
	name    string
	ledgers map[int32]map[string]int64
	// formats makes the value and key formats of a decoder, by pipeline name.
	formats map[string]func() decode.Format
	pending *pending
	uploads uploadMonitor

	// awaited is the call that the topic's records wait for. refreshedAt is when the topic last began to wait for
	// refreshes.
	awaited     *call
	refreshedAt time.Time
	// passAt is when the current pass began. No description expires during a pass.
	passAt time.Time
	// hasNeed ends the pass for all decoders. needs counts the needs that were met since a record was last taken.
	hasNeed atomic.Bool
	needs   atomic.Int64

	// During a pass, mu guards the fields below and the tables' buffers.
	mu sync.Mutex
	// decoders is a stack of the idle decoders.
	decoders []*decoder
	tables   map[string]*table
	// filled has the tables that have rows for the next flush.
	filled []*table
}

func newTopic(w *Writer, name string) *topic {
	t := &topic{
		Topic: sink.NewTopic(w.Background, w.log, name, ""), writer: w, name: name, uploads: uploadMonitor{writer: w},
		ledgers: map[int32]map[string]int64{}, formats: map[string]func() decode.Format{},
		tables: map[string]*table{},
	}
	t.pending = newPending(t)
	return t
}

func (t *topic) isWaiting() bool {
	if t.awaited != nil && (t.awaited.collected || t.awaited.overdue()) {
		t.awaited = nil
	}
	return t.awaited != nil
}

func (t *topic) tableFor(stage *pipeline.Table) *table {
	t.mu.Lock()
	defer t.mu.Unlock()
	own := t.tables[stage.Name]
	if own == nil {
		own = &table{topic: t, name: stage.Name, deadLetters: stage.DeadLetters, buffers: map[string]*partitionBuffer{}}
		t.tables[own.name] = own
	}
	if !stage.KeyFile {
		return own
	}
	if own.keyFile == nil {
		own.keyFile = &table{topic: t, name: own.name, owner: own, buffers: map[string]*partitionBuffer{}}
	}
	return own.keyFile
}

// prepare readies the topic for a pass in which the given number of decoders may work at once.
func (t *topic) prepare(decoders int) {
	for len(t.decoders) < decoders {
		t.decoders = slices.Insert(t.decoders, 0, newDecoder(t))
	}
	t.passAt = t.writer.now()
}

// run gives some tasks to an idle decoder.
func (t *topic) run(turn []*task) {
	t.mu.Lock()
	d := t.decoders[len(t.decoders)-1]
	t.decoders = t.decoders[:len(t.decoders)-1]
	t.mu.Unlock()

	d.used = true
	d.forgetListing()
	for _, k := range turn {
		d.run(k)
	}

	t.mu.Lock()
	t.decoders = append(t.decoders, d)
	t.mu.Unlock()
}

// meet resolves a task's need. It returns a [*call] if the task must wait for the catalog.
func (t *topic) meet(k *task) error {
	need, catalog := k.need, t.writer.catalog
	needs := t.needs.Add(1)
	if needs > int64(pipeline.NeedsPerTable*(len(t.tables)+len(t.decoders))*2) {
		t.needs.Store(0)
		if need.Table == nil {
			return fmt.Errorf("offset %d still lacks its schema or table after %d look-ups", k.rest.Records[0].Offset,
				needs-1)
		}
		return fmt.Errorf("table %s keeps changing while its columns are being added", need.Table.Name)
	}
	var err error
	switch need.Action {
	case pipeline.Fetch:
		err = need.Fetch.Meet(t.writer.Context)
	case pipeline.List:
		var names []string
		names, err = catalog.list(need.Listing.Prefix)
		if err == nil {
			need.Listing.Answer(names)
			k.decoder.listedAt = t.writer.now()
		}
	case pipeline.Describe:
		var found *description
		found, err = catalog.describe(need.Table.Name, t.mayWaitForRefresh())
		if err == nil {
			s := k.decoder.stages[need.Table]
			err = s.table.adopt(s, found)
		}
	case pipeline.Create:
		err = catalog.create(need)
	case pipeline.Evolve:
		err = catalog.evolve(k.decoder.stages[need.Table].bound.Table, need)
	}
	if _, waits := err.(*call); err != nil && !waits { //nolint:errorlint // A call is never wrapped.
		t.needs.Store(0)
	}
	return err
}

// mayWaitForRefresh reports whether the topic may wait for a description to be refreshed. It allows at most maxCallWait
// of waiting in each refreshAfter, however many tables the topic has.
func (t *topic) mayWaitForRefresh() bool {
	now := t.writer.now()
	if now.Sub(t.refreshedAt) > refreshAfter {
		t.refreshedAt = now
	}
	return now.Sub(t.refreshedAt) < maxCallWait
}

// flush hands the pending rows to the background, and starts collecting for the next flush.
func (t *topic) flush(done func(sink.Flushed, error)) {
	p := t.pending
	slices.SortFunc(t.filled, func(a, b *table) int { return strings.Compare(a.name, b.name) })
	for _, table := range t.filled {
		table.finishBuffers()
		table.files.setStarts(t.ledgers)
		p.tables, table.files = append(p.tables, table.files), nil
	}
	t.filled = nil
	t.writer.files.Add(-p.files.Swap(flushedFiles))
	t.freeIdleDecoders()
	t.pending = newPending(t)
	t.Deliver(&p.Pending, p.summarise, p.removeFiles, done)
}

// freeIdleDecoders frees the decoders that were idle since its last call. One always stays, with its caches.
func (t *topic) freeIdleDecoders() {
	kept := t.decoders[:0]
	for i, d := range t.decoders {
		d.collect()
		if d.used || i == len(t.decoders)-1 {
			kept, d.used = append(kept, d), false
		}
	}
	clear(t.decoders[len(kept):])
	t.decoders = kept
}

// forgetTables drops the idle tables. A table with held rows or a ledger stays, since its description is needed to
// detect that the table has been replaced.
func (t *topic) forgetTables(idle func(*description) bool) {
	count := len(t.tables)
	maps.DeleteFunc(t.tables, func(_ string, table *table) bool {
		return table.described != nil && idle(table.described) && table.files == nil && !t.hasLedger(table.name)
	})
	if len(t.tables) == count {
		return
	}
	// A pipeline cannot forget one table, so all decoders are built again when records come.
	maps.DeleteFunc(t.tables, func(_ string, table *table) bool { return table.described == nil })
	for _, d := range t.decoders {
		d.collect()
	}
	t.decoders = nil
}

func (t *topic) hasLedger(table string) bool {
	for _, tables := range t.ledgers {
		if _, found := tables[table]; found {
			return true
		}
	}
	return false
}
