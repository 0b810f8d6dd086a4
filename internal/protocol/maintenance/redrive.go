package maintenance

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file carries out a redrive, one batch of dead letters at a time. A batch's rows land in their tables first, and
// its dead letters leave afterwards. A worker writes no row that its table has already, so a batch that was cut short
// is simply done again. The job ends only after a pass over the table in which nothing failed.

// ErrRowsUnusable says that a table could never take a batch's rows. The batch's dead letters stay.
var ErrRowsUnusable = errors.New("their table cannot take them")

var errNoOutcome = errors.New("the worker's answer does not say what became of the dead letters")

// Delivery is the rows of a redrive's batch on their way to their tables.
type Delivery interface {
	// Done reports whether every table has its rows. An error says that one never will.
	Done() (bool, error)
	// Problem says why a table does not take its rows now, or is nil.
	Problem() error
	// Withdraw takes back the rows that have not landed.
	Withdraw()
}

type redriving struct {
	pass
	// unusable holds the files that cannot be read or redriven, and skipped says why for the first.
	unusable []string
	skipped  error
	// aloneSince is when a task first found the group without a worker. It is zero if the last look found one.
	aloneSince time.Time
}

// pass is one reading of the dead-letter table.
type pass struct {
	// awaited is the table's progress when the pass began. It is nil until then.
	awaited map[string]ledger.Topic
	// sequence is as in [ledger.JobPlanRequest], and read holds the files that were read and are still in the table.
	sequence int64
	read     []string
}

// beginAgain forgets the pass. A batch that failed may have left its rows in their tables and its dead letters here.
func (r *run) beginAgain() {
	r.pass, r.Stayed, r.BytesDone = pass{read: slices.Clone(r.unusable)}, nil, 0
}

func (t *Table) advanceRedrive(r *run) {
	if len(r.tasks) > 0 {
		r.tasks[0].followRows()
	}
	if len(r.tasks) > 0 {
		return
	}
	if r.awaited == nil {
		r.awaited = t.dest.Head().State.Clone().Topics
	}
	if _, err := t.passed(r); err == nil && t.dest.LoadedSince(t.jobs.failedAt) {
		t.planJob(r, 1)
	}
}

// passed returns the records that will not be read again, once they include all the dead letters of the pass. Any
// other record may yet become a row in the ordinary way.
func (t *Table) passed(r *run) (map[string]control.Passed, error) {
	passed, err := t.dest.Passed()
	for topic, progress := range order.Of(passed) {
		for partition, frontier := range order.Of(progress.Below) {
			if seen := r.awaited[topic].Ledger[partition]; frontier < seen && !guard.RedriveBelowFrontier.On() {
				progress.Below[partition] = seen
			} else if frontier < seen && !t.dest.Gone(topic) {
				err = cmp.Or(err, fmt.Errorf("it waits until the group has read %s/%d up to offset %d",
					topic, partition, seen))
			}
		}
	}
	r.Problem = sentence(err)
	return passed, err
}

func (t *Table) onRedrivePlanned(r *run, result Result) {
	passed, err := t.passed(r)
	if err != nil || r.awaited == nil {
		return
	}
	plan := result.JobPlan
	r.sequence = cmp.Or(r.sequence, plan.Sequence)
	if len(plan.Tasks) == 0 {
		t.endJob(r.skipped, ledger.Step{Job: true})
		return
	}
	task := plan.Tasks[0]
	task.Redrive = &control.Redrive{Topics: passed}
	plan.Tasks = []control.RewriteTask{task}
	t.startJobTasks(r, plan)
}

// helperMayRedrive reports whether the group's workers are gone, and not only late for a round. A command's worker has
// the command's settings, which may make other rows than the group's.
func (t *Table) helperMayRedrive(workers []string) bool {
	r, now := t.jobs.run, t.planner.Now()
	if len(workers) > 0 {
		r.aloneSince = time.Time{}
		return false
	}
	r.aloneSince = cmp.Or(r.aloneSince, now)
	return t.planner.StandIn || now.Sub(r.aloneSince) >= workerPatience
}

func (k *jobTask) deliverRows() {
	if k.redriven == nil {
		k.end(errNoOutcome, "")
		return
	}
	k.rows = k.table.dest.Deliver(k.Task.Task.Redrive.Topics, k.redriven.Topics)
	k.followRows()
}

func (k *jobTask) followRows() {
	if k.rows == nil || k.delivered {
		return
	}
	done, err := k.rows.Done()
	k.run.Problem = sentence(k.rows.Problem())
	switch {
	case err != nil:
		k.end(err, "")
	case done && len(k.Unchanged) == len(pathsOf(k.Task.Task)):
		k.Landed() // No dead letter leaves, so there is nothing to commit.
	case done:
		k.delivered = true
		k.table.dest.Wake()
	}
}

func (r *run) onBatchDone(k *jobTask) {
	r.read = append(r.read, k.Unchanged...)
	r.Stayed = control.AddStayed(slices.Clone(r.Stayed), k.redriven.Stayed...)
}

func (r *run) onBatchFailed(cause error, unusable []string) {
	if len(unusable) > 0 {
		r.unusable = append(r.unusable, unusable...)
		r.skipped = cmp.Or(r.skipped, fmt.Errorf("some dead letters were left as they are: %w", cause))
	}
	r.beginAgain()
}
