package status

import "github.com/icefence/icefence/control"

// MaxChanges bounds the changes of type that a status lists for one table.
const MaxChanges = 10

// Job is a table's retype or redrive.
type Job struct {
	// ID is empty for widenings that are about to begin.
	ID string `json:"id,omitempty"`
	// Kind is "retype" or "redrive".
	Kind string `json:"kind"`
	// Changes holds the first of a retype's changes.
	Changes []control.TypeChange `json:"changes,omitempty"`
	control.JobProgress
}

// NewJob returns a Job of bounded size.
func NewJob(id, kind string, changes []control.TypeChange, progress control.JobProgress) *Job {
	progress.Stayed = nil
	return &Job{ID: id, Kind: kind, Changes: changes[:min(len(changes), MaxChanges)], JobProgress: progress}
}

// RefusedWidening is a change of type that records have called for, and that will not be made unasked.
type RefusedWidening struct {
	Column string `json:"column"`
	To     string `json:"to"`
	Reason string `json:"reason"`
	// Bytes is set if the only obstacle is that it would rewrite that much.
	Bytes int64 `json:"bytes,omitempty"`
}
