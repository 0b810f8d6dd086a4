package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/metadata"
)

// ErrNoControlTopic says that no coordinator has created the control topic yet.
var ErrNoControlTopic = errors.New(
	"it does not exist; start a coordinator, which creates it, or check `group` and `control-topic`")

// ControlTopic is the control topic's identity and extent.
type ControlTopic struct {
	Cluster Cluster
	ID      string
	metadata.Extent
}

// FindControlTopic looks the control topic up. Its error may wrap [ErrNoControlTopic].
func FindControlTopic(ctx context.Context, client *kgo.Client, cfg *Options) (ControlTopic, error) {
	cluster, err := Describe(ctx, client, cfg.ControlTopic)
	topic := cluster.Topics[cfg.ControlTopic]
	switch {
	case err != nil:
	case topic.Missing:
		err = ErrNoControlTopic
	case topic.Err != nil:
		err = topic.Err
	case len(topic.Leaders) > 1:
		err = &LastingError{
			Cause:  fmt.Errorf("it has %d partitions, and events need one order", len(topic.Leaders)),
			Remedy: "delete it, or set `control-topic` to a topic with one partition",
		}
	default:
		if extent, listed := Extents(ctx, client, cluster)[cfg.ControlTopic][0]; listed {
			return ControlTopic{Cluster: cluster, ID: topic.ID, Extent: extent}, nil
		}
		err = kerr.LeaderNotAvailable
	}
	return ControlTopic{Cluster: cluster}, Explain(cfg, fmt.Errorf("control topic %s: %w", cfg.ControlTopic, err))
}

// EnsureControlTopic creates the control topic if it is missing, and waits until it can be used.
func EnsureControlTopic(
	ctx context.Context, client *kgo.Client, cfg *Options, log zerolog.Logger,
) (ControlTopic, error) {
	for {
		topic, err := FindControlTopic(ctx, client, cfg)
		if err == nil || IsLasting(err) || ctx.Err() != nil {
			return topic, err
		}
		if errors.Is(err, ErrNoControlTopic) {
			replicas, err := createControlTopic(ctx, client, cfg, kadm.NewClient(client).CreateTopics)
			if err == nil {
				log.Info().Str("topic", cfg.ControlTopic).Int16("replicas", replicas).Msg("created the control topic")
			} else if !errors.Is(err, kerr.TopicAlreadyExists) {
				return ControlTopic{}, err
			}
		}
		Pause(ctx, 50*time.Millisecond)
	}
}

// ControlProducer returns the options of a client that writes control events.
func ControlProducer(cfg *Options) []kgo.Opt {
	return []kgo.Opt{
		kgo.DefaultProduceTopic(cfg.ControlTopic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(control.MaxEventBytes),
	}
}

// ControlRecord encodes one of the group's events. The record has no key, so that a compacted topic refuses the record
// and can never compact it away.
func ControlRecord(cfg *Options, event control.Event) *kgo.Record {
	event.Head().Group = cfg.Group
	return &kgo.Record{Value: control.Encode(event)}
}

// SendEvent writes one event with a client that has no options for the control topic, and returns its offset.
func SendEvent(ctx context.Context, client *kgo.Client, cfg *Options, event control.Event) (int64, error) {
	record := ControlRecord(cfg, event)
	record.Topic = cfg.ControlTopic
	// ProduceSync would outlast ctx once the record is on its way.
	done := make(chan error, 1)
	client.Produce(ctx, record, func(_ *kgo.Record, err error) { done <- err })
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return 0, Explain(cfg, fmt.Errorf("writing to control topic %s: %w", cfg.ControlTopic, err))
	}
	return record.Offset, nil
}

// Entry is one committed record of the control topic. Event is nil for a transaction marker, for another group's event,
// and for a record that cannot be decoded, in which case Err says why.
type Entry struct {
	Offset int64
	Event  control.Event
	Err    error
}

func controlConsumer(cfg *Options, log zerolog.Logger, from int64, opts ...kgo.Opt) (*Consumer, error) {
	opts = append(opts, kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()), kgo.FetchMaxWait(time.Second))
	return NewConsumer(cfg, log, map[string]map[int32]int64{cfg.ControlTopic: {0: from}}, opts...)
}

// Follow delivers the control topic's entries from an offset on, in order and without gaps. It returns when ctx ends or
// a read fails.
func Follow(ctx context.Context, cfg *Options, log zerolog.Logger, from int64, deliver func(Entry)) error {
	client, err := controlConsumer(cfg, log, from)
	if err != nil {
		return err
	}
	defer client.Close()
	return follow(ctx, client, cfg, deliver)
}

func follow(ctx context.Context, client *Consumer, cfg *Options, deliver func(Entry)) error {
	for {
		err := client.Poll(ctx, func(record *kgo.Record) bool {
			entry := Entry{Offset: record.Offset}
			if !record.Attrs.IsControl() {
				entry.Event, entry.Err = control.Decode(record.Value)
			}
			if entry.Event != nil && entry.Event.Head().Group != "" && entry.Event.Head().Group != cfg.Group {
				entry.Event = nil
			}
			deliver(entry)
			return true
		})
		if err != nil {
			return Explain(cfg, err)
		}
	}
}
