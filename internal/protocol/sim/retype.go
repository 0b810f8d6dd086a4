package sim

import (
	"errors"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// This file is the catalog's and the workers' side of retypes. One field id stands for all of a table's columns, and is
// also its schema's id.

// Whatever is asked of these columns fails: at once, or at the first task.
const refusedColumn, lossyColumn = "key", "lossy"

var (
	columns  = []string{"a", "b", "c", refusedColumn, lossyColumn}
	errLossy = errors.New("a value would be lost")
)

// schema is the columns of a [table].
type schema struct {
	field, lastField int
	// widened holds the columns that need no widening any more.
	widened []string
}

// fields is the part of a [file] that says which columns it has.
type fields struct {
	field int
	// added is a retype's new field, which the file holds beside the other.
	added int
	// widening is set if one of the file's rows called for it.
	widening *control.TypeChange
}

func (f fields) has(field int) bool { return f.field == field || (f.added == field && field != 0) }

func (w *world) askForRetype(t *table) {
	w.askForJob(&control.JobRequest{
		Table: t.name, Retype: &control.TypeChange{Column: pick(w, columns), To: "string", Source: control.Stated},
	})
}

// callForWidening has some of a flush's rows call for a wider column.
func (w *worker) callForWidening(result *claim.Flushed) {
	if len(result.Tables) == 0 || len(result.Tables[0].Files) == 0 || !w.chance(w.catalog.drift) {
		return
	}
	files := result.Tables[0]
	change := control.TypeChange{Column: pick(w.world, columns), To: "double", Source: control.Guessed}
	w.catalog.filesOf(files)[0].widening = &change
	result.Widenings = map[string][]control.TypeChange{files.Table: {change}}
}

func (c *catalog) prepare(t *table, changes []control.TypeChange) (prepared ledger.Prepared) {
	retype := &control.Retype{SchemaID: t.field, Replaces: map[int]int{t.lastField + 1: t.field}}
	for _, change := range changes {
		switch {
		case change.Column == refusedColumn:
			prepared.Refused = map[control.TypeChange]string{change: "it is the key"}
		case change.Source == control.Stated || !slices.Contains(t.widened, change.Column):
			retype.Changes, prepared.Retype = append(retype.Changes, change), retype
		}
	}
	prepared.Bytes = int64(len(t.rows())) * rowBytes
	return prepared
}

// newFieldOf returns the id that a retype adds.
func (t *table) newFieldOf(retype *control.Retype) (int, error) {
	for id := 1; id <= t.lastField+1; id++ {
		if old, named := retype.Replaces[id]; named && old == t.field {
			return id, nil
		}
	}
	return 0, ledger.ErrRetypeOutdated
}

func (c *catalog) planJob(t *table, wanted ledger.JobPlanRequest) (plan ledger.JobPlan, err error) {
	due := func(f *file) bool { return wanted.Sequence == 0 || f.sequence < wanted.Sequence }
	if retype := wanted.Job.Retype; retype != nil {
		var added int
		if added, err = t.newFieldOf(retype); err != nil {
			return plan, err
		}
		due = func(f *file) bool { return !f.has(added) }
	}
	left := slices.DeleteFunc(slices.Clone(t.live()), func(f *file) bool {
		return !due(f) || slices.Contains(wanted.Skip, f.path)
	})
	// Files count as large, so that records keep landing until the last tasks.
	plan.Sequence, plan.Bytes = int64(t.version)+1, int64(len(left))*largeFileBytes
	for files := range slices.Chunk(left, 3) {
		if len(plan.Tasks) < wanted.Tasks {
			plan.Tasks = append(plan.Tasks, t.taskOf(files))
		}
	}
	return plan, nil
}

// stamp gives a rewrite's output its columns, and says what a retype would lose.
func (t *table) stamp(output *file, retype *control.Retype) (lossy string) {
	output.field = t.field
	if retype == nil {
		return ""
	}
	output.added, _ = t.newFieldOf(retype)
	if slices.ContainsFunc(retype.Changes, func(c control.TypeChange) bool { return c.Column == lossyColumn }) {
		return lossyColumn
	}
	return ""
}

// convert writes a report's data files again.
func (w *worker) convert(task control.RewriteTask) claim.Rewrote {
	t, files := w.catalog.byName[task.Table], *task.Reported
	files.Files = slices.Clone(files.Files)
	for i, input := range w.catalog.filesOf(files) {
		if input.deleted || input.orphaned {
			for _, s := range t.streams {
				s.doubt()
			}
			return claim.Rewrote{Task: task.ID, Err: errNoInput, Lasting: true}
		}
		if files.Files[i].Content == control.ContentData {
			output := w.catalog.newFile(t, input.uuid, w.clock().UnixMilli(), input.rows)
			output.reported, output.field, output.widening = input, t.field, input.widening
			files.Files[i].Path, files.Files[i].SchemaID = output.path, t.field
		}
	}
	return claim.Rewrote{Task: task.ID, Files: files}
}

// checkFields refuses the data files that lack the table's columns.
func (c *catalog) checkFields(t *table, change ledger.Change) error {
	for _, step := range change.Steps {
		switch {
		case c.NoConversion:
		case step.Append != nil:
			if slices.ContainsFunc(step.Append.Files.Files, func(f control.File) bool {
				return f.Content == control.ContentData && f.SchemaID != t.field
			}) {
				c.reached["a report predates a retype"]++
				needed := &ledger.ConversionNeededError{}
				for id := range t.field {
					needed.SchemaIDs = append(needed.SchemaIDs, id)
				}
				return needed
			}
		case step.Rewrite != nil:
			if slices.ContainsFunc(c.filesOf(step.Rewrite.Files), func(f *file) bool { return !f.has(t.field) }) {
				return ledger.ErrBadFiles
			}
		}
	}
	return nil
}

// landRetype reserves a retype's field, or makes it the table's.
func (c *catalog) landRetype(t *table, step *ledger.RetypeStep, epoch int64) error {
	added, err := t.newFieldOf(&step.Retype)
	switch {
	case err != nil || (!step.Finish && added <= t.lastField):
		return ledger.ErrRetypeOutdated
	case !step.Finish:
		t.lastField, t.retypedIn = added, epoch
		return nil
	case slices.ContainsFunc(t.live(), func(f *file) bool { return !f.has(added) }):
		c.reached["a file lands just before a retype finishes"]++
		return ledger.ErrUnconverted
	}
	c.reached["a retype finishes"]++
	if epoch > t.retypedIn {
		c.reached["a successor finishes a retype"]++
	}
	if t.state.Key != nil {
		c.reached["a keyed table is retyped"]++
	}
	t.field = added
	for _, change := range step.Changes {
		t.widened = append(t.widened, change.Column)
	}
	return nil
}

// checkWhole demands that no reader sees a column that only some files have. A rollback brings older files back.
func (c *catalog) checkWhole(t *table, next *snapshot) {
	for _, f := range next.files {
		if !f.has(t.field) && !t.harmed {
			c.fail("half-filled: table %s has field %d, which %s lacks", t.name, t.field, f.path)
		}
	}
}

// checkWidened demands that each widening which a landed row called for was made or refused.
func (c *catalog) checkWidened(t *table) {
	for _, f := range t.written {
		if change := f.widening; change != nil && f.committed && !t.harmed && !t.unseen() &&
			!slices.Contains(t.widened, change.Column) && !t.state.HasWidening(*change) {
			c.fail("forgotten: table %s took %s, and has neither made nor refused %v", t.name, f.path, *change)
		}
	}
}
