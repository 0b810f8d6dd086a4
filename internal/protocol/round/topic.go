package round

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/health"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file takes a report from its arrival to the frontier.

// maxUnfinished bounds the reports held for one topic. Workers pause well before it.
const maxUnfinished = 4096

// topic is the progress of one source topic. In one generation, for each partition: confirmed <= Frontier <= reach.
type topic struct {
	term       *term
	name       string
	configured bool
	settings   TopicConfig
	listing
	// destinations holds every destination that the topic is known to feed, or may feed.
	destinations map[string]*destination
	topicIndex
	health *health.Topic

	// meta is the brokers' last answer, and metaAt is when that answer was asked for.
	meta   metadata.Topic
	metaAt time.Time
	// stored holds the group's offsets as this term found them. It is nil until they have been read.
	stored map[int32]metadata.Committed
	// firstStart is set while the `start` setting still applies to the topic.
	firstStart bool
	// inList is set while the list of known tables has the topic's routing.
	inList bool
	// begunHere is set if the topic had no progress before this term.
	begunHere bool

	// ready is set once the fields of this block have been restored.
	ready bool
	ledger.Progress
	// confirmed is what the broker holds. Wherever the frontier differs, an offset must still be committed.
	confirmed control.Offsets
	// reach is where the last accepted report ends.
	reach control.Offsets
	// origin is the frontier when this term or generation began. A table with no ledger begins there.
	origin control.Offsets
	// positions holds the furthest position of each partition among the reports that the frontier has passed. A replay
	// does not lower it.
	positions ledger.Positions
	// latestMs holds the latest record timestamp below the frontier, for each partition that has shown one.
	latestMs map[int32]int64
	catchUp  catchUp
	// offsetWrites counts the starts and ends of transactions that carry this topic's offsets.
	offsetWrites int

	// reports are accepted and unfinished. They lead from the frontier to reach without a gap, the decided ones first.
	reports []*report
	// recalled holds the reports that a predecessor decided, and deferred holds the reports that have not been judged.
	// Both wait until the topic is ready.
	recalled, deferred []*report
	// announced holds the latest announcement of each worker that could not be answered yet.
	announced map[string]*control.Announce
	// move is nil unless an operator's move is under way.
	move *move
	// stop says why no worker may read the topic until an operator acts.
	stop string
	// repeatFrontier makes the next committed event repeat the frontier. It is set for a worker that has paused the
	// topic, and that may have missed the frontier's last advance.
	repeatFrontier bool
}

// report is a worker's report as the coordinator holds it.
type report struct {
	*control.Report
	// offset is the report's offset on the control topic. A decision names the report by it.
	offset int64
	// spans are its ranges that are not empty.
	spans []control.Range
	// old marks a report from before this term. Its worker may have been answered already.
	old bool
	// proposed is set once a committing event names the report. decided is set once the broker has confirmed that
	// event.
	proposed, decided bool
	// owed holds the files of the destinations that do not have the report yet.
	owed map[string]control.TableFiles
	// keyedBy holds, by deletes table, the keyed tables that wait for it.
	keyedBy map[string][]*destination
	// redrive is set if the report only stands for some redriven rows. It is then not among its topic's reports.
	redrive *redrive
}

func newReport(offset int64, event *control.Report) *report {
	r := &report{Report: event, offset: offset, owed: map[string]control.TableFiles{}}
	for _, span := range event.Ranges {
		if span.From < span.To {
			r.spans = append(r.spans, span)
		}
	}
	for _, files := range event.Tables {
		r.owed[files.Table] = files
	}
	return r
}

func (r *report) below(frontier control.Offsets) bool {
	return !slices.ContainsFunc(r.spans, func(span control.Range) bool { return frontier[span.Partition] < span.To })
}

func (r *report) partitions() []int32 {
	partitions := make([]int32, len(r.Ranges))
	for i, span := range r.Ranges {
		partitions[i] = span.Partition
	}
	return partitions
}

// topic returns the topic that an event concerns, and puts it on the worklist.
func (t *term) topic(name string) *topic {
	if t.topics[name] == nil {
		added := &topic{
			term: t, name: name, destinations: map[string]*destination{}, positions: ledger.Positions{},
			announced:  map[string]*control.Announce{},
			topicIndex: topicIndex{keyed: map[string]*destination{}, contested: map[string]*destination{}},
		}
		added.health = t.health.Add(name, added)
		t.topics[name], t.describer.wanted = added, true
		if t.phase > reading {
			added.linkKnown()
		}
	}
	t.topics[name].wake()
	return t.topics[name]
}

// link makes d one of the topic's destinations, and returns it.
func (t *topic) link(d *destination) *destination {
	t.destinations[d.name], d.topics[t.name] = d, t
	t.index(d)
	d.Wake()
	d.upkeep.Watch()
	return d
}

// Paused reports whether an operator has paused the topic or its group.
func (t *topic) Paused() bool { return t.term.pauses.Paused.Covers(t.name) }

func (t *topic) advance() {
	if t.ready || t.tryRestore() {
		t.advanceFrontier()
	}
	if t.move != nil {
		t.move.advance()
	}
	t.answerAnnouncements()
}

func (t *topic) onReport(r *report) {
	if rs := &t.term.rounds; rs.current != nil && rs.current.id == r.Round {
		rs.answered(t.name, r.partitions())
	}
	problem := r.Problem
	if unmet := r.Unmet(); len(unmet) > 0 {
		message := status.Sentence("the coordinator cannot take its report: %v", &ledger.UnmetError{Requires: unmet})
		problem = &control.Problem{Stop: true, Message: message}
	}
	t.hearProblem(r.Worker, problem)
	if len(r.Widenings) > 0 && t.routesLike(r.Routing) {
		t.noteWidenings(r) // A record that waits for one is in no range.
	}
	if t.ready {
		t.judge(r)
	} else {
		t.postpone(r)
	}
}

// postpone keeps a report until the topic is ready. If too many wait, it forgets the report: the worker's next report
// is then rejected, and the records are read again.
func (t *topic) postpone(r *report) {
	if len(r.spans) > 0 && len(t.deferred) < 2*maxUnfinished {
		t.deferred = append(t.deferred, r)
	}
}

// judge is rule 1. It accepts a report that continues the reach, and sends the worker of any other report back to the
// reach.
func (t *topic) judge(r *report) {
	taking := t.move == nil && len(t.reports) < maxUnfinished && (!t.Paused() || !guard.Pause.On())
	switch {
	case len(r.Unmet()) > 0:
	case !t.routesLike(r.Routing):
		if !r.old {
			t.hearWorker(r.Worker, r.Settings, r.Features, r.partitions())
			t.holdBack(r.Sender, true)
		}
	// The ids must be equal: a worker that knows no id could not tell this topic from a later topic of the same name.
	case taking && r.TopicID == t.TopicID && t.continuedBy(r):
		if !r.old {
			t.hearWorker(r.Worker, r.Settings, r.Features, r.partitions())
			t.health.HearOpenObjects(r.Ranges)
		}
		t.accept(r)
	case r.old:
	case t.Paused():
		t.resume(r.Sender, r.partitions(), true)
	default:
		t.reject(r)
	}
}

func (t *topic) continuedBy(r *report) bool {
	if !ledger.SameTopic(r.TopicID, t.TopicID) || (r.Generation != t.Generation && guard.Generation.On()) {
		return false
	}
	for _, span := range r.Ranges {
		if reach, known := t.reach[span.Partition]; !known || (span.From != reach && guard.Reach.On()) {
			return false
		}
	}
	return true
}

func (t *topic) accept(r *report) {
	if len(r.spans) == 0 {
		return
	}
	t.reports = append(t.reports, r)
	for _, span := range r.spans {
		t.reach[span.Partition] = span.To
		t.term.log(AcceptedRange, "topic", t.name, "partition", span.Partition, "from", span.From, "to", span.To,
			"worker", r.Worker)
	}
	for _, files := range r.Tables {
		t.term.rounds.waitingBytes += files.Bytes
	}
}

func (t *topic) reject(r *report) {
	term := t.term
	term.rounds.summary.rejected++
	term.counts.RejectedReports++
	if t.health.TakenOver(r.Worker, r.spans) {
		term.history.Add(status.ZombieWorker, r.Worker, term.epoch, term.now)
	}
	term.log(RejectedReport, "topic", t.name, "worker", r.Worker, "ranges", describeRanges(r.Ranges))
	t.resume(r.Sender, r.partitions(), true)
}

// deliver puts a report into the queue of each of its destinations. The broker must have confirmed the decision.
func (t *topic) deliver(r *report) (queued []*delivery) {
	t.noteFed(r)
	t.noteWidenings(r)
	t.wake()
	r.proposed, r.decided, r.keyedBy = true, true, map[string][]*destination{}
	for name, files := range order.Of(r.owed) {
		d := t.destinations[name]
		if files.Key != nil {
			t.link(t.term.destination(files.Key.Deletes))
			r.keyedBy[files.Key.Deletes] = append(r.keyedBy[files.Key.Deletes], d)
		}
		queued = append(queued, &delivery{to: d, topic: t, report: r, files: files})
		d.enqueue(queued[len(queued)-1])
	}
	return queued
}

func (t *topic) noteWidenings(r *report) {
	for name, changes := range order.Of(dropBadWidenings(r.Widenings)) {
		if t.destinations[name] != nil || t.settings.feeds(name) {
			d := t.link(t.term.destination(name))
			d.upkeep.Widen(changes)
			if d.loaded && d.head.UUID == "" {
				d.reload() // The worker has created the table. If its first record waits, no file will show that.
			}
		}
	}
}

// advanceFrontier is rule 6. It passes each report that all its destinations have, once it has passed the earlier ones.
func (t *topic) advanceFrontier() {
	passed := 0
	for _, r := range t.reports {
		if !r.decided || (len(r.owed) > 0 && guard.Frontier.On()) {
			break
		}
		for _, span := range r.spans {
			t.Frontier[span.Partition] = span.To
			t.positions.Add(span.Partition, span.Position)
			t.latestMs[span.Partition] = max(t.latestMs[span.Partition], span.MaxTimestampMs)
		}
		rescued := t.health.Count(r.Report)
		t.term.count(status.Totals{Dropped: max(0, r.Dropped), Rescued: rescued})
		passed++
	}
	if passed > 0 {
		t.reports = slices.Delete(t.reports, 0, passed)
		t.term.rounds.summary.frontierMoved = true
		// A round that is committing settles all its tables in one transaction, when it ends.
		t.term.outbox.settle = t.term.outbox.settle || !t.term.rounds.at(committing)
	}
}

// drop withdraws the topic's unfinished reports, and tells the workers to read their records again.
func (t *topic) drop(cause error) {
	t.advanceFrontier()
	var spans []control.Range
	for _, r := range t.reports {
		spans = append(spans, r.spans...)
	}
	reason := status.Sentence("%v", cause)
	t.term.log(ReadingAgain, "topic", t.name, "ranges", describeRanges(spans), "reason", reason)
	t.term.counts.Withdrawals++
	t.withdraw()
	t.term.outbox.add(&control.Dropped{Tenure: t.term.author(), Topic: t.name, Reason: reason})
}

// withdraw forgets the topic's unfinished reports. The frontier is committed together with the event that announces the
// withdrawal, because a successor that saw only the event would read finished reports again.
func (t *topic) withdraw() {
	t.wake()
	for _, d := range t.term.activeDestinations((*destination).awaitsReports) {
		for _, op := range slices.Collect(d.deliveries()) {
			if op.topic == t {
				op.withdraw()
			}
		}
	}
	if len(t.reports) > 0 {
		t.rewindAbsences(t.Frontier)
	}
	t.reports, t.deferred, t.reach = nil, nil, maps.Clone(t.Frontier)
	t.term.outbox.settle = true
}

// describeRanges gives each partition's whole extent, as in "0:[5,9), 3:[0,2)".
func describeRanges(ranges []control.Range) string {
	extents := map[int32]control.Range{}
	for _, span := range ranges {
		if extent, seen := extents[span.Partition]; seen {
			span.From, span.To = min(span.From, extent.From), max(span.To, extent.To)
		}
		extents[span.Partition] = span
	}
	var parts []string
	for partition, extent := range order.Of(extents) {
		parts = append(parts, fmt.Sprintf("%d:[%d,%d)", partition, extent.From, extent.To))
	}
	return status.List(parts)
}
