package maintenance

import "time"

// This file decides when files are deleted. Nothing can fence a deletion, so a commit first stores a cut-off in the
// table. From then on the table refuses older files, and a sweep deletes only orphans that are older.

// sweepsPerAge is how often the cut-off moves within one orphan age. Each move leads to a sweep, which lists all the
// table's files.
const sweepsPerAge = 4

type deletion struct {
	sweepDue bool
	// deleting is set while a purge or a sweep is in flight, and firstPurging is set while that call is the term's
	// first purge.
	deleting, firstPurging bool
	// purgedAt is when the last purge began. Purges go by the clock, since an idle table has no commits that could
	// trigger them.
	purgedAt time.Time
}

// cutoff returns the latest cut-off that is old enough, and older than every file that the table is known to expect.
func (t *Table) cutoff() int64 {
	head := t.dest.Head()
	if !head.Upkeep.Enabled || head.Upkeep.OrphanAge == 0 {
		return head.State.CutoffMs
	}
	cutoff := t.oldestExpected(t.planner.Now().Add(-head.Upkeep.OrphanAge).UnixMilli())
	for _, task := range t.tasks {
		cutoff = min(cutoff, task.givenAt.UnixMilli())
	}
	return max(head.State.CutoffMs, cutoff)
}

// AppendCutoff returns the cut-off for an append to store.
func (t *Table) AppendCutoff() int64 {
	head := t.dest.Head()
	if cutoff := t.cutoff(); cutoff-head.State.CutoffMs >= head.Upkeep.OrphanAge.Milliseconds()/sweepsPerAge {
		return cutoff
	}
	return head.State.CutoffMs
}

func (t *Table) sweepIsDue() bool {
	return t.sweepDue && !t.deleting && !t.request.at(expiring) && t.planner.calls < maxCalls
}

// nextPurge says when the table wants a purge, if it does.
func (t *Table) nextPurge() (at time.Time, wanted bool) {
	interval := t.dest.Head().Upkeep.PurgeInterval
	return t.purgedAt.Add(interval),
		interval > 0 && !t.deleting && t.request == nil && (t.active() || t.owesFirstPurge())
}

func (t *Table) owesFirstPurge() bool {
	return t.firstPurging ||
		(t.purgedAt.IsZero() && t.request == nil && t.dest.Head().Upkeep.PurgeInterval > 0 && t.fit())
}

func (t *Table) onDeleted(result Result) {
	t.deleting, t.firstPurging = false, false
	t.planner.Counts.Orphans += int64(result.Orphans)
	if result.Orphans > 0 {
		t.planner.Log(RemovedOrphans, "table", t.name, "files", result.Orphans)
	}
	if result.Err != nil {
		t.fail(result.Err)
	}
	if r := t.request; r != nil {
		r.result.Orphans += result.Orphans
		if r.at(sweeping) && !t.sweepDue {
			r.answer(result.Err)
		}
	}
}
