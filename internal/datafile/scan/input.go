package scan

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow/memory"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/dustin/go-humanize"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/retype/convert"
	"github.com/icefence/icefence/internal/store"
)

const (
	// BatchRows is the most rows in a batch.
	BatchRows = 4 * windowEntries
	// Each column reads this much of its file at once: as much as memory allows within these bounds, since each read
	// may be a request to the store.
	leastReadBytes, mostReadBytes = 32 << 10, 1 << 20
)

// Input is a file to read.
type Input struct {
	// File needs Path, Rows, SpecID and Partition.
	File control.File
	// Limit is the most memory that reading may take.
	Limit int64
	// Wanted, if set, chooses the row groups to read, by the position of their first row and their number of rows.
	Wanted func(position, rows int64) bool
	// Dropped holds the rows to leave out. A row group with no other row is not read.
	Dropped Dropped
}

// InputOf describes an input of a rewrite, less the dropped positions, which may be nil.
func InputOf(group control.RewriteGroup, input control.RewriteInput, dropped *roaring64.Bitmap, limit int64) Input {
	file := control.File{Path: input.Path, Rows: input.Rows, SpecID: group.SpecID, Partition: group.Partition}
	return Input{File: file, Limit: limit, Dropped: DroppedOf(dropped, input.Rows)}
}

// Error says that a file could not be read.
type Error struct {
	Path string
	// Lasting is set if the file itself is at fault, and not its store.
	Lasting bool
	Err     error
}

func (e *Error) Error() string { return fmt.Sprintf("read %.300s: %v", e.Path, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Read visits a file's rows in order. It returns the first error of visit as it is, and an [*Error] if the file cannot
// be read. The caller must then discard all rows that were visited.
func (p *Projection) Read(ctx context.Context, from Input, visit func(*Batch) error) error {
	constants, err := p.constantsOf(from.File)
	if err != nil {
		return err
	}
	in := &input{Input: from, projection: p, constants: constants}
	readErr := in.read(ctx, func(b *Batch) bool {
		err = visit(b)
		return err == nil
	})
	if readErr != nil {
		return &Error{Path: from.File.Path, Lasting: !in.storeFailed.Load() && ctx.Err() == nil, Err: readErr}
	}
	return err
}

// input reads one data file as batches of the projection's layout.
type input struct {
	Input
	projection *Projection
	constants  constants
	// stored is what is read of the file. If that is not the projection, late converts it.
	stored *Projection
	late   *convert.Late

	sources  []*source
	mappings []leafMapping
	pages    countingAllocator
	// streams is the memory that the row group's columns take besides their pages.
	streams int64
	// position is that of the next row, and end that of the next row group.
	position, end int64
	// storeFailed is set once the store has failed in a way that says nothing about the file.
	storeFailed atomic.Bool
}

// size is the memory that reading holds.
func (in *input) size() int64 {
	size := in.streams + in.pages.bytes.Load() + 8*int64(len(in.Dropped))
	for _, s := range in.sources {
		size += s.ahead.Size()
	}
	return size
}

// read visits the file's rows in order, until visit returns false.
func (in *input) read(ctx context.Context, visit func(*Batch) bool) error {
	files, err := in.projection.table.StoreOf(in.File.Path)
	if err != nil {
		return in.fromStore(err)
	}
	opened, err := files.Open(ctx, in.File.Path)
	if err != nil {
		return in.fromStore(err)
	}
	stored := watchedReader{opened, in}
	defer func() { _ = stored.Close() }()
	properties := pq.NewReaderProperties(&in.pages)
	properties.BufferedStreamEnabled = true
	properties.MaxCompressedPageSize, properties.MaxUncompressedPageSize = in.Limit, in.Limit
	var reader *file.Reader
	err = recovering(func() (err error) {
		if reader, err = file.NewParquetReader(stored, file.WithReadProps(properties)); err != nil {
			return err
		}
		if in.stored, in.late, err = in.projection.storedIn(reader); err != nil {
			return err
		}
		in.sources, in.mappings, err = match(in.stored, reader.MetaData().Schema, in.constants)
		return err
	})
	if err != nil {
		return err
	}
	if reader.NumRows() != in.File.Rows {
		return in.miscounted(reader.NumRows())
	}
	properties.BufferSize = min(max(in.Limit/8/int64(len(in.sources)+1), leastReadBytes), mostReadBytes)
	for i := range reader.NumRowGroups() {
		var rows int64
		err := recovering(func() (err error) {
			rows, err = in.openGroup(ctx, stored, reader.RowGroup(i), properties.BufferSize)
			return err
		})
		for err == nil && rows > 0 {
			var b *Batch
			err = recovering(func() (err error) {
				b, err = in.next(rows)
				return err
			})
			if err != nil {
				break
			}
			rows -= int64(b.Rows)
			if !visit(b) {
				return nil
			}
		}
		if err != nil {
			return err
		}
		in.position = in.end
	}
	if in.position != in.File.Rows {
		return in.miscounted(in.position)
	}
	return nil
}

// fromStore notes and returns the result of a call to the store.
func (in *input) fromStore(err error) error {
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
		in.storeFailed.Store(true)
	}
	return err
}

// watchedReader tells the store's failures from the file's, which the Parquet library reports alike.
type watchedReader struct {
	store.Reader
	in *input
}

func (r watchedReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := r.Reader.ReadAt(p, offset)
	return n, r.in.fromStore(err)
}

func (r watchedReader) Seek(offset int64, whence int) (int64, error) {
	at, err := r.Reader.Seek(offset, whence)
	return at, r.in.fromStore(err)
}

func (in *input) miscounted(rows int64) error {
	return fmt.Errorf("it has %d rows, and the table says %d", rows, in.File.Rows)
}

// recovering turns a panic into an error, since the Parquet library panics on some damaged files.
func recovering(step func() error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("it cannot be decoded: %.300v", fault)
		}
	}()
	return step()
}

// openGroup returns the number of rows to read, which is 0 for a row group that is not wanted.
func (in *input) openGroup(
	ctx context.Context, stored io.ReaderAt, group *file.RowGroupReader, readBytes int64,
) (rows int64, err error) {
	rows = group.NumRows()
	if rows < 0 || rows > in.File.Rows-in.position {
		return 0, in.miscounted(in.position + rows)
	}
	in.end = in.position + rows
	kept := in.Dropped.countKept(in.position, in.end)
	if kept == 0 || in.Wanted != nil && !in.Wanted(in.position, rows) {
		return 0, nil
	}
	in.pages.bytes.Store(0)
	in.streams = 0
	for _, s := range in.sources {
		chunk, err := group.MetaData().ColumnChunk(s.index)
		if err == nil {
			err = verifyChecksums(ctx, stored, chunk)
		}
		if err != nil {
			return 0, s.explain(err)
		}
		windowSize := min(max(chunk.NumValues(), 1), windowEntries)
		if err := s.open(group, windowSize); err != nil {
			return 0, err
		}
		s.dropped, s.position, s.end, s.dropping = in.Dropped, in.position, in.end, false
		in.streams += windowSize*entryBytes + max(min(readBytes, chunk.TotalCompressedSize()), leastReadBytes/2)
	}
	return kept, nil
}

// next reads some of the rows that the row group has left.
func (in *input) next(left int64) (_ *Batch, err error) {
	rows := int(min(left, BatchRows))
	for _, s := range in.sources {
		if rows, err = s.prepare(rows); err != nil {
			return nil, err
		}
		if in.pages.bytes.Load() > in.Limit {
			return nil, fmt.Errorf("one page of each of its columns takes more than the %s that reading may use; "+
				"raise `memory`", humanize.IBytes(uint64(in.Limit)))
		}
	}
	for _, s := range in.sources {
		s.take(rows)
		if int64(rows) == left {
			if err := s.finish(); err != nil {
				return nil, err
			}
		}
	}
	// Missing fields are filled first, because copying changes the levels that they are derived from.
	leaves := make([]column.Leaf, len(in.mappings))
	for i := 0; i < len(leaves) && err == nil; i++ {
		if in.mappings[i].missing != nil {
			leaves[i], err = in.mappings[i].fill(rows)
		}
	}
	for i := 0; i < len(leaves) && err == nil; i++ {
		if in.mappings[i].missing == nil {
			leaves[i], err = in.mappings[i].copy()
		}
	}
	if err == nil && in.late != nil {
		byID := convert.LeavesOf(in.stored.Layout, leaves)
		err = in.late.Convert(byID, rows)
		leaves = byID.In(in.projection.Layout)
	}
	if err != nil {
		return nil, err
	}
	in.position = in.Dropped.NextKept(in.position)
	b := &Batch{Layout: in.projection.Layout, Leaves: leaves, Rows: rows, Position: in.position, Held: in.size()}
	if in.Dropped == nil {
		in.position += int64(rows)
		return b, nil
	}
	for range rows {
		in.position = in.Dropped.NextKept(in.position) + 1
	}
	return b, nil
}

// countingAllocator counts the memory of the library's pages. The library's finalizers call Free from other goroutines.
type countingAllocator struct {
	memory.GoAllocator
	bytes atomic.Int64
}

func (a *countingAllocator) Allocate(size int) []byte {
	a.bytes.Add(int64(size))
	return a.GoAllocator.Allocate(size)
}

func (a *countingAllocator) Reallocate(size int, old []byte) []byte {
	a.bytes.Add(int64(size - len(old)))
	return a.GoAllocator.Reallocate(size, old)
}

func (a *countingAllocator) Free(old []byte) { a.bytes.Add(-int64(len(old))) }
