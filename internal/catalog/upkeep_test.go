package catalog

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/rs/zerolog"

	"github.com/icefence/icefence/internal/catalog/backend"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/spec"
)

const day = 24 * time.Hour

// keep turns upkeep on, with the default ages and no grace period.
func (l *lake) keep(snapshots int) *spec.Upkeep {
	l.cfg.Pipelines = []spec.Pipeline{{Table: tableName, Upkeep: spec.Upkeep{
		Enabled: spec.UpkeepAuto, Compact: true, SnapshotAge: 5 * day, SnapshotCount: snapshots, OrphanAge: 3 * day,
	}}}
	return &l.cfg.Pipelines[0].Upkeep
}

// later moves the clock of upkeep, and of new data files, to that far from now.
func (l *lake) later(by time.Duration) {
	l.maintainer.Now = func() time.Time { return time.Now().Add(by) }
}

// fill commits one row at a time, and returns the snapshots.
func (l *lake) fill(from, to int64) (ids []int64) {
	for offset := from; offset < to; offset++ {
		ids = append(ids, l.commit(l.appendOf(offset, offset+1)))
	}
	return ids
}

func (l *lake) upkeepOf(step ledger.Step) ledger.Change {
	return ledger.Change{Round: testRound, Coordinator: "host-1", State: l.head().State, Steps: []ledger.Step{step}}
}

func (l *lake) expireAll() int64 {
	defer l.settle()
	return l.commit(l.upkeepOf(ledger.Step{Expire: true}))
}

// settle deletes what is due.
func (l *lake) settle() { get(l.Maintainer().Sweep(l.Context(), tableName)) }

func (l *lake) set(properties ...string) {
	l.updateByOther(table.NewSetPropertiesUpdate(pairs(properties)))
}

func (l *lake) tag(name string, id int64) {
	l.updateByOther(table.NewSetSnapshotRefUpdate(name, id, table.TagRef, 0, 0, 0))
}

func (l *lake) snapshots() (ids []int64) {
	for _, snapshot := range l.theirs().Metadata().Snapshots() {
		ids = append(ids, snapshot.SnapshotID)
	}
	return ids
}

func exists(location string) bool {
	_, err := os.Stat(strings.TrimPrefix(location, "file://"))
	return err == nil
}

// stored lists the table's folder, less its metadata JSON.
func (l *lake) stored() (names []string) {
	must(filepath.WalkDir(strings.TrimPrefix(l.theirs().Location(), "file://"),
		func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !strings.HasSuffix(entry.Name(), ".metadata.json") {
				names = append(names, entry.Name())
			}
			return err
		}))
	slices.Sort(names)
	return names
}

// reached is every file that the other engine needs to read some snapshot.
func (l *lake) reached() []string {
	names := map[string]bool{}
	for _, snapshot := range l.theirs().Metadata().Snapshots() {
		names[filepath.Base(snapshot.ManifestList)] = true
		for _, manifest := range get(snapshot.Manifests(iceio.LocalFS{})) {
			if name := filepath.Base(manifest.FilePath()); !names[name] {
				names[name] = true
				for entry, err := range manifest.Entries(iceio.LocalFS{}, true) {
					names[filepath.Base(get(entry, err).DataFile().FilePath())] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func (l *lake) expectNoFileLostOrLeft() {
	l.Helper()
	expect(l, "files in the table's folder", l.stored(), l.reached())
}

type logRecorder struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *logRecorder) Write(line []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(line)
}

func (b *logRecorder) count(part string) int {
	b.Lock()
	defer b.Unlock()
	return strings.Count(b.text.String(), part)
}

// recordLog reopens the catalog for a test that expects warnings.
func (l *lake) recordLog(stores fileio.Stores) *logRecorder {
	recorder := &logRecorder{}
	opened := get(open(l.Context(), l.cfg, backend.Options{Stores: stores, Log: zerolog.New(recorder)}))
	l.Cleanup(func() { opened.Close() })
	l.Catalog = opened
	return recorder
}

func TestTheHeadSaysWhatUpkeepIsAllowed(t *testing.T) {
	all := ledger.Upkeep{Enabled: true, Compact: true, OrphanAge: 3 * day, PurgeInterval: 5 * time.Second}
	for name, test := range map[string]struct {
		enabled string
		change  table.Update
		want    ledger.Upkeep
	}{
		"our table":    {spec.UpkeepAuto, nil, all},
		"switched off": {spec.UpkeepOff, nil, ledger.Upkeep{}},
		"another's table": {
			spec.UpkeepAuto, table.NewRemovePropertiesUpdate([]string{"icefence.created-by"}), ledger.Upkeep{},
		},
		"another's, if told": {spec.UpkeepOn, table.NewRemovePropertiesUpdate([]string{"icefence.created-by"}), all},
		"no collection": {
			spec.UpkeepOn, table.NewSetPropertiesUpdate(iceberg.Properties{"gc.enabled": "no"}),
			ledger.Upkeep{Enabled: true, Compact: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t, false)
			l.keep(10).Enabled = test.enabled
			l.create()
			if test.change != nil {
				l.updateByOther(test.change)
			}
			expect(t, "upkeep", l.head().Upkeep, test.want)
			stats := get(l.UpkeepStats(l.Context(), tableName, false))
			expect(t, "a reason is given", len(stats.Limits) > 0, test.want != all)
		})
	}
}

func TestAStatsForetellsARunAndChangesNothing(t *testing.T) {
	l := newLake(t, false)
	l.create()
	l.fill(0, 6)
	l.write(events(6, 7))
	l.keep(3)
	l.later(4 * day)
	files, location := l.stored(), l.theirs().MetadataLocation()
	stats := get(l.UpkeepStats(l.Context(), tableName, true))
	expect(t, "files", l.stored(), files)
	expect(t, "metadata", l.theirs().MetadataLocation(), location)
	expect(t, "snapshots, files, merged, written, expired, released and swept",
		[]int{
			stats.Snapshots, stats.Files, stats.WouldMerge, stats.WouldWrite, stats.WouldExpire,
			stats.WouldRelease, stats.WouldSweep,
		},
		[]int{6, 6, 6, 1, 4, 4, 1})
	expect(t, "bytes", stats.WouldMergeBytes, stats.Bytes)

	l.cutOff(day)
	expect(t, "swept", l.sweep(), 1)
	expect(t, "snapshots", len(l.snapshots()), 3)
	l.expectNoFileLostOrLeft()
}

func TestGrowthWithoutUpkeepIsWarnedOfOnce(t *testing.T) {
	l := newLake(t, false)
	log := l.recordLog(nil)
	l.create()
	l.commit(l.appendOf(0, 1))
	head := l.theirs().CurrentSnapshot()
	head.Summary.Properties = iceberg.Properties{"total-data-files": "6000", "total-files-size": "6000000"}
	var updates []table.Update
	for i := range int64(2001) {
		next := *head
		next.SnapshotID, next.SequenceNumber, next.ParentSnapshotID = i+1, head.SequenceNumber+1, &head.SnapshotID
		head, updates = &next, append(updates, table.NewAddSnapshotUpdate(&next))
	}
	updates = append(updates, table.NewSetSnapshotRefUpdate(table.MainBranch, head.SnapshotID,
		table.BranchRef, 0, 0, 0))
	grown := get(table.UpdateTableMetadata(l.theirs().Metadata(), updates, ""))

	l.maintainer.WarnOfGrowth(tableName, l.theirs().Metadata(), 0, 1)
	expect(t, "warnings of a small table", log.count("\n"), 0)
	l.maintainer.WarnOfGrowth(tableName, grown, 0, 101)
	l.maintainer.WarnOfGrowth(tableName, grown, 0, 201)
	expect(t, "warnings", []int{log.count("many snapshots"), log.count("many small files"),
		log.count("upkeep.enabled")}, []int{1, 1, 2})
}
