package round

import (
	"errors"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/maintenance"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file connects a term to package maintenance, which plans upkeep and jobs.

// ErrNotFed refuses upkeep of a table that is not the group's.
var ErrNotFed = errors.New("the coordinator's settings send no topic to this table")

func newPlanner(t *term) *maintenance.Planner {
	return maintenance.New(maintenance.Env{
		Now: t.clock, Log: t.log, Counts: &t.counts, NewID: t.cfg.NewID, Random: t.cfg.Jitter,
		Stopping: t.stopping, StandIn: t.cfg.StandIn, Workers: t.health.Workers,
		Start: func(call maintenance.Call) { t.emit(Maintain{call}) },
		Assign: func(worker string, task control.RewriteTask) {
			event := &control.Rewrite{Tenure: t.author(), Worker: worker, Task: task}
			event.Requires = task.Requires()
			t.outbox.add(event)
		},
		Decide: func(task string, confirmed func()) {
			t.outbox.add(&control.Committing{
				Tenure: t.author(), Round: t.rounds.id(), Reports: []int64{}, Rewrites: []string{task},
			})
			t.outbox.then(confirmed)
		},
		Answer: func(result control.UpkeepResult) {
			result.Tenure = t.author()
			t.outbox.add(&result)
		},
		Report: func(event control.JobStatus) {
			event.Tenure = t.author()
			t.outbox.answer(&event)
		},
	})
}

func onUpkeepRequest(t *term, event *control.UpkeepRequest) {
	t.offerHelper(event.Worker)
	isNew, err := false, ErrNotFed
	if order.Any(t.topics, func(topic *topic) bool { return topic.settings.feeds(event.Table) }) {
		isNew, err = t.destination(event.Table).upkeep.Request(event)
	}
	if err != nil {
		t.outbox.answer(&control.UpkeepResult{Tenure: t.author(), ID: event.ID, Error: err.Error()})
	} else if isNew {
		t.destinations[event.Table].reload()
	}
}

func onJobRequest(t *term, event *control.JobRequest) {
	t.offerHelper(event.Worker)
	for _, topic := range order.Of(t.topics) {
		if topic.settings.feeds(event.Table) {
			topic.link(t.destination(event.Table))
		}
	}
	if d := t.destinations[event.Table]; d != nil && len(d.topics) > 0 && d.kind.hasSnapshots() {
		d.upkeep.RequestJob(event)
		return
	}
	t.outbox.answer(&control.JobStatus{
		Tenure: t.author(), ID: event.ID, Table: event.Table, Done: true, Error: ErrNotFed.Error(),
	})
}

// upkeepCommit is the operation of a compaction, an expiry or a step of a job.
type upkeepCommit struct {
	to *destination
	maintenance.Commit
}

func (op upkeepCommit) priority() priority {
	// A commit would outdate a keyed table's resolution (keyed rule 8).
	resolving := op.to.resolution != nil && guard.OneAtATime.On()
	if op.Ready() && !resolving && (op.to.upkeep.HasTurn() || !op.to.awaitsReports()) {
		return optional
	}
	return held
}

func (op upkeepCommit) plan(c *commit) error {
	step, err := op.Step(&c.change.State)
	c.add(op, step)
	c.full = true
	return err
}

func (op upkeepCommit) landed()             { op.Landed() }
func (op upkeepCommit) refused(cause error) { op.Failed(cause) }

// oldestExpected returns the creation time of the oldest reported file that the destination does not have yet, or ms if
// that is earlier.
func (d *destination) oldestExpected(ms int64) int64 {
	for _, t := range d.topics {
		for r := range t.unfinished {
			if files := r.owed[d.name]; files.FileCount > 0 {
				ms = min(ms, files.OldestFileMs)
			}
		}
	}
	return ms
}

// The remaining methods make a destination a [maintenance.Destination].

func (d *destination) Head() *ledger.Head           { return &d.head }
func (d *destination) Problem() *control.Problem    { return d.problem }
func (d *destination) Paused() bool                 { return order.Any(d.topics, (*topic).Paused) }
func (d *destination) Enqueue(c maintenance.Commit) { d.enqueue(upkeepCommit{d, c}) }
func (d *destination) Dequeue(c maintenance.Commit) { d.dequeue(upkeepCommit{d, c}) }

func (d *destination) Moving() bool {
	return order.Any(d.topics, func(t *topic) bool { return t.move != nil })
}

func (d *destination) LoadedSince(at time.Time) bool {
	outdated := d.loadedAt.Before(at)
	if outdated && !d.calling() {
		d.refresh()
	}
	return !outdated
}
