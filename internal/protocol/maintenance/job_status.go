package maintenance

import (
	"cmp"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/status"
)

// This file says how far a table's job has come: to the command that follows it, and in the coordinator's status.

// progressInterval spaces the answers to a request whose job is under way.
const progressInterval = time.Second

func (t *Table) reportEnd(ended *ledger.EndedJob, progress control.JobProgress) {
	if j := &t.jobs; j.asked != nil && j.asked.ID == ended.ID {
		j.asked = nil
	}
	progress.Redriven, progress.BytesLeft = ended.Redriven, 0
	t.planner.Report(control.JobStatus{
		ID: ended.ID, Table: t.name, JobProgress: progress, Done: true, Error: ended.Error,
	})
}

func (t *Table) reportProgress() {
	j, p := &t.jobs, t.planner
	if p.Now().Sub(j.saidAt) < progressInterval {
		return
	}
	j.saidAt = p.Now()
	if j.run != nil && j.run.followed {
		p.Report(control.JobStatus{ID: j.run.job.ID, Table: t.name, JobProgress: t.progress()})
	}
	if j.asked != nil && !t.storesJob(j.asked.ID) {
		waiting := control.JobProgress{Problem: t.jobProblem()}
		if j.run != nil {
			waiting.Problem = cmp.Or(waiting.Problem, "it waits for the table's "+j.run.job.Feature()+" to end")
		}
		p.Report(control.JobStatus{ID: j.asked.ID, Table: t.name, JobProgress: waiting})
	}
}

func (t *Table) progress() (progress control.JobProgress) {
	if r := t.jobs.run; r != nil {
		progress = r.JobProgress
	}
	if stored := t.dest.Head().State.Job; stored != nil {
		progress.Redriven = stored.Redriven
	}
	progress.Problem = t.jobProblem()
	return progress
}

func (t *Table) jobProblem() string {
	switch j := &t.jobs; {
	case t.dest.Problem() != nil:
		return t.dest.Problem().Message
	case slices.ContainsFunc(t.tasks, (*Task).stranded):
		return ErrNoTasker.Error()
	case j.failures >= maxAttempts:
		return sentence(j.failure)
	case j.run != nil:
		return j.run.Problem
	}
	return ""
}

// Job describes the job that is under way or about to begin, or returns nil.
func (t *Table) Job() *status.Job {
	j := &t.jobs
	switch stored, due := t.dest.Head().State.Job, t.dueWidenings(); {
	case stored != nil && stored.Retype != nil:
		return status.NewJob(stored.ID, stored.Feature(), stored.Retype.Changes, t.progress())
	case stored != nil:
		return status.NewJob(stored.ID, stored.Feature(), nil, t.progress())
	case j.asked == nil && len(due) > 0:
		return status.NewJob("", control.FeatureRetype, due, t.progress())
	}
	return nil
}
