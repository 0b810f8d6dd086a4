package resolve

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/metrics"
	"syscall"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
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

// watchHeap reports, at the end, by how much the live heap grew at most.
func watchHeap(b *testing.B) {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	live := func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	runtime.GC()
	start, ended := live(), make(chan struct{})
	go func() {
		defer close(ended)
		peak := start
		for ; b.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
			peak = max(peak, live())
		}
		b.ReportMetric(float64(peak-start)/(1<<20), "live-MiB")
	}()
	b.Cleanup(func() { <-ended })
}

func BenchmarkRebuild(b *testing.B) {
	r := newLoadedRig(b)
	watchHeap(b)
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

// BenchmarkUpdates commits tasks of random updates to one table.
// Nothing is compacted, so the index keeps every dead row.
func BenchmarkUpdates(b *testing.B) {
	r, random, offset := newLoadedRig(b), rand.New(rand.NewPCG(1, 1)), *benchKeys
	r.resolve(r.task())
	for _, size := range []struct{ tasks, updates int64 }{{30, 10_000}, {4, 1_000_000}} {
		b.Run(fmt.Sprint(size.updates), func(b *testing.B) {
			files := make([]control.File, size.tasks*int64(b.N))
			for i := range files {
				files[i] = r.events(size.updates, offset, func(int64) int64 { return random.Int64N(*benchKeys) })
				offset += size.updates
			}
			awaitMerges(b)
			watchHeap(b)
			b.ResetTimer()
			start := cpu(b)
			for _, file := range files {
				if counts := r.apply(file).Counts; counts.Updated != size.updates {
					b.Fatalf("got %+v", counts)
				}
			}
			b.StopTimer()
			awaitMerges(b)
			b.ReportMetric(float64(cpu(b)-start)/float64(size.updates)/float64(len(files)), "cpu-ns/update")
			b.ReportMetric(float64(b.Elapsed().Milliseconds())/float64(len(files)), "ms/task")
		})
	}
}

// BenchmarkBackfill loads ten records for each key in three tasks.
// A compaction follows each task, and the index must read its output.
func BenchmarkBackfill(b *testing.B) {
	const tasks = 3
	r, random := newRig(b, 3, control.Key{Fields: []int{idField.ID}}, idField), rand.New(rand.NewPCG(1, 1))
	records := 10 * *benchKeys / tasks
	var reported, compacted []control.File
	for i := range tasks * int64(b.N) {
		anyKey := func(int64) int64 { return random.Int64N(*benchKeys) }
		reported = append(reported, r.events(records, i*records, anyKey))
		compacted = append(compacted, r.events(*benchKeys, i*records, func(key int64) int64 { return key }))
	}
	watchHeap(b)
	b.ResetTimer()
	start := cpu(b)
	for i, file := range reported {
		r.apply(file)
		r.change(tableName, func(v *version) { v.files = []dest.DataFile{{File: compacted[i]}} })
	}
	b.StopTimer()
	awaitMerges(b)
	b.ReportMetric(float64(cpu(b)-start)/float64(records)/float64(len(reported)), "cpu-ns/record")
}
