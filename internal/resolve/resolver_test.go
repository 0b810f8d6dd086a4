package resolve

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/filelist"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/internal/posdelete"
	"github.com/icefence/icefence/internal/resolve/keyindex"
	"github.com/icefence/icefence/internal/tablefmt"
)

var idField = iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.Int64Type{}, Required: true}

func newPlainRig(t testing.TB) *rig { return newRig(t, 2, control.Key{Fields: []int{1}}, idField) }

// ids writes a data file with a row for each id.
func (r *rig) ids(ids ...int) control.File {
	var rows []row
	for _, id := range ids {
		r.names++
		rows = append(rows, row{"id": fmt.Sprint(id)}.at(0, int64(r.names), 1))
	}
	return r.dataFile(rows...)
}

func TestAFailureSaysWhoIsAtFault(t *testing.T) {
	const passing, stops, bad = "passing", "stop", "bad files"
	edit := func(r *rig, task *control.ResolveTask, change func(*version)) {
		r.change(tableName, change)
		task.SnapshotID = r.table().id
	}
	for name, c := range map[string]struct {
		spoil      func(r *rig, task *control.ResolveTask, live, reported string)
		kind, text string
	}{
		"a missing reported file": {func(r *rig, _ *control.ResolveTask, _, reported string) {
			r.put(reported, nil)
		}, bad, "does not exist"},
		"a damaged reported file": {func(r *rig, _ *control.ResolveTask, _, reported string) {
			r.put(reported, []byte("no Parquet file"))
		}, bad, "parquet"},
		"a missing list": {func(_ *rig, task *control.ResolveTask, _, _ string) {
			task.Reports[0].FilesAt = "mem://list"
		}, bad, "file list"},
		"a file that is reported twice": {func(_ *rig, task *control.ResolveTask, _, _ string) {
			task.Reports = append(task.Reports, task.Reports[0])
		}, bad, "named twice"},
		"a store that fails to read": {func(r *rig, _ *control.ResolveTask, _, reported string) {
			r.failAt(reported)
		}, passing, "injected"},
		"a store that fails to write": {func(r *rig, _ *control.ResolveTask, _, _ string) {
			r.failAt("/icefence-")
		}, passing, "injected"},
		"a missing live file": {func(r *rig, _ *control.ResolveTask, live, _ string) {
			r.put(live, nil)
		}, passing, "does not exist"},
		"a damaged live file": {func(r *rig, _ *control.ResolveTask, live, _ string) {
			r.put(live, []byte("no Parquet file"))
		}, stops, "restore that file"},
		"an equality delete": {func(r *rig, task *control.ResolveTask, _, _ string) {
			edit(r, task, func(v *version) { v.files[0].HasEqualityDeletes = true })
		}, stops, "with the engine that wrote them"},
		"a dropped key": {func(r *rig, task *control.ResolveTask, _, _ string) {
			edit(r, task, func(v *version) { v.table.Schema = schemaOf() })
		}, stops, "field id 1 has been dropped"},
		"an upgraded table": {func(r *rig, task *control.ResolveTask, _, _ string) {
			edit(r, task, func(v *version) { v.table.FormatVersion = 3 })
		}, passing, "the table has version 3"},
		"a replaced table": {func(_ *rig, task *control.ResolveTask, _, _ string) {
			task.UUID = "another"
		}, passing, `UUID "another"`},
		"a missing deletes table": {func(_ *rig, task *control.ResolveTask, _, _ string) {
			task.Deletes = control.TableCommit{UUID: "some", Number: 1}
		}, passing, "load the deletes table"},
		"a deletes table that lags": {func(r *rig, task *control.ResolveTask, _, _ string) {
			r.remember(row{"op": tablefmt.OpTruncate})
			task.Deletes = control.TableCommit{UUID: r.tables[deletesName].table.UUID, Number: 2}
		}, passing, "does not show commit 2"},
		"a deletes table that was rolled back": {func(r *rig, task *control.ResolveTask, _, _ string) {
			r.remember(row{"op": tablefmt.OpTruncate})
			task.Deletes = r.task().Deletes
			r.change(deletesName, func(v *version) { v.files, v.rolledBack = nil, true })
		}, passing, "does not show commit 1"},
		"another table in the deletes table's place": {func(r *rig, _ *control.ResolveTask, _, _ string) {
			r.create(deletesName, 2, schemaOf(idField))
		}, stops, "`deletes-table`"},
		"a file in the place of the index's folder": {func(r *rig, _ *control.ResolveTask, _, _ string) {
			r.options.IndexDir = filepath.Join(r.options.IndexDir, "file")
			must(r.t, os.WriteFile(r.options.IndexDir, nil, 0o600))
			r.restart()
		}, passing, "`index-dir`"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newPlainRig(t)
			live, reported := r.ids(1, 2), r.ids(1)
			r.add(tableName, live)
			task := r.taskOf(reported)
			c.spoil(r, &task, live.Path, reported.Path)
			result := r.result(task)
			if result.Err == nil || !strings.Contains(result.Err.Error(), c.text) ||
				result.Stop != (c.kind == stops) || result.BadFiles != (c.kind == bad) || r.written() != nil {
				t.Errorf("got %+v and the files %v, want %s with %q", result, r.written(), c.kind, c.text)
			}
		})
	}
}

func (r *rig) failAt(part string) {
	r.before = func(_ context.Context, path string) error {
		if strings.Contains(path, part) {
			return errors.New("injected failure")
		}
		return nil
	}
}

// holdAt makes the opening of a file wait until release is called.
func (r *rig) holdAt(held string) (reached chan struct{}, release func()) {
	reached, released := make(chan struct{}, 1000), make(chan struct{})
	r.before = func(ctx context.Context, path string) error {
		if path != held {
			return nil
		}
		reached <- struct{}{}
		select {
		case <-released:
		case <-ctx.Done():
		}
		return ctx.Err()
	}
	return reached, func() { close(released) }
}

func TestNoFileIsReadTwiceEvenAfterARestart(t *testing.T) {
	r := newPlainRig(t)
	first, second := r.ids(1, 2, 3, 4), r.ids(1)
	r.add(tableName, first)
	ownDeletes := r.apply(second).Files.Files[0]
	r.apply(r.ids(2))
	r.restart()
	counts := r.apply(r.ids(1, 3, 5)).Counts
	got := []int{r.opens(first.Path), r.opens(second.Path), r.opens(ownDeletes.Path)}
	if !slices.Equal(got, []int{1, 1, 0}) {
		t.Errorf("the files were opened %v times", got)
	}
	if counts != (control.KeyCounts{Inserted: 1, Updated: 2}) {
		t.Errorf("got %+v", counts)
	}
}

func TestAnIndexOfAnotherKeyIsNotUsed(t *testing.T) {
	other := iceberg.NestedField{ID: 2, Name: "other", Type: iceberg.Int64Type{}}
	r := newRig(t, 2, control.Key{Fields: []int{1}}, idField, other)
	r.apply(r.dataFile(row{"id": "1", "other": "2"}.at(0, 0, 1)))
	r.key.Fields = []int{2}
	if counts := r.apply(r.dataFile(row{"id": "3", "other": "2"}.at(0, 1, 1))).Counts; counts.Updated != 1 {
		t.Errorf("got %+v", counts)
	}
}

func TestADeleteIsRememberedWhenItsDateKeyBecomesATimestamp(t *testing.T) {
	day := iceberg.NestedField{ID: 1, Name: "day", Type: iceberg.DateType{}, Required: true}
	r := newRig(t, 3, control.Key{Fields: []int{1}}, day)
	r.remember(row{"op": tablefmt.OpDelete, "key.day": "2024-01-02"}.at(1, 0, 9))
	r.ledger["t"] = control.Offsets{1: 1}
	r.apply(r.dataFile(row{"day": "2024-01-03"}.at(0, 0, 1)))
	day.Type = iceberg.TimestampType{}
	r.change(tableName, func(v *version) { v.table.Schema = schemaOf(day) })
	file := r.dataFile(row{"day": "2024-01-02T00:00:00"}.at(0, 1, 1), row{"day": "2024-01-03T00:00:00"}.at(0, 2, 1))
	if counts := r.apply(file).Counts; counts != (control.KeyCounts{Updated: 1, Outdated: 1}) {
		t.Errorf("got %+v", counts)
	}
}

// If this fails, raise the version in package keyindex, so that the indexes of earlier releases are discarded.
func TestTheHashOfAKeyHasNotChanged(t *testing.T) {
	r := newRig(t, 2, control.Key{Fields: []int{1, 2, 3, 4}}, worldFields(false)...)
	c, err := rowColumns(r.table().table, r.key)
	must(t, err)
	input := scan.Input{File: r.dataFile(row{"n": "-1", "a": "x", "b": "", "d": "0.5"}), Limit: 1 << 20}
	var got keyindex.Hash
	must(t, c.projection.Read(t.Context(), input, func(b *scan.Batch) error {
		got = (&entryReader{}).hashKey(c.keyOf(b), 0)
		return nil
	}))
	hashed := "\x00" + "\x7f\xff\xff\xff\xff\xff\xff\xff" + "\x01\x00x" + "\x00\x00" +
		"\x80" + strings.Repeat("\x00", 14) + "\x05"
	if want := keyindex.HashOf([]byte(hashed)); got != want {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestNewFilesAreNotOlderThanTheCutoff(t *testing.T) {
	r := newPlainRig(t)
	task := r.taskOf(r.ids(1, 1))
	task.CutoffMs = time.Now().Add(time.Hour).UnixMilli()
	files := r.resolve(task).Files
	if createdMs, _ := filename.OwnerOf("g", task.UUID).CreatedMs(files.Files[0].Path); createdMs < task.CutoffMs {
		t.Errorf("%s is older than %d", files.Files[0].Path, task.CutoffMs)
	}
}

func TestManyFilesGoThroughLists(t *testing.T) {
	r := newRig(t, 3, control.Key{Fields: []int{1}}, idField)
	var list bytes.Buffer
	writer, file := filelist.NewWriter(&list), r.ids(1)
	const files = 300
	for i := range files {
		copied := file
		copied.Path = fmt.Sprint("mem://", strings.Repeat("long/", 200), i)
		r.put(copied.Path, r.files[file.Path])
		must(t, writer.Add(copied))
	}
	must(t, writer.Finish())
	r.put("mem://list", list.Bytes())
	task := r.task(nil)
	task.Reports[0].FilesAt = "mem://list"
	resolution := r.resolve(task)
	r.commit(task, resolution)
	if resolution.Files.FilesAt == "" || len(r.table().files) != 1 {
		t.Errorf("%d files are left, and the list is %q", len(r.table().files), resolution.Files.FilesAt)
	}
}

func TestAnAbandonedTaskLeavesNoFiles(t *testing.T) {
	r := newPlainRig(t)
	r.resolver.Start(r.taskOf(r.ids(1, 1)))
	<-r.finished
	if r.written() == nil {
		t.Fatal("the task wrote nothing")
	}
	r.resolver.Abandon(tableName)
	r.await("the removal", func() bool { return r.written() == nil })
	if result, ready := r.resolver.Collect(); ready {
		t.Errorf("collected %+v", result)
	}

	r.apply(r.ids(1, 1))
	r.restart()
	if r.written() == nil {
		t.Error("the files of a collected task were removed")
	}
}

func TestARebuildShowsProgressOutlivesItsTaskAndHoldsUpNoOtherTable(t *testing.T) {
	r := newPlainRig(t)
	quick, slow := r.ids(1, 2), r.ids(3, 4, 5)
	r.add(tableName, quick, slow)
	reached, release := r.holdAt(slow.Path)
	first := r.taskOf()
	r.resolver.Start(first)
	<-reached
	r.await("progress", func() bool {
		all := r.resolver.Progress()
		return len(all) == 1 && all[0].Task == first.ID && all[0].Progress == control.IndexProgress{Indexed: 2, Rows: 5}
	})

	r.startOthers(3, r.ids(1, 1))
	r.collectOthers(3)

	r.resolver.Start(r.taskOf(r.ids(4)))
	release()
	if result := r.collect(); result.Err != nil || result.Resolution.Counts.Updated != 1 || r.opens(slow.Path) != 1 {
		t.Errorf("got %+v after reading a file %d times", result, r.opens(slow.Path))
	}
}

// startOthers gives each of some new tables a task that updates one row.
func (r *rig) startOthers(tables int, file control.File) {
	task := r.taskOf(file)
	for i := range tables {
		task.Table, task.UUID, task.SnapshotID = fmt.Sprint("other", i), fmt.Sprint("uuid of other", i), 0
		r.create(task.Table, 2, schemaOf(idField))
		r.resolver.Start(task)
	}
}

func (r *rig) collectOthers(tables int) {
	for range tables {
		if result := r.collect(); result.Err != nil || result.Resolution.Counts.Updated != 1 {
			r.t.Fatalf("got %+v", result)
		}
	}
}

func TestManyTablesTakeTurns(t *testing.T) {
	const tables = 5 * maxLoaded
	r := newPlainRig(t)
	file := r.ids(1, 1)
	reached, release := r.holdAt(file.Path)
	r.startOthers(tables, file)
	for range maxSteps {
		<-reached
	}
	if loaded := r.opens(deletesName); loaded > maxLoaded {
		t.Errorf("%d tables are loaded at once", loaded)
	}
	if charged := r.options.Meter.Fixed.Load(); charged <= 0 || charged > budget.Resolve(r.options.Memory) {
		t.Errorf("%d bytes are charged", charged)
	}
	release()
	r.collectOthers(tables)
}

func TestATaskThatIsLargerThanMemory(t *testing.T) {
	const keys, records = 20_000, 60_000
	r := newPlainRig(t)
	r.options.Memory = 4 << 20
	r.restart()
	r.add(tableName, r.events(keys, 0, func(i int64) int64 { return i }))
	// One key has a third of the records.
	counts := r.apply(r.events(records, keys, func(i int64) int64 { return min(i%3, 1) * (i * 7919 % keys) })).Counts
	if counts != (control.KeyCounts{Updated: records}) {
		t.Errorf("got %+v", counts)
	}
	counts = r.apply(r.keyFile(row{"op": tablefmt.OpTruncate}.at(0, keys+records, 1<<42))).Counts
	if counts != (control.KeyCounts{Deleted: keys}) || len(r.table().files) > 0 {
		t.Errorf("a truncate gave %+v, and left %d files", counts, len(r.table().files))
	}
}

func newMirrorRig(t *testing.T) *rig {
	text := iceberg.StringType{}
	schema := schemaOf(idField, iceberg.NestedField{ID: 2, Name: "a", Type: text},
		iceberg.NestedField{ID: 3, Name: "b", Type: text},
		iceberg.NestedField{Name: tablefmt.ChangeColumn, Type: &iceberg.StructType{FieldList: []iceberg.NestedField{
			{ID: 11, Name: tablefmt.ChangeOp, Type: text},
			{ID: 12, Name: tablefmt.ChangeUnchanged, Type: &iceberg.ListType{ElementID: 13, Element: text}},
			{ID: 14, Name: tablefmt.ChangeInherited, Type: tablefmt.InheritedType()},
		}}})
	schema, err := iceberg.AssignFreshSchemaIDs(schema, nil)
	must(t, err)
	r := newRig(t, 2, control.Key{Fields: []int{1}})
	r.create(tableName, 2, schema)
	return r
}

// update leaves out the columns whose value is empty.
func update(id, a, b string) row {
	values, unchanged := row{"id": id, "_cdc.op": "U"}, []string(nil)
	for i, value := range []string{a, b} {
		if name := string("ab"[i]); value == "" {
			unchanged = append(unchanged, name)
			values["_cdc.unchanged"] = unchanged
		} else {
			values[name] = value
		}
	}
	return values
}

// expect compares a mirror's live rows with "a b" by id.
func (r *rig) expect(want map[int64]string) {
	r.t.Helper()
	v, got := r.table(), map[int64]string{}
	columns, err := scan.Project(v.table, 1, 2, 3)
	must(r.t, err)
	deleted, err := posdelete.Read(r.t.Context(), v.table.StoreOf, v.files)
	must(r.t, err)
	for i, file := range v.files {
		must(r.t, columns.Read(r.t.Context(), scan.Input{File: file.File, Limit: 1 << 20}, func(b *scan.Batch) error {
			ids, as, bs := b.Cursor(1), b.Cursor(2), b.Cursor(3)
			for row := range int64(b.Rows) {
				id, _ := ids.Next()
				first, _ := as.Next()
				second, _ := bs.Next()
				if !deleted[i].Contains(uint64(b.Position + row)) {
					got[id.Num] += fmt.Sprintf("%s %s", first.Bytes, second.Bytes)
				}
			}
			return nil
		}))
	}
	if !maps.Equal(got, want) {
		r.t.Fatalf("the rows are %v, want %v", got, want)
	}
}

func TestValuesThatUpdatesLeftOutAreInherited(t *testing.T) {
	r := newMirrorRig(t)
	r.apply(r.dataFile(update("1", "a0", "b0").at(0, 0, 10), update("2", "a0", "b0").at(0, 1, 10)))
	r.apply(r.dataFile(update("1", "a1", "").at(1, 0, 30), update("2", "", "b1").at(0, 2, 11),
		update("2", "a2", "").at(0, 3, 12), update("2", "a3", "").at(0, 4, 13), update("2", "", "").at(0, 5, 14)))
	r.expect(map[int64]string{1: "a1 b0", 2: "a3 b1"})

	// Rows that were delayed in another partition lose, but the newest of them has a newer value.
	r.apply(r.dataFile(update("1", "late", "b2").at(0, 6, 20), update("1", "late", "b1").at(2, 0, 15)))
	r.expect(map[int64]string{1: "a1 b2", 2: "a3 b1"})
}

func TestADeletedRowSuppliesNoValue(t *testing.T) {
	r := newMirrorRig(t)
	r.apply(r.dataFile(update("1", "a0", "b0").at(0, 0, 1)))
	files := []control.File{
		r.keyFile(row{"op": tablefmt.OpDelete, "key.id": "1"}.at(0, 1, 2)),
		r.dataFile(update("1", "a1", "").at(0, 2, 3)),
	}
	if result := r.result(r.taskOf(files...)); !result.Stop || !strings.Contains(result.Err.Error(), `column "b"`) {
		t.Fatalf("got %+v", result)
	}
	r.options.NullUnavailable = func(table string) bool { return table == tableName }
	r.restart()
	r.apply(files...)
	r.expect(map[int64]string{1: "a1 "})
}
