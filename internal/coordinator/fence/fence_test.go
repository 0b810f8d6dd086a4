package fence

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/kafkatest"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/round"
)

type group struct {
	*testing.T
	cfg   *kafka.Options
	admin *kgo.Client
	size  *RequestSize
}

// newGroup uses the brokers in ICEFENCE_TEST_BROKERS, or else a fake one.
func newGroup(t *testing.T) group {
	if brokers := os.Getenv("ICEFENCE_TEST_BROKERS"); brokers != "" {
		return groupOn(t, strings.Split(brokers, ","))
	}
	return groupOn(t, kafkatest.Start(t).ListenAddrs())
}

func groupOn(t *testing.T, brokers []string) group {
	name := "fence-" + rand.Text()
	g := group{t, &kafka.Options{
		Brokers: brokers, Group: name, ControlTopic: control.DefaultTopic(name),
	}, kafkatest.Client(t, brokers), &RequestSize{}}
	if _, err := kafka.EnsureControlTopic(t.Context(), g.admin, g.cfg, zerolog.Nop()); err != nil {
		t.Fatal(err)
	}
	return g
}

func (g group) open() *Fence {
	g.Helper()
	f, err := Open(g.Context(), g.cfg, g.size, zerolog.Nop())
	if err != nil {
		g.Fatal(err)
	}
	g.Cleanup(f.Close)
	return f
}

// at is a transaction that commits a control offset, with an event that says so.
func at(offset int64) round.Transact {
	return round.Transact{Events: []control.Event{
		&control.Committing{Reports: []int64{offset}},
	}, Control: &metadata.Committed{Offset: offset, Metadata: "m"}}
}

func (g group) commit(f *Fence, txn round.Transact) []string {
	g.Helper()
	missing, err := f.Commit(g.Context(), txn)
	if err != nil {
		g.Fatal(err)
	}
	return missing
}

func (g group) offsets(id, topic string) map[int32]metadata.Committed {
	g.Helper()
	cluster, err := kafka.Describe(g.Context(), g.admin, topic)
	if err != nil {
		g.Fatal(err)
	}
	offsets, err := kafka.StableOffsets(g.Context(), g.admin, id, cluster)
	err = errors.Join(err, offsets[topic].Err)
	if err != nil {
		g.Fatal(err)
	}
	return offsets[topic].Partitions
}

func (g group) wantControlOffset(want int64) {
	g.Helper()
	if got := g.offsets(kafka.CoordinatorID(g.cfg.Group), g.cfg.ControlTopic)[0].Offset; got != want {
		g.Fatalf("the broker holds control offset %d, want %d", got, want)
	}
}

// eventsUpTo returns the committed events, as the offsets that they name, up to the one that names last.
func (g group) eventsUpTo(last int64) (seen []int64) {
	ctx, cancel := context.WithTimeout(g.Context(), time.Minute)
	defer cancel()
	_ = kafka.Follow(ctx, g.cfg, zerolog.Nop(), 0, func(entry kafka.Entry) {
		if event, ok := entry.Event.(*control.Committing); ok {
			seen = append(seen, event.Reports[0])
			if event.Reports[0] == last {
				cancel()
			}
		}
	})
	return seen
}

func TestTheTransactionalIDNeverChanges(t *testing.T) {
	if got := kafka.CoordinatorID("clicks"); got != "icefence-clicks-coordinator" {
		t.Fatalf("got %s: releases that disagree on it do not fence each other", got)
	}
}

func TestAZombieCannotCommitOverItsSuccessor(t *testing.T) {
	withoutOffsets := at(150)
	withoutOffsets.Control = nil
	for name, late := range map[string]round.Transact{"offsets": at(150), "a decision alone": withoutOffsets} {
		t.Run(name, func(t *testing.T) {
			g := newGroup(t)
			a := g.open()
			g.commit(a, at(100))
			g.wantControlOffset(100)
			b := g.open()
			g.commit(b, at(200))

			for range 2 {
				if _, err := a.Commit(t.Context(), late); !errors.Is(err, round.ErrFenced) {
					t.Fatalf("the zombie's commit gave %v, want it fenced", err)
				}
				g.wantControlOffset(200)
			}
			g.commit(b, at(300))
			if diff := cmp.Diff([]int64{100, 200, 300}, g.eventsUpTo(300)); diff != "" {
				t.Fatalf("committed events (-want +got):\n%s", diff)
			}
		})
	}
}

func TestTakingOverAbortsWhatThePredecessorLeftOpen(t *testing.T) {
	g := newGroup(t)
	a := g.open()
	g.commit(a, at(100))
	if err := a.client.BeginTransaction(); err != nil {
		t.Fatal(err)
	}
	pending := map[string]map[int32]metadata.Committed{g.cfg.ControlTopic: {0: {Offset: 150}}}
	if _, err := a.commitOffsets(t.Context(), kafka.CoordinatorID(g.cfg.Group), pending); err != nil {
		t.Fatal(err)
	}
	if err := a.client.ProduceSync(t.Context(), kafka.ControlRecord(g.cfg, at(150).Events[0])).FirstErr(); err != nil {
		t.Fatal(err)
	}

	b := g.open()
	g.wantControlOffset(100)
	if err := a.client.EndTransaction(t.Context(), kgo.TryCommit); err == nil {
		t.Fatal("the zombie committed its open transaction")
	}
	g.commit(b, at(200))
	if diff := cmp.Diff([]int64{100, 200}, g.eventsUpTo(200)); diff != "" {
		t.Fatalf("committed events (-want +got):\n%s", diff)
	}
}

func TestGroupsDoNotFenceEachOther(t *testing.T) {
	one := newGroup(t)
	other := groupOn(t, one.cfg.Brokers)
	a, b := one.open(), other.open()
	one.commit(a, at(1))
	other.commit(b, at(2))
	one.wantControlOffset(1)
	other.wantControlOffset(2)
}

func TestOffsetsOfADeletedTopicAreLeftOut(t *testing.T) {
	g := newGroup(t)
	topic := g.cfg.Group + "-source"
	if _, err := kadm.NewClient(g.admin).CreateTopic(t.Context(), 2, 1, nil, topic); err != nil {
		t.Fatal(err)
	}
	kafkatest.Eventually(t, "the topic exists", func() bool {
		cluster, err := kafka.Describe(t.Context(), g.admin, topic)
		return err == nil && len(cluster.Topics[topic].Leaders) == 2
	})
	txn := at(1)
	txn.Frontier = map[string]map[int32]metadata.Committed{
		topic: {0: {Offset: 0, Metadata: "a"}, 1: {Offset: 7, Metadata: "b"}}, "gone": {0: {Offset: 5}},
	}
	if diff := cmp.Diff([]string{"gone"}, g.commit(g.open(), txn)); diff != "" {
		t.Fatalf("missing topics (-want +got):\n%s", diff)
	}
	want := map[int32]metadata.Committed{0: {Offset: 0, Metadata: "a"}, 1: {Offset: 7, Metadata: "b"}}
	if diff := cmp.Diff(want, g.offsets(g.cfg.Group, topic)); diff != "" {
		t.Fatalf("offsets (-want +got):\n%s", diff)
	}
}

func TestAnyErrorEndsTheClient(t *testing.T) {
	for _, key := range []kmsg.Key{kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.Produce, kmsg.EndTxn} {
		t.Run(key.Name(), func(t *testing.T) {
			cluster := kafkatest.Start(t)
			g := groupOn(t, cluster.ListenAddrs())
			f := g.open()
			g.commit(f, at(100))
			cluster.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: kerr.UnknownServerError})
			if _, err := f.Commit(t.Context(), at(150)); err == nil || kafka.IsLasting(err) {
				t.Fatalf("got %v, want a passing error", err)
			}
			later := cluster.Fault(kfake.Fault{
				Keys: []kmsg.Key{
					kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.Produce, kmsg.EndTxn, kmsg.InitProducerID,
				}, Observe: true, Count: -1,
			})
			if _, err := f.Commit(t.Context(), at(160)); err == nil || later.Hits() > 0 {
				t.Fatalf("after an error, a commit gave %v and sent %d requests", err, later.Hits())
			}
			g.open()
			g.wantControlOffset(100)
		})
	}
}

func TestAConcurrentTransactionIsAWait(t *testing.T) {
	cluster := kafkatest.Start(t)
	g := groupOn(t, cluster.ListenAddrs())
	f := g.open()
	for _, key := range []kmsg.Key{kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit} {
		cluster.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: kerr.ConcurrentTransactions, Count: 3})
	}
	g.commit(f, at(100))
	g.wantControlOffset(100)
}

func TestAReplyThatNeverComesEndsTheWait(t *testing.T) {
	cluster := kafkatest.Start(t)
	g := groupOn(t, cluster.ListenAddrs())
	f := g.open()
	ctx, cancel := context.WithCancel(t.Context())
	cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		cancel()
		return nil, nil, true
	})
	if _, err := f.Commit(ctx, at(100)); err == nil {
		t.Fatal("a commit that the broker never confirmed counted as done")
	}
}

func TestALastingFailureNamesItsRemedyInOneLine(t *testing.T) {
	cluster := kafkatest.Start(t, kfake.SeedTopics(500, "wide"))
	g := groupOn(t, cluster.ListenAddrs())
	txn := at(1)
	txn.Frontier = map[string]map[int32]metadata.Committed{"wide": {}}
	for partition := range int32(500) {
		txn.Frontier["wide"][partition] = metadata.Committed{Offset: 1}
	}
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.GroupAuthorizationFailed})
	_, err := g.open().Commit(t.Context(), txn)
	if !kafka.IsLasting(err) || !strings.Contains(err.Error(), "grant Read on the groups "+g.cfg.Group) ||
		len(err.Error()) > 400 {
		t.Fatalf("got %v", err)
	}
}
