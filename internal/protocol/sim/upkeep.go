package sim

import (
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// keptSnapshots is how many snapshots survive an expiry.
const keptSnapshots = 4

var errNoInput = errors.New("an input is gone or damaged")

func (c *catalog) plan(t *table, wanted ledger.PlanRequest) []control.RewriteTask {
	if t.deletes != nil && c.chance(c.meddling) {
		c.eraseSomeRow(t, time.Second)
	}
	free := slices.DeleteFunc(slices.Clone(t.live()), func(f *file) bool {
		return slices.Contains(wanted.Avoid, f.path) || slices.ContainsFunc(wanted.Busy,
			func(task control.RewriteTask) bool { return slices.Contains(c.inputsOf(task), f) })
	})
	var tasks []control.RewriteTask
	for files := range slices.Chunk(free, 3) {
		awaited := len(files) > 1 && slices.ContainsFunc(files, func(f *file) bool {
			return time.UnixMilli(f.createdMs).Before(wanted.Before)
		})
		deleted := slices.ContainsFunc(files, func(f *file) bool { return t.current().deleteFileOf(f) != nil })
		if len(tasks) == wanted.Tasks || (len(files) < 3 && !awaited && !deleted) {
			break
		}
		tasks = append(tasks, t.taskOf(files))
	}
	return tasks
}

func (t *table) taskOf(files []*file) control.RewriteTask {
	var group control.RewriteGroup
	for _, f := range files {
		input := control.RewriteInput{Path: f.path, Bytes: largeFileBytes}
		if deleteFile := t.current().deleteFileOf(f); deleteFile != nil {
			input.Deletes = deleteFile.path
		}
		group.Inputs = append(group.Inputs, input)
	}
	return control.RewriteTask{Table: t.name, UUID: t.uuid, Groups: []control.RewriteGroup{group}}
}

func (c *catalog) inputsOf(task control.RewriteTask) (inputs []*file) {
	for _, group := range task.Groups {
		for _, input := range group.Inputs {
			inputs = append(inputs, c.files[input.Path])
		}
	}
	return inputs
}

// rewrite takes its time, and answers even if the task has been given up meanwhile. For a keyed table it takes
// long enough for updates to land.
func (w *worker) rewrite(task control.RewriteTask) {
	t, inputs := w.catalog.byName[task.Table], w.catalog.inputsOf(task)
	var rows []*record
	for i, input := range inputs {
		rows = appendKept(rows, input, w.catalog.droppedBy(task.Groups[0].Inputs[i]))
	}
	result, longest := claim.Rewrote{Task: task.ID}, time.Second
	switch {
	case task.Reported != nil:
		result = w.convert(task)
	case task.Redrive != nil:
		result = w.rewriteLetters(task, rows)
	default:
		if result.Files, result.Lossy = w.writeOutputs(task, without(task.Filter, rows)); result.Lossy != "" {
			result.Err = errLossy
		}
		if t.deletes != nil && task.Filter == nil {
			longest = 2 * w.interval
		}
	}
	f := w.fate(call{kind: flushFiles, from: &w.process})
	w.after(f.there+w.between(0, longest), func() {
		for _, input := range inputs {
			if input.deleted || input.damaged {
				result.Err, result.Unread, result.Lasting = errNoInput, input.path, true
			}
		}
		if f.loss != nothingLost {
			result.Err = errDiskFull
		}
		w.step(result)
	})
}

// writeOutputs gives a keyed table two outputs, so that carried positions cross from one file to the next.
func (w *worker) writeOutputs(task control.RewriteTask, rows []*record) (files control.TableFiles, lossy string) {
	t, fileRows := w.catalog.byName[task.Table], max(1, len(rows))
	if t.deletes != nil && task.Filter == nil {
		fileRows = max(3, (len(rows)+1)/2)
	}
	files = control.TableFiles{Table: task.Table, UUID: task.UUID, OldestFileMs: w.clock().UnixMilli()}
	for part := range slices.Chunk(rows, fileRows) {
		output := w.catalog.newFile(t, task.UUID, files.OldestFileMs, part)
		lossy = t.stamp(output, task.Retype)
		files.Files, files.FileCount = append(files.Files, control.File{Path: output.path}), files.FileCount+1
	}
	return files, lossy
}

// landUpkeep is a swap that must leave the rows as they are.
func (c *catalog) landUpkeep(t *table, number int64, change ledger.Change) error {
	next := t.draft()
	if rewrite := change.Steps[0].Rewrite; rewrite != nil {
		if err := c.landCompaction(t, &next, rewrite, change.State.Epoch); err != nil {
			return err
		}
		c.reached["a rewrite lands"]++
		if change.State.Epoch < c.broker.elected {
			c.reached["a zombie lands a rewrite"]++
		}
	}
	switch before, after := t.current().visible(), next.visible(); {
	case t.rolledBack:
		c.fail("silent: upkeep hid that table %s was rolled back", t.name)
	case len(after) > len(before):
		c.fail("twice: upkeep took table %s from %d rows to %d", t.name, len(before), len(after))
	case slices.ContainsFunc(before, func(r *record) bool { return !slices.Contains(after, r) }):
		c.fail("lost: upkeep took table %s from %d rows to %d others", t.name, len(before), len(after))
	case !reflect.DeepEqual(t.state.Clone().Topics, change.State.Topics) ||
		t.state.ValidThroughMs != change.State.ValidThroughMs:
		c.fail("rewound: upkeep changed the progress in table %s", t.name)
	}
	c.addSnapshot(t, number, change.State, next)
	return nil
}

// landRewrite returns the rewrite's new files.
func (c *catalog) landRewrite(t *table, rewrite *ledger.Rewrite, epoch int64) []*file {
	if c.decidedRewrites[rewrite.Task.ID] != epoch {
		c.fail("undecided: table %s took a rewrite that no transaction of this term had decided", t.name)
	}
	outputs := c.filesOf(rewrite.Files)
	for _, f := range outputs {
		f.committed = true
	}
	return outputs
}

// named returns the files of the snapshots that have not expired.
func (t *table) named() map[*file]bool {
	named := map[*file]bool{}
	for _, s := range t.history[t.expired:] {
		for _, f := range slices.Concat(s.files, s.deletes) {
			named[f] = true
		}
	}
	return named
}

func (c *catalog) expire(t *table) {
	if !c.upkeep.Enabled || len(t.history)-t.expired < 2*keptSnapshots {
		return
	}
	c.reached["snapshots expire"]++
	before := t.named()
	t.expired = len(t.history) - keptSnapshots
	after := t.named()
	for f := range before {
		f.deleted = f.deleted || !after[f]
	}
}

// sweep chooses orphans by the table's current metadata. Its deletions come at any later time, since nothing can fence
// them.
func (c *catalog) sweep(t *table) int {
	named, removed := t.named(), 0
	for _, f := range t.written {
		if f.uuid != t.uuid || f.deleted || named[f] || f.createdMs >= t.state.CutoffMs {
			continue
		}
		removed++
		c.reached["an orphan is deleted"]++
		c.after(pick(c.world, []time.Duration{0, c.outage()}), func() {
			f.deleted = true
			if slices.Contains(t.live(), f) || slices.Contains(t.current().deletes, f) {
				c.fail("lost: a sweep deleted %s, which is in table %s", f.path, t.name)
			}
		})
	}
	return removed
}

func (w *world) askForUpkeep(t *table) string {
	request := &control.UpkeepRequest{ID: w.newID("upkeep"), Table: t.name}
	w.broker.append(request, nil)
	return request.ID
}
