//go:build itest

package itest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/fault"
	"github.com/icefence/icefence/itest/internal/loopback"
	"github.com/icefence/icefence/itest/internal/proc"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

// That many partitions make the new release detach a snapshot's offsets, once it may.
const upgradePartitions = 24

const upgradeArchivePartitions = 4

// One topic feeds a table and its dead letters, and another an archive. Compaction is on by default.
const upgradeSettings = `
interval: 500ms
pipelines:
  table: {topic: %[1]s, table: %[2]s}
  archive: {topic: %[3]s, archive: {url: %[4]q, deadline: 500ms, encoding: values}}
`

func TestRollingUpgradeFromThePreviousRelease(t *testing.T) {
	t.Parallel()
	var orders sync.WaitGroup
	// Both orders mostly wait, so they share one of the -parallel slots.
	orders.Go(func() {
		t.Run("coordinators first", func(t *testing.T) {
			u := startPreviousRelease(t)
			u.run(u.coordinators, u.workers, u.auditWithThePreviousRelease)
		})
	})
	orders.Go(func() {
		t.Run("workers first", func(t *testing.T) {
			u := startPreviousRelease(t)
			u.run(u.workers, u.coordinators, func() {})
		})
	})
	orders.Wait()
}

// upgrade is a group of three raft replicas and two workers.
type upgrade struct {
	*rig.Group
	t                     *testing.T
	catalog               *fault.Catalog
	archive               bucketArchive
	producer              *kgo.Client
	coordinators, workers []*instance
	// malformed lists the records that must become dead letters.
	malformed []*kgo.Record
}

// instance is a command line, and the process that now runs it.
type instance struct {
	*proc.Process
	args []string
}

func startPreviousRelease(t *testing.T) *upgrade {
	g, folder := stack.NewGroup(t, rig.GroupOptions{Partitions: upgradePartitions}), t.TempDir()
	archived := *g
	archived.Feed = stack.NewFeed(t, g.Name+"-archived", upgradeArchivePartitions)
	u := &upgrade{
		Group: g, t: t, catalog: fault.NewCatalog(t, stack.Catalog.URL), producer: stack.Kafka.Client(t),
		archive: bucketArchive{Group: &archived, t: t, url: folder, bucket: openBucket(t, folder, "")},
	}
	settings := filepath.Join(t.TempDir(), "icefence.yaml")
	text := fmt.Appendf(nil, upgradeSettings, g.Topic, g.Table.Name, archived.Topic, folder)
	must(t, os.WriteFile(settings, text, 0o600))
	g.Flags = flags("--brokers", stack.Kafka.Addr, "--group", g.Name, "--catalog", u.catalog.URL, "--config", settings)

	start := func(args ...string) *instance { return &instance{g.StartPrevious(args...), args} }
	peers := []string{loopback.Addr(), loopback.Addr(), loopback.Addr()}
	for _, peer := range peers {
		u.coordinators = append(u.coordinators, start("coordinator",
			"--raft-listen", peer, "--raft-peers", strings.Join(peers, ","), "--raft-dir", t.TempDir()))
	}
	u.workers = []*instance{start("worker"), start("worker")}
	return u
}

// run replaces one role and then the other, under load. It calls halfway in between.
func (u *upgrade) run(first, second []*instance, halfway func()) {
	stopFlow, stopArchiveFlow := u.Flow(200), u.archive.Flow(100)
	u.awaitProgress()
	for i, role := range [][]*instance{first, second} {
		for _, old := range role {
			u.Stop(old.Process)
			old.Process = u.Start(old.args...)
			u.awaitProgress()
		}
		// After the first role, one release plans and commits a compaction, and the other rewrites the files.
		u.awaitCompaction()
		if i == 0 {
			halfway()
		}
	}
	u.awaitDetached()
	stopFlow()
	stopArchiveFlow()
	u.AwaitFrontier()
	u.archive.AwaitFrontier()
	for _, running := range slices.Concat(u.workers, u.coordinators) {
		u.Stop(running.Process)
	}
	// A replica that was left out of the upgrade can still commit.
	u.Send(upgradePartitions)
	must(u.t, u.StartPrevious("run", "--once").Wait(wait.Timeout))

	u.AssertIn(u.Table)
	assertDeadLetters(u.t, u.Group, u.malformed)
	u.archive.assertEqualsTopic() // It also runs the audit, of the tables too.
	u.AssertNoLag()
	u.archive.AssertNoLag()
	u.AssertNoRewind()
	u.Run("verify")
}

// auditWithThePreviousRelease fails if any snapshot of the table needs the new release.
func (u *upgrade) auditWithThePreviousRelease() {
	u.t.Helper()
	must(u.t, u.StartPrevious("audit", "--table", u.Table.Name).Wait(wait.Timeout))
}

// awaitDetached waits for a commit of most partitions, since smaller ones and compactions detach nothing.
func (u *upgrade) awaitDetached() {
	u.t.Helper()
	wait.For(u.t, "a snapshot with detached entries", func() error {
		requires := u.Describe().Summary["icefence.requires"]
		return unless(strings.Contains(requires, "detached"), "the last one requires %s", requires)
	})
}

// awaitProgress waits until both workers report, and every partition of both topics commits new records.
func (u *upgrade) awaitProgress() {
	u.t.Helper()
	since := u.Control.Now()
	for _, worker := range u.workers {
		rig.Await(u.Control, since, "a report of "+worker.Name, func(r *control.Report) bool {
			return rig.IsNamed(worker.Process, r.Worker) && len(r.Tables) > 0
		})
	}
	for partition := range int32(upgradePartitions) {
		record := &kgo.Record{Topic: u.Topic, Partition: partition, Value: []byte("{malformed")}
		must(u.t, u.producer.ProduceSync(u.t.Context(), record).FirstErr())
		u.malformed = append(u.malformed, record)
	}
	u.archive.Send(upgradeArchivePartitions)
	u.AwaitFrontier()
	u.archive.AwaitFrontier()
	for _, running := range slices.Concat(u.workers, u.coordinators) {
		if !running.Running() {
			u.t.Fatalf("%s ended on its own\n%s", running.Name, running.Tail())
		}
	}
}

// awaitCompaction waits until the catalog has applied a compaction that was planned from now on.
func (u *upgrade) awaitCompaction() {
	u.t.Helper()
	planned := rig.Await[*control.Rewrite](u.Control, u.Control.Now(), "a rewrite task", nil)
	before := u.catalog.Rewrites.Load()
	rig.Await(u.Control, planned.Next, "rewritten files", func(e *control.Rewritten) bool { return e.Files != nil })
	wait.For(u.t, "a compaction", func() error {
		return unless(u.catalog.Rewrites.Load() > before, "the catalog has applied none")
	})
}
