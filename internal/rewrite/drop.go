package rewrite

import (
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/record/column"
)

// dropDeleted leaves out the rows that the task's snapshot deletes from the groups' inputs. No delete file applies to a
// new file, so those rows would otherwise come back.
func (j *job) dropDeleted(groups []control.RewriteGroup) error {
	var paths []string
	for _, group := range groups {
		for _, input := range group.Inputs {
			if input.Deletes != "" {
				paths = append(paths, input.Path)
			}
		}
	}
	if len(paths) == 0 {
		return nil
	}
	table, err := j.Tables.Pin(j.ctx, j.task.Table)
	if err != nil {
		return err
	}
	deleted, err := table.DeletedPositions(j.ctx, j.task.SnapshotID, paths)
	if err != nil {
		return fmt.Errorf("read the inputs' deletes: %w", err)
	}
	for path, positions := range deleted {
		if chosen := j.dropped[path]; chosen != nil {
			positions.Or(chosen)
		}
		j.dropped[path] = positions
	}
	return nil
}

// keepsAny reports whether dropped leaves any of the rows from a position on.
func keepsAny(dropped *roaring64.Bitmap, position, rows int64) bool {
	count := dropped.Rank(uint64(position + rows - 1))
	if position > 0 {
		count -= dropped.Rank(uint64(position - 1))
	}
	return int64(count) < rows
}

// dropRows removes the rows whose position in their file is in positions.
func dropRows(positions *roaring64.Bitmap) stage {
	var kept []int32
	dropped := positions.Iterator()
	return func(b *scan.Batch) {
		kept = kept[:0]
		start, row := uint64(b.Position), int32(0)
		dropped.AdvanceIfNeeded(start)
		for int(row) < b.Rows {
			next := int32(b.Rows)
			if dropped.HasNext() && dropped.PeekNext() < start+uint64(b.Rows) {
				next = int32(dropped.Next() - start)
			}
			for ; row < next; row++ {
				kept = append(kept, row)
			}
			row++
		}
		if len(kept) == b.Rows {
			return
		}
		for i, node := range b.Layout.Leaves {
			b.Leaves[i] = keptRows(&b.Leaves[i], node, kept)
		}
		b.Rows = len(kept)
	}
}

// keptRows copies some rows of a leaf. Their numbers must ascend.
func keptRows(from *column.Leaf, node *column.Node, rows []int32) (kept column.Leaf) {
	entries := rows
	var reps []int16
	if node.Rep > 0 {
		entries = entriesOf(rows, from.Reps)
		reps = gather(from.Reps, entries)
	}
	kept.AppendLevels(gather(from.Defs, entries), reps)
	values := entries
	if from.Values() < len(from.Defs) {
		values = valuesOf(entries, from.Defs, node.Def)
	}
	if !node.InBytes {
		kept.Nums = gather(from.Nums, values)
		return kept
	}
	kept.Lens = gather(from.Lens, values)
	size := 0
	for _, length := range kept.Lens {
		size += int(length)
	}
	kept.Data = make([]byte, 0, size)
	start, at := 0, int32(0)
	for _, value := range values {
		for ; at < value; at++ {
			start += int(from.Lens[at])
		}
		kept.Data = append(kept.Data, from.Data[start:start+int(from.Lens[value])]...)
	}
	return kept
}

// entriesOf returns the numbers of the levels that belong to some rows of a repeated column.
func entriesOf(rows []int32, reps []int16) (entries []int32) {
	row := int32(-1)
	for i, rep := range reps {
		if rep == 0 {
			row++
			if len(rows) > 0 && rows[0] < row {
				rows = rows[1:]
			}
		}
		if len(rows) > 0 && rows[0] == row {
			entries = append(entries, int32(i))
		}
	}
	return entries
}

// valuesOf returns the numbers of the values that some levels have. A level below present has none.
func valuesOf(entries []int32, defs []int16, present int16) []int32 {
	values := make([]int32, 0, len(entries))
	var value, at int32
	for _, entry := range entries {
		for ; at < entry; at++ {
			if defs[at] == present {
				value++
			}
		}
		if defs[entry] == present {
			values = append(values, value)
		}
	}
	return values
}

func gather[T any](from []T, at []int32) []T {
	gathered := make([]T, len(at))
	for i, index := range at {
		gathered[i] = from[index]
	}
	return gathered
}
