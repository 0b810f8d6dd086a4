package upkeep

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/catalog/branch"
	"github.com/icefence/icefence/internal/catalog/progress"
)

// expiry lists what may be removed from a table's metadata.
type expiry struct {
	// snapshots are oldest first, so that removing only some leaves no hole in a branch's history.
	snapshots []int64
	// refs are the tags and branches that have outlived their own retention.
	refs []string
	// copied holds summary entries for the new snapshot, so that another writer still finds its progress
	// after the expiry.
	copied map[string]string
	// total counts the table's snapshots.
	total int
}

// retention is Iceberg's rule for a branch, with limits on the count and on the size of the metadata.
type retention struct {
	maxAgeMs, maxRefAgeMs int64
	minCount, maxCount    int64
	maxBytes              int64
}

// retentionOf applies neither limit if the table sets a maximum age, since readers may rely on that age.
func retentionOf(policy Policy, properties iceberg.Properties) (retention, error) {
	r := retention{
		maxAgeMs: policy.settings.SnapshotAge.Milliseconds(), maxRefAgeMs: math.MaxInt64,
		// maxCount leaves room for the snapshot that the expiring commit adds.
		minCount: 1, maxCount: int64(policy.settings.SnapshotCount) - 1, maxBytes: policy.budget,
	}
	for _, own := range []struct {
		key  string
		into *int64
	}{
		{table.MaxSnapshotAgeMsKey, &r.maxAgeMs}, {table.MaxRefAgeMsKey, &r.maxRefAgeMs},
		{table.MinSnapshotsToKeepKey, &r.minCount},
	} {
		if text, set := properties[own.key]; set {
			var err error
			*own.into, err = strconv.ParseInt(text, 10, 64)
			if err != nil || *own.into < 1 {
				return retention{},
					fmt.Errorf("the table's %s is %.40q; set it to a positive number, or remove it", own.key, text)
			}
		}
	}
	if _, set := properties[table.MaxSnapshotAgeMsKey]; set {
		r.maxCount, r.maxBytes = math.MaxInt64, math.MaxInt64
	}
	return r, nil
}

func (r retention) of(ref table.SnapshotRef) retention {
	if ref.MaxSnapshotAgeMs != nil {
		r.maxAgeMs, r.maxCount, r.maxBytes = *ref.MaxSnapshotAgeMs, math.MaxInt64, math.MaxInt64
	}
	if ref.MinSnapshotsToKeep != nil {
		r.minCount = max(1, int64(*ref.MinSnapshotsToKeep))
	}
	if ref.MaxRefAgeMs != nil {
		r.maxRefAgeMs = *ref.MaxRefAgeMs
	}
	return r
}

// expirable returns what may expire now. size is that of the metadata's JSON.
// The head of every branch stays, so a commit never expires its own parent, which readers may just have loaded.
func expirable(view table.Metadata, size int64, policy Policy, nowMs int64) (expiry, error) {
	if !policy.collects {
		return expiry{}, nil
	}
	rule, err := retentionOf(policy, view.Properties())
	if err != nil {
		return expiry{}, err
	}
	all := view.Snapshots()
	byID := make(map[int64]*table.Snapshot, len(all))
	for i := range all {
		byID[all[i].SnapshotID] = &all[i]
	}
	written := map[string]bool{table.MainBranch: true, branch.Name(view): true}
	for _, place := range progress.GroupBranches(view) {
		written[place.Branch] = true
	}

	due := expiry{total: len(all)}
	kept, onBranch := map[int64]bool{}, map[int64]bool{}
	refs := maps.Collect(view.Refs())
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		ref := refs[name]
		rule, head := rule.of(ref), byID[ref.SnapshotID]
		if head != nil && !written[name] && nowMs-head.TimestampMs > rule.maxRefAgeMs {
			due.refs = append(due.refs, name)
			continue
		}
		kept[ref.SnapshotID] = true
		if ref.SnapshotRefType != table.BranchRef {
			continue
		}
		var line []*table.Snapshot
		// The bound ends the loop even if the history has a cycle.
		for at := head; at != nil && len(line) < len(all); at = parentOf(at, byID) {
			line, onBranch[at.SnapshotID] = append(line, at), true
		}
		length := rule.lengthOf(line, size, nowMs)
		// A finished Flink job needs its progress only to recover from a failure at its very end, and
		// each run has a new id.
		marks := slices.DeleteFunc(foreignMarks(line, byID), func(mark foreignMark) bool {
			return mark.Finished() && nowMs-byID[mark.Origin].TimestampMs > rule.maxAgeMs
		})
		for _, mark := range marks {
			kept[mark.Origin] = true
		}
		// A summary can hold a copy of only one writer's progress. For each other writer, the history is kept as far
		// back as the snapshot that holds its progress.
		if last := len(marks) - 1; last >= 0 && marks[last].depth >= length && name == branch.Name(view) {
			due.copied, marks = marks[last].Copy(), marks[:last]
		}
		if len(marks) > 0 {
			length = max(length, marks[len(marks)-1].depth+1)
		}
		for _, snapshot := range line[:length] {
			kept[snapshot.SnapshotID] = true
		}
	}

	// A snapshot on no branch may be staged, or rolled back by mistake, so it expires only by age.
	all = slices.DeleteFunc(all, func(s table.Snapshot) bool {
		return kept[s.SnapshotID] || !onBranch[s.SnapshotID] && nowMs-s.TimestampMs <= rule.maxAgeMs
	})
	slices.SortStableFunc(all, func(a, b table.Snapshot) int {
		return cmp.Or(cmp.Compare(a.SequenceNumber, b.SequenceNumber), cmp.Compare(a.TimestampMs, b.TimestampMs))
	})
	for _, snapshot := range all {
		due.snapshots = append(due.snapshots, snapshot.SnapshotID)
	}
	return due, nil
}

// lengthOf returns how many snapshots of a branch the rule keeps. line is the branch's history, starting at its head.
func (r retention) lengthOf(line []*table.Snapshot, size, nowMs int64) int {
	most := min(r.maxCount, fitting(line, size, r.maxBytes))
	for i, snapshot := range line {
		if depth := int64(i); depth >= r.minCount && (depth >= most || nowMs-snapshot.TimestampMs > r.maxAgeMs) {
			return i
		}
	}
	return len(line)
}

// foreignMark is another writer's progress, and its depth below the branch's head.
type foreignMark struct {
	progress.Foreign
	depth int
}

// foreignMarks returns each writer's newest mark, nearest first. A copy counts only while its origin is in the table,
// so that a user can retire a writer by expiring that snapshot.
func foreignMarks(line []*table.Snapshot, byID map[int64]*table.Snapshot) (marks []foreignMark) {
	for depth, snapshot := range line {
		found, ok := progress.ForeignOf(snapshot)
		if ok && !slices.ContainsFunc(marks, func(newer foreignMark) bool { return newer.SameWriter(found) }) {
			marks = append(marks, foreignMark{found, depth})
		}
	}
	return slices.DeleteFunc(marks, func(mark foreignMark) bool { return byID[mark.Origin] == nil })
}

func parentOf(snapshot *table.Snapshot, byID map[int64]*table.Snapshot) *table.Snapshot {
	if snapshot.ParentSnapshotID == nil {
		return nil
	}
	return byID[*snapshot.ParentSnapshotID]
}

// checkOthers forbids expiry while the history is the only evidence that another group has lost commits.
func checkOthers(meta table.Metadata, own string) error {
	for _, place := range progress.GroupBranches(meta) {
		if place.Group == own || !place.Latest {
			continue
		}
		view, err := branch.View(meta, place.Branch)
		var position progress.Position
		if err == nil {
			position, err = progress.FindBrief(view, place.Group)
		}
		switch {
		case err != nil:
			return fmt.Errorf("the progress of group %.100q cannot be checked: %w", place.Group, err)
		case position.RolledBack:
			return fmt.Errorf("a rollback took commits of group %.100q, and expiry would hide that; "+
				"resolve it with icefence offsets or, "+
				"if that group is gone for good, remove the table property %.300q", place.Group, place.Key())
		}
	}
	return nil
}

// covers reports whether e includes every snapshot and ref that part removes.
func (e expiry) covers(part expiry) bool {
	allowed := setOf(e.snapshots)
	return !slices.ContainsFunc(part.snapshots, func(id int64) bool { return !allowed[id] }) &&
		!slices.ContainsFunc(part.refs, func(name string) bool { return !slices.Contains(e.refs, name) })
}

func setOf[T comparable](values []T) map[T]bool {
	set := make(map[T]bool, len(values))
	for _, value := range values {
		set[value] = true
	}
	return set
}
