package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/control"
)

const (
	controlRetention = 7 * 24 * time.Hour
	// controlReplicas is the control topic's lowest replication factor, unless the cluster has fewer brokers than that.
	controlReplicas = 3
)

var controlSettings = map[string]*string{
	"cleanup.policy":    new("delete"),
	"retention.ms":      new(fmt.Sprint(controlRetention.Milliseconds())),
	"max.message.bytes": new(fmt.Sprint(control.MaxEventBytes)),
}

// creator is kadm's CreateTopics, or its ValidateCreateTopics.
type creator func(context.Context, int32, int16, map[string]*string, ...string) (kadm.CreateTopicResponses, error)

// MayCreateControlTopic asks the broker whether [EnsureControlTopic] would succeed, and creates nothing.
func MayCreateControlTopic(ctx context.Context, client *kgo.Client, cfg *Options) error {
	_, err := createControlTopic(ctx, client, cfg, kadm.NewClient(client).ValidateCreateTopics)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}

// createControlTopic tries the highest replication factor first, and lowers it only if the cluster refuses it. Counting
// the brokers in the metadata would not do: it lists only live brokers, and a KRaft controller also places replicas on
// fenced brokers.
func createControlTopic(ctx context.Context, client *kgo.Client, cfg *Options, create creator) (int16, error) {
	fail := func(err error) (int16, error) {
		return 0, Explain(cfg, fmt.Errorf("creating control topic %s: %w", cfg.ControlTopic, err))
	}
	// The answer has the cluster's default replication factor only if the principal may describe the topic's settings.
	trial, _ := kadm.NewClient(client).ValidateCreateTopics(ctx, 1, -1, controlSettings, cfg.ControlTopic)
	for replicas := max(trial[cfg.ControlTopic].ReplicationFactor, controlReplicas); ; replicas-- {
		answers, err := create(ctx, 1, replicas, controlSettings, cfg.ControlTopic)
		err = cmp.Or(err, answers[cfg.ControlTopic].Err)
		if err == nil {
			return replicas, nil
		}
		if !errors.Is(err, kerr.InvalidReplicationFactor) || replicas == 1 {
			return fail(err)
		}
		// Controllers other than KRaft's count only live brokers. Do not lower the factor because a broker is down,
		// since the topic would keep the lower factor for good.
		known, countErr := countBrokers(ctx, client)
		if countErr != nil {
			return fail(countErr)
		}
		if int(replicas) <= known {
			return fail(fmt.Errorf("the cluster has %d brokers but refuses %d replicas; "+
				"start the brokers that are down, or create the topic yourself with one partition: %w",
				known, replicas, err))
		}
	}
}

// countBrokers counts the brokers that are alive, or that hold a replica of a topic that the client may describe.
func countBrokers(ctx context.Context, client *kgo.Client) (int, error) {
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	if err != nil {
		return 0, err
	}
	ids := map[int32]bool{}
	for _, broker := range metadata.Brokers {
		ids[broker.NodeID] = true
	}
	for _, topic := range metadata.Topics {
		for _, partition := range topic.Partitions {
			for _, id := range partition.Replicas {
				ids[id] = true
			}
		}
	}
	return len(ids), nil
}

// CheckControlReplicas returns an error if the control topic has fewer replicas than it would be created with.
func CheckControlReplicas(ctx context.Context, client *kgo.Client, cfg *Options) error {
	metadata, err := kadm.NewClient(client).Metadata(ctx, cfg.ControlTopic)
	if err != nil {
		return err
	}
	has := len(metadata.Topics[cfg.ControlTopic].Partitions[0].Replicas)
	if wanted := min(len(metadata.Brokers), controlReplicas); has < wanted {
		return fmt.Errorf("its replication factor is %d, so the loss of a broker may stop commits; "+
			"raise it to %d with kafka-reassign-partitions", has, wanted)
	}
	return nil
}

// CheckControlLimit returns an error if the control topic takes smaller events than it would be created with. It
// returns nil if the principal may not read the topic's settings.
func CheckControlLimit(ctx context.Context, client *kgo.Client, cfg *Options) error {
	described, _ := kadm.NewClient(client).DescribeTopicConfigs(ctx, cfg.ControlTopic)
	topic, _ := described.On(cfg.ControlTopic, nil)
	for _, setting := range topic.Configs {
		limit, err := strconv.Atoi(setting.MaybeValue())
		if setting.Key == "max.message.bytes" && err == nil && limit < control.MaxEventBytes {
			return fmt.Errorf("its max.message.bytes is %d, which the events of a large group may pass; "+
				"raise it to %d with kafka-configs", limit, control.MaxEventBytes)
		}
	}
	return nil
}
