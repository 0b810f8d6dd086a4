package verify

import (
	"slices"

	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/status"
	"github.com/icefence/icefence/internal/tablefmt"
)

// notes explains the account's counts.
func (c *comparison) notes(cfg *config.Config, a *Account) Notes {
	group, notes := cfg.Group, Notes{}
	note, count := notes.AddIf, notes.AddCount

	note(len(c.topic.fromTables) > 0,
		"Group %s has no offsets of icefence's for partitions %s, so their frontier is the one stored in the tables.",
		group, status.List(c.topic.fromTables))
	note(!c.main.exists(), "Table %s does not exist.", c.main.name)
	if len(c.stored) == 0 {
		assumed := "every record is expected"
		if c.pipeline.Start != (spec.Start{}) {
			assumed = "as `start` is not earliest, every offset counts as before the start"
		}
		note(true, "Group %s has committed nothing of this topic to the table, so where it began is unknown: %s.",
			group, assumed)
	}
	note(c.tookOver(), "Checking starts where the group last took over from a Kafka Connect sink. "+
		"Earlier offsets count as before the start.")
	note(c.beganLate() && !c.tookOver() && c.main.commitCounts == nil,
		"The table began above offsets that Kafka still holds. "+
			"If it should have them, `icefence offsets replay` reads them.")
	note(c.holdsKeys() && len(c.main.stored(c.topic.name).Gaps) > 0,
		"Offsets that passed while the settings sent the topic elsewhere count as skipped. "+
			"`icefence offsets` shows these gaps, and a replay fills them.")
	for _, of := range []*table{c.main, c.dead} {
		note(of.head.RolledBack, "Table %s was rolled back past a commit of this group.", of.name)
		if of.exists() && of.commitCounts == nil {
			paths, _ := of.origin()
			note(paths.Timestamp.Path == "", "Table %s has no %s.timestamp, so only offsets were compared.",
				of.name, tablefmt.OriginColumn)
		}
	}
	count(c.anonymous, "Rows that name no offset in "+tablefmt.OriginColumn+", and were left out: %s.")
	count(c.earlier, "Rows from before the topic was restarted, which were left out: %s.")
	count(c.uncompared, "Rows and dead letters that were checked only for repeats, "+
		"as their record is gone or before the start: %s.")
	note(c.counts[Deleted]+c.counts[Compacted] > 0,
		"An offset that is no longer in Kafka and has no row may have been a tombstone, a marker or a lost record; "+
			"that cannot be told.")
	note(c.counts[Deleted] > 0 && c.counts[Compacted]+c.orphaned > 0,
		"Below the log's start, compaction cannot be told from retention.")
	note(c.counts[Missing] > 0 && c.pipeline.DeadLetters.To == spec.DeadLettersDrop,
		"`dead-letters` is drop: a record that did not fit the table then, but fits it now, counts as missing.")
	note(c.counts[Dropped] > 0 && slices.Contains(cfg.TablesOf(c.topic.name), c.pipeline.DeadLetters.Unrouted),
		"Records that routing keeps out of this table count as dropped. Whether they reached %s, "+
			"or a table that is gone, is not checked.",
		c.pipeline.DeadLetters.Unrouted)
	count(c.beyondReplay, "Repeats that a replay cannot repair, as their record is gone or before the start: %s. "+
		"Delete the extra rows with another engine.")
	count(c.byCount, "Erased rows that are known by their number in a range of offsets, and not one by one: %s.")
	count(c.byTotals, "Erased rows that are known only from the table's totals, "+
		"as another engine's snapshots expired or could not be read: %s. "+
		"A fault of that engine's would look the same.")
	note(c.undecidedMissing > 0,
		"Missing offsets that lie where another engine may have deleted rows: %s. What is known of its deletes "+
			"explains at most %s of them, so which were deleted and which were lost cannot be told.",
		render.Count(c.undecidedMissing), render.Count(min(c.undecidedMissing, c.undecidedQuota)))
	note(c.likeRollback, "Only the newest rows left in another engine's expired snapshots. "+
		"A rollback would look the same as a delete.")
	if !c.restarted() {
		count(c.belowDeletes, "Problems that no replay is offered for, "+
			"as it could bring back rows that another engine deleted or updated: %s. "+
			"See --restore-deleted in `icefence offsets replay --help`.")
	}
	note(len(a.ReplayFrom) > 0 && c.orphaned > 0 && !c.holdsKeys(),
		"Compaction has removed records that have rows. A replay removes those rows for good.")
	note(a.Counts.Problems() > 0 && c.restarted(),
		"The topic was restarted, so this table cannot be replayed; replay into a new table.")
	return notes
}

func (c *comparison) tookOver() bool {
	return slices.ContainsFunc(c.stored, func(stored ledger.Topic) bool { return stored.CutOver != nil })
}

// beganLate reports whether the table starts above offsets that Kafka still has. That happens if it was added or
// created again while the group ran, or with a `start` other than earliest.
func (c *comparison) beganLate() bool {
	for partition, s := range c.topic.scopes {
		if len(c.stored) > 0 && min(c.rules(partition).start, s.to) > max(s.log.Start, s.from) {
			return true
		}
	}
	return false
}
