package main

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	icesql "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/kafkatest"
)

const verifyPlain = `Group sink at TIME: offsets below the frontier

Table web.clicks (snapshot ID), topic clicks (2 partitions)
OFFSETS  ACCOUNTED AS
      4  rows
      2  dropped by a rule
      1  erased: deleted by another engine
      3  missing
      0  repeated

PROBLEM  PARTITION  OFFSETS  HAD LANDED  CHANGED BY
missing          0  1-2  yes, snapshot ID  snapshot ID: replace by Spark\x1b[2J at TIME
missing          1  3  yes, snapshot ID  snapshot ID: replace by Spark\x1b[2J at TIME

FAILED: 3 of 10 offsets. To repair, run this with the same connection settings:
  icefence offsets replay --table web.clicks --topic clicks --from 0:1,1:3
icefence: table web.clicks differs from topic clicks at 3 offsets
`

const verifyDocument = `{"ok":false,"group":"sink","time":"TIME","until":"TIME","accounts":[{
"table":"web.clicks","topic":"clicks","snapshot_id":"ID",
"ranges":[{"partition":0,"from":0,"to":5},{"partition":1,"from":0,"to":5}],"offsets":10,
"counts":{"aborted":0,"before_start":0,"compacted":0,"dead_letter":0,"deleted":0,"dropped":2,"erased":1,"marker":0,
"mismatched":0,"missing":3,"repeated":0,"row":4,"skipped":0,"unexpected":0},
"findings":[{"problem":"missing","partition":0,"from":1,"to":3,HISTORY},
{"problem":"missing","partition":1,"from":3,"to":4,HISTORY}],
"unlisted":0,"replay_from":{"0":1,"1":3},"notes":[],
"repair":"icefence offsets replay --table web.clicks --topic clicks --from 0:1,1:3"}],"errors":[]}`

const verifyHistory = `"landed":"yes","landed_in":{"table":"web.clicks","id":"ID","time":"TIME",` +
	`"operation":"append","foreign":false,"engine":"icefence"},` +
	`"changed_by":{"table":"web.clicks","id":"ID","time":"TIME",` +
	`"operation":"replace","foreign":true,"engine":"Spark\u001b[2J"}`

func unpadded(text string) string {
	return regexp.MustCompile(`(\S)  +`).ReplaceAllString(text, "$1  ")
}

// relabelAsReplace makes a table's last snapshot claim that it changed no row, as a faulty compaction would.
func relabelAsReplace(t *testing.T, other *icesql.Catalog, loaded *table.Table) {
	t.Helper()
	faulty := *loaded.CurrentSnapshot()
	faulty.SnapshotID, faulty.SequenceNumber = faulty.SnapshotID^1, faulty.SequenceNumber+1
	faulty.Summary.Operation = table.OpReplace
	if faulty.FirstRowID != nil {
		faulty.FirstRowID = new(loaded.Metadata().NextRowID())
	}
	_, _, err := other.CommitTable(t.Context(), loaded.Identifier(), nil, []table.Update{
		table.NewAddSnapshotUpdate(&faulty),
		table.NewSetSnapshotRefUpdate(table.MainBranch, faulty.SnapshotID, table.BranchRef, 0, 0, 0),
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestVerifyOutput(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster := kafkatest.Start(t, kfake.SeedTopics(2, "clicks"))
	producer := kafkatest.Client(t, cluster.ListenAddrs())
	for id := range int32(10) {
		record := &kgo.Record{Topic: "clicks", Partition: id / 5}
		if id%5 < 4 {
			record.Value = fmt.Appendf(nil, `{"id":%d}`, id)
		}
		check(producer.ProduceSync(t.Context(), record).FirstErr())
	}
	dir := t.TempDir()
	run := func(status int, line string) (stdout, stderr string) {
		t.Helper()
		var out, errs bytes.Buffer
		args := append(strings.Fields(line), "--brokers", cluster.ListenAddrs()[0], "--group", "sink",
			"--topic", "clicks", "--dir", dir)
		if got := execute(t.Context(), args, nil, nil, &out, &errs); got != status {
			t.Fatalf("%s: status %d, want %d\n%s%s", line, got, status, &out, &errs)
		}
		stable := regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`).ReplaceAllString(out.String(), "TIME")
		return regexp.MustCompile(`\d{9,}`).ReplaceAllString(stable, "ID"), errs.String()
	}
	run(0, "run --once --interval 1h --table web.clicks")
	out, _ := run(0, "verify --table web.clicks --since 2d")
	if !strings.HasSuffix(out, "\nOK: 10 offsets accounted for.\n") {
		t.Errorf("before any damage:\n%s", out)
	}

	db, err := sql.Open("sqlite", dir+"/catalog.db")
	check(err)
	defer db.Close()
	other, err := icesql.NewCatalog("icefence", db, icesql.SQLite, nil)
	check(err)
	loaded, err := other.LoadTable(t.Context(), []string{"web", "clicks"})
	check(err)
	loaded, err = loaded.Delete(t.Context(), iceberg.EqualTo[int64](iceberg.Reference("id"), 0), nil)
	check(err)
	// A faulty compaction loses three more rows.
	loaded, err = loaded.Delete(t.Context(), iceberg.IsIn[int64](iceberg.Reference("id"), 1, 2, 8),
		iceberg.Properties{"engine-name": "Spark\x1b[2J"})
	check(err)
	relabelAsReplace(t, other, loaded)

	out, errs := run(1, "verify --table web.clicks")
	if diff := cmp.Diff(unpadded(verifyPlain), unpadded(out+errs)); diff != "" {
		t.Errorf("plain output (-want +got):\n%s", diff)
	}
	out, _ = run(1, "verify --table web.clicks --until 2200-01-01 --json")
	var got bytes.Buffer
	check(json.Compact(&got, []byte(out)))
	document := strings.NewReplacer("\n", "", "HISTORY", verifyHistory).Replace(verifyDocument)
	if diff := cmp.Diff(document, got.String()); diff != "" {
		t.Errorf("JSON (-want +got):\n%s", diff)
	}
	if out, _ := run(1, "verify --table web.clocks --json"); !strings.Contains(out, `"ok": false`) ||
		!strings.Contains(out, "web.clocks does not exist") {
		t.Errorf("for a misspelt table:\n%s", out)
	}

	for line, want := range map[string]string{
		"verify": "give both --topic and --table",
		"verify --table web.clicks --since yesterday":     `--since: "yesterday" is not a time`,
		"verify --table web.clicks --until=":              `--until: "" is not a time`,
		"verify --table web.clicks --since 1h --until 2h": "must be before --until",
	} {
		if _, errs := run(2, line); !strings.Contains(errs, want) {
			t.Errorf("%s: %s, want %s", line, errs, want)
		}
	}
}

func TestAnotherGroupsExpiryHidesNoDeleteAndInventsNone(t *testing.T) {
	for name, deletes := range map[string]bool{"a delete": true, "none": false} {
		t.Run(name, func(t *testing.T) {
			g := newTestGroup(t, 1)
			g.must(g.cluster.CreateTopic("other", 1, nil))
			g.load(0, 10)
			if deletes {
				g.alter(func(_ *table.Table, txn *table.Transaction) error {
					return txn.Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("n"), int64(3)), nil)
				})
			}
			for n := 10; n < 14; n++ {
				g.produceTo("other", 0, numbered(n, n+1)...)
				g.cli(0, "run", "--once", "--group", "busy", "--topic", "other", "--upkeep-snapshot-count", "2")
			}
			g.wantText(g.cli(0, "audit"), "older ones have expired")
			g.cli(0, "verify")
			if deletes {
				g.wantText(g.cli(1, "offsets", "replay", "--from", "earliest"), "--restore-deleted")
			} else {
				g.cli(0, "offsets", "replay", "--from", "earliest")
			}
		})
	}
}
