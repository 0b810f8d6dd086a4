package coordinator

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/internal/coordinator/fence"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/round"
)

const (
	// fenceTimeout allows for a new cluster, which creates its internal topics at the first request for them.
	fenceTimeout = 30 * time.Second
	// After stallSeconds without a record from the control topic, the leader asks the broker why, so that the cause is
	// known before the core gives up. The seconds are counted, not read from the clock, since a process that was frozen
	// has not spent that time waiting for Kafka.
	stallSeconds   = 15
	explainTimeout = 4 * time.Second
)

func (c *coordinator) catchUp(ctx context.Context, from int64) round.Input {
	var last kafka.Entry
	err := kafka.Retry(ctx, c.cfg.KafkaOptions(), func() (err error) {
		last, err = kafka.LastCoordinatorEvent(ctx, c.cfg.KafkaOptions(), c.log, from)
		return err
	})
	return round.CaughtUp{Last: round.Received{Offset: last.Offset, Event: last.Event}, Err: forCore(err)}
}

// beginTerm starts the goroutine that owns the term's clients.
func (c *coordinator) beginTerm() {
	s := c.beginSession()
	c.calls.Go(func() {
		result, err := c.open(s)
		result.Err = forCore(err)
		s.post(result)
		<-s.ctx.Done()
		if s.fence != nil {
			s.fence.Close()
		}
		if s.admin != nil {
			s.admin.Close()
		}
	})
}

func (c *coordinator) open(s *session) (result round.TermBegun, err error) {
	ctx, cancel := context.WithTimeout(s.ctx, fenceTimeout)
	defer cancel()
	if s.admin, err = kafka.NewClient(c.cfg.KafkaOptions(), c.log); err != nil {
		return result, err
	}
	if err = kafka.Retry(ctx, c.cfg.KafkaOptions(), func() error { return c.fencePredecessors(ctx, s) }); err != nil {
		return result, err
	}
	// Read the control topic's end and its committed offset only now, when no predecessor can change either.
	topic, err := kafka.EnsureControlTopic(ctx, s.admin, c.cfg.KafkaOptions(), c.log)
	if err != nil {
		return result, err
	}
	offsets, err := kafka.StableOffsets(ctx, s.admin, kafka.CoordinatorID(c.cfg.Group), topic.Cluster)
	if err == nil {
		err = offsets[c.cfg.ControlTopic].Err
	}
	if err != nil {
		return result, kafka.Explain(c.cfg.KafkaOptions(), err)
	}
	s.controlID = topic.ID
	result = round.TermBegun{
		ClusterID: topic.Cluster.ID, ControlTopicID: topic.ID,
		Control: metadata.Partition{Listed: true, Extent: metadata.Extent{Start: topic.Start, End: topic.End}},
	}
	if committed, ok := offsets[c.cfg.ControlTopic].Partitions[0]; ok {
		result.Control.Committed = &committed
	}
	return result, nil
}

// fencePredecessors opens the transactional client. It first waits until it can reach the brokers that must hear of a
// predecessor's aborted transaction. If such a broker is frozen, Kafka waits 30 s for it, and meanwhile refuses the
// transactional id to everyone.
func (c *coordinator) fencePredecessors(ctx context.Context, s *session) (err error) {
	if _, err := kafka.EnsureControlTopic(ctx, s.admin, c.cfg.KafkaOptions(), c.log); err != nil {
		return err
	}
	for _, group := range []string{c.cfg.Group, kafka.CoordinatorID(c.cfg.Group)} {
		request := kmsg.NewPtrOffsetFetchRequest()
		request.Group = group
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: c.cfg.ControlTopic, Partitions: []int32{0}}}
		if _, err := request.RequestWith(ctx, s.admin); err != nil {
			return kafka.Explain(c.cfg.KafkaOptions(),
				fmt.Errorf("reaching the coordinator of group %s: %w", group, err))
		}
	}
	// Opening the transactional client fences whoever leads, so leadership is confirmed immediately before.
	if err := c.election.Confirm(ctx); err != nil {
		return fmt.Errorf("confirming raft leadership: %w", err)
	}
	s.fence, err = fence.Open(ctx, c.cfg.KafkaOptions(), &c.requestSize, c.log)
	return err
}

// follow reads the control topic until reading fails, or until the leader's own heartbeats have stopped coming back.
func (c *coordinator) follow(ctx context.Context, s *session, from int64) round.Input {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var position atomic.Int64
	position.Store(from)
	c.calls.Go(func() { cancel(c.awaitStall(ctx, s, &position)) })
	err := kafka.Follow(ctx, c.cfg.KafkaOptions(), c.log, from, func(entry kafka.Entry) {
		position.Store(entry.Offset + 1)
		s.receive(entry)
	})
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return round.LostControl{Err: forCore(err)}
}

func (c *coordinator) awaitStall(ctx context.Context, s *session, position *atomic.Int64) error {
	for seen, seconds := position.Load(), 0; ctx.Err() == nil; kafka.Pause(ctx, time.Second) {
		if now := position.Load(); now != seen {
			seen, seconds = now, 0
		}
		seconds++
		if seconds > stallSeconds {
			asking, cancel := context.WithTimeout(ctx, explainTimeout)
			cause := kafka.ExplainStall(asking, s.admin, c.cfg.KafkaOptions(), s.controlID, seen)
			cancel()
			if position.Load() == seen {
				return cause
			}
		}
	}
	return ctx.Err()
}
