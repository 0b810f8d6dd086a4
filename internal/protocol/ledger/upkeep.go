package ledger

import (
	"fmt"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
)

// Upkeep is what the settings and a table's own properties allow. The zero Upkeep allows nothing.
type Upkeep struct {
	Enabled, Compact bool
	// OrphanAge is how old a file that no snapshot names must be before it may be deleted. With 0, no such file is
	// deleted.
	OrphanAge time.Duration
	// PurgeInterval is how often to look for expired snapshots whose grace period is over. With 0, never.
	PurgeInterval time.Duration
	// WidenBytes is the most that a widening may rewrite unasked. It applies whether or not upkeep is enabled.
	WidenBytes int64
}

// YoungAge is how long a new data file with many deleted rows may wait for its rewrite. A file that loses its rows that
// fast costs much less to rewrite a little later.
const YoungAge = 30 * time.Second

// KeyedFileRows is about the most rows that a worker writes to one file of a keyed table. A compaction rewrites whole
// files, and the table's next commit waits until the outputs are indexed, which takes half a second for that many.
const KeyedFileRows = 1 << 20

// PlanRequest says which compaction tasks are wanted of a table.
type PlanRequest struct {
	// Tasks is the most tasks to plan.
	Tasks int
	// Busy holds the tasks that are under way. Their inputs are left alone.
	Busy []control.RewriteTask
	// Avoid holds the paths of more files to leave alone.
	Avoid []string
	// SkipDeletes leaves alone the files that have deletes, since no worker could rewrite them.
	SkipDeletes bool
	// Before, if set, asks for all files older than that time to be rewritten if they are small or have a deleted row.
	Before time.Time
}

// Rewrite is a finished task. Files replace its inputs, and hold all their rows except those that the task's
// snapshot deletes or its filter chose.
type Rewrite struct {
	Task  control.RewriteTask
	Files control.TableFiles
	// Removed and Unchanged are as in [control.Rewritten].
	Removed   int64
	Unchanged []string
}

// ErrInputGone refuses a compaction, one of whose inputs has left the table.
const ErrInputGone Refusal = "it is no longer live"

// FilterNeededError is how a table refuses a replay while some of its files may hold rows on both sides of the cut.
// The replay is sent again with the results of the tasks, and may then be refused for further files.
type FilterNeededError struct {
	// Tasks each have a filter and no ID.
	Tasks []control.RewriteTask
}

func (e *FilterNeededError) Error() string {
	return fmt.Sprintf("the replay first needs %d rewrites", len(e.Tasks))
}

func (*FilterNeededError) Unwrap() error { return ErrRefused }

// CheckAge is the rule that makes deleting safe: a file that a sweep may have taken can no longer enter the table.
func (s State) CheckAge(files control.TableFiles) error {
	if files.FileCount == 0 || files.OldestFileMs >= s.CutoffMs || !guard.Cutoff.On() {
		return nil
	}
	utc := func(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339) }
	return fmt.Errorf("%w (created at %s, before %s); if this recurs, check the worker's clock and `upkeep.orphan-age`",
		ErrTooOld, utc(files.OldestFileMs), utc(s.CutoffMs))
}
