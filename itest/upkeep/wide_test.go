//go:build bench && linux

package upkeep

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/rig"
)

var (
	widePartitions = flag.Int64("wide.partitions", 1000, "partitions of the wide topic")
	wideCommits    = flag.Int("wide.commits", 1800, "commits to its table; the history is full after 1,500")
)

// TestWide gives every partition a record for each commit. The coordinator has a process of its own.
func TestWide(t *testing.T) {
	g := stack.NewGroup(t, rig.GroupOptions{
		Partitions: int32(*widePartitions), Dir: t.TempDir(), Flags: []string{"--interval", interval.String()},
	})
	coordinator, worker, clicks := g.Start("coordinator"), g.Start("worker"), newProducer(t, g.Topic)
	var since rig.Mark
	// used is the coordinator's CPU time after each commit of rows.
	var used []time.Duration
	for frontier := (control.Offsets{}); len(used) < *wideCommits || total(frontier) < clicks.sent; {
		if total(frontier) == clicks.sent {
			clicks.send(int(*widePartitions), *widePartitions)
			clicks.flush()
		}
		before := total(frontier)
		since = rig.Await(g.Control, since, "a commit", func(e *control.Committed) bool {
			maps.Copy(frontier, e.Frontier[g.Topic])
			return total(frontier) > before
		}).Next
		usage, err := coordinator.Usage()
		must(t, err)
		used = append(used, usage.CPU)
	}
	usage, err := coordinator.Usage()
	must(t, err)
	g.Stop(worker, coordinator)
	must(t, g.Table.HoldsOnce(clicks.sent))
	began := time.Now()
	g.Run("audit", "--limit", "1")
	audited := time.Since(began)

	_, metadata, err := g.Table.Files()
	must(t, err)
	file, err := os.Stat(strings.TrimPrefix(metadata[0], "file:"))
	must(t, err)
	snapshots, last := int64(len(g.Describe().Snapshots)), min(300, len(used)-1)
	cpu := (used[len(used)-1] - used[len(used)-1-last]) / time.Duration(last)
	say("Wide: %d commits from %d busy partitions into the embedded catalog. `audit` then took %.1f s.",
		len(used), *widePartitions, audited.Seconds())
	record("Metadata for each snapshot", fmt.Sprintf("%d B (%.1f MB for %d)",
		file.Size()/snapshots, float64(file.Size())/1e6, snapshots), "under 2 KB", file.Size() < 2000*snapshots)
	record("The coordinator's CPU for each commit", fmt.Sprintf("%d ms (mean of the last %d)",
		cpu.Milliseconds(), last), "under 250 ms", cpu < 250*time.Millisecond)
	record("Its peak memory", fmt.Sprintf("%d MiB", usage.Peak>>20), "under 300 MiB", usage.Peak < 300<<20)
}

func total(offsets control.Offsets) (sum int64) {
	for _, offset := range offsets {
		sum += offset
	}
	return sum
}
