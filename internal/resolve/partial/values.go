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
	from     *Row
	columnID int
	image    []byte
	chunk    spill.Chunk
}

// valueStore holds values from when their files are read until their copies are written. The two orders differ, so
// without it a file would have to be read once for each memoryful of copies.
type valueStore struct {
	// room is the memory that is left for images.
	room int64
	file spill.File
	// layouts has, by field id, the layout of a column alone.
	layouts map[int]*column.Layout
}

// fetchValues reads the values that the copies take from other rows. It reads each file once, and of it only the
// columns that are wanted.
func (r reader) fetchValues(ctx context.Context, copies []*rowCopy, store *valueStore) error {
	var values []*value
	store.layouts = map[int]*column.Layout{}
	for _, one := range copies {
		for _, cell := range one.cells {
			if cell.from == nil || cell.id == 0 {
				continue
			}
			if store.layouts[cell.id] == nil {
				alone, err := scan.Project(*r.table, cell.id)
				if err != nil {
					return err
				}
				store.layouts[cell.id] = alone.Layout
			}
			wanted := &value{from: cell.from, columnID: cell.id}
			values, one.values = append(values, wanted), append(one.values, wanted)
		}
	}
	rowOf := func(v *value) *Row { return v.from }
	for _, values := range byFile(values, rowOf) {
		var ids []int
		for _, v := range values {
			if !slices.Contains(ids, v.columnID) {
				ids = append(ids, v.columnID)
			}
		}
		columns, err := scan.Project(*r.table, ids...)
		if err != nil {
			return err
		}
		err = readRows(ctx, r, columns, values, rowOf, func(v *value, row []column.Leaf) error {
			node := columns.Layout.Node(v.columnID)
			return store.put(v, row[node.First:node.End])
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *valueStore) put(v *value, leaves []column.Leaf) (err error) {
	rows := column.BufferOf(s.layouts[v.columnID], leaves, 1)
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
	rows := column.NewBuffer(s.layouts[v.columnID])
	if err := rows.AddImage(image); err != nil {
		return err
	}
	for i, node := range rows.Layout.Leaves {
		leaves[i] = *rows.Leaf(node)
	}
	return nil
}
