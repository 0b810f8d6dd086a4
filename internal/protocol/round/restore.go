package round

import (
	"errors"
	"maps"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file gives each topic its frontier at the start of a term, from the group's offsets and the topic's tables.

// Why a topic's decided reports are dropped, other than a destination's refusal.
var (
	ErrDisconnected    = errors.New("its decided reports do not continue the frontier that could be restored")
	ErrLaterGeneration = errors.New("a table holds a later generation")
)

// tryRestore makes the topic ready, once its offsets have been read and all its destinations loaded.
func (t *topic) tryRestore() bool {
	if t.stored == nil || order.Any(t.destinations, func(d *destination) bool { return !d.loaded }) {
		return false
	}
	marks, err := t.marks()
	if err != nil {
		t.halt(status.Sentence("its committed offsets cannot be read: %v", err))
		return false
	}
	inOffsets := marks.Progress(t.term.clusterID)
	best, storedMove := t.recoverProgress(inOffsets)
	if len(t.recalled) > 0 && !best.Found() {
		first := t.recalled[0]
		best.Merge(ledger.Progress{ClusterID: t.term.clusterID, TopicID: first.TopicID, Generation: first.Generation})
	}
	switch {
	case best.Found():
		t.fillFromArchives(best)
		t.warnOfLostOffsets(inOffsets, best)
	case t.mayBegin():
		best = ledger.Progress{ClusterID: t.term.clusterID, TopicID: t.meta.ID, Frontier: t.firstFrontier()}
		t.begunHere = true
	default:
		return false
	}

	t.ready, t.firstStart, t.positions = true, false, marks.Positions(best)
	t.term.rounds.wanted = true
	t.noteStarted()
	if guard.LastCommits.On() {
		t.expectMarkedCommits(marks)
	}
	restored := maps.Clone(best.Frontier)
	t.setProgress(best)
	if m := t.move; m != nil && m.decided && m.decision.Generation < best.Generation {
		t.setMove(nil)
	}
	unfinished := storedMove != nil && (!inOffsets.Found() || storedMove.Generation > inOffsets.Generation)
	if unfinished && (t.move == nil || !t.move.decided) {
		t.repeatMove(storedMove)
	}
	deferred := t.deferred
	t.deferred = nil
	t.finishRecalled(restored)
	// This term warns even if it lost nothing itself, since the term in which the loss happened may have ended before
	// it could warn.
	t.warnOfOverlap()
	t.reviewAbsences()
	for _, r := range deferred {
		t.judge(r)
	}
	return true
}

// marks decodes the group's offsets as this term found them, and checks their epochs.
func (t *topic) marks() (ledger.Marks, error) {
	marks, err := ledger.DecodeMarks(t.stored)
	for _, mark := range order.Of(marks) {
		t.term.checkEpoch(mark.Epoch, "an offset of topic "+t.name)
	}
	return marks, err
}

// recoverProgress is [ledger.Recover] over the topic's destinations. With a zero inOffsets, only the destinations
// count.
func (t *topic) recoverProgress(inOffsets ledger.Progress) (ledger.Progress, *control.Move) {
	var tables []ledger.Topic
	for _, d := range order.Of(t.destinations) {
		tables = append(tables, d.stored(t))
	}
	var finished []int64
	for _, r := range t.recalled {
		finished = append(finished, r.Generation)
	}
	return ledger.Recover(inOffsets, tables, finished...)
}

// setProgress starts the topic afresh from p. Every offset is then committed again, with this epoch and generation.
func (t *topic) setProgress(p ledger.Progress) {
	t.Progress, t.reach, t.origin = p, maps.Clone(p.Frontier), maps.Clone(p.Frontier)
	t.confirmed, t.latestMs, t.stop = control.Offsets{}, map[int32]int64{}, ""
	t.catchUp = catchUp{}
	t.offsetWrites++
	t.term.outbox.settle = true
	t.followMetadata()
}

// finishRecalled is the second half of rule 2. It takes over the predecessors' decisions that continue the frontier.
// The records of those decisions are not read again, because a second reading could route a record differently.
// restored is the frontier without the partitions that begin at their log start, which says nothing of any table.
func (t *topic) finishRecalled(restored control.Offsets) {
	recalled := t.recalled
	t.recalled = nil
	if !guard.FinishDecisions.On() {
		return
	}
	for i, r := range recalled {
		switch {
		case r.Generation < t.Generation:
		case r.Generation == t.Generation && r.below(restored):
			t.expectLanded(r)
		case t.continuedBy(r) && len(r.Unmet()) == 0:
			t.accept(r)
		default:
			// Only lost offsets or a lost control topic lead here.
			t.reports = append(t.reports, recalled[i:]...)
			t.drop(ErrDisconnected)
			return
		}
	}
	for _, r := range t.reports {
		t.deliver(r)
	}
}

// isLater reports whether a generation is past the topic's own, and past that of its decided move.
func (t *topic) isLater(generation int64) bool {
	m := t.move
	return generation > t.Generation && (m == nil || !m.decided || generation > m.decision.Generation)
}

// followLaterGeneration starts the topic again from its tables, if one of them holds a generation that is new to us.
func (t *topic) followLaterGeneration() {
	inTables, storedMove := t.recoverProgress(ledger.Progress{})
	if !t.isLater(inTables.Generation) {
		return
	}
	// An undecided request that names the later generation comes from a command that has seen that generation, so the
	// request may go on.
	if m := t.move; m != nil && (m.decision != nil || m.request.Generation != inTables.Generation) {
		m.refuse(ErrLaterGeneration.Error() + "; look again and repeat the command")
	}
	t.drop(ErrLaterGeneration)
	t.fillFromArchives(inTables)
	clear(t.positions) // That generation may have begun with a restart.
	t.setProgress(inTables)
	if storedMove != nil {
		t.repeatMove(storedMove)
	}
}

// mayBegin reports whether a topic with no progress can start. A topic that only a worker names waits until this
// coordinator's settings include it.
func (t *topic) mayBegin() bool {
	if t.meta.Missing || !t.configured || t.startUnknown() {
		return false
	}
	err := t.conflict()
	if err != nil {
		t.halt(err.Error())
	}
	return err == nil
}

// startUnknown reports whether the first start needs an offset that the broker could not give.
func (t *topic) startUnknown() bool {
	return t.firstStart && (t.settings.StartLatest || t.settings.StartAtMs != 0) &&
		order.Any(t.meta.Partitions, func(p metadata.Partition) bool { return !p.Listed && p.Committed == nil })
}

// firstFrontier says where a topic with no progress begins. Partitions that are not in the result begin at their log
// start.
func (t *topic) firstFrontier() control.Offsets {
	frontier := control.Offsets{}
	if !t.firstStart {
		event := NewTopic
		if len(t.stored) > 0 {
			event.Level = status.Warn
		}
		t.term.log(event, "topic", t.name, "foreign_offsets_ignored", len(t.stored))
		return frontier
	}
	start := "earliest"
	for id, p := range t.meta.Partitions {
		switch stored, exists := t.stored[id]; {
		case exists:
			frontier[id] = stored.Offset
		case t.settings.StartLatest:
			frontier[id], start = p.End, "latest"
		case t.settings.StartAtMs != 0:
			frontier[id], start = p.At, "time"
		}
	}
	if len(t.stored) > 0 {
		t.term.log(StartsAtOffsets, "topic", t.name, "partitions", len(t.stored))
	} else {
		t.term.log(StartsAtSetting, "topic", t.name, "start", start)
	}
	return frontier
}

func (t *topic) warnOfLostOffsets(inOffsets, restored ledger.Progress) {
	var lost []int32
	for partition := range order.Of(t.meta.Partitions) {
		_, ours := inOffsets.Frontier[partition]
		_, inTables := restored.Frontier[partition]
		_, foreign := t.stored[partition]
		if !ours && (inTables || foreign) {
			lost = append(lost, partition)
		}
	}
	event := FrontierFromTables
	if t.archived() {
		event = FrontierFromArchive
	}
	if len(lost) > 0 {
		t.term.log(event, "topic", t.name, "partitions", status.List(lost))
	}
}

// warnOfOverlap logs the records that some destination already has, although their decision has been lost or withdrawn.
func (t *topic) warnOfOverlap() {
	var spans []control.Range
	for _, d := range t.destinations {
		if d.stored(t).Generation == t.Generation {
			for partition, seen := range d.ledgerAhead(t, t.reach) {
				spans = append(spans, control.Range{Partition: partition, From: t.reach[partition], To: seen})
			}
		}
	}
	if len(spans) > 0 {
		t.term.log(ReadingAgain, "topic", t.name, "ranges", describeRanges(spans),
			"reason", "a table has them already, and what decided them was lost or withdrawn")
	}
}

// halt stops the topic until an operator acts.
func (t *topic) halt(message string) {
	if t.stop == message {
		return
	}
	t.stop = message
	t.wake()
	event := TopicStopped
	if t.term.cfg.StandIn {
		event.Level = status.Info // The command gives its own error if the stop is in its way.
	}
	t.term.log(event, "topic", t.name, "error", message)
}
