package ledger

import (
	"iter"

	"github.com/icefence/icefence/control"
)

// Positions holds the furthest known position of each partition. A log that still matches that position also matches
// every earlier position.
type Positions map[int32]control.Position

// Add keeps a position if it is the furthest.
func (p Positions) Add(partition int32, position control.Position) {
	if position.Offset > p[partition].Offset {
		p[partition] = position
	}
}

// AddLedger adds the positions that a table stores for some partitions, if they are in the topic with that id.
func (p Positions) AddLedger(stored Topic, topicID string, partitions iter.Seq[int32]) {
	if !SameTopic(stored.TopicID, topicID) {
		return
	}
	for partition := range partitions {
		if epoch, known := stored.LeaderEpochs[partition]; known {
			p.Add(partition, control.Position{Offset: stored.Ledger[partition], LeaderEpoch: epoch})
		}
	}
}

// setLedger moves one partition's ledger. It keeps the position's leader epoch only if the position is at that offset
// and its epoch came from a record.
func (t *Topic) setLedger(partition int32, offset int64, position control.Position) {
	if t.Ledger == nil {
		t.Ledger = control.Offsets{}
	}
	t.Ledger[partition] = offset
	if offset == 0 || position.Offset != offset || position.Unread {
		delete(t.LeaderEpochs, partition)
		return
	}
	if t.LeaderEpochs == nil {
		t.LeaderEpochs = map[int32]int32{}
	}
	t.LeaderEpochs[partition] = position.LeaderEpoch
}
