package control

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// FeatureRowFilter is the feature that a [Rewrite] requires if its task has a filter. A worker announces the feature if
// it can run such a task.
const FeatureRowFilter = "row_filter"

// FeatureDetached says that a process can read a snapshot whose offsets are in its manifest list.
const FeatureDetached = "detached"

// Features returns the entries of [Header.Requires] that this release knows.
func Features() []string {
	return []string{FeatureRowFilter, FeatureKeyed, FeatureRetype, FeatureRedrive, FeatureKnownChanges, FeatureDetached}
}

// Requires returns the features that a worker must have announced to get the task.
func (t RewriteTask) Requires() []string {
	// Every worker that has one of these features also applies the inputs' deletes.
	switch {
	case t.Retype != nil || t.Reported != nil:
		return []string{FeatureRetype}
	case t.Redrive != nil:
		return []string{FeatureRedrive}
	case t.Filter != nil:
		return []string{FeatureRowFilter}
	}
	if len(WithDeletes(t.Groups)) > 0 {
		return []string{FeatureKeyed}
	}
	return nil
}

// WithDeletes returns the paths of the groups' inputs that have delete files.
func WithDeletes(groups []RewriteGroup) (paths []string) {
	for _, group := range groups {
		for _, input := range group.Inputs {
			if input.Deletes != "" {
				paths = append(paths, input.Path)
			}
		}
	}
	return paths
}

// RewriteTask asks for some data files of a table to be written again: to merge them, to take rows out of them, or
// to convert a column.
type RewriteTask struct {
	ID    string `json:"id"`
	Table string `json:"table"`
	UUID  string `json:"uuid"`
	// SnapshotID is a snapshot in which every input was live. The rows that it deletes are left out.
	SnapshotID int64          `json:"snapshot_id"`
	Groups     []RewriteGroup `json:"groups"`
	Filter     *RowFilter     `json:"filter,omitempty"`
	// FileRows, if set, is the number of rows at which an output ends, even below the table's target size.
	FileRows int64 `json:"file_rows,omitempty"`
	// Retype gives the outputs that retype's new fields, beside the current ones.
	Retype *Retype `json:"retype,omitempty"`
	// Reported takes the place of Groups. It holds a report's files, which have no metrics here and are not in the
	// table yet. The answer lists the same rows in files of the current schema, and the same key files.
	Reported *TableFiles `json:"reported,omitempty"`
	// Redrive says that the inputs hold dead letters. Those that now fit become rows of their tables, and are left out.
	Redrive *Redrive `json:"redrive,omitempty"`
}

// RowFilter chooses the rows that a rewrite leaves out: the rows of Topic whose offset is at or above their partition's
// offset in From.
type RowFilter struct {
	Topic string  `json:"topic"`
	From  Offsets `json:"from"`
}

// RewriteGroup is a set of files of one table partition whose rows are to be written again, together and in this order.
type RewriteGroup struct {
	SpecID int `json:"spec_id"`
	// Partition is as in a [File].
	Partition [][]byte       `json:"partition,omitempty"`
	Inputs    []RewriteInput `json:"inputs"`
}

// RewriteInput is one data file of a [RewriteGroup].
type RewriteInput struct {
	Path  string `json:"path"`
	Rows  int64  `json:"rows"`
	Bytes int64  `json:"bytes"`
	// Lineage must be set in a table of format version 3, where a row that moves keeps its id.
	Lineage *Lineage `json:"lineage,omitempty"`
	// Deletes is the [DigestOf] the delete files that apply to the input in the task's snapshot.
	Deletes string `json:"deletes,omitempty"`
}

// DigestOf identifies a set of delete files by their paths. It is empty if there are none.
func DigestOf(paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(paths)), "\n"))))
}

// Lineage is what a file's rows inherit from its manifest entry, unless they hold values of their own.
type Lineage struct {
	// FirstRowID is nil if the rows have no ids yet.
	FirstRowID *int64 `json:"first_row_id,omitempty"`
	// Sequence is the file's data sequence number.
	Sequence int64 `json:"sequence"`
}

// Rewrite gives a worker a task, in place of any task that it has. The task ends with the term.
type Rewrite struct {
	Header
	Tenure
	Worker string      `json:"worker"`
	Task   RewriteTask `json:"task"`
}

// Rewritten answers a [Rewrite]. With neither Files nor Error, it says that the worker is still working.
type Rewritten struct {
	Header
	Sender
	Task string `json:"task"`
	// Files are durable, and hold exactly the rows of the task's inputs, less the Removed rows and the
	// Unchanged inputs. The files and their rows are in the order of the groups and of their inputs.
	Files *TableFiles `json:"files,omitempty"`
	// Removed counts the rows that the filter chose, and those that delete files hid in the inputs that were replaced.
	Removed int64 `json:"removed,omitempty"`
	// Unchanged holds the paths of the inputs in which the filter chose no row. They stay in the table.
	Unchanged []string `json:"unchanged,omitempty"`
	// Redriven answers a redrive. Removed then counts its dead letters too, and Unchanged is as for a filter.
	Redriven *Redriven `json:"redriven,omitempty"`
	Error    string    `json:"error,omitempty"`
	// Lossy is the [TypeChange.Column] whose new type cannot hold a stored value, if Error is about that.
	Lossy string `json:"lossy,omitempty"`
	// Unread is the path of the input that Error is about, if any.
	Unread string `json:"unread,omitempty"`
	// Lasting says that the input is missing or cannot be copied, and that its store did not fail.
	Lasting bool `json:"lasting,omitempty"`
}

// UpkeepRequest asks the coordinator to compact a table, expire its snapshots and remove its orphans now.
// An [UpkeepResult] answers it, unless the term ends first.
type UpkeepRequest struct {
	Header
	// ID is chosen by the sender. A request that is repeated while it is being carried out counts once.
	ID    string `json:"id"`
	Table string `json:"table"`
	// Worker names a process that rewrites files if the group has no workers.
	Worker string `json:"worker,omitempty"`
}

// UpkeepResult answers an [UpkeepRequest].
type UpkeepResult struct {
	Header
	Tenure
	ID string `json:"id"`
	// Merged counts the data files that were replaced, and Written those that took their place.
	Merged  int `json:"merged,omitempty"`
	Written int `json:"written,omitempty"`
	// Orphans counts the files that were deleted because no snapshot had ever named them.
	Orphans int    `json:"orphans,omitempty"`
	Error   string `json:"error,omitempty"`
}

func (*Rewrite) eventType() string       { return "rewrite" }
func (*Rewritten) eventType() string     { return "rewritten" }
func (*UpkeepRequest) eventType() string { return "upkeep" }
func (*UpkeepResult) eventType() string  { return "upkeep_result" }
