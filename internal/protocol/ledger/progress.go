package ledger

import (
	"errors"
	"maps"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file recovers a topic's frontier. The group's offsets hold the frontier, and each table holds a copy as of its
// last commit. The coordinator, `offsets` and `verify` all call [Recover].

// Progress is where a group stands in one topic. The zero Progress means that nothing was found.
type Progress struct {
	ClusterID, TopicID string
	Generation         int64
	Frontier           control.Offsets
}

// Progress returns the group's progress as of the table's last commit.
func (t Topic) Progress() Progress {
	return Progress{ClusterID: t.ClusterID, TopicID: t.TopicID, Generation: t.Generation, Frontier: t.Frontier}
}

// Found reports whether any source held progress.
func (p Progress) Found() bool { return p.TopicID != "" }

// Merge keeps the highest generation, and within it the highest offset of each partition. It copies what it keeps.
func (p *Progress) Merge(other Progress) {
	if other.Found() && (!p.Found() || other.Generation > p.Generation) {
		*p = other
		p.Frontier = control.Offsets{}
	}
	if other.Found() && p.Matches(other.TopicID, other.Generation) {
		p.TopicID = BestTopicID(p.TopicID, other.TopicID)
		Raise(p.Frontier, other.Frontier)
	}
}

// Recover returns a topic's progress from the group's offsets and the topic's tables. It also returns the move that
// began the tables' latest generation, if that move may be unfinished. finished lists the generations in which a report
// is known to have been decided, since a decided report proves that its generation's move was finished.
func Recover(inOffsets Progress, tables []Topic, finished ...int64) (best Progress, unfinished *control.Move) {
	var inTables Progress
	for _, stored := range tables {
		inTables.Merge(stored.Progress())
		if stored.Move != nil && (unfinished == nil || stored.Move.Generation > unfinished.Generation) {
			unfinished = stored.Move
		}
	}
	// A table keeps a move only until its next append.
	appended := func(stored Topic) bool { return stored.Generation == unfinished.Generation && stored.Move == nil }
	if unfinished != nil && (unfinished.Generation < inTables.Generation ||
		slices.Contains(finished, unfinished.Generation) || slices.ContainsFunc(tables, appended)) {
		unfinished = nil
	}
	for _, stored := range tables {
		// After a lost control topic, two moves may have the same generation. Reading from the lower of their frontiers
		// loses nothing.
		if unfinished != nil && inTables.Matches(stored.TopicID, stored.Generation) {
			Lower(inTables.Frontier, stored.Frontier)
		}
	}
	best.Merge(inOffsets)
	best.Merge(inTables)
	return best, unfinished
}

// Matches reports whether an offset of that topic and generation can be compared with the frontier.
func (p Progress) Matches(topicID string, generation int64) bool {
	return generation == p.Generation && SameTopic(topicID, p.TopicID)
}

// Fill gives each partition that has no frontier its offset from another source, and returns those partitions,
// sorted.
func (p Progress) Fill(from control.Offsets) (filled []int32) {
	for partition, offset := range order.Of(from) {
		if _, known := p.Frontier[partition]; !known {
			p.Frontier[partition], filled = offset, append(filled, partition)
		}
	}
	return filled
}

// Raise lifts each partition of offsets to at least its offset in floor, and adds the partitions that it lacks.
func Raise(offsets, floor control.Offsets) {
	for partition, offset := range order.Of(floor) {
		offsets[partition] = max(offsets[partition], offset)
	}
}

// Lower brings each partition of offsets down to at most its offset in ceiling. It adds no partition.
func Lower(offsets, ceiling control.Offsets) {
	for partition, offset := range order.Of(offsets) {
		if limit, limited := ceiling[partition]; limited {
			offsets[partition] = min(offset, limit)
		}
	}
}

// Marks holds, by partition, the marks of one topic's committed offsets.
type Marks map[int32]Mark

// DecodeMarks leaves out the offsets that another program wrote, since they say nothing about the tables.
// If a mark needs a newer release, it returns an [*UnmetError] together with the other marks.
func DecodeMarks(committed map[int32]metadata.Committed) (marks Marks, unmet error) {
	marks = Marks{}
	for partition, stored := range order.Of(committed) {
		switch mark, err := DecodeMark(stored.Offset, stored.Metadata); {
		case err == nil:
			marks[partition] = mark
		case !errors.Is(err, ErrForeignOffset):
			unmet = err
		}
	}
	return marks, unmet
}

// Progress returns the group's progress according to its offsets in that cluster.
func (m Marks) Progress(clusterID string) (p Progress) {
	for partition, mark := range order.Of(m) {
		p.Merge(Progress{clusterID, mark.TopicID, mark.Generation, control.Offsets{partition: mark.Offset}})
	}
	return p
}

// Positions returns the positions that were committed in the generation of p.
func (m Marks) Positions(p Progress) Positions {
	positions := Positions{}
	for partition, mark := range order.Of(m) {
		if p.Matches(mark.TopicID, mark.Generation) {
			positions.Add(partition, mark.Position)
		}
	}
	return positions
}

// Passed returns the offset of each partition below which the table has had every record that it was offered.
func (t *Topic) Passed() control.Offsets {
	passed := control.Offsets{}
	maps.Copy(passed, t.Start)
	Raise(passed, t.Frontier)
	Raise(passed, t.Ledger)
	return passed
}
