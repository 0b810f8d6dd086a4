package rewrite

import (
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
