package round

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/maintenance"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file has a keyed table's reports resolved before they are committed. A resolution is never decided, so a
// successor starts again from the reports (keyed rule 2).

const (
	// maxTaskBytes keeps a task well below a broker's default limit on a message. listedFileBytes is about what a file
	// takes in a task, without its path and partition.
	maxTaskBytes, listedFileBytes = 400 << 10, 150
	// maxLosses is how many resolutions in a row may be outdated by other writers' commits before that is a problem.
	maxLosses = 3
	// repeatAfter is the silence after which a task is sent again. The task or its answer may have been lost, and
	// another worker would first have to index the table.
	repeatAfter = SilenceTimeout / 2
)

// resolution is one task, and then its answer.
type resolution struct {
	task       control.ResolveTask
	deliveries []*delivery
	base       resolutionBase
	progress   control.IndexProgress

	// heardAt is when the task was last sent or heard of.
	givenAt, heardAt time.Time
	// answer is nil while the task is running.
	answer *control.Resolution
}

// resolutionBase is what a resolution's positions and files are valid for. Any commit of the group adds a snapshot, so
// the snapshot also fixes the ledger and the generations.
type resolutionBase struct {
	uuid          string
	snapshotID    int64
	formatVersion int
}

func baseOf(head *ledger.Head) resolutionBase {
	return resolutionBase{head.UUID, head.SnapshotID, head.FormatVersion}
}

// keyedPriority is the priority of all of a keyed table's deliveries, of which first is the first.
func (d *destination) keyedPriority(first *delivery) priority {
	switch r := d.resolution; {
	case r != nil && r.answer == nil && guard.OneAtATime.On():
		return blocking
	case r != nil && r.answer == nil, !first.deletesLanded(), d.awaitsRetention(first.topic):
		return held
	case r == nil && d.resolver.worker == "":
		return held
	}
	return records
}

// deletesLanded is keyed rule 6: the deletes table takes a report before its keyed table does.
func (op *delivery) deletesLanded() bool {
	deletes := op.to.term.destinations[op.files.Key.Deletes]
	_, owed := op.report.owed[deletes.name]
	return (deletes.loaded && !owed && deletes.damage() == nil) || !guard.DeletesFirst.On()
}

// mayJoin reports whether a delivery may be resolved together with those that a commit holds, as far as keys go.
func (op *delivery) mayJoin(c *commit) bool {
	switch {
	case len(c.deliveries) == 0:
		return true
	case !op.files.Key.Equal(c.change.State.Key), op.report.redrive != nil:
		return false
	case op.files.Key == nil:
		return true
	}
	if r := op.to.resolution; r != nil && len(c.deliveries) == len(r.deliveries) && guard.ExactReports.On() {
		return false
	}
	return op.deletesLanded() && !op.to.awaitsRetention(op.topic) && c.taskBytes+taskBytes(op.files) <= maxTaskBytes
}

func taskBytes(files control.TableFiles) int {
	size := 2*(listedFileBytes+len(files.Table)) + len(files.FilesAt)
	for _, file := range files.Files {
		size += listedFileBytes + len(file.Path)
		for _, value := range file.Partition {
			size += 2 * len(value)
		}
	}
	return size
}

// addResolution completes a commit of a keyed table's reports, if the table has an answer for exactly that commit
// (keyed rule 3). Otherwise it asks for one, and returns false.
func (d *destination) addResolution(c *commit) bool {
	r := d.resolution
	d.resolution = nil
	switch {
	case r == nil || (!slices.Equal(r.deliveries, c.deliveries) && guard.ExactReports.On()):
	case r.base != baseOf(&d.head) && guard.ExactBase.On():
		d.onResolutionOutdated()
	default:
		if err := d.head.State.CheckAge(r.answer.Files); err != nil {
			d.onResolveFailed(r, &control.Resolved{Error: err.Error()})
			return false
		}
		d.resolver.failures = 0
		c.resolution = r.answer
		c.change.Steps = append(c.change.Steps, ledger.Step{Resolution: r.answer})
		return true
	}
	d.assignResolution(c)
	return false
}

func (d *destination) onResolutionOutdated() {
	d.term.log(ResolvingAgain, "table", d.name)
	d.losses++
	d.term.counts.OutdatedResolutions++
	// There is no back-off, which would only give the other writers more time.
	if d.losses == maxLosses {
		d.term.log(TableEvents.Failing, "table", d.name, "error", Outraced)
	}
}

func (d *destination) assignResolution(c *commit) {
	t, key := d.term, c.change.State.Key
	if d.resolver.worker == "" {
		return
	}
	task := control.ResolveTask{
		ID: t.cfg.NewID(), Table: d.name, UUID: d.head.UUID, SnapshotID: d.head.SnapshotID,
		FormatVersion: d.head.FormatVersion, CutoffMs: d.head.State.CutoffMs, Key: *key,
		Ledger: map[string]control.Offsets{}, Compact: d.head.Upkeep.Compact,
	}
	// The last commit is to another table if an operator has accepted that the deletes table was dropped.
	if deletes := t.destinations[key.Deletes]; deletes.lastCommit.UUID == deletes.head.UUID {
		task.Deletes = deletes.lastCommit
	}
	// Another group that feeds the table from other topics remembers its deletes in the same deletes table.
	for _, state := range order.Of(d.head.Others) {
		addLedgers(task.Ledger, state)
	}
	addLedgers(task.Ledger, d.head.State)
	for _, op := range c.deliveries {
		task.Reports = append(task.Reports, op.files.WithoutMetrics())
	}
	d.resolution = &resolution{
		task: task, deliveries: c.deliveries, base: baseOf(&d.head), givenAt: t.now,
	}
	d.sendTask()
}

func (d *destination) sendTask() {
	t := d.term
	event := &control.Resolve{Tenure: t.author(), Worker: d.resolver.worker, Task: d.resolution.task}
	event.Requires, d.resolution.heardAt = []string{control.FeatureKeyed}, t.now
	if event.Task.Reports[0].RedrivenOnto != nil {
		event.Requires = append(event.Requires, control.FeatureRedrive)
	}
	t.outbox.add(event)
}

func addLedgers(ledgers map[string]control.Offsets, state ledger.State) {
	for name, stored := range state.Topics {
		ledgers[name] = maps.Clone(stored.Ledger)
	}
}

// onResolved takes in a resolver's word on its task.
func (t *term) onResolved(event *control.Resolved) {
	t.hearResolver(event.Worker)
	d := t.destinations[event.Table]
	if d == nil || d.resolution == nil || d.resolution.answer != nil {
		return
	}
	r := d.resolution
	if (event.Task != r.task.ID || event.Worker != d.resolver.worker) && guard.CurrentTask.On() {
		return
	}
	d.Wake()
	switch {
	case event.Error != "":
		d.resolution = nil
		d.onResolveFailed(r, event)
	case event.Resolution == nil:
		r.heardAt, r.progress = t.now, event.Progress
	default:
		r.answer = event.Resolution
		t.counts.Resolutions.Add(t.now.Sub(r.givenAt))
	}
}

func (d *destination) onResolveFailed(r *resolution, event *control.Resolved) {
	d.term.counts.FailedResolutions++
	// The deletes table may have been rolled back or dropped, which nothing else shows until it gets a delete.
	d.term.destinations[r.task.Key.Deletes].reload()
	switch {
	case event.BadFiles:
		for _, op := range r.deliveries {
			op.refused(fmt.Errorf("%w: %s", ledger.ErrBadFiles, event.Error))
		}
	case event.Stop && r.deliveries[0].report.redrive != nil:
		r.deliveries[0].refused(fmt.Errorf("%w: %s", maintenance.ErrRowsUnusable, event.Error))
	case event.Stop:
		d.setBack(true, status.Sentence("%s", event.Error))
	default:
		d.resolver.failures++
		d.setBack(false, status.Sentence("worker %s cannot resolve its updates: %s",
			status.Name(d.resolver.last), event.Error))
	}
}

// reviewResolution drops a resolution whose reports were withdrawn or have landed, and a task whose worker has gone. It
// gives a table that has work a resolver.
func (d *destination) reviewResolution() {
	first := d.firstDelivery()
	if r := d.resolution; r != nil && slices.ContainsFunc(r.deliveries, (*delivery).gone) {
		d.resolution = nil
	}
	if first == nil || first.files.Key == nil {
		d.resolver.wantedSince = time.Time{}
		return
	}
	// A dropped table that the settings do not name is no problem until a load finds that something waits for it.
	if deletes := d.awaitedDeletes(); deletes.head.UUID == "" && deletes.replaced() && deletes.failures == 0 &&
		!deletes.calling() {
		deletes.refresh()
	}
	r := d.resolution
	if r != nil && r.answer != nil {
		return
	}
	if r != nil {
		d.term.giveUpIfSilent(d.resolver.worker, r.givenAt)
	}
	if d.reviewResolver() {
		d.resolution = nil
	} else if r != nil && d.term.control.readThrough.Sub(r.heardAt) > repeatAfter {
		d.sendTask()
	}
}

// resolutionProblem says why a keyed table's updates wait, or returns nil.
func (d *destination) resolutionProblem() *control.Problem {
	if r := d.resolution; r != nil && r.answer == nil && r.progress.Indexed < r.progress.Rows {
		return &control.Problem{Table: d.name, Benign: true, Message: fmt.Sprintf(
			"its updates wait while worker %s indexes its keys: %d of %d rows so far",
			status.Name(d.resolver.worker), r.progress.Indexed, r.progress.Rows)}
	}
	if d.losses >= maxLosses && d.awaitsReports() {
		return &control.Problem{Table: d.name, Message: Outraced}
	}
	if since := d.resolver.wantedSince; !since.IsZero() && d.term.now.Sub(since) > SilenceTimeout {
		return &control.Problem{Table: d.name, Message: NoResolver}
	}
	return nil
}

// awaitsOthers reports whether a table's reports wait for something that will outlast the round: a conversion, a
// resolver, its index, or a deletes table that is failing.
func (d *destination) awaitsOthers() bool {
	deletes := d.awaitedDeletes()
	return d.cannotConvert() || deletes != nil && (deletes.problem != nil || d.resolutionProblem() != nil)
}

// awaitedDeletes returns the deletes table that the destination's next report depends on, or nil.
func (d *destination) awaitedDeletes() *destination {
	first := d.firstDelivery()
	if first == nil || first.files.Key == nil {
		return nil
	}
	return d.term.destinations[first.files.Key.Deletes]
}

// The problems of a keyed table.
const (
	NoResolver = "its updates must be resolved by a worker, and none can; start a worker of this release"
	Outraced   = "another writer keeps committing while its updates are being resolved, so the updates wait; " +
		"have that writer commit less often, and leave compaction to icefence"
)
