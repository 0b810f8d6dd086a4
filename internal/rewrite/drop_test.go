package rewrite

import (
	"context"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"
	"pgregory.net/rapid"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
)

// tableWithDeletes is a catalog of one table, whose snapshot deletes some positions of each input.
type tableWithDeletes struct {
	oneTable
	deleted deletingSnapshot
}

func (t tableWithDeletes) PinHead(context.Context, string, int64) (dest.Snapshot, error) {
	return t.deleted, nil
}

type deletingSnapshot struct {
	dest.Snapshot // Nil: a rewriter asks only for deleted positions.
	positions     map[string]*roaring64.Bitmap
}

func (s deletingSnapshot) DeletedPositions(context.Context, int64, []string) (map[string]*roaring64.Bitmap, error) {
	return s.positions, nil
}

// withDeletes returns the positions by input, for the test to fill.
func (r *rig) withDeletes() map[string]*roaring64.Bitmap {
	positions := map[string]*roaring64.Bitmap{}
	r.rewriter.Tables = tableWithDeletes{oneTable{table: &r.table}, deletingSnapshot{positions: positions}}
	return positions
}

func TestACompactionKeepsTheLiveRowsOfAnySchemaInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := &generator{T: t, defaults: row{}}
		root := &iceberg.StructType{FieldList: g.fields(3)}
		r := newRig(t, root.FieldList...)
		deleted := r.withDeletes()
		var inputs []control.RewriteInput
		var want []row
		var removed int64
		for range 1 + g.upTo(2) {
			var rows []row
			positions := roaring64.New()
			for i := range 1 + g.upTo(6) {
				rows = append(rows, g.value(root, true).(row))
				if g.upTo(1) == 0 {
					want = append(want, rows[i])
				} else {
					positions.AddInt(i)
					removed++
				}
			}
			input := r.putRows(rows...)
			input.Deletes, deleted[input.Path] = "digest", positions
			inputs = append(inputs, input)
		}
		result := r.result(taskOf(inputs...))
		must(t, result.Err)
		equal(t, "removed rows", result.Removed, removed)
		equal(t, "outputs", result.Files.FileCount, min(1, len(want)))
		sameRows(t, r.rowsOf(result.Files), want)
	})
}

func TestOutputsEndAtTheTasksNumberOfRows(t *testing.T) {
	r := newRig(t, column1(iceberg.Int64Type{}))
	positions := roaring64.New()
	var rows, want []row
	for i := range 5 * scan.BatchRows {
		rows = append(rows, row{1: int64(i)})
		// The second batch is deleted as a whole.
		if i%4 == 3 || i/scan.BatchRows == 1 {
			positions.AddInt(i)
		} else {
			want = append(want, rows[i])
		}
	}
	input := r.putRows(rows...)
	input.Deletes, r.withDeletes()[input.Path] = "digest", positions
	task := taskOf(input)
	task.FileRows = scan.BatchRows
	files, err := r.run(task)
	must(t, err)
	equal(t, "outputs", files.FileCount, 3)
	sameRows(t, r.rowsOf(files), want)
}

func TestRowsWithListsAndNullsAreDroppedAcrossBatches(t *testing.T) {
	list := &iceberg.ListType{ElementID: 3, Element: iceberg.Int64Type{}}
	r := newRig(t, column1(iceberg.Int64Type{}), iceberg.NestedField{ID: 2, Name: "list", Type: list})
	positions := roaring64.New()
	var rows, want []row
	for i := range 3 * scan.BatchRows {
		elements := make([]any, i%7)
		for at := range elements {
			elements[at] = int64(i + at)
		}
		rows = append(rows, row{1: int64(i), 2: elements})
		if i%5 == 0 {
			delete(rows[i], 1)
		}
		if i%3 == 1 || i > 2*scan.BatchRows {
			positions.AddInt(i)
		} else {
			want = append(want, rows[i])
		}
	}
	input := r.putRows(rows...)
	input.Deletes, r.withDeletes()[input.Path] = "digest", positions
	files, err := r.run(taskOf(input))
	must(t, err)
	sameRows(t, r.rowsOf(files), want)
}
