package scan

import (
	"fmt"
	"slices"

	"github.com/icefence/icefence/internal/record/column"
)

// levels maps a file's definition levels to the projection's, for the path from the root to some field.
// The last entry is the level at which that field has a value. The levels differ where a field is
// required in one schema and optional in the other.
type levels []int16

// forbidden stands for a NULL in a required field.
const forbidden = -1

// enter returns the levels for a child field.
func (l levels) enter(node *column.Node, optionalInFile bool) levels {
	parent := len(l) - 1
	switch {
	case !optionalInFile:
		return append(slices.Clone(l[:parent]), node.Def)
	case node.Required:
		return append(slices.Clone(l[:parent]), forbidden, node.Def)
	}
	return append(slices.Clone(l), node.Def)
}

// repeat returns the levels for the entries of a list or map.
func (l levels) repeat() levels { return append(slices.Clone(l), l[len(l)-1]+1) }

// leafMapping says how one leaf of the projection is made from a file's columns.
type leafMapping struct {
	node *column.Node
	// source is nil if the file lacks the leaf, and its parent struct is never NULL.
	source *source
	defs   levels
	// variant takes the place of source for a variant.
	variant *variantReader
	// missing is the field at or above the leaf that the file lacks, if any. source and defs then only show in which
	// rows that field's parent struct is not NULL.
	missing *column.Node
	// defaults is the value of the missing field, as one row of each leaf under it. It is nil for NULL.
	defaults []column.Leaf
}

// copy turns the source's batch into the leaf, in place.
func (o *leafMapping) copy() (leaf column.Leaf, err error) {
	if o.variant == nil {
		leaf = o.source.batch
	} else if leaf, err = o.variant.read(o.node, int16(len(o.defs)-1)); err != nil {
		return leaf, err
	}
	for i, def := range leaf.Defs {
		leaf.Defs[i] = o.defs[def]
		if leaf.Defs[i] == forbidden {
			return leaf, fmt.Errorf("it has a NULL where the table requires a value, at or above column %q",
				o.node.Path)
		}
	}
	return leaf, nil
}

// fill makes the leaf of a missing field.
// It holds the partition's value, the initial default or NULL wherever the parent struct is not NULL.
func (o *leafMapping) fill(rows int) (column.Leaf, error) {
	parent := o.missing.Parent
	value := column.Leaf{Defs: []int16{parent.Def}}
	defaults := o.defaults
	if defaults != nil {
		value = defaults[o.node.First-o.missing.First]
	}
	sibling := column.Leaf{Defs: make([]int16, rows)}
	if o.source != nil {
		sibling = o.source.batch
	}
	var leaf column.Leaf
	var defs, reps []int16
	for i, def := range sibling.Defs {
		var rep int16
		if len(sibling.Reps) > 0 {
			rep = sibling.Reps[i]
		}
		if rep > parent.Rep {
			continue
		}
		reps = append(reps, rep)
		switch present := int(def) >= len(o.defs)-1; {
		case !present && o.defs[def] == forbidden, present && defaults == nil && o.missing.Required:
			return leaf, fmt.Errorf("it has no value where the table requires one, at or above column %q",
				o.missing.Path)
		case !present:
			defs = append(defs, o.defs[def])
		default:
			defs, reps = append(defs, value.Defs...), append(reps, value.Reps[min(1, len(value.Reps)):]...)
			leaf.AppendValues(&value)
		}
	}
	if o.node.Rep == 0 {
		reps = nil
	}
	leaf.AppendLevels(defs, reps)
	return leaf, nil
}
