package round

import (
	"fmt"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file counts what has been committed, and writes each round's one log line.

// recentCommits is how many of a table's commits the status shows.
const recentCommits = 5

// summary is what has happened since the last round's log line.
type summary struct {
	totals status.Totals
	// snapshots counts the commits to tables. Unlike totals, it leaves out commits to archives.
	snapshots     int
	rejected      int
	frontierMoved bool
}

func (t *term) count(totals status.Totals) {
	t.rounds.summary.totals.Add(totals)
	t.counts.Landed.Add(totals)
}

// countCommit counts a commit that brought these reports to the destination.
func (d *destination) countCommit(deliveries []*delivery) {
	t, totals := d.term, status.Totals{Snapshots: 1}
	for _, op := range deliveries {
		totals.Files += int64(op.files.FileCount)
		totals.Bytes += op.files.Bytes
		if op.files.DeadLetters {
			totals.DeadLetters += op.files.Rows
		} else {
			totals.Rows += op.files.Rows
		}
	}
	t.count(totals)
	if d.kind.hasSnapshots() {
		t.rounds.summary.snapshots++
	}
	slot := status.Slot(t.counts.ByTable, d.name, status.MaxNames)
	sum := t.counts.ByTable[slot]
	sum.Add(totals)
	t.counts.ByTable[slot] = sum

	latest := status.Commit{At: t.now, Rows: totals.Rows + totals.DeadLetters, Files: totals.Files, Bytes: totals.Bytes}
	d.commits = slices.Concat([]status.Commit{latest}, d.commits[:min(len(d.commits), recentCommits-1)])
	t.log(CommittedTable, "table", d.name, "rows", latest.Rows, "files", latest.Files)
}

func (d *destination) countResolution(counts control.KeyCounts) {
	d.keyCounts.Add(counts)
	byTable := d.term.counts.Keyed
	slot := status.Slot(byTable, d.name, status.MaxNames)
	sum := byTable[slot]
	sum.Add(counts)
	byTable[slot] = sum
}

func (s *summary) log(t *term, r *round) {
	took, obstacle := t.now.Sub(r.startedAt), s.obstacle(t, r)
	t.counts.Rounds.Add(took)
	event := RoundHeldUp
	fields := []any{"round", r.id, "epoch", t.epoch, "took", took.Round(time.Millisecond).String()}
	if s.snapshots > 0 {
		fields = append(fields, "snapshots", s.snapshots)
	}
	switch {
	case s.totals.Snapshots > 0:
		event = RoundCommitted
		fields = append(fields, "rows", s.totals.Rows, "files", s.totals.Files, "bytes", s.totals.Bytes)
	case s.frontierMoved:
		event = RoundOffsetsOnly
	case obstacle == "":
		event = RoundIdle
	}
	if s.totals.DeadLetters > 0 {
		fields = append(fields, "dead_letters", s.totals.DeadLetters)
	}
	if s.totals.Rescued > 0 {
		fields = append(fields, "rescued", s.totals.Rescued)
	}
	if s.totals.Dropped > 0 {
		fields = append(fields, "dropped", s.totals.Dropped)
	}
	if obstacle != "" {
		fields = append(fields, "reason", obstacle)
		if len(r.silent) > 0 || len(t.problems()) > 0 {
			event.Level = status.Warn
		}
	}
	t.log(event, fields...)
}

// obstacle names the first thing that kept records out of this round, if anything did.
func (s *summary) obstacle(t *term, r *round) string {
	switch problems := t.problems(); {
	case len(problems) > 1:
		return fmt.Sprintf("%v (and %d more problems)", problems[0], len(problems)-1)
	case len(problems) == 1:
		return problems[0].String()
	}
	if len(r.silent) > 0 && !t.stopping() {
		var topics []string
		for name, partitions := range order.Of(r.silent) {
			topics = append(topics, fmt.Sprintf("%s (partitions %s)", name, status.List(order.Keys(partitions))))
		}
		return status.Sentence("no worker answered for %s", status.List(topics))
	}
	if slow := t.activeDestinations((*destination).awaitsReports); len(slow) > 0 {
		return "still committing table " + slow[0].name
	}
	if s.rejected > 0 {
		return fmt.Sprintf("%d reports did not continue the accepted ones; their records are being read again",
			s.rejected)
	}
	if s.totals.Snapshots == 0 && !s.frontierMoved {
		return unreported(t)
	}
	return ""
}

// unreported says why records that the broker holds have not been reported, so that a round does not claim that there
// was nothing to do.
func unreported(t *term) (reason string) {
	for _, topic := range t.activeTopics() {
		name := topic.name
		for id, p := range order.Of(topic.meta.Partitions) {
			switch {
			case !topic.configured || !p.Listed || p.End <= max(topic.reach[id], p.Start):
			case topic.Paused():
				return fmt.Sprintf("topic %s is paused; run `icefence resume`", name)
			case !topic.health.InOpenObject(id, p.End):
				return fmt.Sprintf("workers have not read topic %s to its end yet", name)
			default:
				reason = fmt.Sprintf("records of topic %s wait for their object to be cut", name)
			}
		}
	}
	return reason
}
