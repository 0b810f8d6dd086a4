package claim

import (
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

const (
	// announceInterval is how soon an announcement that got no answer is repeated. It grows beyond topicsPerInterval
	// topics, since a new leader needs long to load their tables, and reads every repetition meanwhile.
	announceInterval  = time.Second
	topicsPerInterval = 1000
)

// topic is what the worker holds of one topic. Its files mix partitions, so it is reported and discarded as a whole.
type topic struct {
	name string
	// id and generation are those of every started partition.
	id         string
	generation int64
	partitions map[int32]*partition
	// reading counts the partitions that are being read.
	reading int

	// discardedAt is the sequence number of the last discard. A rejection of an earlier report is ignored.
	discardedAt int64
	announceAt  time.Time
	// flushes holds the flushes that were requested and have no result yet, oldest first.
	flushes []flush
	// owedRound is the round that the worker will answer once the pending flushes have finished. needsFlush is set when
	// the writer has no memory for more files until the next flush.
	owedRound  string
	needsFlush bool
	// last is nil unless the coordinator may remember a report of the topic.
	last *lastReport
	// unconfirmed holds the reports that the frontier has not been seen to pass.
	unconfirmed []sentReport
	// buffered and written are what the writer holds, as of the last batch.
	buffered, written int64
	// records counts the records that were read since the last flush.
	records int64
	// hold holds every partition back after the writer failed.
	hold hold
	// otherRouting is set while the coordinator says that its routing of the topic differs from this worker's.
	otherRouting bool
	// archived is set once the topic has had an open object, or a request to cut one.
	archived bool
	// dueAt is when an archive needs its next flush, or zero. The worker does not ask for a round for that flush before
	// nextAskAt.
	dueAt, nextAskAt time.Time
}

// partition is one assigned partition. Once started, the writer holds exactly its records in [from, next).
type partition struct {
	// assignedAt is the sequence number at which the partition was assigned, or at which its topic was last discarded.
	assignedAt int64
	started    bool
	reading    bool
	from, next int64
	// position is the furthest that this worker or its group has read.
	position control.Position
	latestMs int64
	hold     hold
	skips    skips
	// open is the open archive object, or nil. cutBelow is the offset that a pending cut request names, or 0.
	open     *object
	cutBelow int64
}

func (c *Core) onAssigned(assigned Partitions) {
	c.joined = true
	for name, ids := range order.Of(assigned) {
		if c.topics[name] == nil {
			c.topics[name] = &topic{name: name, partitions: map[int32]*partition{}}
		}
		topic := c.topics[name]
		for _, id := range ids {
			if topic.partitions[id] == nil {
				topic.partitions[id] = &partition{assignedAt: c.next()}
			}
		}
		topic.announceAt = time.Time{}
		c.advanceTopic(topic)
	}
	if len(assigned) > 0 {
		c.log(GotPartitions, "partitions", describe(assigned))
	}
}

// announce asks where the waiting partitions start. A worker never picks an offset itself.
func (c *Core) announce(topic *topic) {
	if c.now.Before(topic.announceAt) || !order.Any(topic.partitions, func(p *partition) bool { return !p.started }) ||
		c.sending > maxSending {
		return
	}
	var waiting []int32
	for id, p := range order.Of(topic.partitions) {
		if !p.started {
			waiting = append(waiting, id)
		}
	}
	topic.announceAt = c.now.Add(announceInterval * time.Duration(max(1, len(c.topics)/topicsPerInterval)))
	switch {
	case c.leaderless():
		topic.announceAt = c.now.Add(leaderSilence) // A new leader's first round makes it announce at once.
	case c.leader.Paused.Covers(topic.name), topic.otherRouting:
		topic.announceAt = c.now.Add(max(c.cfg.Interval, leaderSilence))
	}
	settings := c.cfg.Topic(topic.name)
	event := &control.Announce{
		Sender: c.sender(), Topic: topic.name, Partitions: waiting,
		Routing: settings.Routing, Settings: settings.Hash, Features: c.cfg.Features, Problem: c.problem(topic),
	}
	c.send(event.Sequence, event)
}

func (c *Core) onResume(topic *topic, event *control.Resume) {
	if unmet := event.Unmet(); len(unmet) > 0 {
		c.discard(topic)
		c.setBack(topic, &topic.hold, Blocked,
			status.Sentence("cannot follow the coordinator's answer: %v", &ledger.UnmetError{Requires: unmet}))
		topic.announceAt = topic.hold.retryAt
		return
	}
	if event.Answers.Sequence < topic.discardedAt {
		return
	}
	topic.otherRouting = event.OtherRouting
	if topic.otherRouting {
		c.logRarely("routing "+topic.name, HeldBack, "topic", topic.name)
	}
	// The answer applies only to partitions that were assigned, and not discarded again, before the worker sent the
	// message being answered. Note them now, because a discard below resets assignedAt.
	answered := map[int32]bool{}
	for id, p := range order.Of(topic.partitions) {
		answered[id] = p.assignedAt < event.Answers.Sequence
	}
	moved := event.TopicID != topic.id || event.Generation != topic.generation
	// A flush may outlast its partitions, and its report would carry the new id and generation.
	if event.Rejected || (moved && (topic.anyStarted() || len(topic.flushes) > 0)) {
		c.log(SentBack, "topic", topic.name)
		c.discard(topic)
	}
	if moved {
		topic.id, topic.generation = event.TopicID, event.Generation
		topic.clearHolds()
	}
	for id, offset := range order.Of(event.Reach) {
		if p := topic.partitions[id]; answered[id] && !p.started {
			p.started, p.from, p.next, p.latestMs = true, offset, offset, 0
			p.position = event.Positions[id]
			ledgers := ledgersOf(event, id)
			p.skips = skipsOf(ledgers)
			c.emit(Start{Topic: topic.name, Partition: id, Ledgers: ledgers})
			c.log(StartsPartition, "topic", topic.name, "partition", id, "offset", offset)
		}
	}
}

func ledgersOf(event *control.Resume, partition int32) map[string]int64 {
	ledgers := map[string]int64{}
	for table, offsets := range order.Of(event.Ledgers) {
		if offset, ahead := offsets[partition]; ahead {
			ledgers[table] = offset
		}
	}
	return ledgers
}

func (topic *topic) anyStarted() bool {
	return order.Any(topic.partitions, func(p *partition) bool { return p.started })
}

func (c *Core) startOver(name string) {
	if topic := c.topics[name]; topic != nil {
		c.discard(topic)
		c.advanceTopic(topic)
	}
}

// discard forgets all that is held of the topic. Its partitions wait for the coordinator again, so nothing is lost.
func (c *Core) discard(topic *topic) {
	c.halt(topic, order.Keys(topic.partitions))
	c.emit(Discard{Topic: topic.name})
	topic.discardedAt = c.next()
	for _, p := range order.Of(topic.partitions) {
		p.started, p.assignedAt, p.open = false, topic.discardedAt, nil
	}
	topic.flushes, topic.unconfirmed, topic.announceAt = nil, nil, time.Time{}
	topic.owedRound, topic.needsFlush, topic.records, topic.dueAt = "", false, 0, time.Time{}
	c.setHeld(topic, 0, 0)
}

// setHeld notes what the writer now holds of the topic.
func (c *Core) setHeld(topic *topic, buffered, written int64) {
	c.held += buffered + written - topic.buffered - topic.written
	topic.buffered, topic.written = buffered, written
}

func (c *Core) onConsumed(in Consumed) {
	topic := c.topics[in.Topic]
	p := topic.partitions[in.Partition]
	if in.Next > p.next {
		p.hold = hold{}
	}
	c.trackObject(topic, p, in)
	if in.Position.Offset > p.position.Offset {
		p.position = in.Position
	}
	p.latestMs = max(p.latestMs, in.MaxTimestampMs)
	c.setHeld(topic, in.Buffered, in.Written)
	c.records += int64(in.Records)
	topic.records += int64(in.Records)
	topic.needsFlush = topic.needsFlush || in.NeedsFlush
	if c.backlogged(topic) {
		c.askForRound()
		// A poll may still hold a batch of every partition, and only the first need halt them all.
		if topic.reading > 0 {
			c.updateReading(topic)
		}
	} else if c.held >= c.cfg.RoundSize {
		c.askForRound()
	}
}

// updateReading starts and stops the reading of each partition, to match what is wanted of it now.
func (c *Core) updateReading(topic *topic) {
	open := !c.stopping() && !topic.hold.active(c.now) && !c.backlogged(topic)
	topic.admitSkipping()
	wanted := func(p *partition) bool { return open && p.started && !p.skips.queued && !p.hold.active(c.now) }
	if !order.Any(topic.partitions, func(p *partition) bool { return wanted(p) != p.reading }) {
		return
	}
	read, positions := control.Offsets{}, map[int32]control.Position{}
	var halt []int32
	for id, p := range order.Of(topic.partitions) {
		switch {
		case wanted(p) && !p.reading:
			p.reading, read[id], positions[id] = true, p.next, p.position
		case !wanted(p) && p.reading:
			halt = append(halt, id)
		}
	}
	c.halt(topic, halt)
	topic.reading += len(read)
	if len(read) > 0 {
		c.emit(Read{Topic: topic.name, TopicID: topic.id, From: read, Positions: positions})
	}
}

func (c *Core) halt(topic *topic, ids []int32) {
	var halted []int32
	for _, id := range ids {
		if p := topic.partitions[id]; p != nil && p.reading {
			p.reading, halted = false, append(halted, id)
		}
	}
	topic.reading -= len(halted)
	if len(halted) > 0 {
		c.emit(Halt{Topic: topic.name, Partitions: halted})
	}
}

func describe(partitions Partitions) string {
	var topics []string
	for name, ids := range order.Of(partitions) {
		topics = append(topics, name+" ("+status.List(ids)+")")
	}
	return status.List(topics)
}
