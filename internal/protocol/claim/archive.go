package claim

import (
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file cuts an archive's objects at their deadline, on request and before Kafka deletes their records. The writer
// itself cuts by count, span and size.

// roundsPerDeadline limits how many rounds a topic asks for within one deadline. Without it, a topic of a thousand
// partitions would ask all the time.
const roundsPerDeadline = 10

// Expiring says that Kafka may soon remove records of a partition's open object.
type Expiring struct {
	Topic     string
	Partition int32
	// Within is how long the object may then wait for a round.
	Within time.Duration
}

func (Expiring) input() {}

// object is a partition's open object.
type object struct {
	first int64
	// dueAt is zero without a deadline.
	dueAt time.Time
}

// end is where a range would end now: before the open object, if there is one.
func (p *partition) end() int64 {
	if p.open != nil && guard.OpenObject.On() {
		return p.open.first
	}
	return p.next
}

// openTo is [control.Range.OpenTo].
func (p *partition) openTo() int64 {
	if p.open != nil {
		return p.next
	}
	return 0
}

// trackObject follows the writer's objects through a batch.
func (c *Core) trackObject(topic *topic, p *partition, in Consumed) {
	var dueAt time.Time
	if deadline := c.cfg.Topic(topic.name).Deadline; deadline > 0 {
		dueAt = c.now.Add(deadline)
	}
	before, end := p.open, p.end()
	switch {
	case in.Open == nil:
		p.open = nil
	case before == nil || before.first != *in.Open:
		p.open, topic.archived = &object{first: *in.Open, dueAt: dueAt}, true
	}
	p.next = max(p.next, in.Next)
	if p.end() > end {
		if before != nil {
			dueAt = before.dueAt
		}
		topic.flushBy(dueAt)
	}
}

// flushBy makes the topic's next flush due by that time, unless the time is zero.
func (topic *topic) flushBy(by time.Time) {
	if !by.IsZero() && (topic.dueAt.IsZero() || by.Before(topic.dueAt)) {
		topic.dueAt = by
	}
}

func (c *Core) onCutRequest(topic *topic, below control.Offsets) {
	for id, offset := range order.Of(below) {
		if p := topic.partitions[id]; p != nil {
			p.cutBelow, topic.archived = offset, true
		}
	}
	c.cutObjects(topic)
}

func (c *Core) onExpiring(in Expiring) {
	topic := c.topics[in.Topic]
	if topic == nil || c.stopping() {
		return
	}
	if p := topic.partitions[in.Partition]; p != nil && p.open != nil {
		c.cut(topic, in.Partition)
		topic.flushBy(c.now.Add(in.Within))
		topic.nextAskAt = time.Time{}
	}
}

// cutObjects closes the objects whose deadline has passed, and the objects that hold records which a cut request names.
func (c *Core) cutObjects(topic *topic) {
	late := func(p *partition) bool { return p.open != nil && !p.open.dueAt.IsZero() && !c.now.Before(p.open.dueAt) }
	// Wait until the requested offset has been read. An earlier cut would make the object's bounds depend on how far
	// the worker happened to have read.
	awaited := func(p *partition) bool { return p.started && p.cutBelow > 0 && p.next >= p.cutBelow }
	if c.stopping() || !order.Any(topic.partitions, func(p *partition) bool { return late(p) || awaited(p) }) {
		return
	}
	for id, p := range order.Of(topic.partitions) {
		if awaited(p) {
			if p.open != nil && p.open.first < p.cutBelow {
				c.cut(topic, id)
			}
			p.cutBelow = 0
			if p.from < p.end() {
				topic.flushBy(c.now)
				topic.nextAskAt = time.Time{}
			}
		}
		if late(p) {
			c.cut(topic, id)
		}
	}
}

func (c *Core) cut(topic *topic, id int32) {
	if p := topic.partitions[id]; p.open != nil {
		topic.flushBy(p.open.dueAt)
		p.open = nil
		c.emit(Cut{Topic: topic.name, Partition: id})
	}
}

// askIfDue asks for a round when a flush is due, so that a deadline does not wait for the interval.
func (c *Core) askIfDue(topic *topic) {
	if !topic.dueAt.IsZero() && !c.now.Before(topic.dueAt) && !c.now.Before(topic.nextAskAt) && topic.owedRound == "" {
		topic.nextAskAt = c.now.Add(c.cfg.Topic(topic.name).Deadline / roundsPerDeadline)
		c.askForRound()
	}
}

// release leaves open objects to the partitions' next owner, who cuts them as this worker would have.
func (c *Core) release(topic *topic, ids []int32) {
	var open []int32
	for _, id := range ids {
		if p := topic.partitions[id]; p != nil && p.open != nil {
			open = append(open, id)
		}
	}
	if len(open) > 0 {
		c.emit(Release{Topic: topic.name, Partitions: open})
	}
}
