package round

import (
	"errors"
	"fmt"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file takes a term from the fence to serving. On the way, the term learns from the control topic what its
// predecessors left unfinished.

func (t *term) onBegun(in TermBegun) {
	if in.Err != nil {
		t.fail(in.Err)
		return
	}
	t.phase, t.clusterID = describing, in.ClusterID
	from := in.Control.Start
	if stored := in.Control.Committed; stored != nil {
		mark, err := ledger.DecodeMark(stored.Offset, stored.Metadata)
		if _, unmet := errors.AsType[*ledger.UnmetError](err); unmet {
			t.fail(fmt.Errorf("%w: the control topic's offset cannot be read: %w", ErrLasting, err))
			return
		}
		t.checkEpoch(mark.Epoch, "the control offset")
		inLog := from <= mark.Offset && mark.Offset <= in.Control.End
		if err == nil && inLog && ledger.SameTopic(mark.TopicID, in.ControlTopicID) {
			from = mark.Offset
		} else {
			t.log(ControlOffsetLost, "offset", stored.Offset, "start", from)
		}
	}
	t.control = controlLog{topicID: in.ControlTopicID, position: from, knownAt: from, reported: map[int64]*topic{}}
	t.describer.start()
}

// claimEpoch commits a new epoch in the control offset's metadata, so that the next term sees the epoch even if this
// term ends at once.
func (t *term) claimEpoch() {
	t.highestEpoch++
	t.phase, t.epoch, t.control.heardAt = reading, t.highestEpoch, t.now
	t.outbox.heartbeatAt = t.now.Add(HeartbeatInterval)
	elected := &control.Elected{Tenure: t.author()}
	t.outbox.send(Transact{Events: []control.Event{elected}, Control: t.outbox.controlMark(t.control.position)}, nil)
	t.emit(Follow{From: t.control.position})
}

// recall takes in a predecessor's event.
func (t *term) recall(offset int64, event control.Event) {
	if unmet := event.Head().Unmet(); len(unmet) > 0 {
		cause := &ledger.UnmetError{Requires: unmet}
		t.fail(fmt.Errorf("%w: the control event at offset %d cannot be read: %w", ErrLasting, offset, cause))
		return
	}
	switch event := event.(type) {
	case *control.Committing:
		if event.ControlTopicID == "" || ledger.SameTopic(event.ControlTopicID, t.control.topicID) {
			decided, topics := slices.Sorted(slices.Values(event.Reports)), map[*topic]bool{}
			for _, offset := range decided {
				if topic := t.control.reported[offset]; topic != nil && !topics[topic] {
					topics[topic] = true
					topic.recallDecision(decided)
				}
			}
		}
	case *control.Heartbeat:
		t.health.RecallWaits(event.WaitingSinceMs)
	case *control.Committed:
		t.health.RecallWaits(event.WaitingSinceMs)
		for name, commit := range order.Of(event.LastCommits) {
			d := t.destination(name)
			d.lastCommit = commit
			d.reindex()
		}
		for name, frontier := range event.Frontier {
			if topic := t.topics[name]; topic != nil {
				topic.recalled = slices.DeleteFunc(topic.recalled, func(r *report) bool { return r.below(frontier) })
			}
		}
	case *control.Dropped:
		// The deferred reports stay: the predecessor may have read such a report only after the drop, and then decided
		// it.
		t.topic(event.Topic).recalled = nil
	case *control.Moving:
		topic := t.topic(event.Move.Topic)
		topic.recalled, topic.deferred = nil, nil
		topic.move = &move{topic: topic, decision: &event.Move, decided: true, controlOffset: offset}
	case *control.MoveResult:
		for _, topic := range t.topics {
			if topic.move != nil && topic.move.id() == event.ID {
				topic.move = nil
			}
		}
	case *control.KnownTables:
		t.recallKnown(event)
	case *control.KnownChanges:
		t.recallChanges(event)
	}
}

// recallDecision moves the reports that a committing event names from deferred to recalled. Reports are decided in log
// order, so a report that the event passed over had been rejected.
func (t *topic) recallDecision(offsets []int64) {
	passed := 0
	for i, r := range t.deferred {
		if _, named := slices.BinarySearch(offsets, r.offset); named {
			t.recalled, passed = append(t.recalled, r), i+1
		}
	}
	t.deferred = slices.Delete(t.deferred, 0, passed)
}

// finishReading links each topic to every destination that must be loaded before the topic can start.
func (t *term) finishReading() {
	t.phase, t.lastPaused, t.control.reported = loading, t.pauses.Paused, nil
	if !guard.LastCommits.On() {
		for _, d := range t.destinations {
			d.lastCommit.Number, d.lastCommit.Epoch = 0, 0
		}
	}
	t.health.InheritWaits()
	t.linkKnown()
	for _, topic := range order.Of(t.topics) {
		for _, r := range topic.recalled {
			for _, files := range r.Tables {
				topic.link(t.destination(files.Table))
			}
		}
		if topic.move != nil {
			topic.move.enqueue()
		}
	}
}

func (t *term) beginServing() {
	t.phase, t.servingSince, t.lastFailure = serving, t.now, ""
	t.counts.Terms++
	t.history.Add(status.BecameLeader, t.cfg.Name, t.epoch, t.now)
	t.chooseFirstStarts()
	t.wakeAll()
	t.known.rewrite = true
	t.rounds.wanted, t.rounds.firstBy = true, t.now.Add(HeartbeatInterval)
	t.log(BecameLeader, "epoch", t.epoch, "coordinator", t.cfg.Name, "control_offset", t.control.position)
	if paused := t.pauses.Paused; paused.Group || len(paused.Topics) > 0 {
		t.logPauses()
	}
}

// chooseFirstStarts marks the topics that `start` applies to, if they turn out to have no progress. At the group's
// first start, it marks every topic that exists. At later starts, it marks the existing topics that the settings newly
// name. A topic that appears after it was configured is not marked, since it has no history to leave out.
func (t *term) chooseFirstStarts() {
	for name, topic := range t.topics {
		_, named := t.cfg.Topics[name]
		_, namedBefore := t.routing[name]
		added := named && t.routing != nil && !namedBefore && !t.cfg.StandIn
		if (!t.startedBefore || added) && !topic.ready {
			topic.firstStart = topic.configured && !topic.meta.Missing
		}
	}
	if !t.startedBefore {
		t.routing = map[string]string{}
	}
}
