package round

import (
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/order"
)

// tablePatience is the least time that a round waits for its tables, however short the interval.
const tablePatience = 5 * time.Second

type stage int

const (
	collecting stage = iota // waiting for the workers' reports
	deciding                // waiting for the broker to confirm the decision
	committing              // waiting for the tables
	settling                // waiting for the broker to confirm the frontier
)

// round is one cycle: ask for reports, decide them, commit the tables, commit the offsets.
type round struct {
	id        string
	stage     stage
	startedAt time.Time
	// deadline ends the collecting and the committing stage. Late reports and slow tables go on without the round.
	deadline time.Time
	// silent holds, by topic, the partitions that no worker has answered for.
	silent map[string]map[int32]bool
}

// rounds runs one round at a time.
type rounds struct {
	term    *term
	current *round
	// lastID names the latest round. Commits that are retried between rounds carry it.
	lastID string

	// The next round starts when it is wanted, at nextAt, or when waitingBytes reaches the round size.
	wanted       bool
	nextAt       time.Time
	waitingBytes int64
	// firstBy is the time until which the first round waits for the tables to load.
	firstBy time.Time
	// collected is set once a round has heard from the workers, or has stopped waiting for them.
	collected bool
	// heardAll is set if the last such round had an answer for every partition.
	heardAll bool
	// awaited holds the topics that a command waits for. It learns from their reports whether they have a worker.
	awaited map[string]bool

	cuts    cuts
	summary summary
}

func (rs *rounds) advance() {
	t := rs.term
	if rs.current == nil && rs.due() {
		rs.start()
	}
	r := rs.current
	if r == nil {
		return
	}
	if r.stage == collecting && (len(r.silent) == 0 || !t.now.Before(r.deadline) || t.stopping()) {
		rs.decide(r)
	}
	if r.stage == committing && (rs.tablesSettled() || !t.now.Before(r.deadline)) {
		r.stage, t.outbox.settle = settling, true
		t.outbox.then(func() {
			rs.summary.log(t, r)
			rs.current, rs.summary = nil, summary{}
		})
	}
}

func (rs *rounds) due() bool {
	t := rs.term
	if t.stopping() {
		return rs.hasUndecided()
	}
	if t.now.Before(rs.firstBy) && !t.everyTableAnswered() {
		return false
	}
	return rs.wanted || !t.now.Before(rs.nextAt) || rs.waitingBytes >= t.cfg.RoundSize
}

func (rs *rounds) hasUndecided() bool {
	return slices.ContainsFunc(rs.term.worklist.watchedTopics, func(t *topic) bool {
		reports := t.decidable()
		return len(reports) > 0 && !reports[len(reports)-1].proposed
	})
}

func (rs *rounds) onCommitRequest(request *control.Commit) {
	rs.wanted = true
	for name := range request.Below {
		if rs.term.topics[name] != nil {
			rs.awaited[name] = true
		}
	}
	if request.Cut {
		rs.onCutRequest(request.Below)
	}
}

// start asks the workers for their reports.
func (rs *rounds) start() {
	t := rs.term
	r := &round{
		id: t.cfg.NewID(), startedAt: t.now, deadline: t.now.Add(min(t.cfg.RoundTimeout, t.cfg.Interval)),
		silent: map[string]map[int32]bool{},
	}
	for name, topic := range t.topics {
		if topic.configured && topic.stop == "" && !topic.Paused() && len(topic.meta.Partitions) > 0 {
			r.silent[name] = map[int32]bool{}
			for partition := range topic.meta.Partitions {
				r.silent[name][partition] = true
			}
		}
	}
	rs.current, rs.wanted, rs.nextAt = r, false, t.now.Add(t.cfg.Interval)
	if !t.stopping() {
		// Valid-through needs to know which partitions had been read to their end by now.
		t.describer.wanted = true
		t.outbox.add(&control.RoundStarted{
			Tenure: t.author(), Round: r.id, Cut: rs.cuts.below, TakesUnchanged: true, Report: order.Keys(rs.awaited),
		})
		rs.cuts.below = nil
		clear(rs.awaited)
	}
	t.forgetReporters()
}

// answered notes that a worker has answered for some partitions.
func (rs *rounds) answered(topic string, partitions []int32) {
	if !rs.at(collecting) {
		return
	}
	silent := rs.current.silent
	for _, partition := range partitions {
		delete(silent[topic], partition)
	}
	if len(silent[topic]) == 0 {
		delete(silent, topic)
	}
}

// decide is rule 2. It names the accepted reports in a transaction, and no table sees them before the broker has
// confirmed that transaction. A zombie fails here.
func (rs *rounds) decide(r *round) {
	t := rs.term
	event := &control.Committing{Tenure: t.author(), Round: r.id, ControlTopicID: t.control.topicID}
	for name := range order.Of(r.silent) {
		if topic := t.topics[name]; topic != nil {
			topic.wake()
		}
	}
	for _, topic := range t.activeTopics() {
		topic.health.SetSilent(r.silent[topic.name])
		for _, report := range topic.decidable() {
			if !report.proposed {
				report.proposed = true
				topic.noteFed(report)
				event.Reports = append(event.Reports, report.offset)
				// A successor that does not know a report's features must not finish that report.
				event.Requires = append(event.Requires, report.Requires...)
			}
		}
	}
	event.Requires = slices.Compact(slices.Sorted(slices.Values(event.Requires)))
	rs.waitingBytes, r.stage, rs.collected, rs.heardAll = 0, deciding, true, len(r.silent) == 0
	if len(event.Reports) > 0 {
		t.outbox.add(event)
	}
	if len(event.Reports) > 0 && guard.DecideReports.On() {
		t.outbox.then(func() { rs.commitTables(r) })
	} else {
		rs.commitTables(r)
	}
}

// commitTables puts the decided reports into their destinations' queues.
func (rs *rounds) commitTables(r *round) {
	t := rs.term
	r.stage, r.deadline = committing, t.now.Add(min(t.cfg.RoundTimeout, max(t.cfg.Interval, tablePatience)))
	rs.lastID = r.id
	for _, topic := range t.activeTopics() {
		for _, report := range topic.reports {
			if report.proposed && !report.decided {
				topic.deliver(report)
			}
		}
	}
}

// tablesSettled reports whether every destination has its reports and its gaps, or has shown that it will take longer.
func (rs *rounds) tablesSettled() bool {
	return !rs.term.anyActive(func(d *destination) bool {
		return len(d.queue) > 0 && d.problem == nil && !d.awaitsOthers() && (d.awaitsReports() || d.owesGaps())
	})
}

func (rs *rounds) at(stage stage) bool { return rs.current != nil && rs.current.stage == stage }

// id returns the round that a commit made now carries.
func (rs *rounds) id() string {
	if rs.lastID == "" {
		rs.lastID = rs.term.cfg.NewID()
	}
	return rs.lastID
}
