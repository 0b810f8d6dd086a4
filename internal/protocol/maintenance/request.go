package maintenance

import (
	"errors"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/status"
)

// This file takes a table through all of upkeep at once, for `icefence upkeep`.

// Why a request is not carried out.
var (
	ErrBusy = errors.New("another request for this table is being carried out; " +
		"repeat the command when it has finished")
	ErrNoCommit = errors.New("this group has not committed to the table")
	ErrOff      = errors.New("upkeep is off for the table; set `upkeep.enabled` to true in the coordinator's settings")
	ErrNoWorker = errors.New("there is no worker to compact it; start one")
)

type stage int

const (
	loading stage = iota
	compacting
	expiring
	sweeping
)

// request is an operator's request, and the [Commit] that expires snapshots for it.
type request struct {
	table   *Table
	result  control.UpkeepResult
	worker  string
	askedAt time.Time
	stage   stage
	// planned is set once a plan has been asked for on the request's behalf.
	planned bool
}

// Request begins a request, and reports whether it is a new one. A repeated request counts once.
func (t *Table) Request(event *control.UpkeepRequest) (bool, error) {
	if t.request != nil && t.request.result.ID == event.ID {
		return false, nil
	}
	if t.request != nil {
		return false, ErrBusy
	}
	t.request = &request{
		table: t, result: control.UpkeepResult{ID: event.ID}, worker: event.Worker, askedAt: t.planner.Now(),
	}
	t.failures = 0
	t.Watch()
	for i := range t.unreadable {
		t.unreadable[i].until = time.Time{} // Each file gets one more try.
	}
	return true, nil
}

// at, helper and Ready may be called on a nil request.
func (r *request) at(stage stage) bool { return r != nil && r.stage == stage }

func (r *request) helper() string {
	if r == nil {
		return ""
	}
	return r.worker
}

func (r *request) advance() {
	t := r.table
	switch head := t.dest.Head(); {
	case t.dest.Problem() != nil:
		r.answer(errors.New(t.dest.Problem().Message))
	case !t.dest.LoadedSince(r.askedAt):
	case head.State.Epoch == 0:
		r.answer(ErrNoCommit)
	case !head.Upkeep.Enabled:
		r.answer(ErrOff)
	case r.at(loading) && head.Upkeep.Compact:
		r.stage, t.planWanted, t.planAt = compacting, true, t.planner.Now()
	case r.at(loading):
		r.beginExpiry()
	case r.at(compacting) && r.worker == "" && len(t.planner.Workers()) == 0:
		r.answer(ErrNoWorker)
	}
}

func (r *request) beginExpiry() {
	r.stage, r.table.hasTurn = expiring, true
	r.table.dest.Enqueue(r)
}

// Ready waits for decided rewrites, and for a running sweep: the next sweep to end must be the request's own.
func (r *request) Ready() bool {
	return r.at(expiring) && !r.table.deleting && !r.table.anyDecided() && r.table.active()
}

func (r *request) Step(state *ledger.State) (ledger.Step, error) {
	state.CutoffMs, r.table.hasTurn = r.table.cutoff(), false
	return ledger.Step{Expire: true}, nil
}

func (r *request) Landed() { r.stage, r.table.sweepDue = sweeping, true }

func (r *request) Failed(cause error) { r.table.fail(cause) }

func (r *request) answer(cause error) {
	if cause != nil {
		r.result.Error = status.Sentence("%v", cause)
	}
	r.table.request = nil
	r.table.dest.Dequeue(r)
	r.table.planner.Answer(r.result)
}
