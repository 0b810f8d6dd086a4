//go:build bench && linux

package scale

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/kafka"
	"github.com/icefence/icefence/itest/internal/proc"
	"github.com/icefence/icefence/itest/internal/pyiceberg"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

const (
	fewTables = 100
	// crowdBatch is how many topics are created at once.
	crowdBatch    = 1000
	crowdPatience = 20 * time.Minute
	idlePeriod    = 20 * time.Second
	// firstPlan is longer than a table's first plan waits.
	firstPlan = 7 * time.Second
)

var manyTables int

func init() {
	flag.IntVar(&manyTables, "scale.many", 10_000, "tables of one group, of which a tenth are busy")
}

// crowd is one coordinator and one worker with default settings. They load each table from a topic of its own, or
// route one topic's records to all tables by their keys.
type crowd struct {
	*testing.T
	name        string
	routed      bool
	catalog     *slowCatalog
	control     *rig.Control
	producer    *kgo.Client
	coordinator *proc.Process
	worker      *proc.Process
	tables      int
	// ahead holds the end of each topic whose frontier has yet to reach it, as of the events before heard.
	ends, ahead map[string]int64
	heard       rig.Mark
	sent        int64
}

func newCrowd(t *testing.T, s *rig.Stack, tables int, routed bool) *crowd {
	c := &crowd{
		T: t, name: fmt.Sprint("crowd", tables), routed: routed, tables: tables, catalog: newSlowCatalog(t, 0),
		producer: s.Kafka.Client(t), ends: map[string]int64{}, ahead: map[string]int64{},
	}
	var topics []string
	for i := range tables {
		topics = append(topics, c.topic(i))
	}
	for some := range slices.Chunk(slices.Compact(topics), crowdBatch) {
		created, err := s.Kafka.Admin.CreateTopics(t.Context(), 1, 1, nil, some...)
		must(t, err)
		must(t, created.Error())
		s.Kafka.Ends(t, some[len(some)-1])
	}
	c.control = s.WatchControl(t, c.name)
	processes, template := s.NewProcesses(t), map[bool]string{false: "{1}", true: "{key}"}[routed]
	processes.Flags = []string{
		"--brokers", s.Kafka.Addr, "--group", c.name, "--topic-regex", c.name + `\.(.*)`,
		"--table", c.name + "." + template, "--catalog", c.catalog.URL, "--interval", "1h",
		"--limits-tables", fmt.Sprint(tables),
	}
	c.coordinator = processes.Start("coordinator")
	c.worker = processes.Start("worker")
	rig.Await[*control.RoundStarted](c.control, 0, "a leader", nil)
	return c
}

func crowdTable(i int) string { return fmt.Sprintf("t%05d", i) }

func (c *crowd) topic(table int) string {
	if c.routed {
		return c.name + ".all"
	}
	return c.name + "." + crowdTable(table)
}

// send gives a record to each of the tables from first up to end.
func (c *crowd) send(first, end int) {
	var records []*kgo.Record
	for i := first; i < end; i++ {
		topic := c.topic(i)
		records = append(records,
			&kgo.Record{Topic: topic, Key: []byte(crowdTable(i)), Value: rig.Clicks.Event(c.sent).JSON()})
		c.sent, c.ends[topic], c.ahead[topic] = c.sent+1, c.ends[topic]+1, c.ends[topic]+1
	}
	must(c.T, c.producer.ProduceSync(c.Context(), records...).FirstErr())
}

// commit asks for rounds until all the records are committed.
func (c *crowd) commit() {
	for began := time.Now(); len(c.ahead) > 0; c.round() {
		if time.Since(began) > crowdPatience {
			c.Fatalf("%d topics do not catch up", len(c.ahead))
		}
		// The worker has the records once it has stopped describing their tables.
		c.awaitQuiet(time.Second)
	}
}

func (c *crowd) round() {
	since := c.control.Now()
	must(c.T, control.RequestCommit(c.Context(), c.producer, c.control.Topic))
	must(c.T, wait.Poll(crowdPatience, func() error {
		committed, ended := rig.Events[*control.Committed](c.control, c.heard), false
		started := rig.Events[*control.RoundStarted](c.control, since)
		for _, seen := range committed {
			for topic, frontier := range seen.Event.Frontier {
				if frontier[0] == c.ahead[topic] {
					delete(c.ahead, topic)
				}
			}
			c.heard = seen.Next
			ended = ended || len(started) > 0 && seen.Event.Round == started[0].Event.Round
		}
		if !ended {
			return fmt.Errorf("%d rounds have started, and none has ended", len(started))
		}
		return nil
	}))
}

// awaitQuiet returns once the catalog has had no call for that long.
func (c *crowd) awaitQuiet(period time.Duration) {
	calls, at := -1, time.Now()
	must(c.T, wait.Poll(crowdPatience, func() error {
		if now, _ := c.catalog.totals(); now != calls {
			calls, at = now, time.Now()
		}
		if time.Since(at) < period {
			return fmt.Errorf("the catalog has had %d calls, and gets more", calls)
		}
		return nil
	}))
}

func (c *crowd) usage() (coordinator, worker proc.Usage) {
	coordinator, err := c.coordinator.Usage()
	must(c.T, err)
	worker, err = c.worker.Usage()
	must(c.T, err)
	return coordinator, worker
}

// crowdCost is the CPU time of the two processes, for one table or commit, or for a second.
type crowdCost struct{ coordinator, worker time.Duration }

// cost runs some work, and divides its CPU time by the count that it returns.
func (c *crowd) cost(what string, work func() int) crowdCost {
	coordinatorBefore, workerBefore := c.usage()
	began, count := time.Now(), time.Duration(work())
	coordinator, worker := c.usage()
	cost := crowdCost{(coordinator.CPU - coordinatorBefore.CPU) / count, (worker.CPU - workerBefore.CPU) / count}
	c.Logf("%d tables, %s: %s of the coordinator and %s of the worker, in %s; they have peaked at %d and %d MiB",
		c.tables, what, cost.coordinator, cost.worker, time.Since(began), coordinator.Peak>>20, worker.Peak>>20)
	return cost
}

// create gives every table its first record and commit.
func (c *crowd) create() crowdCost {
	return c.cost("a new table", func() int {
		c.send(0, c.tables)
		c.commit()
		c.awaitQuiet(firstPlan)
		return c.tables
	})
}

// load gives the busy tables three more commits, which call for one plan of each.
func (c *crowd) load(busy int) crowdCost {
	return c.cost("a commit", func() int {
		_, before := c.catalog.totals()
		since := c.control.Now()
		for range repeats {
			c.send(0, busy)
			c.commit()
		}
		c.awaitQuiet(firstPlan)
		_, after := c.catalog.totals()
		c.Logf("%d commits in %d rounds, with %d reports and %d whole lists of tables", after-before,
			len(rig.Events[*control.RoundStarted](c.control, since)),
			len(rig.Events[*control.Report](c.control, since)), len(rig.Events[*control.KnownTables](c.control, since)))
		return after - before
	})
}

func (c *crowd) idle() crowdCost {
	return c.cost("an idle second", func() int {
		time.Sleep(idlePeriod)
		return int(idlePeriod / time.Second)
	})
}

func (c *crowd) checkRows(s *rig.Stack, busy int) {
	last := 1 + repeats*(busy/c.tables)
	for table, want := range map[int]int{0: 1 + repeats, busy - 1: 1 + repeats, c.tables - 1: last} {
		seqs, _, err := pyiceberg.Table{
			Checker: s.Checker, Catalog: pyiceberg.REST(c.catalog.URL), Name: c.name + "." + crowdTable(table),
		}.Seqs("")
		slices.Sort(seqs)
		if err != nil || len(seqs) != want || len(slices.Compact(seqs)) != want {
			c.Errorf("table %d has the rows %v, want %d different ones: %v", table, seqs, want, err)
		}
	}
}

func TestManyTables(t *testing.T) {
	for _, shape := range []string{"one topic", "a topic each"} {
		t.Run(shape, func(t *testing.T) {
			// The broker is the test's own, since it keeps a file open for each partition.
			s := stack
			var err error
			options := kafka.Options{Properties: []string{"log.index.size.max.bytes=4096"}}
			s.Kafka, err = kafka.Start(t.TempDir(), options)
			must(t, err)
			t.Cleanup(s.Kafka.Stop)
			compare := func(what string, many, few time.Duration, target string) {
				ratio := float64(many) / float64(few)
				record(fmt.Sprintf("%d tables, %s: %s", manyTables, shape, what),
					fmt.Sprintf("%.1f ms against %.1f: %.2f", 1e3*many.Seconds(), 1e3*few.Seconds(), ratio),
					target, target == "none" || ratio <= 1.2)
			}

			routed := shape == "one topic"
			few, many := newCrowd(t, &s, fewTables, routed), newCrowd(t, &s, manyTables, routed)
			fewNew, manyNew := few.create(), many.create()
			compare("worker's CPU for a new table", manyNew.worker, fewNew.worker, "none")
			// The machine's speed drifts, so the two are measured one straight after the other.
			fewCommit, manyCommit := few.load(fewTables), many.load(manyTables/10)
			compare("CPU for a commit", manyCommit.coordinator, fewCommit.coordinator, "at most 1.2")
			compare("worker's CPU for a commit", manyCommit.worker, fewCommit.worker, "none")
			compare("CPU for an idle second", many.idle().coordinator, few.idle().coordinator, "none")
			coordinator, worker := many.usage()
			record(fmt.Sprintf("%d tables, %s: peak memory", manyTables, shape),
				fmt.Sprintf("%d MiB, and the worker's %d", coordinator.Peak>>20, worker.Peak>>20), "none", true)
			few.checkRows(&s, fewTables)
			many.checkRows(&s, manyTables/10)
		})
	}
}
