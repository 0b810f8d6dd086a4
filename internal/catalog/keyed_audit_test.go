package catalog

import (
	"strconv"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// editSummary replaces the current snapshot by one with other counts, as a faulty release might have written it.
func (l *lake) editSummary(counts map[string]int) {
	edited := *l.theirs().CurrentSnapshot()
	edited.SnapshotID, edited.SequenceNumber = edited.SnapshotID/2, edited.SequenceNumber+1
	for key, count := range counts {
		edited.Summary.Properties[key] = strconv.Itoa(count)
	}
	l.updateByOther(table.NewAddSnapshotUpdate(&edited),
		table.NewSetSnapshotRefUpdate(table.MainBranch, edited.SnapshotID, table.BranchRef, -1, -1, -1))
}

func TestAnAuditShowsTheKeyAndWhatRecordsDid(t *testing.T) {
	k := newLake(t, false).createKeyed(false)
	k.update(1, 2, 3)
	k.update(1, 2, -3, 4)
	audit := get(k.Audit(t.Context(), tableName, AuditOptions{}))
	expect(t, "key", audit.Key, &Key{Columns: []string{"id"}, DeletesTable: "db.events_deletes"})
	expect(t, "counts", audit.Snapshots[1].Commit.Keyed, &control.KeyCounts{Inserted: 1, Updated: 2, Deleted: 1})
}

func TestEachCheckOfAKeyedTableCanFail(t *testing.T) {
	withKey := func(k *keyedLake, key *control.Key) {
		change := k.upkeepOf(ledger.Step{Expire: true})
		change.State.Key = key
		k.commit(change)
	}
	ordered := &control.Key{Fields: idKey.Fields, Order: "key", Deletes: idKey.Deletes}
	// Each history starts with one file of four rows, whose first row is deleted.
	for name, test := range map[string]struct {
		then func(k *keyedLake)
		want []ViolationKind
	}{
		"a delete file lacks an earlier position": {func(k *keyedLake) {
			change, file := k.updateOf(-2), k.files()[0]
			file.Deletes = nil
			change.Steps[1].Resolution.Files = k.writeDeletes([]dest.DataFile{file},
				map[string]*roaring64.Bitmap{file.Path: roaring64.BitmapOf(1)})
			k.commit(change)
		}, []ViolationKind{WrongDeletes}},
		"the earlier delete file stays": {func(k *keyedLake) {
			k.update(-2)
			k.editSummary(map[string]int{"removed-delete-files": 0, "removed-position-deletes": 0})
		}, []ViolationKind{WrongDeletes}},
		"an update leaves the old row": {func(k *keyedLake) {
			change := k.updateOf(2)
			change.Steps[1].Resolution.Files = k.tableFiles()
			k.commit(change)
		}, []ViolationKind{WrongDeletes}},
		"upkeep loses a row": {func(k *keyedLake) {
			withKey(k, idKey)
			k.editSummary(map[string]int{"deleted-records": 1})
		}, []ViolationKind{WrongDeletes}},
		"a repeated key loses all its rows": {func(k *keyedLake) {
			change := k.updateOf(-2, -3)
			change.Steps[1].Resolution.Counts.Deleted = 1
			k.commit(change)
		}, nil},
		"the order changes": {func(k *keyedLake) { withKey(k, ordered) }, []ViolationKind{KeyChanged}},
		"the key goes":      {func(k *keyedLake) { withKey(k, nil) }, []ViolationKind{KeyChanged}},
		"an empty table changes its key": {func(k *keyedLake) {
			k.update(-2, -3, -4)
			withKey(k, ordered)
		}, nil},
		"another engine drops the identifier fields": {func(k *keyedLake) {
			k.updateByOther(table.NewAddSchemaUpdate(iceberg.NewSchema(1, k.table.Schema.Fields()...)),
				table.NewSetCurrentSchemaUpdate(-1))
		}, []ViolationKind{KeyChanged}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := newLake(t, false).createKeyed(false)
			k.update(1, 2, 3, 4, -1)
			test.then(k)
			expect(t, "violations", k.violations(), test.want)
		})
	}
}

// compactByOther has the other engine rewrite every file, which drops the deleted rows.
func (k *keyedLake) compactByOther() {
	tasks := get(k.theirs().Scan().PlanFiles(k.Context()))
	k.byOther(func(tx *table.Transaction) error {
		_, err := tx.RewriteDataFiles(k.Context(), []table.CompactionTaskGroup{{Tasks: tasks}},
			table.RewriteDataFilesOptions{})
		return err
	})
}

func TestOurDeletesAreNotAnotherEngines(t *testing.T) {
	onEachKeyedTable(t, false, func(k *keyedLake, _ string) {
		k.update(1, 2, 3, 4, 5)
		k.update(1, -2)
		k.update(1, 3)
		k.expectErasures()
		k.compactByOther()
		k.expectMirror()
		k.expectErasures()

		// With its snapshot expired, only the table's totals show what the compaction did.
		k.appendByOther(100)
		k.expireAllButHead()
		k.expectErasures("unread 0 below 9")
	})
}

func TestAnotherEnginesDeleteFromAKeyedTableCounts(t *testing.T) {
	onEachKeyedTable(t, false, func(k *keyedLake, version string) {
		k.update(1, 2, 3, 4, 5, 6)
		k.update(1, -2)
		k.deleteByOther(version, 4)
		k.withoutReading([]control.File{{Path: k.rows[4].path}}, func() { k.expectErasures("unread 1 below 8") })
		k.expectErasures("deleted 1 of [3,4)")
		delete(k.rows, 4)
		k.update(5)
		k.rewriteWithout(6)
		k.expectErasures("deleted 1 of [3,4)", "deleted 1 of [5,6)")

		replay := replayFrom(5)
		replay.State.Key = idKey
		expectError(k, k.swap(k.head(), replay), "--restore-deleted")
	})
}
