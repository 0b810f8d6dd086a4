package partial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/tablefmt"
)

// location identifies a row.
type location struct {
	path     string
	position int64
}

func locate(row Row) location { return location{row.File.Path, row.Position} }

// reader reads single rows of a table's files. limit is the memory that reading one file may take.
type reader struct {
	table *dest.Table
	limit int64
}

// errEnough ends the reading of a file after its last wanted row.
var errEnough = errors.New("no more rows are wanted")

// byFile sorts items by the file and the position of their rows, and returns each file's items.
func byFile[T any](items []T, rowOf func(T) *Row) (files [][]T) {
	slices.SortFunc(items, func(a, b T) int {
		one, other := rowOf(a), rowOf(b)
		return cmp.Or(cmp.Compare(one.File.Path, other.File.Path), cmp.Compare(one.Position, other.Position))
	})
	for start, i := 0, 1; i <= len(items); i++ {
		if i == len(items) || rowOf(items[i]).File.Path != rowOf(items[start]).File.Path {
			files, start = append(files, items[start:i]), i
		}
	}
	return files
}

// readRows visits the rows of one file's items, which [byFile] has sorted. It reads only the row groups that hold them.
// A row has one leaf for each of the projection's, which is valid during the call.
func readRows[T any](
	ctx context.Context, r reader, columns *scan.Projection, items []T, rowOf func(T) *Row,
	visit func(item T, row []column.Leaf) error,
) error {
	file := rowOf(items[0]).File
	wanted := func(position, rows int64) bool { return rowOf(items[0]).Position < position+rows }
	row := make([]column.Leaf, len(columns.Layout.Leaves))
	err := columns.Read(ctx, scan.Input{File: *file, Limit: r.limit, Wanted: wanted}, func(b *scan.Batch) error {
		// The batch's leaves shrink to the rows from next on.
		for next := b.Position; len(items) > 0 && wanted(b.Position, int64(b.Rows)); items = items[1:] {
			position := rowOf(items[0]).Position
			for i, node := range b.Layout.Leaves {
				_, b.Leaves[i] = b.Leaves[i].Split(node, int(position-next))
				row[i], _ = b.Leaves[i].Split(node, 1)
			}
			next = position
			if err := visit(items[0], row); err != nil {
				return err
			}
		}
		if len(items) == 0 {
			return errEnough
		}
		return nil
	})
	switch {
	case errors.Is(err, errEnough):
		return nil
	case err == nil:
		return fmt.Errorf("%.300s has no row at position %d", file.Path, rowOf(items[0]).Position)
	}
	return err
}

// readStates reads the change column and the offset of all the jobs' rows.
func (r reader) readStates(ctx context.Context, jobs []Job) (map[location]*rowState, error) {
	origin, err := tablefmt.FindOrigin(r.table.Schema)
	if err != nil {
		return nil, fmt.Errorf("the table %w", err)
	}
	ids := append(FieldIDs(r.table.Schema), origin.Offset.ID)
	op, hasOp := r.table.Schema.FindFieldByNameCaseInsensitive(tablefmt.ChangePath(tablefmt.ChangeOp))
	hasOp = hasOp && column.KindOf(op.Type) == column.String
	if hasOp {
		ids = append(ids, op.ID)
	}
	columns, err := scan.Project(*r.table, ids...)
	if err != nil {
		return nil, err
	}
	var rows []*Row
	for i := range jobs {
		rows = append(rows, &jobs[i].Live)
		for j := range jobs[i].Others {
			rows = append(rows, &jobs[i].Others[j])
		}
	}
	layout, itself := columns.Layout, func(row *Row) *Row { return row }
	lists, states := findLists(layout), make(map[location]*rowState, len(rows))
	for _, rows := range byFile(rows, itself) {
		refer := r.referrer(rows[0].File.SchemaID)
		err := readRows(ctx, r, columns, rows, itself, func(at *Row, row []column.Leaf) error {
			state := &rowState{open: lists.read(row, refer)}
			state.isInsert = hasOp && string(row[layout.Node(op.ID).First].Data) == tablefmt.OpInsert
			if offsets := row[layout.Node(origin.Offset.ID).First].Nums; len(offsets) > 0 {
				state.offset = offsets[0]
			}
			states[locate(*at)] = state
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return states, nil
}

// referrer returns [findColumn] for the rows of one file, with a cache.
func (r reader) referrer(schemaID int) func(name string) (columnRef, bool) {
	type result struct {
		ref  columnRef
		kept bool
	}
	known := map[string]result{}
	return func(name string) (columnRef, bool) {
		found, ok := known[name]
		if !ok {
			found.ref, found.kept = findColumn(r.table, schemaID, name)
			known[name] = found
		}
		return found.ref, found.kept
	}
}
