package rewrite

import (
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/retype/convert"
	"github.com/icefence/icefence/internal/tablefmt"
)

// target is the table that a task's files are written for. All new files get the table's current schema.
type target struct {
	dest.Table
	options scan.Options
	columns *scan.Projection
	format  *datafile.Format
	// converter is set in a retype, whose format has more than the columns that are read.
	converter *convert.Converter
}

// newTarget lays out the table's columns for a task. A task that cannot leave a file as it is keeps also the columns
// that ingestion cannot write. Reported rows have no lineage yet.
func newTarget(table dest.Table, task control.RewriteTask) (_ *target, err error) {
	t := &target{Table: table, options: scan.Options{
		Opaque: !isCompaction(task), Lineage: table.FormatVersion >= 3 && task.Reported == nil,
	}}
	if t.columns, err = scan.All(table, t.options); err != nil {
		return nil, err
	}
	if task.Retype != nil {
		return t, t.addNewFields(*task.Retype)
	}
	t.format, err = datafile.NewFormat(t.columns.Layout, table.Properties, tablefmt.OriginColumn)
	return t, err
}

// isCompaction reports whether a task only merges files, so that nothing needs it to succeed.
func isCompaction(task control.RewriteTask) bool {
	return task.Filter == nil && task.Retype == nil && task.Reported == nil && task.Redrive == nil
}

func (t *target) hasLineage() bool { return t.options.Lineage }

func (t *target) checkLineage(input control.RewriteInput) error {
	if t.hasLineage() && input.Lineage == nil {
		return errors.New("the table has format version 3, and the task does not say which ids its rows have")
	}
	return nil
}

// forManifest leaves out the statistics of the lineage columns, which are in no schema, and of opaque columns, for
// which byte-wise bounds would be wrong.
func (t *target) forManifest(columns []control.ColumnStats) []control.ColumnStats {
	return slices.DeleteFunc(columns, func(stats control.ColumnStats) bool {
		id := stats.FieldID
		return id == iceberg.RowIDFieldID || id == iceberg.LastUpdatedSequenceNumberFieldID || t.columns.IsOpaque(id)
	})
}
