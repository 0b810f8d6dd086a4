package dest

import (
	"context"
	"errors"
	"iter"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/erasure"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/store"
	"github.com/icefence/icefence/internal/tablefmt"
)

// ErrSchemaChanged says that someone else changed the schema first. Describe the table and decide again.
var ErrSchemaChanged = errors.New("the table's schema has changed")

// ErrNoCatalog says that an embedded or SQL catalog has yet to be made by a first run.
var ErrNoCatalog = errors.New("there is no catalog")

// Tables is all that workers know of a catalog. It is safe for concurrent use.
// A table's name is "namespace.name"; the namespace may have several levels.
type Tables interface {
	// Describe wraps ledger.ErrNoTable if there is no such table.
	Describe(ctx context.Context, table string) (Table, error)

	// List names the tables that start with prefix, sorted.
	List(ctx context.Context, prefix string) ([]string, error)

	// Create makes the table and its namespace. If another process was first, it describes the table that the other
	// process made. Catalogs renumber fields, so write only with the schema that comes back.
	Create(ctx context.Context, table string, definition Definition) (Table, error)

	// Evolve makes schema the current one, provided that the table still has base's UUID, schema id and last field id.
	// New fields take ids above base.LastFieldID. It wraps [ErrSchemaChanged] if the table has moved on, and
	// [ErrRowsWithoutKey] if schema would give its first identifier fields to a table with rows. The same commit adds
	// what added, which may be nil, says of the new fields to the table's [tablefmt.ColumnsProperty].
	Evolve(ctx context.Context, base Table, schema *iceberg.Schema, added *tablefmt.Columns) (Table, error)

	// Pin fixes the table as it is now, for reading. It wraps [ledger.ErrNoTable] if there is no such table.
	Pin(ctx context.Context, table string) (Snapshot, error)

	// PinHead is a cheaper Pin, whose result may know of no earlier snapshot but the one with the id also, which may be
	// 0. It may miss a rollback that another engine has committed on top of.
	PinHead(ctx context.Context, table string, also int64) (Snapshot, error)
}

// Snapshot is one version of a table. Later commits do not show in it. It is safe for concurrent use.
type Snapshot interface {
	Table() Table
	// ID is 0 if the table has no snapshot, and so no rows.
	ID() int64
	// Head returns the group's progress as of this very snapshot: State or, after a rollback, Surviving.
	Head() (ledger.Head, error)
	// ConnectorMark returns the control-topic offsets that one of [ledger.Head.Connectors] stored with its newest
	// commit, as JSON. If no snapshot has them, expired says whether an expired snapshot may have had them.
	ConnectorMark(name string) (mark string, expired bool)
	// Erasures returns the rows that other engines have deleted or changed, as exactly as the table's files allow.
	Erasures(ctx context.Context) (erasure.Record, error)
	// Files lists the live data files of the snapshot with that id, which is 0 for a table with none. Callers must not
	// change the slices inside the files. It is cheap if a recent snapshot of the table was listed before.
	Files(ctx context.Context, snapshotID int64) ([]DataFile, error)
	// DeletedPositions returns, for each of some data files, the positions of the rows that delete files hide in
	// the snapshot with that id.
	DeletedPositions(ctx context.Context, snapshotID int64, paths []string) (map[string]*roaring64.Bitmap, error)
	// Count returns the number of rows, less the deleted ones.
	Count(ctx context.Context) (int64, error)
	// Rows streams the rows that are not deleted, in no set order.
	// A batch is valid until the next one; an error is last.
	Rows(ctx context.Context, scan Scan) iter.Seq2[arrow.RecordBatch, error]
}

// Scan chooses rows and columns. The zero Scan chooses all.
type Scan struct {
	// Columns are paths with dots between their parts. A batch keeps the schema's order and nesting.
	Columns []string
	// Limit is the most rows to return, or 0 for no limit.
	Limit int64
	// Prune skips the files in which no row can match it. Every row of the other files is returned.
	Prune iceberg.BooleanExpression
	// AsOf, if set, is the id of an older snapshot to read instead.
	AsOf int64
}

// Definition is what a new table is made from.
type Definition struct {
	Schema     *iceberg.Schema
	Spec       iceberg.PartitionSpec
	Properties map[string]string
	// Columns, if set, says who chose the types, by the ids of Schema.
	Columns *tablefmt.Columns
}

// Table is a table's shape, and where its data files go.
type Table struct {
	Name   string
	UUID   string
	Schema *iceberg.Schema
	// Former holds the other schemas that the table remembers, oldest first.
	Former []*iceberg.Schema
	// FormatVersion is 0 for a table that exists only in memory.
	FormatVersion int
	LastFieldID   int
	Spec          iceberg.PartitionSpec
	// Specs holds every spec that the table remembers.
	Specs      []iceberg.PartitionSpec
	Properties map[string]string
	// Widenings is what the group's last commit to the table recorded.
	Widenings []ledger.Widening
	// DataLocation has no trailing slash. Every reported file must lie under it.
	DataLocation string
	Store        store.Store
	// StoreOf finds the store of any of the table's files. Files under an earlier data location may be in another store
	// than Store.
	StoreOf func(location string) (store.Store, error)
	// MetadataLocation is where manifests go. MetadataLocation and MetadataStore are not set in a [Snapshot].
	MetadataLocation string
	MetadataStore    store.Store
}
