// Package tables describes, creates, evolves and reads a catalog's tables.
package tables

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/catalog/backend"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/catalog/listing"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/tablefmt"
)

// Tables is a catalog as one group's workers and commands see it.
type Tables struct {
	Catalog *backend.Catalog
	progress.Writer
	Listings *listing.Cache
}

// List names the tables that start with prefix.
func (t Tables) List(ctx context.Context, prefix string) ([]string, error) {
	return t.Catalog.List(ctx, prefix)
}

// Describe refuses a table that cannot be written durably.
func (t Tables) Describe(ctx context.Context, name string) (dest.Table, error) {
	loaded, err := t.Catalog.LoadHeads(ctx, name, 0)
	if err != nil {
		return dest.Table{}, err
	}
	return t.writable(loaded)
}

// Create makes the table and its namespace. If another process was first, it describes the table that the other process
// made.
func (t Tables) Create(ctx context.Context, name string, definition dest.Definition) (dest.Table, error) {
	properties := map[string]string{
		table.PropertyFormatVersion:               "2",
		table.ManifestMergeEnabledKey:             "true",
		table.MetadataDeleteAfterCommitEnabledKey: "true",
	}
	maps.Copy(properties, definition.Properties)
	properties[tablefmt.CreatedByProperty] = t.Group
	definition.Properties = properties
	var err error
	if definition.Columns != nil {
		if properties[tablefmt.ColumnsProperty], err = t.expectedColumns(definition); err != nil {
			return dest.Table{}, err
		}
	}
	created, err := t.Catalog.Create(ctx, name, definition)
	if err == nil && definition.Columns != nil {
		created, err = t.mendColumns(ctx, created, definition, properties[tablefmt.ColumnsProperty])
	}
	if err != nil {
		return dest.Table{}, err
	}
	return t.writable(created)
}

// Evolve makes schema the current one, if the table is still as base describes it.
func (t Tables) Evolve(
	ctx context.Context, base dest.Table, schema *iceberg.Schema, added *tablefmt.Columns,
) (dest.Table, error) {
	current, err := t.loadUnchanged(ctx, base)
	if err != nil {
		return dest.Table{}, err
	}
	_, updates, err := SetSchema(current.Metadata, schema)
	if err == nil && added != nil && !t.Catalog.Omits(tablefmt.ColumnsProperty) {
		var properties map[string]string
		properties, err = added.AddTo(current.Metadata.Properties(), base.LastFieldID)
		updates = append(updates, setColumns(properties[tablefmt.ColumnsProperty]))
	}
	if err != nil {
		return dest.Table{}, fmt.Errorf("change the schema of table %s: %w", base.Name, err)
	}
	empty, err := requireEmptyForKey(current, schema)
	if err != nil {
		return dest.Table{}, err
	}
	evolved, err := t.Catalog.Commit(ctx, current, append(empty, SameSchema(current.Metadata)...), updates)
	if err != nil {
		// The error does not say whether the schema changed.
		// If this change did land, the caller's next Describe finds it.
		if _, changed := t.loadUnchanged(ctx, base); errors.Is(changed, dest.ErrSchemaChanged) {
			return dest.Table{}, changed
		}
		return dest.Table{}, err
	}
	return t.writable(evolved)
}

// requireEmptyForKey returns the requirements that keep a table empty while schema gives it identifier fields. Those
// fields become required and unique, which existing rows need not be.
func requireEmptyForKey(current backend.Table, schema *iceberg.Schema) ([]table.Requirement, error) {
	meta := current.Metadata
	if len(schema.IdentifierFieldIDs) == 0 || len(meta.CurrentSchema().IdentifierFieldIDs) > 0 {
		return nil, nil
	}
	var requirements []table.Requirement
	if meta.CurrentSnapshot() == nil {
		requirements = append(requirements, table.AssertRefSnapshotID(table.MainBranch, nil))
	}
	for name, ref := range meta.Refs() {
		if ref.SnapshotRefType != table.BranchRef {
			continue
		}
		head := meta.SnapshotByID(ref.SnapshotID)
		if head == nil || head.Summary == nil || head.Summary.Properties["total-data-files"] != "0" {
			return nil, fmt.Errorf("table %s: %w", current.Name, dest.ErrRowsWithoutKey)
		}
		requirements = append(requirements, table.AssertRefSnapshotID(name, &ref.SnapshotID))
	}
	return requirements, nil
}

func (t Tables) loadUnchanged(ctx context.Context, base dest.Table) (backend.Table, error) {
	current, err := t.Catalog.LoadHeads(ctx, base.Name, 0)
	if err != nil {
		return backend.Table{}, err
	}
	meta := current.Metadata
	if meta.TableUUID().String() != base.UUID || meta.CurrentSchema().ID != base.Schema.ID ||
		meta.LastColumnID() != base.LastFieldID {
		return backend.Table{}, fmt.Errorf("table %s: %w", base.Name, dest.ErrSchemaChanged)
	}
	return current, nil
}

func (t Tables) writable(loaded backend.Table) (dest.Table, error) {
	if err := loaded.Stores.CheckWritable(loaded.Metadata); err != nil {
		return dest.Table{}, fmt.Errorf("table %s: %w", loaded.Name, err)
	}
	described, err := t.describe(loaded)
	if err == nil {
		described.MetadataLocation = fileio.MetadataLocation(loaded.Metadata)
		described.MetadataStore, err = loaded.Stores(described.MetadataLocation)
	}
	return described, err
}

func (t Tables) describe(loaded backend.Table) (dest.Table, error) {
	meta := loaded.Metadata
	location := fileio.DataLocation(meta)
	files, err := loaded.Stores(location)
	if err != nil {
		return dest.Table{}, fmt.Errorf("table %s: %w", loaded.Name, err)
	}
	return dest.Table{
		Name:          loaded.Name,
		UUID:          meta.TableUUID().String(),
		Schema:        meta.CurrentSchema(),
		Former:        formerSchemas(meta),
		FormatVersion: meta.Version(),
		LastFieldID:   meta.LastColumnID(),
		Spec:          meta.PartitionSpec(),
		Specs:         meta.PartitionSpecs(),
		Properties:    meta.Properties(),
		Widenings:     t.Widenings(loaded.Name, meta),
		DataLocation:  location,
		Store:         files,
		StoreOf:       loaded.Stores,
	}, nil
}

func formerSchemas(meta table.Metadata) []*iceberg.Schema {
	current := meta.CurrentSchema().ID
	former := slices.DeleteFunc(slices.Clone(meta.Schemas()), func(schema *iceberg.Schema) bool {
		return schema.ID == current
	})
	slices.SortFunc(former, func(a, b *iceberg.Schema) int { return a.ID - b.ID })
	return former
}
