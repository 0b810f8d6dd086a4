//go:build chaos && linux

package chaos

import (
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/fault"
	"github.com/icefence/icefence/itest/internal/kafka"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

// holdOffsetCommit delays either the offsets themselves or the end of their transaction.
func (c *cluster) holdOffsetCommit() {
	requests := []kmsg.Key{kmsg.TxnOffsetCommit, kmsg.EndTxn}[:1+c.random.IntN(2)]
	c.holdPastTakeover(func() *fault.Trap { return c.broker.Hold(requests...) },
		kerr.ProducerFenced.Message, kerr.InvalidProducerEpoch.Message,
		kerr.InvalidTxnState.Message, kerr.InvalidProducerIDMapping.Message)
}

// retryLater holds the answers that refuse a request without judging its epoch.
// Kafka gives them while the successor's own transaction is changing state, which is often on a busy machine.
var retryLater = []string{
	kerr.ConcurrentTransactions.Message, kerr.CoordinatorLoadInProgress.Message,
	kerr.CoordinatorNotAvailable.Message, kerr.NotCoordinator.Message,
}

// holdPastTakeover requires the server to answer a zombie's request with one of the refusals.
func (c *cluster) holdPastTakeover(arm func() *fault.Trap, refusals ...string) {
	answer := c.answerToZombie(arm)
	for attempt := 1; slices.Contains(retryLater, answer) && attempt < attempts; attempt++ {
		c.settle()
		answer = c.answerToZombie(arm)
	}
	if !slices.Contains(refusals, answer) {
		c.t.Errorf("the zombie was answered %s, want one of %v", answer, refusals)
	}
}

// answerToZombie lets the leader's request arrive, and the leader wake, after its successor has committed.
func (c *cluster) answerToZombie(arm func() *fault.Trap) (answer string) {
	c.leader()
	since, trap := c.Control.Now(), arm()
	wait.For(c.t, "the leader's request", trap.Sprung)
	leader, epoch := c.latestLeader()
	leader.Signal(syscall.SIGSTOP)
	c.awaitSuccessor(since, epoch)
	// A successor's first offsets may come before its first snapshot, and until then the zombie's may land.
	c.awaitNewRecords()
	trap.Release()
	wait.For(c.t, "the answer to the zombie", func() (err error) {
		answer, err = trap.Answer()
		return err
	})
	c.figures.zombies[answer]++
	leader.Signal(syscall.SIGCONT)
	return answer
}

func (c *cluster) loseOffsetReply() {
	wait.For(c.t, "an offset commit", c.broker.LoseReply(kmsg.TxnOffsetCommit, kmsg.EndTxn).Sprung)
}

func (c *cluster) freezeBroker() {
	broker := c.loseBroker(c.figures.brokerFrozen, (*kafka.Broker).Freeze)
	broker.Thaw()
	stack.Kafka.AwaitInSync(c.t)
}

func (c *cluster) killBroker() {
	must(c.t, c.loseBroker(c.figures.brokerKilled, (*kafka.Broker).Kill).Start())
	stack.Kafka.AwaitInSync(c.t)
}

// loseBroker gives a broker some roles and takes it away. It returns when records land without it.
func (c *cluster) loseBroker(figure *timing, lose func(*kafka.Broker)) *kafka.Broker {
	broker := stack.Kafka.Brokers[c.random.IntN(len(stack.Kafka.Brokers))]
	for _, topic := range []string{c.Topic, c.Control.Topic, kafka.OffsetsTopic, kafka.TransactionsTopic} {
		if c.random.IntN(2) == 0 {
			broker.Lead(c.t, topic)
		}
	}
	c.AwaitFrontier()
	c.jitter()
	lose(broker)
	lost, stop := time.Now(), c.measureSlowdown()
	held := stack.Kafka.AwaitMarkers(c.t, c.CoordinatorID(), lost)
	c.awaitNewRecords()
	took, slowdown := time.Since(lost), stop()
	if held < figure.target {
		c.record(figure, took, slowdown)
	} else {
		c.t.Logf("not counted: Kafka waited %s to write a marker to that broker", held)
	}
	return broker
}

func (c *cluster) restartBrokers() {
	c.jitter()
	must(c.t, stack.Kafka.Restart())
	c.awaitNewRecords()
	stack.Kafka.AwaitInSync(c.t)
}

func (c *cluster) deleteControlTopic() {
	c.jitter()
	_, err := stack.Kafka.Admin.DeleteTopic(c.t.Context(), c.Control.Topic)
	must(c.t, err)
	c.awaitNewRecords()
	rig.AwaitCount[*control.Committed](c.Control, 1, "a commit on the new control topic")
}

// deleteOffsets stops the workers first, since Kafka deletes only a group without members.
// Half the time the coordinators die too, so that the tables alone know where the group was.
func (c *cluster) deleteOffsets() {
	down := c.Workers
	if c.random.IntN(2) == 0 {
		down = c.Everyone()
	}
	for _, m := range c.Workers {
		c.Stop(m.Process)
	}
	for _, m := range down {
		m.Kill()
	}
	for _, group := range []string{c.Name, c.CoordinatorID()} {
		wait.For(c.t, "the deletion of group "+group, func() error {
			_, err := stack.Kafka.Admin.DeleteGroup(c.t.Context(), group)
			if errors.Is(err, kerr.GroupIDNotFound) {
				return nil // An earlier attempt timed out, but took effect.
			}
			return err
		})
	}
	c.Launch(down...)
}

func (c *cluster) addPartition() {
	stack.Kafka.AddPartition(c.t, c.Topic)
	c.awaitNewRecords()
}
