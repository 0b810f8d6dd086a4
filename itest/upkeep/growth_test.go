//go:build bench && linux

package upkeep

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/proc"
	"github.com/icefence/icefence/itest/internal/pyiceberg"
	"github.com/icefence/icefence/itest/internal/rig"
)

const (
	defaultTargetBytes = 512 << 20
	// window is how many commits are averaged: enough to hold several expiries and merges of manifests.
	window = 500
	scans  = 3
)

// sample is one commit. cpu is all that the coordinator had used by its end.
type sample struct{ took, cpu time.Duration }

// TestGrowth sends the next records as soon as the last are committed. The coordinator has a process of its own, so
// that its CPU time is that of commits and upkeep.
func TestGrowth(t *testing.T) {
	if *commits < 50 || *records < 1 {
		t.Fatal("give at least 50 commits, and a record for each")
	}
	// Files then reach their target after as many commits as at the full load.
	target := int64(defaultTargetBytes) * int64(*records) / fullRate
	settings := filepath.Join(t.TempDir(), "icefence.yaml")
	must(t, os.WriteFile(settings, fmt.Appendf(nil, `properties: {write.target-file-size-bytes: "%d"}`, target), 0o644))
	g := stack.NewGroup(t, rig.GroupOptions{
		Dir: t.TempDir(), Flags: []string{"--config", settings, "--interval", interval.String()},
	})
	if !*scan {
		// Nothing reads the topic again, and at the full load it would take 20 GB.
		_, err := stack.Kafka.Admin.AlterTopicConfigs(t.Context(),
			[]kadm.AlterConfig{{Name: "retention.bytes", Value: new("1000000000")}}, g.Topic)
		must(t, err)
	}
	coordinator, worker, clicks := g.Start("coordinator"), g.Start("worker"), newProducer(t, g.Topic)
	began := time.Now()
	samples := drive(t, g, clicks, coordinator)
	took := time.Since(began)
	g.Stop(worker, coordinator)

	say("Growth: %d commits of %d records on average at --interval %s, "+
		"%.1f a second, into an unpartitioned table of the embedded catalog, "+
		"with the default upkeep and a target file size of %.0f MB. "+
		"The targets are for %d commits of %d records, one a second.",
		len(samples), clicks.sent/int64(len(samples)), *interval,
		float64(len(samples))/took.Seconds(), float64(target)/1e6, fullCommits, fullRate)
	recordCommits(samples[:*commits])
	recordFiles(t, g)
	recordMetadata(t, g)
	must(t, g.Table.HoldsOnce(clicks.sent))
	g.Run("audit", "--limit", "1")
	if !*scan {
		return
	}

	dir, once := t.TempDir(), stack.NewProcesses(t)
	once.Run("run", "--once", "--config", settings, "--interval", "1h",
		"--round-size", "100GiB", "--limits-backlog", "100GiB",
		"--brokers", stack.Kafka.Addr, "--group", g.Name+"-once",
		"--topic", g.Topic, "--table", g.Table.Name, "--dir", dir)
	fresh := g.Table
	fresh.Catalog = pyiceberg.Embedded(dir)
	recordScans(t, g.Table, fresh, clicks.sent)
}

// drive returns a sample for each commit of rows: the time from its decision to the commit of its offsets.
func drive(t *testing.T, g *rig.Group, clicks *producer, coordinator *proc.Process) (samples []sample) {
	var since rig.Mark
	var frontier int64
	for len(samples) < *commits || frontier < clicks.sent {
		if frontier == clicks.sent {
			clicks.send(*records, 1)
			clicks.flush()
		}
		done := rig.Await(g.Control, since, "a commit", func(e *control.Committed) bool {
			return e.Frontier[g.Topic][0] > frontier
		})
		decisions := slices.DeleteFunc(rig.Events[*control.Committing](g.Control, since),
			func(seen rig.Seen[*control.Committing]) bool {
				return seen.Next > done.Next || len(seen.Event.Reports) == 0
			})
		usage, err := coordinator.Usage()
		must(t, err)
		if len(decisions) == 0 {
			t.Fatalf("nothing decided the offsets %v", done.Event.Frontier)
		}
		samples = append(samples, sample{done.At.Sub(decisions[len(decisions)-1].At), usage.CPU})
		since, frontier = done.Next, done.Event.Frontier[g.Topic][0]
		if len(samples)%1000 == 0 {
			t.Logf("%d commits, at %s", len(samples), time.Now().Format(time.TimeOnly))
		}
	}
	return samples
}

func recordCommits(samples []sample) {
	early, late := len(samples)/5, len(samples)
	size := min(window, early/2)
	mean := func(end int) (took, cpu float64) {
		for _, s := range samples[end-size : end] {
			took += s.took.Seconds()
		}
		return 1e3 * took / float64(size),
			1e3 * (samples[end-1].cpu - samples[end-size-1].cpu).Seconds() / float64(size)
	}
	tookEarly, cpuEarly := mean(early)
	tookLate, cpuLate := mean(late)
	record(fmt.Sprintf("Commit %d against commit %d", late, early),
		fmt.Sprintf("%.2f (%.0f against %.0f ms, means of %d)",
			tookLate/tookEarly, tookLate, tookEarly, size), "at most 1.2", tookLate <= 1.2*tookEarly)
	record("Its CPU time, upkeep included",
		fmt.Sprintf("%.0f ms (against %.0f)", cpuLate, cpuEarly), "under 250 ms", cpuLate < 250)
}

// recordMetadata ends the grace period, which the whole run falls within, to show that what it held is deleted.
func recordMetadata(t *testing.T, g *rig.Group) {
	table := g.Describe()
	measure := func() (megabytes float64) {
		entries, err := os.ReadDir(filepath.Join(strings.TrimPrefix(table.Location, "file:"), "metadata"))
		must(t, err)
		for _, entry := range entries {
			info, err := entry.Info()
			must(t, err)
			megabytes += float64(info.Size()) / 1e6
		}
		return megabytes
	}
	held := measure()
	g.Run("upkeep", "--upkeep-compact=false", "--upkeep-grace-period", "0s")
	left := measure()
	record("The metadata folder, after the grace period",
		fmt.Sprintf("%.1f MB (%d snapshots; %.1f MB during it)",
			left, len(table.Snapshots), held), "under 100 MB", left < 100)
}

func recordFiles(t *testing.T, g *rig.Group) {
	var ingested, rewritten int64
	files, _, err := g.Table.Files()
	must(t, err)
	record("Live data files", fmt.Sprint(len(files)), "under 100", len(files) < 100)

	for _, seen := range rig.Events[*control.Report](g.Control, 0) {
		for _, share := range seen.Event.Tables {
			ingested += share.Bytes
		}
	}
	for _, seen := range rig.Events[*control.Rewritten](g.Control, 0) {
		if seen.Event.Files != nil {
			rewritten += seen.Event.Files.Bytes
		}
	}
	record("Bytes rewritten per byte ingested", fmt.Sprintf("%.2f (%.0f MB for %.0f MB)",
		float64(rewritten)/float64(ingested), float64(rewritten)/1e6, float64(ingested)/1e6),
		"under 5", rewritten < 5*ingested)
}

// recordScans takes turns between the tables, after a scan of each that fills the caches.
func recordScans(t *testing.T, grown, fresh pyiceberg.Table, rows int64) {
	var seconds [2][]float64
	for range 1 + scans {
		for i, table := range []pyiceberg.Table{grown, fresh} {
			began := time.Now()
			read, err := table.ReadAll()
			must(t, err)
			if read != rows {
				t.Fatalf("a scan read %d rows of %d", read, rows)
			}
			seconds[i] = append(seconds[i], time.Since(began).Seconds())
		}
	}
	median := func(i int) float64 { return slices.Sorted(slices.Values(seconds[i][1:]))[scans/2] }
	record("Full scan in PyIceberg, against one load", fmt.Sprintf("%.2f (%.2f against %.2f s)",
		median(0)/median(1), median(0), median(1)), "at most 1.5", median(0) <= 1.5*median(1))
}
