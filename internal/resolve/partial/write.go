package partial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/icefence/icefence/internal/datafile"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/partition"
	"github.com/icefence/icefence/internal/tablefmt"
)

// writeCopies writes the copies in the table's current schema and partition spec. A copy is a new row, so it takes no
// row id of format version 3. memory bounds the rows that wait for a file.
func (r reader) writeCopies(
	ctx context.Context, copies []*rowCopy, values *valueStore, set *fileset.Set, memory int64,
) error {
	var ids []int
	for _, field := range r.table.Schema.Fields() {
		ids = append(ids, field.ID)
	}
	columns, err := scan.Project(*r.table, ids...)
	if err != nil {
		return err
	}
	layout := columns.Layout
	out, err := newOutputs(r.table, layout, set, memory)
	if err != nil {
		return err
	}
	lists, scratch := findLists(layout), column.NewBuffer(layout)
	rowOf := func(one *rowCopy) *Row { return &one.live }
	for _, copies := range byFile(copies, rowOf) {
		refer := r.referrer(copies[0].live.File.SchemaID)
		err := readRows(ctx, r, columns, copies, rowOf, func(one *rowCopy, row []column.Leaf) error {
			for _, v := range one.values {
				if v.id == 0 {
					continue
				}
				node := layout.Node(v.id)
				if err := values.take(v, row[node.First:node.End]); err != nil {
					return err
				}
			}
			if id := values.rescued.id; id != 0 {
				if err := values.takeRescued(one, row, layout.Node(id), refer); err != nil {
					return err
				}
			}
			lists.write(row, one.cells, scratch)
			return out.add(ctx, row)
		})
		if err != nil {
			return err
		}
	}
	return out.flush(ctx, 0)
}

// outputs gathers rows by table partition. A value that was left out may decide a row's partition.
type outputs struct {
	table  *dest.Table
	set    *fileset.Set
	format *datafile.Format
	keyer  *partition.Keyer
	// waiting has the rows of each partition. They take held bytes, which may reach memory.
	waiting      map[string]*waitingRows
	held, memory int64
}

type waitingRows struct {
	leaves []column.Leaf
	rows   int
	size   int64
}

func newOutputs(table *dest.Table, layout *column.Layout, set *fileset.Set, memory int64) (*outputs, error) {
	format, formatErr := datafile.NewFormat(layout, table.Properties, tablefmt.OriginColumn)
	keyer, keyerErr := partition.NewKeyer(layout, table.Spec)
	return &outputs{
		table: table, set: set, format: format, keyer: keyer, waiting: map[string]*waitingRows{}, memory: memory,
	}, errors.Join(formatErr, keyerErr)
}

func (o *outputs) add(ctx context.Context, row []column.Leaf) error {
	// To a buffer of no rows, the row is the open one.
	key, refused := o.keyer.AppendKey(nil, column.BufferOf(o.format.Layout, row, 0))
	if refused != nil {
		return fmt.Errorf("a completed row has no partition: %s", refused.Within(nil).Message)
	}
	to := o.waiting[string(key)]
	if to == nil {
		to = &waitingRows{leaves: make([]column.Leaf, len(row))}
		o.waiting[string(key)] = to
	}
	o.held, to.size = o.held-to.size, 0
	for i := range row {
		to.leaves[i].AppendLevels(row[i].Defs, row[i].Reps)
		to.leaves[i].AppendValues(&row[i])
		to.size += to.leaves[i].Size()
	}
	o.held, to.rows = o.held+to.size, to.rows+1
	if o.held <= o.memory {
		return nil
	}
	return o.flush(ctx, o.memory/2)
}

// flush writes a file for each of the largest partitions, until the rest take at most that many bytes.
func (o *outputs) flush(ctx context.Context, rest int64) error {
	keys := slices.SortedFunc(maps.Keys(o.waiting), func(a, b string) int {
		return cmp.Or(cmp.Compare(o.waiting[b].size, o.waiting[a].size), cmp.Compare(a, b))
	})
	for i := 0; i < len(keys) && o.held > rest; i++ {
		rows := o.waiting[keys[i]]
		if err := o.writeFile(ctx, keys[i], rows); err != nil {
			return err
		}
		delete(o.waiting, keys[i])
		o.held -= rows.size
	}
	return nil
}

func (o *outputs) writeFile(ctx context.Context, key string, rows *waitingRows) error {
	open, err := o.set.CreateDataFile(ctx, o.table, o.format)
	if err != nil {
		return err
	}
	if err := open.WriteGroup([]*column.Buffer{column.BufferOf(o.format.Layout, rows.leaves, rows.rows)}); err != nil {
		open.Abort()
		return open.Explain(err)
	}
	file, err := open.Finish()
	if err != nil {
		open.Abort()
		return err
	}
	file.SchemaID, file.SpecID, file.Partition = o.table.Schema.ID, o.table.Spec.ID(), partition.Values(key)
	return o.set.Add(ctx, file, 0)
}
