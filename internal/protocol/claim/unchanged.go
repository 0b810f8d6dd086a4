package claim

import (
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file answers a round with one event for all the topics that have nothing new.

// lastReport is what the coordinator remembers of a topic's latest report, if that report reached it.
type lastReport struct {
	sequence   int64
	id         string
	generation int64
	ranges     []control.Range
}

// unchanged reports whether a report of the topic would say no more than where its last report ended.
func (c *Core) unchanged(topic *topic) bool {
	last := topic.last
	if last == nil || last.id != topic.id || last.generation != topic.generation || len(topic.flushes) > 0 ||
		topic.records+topic.buffered+topic.written > 0 || !topic.dueAt.IsZero() || c.problem(topic) != nil {
		return false
	}
	started := 0
	for _, p := range topic.partitions {
		if p.started {
			started++
		}
	}
	return started == len(last.ranges) && !slices.ContainsFunc(last.ranges, func(r control.Range) bool {
		p := topic.partitions[r.Partition]
		return p == nil || !p.started || p.from != r.To || p.end() != r.To || p.openTo() != r.OpenTo
	})
}

// answerUnchanged answers for the topics that owe the round nothing new, if there are any. They then owe it no report.
func (c *Core) answerUnchanged(round *control.RoundStarted) {
	event, found := &control.Unchanged{Round: round.Round}, false
	for name, topic := range order.Of(c.topics) {
		if _, wanted := slices.BinarySearch(round.Report, name); !wanted && c.unchanged(topic) {
			event.Checksum.Add(topic.last.sequence)
			topic.owedRound, found = "", true
		} else if topic.last != nil {
			event.Except = append(event.Except, name)
		}
	}
	if !found || c.sending > maxSending {
		return
	}
	for _, name := range event.Except {
		c.topics[name].last = nil
	}
	event.Sender = c.sender()
	c.send(event.Sequence, event)
}

// onReportAll reports the topics that the coordinator could not take as unchanged.
func (c *Core) onReportAll(event *control.ReportAll) {
	if event.Answers.Worker != c.cfg.Name {
		return
	}
	for _, topic := range order.Of(c.topics) {
		if topic.last != nil && topic.last.sequence < event.Answers.Sequence {
			topic.last, topic.owedRound = nil, c.round
			c.answerRound(topic)
		}
	}
}

// forgetReports follows an election, since the new leader knows of no earlier report.
func (c *Core) forgetReports() {
	for _, topic := range c.topics {
		topic.last = nil
	}
}
