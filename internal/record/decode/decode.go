// Package decode defines what every format gives the pipeline: a record as a tree of typed values. Each format has a
// pure package below this one.
package decode

import (
	"slices"

	"github.com/icefence/icefence/internal/record/column"
)

// Options are the limits on converting one record to a row.
type Options struct {
	// Depth is how many objects and lists may nest, the record itself included.
	Depth int
	// Cells is how many values and NULLs a record's lists and maps may expand to.
	Cells int
	// Reserved names the top-level column that the pipeline fills. A key of that name gets another column.
	Reserved string
	// Frozen says that values with no column are left out.
	Frozen bool
	// KeepsEmpty says that even an empty object or array may ask for a new column.
	KeepsEmpty bool
}

// Own returns the indexes, last first, of the root's fields that the pipeline fills and no record may.
func (o Options) Own(root *column.Node) (indexes []int) {
	reserved := root.Follow(o.Reserved)
	for i, child := range slices.Backward(root.Children) {
		if child == reserved || child.Key == column.NoKey {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// TooManyCells is the record error of a record that exceeds Cells.
func (o Options) TooManyCells() *column.RecordError {
	return column.RecordErrorf(column.TooLarge,
		"the record's lists and maps expand to more than the %d values and NULLs that limits.record-size allows",
		o.Cells)
}
