//go:build bench && linux

package bench

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/latency"
	"github.com/icefence/icefence/itest/internal/rig"
)

var (
	formatVersion = flag.Int("keyed.version", 2, "the format version of icefence's keyed tables")
	withFlink     = flag.Bool("keyed.flink", true, "also measure Flink's upsert, and query its table")
	profileDir    = flag.String("keyed.profile", "", "an absolute path of a folder for CPU profiles, taken with perf")

	clickKeys    = flag.Int64("keyed.keys", 1_000_000, "cpu and query: keys")
	clickRecords = flag.Int64("keyed.records", 10_000_000, "cpu and query: records")
	queryLimit   = flag.Duration("keyed.query-limit", time.Minute, "query: the time that DuckDB has for Flink's table")
	latencyKeys  = flag.Int64("keyed.latency-keys", 10_000_000, "latency, and rebuild without scaling: keys")
	updateRate   = flag.Int64("keyed.rate", 10_000, "latency: updates a second, in hundreds")
	latencyTime  = flag.Duration("keyed.duration", 5*time.Minute, "latency: how long updates are sent")
	fewKeys      = flag.Int64("keyed.few-keys", 5_000_000, "scaling: keys of the smaller table")
	manyKeys     = flag.Int64("keyed.many-keys", 50_000_000, "scaling: keys of the larger table")
	turnover     = flag.Float64("keyed.turnover", 0.6, "scaling: updates for each key; compaction needs over 0.5")
	batchUpdates = flag.Int64("keyed.batch", 500_000, "scaling: updates that are sent after each commit")
)

func shrinkKeyed() {
	*withFlink, *clickKeys, *clickRecords = false, 400, 2000
	*latencyKeys, *updateRate, *latencyTime = 800, 1000, time.Second/2
	*fewKeys, *manyKeys, *batchUpdates = 400, 1600, 1000
}

// keyedBench holds the tables that several measurements use. Whichever needs a table first loads it.
type keyedBench struct {
	// owner outlasts the measurements.
	owner   *testing.T
	clicks  *clickLoad
	narrow  *keyedTable
	targets []target
}

// TestKeyed fails if a table is wrong, and never because a figure misses its target.
func TestKeyed(t *testing.T) {
	for _, keys := range []int64{*clickKeys, *latencyKeys, *fewKeys, *manyKeys} {
		if keys < 1 || keys%topicPartitions != 0 {
			t.Fatalf("%d keys: give a positive multiple of %d, the number of partitions", keys, topicPartitions)
		}
	}
	if min(*clickRecords, *batchUpdates, int64(*repeats), *updateRate/100) < 1 ||
		*turnover <= 0 || *latencyTime < latency.Tick {
		t.Fatal("every size must be positive, with a rate of at least 100 and a duration of at least 10ms")
	}
	if *smoke {
		t.Parallel()
	}
	t.Logf("format version %d, on %s", *formatVersion, describeMachine(t))
	b := &keyedBench{owner: t}
	t.Run("cpu", b.cpu)
	t.Run("query", b.query)
	t.Run("latency", b.latency)
	t.Run("scaling", b.scaling)
	t.Run("rebuild", b.rebuild)
	fmt.Println(verdicts(b.targets))
}

// judge prints the verdicts at once, and keeps them for the end.
func (b *keyedBench) judge(targets ...target) {
	fmt.Print(verdicts(targets))
	b.targets = append(b.targets, targets...)
}

func withinMemory(what string, used cost) target {
	return target{"Peak memory, " + what, peakMiB.of(used.sample, topic{}), under(float64(*memoryMiB+128), " MiB")}
}

// clickLoad is the usual events, loaded by key.
type clickLoad struct {
	*keyedTable
	cost cost
	// flink is the zero result, and upserts the zero table, until Flink has loaded the same topic.
	flink   result
	upserts table
}

func (b *keyedBench) loadClicks(t *testing.T) *clickLoad {
	if b.clicks != nil {
		return b.clicks
	}
	k := newKeyedTable(b.owner, keyedClicks)
	k.latest = slices.Repeat([]int64{absent}, int(*clickKeys))
	updates := k.producer(t, time.Minute)
	k.update(updates, *clickRecords)
	k.source.bytes += updates.flush()

	settle()
	run := k.start(t, "--interval", interval.String())
	end := run.measure("cpu")
	run.awaitFrontier()
	run.awaitCompaction()
	load := &clickLoad{keyedTable: k, cost: end(*clickRecords)}
	k.check(t)
	k.compareFirst(t, keyColumn, *clickKeys, k.liveRow, kafkaColumn)

	if *withFlink {
		properties := map[string]string{"write.upsert.enabled": "true"}
		maps.Copy(properties, tunedParquet)
		load.upserts = createTable(b.owner, keyedClicks.columns, properties)
		load.flink = measurePeer(t, startFlink, k.source, load.upserts)
	}
	b.clicks = load
	return load
}

func (b *keyedBench) cpu(t *testing.T) {
	load := b.loadClicks(t)
	t.Logf("icefence, %s keys: %s", whole(*clickKeys), load.cost)
	if *withFlink {
		t.Logf("Flink (cold: %t): %s", load.flink.cold, load.flink)
	}
	flink := results{"flink": load.flink}.best(cpuPerRecord, "flink")
	b.judge(target{"CPU per record, against Flink's upsert", load.cost.perUpdate() / flink, atMost(0.5, "1/2")},
		withinMemory("the usual events", load.cost))
}

const (
	aggregate = `SELECT event_type, count(*), sum(quantity), sum(price::DECIMAL(9, 2)), max(ts)::VARCHAR
		FROM events GROUP BY ALL ORDER BY ALL`
	everyValue = `SELECT count(*), sum(hash(r)) FROM (SELECT * EXCLUDE (_kafka) FROM events) r`
)

func (b *keyedBench) query(t *testing.T) {
	load := b.loadClicks(t)
	plain := load.writeLiveRows(t).current(t)
	straight, compacted := load.lastLoaded(t), load.current(t)
	if got, want := compacted.ask(t, everyValue), plain.ask(t, everyValue); !slices.Equal(got, want) {
		t.Fatalf("%s has the count and hash %q, want %q", load.name(), got, want)
	}
	want := plain.ask(t, aggregate)
	median := func(what string, s snapshot, limit time.Duration) float64 {
		var measured result
		for _, answer := range s.askRepeatedly(t, aggregate, *repeats, limit) {
			if !slices.Equal(answer.Rows, want) {
				t.Fatalf("%s: got %q, want %q", what, answer.Rows, want)
			}
			measured.samples = append(measured.samples, sample{wall: time.Duration(answer.Seconds * 1e9)})
		}
		took := measured.figure(seconds)
		if math.IsNaN(took.median) {
			t.Logf("%s (%s): no answer within %s", what, s, limit)
		} else {
			t.Logf("%s (%s): %.3f s (%.3f to %.3f)", what, s, took.median, took.least, took.most)
		}
		return took.median
	}
	settle()
	base := median("written in one go", plain, duckDBLimit)
	b.judge(target{
		"DuckDB's aggregate straight after the load, against one write",
		median("straight after the load", straight, duckDBLimit) / base, atMost(2, "2"),
	}, target{
		"The same, after the compaction that followed",
		median("after the compaction that followed", compacted, duckDBLimit) / base, atMost(2, "2"),
	})
	if *withFlink {
		median("Flink's upserts", load.upserts.current(t), *queryLimit)
	}
}

// narrowTable returns the table of narrow rows, grown to a number of keys. If it has more, a new one takes its place.
func (b *keyedBench) narrowTable(t *testing.T, keys int64) *keyedTable {
	if b.narrow == nil || b.narrow.keys() > keys {
		b.narrow = newKeyedTable(b.owner, narrowRows)
	}
	b.narrow.grow(t, keys)
	return b.narrow
}

func (b *keyedBench) latency(t *testing.T) {
	k := b.narrowTable(t, *latencyKeys)
	updates := k.producer(t, latency.Tick/2)
	run := k.startWarm(t, updates, "--interval", "1s")
	load := latency.Load{
		Topic: k.source.name, Partitions: topicPartitions, First: k.source.records,
		Batch: *updateRate / int64(time.Second/latency.Tick), Batches: int(*latencyTime / latency.Tick),
	}
	end := run.measure("latency")
	load.Run(func(int) { k.update(updates, load.Batch) })
	updates.flush()
	run.awaitFrontier()
	used := end(k.source.records - load.First)
	k.check(t)

	measured, err := load.Measure(k.control)
	must(t, err)
	t.Logf("%s keys, %s updates a second: %s\np99 %s\nwhile compacting %s",
		whole(k.keys()), whole(*updateRate), used, measured.All, measured.Compacting)
	b.judge(target{"Produce to readable, p99", measured.All.Percentile(99).Seconds(), under(3, " s")})
}

func (b *keyedBench) scaling(t *testing.T) {
	smaller := newKeyedTable(t, narrowRows)
	smaller.grow(t, *fewKeys)
	few := updateInBatches(t, smaller, "scaling-few")
	many := updateInBatches(t, b.narrowTable(t, *manyKeys), "scaling-many")
	b.judge(target{
		fmt.Sprintf("CPU per update with %s keys, against %s", whole(*manyKeys), whole(*fewKeys)),
		many.perUpdate() / few.perUpdate(), atMost(1.5, "1.5"),
	}, withinMemory(whole(*manyKeys)+" keys", many))
}

// updateInBatches sends each batch once the last is committed, so that commits are as large in any table.
func updateInBatches(t *testing.T, k *keyedTable, name string) cost {
	updates := k.producer(t, time.Minute)
	run := k.startWarm(t, updates, "--interval", "1s")
	end := run.measure(name)
	total := int64(math.Ceil(*turnover * float64(k.keys())))
	for left := total; left > 0; left -= *batchUpdates {
		k.update(updates, min(left, *batchUpdates))
		updates.flush()
		run.awaitFrontier()
	}
	run.awaitCompaction()
	used := end(total)
	k.check(t)
	t.Logf("%s keys: %s", whole(k.keys()), used)
	return used
}

// rebuild times the first task of a process that has no index, from its announcement to its answer.
func (b *keyedBench) rebuild(t *testing.T) {
	k := b.narrow
	if k == nil {
		k = b.narrowTable(t, *latencyKeys)
	}
	must(t, os.RemoveAll(k.indexDir))
	indexed := k.current(t)
	updates := k.producer(t, time.Minute)
	k.update(updates, topicPartitions)
	updates.flush()

	settle()
	run := k.start(t, "--interval", "1s", "--upkeep-compact=false")
	end := run.measure("rebuild")
	run.awaitFrontier()
	asked := rig.Await[*control.Resolve](k.control, run.since, "a task", nil)
	answered := rig.Await(k.control, run.since, "its answer", func(e *control.Resolved) bool {
		return e.Resolution != nil
	})
	used := end(topicPartitions)
	k.check(t)

	took := answered.At.Sub(asked.At).Seconds()
	t.Logf("%s keys (%s) in %.2f s, with %.2f s of CPU", whole(k.keys()), indexed, took, used.cpu.Seconds())
	b.judge(target{"Rebuilding the index, million keys a second", float64(k.keys()) / 1e6 / took, atLeast(2, "2")},
		withinMemory("rebuilding", used))
}
