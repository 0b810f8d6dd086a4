package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/admin/upkeep"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/spec"
)

// upkeep runs the command, and returns what it says of db.t.
func (g *testGroup) upkeep(args ...string) upkeep.Result {
	g.Helper()
	var report struct{ Tables []upkeep.Result }
	g.must(json.Unmarshal([]byte(g.cli(0, append([]string{"upkeep", "--json"}, args...)...)), &report))
	return report.Tables[0]
}

// loadThrice leaves three files in db.t, and three in its dead letters.
func (g *testGroup) loadThrice() {
	sink := g.start("run", "--interval", "1h")
	for from := 0; from < 9; from += 3 {
		g.produce(0, append(numbered(from, from+3), "bad")...)
		g.cli(0, "commit", "--wait")
	}
	sink.stop()
}

func (g *testGroup) loaded() *table.Table {
	loaded, err := g.otherEngine().LoadTable(g.Context(), table.Identifier{"db", "t"})
	g.must(err)
	return loaded
}

func (g *testGroup) liveFiles() int {
	tasks, err := g.loaded().Scan().PlanFiles(g.Context())
	g.must(err)
	return len(tasks)
}

func TestUpkeepStandsInForAStoppedGroup(t *testing.T) {
	g := newTestGroup(t, 1)
	g.wantText(g.cli(1, "upkeep"), "there is no catalog")
	g.loadThrice()
	before := g.loaded()
	orphan := filepath.Join(strings.TrimPrefix(before.Location(), "file://"), "data",
		filename.OwnerOf("g", before.Metadata().TableUUID().String()).
			New(time.Now().AddDate(0, 0, -4).UnixMilli())+".parquet")
	g.must(os.WriteFile(orphan, nil, 0o600))
	files := g.liveFiles()

	// A dry run needs no broker, no group and no pipeline.
	var stdout, stderr lockedBuffer
	status := execute(t.Context(), []string{"upkeep", "--dry-run", "--dir", g.dir, "--table", "db.t"}, nil, nil,
		&stdout, &stderr)
	if status != 0 {
		t.Fatalf("the dry run exited with %d: %s", status, &stderr)
	}
	g.wantText(stdout.String(), "Table db.t\n", "Table db.t_dead_letters\n", "files into 1",
		"1 orphan\n", "nothing has changed")
	if _, err := os.Stat(orphan); err != nil || g.loaded().MetadataLocation() != before.MetadataLocation() {
		t.Fatalf("the dry run changed the table, or took the orphan: %v", err)
	}

	g.settings = "table: db.t\n"
	done := g.upkeep("--upkeep-snapshot-count", "2")
	if _, err := os.Stat(orphan); !errors.Is(err, fs.ErrNotExist) || done.Orphans != 1 ||
		done.Merged != files || done.Written != 1 ||
		done.After.Files != 1 || g.liveFiles() != 1 || len(g.loaded().Metadata().Snapshots()) != 2 {
		t.Fatalf("it says %+v and %+v; there are %d files of %d, and the orphan gives %v",
			done, done.After, g.liveFiles(), files, err)
	}
	g.wantNumbers("db.t", span(0, 9))

	g.settings = "topic: in\ntable: db.t\n"
	g.produce(0, numbered(9, 11)...)
	g.cli(0, "run", "--once")
	g.wantNumbers("db.t", span(0, 11))
	g.cli(0, "verify")
}

func TestAGroupThatHasGoneIdleDeletesExpiredFilesAfterTheirGracePeriod(t *testing.T) {
	g := newTestGroup(t, 1)
	g.loadThrice()
	running := g.loaded()
	replaced, err := running.Scan().PlanFiles(g.Context())
	g.must(err)
	g.wantText(g.cli(0, "upkeep", "--upkeep-snapshot-count", "1", "--upkeep-orphan-age", "1s"),
		"Keeps", "upkeep.grace-period")
	g.cli(0, "upkeep", "--upkeep-snapshot-count", "1", "--upkeep-orphan-age", "1s")
	rows, err := running.Scan().ToArrowTable(g.Context())
	g.must(err)
	if rows.NumRows() != 9 || g.loaded().SnapshotByID(running.CurrentSnapshot().SnapshotID) != nil {
		t.Fatalf("a query read %d rows, or its snapshot has not expired", rows.NumRows())
	}

	before := g.loaded().MetadataLocation()
	sink := g.start("run", "--upkeep-grace-period", "3s", "--log-level", "debug")
	for n := 1; slices.ContainsFunc(replaced, func(task table.FileScanTask) bool {
		_, err := os.Stat(strings.TrimPrefix(task.File.FilePath(), "file://"))
		return err == nil
	}); n++ {
		sink.awaitLog("deleted the files of expired snapshots", n)
	}
	if g.loaded().MetadataLocation() != before {
		t.Error("the table was not idle")
	}
	g.wantNumbers("db.t", span(0, 9))
}

func TestUpkeepAsksARunningGroupAndNeverFencesIt(t *testing.T) {
	g := newTestGroup(t, 1)
	g.loadThrice()
	sink := g.start("run", "--interval", "200ms")
	sink.awaitLog("became the leader", 1)
	g.wantText(g.cli(0, "upkeep"), "Table db.t\n", "files into 1", "1 data file of")
	g.wantNumbers("db.t", span(0, 9))
	if log := sink.log.String(); g.liveFiles() != 1 || !strings.Contains(log, "compacted a table") ||
		strings.Count(log, "became the leader") != 1 {
		t.Fatalf("there are %d files", g.liveFiles())
	}
	sink.stop()

	g.start("run", "--upkeep-enabled", "false").awaitLog("became the leader", 1)
	g.wantText(g.cli(1, "upkeep", "--table", "db.t"), "table db.t: upkeep is off", "`upkeep.enabled` to true")
	g.wantText(g.cli(1, "upkeep", "--group", "another"), "group another has committed to none of the tables")
	g.settings = ""
	g.wantText(g.cli(2, "upkeep"), "give --table")
}

func TestUpkeepNamesADamagedFileAndDoesTheRest(t *testing.T) {
	g := newTestGroup(t, 1)
	g.loadThrice()
	tasks, err := g.loaded().Scan().PlanFiles(g.Context())
	g.must(err)
	damaged := tasks[0].File.FilePath()
	g.must(os.Truncate(strings.TrimPrefix(damaged, "file://"), 10))
	g.wantText(g.cli(1, "upkeep", "--upkeep-snapshot-count", "2"), "a file was left as it is", filename.Base(damaged))
	if files, snapshots := g.liveFiles(), len(g.loaded().Metadata().Snapshots()); files != 2 || snapshots != 2 {
		t.Fatalf("there are %d files and %d snapshots", files, snapshots)
	}
}

func TestUpkeepLeavesATableThatWasHandedBack(t *testing.T) {
	g := newTestGroup(t, 1)
	g.loadThrice()
	lake, err := catalog.OpenExisting(t.Context(),
		&config.Config{Deployment: spec.Deployment{Group: "g"}, Dir: g.dir}, zerolog.Nop())
	g.must(err)
	head, err := lake.Head(t.Context(), "db.t")
	g.must(err)
	state := head.State.Clone()
	in := state.Topics["in"]
	move := &control.Move{
		ID: "back", Kind: control.Skip, Topic: "in", TopicID: in.TopicID, Generation: in.Generation + 1,
		From: in.Frontier, To: in.Frontier,
		Tables: map[string]string{"db.t": head.UUID}, Handover: &control.Handover{Connector: "connect-in", Back: true},
	}
	in.Apply(move, in.ClusterID)
	state.Topics["in"] = in
	g.must(lake.Destination(&config.Config{}).Swap(t.Context(), "db.t", head,
		ledger.Change{State: state, Steps: []ledger.Step{{Move: move}}}))
	g.must(lake.Close())
	before := g.loaded().MetadataLocation()

	g.settings = "table: db.t\n"
	g.wantText(g.cli(1, "upkeep"), "is left to the connector")
	if g.loaded().MetadataLocation() != before {
		t.Fatal("it committed to the connector's table")
	}
}

func TestShortRunsFreeTheFilesOfExpiredSnapshots(t *testing.T) {
	g := newTestGroup(t, 1)
	for n := range 10 {
		g.load(n, n+1, "--upkeep-snapshot-count", "2", "--upkeep-grace-period", "1ms")
	}
	lists, err := filepath.Glob(filepath.Join(g.dir, "warehouse", "db", "t", "metadata", "*snap-*.avro"))
	// Two are kept, and each of the last runs leaves one for a later run to free.
	if err != nil || len(lists) < 2 || len(lists) > 5 {
		t.Fatalf("%d manifest lists are left: %v", len(lists), err)
	}
}

func TestAKeyedTableLosesItsDeletedRowsByItselfAndOnRequest(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings = "topic: in\ntable: db.t\nkey: [n]\nindex-dir: " + t.TempDir() + "\n"
	storedRows := func() string { return g.loaded().CurrentSnapshot().Summary.Properties["total-records"] }
	sink := g.start("run", "--interval", "1h")
	g.produce(0, slices.Concat(numbered(0, 20), numbered(0, 15))...)
	g.cli(0, "commit", "--wait")
	sink.awaitLog("compacted a table", 1)
	// The resolver finds these keys in the compaction's output.
	g.produce(0, numbered(3, 5)...)
	g.cli(0, "commit", "--wait")
	sink.stop()
	g.wantNumbers("db.t", span(0, 20))
	if rows := storedRows(); rows != "22" {
		t.Fatalf("the files hold %s rows", rows)
	}

	g.wantText(g.cli(0, "upkeep", "--dry-run"), "1 delete file", "2 files into 1", "2 deleted rows")
	if done := g.upkeep(); done.After.Files != 1 || done.After.DeleteFiles != 0 || storedRows() != "20" {
		t.Fatalf("it says %+v, and the files hold %s rows", done.After, storedRows())
	}
	g.wantNumbers("db.t", span(0, 20))
}
