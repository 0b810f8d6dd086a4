package output

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/store"
	"github.com/icefence/icefence/internal/tablefmt"
	"github.com/icefence/icefence/internal/worker/sink"
)

var errInjected = errors.New("injected failure")

// memoryStore shows a file only once it is confirmed.
type memoryStore struct {
	store.Store // Workers list nothing.

	mu    sync.Mutex
	files map[string][]byte
	open  int
	// calls counts creates, writes and confirms. The one numbered failAt fails.
	calls, failAt int
	forgetful     bool
	// confirming runs ahead of each confirm.
	confirming func()
	// writing runs ahead of each write.
	writing func(location string)
}

func (s *memoryStore) call(ctx context.Context) error {
	s.calls++
	if s.calls == s.failAt {
		return errInjected
	}
	return ctx.Err()
}

func (*memoryStore) Durable() bool { return true }

func (s *memoryStore) Create(ctx context.Context, location string) (store.Writer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.call(ctx); err != nil {
		return nil, err
	}
	s.open++
	return &memoryFile{store: s, ctx: ctx, location: location}, nil
}

func (*memoryStore) Open(context.Context, string) (store.Reader, error) { return nil, fs.ErrPermission }

func (s *memoryStore) Remove(_ context.Context, location string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.files, location)
	return nil
}

// memoryFile does not remember a failed write, so the Writer has to notice one itself.
type memoryFile struct {
	store    *memoryStore
	ctx      context.Context
	location string
	data     []byte
	closed   bool
}

func (f *memoryFile) Write(data []byte) (int, error) {
	if f.store.writing != nil {
		f.store.writing(f.location)
	}
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	if err := f.store.call(f.ctx); err != nil {
		return 0, err
	}
	if !f.store.forgetful {
		f.data = append(f.data, data...)
	}
	return len(data), nil
}

func (f *memoryFile) Confirm() error {
	defer f.Abort()
	if f.store.confirming != nil {
		f.store.confirming()
	}
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	err := f.store.call(f.ctx)
	if err == nil && !f.store.forgetful {
		f.store.files[f.location] = f.data
	}
	return err
}

func (f *memoryFile) Abort() {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	if !f.closed {
		f.closed = true
		f.store.open--
	}
}

type memoryCatalog struct {
	dest.Tables // Nil: a Writer needs only the methods below.

	mu     sync.Mutex
	store  *memoryStore
	tables map[string]dest.Table
	calls  []string
	// before runs ahead of each call, and may fail it.
	before func(call string) error
}

// call returns with the lock held.
func (c *memoryCatalog) call(ctx context.Context, call string) error {
	c.mu.Lock()
	c.calls = append(c.calls, call)
	c.mu.Unlock()
	defer c.mu.Lock()
	if _, bounded := ctx.Deadline(); !bounded {
		return errors.New("a catalog call has no timeout")
	}
	if c.before != nil {
		return c.before(call)
	}
	return nil
}

func (c *memoryCatalog) Describe(ctx context.Context, name string) (dest.Table, error) {
	defer c.mu.Unlock()
	if err := c.call(ctx, "describe "+name); err != nil {
		return dest.Table{}, err
	}
	if table, exists := c.tables[name]; exists {
		return table, nil
	}
	return dest.Table{}, ledger.ErrNoTable
}

func (c *memoryCatalog) Create(ctx context.Context, name string, definition dest.Definition) (dest.Table, error) {
	defer c.mu.Unlock()
	if err := c.call(ctx, "create "+name); err != nil {
		return dest.Table{}, err
	}
	if table, exists := c.tables[name]; exists {
		return table, nil
	}
	fresh, err := iceberg.AssignFreshSchemaIDs(definition.Schema, nil)
	if err != nil {
		return dest.Table{}, err
	}
	ids, err := iceberg.IndexByName(fresh)
	if err != nil {
		return dest.Table{}, err
	}
	var fields []iceberg.PartitionField
	for _, field := range definition.Spec.Fields() {
		source, _ := definition.Schema.FindColumnName(field.SourceID())
		field.SourceIDs = []int{ids[source]}
		fields = append(fields, field)
	}
	properties := map[string]string{tablefmt.CreatedByProperty: "g"}
	maps.Copy(properties, definition.Properties)
	if definition.Columns != nil {
		renumbered, _ := tablefmt.MatchIDs(definition.Schema, fresh)
		properties[tablefmt.ColumnsProperty] = definition.Columns.Renumbered(renumbered).Encode()
	}
	c.put(name, fresh, properties, fields...)
	return c.tables[name], nil
}

func (c *memoryCatalog) List(ctx context.Context, prefix string) ([]string, error) {
	defer c.mu.Unlock()
	err := c.call(ctx, "list "+prefix)
	return slices.Sorted(maps.Keys(c.tables)), err
}

func (c *memoryCatalog) put(
	name string, schema *iceberg.Schema, properties map[string]string, fields ...iceberg.PartitionField,
) {
	c.tables[name] = dest.Table{
		Name: name, UUID: "uuid-of-" + name, Schema: schema, LastFieldID: schema.HighestFieldID(),
		Spec: iceberg.NewPartitionSpec(fields...), Properties: properties, DataLocation: "mem://" + name + "/data",
		Store: c.store,
	}
}

func (c *memoryCatalog) Evolve(
	ctx context.Context, base dest.Table, schema *iceberg.Schema, added *tablefmt.Columns,
) (dest.Table, error) {
	defer c.mu.Unlock()
	if err := c.call(ctx, "evolve "+base.Name); err != nil {
		return dest.Table{}, err
	}
	if now := c.tables[base.Name]; now.UUID != base.UUID || now.Schema.ID != base.Schema.ID {
		return dest.Table{}, dest.ErrSchemaChanged
	}
	if _, err := iceberg.IndexByName(schema); err != nil {
		return dest.Table{}, err
	}
	table := c.tables[base.Name]
	var err error
	table.Properties, err = added.AddTo(table.Properties, table.LastFieldID)
	c.tables[base.Name] = table
	c.setSchema(base.Name, schema)
	return c.tables[base.Name], err
}

func (c *memoryCatalog) setSchema(name string, schema *iceberg.Schema) {
	table := c.tables[name]
	table.Former = append(table.Former, table.Schema)
	table.Schema = iceberg.NewSchemaWithIdentifiers(table.Schema.ID+1, schema.IdentifierFieldIDs, schema.Fields()...)
	table.LastFieldID = max(table.LastFieldID, schema.HighestFieldID())
	c.tables[name] = table
}

const (
	events = "db.events"
	dead   = "db.events_dead_letters"
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Context() context.Context
}

// rig is a Writer on fakes. It reads topic "t" into db.events.
type rig struct {
	*Writer
	t       tester
	catalog *memoryCatalog
	store   *memoryStore
	clock   time.Time
	logs    bytes.Buffer
	offset  int64
}

func newRig(t tester, changes ...func(*spec.Deployment)) *rig {
	cfg := &spec.Deployment{Group: "group", Memory: 512 << 20, Pipelines: []spec.Pipeline{{
		Topics: []string{"t"}, Table: events, Create: true, DeadLetters: spec.DeadLetters{To: spec.DeadLettersTable},
		Columns: spec.Columns{Evolve: true},
		Limits:  spec.Limits{RecordSize: 16 << 20, Depth: 100, Columns: 1000},
	}}}
	for _, change := range changes {
		change(cfg)
	}
	r := &rig{t: t, store: &memoryStore{files: map[string][]byte{}}, clock: time.UnixMilli(1_800_000_000_000)}
	r.catalog = &memoryCatalog{store: r.store, tables: map[string]dest.Table{}}
	var err error
	if r.Writer, err = New(cfg, r.catalog, zerolog.New(zerolog.SyncWriter(&r.logs))); err != nil {
		t.Fatalf("%v", err)
	}
	r.now = func() time.Time { return r.clock }
	return r
}

// Discard also waits for the files to be removed.
func (r *rig) Discard(topic string) {
	r.Writer.Discard(topic)
	_ = r.Wait(r.t.Context())
}

func rule(change func(*spec.Pipeline)) func(*spec.Deployment) {
	return func(cfg *spec.Deployment) { change(&cfg.Pipelines[0]) }
}

// alsoInto adds a pipeline like the first.
func alsoInto(topic, table string, change func(*spec.Pipeline)) func(*spec.Deployment) {
	return func(cfg *spec.Deployment) {
		added := cfg.Pipelines[0]
		added.Topics, added.Table = []string{topic}, table
		if change != nil {
			change(&added)
		}
		cfg.Pipelines = append(cfg.Pipelines, added)
	}
}

const tombstone = "<tombstone>"

// batch gives the values the next offsets of t/0.
func (r *rig) batch(values ...string) pipeline.Batch {
	batch := pipeline.Batch{Topic: "t"}
	for _, value := range values {
		record := pipeline.Record{Offset: r.offset, TimestampMs: 1_700_000_000_123, Value: []byte(value)}
		if value == tombstone {
			record.Value = nil
		}
		batch.Records = append(batch.Records, record)
		r.offset++
	}
	return batch
}

func (r *rig) write(values ...string) {
	r.t.Helper()
	r.writeBatch(r.batch(values...))
}

// writeBatch only lends the records' bytes, as the reader does, and wipes them afterwards.
func (r *rig) writeBatch(batch pipeline.Batch) {
	r.t.Helper()
	batch.Records = slices.Clone(batch.Records)
	for i := range batch.Records {
		record := &batch.Records[i]
		record.Key, record.Value = slices.Clone(record.Key), slices.Clone(record.Value)
	}
	defer func() {
		for _, record := range batch.Records {
			clear(record.Key)
			clear(record.Value)
		}
	}()
	if n, err := sink.Write(r.t.Context(), r, batch); err != nil || n != len(batch.Records) {
		r.t.Fatalf("Write took %d of %d records: %v", n, len(batch.Records), err)
	}
}

func (r *rig) flush() sink.Flushed {
	r.t.Helper()
	flushed, err := sink.Flush(r.t.Context(), r, "t")
	if err != nil {
		r.t.Fatalf("Flush: %v", err)
	}
	return flushed
}

// filesOf returns a table's files, wherever they are listed.
func (r *rig) filesOf(flushed sink.Flushed, table string) []control.File {
	r.t.Helper()
	for _, summary := range flushed.Tables {
		if summary.Table != table {
			continue
		}
		if summary.FilesAt == "" {
			return summary.Files
		}
		event, err := control.Decode(r.store.files[summary.FilesAt])
		if err != nil {
			r.t.Fatalf("the list at %s: %v", summary.FilesAt, err)
		}
		return event.(*control.FileList).Files
	}
	return nil
}

func (r *rig) rowsOf(flushed sink.Flushed, table string) (rows []row) {
	r.t.Helper()
	for _, file := range r.filesOf(flushed, table) {
		rows = append(rows, r.read(file)...)
	}
	return rows
}

// pick returns one column of the rows, with "<nil>" for NULL.
func pick(rows []row, path ...string) (values []string) {
	for _, r := range rows {
		var value any = r
		for _, name := range path {
			fields, _ := value.(row)
			value = fields[name]
		}
		values = append(values, fmt.Sprint(value))
	}
	return values
}

func schemaOf(t tester, fieldsJSON string) *iceberg.Schema {
	t.Helper()
	schema, err := iceberg.NewSchemaFromJsonFields(0, fieldsJSON)
	if err != nil {
		t.Fatalf("schema: %v", err)
	}
	return schema
}

// flatSchema takes the names and types of optional columns in turn.
func flatSchema(t tester, namesAndTypes ...string) *iceberg.Schema {
	t.Helper()
	var fields [][]byte
	for i := 0; i < len(namesAndTypes); i += 2 {
		fields = append(fields, fmt.Appendf(nil, `{"id":%d,"name":%q,"type":%q,"required":false}`, i/2+1,
			namesAndTypes[i], namesAndTypes[i+1]))
	}
	return schemaOf(t, "["+string(bytes.Join(fields, []byte(",")))+"]")
}

func wantError(t *testing.T, err, class error, buffers ...string) {
	t.Helper()
	if !errors.Is(err, class) {
		t.Fatalf("got error %v, want %v", err, class)
	}
	for _, part := range buffers {
		if !bytes.Contains([]byte(err.Error()), []byte(part)) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
}
