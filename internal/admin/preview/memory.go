package preview

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/store"
	"github.com/icefence/icefence/internal/tablefmt"
)

// memoryCatalog is a catalog in memory that starts as a copy of the real one, if there is one.
type memoryCatalog struct {
	// real is only read. It may be nil.
	real dest.Tables
	// mu guards the maps while the writer runs.
	mu     sync.Mutex
	tables map[string]dest.Table
	// found holds the real catalog's tables as they were before the preview.
	found map[string]dest.Table
	files *memoryStore
}

func newMemoryCatalog(existing dest.Tables) *memoryCatalog {
	return &memoryCatalog{
		real: existing, tables: map[string]dest.Table{}, found: map[string]dest.Table{}, files: &memoryStore{},
	}
}

func (c *memoryCatalog) Describe(ctx context.Context, name string) (dest.Table, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, ok := c.tables[name]; ok {
		return known, nil
	}
	if c.real == nil {
		return dest.Table{}, ledger.ErrNoTable
	}
	described, err := c.real.Describe(ctx, name)
	if err != nil {
		return dest.Table{}, err
	}
	c.found[name] = described
	return c.keep(name, described), nil
}

func (c *memoryCatalog) keep(name string, described dest.Table) dest.Table {
	described.Name, described.Store, described.DataLocation = name, c.files, "memory:"+name
	described.LastFieldID = max(described.LastFieldID, described.Schema.HighestFieldID())
	c.tables[name] = described
	return described
}

func (c *memoryCatalog) List(ctx context.Context, prefix string) (names []string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.real != nil {
		names, err = c.real.List(ctx, prefix)
	}
	names = slices.DeleteFunc(slices.AppendSeq(names, maps.Keys(c.tables)), func(name string) bool {
		return !strings.HasPrefix(name, prefix)
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

func (c *memoryCatalog) Create(_ context.Context, name string, definition dest.Definition) (dest.Table, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, ok := c.tables[name]; ok {
		return known, nil
	}
	properties := map[string]string{tablefmt.CreatedByProperty: "preview"}
	maps.Copy(properties, definition.Properties)
	properties, err := definition.Columns.AddTo(properties, 0)
	created := dest.Table{UUID: name, Schema: definition.Schema, Spec: definition.Spec, Properties: properties}
	return c.keep(name, created), err
}

func (c *memoryCatalog) Evolve(
	ctx context.Context, base dest.Table, schema *iceberg.Schema, added *tablefmt.Columns,
) (dest.Table, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	current := c.tables[base.Name]
	if current.Schema.ID != base.Schema.ID {
		return dest.Table{}, dest.ErrSchemaChanged
	}
	if _, exists := c.found[base.Name]; exists && len(schema.IdentifierFieldIDs) > len(base.Schema.IdentifierFieldIDs) {
		if err := c.checkEmpty(ctx, base.Name); err != nil {
			return dest.Table{}, err
		}
	}
	var err error
	if current.Properties, err = added.AddTo(current.Properties, current.LastFieldID); err != nil {
		return dest.Table{}, err
	}
	current.Former = append(slices.Clone(current.Former), current.Schema)
	id := slices.MaxFunc(current.Former, func(a, b *iceberg.Schema) int { return a.ID - b.ID }).ID + 1
	current.Schema = iceberg.NewSchemaWithIdentifiers(id, schema.IdentifierFieldIDs, schema.Fields()...)
	return c.keep(base.Name, current), nil
}

// checkEmpty refuses a key to a table with rows, as the real catalog would.
func (c *memoryCatalog) checkEmpty(ctx context.Context, name string) error {
	pinned, err := c.real.Pin(ctx, name)
	if err != nil {
		return err
	}
	rows, err := pinned.Count(ctx)
	if rows > 0 {
		return fmt.Errorf("table %s: %w", name, dest.ErrRowsWithoutKey)
	}
	return err
}

func (*memoryCatalog) Pin(context.Context, string) (dest.Snapshot, error) {
	return nil, errors.ErrUnsupported
}

func (*memoryCatalog) PinHead(context.Context, string, int64) (dest.Snapshot, error) {
	return nil, errors.ErrUnsupported
}

// rows reads a table's files back, in its latest schema.
func (c *memoryCatalog) rows(
	ctx context.Context, name string, files []control.File,
) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for _, file := range files {
			more, err := c.readFile(ctx, c.tables[name], file,
				func(batch arrow.RecordBatch) bool { return yield(batch, nil) })
			if err != nil {
				yield(nil, fmt.Errorf("read back the rows of table %s: %w", name, err))
			}
			if err != nil || !more {
				return
			}
		}
	}
}

func (c *memoryCatalog) readFile(
	ctx context.Context, of dest.Table, file control.File, visit func(arrow.RecordBatch) bool,
) (more bool, err error) {
	whole, written, err := c.files.readParquet(ctx, file.Path)
	if err != nil {
		return false, err
	}
	defer whole.Release()
	reader := array.NewTableReader(whole, 0)
	defer reader.Release()
	for more = true; more && reader.Next(); {
		batch, err := table.ToRequestedSchema(ctx, of.Schema, written, reader.RecordBatch(), table.SchemaOptions{})
		if err != nil {
			return false, err
		}
		more = visit(batch)
		batch.Release()
	}
	return more, reader.Err()
}

// memoryStore is a store in memory.
type memoryStore struct {
	contents sync.Map
	// discards leaves every file empty.
	discards bool
}

// content is nil if there is no such file.
func (f *memoryStore) content(location string) []byte {
	found, _ := f.contents.Load(location)
	content, _ := found.([]byte)
	return content
}

// readParquet returns a file's rows, which the caller must release, and its schema.
func (f *memoryStore) readParquet(ctx context.Context, location string) (arrow.Table, *iceberg.Schema, error) {
	content := bytes.NewReader(f.content(location))
	rows, err := pqarrow.ReadTable(ctx, content, nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	if err != nil {
		return nil, nil, err
	}
	schema, err := table.ArrowSchemaToIceberg(rows.Schema(), false, nil)
	return rows, schema, err
}

func (*memoryStore) Durable() bool { return false }

func (f *memoryStore) Create(_ context.Context, location string) (store.Writer, error) {
	return &fileWriter{files: f, location: location}, nil
}

func (f *memoryStore) Open(_ context.Context, location string) (store.Reader, error) {
	content := f.content(location)
	if content == nil {
		return nil, fmt.Errorf("%s: %w", location, fs.ErrNotExist)
	}
	return fileReader{bytes.NewReader(content)}, nil
}

func (f *memoryStore) Remove(_ context.Context, location string) error {
	f.contents.Delete(location)
	return nil
}

func (*memoryStore) List(context.Context, store.Query) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) { yield(store.Entry{}, errors.ErrUnsupported) }
}

type fileWriter struct {
	bytes.Buffer
	files    *memoryStore
	location string
}

func (w *fileWriter) Write(p []byte) (int, error) {
	if w.files.discards {
		return len(p), nil
	}
	return w.Buffer.Write(p)
}

func (w *fileWriter) Confirm() error {
	w.files.contents.Store(w.location, w.Bytes())
	return nil
}

func (*fileWriter) Abort() {}

type fileReader struct{ *bytes.Reader }

func (fileReader) Close() error { return nil }
