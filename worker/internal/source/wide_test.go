package source

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/kafkatest"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
)

const widePartitions = 100

// wide is a reader that has been told to read topic "in", which has one record in each of many partitions.
type wide struct {
	cluster *kfake.Cluster
	client  *kgo.Client
	reader  *Reader
	faults  []claim.Faulted
}

func newWide(t *testing.T) *wide {
	t.Parallel()
	w := &wide{cluster: kafkatest.Start(t, kfake.SeedTopics(widePartitions, "in"))}
	w.client = kafkatest.Client(t, w.cluster.ListenAddrs())
	var records []*kgo.Record
	from := control.Offsets{}
	for partition := range int32(widePartitions) {
		records, from[partition] = append(records, &kgo.Record{Topic: "in", Partition: partition}), 0
	}
	if err := w.client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
	described, err := kafka.Describe(t.Context(), w.client, "in")
	if err == nil {
		w.reader, err = NewReader(&kafka.Options{Brokers: w.cluster.ListenAddrs(), Memory: 64 << 20}, zerolog.Nop(),
			16<<20)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.reader.Close)
	w.reader.Read(claim.Read{Topic: "in", TopicID: described.Topics["in"].ID, From: from})
	return w
}

func (*wide) Take(batches []pipeline.Batch, _ []int64) []int { return make([]int, len(batches)) }

func (*wide) Full() bool { return false }

func (w *wide) Fail(fault claim.Faulted) {
	w.faults = append(w.faults, fault)
	w.reader.Halt(claim.Halt{Topic: fault.Topic, Partitions: []int32{fault.Partition}})
}

func (w *wide) count(key kmsg.Key) func() int {
	return w.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Observe: true, Count: -1}).Hits
}

func TestPartitionsThatExpiredTogetherShareTheirLookUp(t *testing.T) {
	w := newWide(t)
	var ends kadm.Offsets
	for partition := range int32(widePartitions) {
		ends.AddOffset("in", partition, 1, -1)
	}
	if _, err := kadm.NewClient(w.client).DeleteRecords(t.Context(), ends); err != nil {
		t.Fatal(err)
	}
	lookUps := w.count(kmsg.ListOffsets)
	kafkatest.Eventually(t, "every partition fails", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		w.reader.Poll(ctx, w)
		return len(w.faults) == widePartitions
	})
	for _, fault := range w.faults {
		if fault.Fault != claim.Blocked || !strings.Contains(fault.Err.Error(), "offsets 0 to 0 were deleted") {
			t.Fatalf("got %+v", fault)
		}
	}
	if lookUps() > widePartitions/4 {
		t.Fatalf("%d partitions took %d look-ups", widePartitions, lookUps())
	}
}

func TestOnlyTheQuietestPartitionsOfABacklogAreProbed(t *testing.T) {
	w := newWide(t)
	for at, c := range w.reader.cursors {
		c.activeAt = time.Now().Add(time.Duration(at.partition)*time.Minute - 24*time.Hour)
	}
	fetches := w.count(kmsg.Fetch)
	w.reader.startProbe()
	w.reader.probes.running.Wait()
	w.reader.applyProbes()
	for at, c := range w.reader.cursors {
		if c.settled != (at.partition < maxNeedless) || c.next != 0 {
			t.Fatalf("partition %d is at offset %d; settled: %v", at.partition, c.next, c.settled)
		}
	}
	if fetches() != maxNeedless {
		t.Fatalf("the probes took %d fetches", fetches())
	}
}

// lines is a log that hands over its first line.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestAGroupThatTheBrokerCannotStoreNamesTheRemedies(t *testing.T) {
	t.Parallel()
	cluster, log := kafkatest.Start(t, kfake.SeedTopics(1, "in")), make(lines, 1)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.SyncGroup}, Err: kerr.UnknownServerError, Count: -1})
	cfg := &kafka.Options{Brokers: cluster.ListenAddrs(), Group: "g"}
	cfg.SessionTimeout = 10 * time.Second
	group := &spec.Deployment{Pipelines: []spec.Pipeline{{Topics: []string{"in"}}}}
	member, err := Join(cfg, group, zerolog.New(log).Level(zerolog.WarnLevel), func(claim.Input) {})
	if err != nil {
		t.Fatal(err)
	}
	defer member.Leave()
	kafkatest.Eventually(t, "a warning", func() bool { return len(log) > 0 })
	if line := <-log; !strings.Contains(line, "__consumer_offsets") || !strings.Contains(line, "group-protocol") {
		t.Fatalf("got %s", line)
	}
}
