package tables

import (
	"context"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/catalog/backend"
	"github.com/icefence/icefence/internal/catalog/deletes"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/erasure"
	"github.com/icefence/icefence/internal/posdelete"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// Pin fixes the group's branch of the table as it is now.
func (t Tables) Pin(ctx context.Context, name string) (dest.Snapshot, error) {
	loaded, err := t.Catalog.Load(ctx, name)
	if err != nil {
		return nil, err
	}
	return t.pin(ctx, loaded)
}

// PinHead is a cheaper [Tables.Pin], whose result may lack all earlier snapshots but one.
func (t Tables) PinHead(ctx context.Context, name string, also int64) (dest.Snapshot, error) {
	loaded, err := t.Catalog.LoadHeads(ctx, name, also)
	if err != nil {
		return nil, err
	}
	return t.pin(ctx, loaded)
}

func (t Tables) pin(ctx context.Context, loaded backend.Table) (dest.Snapshot, error) {
	described, err := t.describe(loaded)
	if err != nil {
		return nil, err
	}
	view, err := t.View(loaded.Name, loaded.Metadata)
	if err != nil {
		return nil, err
	}
	position, err := progress.Find(loaded.Stores.IO(ctx), view, t.Group)
	if err != nil {
		err = fmt.Errorf("table %s: %w", loaded.Name, err)
	}
	return pinned{t, described, view, loaded.Stores, position, err}, nil
}

type pinned struct {
	tables   Tables
	table    dest.Table
	meta     table.Metadata
	stores   fileio.Stores
	position progress.Position
	// noPosition says why the position is unknown. The rows can be read all the same.
	noPosition error
}

func (p pinned) Table() dest.Table { return p.table }

func (p pinned) ID() int64 {
	if head := p.meta.CurrentSnapshot(); head != nil {
		return head.SnapshotID
	}
	return 0
}

func (p pinned) Head() (ledger.Head, error) {
	if p.noPosition != nil {
		return ledger.Head{}, p.noPosition
	}
	return p.position.Head(p.meta), nil
}

// Count reads rows only if the table has delete files.
func (p pinned) Count(ctx context.Context) (int64, error) {
	totals, err := snapshot.Measure(p.stores.IO(ctx), p.meta.CurrentSnapshot())
	if err != nil {
		return 0, p.readError(err)
	}
	if totals.DeleteFiles == 0 {
		return totals.Rows, nil
	}
	var rows int64
	for batch, err := range p.Rows(ctx, dest.Scan{Columns: []string{p.table.Schema.Field(0).Name}}) {
		if err != nil {
			return 0, err
		}
		rows += batch.NumRows()
	}
	return rows, nil
}

func (p pinned) readError(err error) error {
	return fmt.Errorf("read table %s: %w", p.table.Name, err)
}

func (p pinned) ConnectorMark(name string) (mark string, expired bool) {
	return progress.ConnectorMark(p.meta, name)
}

func (p pinned) Erasures(ctx context.Context) (erasure.Record, error) {
	if p.noPosition != nil {
		return erasure.Record{}, p.noPosition
	}
	record, err := deletes.Find(p.stores.IO(ctx), p.meta, p.tables.Group, p.position)
	if err != nil {
		return erasure.Record{}, fmt.Errorf("table %s: %w", p.table.Name, err)
	}
	return deletes.Exact(ctx, p.stores, p.meta, record)
}

func (p pinned) Files(ctx context.Context, snapshotID int64) ([]dest.DataFile, error) {
	listed, err := p.tables.Listings.List(ctx, p.stores, p.meta, snapshotID)
	if err != nil {
		return nil, p.readError(err)
	}
	return listed.Files(), nil
}

// DeletedPositions reads a data file itself only if an equality delete may apply to it.
func (p pinned) DeletedPositions(
	ctx context.Context, snapshotID int64, paths []string,
) (map[string]*roaring64.Bitmap, error) {
	listed, err := p.tables.Listings.List(ctx, p.stores, p.meta, snapshotID)
	if err != nil {
		return nil, p.readError(err)
	}
	var byPosition []dest.DataFile
	var byValue []string
	for _, path := range paths {
		switch file, live := listed.Find(path); {
		case !live:
			return nil, fmt.Errorf("snapshot %d has no data file %.300q", snapshotID, path)
		case file.HasEqualityDeletes:
			byValue = append(byValue, path)
		default:
			byPosition = append(byPosition, file)
		}
	}
	read, err := posdelete.Read(ctx, p.stores, byPosition)
	if err != nil {
		return nil, err
	}
	deleted := map[string]*roaring64.Bitmap{}
	for i, file := range byPosition {
		deleted[file.Path] = read[i]
	}
	if len(byValue) == 0 {
		return deleted, nil
	}
	tasks, err := deletes.LiveFiles(ctx, p.stores, p.meta, snapshotID)
	if err != nil {
		return nil, p.readError(err)
	}
	for _, path := range byValue {
		if deleted[path], err = deletes.Positions(ctx, p.stores, p.meta, tasks[path]); err != nil {
			return nil, fmt.Errorf("apply the deletes of %.300q: %w", path, err)
		}
	}
	return deleted, nil
}
