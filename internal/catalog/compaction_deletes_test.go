package catalog

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/posdelete"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/tablefmt"
)

var carrySeeds = flag.Uint64("carry.seeds", 2, "how many schedules of updates and compactions to try on each version")

// offsetsByPosition returns the offsets of each live data file's rows, deleted or not. A row with no origin has 0.
func (l *lake) offsetsByPosition() map[string][]int64 {
	offsets, theirs := map[string][]int64{}, l.theirs()
	for _, task := range get(theirs.Scan().PlanFiles(l.Context())) {
		path, whole := task.File.FilePath(), table.FileScanTask{File: task.File, Length: task.File.FileSizeBytes()}
		_, batches, err := theirs.Scan().ReadTasks(l.Context(), []table.FileScanTask{whole})
		for batch, err := range get(batches, err) {
			positions := get(tablefmt.ReadPositions(get(batch, err)))
			for i := range int(batch.NumRows()) {
				at, _ := positions.At(i)
				offsets[path] = append(offsets[path], at.Offset)
			}
		}
	}
	return offsets
}

// reindex finds the rows again after a compaction.
func (k *keyedLake) reindex() {
	for path, offsets := range k.offsetsByPosition() {
		for id, placed := range k.rows {
			if position := slices.Index(offsets, placed.offset); position >= 0 {
				k.rows[id] = placedRow{path, int64(position), placed.offset}
			}
		}
	}
}

func newKeyedLake(t *testing.T, version string) *keyedLake {
	k := newLake(t, false).createKeyed(false, "format-version", version)
	k.keep(100)
	return k
}

// rewriteAll has the real rewriter carry out the one task that a request gives.
func (l *lake) rewriteAll(fileRows int64) *ledger.Rewrite {
	task := l.planAll()[0]
	task.FileRows = fileRows
	return &get(l.filter([]control.RewriteTask{task}))[0]
}

// rowIDs returns the id of each row of a table of format version 3.
func (l *lake) rowIDs() map[int64]int64 {
	ids := map[int64]int64{}
	if l.table.FormatVersion < 3 {
		return ids
	}
	scan := l.theirs().Scan(table.WithSelectedFields("id", iceberg.RowIDColumnName))
	_, batches, err := scan.ToArrowRecords(l.Context())
	for batch, err := range get(batches, err) {
		for i, id := range get(batch, err).Column(0).(*array.Int64).Int64Values() {
			ids[id] = batch.Column(1).(*array.Int64).Value(i)
		}
	}
	return ids
}

// deleteEntries returns the live entries of the head's delete manifests.
func (l *lake) deleteEntries() (files []iceberg.DataFile) {
	for _, manifest := range get(l.theirs().CurrentSnapshot().Manifests(iceio.LocalFS{})) {
		for entry, err := range manifest.Entries(iceio.LocalFS{}, true) {
			if file := get(entry, err).DataFile(); file.ContentType() != iceberg.EntryContentData {
				files = append(files, file)
			}
		}
	}
	return files
}

// deleteSpread commits one position delete file for rows of several data files, as Spark does.
func (l *lake) deleteSpread(dead ...int64) {
	var rows []row
	ids := l.offsetsByPosition()
	for _, path := range slices.Sorted(maps.Keys(ids)) {
		for position, id := range ids[path] {
			if slices.Contains(dead, id) {
				rows = append(rows, row{"file_path": path, "pos": position})
			}
		}
	}
	l.deletePositions(rows)
}

func (l *lake) expectRefused(rewrite *ledger.Rewrite, why string) {
	l.Helper()
	before := l.theirs().MetadataLocation()
	err := l.tryRewrite(rewrite)
	expect(l, "the rewrite is given up", errors.Is(err, ledger.ErrBadFiles), true)
	expect(l, "an input is gone", errors.Is(err, ledger.ErrInputGone), why == "no longer live")
	expectError(l, err, why)
	expect(l, "metadata", l.theirs().MetadataLocation(), before)
}

// updateAtRandom deletes or updates some of 40 keys.
func (k *keyedLake) updateAtRandom(random *rand.Rand, records int) {
	ids := make([]int64, records)
	for i := range ids {
		ids[i] = 1 + random.Int64N(40)
		if random.IntN(5) == 0 {
			ids[i] = -ids[i]
		}
	}
	k.update(ids...)
}

// listedInAFile describes the outputs as a worker does that has too many for an event.
func (l *lake) listedInAFile(files []control.File) control.TableFiles {
	set := fileset.New(&l.table, fileset.Options{Group: testGroup})
	defer set.Close()
	for _, file := range files {
		must(set.Add(l.Context(), file, 0))
	}
	must(set.FinishList(l.Context()))
	return set.Summary
}

func TestCompactionBesideUpdatesChangesNoRow(t *testing.T) {
	for seed := range *carrySeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			onEachKeyedTable(t, seed%2 == 0, func(k *keyedLake, _ string) {
				k.keep(100)
				random := rand.New(rand.NewPCG(seed, 7))
				for round := range 3 {
					k.updateAtRandom(random, 30)
					k.updateAtRandom(random, 20)
					// With 1, an output ends with each input.
					rewrite := k.rewriteAll(random.Int64N(2))
					if round == 1 {
						rewrite.Files = k.listedInAFile(rewrite.Files.Files)
					}
					for range 1 + random.IntN(2) {
						k.updateAtRandom(random, 1+random.IntN(15))
					}
					k.commitUnlessAnInputIsGone(rewrite)
					k.expectMirror()
					k.expectRefused(rewrite, "no longer live")
					k.reindex()
				}
				must(k.tryRewrite(k.rewriteAll(0)))
				k.expectMirror()
				expect(k, "delete files", len(k.deleteEntries()), 0)
				expect(k, "stored rows", len(slices.Concat(slices.Collect(maps.Values(k.offsetsByPosition()))...)),
					len(k.rows))
				expect(k, "audit", k.violations(), nil)
			})
		})
	}
}

func (k *keyedLake) commitUnlessAnInputIsGone(rewrite *ledger.Rewrite) {
	ids, live := k.rowIDs(), k.livePaths()
	for _, group := range rewrite.Task.Groups {
		for _, input := range group.Inputs {
			if !slices.Contains(live, input.Path) {
				return
			}
		}
	}
	must(k.tryRewrite(rewrite))
	expect(k, "operation", k.theirs().CurrentSnapshot().Summary.Operation, table.OpReplace)
	expect(k, "row ids", k.rowIDs(), ids)
	k.expectListing()
	k.expectTotals()
}

// A test that switches a guard off is not parallel, since the guard is off in the whole process.
func TestARowThatIsDeletedDuringARewriteStaysDeleted(t *testing.T) {
	idsAfter := func(version string) []int64 {
		k := newKeyedLake(t, version)
		k.update(1, 2, 3, 4, -1)
		rewrite := k.rewriteAll(0)
		k.update(-3)
		must(k.tryRewrite(rewrite))
		return k.ids()
	}
	expect(t, "rows on version 2", idsAfter("2"), []int64{2, 4})
	expect(t, "rows on version 3", idsAfter("3"), []int64{2, 4})
	guard.Carry.SwitchOff(t)
	expect(t, "rows without the guard", idsAfter("2"), []int64{2, 3, 4})
}

func TestARewriteIsGivenUpIfItsInputsDeletesHaveShrunk(t *testing.T) {
	scene := func(version string) (*keyedLake, *ledger.Rewrite) {
		k := newKeyedLake(t, version)
		earlier := k.update(0, 1, 2, 3, 4, 5, -1)
		k.update(-2)
		rewrite := k.rewriteAll(0)
		// Another engine undoes the last delete. A rollback would stop the table, so it restores the old manifests.
		theirs := k.theirs()
		undone, head := *theirs.SnapshotByID(earlier), theirs.CurrentSnapshot()
		undone.SnapshotID, undone.ParentSnapshotID, undone.SequenceNumber = 7, &head.SnapshotID, head.SequenceNumber+1
		undone.TimestampMs, undone.Summary = head.TimestampMs, &table.Summary{Operation: table.OpOverwrite}
		if version == "3" {
			undone.FirstRowID, undone.AddedRows = new(theirs.Metadata().NextRowID()), new(int64(0))
		}
		k.updateByOther(table.NewAddSnapshotUpdate(&undone),
			table.NewSetSnapshotRefUpdate(table.MainBranch, 7, table.BranchRef, 0, 0, 0))
		return k, rewrite
	}
	for _, version := range []string{"2", "3"} {
		k, rewrite := scene(version)
		k.expectRefused(rewrite, "no longer deleted")
		k.expectIDs([]int64{0, 2, 3, 4, 5})
	}

	guard.CarryShrunk.SwitchOff(t)
	k, rewrite := scene("2")
	must(k.tryRewrite(rewrite))
	expect(t, "rows without the guard", k.ids(), []int64{0, 3, 4, 5})
}

func TestARewriteOfFilesWithDeletesIsGivenUp(t *testing.T) {
	for why, spoil := range map[string]func(*keyedLake, *ledger.Rewrite){
		"no longer live":     func(k *keyedLake, _ *ledger.Rewrite) { k.update(2, 3) },
		"an equality delete": func(k *keyedLake, _ *ledger.Rewrite) { k.deleteByKey(2) },
		"no longer has snapshot": func(k *keyedLake, r *ledger.Rewrite) {
			k.update(-2)
			k.expire(r.Task.SnapshotID)
		},
		"no such file": func(k *keyedLake, _ *ledger.Rewrite) {
			planned := k.deleteEntries()[0].FilePath()
			k.update(-2)
			must(os.Remove(strings.TrimPrefix(planned, "file://")))
		},
		"left out 2 rows": func(_ *keyedLake, r *ledger.Rewrite) { r.Removed++ },
		// A worker that ignores deletes copies every row.
		"had 5 live rows, and its outputs have 6": func(k *keyedLake, r *ledger.Rewrite) { *r = *k.rewriteOf(r.Task) },
		"rows that no input had": func(k *keyedLake, r *ledger.Rewrite) {
			r.Files = k.tableFiles(append(r.Files.Files, k.write(events(1, 2)))...)
		},
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			k := newKeyedLake(t, "3")
			k.update(1, 2, 3)
			k.update(4, 5, 6, -1)
			rewrite := k.rewriteAll(0)
			expect(t, "required features", rewrite.Task.Requires(), []string{control.FeatureKeyed})
			spoil(k, rewrite)
			k.expectRefused(rewrite, why)
		})
	}
}

func TestAnOutputWithNoRowLeftIsNotAdded(t *testing.T) {
	l := newLake(t, false)
	l.keep(100)
	l.create()
	l.commit(l.appendOf(0, 2))
	l.commit(l.appendOf(2, 4))
	rewrite := l.rewriteAll(1)
	l.deleteSpread(0, 1, 2)
	must(l.tryRewrite(rewrite))
	expect(t, "files", l.livePaths(), []string{rewrite.Files.Files[1].Path})
	expect(t, "delete files", len(l.deleteEntries()), 1)
	l.expectIDs([]int64{3})

	// Nor does an input with no live row give one.
	l.deleteSpread(3)
	rewrite = l.rewriteAll(0)
	must(l.tryRewrite(rewrite))
	expect(t, "outputs, files and delete files",
		[]int{rewrite.Files.FileCount, len(l.livePaths()), len(l.deleteEntries())}, []int{0, 0, 0})
}

func TestAnotherEnginesDeleteFileLeavesWithTheLastRowThatItDeletes(t *testing.T) {
	l := newLake(t, false)
	l.keep(100)
	l.create(table.WriteTargetFileSizeBytesKey, "1000") // No file is small.
	for from := int64(0); from < 30; from += 10 {
		l.commit(l.appendOf(from, from+10))
	}
	l.deleteSpread(0, 1, 10)
	l.later(time.Minute)
	tasks := get(l.Maintainer().Plan(l.Context(), tableName, ledger.PlanRequest{Tasks: 5}))
	expect(t, "tasks", len(tasks), 1)
	expect(t, "the file that is a fifth deleted", l.idsOf(tasks[0].Groups[0]), span(0, 10))
	must(l.tryRewrite(&get(l.filter(tasks))[0]))
	expect(t, "delete files", len(l.deleteEntries()), 1)
	l.expectIDs(span(2, 10), span(11, 30))

	stats := get(l.UpkeepStats(l.Context(), tableName, true))
	expect(t, "delete files, and the forecast of inputs, outputs and dropped rows",
		[]int{stats.DeleteFiles, stats.WouldMerge, stats.WouldWrite, int(stats.WouldDrop)}, []int{1, 1, 1, 1})
	// By its manifest entry, the delete file may still apply to the third file.
	must(l.tryRewrite(l.rewriteAll(0)))
	expect(t, "delete files", len(l.deleteEntries()), 0)
	expect(t, "tasks", l.planAll(), nil)
	l.expectIDs(span(2, 10), span(11, 30))
	expect(t, "audit", l.violations(), nil)
}

func TestADeleteFileThatIsNotParquetKeepsOnlyItsOwnFilesFromCompaction(t *testing.T) {
	for _, ofOneFile := range []bool{false, true} {
		l := newLake(t, false)
		l.keep(100)
		l.recordLog(nil) // The record of other engines' deletes cannot read the file either, and warns.
		l.create()
		l.commit(l.appendOf(0, 2))
		held := l.livePaths()[0]
		path := l.putAt(l.table.DataLocation+"/theirs.orc", []byte("ORC"))
		builder := get(iceberg.NewDataFileBuilder(l.table.Spec, iceberg.EntryContentPosDeletes, path, iceberg.OrcFile,
			nil, nil, nil, 1, 3))
		if bounds := map[int][]byte{posdelete.FilePathFieldID: []byte(held)}; ofOneFile {
			builder.LowerBoundValues(bounds).UpperBoundValues(bounds)
		}
		l.byOther(func(tx *table.Transaction) error {
			return tx.NewRowDelta(nil).AddDeletes(builder.Build()).Commit(l.Context())
		})
		l.fill(2, 4)
		must(l.tryRewrite(l.rewriteAll(0)))
		live := l.livePaths()
		expect(t, "data files and delete files", []int{len(live), len(l.deleteEntries())}, []int{2, 1})
		expect(t, "the file with deletes is live", slices.Contains(live, held), true)
	}
}

func TestAnEqualityDeleteLeavesOnceItAppliesToNothing(t *testing.T) {
	l := newLake(t, false)
	l.keep(100)
	l.create()
	l.deleteByKey(1)
	l.commit(l.appendOf(0, 2))
	l.deleteByKey(0)
	l.fill(2, 4)
	l.compact()
	expect(t, "delete files", len(l.deleteEntries()), 1)
	l.expectIDs(span(1, 4))
}

func TestAKeyedTableTakesAnyFileAndAnOldSpec(t *testing.T) {
	onEachKeyedTable(t, false, func(k *keyedLake, _ string) {
		k.keep(100)
		k.update(1, 2, 3, 4)
		k.appendByOther(100)
		k.byOther(func(tx *table.Transaction) error {
			return tx.UpdateSpec(true).AddField("id", iceberg.BucketTransform{NumBuckets: 4}, "bucket").Commit()
		})
		k.update(-4)
		rewrite := k.rewriteAll(0)
		k.update(-2)
		must(k.tryRewrite(rewrite))
		expect(k, "files", len(k.livePaths()), 1)
		k.expectIDs([]int64{1, 3, 100})
	})
}

func TestReplacedDeletesGoWithTheirSnapshotsAndUnusedFilesAsOrphans(t *testing.T) {
	onEachKeyedTable(t, false, func(k *keyedLake, _ string) {
		k.keep(100)
		k.update(1, 2, 3, 4)
		k.update(5, 6)
		// On version 3, the second file's vector keeps alive the Puffin file that it shares with a replaced one.
		k.update(-4, -5)
		shared := k.deleteEntries()
		k.update(-1)
		replaced := slices.DeleteFunc(k.deleteEntries(), func(file iceberg.DataFile) bool { return file.Count() == 1 })
		k.update(-2)
		abandoned := []string{
			k.stray(k.owner(), 0, ".puffin"), k.stray(k.owner(), 0, ".parquet"), k.rewriteAll(0).Files.Files[0].Path,
		}

		k.keep(1).GracePeriod = time.Hour
		k.expireAll()
		expect(k, "a replaced delete file in its grace period exists", exists(replaced[0].FilePath()), true)
		k.later(2 * time.Hour)
		k.settle()
		expect(k, "it exists after that", exists(replaced[0].FilePath()), false)
		expect(k, "the live deletes of the first commit exist",
			slices.ContainsFunc(shared, func(file iceberg.DataFile) bool { return exists(file.FilePath()) }), true)
		k.expectMirror()

		k.keep(1)
		k.later(4 * day)
		k.cutOff(time.Minute)
		expect(k, "orphans", k.sweep(), len(abandoned))
		k.expectNoFileLostOrLeft()
		k.expectMirror()
	})
}
