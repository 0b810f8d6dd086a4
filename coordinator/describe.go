package coordinator

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/round"
)

// describe answers for each topic separately, so that a topic that cannot be read holds up no other.
func describe(ctx context.Context, client *kgo.Client, cfg *config.Config, questions round.Describe) round.Described {
	var names []string
	for _, question := range questions.Topics {
		names = append(names, question.Name)
	}
	cluster, describeErr := kafka.Describe(ctx, client, names...)

	withOffsets, times := kafka.Cluster{Topics: map[string]kafka.Topic{}}, map[string]int64{}
	for _, question := range questions.Topics {
		if question.Committed {
			withOffsets.Topics[question.Name] = cluster.Topics[question.Name]
		}
		if question.AtMs != 0 {
			times[question.Name] = question.AtMs
		}
	}
	offsets, offsetsErr := kafka.StableOffsets(ctx, client, cfg.Group, withOffsets)
	// List the end offsets before the offsets by time. A partition with no record at or after the time uses its end
	// offset instead. In this order, a record that arrives between the two calls lies at or above that end, so it is
	// not skipped.
	extents := kafka.Extents(ctx, client, cluster)
	atTimes := kafka.ListOffsets(ctx, client, cluster, times)

	retentions := describeRetention(ctx, client, cluster, extents, questions)

	answers := map[string]metadata.Topic{}
	for _, question := range questions.Topics {
		name, topic := question.Name, cluster.Topics[question.Name]
		err := cmp.Or(describeErr, topic.Err)
		if question.Committed && !topic.Missing {
			err = cmp.Or(err, offsetsErr, offsets[name].Err)
		}
		answer := metadata.Topic{
			Missing: topic.Missing, ID: topic.ID, Partitions: map[int32]metadata.Partition{},
			Retention: retentions[name], Err: kafka.Explain(cfg.KafkaOptions(), err),
		}
		for id := range topic.Leaders {
			extent, listed := extents[name][id]
			partition := metadata.Partition{Listed: listed, Extent: extent, At: extent.End}
			if at, found := atTimes[name][id]; found && at >= 0 {
				partition.At = at
			} else if !found && question.AtMs != 0 {
				partition.Listed = false
			}
			if committed, ok := offsets[name].Partitions[id]; ok {
				partition.Committed = &committed
			}
			answer.Partitions[id] = partition
		}
		answers[name] = answer
	}
	return round.Described{Topics: answers}
}

// describeRetention finds the records that have used four fifths of their retention, and those that are older than a
// tombstone is kept, for the topics whose question asks for it.
func describeRetention(
	ctx context.Context, client *kgo.Client, cluster kafka.Cluster, extents map[string]map[int32]metadata.Extent,
	questions round.Describe,
) map[string]*metadata.Retention {
	var names []string
	for _, question := range questions.Topics {
		if question.Retention {
			names = append(names, question.Name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, retentionTimeout)
	defer cancel()
	found, expiring, tombstones := map[string]*metadata.Retention{}, map[string]int64{}, map[string]int64{}
	msAgo := func(age time.Duration) int64 { return max(0, time.Now().Add(-age).UnixMilli()) }
	for name, retention := range kafka.Retentions(ctx, client, names...) {
		found[name] = &metadata.Retention{
			Time: retention.Time, Compacted: retention.Compacted, TombstoneTime: retention.TombstoneTime,
			Err: retention.Err,
		}
		if retention.Time > 0 {
			expiring[name] = msAgo(retention.Time / 5 * 4)
		}
		if retention.Compacted {
			tombstones[name] = msAgo(retention.TombstoneTime)
		}
	}
	for name, offsets := range kafka.ListOffsets(ctx, client, cluster, expiring) {
		for partition, offset := range offsets {
			if offset < 0 {
				offsets[partition] = extents[name][partition].End
			}
		}
		found[name].ExpiringBelow = offsets
	}
	firstRecent := kafka.ListOffsets(ctx, client, cluster, tombstones)
	for name := range tombstones {
		below := control.Offsets{}
		for partition, extent := range extents[name] {
			below[partition] = extent.End // With no answer, any record may be old.
			if offset, answered := firstRecent[name][partition]; answered && offset >= 0 {
				below[partition] = offset
			}
		}
		found[name].OldTombstonesBelow = below
	}
	return found
}
