package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/kafkatest"
)

// twins returns records whose v equals their n.
func twins(from, to int) (values []string) {
	for _, n := range span(from, to) {
		values = append(values, fmt.Sprintf(`{"n":%d,"v":%[1]d}`, n))
	}
	return values
}

func vTo(typ string, more ...string) []string {
	return append([]string{"retype", "--table", "db.t", "--column", "v", "--to", typ}, more...)
}

// readV returns, as another engine reads them, the type of column v and its values by n.
func (g *testGroup) readV(loaded *table.Table, options ...table.ScanOption) (typ string, values map[string]string) {
	g.Helper()
	schema, batches, err := loaded.Scan(append(options, table.WithSelectedFields("n", "v"))...).
		ToArrowRecords(g.Context())
	g.must(err)
	n, v := schema.FieldIndices("n")[0], schema.FieldIndices("v")[0]
	values = map[string]string{}
	for batch, err := range batches {
		g.must(err)
		for row := range int(batch.NumRows()) {
			key := batch.Column(n).ValueStr(row)
			if _, repeated := values[key]; repeated {
				g.Fatalf("row %s is there twice", key)
			}
			values[key] = batch.Column(v).ValueStr(row)
		}
	}
	return schema.Field(v).Type.Name(), values
}

// wantTwins demands that the table has that many rows, and that each snapshot has v equal to n in all its rows. The
// snapshots' types of v must be those given, in that order.
func (g *testGroup) wantTwins(rows int, types ...string) {
	g.Helper()
	loaded := g.loaded()
	var seen []string
	for _, snapshot := range loaded.Metadata().Snapshots() {
		typ, values := g.readV(loaded, table.WithSnapshotID(snapshot.SnapshotID))
		for n, v := range values {
			if v != n {
				g.Fatalf("in snapshot %d, row %s has the %s %s", snapshot.SequenceNumber, n, typ, v)
			}
		}
		seen = append(seen, typ)
	}
	typ, values := g.readV(loaded)
	seen = slices.Compact(append(seen, typ))
	if !slices.Equal(seen, types) || len(values) != rows {
		g.Fatalf("there are %d rows, and v has had the types %v", len(values), seen)
	}
	g.cli(0, "audit")
}

func TestReadersSeeTheOldColumnOrTheWholeNewOneWhileRecordsLand(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings += "upkeep: {enabled: false}\n"
	g.start("run", "--interval", "100ms")
	g.produce(0, twins(0, 5)...)
	g.cli(0, "commit", "--wait")
	// The producer stays a few records ahead of the table, so that a slow machine does not get a long history.
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	sent, client := 5, kafkatest.Client(t, g.cluster.ListenAddrs())
	var producer sync.WaitGroup
	producer.Go(func() {
		for ; ctx.Err() == nil && sent < 60; sent++ {
			_ = client.ProduceSync(t.Context(), recordsOf("in", 0, twins(sent, sent+1))...)
			kafkatest.Eventually(t, "the table keeps up", func() bool {
				return ctx.Err() != nil || g.committed()[0] >= int64(sent-1)
			})
		}
	})
	g.wantText(g.cli(0, vTo("string", "--yes")...), "long -> string", "Field id", "Done: column v")
	stop()
	producer.Wait()
	g.produce(0, twins(sent, sent+2)...)
	g.cli(0, "commit", "--wait")
	g.wantTwins(sent+2, "int64", "utf8")
	g.wantText(g.cli(0, "audit", "--limit", "1000"), "retype-begin", "retype-rewrite", "retype-finish")
	g.cli(0, "verify")
}

func TestAReportFromBeforeARetypeIsConverted(t *testing.T) {
	for name, settings := range map[string]string{"appends": "", "keyed": "key: [n]\n"} {
		t.Run(name, func(t *testing.T) {
			g := newTestGroup(t, 1)
			g.settings += settings
			g.start("run", "--interval", "1h")
			g.produce(0, twins(0, 3)...)
			g.cli(0, "commit", "--wait")
			// The new column shows that the worker holds these records.
			g.produce(0, append(twins(3, 5), `{"n":5,"v":5,"more":1}`)...)
			kafkatest.Eventually(t, "the worker adds a column", func() bool {
				_, found := g.loaded().Schema().FindFieldByName("more")
				return found
			})
			g.cli(0, vTo("string", "--yes")...)
			g.cli(0, "commit", "--wait")
			g.wantTwins(6, "int64", "utf8")
			g.cli(0, "verify")

			client := kafkatest.Client(t, g.cluster.ListenAddrs(), kgo.ConsumeTopics("icefence-g-control"))
			kafkatest.Eventually(t, "a task for the report's files is found", func() bool {
				return slices.ContainsFunc(client.PollFetches(t.Context()).Records(), func(record *kgo.Record) bool {
					event, _ := control.Decode(record.Value)
					rewrite, ok := event.(*control.Rewrite)
					return ok && rewrite.Task.Reported != nil
				})
			})
		})
	}
}

func TestAKeyedTableIsRetypedAndThenUpdated(t *testing.T) {
	for _, version := range []string{"2", "3"} {
		t.Run("v"+version, func(t *testing.T) {
			g := newTestGroup(t, 1)
			g.settings += "key: [n]\ncolumns: {types: {n: int}}\nproperties: {format-version: " + version + "}\n"
			g.start("run", "--interval", "1h")
			for _, values := range [][]string{twins(0, 20), twins(3, 5)} {
				g.produce(0, values...)
				g.cli(0, "commit", "--wait")
			}
			key := []string{"retype", "--table", "db.t", "--column", "n", "--yes", "--to"}
			g.wantText(g.cli(1, append(key, "string")...), "n is a key column", "promotions")
			g.wantText(g.cli(0, append(key, "long")...), "keeps its field id")
			g.cli(0, vTo("string", "--yes")...)
			g.produce(0, twins(18, 22)...)
			g.cli(0, "commit", "--wait")
			g.wantTwins(22, "int64", "utf8")
			g.cli(0, "verify")
		})
	}
}

func TestAMirrorsUpdatesAndDeletesFromBeforeARetypeApplyAfterIt(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings += "mirror: debezium\nkey: [n]\n"
	change := func(op, before, after string) *kgo.Record {
		return &kgo.Record{Topic: "in", Value: fmt.Appendf(nil,
			`{"op":%q,"before":%s,"after":%s,"source":{"connector":"postgresql"}}`, op, before, after)}
	}
	insert := func(n int) *kgo.Record { return change("c", "null", fmt.Sprintf(`{"n":%d,"v":"%[1]d","w":0}`, n)) }
	update := func(n int, more string) *kgo.Record {
		return change("u", "null", fmt.Sprintf(`{"n":%d,"v":"__debezium_unavailable_value","w":1%s}`, n, more))
	}
	g.start("run", "--interval", "1h")
	g.send(insert(1), insert(2), insert(3), insert(4), update(1, ""), change("d", `{"n":4}`, "null"))
	g.cli(0, "commit", "--wait")
	// The new column shows that the worker holds these records.
	g.send(change("d", `{"n":3}`, "null"), insert(5), update(5, ""), update(2, `,"more":1`))
	kafkatest.Eventually(t, "the worker adds a column", func() bool {
		_, found := g.loaded().Schema().FindFieldByName("more")
		return found
	})
	g.cli(0, vTo("long", "--yes")...)
	g.cli(0, "commit", "--wait")
	g.wantColumns([]string{"n", "v", "w"}, "1 1 1", "2 2 1", "5 5 1")
	g.wantTwins(3, "utf8", "int64")
	g.cli(0, "verify")
}

func TestARetypeMovesRescuedValuesAndLosesNone(t *testing.T) {
	g := newTestGroup(t, 1)
	g.produce(0, `{"n":0,"v":300}`, `{"n":1,"v":5000000000}`)
	g.cli(0, "run", "--once")
	g.produce(0, `{"n":2,"v":"n/a"}`)
	g.cli(0, "run", "--once")
	before := g.loaded().MetadataLocation()

	var stdout, stderr lockedBuffer
	if status := execute(t.Context(), g.arguments(vTo("int", "--yes")), nil, nil, &stdout, &stderr); status != 1 {
		t.Fatalf("a lossy retype exited with %d", status)
	}
	g.wantText(stdout.String()+stderr.String(), "v = 5000000000 (topic in, partition 0, offset 1)",
		"nothing was changed: int cannot hold 1 of", "such as string")
	g.wantText(g.cli(1, vTo("timestamptz", "--yes")...), "--unit")
	g.wantText(g.cli(1, "retype", "--table", "db.t", "--column", "_kafka.ofset", "--to", "int"), "_kafka.offset?")
	g.wantText(g.cli(2, vTo("text")...), "is not a type")
	g.wantText(g.cli(1, "retype", "--table", "db.t", "--cancel"), "no retype under way")

	// Only a dry run can do without a broker and a group.
	var plan struct {
		Applied bool
		Files   int
		Values  struct{ Converted, Moved, Stayed int }
	}
	stdout = lockedBuffer{}
	execute(t.Context(), vTo("string", "--dir", g.dir, "--json"), nil, nil, &stdout, &stderr)
	g.must(json.Unmarshal([]byte(stdout.String()), &plan))
	if fmt.Sprint(plan) != "{false 2 {2 1 0}}" || g.loaded().MetadataLocation() != before {
		t.Fatalf("the plan is %+v, or the table has changed", plan)
	}
	g.settings += "columns: {types: {v: double}, units: {v: ms}}\n"
	g.wantText(g.cli(0, vTo("timestamptz")...), "Unit       ms", "1 left", "change that hint to timestamptz")

	g.settings = ""
	g.cli(0, vTo("string", "--yes")...)
	_, values := g.readV(g.loaded())
	if diff := cmp.Diff(map[string]string{"0": "300", "1": "5000000000", "2": "n/a"}, values); diff != "" {
		t.Fatal(diff)
	}
	g.wantText(g.cli(0, vTo("string", "--yes")...), "0 values moved into the column, 0 left", "has that type")
}

func TestNewRecordsKeepTheUnitOfARetype(t *testing.T) {
	g := newTestGroup(t, 1)
	g.start("run", "--interval", "1h")
	g.produce(0, `{"n":0,"v":1767323045000}`)
	g.cli(0, "commit", "--wait")
	g.cli(0, vTo("timestamp", "--unit", "ms", "--yes")...)
	g.wantText(g.cli(0, vTo("timestamptz", "--yes")...), "Unit       ms")
	g.produce(0, `{"n":1,"v":1767323046000}`)
	g.cli(0, "commit", "--wait")
	_, values := g.readV(g.loaded())
	if !cmp.Equal(values, map[string]string{"0": "2026-01-02T03:04:05Z", "1": "2026-01-02T03:04:06Z"}) {
		t.Fatalf("the values are %v", values)
	}
}

func TestVerifyNamesTheRetypeThatMendsARollback(t *testing.T) {
	g := newTestGroup(t, 1)
	g.produce(0, twins(0, 3)...)
	g.cli(0, "run", "--once")
	old := g.loaded().CurrentSnapshot().SnapshotID
	g.cli(0, vTo("string", "--yes")...)
	g.alter(func(_ *table.Table, txn *table.Transaction) error { return txn.RollbackToSnapshot(old) })
	g.cli(0, "offsets", "replay", "--table", "db.t", "--from", "ledger", "--yes")

	var stdout, stderr lockedBuffer
	if status := execute(t.Context(), g.arguments([]string{"verify"}), nil, nil, &stdout, &stderr); status != 1 {
		t.Fatalf("verify exited with %d", status)
	}
	g.wantText(stdout.String(), "column v of table db.t reads as NULL in 1 data file",
		"icefence "+strings.Join(vTo("string"), " "))
	g.cli(0, vTo("string", "--yes")...)
	if _, values := g.readV(g.loaded()); !cmp.Equal(values, map[string]string{"0": "0", "1": "1", "2": "2"}) {
		t.Fatalf("the values are %v", values)
	}
	g.cli(0, "verify")
}

// afterPlan calls a function when a command begins to print its plan, which is after it has read the table.
type afterPlan struct {
	lockedBuffer
	call func()
}

func (w *afterPlan) Write(text []byte) (int, error) {
	w.call()
	return w.lockedBuffer.Write(text)
}

// stalledRetype loads three rows, and starts a retype that cannot read their file until mend is called.
func (g *testGroup) stalledRetype(
	ctx context.Context, role string,
) (leader daemon, mend func(), wait func() (int, string)) {
	g.produce(0, twins(0, 3)...)
	g.cli(0, "run", "--once")
	leader = g.start(role, "--interval", "100ms")
	leader.awaitLog("became the leader", 1)
	g.cli(0, "commit", "--wait")
	path, mended := g.onlyFile(), make(chan func(), 1)
	out := &afterPlan{call: sync.OnceFunc(func() { mended <- g.failReadsOf(path) })}
	status, arguments := make(chan int, 1), g.arguments(vTo("string", "--yes"))
	go func() { status <- execute(ctx, arguments, nil, nil, out, &out.lockedBuffer) }()
	kafkatest.Eventually(g, "the retype has begun", func() bool { return len(g.loaded().Schemas()) == 2 })
	return leader, <-mended, func() (int, string) { return <-status, out.String() }
}

func TestARetypeAndItsCommandOutliveTheLeader(t *testing.T) {
	g := newTestGroup(t, 1)
	leader, mend, wait := g.stalledRetype(t.Context(), "coordinator")
	leader.stop()
	g.start("coordinator").awaitLog("became the leader", 1)
	mend()
	if status, out := wait(); status != 0 {
		t.Fatalf("the command exited with %d:\n%s", status, out)
	}
	g.wantTwins(3, "int64", "utf8")
}

func TestACancellationThatTheLeaderRefusesFails(t *testing.T) {
	g := newTestGroup(t, 1)
	ctx, interrupt := context.WithCancel(t.Context())
	leader, _, wait := g.stalledRetype(ctx, "coordinator")
	interrupt()
	wait()
	leader.stop()
	g.start("coordinator", "--topic", "elsewhere", "--table", "db.other").awaitLog("became the leader", 1)
	g.wantText(g.cli(1, "retype", "--table", "db.t", "--cancel"), "was not cancelled", "no topic to this table")
}

func TestAnInterruptedRetypeIsFollowedOrCancelled(t *testing.T) {
	for _, then := range []string{"followed", "cancelled"} {
		t.Run(then, func(t *testing.T) {
			g := newTestGroup(t, 1)
			ctx, interrupt := context.WithCancel(t.Context())
			_, mend, wait := g.stalledRetype(ctx, "run")
			interrupt()
			_, out := wait()
			g.wantText(out, "repeat this command to follow it")
			g.wantText(g.cli(1, vTo("double", "--yes")...), "another retype under way, of column v to string")
			if then == "followed" {
				again := &afterPlan{call: sync.OnceFunc(mend)}
				execute(t.Context(), g.arguments(vTo("string", "--yes")), nil, nil, again, &again.lockedBuffer)
				g.wantText(again.String(), "are under way", "Done")
				g.wantTwins(3, "int64", "utf8")
				return
			}
			g.wantText(g.cli(1, "retype", "--table", "db.t", "--cancel", "--column", "n"), "column v, not n")
			g.wantText(g.cli(0, vTo("string", "--cancel")...), "is cancelled")
			mend()
			g.wantTwins(3, "int64")
			g.wantText(g.cli(0, vTo("double")...), "long -> double")
		})
	}
}
