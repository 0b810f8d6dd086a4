package datafile

import (
	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/shred"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/variant"
	"github.com/icefence/icefence/internal/writeprops"
)

// shredStepBytes is how much of a variant column is shredded at once, which bounds the memory that shredding takes.
const shredStepBytes = 4 << 20

// planVariants chooses how the file stores each variant column, from the file's first rows.
func (f *File) planVariants(buffers []*column.Buffer) (map[*column.Node]*shred.Plan, error) {
	plans := map[*column.Node]*shred.Plan{}
	for _, node := range f.Format.Layout.Leaves {
		if node.Kind != column.Variant {
			continue
		}
		var leaves []column.Leaf
		var err error
		if f.Format.ShredVariants {
			if leaves, err = appendLeaves(nil, node, buffers); err != nil {
				return nil, err
			}
		}
		if plans[node], err = shred.NewPlan(node, leaves); err != nil {
			return nil, err
		}
	}
	return plans, nil
}

// addVariants encodes a variant column into the chunks of its parts. growth is as in [File.Add]. It returns the counts
// of the column as a whole, which has no bounds.
func (e *encoder) addVariants(parts []chunk, plan *shred.Plan, growth float64) (whole statistics, err error) {
	e.variants = append(e.variants[:0], e.leaves...)
	rest := e.variants
	for i := range rest {
		whole.count(&rest[i])
	}
	for more, left := true, rowsOf(rest); more; more = left > 0 {
		rest = e.shredder.Shred(plan, rest, shredStepBytes)
		rows, stepGrowth := e.shredder.Leaves[0].Rows(), growth
		if rows < left {
			stepGrowth *= float64(left) / float64(rows)
		}
		left -= rows
		for i := range parts {
			e.leaves = append(e.leaves[:0], e.shredder.Leaves[i:i+min(rows, 1)]...)
			if _, err := e.add(&parts[i], stepGrowth); err != nil {
				return whole, err
			}
		}
	}
	return whole, nil
}

// describeShredded gives a variant bounds that name no path, whatever its metrics mode. Spark with Iceberg 1.12 takes a
// variant without bounds to be unshredded, and reads it in a way that fails on typed columns.
func (s *statistics) describeShredded(node *column.Node) control.ColumnStats {
	stats := s.describe(node, writeprops.MetricsMode{Counts: true})
	stats.Lower, stats.Upper = []byte(variant.EmptyObject), []byte(variant.EmptyObject)
	return stats
}

func rowsOf(leaves []column.Leaf) (rows int) {
	for i := range leaves {
		rows += leaves[i].Rows()
	}
	return rows
}
