package partial

import (
	"context"
	"fmt"
	"slices"

	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/spill"
)

// rowCopy is a live row that must be written again, with other values in some columns.
type rowCopy struct {
	live   Row
	cells  []cell
	values []*value
}

// value is one column of a row, on its way to a copy. It is an image, in memory or in the spill file.
type value struct {
	from *Row
	columnRef
	image []byte
	chunk spill.Chunk
	// rescued, if it is not nil, holds the entries that the row has rescued from the column.
	rescued *value
}

// valueStore holds values from when their files are read until their copies are written. The two orders differ, so
// without it a file would have to be read once for each memoryful of copies.
type valueStore struct {
	// room is the memory that is left for images.
	room int64
	file spill.File
	// layouts has, by field id, the layout of a column alone.
	layouts map[int]*column.Layout
	rescued rescuedMap
}

// fetchValues reads the values that the copies take from other rows. It reads each file once, and of it only the
// columns that are wanted.
func (r reader) fetchValues(ctx context.Context, copies []*rowCopy, store *valueStore) (err error) {
	var values []*value
	store.layouts = map[int]*column.Layout{}
	if store.rescued, err = findRescued(r.table); err != nil {
		return err
	}
	rescuedID := store.rescued.id
	if rescuedID != 0 {
		store.layouts[rescuedID] = store.rescued.alone.Layout
	}
	for _, one := range copies {
		for _, cell := range one.cells {
			if cell.from == nil || cell.id == 0 && rescuedID == 0 {
				continue
			}
			if cell.id != 0 && store.layouts[cell.id] == nil {
				alone, err := scan.Project(*r.table, cell.id)
				if err != nil {
					return err
				}
				store.layouts[cell.id] = alone.Layout
			}
			wanted := &value{from: cell.from, columnRef: cell.columnRef}
			values, one.values = append(values, wanted), append(one.values, wanted)
		}
	}
	rowOf := func(v *value) *Row { return v.from }
	for _, values := range byFile(values, rowOf) {
		ids := []int{rescuedID}
		for _, v := range values {
			if !slices.Contains(ids, v.id) {
				ids = append(ids, v.id)
			}
		}
		ids = slices.DeleteFunc(ids, func(id int) bool { return id == 0 })
		columns, err := scan.Project(*r.table, ids...)
		if err != nil {
			return err
		}
		refer := r.referrer(values[0].from.File.SchemaID)
		err = readRows(ctx, r, columns, values, rowOf, func(v *value, row []column.Leaf) (err error) {
			if v.id != 0 {
				node := columns.Layout.Node(v.id)
				err = store.put(v, row[node.First:node.End])
			}
			if rescuedID != 0 && err == nil {
				err = store.putRescued(v, row, columns.Layout.Node(rescuedID), refer)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *valueStore) put(v *value, leaves []column.Leaf) (err error) {
	rows := column.BufferOf(s.layouts[v.id], leaves, 1)
	image := rows.AppendImage(make([]byte, 0, rows.ImageSize()))
	if size := int64(cap(image)); size <= s.room {
		v.image, s.room = image, s.room-size
		return nil
	}
	if v.chunk, err = s.file.Append(image); err != nil {
		return fmt.Errorf("spill a value that an update left out: %w", err)
	}
	return nil
}

// take puts a value into its column's leaves, and forgets it.
func (s *valueStore) take(v *value, leaves []column.Leaf) (err error) {
	image := v.image
	v.image = nil
	if image == nil {
		if image, err = s.file.Read(v.chunk, nil); err != nil {
			return err
		}
	}
	rows := column.NewBuffer(s.layouts[v.id])
	if err := rows.AddImage(image); err != nil {
		return err
	}
	for i, node := range rows.Layout.Leaves {
		leaves[i] = *rows.Leaf(node)
	}
	return nil
}
