package claim

import (
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// holdMemory is how long a hold is remembered after its retry time. If the fault has not come back by then, the hold is
// forgotten.
const holdMemory = 30 * time.Second

// hold keeps a partition or a topic from being read for a while. The zero hold is not active.
type hold struct {
	fault    Fault
	message  string
	failures int
	retryAt  time.Time
	// awaited holds, by table, the widenings that a partition's next record waits for.
	awaited map[string][]control.TypeChange
}

func (h hold) active(now time.Time) bool { return h.fault == Diverged || now.Before(h.retryAt) }

func (h hold) stop() bool { return h.fault == Blocked || h.fault == Diverged }

// onFaulted looks at no other partition unless the whole topic is at fault, since all of them may fail in turn.
func (c *Core) onFaulted(in Faulted) {
	topic := c.topics[in.Topic]
	if in.Fault == Broken {
		c.onWriteFailed(topic, in.Err)
		c.advanceTopic(topic)
		return
	}
	// Halt at once, even if the wait is over by the next step: the consumer may be ahead of the position.
	c.halt(topic, []int32{in.Partition})
	p := topic.partitions[in.Partition]
	const held = "partition %d is held at offset %d: %v"
	c.await(&p.hold, in.Widenings)
	c.setBack(topic, &p.hold, in.Fault, status.Sentence(held, in.Partition, p.next, in.Err))
	p.hold.message = status.Sentence(held, in.Partition, p.next, status.Public(in.Err))
	if p.hold.stop() {
		// An operator's skip starts at the frontier. Close the open object, so that the frontier can reach the failing
		// record and the skip does not take earlier records too.
		c.cut(topic, in.Partition)
		c.askIfDue(topic)
	}
}

// onWriteFailed starts the topic over after the writer has lost records.
func (c *Core) onWriteFailed(topic *topic, cause error) {
	c.discard(topic)
	c.setBack(topic, &topic.hold, Passing, status.Sentence("%s: %v", WriteFailed, cause))
}

func (c *Core) setBack(topic *topic, h *hold, fault Fault, message string) {
	h.fault, h.message, h.failures = fault, message, h.failures+1
	h.retryAt = c.now.Add(min(250*time.Millisecond<<min(h.failures, 6), 10*time.Second))
	switch {
	case h.stop():
		c.logRarely("stop "+topic.name, TopicStopped, "topic", topic.name, "error", message)
	case len(h.awaited) > 0:
		c.logRarely("widening "+topic.name, AwaitsWidening, "topic", topic.name, "reason", message)
	default:
		c.logRarely("fault "+topic.name, TopicFailing, "topic", topic.name, "error", message)
	}
}

// forgetOldHolds ends old holds. Normally the next record does that, but a quiet topic has none.
func (topic *topic) forgetOldHolds(now time.Time) {
	longAgo := now.Add(-holdMemory)
	if !topic.hold.active(longAgo) {
		topic.hold = hold{}
	}
	for _, p := range order.Of(topic.partitions) {
		if !p.hold.active(longAgo) {
			p.hold = hold{}
		}
	}
}

func (topic *topic) clearHolds() {
	topic.hold = hold{}
	for _, p := range order.Of(topic.partitions) {
		p.hold = hold{}
	}
}

// problem returns the worst thing that holds the topic up, for the coordinator to pass on.
func (c *Core) problem(topic *topic) *control.Problem {
	// Among holds that are as bad, the topic's comes first, and then the lowest partition's.
	worst, worstID := topic.hold, int32(-1)
	for id, p := range topic.partitions {
		switch {
		case p.hold.failures == 0:
		case worst.failures == 0, p.hold.stop() && !worst.stop(), p.hold.stop() == worst.stop() && id < worstID:
			worst, worstID = p.hold, id
		}
	}
	switch {
	case len(topic.partitions) == 0:
	case worst.failures > 0:
		return &control.Problem{Topic: topic.name, Stop: worst.stop(), Message: worst.message}
	case c.backlogged(topic):
		return &control.Problem{Topic: topic.name, Benign: true, Message: Backlogged}
	}
	return nil
}
