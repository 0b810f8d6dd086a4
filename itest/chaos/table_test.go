//go:build chaos && linux

package chaos

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/fault"
	"github.com/icefence/icefence/itest/internal/proc"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

func misanswerCommit(reply fault.Reply) func(*cluster) {
	return func(c *cluster) { wait.For(c.t, "a commit", c.catalog.MisanswerCommit(reply).Sprung) }
}

func (c *cluster) holdTableCommit() { c.holdPastTakeover(c.catalog.HoldCommit, "409") }

func (c *cluster) fillDisk() {
	c.writeUnder(stack.Catalog.Warehouse)
	var writers []*proc.Process
	for _, m := range c.Workers {
		writers = append(writers, m.Process)
	}
	c.jitter()
	failed := watchLogs(c.Everyone(), c.disk.symptom())
	heal := c.disk.fill(writers)
	wait.For(c.t, "a write to fail", failed)
	time.Sleep(3 * time.Second)
	heal()
}

// compactAndExpire holds back one of the leader's commits meanwhile, and refuses its retries, since PyIceberg cannot
// win against a commit each second. That commit then arrives stale. After it, no snapshot of icefence's is left.
func (c *cluster) compactAndExpire() {
	c.writeUnder(stack.Catalog.Warehouse)
	trap := c.catalog.HoldCommit()
	defer trap.Release()
	wait.For(c.t, "a commit", trap.Sprung)
	c.catalog.SetDown(true)
	defer c.catalog.SetDown(false)
	var files int
	// A commit that had passed the proxy before it went down can still beat PyIceberg's.
	wait.For(c.t, "PyIceberg's compaction", func() (err error) {
		files, err = c.Table.Compact()
		return err
	})
	snapshots, err := c.Table.Expire()
	must(c.t, err)
	if files == 0 || snapshots == 0 {
		c.t.Fatalf("compacted %d files and expired %d snapshots, want some of each", files, snapshots)
	}
}

func (c *cluster) recreateTable() {
	// The rows are about to go, and with them any trace of what earlier faults did.
	c.count()
	c.Launch(c.Coordinators...)
	c.stopFlow = c.Flow(eventsPerSecond)
	c.awaitNewRecords()

	since := c.Control.Now()
	must(c.t, c.Table.Recreate())
	c.awaitProblem(since, "the table to stop, with the remedy", func(p control.Problem) bool {
		return p.Stop && strings.Contains(p.Message, "offsets replay")
	})
	c.Run("offsets", "replay", "--table", c.Table.Name, "--from", "earliest", "--yes")
}

func (c *cluster) awaitProblem(since rig.Mark, what string, match func(control.Problem) bool) {
	c.t.Helper()
	rig.Await(c.Control, since, what, func(e *control.Heartbeat) bool { return slices.ContainsFunc(e.Problems, match) })
}

// catalogOutage takes a sixth of the run: ten minutes of an hour.
func (c *cluster) catalogOutage() {
	length := max(*duration/6, 20*time.Second)
	since, logged := c.Control.Now(), watchLogs(c.Coordinators, fault.Injected)
	c.catalog.SetDown(true)
	early, late := c.peakMiB(length/2), c.peakMiB(length/2)
	wait.For(c.t, "the reason in the log", logged)
	c.awaitProblem(since, "the reason in the status", func(p control.Problem) bool {
		return strings.Contains(p.Message, fault.Injected)
	})

	c.catalog.SetDown(false)
	back := time.Now()
	c.AwaitFrontier()
	c.figures.outage = fmt.Sprintf("down %s: %d MiB in the first half, %d in the second; caught up in %.1f s",
		length, early, late, time.Since(back).Seconds())
	// The allowance is for the garbage collector's swings. Processes that an earlier fault restarted may still be
	// growing to their usual size, which they have reached by the next attempt.
	if late > early+early/4 {
		c.missTarget("memory grew while the catalog was %s", c.figures.outage)
	}
}

// peakMiB samples the memory of all six processes together.
func (c *cluster) peakMiB(length time.Duration) (peak int) {
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(time.Second) {
		sum := 0
		for _, m := range c.Everyone() {
			sum += residentMiB(c.t, m.Process)
		}
		peak = max(peak, sum)
	}
	return peak
}
