package rewrite

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/record/column"
)

// stage changes a batch between reading and writing.
type stage func(*scan.Batch)

// stagesFor lists what happens to each batch of an input, in order. A stage that needs the rows' positions must come
// before dropRows.
func (j *job) stagesFor(input control.RewriteInput) (stages []stage) {
	if j.target.hasLineage() && input.Lineage != nil && input.Lineage.FirstRowID != nil {
		stages = append(stages, inheritLineage(*input.Lineage))
	}
	if positions := j.dropped[input.Path]; positions != nil {
		stages = append(stages, dropRows(positions))
	}
	return stages
}

// inheritLineage stores in each row the id and the sequence number that it has so far inherited from its file.
func inheritLineage(from control.Lineage) stage {
	return func(b *scan.Batch) {
		fillNulls(b.Leaf(iceberg.RowIDFieldID), *from.FirstRowID+b.Position, 1)
		fillNulls(b.Leaf(iceberg.LastUpdatedSequenceNumberFieldID), from.Sequence, 0)
	}
}

// fillNulls replaces the NULL in row i of an optional top-level number by start + i*step.
func fillNulls(leaf *column.Leaf, start, step int64) {
	own, nums := leaf.Nums, make([]int64, len(leaf.Defs))
	for i, def := range leaf.Defs {
		nums[i], leaf.Defs[i] = start+int64(i)*step, 1
		if def == 1 {
			nums[i], own = own[0], own[1:]
		}
	}
	leaf.Nums = nums
}

// dropRows removes the rows whose position in their file is in positions.
func dropRows(positions *roaring64.Bitmap) stage {
	return func(b *scan.Batch) {
		// runs holds the lengths of the runs of kept and of dropped rows in turn. The first, of kept rows, may be 0.
		runs, kept := []int{0}, 0
		for row := range b.Rows {
			keep := !positions.Contains(uint64(b.Position) + uint64(row))
			if inKeptRun := len(runs)%2 == 1; keep != inKeptRun {
				runs = append(runs, 0)
			}
			runs[len(runs)-1]++
			if keep {
				kept++
			}
		}
		if kept == b.Rows {
			return
		}
		for i, node := range b.Layout.Leaves {
			b.Leaves[i] = keptRuns(b.Leaves[i], node, runs)
		}
		b.Rows = kept
	}
}

func keptRuns(rest column.Leaf, node *column.Node, runs []int) (kept column.Leaf) {
	for i, rows := range runs {
		var run column.Leaf
		run, rest = rest.Split(node, rows)
		if i%2 == 0 {
			kept.AppendLevels(run.Defs, run.Reps)
			kept.AppendValues(&run)
		}
	}
	return kept
}
