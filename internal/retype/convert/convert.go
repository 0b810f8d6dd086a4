// Package convert converts stored columns to the fields that a retype puts in their places. It is pure.
//
// A stored value converts by ingestion's rules, but only if it then reads back equal. A rescued value moves into its
// new column if ingestion would put it there.
package convert

import (
	"fmt"
	"runtime"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/retype"
	"github.com/icefence/icefence/internal/tablefmt"
)

// Table is what a conversion needs to know of a table.
type Table struct {
	Schema *iceberg.Schema
	// Former has the table's other schemas, oldest first.
	Former  []*iceberg.Schema
	Columns tablefmt.Columns
}

// Leaves holds the same rows of some leaf columns, by field id.
type Leaves map[int]column.Leaf

// LeavesOf takes one leaf for each of the layout's.
func LeavesOf(layout *column.Layout, leaves []column.Leaf) Leaves {
	byID := make(Leaves, len(leaves))
	for i, node := range layout.Leaves {
		byID[node.ID] = leaves[i]
	}
	return byID
}

// In returns one leaf for each of the layout's.
func (l Leaves) In(layout *column.Layout) []column.Leaf {
	leaves := make([]column.Leaf, len(layout.Leaves))
	for i, node := range layout.Leaves {
		leaves[i] = l[node.ID]
	}
	return leaves
}

// take adds the leaves of a buffer that lie under a node.
func (l Leaves) take(rows *column.Buffer, node *column.Node) {
	for _, leaf := range rows.Layout.Leaves[node.First:node.End] {
		l[leaf.ID] = *rows.Leaf(leaf)
	}
}

// Counts says what became of the values so far.
type Counts struct {
	// Converted and Lost count the values of the replaced fields that are not NULL.
	Converted int64 `json:"converted"`
	Lost      int64 `json:"lost"`
	// Moved and Stayed count the rescued values at or under those fields.
	Moved  int64 `json:"moved"`
	Stayed int64 `json:"stayed"`
}

// Converter makes the new fields of one retype. One goroutine uses it.
type Converter struct {
	// OnLoss is told of each stored value that does not read back equal. If it returns nil, the new field lacks that
	// value, and the row's rescued values get it if [LossError.Rescued] says so.
	OnLoss func(*LossError) error
	Counts Counts

	from, to *column.Layout
	fields   []*field
	rescued  rescued
	writer   writer
}

// New returns a converter from the table's schema to the one that the swaps make of it. It refuses every loss.
func New(t Table, swaps []retype.Swap) (*Converter, error) {
	from, err := baseOf(t, t.Schema)
	if err != nil {
		return nil, err
	}
	to, err := baseOf(t, retype.Apply(t.Schema, swaps))
	if err != nil {
		return nil, err
	}
	c := &Converter{OnLoss: (*LossError).Refuse, from: from.Layout, to: to.Layout, writer: newWriter()}
	if from.Rescued != nil {
		c.rescued = newRescued(from.Rescued, c.to.Node(from.Rescued.ID))
	}
	for _, swap := range swaps {
		old, next := c.from.Node(swap.Old.ID), c.to.Node(swap.New.ID)
		if old == c.rescued.from {
			c.rescued.to = next
			continue
		}
		f, err := c.newField(old, next, swap.Change)
		if err != nil {
			return nil, err
		}
		c.fields = append(c.fields, f)
	}
	return c, nil
}

func baseOf(t Table, s *iceberg.Schema) (*schema.Base, error) {
	return schema.NewBase(schema.Table{Schema: s, Former: t.Former, Columns: t.Columns}, schema.Rules{Rescues: true})
}

// Reads returns the ids of the fields that [Converter.Convert] reads. It also reads the keys of the maps around them.
func (c *Converter) Reads() (ids []int) {
	for _, f := range c.fields {
		ids = append(ids, f.from.ID)
	}
	if c.rescued.from != nil {
		ids = append(ids, c.rescued.from.ID)
	}
	return ids
}

// Convert adds the leaves of the new fields, which share no memory with the others. If the retype keeps the map of
// rescued values, Convert replaces that map's leaves.
func (c *Converter) Convert(leaves Leaves, rows int) (err error) {
	defer recoverFromLevels(&err)
	concerned := c.findRescued(leaves)
	var byRow []*field
	for _, f := range c.fields {
		if concerned[f] || !c.convertByLeaf(f, leaves) {
			byRow = append(byRow, f)
		}
	}
	if len(byRow) > 0 {
		return c.convertByRow(byRow, leaves, rows)
	}
	c.rescued.copy(leaves)
	return nil
}

// recoverFromLevels turns the panic of reading past a leaf's end into an error. Only a damaged file has leaves whose
// levels disagree, and looking for that beforehand would cost as much as reading them.
func recoverFromLevels(err *error) {
	switch fault := recover().(type) {
	case nil:
	case runtime.Error:
		*err = fmt.Errorf("its columns do not agree on the shape of a row: %w", fault)
	default:
		panic(fault)
	}
}

func (c *Converter) convertByRow(fields []*field, leaves Leaves, rows int) error {
	out := column.NewBuffer(c.to)
	c.writer.rows = out
	c.rescued.start(c.from, leaves)
	for _, f := range fields {
		f.start(c.from, leaves)
	}
	for row := range rows {
		c.writer.reset()
		c.loadRescued()
		for _, f := range fields {
			if err := c.walk(f, row, 0, 0); err != nil {
				return err
			}
		}
		c.storeRescued(out)
		out.Commit()
	}
	for _, f := range fields {
		leaves.take(out, f.to.Node)
	}
	if c.rescued.to != nil {
		leaves.take(out, c.rescued.to)
	}
	return nil
}
