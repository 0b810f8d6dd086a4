package offsets

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
	"github.com/icefence/icefence/internal/tablefmt"
)

// This file finds the rows that a replay could lose or leave out.

// expiryMargin is the retention time that a record must have left for a replay to rely on reading it.
const expiryMargin = time.Hour

// riskOfLoss says why rows that the plan removes might not come back.
func (g Group) riskOfLoss(ctx context.Context, plan Plan, retention kafka.Retention) error {
	name := plan.Topic.Name
	// A keyed table needs only each key's latest record, which compaction keeps.
	if retention.Compacted && !plan.onlyKeyed {
		return fmt.Errorf("topic %s is compacted, so rows whose records are gone would be removed for good; "+
			"replay into a new table", name)
	}
	if retention.Time == 0 {
		return nil
	}
	rewound := *plan.Topic
	rewound.Frontier = plan.To
	oldest, err := g.OldestUncommitted(ctx,
		&State{ClusterID: rewound.ClusterID, Topics: map[string]*Topic{name: &rewound}})
	if err != nil {
		return err
	}
	margin := min(expiryMargin, retention.Time/2)
	for partition := range order.Of(plan.To) {
		if at, answered := oldest[name][partition]; answered && time.Until(at.Add(retention.Time)) < margin {
			return fmt.Errorf("retention may delete the oldest records of topic %s, partition %d, within %s, "+
				"before they are read again; start later, or raise the topic's retention.ms", name, partition, margin)
		}
	}
	return nil
}

func removalWarning(retention kafka.Retention, forcedRisk error) string {
	warning := "The rows come back only once a worker has read them again, with settings that still name these tables."
	if retention.Bytes > 0 {
		warning += " The topic has a size limit, which may delete records before then."
	}
	if forcedRisk != nil {
		warning += " Forced, although " + forcedRisk.Error() + "."
	}
	return warning
}

// warnOfMissingRecords says what a new or re-created table will still lack, and which skips the replay undoes.
func (g Group) warnOfMissingRecords(s *State, plan *Plan) {
	for _, table := range plan.Tables {
		stored, fed := s.Tables[table].State.Topics[plan.Topic.Name]
		if s.Tables[table].Restored {
			plan.warn("The backup that table %s was restored from knows of no later DELETE or UPDATE. "+
				"Repeat those statements afterwards.", table)
		}
		var short []int32
		for partition, extent := range order.Of(plan.Topic.Extents) {
			if (!fed || stored.Damaged) && plan.target(partition) > extent.Start && g.mainTable(s, table) == table {
				short = append(short, partition)
			}
		}
		if len(short) > 0 {
			plan.warn("Table %s will lack earlier records that Kafka still has, in partitions %s; "+
				"--from earliest would load them.", table, status.List(short))
		}
		for _, span := range stored.Skipped {
			if to, moved := plan.To[span.Partition]; moved && to < span.To {
				plan.warn("Records that were skipped, such as offset %d of partition %d, "+
					"are offered to table %s again.", max(to, span.From), span.Partition, table)
				break
			}
		}
	}
}

// warnOfRollbackLoss warns if the replay starts above rows that a rollback removed.
func (s *State) warnOfRollbackLoss(plan *Plan) {
	needed, err := s.survivingLedger(plan.Topic, plan.Tables)
	if err != nil {
		return
	}
	var short []int32
	for partition, offset := range order.Of(needed) {
		if plan.target(partition) > offset {
			short = append(short, partition)
		}
	}
	if len(short) > 0 {
		plan.warn("Rows that the rollback removed from partitions %s stay missing; "+
			"--from ledger would bring them back.", status.List(short))
	}
}

// checkRows reports whether any table holds rows, and refuses a table whose rows cannot be told apart by offset.
func (g Group) checkRows(ctx context.Context, state *State, plan Plan) (holdsRows bool, err error) {
	for _, table := range plan.Tables {
		snapshot, err := g.Catalog.Tables().Pin(ctx, table)
		if errors.Is(err, ledger.ErrNoTable) || (err == nil && snapshot.ID() == 0) {
			continue
		}
		if err != nil {
			return false, fmt.Errorf("table %s: %w", table, err)
		}
		if tablefmt.OriginName(snapshot.Table().Schema) == "" {
			return false, fmt.Errorf("table %s has no _kafka column, so its rows cannot be traced to their offsets; "+
				"replay into a new table", table)
		}
		head, topic := state.Tables[table], plan.Topic.Name
		if err := head.State.CheckReplay(table, topic, plan.Topic.ID); err != nil {
			return false, fmt.Errorf("%w, or accept this one as it is with "+
				"`icefence offsets restart --topic %s --from frontier`", err, topic)
		}
		for group, other := range order.Of(head.Others) {
			if hasKey(other.Topics, topic) && !hasKey(head.State.Topics, topic) {
				return false, fmt.Errorf("table %s has its rows of topic %s from group %s, not %s; check `group`",
					table, topic, group, g.Config.Group)
			}
		}
		holdsRows = true
	}
	return holdsRows, nil
}
