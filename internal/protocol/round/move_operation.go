package round

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/maintenance"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// ErrNoRewriter is the problem of a table whose replay waits for a worker.
var ErrNoRewriter = errors.New("a replay must rewrite some of its files, and no worker can; " +
	"start a worker of this release, or repeat `icefence offsets replay`")

// recordMove is the operation that records a move in one table. A replay's commit also removes rows. The table refuses
// that commit until workers have rewritten the files that hold rows on both sides of the replay's offsets.
type recordMove struct {
	move *move
	in   *destination
	// uuid is the UUID of the table that the move was decided for. It is empty if there was no table of that name.
	uuid string
	// filter is nil until the table has asked for rewrites. filterAt is when the table last asked.
	filter   *maintenance.Filter
	filterAt time.Time
	// stranded is set while the table has the problem that no worker can do those rewrites.
	stranded bool
}

func (op *recordMove) priority() priority {
	switch {
	case !op.move.decided || !op.move.topic.ready:
		return held
	case op.filter != nil && op.filter.Busy():
		return blocking // Another commit could move the cut-off for orphans past the rewritten files.
	}
	return repair
}

func (op *recordMove) plan(c *commit) error {
	d, decision, stored := op.in, op.move.decision, op.in.stored(op.move.topic)
	c.full = true
	switch {
	case op.uuid == "":
		if d.replaced() {
			// The name is free again. The rows of the table's other topics are gone too.
			d.uuid = ""
			maps.Copy(d.unreplayed, d.fedBy)
		}
		op.landed()
	case d.head.UUID != op.uuid:
		op.giveUp("it was dropped or replaced meanwhile")
	case stored.Generation >= decision.Generation && stored.Move != nil && stored.Move.ID != decision.ID:
		op.giveUp("an earlier coordinator's change reached it first")
	case stored.Generation >= decision.Generation:
		op.landed()
	case decision.Kind == control.Replay && d.head.State.CheckReplay(d.name, decision.Topic, decision.TopicID) != nil:
		op.giveUp("it holds rows of an earlier topic of that name")
	default:
		d.upkeep.DropTasks()
		op.apply(&c.change.State)
		c.add(op, ledger.Step{Move: decision, Filtered: op.filter.Done()})
	}
	return nil
}

// apply changes the table's state to what it is after the move.
func (op *recordMove) apply(state *ledger.State) {
	d, decision := op.in, op.move.decision
	// This commit makes the table look whole again, so each topic that it does not repair must be marked as damaged.
	if d.head.RolledBack || d.replaced() {
		for _, name := range append(order.Keys(d.fedBy), order.Keys(state.Topics)...) {
			stored := state.Topics[name]
			stored.Damaged = true
			state.Topics[name] = stored
		}
	}
	stored := state.Topics[decision.Topic]
	damaged := stored.Damaged
	if absence, noted := d.absences[decision.Topic]; noted {
		if handedOn := decision.Handover != nil && decision.Handover.Icefence; !decision.AcceptGaps && !handedOn {
			absence.Since = nil // The absence goes on, so only its earlier gaps are stored.
		}
		ended := ledger.EndAbsence(absence, stored, decision.TopicID, decision.From)
		stored.Gaps = ledger.JoinGaps(stored.Gaps, ended.Gaps)
	}
	stored.Apply(decision, d.term.clusterID)
	stored.Damaged = damaged && decision.Kind == control.Skip
	state.Topics[decision.Topic] = stored
	if decision.Kind == control.Replay {
		state.ValidThroughMs = 0
	}
}

// landed notes that the table has the move. If the table had been replaced, the new table is now the one that the group
// knows.
func (op *recordMove) landed() {
	d, decision := op.in, op.move.decision
	if op.uuid != "" {
		d.uuid, d.fedBy[decision.Topic] = op.uuid, true
		d.noteLastCommit()
	}
	if decision.Kind != control.Skip {
		delete(d.unreplayed, decision.Topic)
	}
	d.knownChanged()
	op.finish()
	d.recovered()
	d.reload() // The table may still be damaged for its other topics.
}

func (op *recordMove) refused(cause error) {
	needed, filterFirst := errors.AsType[*ledger.FilterNeededError](cause)
	if !filterFirst {
		op.giveUp(cause.Error())
		return
	}
	if op.filter == nil {
		op.filter = op.in.upkeep.NewFilter(op.onFiltered)
	}
	op.filter.Start(needed.Tasks)
	op.filterAt = op.in.term.now
}

// onFiltered is called when a batch of rewrites has ended.
func (op *recordMove) onFiltered(err error) {
	if errors.Is(err, maintenance.ErrSilent) {
		op.move.rewriter = "" // The command may have ended. If it is repeated, it offers a new rewriter.
	}
	if errors.Is(err, ledger.ErrRefused) {
		op.giveUp(err.Error())
	} else if err != nil {
		op.in.setBack(false, status.Sentence("cannot rewrite its files for a replay: %v", err))
	}
	op.in.Wake()
}

// assignRewrites gives the filter's tasks to workers. A new leader needs a while to hear from the workers.
func (op *recordMove) assignRewrites() {
	if op.filter == nil {
		return
	}
	d := op.in
	stranded := op.filter.Assign(op.move.rewriter) && d.term.now.Sub(op.filterAt) > SilenceTimeout
	if stranded && !op.stranded {
		d.problem = &control.Problem{Table: d.name, Message: ErrNoRewriter.Error()}
		d.term.log(TableEvents.Failing, "table", d.name, "error", d.problem.Message)
	} else if op.stranded && !stranded {
		d.recovered()
	}
	op.stranded = stranded
}

// giveUp lets the move go on without a table that can never record it. The table keeps its rows and its ledger.
func (op *recordMove) giveUp(reason string) {
	name := op.in.name
	op.move.shortfall = status.Sentence("the frontier has moved, but table %s was left as it was: %s", name, reason)
	op.in.term.log(MoveMissed, "table", name, "error", op.move.shortfall)
	op.finish()
}

func (op *recordMove) finish() {
	if op.stranded {
		op.in.recovered()
	}
	op.in.dequeue(op)
	op.move.pending = slices.DeleteFunc(op.move.pending, func(other *recordMove) bool { return other == op })
}
