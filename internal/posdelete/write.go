// Package posdelete reads and writes the deleted positions of data files: as position delete files in a table of format
// version 2, and as deletion vectors from version 3 on.
package posdelete

import (
	"bytes"
	"context"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go/puffin"
	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/fileset"
)

const (
	// filesAtOnce bounds the files that are uploaded or read side by side.
	filesAtOnce = 16
	// A Puffin file ends at puffinBytes or at puffinVectors. Some readers fetch the whole file, or decode its whole
	// footer, for each vector.
	puffinBytes   = 1 << 20
	puffinVectors = 256
)

// Writer writes the delete files of one commit. One goroutine uses it, and must call [Writer.Finish].
type Writer struct {
	ctx     context.Context
	set     *fileset.Set
	table   *dest.Table
	uploads errgroup.Group
	files   []*control.File

	// content is the file that is being encoded, and pending describes what it holds so far.
	content *bytes.Buffer
	pending []*control.File
	// vectors writes to content. It is nil unless a Puffin file is open.
	vectors *puffin.Writer
}

// NewWriter returns a writer of the kind of delete file that the table's format version takes.
func NewWriter(ctx context.Context, set *fileset.Set, table *dest.Table) *Writer {
	w := &Writer{ctx: ctx, set: set, table: table, content: &bytes.Buffer{}}
	w.uploads.SetLimit(filesAtOnce)
	return w
}

// Add writes all the deleted positions of a data file, and keeps no reference to them. It writes nothing if there are
// none. The upload goes on in the background.
func (w *Writer) Add(dataFile control.File, positions *roaring64.Bitmap) (err error) {
	if positions.IsEmpty() {
		return nil
	}
	file := &control.File{
		Content: control.ContentPositionDeletes, SchemaID: dataFile.SchemaID, SpecID: dataFile.SpecID,
		Partition: dataFile.Partition, Rows: int64(positions.GetCardinality()), ReferencedDataFile: dataFile.Path,
	}
	if w.table.FormatVersion >= 3 {
		err = w.addVector(file, positions)
	} else {
		err = datafile.WritePositionDeletes(w.content, dataFile.Path, positions)
	}
	if err != nil {
		return fmt.Errorf("encode the deletes of %.300q: %w", dataFile.Path, err)
	}
	w.files, w.pending = append(w.files, file), append(w.pending, file)
	if w.vectors == nil || w.content.Len() >= puffinBytes || len(w.pending) >= puffinVectors {
		w.endFile()
	}
	return nil
}

// endFile starts to upload the file that is being encoded.
func (w *Writer) endFile() {
	content, files, vectors := w.content, w.pending, w.vectors
	w.content, w.pending, w.vectors = &bytes.Buffer{}, nil, nil
	w.uploads.Go(func() error {
		extension := ".parquet"
		if vectors != nil {
			extension = ".puffin"
			if err := vectors.Finish(); err != nil {
				return err
			}
		}
		location, err := w.set.Put(w.ctx, w.table, extension, content.Bytes())
		for _, file := range files {
			file.Path, file.Bytes = location, int64(content.Len())
		}
		return err
	})
}

// Finish waits until the files are durable, and lists them in the set. It returns them in the order of the calls to
// Add.
func (w *Writer) Finish() ([]control.File, error) {
	if len(w.pending) > 0 {
		w.endFile()
	}
	if err := w.uploads.Wait(); err != nil {
		return nil, err
	}
	files := make([]control.File, len(w.files))
	for i, file := range w.files {
		files[i] = *file
		if err := w.set.Add(w.ctx, *file, 0); err != nil {
			return nil, err
		}
	}
	return files, nil
}
