// Package source is the worker's side of Kafka: its membership of the consumer group, and a reader of chosen offsets.
//
// The two use separate clients. The group only assigns partitions. The coordinator alone says where they are read from,
// so no committed offset, reset policy or rebalance can move a position.
package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/record/spec"
)

const (
	// discoveryInterval is how soon new topics and partitions are assigned.
	discoveryInterval = 3 * time.Second
	// leaveTimeout bounds leaving the group. If leaving fails, the group notices after its session timeout.
	leaveTimeout = 3 * time.Second
)

// Member is a membership of the consumer group. It fetches nothing and commits nothing.
type Member struct {
	client  *kgo.Client
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Join enters the group. notify gets each [claim.Assigned], [claim.Revoked] and [claim.Lost], and the rebalance waits
// until notify returns.
func Join(cfg *kafka.Options, group *spec.Deployment, log zerolog.Logger, notify func(claim.Input)) (*Member, error) {
	ctx, cancel := context.WithCancel(context.Background())
	client, err := kafka.NewClient(cfg, log, append(balancing(cfg.Settings),
		kgo.WithContext(ctx),
		kgo.ConsumerGroup(cfg.Group),
		kgo.DisableAutoCommit(),
		kgo.SessionTimeout(cfg.SessionTimeout),
		kgo.HeartbeatInterval(min(500*time.Millisecond, cfg.SessionTimeout/3)),
		kgo.MetadataMaxAge(discoveryInterval),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			notify(claim.Assigned{Partitions: assigned})
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
			if len(revoked) > 0 {
				notify(claim.Revoked{Partitions: revoked})
			}
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
			notify(claim.Lost{Partitions: lost})
		}),
	)...)
	if err != nil {
		cancel()
		return nil, err
	}
	m := &Member{client: client, cancel: cancel}
	if group.HasTopicRegex() {
		m.running.Go(func() { m.followRegex(ctx, cfg, group, log) })
	} else {
		m.subscribe(group.Topics())
	}
	m.running.Go(func() { m.logFailures(ctx, cfg, log) })
	return m, nil
}

func balancing(settings kafka.Settings) (opts []kgo.Opt) {
	if settings.Rack != "" {
		opts = append(opts, kgo.Rack(settings.Rack), kgo.BalanceRacks())
	}
	if settings.GroupProtocol == kafka.GroupConsumer {
		opts = append(opts, kgo.ServerSideBalancer())
	}
	return opts
}

func (m *Member) subscribe(topics []string) {
	m.client.PauseFetchTopics(topics...)
	m.client.AddConsumeTopics(topics...)
}

// followRegex finds the topics that match a regex, and subscribes to each by name. If the client matched the regex
// itself, it would start to fetch a new topic before the topic could be paused.
func (m *Member) followRegex(ctx context.Context, cfg *kafka.Options, group *spec.Deployment, log zerolog.Logger) {
	subscribed := map[string]bool{}
	var quietUntil time.Time
	for ; ctx.Err() == nil; kafka.Pause(ctx, discoveryInterval) {
		existing, err := kafka.ExistingTopics(ctx, m.client, cfg, group)
		fresh := slices.DeleteFunc(group.TopicsAmong(existing), func(topic string) bool { return subscribed[topic] })
		for _, topic := range fresh {
			subscribed[topic] = true
		}
		if len(fresh) > 0 {
			m.subscribe(fresh)
		}
		switch {
		case ctx.Err() != nil || time.Now().Before(quietUntil):
			continue
		case err != nil:
			log.Warn().Err(err).Msg("cannot look for new topics; will try again")
		case len(subscribed) == 0:
			log.Warn().Int("topics", len(existing)).
				Msg("topic-regex matches no topic's whole name yet; waiting for one")
		default:
			continue
		}
		quietUntil = time.Now().Add(time.Minute)
	}
}

// logFailures logs why the client cannot join the group, which it reports only through polls.
func (m *Member) logFailures(ctx context.Context, cfg *kafka.Options, log zerolog.Logger) {
	var quietUntil time.Time
	for {
		err := kafka.Explain(cfg, m.client.PollFetches(ctx).Err())
		if ctx.Err() != nil || errors.Is(err, kgo.ErrClientClosed) {
			return
		}
		if err == nil || time.Now().Before(quietUntil) {
			continue
		}
		quietUntil = time.Now().Add(time.Minute)
		// A broker stores a classic group in one record, and gives no better error if that record is too large.
		if errors.Is(err, kerr.UnknownServerError) {
			err = fmt.Errorf("%w; a group with many topics and workers may not fit the broker's offsets topic, so "+
				"raise max.message.bytes of __consumer_offsets, or for many workers set "+
				"`kafka.group-protocol: consumer`", err)
		}
		if kafka.IsLasting(err) {
			log.Error().Err(err).Msg("cannot take part in the consumer group until an operator acts")
		} else {
			log.Warn().Err(err).Msg("out of the consumer group; joining again")
		}
	}
}

// Leave gives up the partitions at once. notify must no longer block.
func (m *Member) Leave() {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	_ = m.client.LeaveGroupContext(ctx) // See leaveTimeout.
	m.cancel()
	m.client.Close()
	m.running.Wait()
}
