// Package coordinator runs the role that commits snapshots and offsets.
// It carries out what the protocol's core decides, and decides nothing itself.
package coordinator

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/rs/zerolog"

	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/coordinator/election"
	"github.com/icefence/icefence/internal/coordinator/fence"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/round"
	"github.com/icefence/icefence/internal/shell"
	"github.com/icefence/icefence/internal/status"
)

const (
	// statusPause is the least time between two statuses. The cost of a status grows with the number of partitions.
	statusPause = 4 * shell.TickInterval
	// shortList is [round.Config.ShortList]. Such a list takes about 20 KB.
	shortList = 100
)

// coordinator belongs to the goroutine that calls Run.
type coordinator struct {
	cfg         *config.Config
	destination dest.Destination
	maintainer  dest.Maintainer
	log         zerolog.Logger
	election    *election.Election
	core        *round.Core
	finder      *finder

	session *session
	calls   sync.WaitGroup
	// swapTimes holds how long each table's last commit took.
	swapTimes   sync.Map
	requestSize fence.RequestSize
}

// Run coordinates the group whenever this replica leads, until ctx ends. It then commits what it has accepted,
// within a few seconds, and hands over. It calls observe several times a second, or as [shell.StatusPause] says. With
// no tables, maintainer may be nil.
func Run(
	ctx context.Context, cfg *config.Config, destination dest.Destination, maintainer dest.Maintainer,
	log zerolog.Logger, observe func(status.Coordinator),
) error {
	vote, err := election.Start(election.Options(cfg.Raft), cfg.Group, log)
	if err != nil {
		return err
	}
	c := &coordinator{
		cfg: cfg, destination: destination, maintainer: maintainer, log: log, election: vote,
		core: round.New(coreConfig(cfg)), finder: &finder{cfg: cfg},
	}
	c.standBy()
	c.loop(ctx, observe)
	c.session.end()
	err = vote.Close()
	c.calls.Wait()
	return err
}

func coreConfig(cfg *config.Config) round.Config {
	return round.Config{
		Name: shell.ProcessName(), Interval: cfg.Interval, RoundTimeout: cfg.Round.Timeout, RoundSize: cfg.Round.Size,
		Topics: topicConfigs(cfg, cfg.Topics()), NewID: uuid.NewString, Jitter: rand.Float64,
		DeadLetters: cfg.HoldsDeadLetters, Unrouted: cfg.IsUnroutedTable, Keyed: cfg.IsKeyed, StandIn: cfg.StandIn,
		ShortList: shortList,
	}
}

func (c *coordinator) loop(ctx context.Context, observe func(status.Coordinator)) {
	ticker := time.NewTicker(shell.TickInterval)
	defer ticker.Stop()
	shutdown, statusAt, wasLeading := ctx.Done(), time.Now().Add(statusPause), false
	for {
		var in round.Input
		select {
		case <-shutdown:
			in, shutdown = round.Shutdown{}, nil
		case leading := <-c.election.Changes():
			in = round.Leadership{Leading: leading}
		case in = <-c.session.results:
		case now := <-ticker.C:
			in = round.Tick{}
			if !now.Before(statusAt) || c.core.Leading() != wasLeading {
				s := c.core.Status()
				statusAt, wasLeading = now.Add(shell.StatusPause(statusPause, len(s.Topics)+len(s.Tables))), s.Leading
				observe(s)
			}
		}
		for _, effect := range c.core.Step(time.Now(), in) {
			if _, stopped := effect.(round.Stopped); stopped {
				observe(c.core.Status())
				return
			}
			c.carryOut(effect)
		}
	}
}

func (c *coordinator) carryOut(effect round.Effect) {
	s := c.session
	switch effect := effect.(type) {
	case round.Log:
		shell.Log(c.log, effect.Note)
	case round.CatchUp:
		c.call(kafka.FailoverTimeout, func(ctx context.Context) round.Input { return c.catchUp(ctx, effect.From) })
	case round.BeginTerm:
		c.beginTerm()
	case round.EndTerm:
		c.standBy()
	case round.Tell:
		c.tell(effect.Event)
	case round.Follow:
		c.call(0, func(ctx context.Context) round.Input { return c.follow(ctx, s, effect.From) })
	case round.Describe:
		c.call(describeTimeout, func(ctx context.Context) round.Input {
			return c.finder.describe(ctx, s.admin, effect)
		})
	case round.Transact:
		c.call(0, func(ctx context.Context) round.Input {
			missing, err := s.fence.Commit(ctx, effect)
			return round.Transacted{Missing: missing, Err: forCore(err)}
		})
	case round.Load:
		c.call(loadTimeoutOf(effect.Table), func(ctx context.Context) round.Input {
			head, err := c.destination.Load(ctx, effect.Table)
			return round.Loaded{Table: effect.Table, Head: head, Err: err}
		})
	case round.Swap:
		c.call(c.swapTimeout(effect), func(ctx context.Context) round.Input { return c.swap(ctx, effect) })
	case round.Maintain:
		c.call(maintenanceTimeouts[effect.Kind], func(ctx context.Context) round.Input {
			return c.maintain(ctx, effect.Call)
		})
	}
}
