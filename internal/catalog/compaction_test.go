package catalog

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// planAll asks for every small file to be merged.
func (l *lake) planAll() []control.RewriteTask {
	return get(l.Maintainer().Plan(l.Context(), tableName, ledger.PlanRequest{Tasks: 10, Before: l.maintainer.Now()}))
}

// idsOf reads the inputs of a group, with no deletes applied.
func (l *lake) idsOf(group control.RewriteGroup) []int64 {
	var tasks []table.FileScanTask
	for _, task := range get(l.theirs().Scan().PlanFiles(l.Context())) {
		if slices.ContainsFunc(group.Inputs, func(input control.RewriteInput) bool {
			return input.Path == task.File.FilePath()
		}) {
			tasks = append(tasks, table.FileScanTask{File: task.File, Length: task.File.FileSizeBytes()})
		}
	}
	_, batches, err := l.theirs().Scan().ReadTasks(l.Context(), tasks)
	return column(get(batches, err), "id")
}

// rewriteOf does a worker's part, for rows whose ids are their offsets.
func (l *lake) rewriteOf(task control.RewriteTask) *ledger.Rewrite {
	var files []control.File
	for _, group := range task.Groups {
		var rows []row
		for _, id := range l.idsOf(group) {
			rows = append(rows, event(id, "t", 0, id))
		}
		files = append(files, l.write(rows, group.Partition...))
	}
	return &ledger.Rewrite{Task: task, Files: l.tableFiles(files...)}
}

func (l *lake) tryRewrite(rewrite *ledger.Rewrite) error {
	return l.swap(l.head(), l.upkeepOf(ledger.Step{Rewrite: rewrite}))
}

func (l *lake) compact() {
	for _, task := range l.planAll() {
		must(l.tryRewrite(l.rewriteOf(task)))
	}
}

func (l *lake) deleteByKey(id int64) {
	l.byOther(func(tx *table.Transaction) error {
		key := batchOf(get(l.table.Schema.Select(true, "id")), []row{{"id": id}})
		deletes := get(tx.WriteEqualityDeletes(l.Context(), []int{1},
			func(yield func(arrow.RecordBatch, error) bool) { yield(key, nil) }))
		return tx.NewRowDelta(nil).AddDeletes(deletes...).Commit(l.Context())
	})
}

func TestARewriteKeepsTheRowsAndTheState(t *testing.T) {
	onEachFormat(t, func(l *lake, version string) {
		l.keep(100)
		l.create("format-version", version)
		l.fill(0, 11)
		request := ledger.PlanRequest{Tasks: 5}
		expect(l, "tasks before a tier is full", get(l.Maintainer().Plan(l.Context(), tableName, request)), nil)
		l.fill(11, 12)
		tasks := get(l.Maintainer().Plan(l.Context(), tableName, request))
		for _, input := range tasks[0].Groups[0].Inputs {
			var want *control.Lineage
			if id := l.idsOf(control.RewriteGroup{Inputs: []control.RewriteInput{input}})[0]; version == "3" {
				want = &control.Lineage{FirstRowID: &id, Sequence: id + 1}
			}
			expect(l, "lineage", input.Lineage, want)
		}
		rewrite := l.rewriteOf(tasks[0])
		last := l.appendOf(12, 13)
		last.State.ValidThroughMs = 1_700_000_000_000
		l.commit(last)
		request.Busy = tasks
		expect(l, "tasks beside a busy one", get(l.Maintainer().Plan(l.Context(), tableName, request)), nil)

		stale := l.head()
		must(l.tryRewrite(rewrite))
		summary := l.theirs().CurrentSnapshot().Summary
		expect(l, "summary", []string{
			string(summary.Operation), summary.Properties["total-records"], summary.Properties["total-data-files"],
			summary.Properties["kafka.connect.valid-through-ts"],
		}, []string{"replace", "13", "2", "2023-11-14T22:13:20Z"})
		expect(l, "state", l.head().State, last.State)
		history := get(l.Audit(l.Context(), tableName, AuditOptions{})).Snapshots
		expect(l, "upkeep in the audit", history[len(history)-1].Commit.Upkeep, "compaction")

		expect(l, "a repeat on the old head fails",
			l.swap(stale, l.upkeepOf(ledger.Step{Rewrite: rewrite})) != nil, true)
		expect(l, "a repeat is refused", errors.Is(l.tryRewrite(rewrite), ledger.ErrBadFiles), true)
		l.fill(13, 14)
		l.expectIDs(span(0, 14))
		expect(l, "manifests", len(get(l.theirs().CurrentSnapshot().Manifests(iceio.LocalFS{}))), 3)
		expect(l, "audit", l.violations(), nil)

		l.commit(moveOf(control.Replay, "t", 1, control.Offsets{0: 5}))
		l.expectIDs(span(0, 5))
	})
}

func TestARewriteThatCouldChangeARowIsRefused(t *testing.T) {
	output := func(change func(*lake, *control.File)) func(*lake, *ledger.Rewrite) {
		return func(l *lake, r *ledger.Rewrite) {
			change(l, &r.Files.Files[0])
			r.Files = l.tableFiles(r.Files.Files...)
		}
	}
	for name, spoil := range map[string]func(*lake, *ledger.Rewrite){
		"an equality delete": func(l *lake, _ *ledger.Rewrite) { l.deleteByKey(1) },
		"a file is replaced": func(l *lake, _ *ledger.Rewrite) { l.deleteByOther("1", 1) },
		"a replay": func(l *lake, _ *ledger.Rewrite) {
			l.commit(moveOf(control.Replay, "t", 1, control.Offsets{0: 2}))
		},
		"row lineage": func(l *lake, _ *ledger.Rewrite) {
			l.updateByOther(table.NewUpgradeFormatVersionUpdate(3))
		},
		"another table": func(_ *lake, r *ledger.Rewrite) { r.Task.UUID = testRound },
		"a row too few": output(func(l *lake, f *control.File) { *f = l.write(events(0, 3)) }),
		"no such file": output(func(_ *lake, f *control.File) {
			must(os.Remove(strings.TrimPrefix(f.Path, "file://")))
		}),
		"a short file": output(func(_ *lake, f *control.File) { f.Bytes++ }),
		"outside the table": output(func(l *lake, f *control.File) {
			f.Path = l.putAt(l.TempDir()+"/a.parquet", get(os.ReadFile(strings.TrimPrefix(f.Path, "file://"))))
		}),
		"a live file as output": output(func(l *lake, f *control.File) {
			*f = l.write(events(4, 8))
			l.commit(l.changeOf(4, 8, *f))
		}),
		"an input named twice": func(l *lake, r *ledger.Rewrite) {
			r.Task.Groups[0].Inputs = append(r.Task.Groups[0].Inputs, r.Task.Groups[0].Inputs[0])
			r.Files = l.tableFiles(l.write(append(events(0, 4), events(0, 2)...)))
		},
		"an old schema": func(l *lake, r *ledger.Rewrite) {
			l.addColumn("added")
			r.Task.SnapshotID = l.commit(l.changeOf(4, 4))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t, false)
			l.keep(100)
			l.create()
			l.commit(l.appendOf(0, 2))
			l.commit(l.appendOf(2, 4))
			rewrite := l.rewriteOf(l.planAll()[0])
			spoil(l, rewrite)
			before := l.theirs().MetadataLocation()
			if err := l.tryRewrite(rewrite); !errors.Is(err, ledger.ErrBadFiles) {
				t.Errorf("the rewrite gave %v", err)
			}
			expect(t, "metadata", l.theirs().MetadataLocation(), before)
		})
	}
}

func TestADeleteDuringTheCommitOfARewriteWins(t *testing.T) {
	onEachCatalog(t, func(l *lake) {
		l.keep(100)
		l.create()
		l.fill(0, 3)
		head, change := l.head(), l.upkeepOf(ledger.Step{Rewrite: l.rewriteOf(l.planAll()[0])})
		l.deleteByKey(1)
		expect(l, "the commit fails", l.swap(head, change) != nil, true)
		l.expectIDs([]int64{0, 2})
	})
}

func TestOnlyOurFilesThatNoEqualityDeleteReachesAreMerged(t *testing.T) {
	l := newLake(t, false)
	l.keep(100)
	l.create()
	l.fill(0, 3)
	l.deleteByKey(4)
	l.fill(3, 6)
	l.appendByOther(100)
	tasks := l.planAll()
	expect(t, "planned rows", l.idsOf(tasks[0].Groups[0]), span(3, 6))
	// A column that is added meanwhile is in no input.
	rewrite := l.rewriteOf(tasks[0])
	l.addColumn("added")
	must(l.tryRewrite(rewrite))
	l.expectIDs(span(0, 6), []int64{100})
	l.deleteByKey(5)
	l.expectIDs(span(0, 5), []int64{100})
}

func TestNewFilesAreMergedHoweverManyOldOnesCannotBe(t *testing.T) {
	l := newLake(t, false)
	l.keep(100)
	l.create()
	l.maintainer.MaxIndexedFiles = 8
	l.fill(0, 9)
	request := ledger.PlanRequest{Tasks: 10, Avoid: l.livePaths()}
	l.fill(9, 16)
	request.Before = time.Now()
	tasks := get(l.Maintainer().Plan(l.Context(), tableName, request))
	expect(t, "tasks", len(tasks), 1)
	rewrite := l.rewriteOf(tasks[0])
	l.fill(16, 18)
	must(l.tryRewrite(rewrite))
	l.expectIDs(span(0, 18))
}

func TestRowIDsThatComeWithAnUpgradeAreNotLost(t *testing.T) {
	l := newLake(t, false)
	l.keep(100)
	l.create()
	l.fill(0, 2)
	l.updateByOther(table.NewUpgradeFormatVersionUpdate(3))
	rewrite := l.rewriteOf(l.planAll()[0])
	l.fill(2, 3)
	expect(t, "a plan from before the ids is refused", errors.Is(l.tryRewrite(rewrite), ledger.ErrBadFiles), true)
	for _, input := range l.planAll()[0].Groups[0].Inputs {
		expect(t, "the input has ids", input.Lineage.FirstRowID != nil, true)
	}
	l.deleteByOther("3", 2)
	l.commit(l.appendOf(3, 5))
	l.deleteByOther("3", 3)
	must(l.tryRewrite(l.rewriteAll(0)))
	l.expectIDs([]int64{0, 1, 4})
}

func TestTheTablesTargetSizeSaysWhatIsSmall(t *testing.T) {
	l := newLake(t, false)
	l.keep(100)
	l.create()
	l.fill(0, 3)
	expect(t, "tasks", len(l.planAll()), 1)
	l.set(table.WriteTargetFileSizeBytesKey, "1000")
	expect(t, "tasks", l.planAll(), nil)
}

func TestEachTablePartitionIsMergedByItself(t *testing.T) {
	identity := iceberg.IdentityTransform{}
	for name, test := range map[string]struct {
		typ       iceberg.Type
		transform iceberg.Transform
		keys      []string
	}{
		"text":      {types.String, identity, []string{"null", ""}},
		"boolean":   {types.Bool, identity, []string{"true", "false"}},
		"decimal":   {iceberg.DecimalTypeOf(9, 2), identity, []string{"-1.28", "0.00"}},
		"uuid":      {types.UUID, identity, []string{"f79c3e09-677c-4bbd-a479-3f349cb785e7"}},
		"timestamp": {types.TimestampTz, identity, []string{"1969-12-31T23:59:59Z"}},
		"day": {
			types.TimestampTz, iceberg.DayTransform{}, []string{"1969-12-31T23:59:59Z", "2026-01-02T03:04:05Z"},
		},
		"time":   {types.Time, identity, []string{"23:59:59"}},
		"double": {types.Float64, identity, []string{"-1.5"}},
		"bucket": {types.String, iceberg.BucketTransform{NumBuckets: 16}, []string{"a"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t, false)
			l.keep(100)
			l.createWith(eventSchema(test.typ), specOf(3, "part", test.transform))
			files := []control.File{l.keyed(0, nil, nil), l.keyed(1, nil, nil)}
			for _, key := range test.keys {
				literal := get(iceberg.StringLiteral(key).To(test.typ))
				files = append(files, l.keyed(int64(len(files)), key, literal),
					l.keyed(int64(len(files)+1), key, literal))
			}
			l.commit(l.changeOf(0, 10, files...))
			l.later(2 * time.Hour)
			task := get(l.Maintainer().Plan(l.Context(), tableName, ledger.PlanRequest{Tasks: 1}))[0]
			expect(t, "groups", len(task.Groups), len(test.keys)+1)
			for _, group := range task.Groups {
				ids := l.idsOf(group)
				expect(t, "rows", ids, span(ids[0]/2*2, ids[0]/2*2+2))
				want := files[ids[0]].Partition[0]
				if !slices.Equal(group.Partition[0], want) || (group.Partition[0] == nil) != (want == nil) {
					t.Errorf("the partition is %#v, not %#v", group.Partition[0], want)
				}
			}

			rewrite := l.rewriteOf(task)
			mixed := *rewrite
			mixed.Files.Files = slices.Clone(rewrite.Files.Files)
			mixed.Files.Files[0].Partition = mixed.Files.Files[1].Partition
			expect(t, "rows that change partition are refused",
				errors.Is(l.tryRewrite(&mixed), ledger.ErrBadFiles), true)
			must(l.tryRewrite(rewrite))
			l.expectIDs(span(0, int64(len(files))))
		})
	}
}

func TestAPromotedPartitionColumnIsStillOnePartition(t *testing.T) {
	l := newLake(t, false)
	l.keep(100)
	l.createWith(eventSchema(types.Int32), specOf(3, "key", iceberg.IdentityTransform{}))
	l.commit(l.changeOf(0, 1, l.keyed(0, -5, iceberg.Int32Literal(-5))))
	l.planAll()
	l.byOther(func(tx *table.Transaction) error {
		long := iceberg.Optional[iceberg.Type]{Valid: true, Val: types.Int64}
		return tx.UpdateSchema(true, false).UpdateColumn([]string{"key"}, table.ColumnUpdate{FieldType: long}).Commit()
	})
	l.table = get(l.Tables().Describe(l.Context(), tableName))
	l.commit(l.changeOf(1, 2, l.keyed(1, -5, iceberg.Int64Literal(-5))))
	l.compact()
	expect(t, "files", len(l.livePaths()), 1)
}
