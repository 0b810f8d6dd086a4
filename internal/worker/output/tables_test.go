package output

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"pgregory.net/rapid"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/worker/sink"
)

// These are the permanent mappings of docs/reference/tables.md. A case may be added, and none may change.
func TestInference(t *testing.T) {
	for name, c := range map[string]struct{ records, want, dead string }{
		"primitives": {
			`{"b":true,"l":1,"d":1.0,"s":"x","tz":"2026-01-02T03:04:05Z","ts":"2026-01-02 03:04:05",` +
				`"day":"2026-01-02","n":"42"}`,
			"{b:boolean l:long d:double s:string tz:timestamptz ts:timestamp day:string n:string}", "",
		},
		"long then double": {`{"a":1} {"a":2} {"a":1.5}`, "{a:double}", ""},
		"beyond long": {
			`{"a":1,"b":` + strings.Repeat("9", 39) + `,"c":1e999} {"a":18446744073709551615}`,
			"{a:decimal(38, 0) b:string c:string}", "",
		},
		"ids are not doubles": {`{"a":9007199254740993} {"a":9007199254740995} {"a":1.5}`, "{a:long}", "out_of_range"},
		"some zones":          {`{"a":"2026-01-02T03:04"} {"a":"2026-01-02T03:04+01"}`, "{a:timestamptz}", ""},
		"nothing typed":       {`{"a":null,"b":[],"c":{},"d":[null],"e":[{}],"f":{"g":null}}`, "{}", ""},
		"nested": {
			`{"a":[{"x":1},{"y":[[true]],"z":{}}],"b":{"c":{"d":"x"}}}`,
			"{a:[{x:long y:[[boolean]]}] b:{c:{d:string}}}", "",
		},
		"mixed in one record": {`{"a":[1,"x",{"b":2}],"c":[1,[],2.5]}`, "{a:[string] c:[double]}", ""},
		"no majority":         {`{"a":1} {"a":{"b":1}}`, "{a:string}", ""},
		"odd one first":       {`{"a":"n/a","junk":1} {"a":1} {"a":2}`, "{a:long}", "wrong_type"},
		"odd one converts":    {`{"a":"3"} {"a":1} {"a":2}`, "{a:long}", ""},
		"bad ones first": {
			`{"junk":1,} [1] {"junk":1,"junk":2} {"_KAFKA":{}} {"a":1}`, "{a:long}",
			"malformed not_an_object duplicate_key",
		},
		"case": {`{"Id":1} {"ID":2}`, "{Id:long}", ""},
		"dots": {
			`{"a":{"b":1}} {"a.b":2} {"_kafka.offset":1} {"c.d":1}`,
			"{a:{b:long} c.d:long a_b:long _kafka_offset:long}", "",
		},
		"every record loses": {
			`{"a":"x","b":1,"c":1} {"a":1,"b":"x","c":1} {"a":1,"b":1,"c":"x"}`, "{a:string b:long c:long}",
			"wrong_type wrong_type",
		},
		"a wide one goes last": {
			`{"1":1,"2":1,"3":1,"4":1,"5":1,"6":1,"7":1,"8":1} {"a":1,"b":1}`, "{a:long b:long}", "too_many_columns",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, rule(func(p *spec.Pipeline) { p.Limits.Columns, p.Columns.NoRescue = 12, c.dead != "" }))
			records := strings.Fields(strings.ReplaceAll(c.records, "02 03", "02\\u002003"))
			r.write(records...)
			flushed := r.flush()
			reasons := pick(r.rowsOf(flushed, dead), "reason")
			equal(t, "schema", r.outlineOf(events), c.want)
			equal(t, "dead letters", strings.Join(reasons, " "), c.dead)
			equal(t, "rows", len(r.rowsOf(flushed, events)), len(records)-len(reasons))
		})
	}
}

func TestConversions(t *testing.T) {
	for _, c := range [][3]string{
		{"long", `"42"`, "42"}, {"long", `4.20e1`, "42"}, {"long", `-9223372036854775808`, "-9223372036854775808"},
		{"long", `9223372036854775808`, "out_of_range"}, {"long", `1.5`, "out_of_range"},
		{"long", `"007"`, "wrong_type"},
		{"long", `""`, "wrong_type"}, {"long", `[1]`, "wrong_type"}, {"long", `[]`, "<nil>"},
		{"long", `true`, "wrong_type"},
		{"int", `2147483648`, "out_of_range"}, {"boolean", `"true"`, "true"}, {"boolean", `2`, "wrong_type"},
		{"boolean", `1`, "true"}, {"boolean", `0`, "false"}, {"boolean", `"0"`, "false"},
		{"boolean", `-1`, "wrong_type"},
		{"double", `NaN`, "NaN"}, {"float", `-Infinity`, "-Inf"}, {"long", `Infinity`, "wrong_type"},
		{"string", `NaN`, "NaN"},
		{"string", `[NaN]`, `["NaN"]`}, {"string", `"nice \ud83d"`, "nice \ufffd"},
		{"string", `["\ude00"]`, "[\"\ufffd\"]"},
		{"double", `9007199254740993`, "out_of_range"}, {"double", `123456789012345680000`, "1.2345678901234568e+20"},
		{"double", `1e999`, "out_of_range"}, {"double", `1e-999`, "out_of_range"}, {"double", `-0.0`, "-0"},
		{"double", `"-Infinity"`, "-Inf"}, {"float", `16777217`, "out_of_range"}, {"float", `"NaN"`, "NaN"},
		{"decimal(5,2)", `"123.450"`, "12345e-2"}, {"decimal(5,2)", `1.001`, "out_of_range"},
		{"decimal(5,2)", `1000`, "out_of_range"},
		{"decimal(20,0)", `18446744073709551615`, "18446744073709551615e-0"},
		{"string", `7.10`, "7.10"}, {"string", `false`, "false"}, {"string", `null`, "<nil>"}, {"string", `[]`, "[]"},
		{"string", `{ "a b" : [1, "\\", " \" "] }`, `{"a b":[1,"\\"," \" "]}`},
		{"timestamptz", `"2024-11-13T14:38:32.229224999+00:00"`, "1731508712229224 usUTC"},
		{"timestamptz", `"1970-01-01 01:00"`, "3600000000 usUTC"}, {"timestamp", `"1970-01-01T01:00:00+01"`, "0 us"},
		{"timestamptz", `1731508712229`, "wrong_type"}, {"timestamptz", `"0001-01-01T00:00:00+01:00"`, "out_of_range"},
		{"timestamp_ns", `"2262-04-11T23:47:16.854775808"`, "out_of_range"}, {"date", `"2026-02-29"`, "wrong_type"},
		{"time", `"00:00:01Z"`, "wrong_type"}, {"uuid", `"not-a-uuid"`, "wrong_type"},
		{"binary", `"aGk="`, "hi"}, {"binary", `"hi!"`, "wrong_type"}, {"fixed[3]", `"aGk="`, "out_of_range"},
		{"unknown", `1`, "wrong_type"}, {"unknown", `null`, "<nil>"},
	} {
		r := newRig(t, frozen)
		r.catalog.put(events, flatSchema(t, "v", c[0], "other", "int"), nil)
		r.write(`{"v":` + c[1] + `}`)
		flushed := r.flush()
		got := append(pick(r.rowsOf(flushed, events), "v"), pick(r.rowsOf(flushed, dead), "reason")...)
		equal(t, c[1]+" into "+c[0], got, c[2:])
	}
}

func TestRequiredColumnsAndDefaults(t *testing.T) {
	r := newRig(t)
	r.catalog.put(events, schemaOf(t, `[
		{"id":1,"name":"id","type":"long","required":true},
		{"id":2,"name":"state","type":"string","required":false,"write-default":"new"},
		{"id":3,"name":"raw","type":"binary","required":true,"write-default":"6869"},
		{"id":4,"name":"items","required":false,"type":{"type":"list","element-id":5,"element-required":true,`+
		`"element":{"type":"struct","fields":[
			{"id":6,"name":"n","type":"int","required":true,"write-default":7},
			{"id":7,"name":"tags","required":false,"write-default":["a","b"],"type":{"type":"list","element-id":8,`+
		`"element-required":true,"element":"string"}}]}}}]`), nil)
	r.write(`{"id":1}`, `{"items":[{},{}]}`, `{"id":null}`, `{"id":2,"state":null,"items":[{},{"n":1,"tags":[]},{}]}`)
	flushed := r.flush()
	filled := row{"n": "7", "tags": []any{"a", "b"}}
	equal(t, "rows", r.rowsOf(flushed, events), []row{
		{"id": "1", "state": "new", "raw": "hi"},
		{"id": "2", "raw": "hi", "items": []any{filled, row{"n": "1", "tags": []any{}}, filled}},
	})
	equal(t, "reasons", pick(r.rowsOf(flushed, dead), "reason"), []string{"missing_value", "missing_value"})
}

func TestOriginAndDeadLetterColumns(t *testing.T) {
	r := newRig(t)
	batch := r.batch("\ufeff {\"a\":1}\r\n", "\x00\x00\x00\x00\x2a\x02", `{"a":2,"a":9}`, tombstone,
		`{"a":3}`)
	batch.Partition = 7
	batch.Records[1].Key = []byte{0xff}
	batch.Records[1].Headers = []pipeline.Header{{Key: "h", Value: []byte{1}}, {Key: "h"}}
	batch.Records[4].TimestampMs = -1
	r.writeBatch(batch)
	flushed := r.flush()

	origin := func(offset string) row {
		return row{"topic": "t", "partition": "7", "offset": offset, "timestamp": "1700000000123000 usUTC"}
	}
	equal(t, "rows", r.rowsOf(flushed, events), []row{
		{"a": "1", "_kafka": origin("0")}, {"a": "3", "_kafka": row{"topic": "t", "partition": "7", "offset": "4"}},
	})
	equal(t, "dead letters", r.rowsOf(flushed, dead), []row{{
		"target_table": events, "reason": "malformed", "key": "\xff", "value": "\x00\x00\x00\x00\x2a\x02",
		"_kafka":  origin("1"),
		"headers": []any{row{"key": "h", "value": "\x01"}, row{"key": "h"}},
		"message": "the value is not plain JSON: it starts like Confluent Schema Registry framing (schema id 42), " +
			"which --format json does not read; set --format to avro, protobuf or json-schema",
	}, {
		"target_table": events, "reason": "duplicate_key", "value": `{"a":2,"a":9}`, "_kafka": origin("2"),
		"headers": []any{},
		"message": `an object has the key "a" twice, so its value is ambiguous`,
	}})
	equal(t, "dead-letter schema", r.outlineOf(dead),
		"{target_table:string reason:string message:string key:binary value:binary headers:[{key:string "+
			"value:binary}]}")
	equal(t, "marks", []bool{flushed.Tables[0].DeadLetters, flushed.Tables[1].DeadLetters}, []bool{false, true})
	equal(t, "dropped", flushed.Dropped, 1)
}

func TestLimits(t *testing.T) {
	r := newRig(t, noRescue,
		rule(func(p *spec.Pipeline) { p.Limits = spec.Limits{RecordSize: 100_000, Depth: 3, Columns: 15} }))
	r.write(`{"l":[{"a":1,"b":1,"c":1,"d":1,"e":1,"f":1,"g":1,"h":1,"i":1,"j":1}]}`,
		`{"s":"`+strings.Repeat("x", 100_000)+`"}`, `{"x":[[[]]]}`, strings.Repeat("[", 90_000),
		`{"l":[`+strings.Repeat("{},", 20_000)+`{}]}`, `{"k":1,"k":1}`)
	r.write(`{"x":1,"y":1}`, `{"x":[[1]]}`)
	flushed := r.flush()
	letters := r.rowsOf(flushed, dead)
	equal(t, "reasons", pick(letters, "reason"),
		[]string{"too_large", "too_deep", "too_deep", "too_large", "duplicate_key", "too_many_columns"})
	equal(t, "the oversized value's length", len(pick(letters, "value")[0]), 100_008)
	equal(t, "rows", pick(r.rowsOf(flushed, events), "_kafka", "offset"), []string{"0", "7"})
}

func TestNewFieldsTakeOneChangePerBatchAndNoNewFile(t *testing.T) {
	r := newRig(t)
	r.catalog.put(events,
		schemaOf(t, `[{"id":1,"name":"M","required":false,"type":{"type":"map","key-id":2,"key":"string",
		"value-id":3,"value-required":false,"value":{"type":"struct","fields":[{"id":4,"name":"x","type":"int",`+
			`"required":false}]}}}]`), nil)
	table := r.catalog.tables[events]
	table.LastFieldID = 50
	r.catalog.tables[events] = table

	r.write(`{"m":{"k":{"x":1}}}`, `{"a":1}`, `{"m":{"k":{"y":true},"K":{"z":[1]}}}`, `{"a":1.5,"b":null}`)
	r.write(`{"b":"x"}`)
	flushed := r.flush()
	equal(t, "calls", r.catalog.calls, []string{"describe " + events, "evolve " + events, "evolve " + events})
	equal(t, "schema", r.outlineOf(events), "{M:<string,{x:int y:boolean z:[long]}> a:double b:string}")
	equal(t, "ids", slices.Sorted(slices.Values(r.catalog.tables[events].Schema.FieldIDs())),
		[]int{1, 2, 3, 4, 51, 52, 53, 54, 55})
	equal(t, "files and schema id", []int{flushed.Tables[0].FileCount, flushed.Tables[0].Files[0].SchemaID},
		[]int{1, 2})
	equal(t, "a", pick(r.rowsOf(flushed, events), "a"), []string{"<nil>", "1", "<nil>", "1.5", "<nil>"})
}

func TestALostSchemaRaceIsDecidedAgain(t *testing.T) {
	r := newRig(t)
	r.catalog.put(events, flatSchema(t, "a", "long"), nil)
	r.write(`{"a":1}`)
	r.catalog.setSchema(events, flatSchema(t, "a", "long", "b", "string"))
	r.write(`{"b":2,"c":3}`)
	equal(t, "schema", r.outlineOf(events), "{a:long b:string c:long}")

	r.catalog.before = func(string) error {
		r.catalog.setSchema(events, r.catalog.tables[events].Schema)
		return nil
	}
	n, err := sink.Write(t.Context(), r, r.batch(`{"a":4}`, `{"d":1}`))
	if n != 1 || err == nil || !strings.Contains(err.Error(), "keeps changing") {
		t.Fatalf("against endless changes, Write = %d, %v", n, err)
	}
	equal(t, "rows", r.rowsOf(r.flush(), events), []row{{"a": "1"}, {"b": "2", "c": "3"}, {"a": "4"}})
}

func TestOtherEnginesChangesAreFollowed(t *testing.T) {
	r := newRig(t)
	r.catalog.put(events, flatSchema(t, "a", "int"), nil)
	r.write(`{"a":1}`)
	r.clock = r.clock.Add(29 * time.Second)
	r.write(`{"a":2}`)
	r.clock = r.clock.Add(time.Hour)
	r.write(tombstone)
	equal(t, "calls while fresh or idle", len(r.catalog.calls), 1)

	r.catalog.before = func(string) error { return errInjected }
	r.write(`{"a":3}`)
	r.write(`{"a":4}`)
	equal(t, "calls after a failed refresh", len(r.catalog.calls), 2)

	r.catalog.before, r.clock = nil, r.clock.Add(time.Minute)
	r.catalog.setSchema(events, flatSchema(t, "a", "long"))
	r.write(`{"a":5000000000}`)

	table := r.catalog.tables[events]
	table.Spec = iceberg.NewPartitionSpecID(1,
		iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "a", Transform: iceberg.IdentityTransform{}})
	r.catalog.tables[events], r.clock = table, r.clock.Add(time.Minute)
	r.write(`{"a":6}`)
	var got []string
	for _, file := range r.filesOf(r.flush(), events) {
		got = append(got, fmt.Sprint(file.SchemaID, file.SpecID, file.Partition, pick(r.read(file), "a")))
	}
	equal(t, "files", got, []string{"0 0 [] [1 2 3 4]", "1 0 [] [5000000000]", "1 1 [[6 0 0 0 0 0 0 0]] [6]"})

	table.UUID = "another"
	r.catalog.tables[events], r.clock = table, r.clock.Add(time.Minute)
	_, err := sink.Write(t.Context(), r, r.batch(`{"a":7}`))
	wantError(t, err, sink.ErrBroken, "replaced")
	r.Discard("t")
	r.write(`{"a":7}`)
	equal(t, "uuid", r.flush().Tables[0].UUID, "another")
}

func partitionBy(terms ...string) func(*spec.Deployment) {
	return rule(func(p *spec.Pipeline) {
		for i := 0; i < len(terms); i += 2 {
			p.PartitionBy = append(p.PartitionBy, spec.PartitionField{Transform: terms[i], Column: terms[i+1]})
		}
	})
}

func TestPartitions(t *testing.T) {
	r := newRig(t, partitionBy("day", "_kafka.timestamp", "identity", "GEO.city"),
		func(cfg *spec.Deployment) { cfg.Group = "../a b" })
	r.write(`{"geo":{"city":"null"}}`, `{"geo":{"city":null}}`, `{"geo":{"city":""}}`, `{}`, `{"geo":{"city":"/../x"}}`,
		`{"geo":{"city":"null"}}`)
	flushed := r.flush()
	got := map[string][]string{}
	for _, file := range r.filesOf(flushed, events) {
		name, _ := strings.CutPrefix(file.Path, "mem://db.events/data/icefence-___a_b-ecd379246141d46a-1800000000000-")
		if len(name) != 36+len(".parquet") {
			t.Errorf("unexpected path %s", file.Path)
		}
		equal(t, "day", file.Partition[0], []byte{0xdb, 0x4c, 0, 0})
		got[fmt.Sprintf("%q %v", file.Partition[1], file.Partition[1] == nil)] = pick(r.read(file), "_kafka", "offset")
	}
	equal(t, "partitions", got,
		map[string][]string{
			`"" true`: {"1", "3"}, `"" false`: {"2"}, `"null" false`: {"0", "5"}, `"/../x" false`: {"4"},
		})
}

func TestStops(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*spec.Deployment)
		table  [2]string
		taken  int
		want   string
	}{
		"dead-letters": {
			change: rule(func(p *spec.Pipeline) { p.DeadLetters.To = spec.DeadLettersStop }), taken: 2,
			want: "offset 2 of t/0",
		},
		"create": {
			change: rule(func(p *spec.Pipeline) { p.Create = false }), taken: 1, want: "create is false",
		},
		"absent column":   {change: partitionBy("day", "ts"), taken: 1, want: `"ts"`},
		"wrong transform": {change: partitionBy("day", "a"), taken: 1, want: "cannot apply day"},
		"one name, twice": {change: alsoInto("t", dead, nil), want: "both rows and dead letters"},
		"foreign letters": {
			table: [2]string{dead, `"x","type":"int","required":false`}, taken: 2, want: "no column target_table",
		},
		"unwritable": {
			table: [2]string{events, `"v","type":"geometry","required":true`}, taken: 1, want: "geometry",
		},
		"required _kafka": {
			table: [2]string{events, `"_kafka","type":"int","required":true`}, taken: 1, want: "fills _kafka",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.change == nil {
				c.change = func(*spec.Deployment) {}
			}
			r := newRig(t, c.change)
			if c.table[0] != "" {
				r.catalog.put(c.table[0], schemaOf(t, `[{"id":1,"name":`+c.table[1]+`}]`), nil)
			}
			batch := r.batch(tombstone, `{"a":1}`, `oops`, `{"a":2}`)
			for _, want := range []int{c.taken, 0} {
				n, err := sink.Write(t.Context(), r, batch)
				wantError(t, err, pipeline.ErrStop, c.want)
				equal(t, "taken", n, want)
				batch.Records = batch.Records[n:]
			}
			equal(t, "rows", len(r.rowsOf(r.flush(), events)), max(c.taken-1, 0))
		})
	}
}

func TestDroppedRecordsAreCountedAndLogged(t *testing.T) {
	r := newRig(t, rule(func(p *spec.Pipeline) { p.DeadLetters.To = spec.DeadLettersDrop }))
	r.write(`oops`, `{"a":1}`, ``, tombstone)
	flushed := r.flush()
	equal(t, "dropped and tables", []int{int(flushed.Dropped), len(flushed.Tables)}, []int{3, 1})
	if logs := r.logs.String(); !strings.Contains(logs,
		`"reason":"malformed","records":2,"first":"partition 0 offset 0`) {
		t.Errorf("the log does not account for the records:\n%s", logs)
	}
}

func TestARecordIsTakenByAllItsTablesOrNone(t *testing.T) {
	r := newRig(t, alsoInto("t", "db.other", nil), alsoInto("t", events, nil), alsoInto("u", events, nil))
	r.write(`{"a":1}`)
	r.catalog.before = func(call string) error {
		if call == "evolve db.other" {
			return errInjected
		}
		return nil
	}
	batch := r.batch(`{"a":2}`, `{"a":3,"b":[1]}`, `{"a":4}`)
	n, err := sink.Write(t.Context(), r, batch)
	wantError(t, err, errInjected)
	flushed := r.flush()
	for _, table := range []string{events, "db.other"} {
		equal(t, table, pick(r.rowsOf(flushed, table), "a"), []string{"1", "2"})
	}

	batch.Records = batch.Records[n:]
	_, err = sink.Write(t.Context(), r, batch)
	wantError(t, err, errInjected)
	r.catalog.before = nil
	r.writeBatch(batch)
	batch.Topic = "u"
	r.writeBatch(batch)
	flushed = r.flush()
	for _, table := range []string{events, "db.other"} {
		equal(t, table, pick(r.rowsOf(flushed, table), "a"), []string{"3", "4"})
	}
	flushed, _ = sink.Flush(t.Context(), r, "u")
	equal(t, "the other topic", pick(r.rowsOf(flushed, events), "_kafka", "topic"), []string{"u", "u"})
}

func TestIdleTablesAreForgotten(t *testing.T) {
	r := newRig(t, rule(func(p *spec.Pipeline) { p.Table, p.Limits.Tables = "db.{value.to}", 10 }))
	r.catalog.Tables = noTables{}
	r.StartAt("t", 1, map[string]int64{"db.started": 5})
	r.write(`{"to":"idle"}`, `{"to":"started"}`, `{"to":"busy"}`)
	r.flush()
	r.write(`{"to":"held"}`)
	r.clock = r.clock.Add(forgetAfter + time.Hour)
	r.write(`{"to":"busy"}`, tombstone)
	r.ForgetIdle()
	kept := slices.Sorted(maps.Keys(r.topics["t"].tables))
	equal(t, "tables", kept, []string{"db.busy", "db.held", "db.started"})
	equal(t, "descriptions", slices.Collect(maps.Keys(r.Writer.catalog.known)), []string{"db.busy"})

	r.write(`{"to":"idle"}`, `{"to":"held"}`)
	flushed := r.flush()
	equal(t, "dropped", flushed.Dropped, int64(1))
	for table, want := range map[string][]string{"db.idle": {"6"}, "db.held": {"3", "7"}, "db.busy": {"4"}} {
		equal(t, table, pick(r.rowsOf(flushed, table), "_kafka", "offset"), want)
	}
}

func TestARecordBelowTheLedgerChangesNoSchema(t *testing.T) {
	r := newRig(t)
	r.catalog.put(events, flatSchema(t, "a", "long"), nil)
	r.StartAt("t", 0, map[string]int64{events: 99, dead: 99})
	r.StartAt("t", 0, map[string]int64{events: 2})
	r.StartAt("t", 1, map[string]int64{events: 5, dead: 6})
	r.write(`{"a":1,"dropped_since":1}`, `{"a":"x"}`, `{"a":3}`)
	flushed := r.flush()
	equal(t, "schema", r.outlineOf(events), "{a:long}")
	equal(t, "rows", pick(r.rowsOf(flushed, events), "a"), []string{"3"})
	equal(t, "dead letters", pick(r.rowsOf(flushed, dead), "_kafka", "offset"), []string{"1"})
	equal(t, "starts", []control.Offsets{flushed.Tables[0].Starts, flushed.Tables[1].Starts},
		[]control.Offsets{{0: 2, 1: 5}, {1: 6}})
}

// A first reading grows the schema, and the table and its dead letters each keep some prefix of its results.
// After a second reading, in other batches, every record must be in exactly one of the two.
func TestASecondReadingPutsEachRecordInExactlyOneTable(t *testing.T) {
	values := rapid.SampledFrom(strings.Fields(
		`1 2 1.5 "x" "3" true null [] {} [null] [1] [1,"x"] {"x":1} {"x":null} {"x":[]} {"y":"x"} ` +
			`"2026-01-02T03:04:05Z" 9007199254740993 oops`))
	record := rapid.Custom(func(t *rapid.T) string {
		keys := rapid.SampledFrom([]string{"a", "A", "b", "c"})
		return fmt.Sprintf(`{%q:%s,%q:%s}`, keys.Draw(t, "key"), values.Draw(t, "value"), keys.Draw(t, "key"),
			values.Draw(t, "value"))
	})
	rapid.Check(t, func(t *rapid.T) {
		r, records := newRig(t), rapid.SliceOfN(record, 1, 20).Draw(t, "records")
		read := func() sink.Flushed {
			r.offset = 0
			for batch := range slices.Chunk(records, rapid.IntRange(1, 8).Draw(t, "batch")) {
				r.write(batch...)
			}
			return r.flush()
		}
		first, ledgers, want := read(), map[string]int64{}, map[string]int{}
		got := map[string]int{}
		for _, table := range []string{events, dead} {
			ledgers[table] = rapid.Int64Range(0, int64(len(records))).Draw(t, "ledger")
			for offset := range ledgers[table] {
				if slices.Contains(pick(r.rowsOf(first, table), "_kafka", "offset"), fmt.Sprint(offset)) {
					got[fmt.Sprint(offset)]++
				}
			}
		}
		r.Discard("t")
		r.StartAt("t", 0, ledgers)
		second := read()
		for _, offset := range pick(append(r.rowsOf(second, events), r.rowsOf(second, dead)...), "_kafka", "offset") {
			got[offset]++
		}
		for offset := range records {
			want[fmt.Sprint(offset)] = 1
		}
		equal(t, "copies of each offset", got, want)
	})
}
