package maintenance

import (
	"errors"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// This file carries out a retype. Its tasks give every live file the new fields, which no reader sees yet. Records keep
// landing without those fields, so they are held for the last tasks. The last commit swaps the fields in the schema.

const (
	// Records are held once lastBytes are left. They are also held if new files come as fast as the tasks finish, and
	// at most maxHeldBytes are left.
	lastBytes, maxHeldBytes = 64 << 20, 4 << 30
	// maxHold bounds one hold. Records then flow for as long again.
	maxHold = time.Minute
)

type retyping struct {
	// outdated is set once the table has said that the retype must be prepared again.
	outdated bool
	// lossy is the column whose new type cannot hold a stored value.
	lossy string
	// plannedBytes is what was left at the previous plan.
	plannedBytes      int64
	heldAt, holdUntil time.Time
}

// HoldsRecords reports whether the table's reports must wait, so that a retype can finish.
func (t *Table) HoldsRecords() bool {
	r := t.jobs.run
	return r != nil && r.ending == nil && t.planner.Now().Before(r.holdUntil) && t.mayRunJob() &&
		!slices.ContainsFunc(t.tasks, func(task *Task) bool { return task.unwanted })
}

func (t *Table) advanceRetype(r *run) {
	p := t.planner
	switch idle := len(p.idle(p.Workers(control.FeatureRetype), t.jobs.helper)); {
	case r.outdated:
		t.callForJob(Call{Kind: Prepare, Changes: r.job.Retype.Changes})
	case r.planWanted && (idle > 0 || len(r.tasks) == 0):
		t.planJob(r, max(idle, 1))
	}
}

func (t *Table) onRetypePlanned(r *run, plan ledger.JobPlan) {
	// A task that ended during the plan may have left its inputs as they were.
	finished := len(plan.Tasks) == 0 && len(r.tasks) == 0 && !r.planWanted
	t.startJobTasks(r, plan)
	now, stalls := t.planner.Now(), r.plannedBytes > 0 && r.BytesLeft >= r.plannedBytes
	mayHold := r.holdUntil.IsZero() || now.Sub(r.heldAt) >= 2*maxHold
	if mayHold && (r.BytesLeft <= lastBytes || (stalls && r.BytesLeft <= maxHeldBytes)) {
		r.heldAt, r.holdUntil = now, now.Add(maxHold)
	}
	r.plannedBytes = r.BytesLeft
	if finished && r.ending == nil {
		t.endJob(nil, ledger.Step{Retype: &ledger.RetypeStep{Retype: *r.job.Retype, Finish: true}})
	}
}

// onPrepared begins a retype, or begins the running one again.
func (t *Table) onPrepared(result Result) {
	j, prepared := &t.jobs, result.Prepared
	if errors.Is(result.Err, ledger.ErrRefused) {
		prepared.Refused = map[control.TypeChange]string{}
		for _, change := range result.Changes {
			prepared.Refused[change] = sentence(result.Err)
		}
	} else if result.Err != nil {
		t.jobFailed(result.Err)
		return
	}
	var refusal error
	for _, change := range result.Changes {
		if reason := prepared.Refused[change]; reason != "" && refusal == nil {
			refusal = errors.New(reason)
		}
	}
	asked := j.asked != nil && j.asked.Retype != nil && result.Changes[0] == *j.asked.Retype
	switch r := j.run; {
	case r != nil && (!r.outdated || !slices.Equal(result.Changes, r.job.Retype.Changes)):
	case r != nil && prepared.Retype == nil:
		t.endJob(refusal, ledger.Step{Job: true})
	case r != nil:
		r.outdated, r.planWanted = false, true
		t.storeJob(ledger.Job{ID: r.job.ID, Retype: prepared.Retype})
	case asked && prepared.Retype == nil:
		t.endRequest(j.asked, refusal)
	case asked:
		t.storeJob(ledger.Job{ID: j.asked.ID, Retype: prepared.Retype})
	case result.Changes[0].Source != control.Stated:
		t.onWideningsPrepared(result.Changes, prepared)
	}
}
