package round

import (
	"maps"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file notices the records that a table misses while the settings send its topic elsewhere. While such an absence
// lasts, it is recorded only in the list of known tables. When the table is fed again, the missed offsets become its
// gaps, and an operation stores them in the table. An archive's gaps stay in the list.

// reviewAbsences begins and ends absences. It must run before the topic takes its first report under new settings.
func (t *topic) reviewAbsences() {
	if t.term.cfg.StandIn || !t.configured || !t.ready || t.move != nil {
		return
	}
	for name, d := range order.Of(t.destinations) {
		if d.holdsDeadLetters() {
			continue
		}
		named, fed := slices.Contains(t.settings.Tables, name), t.settings.feeds(name)
		if named && !d.namedFor[t.name] {
			d.namedFor[t.name] = true
			d.knownChanged()
		}
		// A table gets only part of the topic if the settings once named it outright, and now send it only the records
		// whose fields name it.
		stored, partial := d.stored(t), fed && !named && d.namedFor[t.name]
		absence, noted := d.absences[t.name]
		if noted && fed && (!partial || !absence.Partial) {
			absence = ledger.EndAbsence(absence, stored, t.TopicID, t.reach)
		}
		if (!fed || partial) && absence.Since == nil && d.fedBy[t.name] {
			absence.TopicID, absence.Since, noted = t.TopicID, stored.Passed(), true
			// Without a record of the earlier settings, the absence may have begun right after the last commit.
			if t.term.routing != nil {
				ledger.Raise(absence.Since, t.reach)
			}
		}
		if noted {
			absence.Partial = partial
			d.setAbsence(t.name, absence)
		}
	}
}

func (d *destination) setAbsence(topic string, absence control.Absence) {
	d.knownChanged()
	defer d.reindex()
	if absence.Since == nil && len(absence.Gaps) == 0 {
		delete(d.absences, topic)
		return
	}
	d.absences[topic] = absence
	d.queueGaps()
	d.Wake()
}

// checkBranchChange begins an absence if the group now writes a branch that lacks the commits which the group made to
// its former branch.
func (d *destination) checkBranchChange() {
	hasCommits := d.lastCommit.Number == d.head.Number && d.lastCommit.Epoch == d.head.State.Epoch
	if d.term.cfg.StandIn || d.holdsDeadLetters() || !d.changedBranch() || d.head.RolledBack || hasCommits {
		return
	}
	for name, stored := range order.Of(d.head.State.Topics) {
		d.setAbsence(name, control.Absence{TopicID: stored.TopicID, Since: stored.Passed()})
		if t := d.term.topics[name]; t != nil {
			t.reviewAbsences()
		}
	}
}

// rewindAbsences moves the start of each absence back to the offsets that will be read again, but not below the
// table's ledger.
func (t *topic) rewindAbsences(to control.Offsets) {
	for _, d := range order.Of(t.destinations) {
		absence := d.absences[t.name]
		if absence.Since == nil {
			continue
		}
		absence.Since = maps.Clone(absence.Since)
		for partition, offset := range to {
			absence.Since[partition] = min(absence.Since[partition], max(offset, d.stored(t).Ledger[partition]))
		}
		d.setAbsence(t.name, absence)
	}
}

// updateAbsences updates the absences after a move has finished. The tables that recorded the move have stored their
// gaps with it.
func (t *topic) updateAbsences(move *control.Move) {
	for name, d := range order.Of(t.destinations) {
		absence, noted := d.absences[t.name]
		_, recorded := move.Tables[name]
		if noted && (recorded || (move.AcceptGaps && !d.kind.hasSnapshots())) {
			absence.Gaps = nil
			if move.AcceptGaps && absence.Since != nil {
				absence.Since = maps.Clone(move.To)
			}
			d.setAbsence(t.name, absence)
		}
	}
	t.rewindAbsences(move.To)
	t.reviewAbsences()
}

func (d *destination) gapsIn(topic string) []control.Span {
	return ledger.JoinGaps(d.head.State.Topics[topic].Gaps, d.absences[topic].Gaps)
}

// owesGaps reports whether the list of known tables has gaps that the table may not have stored.
func (d *destination) owesGaps() bool {
	return d.kind.hasSnapshots() && len(d.topics) > 0 && d.hasUnstoredGaps()
}

func (d *destination) hasUnstoredGaps() bool {
	return order.Any(d.absences, func(a control.Absence) bool { return len(a.Gaps) > 0 })
}

// storeGaps is the operation that copies gaps from the list of known tables into the table. The gaps leave the list
// once a load shows them in the table.
type storeGaps struct{ in *destination }

func (d *destination) queueGaps() {
	if op := operation(storeGaps{d}); d.hasUnstoredGaps() && !slices.Contains(d.queue, op) {
		d.enqueue(op)
	}
}

func (op storeGaps) priority() priority {
	if op.in.owesGaps() {
		return bookkeeping
	}
	return held
}

func (op storeGaps) plan(c *commit) error {
	d, state, changed := op.in, c.change.State, false
	for name, absence := range order.Of(d.absences) {
		stored := state.Topics[name]
		gaps := ledger.JoinGaps(stored.Gaps, absence.Gaps)
		if ledger.SameTopic(stored.TopicID, absence.TopicID) && !slices.Equal(gaps, stored.Gaps) {
			stored.Gaps, changed = gaps, true
			state.Topics[name] = stored
			d.term.log(GapFound, "table", d.name, "error", ledger.GapProblem(d.name, name, gaps).Message)
		} else if len(absence.Gaps) > 0 {
			absence.Gaps = nil
			d.setAbsence(name, absence)
		}
	}
	if changed {
		c.add(op, ledger.Step{Gaps: true})
	} else {
		d.dequeue(op)
	}
	return nil
}

func (storeGaps) landed() {}

func (op storeGaps) refused(cause error) {
	op.in.setBack(false, status.Sentence("cannot commit: %v", cause))
}
