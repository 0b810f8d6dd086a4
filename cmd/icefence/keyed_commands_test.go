package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/status"
)

func newKeyedByID(t *testing.T, partitions int32) *testGroup {
	g := newTestGroup(t, partitions)
	g.settings += "key: [id]\n"
	return g
}

// put sets a key's n at a time. A negative n is a tombstone.
func (g *testGroup) put(partition int32, at time.Time, id, n int) {
	g.Helper()
	record := &kgo.Record{Topic: "in", Partition: partition, Timestamp: at, Key: fmt.Append(nil, id)}
	if n >= 0 {
		record.Value = fmt.Appendf(nil, `{"id":%d,"n":%d}`, id, n)
	}
	g.send(record)
}

// wantLatest demands that the table holds exactly one row for each of these ids, with this n.
func (g *testGroup) wantLatest(want map[int]int) {
	g.Helper()
	var shown struct {
		Tables []struct{ Rows []struct{ ID, N int } }
	}
	g.must(json.Unmarshal([]byte(g.cli(0, "show", "--table", "db.t", "--json", "--limit", "10000")), &shown))
	got, rows := map[int]int{}, shown.Tables[0].Rows
	for _, row := range rows {
		got[row.ID] = row.N
	}
	if diff := cmp.Diff(want, got); diff != "" || len(rows) != len(want) {
		g.Fatalf("%d rows (-want +got):\n%s", len(rows), diff)
	}
	g.cli(0, "audit")
}

func TestADeleteKeepsAnOlderRowOfAnotherPartitionOut(t *testing.T) {
	g, now := newKeyedByID(t, 2), time.Now()
	g.put(0, now, 1, 10)
	g.put(1, now, 2, -1)
	g.cli(0, "run", "--once")
	g.put(0, now.Add(-time.Second), 2, 20)
	g.put(1, now.Add(-time.Second), 1, 11)
	g.cli(0, "run", "--once")
	g.wantLatest(map[int]int{1: 10})
	g.wantText(g.cli(0, "show"), "db.t: 1 row", "keyed by id")
}

func TestStatusCountsAKeyedTablesChanges(t *testing.T) {
	g, now := newKeyedByID(t, 1), time.Now()
	for _, change := range [][2]int{{1, 10}, {2, 20}, {3, 30}, {1, 11}, {1, 12}, {2, -1}} {
		g.put(0, now, change[0], change[1])
	}
	g.start("run", "--interval", "200ms")
	g.awaitCommitted(map[int32]int64{0: 6})
	var group status.Group
	g.must(json.Unmarshal([]byte(g.cli(0, "status", "--json")), &group))
	keyed := group.Tables[0].Keyed
	if keyed == nil || keyed.Inserted != 3 || keyed.Updated != 2 || keyed.Deleted != 1 ||
		keyed.Resolver != group.Workers[0].Name || group.Tables[1].Keyed != nil {
		t.Fatalf("the tables are %+v, and the first has %+v", group.Tables, keyed)
	}
	g.wantText(g.cli(0, "status"), "KEYED TABLE")
}

func TestAFirstDeleteDoesNotAskForAReplay(t *testing.T) {
	g, now := newKeyedByID(t, 1), time.Now()
	g.put(0, now, 1, 10)
	g.cli(0, "run", "--once")
	g.put(0, now, 1, -1)
	running := g.start("run", "--interval", "200ms")
	g.awaitCommitted(map[int32]int64{0: 2})
	if log := running.log.String(); strings.Contains(log, "begins in the middle") {
		t.Fatal(log)
	}
}

func TestAReplayOfAKeyedTableRemovesNoRow(t *testing.T) {
	g, now := newKeyedByID(t, 1), time.Now()
	g.configureTopic("cleanup.policy=compact")
	for _, change := range [][2]int{{1, 10}, {2, 20}, {1, 11}, {2, -1}, {3, 30}} {
		g.put(0, now, change[0], change[1])
	}
	g.cli(0, "run", "--once")
	plan := g.cli(0, "offsets", "replay", "--table", "db.t", "--from", "earliest", "--yes")
	g.wantText(plan, "removed from db.t_deletes, and", "applied again to db.t,")
	g.wantLatest(map[int]int{1: 11, 3: 30})
	g.cli(0, "run", "--once")
	g.wantLatest(map[int]int{1: 11, 3: 30})
	if deletes := g.rows("db.t_deletes"); len(deletes) != 1 {
		t.Fatalf("the deletes table has %d rows", len(deletes))
	}
}

func TestAKeyedTableStopsIfItsKeyIsTakenAway(t *testing.T) {
	g, now := newKeyedByID(t, 1), time.Now()
	g.put(0, now, 1, 10)
	g.put(0, now, 2, 20)
	g.cli(0, "run", "--once")
	g.put(0, now, 2, -1) // Without the key, a worker would drop this tombstone and report no file.
	keyed := g.settings
	g.settings = strings.ReplaceAll(keyed, "key: [id]\n", "")
	g.wantText(g.cli(1, "run", "--once"), "db.t", "`key`")
	g.settings = keyed
	g.cli(0, "run", "--once")
	g.wantLatest(map[int]int{1: 10})
}

func TestATopicKeyedBySomethingElseStopsUntilTombstonesAreSkipped(t *testing.T) {
	g := newKeyedByID(t, 1)
	g.send(&kgo.Record{Topic: "in", Key: []byte("2"), Value: []byte(`{"id":1,"n":2}`)},
		&kgo.Record{Topic: "in", Key: []byte("5"), Value: []byte(`{"id":2,"n":5}`)},
		&kgo.Record{Topic: "in", Key: []byte("2")})
	g.wantText(g.cli(1, "run", "--once"), "offset 0", "wrong_key", "tombstones to skip")
	g.settings += "tombstones: skip\n"
	g.cli(0, "run", "--once")
	g.wantLatest(map[int]int{1: 2, 2: 5})
	g.cli(0, "verify")
}

func TestATableTakesAnotherKeyByTheStepsThatItsErrorGives(t *testing.T) {
	t.Run("empty", func(t *testing.T) { testAnotherKey(t, false) })
	t.Run("with rows", func(t *testing.T) { testAnotherKey(t, true) })
}

func testAnotherKey(t *testing.T, hasRows bool) {
	g, now := newTestGroup(t, 1), time.Now()
	if hasRows {
		g.send(&kgo.Record{Topic: "in", Value: []byte(`{"id":1,"n":9,"old":"a"}`)})
	}
	g.put(0, now, 9, -1)
	g.cli(0, "run", "--once", "--key", "old")
	g.put(0, now, 1, 10)
	g.put(0, now, 2, 20)
	g.put(0, now, 2, -1)
	g.settings += "key: [id]\n"
	replay := []string{"offsets", "replay", "--table", "db.t", "--from", "earliest"}
	g.wantText(g.cli(1, "run", "--once"), "drop both it and its deletes table db.t_deletes",
		strings.Join(replay, " "))

	g.must(g.otherEngine().DropTable(t.Context(), []string{"db", "t"}))
	g.wantText(g.cli(0, replay...), "db.t_deletes is left from an earlier db.t")
	if hasRows { // The old key was a string, so an operator who overlooks that note is stopped again.
		g.cli(0, append(replay, "--yes")...)
		g.wantText(g.cli(1, "run", "--once"), "db.t_deletes", "drop it and run `icefence "+strings.Join(replay, " "))
	}
	g.must(g.otherEngine().DropTable(t.Context(), []string{"db", "t_deletes"}))
	if plan := g.cli(0, append(replay, "--yes")...); strings.Contains(plan, "db.t_") ||
		strings.Contains(plan, "removed from") || !hasRows && strings.Contains(plan, "applied again") {
		t.Errorf("the plan names a table that does not exist:\n%s", plan)
	}
	g.cli(0, "run", "--once")
	g.wantLatest(map[int]int{1: 10})
	g.cli(0, "verify")
}

func TestDevKeysItsSamplesAsTheTableIsKeyed(t *testing.T) {
	g := newTestGroup(t, 1)
	g.cli(0, "dev", "--once", "--key", "country")
	g.wantText(g.cli(0, "show"), "db.t: 9 rows")
}

func TestCheckTriesAKeyedTablesIndexAndDeletesTable(t *testing.T) {
	g, folder := newKeyedByID(t, 1), t.TempDir()
	g.put(0, time.Now(), 1, 10)
	g.cli(0, "run", "--once")
	index := filepath.Join(folder, "a", "index")
	g.wantText(g.check(0, "--index-dir", index), "ok index "+index, "warn table db.t_deletes: the first delete")
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("check left %v", left)
	}
	g.must(os.WriteFile(filepath.Dir(index), nil, 0o600))
	g.wantText(g.check(1, "--index-dir", index), "fail index "+index, "set `index-dir`")

	g.put(0, time.Now(), 1, -1)
	g.cli(0, "run", "--once")
	g.wantText(g.check(0, "--index-dir", index, "--role", "coordinator"), "ok table db.t_deletes: may load and commit")
}

func TestPreviewSaysWhatDeadLettersDoesWithARecordError(t *testing.T) {
	g := newTestGroup(t, 1)
	g.produce(0, `{"id":1}`, `[]`, `{"id":2}`)
	g.wantText(g.cli(1, "preview", "--key", "idd"), "topic in would stop at 0:0")
	g.wantText(g.cli(0, "preview", "--dead-letters", "stop"), "Topic in would stop at 0:1")
	g.wantText(g.cli(0, "preview", "--dead-letters", "drop"), "2 rows and 0 dead letters; 1 would be dropped")
	if text := g.cli(0, "preview", "--key", "id", "--dead-letters", "table"); strings.Contains(text, "would stop") {
		t.Errorf("a dead letter stops nothing:\n%s", text)
	}
	g.settings = "topic: in\ntable: db.{value.kind}\ndead-letters: stop\n"
	g.wantText(g.cli(0, "preview"), "Topic in would stop at 0:0")
}

func TestARenamedGroupKeepsTheKey(t *testing.T) {
	g, now := newKeyedByID(t, 2), time.Now()
	g.put(0, now, 1, 10)
	g.put(0, now, 2, -1)
	g.cli(0, "run", "--once")
	g.cli(0, "offsets", "adopt", "--group", "renamed", "--from-group", "g", "--yes")
	g.put(0, now, 1, 11)
	g.put(1, now.Add(-time.Second), 2, 20)
	g.cli(0, "run", "--once", "--group", "renamed")
	g.wantLatest(map[int]int{1: 11})
}

func TestAKeyedTableStopsIfTombstonesMayBeGone(t *testing.T) {
	g, longAgo := newKeyedByID(t, 1), time.Now().Add(-time.Hour)
	g.configureTopic("cleanup.policy=compact")
	g.put(0, longAgo, 1, 10)
	g.cli(0, "run", "--once")
	g.put(0, longAgo, 2, 20)
	g.configureTopic("delete.retention.ms=1")
	g.wantText(g.cli(1, "run", "--once"), "delete.retention.ms of 1", "--from earliest")
	g.wantLatest(map[int]int{1: 10})

	g.configureTopic("delete.retention.ms=86400000")
	g.cli(0, "run", "--once")
	g.wantLatest(map[int]int{1: 10, 2: 20})
}

func TestACommitRewritesTheFilesThatItLeavesMostlyDeleted(t *testing.T) {
	for _, version := range []int{2, 3} {
		t.Run(fmt.Sprint("version ", version), func(t *testing.T) { testRewritingCommits(t, version) })
	}
}

func testRewritingCommits(t *testing.T, version int) {
	const keys = 12_000
	g := newTestGroup(t, 1)
	g.settings = fmt.Sprintf("topic: in\ntable: db.t\nkey: [n]\nindex-dir: %s\n"+
		"properties: {format-version: '%d'}\n", t.TempDir(), version)
	sink := g.start("run", "--interval", "1h")
	// The first commit rewrites its own file, and the second rewrites that copy.
	for _, values := range [][]string{slices.Concat(numbered(0, keys), numbered(0, keys)), numbered(100, keys)} {
		g.produce(0, values...)
		g.cli(0, "commit", "--wait")
	}
	sink.stop()
	for _, snapshot := range g.loaded().Metadata().Snapshots() {
		totals := snapshot.Summary.Properties
		if rows := totals.GetInt("total-records", 0); rows != keys || totals.GetInt("total-delete-files", 0) != 0 {
			t.Fatalf("a snapshot has %v", totals)
		}
	}
	g.wantNumbers("db.t", span(0, keys))
}
