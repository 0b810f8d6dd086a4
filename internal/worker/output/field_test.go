package output

import (
	"fmt"
	"strings"
	"testing"

	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/worker/sink"
)

// Each test here is a way in which other sinks have corrupted records or crashed on them.

// rigOn has a table of the given names and types.
func rigOn(t *testing.T, namesAndTypes ...string) *rig {
	r := newRig(t)
	r.catalog.put(events, flatSchema(t, namesAndTypes...), nil)
	return r
}

func TestEpochNumbersKeepTheirMicroseconds(t *testing.T) {
	r := newRig(t, withColumns(spec.Columns{Units: texts{"s": "s", "ms": "ms", "us": "us", "ns": "ns"}}))
	r.write(`{"s":1731508712.229224,"ms":"1731508712229.224","us":1731508712229224,"ns":1731508712229224999}`,
		`{"s":1731508712229224}`)
	const want = "1731508712229224 usUTC"
	r.expect("{s:timestamptz ms:timestamptz us:timestamptz ns:timestamptz}", "out_of_range",
		row{"s": want, "ms": want, "us": want, "ns": want})
}

func TestANumberWithNoUnitIsNoTimestamp(t *testing.T) {
	r := rigOn(t, "ts", "timestamptz")
	r.write(`{"ts":1731508712229}`)
	if message := pick(r.rowsOf(r.flush(), dead), "message")[0]; !strings.HasSuffix(message,
		"columns.units: {ts: ms}") {
		t.Error(message)
	}
}

func TestEverySpellingOfATimestampIsRead(t *testing.T) {
	r := newRig(t)
	var want []row
	for _, zone := range []string{"Z", "+00", "+0000", "+00:00", ""} {
		for digits, micros := range []int{0, 200000, 260000, 260000, 260500, 260510, 260514, 260514, 260514, 260514} {
			fraction := strings.TrimSuffix(".260514789"[:digits+1], ".")
			r.write(`{"ts":"2026-03-31T03:17:37`+fraction+zone+`"}`, `{"ts":"2026-03-31 03:17:37`+fraction+zone+`"}`)
			one := row{"ts": fmt.Sprintf("1774927057%06d usUTC", micros)}
			want = append(want, one, one)
		}
	}
	r.expect("{ts:timestamptz}", "", want...)
}

func TestANanosecondColumnIsWritten(t *testing.T) {
	r := newRig(t,
		withColumns(spec.Columns{Types: texts{"a": "timestamp_ns", "b": "timestamptz_ns"}, Units: texts{"b": "ns"}}),
		rule(func(p *spec.Pipeline) { p.Properties = texts{"format-version": "3"} }))
	r.write(`{"a":"2024-11-13T14:38:32.229224999","b":1731508712229224999}`)
	r.expect("{a:timestamp_ns b:timestamptz_ns}", "",
		row{"a": "1731508712229224999 ns", "b": "1731508712229224999 nsUTC"})
}

func TestNanosecondsInAnOlderFormatVersionAreAStop(t *testing.T) {
	r := newRig(t, withColumns(spec.Columns{Types: texts{"a.b": "timestamp_ns"}}))
	batch := r.batch(`{"a":{"b":"1970-01-01T00:00:00.000000001"}}`)
	_, err := sink.Write(t.Context(), r, batch)
	wantError(t, err, pipeline.ErrStop, `"a.b"`, `format-version: "3"`)

	r.catalog.put(events, flatSchema(t, "n", "long"), nil)
	table := r.catalog.tables[events]
	table.FormatVersion = 2
	r.catalog.tables[events] = table
	r.Discard("t")
	_, err = sink.Write(t.Context(), r, batch)
	wantError(t, err, pipeline.ErrStop, "upgrade the table to version 3")

	table.FormatVersion = 3
	r.catalog.tables[events] = table
	r.writeBatch(batch)
	r.expect("{n:long a:{b:timestamp_ns}}", "", row{"a": row{"b": "1 ns"}})
}

func TestADecimalIsNeverSizedFromASample(t *testing.T) {
	r := newRig(t)
	r.write(`{"a":0.001,"b":1E+2}`)
	r.write(`{"a":1.001}`)
	r.expect("{a:double b:double}", "", row{"a": "0.001", "b": "100"}, row{"a": "1.001"})
}

func TestLargeNumbersKeepEveryDigit(t *testing.T) {
	r := rigOn(t, "d", "decimal(20,0)", "l", "long")
	r.write(`{"d":12345678901234567891,"l":9007199254740993}`, `{"l":12345678901234567891}`)
	r.expect("{d:decimal(20, 0) l:long}", "out_of_range", row{"d": "12345678901234567891e-0", "l": "9007199254740993"})
}

func TestAUUIDIsSixteenBytes(t *testing.T) {
	r := newRig(t, withColumns(spec.Columns{Types: texts{"id": "uuid"}}))
	r.write(`{"id":"30313233-3435-3637-3839-616263646566"}`)
	r.expect("{id:uuid}", "", row{"id": "0123456789abcdef"})
}

func TestAnExplicitNullIsNotTheDefault(t *testing.T) {
	r := newRig(t, connectJSON)
	r.catalog.put(events,
		schemaOf(t, `[{"id":1,"name":"v","type":"string","required":false,"write-default":"table's"}]`), nil)
	r.write(withSchema(`{"field":"v","type":"string","optional":true,"default":""}`, `{"v":null}`))
	r.expect("{v:string}", "", row{})
}

func TestNullIsNotTheTextNull(t *testing.T) {
	r := newRig(t, rule(func(p *spec.Pipeline) {
		p.PartitionBy = []spec.PartitionField{{Column: "attribute", Transform: "identity"}}
	}))
	r.write(`{"attribute":"a"}`)
	r.flush()
	r.write(`{"attribute":null}`)
	flushed := r.flush()
	equal(t, "partition", r.filesOf(flushed, events)[0].Partition, [][]byte{nil})
	equal(t, "value", pick(r.rowsOf(flushed, events), "attribute"), []string{"<nil>"})
	r.write(`{"attribute":{"a":null}}`)
	r.expect("{attribute:string}", "", row{"attribute": `{"a":null}`})
}

func TestEmptyValuesAddNoColumn(t *testing.T) {
	r := newRig(t)
	r.write(`{"a":null,"b":[],"c":{},"d":[null],"e":[{}]}`)
	r.expect("{}", "", row{})
	r.write(`{"b":[1],"e":[{"f":true}]}`)
	r.expect("{b:[long] e:[{f:boolean}]}", "", row{"b": []any{"1"}, "e": []any{row{"f": "true"}}})
}

func TestStructsInAListShareOneNewField(t *testing.T) {
	r := newRig(t)
	r.write(`{"l":[{"a":1}]}`)
	r.flush()
	r.catalog.calls = nil
	r.write(`{"l":[{"b":1},{"b":2}]}`)
	r.expect("{l:[{a:long b:long}]}", "", row{"l": []any{row{"b": "1"}, row{"b": "2"}}})
	equal(t, "calls", r.catalog.calls, []string{"evolve " + events})
}

func TestASourceColumnMayBeDropped(t *testing.T) {
	r := newRig(t, connectJSON)
	r.write(withSchema(`{"field":"id","type":"int32"},{"field":"l","type":"array","items":{"type":"struct",`+
		`"fields":[{"field":"n","type":"int32"}]}}`, `{"id":1,"l":[]}`))
	r.write(withSchema(`{"field":"key","type":"int32"}`, `{"key":2}`))
	r.expect("{id:int l:[{n:int}] key:int}", "", row{"id": "1", "l": []any{}}, row{"key": "2"})
}

func TestATypeConflictCostsOneRecord(t *testing.T) {
	r := newRig(t, noRescue)
	r.write(`{"n":1,"b":true}`)
	r.write(`{"n":[1]}`, `{"b":2}`, `{"n":""}`, `{"n":2}`)
	r.expect("{n:long b:boolean}", "wrong_type wrong_type wrong_type", row{"n": "1", "b": "true"}, row{"n": "2"})
}

func TestNamesMatchWithoutCase(t *testing.T) {
	r := rigOn(t, "vbeln", "long", "ii", "long")
	r.write(`{"VBELN":1,"II":2}`, `{"ii":1,"II":2}`)
	r.expect("{vbeln:long ii:long II_2:long}", "", row{"vbeln": "1", "ii": "2"}, row{"ii": "1", "II_2": "2"})
}

func TestATombstoneFollowsItsPolicy(t *testing.T) {
	start := func(policy string) (*rig, pipeline.Batch) {
		r := newRig(t, withColumns(spec.Columns{Copy: texts{"key.id": "id"}}),
			rule(func(p *spec.Pipeline) { p.Tombstones, p.KeyFormat = policy, spec.FormatJSON }))
		batch := r.batch(`{"a":1}`, tombstone)
		batch.Records[1].Key = []byte(`{"id":2}`)
		return r, batch
	}
	r, batch := start(spec.TombstonesSkip)
	r.writeBatch(batch)
	equal(t, "dropped", r.flush().Dropped, 1)

	r, batch = start(spec.TombstonesKeep)
	r.writeBatch(batch)
	r.expect("{a:long id:long _tombstone:boolean}", "", row{"a": "1"}, row{"id": "2", "_tombstone": "true"})

	r, batch = start(spec.TombstonesStop)
	n, err := sink.Write(t.Context(), r, batch)
	wantError(t, err, pipeline.ErrStop, "tombstones is stop", "--record 0:1")
	equal(t, "taken", n, 1)
}

func TestChangingKeysDoNotExplodeIntoColumns(t *testing.T) {
	var keys []string
	for i := range 2000 {
		keys = append(keys, fmt.Sprintf(`"u%d":%[1]d`, i))
	}
	record := `{"by_user":{` + strings.Join(keys, ",") + `}}`
	for _, types := range []texts{nil, {"by_user": "map<string,long>"}} {
		r := newRig(t, withColumns(spec.Columns{Types: types}), noRescue)
		r.write(record)
		rows, _ := r.outcome()
		equal(t, "entries", len(rows[0]["by_user"].([]any)), len(keys))
	}
}

func TestABadPartitionSpecCreatesNoTable(t *testing.T) {
	r := newRig(t, rule(func(p *spec.Pipeline) {
		p.PartitionBy = []spec.PartitionField{{Column: "absent", Transform: "day"}}
	}))
	_, err := sink.Write(t.Context(), r, r.batch(`{"a":1}`))
	wantError(t, err, pipeline.ErrStop, "absent")
	equal(t, "tables", len(r.catalog.tables), 0)
}

func TestAnExistingColumnOutlastsAnotherMapping(t *testing.T) {
	r := newRig(t, connectJSON)
	r.catalog.put(events, flatSchema(t, "deleted_at", "string", "created", "long", "day", "int"), nil)
	r.write(withSchema(`{"field":"deleted_at","type":"int64","name":"org.apache.kafka.connect.data.Timestamp"},
		{"field":"created","type":"int64","name":"io.debezium.time.MicroTimestamp"},`+
		`{"field":"day","type":"int32","name":"io.debezium.time.Date"}`,
		`{"deleted_at":1731508712229,"created":1731508712229224,"day":20040}`))
	r.expect("{deleted_at:string created:long day:int}", "",
		row{"deleted_at": "2024-11-13T14:38:32.229Z", "created": "1731508712229224", "day": "20040"})
}

func TestVaryingHeadersAreOneList(t *testing.T) {
	r := newRig(t, withColumns(spec.Columns{Copy: texts{"headers": "headers"}}))
	batch := r.batch(`{}`, `{}`)
	batch.Records[1].Headers = []pipeline.Header{{Key: "timestamp-unix-milliseconds", Value: []byte{0xff}}, {Key: "a"}}
	r.writeBatch(batch)
	r.expect("{headers:[{key:string value:binary}]}", "",
		row{"headers": []any{}},
		row{"headers": []any{row{"key": "timestamp-unix-milliseconds", "value": "\xff"}, row{"key": "a"}}})
}
