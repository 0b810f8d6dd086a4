//go:build chaos && linux

package chaos

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

// pastEveryTimeout outlasts a worker's session, a leader's silence and an open transaction.
const pastEveryTimeout = 15 * time.Second

// jitter moves a fault to a random point of the commit cycle. Without it, each would come just after a commit.
func (c *cluster) jitter() { time.Sleep(time.Duration(c.random.Int64N(int64(time.Second)))) }

func (c *cluster) killLeader() { c.replaceLeader(c.figures.leaderKilled, (*rig.Member).Kill) }

func (c *cluster) stopLeader() {
	c.replaceLeader(c.figures.leaderStopped, func(m *rig.Member) { c.Stop(m.Process) })
}

func (c *cluster) replaceLeader(figure *timing, end func(*rig.Member)) {
	leader, epoch := c.leader()
	c.jitter()
	since, ended, slowdown := c.Control.Now(), time.Now(), c.measureSlowdown()
	end(leader)
	committed := c.awaitSuccessor(since, epoch)
	c.record(figure, committed.At.Sub(ended), slowdown())
	c.Launch(leader)
}

func (c *cluster) killFollower() {
	leader, _ := c.leader()
	follower := c.pick(c.followersOf(leader))
	follower.Kill()
	c.AwaitFrontier()
	c.Launch(follower)
}

func (c *cluster) killWorker() {
	worker := c.pick(c.Workers)
	c.jitter()
	worker.Kill()
	killed, slowdown := time.Now(), c.measureSlowdown()
	c.awaitNewRecords()
	c.record(c.figures.workerKilled, time.Since(killed), slowdown())
	c.Launch(worker)
}

// awaitNewRecords waits until every partition has committed a record that it does not hold yet.
func (c *cluster) awaitNewRecords() {
	c.t.Helper()
	beyond := stack.Kafka.Ends(c.t, c.Topic)
	for partition := range beyond {
		beyond[partition]++
	}
	wait.For(c.t, "new records to land", func() error {
		return stack.Kafka.Reached(c.t.Context(), c.Name, c.Topic, beyond)
	})
}

func (c *cluster) killEverything() {
	c.jitter()
	for _, m := range c.Everyone() {
		m.Kill()
	}
	for _, m := range c.Coordinators {
		must(c.t, os.RemoveAll(m.RaftDir))
	}
	c.Launch(c.Everyone()...)
	c.awaitNewRecords()
}

func (c *cluster) freezeLeader() {
	leader, epoch := c.leader()
	c.jitter()
	since := c.Control.Now()
	freeze(leader, func() { c.awaitSuccessor(since, epoch) })
}

func (c *cluster) freezeWorker() {
	c.jitter()
	freeze(c.pick(c.Workers), c.awaitNewRecords)
}

func freeze(m *rig.Member, awaitReplacement func()) {
	m.Signal(syscall.SIGSTOP)
	thaw := time.After(pastEveryTimeout)
	awaitReplacement()
	<-thaw
	m.Signal(syscall.SIGCONT)
}

// cutRaft leaves the leader alive, and in reach of Kafka and the catalog, but unable to reach its followers.
// Half the time they cannot reach it either, so that no election can succeed.
func (c *cluster) cutRaft() {
	leader, epoch := c.leader()
	unreachable := c.followersOf(leader)
	if c.random.IntN(2) == 0 {
		unreachable = c.Coordinators
	}
	var hosts []string
	for _, m := range unreachable {
		host, _, _ := net.SplitHostPort(m.RaftAddr)
		hosts = append(hosts, host)
	}
	c.jitter()
	since := c.Control.Now()
	heal := cutOff(c.t, hosts...)
	time.Sleep(5 * time.Second)
	heal()
	c.awaitSuccessor(since, epoch)
}

// rollWorkers restarts the workers in turn, which must not have any record read twice.
// A starved worker may time out as it hands over. That wastes work but is safe, so it counts as a missed target.
func (c *cluster) rollWorkers() {
	twice, wasted := c.rollOnce()
	c.figures.rolls++
	c.figures.readTwice += twice
	c.figures.wastedFiles += wasted
	if twice > 0 || wasted > 0 {
		c.missTarget("a rolling restart reported %d records twice, and left %d files unreported", twice, wasted)
	}
}

// rollOnce looks for records read twice in the two places where they would
// show: in reports that overlap, and in files that were written but never reported.
func (c *cluster) rollOnce() (twice int64, wasted int) {
	c.writeUnder(stack.Catalog.Warehouse)
	c.awaitNewRecords()
	since, began := c.Control.Now(), time.Now()
	for _, worker := range c.Workers {
		c.jitter()
		c.Stop(worker.Process)
		c.Launch(worker)
		c.settle()
	}
	unreported := c.dataFilesSince(began)
	c.awaitNewRecords()

	reach := map[int32]int64{}
	for _, seen := range rig.Events[*control.Report](c.Control, since) {
		for _, r := range seen.Event.Ranges {
			twice += max(min(reach[r.Partition], r.To)-r.From, 0)
			reach[r.Partition] = max(reach[r.Partition], r.To)
		}
	}
	// A file may belong to a rewrite that is still running.
	_ = wait.Poll(pastEveryTimeout, func() error {
		c.deleteReported(unreported)
		if len(unreported) > 0 {
			return errors.New("some files are unreported")
		}
		return nil
	})
	return twice, len(unreported)
}

func (c *cluster) deleteReported(names map[string]bool) {
	var reported []control.TableFiles
	for _, seen := range rig.Events[*control.Report](c.Control, 0) {
		reported = append(reported, seen.Event.Tables...)
	}
	for _, seen := range rig.Events[*control.Rewritten](c.Control, 0) {
		if files := seen.Event.Files; files != nil {
			reported = append(reported, *files)
		}
	}
	for _, table := range reported {
		for _, file := range table.Files {
			delete(names, filepath.Base(file.Path))
		}
	}
}

func (c *cluster) dataFilesSince(when time.Time) map[string]bool {
	names := map[string]bool{}
	dir := strings.TrimPrefix(c.dataPath, "file:")
	must(c.t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(entry.Name()) != ".parquet" {
			return err
		}
		if info, err := entry.Info(); err == nil && info.ModTime().After(when) {
			names[entry.Name()] = true
		}
		return nil
	}))
	if len(names) == 0 {
		c.t.Fatalf("%s has no new data file", dir)
	}
	return names
}
