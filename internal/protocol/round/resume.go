package round

import (
	"maps"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/health"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file tells workers where to read.

// maxResumeOffsets keeps a resume event to about 1 MB. Each partition has an offset for the reach, and after a replay
// one for each of the other tables.
const maxResumeOffsets = 10_000

func (t *topic) onAnnounce(event *control.Announce) {
	t.term.rounds.answered(t.name, event.Partitions)
	t.hearWorker(event.Worker, event.Settings, event.Features, event.Partitions)
	t.health.EmptyOpenObjects(event.Partitions)
	// A worker that does not announce its routing is judged by its last report.
	otherRouting := t.health.HeldBack(event.Worker)
	if event.Routing != "" {
		otherRouting = !t.routesLike(event.Routing)
	}
	if otherRouting {
		t.holdBack(event.Sender, false)
		return
	}
	t.hearProblem(event.Worker, event.Problem)
	if len(t.announced) < maxUnfinished {
		t.announced[event.Worker] = event
	}
}

func (t *topic) hearWorker(name, settings string, features []string, partitions []int32) {
	t.health.HearWorker(health.Worker{Name: name, Settings: settings, Features: features}, partitions)
}

func (t *topic) hearProblem(worker string, problem *control.Problem) {
	if t.health.HearProblem(worker, problem) {
		t.repeatFrontier = true
	}
}

// open reports whether workers may be told where to read.
func (t *topic) open() bool {
	return t.ready && t.move == nil && t.stop == "" && !t.Paused() && len(t.reports) < maxUnfinished &&
		!t.mayMissDeletes()
}

func (t *topic) answerAnnouncements() {
	if len(t.announced) > 0 && t.open() {
		for _, event := range order.Of(t.announced) {
			t.resume(event.Sender, event.Partitions, false)
		}
		clear(t.announced)
	}
}

// resume answers a worker. While the topic is not open, the answer names no partition, and the worker asks again.
func (t *topic) resume(to control.Sender, partitions []int32, rejected bool) {
	var started []int32
	open := t.open()
	for _, partition := range partitions {
		if _, known := t.reach[partition]; !known {
			t.term.describer.wanted = true
		} else if open {
			started = append(started, partition)
		}
	}
	whole := t.resumeOf(to, started, rejected)
	most := max(1, maxResumeOffsets/(1+len(whole.Ledgers)))
	if len(started) <= most {
		t.term.outbox.answer(whole)
		return
	}
	for some := range slices.Chunk(started, most) {
		t.term.outbox.answer(t.resumeOf(to, some, rejected))
		if rejected {
			return // The worker heeds one rejection, and then announces the other partitions.
		}
	}
}

func (t *topic) resumeOf(to control.Sender, partitions []int32, rejected bool) *control.Resume {
	event := t.emptyResume(to, rejected)
	for _, partition := range partitions {
		event.Reach[partition] = t.reach[partition]
	}
	event.Positions = t.furthest(event.Reach)
	if len(event.Reach) > 0 {
		event.Ledgers = t.ledgersAhead(event.Reach)
	}
	return event
}

func (t *topic) ledgersAhead(reach control.Offsets) (ledgers map[string]control.Offsets) {
	for name, d := range t.destinations {
		if ahead := d.ledgerAhead(t, reach); len(ahead) > 0 {
			if ledgers == nil {
				ledgers = map[string]control.Offsets{}
			}
			ledgers[name] = ahead
		}
	}
	return ledgers
}

// holdBack tells a worker with other routing rules to wait.
func (t *topic) holdBack(to control.Sender, rejected bool) {
	t.hearProblem(to.Worker, health.OtherRouting)
	event := t.emptyResume(to, rejected)
	event.OtherRouting = true
	t.term.outbox.answer(event)
}

func (t *topic) emptyResume(to control.Sender, rejected bool) *control.Resume {
	return &control.Resume{
		Tenure: t.term.author(), Answers: to, Rejected: rejected,
		Topic: t.name, TopicID: t.TopicID, Generation: t.Generation, Reach: control.Offsets{},
	}
}

// furthest returns, for the partitions of reach, the furthest position that an offset, a report or a table relies on.
// The worker checks the log against the position's leader epoch.
func (t *topic) furthest(reach control.Offsets) ledger.Positions {
	if len(reach) == 0 {
		return nil
	}
	furthest := ledger.Positions{}
	for partition := range reach {
		furthest.Add(partition, t.positions[partition])
	}
	for _, r := range t.reports {
		for _, span := range r.spans {
			if _, asked := reach[span.Partition]; asked {
				furthest.Add(span.Partition, span.Position)
			}
		}
	}
	for _, d := range order.Of(t.destinations) {
		furthest.AddLedger(d.stored(t), t.TopicID, maps.Keys(reach))
	}
	return furthest
}

// ledgerAhead returns the destination's ledger wherever it is past reach.
func (d *destination) ledgerAhead(t *topic, reach control.Offsets) control.Offsets {
	stored, ahead := d.stored(t), control.Offsets{}
	for partition, offset := range reach {
		if stored.Ledger[partition] > offset && ledger.SameTopic(stored.TopicID, t.TopicID) {
			ahead[partition] = stored.Ledger[partition]
		}
	}
	return ahead
}
