package round

import (
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file carries out a decided move: each of its tables records it, and then the topic's frontier follows.

// move is an operator's change to a topic's progress. While a move is under way, the topic takes no report and starts
// no worker.
type move struct {
	topic *topic
	// request and askedAt are set until the move is proposed.
	request *control.MoveRequest
	askedAt time.Time
	// rewriter names the command's process, if it offers to rewrite a replay's files.
	rewriter string
	// lender is the id of a later request whose command supplies the rewriter. That request is answered when this move
	// ends.
	lender string

	// decision is set once a moving event holds the move. decided is set once the broker has confirmed that event.
	decision *control.Move
	decided  bool
	// controlOffset <= the offset of that event.
	controlOffset int64
	// pending holds the operations of the tables that must still record the move.
	pending []*recordMove
	// shortfall says why some table does not have the move.
	shortfall string
}

func (m *move) id() string {
	if m.decision != nil {
		return m.decision.ID
	}
	return m.request.ID
}

// setMove replaces the topic's move, and takes the former move's operations out of their queues.
func (t *topic) setMove(m *move) {
	if t.move != nil {
		for _, op := range slices.Clone(t.move.pending) {
			op.finish()
		}
	}
	t.move = m
}

// answer ends the move. refusal is empty if it was carried out in full.
func (m *move) answer(refusal string) {
	term := m.topic.term
	term.outbox.add(&control.MoveResult{Tenure: term.author(), ID: m.id(), Refusal: refusal})
	if m.lender != "" {
		term.outbox.add(&control.MoveResult{Tenure: term.author(), ID: m.lender, Refusal: ErrFinishedEarlier.Error()})
	}
}

// refuse ends the move without changing the topic's progress.
func (m *move) refuse(refusal string) {
	m.answer(refusal)
	m.topic.setMove(nil)
}

// decideMove names a move in a transaction. No table sees the move before the broker has confirmed the transaction.
func (t *topic) decideMove(decision *control.Move, rewriter string) {
	term := t.term
	m := &move{topic: t, decision: decision, controlOffset: term.control.position, rewriter: rewriter}
	t.setMove(m)
	m.enqueue()
	t.withdraw()
	term.outbox.add(&control.Moving{Tenure: term.author(), Move: *decision})
	term.outbox.then(func() {
		m.decided = true
		t.wake()
	})
	term.log(Moving, "kind", string(decision.Kind), "topic", t.name, "generation", decision.Generation,
		"tables", status.List(order.Keys(decision.Tables)), "by", decision.By)
}

// repeatMove finishes a move that only a table remembers. Tables that have the move already are left alone.
func (t *topic) repeatMove(decision *control.Move) {
	if t.move != nil {
		t.move.refuse("an earlier change had to be finished first; repeat the command")
	}
	t.recalled = nil
	t.decideMove(decision, "")
}

// enqueue gives each of the move's tables its operation.
func (m *move) enqueue() {
	t := m.topic
	for name, uuid := range order.Of(m.decision.Tables) {
		op := &recordMove{move: m, in: t.link(t.term.destination(name)), uuid: uuid}
		if uuid != "" {
			op.in.noteFed(t.name, uuid)
		}
		m.pending = append(m.pending, op)
		op.in.enqueue(op)
	}
}

func (m *move) advance() {
	for _, op := range m.pending {
		op.in.Wake()
		op.assignRewrites()
	}
	if m.decision == nil {
		m.propose()
	} else if m.topic.ready && m.decided && len(m.pending) == 0 {
		m.finish()
	}
}

// finish moves the frontier.
func (m *move) finish() {
	t, decision := m.topic, m.decision
	var after ledger.Progress
	after.Merge(ledger.Progress{
		ClusterID: t.term.clusterID, TopicID: decision.TopicID, Generation: decision.Generation, Frontier: decision.To,
	})
	inTables, unfinished := t.recoverProgress(ledger.Progress{})
	if unfinished != nil && after.Matches(inTables.TopicID, inTables.Generation) {
		ledger.Lower(after.Frontier, inTables.Frontier)
	} else {
		after.Merge(inTables)
	}
	t.setMove(nil)
	t.health.ClearProblems()
	// A restart has dealt with the positions that no longer fit the log.
	if decision.Kind == control.Restart {
		if !decision.SameTopic {
			clear(t.positions)
		}
		for partition := range ledger.Cuts(decision) {
			delete(t.positions, partition)
		}
	}
	t.setProgress(after)
	t.updateAbsences(decision)
	t.warnOfOverlap()
	m.answer(m.shortfall)
}

// checkStrayReplay stops a table in which a predecessor's replay landed late. By that time the replay had been lost
// with the control topic, and another move had taken its generation. The replay has removed rows, but the frontier was
// never moved back to read them again.
func (d *destination) checkStrayReplay(t *topic, before *control.Move) {
	stray, generation := d.stored(t).Move, t.Generation
	seenBefore := stray != nil && before != nil && before.ID == stray.ID
	if stray == nil || stray.Kind != control.Replay || seenBefore || d.head.State.Epoch == d.term.epoch {
		return
	}
	if m := t.move; m != nil && m.decision != nil {
		if m.decision.ID == stray.ID {
			return
		}
		generation = m.decision.Generation
	}
	if stray.Generation <= generation {
		d.unreplayed[t.name] = true
		d.knownChanged()
	}
}
