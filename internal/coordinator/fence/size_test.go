package fence

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/kafkatest"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/round"
)

const widePartitions = 300

// wideGroup has two topics on a broker that refuses a request with more than limit bytes.
func wideGroup(t *testing.T, limit int, refusal *kerr.Error) (group, *kfake.Cluster) {
	t.Parallel()
	cluster := kafkatest.Start(t, kfake.SeedTopics(widePartitions, "a", "c"))
	cluster.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: refusal, Count: -1,
		When: func(request kmsg.Request) bool { return len(request.AppendTo(nil)) > limit },
	})
	return groupOn(t, cluster.ListenAddrs()), cluster
}

// wideAt commits 2 MB of offsets, a third of which are of the missing topic "b".
func wideAt(offset int64) round.Transact {
	txn := at(offset)
	txn.Frontier = map[string]map[int32]metadata.Committed{"a": {}, "b": {}, "c": {}}
	for name, offsets := range txn.Frontier {
		for partition := range int32(widePartitions) {
			offsets[partition] = metadata.Committed{Offset: offset, Metadata: fmt.Sprintf("%s%2200d", name, partition)}
		}
	}
	return txn
}

func (g group) wantWideAt(offset int64) {
	g.Helper()
	g.wantControlOffset(offset)
	for _, topic := range []string{"a", "c"} {
		if !maps.Equal(g.offsets(g.cfg.Group, topic), wideAt(offset).Frontier[topic]) {
			g.Fatalf("the offsets of topic %s are not all at %d, with their own metadata", topic, offset)
		}
	}
}

func TestOffsetsPastTheBrokersLimitCommitTogetherOrNotAtAll(t *testing.T) {
	g, cluster := wideGroup(t, 1<<20, kerr.UnknownServerError)
	f := g.open()
	if missing := g.commit(f, wideAt(1)); !slices.Equal(missing, []string{"b"}) {
		t.Fatalf("the missing topics are %q", missing)
	}
	g.wantWideAt(1)

	cluster.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.GroupAuthorizationFailed,
		When: func(request kmsg.Request) bool { return request.(*kmsg.TxnOffsetCommitRequest).Topics[0].Topic == "c" },
	})
	if _, err := f.Commit(t.Context(), wideAt(2)); !errors.Is(err, kerr.GroupAuthorizationFailed) {
		t.Fatalf("a transaction whose last part was refused gave %v", err)
	}
	g.open()
	g.wantWideAt(1)
}

func TestALowerLimitCostsAFewTerms(t *testing.T) {
	for _, refusal := range []*kerr.Error{kerr.UnknownServerError, kerr.InvalidCommitOffsetSize, kerr.MessageTooLarge} {
		t.Run(refusal.Message, func(t *testing.T) {
			g, _ := wideGroup(t, 20_000, refusal)
			for range 2 {
				_, err := g.open().Commit(t.Context(), wideAt(1))
				if err == nil || kafka.IsLasting(err) || !strings.Contains(err.Error(), "max.message.bytes") {
					t.Fatalf("got %v, want a passing error that names the limit", err)
				}
			}
			g.commit(g.open(), wideAt(2))
			g.wantWideAt(2)
		})
	}
}

// Kafka 4 gives the same error for a request that is too large as for any fault of its own.
func TestRequestsGrowAgainAfterATimeout(t *testing.T) {
	g, cluster := wideGroup(t, 1<<20, kerr.UnknownServerError)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Err: kerr.UnknownServerError, Count: 4})
	for range 4 {
		if _, err := g.open().Commit(t.Context(), wideAt(1)); err == nil {
			t.Fatal("the fault was not hit")
		}
	}
	late, cancel := context.WithDeadline(t.Context(), time.Now())
	defer cancel()
	if _, err := g.open().Commit(late, wideAt(1)); err == nil {
		t.Fatal("a transaction outlasted its deadline")
	}
	requests := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.TxnOffsetCommit}, Observe: true, Count: -1})
	g.commit(g.open(), wideAt(2))
	if requests.Hits() > 20 {
		t.Fatalf("2 MB of offsets took %d requests", requests.Hits())
	}
}
