//go:build chaos && linux

package chaos

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

func (c *cluster) holdRewrite() { c.holdPastTakeover(c.catalog.HoldRewrite, "409") }

func (c *cluster) misanswerRewrite() {
	wait.For(c.t, "a rewrite", c.catalog.MisanswerRewrite(http.StatusInternalServerError).Sprung)
}

// killLeaderInRewrite lets the dead leader's rewrite race its successor. The command that asked for it
// must still succeed.
func (c *cluster) killLeaderInRewrite() {
	c.leader()
	since, trap := c.Control.Now(), c.catalog.HoldRewrite()
	defer trap.Release()
	command := c.Start("upkeep")
	wait.For(c.t, "a rewrite", trap.Sprung)
	leader, epoch := c.latestLeader()
	leader.Kill()
	rig.Await(c.Control, since, "a successor", func(e *control.Elected) bool { return e.Epoch > epoch })
	trap.Release()
	c.Launch(leader)
	if err := command.Wait(wait.Timeout); err != nil {
		c.t.Fatalf("%v\n%s", err, command.Tail())
	}
}

// freezeWorkerInRewrite freezes a worker halfway through a task, and wakes it after another has merged
// the task's inputs.
func (c *cluster) freezeWorkerInRewrite() {
	c.writeUnder(bucket) // There a task takes long enough to be caught, though not every time.
	var worker *rig.Member
	wait.Within(c.t, 4*wait.Timeout, "a worker to be caught with a task", func() error {
		given := rig.Await(c.Control, c.Control.Now(), "a task", func(e *control.Rewrite) bool {
			return c.Named(e.Worker) != nil
		})
		worker = c.Named(given.Event.Worker)
		worker.Signal(syscall.SIGSTOP)
		rig.AwaitCount[*control.Heartbeat](c.Control, 1, "what the worker had sent")
		results := rig.Events[*control.Rewritten](c.Control, given.Next)
		if slices.ContainsFunc(results, func(seen rig.Seen[*control.Rewritten]) bool {
			return seen.Event.Task == given.Event.Task.ID
		}) {
			worker.Signal(syscall.SIGCONT)
			return errors.New("each had finished")
		}
		return nil
	})
	freeze(worker, func() {
		c.awaitNewRecords()
		c.Run("upkeep") // It returns once the leader has given the task up, and has had every small file merged.
	})
}

var orphansInLog = regexp.MustCompile(`"files":(\d+).*"removed orphan files"`)

// assertUpkeep shows that upkeep was at work among the faults, that expired files go in the end,
// and that a sweep still takes the group's orphans and no other file.
func (c *cluster) assertUpkeep() {
	orphans := 0
	for _, p := range c.Launched {
		for _, found := range orphansInLog.FindAllStringSubmatch(p.Stderr.String(), -1) {
			count, _ := strconv.Atoi(found[1])
			orphans += count
		}
	}
	table := c.Describe()
	plant := func(group string) string {
		name := filename.OwnerOf(group, table.UUID).New(time.Now().Add(-time.Hour).UnixMilli()) + "-m0.avro"
		path := filepath.Join(strings.TrimPrefix(table.Location, "file:"), "metadata", name)
		must(c.t, os.WriteFile(path, nil, 0o644))
		return path
	}
	foreign, own := plant("another-group"), plant(c.Name)
	// The files of an expired snapshot are deleted before its record is.
	var records []string
	wait.For(c.t, "an expiry in its grace period", func() (err error) {
		records, err = filepath.Glob(filepath.Join(filepath.Dir(own), filename.ExpiryPrefix(table.UUID)+"*.json"))
		if err == nil && len(records) == 0 {
			return errors.New("there is no record of one")
		}
		return err
	})
	wait.For(c.t, "the end of the grace period", func() error {
		for _, record := range records {
			if _, err := os.Stat(record); !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s is still there", record)
			}
		}
		return nil
	})
	wait.For(c.t, "a sweep, a rewrite and an expiry", func() error {
		c.figures.upkeep = fmt.Sprintf("%d rewrites, %d expiries, %d orphans of faults removed",
			c.catalog.Rewrites.Load(), c.catalog.Expiries.Load(), orphans)
		if _, err := os.Stat(own); !errors.Is(err, fs.ErrNotExist) {
			return errors.New("the orphan is still there")
		}
		if c.catalog.Rewrites.Load() == 0 || c.catalog.Expiries.Load() == 0 {
			return errors.New(c.figures.upkeep)
		}
		return nil
	})
	if _, err := os.Stat(foreign); err != nil {
		c.t.Errorf("another group's file: %v", err)
	}
	if orphans == 0 && *only == "" {
		c.t.Error("no sweep removed what the zombies and the killed left behind")
	}
}
