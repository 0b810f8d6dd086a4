package kafka

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/kafkatest"
)

func TestTheControlTopicIsCreatedWithOnePartitionAndARetention(t *testing.T) {
	for brokers, replicas := range map[int]int{1: 1, 2: 2, 5: 3} {
		cluster := kafkatest.Start(t, kfake.NumBrokers(brokers), kfake.DefaultNumPartitions(6))
		client := kafkatest.Client(t, cluster.ListenAddrs())
		options := &Options{ControlTopic: "control"}
		if _, err := EnsureControlTopic(t.Context(), client, options, zerolog.Nop()); err != nil {
			t.Fatal(err)
		}
		admin := kadm.NewClient(kafkatest.Client(t, cluster.ListenAddrs()))
		topics, err := admin.ListTopics(t.Context(), "control")
		partitions := topics["control"].Partitions
		if err != nil || len(partitions) != 1 || len(partitions[0].Replicas) != replicas {
			t.Errorf("with %d brokers, want one partition with %d replicas: %+v, %v",
				brokers, replicas, partitions, err)
		}
		described, err := admin.DescribeTopicConfigs(t.Context(), "control")
		if err != nil {
			t.Fatal(err)
		}
		// A broker's defaults may be to compact, or to keep for ever.
		own := map[string]string{}
		for _, setting := range described[0].Configs {
			if setting.Source.String() == "DYNAMIC_TOPIC_CONFIG" {
				own[setting.Key] = setting.MaybeValue()
			}
		}
		want := map[string]string{
			"cleanup.policy": "delete", "retention.ms": "604800000", "max.message.bytes": "8388608",
		}
		if diff := cmp.Diff(want, own); diff != "" {
			t.Errorf("its settings (-want +got):\n%s", diff)
		}
	}
}

func TestTheControlTopicGetsTheClustersDefaultIfThatIsMore(t *testing.T) {
	for byDefault, want := range map[int16]int{1: 3, 4: 4} {
		cluster := kafkatest.Start(t, kfake.NumBrokers(5))
		cluster.ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			create := request.(*kmsg.CreateTopicsRequest)
			response := create.ResponseKind().(*kmsg.CreateTopicsResponse)
			response.Topics = []kmsg.CreateTopicsResponseTopic{
				{Topic: "control", NumPartitions: 1, ReplicationFactor: byDefault},
			}
			return response, nil, create.ValidateOnly && create.Topics[0].ReplicationFactor == -1
		})
		client := kafkatest.Client(t, cluster.ListenAddrs())
		_, err := EnsureControlTopic(t.Context(), client, &Options{ControlTopic: "control"}, zerolog.Nop())
		if err != nil {
			t.Fatal(err)
		}
		if got := cluster.TopicInfo("control").NumReplicas; got != want {
			t.Errorf("with a default of %d it has %d replicas, want %d", byDefault, got, want)
		}
	}
}

// With ZooKeeper, a controller counts only the live brokers.
func TestTheControlTopicWaitsForABrokerThatTheControllerDoesNotCount(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.NumBrokers(2))
	cluster.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.MetadataResponse)
		response.Topics = []kmsg.MetadataResponseTopic{
			{Topic: new("clicks"), Partitions: []kmsg.MetadataResponseTopicPartition{{Replicas: []int32{0, 1, 2}}}},
		}
		return response, nil, request.(*kmsg.MetadataRequest).Topics == nil
	})
	client := kafkatest.Client(t, cluster.ListenAddrs())
	_, err := EnsureControlTopic(t.Context(), client, &Options{ControlTopic: "control"}, zerolog.Nop())
	if err == nil || !strings.Contains(err.Error(), "has 3 brokers but refuses 3 replicas") ||
		cluster.TopicInfo("control") != nil {
		t.Errorf("got %v, want a refusal and no topic", err)
	}
}

func TestAControlTopicWithTooFewReplicasIsNamed(t *testing.T) {
	client := kafkatest.Client(t, kafkatest.Start(t, kfake.NumBrokers(4)).ListenAddrs())
	for name, replicas := range map[string]int16{"thin": 2, "full": 3} {
		if _, err := kadm.NewClient(client).CreateTopic(t.Context(), 1, replicas, nil, name); err != nil {
			t.Fatal(err)
		}
		err := CheckControlReplicas(t.Context(), client, &Options{ControlTopic: name})
		if (err != nil) != (replicas < 3) {
			t.Errorf("with %d replicas: %v", replicas, err)
		}
	}
}

func TestAControlTopicWithALowLimitIsNamed(t *testing.T) {
	client := kafkatest.Client(t, kafkatest.Start(t, kfake.SeedTopics(1, "by-hand")).ListenAddrs())
	err := CheckControlLimit(t.Context(), client, &Options{ControlTopic: "by-hand"})
	if err == nil || !strings.Contains(err.Error(), "raise it to 8388608") {
		t.Errorf("a topic with the broker's default limit gave %v", err)
	}
	own := &Options{ControlTopic: "own"}
	if _, err = EnsureControlTopic(t.Context(), client, own, zerolog.Nop()); err == nil {
		err = CheckControlLimit(t.Context(), client, own)
	}
	if err != nil {
		t.Errorf("a topic that a coordinator created gave %v", err)
	}
}

func TestAStalledControlTopicIsExplained(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.SeedTopics(1, "control"))
	client, cfg := kafkatest.Client(t, cluster.ListenAddrs()), &Options{ControlTopic: "control"}
	topic, err := FindControlTopic(t.Context(), client, cfg)
	if err != nil {
		t.Fatal(err)
	}
	explains := func(topicID, want string) {
		t.Helper()
		if got := ExplainStall(t.Context(), client, cfg, topicID, 0); !strings.Contains(got.Error(), want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
	explains(topic.ID, "its leader, broker 0, delivers nothing")
	explains(FormatID([16]byte{1}), "created again")

	other := kafkatest.Client(t, cluster.ListenAddrs(), kgo.TransactionalID("other"))
	record := &kgo.Record{Topic: "control"}
	if err := errors.Join(other.BeginTransaction(), other.ProduceSync(t.Context(), record).FirstErr()); err != nil {
		t.Fatal(err)
	}
	explains(topic.ID, "open transaction blocks it at offset 0")
}

func TestTheLastCoordinatorEventIsFound(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.SeedTopics(1, "control"))
	cfg := &Options{Brokers: cluster.ListenAddrs(), ControlTopic: "control"}
	client := kafkatest.Client(t, cfg.Brokers)
	heartbeat := &control.Heartbeat{Tenure: control.Tenure{Epoch: 1, Coordinator: "a"}}
	for _, event := range []control.Event{heartbeat, heartbeat, &control.Commit{}} {
		if _, err := SendEvent(t.Context(), client, cfg, event); err != nil {
			t.Fatal(err)
		}
	}
	// An offset past the end is one of an earlier topic.
	for from, found := range map[int64]bool{0: true, 1: true, 2: false, 3: false, 99: true} {
		last, err := LastCoordinatorEvent(t.Context(), cfg, zerolog.Nop(), from)
		if err != nil || (last.Event != nil) != found || (found && last.Offset != 1) {
			t.Errorf("from offset %d: got %+v, %v", from, last, err)
		}
	}
}

func TestAControlTopicWithSeveralPartitionsIsRefused(t *testing.T) {
	client := kafkatest.Client(t, kafkatest.Start(t, kfake.SeedTopics(3, "control")).ListenAddrs())
	_, err := EnsureControlTopic(t.Context(), client, &Options{ControlTopic: "control"}, zerolog.Nop())
	if !IsLasting(err) || !strings.Contains(err.Error(), "it has 3 partitions") ||
		!strings.Contains(err.Error(), "`control-topic`") {
		t.Errorf("got %v, want a lasting error with the count and the setting", err)
	}
}
