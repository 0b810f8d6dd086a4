package posdelete

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go/puffin"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/store"
)

func get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// countingStore counts the files that are opened.
type countingStore struct {
	store.Local
	opened atomic.Int64
}

func (s *countingStore) Open(ctx context.Context, location string) (store.Reader, error) {
	s.opened.Add(1)
	return s.Local.Open(ctx, location)
}

func (s *countingStore) of(string) (store.Store, error) { return s, nil }

// shapes has positions that end on both sides of each size of block and page, and gaps of every width.
func shapes() (all []*roaring64.Bitmap) {
	random := rand.New(rand.NewPCG(1, 2))
	for i, count := range []int{1, 2, 32, 33, 34, 128, 129, 130, 257, 20_000, 20_001, 45_000} {
		positions, widest := roaring64.New(), 1<<(i%5*3)
		for at := uint64(random.IntN(3)); int(positions.GetCardinality()) < count; {
			positions.Add(at)
			at += 1 + uint64(random.IntN(widest))
		}
		all = append(all, positions)
	}
	return append(all, roaring64.BitmapOf(0, 1, math.MaxUint32))
}

// write returns a data file for each set of positions, with the delete file that was written for it.
func write(t *testing.T, version int, positions ...*roaring64.Bitmap) (files []dest.DataFile) {
	t.Helper()
	described := &dest.Table{UUID: "uuid", FormatVersion: version, DataLocation: t.TempDir(), Store: store.Local{}}
	set := fileset.New(described, fileset.Options{Group: "sink"})
	defer set.Close()
	w := NewWriter(t.Context(), set, described)
	for i, of := range append(positions, roaring64.New()) {
		files = append(files, dest.DataFile{File: control.File{Path: fmt.Sprint("s3://lake/", i), Rows: 1 << 40}})
		if err := w.Add(files[i].File, of); err != nil {
			t.Fatal(err)
		}
	}
	for i, deletes := range get(w.Finish()) {
		files[i].Deletes = []control.File{deletes}
		_, ours := filename.OwnerOf("sink", "uuid").CreatedMs(deletes.Path)
		if !ours || get(os.Stat(deletes.Path)).Size() != deletes.Bytes {
			t.Errorf("%+v has a foreign name or another size", deletes)
		}
	}
	if set.Summary.FileCount != len(positions) {
		t.Errorf("the set lists %d files, want %d", set.Summary.FileCount, len(positions))
	}
	return files[:len(positions)]
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	many := slices.Repeat([]*roaring64.Bitmap{roaring64.BitmapOf(7)}, puffinVectors)
	for version, want := range map[int][]*roaring64.Bitmap{2: shapes(), 3: append(shapes(), many...)} {
		files, stored := write(t, version, want...), &countingStore{}
		for i, got := range get(Read(t.Context(), stored.of, files)) {
			if !slices.Equal(got.ToArray(), want[i].ToArray()) {
				t.Errorf("version %d, file %d: read %d positions, want %d others",
					version, i, got.GetCardinality(), want[i].GetCardinality())
			}
		}
		if opened := stored.opened.Load(); version == 3 && opened != 2 {
			t.Errorf("%d vectors were read from %d files, want 2", len(want), opened)
		}
	}
}

func TestArrowReadsAPositionDeleteFile(t *testing.T) {
	for _, positions := range shapes() {
		file := write(t, 2, positions)[0]
		read := get(pqarrow.ReadTable(t.Context(), bytes.NewReader(get(os.ReadFile(file.Deletes[0].Path))), nil,
			pqarrow.ArrowReadProperties{}, memory.DefaultAllocator))
		paths, numbers := read.Column(0).Data().Chunk(0).(*array.String), read.Column(1).Data().Chunk(0).(*array.Int64)
		for i, want := range positions.ToArray() {
			if paths.Value(i) != file.Path || numbers.Value(i) != int64(want) {
				t.Fatalf("row %d is %s, %d, want %s, %d", i, paths.Value(i), numbers.Value(i), file.Path, want)
			}
		}
	}
}

func TestEachVectorIsShorterThanTheRoomThatTheNextTakes(t *testing.T) {
	files := write(t, 3, append(shapes(), roaring64.BitmapOf(1), roaring64.BitmapOf(2), roaring64.BitmapOf(3))...)
	blobs := get(puffin.NewReader(bytes.NewReader(get(os.ReadFile(files[0].Deletes[0].Path))))).Blobs()
	if len(blobs) != len(files) {
		t.Fatalf("the footer has %d vectors, want %d", len(blobs), len(files))
	}
	for i, next := range blobs[1:] {
		if room := next.Offset + next.Length - blobs[i].Offset - blobs[i].Length; room <= blobs[i].Length {
			t.Errorf("DuckDB could extend its read of %d bytes over the next %d", blobs[i].Length, room)
		}
	}
}

// byArrow encodes a position delete file as another engine would. A negative position stands for NULL.
func byArrow(paths []string, positions []int64) []byte {
	schema := get(table.SchemaToArrowSchema(fileSchema, nil, true, false))
	builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	builder.Field(0).(*array.StringBuilder).AppendValues(paths, nil)
	for _, position := range positions {
		builder.Field(1).(*array.Int64Builder).AppendValues([]int64{position}, []bool{position >= 0})
	}
	return encodeBatch(builder.NewRecordBatch())
}

func encodeBatch(batch arrow.RecordBatch) []byte {
	var content bytes.Buffer
	properties := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Zstd))
	writer := get(pqarrow.NewFileWriter(batch.Schema(), &content, properties, pqarrow.DefaultWriterProps()))
	get(0, writer.Write(batch))
	get(0, writer.Close())
	return content.Bytes()
}

func foreign(t *testing.T, paths []string, positions ...int64) control.File {
	file := control.File{Path: filepath.Join(t.TempDir(), "deletes.parquet"), Rows: int64(len(paths))}
	get(0, os.WriteFile(file.Path, byArrow(paths, positions), 0o600))
	return file
}

func TestAFileForManyDataFilesIsReadOnce(t *testing.T) {
	wide := foreign(t, []string{"a", "a", "b", "gone", "s3://lake/0", "s3://lake/0"}, 1, 10, 2, 3, 4, 5)
	ours, stored := write(t, 2, roaring64.BitmapOf(5, 6))[0], &countingStore{}
	ours.Deletes = append(ours.Deletes, wide)
	files := []dest.DataFile{ours}
	for _, path := range []string{"a", "b", "c"} {
		files = append(files, dest.DataFile{File: control.File{Path: path, Rows: 10}, Deletes: []control.File{wide}})
	}
	got := fmt.Sprint(get(Read(t.Context(), stored.of, files)))
	if want := "[{4,5,6} {1} {2} {}]"; got != want || stored.opened.Load() != 2 {
		t.Errorf("read %s from %d files, want %s from 2", got, stored.opened.Load(), want)
	}
}

func TestADamagedFileIsRefused(t *testing.T) {
	damages := map[string]func(*control.File){
		"a flipped bit": func(file *control.File) {
			content := get(os.ReadFile(file.Path))
			content[len(content)/3] ^= 1
			get(0, os.WriteFile(file.Path, content, 0o600))
		},
		"a short file":  func(file *control.File) { get(0, os.Truncate(file.Path, 100)) },
		"no file":       func(file *control.File) { get(0, os.Remove(file.Path)) },
		"another count": func(file *control.File) { file.Rows++ },
		"a huge vector": func(file *control.File) { file.ContentBytes = math.MaxInt64 },
		"a NULL":        func(file *control.File) { *file = foreign(t, []string{"a", "b"}, 1, -1) },
	}
	for name, damage := range damages {
		for _, version := range []int{2, 3} {
			files := write(t, version, shapes()[11])
			damage(&files[0].Deletes[0])
			_, err := Read(t.Context(), (&countingStore{}).of, files)
			if err == nil || !strings.Contains(err.Error(), files[0].Deletes[0].Path) {
				t.Errorf("version %d, %s: %v", version, name, err)
			}
		}
	}
}

func TestAFailedUploadFailsTheWriter(t *testing.T) {
	notAFolder := filepath.Join(t.TempDir(), "file")
	get(0, os.WriteFile(notAFolder, nil, 0o600))
	described := &dest.Table{FormatVersion: 2, DataLocation: notAFolder, Store: store.Local{}}
	set := fileset.New(described, fileset.Options{Group: "sink"})
	w := NewWriter(t.Context(), set, described)
	get(0, w.Add(control.File{Path: "a"}, roaring64.BitmapOf(1)))
	if _, err := w.Finish(); err == nil || set.Summary.FileCount > 0 {
		t.Errorf("the error is %v, and the set lists %d files", err, set.Summary.FileCount)
	}
}

// BenchmarkEncode encodes the deletes of a file of a million rows, a tenth of which are deleted at random.
func BenchmarkEncode(b *testing.B) {
	random, positions := rand.New(rand.NewPCG(1, 2)), roaring64.New()
	for range 105_000 {
		positions.Add(random.Uint64N(1_000_000))
	}
	path, count := "s3://lake/warehouse/db/t/data/"+filename.OwnerOf("sink", "uuid").New(0), positions.GetCardinality()
	schema := get(table.SchemaToArrowSchema(fileSchema, nil, true, false))
	builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	for _, position := range positions.ToArray() {
		builder.Field(0).(*array.StringBuilder).Append(path)
		builder.Field(1).(*array.Int64Builder).Append(int64(position))
	}
	batch := builder.NewRecordBatch()
	for name, encode := range map[string]func(*bytes.Buffer){
		"parquet": func(out *bytes.Buffer) { get(0, datafile.WritePositionDeletes(out, path, positions)) },
		"vector":  func(out *bytes.Buffer) { out.Write(get(encodeVector(positions))) },
		"arrow":   func(out *bytes.Buffer) { out.Write(encodeBatch(batch)) },
	} {
		b.Run(name, func(b *testing.B) {
			var out bytes.Buffer
			for b.Loop() {
				out.Reset()
				encode(&out)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(count), "ns/position")
			b.ReportMetric(float64(out.Len())/float64(count), "bytes/position")
		})
	}
}
