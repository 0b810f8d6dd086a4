package rewrite

import (
	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/record/column"
)

// outputs is the files that a job writes.
type outputs struct {
	*fileset.Set
	job   *job
	group control.RewriteGroup
	// open is nil between two files.
	open *fileset.DataFile
	// rows counts the rows of the open file and of its next row group.
	rows int64
	// list takes each finished file, and finishedRows counts their rows.
	list         func(control.File) error
	finishedRows int64
}

func newOutputs(j *job) *outputs {
	// Each write also yields to ingestion and checks for cancellation, since encoding a row group takes long.
	yield := func(string) (func(), error) { return func() {}, j.throttle.yield(j.ctx) }
	options := fileset.Options{Group: j.Group, Now: j.Now, Around: yield}
	set := fileset.New(&j.target.Table, options)
	return &outputs{Set: set, job: j, list: func(file control.File) error { return set.Add(j.ctx, file, 0) }}
}

// size is the memory that the open file takes.
func (o *outputs) size() int64 {
	if o.open == nil {
		return 0
	}
	return min(o.open.Size(), fileset.UploadBytes)
}

func (o *outputs) hasEnoughRows() bool {
	return o.job.task.FileRows > 0 && o.rows >= o.job.task.FileRows
}

// add writes a row group, and ends the file once it has the table's target size or the task's number of rows.
func (o *outputs) add(rows []*column.Buffer) (err error) {
	target := o.job.target
	if o.open == nil {
		if o.open, err = o.CreateDataFile(o.job.ctx, &target.Table, target.format); err != nil {
			return err
		}
	}
	if err := o.open.WriteGroup(rows); err != nil {
		return o.open.Explain(err)
	}
	if o.open.Size() < target.format.FileBytes && !o.hasEnoughRows() {
		return nil
	}
	return o.finishFile()
}

func (o *outputs) finishFile() error {
	if o.open == nil {
		return nil
	}
	file, err := o.open.Finish()
	if err != nil {
		return err
	}
	o.open, o.rows = nil, 0
	file.SpecID, file.Partition = o.group.SpecID, o.group.Partition
	file.Columns = o.job.target.forManifest(file.Columns)
	o.finishedRows += file.Rows
	return o.list(file)
}

func (o *outputs) abortFile() {
	if o.open != nil {
		o.open.Abort()
	}
}

// close discards the files that are not confirmed.
func (o *outputs) close() {
	o.abortFile()
	o.Close()
}

func (j *job) removeFiles() {
	if j.out == nil {
		return
	}
	if err := j.out.Remove(); err != nil {
		j.Log.Warn().Err(err).Str("table", j.task.Table).
			Msg("cannot remove rewritten files that were never reported; no table will name them")
	}
}
