package kafka

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Retention is what a topic's settings let Kafka remove.
type Retention struct {
	// Time and Bytes are 0 where there is no such limit. Bytes is per partition.
	Time      time.Duration
	Bytes     int64
	Compacted bool
	// A compacted topic keeps each record for at least MinCompactionLag. After CompactionAfter, the topic's timers
	// alone can make a record eligible for compaction.
	MinCompactionLag, CompactionAfter time.Duration
	// TombstoneTime is a compacted topic's delete.retention.ms.
	TombstoneTime time.Duration
	Err           error
}

// Retentions has an entry for each topic. It needs the DescribeConfigs permission.
func Retentions(ctx context.Context, client *kgo.Client, topics ...string) map[string]Retention {
	retentions := map[string]Retention{}
	if len(topics) == 0 {
		return retentions
	}
	described, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, topics...)
	for _, name := range topics {
		topic, missing := described.On(name, nil)
		if missing != nil {
			topic.Err = cmp.Or(err, errOmitted)
		}
		retentions[name] = retentionOf(topic.Configs)
		if topic.Err != nil {
			retentions[name] = Retention{Err: fmt.Errorf("topic %s: %w", name, topic.Err)}
		}
	}
	return retentions
}

func retentionOf(settings []kadm.Config) Retention {
	values := map[string]string{}
	for _, setting := range settings {
		values[setting.Key] = setting.MaybeValue()
	}
	retention := Retention{Compacted: strings.Contains(values["cleanup.policy"], "compact")}
	// A value that is missing or -1 sets no limit, and neither does a value of more than a century.
	const unlimited = 1 << 42 * time.Millisecond
	limit := func(key string) time.Duration {
		if ms, err := strconv.ParseInt(values[key], 10, 64); err == nil && ms >= 0 && ms < unlimited.Milliseconds() {
			return time.Duration(ms) * time.Millisecond
		}
		return unlimited
	}
	if retention.Compacted {
		retention.CompactionAfter = min(limit("segment.ms"), limit("max.compaction.lag.ms"))
		retention.TombstoneTime = limit("delete.retention.ms")
		if lag := limit("min.compaction.lag.ms"); lag < unlimited {
			retention.MinCompactionLag = lag
		}
	}
	if values["cleanup.policy"] != "compact" {
		if age := limit("retention.ms"); age < unlimited {
			retention.Time = max(age, time.Millisecond)
		}
		bytes, _ := strconv.ParseInt(values["retention.bytes"], 10, 64)
		retention.Bytes = max(bytes, 0)
	}
	return retention
}
