// Package preview shows what records would become. It runs a worker's code against tables in memory, so it writes
// nothing.
package preview

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/admin/letters"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/filelist"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/record/spec"
)

// Result is what some records would become.
type Result struct {
	// Tables holds the tables that would get rows, sorted by name.
	Tables      []Table
	DeadLetters []*letters.Group
	Archives    []Archive
	Dropped     int64
}

// Foreseen returns the tables as they would be afterwards.
func (r Result) Foreseen() (tables []dest.Table) {
	for _, table := range r.Tables {
		tables = append(tables, table.Table)
	}
	return tables
}

// Table is a table as it would be afterwards, with only the new rows.
type Table struct {
	dest.Table
	Exists bool
	// Changed names the columns of an existing table that would be added, widened or made optional.
	Changed    []string
	RowCount   int64
	Partitions int
	Rows       iter.Seq2[arrow.RecordBatch, error]
	// Keyed is set for a keyed table, whose RowCount and Rows leave out the rows that other records replace or delete.
	Keyed *Keyed
	Columns
}

// Run takes records through the pipelines. existing is the catalog, or nil if there is none.
// It lists record errors as dead letters, whatever `dead-letters` says.
// After an error, the result covers the records before it.
func Run(ctx context.Context, cfg *config.Config, existing dest.Tables, records []*kgo.Record) (Result, error) {
	c := newMemoryCatalog(existing)
	archived, others := splitArchived(cfg, records)
	flushed, failure := c.write(ctx, cfg, others)
	result := Result{Dropped: flushed.Dropped}
	failure = errors.Join(failure, result.addArchives(ctx, cfg, archived))
	written, dead, keys := map[string][]control.File{}, map[string]bool{}, map[string]*control.Key{}
	for _, entry := range flushed.Files {
		listed, err := c.filesOf(entry)
		if err != nil {
			return Result{}, err
		}
		listed = slices.DeleteFunc(listed, func(file control.File) bool { return file.Content == control.ContentKeys })
		written[entry.Table], dead[entry.Table] = append(written[entry.Table], listed...), entry.DeadLetters
		keys[entry.Table] = entry.Key
	}
	for name, files := range order.Of(written) {
		rows := c.rows(ctx, name, files)
		if cfg.IsDeletesTable(name) {
			continue // Its keyed table lists the deletes.
		}
		if !dead[name] {
			table := c.summarise(name, files, rows)
			failure = errors.Join(failure, table.describeColumns(&cfg.Deployment, flushed))
			if key := keys[name]; key != nil {
				table.Keyed = &Keyed{Order: key.Order, DeletesTable: key.Deletes}
				failure = errors.Join(failure, table.applyKey(ctx, &cfg.Deployment, others[:flushed.Taken]))
			}
			result.Tables = append(result.Tables, table)
			continue
		}
		groups, err := letters.Read(ctx, name,
			func(context.Context, dest.Scan) iter.Seq2[arrow.RecordBatch, error] { return rows })
		result.DeadLetters, failure = append(result.DeadLetters, groups...), errors.Join(failure, err)
	}
	return result, failure
}

// withDeadLetterTables changes where record errors go, but not which records have one.
func withDeadLetterTables(cfg *config.Config) *config.Config {
	change := func(p *spec.Pipeline) { p.Columns.NoRescue, p.DeadLetters.To = !p.Rescues(), spec.DeadLettersTable }
	changed := *cfg
	changed.Pipelines = slices.Clone(cfg.Pipelines)
	for i := range changed.Pipelines {
		p := &changed.Pipelines[i]
		change(p)
		p.Overrides = maps.Clone(p.Overrides)
		for table, own := range p.Overrides {
			change(&own)
			p.Overrides[table] = own
		}
	}
	return &changed
}

func (c *memoryCatalog) filesOf(entry control.TableFiles) (files []control.File, _ error) {
	if entry.FilesAt == "" {
		return entry.Files, nil
	}
	for file, err := range filelist.Read(bytes.NewReader(c.files.content(entry.FilesAt))) {
		if err != nil {
			return nil, fmt.Errorf("read back the files of table %s: %w", entry.Table, err)
		}
		files = append(files, file)
	}
	return files, nil
}

func (c *memoryCatalog) summarise(name string, files []control.File, rows iter.Seq2[arrow.RecordBatch, error]) Table {
	before, exists := c.found[name]
	t, partitions := Table{Table: c.tables[name], Exists: exists, Rows: rows}, map[string]bool{}
	for _, file := range files {
		t.RowCount, partitions[fmt.Sprint(file.Partition)] = t.RowCount+file.Rows, true
	}
	t.Partitions = len(partitions)
	if !exists {
		return t
	}
	for _, id := range slices.Sorted(slices.Values(t.Schema.FieldIDs())) {
		now, _ := t.Schema.FindFieldByID(id)
		was, had := before.Schema.FindFieldByID(id)
		_, nested := now.Type.(iceberg.NestedType)
		if !nested && (!had || !was.Type.Equals(now.Type)) || was.Required && !now.Required {
			column, _ := t.Schema.FindColumnName(id)
			t.Changed = append(t.Changed, column)
		}
	}
	return t
}
