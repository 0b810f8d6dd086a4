// Package resolve works out which rows of a keyed table some reports replace or delete, and writes the delete files
// that must be committed with them.
//
// A task brings the table's index up to its snapshot (catch_up.go), sorts the reports' records by key, joins them with
// the index (join.go), and writes its answer (answer.go), in which copies replace mostly deleted files (rewrite.go).
// Package keyed decides which rows are live.
package resolve

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/resolve/keyindex"
)

// tidyInterval is how often a resolver forgets the tables that have had no task since the last time, and removes the
// indexes that nobody uses.
const tidyInterval = 10 * time.Minute

// Options configures a [Resolver]. Only IndexDir and Tables may be left out.
type Options struct {
	Group string
	// Memory is the worker's budget in bytes, and Meter is charged with what the resolver holds.
	Memory   int64
	Meter    *budget.Meter
	IndexDir string
	Tables   dest.Tables
	Log      zerolog.Logger
	// Now is the clock for the timestamps in new files' names.
	Now func() time.Time
	// NullUnavailable reports whether a table takes NULL for a value that no record has supplied.
	NullUnavailable func(table string) bool
	// Finished is called, from another goroutine, once for each result that [Resolver.Collect] may return.
	Finished func()

	// leastDeletedRows, if set, stands in for the constant, so that tests need no large files.
	leastDeletedRows int64
}

// Resolver runs tasks in the background, at most one for each table. It is safe for concurrent use.
type Resolver struct {
	options Options
	memory  *memory
	indexes *keyindex.Store
	// ctx ends when the resolver is closed.
	ctx        context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup

	// mu guards the fields below, and those of their values that say so.
	mu     sync.Mutex
	tables map[string]*table
	// finished holds the tasks whose results wait to be collected, oldest first.
	finished []*running
}

// table is what a resolver keeps of a table between its tasks.
type table struct {
	// turn is held by the task that uses the table's index, deleted, uncopyable and warnedAt.
	turn    chan struct{}
	deleted deletedCache
	// uncopyable holds the paths of the files that a rewrite could not read, and warnedAt is when a failed rewrite was
	// last logged.
	uncopyable map[string]bool
	warnedAt   time.Time
	// indexed and unindexed are the counts of a [control.IndexProgress].
	indexed, unindexed atomic.Int64

	// The resolver's mu guards the rest. current is nil without a task. tasks also counts the abandoned tasks that have
	// not ended.
	current *running
	tasks   int
	isIdle  bool
}

// running is a task that has been started.
type running struct {
	id, table string
	// end abandons the task, unless it has been collected.
	end context.CancelFunc

	// The resolver's mu guards the rest.
	result    claim.Resolved
	collected bool
}

// New returns a resolver, which must be closed.
func New(options Options) *Resolver {
	r := &Resolver{
		options: options, memory: newMemory(options.Memory, options.Meter),
		indexes: keyindex.NewStore(options.IndexDir, options.Log), tables: map[string]*table{},
	}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.goroutines.Go(r.keepTidy)
	return r
}

// Start begins a task, and abandons any earlier one for its table.
func (r *Resolver) Start(task control.ResolveTask) {
	r.Abandon(task.Table)
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tables[task.Table]
	if t == nil {
		t = &table{turn: make(chan struct{}, 1), uncopyable: map[string]bool{}}
		r.tables[task.Table] = t
	}
	ctx, cancel := context.WithCancel(r.ctx)
	run := &running{id: task.ID, table: task.Table, end: cancel}
	t.current, t.isIdle = run, false
	t.tasks++
	r.goroutines.Go(func() {
		j := &job{Resolver: r, ctx: ctx, task: task, kept: t}
		if r.offer(t, run, j.run()) {
			r.options.Finished()
		}
		<-ctx.Done()
		r.mu.Lock()
		t.tasks--
		collected := run.collected
		r.mu.Unlock()
		if !collected {
			j.removeFiles()
		}
	})
}

// offer lets a result be collected, unless its task has been abandoned.
func (r *Resolver) offer(t *table, run *running, result claim.Resolved) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.current == run {
		run.result, r.finished = result, append(r.finished, run)
	}
	return t.current == run
}

// Collect returns one result, if any is ready. Its files may then be reported, so they are never removed.
func (r *Resolver) Collect() (claim.Resolved, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.finished) == 0 {
		return claim.Resolved{}, false
	}
	run := r.finished[0]
	run.collected = true
	r.endCurrent(r.tables[run.table])
	return run.result, true
}

// Abandon stops a table's task that has not been collected, and has its files removed in the background.
func (r *Resolver) Abandon(table string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.tables[table]; t != nil && t.current != nil {
		r.endCurrent(t)
	}
}

func (r *Resolver) endCurrent(t *table) {
	r.finished = slices.DeleteFunc(r.finished, func(run *running) bool { return run == t.current })
	t.current.end()
	t.current = nil
}

// Progress says how far each task has come that has files to index.
func (r *Resolver) Progress() (all []claim.Indexing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, t := range r.tables {
		progress := control.IndexProgress{Indexed: t.indexed.Load(), Rows: t.unindexed.Load()}
		if t.current != nil && progress.Rows > 0 {
			all = append(all, claim.Indexing{Table: name, Task: t.current.id, Progress: progress})
		}
	}
	return all
}

func (r *Resolver) keepTidy() {
	ticker := time.NewTicker(tidyInterval)
	defer ticker.Stop()
	for {
		select {
		case <-r.ctx.Done():
			return
		case now := <-ticker.C:
			r.forgetIdle()
			r.indexes.Sweep(now)
		}
	}
}

func (r *Resolver) forgetIdle() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, t := range r.tables {
		if t.isIdle {
			t.deleted.clear(r.memory)
			delete(r.tables, name)
		}
		t.isIdle = t.tasks == 0
	}
}

// Close abandons every task, and waits a bounded time for their files to be removed. The indexes stay on disk.
func (r *Resolver) Close() {
	r.stop()
	r.goroutines.Wait()
	r.indexes.Close()
	for _, t := range r.tables {
		t.deleted.clear(r.memory)
	}
}
