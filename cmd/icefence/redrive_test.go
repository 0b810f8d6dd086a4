package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/admin/letters"
	"github.com/icefence/icefence/internal/kafkatest"
)

// smallRecords makes a dead letter of any record that has been through [padded].
const smallRecords = "limits: {record-size: 1KiB}\n"

func padded(records ...*kgo.Record) []*kgo.Record {
	for _, record := range records {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: "pad", Value: make([]byte, 2000)})
	}
	return records
}

// loadWith runs the group once with some more settings.
func (g *testGroup) loadWith(more string) {
	g.Helper()
	before := g.settings
	g.settings += more
	g.cli(0, "run", "--once")
	g.settings = before
}

// wantRedrive runs a redrive, and demands a summary such as "2 left, 1 db.t/wrong_type/n".
func (g *testGroup) wantRedrive(want string, args ...string) {
	g.Helper()
	var out struct{ Tables []letters.Redriven }
	g.must(json.Unmarshal([]byte(g.cli(0, append([]string{"dead-letters", "redrive", "--json"}, args...)...)), &out))
	var got []string
	for _, result := range out.Tables {
		got = append(got, fmt.Sprint(result.Redriven, " left"))
		for _, s := range result.Stayed {
			got = append(got, strings.TrimSuffix(fmt.Sprintf("%d %s/%s/%s", s.Count, s.Table, s.Reason, s.Column), "/"))
		}
	}
	if got := strings.Join(got, ", "); got != want {
		g.Fatalf("redrive %v: %q, want %q", args, got, want)
	}
}

func (g *testGroup) loadTable(name string) *table.Table {
	g.Helper()
	loaded, err := g.otherEngine().LoadTable(g.Context(), strings.Split(name, "."))
	g.must(err)
	return loaded
}

func (g *testGroup) pathsOf(name string) (paths []string) {
	g.Helper()
	tasks, err := g.loadTable(name).Scan().PlanFiles(g.Context())
	g.must(err)
	for _, task := range tasks {
		paths = append(paths, task.File.FilePath())
	}
	return paths
}

// wantColumns demands these rows of db.t, as iceberg-go reads them, in any order.
func (g *testGroup) wantColumns(columns []string, want ...string) {
	g.Helper()
	_, batches, err := g.loaded().Scan(table.WithSelectedFields(columns...)).ToArrowRecords(g.Context())
	g.must(err)
	var got []string
	for batch, err := range batches {
		g.must(err)
		for row := range int(batch.NumRows()) {
			var cells []string
			for _, name := range columns {
				cells = append(cells, batch.Column(batch.Schema().FieldIndices(name)[0]).ValueStr(row))
			}
			got = append(got, strings.Join(cells, " "))
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		g.Fatalf("rows (-want +got):\n%s", diff)
	}
}

func TestARedriveMakesRowsOfWhatNowFitsWithoutKafkasCopy(t *testing.T) {
	g := newTestGroup(t, 2)
	g.settings += "tombstones: keep\n"
	at := time.UnixMilli(1_700_000_000_123)
	g.produce(0, `{"n":0,"v":1}`, `{"n":"x"}`, `{`)
	g.send(padded(
		&kgo.Record{Topic: "in", Partition: 1, Timestamp: at, Key: []byte{}, Value: []byte(`{"n":1,"new":true}`),
			Headers: []kgo.RecordHeader{{Key: "none"}, {Key: "h", Value: []byte("hi")}}},
		&kgo.Record{Topic: "in", Partition: 1, Timestamp: at, Key: []byte("gone")},
		&kgo.Record{Topic: "in", Partition: 1, Value: []byte{}},
	)...)
	g.loadWith(smallRecords + "columns: {types: {n: long}}\n")
	good, metadata := g.pathsOf("db.t"), g.loaded().MetadataLocation()
	g.deleteBelow(3)

	g.settings += "columns: {copy: {headers.h: h, key: k}, types: {n: long, h: string, k: string}}\n"
	const stayed = "2 db.t/malformed, 1 db.t/wrong_type/n"
	g.wantText(g.cli(0, "dead-letters", "redrive"),
		"2 dead letters would be redriven, 3 would stay", "2 rows for db.t, with new or changed columns", "dry run")
	if now := g.loaded().MetadataLocation(); now != metadata {
		t.Fatalf("the dry run moved the table to %s", now)
	}
	g.wantText(g.cli(1, "dead-letters", "redrive", "--table", "db.typo"), "there is no table db.typo")
	g.wantRedrive("2 left, "+stayed, "--yes")
	g.wantRedrive("0 left, "+stayed, "--yes")

	g.wantColumns([]string{"n", "h", "k", "new", "_tombstone"},
		"0 (null) (null) (null) (null)", "1 hi  true (null)", "(null) (null) gone (null) true")
	shown := strings.Join(strings.Fields(g.cli(0, "show", "--json")), "")
	g.wantText(shown, `"offset":1,"timestamp":"2023-11-14T22:13:20.123`)
	if now := g.pathsOf("db.t"); len(good) != 1 || !slices.Contains(now, good[0]) {
		t.Fatalf("the good row's files were %v, and the table now has %v", good, now)
	}
	g.wantLetters("db.t/malformed=1 db.t/too_large=1 db.t/wrong_type=1")
	g.cli(0, "verify")
	if audit := g.cli(0, "audit"); strings.Count(audit, "REDRIVE") != 2 {
		t.Fatalf("the audit does not show one redrive in each table:\n%s", audit)
	}
}

func TestARunningGroupRedrivesInWindowsAndAReplayThenGivesEachRecordOnce(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings += "memory: 64MiB\nproperties: {format-version: '3'}\npartition-by: ['bucket(2,n)']\n"
	g.produce(0, numbered(0, 2)...)
	g.send(padded(recordsOf("in", 0, numbered(2, 4000))...)...)
	g.loadWith(smallRecords)
	g.start("run", "--interval", "200ms").awaitLog("became the leader", 1)
	g.produce(0, numbered(4000, 4002)...)
	g.cli(0, "commit", "--wait")

	// The group's worker does the work, and it has no such limit.
	g.settings += smallRecords
	g.wantRedrive("0 left, 3998 db.t/too_large")
	g.wantRedrive("3998 left", "--yes")
	g.wantNumbers("db.t", span(0, 4002))
	operation := g.loadTable("db.t_dead_letters").Metadata().Snapshots()[2].Summary.Operation
	if operation != table.OpDelete {
		t.Errorf("the dead letters left in a snapshot with the operation %s", operation)
	}
	g.cli(0, "offsets", "replay", "--from", "0:3990", "--yes")
	g.cli(0, "commit", "--wait")
	g.wantNumbers("db.t", span(0, 4002))
	g.wantLetters("")
	g.cli(0, "verify")
}

// interruptRedrive ends a redrive's process after that many commits, of which the first stores the job.
func (g *testGroup) interruptRedrive(commits int) {
	db, err := sql.Open("sqlite", filepath.Join(g.dir, "catalog.db")+"?_pragma=busy_timeout(10000)")
	g.must(err)
	defer db.Close()
	_, err = db.ExecContext(g.Context(), fmt.Sprintf(`CREATE TABLE allowed AS SELECT %d AS commits;
		CREATE TRIGGER outage BEFORE UPDATE ON iceberg_tables BEGIN
			SELECT RAISE(ABORT, 'the catalog is down') FROM allowed WHERE commits = 0;
			UPDATE allowed SET commits = commits - 1;
		END`, commits))
	g.must(err)

	ctx, interrupt := context.WithCancel(g.Context())
	var out lockedBuffer
	status, arguments := make(chan int), g.arguments([]string{"dead-letters", "redrive", "--yes"})
	go func() { status <- execute(ctx, arguments, nil, nil, &out, &out) }()
	kafkatest.Eventually(g, "the commits land", func() bool {
		g.must(db.QueryRowContext(ctx, "SELECT commits FROM allowed").Scan(&commits))
		return commits == 0
	})
	interrupt()
	<-status
	g.wantText(out.String(), "so will this command if you repeat it")
	_, err = db.ExecContext(g.Context(), "DROP TRIGGER outage; DROP TABLE allowed")
	g.must(err)
}

func TestARedriveThatDiesBetweenItsCommitsGivesEachRecordOnce(t *testing.T) {
	for name, finish := range map[string]func(*testGroup){
		"the group": func(g *testGroup) {
			g.start("run", "--interval", "200ms")
			kafkatest.Eventually(g, "the redrive ends", func() bool {
				properties := g.loadTable("db.t_dead_letters").Properties()
				return strings.Contains(fmt.Sprint(properties), `"ended_job"`)
			})
		},
		"the command": func(g *testGroup) { g.wantRedrive("3 left", "--yes") },
		"cancelled first": func(g *testGroup) {
			g.wantText(g.cli(0, "dead-letters", "redrive", "--cancel"), "has ended")
			g.wantText(g.cli(1, "dead-letters", "redrive", "--cancel"), "no redrive is under way")
			g.wantLetters("db.t/too_large=3")
			g.wantRedrive("3 left", "--yes")
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newTestGroup(t, 1)
			g.produce(0, numbered(0, 2)...)
			g.send(padded(recordsOf("in", 0, numbered(2, 5))...)...)
			g.loadWith(smallRecords)
			g.interruptRedrive(2)
			g.wantNumbers("db.t", span(0, 5))
			g.wantLetters("db.t/too_large=3")
			g.wantText(g.cli(1, "verify"), "a redrive is under way")

			finish(g)
			g.wantNumbers("db.t", span(0, 5))
			g.wantLetters("")
			g.cli(0, "verify")
		})
	}
}

func TestARedriveTakesNoRowOfARecreatedTopicForADeadLettersOwn(t *testing.T) {
	g := newTestGroup(t, 1)
	old := padded(recordsOf("in", 0, numbered(0, 3))...)
	for _, record := range old {
		record.Timestamp = time.Now().Add(-time.Hour)
	}
	g.send(old...)
	g.loadWith(smallRecords)
	_, err := g.admin.DeleteTopics(t.Context(), "in")
	g.must(err)
	g.createTopic("in", numbered(3, 5)...)
	g.cli(0, "offsets", "restart", "--topic", "in", "--yes")
	g.cli(0, "run", "--once")
	g.wantRedrive("3 left", "--yes")
	g.wantNumbers("db.t", span(0, 5))
	g.cli(0, "verify")
	// The mark keeps a replay from removing the old topic's rows by their offsets.
	g.wantText(fmt.Sprint(g.loaded().Properties()), `"restarted":true`)
	g.produce(0, numbered(5, 7)...)
	g.cli(0, "run", "--once")
	g.wantNumbers("db.t", span(0, 7))
	g.cli(0, "verify")
}

func TestARedriveSkipsDeletedDeadLettersAndVerifyTracesItsRows(t *testing.T) {
	g := newTestGroup(t, 1)
	g.produce(0, numbered(0, 1)...)
	g.send(padded(recordsOf("in", 0, numbered(1, 4))...)...)
	g.produce(0, "{")
	g.loadWith(smallRecords)
	txn := g.loadTable("db.t_dead_letters").NewTransaction()
	g.must(txn.SetProperties(iceberg.Properties{table.WriteDeleteModeKey: table.WriteModeMergeOnRead}))
	g.must(txn.Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("value"), []byte(`{"n":2}`)), nil))
	_, err := txn.Commit(t.Context())
	g.must(err)

	g.wantRedrive("2 left, 1 db.t/malformed", "--yes")
	g.wantNumbers("db.t", span(0, 2), span(3, 4))
	g.wantLetters("db.t/malformed=1")
	g.cli(0, "verify")

	// An engine that loses a row while it claims to compact must be named, and not the redrive.
	landed := g.loaded().CurrentSnapshot().SnapshotID
	g.deleteNumber(3)
	relabelAsReplace(t, g.otherEngine(), g.loaded())
	var out lockedBuffer
	execute(t.Context(), g.arguments([]string{"verify"}), nil, nil, &out, &out)
	g.wantText(out.String(), fmt.Sprint(landed), "replace")
}

func recordOfID(id, n int) *kgo.Record {
	record := &kgo.Record{Topic: "in", Key: fmt.Append(nil, id)}
	if n >= 0 {
		record.Value = fmt.Appendf(nil, `{"id":%d,"n":%d}`, id, n)
	}
	return record
}

func TestARedrivenRecordRanksByItsOffsetWhereverTheRedriveDies(t *testing.T) {
	for i, last := range []string{"the job", "the deletes", "the rows", "the dead letters"} {
		t.Run("after "+last, func(t *testing.T) {
			g := newKeyedByID(t, 1)
			g.settings += "dead-letters: table\n"
			dead := func(id, n int) *kgo.Record { return padded(recordOfID(id, n))[0] }
			g.send(
				recordOfID(1, 0), dead(1, 1),
				dead(2, 0), recordOfID(2, 1),
				dead(3, 0), recordOfID(3, -1),
				recordOfID(4, 0), dead(4, -1),
				dead(5, -1), recordOfID(5, 1),
				dead(6, 0), dead(6, -1), dead(6, 2),
			)
			g.loadWith(smallRecords)
			g.wantLatest(map[int]int{1: 0, 2: 1, 4: 0, 5: 1})

			g.interruptRedrive(i + 1)
			g.wantRedrive("8 left", "--yes")
			g.wantLatest(map[int]int{1: 1, 2: 1, 5: 1, 6: 2})
			if deletes := g.rows("db.t_deletes"); len(deletes) != 4 {
				t.Fatalf("the deletes table has %+v, want each of four deletes once", deletes)
			}
			g.wantLetters("")
			g.cli(0, "verify")
		})
	}
}

func TestAKeyedTableTakesNoDeadLetterThatAnErasedRowMayOutrank(t *testing.T) {
	g := newKeyedByID(t, 1)
	g.settings += "dead-letters: table\n"
	g.send(padded(recordOfID(1, 0))[0], recordOfID(1, 7), recordOfID(2, 1), padded(recordOfID(3, 1))[0])
	g.loadWith(smallRecords)
	g.deleteNumber(7)
	g.wantRedrive("1 left, 1 db.t/erased", "--yes")
	g.wantLatest(map[int]int{2: 1, 3: 1})
}

func TestAMirrorRedrivesTruncatesAndPartialRows(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings += "mirror: debezium\nkey-format: json\ndead-letters: table\n"
	const unchanged = "__debezium_unavailable_value"
	change := func(op string, id, n int, text string) *kgo.Record {
		return &kgo.Record{Topic: "in", Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: fmt.Appendf(nil,
			`{"op":%q,"before":null,"after":{"id":%d,"n":%d,"text":%q},"source":{"connector":"postgresql"}}`,
			op, id, n, text)}
	}
	truncate := &kgo.Record{Topic: "in", Value: []byte(`{"op":"t","source":{"connector":"postgresql"}}`)}
	g.send(
		change("c", 1, 0, "truncated"), padded(truncate)[0],
		change("c", 2, 0, "kept"), padded(change("u", 2, 1, unchanged))[0],
		change("c", 3, 0, "old"), padded(change("u", 3, 1, "new"))[0], change("u", 3, 2, unchanged),
	)
	g.loadWith(smallRecords)
	g.wantRedrive("3 left", "--yes")
	g.wantColumns([]string{"id", "n", "text"}, "2 1 kept", "3 2 new")
	g.cli(0, "verify")
	g.cli(0, "audit")
}

func TestUnroutedDeadLettersGoToAllTheirTablesOrStay(t *testing.T) {
	g := newTestGroup(t, 1)
	routes := func(b, c string) {
		g.settings = "pipelines:\n  a: {topic: in, table: db.t, when: value.type == 'a'}\n" + b + c
	}
	routes("", "")
	g.produce(0, slices.Concat(typed("a", 0, 2), typed("b", 2, 4), typed("z", 4, 5),
		[]string{`{"n":5,"type":"b","v":"text"}`, `{"n":6}`})...)
	g.cli(0, "run", "--once")

	routes("  b: {topic: in, table: db.b, when: value.type == 'b'}\n",
		"  c: {topic: in, table: db.c, when: value.type == 'b', columns: {types: {v: long}}}\n")
	g.wantText(g.cli(0, "dead-letters", "redrive"), "2 rows for db.b, which would be created")
	g.wantRedrive("0 left, 1 db.t/rule_failed, 2 left, 1 /no_table, 1 db.c/wrong_type/v", "--yes")
	g.wantNumbers("db.t", span(0, 2))
	g.wantNumbers("db.b", span(2, 4))
	g.wantNumbers("db.c", span(2, 4))

	g.produce(0, typed("b", 7, 8)...)
	g.cli(0, "run", "--once")
	g.wantNumbers("db.b", span(2, 4), span(7, 8))
	g.cli(0, "verify")

	g.settings = strings.Replace(g.settings, "when: value.type == 'a'", "when: has(value.type) && value.type == 'a'", 1)
	g.wantRedrive("0 left, 1 db.t/not_routed", "--table", "db.t")
}

func TestARedactedDeadLetterIsRedrivenOnlyIfItGivesTheSameRow(t *testing.T) {
	g := newTestGroup(t, 1)
	records := recordsOf("in", 0, []string{
		`{"n":0,"v":1}`, `{"n":1,"v":"a","ssn":"` + canary + `","u":{"ssn":1,"x":2}}`,
		`{"n":2,"v":"b","u":"text that a path leads into"}`, `{"n":3 "ssn":"` + canary + `"}`,
	})
	records[1].Headers = []kgo.RecordHeader{{Key: "h", Value: []byte(canary)}}
	g.send(records...)
	g.loadWith("columns: {exclude: [ssn, u.ssn], types: {v: long}}\n")

	const base = "topic: in\ntable: db.t\ncontrol-topic: icefence-g-control\n"
	for _, lacking := range []string{
		"columns: {exclude: [v, ssn]}\n",
		"columns: {exclude: [v, ssn, u.ssn], copy: {value.u: w}}\n",
		"columns: {exclude: [v, ssn, u.ssn], copy: {key: w}}\n",
		"columns: {exclude: [v, ssn, u.ssn], copy: {headers.h: w}}\n",
		"columns: {exclude: [v, ssn, u.ssn]}\ndrop-if: has(value.ssn)\n",
		"columns: {exclude: [v, ssn, u.ssn]}\nformat: connect-json\n",
	} {
		g.settings = base + lacking
		g.wantRedrive("0 left, 3 db.t/redacted")
	}
	g.settings = base + "columns: {exclude: [v, ssn, u.ssn], copy: {value.u.x: w}}\ndrop-if: value.n < 0\n"
	g.wantText(g.quietly("dead-letters", "redrive", "--yes"), "1 dead letter redriven, 2 stayed", "a replay reads")
	g.wantColumns([]string{"n", "u", "w"}, "0 (null) (null)", `1 {"x":2} 2`)
	g.searchFiles(g.dir)
	g.searchTopic("icefence-g-control")
}

func TestADeadLetterThatWouldStopItsTopicStays(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings += "tombstones: keep\n"
	g.send(padded(recordsOf("in", 0, []string{"", `{"n":1}`, "{"})...)...)
	g.loadWith(smallRecords)
	g.settings = "topic: in\ntable: db.t\ntombstones: stop\ndead-letters: stop\n"
	g.wantRedrive("1 left, 1 db.t/malformed, 1 db.t/stopped", "--yes")
	g.wantNumbers("db.t", span(1, 2))
}

func TestARedrivenValueIsRescuedOrWidensItsColumn(t *testing.T) {
	g := newTestGroup(t, 1)
	g.produce(0, `{"n":0,"v":1,"w":1}`)
	g.cli(0, "run", "--once")
	g.send(padded(recordsOf("in", 0, []string{`{"n":1,"v":"n/a"}`, `{"n":2,"w":0.5}`})...)...)
	g.loadWith(smallRecords)
	g.wantText(g.cli(0, "dead-letters", "redrive"), "2 values would be rescued")
	g.wantRedrive("2 left", "--yes")
	g.start("run", "--interval", "200ms")
	kafkatest.Eventually(t, "the column is widened", func() bool {
		w, _ := g.loaded().Schema().FindFieldByName("w")
		return w.Type == iceberg.Float64Type{}
	})
	g.wantColumns([]string{"n", "v", "w"}, "0 1 1", "1 (null) (null)", "2 (null) 0.5")
	g.wantText(g.cli(0, "show"), "n/a")
}

func TestAnAvroRecordIsRedrivenOnceItsFormatIsSet(t *testing.T) {
	g := newTestGroup(t, 1)
	g.produce(0, "\x0e\x04hi")
	g.cli(0, "run", "--once")
	file := filepath.Join(t.TempDir(), "r.avsc")
	const schema = `{"type":"record","name":"r","fields":[{"name":"n","type":"int"},{"name":"v","type":"string"}]}`
	g.must(os.WriteFile(file, []byte(schema), 0o600))
	g.settings += fmt.Sprintf("format: avro\nschema: {file: %q}\n", file)
	g.wantRedrive("1 left", "--yes")
	g.wantColumns([]string{"n", "v"}, "7 hi")
	g.cli(0, "verify")
}

func TestGroupsThatShareATableEachRedriveTheirOwnTopic(t *testing.T) {
	g := newTestGroup(t, 1)
	g.createTopic("other", numbered(2, 3)...)
	g.send(recordOfID(0, 0), padded(recordOfID(1, 1))[0], padded(recordsOf("other", 0, numbered(3, 4))...)[0])
	g.loadWith(smallRecords)
	second := []string{"--group", "h", "--topic", "other"}
	g.cli(0, append([]string{"run", "--once", "--limits-record-size", "1KiB"}, second...)...)
	g.wantRedrive("1 left, 1 db.t/not_routed", "--yes")
	g.wantRedrive("1 left", append(second, "--yes")...)
	g.wantNumbers("db.t", span(0, 4))
	g.cli(0, "verify")
	g.cli(0, append([]string{"verify"}, second...)...)
}
