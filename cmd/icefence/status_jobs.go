package main

import (
	"cmp"

	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/status"
)

// printJobs shows the retypes and redrives that are under way, and the widenings that were refused.
func (a *app) printJobs(g status.Group) {
	var rows [][]string
	for _, table := range g.Tables {
		if job := table.Job; job != nil {
			rows = append(rows, []string{table.Name, describeJob(job), progressOf(job), cmp.Or(job.Problem, "-")})
		}
	}
	a.printSection(rows, 0, "TABLE", "JOB", "PROGRESS", "BEING RETRIED")
	for _, table := range g.Tables {
		for _, refused := range table.RefusedWidenings {
			a.stdout.Section()
			a.stdout.Linef("Column %q of %s did not widen to %s: %s.", refused.Column, table.Name,
				render.Clip(refused.To, maxCellWidth), refused.Reason)
			if refused.Command != "" {
				a.stdout.Linef("To rewrite %s all the same:", render.Size(refused.Bytes))
				a.stdout.Linef("  %s", refused.Command)
			}
		}
	}
}

func describeJob(job *status.Job) string {
	var changes []string
	for _, change := range job.Changes {
		changes = append(changes, render.Clip(change.Column+" to "+change.To, maxCellWidth))
	}
	if len(changes) == 0 {
		return job.Kind
	}
	return job.Kind + " " + status.List(changes)
}

func progressOf(job *status.Job) string {
	text := "starting"
	if total := job.BytesDone + job.BytesLeft; total > 0 {
		text = render.Size(job.BytesDone) + " of " + render.Size(total)
	}
	if job.Redriven > 0 {
		text += ", " + counted(job.Redriven, "dead letter") + " redriven"
	}
	return text
}
