// Package metadata holds what Kafka's brokers say about a topic, as plain values for the pure packages.
package metadata

import (
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
)

// Topic is the brokers' answer for one topic.
type Topic struct {
	Missing    bool
	ID         string
	Partitions map[int32]Partition
	// Retention is nil unless it was asked for.
	Retention *Retention
	Err       error
}

// Partition is the brokers' answer for one partition.
type Partition struct {
	// Listed is set when the extent and At are known.
	Listed bool
	Extent
	// At is the first offset at or after the time that was asked for, or End.
	At int64
	// Committed is nil if the group has no offset, or if it was not asked for.
	Committed *Committed
}

// Extent is the offsets [Start, End) that a partition holds. End is the high watermark.
type Extent struct {
	Start, End int64
	// EndPosition is End with its leader epoch, if the broker gave one.
	EndPosition control.Position
}

// Committed is a group's offset and its metadata.
type Committed struct {
	Offset   int64
	Metadata string
}

// Retention says which records of a topic Kafka will soon delete.
type Retention struct {
	Time time.Duration
	// ExpiringBelow holds, by partition, the offset below which records have little of that time left.
	// It is empty if records are kept for ever.
	ExpiringBelow control.Offsets
	// A Compacted topic keeps a tombstone for at least TombstoneTime.
	// OldTombstonesBelow holds, by partition, the offset below which records are older than that.
	Compacted          bool
	TombstoneTime      time.Duration
	OldTombstonesBelow control.Offsets
	Err                error
}

// Extents returns the extents of the listed partitions.
func (t *Topic) Extents() map[int32]Extent {
	extents := map[int32]Extent{}
	for id, p := range order.Of(t.Partitions) {
		if p.Listed {
			extents[id] = p.Extent
		}
	}
	return extents
}

// Incomplete reports whether the topic may hold records that the answer does not show.
func (t *Topic) Incomplete() bool {
	return t.Missing || t.Err != nil || order.Any(t.Partitions, func(p Partition) bool { return !p.Listed })
}
