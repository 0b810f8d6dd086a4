package coordinator

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/coordinator/fence"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/maintenance"
	"github.com/icefence/icefence/internal/protocol/round"
)

const (
	describeTimeout = kafka.CallTimeout
	// retentionTimeout keeps a broker that is slow to search its log from holding up the rest of the metadata.
	retentionTimeout = 3 * time.Second
	loadTimeout      = 20 * time.Second
	// A commit may take four times as long as the table's last commit, within these bounds. A lost reply therefore
	// costs little time, and a table whose commits are slow gets the time that it needs.
	minCommitTimeout = 15 * time.Second
	maxCommitTimeout = 10 * time.Minute
)

var maintenanceTimeouts = map[maintenance.CallKind]time.Duration{
	maintenance.Plan: 10 * time.Minute, maintenance.Purge: 6 * time.Hour, maintenance.Sweep: 6 * time.Hour,
	maintenance.Prepare: 10 * time.Minute, maintenance.PlanJob: 10 * time.Minute,
}

// session is one stretch of standing by, or one term. Each has its own channel, so that the core never sees
// the result of a call that an earlier session made.
type session struct {
	ctx     context.Context
	end     context.CancelFunc
	results chan round.Input
	// The remaining fields are set before TermBegun is posted.
	controlID string
	admin     *kgo.Client
	fence     *fence.Fence
}

func (c *coordinator) beginSession() *session {
	if c.session != nil {
		c.session.end()
	}
	ctx, end := context.WithCancel(context.Background())
	c.session = &session{ctx: ctx, end: end, results: make(chan round.Input, 64)}
	return c.session
}

func (s *session) post(in round.Input) {
	select {
	case s.results <- in:
	case <-s.ctx.Done():
	}
}

func (s *session) receive(entry kafka.Entry) {
	s.post(round.Received{Offset: entry.Offset, Event: entry.Event, Err: entry.Err})
}

// call runs one effect in its own goroutine, and posts the result to the loop. With a timeout of 0, the effect must
// bound its own time.
func (c *coordinator) call(timeout time.Duration, do func(context.Context) round.Input) {
	s := c.session
	c.calls.Go(func() {
		ctx := s.ctx
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		s.post(do(ctx))
	})
}

func (c *coordinator) standBy() {
	s := c.beginSession()
	c.calls.Go(func() {
		link := kafka.OpenLink(c.cfg.KafkaOptions(), c.log, s.receive)
		<-s.ctx.Done()
		link.Close()
	})
}

// tell sends an event through a client of its own, since the link of a session that has just begun is not up yet.
func (c *coordinator) tell(event control.Event) {
	s := c.session
	c.calls.Go(func() {
		ctx, cancel := context.WithTimeout(s.ctx, kafka.CallTimeout)
		defer cancel()
		client, err := kafka.NewClient(c.cfg.KafkaOptions(), c.log)
		if err == nil {
			defer client.Close()
			_, err = kafka.SendEvent(ctx, client, c.cfg.KafkaOptions(), event)
		}
		if err != nil {
			c.log.Debug().Err(err).Msg("cannot send a notice to the group")
		}
	})
}

func (c *coordinator) swap(ctx context.Context, swap round.Swap) round.Input {
	began := time.Now()
	err := c.destination.Swap(ctx, swap.Table, swap.Head, swap.Change)
	c.swapTimes.Store(swap.Table, time.Since(began))
	return round.Swapped{Table: swap.Table, Err: err}
}

func (c *coordinator) maintain(ctx context.Context, call maintenance.Call) round.Input {
	result := maintenance.Result{Call: call}
	switch call.Kind {
	case maintenance.Plan:
		result.Tasks, result.Err = c.maintainer.Plan(ctx, call.Table, call.Request)
	case maintenance.Prepare:
		result.Prepared, result.Err = c.maintainer.Prepare(ctx, call.Table, call.Changes)
	case maintenance.PlanJob:
		result.JobPlan, result.Err = c.maintainer.PlanJob(ctx, call.Table, call.Job)
	case maintenance.Purge:
		result.Err = c.maintainer.Purge(ctx, call.Table)
	case maintenance.Sweep:
		result.Orphans, result.Err = c.maintainer.Sweep(ctx, call.Table)
	}
	return round.Maintained{Result: result}
}

func loadTimeoutOf(table string) time.Duration {
	if ledger.IsArchive(table) {
		return maxCommitTimeout
	}
	return loadTimeout
}

func (c *coordinator) swapTimeout(swap round.Swap) time.Duration {
	for _, step := range swap.Change.Steps {
		if step.Publish != nil || step.Expire || step.Move != nil && step.Move.Kind == control.Replay ||
			step.Retype != nil && step.Retype.Finish {
			return maxCommitTimeout // Such steps make many requests to a store, each with its own timeout.
		}
	}
	stored, _ := c.swapTimes.Load(swap.Table)
	last, _ := stored.(time.Duration)
	return min(max(4*last, minCommitTimeout), maxCommitTimeout)
}

// forCore wraps a lasting Kafka error in [round.ErrLasting], which the core recognises.
func forCore(err error) error {
	if kafka.IsLasting(err) {
		return fmt.Errorf("%w: %w", round.ErrLasting, err)
	}
	return err
}
