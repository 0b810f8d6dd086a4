package resolve

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/datafile"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/filelist"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/store"
	"github.com/icefence/icefence/internal/tablefmt"
)

const (
	tableName   = "db.t"
	deletesName = "db.t_deletes"
	originID    = 100
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lake is a catalog and a store in memory.
type lake struct {
	dest.Tables // Nil: a resolver only pins.

	mu     sync.Mutex
	tables map[string]*version
	files  map[string][]byte
	// opened counts the calls to Open by path, and those to Pin by table.
	opened map[string]int
	// before runs ahead of each call that opens or creates a file, and may fail it.
	before func(ctx context.Context, path string) error
}

// version is a table as it is now. It has no earlier snapshots.
type version struct {
	dest.Snapshot // Nil: a resolver reads no rows through it.
	table         dest.Table
	id            int64
	files         []dest.DataFile
	rolledBack    bool
	nextRowID     int64
}

// added returns a file as the version lists it.
func (v *version) added(file control.File) dest.DataFile {
	listed := dest.DataFile{File: file}
	if v.table.FormatVersion >= 3 {
		listed.Lineage = &control.Lineage{FirstRowID: new(v.nextRowID), Sequence: v.id}
		v.nextRowID += file.Rows
	}
	return listed
}

func (v *version) Table() dest.Table { return v.table }
func (v *version) ID() int64         { return v.id }

func (v *version) Head() (ledger.Head, error) {
	return ledger.Head{UUID: v.table.UUID, Number: v.id, RolledBack: v.rolledBack}, nil
}

func (v *version) Files(_ context.Context, id int64) ([]dest.DataFile, error) {
	if id != v.id {
		return nil, fmt.Errorf("snapshot %d has expired", id)
	}
	return v.files, nil
}

func (l *lake) PinHead(_ context.Context, name string, _ int64) (dest.Snapshot, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.opened[name]++
	if l.tables[name] == nil {
		return nil, ledger.ErrNoTable
	}
	return new(*l.tables[name]), nil
}

// change commits to a table.
func (l *lake) change(name string, edit func(*version)) {
	next := *l.tables[name]
	next.id, next.files = next.id+1, slices.Clone(next.files)
	edit(&next)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tables[name] = &next
}

func (l *lake) create(name string, formatVersion int, schema *iceberg.Schema) {
	l.mu.Lock()
	defer l.mu.Unlock()
	files := lakeStore{lake: l}
	l.tables[name] = &version{table: dest.Table{
		Name: name, UUID: "uuid of " + name, Schema: schema, FormatVersion: formatVersion, LastFieldID: 1000,
		Specs: []iceberg.PartitionSpec{*iceberg.UnpartitionedSpec}, DataLocation: "mem://" + name, Store: files,
		StoreOf: func(string) (store.Store, error) { return files, nil },
	}}
}

func (l *lake) put(path string, data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.files[path] = data
}

// written lists the files that a resolver wrote.
func (l *lake) written() (paths []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for path := range l.files {
		if strings.Contains(path, "/icefence-") {
			paths = append(paths, path)
		}
	}
	return paths
}

func (l *lake) opens(path string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.opened[path]
}

type lakeStore struct {
	store.Store // Nil: a resolver lists nothing.
	lake        *lake
}

func (s lakeStore) Open(ctx context.Context, path string) (store.Reader, error) {
	if err := s.lake.before(ctx, path); err != nil {
		return nil, err
	}
	s.lake.mu.Lock()
	defer s.lake.mu.Unlock()
	s.lake.opened[path]++
	if s.lake.files[path] == nil {
		return nil, fs.ErrNotExist
	}
	return memoryReader{bytes.NewReader(s.lake.files[path])}, nil
}

func (s lakeStore) Create(ctx context.Context, path string) (store.Writer, error) {
	return &memoryWriter{lake: s.lake, path: path}, s.lake.before(ctx, path)
}

func (s lakeStore) Remove(_ context.Context, path string) error {
	s.lake.mu.Lock()
	defer s.lake.mu.Unlock()
	delete(s.lake.files, path)
	return nil
}

type memoryReader struct{ *bytes.Reader }

func (memoryReader) Close() error { return nil }

type memoryWriter struct {
	bytes.Buffer
	lake *lake
	path string
}

func (w *memoryWriter) Abort() {}

func (w *memoryWriter) Confirm() error {
	w.lake.put(w.path, w.Bytes())
	return nil
}

// rig is a resolver, and the coordinator that gives it tasks and commits its answers.
type rig struct {
	*lake
	t        testing.TB
	options  Options
	resolver *Resolver
	finished chan struct{}
	key      control.Key
	ledger   map[string]control.Offsets
	names    int
	compacts bool
}

// newRig creates a table of the fields and the origin column.
func newRig(t testing.TB, formatVersion int, key control.Key, fields ...iceberg.NestedField) *rig {
	key.Deletes = deletesName
	r := &rig{t: t, key: key, finished: make(chan struct{}, 2000), ledger: map[string]control.Offsets{}, lake: &lake{
		tables: map[string]*version{}, files: map[string][]byte{}, opened: map[string]int{},
		before: func(context.Context, string) error { return nil },
	}}
	r.create(tableName, formatVersion, schemaOf(fields...))
	r.options = Options{
		Group: "g", Memory: 512 << 20, Meter: &budget.Meter{}, IndexDir: t.TempDir(), Tables: r.lake,
		Log: zerolog.Nop(), Now: time.Now, NullUnavailable: func(string) bool { return false },
		Finished: func() { r.finished <- struct{}{} },
	}
	r.resolver = New(r.options)
	t.Cleanup(r.close)
	return r
}

func schemaOf(fields ...iceberg.NestedField) *iceberg.Schema {
	return iceberg.NewSchema(0, append(slices.Clone(fields), tablefmt.OriginField(originID))...)
}

func (r *rig) close() {
	r.resolver.Close()
	if charged := r.options.Meter.Fixed.Load(); charged != 0 {
		r.t.Errorf("%d bytes are still charged", charged)
	}
}

// restart also applies any change to the options.
func (r *rig) restart() {
	r.close()
	r.resolver = New(r.options)
}

func (r *rig) table() *version { return r.tables[tableName] }

// row holds values by their paths, as text or as []byte. A list of strings is a []string.
type row map[string]any

// at adds an origin in topic "t".
func (values row) at(partition int32, offset, timestampMs int64) row {
	values["_kafka.topic"], values["_kafka.partition"] = "t", strconv.Itoa(int(partition))
	values["_kafka.offset"] = strconv.FormatInt(offset, 10)
	values["_kafka.timestamp"] = time.UnixMilli(timestampMs).UTC().Format(time.RFC3339Nano)
	return values
}

func (values row) hasUnder(path string) bool {
	for name := range values {
		if strings.HasPrefix(name, path+".") {
			return true
		}
	}
	return false
}

func (values row) appendTo(t testing.TB, rows *column.Buffer, parent *column.Node) {
	for _, node := range parent.Children {
		reason := column.OK
		switch value := values[node.Path].(type) {
		case string:
			reason = rows.AppendText(node, 0, []byte(value))
		case []byte:
			reason = rows.AppendBytes(node, 0, value)
		case []string:
			for i, element := range value {
				rows.AppendText(node.Children[0], int16(min(i, 1)), []byte(element))
			}
		default:
			if values.hasUnder(node.Path) {
				values.appendTo(t, rows, node)
			} else {
				reason = rows.AppendNull(node, 0)
			}
		}
		if reason != column.OK {
			t.Fatalf("column %s of %v: %v", node.Path, values, reason)
		}
	}
}

// write stores a file, with a row group for each buffer that fill returns until it returns nil.
func (r *rig) write(schema *iceberg.Schema, fill func(*column.Layout) *column.Buffer) control.File {
	layout, err := column.NewLayout(schema)
	must(r.t, err)
	format, err := datafile.NewFormat(layout, nil, "")
	must(r.t, err)
	var data bytes.Buffer
	out := format.NewFile(&data)
	for rows := fill(layout); rows != nil; rows = fill(layout) {
		must(r.t, out.WriteGroup([]*column.Buffer{rows}))
	}
	file, err := out.Finish()
	must(r.t, err)
	r.names++
	file.Path, file.Columns = fmt.Sprintf("mem://input/%d.parquet", r.names), nil
	r.put(file.Path, data.Bytes())
	return file
}

func (r *rig) writeRows(schema *iceberg.Schema, rows ...row) control.File {
	return r.write(schema, func(layout *column.Layout) *column.Buffer {
		if len(rows) == 0 {
			return nil
		}
		group, count := column.NewBuffer(layout), min(len(rows), 7)
		for _, values := range rows[:count] {
			values.appendTo(r.t, group, layout.Root)
			group.Commit()
		}
		rows = rows[count:]
		return group
	})
}

func (r *rig) dataFile(rows ...row) control.File { return r.writeRows(r.table().table.Schema, rows...) }

func (r *rig) deletesSchema() *iceberg.Schema {
	var key []iceberg.NestedField
	for _, id := range r.key.Fields {
		field, _ := r.table().table.Schema.FindFieldByID(id)
		key = append(key, field)
	}
	return tablefmt.DeletesSchema(key)
}

func (r *rig) keyFile(rows ...row) control.File {
	file := r.writeRows(r.deletesSchema(), rows...)
	file.Content = control.ContentKeys
	return file
}

// remember adds a file to the deletes table, whose field ids differ from those of key files.
func (r *rig) remember(rows ...row) control.File {
	if r.tables[deletesName] == nil {
		schema, err := iceberg.AssignFreshSchemaIDs(r.deletesSchema(), nil)
		must(r.t, err)
		r.create(deletesName, 2, schema)
	}
	file := r.writeRows(r.tables[deletesName].table.Schema, rows...)
	r.add(deletesName, file)
	return file
}

// add appends files as another engine would.
func (r *rig) add(table string, files ...control.File) {
	r.change(table, func(v *version) {
		for _, file := range files {
			v.files = append(v.files, v.added(file))
		}
	})
}

// task has a report for each list of files.
func (r *rig) task(reports ...[]control.File) control.ResolveTask {
	r.names++
	v := r.table()
	task := control.ResolveTask{
		ID: fmt.Sprint("task ", r.names), Table: tableName, UUID: v.table.UUID, SnapshotID: v.id,
		FormatVersion: v.table.FormatVersion, Key: r.key, Compact: r.compacts,
		Ledger: map[string]control.Offsets{"t": maps.Clone(r.ledger["t"])},
	}
	if deletes := r.tables[deletesName]; deletes != nil {
		task.Deletes = control.TableCommit{UUID: deletes.table.UUID, Number: deletes.id}
	}
	for _, files := range reports {
		task.Reports = append(task.Reports, control.TableFiles{Files: files})
	}
	return task
}

func (r *rig) taskOf(files ...control.File) control.ResolveTask { return r.task(files) }

func (r *rig) collect() claim.Resolved {
	r.t.Helper()
	for deadline := time.After(10 * time.Minute); ; {
		select {
		case <-r.finished:
			if result, ready := r.resolver.Collect(); ready {
				return result
			}
		case <-deadline:
			r.t.Fatal("no result came")
		}
	}
}

func (r *rig) result(task control.ResolveTask) claim.Resolved {
	r.t.Helper()
	r.resolver.Start(task)
	result := r.collect()
	if result.Task != task.ID {
		r.t.Fatalf("the result is of %s, not of %s", result.Task, task.ID)
	}
	return result
}

func (r *rig) resolve(task control.ResolveTask) control.Resolution {
	r.t.Helper()
	result := r.result(task)
	must(r.t, result.Err)
	return result.Resolution
}

func (r *rig) listed(files control.TableFiles) []control.File {
	if files.FilesAt == "" {
		return files.Files
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []control.File
	for file, err := range filelist.Read(bytes.NewReader(r.files[files.FilesAt])) {
		must(r.t, err)
		all = append(all, file)
	}
	return all
}

// commit adds the reports' data files and the resolution to the table.
func (r *rig) commit(task control.ResolveTask, resolution control.Resolution) {
	r.change(task.Table, func(v *version) {
		for _, files := range append(slices.Clone(task.Reports), resolution.Files) {
			for _, file := range r.listed(files) {
				find := func(path string) int {
					return slices.IndexFunc(v.files, func(live dest.DataFile) bool { return live.Path == path })
				}
				switch file.Content {
				case control.ContentData:
					v.files = append(v.files, v.added(file))
				case control.ContentPositionDeletes:
					v.files[find(file.ReferencedDataFile)].Deletes = []control.File{file}
				case control.ContentRemoved:
					v.files = slices.Delete(v.files, find(file.Path), find(file.Path)+1)
				}
			}
		}
	})
}

// apply resolves and commits one report.
func (r *rig) apply(files ...control.File) control.Resolution {
	r.t.Helper()
	task := r.taskOf(files...)
	resolution := r.resolve(task)
	r.commit(task, resolution)
	return resolution
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}
