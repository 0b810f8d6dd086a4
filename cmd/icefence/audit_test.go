package main

import (
	"bytes"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/render"
)

// stagedLake is an embedded catalog whose commits a test makes by hand, so that they can be wrong.
type stagedLake struct {
	*testing.T
	dir     string
	catalog *catalog.Catalog
}

func newStagedLake(t *testing.T) stagedLake {
	l := stagedLake{T: t, dir: t.TempDir()}
	var err error
	l.catalog, err = catalog.Open(t.Context(),
		&config.Config{Deployment: spec.Deployment{Group: "sink"}, Dir: l.dir}, zerolog.Nop())
	l.check(err)
	t.Cleanup(func() { l.catalog.Close() })
	return l
}

func (l stagedLake) check(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l stagedLake) create(name string) dest.Table {
	created, err := l.catalog.Tables().Create(l.Context(), name, dest.Definition{
		Schema: iceberg.NewSchema(0,
			iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64, Required: true},
			iceberg.NestedField{ID: 2, Name: "note\x1b[2J", Type: iceberg.PrimitiveTypes.String},
			iceberg.NestedField{
				ID: 3, Name: "tags", Type: &iceberg.ListType{ElementID: 4, Element: iceberg.PrimitiveTypes.String},
			},
		),
		Spec: iceberg.NewPartitionSpec(iceberg.PartitionField{
			SourceIDs: []int{1}, FieldID: 1000, Name: "id_bucket", Transform: iceberg.BucketTransform{NumBuckets: 1},
		}),
	})
	l.check(err)
	return created
}

// commit adds rows, a JSON array, as the offsets [from, to) of topic clicks.
func (l stagedLake) commit(name string, epoch, from, to int64, rows string) {
	target := l.create(name)
	schema, err := table.SchemaToArrowSchema(target.Schema, nil, true, false)
	l.check(err)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	l.check(err)
	var content bytes.Buffer
	writer, err := pqarrow.NewFileWriter(schema, &content, nil, pqarrow.DefaultWriterProps())
	l.check(err)
	l.check(writer.Write(batch))
	l.check(writer.Close())
	folder := strings.TrimPrefix(target.DataLocation, "file://")
	l.check(os.MkdirAll(folder, 0o700))
	out, err := os.CreateTemp(folder, "*.parquet")
	l.check(err)
	_, err = out.Write(content.Bytes())
	l.check(err)
	l.check(out.Close())

	file := control.File{
		Path: "file://" + out.Name(), Content: "data", Partition: [][]byte{{0, 0, 0, 0}}, Rows: batch.NumRows(),
		Bytes: int64(content.Len()),
	}
	l.swap(name, epoch, to, ledger.Step{Append: &ledger.Append{
		Topic: "clicks", Ranges: []control.Span{{From: from, To: to}},
		Files: control.TableFiles{Files: []control.File{file}, FileCount: 1, Rows: file.Rows, Bytes: file.Bytes},
	}})
}

// swap commits one step, which leaves the ledger of topic clicks at to.
func (l stagedLake) swap(name string, epoch, to int64, step ledger.Step) {
	head, err := l.catalog.Head(l.Context(), name)
	l.check(err)
	topic := ledger.Topic{Generation: head.State.Topics["clicks"].Generation, Ledger: control.Offsets{0: to}}
	if step.Move != nil {
		topic.Generation = step.Move.Generation
	}
	l.check(l.catalog.Destination(&config.Config{}).Swap(l.Context(), name, head, ledger.Change{
		Round: "6f1d2c3e-0000-4000-8000-000000000001", Coordinator: "host\x1b[2J",
		State: ledger.State{Epoch: epoch, ValidThroughMs: 1767323045120,
			Topics: map[string]ledger.Topic{"clicks": topic}},
		Steps: []ledger.Step{step},
	}))
}

// run demands an exit status, and output that cannot drive a terminal. It returns stdout followed by stderr.
func (l stagedLake) run(status int, args ...string) string {
	l.Helper()
	var stdout, stderr bytes.Buffer
	got := execute(l.Context(), append(args, "--dir", l.dir), nil, nil, &stdout, &stderr)
	output := stdout.String() + stderr.String()
	if got != status {
		l.Errorf("%v: status %d, want %d\n%s", args, got, status, output)
	}
	if strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && render.Unsafe(r) }) {
		l.Errorf("%v printed unsafe text: %q", args, output)
	}
	return output
}

func (l stagedLake) expect(output string, patterns ...string) {
	l.Helper()
	for _, pattern := range patterns {
		pattern, absent := strings.CutPrefix(pattern, "!")
		if regexp.MustCompile("(?m)"+pattern).MatchString(output) == absent {
			l.Errorf("want absent = %t for %s in:\n%s", absent, pattern, output)
		}
	}
}

// expectJSON compares documents, less the values that differ from run to run.
func (l stagedLake) expectJSON(output, want string) {
	l.Helper()
	output = regexp.MustCompile(`"(uuid|time|id|snapshot_id)": "[^"]+"`).ReplaceAllString(output, `"$1": "*"`)
	var gotValue, wantValue any
	l.check(json.Unmarshal([]byte(output), &gotValue))
	l.check(json.Unmarshal([]byte(want), &wantValue))
	if diff := cmp.Diff(wantValue, gotValue); diff != "" {
		l.Errorf("JSON (-want +got):\n%s", diff)
	}
}

func TestAuditListsCommits(t *testing.T) {
	l := newStagedLake(t)
	l.commit("web.clicks", 1, 0, 2, `[{"id":1},{"id":2}]`)
	skip := &control.Move{
		ID: "m", Kind: control.Skip, Topic: "clicks", Generation: 1, To: control.Offsets{0: 7}, By: "ann",
	}
	l.swap("web.clicks", 2, 7, ledger.Step{Move: skip})
	l.commit("web.clicks", 2, 7, 8, `[{"id":3}]`)

	l.expect(l.run(0, "audit"), `^web.clicks: 3 snapshots$`,
		`^\S+Z +\d+ +1  host\\x1b\[2J +6f1d2c3e +2 +1  2026-01-02T03:04:05Z  clicks 0:\[0,2\)$`,
		`SKIP clicks to 0:7 by ann$`, `  clicks 0:\[7,8\)$`, `^OK: .* sink`)
	l.expectJSON(l.run(0, "audit", "--json", "--limit", "2"), `{"tables": [{
		"table": "web.clicks", "uuid": "*", "groups": ["sink"], "expired": false, "omitted_snapshots": 1,
		"violations": [],
		"snapshots": [{
			"id": "*", "time": "*", "operation": "append", "rows": 0, "files": 0, "removed_rows": 0,
			"foreign": false, "engine": "icefence",
			"commit": {
				"group": "sink", "epoch": 2, "coordinator": "host\u001b[2J",
				"round": "6f1d2c3e-0000-4000-8000-000000000001", "ranges": [],
				"valid_through": "2026-01-02T03:04:05.12Z",
				"moves": [{"id": "*", "kind": "skip", "topic": "clicks", "topic_id": "", "generation": 1,
					"from": null, "to": {"0": 7}, "by": "ann"}]
			}}, {
			"id": "*", "time": "*", "operation": "append", "rows": 1, "files": 1, "removed_rows": 0,
			"foreign": false, "engine": "icefence",
			"commit": {
				"group": "sink", "epoch": 2, "coordinator": "host\u001b[2J",
				"round": "6f1d2c3e-0000-4000-8000-000000000001",
				"ranges": [{"topic": "clicks", "generation": 1, "partition": 0, "from": 7, "to": 8}],
				"valid_through": "2026-01-02T03:04:05.12Z"
			}}]}]}`)
}

func TestAuditChoosesItsTables(t *testing.T) {
	l := newStagedLake(t)
	l.create("web.untouched")
	l.expect(l.run(0, "audit"), `No table`)
	for _, name := range []string{"web.clicks", "web.clicks_dead_letters", "shop.orders"} {
		l.commit(name, 1, 0, 1, `[{"id":1}]`)
	}
	l.expect(l.run(0, "audit"), `^web.clicks:`, `^web.clicks_dead_letters:`, `^shop.orders:`, `!untouched`)
	l.expect(l.run(0, "audit", "--table", "web.clicks"), `^web.clicks:`, `^web.clicks_dead_letters:`, `!orders`)
	l.expect(l.run(0, "audit", "--table", "web.untouched"), `No commits to check`, `!OK`)
	l.expect(l.run(0, "audit", "--table", "shop.orders", "--group", "other"), `group sink; clicks`,
		`No commits to check`, `!OK`)
	l.expect(l.run(1, "audit", "--table", "web.typo"), `web.typo: no such table`)
	l.expect(l.run(2, "audit", "--limit", "-1"), `--limit`)

	file := l.dir + "/icefence.yaml"
	l.check(os.WriteFile(file, []byte("pipelines:\n  a: {topic: a, table: shop.orders}\n  b: {topic: b, table: "+
		"shop.missing}\n"), 0o600))
	l.expect(l.run(1, "audit", "--config", file), `^shop.orders:`, `shop.missing: no such table`, `!web.clicks`)
}

func TestAuditFailsOnAViolationThatItDoesNotList(t *testing.T) {
	l := newStagedLake(t)
	l.commit("web.clicks", 2, 0, 5, `[{"id":1}]`)
	l.commit("web.clicks", 1, 4, 6, `[{"id":2}]`)
	l.commit("web.clicks", 2, 6, 7, `[{"id":3}]`)
	l.expect(l.run(1, "audit", "--limit", "1"), `the newest 1 listed`, `^VIOLATION epoch_fell .*from 2 to 1`,
		`^VIOLATION overlap .*\[4, 6\)`, `web.clicks has 2 violations`, `!OK`)
	l.expect(l.run(1, "audit", "--json"), `"kind": "overlap"`)
}

func TestAuditMarksForeignSnapshots(t *testing.T) {
	row := snapshotRow(catalog.Snapshot{Foreign: true, Operation: "replace", Engine: "spark", RemovedRows: 1200}, nil)
	if got, want := row[len(row)-1], "FOREIGN replace by spark; removed files of 1,200 rows"; got != want {
		t.Errorf("source = %q, want %q", got, want)
	}
}

func TestReadingCommandsCreateNothing(t *testing.T) {
	l := stagedLake{T: t, dir: t.TempDir() + "/typo"}
	for _, command := range []string{"audit", "show"} {
		l.expect(l.run(1, command), `no catalog in .*typo`)
	}
	if _, err := os.Stat(l.dir); err == nil {
		t.Error("the folder was made")
	}
}

func TestAuditShowsUpkeep(t *testing.T) {
	row := snapshotRow(catalog.Snapshot{Operation: "replace", RemovedRows: 12,
		Commit: &catalog.Commit{Group: "g", Upkeep: "compaction"}}, []string{"g"})
	if got, want := row[len(row)-1], "UPKEEP compaction; removed files of 12 rows"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAuditShowsAKeyedTable(t *testing.T) {
	l := newStagedLake(t)
	id := iceberg.NestedField{ID: 1, Name: "id\x1b[2J", Type: iceberg.PrimitiveTypes.Int64, Required: true}
	_, err := l.catalog.Tables().Create(t.Context(), "shop.orders",
		dest.Definition{Schema: iceberg.NewSchemaWithIdentifiers(0, []int{1}, id), Spec: *iceberg.UnpartitionedSpec})
	l.check(err)
	commit := func(from int64, counts control.KeyCounts) {
		head, err := l.catalog.Head(t.Context(), "shop.orders")
		l.check(err)
		l.check(l.catalog.Destination(&config.Config{}).Swap(t.Context(), "shop.orders", head, ledger.Change{
			State: ledger.State{Key: &control.Key{Fields: []int{1}, Order: "at", Deletes: "shop.orders_deletes"}},
			Steps: []ledger.Step{
				{Append: &ledger.Append{Topic: "orders", Ranges: []control.Span{{From: from, To: from + 5}}}},
				{Resolution: &control.Resolution{Counts: counts}},
			},
		}))
	}
	commit(0, control.KeyCounts{Inserted: 2, Updated: 1, Deleted: 2})
	l.expect(l.run(0, "audit"), `^Key: \(id\\x1b\[2J\) ordered by at with deletes in shop.orders_deletes$`,
		`orders 0:\[0,5\); 2 inserted, 1 updated, 2 deleted$`)
	l.expect(l.run(0, "audit", "--json"), `"deletes_table": "shop.orders_deletes"`, `"keyed": {\s+"inserted": 2,`)

	commit(5, control.KeyCounts{Deleted: 1})
	l.expect(l.run(1, "audit"), `^VIOLATION wrong_deletes .* deleted 1, but its files change the table's rows by \+0$`)
}
