package resolve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/resolve/keyindex"
)

// stopError is a failure that the same task would meet again, on any worker.
type stopError struct{ error }

func (e stopError) Unwrap() error { return e.error }

func stop(format string, args ...any) error { return stopError{fmt.Errorf(format, args...)} }

// badFilesError says that a reported file is missing or damaged.
type badFilesError struct{ error }

func (e badFilesError) Unwrap() error { return e.error }

func badFiles(format string, args ...any) error { return badFilesError{fmt.Errorf(format, args...)} }

// job is the state of one running task.
type job struct {
	*Resolver
	ctx  context.Context
	task control.ResolveTask
	kept *table
	// leave gives the job's place to a task that waits to load its table.
	leave func()

	table dest.Table
	// rows reads the keyed table's data files.
	rows *columns
	// live holds the live files of the snapshot and of the deletes table, and reported those of the reports.
	live, reported []*file
	// out is nil until the answer is begun.
	out *fileset.Set
	// charged is the memory of the files' positions, as far as the meter counts it for the job.
	charged int64
}

func (j *job) run() claim.Resolved {
	resolution, err := j.resolve()
	if err != nil {
		j.removeFiles()
	}
	_, stops := errors.AsType[stopError](err)
	_, bad := errors.AsType[badFilesError](err)
	return claim.Resolved{
		Table: j.task.Table, Task: j.task.ID, Resolution: resolution, Err: err, Stop: stops, BadFiles: bad,
	}
}

func (j *job) resolve() (resolution control.Resolution, err error) {
	select {
	case j.kept.turn <- struct{}{}:
		defer func() { <-j.kept.turn }()
	case <-j.ctx.Done():
		return resolution, j.ctx.Err()
	}
	defer j.kept.unindexed.Store(0)
	if j.leave, err = j.memory.admit(j.ctx); err != nil {
		return resolution, err
	}
	defer j.leave()
	if err := j.memory.step(j.ctx, 0, func(int64) error { return j.load() }); err != nil {
		return resolution, err
	}
	name := fmt.Sprintf("%q %q %q", j.options.Group, j.task.Table, j.task.UUID)
	attempt := func(index *keyindex.Index) error {
		if err := j.catchUp(index); err != nil {
			return err
		}
		return j.memory.step(j.ctx, rowsOf(j.reported), func(bytes int64) (err error) {
			resolution, err = j.answer(index, bytes)
			return err
		})
	}
	if err = j.indexes.Use(name, j.rows.meaning, attempt); errors.Is(err, keyindex.ErrDamaged) {
		j.options.Log.Warn().Err(err).Str("table", j.task.Table).Msg("rebuilding a keyed table's index")
		j.removeFiles()
		err = j.indexes.Use(name, j.rows.meaning, attempt)
	}
	return resolution, err
}

// classify says who is at fault if a file could not be read.
func (j *job) classify(err error) error {
	switch unread, isUnread := errors.AsType[*scan.Error](err); {
	case !isUnread || !unread.Lasting:
		return err
	case slices.ContainsFunc(j.reported, func(f *file) bool { return f.Path == unread.Path }):
		return badFilesError{err}
	case errors.Is(err, fs.ErrNotExist):
		return err // The snapshot may have expired.
	}
	return stop("%w; restore that file, or rewrite it with another engine", err)
}

func (j *job) removeFiles() {
	if j.out == nil {
		return
	}
	if err := j.out.Remove(); err != nil {
		j.options.Log.Warn().Err(err).Str("table", j.task.Table).
			Msg("cannot remove a resolution's files that were never reported; no table will name them")
	}
}
