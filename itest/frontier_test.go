//go:build itest

package itest

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

func TestPartitionsThatEndWithoutARowReachLagZero(t *testing.T) {
	t.Parallel()
	const tombstones, deadLetters, aborted, committed = 0, 1, 2, 3
	g := stack.NewGroup(t, rig.GroupOptions{Partitions: 4, Flags: flags("--interval", "1s")})
	g.Send(40)
	g.Start("run")
	g.AwaitFrontier()
	snapshots := g.Describe().Snapshots

	plain := stack.Kafka.Client(t)
	transactional := stack.Kafka.Client(t, kgo.TransactionalID(g.Name+"-producer"))
	transact := func(end kgo.TransactionEndTry, record *kgo.Record) {
		if err := transactional.BeginTransaction(); err != nil {
			t.Fatal(err)
		}
		produce(t, transactional, record)
		if err := transactional.EndTransaction(t.Context(), end); err != nil {
			t.Fatal(err)
		}
		// The broker writes the marker after it has answered.
		wait.For(t, "the transaction's marker", func() error {
			if end := stack.Kafka.Ends(t, g.Topic)[record.Partition]; end != record.Offset+2 {
				return fmt.Errorf("the log ends at %d", end)
			}
			return nil
		})
	}
	record := func(partition int32, value []byte) *kgo.Record {
		return &kgo.Record{Topic: g.Topic, Partition: partition, Key: []byte("key"), Value: value}
	}

	// With no row beside them, these must move the frontier on their own.
	bad := []*kgo.Record{
		record(deadLetters, []byte("{not json \xff")), record(deadLetters, []byte(`["not an object"]`)),
	}
	produce(t, plain, append(bad, record(tombstones, nil), record(tombstones, nil))...)
	transact(kgo.TryAbort, record(aborted, rig.Clicks.Event(-1).JSON()))
	g.AwaitFrontier()
	if after := g.Describe().Snapshots; !slices.Equal(after, snapshots) {
		t.Errorf("the table got no row, yet its snapshots went from %d to %d", len(snapshots), len(after))
	}

	last := g.Next()
	last.Partition = committed
	transact(kgo.TryCommit, last)
	g.Expect(last)
	g.AwaitFrontier()

	g.AssertNoLag()
	g.AssertExact()
	assertDeadLetters(t, g, bad)
}

func assertDeadLetters(t *testing.T, g *rig.Group, records []*kgo.Record) {
	t.Helper()
	var columns struct {
		Partition []int32 `json:"_kafka.partition"`
		Offset    []int64 `json:"_kafka.offset"`
		Value     [][]byte
		Reason    []string
	}
	if _, err := stack.Table(g.Table.Name+"_dead_letters").Scan("", &columns, "*"); err != nil {
		t.Fatal(err)
	}
	line := func(partition int32, offset int64, value []byte) string {
		return fmt.Sprintf("%d/%d %q", partition, offset, value)
	}
	var got, want []string
	for i := range columns.Offset {
		got = append(got, line(columns.Partition[i], columns.Offset[i], columns.Value[i]))
		if columns.Reason[i] == "" {
			t.Errorf("dead letter %s has no reason", got[i])
		}
	}
	for _, record := range records {
		want = append(want, line(record.Partition, record.Offset, record.Value))
	}
	slices.Sort(got)
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("dead letters (-want +got):\n%s", diff)
	}
}

func TestCommittedOffsetNeverPassesABufferedRecord(t *testing.T) {
	t.Parallel()
	g := stack.NewGroup(t, rig.GroupOptions{Flags: flags("--interval", "1h", "--round-timeout", "2s")})
	g.Send(100)
	g.Start("coordinator")
	worker := g.Start("worker")
	g.Run("commit", "--wait")
	sendAndHold(t, g, 50)

	// The first heartbeats outlast a consumer's auto-commit; the others, a round that the worker misses.
	rig.AwaitCount[*control.Heartbeat](g.Control, 4, "heartbeats")
	worker.Signal(syscall.SIGSTOP)
	g.Run("commit")
	rig.AwaitCount[*control.Heartbeat](g.Control, 3, "heartbeats")
	worker.Kill()
	assertRows(t, g, 100)
	if history := stack.Kafka.OffsetHistory(t, g.Name, g.Topic, 0); len(history) == 0 || slices.Max(history) != 100 {
		t.Fatalf("the group has committed offsets %v, but the table ends at 100", history)
	}

	g.Start("worker")
	g.Run("commit", "--wait")
	g.AssertExact()
}
