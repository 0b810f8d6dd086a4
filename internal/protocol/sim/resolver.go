package sim

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/protocol/keyed"
)

// This file is a worker as the keyed table's resolver. It takes every decision from package keyed.

// indexingTime is how long a resolver takes for a file that it has not seen.
const indexingTime = 150 * time.Millisecond

var (
	errNoSnapshot     = errors.New("the task's snapshot is gone")
	errDeletesBehind  = errors.New("the deletes table lacks the commit that the task names")
	errEqualityDelete = errors.New("the table has an equality delete")
	errNoReportedFile = errors.New("a reported file is missing")
)

// resolver is what a worker keeps between tasks.
type resolver struct {
	index index
	// diskFails makes every task fail, and clockLag dates the files of an answer back.
	diskFails bool
	clockLag  time.Duration
}

// index holds facts about files: where each has which key. It never learns that a row has died.
type index struct {
	// key is what the ranks were read under.
	key *control.Key
	// files is indexed by [keyed.Row.File].
	files []*file
	rows  [maxKeys][]keyed.Row
}

func (x *index) has(f *file) bool { return slices.Contains(x.files, f) }

// add returns the file's number.
func (x *index) add(f *file) uint32 {
	if !x.has(f) {
		for position, r := range f.rows {
			row := keyed.Row{Rank: rankOf(r, x.key), File: uint32(len(x.files)), Position: int64(position)}
			x.rows[r.key] = append(x.rows[r.key], row)
		}
		x.files = append(x.files, f)
	}
	return uint32(slices.Index(x.files, f))
}

func rankOf(r *record, key *control.Key) (rank keyed.Rank) {
	if r.foreign() {
		return rank
	}
	if key.Order != "" && r.does == upserts {
		rank.Order = keyed.AppendOrderInt(nil, r.version)
	}
	rank.Topic, rank.Partition, rank.TimestampMs = r.partition.name, r.partition.index, r.ms
	rank.Offset = r.offset
	return rank
}

// resolve takes its time, and answers even if the task has been given up meanwhile.
func (w *worker) resolve(task control.ResolveTask) {
	t, f := w.catalog.byName[task.Table], w.fate(call{kind: resolveTask, from: &w.process})
	progress := control.IndexProgress{}
	for _, missing := range keyed.Unindexed(t.live(), w.index.has) {
		f.there, progress.Rows = f.there+indexingTime, progress.Rows+int64(len(missing.rows))
	}
	w.after(0, func() { w.step(claim.Indexing{Table: task.Table, Task: task.ID, Progress: progress}) })
	w.after(f.there, func() {
		result := claim.Resolved{Table: task.Table, Task: task.ID, Err: errDiskFull}
		if f.loss != requestLost && !w.diskFails {
			result.Resolution, result.Err = w.answer(t, task)
		}
		result.Stop = errors.Is(result.Err, errEqualityDelete)
		result.BadFiles = errors.Is(result.Err, errNoReportedFile)
		w.step(result)
	})
}

func (w *worker) answer(t *table, task control.ResolveTask) (control.Resolution, error) {
	base, found := t.snapshot(task.SnapshotID)
	if !found || task.UUID != t.uuid {
		return control.Resolution{}, errNoSnapshot
	}
	if t.hasEqualityDelete {
		return control.Resolution{}, errEqualityDelete
	}
	remembered, err := w.remembered(t.deletes, task)
	if err != nil {
		return control.Resolution{}, err
	}
	if !task.Key.Equal(w.index.key) {
		w.index = index{key: &task.Key}
	}
	for _, f := range keyed.Unindexed(base.files, w.index.has) {
		w.index.add(f)
	}
	changes, err := w.changesOf(t, task)
	if err != nil {
		return control.Resolution{}, err
	}

	var fold keyed.Fold
	dead := make([]*roaring64.Bitmap, len(w.index.files))
	for key := range maxKeys {
		fold.Reset()
		w.foldKey(&fold, key, &base, remembered, changes)
		for _, row := range fold.Dead {
			dead[row.File] = cmp.Or(dead[row.File], roaring64.New())
			dead[row.File].Add(uint64(row.Position))
		}
	}
	return control.Resolution{Files: w.writeDeletes(t, task, &base, dead), Counts: fold.Counts}, nil
}

// remembered reads the deletes table as it is now, which may be ahead of the task.
func (w *worker) remembered(from *table, task control.ResolveTask) ([]*record, error) {
	head := w.catalog.headOf(from)
	switch {
	case from.refusesLoads:
		return nil, errDenied
	case task.Deletes.Number > 0 && (head.UUID != task.Deletes.UUID || head.RolledBack || head.Predates(task.Deletes)):
		return nil, errDeletesBehind
	}
	return slices.DeleteFunc(slices.Clone(from.rows()), func(r *record) bool {
		return !keyed.Heeded(task.Ledger, r.partition.name, r.partition.index, r.offset)
	}), nil
}

// placed is a record of a task. Its row has a file and a position only if the record is an upsert.
type placed struct {
	*record
	row keyed.Row
}

// changesOf returns a task's records in the order in which they apply, and indexes their data files.
func (w *worker) changesOf(t *table, task control.ResolveTask) (changes []placed, _ error) {
	for _, report := range task.Reports {
		first := len(changes)
		for i, f := range w.catalog.filesOf(report) {
			if f.orphaned || f.deleted {
				for _, s := range t.streams {
					s.doubt()
				}
				return nil, errNoReportedFile
			}
			var number uint32
			if report.Files[i].Content != control.ContentKeys {
				number = w.index.add(f)
			}
			for position, r := range f.rows {
				row := keyed.Row{Rank: rankOf(r, &task.Key), File: number, Position: int64(position)}
				row.Redriven = report.RedrivenOnto != nil
				changes = append(changes, placed{r, row})
			}
		}
		slices.SortFunc(changes[first:], func(a, b placed) int {
			return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.partition.index, b.partition.index))
		})
	}
	return changes, nil
}

func (w *worker) foldKey(fold *keyed.Fold, key int, base *snapshot, remembered []*record, changes []placed) {
	if !slices.ContainsFunc(changes, func(c placed) bool { return c.touches(key) }) {
		return
	}
	for _, row := range w.index.rows[key] {
		f := w.index.files[row.File]
		inTask := slices.ContainsFunc(changes, func(c placed) bool {
			return c.does == upserts && c.row.File == row.File
		})
		if !inTask && keyed.IsLive(slices.Contains(base.files, f), base.deletedFrom(f), row.Position) {
			fold.Live = append(fold.Live, row)
		}
	}
	for _, r := range remembered {
		if r.touches(key) {
			fold.Remember(rankOf(r, w.index.key))
		}
	}
	for _, c := range changes {
		switch {
		case !c.touches(key):
		case c.does == truncates:
			fold.Truncate(c.row.Rank)
		case c.does == deletes:
			fold.Delete(c.row.Rank)
		case fold.Deleted(&c.row.Rank):
			w.reached["a delete keeps an older row out"]++
			fallthrough
		default:
			fold.Upsert(c.row)
		}
	}
}

// writeDeletes takes the dead positions of each file of the index, or nil.
func (w *worker) writeDeletes(
	t *table, task control.ResolveTask, base *snapshot, dead []*roaring64.Bitmap,
) control.TableFiles {
	files := control.TableFiles{Table: t.name, UUID: task.UUID, OldestFileMs: w.clock().Add(-w.clockLag).UnixMilli()}
	for number, positions := range dead {
		if positions == nil {
			continue
		}
		f := w.index.files[number]
		entry := control.File{Path: f.path, Content: control.ContentRemoved}
		if all, gone := keyed.Supersede(base.deletedFrom(f), positions, int64(len(f.rows))); !gone {
			written := w.catalog.newDeleteFile(t, f, all)
			written.createdMs, written.formatVersion = files.OldestFileMs, task.FormatVersion
			entry.Path, entry.Content, entry.ReferencedDataFile = written.path, control.ContentPositionDeletes, f.path
		}
		files.Files, files.FileCount = append(files.Files, entry), files.FileCount+1
	}
	return files
}
