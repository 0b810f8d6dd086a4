package main

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	icesql "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/kafkatest"
)

const verifyKeysPlain = `Keys of table shop.users (snapshot ID), by id
KEYS  ACCOUNTED AS
   1  current: the row is the winning record's
   1  deleted: no row, as the winner is a delete or a truncate
   1  missing
   1  stale
   1  resurrected
   1  repeated

PROBLEM  KEY  ROW IS FROM  WINNER
missing  "ann"  -  row at 0:1
stale  "bob"  0:2  row at 0:4
resurrected  "cy\x1b"  0:3  delete at 0:5
repeated  "dee"  1:0, 1:1  row at 1:1

FAILED: 4 of 6 keys. To repair, run this with the same connection settings:
  icefence offsets replay --table shop.users --topic users --from 0:1,1:1
icefence: table shop.users is wrong at 4 keys
`

const verifyKeysDocument = `[{"table":"shop.users","snapshot_id":"ID","key":["id"],
"ranges":{"users":[{"partition":0,"from":0,"to":6},{"partition":1,"from":0,"to":3}]},"keys":6,
"counts":{"before_start":0,"current":1,"dead_letter":0,"deleted":1,"edited":0,"gap":0,"missing":1,"no_origin":0,
"order_dependent":0,"record_gone":0,"repeated":1,"replaying":0,"restarted":0,"resurrected":1,"skipped":0,"stale":1,
"unexpected":0},"moved":0,"findings":[
{"class":"missing","key":"\"ann\"","row_count":0,"rows":[],"winner":{AT:0,"offset":1,"op":"row"}},
{"class":"stale","key":"\"bob\"","row_count":1,"rows":[{AT:0,"offset":2}],"winner":{AT:0,"offset":4,"op":"row"}},
{"class":"resurrected","key":"\"cy\\x1b\"","row_count":1,"rows":[{AT:0,"offset":3}],
"winner":{AT:0,"offset":5,"op":"delete"}},
{"class":"repeated","key":"\"dee\"","row_count":2,"rows":[{AT:1,"offset":0},{AT:1,"offset":1}],
"winner":{AT:1,"offset":1,"op":"row"}}],
"unverifiable":[],"replay_from":{"users":{"0":1,"1":1}},"notes":[],
"repairs":["icefence offsets replay --table shop.users --topic users --from 0:1,1:1"]}]`

// keyedRecord returns an update of a user or, with an op of "d", a delete. A truncate exists only in a mirror.
func keyedRecord(mirror bool, op, id string) *kgo.Record {
	quoted, _ := json.Marshal(id)
	row := fmt.Sprintf(`{"id":%s}`, quoted)
	envelope := func(before, after string) []byte {
		return fmt.Appendf(nil, `{"before":%s,"after":%s,"op":%q,"ts_ms":1,`+
			`"source":{"connector":"postgresql","db":"shop","schema":"public","table":"users","lsn":1}}`,
			before, after, op)
	}
	switch {
	case op == "t":
		return &kgo.Record{Value: envelope("null", "null")}
	case mirror && op == "d":
		return &kgo.Record{Key: []byte(row), Value: envelope(row, "null")}
	case mirror:
		return &kgo.Record{Key: []byte(row), Value: envelope("null", row)}
	case op == "d":
		return &kgo.Record{Key: []byte(id)}
	}
	return &kgo.Record{Key: []byte(id), Value: []byte(row)}
}

func TestVerifyNamesWrongKeysAndTheirRepair(t *testing.T) {
	for _, settings := range []string{"key: id", "mirror: debezium"} {
		for _, version := range []string{"2", "3"} {
			t.Run(settings+" on version "+version, func(t *testing.T) {
				t.Parallel()
				testVerifyKeys(t, settings, version)
			})
		}
	}
}

func testVerifyKeys(t *testing.T, settings, version string) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster := kafkatest.Start(t, kfake.SeedTopics(2, "users"))
	producer := kafkatest.Client(t, cluster.ListenAddrs())
	mirror, sentAt := strings.Contains(settings, "mirror"), time.Now().UTC().Truncate(time.Second)
	send := func(partition int32, op string, ids ...string) {
		for _, id := range ids {
			record := keyedRecord(mirror, op, id)
			record.Topic, record.Partition, record.Timestamp = "users", partition, sentAt
			check(producer.ProduceSync(t.Context(), record).FirstErr())
		}
	}
	dir := t.TempDir()
	file := filepath.Join(dir, "icefence.yaml")
	const yaml = "{brokers: %q, group: sink, topic: users, table: shop.users, dir: %q, %s, " +
		"properties: {format-version: %q}}"
	check(os.WriteFile(file, fmt.Appendf(nil, yaml, cluster.ListenAddrs()[0], dir, settings, version), 0o600))
	run := func(status int, line string) string {
		t.Helper()
		var out, errs bytes.Buffer
		args := append(strings.Fields(line), "--config", file)
		if got := execute(t.Context(), args, nil, nil, &out, &errs); got != status {
			t.Fatalf("%s: status %d, want %d\n%s%s", line, got, status, &out, &errs)
		}
		return regexp.MustCompile(`\d{9,}`).ReplaceAllString(out.String()+errs.String(), "ID")
	}
	expectOK := func() {
		t.Helper()
		run(0, "run --once --interval 1h")
		if out := run(0, "verify"); !strings.HasSuffix(out, "\nOK: 6 keys proved.\n") {
			t.Errorf("verify printed:\n%s", out)
		}
	}
	send(0, "u", "eve", "ann", "bob", "cy\x1b", "bob")
	send(0, "d", "cy\x1b")
	send(1, "u", "dee", "dee")
	send(1, "d", "fay")
	expectOK()

	db, err := sql.Open("sqlite", dir+"/catalog.db")
	check(err)
	defer db.Close()
	other, err := icesql.NewCatalog("icefence", db, icesql.SQLite, nil)
	check(err)
	loaded, err := other.LoadTable(t.Context(), []string{"shop", "users"})
	check(err)
	if got := fmt.Sprint(loaded.Metadata().Version()); got != version {
		t.Fatalf("the table has format version %s", got)
	}
	// A faulty compaction loses all rows, and a faulty job puts back others.
	loaded, err = loaded.Delete(t.Context(), iceberg.AlwaysTrue{}, nil)
	check(err)
	relabelAsReplace(t, other, loaded)
	loaded, err = other.LoadTable(t.Context(), loaded.Identifier())
	check(err)
	schema, err := table.SchemaToArrowSchema(loaded.Schema(), nil, true, false)
	check(err)
	const old = `{"id":"%s","_kafka":{"topic":"users","partition":%d,"offset":%d,"timestamp":"TIME"}}`
	rows := fmt.Sprintf("["+strings.Repeat(old+",", 4)+old+"]",
		"eve", 0, 0, "bob", 0, 2, `cy\u001b`, 0, 3, "dee", 1, 0, "dee", 1, 1)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema,
		strings.NewReader(strings.ReplaceAll(rows, "TIME", sentAt.Format(time.RFC3339))))
	check(err)
	reader, err := array.NewRecordReader(schema, []arrow.RecordBatch{batch})
	check(err)
	_, err = loaded.Append(t.Context(), reader, nil)
	check(err)

	out := run(1, "verify")
	_, keys, _ := strings.Cut(out, "Keys of")
	if diff := cmp.Diff(unpadded(verifyKeysPlain), unpadded("Keys of"+keys)); diff != "" {
		t.Errorf("plain output (-want +got):\n%s", diff)
	}
	var document struct {
		Keys json.RawMessage `json:"keyed_tables"`
	}
	check(json.NewDecoder(strings.NewReader(run(1, "verify --json"))).Decode(&document))
	var got bytes.Buffer
	check(json.Compact(&got, document.Keys))
	want := strings.NewReplacer("\n", "", "AT", `"topic":"users","partition"`).Replace(verifyKeysDocument)
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("JSON (-want +got):\n%s", diff)
	}

	run(0, "offsets replay --table shop.users --topic users --from 0:1,1:1 --yes")
	if mirror {
		sentAt = sentAt.Add(time.Second)
		expectOK()
		send(0, "t", "")
	}
	expectOK()
}
