package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/rs/zerolog"

	"github.com/icefence/icefence/internal/auth"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/dest"
)

const maxPointerRaces = 10

var (
	errOvertaken = errors.New("another writer was first")
	// errUnchanged is the only error which proves that nothing points at the new metadata file.
	errUnchanged = fmt.Errorf("%w", errOvertaken)
)

// registry keeps the location of each table's metadata file.
type registry interface {
	// find returns iceberg-go's error for a missing table.
	find(ctx context.Context, id table.Identifier) (pointer, error)
	insert(ctx context.Context, id table.Identifier, first Table) error
	// ensureNamespace creates a table's namespace if it is missing.
	// It returns the namespace's own location, if it has one, and its default folder in a warehouse.
	ensureNamespace(ctx context.Context, id table.Identifier) (own, usual string, err error)
	list(ctx context.Context, namespace table.Identifier) ([]table.Identifier, error)
	close() error
}

// pointer is a registry's entry as it was read.
type pointer struct {
	location string
	// swap points the entry at next. It wraps errOvertaken if the entry has changed since it was read.
	swap func(ctx context.Context, next Table) error
}

// pointerDriver implements a catalog on top of a registry.
// It replaces iceberg-go's SQL and Glue catalogs, which write metadata without syncing it, and treat locations as URLs.
type pointerDriver struct {
	registry
	warehouse string
	stores    fileio.Stores
	log       zerolog.Logger
	recent    *recent
}

func (d pointerDriver) load(ctx context.Context, id table.Identifier, wanted extent) (Table, error) {
	loaded, _, err := d.refresh(ctx, id, Table{}, wanted)
	return loaded, err
}

// refresh returns the current metadata. It reads the file only if the current version is neither the one passed as
// known nor in the cache.
func (d pointerDriver) refresh(
	ctx context.Context, id table.Identifier, known Table, wanted extent,
) (Table, pointer, error) {
	entry, err := d.find(ctx, id)
	if err != nil || known.Metadata != nil && entry.location == known.Location {
		return known, entry, err
	}
	loaded := d.recent.at(entry.location)
	if loaded.Metadata == nil {
		if loaded, err = readMetadata(ctx, d.stores, entry.location, wanted); err != nil {
			return Table{}, entry, fmt.Errorf("read its metadata: %w", err)
		}
	}
	loaded.Stores = d.stores
	return loaded, entry, nil
}

func (d pointerDriver) create(ctx context.Context, id table.Identifier, definition dest.Definition) error {
	own, usual, err := d.ensureNamespace(ctx, id)
	if err != nil {
		return err
	}
	if own == "" && d.warehouse == "" {
		return auth.Mend(errors.New("its namespace has no location"),
			"set warehouse to where new tables go, such as s3://bucket/lake")
	}
	folder := strings.TrimRight(cmp.Or(own, strings.TrimRight(d.warehouse, "/")+"/"+usual), "/")
	meta, err := table.NewMetadata(definition.Schema, &definition.Spec, table.UnsortedSortOrder,
		folder+"/"+id[len(id)-1], definition.Properties)
	if err != nil {
		return err
	}
	if err := d.stores.CheckWritable(meta); err != nil {
		return err
	}
	_, err = d.publish(ctx, meta, nil, "", func(ctx context.Context, first Table) error {
		return d.insert(ctx, id, first)
	})
	return err
}

// commit retries if another writer was first, and checks the same requirements on that writer's metadata.
func (d pointerDriver) commit(
	ctx context.Context, id table.Identifier, base Table, requirements []table.Requirement, updates []table.Update,
) (Table, error) {
	for range maxPointerRaces {
		current, entry, err := d.refresh(ctx, id, base, wholeHistory)
		if err != nil {
			return Table{}, err
		}
		for _, requirement := range requirements {
			if err := requirement.Validate(current.Metadata); err != nil {
				return Table{}, fmt.Errorf("%w: %w", table.ErrCommitFailed, err)
			}
		}
		meta, err := table.UpdateTableMetadata(parsed(current.Metadata), updates, current.Location)
		if err != nil {
			return Table{}, err
		}
		written, err := current.verbatim()
		if err == nil {
			written, err = written.following(current.Metadata, meta)
		}
		if err != nil {
			return Table{}, err
		}
		next, err := d.publish(ctx, meta, written, current.Location, entry.swap)
		if errors.Is(err, errOvertaken) {
			continue
		}
		if err != nil {
			return Table{}, err
		}
		d.recent.remember(base, next)
		for _, location := range expiredMetadata(current.Metadata, meta) {
			d.remove(ctx, location)
		}
		return next, nil
	}
	return Table{}, fmt.Errorf("%w: %w", table.ErrCommitFailed, errOvertaken)
}

// publish makes the metadata durable, and then calls point to make it current.
func (d pointerDriver) publish(
	ctx context.Context, meta table.Metadata, written *verbatim, previous string,
	point func(context.Context, Table) error,
) (Table, error) {
	next := Table{Stores: d.stores, verbatim: func() (*verbatim, error) { return written, nil }}
	text, err := encodeMetadata(meta)
	if err == nil {
		text, err = written.restore("", text)
	}
	if err == nil {
		next.Metadata, err = withExactDefaults(meta, text)
	}
	if err == nil {
		next.Location, err = writeMetadata(ctx, d.stores, meta, text, previous)
	}
	if err != nil {
		return Table{}, fmt.Errorf("write its metadata: %w", err)
	}
	err = point(ctx, next)
	if errors.Is(err, errUnchanged) {
		d.remove(ctx, next.Location)
	}
	next.Bytes = int64(len(text))
	return next, err
}

func (d pointerDriver) remove(ctx context.Context, location string) {
	if err := d.stores.Remove(ctx, location); err != nil {
		d.log.Warn().Err(err).Msg("an unused metadata file could not be deleted")
	}
}
