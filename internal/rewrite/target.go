package rewrite

import (
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/tablefmt"
)

// target is the table that a task's files are written for. All new files get the table's current schema.
type target struct {
	dest.Table
	columns *scan.Projection
	format  *datafile.Format
}

// newTarget lays out the table's columns. With keepOpaque, they include those that ingestion cannot write.
func newTarget(table dest.Table, keepOpaque bool) (_ *target, err error) {
	t := &target{Table: table}
	if t.columns, err = scan.All(table, scan.Options{Opaque: keepOpaque, Lineage: t.hasLineage()}); err != nil {
		return nil, err
	}
	t.format, err = datafile.NewFormat(t.columns.Layout, table.Properties, tablefmt.OriginColumn)
	return t, err
}

func (t *target) hasLineage() bool { return t.FormatVersion >= 3 }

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
