package shape

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/spec"
)

const (
	postgres = `{"connector":"postgresql","db":"shop","schema":"public","table":"t","lsn":258}`
	mongo    = `{"connector":"mongodb","ts_ms":1000,"db":"shop","collection":"t","ord":2}`
	oid      = "596e275826f08b2730779e1f"
	left     = `"` + placeholder + `"`
)

func envelope(op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":%s,"op":%q,"ts_ms":1500}`, before, after, postgres, op)
}

func document(op, after string) string {
	if after != "null" {
		after = strconv.Quote(after)
	}
	return fmt.Sprintf(`{"before":null,"after":%s,"updateDescription":null,"source":%s,"op":%q}`, after, mongo, op)
}

func documentKeyOf(id string) string { return `{"id":` + strconv.Quote(id) + `}` }

func TestAMirrorReadsEnvelopes(t *testing.T) {
	const key, row = `{"id":1}`, `{"id":1,"v":2}`
	keyedTable{Pipeline: spec.Pipeline{Mirror: spec.MirrorDebezium}}.expect(t,
		reading{"the whole change column", key, envelope("c", "null", row), `row {"id":1,"v":2,"_cdc":{"op":"I",` +
			`"ts":"1970-01-01T00:00:01.5Z","log_position":"AQAAAAAAAAEC"}} by [id]`})
	mirror().expect(t,
		reading{"a read", key, envelope("r", "null", row), `row {"id":1,"v":2,"_cdc":{"op":"I"}} by [id]`},
		reading{"an update", key, envelope("u", row, row), `row {"id":1,"v":2,"_cdc":{"op":"U"}} by [id]`},
		reading{"a delete", key, envelope("d", `{"id":0,"v":0}`, "null"), `delete {"id":1} by [id]`},
		reading{"with a new row", key, envelope("d", row, row), `delete {"id":1} by [id]`},
		reading{"no old row", key, envelope("d", "null", "null"), `delete {"id":1} by [id]`},
		reading{"a tombstone", key, "", `delete {"id":1} by [id]`},
		reading{"a truncate", "", envelope("t", "null", "null"), `truncate`},
		reading{"a key with a schema", `{"schema":{},"payload":{"id":1}}`, "", `delete {"id":1} by [id]`},
		reading{"a key that an envelope has too", `{"ts_ms":5}`, envelope("c", "null", `{"ts_ms":5}`),
			`row {"ts_ms":5,"_cdc":{"op":"I"}} by [ts_ms]`},
		reading{"a field that a transform added", key, `{"dc":"eu",` + envelope("c", "null", row)[1:],
			`row {"id":1,"v":2,"_cdc":{"op":"I"}} by [id]`},
		reading{"the key added too", key, `{"id":1,` + envelope("d", row, "null")[1:], "error: may be an envelope or"},
		reading{"no new row", key, envelope("u", row, "null"), `error: its "after" is no object`},
		reading{"no key", "", envelope("c", "null", row), "error: give the source table a primary key"},
		reading{"a key of no fields", `1`, envelope("c", "null", row), "error: set key-format"},
		reading{"the tombstone of no key", "", "", "drop"},
	)
	mirror().with(spec.Columns{Rename: map[string]string{"K": "Key"}, Lowercase: true}).expect(t,
		reading{"shaped names", `{"K":1,"a.B":2}`, "", `delete {"Key":1,"a.B":2} by [Key a.B]`})
	mirror().with(spec.Columns{Include: []string{"v"}}).expect(t,
		reading{"a key left out", key, envelope("c", "null", row), `error: leaves out the key column "id"`})
}

func TestARoutedTopicKeepsItsSourceTablesApart(t *testing.T) {
	const field = `"__dbz__physicalTableIdentifier":"shop.t1"`
	mirror().having("__dbz__physicalTableIdentifier: string").expect(t,
		reading{"a row", `{"id":1,` + field + `}`, envelope("c", "null", `{"id":1}`),
			`row {"id":1,` + field + `,"_cdc":{"op":"I"}} by [id __dbz__physicalTableIdentifier]`},
		reading{"a tombstone", `{"id":1,` + field + `}`, "",
			`delete {"id":1,` + field + `} by [id __dbz__physicalTableIdentifier]`},
		reading{"a truncate", "", envelope("t", "null", "null"), "error: one of several source tables"},
	)
}

func TestTheKeySettingOverridesTheRecordsKey(t *testing.T) {
	const key, old, changed = `{"id":1}`, `{"id":1,"mail":"a"}`, `{"id":1,"mail":"b"}`
	const row = `row {"id":1,"mail":"b","_cdc":{"op":"U"}}`
	mirror("mail").expect(t,
		reading{"a delete", key, envelope("d", old, "null"), `delete {"mail":"a"}`},
		reading{"with no Kafka key", "", envelope("d", old, "null"), `delete {"mail":"a"}`},
		reading{"its tombstone", key, "", "drop"},
		reading{"without the column", key, envelope("d", key, "null"), "error: REPLICA IDENTITY FULL"},
		reading{"an update", key, envelope("u", changed, changed), row},
		reading{"with no old row", key, envelope("u", "null", changed), "error: REPLICA IDENTITY FULL"},
		reading{"with a blank in its place", key, envelope("d", `{"id":1,"mail":""}`, "null"), "error: '' or 0"},
		reading{"a blank with no primary key", "", envelope("d", `{"mail":""}`, "null"), `delete {"mail":""}`},
		reading{"a changed key", key, envelope("u", old, changed), `delete {"mail":"a"} ` + row},
		reading{"the key of StringConverter", `"Struct{id=1}"`, envelope("u", "null", changed), row},
		reading{"its tombstone", `"Struct{id=1}"`, "", "drop"},
		reading{"a key that is another column", `1`, envelope("u", "null", changed), "error: would delete another row"},
		reading{"a key that is the column", `"b"`, changed, row},
		reading{"its tombstone", `"b"`, "", `delete {"mail":"b"}`},
		reading{"flattened, with no way to delete", key, changed, "error: delete.tombstone.handling.mode=rewrite"},
		reading{"flattened and marked", key, `{"id":1,"mail":"a","__deleted":"true"}`, `delete {"mail":"a"}`},
	)
}

func TestAMirrorReadsFlattenedRows(t *testing.T) {
	const key, deleted = `{"id":1}`, `delete {"id":1} by [id]`
	upsert := func(name, row string) reading {
		return reading{name, key, row, "row " + row[:len(row)-1] + `,"_cdc":{"op":"U"}} by [id]`}
	}
	mirror().expect(t,
		upsert("no marker", `{"id":1,"v":2}`),
		upsert("a column named op", `{"id":1,"op":"d"}`),
		upsert("and others of an envelope", `{"id":1,"op":"d","before":{"id":2},"after":null,"source":"web"}`),
		upsert("as a transaction marker begins", `{"id":1,"status":"END"}`),
		upsert("columns named schema and payload", `{"id":1,"schema":{},"payload":{"op":"d"}}`),
		upsert("a column named ddl", `{"id":1,"source":"x","ddl":"DROP"}`),
		reading{"only an envelope's names", `{"op":"d"}`, `{"op":"d","after":"x"}`,
			`row {"op":"d","after":"x","_cdc":{"op":"U"}} by [op]`},
		reading{"as a heartbeat", `{"ts_ms":5}`, `{"ts_ms":5}`, `row {"ts_ms":5,"_cdc":{"op":"U"}} by [ts_ms]`},
		reading{"markers go, other fields stay", key, `{"id":1,"__deleted":"false","__op":"c","__lsn":9}`,
			`row {"id":1,"__lsn":9,"_cdc":{"op":"I"}} by [id]`},
		reading{"deleted as text", key, `{"id":1,"__deleted":"true"}`, deleted},
		reading{"as a boolean", key, `{"id":1,"__deleted":true}`, deleted},
		reading{"by its op", key, `{"id":1,"__op":"d"}`, deleted},
		reading{"a truncate", "", `{"__op":"t","__deleted":"false"}`, "truncate"},
		reading{"another marker", key, `{"id":1,"__deleted":"yes"}`, `error: __deleted is "yes"`},
	)
}

func TestWhatChangesNoRowIsDroppedOrRefused(t *testing.T) {
	mirror().expect(t,
		reading{"a heartbeat", `{"serverName":"shop"}`, `{"ts_ms":1}`, "drop"},
		reading{"a transaction", `{"id":"5:6"}`, `{"status":"END","id":"5:6","event_count":2,"ts_ms":1}`, "drop"},
		reading{"a schema change", `{"databaseName":"shop"}`,
			`{"source":` + postgres + `,"ts_ms":1,"databaseName":"shop","ddl":null,"tableChanges":[]}`, "drop"},
		reading{"a logical message", `{"prefix":"p"}`,
			`{"op":"m","ts_ms":1,"source":` + postgres + `,"message":{"prefix":"p","content":"AA=="}}`, "drop"},
		reading{"a signal", `"shop"`, `{"type":"execute-snapshot","data":{}}`, "error: key has no fields"},
		reading{"the schema history", "", `{"source":{"server":"shop"},"ddl":"DROP"}`, "error: exclude its topic"},
		reading{"a foreign record", `{"id":1}`, `{"type":"x"}`, "error: neither an envelope"},
		reading{"a CloudEvent", `{"id":1}`, `{"id":"x","iodebeziumop":"d","data":{}}`, "error: CloudEvent"},
		reading{"a wrapped envelope", `{"id":1}`, `{"schema":{},"payload":` + envelope("d", "null", "null") + `}`,
			"error: set format to connect-json"},
		reading{"a wrapped row", `{"id":1}`, `{"schema":null,"payload":{"id":1}}`, "error: connect-json"},
		reading{"another op", `{"id":1}`, envelope("x", "null", "null"), "error: changes no row"},
		reading{"no object", `{"id":1}`, `[]`, "error: must be an object"},
	)
}

func TestAMirrorReadsMongoDBsDocuments(t *testing.T) {
	key, deleted := documentKeyOf(`{"$oid": "`+oid+`"}`), `delete {"_id":"`+oid+`"} by [_id]`
	mirror().expect(t,
		reading{"an insert", key, document("c", `{"_id": {"$oid": "`+oid+`"},"id": 5,"v": `+left+`}`),
			`row {"_id":"` + oid + `","id":5,"v":` + left + `,"_cdc":{"op":"I"}} by [_id]`},
		reading{"a delete", key, document("d", "null"), deleted},
		reading{"a compound _id", documentKeyOf(`{"a": 1,"b": {"$date": "1970-01-01T00:00:01Z"}}`),
			document("u", `{"_id": {"a": {"$numberLong": "1"},"b": {"$date": 1000}}}`),
			`row {"_id":"{\"a\":1,\"b\":\"1970-01-01T00:00:01Z\"}","_cdc":{"op":"U"}} by [_id]`},
		reading{"no full document", key, document("u", "null"), "error: capture.mode to change_streams_update_full"},
		reading{"a broken document", key, document("c", `{"a":`), "error: after is not MongoDB's extended JSON"},
		reading{"flattened", `{"id":"` + oid + `"}`, `{"_id":"` + oid + `","id":5,"__deleted":false}`,
			`row {"_id":"` + oid + `","id":5,"_cdc":{"op":"U"}} by [_id]`},
		reading{"flattened and deleted", `{"id":"` + oid + `"}`, `{"__deleted":true}`, deleted},
		reading{"a table's column named _id", `{"id":1}`, `{"id":1,"_id":2}`,
			`row {"id":1,"_id":2,"_cdc":{"op":"U"}} by [id]`},
		reading{"a first tombstone", key, "", deleted},
		reading{"one that may be a row's", documentKeyOf("1004"), "", "drop"},
	)
	mirror().having("_id: long").expect(t,
		reading{"a document's tombstone", documentKeyOf("1004"), "", `delete {"_id":1004} by [_id]`},
		reading{"flattened", `{"id":"` + oid + `"}`, "", deleted},
	)
	mirror().having("id: string").expect(t,
		reading{"a row's tombstone", documentKeyOf(`"1004"`), "", `delete {"id":"\"1004\""} by [id]`},
		reading{"a column _id of the same value", `{"id":1}`, `{"id":1,"_id":1}`,
			`row {"id":1,"_id":1,"_cdc":{"op":"U"}} by [id]`},
	)
	mirror().with(spec.Columns{Rename: map[string]string{"_id": "id"}}).having("id: string").expect(t,
		reading{"renamed", key, "", `delete {"id":"` + oid + `"} by [id]`})
}

func TestExtendedJSONBecomesTypedValues(t *testing.T) {
	const uuid = `"c//SZESzTGmQ6OfR38A11A=="`
	rules := NewRules(spec.Pipeline{}, &json.Decoder{})
	for text, want := range map[string]struct {
		kind decode.Kind
		text string
	}{
		`{"$oid":"` + oid + `"}`:                             {decode.Text, oid},
		`{"$numberLong":"-9007199254740993"}`:                {decode.Int, "-9007199254740993"},
		`{"$numberInt":"7"}`:                                 {decode.Int, "7"},
		`{"$numberDouble":"-Infinity"}`:                      {decode.Double, "-Infinity"},
		`{"$numberDecimal":"19.990"}`:                        {decode.Text, "19.990"},
		`{"$date":1500}`:                                     {decode.TimestampTz, "1970-01-01T00:00:01.5Z"},
		`{"$date":"2026-01-31T09:00:00.001Z"}`:               {decode.TimestampTz, "2026-01-31T09:00:00.001Z"},
		`{"$date":{"$numberLong":"-1"}}`:                     {decode.TimestampTz, "1969-12-31T23:59:59.999Z"},
		`{"$binary":"AQI=","$type":"00"}`:                    {decode.Bytes, "AQI="},
		`{"$binary":{"base64":` + uuid + `,"subType":"03"}}`: {decode.Bytes, uuid[1 : len(uuid)-1]},
		`{"$binary":` + uuid + `,"$type":"04"}`:              {decode.UUID, "73ffd264-44b3-4c69-90e8-e7d1dfc035d4"},
		`{"$timestamp":{"t":1,"i":2}}`:                       {decode.Object, `{"t":1,"i":2}`},
		`{"$undefined":true}`:                                {decode.Null, "null"},
		`{"$ref":"c","$id":{"$numberLong":"1"}}`:             {decode.Object, `{"$ref":"c","$id":1}`},
		`[{"$numberLong":"x"},{"a":{"$numberInt":"1"}}]`:     {decode.List, `[{"$numberLong":"x"},{"a":1}]`},
	} {
		got, recordErr := rules.parseExtended(decode.NewTree(10, 0), "it", []byte(text))
		if recordErr != nil || got.Kind != want.kind || string(got.AppendText(nil)) != want.text {
			t.Errorf("%s: %+v, %v", text, got, recordErr)
		}
	}
}

// Tables store log positions, so these values may never change.
func TestLogPositionsAreFixedAndSortInTheLogsOrder(t *testing.T) {
	read := mirror().reader(t)
	for _, log := range [][]struct{ source, want string }{{
		{`"lsn":null`, ""},
		{`"lsn":255,"txId":9`, "01 00000000000000ff"},
		{`"sequence":"[]","lsn":4294967296`, "01 0000000100000000"},
	}, {
		{`"file":"","pos":0`, ""},
		{`"file":"a.b-bin.999999","pos":700,"row":0`, "02 00000000000f423f 00000000000002bc 0000000000000000"},
		{`"file":"a.b-bin.1000000","pos":4,"row":1`, "02 00000000000f4240 0000000000000004 0000000000000001"},
	}, {
		{`"change_lsn":null,"commit_lsn":"00000027:00000758:0005","event_serial_no":null`,
			"03 00000027000007580005 00000000000000000000 0000000000000000"},
		// The delete and the insert of a changed key differ only in their serial numbers.
		{`"change_lsn":"00000027:00000ac0:0002","commit_lsn":"00000027:00000AC0:0007","event_serial_no":1`,
			"03 0000002700000ac00007 0000002700000ac00002 0000000000000001"},
		{`"change_lsn":"00000027:00000ac0:0002","commit_lsn":"00000027:00000ac0:0007","event_serial_no":2`,
			"03 0000002700000ac00007 0000002700000ac00002 0000000000000002"},
	}, {
		{`"ts_ms":0,"ord":-1`, "04 0000000000000000 0000000000000000"},
		{`"ts_ms":1000,"ord":256,"lsid":null`, "04 00000000000003e8 0000000000000100"},
	}} {
		previous := ""
		for _, place := range log {
			flattened := strings.ReplaceAll(","+place.source, `,"`, `,"__source_`)
			for _, value := range []string{`{"op":"d","source":{` + place.source + `}}`, `{"id":1` + flattened + `}`} {
				change, recordErr := read(`{"id":1}`, value)
				if got := hex.EncodeToString(change.LogPosition); got != strings.ReplaceAll(place.want, " ", "") {
					t.Errorf("%s: %s, %v", value, got, recordErr)
				}
			}
			if place.want < previous {
				t.Errorf("%s sorts too early", place.source)
			}
			previous = place.want
		}
	}
}

func TestAMirrorNeverStoresAPlaceholder(t *testing.T) {
	const key, partial = `{"id":1}`, `{"id":1,"Notes":` + left + `}`
	update := func(want string) reading { return reading{"an update", key, envelope("u", "null", partial), want} }
	listed := func(columns, names string) string {
		return `row {"id":1,` + columns + `,"_cdc":{"op":"U","unchanged":[` + names + `],"inherited":null}} by [id]`
	}
	open := listed(`"Notes":null`, `"Notes"`)
	mirror().expect(t,
		update(open),
		reading{"flattened", key, partial, open},
		reading{"a full old row", key, envelope("u", `{"id":1,"Notes":"long"}`, partial),
			`row {"id":1,"Notes":"long","_cdc":{"op":"U"}} by [id]`},
		reading{"an old row without it", key, envelope("u", `{"id":1,"Notes":""}`, partial), open},
		reading{"or with a placeholder", key, envelope("u", partial, partial), open},
		reading{"a snapshot's real value", key, envelope("r", "null", partial),
			`row {"id":1,"Notes":` + left + `,"_cdc":{"op":"I"}} by [id]`},
		reading{"a key's column", `{"id":"long"}`, envelope("u", "null", `{"id":`+left+`}`),
			`row {"id":"long","_cdc":{"op":"U"}} by [id]`},
		reading{"in the key too", `{"id":` + left + `}`, "", "error: is part of the key"},
	)
	mirror("notes").expect(t, update("error: is part of the key"))

	for want, columns := range map[string]spec.Columns{
		`row {"id":1,"_cdc":{"op":"U"}} by [id]`:             {Exclude: []string{"notes", "_cdc.unchanged"}},
		`row {"id":1,"Notes":"x","_cdc":{"op":"U"}} by [id]`: {Set: map[string]string{"notes": "x"}},
		listed(`"Notes":null`, `"notes"`):                    {Lowercase: true},
		listed(`"Notes":null`, `"Notes"`):                    {Include: []string{"id", "notes.inner"}},
		listed(`"n":null,"c":null`, `"n","c"`): {
			Rename: map[string]string{"notes": "n"}, Copy: map[string]string{"value.after.notes": "c"},
		},
		"error: leaves out _cdc.unchanged": {Exclude: []string{"_cdc"}},
		"error: leaves out _cdc.inherited": {Exclude: []string{"_cdc.inherited.topic"}},
		"error: columns.copy takes":        {Exclude: []string{"notes"}, Copy: map[string]string{"value": "all"}},
		"error: columns.copy takes other":  {Copy: map[string]string{"value.after.notes.inner": "c"}},
		"error: columns.set adds a field":  {Set: map[string]string{"notes.inner": "x"}},
	} {
		mirror().with(columns).expect(t, update(want))
	}
	mirror().with(spec.Columns{Copy: map[string]string{"value.before": "old"}}).expect(t,
		reading{"copied", key, envelope("u", partial, key), "error: takes from the old row"})

	const columns = "id: long, notes: string, _cdc: struct<op: string"
	frozen, dropped, renamed := mirror().having(columns+">"), mirror().having(columns+">"), mirror()
	frozen.frozen, dropped.former = true, columns+", unchanged: list<string>>"
	renamed.columns, renamed.former = "id: long, body: string", "id: long, notes: string"
	frozen.expect(t, update("error: lacks _cdc.unchanged"))
	dropped.expect(t, update("error: lacks _cdc.unchanged"))
	renamed.expect(t, update(listed(`"Notes":null`, `"body"`)))
	mirror().having("id: long, _cdc: string").expect(t, update("error: another type"))
	mirror().having(columns+", unchanged: string>").expect(t, update("error: another type"))
}

func TestAMirrorsDeadLetterLacksTheExcludedColumns(t *testing.T) {
	const row = `{"id":1,"ssn":"secret"}`
	decoder, tree := &json.Decoder{}, decode.NewTree(10, 0)
	rules := NewRules(mirror().with(spec.Columns{Exclude: []string{"ssn"}}).Pipeline, decoder)
	for text, want := range map[string]string{
		row:                                   `{"id":1}`,
		`{"op":"c","after":` + row + `}`:      `{"op":"c","after":{"id":1}}`,
		`{"after":` + row + `}`:               "",
		`{"schema":{},"payload":` + row + `}`: "",
		`{"op":"c","after":` + strconv.Quote(row) + `}`: `{"op":"c"}`,
	} {
		value, got := tree.New(), ""
		if _, recordErr := decoder.Decode(tree, value, []byte(text), nil); recordErr != nil {
			t.Fatal(recordErr)
		}
		if kept := rules.Redact(tree, value); kept != nil {
			got = string(kept.AppendJSON(nil))
		}
		if got != want {
			t.Errorf("%s: %s", text, got)
		}
	}
}

func FuzzMirror(f *testing.F) {
	f.Add(`{"id":1}`, envelope("u", `{"id":2,"a":"x"}`, `{"id":1,"a":`+left+`}`))
	f.Add(`{"id":"a"}`, `{"id":"a","__deleted":"true","__op":"d","__file":"b.1","__pos":1}`)
	f.Add(`{"id":1}`, `{"op":"t","source":{"commit_lsn":"00000027:00000758:0005","change_lsn":"x"}}`)
	f.Add(documentKeyOf(`{"$oid":"`+oid+`"}`), document("c", `{"a":{"$binary":"AQI=","$type":"04"},"b":{"$date":1}}`))
	f.Add(documentKeyOf(`{"a":{"$numberLong":"1"}}`), "")
	copying := spec.Columns{Copy: map[string]string{"value.after.a": "b", "value.before": "c.d", "key": "k"}}
	var readers []func(key, value string) (Change, *column.RecordError)
	for _, table := range []keyedTable{
		mirror(), mirror().having("_id: string"), mirror("id").with(copying), keyedBy("a.b"), mirror("a", "id"),
	} {
		readers = append(readers, table.reader(f))
	}
	f.Fuzz(func(t *testing.T, key, value string) {
		for _, read := range readers {
			change, recordErr := read(key, value)
			if recordErr == nil && change.Truncates && (change.Row != nil || change.Deleted != nil) {
				t.Fatal(describe(change, nil))
			}
			for _, name := range change.Key {
				if recordErr == nil && change.Row.Field(name) == nil && change.Deleted.Field(name) == nil {
					t.Fatalf("%s lacks %s", describe(change, nil), name)
				}
			}
		}
	})
}
