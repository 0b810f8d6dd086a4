package catalog

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

const rollbackRemedy = "resolve it with icefence offsets"

// chain checks one group's commits, oldest first.
type chain struct {
	meta  table.Metadata
	group string
	// before is the last commit of any group, since all groups that write a table have its one key.
	before *progress.Commit
	// previous is the last commit that was checked. It is nil before the first commit that is kept, and after a commit
	// that cannot be read.
	previous *progress.Commit
	// taken is the end of the offsets that the table is known to have, from ranges and ledgers.
	taken      map[source]int64
	snapshotID int64
	violations []Violation
}

type source struct {
	topic      string
	generation int64
	partition  int32
}

func (c *chain) report(kind ViolationKind, format string, args ...any) {
	c.violations = append(c.violations,
		Violation{Kind: kind, Group: c.group, SnapshotID: c.snapshotID, Message: fmt.Sprintf(format, args...)})
}

func (c *chain) follow(entry historyEntry) {
	by, ours := progress.GroupOf(entry.Snapshot)
	if ours && by == c.group {
		c.snapshotID = entry.SnapshotID
		if entry.commit == nil {
			c.report(Unreadable, "%v", entry.unreadable)
		} else {
			c.check(entry.Snapshot, *entry.commit)
		}
		c.previous = entry.commit
	}
	if ours {
		c.before = entry.commit
	}
}

func (c *chain) check(entry *table.Snapshot, commit progress.Commit) {
	if c.previous != nil {
		c.checkState(c.previous.State, commit.State)
		if lost := commit.Number - c.previous.Number - 1; lost > 0 && len(commit.Moves) == 0 {
			c.report(RolledBack, "a rollback took %d of the commits before this one, and no operator's move followed",
				lost)
		}
	}
	c.checkRanges(commit)
	if commit.State.Key != nil {
		c.checkDeletes(entry, commit)
	}
	c.checkKey(entry, commit.State.Key)
}

func (c *chain) checkState(before, after ledger.State) {
	if after.Epoch < before.Epoch {
		c.report(EpochFell, "the epoch fell from %d to %d", before.Epoch, after.Epoch)
	}
	for _, name := range slices.Sorted(maps.Keys(before.Topics)) {
		was, is := before.Topics[name], after.Topics[name]
		if is.Generation < was.Generation {
			c.report(LedgerWentBack, "the generation of topic %s fell from %d to %d",
				name, was.Generation, is.Generation)
		}
		if is.Generation != was.Generation {
			continue
		}
		for _, partition := range slices.Sorted(maps.Keys(was.Ledger)) {
			if from, to := was.Ledger[partition], is.Ledger[partition]; to < from {
				c.report(LedgerWentBack, "the ledger of topic %s, partition %d, went back from %d to %d",
					name, partition, from, to)
			}
		}
	}
}

// checkRanges looks for overlaps. It also notes the ledger, which covers the ranges of expired snapshots.
func (c *chain) checkRanges(commit progress.Commit) {
	for _, r := range commit.Ranges {
		key := source{r.Topic, r.Generation, r.Partition}
		if r.From < c.taken[key] {
			c.report(Overlap, "it took offsets [%d, %d) of topic %s, partition %d, "+
				"but the table already had those below %d",
				r.From, r.To, r.Topic, r.Partition, c.taken[key])
		}
		c.taken[key] = max(c.taken[key], r.To)
	}
	for name, topic := range commit.State.Topics {
		for partition, next := range topic.Ledger {
			key := source{name, topic.Generation, partition}
			c.taken[key] = max(c.taken[key], next)
		}
	}
}

// checkHead returns only the storage's errors.
func (c *chain) checkHead(files iceio.IO, tableName string, landed control.TableCommit) error {
	c.snapshotID = 0
	switch position, err := progress.Find(files, c.meta, c.group); {
	case err == nil:
		c.checkPosition(tableName, position, landed)
	case !errors.Is(err, ledger.ErrUnreadable):
		return err
	case !slices.ContainsFunc(c.violations, func(v Violation) bool { return v.Message == err.Error() }):
		c.report(Unreadable, "%v", err)
	}
	return nil
}

func (c *chain) checkPosition(tableName string, position progress.Position, landed control.TableCommit) {
	if position.RolledBack {
		c.report(RolledBack, "the table was rolled back: the group's last commit, snapshot %d, "+
			"is no longer part of it; %s",
			position.Last.SnapshotID, rollbackRemedy)
		return
	}
	head := position.Head(c.meta)
	head.Expect(landed)
	if head.RolledBack {
		c.report(RolledBack, "the table's metadata was taken back: it has %d of the group's %d commits; %s",
			position.Last.Number, landed.Number, rollbackRemedy)
		return
	}
	if key := position.State.Key; key != nil && head.HasRows {
		if problem := progress.KeyProblem(c.meta, *key); problem != "" {
			c.report(KeyChanged, "%s", problem)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(position.State.Topics)) {
		stored := position.State.Topics[name]
		if len(stored.Gaps) > 0 && stored.Successor() == "" {
			c.report(Gap, "%s", ledger.GapProblem(tableName, name, stored.Gaps).Message)
		}
		if stored.Damaged {
			c.report(RolledBack, "the table was rolled back or replaced, and may still lack rows of topic %s; %s",
				name, rollbackRemedy)
		}
	}
}
