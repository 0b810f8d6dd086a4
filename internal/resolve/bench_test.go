package resolve

import (
	"flag"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
)

var benchKeys = flag.Int64("keys", 1_000_000, "how many keys the benchmarks' table has")

const benchFileRows = 1_000_000

// events writes a data file of a table whose key is [idField]. Each key stays in one of eight partitions.
func (r *rig) events(count, firstOffset int64, keyOf func(i int64) int64) control.File {
	const groupRows, startSeconds = 250_000, 1_700_000_000
	var done int64
	return r.write(r.table().table.Schema, func(layout *column.Layout) *column.Buffer {
		if done == count {
			return nil
		}
		rows, origin := column.NewBuffer(layout), layout.Node(originID).Children
		for end := min(done+groupRows, count); done < end; done++ {
			key, offset := keyOf(done), firstOffset+done
			rows.AppendInt(layout.Node(idField.ID), 0, key)
			rows.AppendText(origin[0], 0, []byte("t"))
			rows.AppendInt(origin[1], 0, key%8)
			rows.AppendInt(origin[2], 0, offset)
			ms := offset / 100
			rows.AppendInstant(origin[3], 0, column.Instant{Seconds: startSeconds + ms/1e3, Nanos: ms % 1e3 * 1e6})
			rows.Commit()
		}
		return rows
	})
}

func newLoadedRig(b *testing.B) *rig {
	r := newRig(b, 3, control.Key{Fields: []int{idField.ID}}, idField)
	for first := int64(0); first < *benchKeys; first += benchFileRows {
		rows := min(benchFileRows, *benchKeys-first)
		r.add(tableName, r.events(rows, first, func(i int64) int64 { return first + i }))
	}
	return r
}

// cpu is the processor time of the whole process, so it includes merges and garbage collection.
func cpu(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// awaitMerges waits until the process is idle.
func awaitMerges(b *testing.B) {
	const look = 200 * time.Millisecond
	for last := time.Duration(0); cpu(b)-last > look/50; time.Sleep(look) {
		last = cpu(b)
	}
}

func BenchmarkRebuild(b *testing.B) {
	r := newLoadedRig(b)
	var used time.Duration
	for b.Loop() {
		start := cpu(b)
		r.resolve(r.task())
		used += cpu(b) - start
		b.StopTimer()
		r.restart()
		must(b, os.RemoveAll(r.options.IndexDir))
		b.StartTimer()
	}
	keys := float64(*benchKeys) * float64(b.N)
	b.ReportMetric(keys/b.Elapsed().Seconds(), "keys/s")
	b.ReportMetric(float64(used)/keys, "cpu-ns/key")
}

func BenchmarkTasksOf10000Updates(b *testing.B)   { benchmarkUpdates(b, 10_000) }
func BenchmarkTasksOf1000000Updates(b *testing.B) { benchmarkUpdates(b, 1_000_000) }

// benchmarkUpdates commits b.N tasks of random updates. Nothing is compacted, so the index keeps every dead row.
func benchmarkUpdates(b *testing.B, updates int64) {
	r, random := newLoadedRig(b), rand.New(rand.NewPCG(1, 1))
	files := make([]control.File, b.N)
	for i := range files {
		offset := *benchKeys + int64(i)*updates
		files[i] = r.events(updates, offset, func(int64) int64 { return random.Int64N(*benchKeys) })
	}
	r.resolve(r.task())
	awaitMerges(b)
	b.ReportAllocs()
	b.ResetTimer()
	start := cpu(b)
	for _, file := range files {
		if counts := r.apply(file).Counts; counts.Updated != updates {
			b.Fatalf("got %+v", counts)
		}
	}
	b.StopTimer()
	awaitMerges(b)
	b.ReportMetric(float64(cpu(b)-start)/float64(updates)/float64(b.N), "cpu-ns/update")
}
