package resolve

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/filelist"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/resolve/keyindex"
)

// loadTimeout bounds the loading of a task's tables and lists of files.
const loadTimeout = 5 * time.Minute

// file is a file that a task reads or may delete rows from.
type file struct {
	dest.DataFile
	columns *columns
	// id is what the index knows the file by. It is empty for a key file, which never joins a table.
	id string
	// isReported is set for a file of the report numbered report, and not for a live file.
	isReported bool
	report     int

	// deleted holds the positions that Deletes deletes, once they have been read.
	deleted *roaring64.Bitmap
	// dead holds the positions that the task deletes.
	dead positions
}

func newFile(data dest.DataFile, c *columns) *file {
	hash := keyindex.HashOf(fmt.Appendf(nil, "%d %s", data.Rows, data.Path))
	id := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, hash.High), hash.Low)
	return &file{DataFile: data, columns: c, id: base64.RawStdEncoding.EncodeToString(id)}
}

func rowsOf(files []*file) (rows int64) {
	for _, f := range files {
		rows += f.Rows
	}
	return rows
}

// load finds the task's files, and how to read them.
func (j *job) load() error {
	if j.options.Tables == nil {
		return errors.New("this worker has no catalog; give every worker the group's settings")
	}
	ctx, cancel := context.WithTimeout(j.ctx, loadTimeout)
	defer cancel()
	pinned, err := j.options.Tables.PinHead(ctx, j.task.Table, j.task.SnapshotID)
	if err != nil {
		return fmt.Errorf("load the table: %w", err)
	}
	j.table = pinned.Table()
	switch {
	case j.table.UUID != j.task.UUID:
		return fmt.Errorf("the task is for the table with UUID %.40q, and this one has %s", j.task.UUID, j.table.UUID)
	case j.table.FormatVersion != j.task.FormatVersion:
		return fmt.Errorf("the task is for format version %d, and the table has version %d",
			j.task.FormatVersion, j.table.FormatVersion)
	case j.table.FormatVersion < 2:
		return stop("the table has format version %d, which has no delete files; set its format-version to 2 or 3",
			j.table.FormatVersion)
	}
	if j.rows, err = rowColumns(j.table, j.task.Key); err != nil {
		return stopError{err}
	}
	if err := j.loadLive(ctx, pinned, j.task.SnapshotID, j.rows); err != nil {
		return err
	}
	if err := j.loadRemembered(ctx); err != nil {
		return err
	}
	return j.loadReported(ctx)
}

func (j *job) loadLive(ctx context.Context, pinned dest.Snapshot, snapshotID int64, c *columns) error {
	files, err := pinned.Files(ctx, snapshotID)
	if err != nil {
		return err
	}
	for _, data := range files {
		if data.HasEqualityDeletes {
			return stop("table %s has equality deletes, which icefence does not apply; "+
				"rewrite its data files with the engine that wrote them", c.table.Name)
		}
		j.live = append(j.live, newFile(data, c))
	}
	return nil
}

// loadRemembered adds the files of the deletes table. Any version from the task's on will do, since only the deletes
// below the task's ledger count.
func (j *job) loadRemembered(ctx context.Context) error {
	name, wanted := j.task.Key.Deletes, j.task.Deletes
	pinned, err := j.options.Tables.PinHead(ctx, name, 0)
	if errors.Is(err, ledger.ErrNoTable) && wanted == (control.TableCommit{}) {
		return nil
	} else if err != nil {
		return fmt.Errorf("load the deletes table: %w", err)
	}
	if wanted != (control.TableCommit{}) {
		head, err := pinned.Head()
		if err != nil {
			return err
		}
		if head.UUID != wanted.UUID || head.Predates(wanted) || head.RolledBack {
			return fmt.Errorf("the catalog does not show commit %d of the deletes table %s with UUID %.40q",
				wanted.Number, name, wanted.UUID)
		}
	}
	c, err := deleteColumns(pinned.Table(), j.rows)
	if err != nil {
		return stop("table %s is not the deletes table of this key: %w; name another with `deletes-table`", name, err)
	}
	return j.loadLive(ctx, pinned, pinned.ID(), c)
}

func (j *job) loadReported(ctx context.Context) error {
	keyFiles, err := keyFileColumns(j.rows)
	if err != nil {
		return stopError{err}
	}
	named := make(map[string]bool, len(j.live))
	for _, f := range j.live {
		named[f.Path] = true
	}
	for i, report := range j.task.Reports {
		listed := report.Files
		if report.FilesAt != "" {
			listed, err = filelist.Load(ctx, j.table.StoreOf, report.FilesAt)
			if filelist.IsLost(err) {
				return badFilesError{err}
			} else if err != nil {
				return err
			}
		}
		for _, described := range listed {
			f := newFile(dest.DataFile{File: described}, j.rows)
			switch {
			case named[f.Path]:
				return badFiles("%.300q is named twice, or is in the table already", f.Path)
			case f.Content == control.ContentKeys:
				f.columns, f.id, f.SpecID, f.Partition = keyFiles, "", 0, nil
			case f.Content != control.ContentData:
				return badFiles("%.300q has the content %.40q, which no report may have", f.Path, f.Content)
			}
			named[f.Path], f.isReported, f.report = true, true, i
			j.reported = append(j.reported, f)
		}
	}
	return nil
}
