package admin

import (
	"context"
	"slices"

	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
)

// SelectedTables returns the tables that the settings select. For a template, it returns the existing tables that
// match.
func SelectedTables(ctx context.Context, lake *catalog.Catalog, cfg *config.Config) ([]string, error) {
	if !cfg.Selection.MoreTables {
		return cfg.Selection.Tables, nil
	}
	existing, err := lake.TableNames(ctx)
	return cfg.SelectedTables(existing), err
}

// WithSideTables returns the tables, their dead-letter and deletes tables and the others, sorted and without
// duplicates.
func WithSideTables(cfg *config.Config, tables []string, others ...string) []string {
	names := slices.Concat(tables, others)
	for _, table := range tables {
		names = append(names, cfg.SideTables(table)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
