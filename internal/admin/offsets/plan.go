package offsets

import (
	"fmt"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
)

// Plan is a move that has been checked but not yet requested. [Group.Apply] carries it out.
type Plan struct {
	Kind  control.MoveKind
	Topic *Topic
	// To holds the next offset to read, for the partitions that the operator chose.
	To control.Offsets
	// Tables lists the tables of a replay or an adoption.
	Tables   []string
	Warnings []string
	// Keyed holds those of a replay's tables that are keyed. They keep their rows until records replace them.
	Keyed []string
	// Missing holds those of a replay's tables that do not exist.
	Missing []string
	// onlyKeyed is set if the replay removes no row, other than from deletes tables.
	onlyKeyed bool
	// RestoreDeleted is as in [Replay].
	RestoreDeleted bool
	// Handover is set for a skip that passes the topic to or from a connector or another group.
	Handover *control.Handover
	// Truncated and AcceptGaps are as in [control.MoveRequest].
	Truncated  control.Offsets
	AcceptGaps bool
}

// Offsets counts the offsets between the frontier and the plan's target.
func (p Plan) Offsets() (count int64) {
	for partition, to := range p.To {
		frontier := p.Topic.Frontier[partition]
		count += max(to, frontier) - min(to, frontier)
	}
	return count
}

// target returns a partition's frontier after the move.
func (p Plan) target(partition int32) int64 {
	if to, moved := p.To[partition]; moved {
		return to
	}
	return p.Topic.Frontier[partition]
}

func (p *Plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// validate checks the plan's target as the coordinator will, so that a dry run fails where the move would.
func (s *State) validate(plan Plan) error {
	frontier := plan.Topic.Frontier
	if s.checkIdentity(plan.Topic) != nil {
		frontier = nil
	}
	request := &control.MoveRequest{Kind: plan.Kind, Topic: plan.Topic.Name, To: plan.To}
	_, err := ledger.Target(request, frontier, plan.Topic.Extents)
	return err
}

// onlyTopic returns the one selected topic, if it allows a move of that kind.
func (s *State) onlyTopic(kind control.MoveKind) (*Topic, error) {
	names := order.Keys(s.Topics)
	if len(names) != 1 {
		return nil, fmt.Errorf("this concerns one topic, and the settings select %d; name it with --topic", len(names))
	}
	topic := s.Topics[names[0]]
	return topic, s.checkMovable(topic, kind)
}

// checkMovable refuses a topic that is missing or has no progress. A topic that needs a restart allows no other move.
func (s *State) checkMovable(topic *Topic, kind control.MoveKind) error {
	needsRestart := s.checkIdentity(topic) != nil || len(topic.truncated()) > 0
	switch {
	case topic.Missing || (needsRestart && kind != control.Restart):
		return fmt.Errorf("topic %s: %w", topic.Name, s.topicStop(topic))
	case !topic.Found():
		return fmt.Errorf("the group has no progress in topic %s to change; check `group`, "+
			"and use `start` to choose where a new group begins", topic.Name)
	}
	return nil
}
