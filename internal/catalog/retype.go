package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/backend"
	"github.com/icefence/icefence/internal/catalog/retyped"
	"github.com/icefence/icefence/internal/catalog/upkeep"
	"github.com/icefence/icefence/internal/retype"
	"github.com/icefence/icefence/internal/typename"
)

// RetypeTable describes what may change in a table's types.
func (c *Catalog) RetypeTable(ctx context.Context, name string) (retype.Table, error) {
	_, view, err := c.view(ctx, name)
	if err != nil {
		return retype.Table{}, err
	}
	t, err := retyped.TableOf(view, c.writer.Group)
	if err != nil {
		return retype.Table{}, fmt.Errorf("table %s: %w", name, err)
	}
	return t, nil
}

// ForecastRetype says what a retype would do to a table, and changes nothing.
func (c *Catalog) ForecastRetype(
	ctx context.Context, name string, change control.TypeChange,
) (upkeep.RetypeForecast, error) {
	return c.maintainer.ForecastRetype(ctx, name, []control.TypeChange{change})
}

// HiddenValues is a column that reads as NULL in some live files, since they hold its values under a field id that a
// retype has replaced. A rollback leaves such files, and so may another engine's write during the retype.
type HiddenValues struct {
	Column string
	Files  int
	// Mend is the retype that converts the files. It is zero if only rescued values are hidden, and no retyped column
	// is left.
	Mend control.TypeChange
}

// HiddenValues reads nothing but the metadata of a table that has never been retyped.
func (c *Catalog) HiddenValues(ctx context.Context, name string) (hidden []HiddenValues, _ error) {
	loaded, view, err := c.view(ctx, name)
	if err != nil {
		return nil, err
	}
	columns, err := retyped.ColumnsOf(view)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	schema, swaps := view.CurrentSchema(), retyped.Finished(view, columns)
	rescued, _ := columns.FindRescued(schema)
	// Any retype converts the rescued values too, so they take the last column's.
	if i := slices.IndexFunc(swaps, func(swap retype.Swap) bool { return swap.New.ID == rescued.ID }); i >= 0 {
		swaps = slices.Concat(swaps[:i], swaps[i+1:], swaps[i:i+1])
	}
	var mend control.TypeChange
	for _, swap := range swaps {
		found, err := retyped.NewFinder(schema, columns, []retype.Swap{swap}).Find(ctx, loaded.Stores, view)
		if err != nil {
			return nil, fmt.Errorf("table %s: %w", name, err)
		}
		path, _ := schema.FindColumnName(swap.New.ID)
		if swap.New.ID != rescued.ID {
			mend = control.TypeChange{Column: path, To: typename.Format(swap.New.Type), Source: control.Stated}
		}
		if len(found) > 0 {
			hidden = append(hidden, HiddenValues{path, len(found), mend})
		}
	}
	return hidden, nil
}

func (c *Catalog) view(ctx context.Context, name string) (backend.Table, table.Metadata, error) {
	loaded, err := c.backend.Load(ctx, name)
	if err != nil {
		return backend.Table{}, nil, err
	}
	view, err := c.writer.View(name, loaded.Metadata)
	return loaded, view, err
}
