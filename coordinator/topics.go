package coordinator

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/round"
	"github.com/icefence/icefence/internal/status"
)

// topicConfigs gives the core each topic's settings.
func topicConfigs(cfg *config.Config, names []string) map[string]round.TopicConfig {
	topics, clashes := map[string]round.TopicConfig{}, cfg.Clashes(names)
	for _, name := range names {
		start := cfg.PipelinesOf(name)[0].Start
		topic := round.TopicConfig{
			Tables: cfg.TablesOf(name), Routing: cfg.RoutingOf(name), Clash: clashes[name],
			StartLatest: start.Latest,
			Hash:        cfg.HashOf(name), Limits: status.Limits{StaleAfter: math.MaxInt64, ErrorRatio: 1},
		}
		for _, p := range cfg.PipelinesOf(name) {
			if topic.Feeds == nil && p.NamedByRecords() {
				topic.Feeds = cfg.FeedsOf(name)
			}
			topic.Limits.StaleAfter = min(topic.Limits.StaleAfter, p.StaleAfter)
			topic.Limits.ErrorRatio = min(topic.Limits.ErrorRatio, p.DeadLetters.UnhealthyAbove)
		}
		if p, archived := cfg.ArchiveOf(name); archived {
			topic.Tables, topic.Deadline = append(topic.Tables, p.Archive.Of(name)), p.Archive.Deadline
		}
		if !start.Time.IsZero() {
			topic.StartAtMs = max(start.Time.UnixMilli(), 0)
		}
		topics[name] = topic
	}
	return topics
}

// finder looks for the topics that a regex matches. It keeps its last answer, which seldom changes.
type finder struct {
	cfg *config.Config
	// mu guards the fields below, since a call from a session that has ended may still be running.
	mu     sync.Mutex
	names  []string
	topics map[string]round.TopicConfig
}

// find returns nil if the settings have no regex.
func (f *finder) find(ctx context.Context, client *kgo.Client) (map[string]round.TopicConfig, error) {
	existing, err := kafka.ExistingTopics(ctx, client, f.cfg.KafkaOptions(), &f.cfg.Deployment)
	if err != nil || !f.cfg.HasTopicRegex() {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if names := f.cfg.TopicsAmong(existing); f.topics == nil || !slices.Equal(names, f.names) {
		f.names, f.topics = names, topicConfigs(f.cfg, names)
	}
	return f.topics, nil
}

// describe answers the core's questions. It also describes the topics that a regex has matched and that the core does
// not know yet.
func (f *finder) describe(ctx context.Context, client *kgo.Client, questions round.Describe) round.Described {
	found, err := f.find(ctx, client)
	unasked := maps.Clone(found)
	for _, question := range questions.Topics {
		delete(unasked, question.Name)
	}
	for name, topic := range unasked {
		questions.Topics = append(questions.Topics,
			round.DescribeTopic{Name: name, Committed: true, AtMs: topic.StartAtMs})
	}
	answer := describe(ctx, client, f.cfg, questions)
	answer.Found, answer.FindErr = found, forCore(err)
	return answer
}
