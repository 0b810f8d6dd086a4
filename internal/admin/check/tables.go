package check

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/icefence/icefence/internal/auth"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/store"
)

const tableTimeout = 15 * time.Second

func (c *checker) catalog(ctx context.Context) []Line {
	cfg := c.Config
	s := subject{"catalog", cmp.Or(cfg.Dir, cfg.Catalog.URL, cfg.Catalog.Type)}
	s.name, _, _ = strings.Cut(s.name, "?")
	lake, err := catalog.OpenExisting(ctx, cfg, c.Log)
	switch {
	case errors.Is(err, dest.ErrNoCatalog):
		return append([]Line{s.line(Warn, "it is empty, and the first run sets it up; check again then")},
			c.warehouse(ctx)...)
	case err != nil:
		return []Line{s.fail(err)}
	}
	c.Catalog = lake
	var existing []string
	if cfg.Selection.MoreTables {
		if existing, err = lake.Tables().List(ctx, ""); err != nil {
			return []Line{s.line(Fail, "%v; allow listing namespaces and tables, which a table template needs", err)}
		}
	}
	var names []string
	for _, name := range cfg.SelectedTables(existing) {
		names = append(names, name)
		if deletes := cfg.DeletesTableOf(name); deletes != "" {
			names = append(names, deletes)
		}
	}
	tables := each(ctx, spec.SortedSet(names), c.table)
	notCreated := func(line Line) bool { return line.Kind == "table" && line.Result == Warn }
	if len(tables) == 0 || slices.ContainsFunc(tables, notCreated) {
		tables = append(tables, c.warehouse(ctx)...)
	}
	return append([]Line{s.line(OK, "connected")}, tables...)
}

// warehouse tests the storage of tables that do not exist yet. A REST catalog does not say where new tables will be
// stored.
func (c *checker) warehouse(ctx context.Context) []Line {
	ctx, cancel := context.WithTimeout(ctx, tableTimeout)
	defer cancel()
	folder := cmp.Or(c.Config.Dir, c.Config.Warehouse)
	if folder == "" || c.Config.Catalog.Type == dest.CatalogREST {
		return nil
	}
	if filepath.IsAbs(folder) {
		folder = nearestFolder(folder)
	}
	files, err := c.Stores.For(folder)
	if err != nil {
		return []Line{subject{"storage", folder}.fail(err)}
	}
	return []Line{c.storage(ctx, files, folder)}
}

func nearestFolder(path string) string {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Stat(path); err == nil {
			break
		}
	}
	return path
}

func (c *checker) table(ctx context.Context, name string) []Line {
	ctx, cancel := context.WithTimeout(ctx, tableTimeout)
	defer cancel()
	s := subject{"table", name}
	table, err := c.Catalog.Tables().Describe(ctx, name)
	if err == nil {
		err = table.CheckMode(c.Config.IsKeyed(name))
	}
	switch {
	case errors.Is(err, ledger.ErrNoTable) && c.Config.IsDeletesTable(name):
		// A worker creates it whatever `create` and `properties` say.
		return []Line{c.createRights(ctx, name, "the first delete creates it, and its namespace if that is missing")}
	case errors.Is(err, ledger.ErrNoTable) && c.creates(name):
		for _, pipeline := range c.Config.Pipelines {
			own := pipeline.For(name)
			err := dest.CheckProperties(own.Properties, own.Keyed())
			if err != nil && pipeline.TablePattern().MatchString(name) {
				return []Line{s.fail(fmt.Errorf("it cannot be created from `properties`: %w", err))}
			}
		}
		return []Line{c.createRights(ctx, name, "its first records create it")}
	case errors.Is(err, ledger.ErrNoTable):
		return []Line{s.line(Fail, "it does not exist; create it, or set `create: true`")}
	case err != nil:
		return []Line{s.fail(err)}
	}
	lines := []Line{c.commitRights(ctx, table), c.storage(ctx, table.Store, table.DataLocation)}
	// A worker that adds a column writes the metadata file, unless a REST catalog does.
	if c.coordinates() || c.Config.Catalog.Type != dest.CatalogREST {
		lines = append(lines, c.storage(ctx, table.MetadataStore, table.MetadataLocation))
	}
	return lines
}

func (c *checker) createRights(ctx context.Context, name, when string) Line {
	s := subject{"table", name}
	if err := c.Catalog.TryRights(ctx, name, true); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return s.fail(err)
	}
	return s.line(Warn, "%s; check again then", when)
}

// commitRights applies to both roles, since a worker commits new columns.
func (c *checker) commitRights(ctx context.Context, table dest.Table) Line {
	s, columns := subject{"table", table.Name}, table.Schema.NumFields()
	switch err := c.Catalog.TryRights(ctx, table.Name, false); {
	case err == nil:
		return s.line(OK, "may load and commit; columns: %d", columns)
	case errors.Is(err, errors.ErrUnsupported):
		return s.line(OK, "may load, and this catalog has no way to try a commit; columns: %d", columns)
	case c.coordinates():
		return s.fail(err)
	default:
		return s.line(Warn, "records with new fields will wait: %v", err)
	}
}

func (c *checker) creates(table string) bool {
	for _, pipeline := range c.Config.Pipelines {
		if pipeline.TablePattern().MatchString(table) && !pipeline.For(table).Create {
			return spec.IsDeadLetterTable(table)
		}
	}
	return true
}

var probeContent = []byte("Written by icefence check. It may be deleted.\n")

func probeLocation(folder string) string {
	return strings.TrimSuffix(folder, "/") + "/icefence-check-" + rand.Text()
}

// storage writes a small file that no table names, reads it back and removes it.
func (c *checker) storage(ctx context.Context, files store.Store, folder string) Line {
	s, location := subject{"storage", folder}, probeLocation(folder)
	if err := write(ctx, files, location, probeContent); err != nil {
		return s.line(Fail, "cannot write: %s", withRemedy(err, "check the storage's address, and allow writing there"))
	}
	readErr := readBack(ctx, files, location, probeContent)
	removeErr := files.Remove(context.WithoutCancel(ctx), location)
	switch {
	case readErr != nil:
		return s.line(Fail, "cannot read: %s", withRemedy(readErr, "allow reading there"))
	case removeErr != nil:
		return s.line(Warn, "cannot delete %s: %v; allow deleting there, or unused files will stay",
			location, removeErr)
	}
	return s.line(OK, "may write, read and delete")
}

// withRemedy adds a remedy to an error that has none of its own.
func withRemedy(err error, remedy string) string {
	if auth.IsSetting(err) {
		return err.Error()
	}
	return err.Error() + "; " + remedy
}

func write(ctx context.Context, files store.Store, location string, content []byte) error {
	file, err := files.Create(ctx, location)
	if err != nil {
		return err
	}
	defer file.Abort()
	if _, err := file.Write(content); err != nil {
		return err
	}
	return file.Confirm()
}

func readBack(ctx context.Context, files store.Store, location string, want []byte) error {
	file, err := files.Open(ctx, location)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	got, err := io.ReadAll(io.LimitReader(file, int64(len(want))+1))
	if err == nil && !bytes.Equal(got, want) {
		return fmt.Errorf("%s came back changed", location)
	}
	return err
}
