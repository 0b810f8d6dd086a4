//go:build chaos && linux

package chaos

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/fault"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

// retypeAndRedrive makes dead letters with a stated long, and then rows of them. A leader dies in each step. The final
// count compares every value, so it would find a half-filled column, or a record that was redriven twice.
func (c *cluster) retypeAndRedrive() {
	const letters = 60
	column := fmt.Sprint("score_", c.figures.faults)
	retype := func(to string) []string { return []string{"retype", "--column", column, "--to", to, "--yes"} }
	c.sendWith(column, "1.0", letters)
	c.Run(retype("long")...)
	// A worker learns of a retype a moment after its end, and would rescue a fraction until then.
	c.awaitNewRecords()
	c.awaitNewRecords()
	c.sendWith(column, "0.5", letters)

	c.killLeaderIn(c.catalog.HoldSchemaSwap(), retype("double")...)
	since := c.Control.Now()
	// The leader dies when the rows have landed, and the dead letters have yet to leave.
	c.killLeaderIn(c.catalog.HoldRemoval(), "dead-letters", "redrive", "--yes")
	ended := rig.Await(c.Control, since, "the redrive's end", func(e *control.JobStatus) bool { return e.Done })
	if ended.Event.Redriven != letters {
		c.t.Errorf("%d dead letters were redriven, want %d", ended.Event.Redriven, letters)
	}
}

// sendWith sends events that have one more field, and waits until they have landed.
func (c *cluster) sendWith(field, value string, count int) {
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = c.Next()
		records[i].Value = fmt.Appendf(records[i].Value[:len(records[i].Value)-1], `,%q:%s}`, field, value)
	}
	producer := stack.Kafka.Client(c.t, kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	must(c.t, producer.ProduceSync(c.t.Context(), records...).FirstErr())
	for _, record := range records {
		c.Expect(record)
	}
	c.AwaitFrontier()
}

// killLeaderIn kills the leader that sends a command's commit, which arrives only after the command has succeeded.
func (c *cluster) killLeaderIn(trap *fault.Trap, args ...string) {
	defer trap.Release()
	command := c.Start(args...)
	wait.For(c.t, "the commit", trap.Sprung)
	leader, _ := c.latestLeader()
	leader.Kill()
	c.Launch(leader)
	if err := command.Wait(wait.Timeout); err != nil {
		c.t.Fatalf("%v\n%s", err, command.Tail())
	}
}
