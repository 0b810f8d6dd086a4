package round

import (
	"errors"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/status"
)

// This file turns a destination's queue of operations into commits.

// operation is a decided change that a destination does not have yet. It stays in the queue until it removes itself,
// and is planned again after every load. So a retry is always checked against the head that it replaces (rule 5).
type operation interface {
	// priority says how urgent the operation is now.
	priority() priority
	// plan checks the operation against the head that was just loaded, and adds its step to the commit. It adds no step
	// if there is no room, or if the head has the change already. An error is passed to refused.
	plan(c *commit) error
	// landed is called after a commit that held the operation has succeeded.
	landed()
	// refused says that the destination did not take the operation, and why.
	refused(cause error)
}

// priority orders the operations of a queue. A commit holds operations of one priority, in the queue's order.
type priority int

const (
	// held operations wait, and let the others pass.
	held priority = iota
	// records brings reports to the destination.
	records
	// optional operations are upkeep and the steps of jobs.
	// Any failure of such an operation counts as a refusal, and is not reported as a problem of the destination.
	optional
	// bookkeeping only changes the stored state.
	bookkeeping
	// repair is the only priority that a damaged destination takes.
	repair
	// blocking operations wait, and let no other pass.
	blocking
)

// commit is one attempt to change a destination.
type commit struct {
	priority   priority
	change     ledger.Change
	operations []operation
	// deliveries are the operations that bring reports, and files counts their files or objects.
	deliveries []*delivery
	files      int
	// taskBytes is the size of the deliveries in a keyed table's task, and resolution is that task's answer.
	taskBytes  int
	resolution *control.Resolution
	// full is set when no further operation may join.
	full bool
}

func (c *commit) add(op operation, step ledger.Step) {
	c.operations, c.change.Steps = append(c.operations, op), append(c.change.Steps, step)
}

func (d *destination) enqueue(op operation) {
	d.queue = append(d.queue, op)
	d.Wake()
}

func (d *destination) dequeue(op operation) {
	d.queue = slices.DeleteFunc(d.queue, func(queued operation) bool { return queued == op })
}

// urgency returns the highest priority in the queue.
func (d *destination) urgency() priority {
	highest := held
	for _, op := range d.queue {
		highest = max(highest, op.priority())
	}
	return highest
}

// commitNext sends the most urgent operations that have something to commit.
func (d *destination) commitNext() {
	if d.urgency() == repair {
		d.tryCommit(repair)
		return
	}
	if err := d.damage(); err != nil && !d.retired() {
		d.setBack(true, status.Sentence("%v", err))
		return
	}
	d.kind.reconcile()
	d.reviewResolution()
	for p := min(d.urgency(), bookkeeping); p > held; p-- {
		if d.tryCommit(p) {
			return
		}
	}
	d.recovered()
}

// tryCommit plans the operations of one priority. It reports whether it found something to commit, even if that must
// wait for a resolution or an operator.
func (d *destination) tryCommit(p priority) bool {
	c := &commit{priority: p, change: ledger.Change{State: d.head.State.Clone()}}
	c.change.State.Key = d.head.Key()
	queue := slices.DeleteFunc(slices.Clone(d.queue), func(op operation) bool { return op.priority() != p })
	if p == records && !guard.Order.On() {
		queue = queue[max(0, len(queue)-1):]
	}
	for i := 0; i < len(queue) && !c.full; i++ {
		err := queue[i].plan(c)
		if _, stops := errors.AsType[*ledger.KeyError](err); stops {
			d.setBack(true, status.Sentence("%v", err))
			return true
		}
		if err != nil {
			queue[i].refused(err)
			return d.tryCommit(p) // A refusal may have withdrawn operations that were planned before it.
		}
	}
	if len(c.operations) == 0 {
		return false
	}
	if len(c.deliveries) > 0 {
		d.kind.complete(c)
		if c.change.State.Key != nil && !d.addResolution(c) {
			return true
		}
	}
	d.swap(c)
	return true
}

func (d *destination) swap(c *commit) {
	t := d.term
	c.change.Round, c.change.Coordinator, c.change.State.Epoch = t.rounds.id(), t.cfg.Name, t.epoch
	c.change.MayDetach = t.upgradedTo(control.FeatureDetached)
	d.sent = c
	d.call(Swap{Table: d.name, Head: d.head, Change: c.change})
}

func (d *destination) onSwapped(err error) {
	c := d.sent
	d.sent = nil
	d.term.counts.Swaps.Add(d.endCall())
	_, filterFirst := errors.AsType[*ledger.FilterNeededError](err)
	outdated, convertFirst := errors.AsType[*ledger.ConversionNeededError](err)
	if err != nil && !filterFirst && !convertFirst {
		d.term.counts.FailedSwaps++
	}
	switch {
	case err == nil:
		d.onCommitted(c)
	case convertFirst && len(c.deliveries) > 0:
		d.convert(c.deliveries, outdated.SchemaIDs)
	case c.priority == optional || errors.Is(err, ledger.ErrRefused):
		// An archive may have published some of the objects before it refused, so it is loaded again.
		d.stale = d.stale || !d.kind.hasSnapshots()
		for _, op := range c.operations {
			op.refused(err)
		}
	case errors.Is(err, ledger.ErrUnreadable), errors.Is(err, ledger.ErrNameTaken):
		d.setBack(true, status.Sentence("%v", err))
	default:
		// The commit may have landed. The next load shows that in the ledger.
		for _, op := range c.deliveries {
			op.perhapsLanded = true
		}
		if !guard.Pin.On() {
			d.sent = c
		}
		d.setBack(false, status.Sentence("cannot commit: %v", err))
	}
}

func (d *destination) onCommitted(c *commit) {
	d.warnIfLate(c.deliveries)
	before := d.head.State
	d.head.State, d.head.RolledBack, d.head.Restored = c.change.State, false, false
	if d.kind.hasSnapshots() {
		d.head.Number++
		d.head.History.Add(d.term.now)
	}
	d.noteLastCommit()
	d.reindex()
	if c.priority == records || c.priority == bookkeeping {
		d.recovered()
		d.countCommit(c.deliveries)
	}
	if c.resolution != nil {
		d.losses = 0
		d.countResolution(c.resolution.Counts)
	}
	for _, op := range c.operations {
		op.landed()
	}
	if c.priority != optional {
		d.upkeep.Appended(c.files, before)
	}
}
