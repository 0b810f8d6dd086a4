package sim

import (
	"fmt"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/protocol/round"
)

// tableEach gives each of n topics a table of its own.
func tableEach(n, partitions int) func(*setup) {
	return func(s *setup) {
		s.topics = nil
		for i := range n {
			s.topics = append(s.topics,
				topicSetup{fmt.Sprint("topic", i), partitions, []string{fmt.Sprint("table", i)}})
		}
	}
}

// footprint counts the values that can be reached from v.
func footprint(v reflect.Value, seen map[uintptr]bool) int {
	count := 1
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if v.IsNil() || (v.Kind() == reflect.Pointer && seen[v.Pointer()]) {
			break
		}
		if v.Kind() == reflect.Pointer {
			seen[v.Pointer()] = true
		}
		count += footprint(v.Elem(), seen)
	case reflect.Struct:
		for i := range v.NumField() {
			count += footprint(v.Field(i), seen)
		}
	case reflect.Slice, reflect.Map:
		for _, element := range v.Seq2() {
			count += footprint(element, seen)
		}
	}
	return count
}

func TestACatalogOutageLeavesMemoryFlatAndSaysWhy(t *testing.T) {
	for name, backlog := range map[string]int64{"bytes fill the backlog": 200 * rowBytes,
		"reports fill the backlog": 1 << 30} {
		t.Run(name, func(t *testing.T) {
			s, c, w := running(t, untraced, func(s *setup) { s.backlog = backlog })
			s.table("a").refusesLoads = true
			memoryAfter := func(minutes int) int {
				for range 60 * minutes {
					s.fill(2)
					s.run(time.Second)
				}
				return footprint(reflect.ValueOf([]any{c.core, w.core}), map[uintptr]bool{})
			}
			halfway := memoryAfter(6)
			within(t, "the cores' memory after 10 minutes", memoryAfter(4), 0, halfway+200)
			s.awaitProblem(false, "table a", errDenied.Error())
			s.awaitProblem(false, claim.Backlogged)
			within(t, "lines about the table", s.logged(round.TableEvents.Failing, "403"), 1, 20)
			within(t, "rounds that give the reason", s.logged(warning(round.RoundHeldUp), "403"), 100, 700)

			s.table("a").mend()
			s.awaitRest()
			s.wantRows("a", 6+2400)
			s.wantReads(1)
		})
	}
}

func TestOneOfFiftyTablesFailingHoldsBackOnlyItsOwnTopic(t *testing.T) {
	for name, fail := range map[string]func(*scene){
		"it refuses commits": func(s *scene) { s.table("table0").refusesSwaps = true },
		"it refuses loads":   func(s *scene) { s.table("table0").refusesLoads = true },
		"its calls hang": func(s *scene) {
			s.meddle(func(c call, f *fate) {
				if c.table == "table0" {
					f.there = time.Hour
				}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, _, _ := running(t, untraced, tableEach(50, 1))
			fail(s)
			for range 2 {
				for range 5 {
					s.fill(1)
					s.await("the other topics", 8*time.Second, func() bool { return lagging(s.streams[1:]) == "" })
				}
				s.takeOver()
			}
			equal(t, "the failing table's lag", s.orders.lag(), 10)
		})
	}
}

// roundAndTakeover runs both with 10 partitions to a topic, 3 workers and 300 ms for each catalog call.
func roundAndTakeover(t *testing.T, topics int) (round, takeover time.Duration, allocated int) {
	s := newScene(t, untraced, every(time.Minute), tableEach(topics, 10))
	s.meddle(func(c call, f *fate) {
		if c.table != "" {
			f.there, f.back = 150*time.Millisecond, 150*time.Millisecond
		}
	})
	for range 3 {
		s.startWorker()
	}
	s.lead()
	s.run(20 * time.Second)
	caughtUp := func() time.Duration {
		start := s.now
		for lagging(s.streams) != "" && s.now-start < time.Minute {
			s.run(100 * time.Millisecond)
		}
		return s.now - start
	}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	s.fill(1)
	s.askForRound()
	round = caughtUp()
	s.coordinators[0].crash()
	s.fill(1)
	s.lead()
	takeover = caughtUp()
	runtime.ReadMemStats(&after)
	s.wantReads(1)
	return round, takeover, int(after.TotalAlloc - before.TotalAlloc)
}

func TestThreeHundredTopicsAndTables(t *testing.T) {
	_, _, small := roundAndTakeover(t, 75)
	start := time.Now()
	round, takeover, large := roundAndTakeover(t, 300)
	t.Logf("a round takes %v, and a takeover with its first round %v; simulating both took %v",
		round, takeover, time.Since(start))
	within(t, "a round", round, time.Second, 10*time.Second)
	within(t, "a takeover, up to lag 0", takeover, time.Second, 10*time.Second)
	// Walking a large map in order allocates, so bytes stand in for CPU time, which would make a flaky test.
	// Four times the topics take longer too, and so see more ticks and metadata requests.
	// Quadratic work would give 16 times or more.
	within(t, "bytes allocated for four times the topics", large, 3*small, 7*small)
}

// After a replay of one table, a worker must hear where each of the others stands in each partition.
func TestAResumeForManyPartitionsAndTablesComesInParts(t *testing.T) {
	const partitions = 2600
	tables := []string{"a", "b", "c", "d"}
	s := newScene(t, untraced, every(time.Minute), topics(topicSetup{"orders", partitions, tables}))
	s.lead()
	s.startWorker()
	s.fill(1)
	s.run(time.Second)
	s.askForRound()
	s.catchUp()

	largest := 0
	s.meddle(func(c call, _ *fate) {
		if c.txn == nil {
			return
		}
		for _, event := range c.txn.Events {
			if resume, ok := event.(*control.Resume); ok {
				largest = max(largest, len(resume.Reach)*(1+len(resume.Ledgers)))
			}
		}
	})
	s.carryOut(s.replay(s.orders, "a"))
	s.run(2 * time.Second)
	s.askForRound()
	s.catchUp()
	within(t, "offsets in the largest resume", largest, 9000, 10_000)
	for _, table := range tables {
		s.wantRows(table, partitions)
	}
}
