package claim

import (
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

const (
	// maxUnconfirmed pauses a topic whose reports pile up, however small they are.
	maxUnconfirmed = 256
	// maxSending is how many unanswered sends the worker allows before it stops sending the messages that are repeated
	// anyway.
	maxSending = 4096
)

// flush is a report that waits for its files to be durable.
type flush struct {
	id      int64
	round   string
	ranges  []control.Range
	records int64
}

type sentReport struct {
	flush
	bytes int64
}

// onRound answers for every partition, idle and paused ones too, so that the round need not wait.
func (c *Core) onRound(event *control.RoundStarted) {
	c.askedForRound, c.round = false, event.Round
	for name, topic := range order.Of(c.topics) {
		topic.announceAt = time.Time{}
		topic.owedRound = event.Round
		c.onCutRequest(topic, event.Cut[name])
	}
	if event.TakesUnchanged {
		c.answerUnchanged(event)
	}
	for _, topic := range order.Of(c.topics) {
		c.answerRound(topic)
	}
}

// answerRound starts the flush for the owed round, but only once earlier flushes have finished. A store that is slower
// than the rounds therefore gets fewer files, not smaller ones.
func (c *Core) answerRound(topic *topic) {
	if round := topic.owedRound; round != "" && len(topic.flushes) == 0 {
		topic.owedRound = ""
		if topic.anyStarted() && (c.sending <= maxSending || topic.holdsAny(order.Keys(topic.partitions))) {
			c.flush(topic, round)
		}
	}
}

func (topic *topic) holdsAny(ids []int32) bool {
	return slices.ContainsFunc(ids, func(id int32) bool {
		p := topic.partitions[id]
		return p != nil && p.started && p.from < p.end()
	})
}

// flush ends the range of every started partition at its position, or before its open object. Records read from now on
// belong to the next report.
func (c *Core) flush(topic *topic, round string) {
	f := flush{id: c.next(), round: round, records: topic.records}
	topic.records = 0
	for id, p := range order.Of(topic.partitions) {
		if p.started {
			f.ranges = append(f.ranges, control.Range{
				Partition: id, From: p.from, To: p.end(), MaxTimestampMs: p.latestMs, OpenTo: p.openTo(),
				Position: p.position,
			})
			p.from, p.latestMs = p.end(), 0
		}
	}
	topic.flushes, topic.needsFlush, topic.dueAt = append(topic.flushes, f), false, time.Time{}
	c.setHeld(topic, 0, 0)
	c.emit(Flush{Topic: topic.name, ID: f.id})
}

func (c *Core) onFlushed(in Flushed) {
	topic := c.topics[in.Topic]
	if len(topic.flushes) == 0 || topic.flushes[0].id != in.ID {
		return // The topic was discarded meanwhile.
	}
	f := topic.flushes[0]
	topic.flushes = topic.flushes[1:]
	if in.Err != nil && guard.FailedFlush.On() {
		c.onWriteFailed(topic, in.Err)
		return
	}
	if covers(f.ranges) {
		sent := sentReport{flush: f}
		for _, files := range in.Tables {
			sent.bytes += files.Bytes
		}
		topic.unconfirmed, topic.hold = append(topic.unconfirmed, sent), hold{}
		topic.confirm(nil)
	}
	topic.forgetOldHolds(c.now)
	settings := c.cfg.Topic(topic.name)
	report := &control.Report{
		Sender: c.sender(), Round: f.round, Topic: topic.name, TopicID: topic.id, Generation: topic.generation,
		Ranges: f.ranges, Records: f.records, Dropped: in.Dropped, Misfits: in.RecordErrors, Unknown: in.Unknown,
		Rescued: in.Rescued, RescuedRecords: in.RescuedRecords, Widenings: topic.withAwaited(in.Widenings),
		Routing: settings.Routing, Settings: settings.Hash, Features: c.cfg.Features, Problem: c.problem(topic),
	}
	for _, files := range in.Tables {
		files.Starts = startsWithin(files.Starts, f.ranges)
		report.Tables = append(report.Tables, files)
		if files.Key != nil {
			report.Requires = []string{control.FeatureKeyed}
		}
	}
	c.unacknowledged[report.Sequence] = f.id
	topic.last = &lastReport{sequence: report.Sequence, id: topic.id, generation: topic.generation, ranges: f.ranges}
	c.send(report.Sequence, report)
	c.answerRound(topic)
}

func covers(ranges []control.Range) bool {
	return slices.ContainsFunc(ranges, func(r control.Range) bool { return r.From < r.To })
}

// startsWithin keeps the ledgers that made the writer skip something in these ranges.
func startsWithin(starts control.Offsets, ranges []control.Range) control.Offsets {
	var within control.Offsets
	for _, r := range ranges {
		if start := starts[r.Partition]; start > r.From && r.From < r.To {
			if within == nil {
				within = control.Offsets{}
			}
			within[r.Partition] = start
		}
	}
	return within
}

// onSent needs to repair nothing: if a report never arrived, the next one is rejected and the records are read again.
func (c *Core) onSent(in Sent) {
	c.sending--
	delete(c.unacknowledged, in.Sequence)
	if in.Err != nil {
		c.askedForRound = false
		c.logRarely("send", SendFailed, "error", status.Sentence("%v", in.Err))
	}
}

// confirm forgets the reports that the frontier has passed. It does not wait for a partition that was handed over: if
// the report was lost, only the next owner can move that partition's frontier, and the next owner may itself be waiting
// for this worker.
func (topic *topic) confirm(frontier control.Offsets) {
	topic.unconfirmed = slices.DeleteFunc(topic.unconfirmed, func(sent sentReport) bool {
		return !slices.ContainsFunc(sent.ranges, func(r control.Range) bool {
			p := topic.partitions[r.Partition]
			return p != nil && p.assignedAt < sent.id && r.From < r.To && frontier[r.Partition] < r.To
		})
	})
}

// backlogged reports whether so much of the topic is written but uncommitted that it must pause.
func (c *Core) backlogged(topic *topic) bool {
	return topic.uncommitted() >= c.cfg.Topic(topic.name).Backlog ||
		len(topic.unconfirmed) >= maxUnconfirmed || topic.needsFlush
}

func (topic *topic) uncommitted() int64 {
	bytes := topic.written
	for _, sent := range topic.unconfirmed {
		bytes += sent.bytes
	}
	return bytes
}
