// Package backend talks to catalogs. It loads a table's metadata, and updates it if some requirements hold.
package backend

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	icecatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/rs/zerolog"

	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/store"
)

const (
	callTimeout    = time.Minute
	connectTimeout = 8 * time.Second
)

// Table is one version of a table's metadata.
type Table struct {
	Name     string
	Metadata table.Metadata
	// Location is that of the metadata file.
	Location string
	// Bytes is the size of the metadata's JSON.
	Bytes int64
	// Stores holds the table's files, and has the credentials that the catalog handed out for them.
	Stores fileio.Stores

	// verbatim is computed only if a commit needs it.
	verbatim func() (*verbatim, error)
}

// driver is one kind of catalog. It uses iceberg-go's errors for a missing table and a failed requirement.
type driver interface {
	load(ctx context.Context, id table.Identifier, wanted extent) (Table, error)
	// create also makes the namespace.
	create(ctx context.Context, id table.Identifier, definition dest.Definition) error
	commit(ctx context.Context, id table.Identifier, base Table, requirements []table.Requirement,
		updates []table.Update) (Table, error)
	// list may leave out the tables that are not in or below a namespace.
	list(ctx context.Context, namespace table.Identifier) ([]table.Identifier, error)
	close() error
}

// Catalog wraps a driver, gives its calls a timeout, and removes secrets from its errors. It is safe for concurrent
// use. An error is an [auth.SettingError] if an address, a credential or a permission is wrong.
type Catalog struct {
	driver   driver
	stores   *store.Stores
	settings dest.CatalogSettings
}

// Options say which catalog [Open] connects to, and how.
type Options struct {
	// Dir is the embedded catalog's folder. If it is empty, Catalog and Warehouse apply.
	Dir       string
	Catalog   dest.CatalogSettings
	Warehouse string
	Storage   store.Settings
	// Stores, if set, replaces the configured storage.
	Stores fileio.Stores
	Log    zerolog.Logger
	// MustExist forbids making an embedded or SQL catalog.
	MustExist bool
}

// Open connects to the configured catalog and checks that it answers.
func Open(ctx context.Context, options Options) (*Catalog, error) {
	stores, err := store.New(options.Storage)
	if err != nil {
		return nil, err
	}
	c := &Catalog{stores: stores, settings: options.Catalog}
	if c.driver, err = c.connect(ctx, options); err != nil {
		return nil, c.redact(err)
	}
	return c, nil
}

func (c *Catalog) connect(ctx context.Context, options Options) (_ driver, err error) {
	storesFor := func(lease *store.Lease) fileio.Stores {
		if options.Stores != nil {
			return options.Stores
		}
		return c.stores.Under(lease).For
	}
	d := pointerDriver{warehouse: options.Warehouse, stores: storesFor(nil), log: options.Log, recent: &recent{}}
	if options.Dir != "" {
		d.registry, d.warehouse, err = openEmbedded(ctx, options.Dir, options.MustExist)
		return d, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, connectTimeout, fmt.Errorf("no answer within %s", connectTimeout))
	defer cancel()
	switch {
	case options.Catalog.Type == dest.CatalogGlue:
		d.registry, err = openGlue(ctx, options.Catalog)
	case options.Catalog.Type == dest.CatalogSQL:
		d.registry, err = openPostgres(ctx, options.Catalog, options.MustExist)
	case options.Catalog.URL == "":
		err = errors.New("no catalog is set; give --dir for an embedded one, or --catalog for another")
	default:
		return openREST(ctx, options.Catalog, options.Warehouse, storesFor, c.redact)
	}
	return d, err
}

// redact removes the secrets from an error. It reads them each time, since they may have rotated.
func (c *Catalog) redact(err error) error {
	if err == nil {
		return nil
	}
	return secretsOf(c.settings).redact(err)
}

// Close releases the connections.
func (c *Catalog) Close() error {
	c.stores.Close()
	return c.redact(c.driver.close())
}

// Load wraps [ledger.ErrNoTable] if there is no such table.
func (c *Catalog) Load(ctx context.Context, name string) (Table, error) {
	return c.call(ctx, "load", name, func(ctx context.Context, id table.Identifier) (Table, error) {
		return c.driver.load(ctx, id, wholeHistory)
	})
}

// LoadHeads is a cheaper [Catalog.Load] that may leave out all snapshots but those of the refs, and the one with
// the id also, which may be 0. Its result has no location, so that a commit which writes metadata loads the rest.
func (c *Catalog) LoadHeads(ctx context.Context, name string, also int64) (Table, error) {
	return c.call(ctx, "load", name, func(ctx context.Context, id table.Identifier) (Table, error) {
		return c.loadHeads(ctx, id, also)
	})
}

func (c *Catalog) loadHeads(ctx context.Context, id table.Identifier, also int64) (Table, error) {
	loaded, err := c.driver.load(ctx, id, extent{also: also})
	loaded.Location = ""
	return loaded, err
}

// Create makes the table and its namespace, or loads the table that someone else made first, as [Catalog.LoadHeads]
// does.
func (c *Catalog) Create(ctx context.Context, name string, definition dest.Definition) (Table, error) {
	definition.Properties = maps.Clone(definition.Properties)
	maps.DeleteFunc(definition.Properties, func(key, _ string) bool { return c.Omits(key) })
	return c.call(ctx, "create", name, func(ctx context.Context, id table.Identifier) (Table, error) {
		keyed := len(definition.Schema.IdentifierFieldIDs) > 0
		if err := dest.CheckProperties(definition.Properties, keyed); err != nil {
			return Table{}, err
		}
		// Catalogs report a lost race in many ways, and any error may hide a success, so the load decides.
		createErr := c.driver.create(ctx, id, definition)
		loaded, err := c.loadHeads(ctx, id, 0)
		if err != nil && createErr != nil {
			return Table{}, createErr
		}
		return loaded, err
	})
}

// Omits reports whether the settings forbid setting a table property.
func (c *Catalog) Omits(key string) bool { return slices.Contains(c.settings.OmitProperties, key) }

// IsREST reports whether a server applies the updates, and not this process.
func (c *Catalog) IsREST() bool {
	_, remote := c.driver.(restDriver)
	return remote
}

// RemoveSnapshots returns the updates that remove some snapshots. A REST catalog gets one update for each snapshot,
// since catalogs built on older releases of Iceberg's Java library refuse a longer list.
func (c *Catalog) RemoveSnapshots(ids []int64) (updates []table.Update) {
	size := max(1, len(ids))
	if c.IsREST() {
		size = 1
	}
	for some := range slices.Chunk(ids, size) {
		updates = append(updates, table.NewRemoveSnapshotsUpdate(some, false))
	}
	return updates
}

// Check is a requirement that the REST protocol cannot carry. With a REST catalog it is checked on a load just before
// the commit. With others it is checked on the metadata that the commit replaces.
type Check func(current table.Metadata) error

func (c Check) Validate(current table.Metadata) error { return c(current) }

func (Check) GetType() string { return "check" }

// Commit sends the updates for base's table, once. The catalog applies them if the table still has base's UUID and
// meets the requirements. Any error may hide a success.
func (c *Catalog) Commit(
	ctx context.Context, base Table, requirements []table.Requirement, updates []table.Update,
) (Table, error) {
	requirements = append([]table.Requirement{table.AssertTableUUID(base.Metadata.TableUUID())}, requirements...)
	return c.call(ctx, "commit to", base.Name, func(ctx context.Context, id table.Identifier) (Table, error) {
		return c.driver.commit(ctx, id, base, requirements, updates)
	})
}

// List names every table that starts with prefix, sorted.
func (c *Catalog) List(ctx context.Context, prefix string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	parts := strings.Split(prefix, ".")
	ids, err := c.driver.list(ctx, parts[:len(parts)-1])
	if err != nil {
		return nil, fmt.Errorf("list the catalog's tables: %w", c.redact(err))
	}
	var names []string
	for _, id := range ids {
		// A name with a dot in one of its parts cannot be configured, so no such table is ours.
		name := strings.Join(id, ".")
		valid := slices.Equal(strings.Split(name, "."), id) && icecatalog.ValidateTableIdentifier(id) == nil
		if valid && strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (c *Catalog) call(
	ctx context.Context, verb, name string, do func(context.Context, table.Identifier) (Table, error),
) (Table, error) {
	id := strings.Split(name, ".")
	if icecatalog.ValidateTableIdentifier(id) != nil {
		return Table{}, fmt.Errorf("%.200q is not a table name; write namespace.name, "+
			"with no slash or control character", name)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	result, err := do(ctx, id)
	if errors.Is(err, icecatalog.ErrNoSuchTable) {
		err = ledger.ErrNoTable
	}
	if err != nil {
		return Table{}, fmt.Errorf("%s table %s: %w", verb, name, c.redact(err))
	}
	result.Name = name
	return result, nil
}
