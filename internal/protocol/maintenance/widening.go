package maintenance

import (
	"errors"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/status"
)

// This file turns the changes of type that workers call for into retypes. A change is stored by the commit that brings
// its records, so it is made even if no later record calls for it.

// TooLarge is the refusal of a widening that would rewrite more than it may unasked.
const TooLarge = "it would rewrite more than columns.widen-limit"

// maxUnstored bounds the changes that a table holds only in memory.
const maxUnstored = 8 * ledger.MaxWidenings

type widenings struct {
	// unstored holds the changes that the head may lack, and needless holds stored ones that the table turned out not
	// to need. The next commit stores both.
	unstored, needless []control.TypeChange
	// singly is set once several changes together were too large, since each alone may not be.
	singly bool
}

// Widen notes the changes that a worker calls for.
func (t *Table) Widen(changes []control.TypeChange) {
	t.Watch()
	w := &t.jobs.widenings
	for _, change := range changes {
		w.needless = slices.DeleteFunc(w.needless, func(other control.TypeChange) bool { return other == change })
		if len(w.unstored) < maxUnstored && !slices.Contains(w.unstored, change) {
			w.unstored = append(w.unstored, change)
		}
	}
}

// StoreWidenings brings the widenings in a commit's state up to date.
func (t *Table) StoreWidenings(state *ledger.State) {
	w := &t.jobs.widenings
	if len(w.needless) > 0 {
		state.ForgetWidenings(func(old ledger.Widening) bool { return slices.Contains(w.needless, old.TypeChange) })
	}
	for _, change := range w.unstored {
		if !state.HasWidening(change) {
			state.SetWidening(ledger.Widening{TypeChange: change})
		}
	}
}

// dueWidenings returns the changes that are still to be made, unless the table is paused.
func (t *Table) dueWidenings() (due []control.TypeChange) {
	w, head := &t.jobs.widenings, t.dest.Head()
	if len(w.unstored)+len(head.State.Widenings) == 0 || head.UUID == "" || t.dest.Paused() || t.planner.StandIn {
		return nil
	}
	w.unstored = slices.DeleteFunc(w.unstored, head.State.HasWidening)
	w.needless = slices.DeleteFunc(w.needless, func(c control.TypeChange) bool { return !head.State.HasWidening(c) })
	for _, stored := range head.State.Widenings {
		if stored.Due(head.Upkeep.WidenBytes) && !slices.Contains(w.needless, stored.TypeChange) {
			due = append(due, stored.TypeChange)
		}
	}
	return append(due, w.unstored...)
}

// Refused describes the widenings that will not be made unasked.
func (t *Table) Refused() (refused []status.RefusedWidening) {
	head := t.dest.Head()
	for _, w := range head.State.Widenings {
		if !w.Due(head.Upkeep.WidenBytes) {
			refused = append(refused,
				status.RefusedWidening{Column: w.Column, To: w.To, Reason: w.Refusal, Bytes: w.Bytes})
		}
	}
	return refused[max(0, len(refused)-status.MaxChanges):]
}

func (t *Table) onWideningsPrepared(changes []control.TypeChange, prepared ledger.Prepared) {
	w, limit := &t.jobs.widenings, t.dest.Head().Upkeep.WidenBytes
	var refused []ledger.Widening
	for _, change := range changes {
		if reason := prepared.Refused[change]; reason != "" {
			refused = append(refused, ledger.Widening{TypeChange: change, Refusal: status.Sentence("%s", reason)})
		}
	}
	switch retype := prepared.Retype; {
	case len(refused) > 0:
		t.refuseWidenings(refused)
	case retype == nil:
		needless := func(change control.TypeChange) bool { return slices.Contains(changes, change) }
		w.unstored = slices.DeleteFunc(w.unstored, needless)
		w.needless, t.jobs.failures = append(w.needless, changes...), 0
	case prepared.Bytes <= limit && limit > 0:
		t.storeJob(ledger.Job{ID: t.planner.NewID(), Retype: retype})
	case len(changes) > 1:
		w.singly = true
	default:
		t.refuseWidenings([]ledger.Widening{{TypeChange: changes[0], Refusal: TooLarge, Bytes: max(prepared.Bytes, 1)}})
	}
}

func (t *Table) refuseWidenings(refused []ledger.Widening) {
	t.commitState(ledger.Step{Job: true}, func(state *ledger.State) {
		for _, w := range refused {
			state.SetWidening(w)
		}
	}, func() {
		for _, w := range refused[:min(len(refused), status.MaxChanges)] {
			t.planner.Log(WideningRefused, "table", t.name, "column", status.Name(w.Column), "to", status.Name(w.To),
				"reason", w.Refusal)
		}
		// A worker whose record waits for one of them learns that it will wait in vain.
		t.planner.Report(control.JobStatus{ID: t.planner.NewID(), Table: t.name, Done: true, Error: refused[0].Refusal})
	})
}

// reopenWidenings takes back the refusals of the changes that the state's job makes after all, as it does once
// columns.widen-limit has been raised. Records then wait for those changes again.
func reopenWidenings(state *ledger.State) {
	retype := state.Job.Retype
	for _, w := range state.Widenings {
		if retype != nil && w.Refusal != "" && slices.Contains(retype.Changes, w.TypeChange) {
			state.SetWidening(ledger.Widening{TypeChange: w.TypeChange})
		}
	}
}

// settleWidenings records the end of a retype. After a success, what was refused for a column's old type says nothing
// of its new one. After a failure, the same changes must not begin again.
func (r *run) settleWidenings(state *ledger.State, cause error) {
	changes := r.job.Retype.Changes
	isLossy := func(change control.TypeChange) bool { return change.Column == r.lossy }
	for _, change := range changes {
		switch {
		case cause == nil:
			state.ForgetWidenings(func(w ledger.Widening) bool {
				return w.TypeChange == change || (w.Column == change.Column && w.Refusal != "")
			})
		case change.Source == control.Stated:
		case isLossy(change) || !slices.ContainsFunc(changes, isLossy) || errors.Is(cause, ErrCancelled):
			state.SetWidening(ledger.Widening{TypeChange: change, Refusal: sentence(cause)})
		}
	}
}
