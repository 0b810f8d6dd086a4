package sim

import (
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/protocol/round"
)

// fault is one thing that can go wrong. A seed switches each on with its own odds, so that runs differ in kind:
// with all of them on, every run would be one long outage.
type fault struct {
	odds   float64
	inject func(*world)
}

var faults = []fault{
	{0.6, (*world).crashCoordinator},
	{0.5, (*world).freezeCoordinator},
	{0.3, (*world).stopCoordinator},
	{0.4, (*world).elect},
	{0.5, (*world).crashWorker},
	{0.4, (*world).freezeWorker},
	{0.4, (*world).stopWorker},
	{0.3, (*world).evictWorker},
	{0.3, (*world).reshuffle},
	{0.2, (*world).jumpReader},
	{0.2, (*world).repeatReports},
	{0.3, (*world).growTopic},
	{0.3, (*world).foreignCommit},
	{0.2, (*world).failTable},
	{0.1, (*world).denyTable},
	{0.2, (*world).forgetOffsets},
	{0.2, func(w *world) { w.broker.loseControl(w.chance(0.3)) }},
	{0.1, func(w *world) { w.forgetOffsets(); w.broker.loseControl(false) }},
	{0.2, func(w *world) { w.catalog.removeOrphans() }},
	{0.2, (*world).rollBackTable},
	{0.1, (*world).dropTable},
	{0.1, (*world).recreateTopic},
	{0.1, (*world).applyRetention},
	{0.3, (*world).askForReplay},
	{0.1, (*world).askForSkip},
	{0.05, func(w *world) { w.operator.ask(pick(w, w.streams), control.Restart, nil, nil) }},
	{0.2, func(w *world) { w.broker.append(&control.Commit{}, nil) }},
	{0.2, (*world).pauseForAWhile},
	{0.1, func(w *world) { w.broker.append(&control.StatusRequest{}, nil) }},
	{0.2, (*world).askForCut},
	{0.2, func(w *world) { w.askForUpkeep(pick(w, w.catalog.tables)) }},
}

// keyedFaults come on top of the others in a run with a keyed table.
var keyedFaults = []fault{
	{0.6, (*world).stallPartition},
	{0.3, (*world).growTopic},
	{0.3, func(w *world) { w.crash(w.resolver()) }},
	{0.3, (*world).loseIndex},
	{0.1, (*world).failResolver},
	{0.4, func(w *world) { w.makeFail(w.keyed().deletes) }},
	{0.3, func(w *world) { w.catalog.compactAsForeigner(w.keyed()) }},
	{0.3, func(w *world) { w.catalog.eraseSomeRow(w.keyed(), w.outage()) }},
	{0.3, func(w *world) { w.catalog.repeatKey(w.keyed(), w.random.IntN(maxKeys)) }},
	{0.1, func(w *world) { w.catalog.upgradeFormat(w.keyed()) }},
	{0.05, func(w *world) { w.catalog.addEqualityDelete(w.keyed()) }},
	{0.1, func(w *world) { w.changeKey((w.keySetting + 1 + keySetting(w.random.IntN(2))) % 3) }},
	{0.3, func(w *world) { w.askForUpkeep(w.keyed()) }},
}

// jobFaults come on top of the others in a run with jobs.
var jobFaults = []fault{
	{0.6, func(w *world) { w.askForRetype(pick(w, w.catalog.tables)) }},
	{0.8, func(w *world) { w.askForRedrive(pick(w, w.catalog.tables)) }},
	{0.2, (*world).cancelJob},
}

func (w *world) keyed() *table { return w.catalog.byName[w.keyedTable] }

// resolver returns the worker that was last given a task, or any other if that one has gone.
func (w *world) resolver() *worker {
	if i := slices.IndexFunc(w.workers, func(k *worker) bool { return k.name == w.keyed().resolver }); i >= 0 {
		return w.workers[i]
	}
	return w.someWorker()
}

func (w *world) loseIndex() {
	k := w.resolver()
	w.happen("a resolver loses its index", k.name)
	k.index = index{}
}

func (w *world) failResolver() {
	k := w.resolver()
	w.happen("a resolver's disk fails", k.name)
	k.diskFails = true
	w.after(w.outage(), func() { k.diskFails = false })
}

func (w *world) stallPartition() {
	p := pick(w, pick(w, w.keyed().streams).topic.partitions)
	w.happen("a partition stalls", p.name, p.index)
	p.stalled = true
	w.after(w.outage(), func() {
		p.stalled = false
		w.wakeWorkers()
	})
}

func (w *world) outage() time.Duration {
	return w.between(0, pick(w, []time.Duration{time.Second, 6 * time.Second, 15 * time.Second}))
}

// victim picks the coordinator that a fault hits, most often the leader.
func (w *world) victim() *coordinator {
	leads := func(c *coordinator) bool { return c.session != nil && !c.frozen }
	if i := slices.IndexFunc(w.coordinators, leads); i >= 0 && w.chance(0.8) {
		return w.coordinators[i]
	}
	if len(w.coordinators) == 0 {
		return w.startCoordinator()
	}
	return pick(w, w.coordinators)
}

func (w *world) crashCoordinator() {
	c := w.victim()
	w.happen("a coordinator crashes", c.name)
	c.crash()
	w.replaceCoordinator()
}

func (w *world) stopCoordinator() {
	c := w.victim()
	w.happen("a coordinator is told to stop", c.name)
	c.after(0, func() { c.step(round.Shutdown{}) })
	w.replaceCoordinator()
}

func (w *world) replaceCoordinator() {
	w.after(w.between(0, 2*time.Second), func() {
		w.startCoordinator()
		w.elect()
	})
}

func (w *world) freezeCoordinator() {
	c := w.victim()
	w.happen("a coordinator freezes", c.name)
	c.frozen = true
	w.after(w.outage(), c.thaw)
	w.after(w.between(0, 2*time.Second), w.elect)
}

// elect names a leader. Now and then the previous leader is not told, as with a second deployment.
func (w *world) elect() {
	awake := slices.DeleteFunc(slices.Clone(w.coordinators), func(c *coordinator) bool { return c.frozen })
	if len(awake) == 0 {
		return
	}
	winner := pick(w, awake)
	w.happen("raft elects", winner.name)
	for _, c := range w.coordinators {
		if c != winner && c.leads {
			if w.chance(0.3) {
				w.reached["raft names two leaders"]++
			} else {
				c.setLeader(false)
			}
		}
	}
	winner.setLeader(true)
}

func (w *world) someWorker() *worker {
	if len(w.workers) == 0 {
		return w.startWorker()
	}
	return pick(w, w.workers)
}

func (w *world) crashWorker() { w.crash(w.someWorker()) }

func (w *world) crash(k *worker) {
	w.happen("a worker crashes", k.name)
	k.crash()
	w.replaceWorker()
}

func (w *world) replaceWorker() { w.after(w.between(0, 3*time.Second), func() { w.startWorker() }) }

func (w *world) stopWorker() {
	k := w.someWorker()
	w.happen("a worker is told to stop", k.name)
	k.after(0, func() { k.step(claim.Shutdown{}) })
	w.replaceWorker()
}

func (w *world) freezeWorker() {
	k := w.someWorker()
	w.happen("a worker freezes", k.name)
	k.freeze()
	w.after(w.outage(), k.thaw)
}

func (w *world) evictWorker() { w.group.evict(w.someWorker(), w.outage()) }

func (w *world) changeRules() {
	w.rules = 1 - w.rules
	w.happen("the rules change", w.rules)
}

func (w *world) reshuffle() {
	w.happen("the group rebalances")
	w.group.salt++
	w.group.rebalance()
}

// jumpReader has a worker miss some control events, or hear some again.
func (w *world) jumpReader() {
	k := w.someWorker()
	w.happen("a worker's control reader jumps", k.name)
	k.reader.follow(max(0, w.broker.log.end()+w.random.Int64N(60)-40))
}

// repeatReports writes some of the reports so far to the control topic again, however old they are.
func (w *world) repeatReports() {
	w.happen("old reports are repeated")
	for _, record := range w.broker.log.records {
		if report, ok := record.event.(*control.Report); ok && len(report.Tables) > 0 && w.chance(0.5) {
			w.broker.append(report, nil)
		}
	}
}

func (w *world) growTopic() {
	if s := pick(w, w.streams); len(s.topic.partitions) < 4 {
		w.happen("a partition is added", s.name)
		w.addPartition(s.topic)
		w.after(w.between(0, 3*time.Second), w.group.rebalance)
	}
}

// foreignCommit is another engine's snapshot, such as a compaction.
func (w *world) foreignCommit() {
	w.happen("another engine commits")
	for _, t := range w.catalog.tables {
		t.version++
	}
}

func (w *world) failTable() { w.makeFail(pick(w, w.catalog.tables)) }

// makeFail may outlast the other faults: see [world.heal].
func (w *world) makeFail(t *table) {
	w.happen("a table fails", t.name)
	t.refusesSwaps, t.refusesLoads = true, w.chance(0.3)
	if w.chance(0.7) {
		w.after(w.outage(), t.mend)
	}
}

func (t *table) mend() { t.refusesSwaps, t.refusesLoads = false, false }

func (w *world) denyTable() {
	if t := pick(w, w.catalog.tables); len(t.history) > 0 && !t.harmed &&
		w.reached["the catalog denies a table that exists"] == 0 {
		t.hiccups = 1 + w.random.IntN(3)
	}
}

func (w *world) forgetOffsets() {
	w.broker.loseOffsets(w.chance(0.3))
	if w.chance(0.5) {
		w.broker.controlOffset = nil
	}
}

func (w *world) rollBackTable() {
	if t := pick(w, w.catalog.tables); len(t.history) > 0 {
		if keep := w.random.IntN(len(t.history)); keep == 0 ||
			(keep > t.expired && t.history[keep-1].key.Equal(t.current().key)) {
			pick(w, []func(*table, int){w.catalog.rollBack, w.catalog.restore})(t, keep)
		}
	}
}

func (w *world) dropTable() {
	if t := pick(w, w.catalog.tables); t.uuid != "" && !t.isArchive() {
		w.catalog.drop(t)
		if w.chance(0.5) {
			w.catalog.ensure(t)
		}
	}
}

func (w *world) recreateTopic() {
	s := pick(w, w.streams)
	if s.archived() {
		return // A re-created archived topic needs new settings, which no process of a run has.
	}
	w.happen("a topic is re-created", s.name)
	s.harmed = true
	w.createTopic(s, len(s.topic.partitions))
	w.wakeWorkers()
	s.deleted = w.chance(0.3)
	if s.deleted {
		w.after(w.outage(), func() { s.deleted = false })
	}
}

func (w *world) applyRetention() {
	p := pick(w, pick(w, w.streams).topic.partitions)
	p.start, p.harmed = p.start+w.random.Int64N(p.end()-p.start+1), true
	if w.chance(0.5) {
		p.start = p.end()
	}
	w.happen("retention takes records", p.name, p.index, p.start)
	w.wakeWorkers()
}

func (w *world) wakeWorkers() {
	for _, k := range w.workers {
		k.wake()
	}
}

// askForReplay replays some of a topic's tables. Now and then it does so for other topics that feed one of those tables
// too.
func (w *world) askForReplay() {
	first, all := pick(w, w.catalog.tables), w.chance(0.3)
	for i, s := range first.streams {
		if i > 0 && w.chance(0.5) {
			continue
		}
		to, earliest := control.Offsets{}, w.chance(0.3)
		for _, p := range s.topic.partitions {
			if earliest {
				to[p.index] = p.start
			} else if w.chance(0.8) {
				to[p.index] = p.start + w.random.Int64N(p.end()-p.start+1)
			}
		}
		request := w.operator.replay(s, to, func(t *table) bool { return all || t.family() == first.family() })
		if w.chance(0.2) {
			w.after(w.outage(), func() { w.broker.append(request, nil) })
		}
		if w.chance(0.2) {
			w.after(w.between(0, 400*time.Millisecond), w.repeatReports)
		}
	}
}

func (w *world) askForSkip() {
	p := pick(w, pick(w, w.streams).topic.partitions)
	w.operator.ask(p.stream, control.Skip, control.Offsets{p.index: p.end()}, nil)
}
