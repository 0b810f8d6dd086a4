package keyed

import (
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// Unindexed returns the live files that the index must read before a task is answered.
func Unindexed[File any](live []File, indexed func(File) bool) (missing []File) {
	for _, file := range live {
		if !indexed(file) && guard.IndexLiveFiles.On() {
			missing = append(missing, file)
		}
	}
	return missing
}

// IsLive reports whether an entry of the index is a row of the table. The index only says where a key was written.
// deleted holds the positions that the snapshot deletes from the entry's file, and may be nil.
func IsLive(inSnapshot bool, deleted *roaring64.Bitmap, position int64) bool {
	return (inSnapshot && (deleted == nil || !deleted.Contains(uint64(position)))) || !guard.SnapshotDecides.On()
}

// Supersede returns the positions of a data file's new delete file, which replaces the earlier one. earlier may be nil.
// gone says that no row is left, so that the data file leaves the table instead.
func Supersede(earlier, dead *roaring64.Bitmap, rows int64) (all *roaring64.Bitmap, gone bool) {
	all = dead
	if earlier != nil && guard.KeepEarlierDeletes.On() {
		all = roaring64.Or(earlier, dead)
	}
	return all, int64(all.GetCardinality()) >= rows && guard.RemoveDeadFiles.On()
}

// CheckLive refuses a rewrite whose input has left the table. Its rows have died or moved, and nothing says where to.
func CheckLive(path string, live bool) error {
	if live || !guard.LiveInputs.On() {
		return nil
	}
	return fmt.Errorf("its input %.300q: %w", path, ledger.ErrInputGone)
}

// Input is a data file that a rewrite has read.
type Input struct {
	Path string
	Rows int64
	// Dropped holds the positions that the rewrite left out, and Deleted those that the table deletes now. Neither is
	// nil.
	Dropped, Deleted *roaring64.Bitmap
}

// Carry returns, for each output of a rewrite, the positions of the rows that have died since the rewrite read them.
// The outputs hold the inputs' kept rows in order, and outputRows says how many each has.
func Carry(inputs []Input, outputRows []int64) ([]*roaring64.Bitmap, error) {
	carried := make([]*roaring64.Bitmap, len(outputRows))
	for i := range carried {
		carried[i] = roaring64.New()
	}
	var kept, written int64
	for _, input := range inputs {
		kept += input.Rows - int64(input.Dropped.GetCardinality())
	}
	for _, rows := range outputRows {
		written += rows
	}
	if kept != written {
		return nil, fmt.Errorf("%w: its inputs had %d live rows, and its outputs have %d",
			ledger.ErrBadFiles, kept, written)
	}

	var before, outputStart int64
	output := 0
	for _, input := range inputs {
		dropped := input.Dropped.GetCardinality()
		if input.Dropped.AndCardinality(input.Deleted) < dropped && guard.CarryShrunk.On() {
			return nil, fmt.Errorf("%w: rows that it left out of %.300q are no longer deleted",
				ledger.ErrBadFiles, input.Path)
		}
		for died := roaring64.AndNot(input.Deleted, input.Dropped).Iterator(); died.HasNext() && guard.Carry.On(); {
			position := died.Next()
			if position >= uint64(input.Rows) {
				break
			}
			row := before + int64(position-input.Dropped.Rank(position))
			for row >= outputStart+outputRows[output] {
				outputStart += outputRows[output]
				output++
			}
			carried[output].Add(uint64(row - outputStart))
		}
		before += input.Rows - int64(dropped)
	}
	return carried, nil
}
