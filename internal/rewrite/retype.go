package rewrite

import (
	"errors"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/retype"
	"github.com/icefence/icefence/internal/retype/convert"
	"github.com/icefence/icefence/internal/tablefmt"
)

// addNewFields makes the target's files hold a retype's new fields beside the current ones. They keep the id of the
// current schema, under which no reader sees the new fields.
func (t *target) addNewFields(r control.Retype) error {
	columns, err := tablefmt.ColumnsOf(t.Properties, t.LastFieldID)
	if err != nil {
		return err
	}
	swaps, err := retype.SwapsOf(r, t.Schema, t.Former, columns)
	if err != nil {
		return err
	}
	t.converter, err = convert.New(convert.Table{Schema: t.Schema, Former: t.Former, Columns: columns}, swaps)
	if err != nil {
		return err
	}
	table := t.Table
	table.Schema = retype.Beside(t.Schema, swaps)
	both, err := scan.All(table, t.options)
	if err != nil {
		return err
	}
	layout := both.Layout
	if t.format, err = datafile.NewFormat(layout, t.Properties, tablefmt.OriginColumn); err != nil {
		return err
	}
	for _, swap := range swaps {
		// The coordinator tells a converted file by these sizes.
		node := layout.Node(swap.New.ID)
		for i := node.First; i < node.End; i++ {
			t.format.Metrics[i].Size = true
		}
	}
	return nil
}

// rowsOf returns a batch in the layout of the target's files.
func (t *target) rowsOf(b *scan.Batch) (*column.Buffer, error) {
	if t.converter == nil {
		return column.BufferOf(b.Layout, b.Leaves, b.Rows), nil
	}
	leaves := convert.LeavesOf(b.Layout, b.Leaves)
	if err := t.converter.Convert(leaves, b.Rows); err != nil {
		return nil, err
	}
	return column.BufferOf(t.format.Layout, leaves.In(t.format.Layout), b.Rows), nil
}

// explainLoss logs the value that ended the job, which the answer may not quote. It returns [claim.Rewrote.Lossy].
func (j *job) explainLoss(err error) string {
	loss, found := errors.AsType[*convert.LossError](err)
	if !found {
		return ""
	}
	j.Log.Warn().Err(err).Str("table", j.task.Table).Msg("a stored value does not fit its column's new type")
	if j.task.Retype == nil || j.unread != "" {
		return ""
	}
	return loss.Column
}
