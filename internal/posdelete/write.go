// Package posdelete reads and writes the deleted positions of data files: as position delete files in a table of format
// version 2, and as deletion vectors from version 3 on.
package posdelete

import (
	"bytes"
	"context"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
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

	// vectors holds those of the next Puffin file, and vectorBytes their size.
	vectors     []vector
	vectorBytes int
}

// NewWriter returns a writer of the kind of delete file that the table's format version takes.
func NewWriter(ctx context.Context, set *fileset.Set, table *dest.Table) *Writer {
	w := &Writer{ctx: ctx, set: set, table: table}
	w.uploads.SetLimit(filesAtOnce)
	return w
}

// Add writes all the deleted positions of a data file, and keeps no reference to them. It writes nothing if there are
// none. The upload goes on in the background.
func (w *Writer) Add(dataFile control.File, positions *roaring64.Bitmap) error {
	if positions.IsEmpty() {
		return nil
	}
	file := &control.File{
		Content: control.ContentPositionDeletes, SchemaID: dataFile.SchemaID, SpecID: dataFile.SpecID,
		Partition: dataFile.Partition, Rows: int64(positions.GetCardinality()), ReferencedDataFile: dataFile.Path,
	}
	add := w.addParquet
	if w.table.FormatVersion >= 3 {
		add = w.addVector
	}
	if err := add(file, positions); err != nil {
		return fmt.Errorf("encode the deletes of %.300q: %w", dataFile.Path, err)
	}
	w.files = append(w.files, file)
	return nil
}

func (w *Writer) addParquet(file *control.File, positions *roaring64.Bitmap) error {
	var content bytes.Buffer
	if err := datafile.WritePositionDeletes(&content, file.ReferencedDataFile, positions); err != nil {
		return err
	}
	w.uploads.Go(func() (err error) {
		file.Bytes = int64(content.Len())
		file.Path, err = w.set.Put(w.ctx, w.table, ".parquet", content.Bytes())
		return err
	})
	return nil
}

func (w *Writer) addVector(file *control.File, positions *roaring64.Bitmap) error {
	blob, err := encodeVector(positions)
	if err != nil {
		return err
	}
	w.vectors, w.vectorBytes = append(w.vectors, vector{file, blob}), w.vectorBytes+len(blob)
	if w.vectorBytes >= puffinBytes || len(w.vectors) >= puffinVectors {
		w.endPuffin()
	}
	return nil
}

func (w *Writer) endPuffin() {
	vectors := w.vectors
	w.vectors, w.vectorBytes = nil, 0
	w.uploads.Go(func() error {
		content, err := encodePuffin(vectors)
		if err != nil {
			return err
		}
		location, err := w.set.Put(w.ctx, w.table, ".puffin", content)
		for _, v := range vectors {
			v.file.Path, v.file.Bytes = location, int64(len(content))
		}
		return err
	})
}

// Finish waits until the files are durable, and lists them in the set. It returns them in the order of the calls to
// Add.
func (w *Writer) Finish() ([]control.File, error) {
	if len(w.vectors) > 0 {
		w.endPuffin()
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
