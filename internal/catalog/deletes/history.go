package deletes

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/erasure"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

func count(s *table.Snapshot, key string, unknown int64) int64 {
	if s.Summary == nil {
		return unknown
	}
	return s.Summary.Properties.GetInt64(key, unknown)
}

func is(s *table.Snapshot, operation table.Operation) bool {
	return s.Summary != nil && s.Summary.Operation == operation
}

// shrinkage is how many more rows the snapshot's removed data files had than its added ones.
func shrinkage(s *table.Snapshot) int64 {
	return count(s, snapshot.DeletedRecords, 0) - count(s, snapshot.AddedRecords, 0)
}

// event is a snapshot that is newer than the stored record. commit is set if it is the group's, and may be brief.
type event struct {
	*table.Snapshot
	commit *progress.Commit
}

func (e event) byIcefence() bool {
	_, ours := progress.GroupOf(e.Snapshot)
	return ours
}

// Find returns the stored record, plus unread entries that stand for what other engines have done since. It reads no
// data file. Its errors are those of [progress.CommitOf].
func Find(files iceio.IO, meta table.Metadata, group string, position progress.Position) (erasure.Record, error) {
	record, err := findOwn(files, meta, group, position)
	// A renamed group inherits a topic's deletes along with its progress.
	for _, from := range slices.Compact(slices.Sorted(maps.Values(position.Inherited))) {
		var theirs erasure.Record
		former, formerErr := progress.Find(files, meta, from)
		if formerErr == nil {
			theirs, formerErr = findOwn(files, meta, from, former)
		}
		err = cmp.Or(err, formerErr)
		record = record.Adopt(theirs, func(topic string) bool { return position.Inherited[topic] == from })
	}
	return record, err
}

func findOwn(files iceio.IO, meta table.Metadata, group string, position progress.Position) (erasure.Record, error) {
	at, record, err := readProperty(meta, group)
	if err != nil || position.Last.Number == 0 || meta.CurrentSnapshot() == nil {
		return erasure.Record{}, err
	}
	w := walk{files: files, record: record, previous: at, state: position.State, latest: position.State}
	var events []event
	for s := range progress.Ancestry(meta, meta.CurrentSnapshot()) {
		next := event{Snapshot: s}
		if by, ours := progress.GroupOf(s); ours && by == group {
			commit, err := progress.BriefCommitOf(s)
			if err != nil {
				return erasure.Record{}, err
			}
			next.commit = &commit
			if commit.Number <= at.Number {
				// If the commit is older than the record, the table was rolled back, and the later deletes were rolled
				// back too.
				slices.Reverse(events)
				w.record, w.previous = record.AsOf(commit.Number), markOf(commit.Number, s, commit.State)
				w.setState(next)
				return w.over(events)
			}
		} else if s.SnapshotID == at.SnapshotID {
			// Another group has brought the record up to this snapshot.
			slices.Reverse(events)
			return w.over(events)
		}
		events = append(events, next)
	}
	slices.Reverse(events)
	return w.afterExpiry(events, position)
}

// walk adds snapshots to a record, oldest first.
type walk struct {
	files  iceio.IO
	record erasure.Record
	// previous holds the number of the group's last commit so far, and names the last snapshot that was walked, whoever
	// made it.
	previous mark
	// state has a ledger that is above every row of the table, unless it is the brief state of the snapshot briefOf.
	// Few tables have deletes, so such a snapshot is read only once its offsets are needed.
	state   ledger.State
	briefOf *table.Snapshot
	// latest is the state of the group's last commit, which stands in for offsets that are lost.
	latest ledger.State
	// err is the first error of such a read.
	err error
	// open is set while the record's last unread entry ends at the previous snapshot.
	open bool
}

func (w *walk) setState(e event) { w.state, w.briefOf = e.commit.State, e.Snapshot }

func (w *walk) read(s *table.Snapshot) (commit progress.Commit) {
	if w.err == nil {
		commit, w.err = progress.CommitOf(w.files, s)
	}
	if errors.Is(w.err, progress.ErrEntriesLost) {
		// The table must go on. A later ledger is above all the rows that are left, so no delete of them is forgotten.
		commit.State, w.err = w.latest, nil
	}
	return commit
}

func (w *walk) over(events []event) (erasure.Record, error) {
	for _, e := range events {
		switch {
		case e.commit != nil:
			if len(w.record.Deleted)+len(w.record.Changed)+len(w.record.Unread) > 0 {
				w.record = advance(w.record, w.read(e.Snapshot))
			}
			w.setState(e)
			w.previous.Number, w.open = e.commit.Number, false
		case e.byIcefence() || is(e.Snapshot, table.OpReplace):
			// Such a snapshot should remove no row, so a missing row counts as lost and not as deleted.
			w.open = false
		case w.open || !is(e.Snapshot, table.OpAppend):
			entry := w.entry()
			dropped, positions := w.deletedBy(e.Snapshot)
			entry.Snapshot, entry.Dropped, entry.Masked = e.SnapshotID, entry.Dropped+dropped, entry.Masked+positions
		}
		w.previous = markOf(w.previous.Number, e.Snapshot, w.state)
	}
	w.record.Unread = slices.DeleteFunc(w.record.Unread, func(u erasure.Unread) bool { return len(u.Below) == 0 })
	return w.record, w.err
}

// deletedBy counts the rows that another engine's snapshot removed with their files, and those that it deleted by
// position.
func (w *walk) deletedBy(s *table.Snapshot) (dropped, positions int64) {
	dropped, positions = max(0, shrinkage(s)), count(s, snapshot.AddedPositionDeletes, 0)
	if w.state.Key == nil {
		return dropped, positions
	}
	// The positions of the delete files that it removed were deleted before.
	// It has repeated them, or dropped their rows.
	earlier := count(s, snapshot.RemovedPositionDeletes, 0)
	repeated := min(positions, earlier)
	return max(0, dropped-(earlier-repeated)), positions - repeated
}

// entry returns the open unread entry, or else begins a new entry after the previous snapshot.
func (w *walk) entry() *erasure.Unread {
	if !w.open {
		if w.briefOf != nil {
			w.state, w.briefOf = w.read(w.briefOf).State, nil
		}
		below := map[string]control.Offsets{}
		for name, topic := range w.state.Topics {
			if len(topic.Ledger) > 0 {
				below[name] = topic.Ledger
			}
		}
		w.open, w.record.Unread = true, append(w.record.Unread, erasure.Unread{
			After: w.previous.Number, Base: w.previous.SnapshotID, Sequence: w.previous.Sequence, Below: below,
		})
	}
	return &w.record.Unread[len(w.record.Unread)-1]
}

// afterExpiry walks a history that does not reach back to the record's commit, or for which there is no record.
func (w *walk) afterExpiry(events []event, position progress.Position) (erasure.Record, error) {
	at, oldest := w.previous, events[0]
	expiredCommits := position.Last.Number - at.Number
	if first := slices.IndexFunc(events, func(e event) bool { return e.commit != nil }); first >= 0 {
		expiredCommits = events[first].commit.Number - 1 - at.Number
		w.setState(events[first])
	} else if position.RolledBack && oldest.ParentSnapshotID == nil && !slices.ContainsFunc(events, event.byIcefence) {
		return erasure.Record{}, nil // The table is as it was before any group's first commit.
	} else if position.RolledBack {
		w.previous.SnapshotID = 0
		return w.over(events)
	}
	if at.Number == 0 && expiredCommits == 0 {
		// What came before the group's first commit concerns none of its rows.
		w.state, w.briefOf = ledger.State{}, nil
		return w.over(events)
	}
	if expiredCommits > 0 {
		w.previous.SnapshotID = 0 // The group's own replays may lie in between.
	}
	// Some engines erase the id of an expired parent, but sequence numbers still count the snapshots.
	adjacent := oldest.ParentSnapshotID != nil && *oldest.ParentSnapshotID == at.SnapshotID
	if adjacent || oldest.SequenceNumber > 0 && oldest.SequenceNumber-at.Sequence-1 <= expiredCommits {
		return w.over(events)
	}

	// Snapshots of other engines have expired unseen. The table's total says how many rows those snapshots removed.
	entry := w.entry()
	entry.Snapshot, entry.Unseen = oldest.SnapshotID, true
	total := count(oldest.Snapshot, snapshot.TotalRecords, -1)
	if expiredCommits == 0 && at.Records >= 0 && total >= 0 {
		entry.Dropped = max(0, at.Records-total-shrinkage(oldest.Snapshot))
	}
	if is(oldest.Snapshot, table.OpReplace) {
		entry.Base = 0
		// A compaction drops the rows that delete files hid.
		deleteFiles := count(oldest.Snapshot, snapshot.TotalDeleteFiles, 0)
		if deleteFiles+count(oldest.Snapshot, snapshot.RemovedDeleteFiles, 0) > 0 {
			entry.Dropped += max(0, shrinkage(oldest.Snapshot))
		}
	}
	// Any rewrite may have dropped the rows that the group itself had deleted from a keyed table.
	entry.Dropped = max(0, entry.Dropped-at.Positions)
	return w.over(events)
}

// advance forgets the offsets that a commit of the group has withdrawn, by a replay or a restart.
func advance(record erasure.Record, commit progress.Commit) erasure.Record {
	return record.Clip(func(topic string, partition int32) int64 {
		end := commit.State.Topics[topic].Ledger[partition]
		for _, move := range commit.Moves {
			if to, named := move.To[partition]; named && move.Topic == topic && move.Kind == control.Replay {
				end = min(end, to)
			}
		}
		return end
	})
}
