package status

import (
	"slices"
	"strings"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/suggest"
)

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
	// Command then makes the change. Whoever shows the status sets it, with [Group.WithCommands].
	Command string `json:"command,omitempty"`
}

// WithCommands returns the group with the command for each widening that is only too large. flags follows each command.
func (g Group) WithCommands(flags string) Group {
	g.Tables = slices.Clone(g.Tables)
	for i := range g.Tables {
		table := &g.Tables[i]
		table.RefusedWidenings = slices.Clone(table.RefusedWidenings)
		for j, refused := range table.RefusedWidenings {
			if refused.Bytes > 0 {
				change := control.TypeChange{Column: refused.Column, To: refused.To}
				table.RefusedWidenings[j].Command = strings.TrimSpace(suggest.Retype(table.Name, change) + " " + flags)
			}
		}
	}
	return g
}
