package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/itest/internal/wait"
)

// Offsets maps a partition to an offset.
type Offsets = map[int32]int64

// Client returns a client that lasts as long as the test. It produces to the partition that a record names.
func (c *Cluster) Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := c.newClient(append([]kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner())}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// CreateTopic puts a replica on each broker, and returns once every partition has a leader.
func (c *Cluster) CreateTopic(t testing.TB, topic string, partitions int32) {
	t.Helper()
	if _, err := c.Admin.CreateTopic(t.Context(), partitions, int16(len(c.Brokers)), nil, topic); err != nil {
		t.Fatalf("create topic %s: %v", topic, err)
	}
	c.Ends(t, topic)
}

// AddPartition returns the new partition once the broker lists it.
func (c *Cluster) AddPartition(t testing.TB, topic string) int32 {
	t.Helper()
	before := len(c.Ends(t, topic))
	added, err := c.Admin.CreatePartitions(t.Context(), 1, topic)
	if err := errors.Join(err, added.Error()); err != nil {
		t.Fatalf("add a partition to %s: %v", topic, err)
	}
	wait.For(t, "the new partition", func() error {
		if len(c.Ends(t, topic)) == before {
			return errors.New("the broker does not list it")
		}
		return nil
	})
	return int32(before)
}

// Ends returns the high watermarks of a topic. It waits out a broker that is not ready.
func (c *Cluster) Ends(t testing.TB, topic string) Offsets {
	t.Helper()
	ends := Offsets{}
	wait.For(t, "the end offsets of "+topic, func() error {
		listed, err := c.Admin.ListEndOffsets(t.Context(), topic)
		if err := errors.Join(err, listed.Error()); err != nil {
			return err
		}
		for partition, end := range listed[topic] {
			ends[partition] = end.Offset
		}
		if len(ends) == 0 {
			return errors.New("it has no partitions")
		}
		return nil
	})
	return ends
}

// Reached returns nil if the group has committed at least these offsets.
func (c *Cluster) Reached(ctx context.Context, group, topic string, want Offsets) error {
	committed, err := fetchOffsets(ctx, c.client, group, topic, slices.Sorted(maps.Keys(want)))
	if err != nil {
		return err
	}
	for partition, offset := range want {
		if max(committed[partition], 0) < offset {
			return fmt.Errorf("group %s has committed %v of %s, want %v", group, committed, topic, want)
		}
	}
	return nil
}

// fetchOffsets names its partitions, since only then does the broker wait for an offset whose transaction is ending.
func fetchOffsets(ctx context.Context, client *kgo.Client, group, topic string, partitions []int32) (Offsets, error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.RequireStable = group, true
	request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: partitions}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	offsets, err := Offsets{}, kerr.ErrorForCode(response.ErrorCode)
	for _, answer := range response.Topics {
		for _, partition := range answer.Partitions {
			offsets[partition.Partition] = partition.Offset
			err = errors.Join(err, kerr.ErrorForCode(partition.ErrorCode))
		}
	}
	return offsets, err
}
