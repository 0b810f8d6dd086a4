// Package catalog is icefence's Iceberg side. It opens the configured catalog, hands each role its part of it, and
// audits tables.
package catalog

import (
	"context"
	"log/slog"

	"github.com/rs/zerolog"

	"github.com/icefence/icefence/internal/catalog/backend"
	"github.com/icefence/icefence/internal/catalog/commit"
	"github.com/icefence/icefence/internal/catalog/deletes"
	"github.com/icefence/icefence/internal/catalog/listing"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/catalog/tables"
	"github.com/icefence/icefence/internal/catalog/upkeep"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/migrate/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/spec"
)

// Catalog is an open Iceberg catalog. It is safe for concurrent use.
type Catalog struct {
	backend    *backend.Catalog
	writer     progress.Writer
	maintainer *upkeep.Maintainer
	deletes    *deletes.Tracker
	listings   *listing.Cache
	log        zerolog.Logger
}

// Address locates a catalog. Set Dir or URL.
type Address struct {
	// Dir is the folder of an embedded catalog.
	Dir string
	// URL and Warehouse name a REST catalog.
	URL       string
	Warehouse string
	// Properties go to the REST client as they are, such as "token" or "credential".
	Properties map[string]string
}

// Connect opens an existing catalog. It creates nothing, and its errors show no secret.
func Connect(ctx context.Context, address Address) (*Catalog, error) {
	return open(ctx, &config.Config{
		Dir:       address.Dir,
		Warehouse: address.Warehouse,
		Catalog:   dest.CatalogSettings{URL: address.URL, Properties: address.Properties},
	}, backend.Options{Log: zerolog.Nop(), MustExist: true})
}

// Open opens the configured catalog, and creates an embedded catalog if that is missing. It redirects the process's
// [log] and [log/slog] output to log, because iceberg-go writes there.
func Open(ctx context.Context, cfg *config.Config, log zerolog.Logger) (*Catalog, error) {
	captureLibraryLogs(log)
	return open(ctx, cfg, backend.Options{Log: log})
}

// OpenExisting is [Open] for commands that must not create a folder or a database.
func OpenExisting(ctx context.Context, cfg *config.Config, log zerolog.Logger) (*Catalog, error) {
	captureLibraryLogs(log)
	return open(ctx, cfg, backend.Options{Log: log, MustExist: true})
}

func open(ctx context.Context, cfg *config.Config, options backend.Options) (*Catalog, error) {
	options.Dir, options.Catalog, options.Warehouse = cfg.Dir, cfg.Catalog, cfg.Warehouse
	options.Storage = cfg.StorageInUse()
	opened, err := backend.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	writer, listings := progress.Writer{Group: cfg.Group, BranchOf: cfg.BranchOf}, &listing.Cache{}
	return &Catalog{
		backend: opened, writer: writer, maintainer: upkeep.New(opened, listings, writer, cfg.UpkeepOf, options.Log),
		deletes: deletes.NewTracker(options.Log), listings: listings, log: options.Log,
	}, nil
}

// captureLibraryLogs changes the process's default logger, since iceberg-go accepts no other logger.
func captureLibraryLogs(log zerolog.Logger) {
	slog.SetDefault(slog.New(zerolog.NewSlogHandler(log)))
}

// AsGroup returns the same open catalog as another group sees it, with upkeep off. Only the original is to be closed.
func (c *Catalog) AsGroup(cfg *config.Config) *Catalog {
	other := *c
	other.writer = progress.Writer{Group: cfg.Group, BranchOf: cfg.BranchOf}
	none := func(string) spec.Upkeep { return spec.Upkeep{} }
	other.maintainer = upkeep.New(c.backend, c.listings, other.writer, none, c.log)
	return &other
}

// Destination returns the tables for a coordinator that runs the pipelines of cfg. It neither loads nor commits to a
// table that belongs to a Kafka Connect sink.
func (c *Catalog) Destination(cfg *config.Config) commit.Destination {
	return commit.Destination{
		Catalog: c.backend, Writer: c.writer, Maintainer: c.maintainer, Deletes: c.deletes,
		Listings: c.listings, Log: c.log,
		Objection: func(table string, head ledger.Head) string { return guard.Objection(cfg, table, head) },
	}
}

// Head loads a table for a command that only reads, so it also works on a connector's table.
func (c *Catalog) Head(ctx context.Context, table string) (ledger.Head, error) {
	return c.Destination(nil).Head(ctx, table)
}

// Maintainer returns the coordinator's upkeep. It shares its cache with this catalog's [Catalog.Destination].
func (c *Catalog) Maintainer() dest.Maintainer { return c.maintainer }

// UpkeepStats counts a table's snapshots, live files and bytes, and changes nothing. With forecast, which reads every
// manifest and lists the table's folders, it adds what a run of upkeep would merge, expire and delete.
func (c *Catalog) UpkeepStats(ctx context.Context, table string, forecast bool) (dest.UpkeepStats, error) {
	return c.maintainer.Stats(ctx, table, forecast)
}

// Tables returns the catalog as workers and commands see it.
func (c *Catalog) Tables() dest.Tables {
	return tables.Tables{Catalog: c.backend, Writer: c.writer, Listings: c.listings}
}

// TryRights changes nothing, and fails if the catalog would refuse a commit to the table or, with create, its creation.
// It wraps [errors.ErrUnsupported] if the catalog cannot be asked.
func (c *Catalog) TryRights(ctx context.Context, table string, create bool) error {
	if create {
		return c.backend.TryCreate(ctx, table)
	}
	return c.backend.TryCommit(ctx, table)
}

// Close releases the catalog's connections.
func (c *Catalog) Close() error {
	c.deletes.Close()
	return c.backend.Close()
}
