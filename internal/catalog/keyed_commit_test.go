package catalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/deletes"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/store"
)

func (k *keyedLake) manifests() []iceberg.ManifestFile {
	return get(k.theirs().CurrentSnapshot().Manifests(get(k.theirs().FS(k.Context()))))
}

// expectListing requires that the listing has the files that the other engine plans to read, with the same position
// deletes.
func (k *keyedLake) expectListing() {
	k.Helper()
	got, want := map[string]string{}, map[string]string{}
	for _, file := range k.files() {
		var paths []string
		for _, applied := range file.Deletes {
			paths = append(paths, applied.Path)
		}
		slices.Sort(paths)
		got[file.Path] = fmt.Sprint(file.Rows, paths)
	}
	for _, task := range get(k.theirs().Scan().PlanFiles(k.Context())) {
		task.EqualityDeleteFiles = nil
		want[task.File.FilePath()] = fmt.Sprint(task.File.Count(), deletes.Paths(task))
	}
	expect(k, "the listing", got, want)
}

// expectTotals compares the summary's totals with the manifests. It returns the number of delete files.
func (k *keyedLake) expectTotals() int64 {
	k.Helper()
	want := map[string]int64{}
	for _, manifest := range k.manifests() {
		for entry, err := range manifest.Entries(get(k.theirs().FS(k.Context())), true) {
			file := get(entry, err).DataFile()
			files, rows := "total-data-files", "total-records"
			if file.ContentType() != iceberg.EntryContentData {
				files, rows = "total-delete-files", "total-position-deletes"
			}
			size := file.ContentSizeInBytes()
			if size == nil {
				size = new(file.FileSizeBytes())
			}
			want[files], want[rows] = want[files]+1, want[rows]+file.Count()
			want["total-files-size"] += *size
		}
	}
	for key, value := range k.theirs().CurrentSnapshot().Summary.Properties {
		if strings.HasPrefix(key, "total-") {
			expect(k, key, value, fmt.Sprint(want[key]))
		}
	}
	return want["total-delete-files"]
}

func TestRandomUpdatesLeaveOneRowForEachKey(t *testing.T) {
	for _, partitioned := range []bool{false, true} {
		onEachKeyedTable(t, partitioned, func(k *keyedLake, _ string) {
			k.set(table.ManifestMinMergeCountKey, "3")
			random := rand.New(rand.NewPCG(1, 2))
			for range 14 {
				var ids []int64
				for range 1 + random.IntN(10) {
					ids = append(ids, (1+random.Int64N(30))*[]int64{1, 1, 1, -1}[random.IntN(4)])
				}
				k.update(ids...)
				k.expectMirror()
				withDeletes := 0
				for _, file := range k.files() {
					withDeletes += min(1, len(file.Deletes))
				}
				expect(k, "delete files", k.expectTotals(), int64(withDeletes))
				if count := len(k.manifests()); count > 8 {
					k.Errorf("the snapshot has %d manifests", count)
				}
			}
			k.expectListing()
			expect(k, "violations", k.violations(), nil)
		})
	}
}

func TestASummaryCountsDeletes(t *testing.T) {
	onEachKeyedTable(t, false, func(k *keyedLake, version string) {
		kind := map[string]string{"2": "position-delete-files", "3": "dvs"}[version]
		expectSummary := func(want ...string) {
			k.Helper()
			summary := k.theirs().CurrentSnapshot().Summary
			got := []string{string(summary.Operation)}
			for _, key := range slices.Sorted(maps.Keys(summary.Properties)) {
				if !strings.HasSuffix(key, "-size") && slices.Contains([]string{"add", "del", "rem"}, key[:3]) {
					got = append(got, strings.Replace(key, kind, "KIND", 1)+"="+summary.Properties[key])
				}
			}
			expect(k, "summary", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
		}
		k.update(1, 2, 3, 4)
		expectSummary("append", "added-data-files=1", "added-records=4")
		k.update(1)
		expectSummary("overwrite", "added-data-files=1", "added-records=1",
			"added-delete-files=1", "added-KIND=1", "added-position-deletes=1")
		k.update(-2, -3)
		expectSummary("delete", "added-delete-files=1", "added-KIND=1", "added-position-deletes=3",
			"removed-delete-files=1", "removed-KIND=1", "removed-position-deletes=1")
		// The new file has no row left, and is never added.
		k.update(-4, 5, -5)
		expectSummary("delete", "deleted-data-files=1", "deleted-records=4",
			"removed-delete-files=1", "removed-KIND=1", "removed-position-deletes=3")
		k.expectMirror()
	})
}

func TestDeleteManifestsAreMerged(t *testing.T) {
	onEachKeyedTable(t, false, func(k *keyedLake, _ string) {
		k.set(table.ManifestMinMergeCountKey, "3")
		for id := int64(1); id <= 8; id++ {
			k.update(id, id+100, id)
			if id%2 == 0 {
				k.deleteByEquality(id + 100)
				delete(k.rows, id+100)
			}
		}
		k.update(200)
		if count := len(k.manifests()); count > 6 {
			k.Errorf("the snapshot has %d manifests", count)
		}
		k.expectMirror()
		k.expectListing()
		for _, file := range k.files() {
			expect(k, "an equality delete may apply", file.HasEqualityDeletes, file.Path != k.rows[200].path)
		}
	})
}

// deleteInOneFile has the other engine delete some keys' rows by one position delete file.
func (k *keyedLake) deleteInOneFile(ids ...int64) control.File {
	var rows []row
	for _, id := range ids {
		rows = append(rows, row{"file_path": k.rows[id].path, "pos": k.rows[id].position})
		delete(k.rows, id)
	}
	return k.deletePositions(rows)
}

// deletePositions has the other engine commit a position delete file with those rows.
func (l *lake) deletePositions(rows []row) control.File {
	batch := batchOf(iceberg.PositionalDeleteSchema, rows)
	var content bytes.Buffer
	writer := get(pqarrow.NewFileWriter(batch.Schema(), &content, nil, pqarrow.DefaultWriterProps()))
	must(errors.Join(writer.Write(batch), writer.Close()))
	path := l.putAt(l.table.DataLocation+"/theirs-"+uuid.NewString()+".parquet", content.Bytes())
	file := get(iceberg.NewDataFileBuilder(l.table.Spec, iceberg.EntryContentPosDeletes, path, iceberg.ParquetFile,
		nil, nil, nil, int64(len(rows)), int64(content.Len()))).Build()
	l.byOther(func(tx *table.Transaction) error { return tx.NewRowDelta(nil).AddDeletes(file).Commit(l.Context()) })
	return control.File{
		Path: path, Content: control.ContentPositionDeletes, Rows: file.Count(), Bytes: file.FileSizeBytes(),
	}
}

func TestADeleteFileForSeveralDataFilesStaysUntilItIsUnused(t *testing.T) {
	k := newLake(t, false).createKeyed(false)
	expectUnused := func(want ...control.File) {
		t.Helper()
		meta := k.theirs().Metadata()
		listed := get(k.listings.List(t.Context(), k.table.StoreOf, meta, meta.CurrentSnapshot().SnapshotID))
		expect(t, "unused", listed.Unused(), want)
		k.expectMirror()
		k.expectListing()
	}
	k.update(1, 2, 3)
	k.update(4, 5, 6)
	theirs := k.deleteInOneFile(1, 4)
	k.update(2)
	expectUnused()
	k.update(3)
	expectUnused()

	// The vector supersedes their file, and later data files are beyond its sequence number.
	k.updateByOther(table.NewUpgradeFormatVersionUpdate(3))
	k.table = get(k.Tables().Describe(t.Context(), tableName))
	k.update(5)
	expectUnused(theirs)
	expect(t, "violations", k.violations(), nil)
}

func TestACommitReadsOnlyNewManifests(t *testing.T) {
	k := newLake(t, false).createKeyed(false)
	for id := int64(1); id <= 12; id++ {
		k.update(id, id+100, id+200)
	}
	k.update(1)
	opened := &manifestCounter{Store: k.table.Store}
	k.reopen(func(string) (store.Store, error) { return opened, nil })
	k.update(2)
	opened.count.Store(0)
	k.update(102)
	// The last commit's two manifests are listed, and its delete manifest is read again to be rewritten.
	expect(t, "manifests read", opened.count.Load(), 3)
}

type manifestCounter struct {
	store.Store
	count atomic.Int64
}

func (c *manifestCounter) Open(ctx context.Context, location string) (store.Reader, error) {
	if strings.HasSuffix(location, ".avro") && !strings.Contains(location, "-snap-") {
		c.count.Add(1)
	}
	return c.Store.Open(ctx, location)
}

func TestRowsKeepTheirIDsBesideDeletes(t *testing.T) {
	k := newLake(t, false).createKeyed(false, "format-version", "3", table.ManifestMinMergeCountKey, "2")
	first := map[string]int64{}
	for _, ids := range [][]int64{{1, 2}, {3, 4, 5}, {6, 3}, {1, 2, 7}, {-6, -3}, {4, 8}} {
		k.update(ids...)
		for _, file := range k.files() {
			if was, seen := first[file.Path]; seen {
				expect(t, "a file's first row id", *file.Lineage.FirstRowID, was)
			}
			first[file.Path] = *file.Lineage.FirstRowID
		}
	}
	_, batches, err := k.theirs().Scan(table.WithSelectedFields("id", iceberg.RowIDColumnName)).
		ToArrowRecords(t.Context())
	expect(t, "distinct row ids", len(slices.Compact(column(get(batches, err), iceberg.RowIDColumnName))), len(k.rows))
}

func TestAnotherEnginesDeletesAreTakenIn(t *testing.T) {
	onEachKeyedTable(t, false, func(k *keyedLake, _ string) {
		k.update(1, 2, 3, 4)
		k.update(5, 6, 7, 8)
		k.set(table.WriteDeleteModeKey, table.WriteModeMergeOnRead)
		k.byOther(func(tx *table.Transaction) error {
			return tx.Delete(k.Context(), iceberg.IsIn(iceberg.Reference("id"), int64(1), 5), nil)
		})
		delete(k.rows, 1)
		delete(k.rows, 5)
		k.expectListing()
		k.update(2)
		k.update(6, 7, 8)
		k.expectMirror()
		k.expectListing()
		expect(k, "violations", k.violations(), nil)
	})
}

func TestAnUpgradeReplacesPositionDeletesByVectors(t *testing.T) {
	onEachCatalog(t, func(l *lake) {
		k := l.createKeyed(true, "format-version", "2")
		k.update(1, 2, 3, 4, 5, 6)
		k.update(1, 2)
		head, stale := k.head(), k.updateOf(3)
		k.updateByOther(table.NewUpgradeFormatVersionUpdate(3))
		expectError(k, k.swap(head, stale), "format version has changed from 2 to 3")
		expectError(k, k.swap(k.head(), stale), "format version 3 takes no new delete file in the format PARQUET")
		k.expectMirror()

		k.table = get(k.Tables().Describe(k.Context(), tableName))
		k.update(3)
		k.expectMirror()
		k.expectListing()
		expect(k, "delete files", k.expectTotals(), 2)
	})
}

func TestAHeadSaysWhatAResolutionBuildsOn(t *testing.T) {
	k := newLake(t, false).createKeyed(false, "format-version", "3")
	expectHead := func(snapshotID int64, hasRows bool) {
		t.Helper()
		head := k.head()
		expect(t, "head", []any{head.SnapshotID, head.HasRows, head.FormatVersion}, []any{snapshotID, hasRows, 3})
	}
	expectHead(0, false)
	expectHead(k.update(1), true)
	k.writeTo("audit")
	k.update(-1)
	expectHead(k.headOf("audit"), false)
}

func TestABadResolutionIsNotTheReportsFault(t *testing.T) {
	onEachKeyedTable(t, true, func(k *keyedLake, _ string) {
		k.update(1, 3, 5, 7, 2)
		k.update(-1, -3)
		good := k.updateOf(5, 9, 9)
		reported, old := good.Steps[0].Append.Files.Files[0], k.files()[1]
		removed := func(path string) control.File { return control.File{Path: path, Content: control.ContentRemoved} }
		type files = []control.File
		// f[0] deletes from the old file, and f[1] from the reported one.
		cases := map[string]func(f files) files{
			"are deleted already":      func(f files) files { f[0].Rows = 1; return f },
			"4 of its 4 rows":          func(f files) files { f[0].Rows = 4; return f },
			"3 of its 3 rows":          func(f files) files { f[1].Rows = 3; return f },
			"deletes no row":           func(f files) files { f[1].Rows = 0; return f },
			"refers to no data file":   func(f files) files { f[0].ReferencedDataFile = ""; return f },
			"nor reported":             func(f files) files { f[0].ReferencedDataFile += "x"; return f },
			"neither in the table":     func(f files) files { return append(f, removed(old.Path+"x")) },
			"deletes of \"" + old.Path: func(f files) files { f[0].Partition = [][]byte{{0, 0, 0, 0}}; return f },
			"another table partition":  func(f files) files { f[1].Partition = [][]byte{nil}; return f },
			"partition spec 9":         func(f files) files { f[0].SpecID = 9; return f },
			"not a plain path":         func(f files) files { f[0].Path = "/elsewhere/a.parquet"; return f },
			"is named twice":           func(f files) files { return append(f, f[0]) },
			old.Path + "\" twice":      func(f files) files { return append(f, removed(old.Path)) },
			"cannot hold":              func(f files) files { f[0].ContentBytes = f[0].Bytes + 1; return f },
			"is in the table already":  func(f files) files { return append(f, old.File) },
			"as its own":               func(f files) files { return append(f, reported) },
			"only data files belong":   func(f files) files { f[0].Content = control.ContentKeys; return f },
			"takes no new delete file": func(f files) files { return files{otherFormat(f[0])} },
			"cut-off for orphans":      func(f files) files { f[0].Path = k.agedPath(); return f },
		}
		cutOff := k.upkeepOf(ledger.Step{Expire: true})
		cutOff.State.CutoffMs = 1000
		k.commit(cutOff)
		head := k.head()
		for want, damage := range cases {
			bad, answer := good, *good.Steps[1].Resolution
			answer.Files = k.tableFiles(damage(slices.Clone(answer.Files.Files))...)
			bad.Steps = []ledger.Step{good.Steps[0], {Resolution: &answer}}
			err := k.swap(head, bad)
			expectError(k, err, want)
			if errors.Is(err, ledger.ErrRefused) || errors.Is(err, ledger.ErrUnreadable) {
				k.Errorf("%v is final", err)
			}
		}
		k.expectMirror()
		must(k.swap(head, good))
		k.rows = k.staged
		k.expectMirror()
	})
}

func (k *keyedLake) agedPath() string {
	return k.table.DataLocation + "/" + k.owner().New(999) + ".parquet"
}

// otherFormat describes a position delete file as a vector, or the reverse.
func otherFormat(file control.File) control.File {
	file.ContentOffset, file.ContentBytes = 0, 1-min(1, file.ContentBytes)
	return file
}

func TestKeyFilesAreNeverAdded(t *testing.T) {
	k := newLake(t, false).createKeyed(false)
	change := k.updateOf(1, 2)
	keys := control.File{Path: k.put([]byte("keys")), Content: control.ContentKeys, Rows: 7, Bytes: 4}
	reported := &change.Steps[0].Append.Files
	reported.Files, reported.FileCount, reported.Bytes = append(reported.Files, keys), 2, reported.Bytes+keys.Bytes

	unresolved := change
	unresolved.Steps = change.Steps[:1]
	expectError(t, k.swap(k.head(), unresolved), "no resolution")
	unresolved.State.Key = nil
	for _, content := range []string{control.ContentPositionDeletes, control.ContentKeys} {
		reported.Files[1].Content = content
		if err := k.swap(k.head(), unresolved); !errors.Is(err, ledger.ErrBadFiles) {
			t.Errorf("a report with %s and no resolution gives %v", content, err)
		}
	}
	unkeyed := change
	unkeyed.State.Key = nil
	expectError(t, k.swap(k.head(), unkeyed), "a keyed table's change")

	completed := k.write([]row{event(3, "t", 0, 2)})
	change.Steps[1].Resolution.Files = k.tableFiles(completed)
	k.commit(change)
	expect(t, "files", k.livePaths(), slices.Sorted(slices.Values([]string{reported.Files[0].Path, completed.Path})))
}

func TestATableThatCannotHaveTheKeyStops(t *testing.T) {
	for want, create := range map[string]func(*lake){
		"format-version to 2": func(l *lake) { l.createKeyed(false, "format-version", "1") },
		"key is (id), but its identifier fields are ()": func(l *lake) {
			l.createWith(eventSchema(types.Int32), *iceberg.UnpartitionedSpec)
		},
	} {
		k := &keyedLake{lake: newLake(t, false), rows: map[int64]placedRow{}}
		create(k.lake)
		err := k.swap(k.head(), k.updateOf(1))
		expectError(t, err, want)
		if !errors.Is(err, ledger.ErrUnreadable) {
			t.Errorf("%v does not stop the table", err)
		}
	}
}

func TestAReplayRemovesNoRowOfAKeyedTable(t *testing.T) {
	k := newLake(t, false).createKeyed(false)
	k.update(1, 2, 3)
	k.update(2, -3, 4)
	replay := replayFrom(1)
	replay.State.Key = idKey
	k.commit(replay)
	k.expectMirror()
	expect(t, "ledger", k.head().State.Topics["t"].Ledger, control.Offsets{0: 1})
	expect(t, "violations", k.violations(), nil)
}

func TestADraftRefusesTwoVectorsForOneFile(t *testing.T) {
	k := newLake(t, false).createKeyed(false, "format-version", "3")
	k.update(1, 2, 3)
	var draft snapshot.Draft
	for offset := range int64(2) {
		vector := get(iceberg.NewDataFileBuilder(k.table.Spec, iceberg.EntryContentPosDeletes, "a.puffin",
			iceberg.PuffinFile, nil, nil, nil, 1, 100))
		draft.Deletes = append(draft.Deletes,
			vector.ReferencedDataFile(k.rows[1].path).ContentOffset(offset).ContentSizeInBytes(1).Build())
	}
	base := snapshot.Base{Stores: k.table.StoreOf, Meta: k.theirs().Metadata(), Owner: k.owner()}
	_, err := snapshot.Write(t.Context(), base, draft, nil)
	expectError(t, err, "two delete files")
}
