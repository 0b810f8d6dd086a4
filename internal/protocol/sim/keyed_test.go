package sim

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/round"
	"github.com/icefence/icefence/internal/status"
)

// mirroring returns a scene in which table a is keyed and has the keys 0 to 2, each of version 1.
func mirroring(t *testing.T, changes ...func(*setup)) (*scene, *coordinator, *worker) {
	t.Helper()
	s := newScene(t, append(changes, func(s *setup) { s.keyedTable = "a" })...)
	c, w := s.lead(), s.startWorker()
	for key := range 3 {
		s.upsert(0, key, 1)
	}
	s.catchUp()
	return s, c, w
}

// write produces a change that is later than all before it.
func (s *scene) write(partition int, c change) {
	s.run(time.Millisecond)
	p := s.orders.topic.partitions[partition]
	s.produce(p, data, 0, 0)
	p.records[p.end()-1].setChange(c)
}

func (s *scene) upsert(partition, key int, version int64) {
	s.write(partition, change{upserts, key, version})
}
func (s *scene) delete(partition, key int) { s.write(partition, change{deletes, key, 0}) }

// wantMirror takes the version of each key that has a row.
func (s *scene) wantMirror(want map[int]int64) {
	s.t.Helper()
	s.awaitRest()
	got := map[int]int64{}
	for _, r := range s.keyed().current().visible() {
		got[r.key] = r.version
	}
	if !maps.Equal(got, want) {
		s.t.Fatalf("the table has %v, want %v", got, want)
	}
}

func (s *scene) stall(partition int, stalled bool) {
	s.orders.topic.partitions[partition].stalled = stalled
	s.wakeWorkers()
}

// addWorkers returns once each of them holds a partition.
func (s *scene) addWorkers(n int) {
	for range n {
		s.startWorker()
	}
	s.run(5 * time.Second)
}

func resolves(c call) bool { return c.kind == resolveTask }

func sendsAnswer(c call) bool {
	event, ok := c.event.(*control.Resolved)
	return ok && event.Resolution != nil
}

var eightPartitions = topics(topicSetup{"orders", 8, []string{"a"}})

func TestAKeyedTableHasTheLatestRowOfEachKey(t *testing.T) {
	s, c, _ := mirroring(t)
	s.upsert(0, 0, 2)
	s.delete(0, 1)
	s.wantMirror(map[int]int64{0: 2, 2: 1})
	s.write(1, change{does: truncates})
	s.upsert(1, 3, 3)
	s.wantMirror(map[int]int64{3: 3})
	equal(t, "data files", len(s.keyed().live()), 1)
	equal(t, "the counts", c.core.Status().Tables[0].Keyed.KeyCounts,
		control.KeyCounts{Inserted: 4, Updated: 1, Deleted: 3})
	equal(t, "warnings", s.loggedAt(status.Warn), 0)
}

func TestADeleteOutlivesTheResolverAndTheLeader(t *testing.T) {
	s, _, w := mirroring(t)
	s.stall(0, true)
	s.upsert(0, 1, 2)
	s.delete(1, 1)
	s.await("the delete", time.Minute, func() bool { return len(s.keyed().current().visible()) == 2 })
	s.crash(w)
	s.takeOver()
	s.stall(0, false)
	s.wantMirror(map[int]int64{0: 1, 2: 1})
}

func TestOneProcessCommitsItsLastUpdatesWhenItStops(t *testing.T) {
	s, c, w := mirroring(t, every(5*time.Second))
	s.upsert(0, 0, 2)
	s.delete(1, 1)
	s.run(100 * time.Millisecond)
	w.step(claim.Shutdown{})
	s.await("the worker's end", 2*time.Second, func() bool { return w.dead })
	c.step(round.Shutdown{})
	s.await("the coordinator's end", 2*time.Second, func() bool { return c.dead })
	equal(t, "the lag", lagging(s.streams), "")
}

func TestASuccessorKeepsTheResolver(t *testing.T) {
	s, _, first := mirroring(t, eightPartitions)
	s.addWorkers(7)
	s.upsert(0, 0, 2)
	s.meddleOnce(resolves, delay(time.Minute))
	// The resolver is the last worker that the successor hears.
	s.meddle(func(c call, f *fate) {
		if c.from == &first.process && c.kind == sendEvent {
			f.there = 500 * time.Millisecond
		}
	})
	s.takeOver()
	s.wantMirror(map[int]int64{0: 2, 1: 1, 2: 1})
	equal(t, "resolvers", s.reached[round.ChoseResolver.Message], 1)
}

func TestALostAnswerDoesNotCostTheIndex(t *testing.T) {
	s, _, _ := mirroring(t, eightPartitions)
	s.addWorkers(7)
	s.upsert(0, 0, 2)
	s.meddleOnce(sendsAnswer, lose(requestLost))
	s.wantMirror(map[int]int64{0: 2, 1: 1, 2: 1})
	equal(t, "resolvers", s.reached[round.ChoseResolver.Message], 1)
}

func TestACoordinatorThatReadsLateDoesNotBlameItsResolver(t *testing.T) {
	s, leader, _ := mirroring(t)
	s.upsert(0, 0, 2)
	s.meddleOnce(resolves, delay(0))
	leaderReads := func(c call) bool { return c.kind == fetchControl && c.from == &leader.process }
	s.meddleOnce(leaderReads, delay(15*time.Second))
	s.wantMirror(map[int]int64{0: 2, 1: 1, 2: 1})
	equal(t, "tasks that were given up", s.logged(round.ResolverSilent), 0)
}

func TestAnotherWorkerResolvesIfTheFirstCannot(t *testing.T) {
	for name, harm := range map[string]func(*worker){
		"it dies":        (*worker).crash,
		"it freezes":     (*worker).freeze,
		"its disk fails": func(w *worker) { w.diskFails = true },
	} {
		t.Run(name, func(t *testing.T) {
			s, _, first := mirroring(t)
			s.addWorkers(1)
			s.upsert(1, 0, 2)
			s.meddleOnce(resolves, func(*fate) { harm(first) })
			within(t, "the wait", s.catchUp(), 0, 15*time.Second)
			equal(t, "the resolver", s.keyed().resolver, s.workers[len(s.workers)-1].name)
		})
	}
}

func TestATableSaysThatItWaitsForAnIndex(t *testing.T) {
	s, _, w := mirroring(t)
	s.upsert(0, 0, 2)
	w.index = index{}
	s.meddleOnce(resolves, delay(time.Minute))
	s.awaitProblem(false, "indexes its keys", "0 of 3 rows")
	s.wantMirror(map[int]int64{0: 2, 1: 1, 2: 1})
	equal(t, "tasks that were given up", s.logged(round.ResolverSilent), 0)
}

func TestATableSaysThatNoWorkerCanResolve(t *testing.T) {
	s, _, w := mirroring(t)
	s.upsert(0, 0, 2)
	s.meddleOnce(resolves, func(*fate) { w.crash() })
	s.awaitProblem(false, round.NoResolver)
	s.startWorker()
	s.wantMirror(map[int]int64{0: 2, 1: 1, 2: 1})
}

func TestAResolverWhoseFilesAreTooOldIsNoBusyLoop(t *testing.T) {
	s, _, w := mirroring(t, withUpkeep(time.Second))
	w.clockLag = time.Hour
	s.upsert(0, 0, 2)
	s.awaitProblem(false, w.name, ledger.ErrTooOld.Error())
	s.run(time.Minute)
	w.clockLag = 0
	s.wantMirror(map[int]int64{0: 2, 1: 1, 2: 1})
}

func TestAWriterThatAlwaysCommitsFirstIsAProblem(t *testing.T) {
	s, _, _ := mirroring(t)
	s.meddle(func(c call, _ *fate) {
		if resolves(c) {
			s.catalog.compactAsForeigner(s.keyed())
		}
	})
	s.upsert(0, 0, 2)
	s.awaitProblem(false, round.Outraced)
	s.fate = s.calm
	s.wantMirror(map[int]int64{0: 2, 1: 1, 2: 1})
}

// No delete follows the damage, so only the keyed table's rows can bring it to light.
func TestADamagedDeletesTableStopsItsKeyedTable(t *testing.T) {
	for name, harm := range map[string]func(*scene, *table){
		"dropped": func(s *scene, t *table) { s.catalog.drop(t) },
		"dropped before a takeover": func(s *scene, t *table) {
			s.catalog.drop(t)
			s.takeOver()
			s.run(time.Minute)
		},
		"rolled back":                   func(s *scene, t *table) { s.catalog.rollBack(t, 0) },
		"restored from an older backup": func(s *scene, t *table) { s.catalog.restore(t, 0) },
	} {
		for _, unlisted := range []string{"", "a"} {
			t.Run(fmt.Sprintf("%s, unlisted %q", name, unlisted), func(t *testing.T) {
				s, _, _ := mirroring(t, func(s *setup) { s.unlisted = unlisted })
				s.delete(1, 1)
				s.awaitRest()
				harm(s, s.keyed().deletes)
				s.upsert(0, 0, 2)
				s.awaitProblem(true, "--table a_deletes")
				s.carryOut(s.operator.replay(s.orders, nil, func(*table) bool { return true }))
				s.wantMirror(map[int]int64{0: 2, 2: 1})
			})
		}
	}
}

func TestARestartDoesNotWaitForATableWhoseDeletesTableHasStopped(t *testing.T) {
	s, _, _ := mirroring(t)
	s.delete(0, 1)
	s.awaitRest()
	s.catalog.rollBack(s.keyed().deletes, 0)
	s.delete(0, 2)
	s.awaitProblem(true, ledger.ErrRolledBack.Error())
	s.recreate(s.orders)
	s.awaitProblem(true, "offsets restart")
	s.carryOut(s.operator.ask(s.orders, control.Restart, nil, nil))
	s.upsert(0, 0, 2)
	s.wantMirror(map[int]int64{0: 2, 2: 1})
}

func TestAnotherKeyStopsATableUntilTheSettingsAreRestored(t *testing.T) {
	for _, other := range []keySetting{byOrder, noKey} {
		s, _, _ := mirroring(t)
		s.changeKey(other)
		s.run(5 * time.Second)
		s.upsert(0, 0, 0)
		cause := &ledger.KeyError{Stored: byArrival.keyOf(s.keyed()), Reported: other.keyOf(s.keyed())}
		s.awaitProblem(true, cause.Error())
		s.changeKey(byArrival)
		s.wantMirror(map[int]int64{0: 0, 1: 1, 2: 1})
	}
}

func TestAnEmptyTableTakesAnotherKey(t *testing.T) {
	s, _, _ := mirroring(t)
	s.write(0, change{does: truncates})
	s.awaitRest()
	s.changeKey(byOrder)
	s.run(5 * time.Second)
	s.upsert(0, 0, 3)
	s.upsert(0, 0, 2)
	s.wantMirror(map[int]int64{0: 3})
}

func TestACompactionKeepsUpWithUpdates(t *testing.T) {
	s, _, _ := mirroring(t, withUpkeep(time.Hour))
	s.upsert(0, 0, 2)
	s.catchUp()
	s.askForUpkeep(s.keyed())
	s.meddleOnce(finishesRewrite, func(f *fate) {
		f.loss, f.late = landsLate, 5*time.Second
	})
	s.delete(0, 2)
	s.await("the rewrite", time.Minute, func() bool { return s.reached["a rewrite carries deletes"] == 1 })
	s.wantMirror(map[int]int64{0: 2, 1: 1})
}

const tombstoneTime = 30 * time.Second

func compacted(s *setup) { s.tombstoneTime = tombstoneTime }

// outageOf leaves the group without a coordinator for that time.
func (s *scene) outageOf(d time.Duration) {
	for _, c := range slices.Clone(s.coordinators) {
		c.crash()
	}
	s.run(d)
}

func TestATableThatMayHaveMissedTombstonesStopsUntilAReplay(t *testing.T) {
	s, _, _ := mirroring(t, compacted)
	s.keyed().mayStop = true
	s.upsert(0, 0, 2)
	s.outageOf(2 * tombstoneTime)
	s.takeOver()
	s.awaitProblem(true, "delete.retention.ms", "orders")
	s.run(time.Minute)
	s.wantRows("a", 3)
	s.carryOut(s.replay(s.orders, "a"))
	s.wantMirror(map[int]int64{0: 2, 1: 1, 2: 1})
}

// Any stop would fail these runs.
func TestATableThatHasMissedNoTombstoneGoesOn(t *testing.T) {
	t.Run("after a long idle time and an outage", func(t *testing.T) {
		s, _, _ := mirroring(t, compacted)
		s.run(2 * tombstoneTime)
		s.outageOf(2 * tombstoneTime)
		s.upsert(0, 0, 2)
		s.takeOver()
		s.wantMirror(map[int]int64{0: 2, 1: 1, 2: 1})
	})
	t.Run("in a first load of old records", func(t *testing.T) {
		s := newScene(t, compacted, func(s *setup) { s.keyedTable, s.backlog = "a", 10*rowBytes })
		for version := range int64(100) {
			s.upsert(0, 0, version)
		}
		s.run(2 * tombstoneTime)
		s.lead()
		s.startWorker()
		s.wantMirror(map[int]int64{0: 99})
		within(t, "commits", len(s.keyed().history), 3, 20)
	})
	t.Run("under a steady load that it never catches up with", func(t *testing.T) {
		s, _, _ := mirroring(t, compacted, untraced)
		for version := range int64(300) {
			s.upsert(0, 0, version)
			s.run(tombstoneTime / 100)
		}
		stored := time.UnixMilli(s.keyed().state.Topics["orders"].CaughtUpMs)
		within(t, "the age of the stored time", s.clock().Sub(stored), 0, 5*time.Second)
		s.takeOver()
		s.wantMirror(map[int]int64{0: 299, 1: 1, 2: 1})
	})
}
