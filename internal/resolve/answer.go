package resolve

import (
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/posdelete"
	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/resolve/keyindex"
)

// answer applies the reports to an index that holds every live file.
func (j *job) answer(index *keyindex.Index, memory int64) (resolution control.Resolution, err error) {
	defer func() { j.charge(-j.charged) }()
	j.out = fileset.New(&j.table, fileset.Options{Group: j.options.Group, Now: j.now, Meter: j.options.Meter})
	defer j.out.Close()
	files := slices.Concat(j.live, j.reported)
	for _, f := range files {
		f.deleted, f.dead = j.kept.deleted.get(f), positions{}
	}

	if resolution.Counts, err = j.markDeadRows(index, memory); err != nil {
		return resolution, err
	}
	changed, err := j.supersede(files)
	if err != nil {
		return resolution, err
	}
	if changed, err = j.rewriteMostlyDeleted(changed, memory); err != nil {
		return resolution, err
	}
	if err := j.writeDeletes(changed); err != nil {
		return resolution, err
	}
	j.kept.deleted.replace(j.memory, files)
	if j.out.Overflows() {
		err = j.out.FinishList(j.ctx)
	}
	resolution.Files = j.out.Summary
	if resolution.Files.FileCount > 0 && resolution.Files.OldestFileMs == 0 {
		// An answer that only removes files has created none, and must not count as older than the cut-off.
		resolution.Files.OldestFileMs = j.now().UnixMilli()
	}
	return resolution, err
}

// now is never before the table's cut-off, even if this worker's clock is behind.
func (j *job) now() time.Time {
	return time.UnixMilli(max(j.options.Now().UnixMilli(), j.task.CutoffMs))
}

// markDeadRows joins the reports with the index, and adds their files to it.
func (j *job) markDeadRows(index *keyindex.Index, memory int64) (counts control.KeyCounts, _ error) {
	batch, numbered, err := j.sortFiles(j.ctx, index, j.reported, memory, func(int) {})
	if err != nil {
		return counts, err
	}
	defer batch.Close()
	for _, f := range j.live {
		if number, known := index.Number(f.id); known {
			numbered[number] = f
		}
	}
	if counts, err = j.join(index, batch, numbered, memory); err != nil {
		return counts, err
	}
	// The next task forgets the reports' files again unless they have landed.
	return counts, batch.Commit()
}

// supersede adds each file's dead rows to its deleted positions. It removes the files that have no row left, and
// returns the others that have lost rows.
func (j *job) supersede(files []*file) (changed []*file, _ error) {
	for _, f := range files {
		dead := f.dead.take()
		if dead == nil {
			continue
		}
		all, gone := keyed.Supersede(f.deleted, dead, f.Rows)
		if !gone {
			f.deleted, changed = all, append(changed, f)
		} else if err := j.remove(f); err != nil {
			return nil, err
		}
	}
	return changed, nil
}

// remove lists a data file as one that leaves the table, or never joins it.
func (j *job) remove(f *file) error {
	f.deleted = nil
	return j.out.Add(j.ctx, control.File{Path: f.Path, Content: control.ContentRemoved}, 0)
}

// writeDeletes lists a delete file for each of some data files. It leaves them as they will be after the commit.
func (j *job) writeDeletes(changed []*file) (err error) {
	writer := posdelete.NewWriter(j.ctx, j.out, &j.table)
	for i := 0; i < len(changed) && err == nil; i++ {
		err = writer.Add(changed[i].File, changed[i].deleted)
	}
	written, finishErr := writer.Finish()
	if err != nil {
		return err
	}
	for i := range written {
		changed[i].Deletes = written[i : i+1]
	}
	return finishErr
}
