package main

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/spf13/cobra"

	"github.com/icefence/icefence/cmd/internal/rows"
	"github.com/icefence/icefence/internal/admin"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/record/partition"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/render"
)

const (
	maxShownRows = 100_000
	maxCellWidth = 60
)

type shownTable struct {
	Table      string `json:"table"`
	UUID       string `json:"uuid,omitempty"`
	SnapshotID int64  `json:"snapshot_id,string,omitempty"`
	// Schema is in Iceberg's own JSON form.
	Schema      *iceberg.Schema `json:"schema"`
	PartitionBy []string        `json:"partition_by"`
	// Key holds the table's identifier fields.
	Key      []string          `json:"key,omitempty"`
	RowCount int64             `json:"row_count"`
	Rows     []json.RawMessage `json:"rows"`

	cells [][]string
}

func newShowCommand(a *app) *cobra.Command {
	var limit int64
	cmd := &cobra.Command{
		Use:   "show",
		Short: "Print a table's schema, partitioning, row count and some rows",
		Long: `Print a table's schema, partitioning, row count and some of its rows, in no set order.

It takes --table or the configured tables. With neither, it takes the catalog's only table,
not counting those of dead letters and deletes.
Long values are cut short, except with --json.`,
		Example: `  icefence show --dir ./lake --table web.clicks

  # The records that did not fit, in full
  icefence show --dir ./lake --table web.clicks_dead_letters --limit 100 --json`,
		Annotations: featuredSettings("table", "dir", "catalog", "warehouse"),
		PreRunE: func(*cobra.Command, []string) error {
			if limit < 0 || limit > maxShownRows {
				return usageErrorf("--limit is %d; give a number of rows from 0 to %d", limit, maxShownRows)
			}
			return nil
		},
		RunE: a.withCatalog(func(ctx context.Context, cfg *config.Config, lake *catalog.Catalog) error {
			return a.show(ctx, cfg, lake, limit)
		}),
	}
	cmd.Flags().Int64Var(&limit, "limit", 10, "print at most `N` rows of each table")
	return cmd
}

func (a *app) show(ctx context.Context, cfg *config.Config, lake *catalog.Catalog, limit int64) error {
	names, err := tablesToShow(ctx, lake, cfg)
	if err != nil {
		return err
	}
	var failure error
	tables := []shownTable{}
	for _, name := range names {
		switch table, err := readTable(ctx, lake.Tables(), name, limit); {
		case err == nil:
			tables = append(tables, table)
		case !errors.Is(err, catalog.ErrNoTable) || !cfg.Selection.MoreTables ||
			slices.Contains(cfg.Selection.Tables, name):
			failure = errors.Join(failure, err)
		}
	}
	if a.json {
		a.stdout.JSON(map[string]any{"tables": tables})
		return failure
	}
	for _, table := range tables {
		heading := table.Table + ": " + counted(table.RowCount, "row")
		if table.SnapshotID != 0 {
			heading += " in snapshot " + strconv.FormatInt(table.SnapshotID, 10)
		}
		a.printTable(heading+", "+table.layout(), table)
	}
	return failure
}

func tablesToShow(ctx context.Context, lake *catalog.Catalog, cfg *config.Config) ([]string, error) {
	if selected, err := admin.SelectedTables(ctx, lake, cfg); err != nil || len(selected) > 0 {
		return selected, err
	}
	names, err := lake.TableNames(ctx)
	own := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return spec.IsDeadLetterTable(name) || slices.ContainsFunc(names, func(other string) bool {
			return spec.Pipeline{Table: other}.DeletesTemplate() == name
		})
	})
	switch {
	case err != nil:
		return nil, err
	case len(own) == 1:
		return own, nil
	case len(names) == 0:
		return nil, errors.New("the catalog has no table yet")
	case len(names) > 1:
		return nil, usageErrorf("choose a table with --table: %s", render.Clip(strings.Join(names, ", "), 500))
	}
	return names, nil
}

func readTable(ctx context.Context, tables dest.Tables, name string, limit int64) (shownTable, error) {
	snapshot, err := tables.Pin(ctx, name)
	if err != nil {
		return shownTable{}, err
	}
	shown := describeTable(snapshot.Table())
	shown.SnapshotID = snapshot.ID()
	shown.RowCount, err = snapshot.Count(ctx)
	if err != nil || limit == 0 {
		return shown, err
	}
	err = shown.addRows(snapshot.Rows(ctx, dest.Scan{Limit: limit}), limit)
	return shown, err
}

func describeTable(table dest.Table) shownTable {
	return shownTable{
		Table: table.Name, UUID: table.UUID, Schema: table.Schema, PartitionBy: partitionTerms(table),
		Key: keyColumns(table.Schema), Rows: []json.RawMessage{},
	}
}

func keyColumns(schema *iceberg.Schema) (names []string) {
	for _, id := range slices.Sorted(slices.Values(schema.IdentifierFieldIDs)) {
		name, _ := schema.FindColumnName(id)
		names = append(names, name)
	}
	return names
}

func (t *shownTable) addRows(batches iter.Seq2[arrow.RecordBatch, error], limit int64) error {
	for batch, err := range batches {
		if err != nil {
			return err
		}
		for i := range int(min(batch.NumRows(), limit-int64(len(t.Rows)))) {
			t.Rows, t.cells = append(t.Rows, rows.JSON(batch, i)), append(t.cells, rows.Cells(batch, i, maxCellWidth))
		}
		if int64(len(t.Rows)) >= limit {
			break
		}
	}
	return nil
}

// partitionTerms spells the spec as --partition-by does.
func partitionTerms(table dest.Table) []string {
	terms := []string{}
	for _, term := range partition.TermsOf(table.Schema, table.Spec) {
		terms = append(terms, term.String())
	}
	return terms
}

// layout says how the table is keyed and partitioned.
func (t *shownTable) layout() (text string) {
	if len(t.Key) > 0 {
		text = "keyed by " + strings.Join(t.Key, ", ") + "; "
	}
	if len(t.PartitionBy) == 0 {
		return text + "not partitioned"
	}
	return text + "partitioned by " + strings.Join(t.PartitionBy, ", ")
}

func (a *app) printTable(heading string, table shownTable) {
	a.stdout.Section()
	a.stdout.Linef("%s", heading)
	a.printSection(rows.Columns(table.Schema), 0, "COLUMN", "TYPE")
	var header []string
	for _, field := range table.Schema.Fields() {
		header = append(header, render.Clip(field.Name, maxCellWidth))
	}
	a.printSection(table.cells, 0, header...)
}
