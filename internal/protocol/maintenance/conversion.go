package maintenance

import (
	"fmt"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// ErrUnconvertible refuses a report whose files cannot be given a retyped table's new columns.
const ErrUnconvertible ledger.Refusal = "its files predate a retype, and cannot be converted"

// Conversion has a worker write a report's files again, because they hold a column that a retype has replaced. A
// successor starts again from the report.
type Conversion struct {
	task     *Task
	files    control.TableFiles
	finished func(control.TableFiles, error)
	// failure is the last of the failures in a row.
	failures int
	failure  error
}

// Convert begins a conversion. finished is called once, with the files to commit: the new ones, or else the same ones.
// Its error is an [ErrUnconvertible], since the conversion tries again after any other.
func (t *Table) Convert(files control.TableFiles, finished func(control.TableFiles, error)) *Conversion {
	c, reported := &Conversion{files: files, finished: finished}, files.WithoutMetrics()
	c.task = t.submit(control.RewriteTask{Table: t.name, UUID: files.UUID, Reported: &reported}, c, 0)
	return c
}

// Cancel ends the conversion, which may be nil.
func (c *Conversion) Cancel() {
	if c != nil {
		c.task.end(nil, "")
	}
}

// Problem returns what holds the conversion up, if anything. c may be nil.
func (c *Conversion) Problem() error {
	switch {
	case c == nil:
	case c.task.stranded():
		return ErrNoTasker
	case c.failures >= maxAttempts:
		return c.failure
	}
	return nil
}

func (c *Conversion) taskDecided(task *Task) {
	if !slices.Contains(task.table.tasks, task) {
		return
	}
	written := task.Files
	if written.Rows != c.files.Rows {
		task.end(fmt.Errorf("a conversion of %d rows wrote %d", c.files.Rows, written.Rows), "")
		return
	}
	written.DeadLetters, written.Key = c.files.DeadLetters, c.files.Key
	written.Starts, written.RedrivenOnto = c.files.Starts, c.files.RedrivenOnto
	c.files = written
	task.end(nil, "")
}

func (c *Conversion) taskEnded(task *Task, cause error, _ string) {
	switch t := task.table; {
	case cause == nil:
		c.finished(c.files, nil)
	case task.lasting:
		c.finished(c.files, fmt.Errorf("%w: %w", ErrUnconvertible, cause))
	default:
		c.failures, c.failure = c.failures+1, cause
		t.planner.Log(JobRetried, "table", t.name, "error", sentence(cause), "failures", c.failures)
		c.task = t.submit(task.Task, c, pauseAfter(c.failures))
	}
}
