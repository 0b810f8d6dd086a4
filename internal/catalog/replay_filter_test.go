package catalog

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/variant"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/rewrite"
)

// filter carries out tasks as a worker would.
func (l *lake) filter(tasks []control.RewriteTask) (results []ledger.Rewrite, _ error) {
	rewriter := &rewrite.Rewriter{
		Group: l.cfg.Group, Memory: 512 << 20, Tables: l.Tables(), Log: zerolog.Nop(),
		Meter: &budget.Meter{}, Now: l.maintainer.Now, IngestionBusy: func() bool { return false },
	}
	l.rewriting = true
	defer func() { l.rewriting = false }()
	defer rewriter.Close()
	for _, task := range tasks {
		rewriter.Start(task)
		done, ready := rewriter.Collect()
		for ; !ready; done, ready = rewriter.Collect() {
			time.Sleep(time.Millisecond)
		}
		if done.Err != nil {
			return nil, done.Err
		}
		results = append(results,
			ledger.Rewrite{Task: task, Files: done.Files, Removed: done.Removed, Unchanged: done.Unchanged})
	}
	return results, nil
}

// neededFor demands that the table refuses a replay for want of rewrites.
func (l *lake) neededFor(change ledger.Change) []control.RewriteTask {
	l.Helper()
	err := l.Destination(l.cfg).Swap(l.Context(), tableName, l.head(), change)
	needed, ok := errors.AsType[*ledger.FilterNeededError](err)
	if !ok {
		l.Fatalf("Swap = %v, want tasks", err)
	}
	return needed.Tasks
}

// filteredReplay returns a replay from an offset, with the results of the first batch of its tasks.
func (l *lake) filteredReplay(from int64) ledger.Change {
	change := moveOf(control.Replay, "t", 1, control.Offsets{0: from})
	change.Steps[0].Move.RestoreDeleted = true
	change.Steps[0].Filtered = get(l.filter(l.neededFor(change)))
	return change
}

func TestReplayAsksAgainForAFileThatChangedAfterItsRewrite(t *testing.T) {
	onEachFormat(t, func(l *lake, version string) {
		l.create("format-version", version)
		l.commit(l.appendOf(0, 6))
		change := l.filteredReplay(4)
		deleted := l.deleteByOther(version, 1)
		l.neededFor(change)
		expect(l, "head", l.theirs().CurrentSnapshot().SnapshotID, deleted)
		l.commit(change)
		l.expectIDs([]int64{0, 2, 3})
	})
}

func TestReplayTakesNoResultThatDoesNotAddUp(t *testing.T) {
	for want, spoil := range map[string]func(*ledger.Rewrite){
		"6 rows wrote 4 and removed 1": func(r *ledger.Rewrite) { r.Removed-- },
		"is in the table already": func(r *ledger.Rewrite) {
			r.Files.Files[0].Path = r.Task.Groups[0].Inputs[0].Path
		},
		"does not exist": func(r *ledger.Rewrite) {
			must(os.Remove(strings.TrimPrefix(r.Files.Files[0].Path, "file://")))
		},
		"more rows to a table partition": func(r *ledger.Rewrite) {
			r.Files.Files[0].Partition = [][]byte{[]byte("u")}
		},
	} {
		l := newLake(t, false)
		l.createWith(eventSchema(nil), specOf(11, "topic", iceberg.IdentityTransform{}))
		l.commit(l.changeOf(0, 6, l.write(events(0, 6), []byte("t"))))
		change := l.filteredReplay(4)
		spoil(&change.Steps[0].Filtered[0])
		err := l.swap(l.head(), change)
		expectError(t, err, want)
		expect(t, "final", errors.Is(err, ledger.ErrBadFiles), true)
		l.expectIDs(span(0, 6))
	}
}

func TestReplayAppliesDeletesToRowsThatStoreTheirIDs(t *testing.T) {
	l := newLake(t, false)
	l.create("format-version", "3")
	l.commit(l.appendOf(0, 8))
	l.deleteByOther("3", 0)
	l.commit(moveOf(control.Replay, "t", 1, control.Offsets{0: 7}))
	l.deleteByOther("3", 2)
	l.deleteByKey(4)
	l.commit(moveOf(control.Replay, "t", 2, control.Offsets{0: 6}))
	l.expectIDs([]int64{1, 3, 5})
	_, batches, err := l.theirs().Scan(table.WithRowLineage()).ToArrowRecords(l.Context())
	expect(l, "row ids", column(get(batches, err), iceberg.RowIDColumnName), []int64{1, 3, 5})
}

func TestReplayRewritesFilesOfASpecWhoseColumnWasDropped(t *testing.T) {
	l := newLake(t, false)
	l.createWith(eventSchema(types.String), specOf(3, "key", iceberg.IdentityTransform{}))
	rows := events(0, 2)
	rows[0]["key"], rows[1]["key"] = "k", "k"
	l.commit(l.changeOf(0, 2, l.write(rows, []byte("k"))))
	l.byOther(func(tx *table.Transaction) error { return tx.UpdateSpec(true).RemoveField("key").Commit() })
	l.byOther(func(tx *table.Transaction) error {
		return tx.UpdateSchema(true, false).DeleteColumn([]string{"key"}).Commit()
	})
	l.commit(moveOf(control.Replay, "t", 1, control.Offsets{0: 1}))
	l.expectIDs(span(0, 1))
	expect(t, "partition", get(l.theirs().Scan().PlanFiles(l.Context()))[0].File.Partition(), map[int]any{1000: "k"})
}

func TestReplaySpreadsManyFilesOverTasks(t *testing.T) {
	l := newLake(t, false)
	l.create()
	var files []control.File
	for i := range int64(101) {
		files = append(files, l.write([]row{event(i, "t", 0, i), event(i+200, "t", 0, i+200)}))
	}
	l.commit(l.changeOf(0, 400, files...))
	change := l.filteredReplay(200)
	results := change.Steps[0].Filtered
	expect(t, "tasks", len(results), 2)
	change.Steps[0].Filtered = results[:1]
	expect(t, "tasks left", l.neededFor(change), []control.RewriteTask{results[1].Task})
	change.Steps[0].Filtered = slices.Concat(results, results)
	l.commit(change)
	l.expectIDs(span(0, 101))
}

// putWithKey stores the rows with offsets 0 to 2 and the given keys, as another engine's rewrite would.
func (l *lake) putWithKey(keys arrow.Array) control.File {
	plain := batchOf(get(l.table.Schema.Select(true, "id", "_kafka")), events(0, 3))
	key := get(table.SchemaToArrowSchema(l.table.Schema, nil, true, false)).Field(2)
	key.Type = keys.DataType()
	schema := arrow.NewSchema(append(plain.Schema().Fields(), key), nil)
	var content bytes.Buffer
	writer := get(pqarrow.NewFileWriter(schema, &content, nil, pqarrow.DefaultWriterProps()))
	must(writer.Write(array.NewRecordBatch(schema, append(plain.Columns(), keys), 3)))
	must(writer.Close())
	return control.File{Path: l.put(content.Bytes()), Content: "data", Rows: 3, Bytes: int64(content.Len())}
}

func TestReplayKeepsTheValuesOfTypesThatIngestionLeavesOut(t *testing.T) {
	variants := extensions.NewVariantBuilder(memory.DefaultAllocator, extensions.NewDefaultVariantType())
	variants.AppendNull()
	variants.Append(get(variant.Of("kept")))
	variants.Append(get(variant.Of("replayed")))
	points := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	point := append([]byte{1, 1, 0, 0, 0}, make([]byte, 16)...)
	points.AppendValues([][]byte{nil, point, point}, []bool{false, true, true})
	shapes := points.NewArray()
	for annotation, test := range map[string]struct {
		typ  iceberg.Type
		keys arrow.Array
	}{
		"Variant":   {iceberg.VariantType{}, variants.NewArray()},
		"Geometry":  {iceberg.GeometryType{}, shapes},
		"Geography": {iceberg.GeographyType{}, shapes},
	} {
		t.Run(annotation, func(t *testing.T) {
			l := newLake(t, false)
			l.createWith(eventSchema(test.typ), *iceberg.UnpartitionedSpec, "format-version", "3")
			l.commit(l.changeOf(0, 3, l.putWithKey(test.keys)))
			rest, reader := l.replayed(2)
			// A shredded variant has bounds that name no field, by which Spark knows that it is shredded.
			key, _ := l.table.Schema.FindFieldByName("key")
			_, bounded := rest.LowerBoundValues()[key.ID]
			expect(t, "the key has bounds", bounded, annotation == "Variant")
			stored := reader.MetaData().Schema.Root().Field(2).LogicalType().String()
			if !strings.HasPrefix(stored, annotation) {
				t.Errorf("the column is stored as %s", stored)
			}
			keys := readColumn(l, reader, 2)
			expect(t, "keys", []string{keys.ValueStr(0), keys.ValueStr(1)},
				[]string{test.keys.ValueStr(0), test.keys.ValueStr(1)})
		})
	}
}

func readColumn(l *lake, reader *file.Reader, index int) arrow.Array {
	rows := get(get(pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{},
		memory.DefaultAllocator)).ReadTable(l.Context()))
	values := rows.Column(index).Data().Chunk(0)
	if extension, ok := values.(array.ExtensionArray); ok && extension.Storage().DataType().ID() == arrow.BINARY {
		return extension.Storage()
	}
	return values
}
