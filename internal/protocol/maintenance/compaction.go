package maintenance

import (
	"errors"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/status"
)

// This file decides when a table's files are rewritten, to merge small ones and to drop deleted rows.

const (
	// planInterval spaces the plans of a table that keeps getting commits.
	planInterval = 5 * time.Second
	// filesPerPlan is how many new files call for a plan, so that a table which gets few files is not planned after
	// each commit.
	filesPerPlan = 3
	// asideTime is how long an unreadable file is left out of plans.
	asideTime     = 24 * time.Hour
	maxUnreadable = 1000
)

const errOutdated ledger.Refusal = "the table was replaced, or the new files are older than its cut-off for orphans"

type compaction struct {
	// planWanted is set until a plan has found nothing to do. newFiles counts the files added since planWanted was last
	// set.
	planWanted bool
	newFiles   int
	planAt     time.Time
	planning   bool
	// replanAt, if set, is when a keyed table needs one more plan, for the files that were too young at
	// its last commit.
	replanAt time.Time
	// unreadable is oldest first.
	unreadable []unreadable
}

// unreadable is a file that a worker has failed to read. Plans leave the file out before the time until. They would
// otherwise choose it again and again, and nothing else would be merged.
type unreadable struct {
	path  string
	until time.Time
}

func (t *Table) countFiles(added int) {
	if t.dest.Head().Key() != nil {
		// Any commit may have deleted most of the table's rows, even one that added no file.
		t.planWanted, t.replanAt = true, t.planner.Now().Add(ledger.YoungAge+planInterval)
		return
	}
	t.newFiles += added
	if t.newFiles < filesPerPlan {
		return
	}
	if now := t.planner.Now(); !t.planWanted && t.planAt.Before(now) {
		t.planAt = now.Add(planInterval)
	}
	t.planWanted, t.newFiles = true, 0
}

// nextPlan says when the table wants a plan, if it does. A job goes first, since its tasks read the same files.
func (t *Table) nextPlan() (at time.Time, wanted bool) {
	at = t.planAt
	if !t.planWanted && t.replanAt.After(at) {
		at = t.replanAt
	}
	return at, (t.planWanted || !t.replanAt.IsZero()) && t.dest.Head().Upkeep.Compact && !t.planning &&
		t.jobs.run == nil && t.active()
}

func (t *Table) replanIsDue() bool {
	return !t.replanAt.IsZero() && !t.planner.Now().Before(t.replanAt)
}

// plan returns the call that asks for at most that many tasks.
func (t *Table) plan(tasks int) Call {
	now := t.planner.Now()
	wanted := ledger.PlanRequest{
		Tasks: tasks, SkipDeletes: len(t.planner.Workers(control.FeatureKeyed)) == 0 && t.request.helper() == "",
	}
	if t.replanIsDue() {
		t.replanAt = time.Time{}
	}
	for _, file := range t.unreadable {
		if now.Before(file.until) {
			wanted.Avoid = append(wanted.Avoid, file.path)
		}
	}
	for _, task := range t.tasks {
		wanted.Busy = append(wanted.Busy, task.Task)
	}
	if t.request.at(compacting) {
		wanted.Before, t.request.planned = t.request.askedAt, true
	}
	t.planning, t.planWanted, t.planAt = true, false, now.Add(planInterval)
	return Call{Kind: Plan, Table: t.name, Request: wanted}
}

func (t *Table) onPlanned(result Result) {
	t.planning = false
	t.planWanted = t.planWanted || result.Err != nil || len(result.Tasks) > 0
	if result.Err != nil {
		t.fail(result.Err)
		return
	}
	for _, planned := range result.Tasks {
		idle := t.planner.idle(t.planner.Workers(planned.Requires()...), t.request.helper())
		if len(idle) > 0 && t.active() && t.jobs.run == nil {
			m := &merge{}
			m.Task = t.assign(planned, m, &idle)
			t.dest.Enqueue(m)
		}
	}
	if r := t.request; len(result.Tasks) == 0 && len(t.tasks) == 0 && r.at(compacting) && r.planned {
		r.beginExpiry()
	}
}

// merge is one compaction task, and the [Commit] of its result.
type merge struct{ *Task }

func (m *merge) taskDecided(*Task) { m.table.dest.Wake() }

func (m *merge) taskEnded(_ *Task, cause error, unread string) {
	t := m.table
	t.dest.Dequeue(m)
	t.planWanted = true
	if unread != "" {
		t.noteUnreadable(unread, cause)
	}
	if cause != nil {
		t.fail(cause)
	}
}

func (m *merge) Ready() bool { return m.decided && m.table.active() }

func (m *merge) Step(state *ledger.State) (ledger.Step, error) {
	if m.Task.Task.UUID != m.table.dest.Head().UUID || state.CheckAge(m.Files) != nil {
		return ledger.Step{}, errOutdated
	}
	m.table.hasTurn = false
	return ledger.Step{Rewrite: new(m.Rewrite)}, nil
}

func (m *merge) Landed() {
	m.end(nil, "")
	t, p, merged := m.table, m.table.planner, len(pathsOf(m.Task.Task))
	// The next plan does not wait, since there may be a backlog.
	t.failures, t.planAt = 0, p.Now()
	if t.dest.Head().Key() != nil {
		t.countFiles(m.Files.FileCount) // The outputs may have deletes already.
	}
	p.Counts.MergedFiles += int64(merged)
	p.Counts.RewrittenBytes += m.Files.Bytes
	if r := t.request; r != nil {
		r.result.Merged += merged
		r.result.Written += m.Files.FileCount
	}
	p.Log(Compacted, "table", t.name, "merged", merged, "files", m.Files.FileCount, "rows", m.Files.Rows,
		"bytes", m.Files.Bytes)
}

func (m *merge) Failed(cause error) {
	if errors.Is(cause, ledger.ErrInputGone) && m.table.dest.Head().Key() != nil {
		// Updates have deleted all the rows of an input. That is routine, and must not delay the next plan.
		m.end(nil, "")
		return
	}
	m.attempts++
	if m.attempts == maxAttempts || errors.Is(cause, ledger.ErrRefused) {
		m.end(cause, "")
	}
}

// noteUnreadable sets a file aside at its second failure. The first is most often the store's fault.
func (t *Table) noteUnreadable(path string, cause error) {
	i := slices.IndexFunc(t.unreadable, func(file unreadable) bool { return file.path == path })
	if i < 0 {
		t.unreadable = append(t.unreadable[max(0, len(t.unreadable)+1-maxUnreadable):], unreadable{path: path})
		return
	}
	t.unreadable[i].until = t.planner.Now().Add(asideTime)
	t.planner.Log(SetAside, "table", t.name, "error", status.Sentence("%v", cause))
	if t.request != nil {
		t.request.result.Error = status.Sentence("a file was left as it is: %v", cause)
	}
}
