package catalog

import (
	"fmt"
	"maps"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// extent is the offsets of one partition that lie between a group's first range and its last.
type extent struct {
	group, topic, topicID string
	partition             int32
	from, to              int64
}

// extents has one extent for each group and partition, in the order of their first commits.
type extents struct {
	list  []*extent
	index map[extent]*extent
}

// check finds records that two groups have both loaded. No ledger can see that.
func (all *extents) check(only string) []Violation {
	var violations []Violation
	reported := map[[3]string]bool{}
	for i, later := range all.list {
		for _, earlier := range all.list[:i] {
			from, to := max(earlier.from, later.from), min(earlier.to, later.to)
			pair := [3]string{earlier.group, later.group, later.topicID}
			same := earlier.topic == later.topic && ledger.SameTopic(earlier.topicID, later.topicID)
			wanted := only == "" || only == earlier.group || only == later.group
			overlap := same && earlier.partition == later.partition && from < to
			if !overlap || !wanted || earlier.group == later.group || reported[pair] {
				continue
			}
			reported[pair] = true
			violations = append(violations, Violation{Kind: Overlap, Group: later.group, Message: fmt.Sprintf(
				"group %s has also loaded topic %s into this table, such as offsets [%d, %d) of partition %d; "+
					"stop one group, and replay the table with the other",
				earlier.group, later.topic, from, to, later.partition)})
		}
	}
	return violations
}

func (all *extents) add(commit progress.Commit) {
	for _, move := range commit.Moves {
		if move.Handover != nil && move.Handover.Icefence {
			// If the topic is handed back later, the group starts a new extent.
			maps.DeleteFunc(all.index, func(key extent, _ *extent) bool {
				return key.group == commit.Group && key.topic == move.Topic
			})
		}
		for _, e := range all.list {
			// A replay removes every group's rows.
			to, moved := move.To[e.partition]
			same := e.topic == move.Topic && ledger.SameTopic(e.topicID, move.TopicID)
			if moved && same && move.Kind == control.Replay {
				e.to = min(e.to, to)
			}
		}
	}
	for _, r := range commit.Ranges {
		key := extent{
			group: commit.Group, topic: r.Topic, topicID: commit.State.Topics[r.Topic].TopicID, partition: r.Partition,
		}
		if all.index[key] == nil {
			all.index[key] = new(key)
			all.list = append(all.list, all.index[key])
		}
		e := all.index[key]
		if e.from >= e.to {
			e.from, e.to = r.From, r.To
		}
		e.from, e.to = min(e.from, r.From), max(e.to, r.To)
	}
}
