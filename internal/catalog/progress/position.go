package progress

import (
	"cmp"
	"errors"
	"iter"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/catalog/branch"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// clockToleranceMs is how much older than its parent Iceberg allows a snapshot's timestamp to be.
const clockToleranceMs = 60_000

// Position is where a group stands in one version of a table. It is zero if the group never committed.
type Position struct {
	Last  Last
	State ledger.State
	// RolledBack and Surviving are as in [ledger.Head].
	RolledBack bool
	Surviving  *ledger.State
	// Inherited names, by topic, the other group from which State took the topic's progress.
	Inherited map[string]string

	branch string
	// current is the branch's snapshot, or nil.
	current *table.Snapshot
	others  map[string]ledger.State
	// predecessor is the last commit of the group that handed its progress to this group. It is nil once this group has
	// a later commit.
	predecessor *Last
}

// Head returns the position as the protocol sees it.
func (p Position) Head(meta table.Metadata) ledger.Head {
	head := ledger.Head{
		UUID: meta.TableUUID().String(), Branch: p.branch, Number: p.Last.Number, State: p.State, Others: p.others,
		RolledBack: p.RolledBack, Surviving: p.Surviving,
		Connectors: connectorsSince(meta, *cmp.Or(p.predecessor, &p.Last)), FormatVersion: meta.Version(),
	}
	if p.current != nil {
		head.SnapshotID, head.HasRows = p.current.SnapshotID, mayHaveRows(p.current)
	}
	return head
}

// Find returns where a group stands in the branch that meta shows, with the progress that others have handed to it.
// It reads a file only if the group's property does not describe the branch. Its errors are those of [CommitOf].
func Find(files iceio.IO, meta table.Metadata, group string) (Position, error) {
	return find(meta, group, func(s *table.Snapshot) (Commit, error) { return CommitOf(files, s) })
}

// FindBrief is [Find] for callers that need no offsets. It reads no file, and its states may have no topics.
func FindBrief(meta table.Metadata, group string) (Position, error) {
	return find(meta, group, BriefCommitOf)
}

type commitReader func(*table.Snapshot) (Commit, error)

func find(meta table.Metadata, group string, read commitReader) (Position, error) {
	position, err := findOwn(meta, group, read)
	if err != nil {
		return Position{}, err
	}
	position.branch, position.current = branch.Name(meta), meta.CurrentSnapshot()
	// A branch that was made from main has main's snapshots, but the groups that wrote those snapshots do not write
	// this branch.
	groups := groupsWithProperty(meta)
	if position.Last.Number == 0 && position.branch == table.MainBranch {
		groups = Groups(meta)
	}
	for _, name := range groups {
		if name == group {
			continue
		}
		other, err := findOwn(meta, name, read)
		switch {
		case err == nil:
			position.addOther(group, name, other)
		// Unreadable progress is reported by its own group's coordinator.
		case !errors.Is(err, ledger.ErrUnreadable):
			return Position{}, err
		}
	}
	return position, nil
}

func (p *Position) addOther(group, name string, other Position) {
	if p.others == nil {
		p.others = map[string]ledger.State{}
	}
	p.others[name] = other.State
	inherited := p.State.Inherit(group, other.State)
	if len(inherited) == 0 {
		return
	}
	if p.Inherited == nil {
		p.Inherited = map[string]string{}
	}
	for _, topic := range inherited {
		p.Inherited[topic] = name
	}
	p.State.ValidThroughMs = max(p.State.ValidThroughMs, other.State.ValidThroughMs)
	if other.Last.TimestampMs > p.Last.TimestampMs {
		p.predecessor = &other.Last
	}
	if other.RolledBack && !p.RolledBack {
		p.RolledBack, p.Surviving = true, other.Surviving
	}
}

// findOwn compares the group's property with the history of the branch.
func findOwn(meta table.Metadata, group string, read commitReader) (Position, error) {
	position, err := readProperty(meta, propertyKey(group, branch.Name(meta)))
	if err != nil {
		return Position{}, err
	}
	var oldest *table.Snapshot
	for snapshot := range Ancestry(meta, meta.CurrentSnapshot()) {
		if snapshot.SnapshotID == position.Last.SnapshotID {
			return position, nil
		}
		oldest = snapshot
		if by, ours := GroupOf(snapshot); !ours || by != group {
			continue
		}
		commit, err := read(snapshot)
		if errors.Is(err, ErrEntriesLost) && commit.Number < position.Last.Number {
			// The table must still load, or no replay could mend it.
			position.RolledBack = true
			return position, nil
		}
		if err != nil {
			return Position{}, err
		}
		if commit.Number >= position.Last.Number {
			// The property was removed or is outdated, but the snapshot shows that the rows are there.
			return Position{Last: lastOf(commit, snapshot), State: commit.State}, nil
		}
		position.RolledBack, position.Surviving = true, &commit.State
		return position, nil
	}
	position.RolledBack = position.Last.Number > 0 && !mayDescendFrom(meta, oldest, position.Last)
	return position, nil
}

// mayDescendFrom reports whether the group's last commit may be an expired ancestor of a history that starts at oldest
// and has none of the group's commits. It returns false only if the metadata proves otherwise.
func mayDescendFrom(meta table.Metadata, oldest *table.Snapshot, last Last) bool {
	if oldest == nil {
		return false
	}
	parent := oldest.ParentSnapshotID
	if parent != nil && *parent == last.SnapshotID {
		return true
	}
	sequenced := last.SequenceNumber > 0
	if sequenced && oldest.SequenceNumber <= last.SequenceNumber ||
		!sequenced && oldest.TimestampMs < last.TimestampMs-clockToleranceMs {
		return false
	}
	kept := meta.SnapshotByID(last.SnapshotID)
	if kept == nil && (parent == nil || !sequenced) {
		return true
	}
	// The commit is still kept, for example by a tag, or it is not the parent.
	// It is an ancestor only if a snapshot in between has expired.
	for snapshot := range Ancestry(meta, kept) {
		if parent != nil && snapshot.ParentSnapshotID != nil && *parent == *snapshot.ParentSnapshotID {
			return false
		}
	}
	if !sequenced {
		return parent != nil
	}
	missing := oldest.SequenceNumber - last.SequenceNumber - 1
	for _, snapshot := range meta.Snapshots() {
		if snapshot.SequenceNumber > last.SequenceNumber && snapshot.SequenceNumber < oldest.SequenceNumber {
			missing--
		}
	}
	return missing > 0
}

// Ancestry yields head, which may be nil, and its ancestors as far as they are kept.
func Ancestry(meta table.Metadata, head *table.Snapshot) iter.Seq[*table.Snapshot] {
	return func(yield func(*table.Snapshot) bool) {
		seen := map[int64]bool{}
		for at := head; at != nil && !seen[at.SnapshotID]; at = meta.SnapshotByID(*at.ParentSnapshotID) {
			seen[at.SnapshotID] = true
			if !yield(at) || at.ParentSnapshotID == nil {
				return
			}
		}
	}
}
