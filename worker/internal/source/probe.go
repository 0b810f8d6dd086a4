package source

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// Compaction can leave a log that ends in batches with no record. The client skips those silently, which would leave a
// lag that never clears. So a partition that goes quiet before its end is probed with a raw fetch.

const (
	probeInterval = time.Second
	// maxNeedless ends a round of probes once so many have found records. With a backlog in thousands of
	// partitions, most of them are quiet only because they wait for their turn.
	maxNeedless = 16
)

type probes struct {
	running sync.WaitGroup
	// results is not nil while a probe is in flight.
	results chan []probe
	nextAt  time.Time
}

// probe asks the broker what follows offset from in one partition.
type probe struct {
	cursor *cursor
	from   int64
	// next is set to an offset such that [from, next) holds no record.
	next    int64
	settled bool
}

func (r *Reader) startProbe() {
	now := time.Now()
	if r.probes.results != nil || now.Before(r.probes.nextAt) {
		return
	}
	r.probes.nextAt = now.Add(probeInterval)
	var wanted []probe
	topicIDs := map[string]string{}
	for _, c := range r.cursors {
		if !c.settled && !c.isPending && now.Sub(c.activeAt) >= probeInterval {
			wanted = append(wanted, probe{cursor: c, from: c.next, next: c.next})
			topicIDs[c.topic] = r.topicIDs[c.topic]
		}
	}
	if len(wanted) == 0 {
		return
	}
	// A partition whose tail was skipped stays quiet, and so comes first in the end.
	slices.SortFunc(wanted, func(a, b probe) int { return a.cursor.activeAt.Compare(b.cursor.activeAt) })
	results := make(chan []probe, 1)
	r.probes.results = results
	r.probes.running.Go(func() {
		runProbes(r.admin, r.buffers.codecs, wanted, topicIDs)
		results <- wanted
	})
}

func (r *Reader) applyProbes() {
	select {
	case results := <-r.probes.results:
		r.probes.results = nil
		for _, p := range results {
			if c := p.cursor; r.current(c) && c.next == p.from {
				c.next, c.settled = p.next, p.settled
				if p.next > p.from {
					r.hold(c, nil)
				}
			}
		}
	default:
	}
}

// runProbes fills in the result of each probe that gets an answer. The other probes are made again later.
func runProbes(admin *kgo.Client, codecs *kafka.Decompressor, wanted []probe, topicIDs map[string]string) {
	ctx, cancel := context.WithTimeout(context.Background(), kafka.CallTimeout)
	defer cancel()
	cluster, err := kafka.Describe(ctx, admin, slices.Collect(maps.Keys(topicIDs))...)
	if err != nil {
		return
	}
	extents := kafka.Extents(ctx, admin, cluster)
	needless := 0
	for i := range wanted {
		p := &wanted[i]
		topic := cluster.Topics[p.cursor.topic]
		extent, listed := extents[p.cursor.topic][p.cursor.partition]
		if !listed || !ledger.SameTopic(topic.ID, topicIDs[p.cursor.topic]) {
			continue
		}
		p.settled = p.from >= extent.End
		if !p.settled && needless < maxNeedless {
			p.fetch(ctx, admin, codecs, topic)
			if p.settled {
				needless++
			}
		}
	}
}

func (p *probe) fetch(ctx context.Context, admin *kgo.Client, codecs *kafka.Decompressor, topic kafka.Topic) {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = p.cursor.partition, p.from, 64<<10
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.MaxBytes = 1, partition.PartitionMaxBytes
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: p.cursor.topic, TopicID: topic.RawID, Partitions: []kmsg.FetchRequestTopicPartition{partition}},
	}
	response, err := request.RequestWith(ctx, admin.Broker(int(topic.Leaders[p.cursor.partition])))
	if err != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return
	}
	opts := kgo.ProcessFetchPartitionOpts{Offset: p.from, IsolationLevel: kgo.ReadCommitted(), KeepControlRecords: true}
	found, next := kgo.ProcessFetchPartition(opts, &response.Topics[0].Partitions[0],
		&kafka.Allowance{Decompressor: codecs}, nil)
	switch {
	case errors.Is(found.Err, kafka.ErrLargeBatch), errors.Is(found.Err, kafka.ErrNoRoom):
		p.next, p.settled = next, next == p.from // The client will deliver or report the batch at next.
	case found.Err != nil:
	case len(found.Records) == 0 && next > p.from:
		p.next = next
	default:
		p.settled = true // A record or the marker of an open transaction is on its way through the client.
	}
}
