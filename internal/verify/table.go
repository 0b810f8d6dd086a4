package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/tablefmt"
)

// table is a table at one snapshot. If the table does not exist, only name is set.
type table struct {
	name     string
	snapshot dest.Snapshot
	head     ledger.Head
	// commitCounts is set for a table whose rows name no offset.
	commitCounts *commitCounts
	// deletes is empty if commitCounts is set.
	deletes deletes
}

func pin(ctx context.Context, tables dest.Tables, name string) (*table, error) {
	snapshot, err := tables.Pin(ctx, name)
	if errors.Is(err, ledger.ErrNoTable) {
		return &table{name: name}, nil
	}
	if err != nil {
		return nil, err
	}
	head, err := snapshot.Head()
	return &table{name: name, snapshot: snapshot, head: head}, err
}

func (t *table) exists() bool { return t.snapshot != nil }

// stored returns the table's progress in a topic, which is zero if it has none.
func (t *table) stored(topic string) ledger.Topic { return t.head.State.Topics[topic] }

// described returns nil for a table that does not exist.
func (t *table) described() *dest.Table {
	if !t.exists() {
		return nil
	}
	return new(t.snapshot.Table())
}

func (t *table) snapshotID() int64 {
	if !t.exists() {
		return 0
	}
	return t.snapshot.ID()
}

// audit returns the table's history up to the pinned snapshot, oldest first.
func (v *verifier) audit(ctx context.Context, of *table) (snapshots []catalog.Snapshot, expired bool, err error) {
	audit, err := v.Catalog.Audit(ctx, of.name, catalog.AuditOptions{Group: v.Config.Group})
	if err != nil {
		return nil, false, err
	}
	pinned := slices.IndexFunc(audit.Snapshots, func(s catalog.Snapshot) bool { return s.ID == of.snapshotID() })
	if pinned < 0 && of.snapshotID() != 0 {
		return nil, false, errors.New("the snapshot that is being verified has since expired or been rolled back")
	}
	return audit.Snapshots[:pinned+1], audit.Expired, nil
}

func (t *table) describe(s catalog.Snapshot) Snapshot {
	return Snapshot{Table: t.name, ID: s.ID, Time: s.Time, Operation: s.Operation, Foreign: s.Foreign, Engine: s.Engine}
}

func (t *table) origin() (tablefmt.Origin, error) {
	origin, err := tablefmt.FindOrigin(t.snapshot.Table().Schema)
	if err != nil {
		return origin, fmt.Errorf("table %s %w, so its rows cannot be matched with offsets", t.name, err)
	}
	return origin, nil
}

// rowOrigin is where one row came from. Its topic is empty if the row does not say, and is valid only during a visit.
type rowOrigin struct {
	topic               string
	partition           int32
	offset, timestampMs int64
}

// scan visits the rows of the snapshot asOf, or of the pinned snapshot if asOf is 0. The filter, which may be nil, only
// prunes: rows that fail it may be visited too.
func (t *table) scan(
	ctx context.Context, asOf int64, filter iceberg.BooleanExpression, visit func(rowOrigin) error,
) error {
	return t.scanBatches(ctx, dest.Scan{Prune: filter, AsOf: asOf}, func(batch arrow.RecordBatch) error {
		return visitBatch(batch, func(_ int, found rowOrigin) error { return visit(found) })
	})
}

// scanBatches adds the origin to the scan's columns.
func (t *table) scanBatches(ctx context.Context, scan dest.Scan, visit func(arrow.RecordBatch) error) error {
	paths, err := t.origin()
	if err != nil {
		return err
	}
	scan.Columns = append(slices.Clone(scan.Columns), paths.Topic.Path, paths.Partition.Path, paths.Offset.Path)
	if paths.Timestamp.Path != "" {
		scan.Columns = append(scan.Columns, paths.Timestamp.Path)
	}
	for batch, err := range t.snapshot.Rows(ctx, scan) {
		if err == nil {
			err = visit(batch)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func visitBatch(batch arrow.RecordBatch, visit func(int, rowOrigin) error) error {
	positions, err := tablefmt.ReadPositions(batch)
	if err != nil {
		return err
	}
	for i := range int(batch.NumRows()) {
		found := rowOrigin{timestampMs: noTimestamp}
		if at, has := positions.At(i); has {
			found.topic, found.partition, found.offset = at.Topic, at.Partition, at.Offset
			if ms, has := positions.TimestampMs(i); has {
				found.timestampMs = ms
			}
		}
		if err := visit(i, found); err != nil {
			return err
		}
	}
	return nil
}
