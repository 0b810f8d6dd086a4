package resolve

import (
	"slices"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
)

// newRewritingRig rewrites files from two deleted rows on.
func newRewritingRig(t *testing.T, formatVersion int) *rig {
	r := newRig(t, formatVersion, control.Key{Fields: []int{1}}, idField)
	r.options.leastDeletedRows, r.compacts = 2, true
	r.restart()
	return r
}

// wantRewritten applies a report, and demands that it removes exactly some files.
func (r *rig) wantRewritten(report []control.File, want ...control.File) (copies []control.File) {
	r.t.Helper()
	var removed []string
	for _, file := range r.apply(report...).Files.Files {
		switch file.Content {
		case control.ContentRemoved:
			removed = append(removed, file.Path)
		case control.ContentData:
			copies = append(copies, file)
		}
	}
	if !slices.EqualFunc(removed, want, func(path string, file control.File) bool { return path == file.Path }) {
		r.t.Fatalf("%v were removed, want %v", removed, want)
	}
	return copies
}

func TestWhichFilesAreRewritten(t *testing.T) {
	t.Run("half deleted and not tiny", func(t *testing.T) {
		r := newRewritingRig(t, 2)
		half, less, tiny := r.ids(1, 2, 3, 4), r.ids(5, 6, 7, 8, 9), r.ids(10, 11)
		r.add(tableName, half, less, tiny)
		r.wantRewritten([]control.File{r.ids(1, 2, 5, 6, 10, 20, 21, 22)}, half)
	})
	t.Run("the most deleted within the task's size", func(t *testing.T) {
		r := newRewritingRig(t, 2)
		half, most := r.ids(1, 2, 3, 4, 5, 6, 7, 8), r.ids(11, 12, 13, 14)
		r.add(tableName, half, most)
		r.wantRewritten([]control.File{r.ids(1, 2)})
		r.wantRewritten([]control.File{r.ids(3, 4, 11, 12, 13)}, most)
	})
	t.Run("only reported ones without compaction", func(t *testing.T) {
		r := newRewritingRig(t, 2)
		r.compacts = false
		r.add(tableName, r.ids(1, 2, 3))
		reported := r.ids(1, 2, 1, 2)
		r.wantRewritten([]control.File{reported}, reported)
	})
}

func TestCopiesStayInTheirTablePartitions(t *testing.T) {
	r := newRewritingRig(t, 2)
	withPart := func(id int, typ iceberg.Type) *iceberg.Schema {
		schema := schemaOf(idField, iceberg.NestedField{ID: 2, Name: "part", Type: typ})
		schema.ID = id
		return schema
	}
	spec := iceberg.NewPartitionSpecID(1, iceberg.PartitionField{
		SourceIDs: []int{2}, FieldID: 1000, Name: "part", Transform: iceberg.TruncateTransform{Width: 10},
	})
	r.change(tableName, func(v *version) {
		v.table.Schema, v.table.Specs = withPart(0, iceberg.Int32Type{}), append(v.table.Specs, spec)
	})
	in := func(value []byte, file control.File) control.File {
		file.SpecID, file.Partition = 1, [][]byte{value}
		return file
	}
	ten := []byte{10, 0, 0, 0}
	files := []control.File{in(ten, r.ids(1, 1, 1)), in(ten, r.ids(2, 2, 2)), in(nil, r.ids(3, 3, 3)), r.ids(4, 4, 4)}
	copies := r.wantRewritten(files, files...)
	same := func(a, b control.File) bool {
		return a.SpecID == b.SpecID && slices.EqualFunc(a.Partition, b.Partition, slices.Equal)
	}
	if !slices.EqualFunc(copies, files[1:], same) || copies[0].Rows != 2 {
		t.Errorf("the copies are %+v", copies)
	}

	before := in(ten, r.ids(5, 5, 5))
	r.change(tableName, func(v *version) {
		v.table.Schema, v.table.Former = withPart(1, iceberg.Int64Type{}), []*iceberg.Schema{v.table.Schema}
	})
	r.wantRewritten([]control.File{before})
}

func TestCopiedRowsKeepTheirLineage(t *testing.T) {
	r := newRewritingRig(t, 3)
	live, reported := r.ids(1, 3, 2, 4), r.ids(1, 2, 1, 2)
	r.add(tableName, r.ids(8, 9), live)
	copies := r.wantRewritten([]control.File{reported}, live, reported)
	columns, err := scan.All(r.table().table, scan.Options{Lineage: true})
	must(t, err)
	var got [][3]int64
	must(t, columns.Read(t.Context(), scan.Input{File: copies[0], Limit: 1 << 20}, func(b *scan.Batch) error {
		ids, rowIDs := b.Cursor(idField.ID), b.Cursor(iceberg.RowIDFieldID)
		sequences := b.Cursor(iceberg.LastUpdatedSequenceNumberFieldID)
		for range b.Rows {
			values := [3]int64{-1, -1, -1}
			for i, cursor := range []*scan.Cursor{&ids, &rowIDs, &sequences} {
				if value, present := cursor.Next(); present {
					values[i] = value.Num
				}
			}
			got = append(got, values)
		}
		return nil
	}))
	if want := [][3]int64{{3, 3, 1}, {4, 5, 1}, {1, -1, -1}, {2, -1, -1}}; !slices.Equal(got, want) {
		t.Errorf("the ids, row ids and sequence numbers are %v, want %v", got, want)
	}
}

func TestAFileThatCannotBeCopiedGetsADeleteFile(t *testing.T) {
	r := newRewritingRig(t, 2)
	var rows []row
	for _, id := range []string{"1", "2", "3", "4"} {
		rows = append(rows, row{"id": id, "unknown": "x"})
	}
	unknown := iceberg.NestedField{ID: 5000, Name: "unknown", Type: iceberg.StringType{}}
	r.add(tableName, r.writeRows(schemaOf(idField, unknown), rows...))
	r.wantRewritten([]control.File{r.ids(1, 2, 1, 2)})
	if files := r.table().files; len(files) != 2 || files[0].Deletes[0].Rows != 2 || files[1].Deletes[0].Rows != 2 {
		t.Fatalf("the files are %+v", files)
	}
	// It does not fail the next task's rewrite.
	reported := r.ids(3, 3, 3)
	r.wantRewritten([]control.File{reported}, reported)
}
