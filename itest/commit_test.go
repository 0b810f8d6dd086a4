//go:build itest

package itest

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

// sendAndHold sends events to a group of one partition and a long interval, and returns when a worker holds them.
// The last one has a new field, and only a worker that has read that far can add it to the table.
func sendAndHold(t *testing.T, g *rig.Group, count int) {
	t.Helper()
	awaitRest(t, g)
	g.Send(count - 1)
	last := g.Next()
	last.Value = append([]byte(`{"held":true,`), last.Value[1:]...)
	produce(t, stack.Kafka.Client(t), last)
	g.Expect(last)
	wait.For(t, "the worker to read the last event", func() error {
		if g.Describe().Columns["held"] == "" {
			return errors.New("the table lacks its column")
		}
		return nil
	})
}

// awaitRest waits for several heartbeats with no round between them. The last request of a `commit
// --wait` may outlive the command.
func awaitRest(t *testing.T, g *rig.Group) {
	t.Helper()
	rounds := func() []rig.Seen[*control.RoundStarted] { return rig.Events[*control.RoundStarted](g.Control, 0) }
	wait.For(t, "rounds to cease", func() error {
		before := rounds()
		if len(before) == 0 {
			return errors.New("none has started")
		}
		last := before[len(before)-1]
		rig.Await(g.Control, last.Next, "the round's end", func(e *control.Committed) bool {
			return e.Round == last.Event.Round
		})
		rig.AwaitCount[*control.Heartbeat](g.Control, 2, "heartbeats")
		if len(rounds()) > len(before) {
			return errors.New("another has started")
		}
		return nil
	})
}

func produce(t *testing.T, client *kgo.Client, records ...*kgo.Record) {
	t.Helper()
	if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

func assertRows(t *testing.T, g *rig.Group, want int) {
	t.Helper()
	if census := g.Census(g.Table); census.Rows != want {
		t.Fatalf("the table has %d rows, want %d", census.Rows, want)
	}
}

func TestConsoleProducerAsksForACommit(t *testing.T) {
	t.Parallel()
	g := stack.NewGroup(t, rig.GroupOptions{Flags: flags("--interval", "1h")})
	g.Send(100)
	g.Start("run")
	g.Run("commit", "--wait")
	sendAndHold(t, g, 50)
	assertRows(t, g, 100)

	before := g.Control.Now()
	stack.Kafka.ConsoleProduce(t, g.Control.Topic, `{"type":"commit"}`)
	asked := rig.Await[*control.Commit](g.Control, before, "the request", nil)
	done := rig.Await(g.Control, asked.Next, "the commit", func(e *control.Committed) bool {
		return e.Frontier[g.Topic][0] == 150
	})
	if took := done.At.Sub(asked.At); took > 10*time.Second {
		t.Errorf("the commit came %s after the request, want it at once", took)
	}
	g.AssertExact()
}

func TestCommitWaitCoversEveryEarlierRecord(t *testing.T) {
	t.Parallel()
	g := stack.NewGroup(t, rig.GroupOptions{Partitions: 4, Flags: flags("--interval", "1h")})
	g.Start("coordinator")
	g.Start("worker")
	// The large batch is more than the worker has read when the request comes, so one round is not enough.
	for _, count := range []int{1, 50_000, 0, 3} {
		g.Send(count)
		g.Run("commit", "--wait")
		g.AssertExact()
	}
}

func TestSIGTERMCommitsWhatIsHeld(t *testing.T) {
	t.Parallel()
	for holder, other := range map[string]string{"run": "", "worker": "coordinator"} {
		t.Run(holder, func(t *testing.T) {
			t.Parallel()
			g := stack.NewGroup(t, rig.GroupOptions{Flags: flags("--interval", "1h")})
			g.Send(100)
			process := g.Start(holder)
			if other != "" {
				g.Start(other)
			}
			g.Run("commit", "--wait")
			sendAndHold(t, g, 50)
			assertRows(t, g, 100)

			g.Stop(process)
			g.AssertExact()
			g.AssertNoLag()
		})
	}
}

// This one runs alone, since it reads a clock.
func TestAQuietTopic(t *testing.T) {
	const interval = 2 * time.Second
	g := stack.NewGroup(t, rig.GroupOptions{Partitions: 4, Flags: flags("--interval", interval.String())})
	g.Send(20)
	g.Start("run")
	g.AwaitFrontier()

	t.Log("One record lands within an interval and a round, though it has just missed a round.")
	// A round waits for its workers for an interval at most.
	const limit = interval + interval
	rig.Await[*control.Unchanged](g.Control, g.Control.Now(), "the answer to a round", nil)
	sent := time.Now()
	g.Send(1)
	g.AwaitFrontier()
	took := time.Since(sent)
	t.Logf("It took %s.", took.Round(time.Millisecond))
	if took > limit {
		t.Errorf("want at most %s", limit)
	}
	g.AssertExact()

	t.Log("An idle group writes no snapshot.")
	before := g.Describe().Snapshots
	g.Run("commit", "--wait")
	idle := g.Control.Now()
	rig.AwaitCount[*control.RoundStarted](g.Control, 4, "idle rounds")
	if reports := rig.Events[*control.Report](g.Control, idle); len(reports) > 0 {
		t.Errorf("the idle topic had %d reports", len(reports))
	}
	if after := g.Describe().Snapshots; len(after) != len(before) {
		t.Errorf("snapshots went from %d to %d", len(before), len(after))
	}
}
