// Package rewrite writes a table's data files again: to merge small ones, and to drop deleted rows or a replay's.
//
// It copies columns as Parquet holds them, levels and values, from each input into the buffers that ingestion fills,
// so its files are encoded like any other. It refuses what it cannot copy exactly.
package rewrite

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/record/spec"
)

// Rewriter runs one task at a time, in a background goroutine. A single other goroutine owns the Rewriter and calls its
// methods.
type Rewriter struct {
	Group string
	// Memory is the worker's budget in bytes.
	Memory int64
	// Settings has the pipelines that a redrive uses.
	Settings *spec.Deployment
	Tables   dest.Tables
	Log      zerolog.Logger
	// Meter is charged with what a task holds.
	Meter *budget.Meter
	// Now is the clock for the timestamps in new files' names. Those timestamps decide when a file counts as an orphan.
	Now func() time.Time
	// IngestionBusy reports whether ingestion needs the processor. It is called often, from the task's goroutine.
	IngestionBusy func() bool

	abandon context.CancelFunc
	// result is nil without a task. It is unbuffered, so a task's files are either collected or removed.
	result chan claim.Rewrote
	// running is held by the task that is running or cleaning up.
	running sync.Mutex
	tasks   sync.WaitGroup
}

// Start begins a task, and abandons any earlier one.
func (r *Rewriter) Start(task control.RewriteTask) {
	r.Abandon()
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan claim.Rewrote)
	r.abandon, r.result = cancel, result
	r.tasks.Go(func() {
		r.running.Lock()
		defer r.running.Unlock()
		j := &job{Rewriter: r, ctx: ctx, task: task}
		select {
		case result <- j.run():
		case <-ctx.Done():
			j.removeFiles()
		}
	})
}

// Collect returns the task's result, if it is ready. Its files may then be reported, so they are never removed.
func (r *Rewriter) Collect() (claim.Rewrote, bool) {
	select {
	case result := <-r.result:
		r.Abandon()
		return result, true
	default:
		return claim.Rewrote{}, false
	}
}

// Abandon stops a task that has not been collected, and has its files removed in the background.
func (r *Rewriter) Abandon() {
	if r.result != nil {
		r.abandon()
		r.result = nil
	}
}

// Close abandons the task, and waits a bounded time for its files to be removed.
func (r *Rewriter) Close() {
	r.Abandon()
	r.tasks.Wait()
}
