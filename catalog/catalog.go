// Package catalog lets programs outside icefence audit its tables: [Connect] to a catalog, then call [Catalog.Audit].
package catalog

import (
	"context"

	"github.com/icefence/icefence/internal/catalog"
)

type (
	// Address locates a catalog. Set Dir for an embedded one, or URL, Warehouse and Properties for a REST catalog.
	Address = catalog.Address
	// AuditOptions narrows an audit by Group, Branch and LastCommit. The zero value checks everything.
	AuditOptions = catalog.AuditOptions
	// Audit is the history of one branch of a table, and what is wrong with it.
	Audit = catalog.Audit
	// Key says how a keyed table tells its rows apart.
	Key = catalog.Key
	// Snapshot is one entry of a table's history.
	Snapshot = catalog.Snapshot
	// Commit is what icefence recorded in one of its snapshots.
	Commit = catalog.Commit
	// Range is the offsets [From, To) of one partition.
	Range = catalog.Range
	// Violation is one break in a group's chain of commits.
	Violation = catalog.Violation
	// ViolationKind names a check. Later releases may add kinds.
	ViolationKind = catalog.ViolationKind
)

// The kinds of violation, which docs/guides/audit.md explains.
const (
	Overlap        = catalog.Overlap
	LedgerWentBack = catalog.LedgerWentBack
	EpochFell      = catalog.EpochFell
	RolledBack     = catalog.RolledBack
	Gap            = catalog.Gap
	KeyChanged     = catalog.KeyChanged
	WrongDeletes   = catalog.WrongDeletes
	Unreadable     = catalog.Unreadable
)

// ErrNoTable is wrapped by the error of an audit of a table that does not exist.
var ErrNoTable = catalog.ErrNoTable

// Catalog is an open Iceberg catalog. It is safe for concurrent use.
type Catalog struct{ open *catalog.Catalog }

// Connect opens an existing catalog. It creates nothing, and its errors show no secret.
func Connect(ctx context.Context, address Address) (*Catalog, error) {
	open, err := catalog.Connect(ctx, address)
	if err != nil {
		return nil, err
	}
	return &Catalog{open}, nil
}

// Audit lists and checks the history of the table called "namespace.name". It reads only the table's metadata.
// A violation is part of the result, not an error.
func (c *Catalog) Audit(ctx context.Context, table string, options AuditOptions) (*Audit, error) {
	return c.open.Audit(ctx, table, options)
}

// TableNames lists every table of the catalog, sorted.
func (c *Catalog) TableNames(ctx context.Context) ([]string, error) { return c.open.TableNames(ctx) }

// Close releases the catalog's connections.
func (c *Catalog) Close() error { return c.open.Close() }
