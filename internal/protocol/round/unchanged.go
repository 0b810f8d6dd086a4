package round

import (
	"maps"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file lets a topic with nothing new stay off the control topic. The term remembers where each worker's last
// report of each topic ended. When the worker says that nothing has changed, the term judges a report of empty ranges
// at those ends, exactly as if the worker had sent it. Such a report never moves the reach, so no record depends on it.

// reporter is what the term remembers of one worker's reports.
type reporter struct {
	heardAt time.Time
	// last holds, by topic, the empty report that follows the worker's last one. It has that one's sequence number.
	last map[string]control.Report
}

func (t *term) reporter(worker string) *reporter {
	if t.reporters[worker] == nil {
		t.reporters[worker] = &reporter{last: map[string]control.Report{}}
	}
	t.reporters[worker].heardAt = t.now
	return t.reporters[worker]
}

func (t *term) rememberReport(event *control.Report) {
	ends := make([]control.Range, len(event.Ranges))
	for i, span := range event.Ranges {
		ends[i] = control.Range{Partition: span.Partition, From: span.To, To: span.To, OpenTo: span.OpenTo}
	}
	t.reporter(event.Worker).last[event.Topic] = control.Report{
		Sender: event.Sender, Topic: event.Topic, TopicID: event.TopicID, Generation: event.Generation,
		Routing: event.Routing, Ranges: ends, Settings: event.Settings, Features: event.Features,
	}
}

func (t *term) onUnchanged(event *control.Unchanged) {
	last := t.reporter(event.Worker).last
	for _, name := range event.Except {
		delete(last, name)
	}
	var checksum control.Checksum
	names := order.Keys(last)
	for _, name := range names {
		checksum.Add(last[name].Sequence)
	}
	if checksum != event.Checksum {
		// A report or an earlier answer was lost, or went to another leader.
		clear(last)
		t.outbox.answer(&control.ReportAll{Tenure: t.author(), Answers: event.Sender})
		return
	}
	// Nothing keeps a report of empty ranges, so one serves for all.
	repeated := &report{Report: &control.Report{}}
	for _, name := range names {
		*repeated.Report = last[name]
		repeated.Sender, repeated.Round = event.Sender, event.Round
		topic := t.topics[name]
		if topic == nil {
			topic = t.topic(name)
		}
		topic.onReport(repeated)
		topic.wakeIfRestless()
	}
}

// forgetReporters drops the workers that have missed a whole round. One that comes back reports everything.
func (t *term) forgetReporters() {
	maps.DeleteFunc(t.reporters, func(_ string, r *reporter) bool {
		return t.now.Sub(r.heardAt) > 2*(t.cfg.Interval+t.cfg.RoundTimeout)
	})
}
