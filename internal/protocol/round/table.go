package round

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
)

// ErrEarlierKey withdraws the report that has stopped a keyed table, once the settings have been restored.
var ErrEarlierKey = errors.New("the report was made under earlier settings, which gave the table another key")

// table is the [kind] of an Iceberg table.
type table struct{ *destination }

func (tb table) String() string          { return "table " + tb.name }
func (table) events() *DestinationEvents { return &TableEvents }
func (table) hasSnapshots() bool         { return true }

func (tb table) checkTopic(t *topic) error {
	stored, found := tb.head.State.Topics[t.name]
	if stored.Damaged || tb.unreplayed[t.name] {
		return ledger.LostRows(tb.name, t.name)
	}
	// Only the current generation is checked. A table in a later generation may have recorded a restart that the
	// topic's other tables have yet to record.
	if found && t.ready && stored.Generation == t.Generation && !ledger.SameTopic(stored.TopicID, t.TopicID) {
		return fmt.Errorf("its ledger is for another topic named %s (id %s, now %s); "+
			"run `icefence offsets restart --topic %[1]s`", t.name, stored.TopicID, t.TopicID)
	}
	return tb.checkDeletes(t)
}

// reconcile is the first half of rule 4: a table whose ledger covers a report already has it.
func (tb table) reconcile() {
	var ours []*delivery
	for _, op := range slices.Collect(tb.deliveries()) {
		if progress := op.topic.progressIn(tb.head.State); op.report.redrive == nil && progress.Has(op.report.spans) {
			op.landed()
			if op.perhapsLanded {
				ours = append(ours, op)
			}
		}
	}
	if len(ours) > 0 {
		tb.recovered()
		tb.countCommit(ours)
	}
	if tb.retired() {
		clear(tb.absences)
	}
}

// take is the second half of rule 4: a table whose ledger reaches into a report refuses it.
func (tb table) take(c *commit, op *delivery) (ledger.Step, error) {
	if op.report.redrive != nil {
		return tb.takeRedriven(c, op)
	}
	t, state := op.topic, c.change.State
	if err := tb.conflict(t); err != nil {
		t.followMetadata() // This stops the topic.
		return ledger.Step{}, err
	}
	if err := tb.takeKey(c, op); err != nil {
		return ledger.Step{}, err
	}
	progress := t.progressIn(state)
	progress.RouteBy(op.report.Routing)
	spans, err := progress.Take(op.report.spans, op.files.Starts)
	if err == nil && op.files.UUID != tb.head.UUID {
		err = fmt.Errorf("%w (UUID %s)", ledger.ErrOtherTable, op.files.UUID)
	}
	progress.Generation, progress.Move = t.Generation, nil
	state.Topics[t.name] = progress
	c.files += op.files.FileCount
	step := ledger.Step{Append: &ledger.Append{Topic: t.name, Ranges: spans, Files: op.files}}
	return step, cmp.Or(err, state.CheckAge(op.files))
}

// takeKey is keyed rule 9: a table has one key, which changes only while the table has no rows.
func (tb table) takeKey(c *commit, op *delivery) error {
	stored, reported := c.change.State.Key, op.files.Key
	switch {
	case op.files.UUID != tb.head.UUID:
		return nil // The report is refused for that.
	case stored.Equal(reported) || !tb.head.HasRows || !guard.OneKey.On():
		c.change.State.Key = reported
		return nil
	case !op.topic.routesLike(op.report.Routing):
		return ErrEarlierKey
	}
	return &ledger.KeyError{Stored: stored, Reported: reported}
}

// progressIn returns a table's progress in the topic, or a fresh progress if the table has not followed this topic
// before.
func (t *topic) progressIn(state ledger.State) ledger.Topic {
	stored := state.Topics[t.name]
	if stored.Follows(t.ClusterID, t.TopicID) {
		stored.TopicID = ledger.BestTopicID(t.TopicID, stored.TopicID)
		return stored
	}
	return ledger.Topic{
		ClusterID: t.ClusterID, TopicID: t.TopicID, Start: maps.Clone(t.origin),
		Restarted: stored.Restarted || len(stored.Ledger) > 0,
	}
}

func (tb table) complete(c *commit) {
	state, taking, fed := &c.change.State, map[*report]bool{}, map[string]*topic{}
	for _, op := range c.deliveries {
		taking[op.report], fed[op.topic.name] = true, op.topic
	}
	for name, t := range fed {
		stored := state.Topics[name]
		stored.Frontier = t.frontierAfter(taking)
		if state.Key == nil {
			stored.CaughtUpMs = 0
		} else {
			stored.CaughtUpMs = t.caughtUpMs(stored.CaughtUpMs)
		}
		state.Topics[name] = stored
	}
	state.ValidThroughMs = max(state.ValidThroughMs, tb.validThrough(taking))
	state.CutoffMs = tb.upkeep.AppendCutoff()
	tb.upkeep.StoreWidenings(state)
}

// frontierAfter returns the frontier as it will stand once one table has taken the reports in taking, whatever the
// other tables do.
func (t *topic) frontierAfter(taking map[*report]bool) control.Offsets {
	frontier := maps.Clone(t.Frontier)
	for _, r := range t.reports {
		if !r.decided || (len(r.owed) > 1 && guard.StoredFrontier.On()) || (len(r.owed) == 1 && !taking[r]) {
			break
		}
		for _, span := range r.spans {
			frontier[span.Partition] = span.To
		}
	}
	return frontier
}

// validThrough returns the record time up to which the table will be complete once it has taken the reports in taking,
// or 0 if that time is unknown. The result is the minimum, over all partitions, of the latest timestamp that the table
// has. A partition that was read to its end counts as complete up to the time at which that end was seen, so a quiet
// partition holds nothing back.
func (tb table) validThrough(taking map[*report]bool) int64 {
	through, newest := int64(math.MaxInt64), int64(0)
	for _, t := range order.Of(tb.topics) {
		if !t.configured {
			continue
		}
		// A topic or partition that has appeared since the broker was asked may hold any later record.
		through = min(through, t.metaAt.UnixMilli())
		if t.meta.Missing {
			continue
		}
		if !t.ready || t.move != nil || t.stop != "" || len(tb.gapsIn(t.name)) > 0 {
			return 0
		}
		position, latestMs := tb.progressAfter(t, taking)
		for id, p := range t.meta.Partitions {
			complete := latestMs[id]
			newest = max(newest, complete)
			if p.Listed && position[id] >= p.End {
				complete = max(complete, t.metaAt.UnixMilli())
			}
			through = min(through, complete)
		}
	}
	return max(0, min(through, newest))
}

// progressAfter returns, by partition, the offset up to which the table will have the topic once it has taken the
// reports in taking, and the latest timestamp below that offset.
func (tb table) progressAfter(t *topic, taking map[*report]bool) (position, latestMs map[int32]int64) {
	position, latestMs = maps.Clone(t.Frontier), maps.Clone(t.latestMs)
	for _, r := range t.reports {
		if _, owed := r.owed[tb.name]; !r.decided || (owed && !taking[r]) {
			break
		}
		for _, span := range r.spans {
			position[span.Partition] = span.To
			latestMs[span.Partition] = max(latestMs[span.Partition], span.MaxTimestampMs)
		}
	}
	return position, latestMs
}

func (tb table) admit(m *move, decision *control.Move) error {
	t, exists := m.topic, tb.head.UUID != ""
	switch {
	case !m.concerns(tb.destination):
		return nil
	case tb.conflict(t) != nil:
		return nil // The settings do not feed the table, and a commit would add a ledger beside the other group's.
	case decision.Kind == control.Skip && (!exists || tb.damage() != nil):
		return nil // A commit would hide the damage.
	case decision.Kind == control.Replay:
		if err := tb.head.State.CheckReplay(tb.name, t.name, decision.TopicID); err != nil {
			return err
		}
		if exists && !t.settings.feeds(tb.name) {
			return fmt.Errorf("the coordinator's settings do not send topic %s to table %s, "+
				"so the rows that a replay removes would not come back", t.name, tb.name)
		}
	}
	decision.Tables[tb.name] = tb.head.UUID
	return nil
}
