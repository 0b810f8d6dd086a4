package rewrite

import (
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/record/column"
)

// inheritLineage stores in each row the id and the sequence number that it has so far inherited from its file.
func inheritLineage(b *scan.Batch, from control.Lineage, dropped scan.Dropped) {
	ids, sequences := make([]int64, b.Rows), make([]int64, b.Rows)
	position := b.Position
	for i := range ids {
		ids[i], sequences[i] = *from.FirstRowID+position, from.Sequence
		position = dropped.NextKept(position + 1)
	}
	fillNulls(b.Leaf(iceberg.RowIDFieldID), ids)
	fillNulls(b.Leaf(iceberg.LastUpdatedSequenceNumberFieldID), sequences)
}

// fillNulls replaces the NULL in row i of an optional top-level number by nums[i]. The leaf takes over nums.
func fillNulls(leaf *column.Leaf, nums []int64) {
	own := leaf.Nums
	for i, def := range leaf.Defs {
		leaf.Defs[i] = 1
		if def == 1 {
			nums[i], own = own[0], own[1:]
		}
	}
	leaf.Nums = nums
}
