package commit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"strings"
	"time"
	"unicode"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/filelist"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

const maxFileListBytes = 256 << 20

var errUnknownID = errors.New("the table has no such id")

func badFiles(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ledger.ErrBadFiles, fmt.Errorf(format, args...))
}

// validator checks the files of one change, since anyone who can write to the control topic can send a report.
type validator struct {
	stores fileio.Stores
	meta   table.Metadata
	folder string
	owner  filename.Owner
	// cutoffMs is the head's. An older file may have been deleted as an orphan.
	cutoffMs int64
	named    map[string]bool
	layouts  map[layoutID]*layout
	// puffinBytes holds the size of each Puffin file, and vectors the deletion vectors in them.
	puffinBytes map[string]int64
	vectors     map[vectorID]bool
	// takesKeyFiles is set if the change has a resolution, which has applied the key files.
	takesKeyFiles bool
	// newFields holds the fields that a retype's outputs have besides those of their schema.
	newFields []iceberg.NestedField
}

func newValidator(stores fileio.Stores, meta table.Metadata, owner filename.Owner, cutoffMs int64) *validator {
	return &validator{
		stores: stores, meta: meta, folder: fileio.DataLocation(meta) + "/", owner: owner, cutoffMs: cutoffMs,
		named: map[string]bool{}, layouts: map[layoutID]*layout{},
		puffinBytes: map[string]int64{}, vectors: map[vectorID]bool{},
	}
}

// dataFiles validates and yields the data files one by one, since a list may be too long to hold. An error ends the
// sequence, and invalidates all the files that were yielded before it.
func (r *validator) dataFiles(ctx context.Context, files control.TableFiles) iter.Seq2[iceberg.DataFile, error] {
	return func(yield func(iceberg.DataFile, error) bool) {
		for file, err := range r.counted(ctx, files) {
			var dataFile iceberg.DataFile
			switch {
			case err != nil:
			case file.Content == control.ContentKeys && r.takesKeyFiles:
				err = r.claim(file.Path)
			default:
				dataFile, err = r.dataFile(file)
			}
			if (dataFile != nil || err != nil) && !yield(dataFile, err) || err != nil {
				return
			}
		}
	}
}

// counted yields the listed files, and ends with an error if they do not add up to their totals.
func (r *validator) counted(ctx context.Context, files control.TableFiles) iter.Seq2[control.File, error] {
	return func(yield func(control.File, error) bool) {
		var count int
		var rows, bytes int64
		for file, err := range r.listed(ctx, files) {
			if !yield(file, err) || err != nil {
				return
			}
			count, bytes = count+1, bytes+file.Bytes
			if file.Content != control.ContentKeys {
				rows += file.Rows
			}
			if rows < 0 || bytes < 0 {
				yield(control.File{}, badFiles("their sizes overflow"))
				return
			}
		}
		if count != files.FileCount || rows != files.Rows || bytes != files.Bytes {
			yield(control.File{}, badFiles("the report promises %d files, %d rows and %d bytes, "+
				"but lists %d, %d and %d", files.FileCount, files.Rows, files.Bytes, count, rows, bytes))
		}
	}
}

func (r *validator) listed(ctx context.Context, files control.TableFiles) iter.Seq2[control.File, error] {
	return func(yield func(control.File, error) bool) {
		var err error
		switch uuid := r.meta.TableUUID().String(); {
		case files.UUID != "" && files.UUID != uuid:
			err = badFiles("they were written for the table with UUID %.40q, and this one has %s", files.UUID, uuid)
		case files.FilesAt == "":
			for i := 0; i < len(files.Files) && yield(files.Files[i], nil); {
				i++
			}
		case len(files.Files) > 0:
			err = badFiles("the report both lists files and points to a list")
		default:
			err = r.readList(ctx, files.FilesAt, yield)
		}
		if err != nil {
			yield(control.File{}, err)
		}
	}
}

// claim accepts a path that is under the data location and new in this change.
// It requires a clean path, so that two spellings cannot name one file.
func (r *validator) claim(path string) error {
	rest, inside := strings.CutPrefix(path, r.folder)
	if !inside || rest == "." || !fs.ValidPath(rest) || strings.ContainsFunc(rest, unicode.IsControl) {
		return badFiles("%.300q is not a plain path under the table's data location %s", path, r.folder)
	}
	if createdMs, ours := r.owner.CreatedMs(path); ours && createdMs < r.cutoffMs {
		return badFiles("%.300q is older than the table's cut-off for orphans, %s; "+
			"check the worker's clock and upkeep.orphan-age",
			path, time.UnixMilli(r.cutoffMs).UTC().Format(time.RFC3339))
	}
	if r.named[path] {
		return badFiles("%.300q is named twice", path)
	}
	r.named[path] = true
	return nil
}

func (r *validator) readList(ctx context.Context, path string, yield func(control.File, error) bool) error {
	if err := r.claim(path); err != nil {
		return err
	}
	list, err := r.stores.Open(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return badFiles("the file list %.300q is missing", path)
	} else if err != nil {
		return fmt.Errorf("read the file list: %w", err)
	}
	defer func() { _ = list.Close() }()
	bounded := &io.LimitedReader{R: list, N: maxFileListBytes + 1}
	for file, err := range filelist.Read(bounded) {
		switch {
		case bounded.N == 0:
			return badFiles("the file list %.300q is larger than %d bytes", path, maxFileListBytes)
		case errors.Is(err, filelist.ErrMalformed):
			return badFiles("the file list %.300q: %w", path, err)
		case errors.Is(err, fs.ErrNotExist):
			return badFiles("the file list %.300q is missing", path)
		case err != nil:
			return fmt.Errorf("read the file list %.300q: %w", path, err)
		case !yield(file, nil):
			return nil
		}
	}
	return nil
}

func (r *validator) dataFile(file control.File) (iceberg.DataFile, error) {
	if err := r.claim(file.Path); err != nil {
		return nil, err
	}
	switch file.Content {
	case control.ContentData:
	case control.ContentKeys, control.ContentPositionDeletes, control.ContentRemoved:
		return nil, badFiles("%.300q has the content %q, where only data files belong", file.Path, file.Content)
	default:
		return nil, badFiles("%.300q has the unknown content %.40q", file.Path, file.Content)
	}
	found, err := r.layoutOf(file)
	if err == nil {
		err = found.outdated
	}
	if err != nil {
		return nil, err
	}
	dataFile, err := found.dataFile(file)
	if err != nil {
		return nil, badFiles("%.300q: %w", file.Path, err)
	}
	return dataFile, nil
}

func (r *validator) layoutOf(file control.File) (*layout, error) {
	id := layoutID{file.SchemaID, file.SpecID}
	if r.layouts[id] == nil {
		found, err := findLayout(r.meta, id)
		if err != nil {
			return nil, fmt.Errorf("%.300q: %w", file.Path, err)
		}
		found.outdated, found.newFields = r.checkCurrent(found.schema), r.newFields
		r.layouts[id] = found
	}
	return r.layouts[id], nil
}

// partitionOf returns the partition values of a checked file, as a listing of the table would.
func (r *validator) partitionOf(file iceberg.DataFile) [][]byte {
	values, _ := snapshot.PartitionValues(file, snapshot.PartitionFields(r.meta, int(file.SpecID())))
	return values
}
