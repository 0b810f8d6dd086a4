package admin

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/coordinator"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/round"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/status"
	"github.com/icefence/icefence/worker"
)

// StandIn describes the coordinator that a command runs if none leads.
type StandIn struct {
	// Pipelines replaces the pipelines of the settings.
	Pipelines   []spec.Pipeline
	Destination dest.Destination
	// Maintainer is nil without a catalog.
	Maintainer dest.Maintainer
	// AtOnce says that the caller has made sure that no coordinator leads.
	AtOnce bool
}

// Session sends one command's requests to the leader, and runs a stand-in if there is none. One goroutine owns it.
type Session struct {
	*listener
	client  Client
	standIn StandIn
	// standInAt is when the stand-in starts, unless a coordinator is heard first.
	standInAt time.Time
	// stopStandIn is set once the stand-in runs.
	stopStandIn func() error
	// stopRewriter is set once the session has a rewriter.
	stopRewriter func() error
}

// OpenSession starts listening to the control topic. The caller must close the session.
func (c Client) OpenSession(ctx context.Context, standIn StandIn) (*Session, error) {
	s := &Session{listener: c.listen(ctx), client: c, standIn: standIn}
	past, err := c.State(ctx)
	if err != nil {
		s.close()
		return nil, err
	}
	s.standInAt = time.Now()
	if !standIn.AtOnce {
		s.standInAt = s.standInAt.Add(leaderTimeout(&past))
	}
	return s, nil
}

// leaderTimeout is how long the session must hear nothing from a coordinator before it concludes that there is no
// leader.
func leaderTimeout(state *State) time.Duration {
	if state.resigned {
		return round.HeartbeatInterval // A successor from the same raft cluster is heard sooner than this.
	}
	return round.SilenceTimeout
}

// Close stops listening, and stops the stand-in and the rewriter if they run.
func (s *Session) Close() (err error) {
	s.close()
	for _, stop := range []func() error{s.stopStandIn, s.stopRewriter} {
		if stop != nil {
			err = errors.Join(err, stop())
		}
	}
	return err
}

// Until follows the control topic until done returns true. It calls done after each event, and with nil when the topic
// is idle. Meanwhile it starts the stand-in if no coordinator leads.
func (s *Session) Until(ctx context.Context, done func(control.Event) bool) error {
	for {
		if !s.heardAt.IsZero() {
			s.standInAt = s.heardAt.Add(leaderTimeout(&s.state))
		}
		if s.stopStandIn == nil && !s.behind() && time.Now().After(s.standInAt) {
			s.startStandIn()
		}
		event, err := s.next(ctx)
		if err != nil || done(event) {
			return err
		}
	}
}

func (s *Session) startStandIn() {
	s.client.Log.Info().Msg("no coordinator leads; running one for this command")
	cfg, log := *s.client.Config, s.client.Log
	cfg.StandIn, cfg.Raft, cfg.Pipelines = true, config.Raft{}, s.standIn.Pipelines
	if log.GetLevel() == zerolog.InfoLevel {
		log = log.Level(zerolog.ErrorLevel) // With no workers, each of its rounds would log a warning.
	}
	s.stopStandIn = start(func(ctx context.Context) error {
		return coordinator.Run(ctx, &cfg, s.standIn.Destination, s.standIn.Maintainer, log, func(status.Coordinator) {})
	})
}

// StartRewriter runs a worker that reads no topic and only carries out rewrite tasks, until the session is closed.
// It returns the worker's name. A request that carries the name lets the leader use this worker if the group has none.
// Call it at most once.
func (s *Session) StartRewriter(ctx context.Context, tables dest.Tables) (string, error) {
	cfg := *s.client.Config
	cfg.StandIn = true
	var name atomic.Pointer[string]
	s.stopRewriter = start(func(ctx context.Context) error {
		return worker.Run(ctx, &cfg, tables, s.client.Log, func(now status.Worker) { name.Store(&now.Name) })
	})
	// The worker needs the control topic, which is missing until a coordinator, perhaps the stand-in, creates it.
	named := func(control.Event) bool { return name.Load() != nil && *name.Load() != "" }
	if err := s.Until(ctx, named); err != nil {
		return "", fmt.Errorf("nothing was changed: waiting for the control topic: %w", err)
	}
	return *name.Load(), nil
}

// start calls run in a goroutine. The returned function cancels it and waits for its result.
func start(run func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	return func() error {
		cancel()
		return <-done
	}
}
