package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"
)

// MaxAnswerBytes bounds a broker's answer. The first batch of a fetch comes whole, whatever its size.
const MaxAnswerBytes = 1 << 30

const noEpoch = -1

// Consumer is a client that reads committed records and markers within bounded memory. One goroutine polls it.
type Consumer struct {
	*kgo.Client
	allowance *Allowance
	// next holds each partition's position: the offset after the last record that was read.
	next map[string]map[int32]kgo.EpochOffset
}

// NewConsumer reads partitions from these offsets on. It does not connect yet.
func NewConsumer(
	cfg *Options, log zerolog.Logger, from map[string]map[int32]int64, opts ...kgo.Opt,
) (*Consumer, error) {
	decompressor, err := NewDecompressor(cfg, nil)
	if err != nil {
		return nil, err
	}
	c := &Consumer{allowance: &Allowance{Decompressor: decompressor}, next: map[string]map[int32]kgo.EpochOffset{}}
	starts := map[string]map[int32]kgo.Offset{}
	for topic, offsets := range from {
		starts[topic], c.next[topic] = map[int32]kgo.Offset{}, map[int32]kgo.EpochOffset{}
		for partition, offset := range offsets {
			starts[topic][partition] = kgo.NewOffset().At(offset)
			c.next[topic][partition] = kgo.EpochOffset{Epoch: noEpoch, Offset: offset}
		}
	}
	c.Client, err = NewClient(cfg, log, append([]kgo.Opt{
		kgo.ConsumePartitions(starts), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.WithDecompressor(c.allowance), kgo.BrokerMaxReadBytes(MaxAnswerBytes), kgo.FetchMaxBytes(8 << 20),
	}, opts...)...)
	return c, err
}

// Poll waits for some records, and passes each partition's records to visit in order. Once visit returns false for a
// record, that record's partition is read no further. A record pins its batch, so visit should [Detach] what it keeps.
func (c *Consumer) Poll(ctx context.Context, visit func(*kgo.Record) bool) error {
	fetches := c.PollFetches(ctx)
	c.allowance.Renew()
	var partitions []kgo.FetchTopicPartition
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) { partitions = append(partitions, fetched) })
	var failure error
	failed, done := map[string][]int32{}, map[string][]int32{}
	for _, fetched := range partitions {
		if fetched.Err != nil && !errors.Is(fetched.Err, ErrNoRoom) && !errors.Is(fetched.Err, ErrLargeBatch) {
			failure = cmp.Or(failure, fetched.Err)
			failed[fetched.Topic] = append(failed[fetched.Topic], fetched.Partition)
		}
	}
	for _, fetched := range partitions {
		// Skip every record of a partition that has an error: after a truncation, the client may have resumed
		// elsewhere.
		if slices.Contains(failed[fetched.Topic], fetched.Partition) ||
			slices.Contains(done[fetched.Topic], fetched.Partition) {
			continue
		}
		wanted := c.visitAll(fetched.Records, visit)
		if wanted && errors.Is(fetched.Err, ErrLargeBatch) {
			var err error
			wanted, err = c.readLarge(ctx, fetched.Topic, fetched.Partition, visit)
			failure = cmp.Or(failure, err)
		}
		if !wanted {
			done[fetched.Topic] = append(done[fetched.Topic], fetched.Partition)
		}
	}
	if len(done) > 0 {
		c.RemoveConsumePartitions(done)
	}
	return failure
}

// Detach returns a copy of a record that does not pin its batch.
func Detach(record *kgo.Record) *kgo.Record {
	own := *record
	own.Key, own.Value, own.Headers = bytes.Clone(record.Key), bytes.Clone(record.Value), slices.Clone(record.Headers)
	for i := range own.Headers {
		own.Headers[i].Value = bytes.Clone(own.Headers[i].Value)
	}
	return &own
}

// SizeOf returns the memory of a detached record.
func SizeOf(record *kgo.Record) int {
	size := RecordBytes + len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += HeaderBytes + len(header.Key) + len(header.Value)
	}
	return size
}

// visitAll passes one partition's records to visit, and advances the partition's position. It reports whether visit
// wants more.
func (c *Consumer) visitAll(records []*kgo.Record, visit func(*kgo.Record) bool) bool {
	for i, record := range records {
		if i == len(records)-1 {
			c.next[record.Topic][record.Partition] = kgo.EpochOffset{
				Epoch: record.LeaderEpoch, Offset: record.Offset + 1,
			}
		}
		if !visit(record) {
			return false
		}
	}
	return true
}

// readLarge reads a batch that is too large for the client in pieces, and then moves the client past it. It reports
// whether visit wants more.
func (c *Consumer) readLarge(
	ctx context.Context, topic string, partition int32, visit func(*kgo.Record) bool,
) (bool, error) {
	next := c.next[topic][partition]
	// The caller's deadline only bounds the wait for records, so it must not interrupt this read. Cancellation does.
	batch := ReadLarge(context.WithoutCancel(ctx), c.Client, c.allowance.Decompressor, topic, partition, next.Offset)
	for piece, err := range batch {
		if errors.Is(ctx.Err(), context.Canceled) {
			return false, ctx.Err()
		}
		if err != nil {
			return false, fmt.Errorf("partition %d of topic %s: %w", partition, topic, err)
		}
		if !c.visitAll(piece.Records, visit) {
			return false, nil
		}
		next = kgo.EpochOffset{Epoch: c.next[topic][partition].Epoch, Offset: piece.Next}
	}
	if next != c.next[topic][partition] {
		next.Epoch = noEpoch // The epoch belongs to the last record, which lies before this position.
	}
	c.next[topic][partition] = next
	c.SetOffsets(map[string]map[int32]kgo.EpochOffset{topic: {partition: next}})
	return true, nil
}
