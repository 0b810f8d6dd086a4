package offsets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
)

// Replay is an operator's request to read records again.
type Replay struct {
	// Tables are replayed together with their dead-letter and deletes tables.
	// All adds every other table that a topic's pipelines feed.
	Tables []string
	All    bool
	From   Position
	// Force allows a replay that may remove rows whose records Kafka has compacted away, or is about to delete.
	Force bool
	// RestoreDeleted allows a replay that brings back rows which another engine deleted or updated.
	RestoreDeleted bool
}

// PlanReplay plans a replay of each of the state's topics. It refuses a replay that would remove rows and could not
// write them again.
func (g Group) PlanReplay(ctx context.Context, state *State, replay Replay) ([]Plan, error) {
	if replay.From.Offsets != nil {
		// A list of offsets names no topic, so exactly one topic must be selected.
		if _, err := state.onlyTopic(control.Replay); err != nil {
			return nil, err
		}
	}
	retentions, retentionErr := g.Retentions(ctx, state)
	var plans []Plan
	for name, topic := range order.Of(state.Topics) {
		if topic.Archive != "" || (replay.From.Name == Gaps && len(topic.Gaps) == 0 && state.hasGaps()) {
			continue
		}
		plan, err := g.planTopicReplay(ctx, state, topic, replay)
		if err != nil {
			return nil, err
		}
		holdsRows, err := g.checkRows(ctx, state, plan)
		if err != nil {
			return nil, err
		}
		if holdsRows && plan.Offsets() > 0 {
			if err := g.checkDeletes(ctx, &plan); err != nil {
				return nil, err
			}
			retention, known := retentions[name]
			risk := fmt.Errorf("cannot tell whether topic %s is compacted, "+
				"which takes the DescribeConfigs permission: %w", name, retentionErr)
			if known {
				risk = g.riskOfLoss(ctx, plan, retention)
			}
			if risk != nil && !replay.Force {
				return nil, fmt.Errorf("%w; or add --force", risk)
			}
			if !plan.onlyKeyed || risk != nil {
				plan.Warnings = append(plan.Warnings, removalWarning(retention, risk))
			}
		}
		plans = append(plans, plan)
	}
	return plans, nil
}

func (g Group) planTopicReplay(ctx context.Context, state *State, topic *Topic, replay Replay) (Plan, error) {
	if err := state.checkMovable(topic, control.Replay); err != nil {
		return Plan{}, err
	}
	plan := Plan{Kind: control.Replay, Topic: topic, RestoreDeleted: replay.RestoreDeleted}
	if err := g.chooseTables(state, &plan, replay); err != nil {
		return Plan{}, err
	}

	var err error
	switch replay.From.Name {
	case Ledger:
		plan.To, err = state.survivingLedger(topic, plan.Tables)
	case Gaps:
		plan.To, err = topic.gapStarts(plan.Tables)
	default:
		plan.AcceptGaps = replay.From.Name == Frontier
		plan.To, err = g.resolve(ctx, topic, replay.From)
	}
	if err = cmp.Or(err, state.validate(plan)); err != nil {
		return Plan{}, err
	}
	for partition, offset := range order.Of(plan.To) {
		extent := topic.Extents[partition]
		// For a time before its first record, Kafka returns that first record, even if it has deleted records that came
		// after the time.
		timeExpired := !replay.From.Time.IsZero() && offset == extent.Start &&
			offset > state.start(topic, plan.Tables, partition)
		switch {
		case offset > extent.End:
			return Plan{}, ledger.OutsideLog(topic.Name, partition, extent, offset)
		case offset >= topic.Frontier[partition]:
			delete(plan.To, partition)
		case timeExpired:
			return Plan{}, ledger.TooFarBack(topic.Name, partition, extent)
		}
	}
	g.widenIfRerouted(state, &plan)
	g.noteMissing(state, &plan)
	plan.onlyKeyed = !slices.ContainsFunc(plan.Tables, func(table string) bool {
		main := g.mainTable(state, table)
		holdsLetters := g.Config.HoldsDeadLetters(table) && state.Tables[table].HasRows
		return !slices.Contains(plan.Keyed, main) || (holdsLetters && main != table)
	})
	if err := state.checkCutOver(plan); err != nil {
		return Plan{}, err
	}
	state.warnOfRollbackLoss(&plan)
	g.warnOfMissingRecords(state, &plan)
	plan.warnOfGaps()
	return plan, nil
}

// start returns the lowest offset of a partition that any of the tables was offered.
func (s *State) start(topic *Topic, tables []string, partition int32) int64 {
	start := topic.Extents[partition].Start
	for _, table := range tables {
		if stored, fed := s.Tables[table].State.Topics[topic.Name]; fed {
			start = min(start, stored.Start[partition])
		}
	}
	return start
}

// survivingLedger returns the offsets from which a rollback may have taken rows out of any of the tables.
func (s *State) survivingLedger(topic *Topic, tables []string) (control.Offsets, error) {
	var offsets control.Offsets
	for _, table := range tables {
		head := s.Tables[table]
		if !head.RolledBack {
			continue
		}
		if head.Surviving == nil {
			return nil, fmt.Errorf("no readable commit of this group is left in the history of table %s; "+
				"use --from earliest", table)
		}
		lost, left := head.State.Topics[topic.Name], head.Surviving.Topics[topic.Name]
		if head.Restored {
			// Restored metadata does not show what the table had before, so assume everything up to the frontier.
			lost.Ledger, lost.Generation = topic.Frontier, topic.Generation
		}
		if left.TopicID != "" && left.Generation != lost.Generation {
			return nil, fmt.Errorf("table %s was rolled back past a replay, skip or restart; use --from earliest, "+
				"or a time", table)
		}
		if offsets == nil {
			offsets = control.Offsets{}
		}
		for partition, taken := range lost.Ledger {
			// The surviving commit has all the table's records below the frontier that it stores.
			from := max(left.Ledger[partition], left.Frontier[partition], lost.Start[partition])
			if earlier, set := offsets[partition]; from < taken && (!set || from < earlier) {
				offsets[partition] = from
			}
		}
	}
	if offsets == nil {
		return nil, errors.New("--from ledger is for a table that was rolled back, and none of these was; " +
			"give a time, offsets or earliest")
	}
	return offsets, nil
}
