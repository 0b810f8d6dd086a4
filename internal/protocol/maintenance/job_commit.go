package maintenance

import (
	"errors"
	"reflect"

	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/status"
)

// This file has the commits that store a job's beginning and its end.

const errOtherJob ledger.Refusal = "the table's job has changed"

// storeJob begins a job, or stores the running one anew.
func (t *Table) storeJob(job ledger.Job) {
	step := ledger.Step{Job: true}
	if job.Retype != nil {
		step = ledger.Step{Retype: &ledger.RetypeStep{Retype: *job.Retype}}
	}
	t.commitState(step, func(state *ledger.State) {
		state.Job = &job
		reopenWidenings(state)
	}, func() {
		t.planner.Log(JobBegun, "table", t.name, "job", describe(job))
	})
}

// endJob ends the running job, with the step that finishes it or with one that only stores the state.
func (t *Table) endJob(cause error, step ledger.Step) {
	r := t.jobs.run
	t.commitState(step, func(state *ledger.State) {
		ended := &ledger.EndedJob{ID: r.job.ID, Redriven: state.Job.Redriven, Error: sentence(cause)}
		state.Job, state.EndedJob = nil, ended
		if r.job.Retype != nil {
			r.settleWidenings(state, cause)
		}
	}, func() {
		if cause == nil {
			t.planner.Log(JobFinished, "table", t.name, "job", describe(r.job))
		} else {
			t.planner.Log(JobGivenUp, "table", t.name, "job", describe(r.job), "error", sentence(cause))
		}
	})
}

func describe(job ledger.Job) string {
	if job.Retype == nil {
		return job.Feature()
	}
	var changes []string
	for _, change := range job.Retype.Changes {
		changes = append(changes, change.Column+" to "+change.To)
	}
	return job.Feature() + " of " + status.List(changes)
}

// stateCommit is the [Commit] that changes a table's job or its widenings.
type stateCommit struct {
	table *Table
	// uuid and job are what the head must still have.
	uuid   string
	job    *ledger.Job
	step   ledger.Step
	change func(*ledger.State)
	landed func()
}

func (t *Table) commitState(step ledger.Step, change func(*ledger.State), landed func()) {
	head := t.dest.Head()
	t.jobs.queued = &stateCommit{t, head.UUID, head.State.Job, step, change, landed}
	t.dest.Enqueue(t.jobs.queued)
	t.dest.Wake()
}

func (c *stateCommit) Ready() bool { return c.table.mayRunJob() || c.table.dest.Head().UUID != c.uuid }

func (c *stateCommit) Step(state *ledger.State) (ledger.Step, error) {
	t := c.table
	if t.dest.Head().UUID != c.uuid || !reflect.DeepEqual(state.Job, c.job) {
		return ledger.Step{}, errOtherJob
	}
	t.hasTurn = false
	t.StoreWidenings(state)
	c.change(state)
	return c.step, nil
}

func (c *stateCommit) Landed() {
	c.end()
	c.table.jobs.failures = 0
	c.landed()
	c.table.followStoredJob()
}

func (c *stateCommit) Failed(cause error) {
	c.end()
	// A file that landed just before the records were held is routine, and must not release them.
	if r := c.table.jobs.run; r != nil && errors.Is(cause, ledger.ErrUnconverted) && c.table.HoldsRecords() {
		r.planWanted = true
		return
	}
	c.table.jobFailed(cause)
}

func (c *stateCommit) end() {
	c.table.jobs.queued = nil
	c.table.dest.Dequeue(c)
}
