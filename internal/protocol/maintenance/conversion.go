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
	ended    bool
}

// Convert begins a conversion. finished is called once, with the files to commit: the new ones, or else the same ones.
func (t *Table) Convert(files control.TableFiles, finished func(control.TableFiles, error)) *Conversion {
	c, reported := &Conversion{files: files, finished: finished}, files.WithoutMetrics()
	c.task = t.submit(control.RewriteTask{Table: t.name, UUID: files.UUID, Reported: &reported}, c)
	return c
}

// Cancel ends the conversion, which may be nil.
func (c *Conversion) Cancel() {
	if c != nil && !c.ended {
		c.task.end(nil, "")
	}
}

// Stranded reports whether the conversion, which may be nil, has long found no worker.
func (c *Conversion) Stranded() bool { return c != nil && c.task.stranded() }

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
	if task.lasting && cause != nil {
		cause = fmt.Errorf("%w: %w", ErrUnconvertible, cause)
	}
	c.ended = true
	c.finished(c.files, cause)
}
