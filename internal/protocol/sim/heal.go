package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/protocol/round"
)

// healingLimit is how long a deployment gets to catch up once nothing goes wrong any more.
const healingLimit = 5 * time.Minute

// heal stops the faults and demands progress: first of the topics that no failing table holds back, then of all.
func (w *world) heal() {
	w.happen("the faults end")
	w.fate, w.broker.leaderless, w.catalog.stalls, w.catalog.meddling = w.calm, 0, 0, 0
	w.catalog.drift = 0
	for _, c := range slices.Clone(w.coordinators) {
		c.thaw()
	}
	for _, k := range slices.Clone(w.workers) {
		k.thaw()
	}
	for _, s := range w.streams {
		s.deleted = false
	}
	w.produceForEveryTable()
	free := slices.DeleteFunc(slices.Clone(w.streams), func(s *stream) bool {
		return slices.ContainsFunc(s.targets, func(t *table) bool { return t.refusesSwaps || t.harmed })
	})
	if len(free) > 0 && slices.ContainsFunc(w.catalog.tables, func(t *table) bool { return t.refusesSwaps }) {
		w.reached["topics catch up beside a failing table"]++
		w.demand(func() string { return lagging(free) })
	}
	for _, t := range w.catalog.tables {
		t.mend()
	}
	w.demand(w.unsettled)
	if w.keyedTable != "" && w.chance(0.1) {
		w.checkResolverKept()
	}
	w.checkIdle()
	if w.Jobs && w.chance(0.3) {
		w.checkRedriveFinishes(pick(w, w.catalog.tables))
		w.checkIdle()
	}
}

// checkResolverKept demands that a new leader gives its tasks to the worker that has the index.
func (w *world) checkResolverKept() {
	t := w.keyed()
	update := func() (resolver string) {
		t.resolver = ""
		w.produce(t.streams[0].topic.partitions[0], tombstone, 0, 0)
		w.demand(w.unsettled)
		return t.resolver
	}
	rebalances, before := w.group.rebalances, update()
	if w.failure != nil {
		return
	}
	w.leader().crash()
	w.replaceCoordinator()
	if after := update(); rebalances == w.group.rebalances && before != "" {
		w.reached["a successor inherits a resolver"]++
		if after != before {
			w.fail("busy: a new leader gave table %s to %s, though %s has its index", t.name, after, before)
		}
	}
}

func (w *world) produceForEveryTable() {
	// A mended schema gives a dead-letter table nothing, and only a load shows a replay that the control
	// topic has lost.
	if w.shift == mendSchema && w.reached["the control topic is lost"] > 0 {
		w.rules = 0
	}
	// The keyed table's rows must bring a damaged deletes table to light, unless nothing remembers that table.
	deleting := w.reached["the control topic is lost"] > 0 || w.chance(0.5)
	w.eachPartition(func(p *partition) {
		w.produce(p, data, 0xff, 0)
		w.produce(p, data, 0, 0xff)
		if p.keyed != nil && deleting {
			w.produce(p, tombstone, 0, 0)
		}
		if last := pick(w, []recordKind{data, tombstone, unseen}); last != tombstone || p.keyed == nil {
			w.produce(p, last, 1, 0)
		}
	})
}

// demand runs the world until wanting returns "", and fails after healingLimit. Meanwhile raft elects leaders and an
// operator acts.
func (w *world) demand(wanting func() string) {
	for deadline := w.now + healingLimit; w.failure == nil && wanting() != ""; w.run(tickInterval) {
		if w.now > deadline {
			w.fail("stuck: %v after the last fault, %s", healingLimit, wanting())
		}
		if !slices.ContainsFunc(w.coordinators, func(c *coordinator) bool { return c.leads }) {
			w.elect()
		}
		w.operator.heed()
		w.endPauses()
		if w.cutting.records > 0 && w.cutting.deadline == 0 && w.chance(0.3) {
			w.askForCut()
		}
	}
}

func lagging(streams []*stream) string {
	for _, s := range streams {
		if lag := s.lag(); lag != 0 {
			return fmt.Sprintf("topic %s has lag %d", s.name, lag)
		}
	}
	return ""
}

// leader returns the coordinator that serves and is not fenced, if there is one.
func (w *world) leader() *coordinator {
	for _, c := range w.coordinators {
		if c.session != nil && c.session.producerEpoch == w.broker.producerEpoch && c.core.Leading() {
			return c
		}
	}
	return nil
}

// unsettled names something that is not at rest.
func (w *world) unsettled() string {
	if lag := lagging(w.streams); lag != "" {
		return lag
	}
	leader := w.leader()
	if leader == nil {
		return "no coordinator leads"
	}
	status := leader.core.Status()
	if len(status.Problems) > 0 {
		return fmt.Sprint("the leader has the problem: ", status.Problems[0])
	}
	if len(status.Symptoms) > 0 {
		return fmt.Sprint("the leader has the symptom: ", status.Symptoms[0])
	}
	for _, table := range status.Tables {
		if table.Job != nil {
			return fmt.Sprintf("table %s has the job %+v", table.Name, *table.Job)
		}
	}
	for _, s := range w.streams {
		if w.operator.waiting(s) {
			return "the operator waits for topic " + s.name
		}
		for _, p := range s.topic.partitions {
			if offset, reported := status.Frontier[s.name][p.index]; !reported || offset != p.end() {
				return fmt.Sprintf("the leader does not report the offset that the broker has for %s/%d",
					s.name, p.index)
			}
		}
	}
	return ""
}

// checkIdle demands a whole round in which a group at rest leaves the catalog and its offsets alone.
// A call or command that the faults delayed may still arrive and disturb a round, but not one round after another.
func (w *world) checkIdle() {
	activity := func() [3]int { return [3]int{w.catalog.calls, w.catalog.commits, w.broker.offsetCommits} }
	// Compaction has a backlog to finish, and each rewrite leaves fewer files.
	for tries := 10; tries+w.reached["a rewrite lands"] > 0; tries-- {
		before := activity()
		w.run(max(w.interval, round.HeartbeatInterval) + tickInterval)
		if activity() == before && w.unsettled() == "" {
			w.checkEveryRecord()
			return
		}
		w.demand(w.unsettled)
	}
	w.fail("idle: with nothing to do, the group keeps calling the catalog or committing offsets")
}

func (w *world) checkEveryRecord() {
	for _, t := range w.catalog.tables {
		w.catalog.checkWidened(t)
		w.catalog.checkRedriven(t)
		if t.current().key != nil {
			w.catalog.checkMirror(t, t.current())
		}
		for _, records := range order.Of(t.unrestored) {
			for _, r := range records {
				if r.routes[0]&^r.in&r.partition.bitOf(t) != 0 {
					w.fail("silent: a restored backup took %v from table %s, and nobody was told", r, t.name)
				}
			}
		}
	}
	w.eachPartition(func(p *partition) {
		w.checkFrontier("the final offset", p, forever-1, p.end())
		for _, r := range p.records {
			if !r.twoReadings || r.unforeseen || !r.mixed() {
				continue
			}
			w.reached["a record ends up following two readings"]++
			if !r.named {
				w.fail("unwarned: the tables of %v follow two readings, and no warning named it", r)
			}
		}
	})
}
