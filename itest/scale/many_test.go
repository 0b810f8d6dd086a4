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
	// ahead holds the end of each topic whose frontier has yet to reach it, as of the events before heard.
	ends, ahead map[string]int64
	heard       rig.Mark
	sent        int64
}

func newCrowd(t *testing.T, s *rig.Stack, tables int, routed bool) *crowd {
	c := &crowd{
		T: t, name: fmt.Sprint("crowd", tables), routed: routed, catalog: newSlowCatalog(t, 0),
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
	processes.Start("worker")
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

func (c *crowd) cpu() time.Duration {
	usage, err := c.coordinator.Usage()
	must(c.T, err)
	return usage.CPU
}

// crowdCost is what the coordinator spends: for each commit, with its rounds and plans, and for a second of idling.
type crowdCost struct{ commit, idle time.Duration }

// measure gives every table one commit, and the busy ones three more, which call for one plan of each.
func (c *crowd) measure(s *rig.Stack, tables, busy int) (cost crowdCost) {
	// A table's first plan waits 5 s.
	const planned = 7 * time.Second
	began := time.Now()
	// A worker would list all the tables before it created each one, so it creates only the first.
	c.send(0, 1)
	wait.For(c.T, "the first table", func() error { return c.catalog.createAnother(crowdTable(1)) })
	for i := 2; i < tables; i++ {
		must(c.T, c.catalog.createAnother(crowdTable(i)))
	}
	c.send(1, tables)
	c.commit()
	c.awaitQuiet(planned)
	c.Logf("%d tables took %s to create, and %s of the coordinator's CPU", tables, time.Since(began), c.cpu())

	before, since := c.cpu(), c.control.Now()
	_, commitsBefore := c.catalog.totals()
	for range repeats {
		c.send(0, busy)
		c.commit()
	}
	c.awaitQuiet(planned)
	_, commits := c.catalog.totals()
	cost.commit = (c.cpu() - before) / time.Duration(commits-commitsBefore)
	c.Logf("each commit took %s of CPU", cost.commit)
	reports := rig.Events[*control.Report](c.control, since)
	c.Logf("%d commits in %d rounds, with %d reports and %d whole lists of tables", commits-commitsBefore,
		len(rig.Events[*control.RoundStarted](c.control, since)), len(reports),
		len(rig.Events[*control.KnownTables](c.control, since)))

	before = c.cpu()
	time.Sleep(idlePeriod)
	cost.idle = (c.cpu() - before) / (idlePeriod / time.Second)

	c.Logf("an idle second took %s of CPU", cost.idle)

	for table, want := range map[int]int{0: 1 + repeats, busy - 1: 1 + repeats, tables - 1: 1 + repeats*(busy/tables)} {
		seqs, _, err := pyiceberg.Table{
			Checker: s.Checker, Catalog: pyiceberg.REST(c.catalog.URL), Name: c.name + "." + crowdTable(table),
		}.Seqs("")
		slices.Sort(seqs)
		if err != nil || len(seqs) != want || len(slices.Compact(seqs)) != want {
			c.Errorf("table %d has the rows %v, want %d different ones: %v", table, seqs, want, err)
		}
	}
	return cost
}

func TestManyTables(t *testing.T) {
	for _, shape := range []string{"one topic", "a topic each"} {
		t.Run(shape, func(t *testing.T) {
			// The broker is the test's own, since it keeps a file open for each partition.
			s, err := stack, error(nil)
			options := kafka.Options{Properties: []string{"log.index.size.max.bytes=4096"}}
			s.Kafka, err = kafka.Start(t.TempDir(), options)
			must(t, err)
			t.Cleanup(s.Kafka.Stop)
			measure := func(tables, busy int) (cost crowdCost) {
				t.Run(fmt.Sprint(tables), func(t *testing.T) {
					cost = newCrowd(t, &s, tables, shape == "one topic").measure(&s, tables, busy)
				})
				return cost
			}
			few, many := measure(fewTables, fewTables), measure(manyTables, manyTables/10)
			if few.commit == 0 || many.commit == 0 {
				return // One of them failed, or was not run.
			}
			compare := func(many, few time.Duration) string {
				return fmt.Sprintf("%.1f ms against %.1f", 1e3*many.Seconds(), 1e3*few.Seconds())
			}
			what, ratio := fmt.Sprintf("%d tables, %s: ", manyTables, shape), float64(many.commit)/float64(few.commit)
			record(what+"CPU for a commit", fmt.Sprintf("%s: %.2f", compare(many.commit, few.commit), ratio),
				"at most 1.2", ratio <= 1.2)
			record(what+"CPU for an idle second", compare(many.idle, few.idle), "none", true)
		})
	}
}
