package output

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/tablefmt"
)

const (
	// refreshAfter is how long a description is cached, and recheckAfter how long a table is taken to be missing.
	refreshAfter = 30 * time.Second
	recheckAfter = time.Second
)

// catalog caches the tables' descriptions for all topics. Its methods never wait. A method that needs the real catalog
// starts a [*call] and returns the call as its error. The caller tries again when that call has ended.
type catalog struct {
	writer *Writer
	tables dest.Tables
	known  map[string]*description
	// calls has at most one call for each table or prefix.
	calls       map[subject]*call
	slots       chan struct{}
	latestStart atomic.Pointer[time.Time]
}

func newCatalog(w *Writer, tables dest.Tables) *catalog {
	return &catalog{
		writer: w, tables: tables, slots: make(chan struct{}, maxCalls),
		known: map[string]*description{}, calls: map[subject]*call{},
	}
}

type description struct {
	dest.Table
	missing         bool
	loaded, expires time.Time
}

func (c *catalog) isCurrent(d *description, at time.Time) bool {
	return d != nil && c.known[d.Name] == d && !at.After(d.expires)
}

// expire ends a table's description, and the one that a running call may bring.
func (c *catalog) expire(name string) {
	if cached := c.known[name]; cached != nil {
		cached.expires = c.writer.now().Add(-time.Nanosecond)
	}
	if running := c.calls[subject{table: name}]; running != nil {
		running.outdated = true
	}
}

// recheck shortens the life of a table's description while a record waits for the table to be retyped.
func (c *catalog) recheck(name string) {
	if cached := c.known[name]; cached != nil && cached.expires.After(cached.loaded.Add(recheckAfter)) {
		cached.expires = cached.loaded.Add(recheckAfter)
	}
}

// describe returns a table's description. It uses an expired description if the refresh fails or is overdue, or if
// mayWait is false.
func (c *catalog) describe(name string, mayWait bool) (*description, error) {
	cached := c.known[name]
	if c.isCurrent(cached, c.writer.now()) {
		return cached, nil
	}
	asked := c.ask(subject{table: name}, func(ctx context.Context, answer *call) {
		answer.refresh = cached != nil && !cached.missing
		c.load(ctx, name, answer)
	})
	if cached == nil || cached.missing || mayWait && !asked.collected && !asked.overdue() {
		return nil, asked.outcome()
	}
	cached.expires = c.writer.now().Add(recheckAfter)
	return cached, nil
}

func (c *catalog) load(ctx context.Context, name string, answer *call) {
	table, err := c.tables.Describe(ctx, name)
	switch {
	case err == nil:
		answer.found = &description{Table: table}
	case errors.Is(err, ledger.ErrNoTable) && !answer.refresh:
		answer.found = &description{missing: true}
	case errors.Is(err, dest.ErrUnsupportedTable):
		answer.err = pipeline.Stop(err)
	default:
		answer.err = fmt.Errorf("describe table %s: %w", name, err)
	}
}

// list returns the tables with a prefix. It uses each answer once, since the router asks again when it needs a
// fresh listing.
func (c *catalog) list(prefix string) ([]string, error) {
	about := subject{prefix: prefix, listing: true}
	asked := c.ask(about, func(ctx context.Context, answer *call) {
		answer.names, answer.err = c.tables.List(ctx, prefix)
		if answer.err != nil {
			answer.err = fmt.Errorf("count the tables under %q for limits.tables: %w", prefix, answer.err)
		}
	})
	if !asked.collected || asked.err != nil {
		return nil, asked.outcome()
	}
	delete(c.calls, about)
	return asked.names, nil
}

func (c *catalog) create(need *pipeline.Need) error {
	name, definition := need.Table.Name,
		dest.Definition{Schema: need.Schema, Spec: need.Spec, Properties: need.Properties, Columns: need.Columns}
	if err := dest.CheckProperties(need.Properties, need.Table.Keyed()); err != nil {
		return pipeline.Stop(fmt.Errorf("table %s was not created from `properties`: %w", name, err))
	}
	if why := tablefmt.NeedsVersion3(need.Schema); why != "" && need.Properties["format-version"] != "3" {
		return pipeline.Stop(fmt.Errorf(`table %s was not created: %s; `+
			`set properties: {format-version: "3"}, or change columns.types`, name, why))
	}
	return c.ask(subject{table: name}, func(ctx context.Context, answer *call) {
		table, err := c.tables.Create(ctx, name, definition)
		if err != nil {
			answer.err = fmt.Errorf("table %s: %w", name, err)
			return
		}
		c.writer.log.Info().Str("table", name).Int("columns", table.Schema.NumFields()).Msg("table created")
		answer.found = &description{Table: table}
	}).outcome()
}

// evolve changes a table's schema, and caches the result. If another writer changed the schema first, evolve caches
// that writer's schema instead.
func (c *catalog) evolve(base dest.Table, need *pipeline.Need) error {
	schema := need.Schema
	if why := tablefmt.NeedsVersion3(schema); why != "" && (base.FormatVersion == 1 || base.FormatVersion == 2) {
		delete(c.known, base.Name) // This lets the next attempt see an upgrade.
		return pipeline.Stop(fmt.Errorf("table %s has format version %d, and %s; "+
			"upgrade the table to version 3, or change columns.types",
			base.Name, base.FormatVersion, why))
	}
	return c.ask(subject{table: base.Name}, func(ctx context.Context, answer *call) {
		table, err := c.tables.Evolve(ctx, base, schema, need.Columns)
		switch {
		case err == nil:
			event := c.writer.log.Info().Str("table", base.Name).Int("schema", table.Schema.ID)
			if added := len(table.Schema.FieldIDs()) - len(base.Schema.FieldIDs()); added > 0 {
				event.Int("fields", added).Msg("added fields to the table")
			} else {
				event.Msg("widened columns of the table, or made them optional")
			}
			answer.found = &description{Table: table}
		case errors.Is(err, dest.ErrSchemaChanged), errors.Is(err, ledger.ErrNoTable):
			c.load(ctx, base.Name, answer)
		case errors.Is(err, dest.ErrUnsupportedTable):
			answer.err = pipeline.Stop(err)
		default:
			answer.err = fmt.Errorf("add columns to table %s: %w", base.Name, err)
		}
	}).outcome()
}

// collect caches the results of the calls that have ended. A listing or a failure is kept until a record asks for it.
func (c *catalog) collect() {
	now := c.writer.now()
	maps.DeleteFunc(c.calls, func(about subject, one *call) bool {
		one.collected = one.finished()
		if !one.collected {
			return false
		}
		switch found := one.found; {
		case found != nil:
			found.Name, found.loaded, found.expires = about.table, one.ended, one.ended.Add(refreshAfter)
			if found.missing {
				found.expires = one.ended.Add(recheckAfter)
			}
			c.known[about.table] = found
			if one.outdated {
				c.expire(about.table)
			}
		case errors.Is(one.err, dest.ErrUnsupportedTable):
			// An older description must not be used for an unsupported table.
			delete(c.known, about.table)
			return now.Sub(one.ended) > refreshAfter
		case one.refresh:
			c.writer.log.Warn().Err(one.err).Str("table", about.table).
				Msg("cannot refresh the table's description; writing with the last one")
			if cached := c.known[about.table]; cached != nil {
				cached.expires = one.ended.Add(refreshAfter)
			}
		default:
			return now.Sub(one.ended) > refreshAfter
		}
		return true
	})
}

// forgetFailures drops the failed calls whose errors have been returned, so that the next need makes a new call.
func (c *catalog) forgetFailures() {
	maps.DeleteFunc(c.calls, func(_ subject, one *call) bool { return one.told })
}
