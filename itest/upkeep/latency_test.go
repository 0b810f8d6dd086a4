//go:build bench && linux

package upkeep

import (
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/latency"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

const (
	latencyPartitions = 4
	batchRecords      = int(fullRate * latency.Tick / time.Second)
)

func TestLatency(t *testing.T) {
	g := stack.NewGroup(t, rig.GroupOptions{
		Partitions: latencyPartitions, Dir: t.TempDir(), Flags: []string{"--interval", fullInterval.String()},
	})
	sink, clicks := g.Start("run"), newProducer(t, g.Topic)
	// The first batch creates the table, and is not measured.
	clicks.send(batchRecords, latencyPartitions)
	clicks.flush()
	g.AwaitFrontier()

	load := latency.Load{
		Topic: g.Topic, Partitions: latencyPartitions,
		First: clicks.sent, Batch: int64(batchRecords), Batches: int(*duration / latency.Tick),
	}
	awaitMerge := func(time.Duration) error { return nil }
	load.Run(func(batch int) {
		clicks.send(batchRecords, latencyPartitions)
		if batch == load.Batches*3/4 {
			awaitMerge = g.Start("upkeep").Wait
		}
	})
	clicks.flush()
	must(t, awaitMerge(4*wait.Timeout))
	g.AwaitFrontier()
	// Frontiers reach the test shortly after the broker has them.
	rig.AwaitCount[*control.Heartbeat](g.Control, 1, "a heartbeat")
	g.Stop(sink)
	must(t, g.Table.HoldsOnce(clicks.sent))

	measured, err := load.Measure(g.Control)
	must(t, err)
	if len(measured.Compacting) == 0 {
		t.Fatal("no record waited while a rewrite ran")
	}
	say("Latency: %d records a second for %s at --interval %s, through one `run` into the embedded catalog. "+
		"`icefence upkeep` merged all files "+
		"after three quarters. There were %d rewrites, the largest of %.0f MB.",
		fullRate, *duration, fullInterval, measured.Rewrites, float64(measured.LargestBytes)/1e6)
	recordLatency("Produce to readable, p99", measured.All)
	recordLatency("The same, while compacting", measured.Compacting)
}

func recordLatency(what string, samples latency.Samples) {
	record(what, samples.String(), "under 2 s", samples.Percentile(99) < 2*time.Second)
}
