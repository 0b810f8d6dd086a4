package sim

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/round"
)

// eventsSince returns the events of one type from an offset of the control topic on.
func eventsSince[E control.Event](s *scene, offset int64) (events []E) {
	for _, record := range s.broker.log.records[offset:] {
		if event, ok := record.event.(E); ok {
			events = append(events, event)
		}
	}
	return events
}

func TestATopicWithNothingNewIsInNoEvent(t *testing.T) {
	s, c, _ := running(t, untraced, every(10*time.Second), tableEach(150, 2))
	s.startWorker()
	s.run(time.Minute)
	// A pause has the whole list of known tables written, so that it is not due again for a while.
	s.broker.append(&control.Unpause{}, nil)
	s.run(time.Second)
	since, rounds := s.broker.log.end(), c.core.Status().Rounds
	for range 3 {
		s.add(s.p0, 1)
		s.catchUp()
	}
	s.run(time.Second)
	for _, event := range eventsSince[control.Event](s, since) {
		text := string(control.Encode(event))
		if strings.Contains(text, "topic1") || strings.Contains(text, "table1") {
			t.Fatalf("an idle topic is in %s", text)
		}
	}
	after := c.core.Status()
	equal(t, "rounds", after.Rounds.Count-rounds.Count, 3)
	within(t, "their time", after.Rounds.Sum-rounds.Sum, 0, 3*time.Second)
	equal(t, "the partitions with a live worker", after.Workers[0].Partitions+after.Workers[1].Partitions, 300)
	equal(t, "the lag", after.Lag, 0)
}

func TestAnIdleTopicHoldsNoValidThroughTimeBack(t *testing.T) {
	s, _, _ := running(t, sharedTable)
	s.run(time.Minute)
	s.add(s.p0, 1)
	s.catchUp()
	equal(t, "valid-through", s.table("a").state.ValidThroughMs, s.p0.records[3].ms)
}

func TestAnIdleWorkerThatDiesIsMissed(t *testing.T) {
	s, _, w := running(t)
	s.run(5 * time.Second)
	w.crash()
	s.await("a round to miss it", 5*time.Second, func() bool {
		return s.logged(warning(round.RoundHeldUp), "no worker answered for orders") > 0
	})
}

// No record follows, so only the worker's word that nothing has changed can bring the loss to light.
func TestALostLastReportIsFound(t *testing.T) {
	s, _, _ := running(t)
	since := s.broker.log.end()
	s.add(s.p0, 1)
	s.meddleOnce(sendsFiles, lose(requestLost))
	within(t, "the time to catch up", s.catchUp(), 0, 5*time.Second)
	s.wantRows("a", 7)
	equal(t, "requests for all reports", len(eventsSince[*control.ReportAll](s, since)), 1)
}

func TestAnIdleWorkerThatMissedAMoveIsSentBack(t *testing.T) {
	s, _, w := running(t)
	s.run(5 * time.Second)
	w.reader.source = nil
	s.carryOut(s.replay(s.orders, "a"))
	w.reader.followFromEnd()
	s.awaitRest()
	s.wantRows("a", 6)
	s.wantReads(2)
}

func TestATopicThatACommandWaitsForIsReported(t *testing.T) {
	s, _, _ := running(t, every(time.Hour), sharedTable)
	since := s.broker.log.end()
	s.broker.append(&control.Commit{Cut: true, Below: map[string]control.Offsets{"refunds": {0: 9}}}, nil)
	s.run(5 * time.Second)
	reports := eventsSince[*control.Report](s, since)
	equal(t, "reports", len(reports), 1)
	equal(t, "their topic", reports[0].Topic, "refunds")
}

// withANewTable has a long list of known tables, and then the first commit to the table that it returns.
func withANewTable(t *testing.T, changes ...func(*setup)) (s *scene, since int64, name string) {
	s, _, _ = running(t, append(changes, untraced, every(10*time.Second), tableEach(50, 1))...)
	s.broker.append(&control.Unpause{}, nil)
	s.run(time.Second)
	since = s.broker.log.end()
	s.produce(s.p0, data, 0, 1)
	s.catchUp()
	return s, since, "table0" + deadLettersSuffix
}

func lists(tables []control.KnownTable, name string) bool {
	return slices.ContainsFunc(tables, func(table control.KnownTable) bool { return table.Name == name })
}

func TestASuccessorKnowsATableFromTheChangesToTheList(t *testing.T) {
	s, since, name := withANewTable(t)
	changes := eventsSince[*control.KnownChanges](s, since)
	if len(changes) != 1 || len(changes[0].Tables) != 1 || len(eventsSince[*control.KnownTables](s, since)) > 0 {
		t.Fatalf("the changes are %+v, or the list was written whole", changes)
	}
	// Only the list can tell that the table ever existed.
	s.catalog.drop(s.table(name))
	s.takeOver()
	s.awaitProblem(true, name, ledger.ErrDropped.Error())
}

func TestThePreviousReleaseFindsTheWholeList(t *testing.T) {
	t.Run("beside its workers", func(t *testing.T) {
		s, since, name := withANewTable(t, func(s *setup) { s.releasedWorkers = true })
		equal(t, "changes", len(eventsSince[*control.KnownChanges](s, 0)), 0)
		equal(t, "listed", lists(eventsSince[*control.KnownTables](s, since)[0].Tables, name), true)
	})
	t.Run("after a clean stop", func(t *testing.T) {
		s, since, name := withANewTable(t)
		s.leader().step(round.Shutdown{})
		s.run(5 * time.Second)
		equal(t, "listed", lists(eventsSince[*control.KnownTables](s, since)[0].Tables, name), true)
	})
}

func TestANewLeaderDetachesNothingWhileAnOlderWorkerMayBeThere(t *testing.T) {
	s, _, older := running(t, func(s *setup) { s.releasedWorkers = true })
	s.releasedWorkers = false
	s.startWorker()
	s.run(20 * time.Second)
	for _, takeover := range []bool{true, false} {
		rows := len(s.table("a").current().rows)
		older.freeze()
		if takeover {
			s.takeOver()
		}
		s.fill(1)
		s.await("the newer worker's row", 5*time.Second, func() bool { return len(s.table("a").current().rows) > rows })
		equal(t, "detached while the older worker is silent", s.table("a").mayDetach, false)
		older.thaw()
		s.run(time.Minute)
	}
	older.crash()
	s.run(time.Minute)
	s.fill(1)
	s.catchUp()
	equal(t, "detached once it has gone", s.table("a").mayDetach, true)
}
