package datafile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/shred"
	"github.com/icefence/icefence/internal/record/column"
)

const (
	magic = "PAR1"
	// writeStepBytes is how many bytes of pages [File.WriteGroup] encodes before it writes them.
	writeStepBytes = 4 << 20
	// usualChunkBytes is what the footer usually needs for a column chunk.
	usualChunkBytes = 128
)

// File is a Parquet file that is being written. After an error or [File.Finish] it must be discarded.
type File struct {
	Format *Format
	// Cores, if set, is a semaphore that bounds how many files encode at once. A file does not hold it during I/O.
	Cores chan struct{}

	sink    sink
	rows    int64
	splits  []int64
	columns []statistics
	// groups has the footer's entries for the row groups that have been written.
	groups thrift

	// The first rows decide how variants are stored, and so the schema.
	variants map[*column.Node]*shred.Plan
	footer   *footerTemplate

	// open has the columns of the open row group, if there is one. The layout's leaf i is open[firsts[i]:firsts[i+1]],
	// which is more than one column only for a variant.
	open     []chunk
	firsts   []int
	openRows int
}

// sink counts bytes. Its bufio.Writer keeps the first error, so none can be lost.
type sink struct {
	buffered *bufio.Writer
	size     int64
}

// sinkBuffers are large enough for a small file to take one write.
var sinkBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 32<<10) }}

func (s *sink) Write(data []byte) (int, error) {
	n, err := s.buffered.Write(data)
	s.size += int64(n)
	return n, err
}

// NewFile starts a file on out, which it never closes.
func (f *Format) NewFile(out io.Writer) *File {
	buffered, _ := sinkBuffers.Get().(*bufio.Writer)
	buffered.Reset(out)
	return &File{Format: f, sink: sink{buffered: buffered}, columns: make([]statistics, len(f.Layout.Leaves))}
}

// Size is the number of bytes so far, with the pages of the open row group.
func (f *File) Size() int64 { return f.sink.size + compressedSize(f.open) }

// Held is the memory of the open row group.
func (f *File) Held() int64 { return sum(f.open, (*chunk).size) }

// Rows counts the rows that have been added, those of the open row group too.
func (f *File) Rows() int64 { return f.rows + int64(f.openRows) }

func compressedSize(chunks []chunk) int64 {
	return sum(chunks, func(c *chunk) int64 { return c.compressed })
}

func sum(chunks []chunk, of func(*chunk) int64) (total int64) {
	for i := range chunks {
		total += of(&chunks[i])
	}
	return total
}

// recovered turns a panic into an error, since the codecs report failures that way.
func recovered(err *error) {
	switch fault := recover().(type) {
	case nil:
	case error:
		*err = fmt.Errorf("encode Parquet: %w", fault)
	default:
		*err = fmt.Errorf("encode Parquet: %v", fault)
	}
}

// Add encodes the buffers into the open row group, and keeps no reference to them. It does no I/O. The file's layout
// must equal or extend the buffers' layout. growth is the expected ratio of the group's final rows to these rows. If it
// is 1, no more rows may be added.
func (f *File) Add(buffers []*column.Buffer, growth float64) (err error) {
	defer recovered(&err)
	if err := f.begin(buffers); err != nil || f.open == nil {
		return err
	}
	_, err = f.encode(0, buffers, growth, math.MaxInt64)
	return err
}

// WriteGroup adds the buffers, which may be none, to the open row group, and writes it.
func (f *File) WriteGroup(buffers []*column.Buffer) (err error) {
	defer recovered(&err)
	if err := f.begin(buffers); err != nil || f.open == nil {
		return err
	}
	if f.rows == 0 {
		if _, err := f.sink.Write([]byte(magic)); err != nil {
			return err
		}
	}
	start := f.sink.size
	for i, encoded := 0, 0; i < len(f.columns); i++ {
		if i == encoded {
			encoded, err = f.encode(i, buffers, 1, writeStepBytes)
			if err != nil {
				return err
			}
		}
		for c := f.firsts[i]; c < f.firsts[i+1]; c++ {
			f.columns[i].bytes += f.open[c].compressed
			if err := f.open[c].write(&f.sink); err != nil {
				return err
			}
		}
	}
	f.groups = f.appendRowGroup(slices.Grow(f.groups, usualChunkBytes*len(f.open)), start)
	f.splits, f.rows = append(f.splits, start), f.rows+int64(f.openRows)
	f.open, f.openRows = nil, 0
	return nil
}

// begin counts the buffers' rows.
func (f *File) begin(buffers []*column.Buffer) error {
	rows := 0
	for _, buffer := range buffers {
		rows += buffer.Rows()
	}
	if f.footer == nil && rows > 0 {
		if err := f.chooseSchema(buffers); err != nil {
			return err
		}
	}
	f.openGroup(rows)
	return nil
}

func (f *File) chooseSchema(first []*column.Buffer) (err error) {
	f.footer = f.Format.footer
	f.variants, err = f.planVariants(first)
	if len(f.variants) > 0 {
		f.footer, err = f.Format.newFooter(f.variants)
	}
	return err
}

// openGroup adds to the rows of the open row group, and opens one if need be.
func (f *File) openGroup(rows int) {
	f.openRows += rows
	if f.open != nil || f.openRows == 0 {
		return
	}
	f.open, f.firsts = make([]chunk, 0, len(f.footer.columns)), append(f.firsts[:0], 0)
	for i, leaf := range f.Format.Layout.Leaves {
		nodes, plan := f.Format.Layout.Leaves[i:i+1], f.variants[leaf]
		if plan != nil {
			nodes = plan.Parts.Leaves
		}
		for _, node := range nodes {
			f.open = append(f.open, chunk{
				format: f.Format, node: node, physical: f.footer.columns[len(f.open)].physical,
				unordered: plan != nil && shred.IsEncoded(node),
			})
		}
		f.firsts = append(f.firsts, len(f.open))
	}
}

// encode encodes the buffers' columns from column i on, until their pages have grown by enough bytes. It returns the
// next column to encode.
func (f *File) encode(i int, buffers []*column.Buffer, growth float64, enough int64) (int, error) {
	if f.Cores != nil {
		f.Cores <- struct{}{}
		defer func() { <-f.Cores }()
	}
	e := getEncoder()
	defer e.release()
	for ; i < len(f.columns) && enough > 0; i++ {
		node, chunks := f.Format.Layout.Leaves[i], f.open[f.firsts[i]:f.firsts[i+1]]
		before := compressedSize(chunks)
		var stats statistics
		var err error
		if e.leaves, err = appendLeaves(e.leaves[:0], node, buffers); err != nil {
			return i, err
		}
		if node.Kind == column.Variant {
			stats, err = e.addVariants(chunks, f.variants[node], growth)
		} else {
			stats, err = e.add(&chunks[0], growth)
		}
		if err != nil {
			return i, err
		}
		f.columns[i].merge(node, stats, f.Format.Metrics[i].Length)
		enough -= compressedSize(chunks) - before
	}
	return i, nil
}

// Finish writes the open row group and the footer. It returns the file's description, without its path, spec and
// partition.
func (f *File) Finish() (described control.File, err error) {
	defer recovered(&err)
	if err := f.WriteGroup(nil); err != nil {
		return control.File{}, err
	}
	if f.rows == 0 {
		return control.File{}, errors.New("the file has no rows")
	}
	if err := f.writeFooter(); err != nil {
		return control.File{}, err
	}
	described = control.File{
		Content: "data", SchemaID: f.Format.Layout.Schema.ID, Rows: f.rows, Bytes: f.Size(), SplitOffsets: f.splits,
		Columns: make([]control.ColumnStats, 0, len(f.columns)),
	}
	for i, node := range f.Format.Layout.Leaves {
		switch mode, plan := f.Format.Metrics[i], f.variants[node]; {
		case plan != nil && plan.Shreds() && node.Rep == 0:
			described.Columns = append(described.Columns, f.columns[i].describeShredded(node))
		case mode.Counts:
			described.Columns = append(described.Columns, f.columns[i].describe(node, mode))
		case mode.Size:
			size := control.ColumnStats{FieldID: node.ID, Bytes: f.columns[i].bytes}
			described.Columns = append(described.Columns, size)
		}
	}
	return described, nil
}

func (f *File) writeFooter() error {
	start := f.sink.size
	// Flush reports any error.
	for _, part := range [][]byte{f.footer.head, appendRowGroups(nil, f.rows, len(f.splits)), f.groups, f.footer.tail} {
		_, _ = f.sink.Write(part)
	}
	_, _ = f.sink.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(f.sink.size-start)), magic...))
	buffered := f.sink.buffered
	err := buffered.Flush()
	f.sink.buffered = nil
	buffered.Reset(nil)
	sinkBuffers.Put(buffered)
	return err
}
