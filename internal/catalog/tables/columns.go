package tables

import (
	"context"
	"fmt"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/catalog/backend"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/tablefmt"
)

// A catalog renumbers a new table's fields, and the table's record of its columns goes by field id. So the record is
// sent with the ids that the catalog is expected to choose, and is mended if the catalog chose others.

// expectedColumns returns the value of [tablefmt.ColumnsProperty] for a table that is about to be created.
func (t Tables) expectedColumns(definition dest.Definition) (string, error) {
	if !t.Catalog.IsREST() {
		fresh, err := iceberg.AssignFreshSchemaIDs(definition.Schema, nil)
		if err != nil {
			return "", err
		}
		ids, _ := tablefmt.MatchIDs(definition.Schema, fresh)
		return definition.Columns.Renumbered(ids).Encode(), nil
	}
	ids := map[int]int{}
	numberLikeJava(definition.Schema.Fields(), ids)
	return definition.Columns.Renumbered(ids).Encode(), nil
}

// numberLikeJava numbers fields as Iceberg's Java library does, on which most REST catalogs are built: a struct's own
// fields come before those inside them.
func numberLikeJava(fields []iceberg.NestedField, ids map[int]int) {
	for _, field := range fields {
		ids[field.ID] = len(ids) + 1
	}
	for _, field := range fields {
		if nested, ok := field.Type.(iceberg.NestedType); ok {
			numberLikeJava(nested.Fields(), ids)
		}
	}
}

// mendColumns corrects the record of a table that was created from definition with the record sent.
func (t Tables) mendColumns(
	ctx context.Context, created backend.Table, definition dest.Definition, sent string,
) (backend.Table, error) {
	meta := created.Metadata
	ids, same := tablefmt.MatchIDs(definition.Schema, meta.CurrentSchema())
	right := definition.Columns.Renumbered(ids).Encode()
	if !same || right == sent || meta.Properties()[tablefmt.ColumnsProperty] != sent {
		return created, nil
	}
	unchanged := []table.Requirement{table.AssertCurrentSchemaID(meta.CurrentSchema().ID)}
	mended, err := t.Catalog.Commit(ctx, created, unchanged, []table.Update{setColumns(right)})
	if err != nil {
		return backend.Table{}, fmt.Errorf("record who chose the types of table %s: %w", created.Name, err)
	}
	return mended, nil
}

func setColumns(value string) table.Update {
	return table.NewSetPropertiesUpdate(iceberg.Properties{tablefmt.ColumnsProperty: value})
}
