package commit

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/listing"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// badResolution keeps only the text of its cause. The reports are not at fault, so they must be resolved again and not
// refused.
func badResolution(cause error) error {
	return errors.New("the resolution of its updates is unusable, and will be made again: " +
		strings.TrimPrefix(cause.Error(), ledger.ErrBadFiles.Error()+": "))
}

// resolution checks a resolver's answer against the snapshot and the reports that it is committed with.
type resolution struct {
	files *validator
	live  *listing.Listing
	draft snapshot.Draft
	// written holds the data files that the resolver wrote.
	written []iceberg.DataFile
	// touched holds the data files that lose rows.
	touched map[string]bool
	// awaited holds the deletes of the data files that the snapshot lacks, and that the change must therefore add.
	// A nil value says that the data file is removed.
	awaited map[string]iceberg.DataFile
}

// draftOfUpdates adds the reports' data files to a keyed table, and applies their resolution.
func draftOfUpdates(
	ctx context.Context, reported *validator, live *listing.Listing, reports []ledger.Step, answer control.TableFiles,
) (snapshot.Draft, error) {
	r := &resolution{
		files: newValidator(reported.stores, reported.meta, reported.owner, reported.cutoffMs), live: live,
		touched: map[string]bool{}, awaited: map[string]iceberg.DataFile{},
		draft: snapshot.Draft{Removed: map[string]bool{}},
	}
	for file, err := range r.files.counted(ctx, answer) {
		if err == nil {
			err = r.take(file)
		}
		if err != nil {
			return snapshot.Draft{}, badResolution(err)
		}
	}
	reported.takesKeyFiles = true
	for _, step := range reports {
		if step.Append == nil {
			return snapshot.Draft{}, errors.New("only appends may come before a resolution")
		}
		r.draft.Later = append(r.draft.Later, r.surviving(reported.dataFiles(ctx, step.Append.Files)))
	}
	r.draft.Later = append(r.draft.Later, r.last)
	r.draft.Untouched = live.Untouched(r.draft)
	return r.draft, nil
}

// take checks one of the resolution's files, as far as the snapshot allows.
func (r *resolution) take(file control.File) error {
	if _, isLive := r.live.Find(file.Path); isLive && file.Content != control.ContentRemoved {
		return fmt.Errorf("%.300q is in the table already", file.Path)
	}
	switch file.Content {
	case control.ContentRemoved:
		return r.takeDeletes(file.Path, nil)
	case control.ContentPositionDeletes:
		deletes, err := r.files.deleteFile(file)
		if err != nil {
			return err
		}
		r.draft.Deletes = append(r.draft.Deletes, deletes)
		return r.takeDeletes(file.ReferencedDataFile, deletes)
	}
	written, err := r.files.dataFile(file)
	r.written = append(r.written, written)
	return err
}

// takeDeletes notes a data file's new deletes, which are nil if it is removed.
func (r *resolution) takeDeletes(path string, deletes iceberg.DataFile) error {
	if r.touched[path] {
		return fmt.Errorf("it deletes from %.300q twice", path)
	}
	r.touched[path] = true
	target, isLive := r.live.Find(path)
	switch {
	case !isLive:
		r.awaited[path] = deletes
		return nil
	case deletes == nil:
		r.draft.Removed[path] = true
		return nil
	}
	for _, earlier := range target.Deletes {
		// Another engine's position delete file may repeat a position, so its count proves nothing.
		isExact := earlier.ContentBytes > 0 || filename.OfAnyOwner(earlier.Path)
		if isExact && deletes.Count() < earlier.Rows {
			return fmt.Errorf("it deletes %d rows of %.300q, of which %d are deleted already",
				deletes.Count(), path, earlier.Rows)
		}
	}
	return r.checkFit(deletes, target.File)
}

// checkFit requires that deletes leave a row of their data file, and lie in its table partition.
func (r *resolution) checkFit(deletes iceberg.DataFile, target control.File) error {
	if deletes.Count() >= target.Rows {
		return fmt.Errorf("it keeps %.300q, but deletes %d of its %d rows", target.Path, deletes.Count(), target.Rows)
	}
	sameValue := func(a, b []byte) bool { return (a == nil) == (b == nil) && string(a) == string(b) }
	if int(deletes.SpecID()) != target.SpecID ||
		!slices.EqualFunc(r.files.partitionOf(deletes), target.Partition, sameValue) {
		return fmt.Errorf("its deletes of %.300q are in another table partition than that file", target.Path)
	}
	return nil
}

// surviving yields the reported files that the resolution does not remove.
func (r *resolution) surviving(files iter.Seq2[iceberg.DataFile, error]) iter.Seq2[iceberg.DataFile, error] {
	return func(yield func(iceberg.DataFile, error) bool) {
		for file, err := range files {
			survives := false
			if err == nil {
				survives, err = r.meet(file)
			}
			if (survives || err != nil) && !yield(file, err) {
				return
			}
		}
	}
}

// meet checks a reported file against the snapshot and the resolution.
func (r *resolution) meet(file iceberg.DataFile) (survives bool, _ error) {
	path := file.FilePath()
	if _, isLive := r.live.Find(path); isLive {
		return false, badFiles("%.300q is in the table already", path)
	}
	if r.files.named[path] {
		return false, badResolution(fmt.Errorf("it lists the reported file %.300q as its own", path))
	}
	deletes, isAwaited := r.awaited[path]
	delete(r.awaited, path)
	if deletes == nil {
		return !isAwaited, nil
	}
	target := control.File{
		Path: path, Rows: file.Count(), SpecID: int(file.SpecID()), Partition: r.files.partitionOf(file),
	}
	if err := r.checkFit(deletes, target); err != nil {
		return false, badResolution(err)
	}
	return true, nil
}

// last follows the reported files. It yields the resolver's data files, unless the resolution concerns an unknown file.
func (r *resolution) last(yield func(iceberg.DataFile, error) bool) {
	if len(r.awaited) > 0 {
		yield(nil, badResolution(fmt.Errorf("it deletes from %.300q, which is neither in the table nor reported",
			slices.Min(slices.Collect(maps.Keys(r.awaited))))))
		return
	}
	for i := 0; i < len(r.written) && yield(r.written[i], nil); {
		i++
	}
}
