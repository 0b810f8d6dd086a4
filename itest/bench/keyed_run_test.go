//go:build bench && linux

package bench

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/proc"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

// A keyedRun is one `icefence run`, which is coordinator, worker and resolver, and does the table's upkeep.
type keyedRun struct {
	t       *testing.T
	k       *keyedTable
	process *proc.Process
	since   rig.Mark
}

func (k *keyedTable) start(t *testing.T, flags ...string) *keyedRun {
	since := k.control.Now()
	flags = append([]string{"run", "--key", keyColumn, "--index-dir", k.indexDir}, flags...)
	return &keyedRun{t: t, k: k, since: since, process: startIcefence(t, k.source, k.table, flags...)}
}

// startWarm returns once the process has committed a few updates, and compacted what earlier ones left to it.
func (k *keyedTable) startWarm(t *testing.T, updates *producer, flags ...string) *keyedRun {
	k.update(updates, topicPartitions)
	updates.flush()
	run := k.start(t, flags...)
	run.awaitFrontier()
	run.awaitCompaction()
	settle()
	return run
}

func (r *keyedRun) await(what string, condition func() error) {
	wait.Within(r.t, timeLimit(r.k.source), what, func() error {
		if !r.process.Running() {
			r.t.Fatalf("icefence ended before %s", what)
		}
		return condition()
	})
}

// awaitFrontier waits until the control topic shows a commit of every record.
func (r *keyedRun) awaitFrontier() {
	r.await("the last commit", func() error {
		frontier := control.Offsets{}
		for _, seen := range rig.Events[*control.Committed](r.k.control, 0) {
			maps.Copy(frontier, seen.Event.Frontier[r.k.source.name])
		}
		left := r.k.source.records
		for _, offset := range frontier {
			left -= offset
		}
		if left > 0 {
			return fmt.Errorf("%d records are left", left)
		}
		return nil
	})
}

// planningPause is longer than a keyed table waits between two plans.
const planningPause = 6 * time.Second

// awaitCompaction waits until no rewrite runs, and the coordinator has had its chance to start another.
func (r *keyedRun) awaitCompaction() {
	if *smoke {
		return
	}
	began := time.Now()
	r.await("the end of compaction", func() error {
		last, running := began, map[string]bool{}
		for _, seen := range rig.Events[*control.Rewrite](r.k.control, r.since) {
			if rig.IsNamed(r.process, seen.Event.Worker) {
				running[seen.Event.Task.ID] = true
			}
		}
		for _, seen := range rig.Events[*control.Rewritten](r.k.control, r.since) {
			if seen.Event.Files != nil || seen.Event.Error != "" {
				delete(running, seen.Event.Task)
			}
			if seen.At.After(last) {
				last = seen.At
			}
		}
		if len(running) > 0 || time.Since(last) < planningPause {
			return fmt.Errorf("%d rewrites run", len(running))
		}
		return nil
	})
}

// A cost is what some updates took. The sample's rows are the updates.
type cost struct {
	sample
	commits, rewrites int
	// These are the bytes written as the workers' data files, as delete files, and as the outputs of rewrites.
	data, deletes, compacted int64
}

func (c cost) perUpdate() float64 { return cpuPerRecord.of(c.sample, topic{}) }

func (c cost) String() string {
	each := func(bytes int64) string { return number(float64(bytes) / float64(c.rows)) }
	return fmt.Sprintf("%s updates in %.0f s, with %d resolutions and %d rewrites\n"+
		"CPU µs per update %s, cores busy %s, peak MiB %s\n"+
		"bytes written per update: data files %s, delete files %s, rewrites %s",
		whole(c.rows), c.wall.Seconds(), c.commits, c.rewrites,
		number(c.perUpdate()), number(busyCores.of(c.sample, topic{})), number(peakMiB.of(c.sample, topic{})),
		each(c.data), each(c.deletes), each(c.compacted))
}

// measure counts from now until end, which also stops the process.
func (r *keyedRun) measure(name string) (end func(updates int64) cost) {
	t, events := r.t, r.k.control
	since, began := events.Now(), time.Now()
	before, err := r.process.Usage()
	must(t, err)
	saveProfile := r.profile(name)
	return func(updates int64) cost {
		after, err := r.process.Usage()
		must(t, err)
		c := cost{sample: sample{rows: updates, cpu: after.CPU - before.CPU, wall: time.Since(began), peak: after.Peak}}
		r.process.Signal(syscall.SIGTERM)
		must(t, r.process.Wait(wait.Timeout))
		saveProfile()

		for _, seen := range rig.Events[*control.Report](events, since) {
			for _, files := range seen.Event.Tables {
				c.data += files.Bytes
			}
		}
		for _, seen := range rig.Events[*control.Resolved](events, since) {
			if seen.Event.Resolution == nil {
				continue
			}
			c.commits++
			written := seen.Event.Resolution.Files
			if written.FilesAt != "" {
				t.Log("a resolution lists its files elsewhere, so its rewrites are not counted")
			}
			for _, file := range written.Files {
				if file.Content == control.ContentData {
					c.compacted += file.Bytes
				}
			}
		}
		for _, seen := range rig.Events[*control.Rewritten](events, since) {
			if seen.Event.Files != nil {
				c.rewrites, c.compacted = c.rewrites+1, c.compacted+seen.Event.Files.Bytes
			}
		}
		c.deletes = r.k.deleteBytes(t, began)
		return c
	}
}

// deleteBytes adds up the delete files written since a time. It looks at the disk, since no control event lists those
// that a rewrite's commit writes. The grace period keeps the replaced ones there.
func (tb table) deleteBytes(t *testing.T, since time.Time) (bytes int64) {
	folder := filepath.Join(stack.Catalog.Warehouse, tb.namespace)
	must(t, filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.ModTime().Before(since) {
			return err
		}
		switch filepath.Ext(path) {
		case ".puffin":
			bytes += info.Size()
		case ".parquet":
			parquet, err := file.OpenParquetFile(path, false)
			if err != nil {
				return err
			}
			if parquet.MetaData().Schema.Column(0).Name() == "file_path" {
				bytes += info.Size()
			}
			return parquet.Close()
		}
		return nil
	}))
	return bytes
}

// profile samples the process until it ends. save then writes the costliest functions beside the samples, since the
// binary that names them may not outlast the test.
func (r *keyedRun) profile(name string) (save func()) {
	if *profileDir == "" {
		return func() {}
	}
	must(r.t, os.MkdirAll(*profileDir, 0o755))
	path := filepath.Join(*profileDir, name)
	perf, err := proc.Start("perf record", exec.Command("perf", "record", "--freq", "199", "-g",
		"--output", path+".data", "--pid", strconv.Itoa(r.process.PID())))
	must(r.t, err)
	r.t.Cleanup(perf.Kill)
	return func() {
		if err := perf.Wait(wait.Timeout); err != nil {
			r.t.Fatalf("%v\n%s", err, perf.Tail())
		}
		text, err := proc.Run("perf report", exec.Command("perf", "report", "--input", path+".data", "--stdio",
			"--children", "--call-graph", "none", "--sort", "symbol", "--percent-limit", "0.3"), wait.Timeout)
		must(r.t, errors.Join(err, os.WriteFile(path+".txt", []byte(text), 0o644)))
	}
}
