package output

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/worker/sink"
)

const deletes = "db.events_deletes"

func keyedBy(columns ...string) func(*spec.Deployment) {
	return rule(func(p *spec.Pipeline) { p.Key, p.DeadLetters.To = columns, spec.DeadLettersStop })
}

var (
	jsonKeys = rule(func(p *spec.Pipeline) { p.KeyFormat = spec.FormatJSON })
	mirrored = rule(func(p *spec.Pipeline) {
		p.Mirror, p.KeyFormat, p.DeadLetters.To = spec.MirrorDebezium, spec.FormatJSON, spec.DeadLettersStop
	})
	toDeadLetters = rule(func(p *spec.Pipeline) { p.DeadLetters.To = spec.DeadLettersTable })
)

// keyedBatch takes records as "key => value". An empty part is null.
func (r *rig) keyedBatch(records ...string) pipeline.Batch {
	batch := r.batch(records...)
	for i, text := range records {
		key, value, _ := strings.Cut(text, "=>")
		batch.Records[i].Key, batch.Records[i].Value = bytesOrNil(key), bytesOrNil(value)
	}
	return batch
}

func bytesOrNil(text string) []byte {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil
	}
	return []byte(text)
}

func (r *rig) send(records ...string) sink.Flushed {
	r.t.Helper()
	r.writeBatch(r.keyedBatch(records...))
	return r.flush()
}

// removals returns the rows of a table's key files or of a deletes table, as "op key offset".
func (r *rig) removals(flushed sink.Flushed, table string) (found []string) {
	r.t.Helper()
	for _, file := range r.filesOf(flushed, table) {
		if file.Content != control.ContentKeys && table != deletes {
			continue
		}
		for _, one := range r.read(file) {
			found = append(found, fmt.Sprint(one["op"], " ", one["key"], " ", one["_kafka"].(row)["offset"]))
		}
	}
	return found
}

// wantRemovals takes "op key offset", and expects the same in the key file and in the deletes table.
func (r *rig) wantRemovals(flushed sink.Flushed, want ...string) {
	r.t.Helper()
	for _, table := range []string{events, deletes} {
		if got := r.removals(flushed, table); !slices.Equal(got, want) {
			r.t.Fatalf("table %s got the deletes %q, want %q", table, got, want)
		}
	}
}

func (r *rig) upserts(flushed sink.Flushed, path ...string) (values []string) {
	for _, file := range r.filesOf(flushed, events) {
		if file.Content == control.ContentData {
			values = append(values, pick(r.read(file), path...)...)
		}
	}
	return values
}

// identifiers describes the table's identifier fields.
func (r *rig) identifiers() (fields []string) {
	schema := r.catalog.tables[events].Schema
	for _, id := range schema.IdentifierFieldIDs {
		field, _ := schema.FindFieldByID(id)
		name, _ := schema.FindColumnName(id)
		fields = append(fields, fmt.Sprintf("%s %s %t", name, field.Type, field.Required))
	}
	return fields
}

func wantTexts(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestKeyedRowsAndTombstonesReachTheReport(t *testing.T) {
	r := newRig(t, keyedBy("id"), rule(func(p *spec.Pipeline) {
		p.PartitionBy = []spec.PartitionField{{Transform: "identity", Column: "v"}}
	}))
	flushed := r.send(`1 => {"id":1,"v":"a"}`, `1 => {"id":1,"v":"b"}`)
	wantTexts(t, r.upserts(flushed, "v"), "a", "b")
	wantTexts(t, r.identifiers(), "id long true")
	if slices.ContainsFunc(r.catalog.calls, func(call string) bool { return strings.Contains(call, deletes) }) {
		t.Errorf("a table without deletes cost the calls %q", r.catalog.calls)
	}

	flushed = r.send(`1 =>`, `22 =>`)
	r.wantRemovals(flushed, "D map[id:1] 2", "D map[id:22] 3")
	summary, file := flushed.Tables[0], flushed.Tables[0].Files[0]
	want := &control.Key{Fields: r.catalog.tables[events].Schema.IdentifierFieldIDs, Deletes: deletes}
	if !summary.Key.Equal(want) || summary.Rows != 0 || summary.FileCount != 1 || summary.Bytes != file.Bytes ||
		summary.OldestFileMs == 0 || file.Partition != nil || !strings.HasPrefix(file.Path, "mem://"+events+"/") {
		t.Errorf("a table with only a key file is reported as %+v", summary)
	}
	if other := flushed.Tables[1]; other.Key != nil || other.Rows != 2 || flushed.Dropped != 0 {
		t.Errorf("the deletes table is reported as %+v, with %d dropped", other, flushed.Dropped)
	}
}

func TestAReportHoldsNoDeletedKey(t *testing.T) {
	r := newRig(t, keyedBy("id"), rule(func(p *spec.Pipeline) {
		p.Properties = texts{"write.metadata.metrics.column.id": "counts"}
	}))
	flushed := r.send(`canary => {"id":"canary"}`, `canary =>`)
	r.wantRemovals(flushed, "D map[id:canary] 1")
	for _, table := range flushed.Tables {
		for _, file := range table.Files {
			for _, stats := range file.Columns {
				if strings.Contains(string(stats.Lower)+string(stats.Upper), "canary") {
					t.Errorf("the key is a bound of field %d of table %s", stats.FieldID, table.Table)
				}
			}
		}
	}
}

func TestATombstoneDeletesTheValueThatItsRowStores(t *testing.T) {
	for _, c := range []struct{ hint, key, value, stored string }{
		{"", `007`, `"007"`, "007"},
		{"int", `7`, `7`, "7"},
		{"decimal(9,2)", `-1.5`, `-1.50`, ""},
		{"decimal(30,2)", `-1.5`, `"-1.50"`, ""},
		{"uuid", `0F8FAD5B-D9CB-469F-A165-70867728950E`, `"0f8fad5b-d9cb-469f-a165-70867728950e"`, ""},
		{"", `2026-01-01T01:00:00+01:00`, `"2026-01-01T00:00:00Z"`, ""},
		{"date", `2026-01-01`, `"2026-01-01"`, ""},
		{"binary", `ab`, `"YWI="`, ""},
		{"", `true`, `true`, "true"},
	} {
		r := newRig(t, keyedBy("id"), rule(func(p *spec.Pipeline) {
			if c.hint != "" {
				p.Columns.Types = map[string]string{"id": c.hint}
			}
		}))
		flushed := r.send(c.key+` =>`, `=> {"id":`+c.value+`}`)
		stored := r.upserts(flushed, "id")[0]
		if c.stored != "" && stored != c.stored {
			t.Errorf("%s is stored as %s", c.value, stored)
		}
		r.wantRemovals(flushed, "D map[id:"+stored+"] 0")
	}
}

func TestATombstoneFollowsRenamesAndNesting(t *testing.T) {
	r := newRig(t, keyedBy("who.nr", "tenant"), jsonKeys, rule(func(p *spec.Pipeline) {
		p.Columns.Rename, p.Columns.Lowercase = map[string]string{"Org": "tenant"}, true
	}))
	flushed := r.send(`=> {"Org":"a","Who":{"Nr":1,"name":"x"}}`, `{"Who":{"Nr":1},"Org":"a","extra":5} =>`)
	wantTexts(t, r.identifiers(), "tenant string true", "who.nr long true")
	r.wantRemovals(flushed, "D map[tenant:a who_nr:1] 1")
}

func TestADeleteBeforeItsTableIsKept(t *testing.T) {
	for key, want := range map[string]string{"12": "long", "012": "string", "1e3": "string", "abc": "string"} {
		r := newRig(t, keyedBy("id"))
		r.wantRemovals(r.send(key+" =>"), "D map[id:"+key+"] 0")
		wantTexts(t, r.identifiers(), "id "+want+" true")
		wantTexts(t, r.upserts(r.send(`=> {"id":"12","v":1}`), "v"), "1")
	}
	// A row in sight knows better.
	r := newRig(t, keyedBy("id"))
	r.wantRemovals(r.send("12 =>", `=> {"id":"x"}`), "D map[id:12] 0")
	wantTexts(t, r.identifiers(), "id string true")
}

func TestAFilteredRowDeletesItsKey(t *testing.T) {
	r := newRig(t, keyedBy("id"), toDeadLetters, rule(func(p *spec.Pipeline) {
		p.When, p.DropIf, p.Order = `value.open`, `"hide" in headers`, "version"
	}))
	batch := r.keyedBatch(`=> {"id":1,"version":5,"open":false,"junk":1}`, `=> {"id":2,"version":1,"open":true}`,
		`=> {"open":false}`, `3 =>`, `=> {"id":4,"version":1,"open":true}`, `=> {"id":5,"open":false`,
		`=> {"id":"of another kind","open":false}`, `=> {"id":6,"version":"bad","open":false}`)
	batch.Records[4].Headers = []pipeline.Header{{Key: "hide", Value: []byte("1")}}
	r.writeBatch(batch)
	flushed := r.flush()
	r.wantRemovals(flushed, "D map[id:1] 0", "D map[id:3] 3", "D map[id:4] 4")
	wantTexts(t, r.upserts(flushed, "id"), "2")
	wantTexts(t, pick(r.rowsOf(flushed, dead), "reason"), "malformed", "wrong_type")
	if _, has := r.catalog.tables[events].Schema.FindFieldByName("junk"); has || flushed.Dropped != 2 {
		t.Errorf("a filtered row added a column: %t; %d records were dropped", has, flushed.Dropped)
	}
	wantTexts(t, pick(r.rowsOf(flushed, deletes), "order_value"),
		string(keyed.AppendOrderInt(nil, 5)), "<nil>", string(keyed.AppendOrderInt(nil, 1)))
}

func TestAnUndecodableRecordIsNeverADelete(t *testing.T) {
	r := newRig(t, keyedBy("id"), toDeadLetters, rule(func(p *spec.Pipeline) { p.When = `key != "1"` }))
	flushed := r.send(`2 => {"id":2}`, `1 => {"id":1,`, `1 =>`)
	r.wantRemovals(flushed)
	wantTexts(t, pick(r.rowsOf(flushed, dead), "reason"), "malformed")
}

func TestEachTableTakesADeleteByItsOwnLedger(t *testing.T) {
	for _, c := range []struct{ main, other int64 }{{1, 3}, {3, 1}} {
		r := newRig(t, keyedBy("id"))
		r.StartAt("t", 0, map[string]int64{events: c.main, deletes: c.other})
		flushed := r.send(`=> {"id":0}`, `1 =>`, `2 =>`, `3 =>`)
		for table, ledger := range map[string]int64{events: c.main, deletes: c.other} {
			if got := r.removals(flushed, table); int64(len(got)) != 4-ledger {
				t.Errorf("table %s has the ledger %d, and got %q", table, ledger, got)
			}
		}
		if got := flushed.Tables[0].Starts[0]; got != c.main {
			t.Errorf("the keyed table starts at %d, want %d", got, c.main)
		}
	}
}

func TestBadKeysAreRecordErrors(t *testing.T) {
	bad := []string{
		`=> {}`, `=> {"id":null}`, `=> {"id":1.5}`, `=> {"id":{"a":1}}`, `=>`, `"1" =>`, `{"nr":1} =>`,
		"\x00\x00\x00\x01 =>", `=> {"id":1,"v":"` + strings.Repeat("x", 300) + `"}`,
	}
	r := newRig(t, keyedBy("id"), toDeadLetters, rule(func(p *spec.Pipeline) { p.Order = "v" }))
	// The same records meet a missing table, and then an existing one.
	flushed := r.send(slices.Concat(bad[:len(bad)-1], []string{`=> {"id":1,"v":"a"}`}, bad)...)
	wantTexts(t, r.upserts(flushed, "id"), "1")
	wantTexts(t, r.identifiers(), "id long true")
	r.wantRemovals(flushed)
	if got := len(r.rowsOf(flushed, dead)); got != 2*len(bad)-1 {
		t.Errorf("got %d dead letters", got)
	}
}

func TestARowWhoseKafkaKeyNamesAnotherRowIsRefused(t *testing.T) {
	tombstones := func(to string) func(*spec.Deployment) { return rule(func(p *spec.Pipeline) { p.Tombstones = to }) }
	typed := func(hint string) func(*spec.Deployment) {
		return rule(func(p *spec.Pipeline) { p.Columns.Types = map[string]string{"id": hint} })
	}
	const uuid = "0f8fad5b-d9cb-469f-a165-70867728950e"
	for _, c := range []struct {
		settings    func(*spec.Deployment)
		value       string
		fine, wrong []string
	}{
		{keyedBy("id"), `{"id":1}`, []string{``, `1`, `user-1`, `{"id":1}`, `{ "id": 1 }`, `{"nr":2}`, "\x00\x02"},
			[]string{`2`, `10`, `-1`, `{"id":2}`, `{"id":12}`, `{"x":1,"id":2}`}},
		{keyedBy("id"), `{"id":-1}`, []string{`-1`}, []string{`1`}},
		{keyedBy("id"), `{"id":"1"}`, []string{`1`, `{"id":"1"}`, `{"id":1}`}, []string{`user-1`, `01`, `{"id":"2"}`}},
		{keyedBy("id"), `{"id":"a\\n"}`, []string{`{"id":"a\\n"}`}, []string{`{"id":"a\n"}`}},
		{typed("int"), `{"id":1}`, []string{`1`, `5000000000`}, []string{`2`}},
		{typed("decimal(30,2)"), `{"id":1.5}`, []string{`1.50`, `x`}, []string{`1.51`}},
		{typed("uuid"), `{"id":"` + uuid + `"}`, []string{strings.ToUpper(uuid), `1`}, []string{"1" + uuid[1:]}},
		{jsonKeys, `{"id":"a"}`, []string{`"a"`, `{"id":"a"}`, `no JSON`, `null`}, []string{`"b"`}},
		{keyedBy("a", "b"), `{"a":1,"b":"x"}`, []string{`7`, `{"a":2}`, `{"a":1,"b":"x"}`, `{"b":"x","a":1}`},
			[]string{`{"a":1,"b":"y"}`, `{"a":2,"b":"x"}`}},
		{rule(func(p *spec.Pipeline) { p.Columns.Rename = map[string]string{"nr": "id"} }), `{"nr":1}`,
			[]string{`1`, `{"nr":1}`}, []string{`2`, `{"nr":2}`}},
		{rule(func(p *spec.Pipeline) { p.Columns.Copy = map[string]string{"key": "id"} }), `{"v":1}`,
			[]string{`1`, `a`, `{"id":1}`}, nil},
		{tombstones(spec.TombstonesSkip), `{"id":1}`, []string{`2`}, nil},
		{tombstones(spec.TombstonesStop), `{"id":1}`, []string{`2`}, nil},
	} {
		r := newRig(t, keyedBy("id"), c.settings, toDeadLetters)
		var records []string
		for _, key := range slices.Concat(c.wrong, c.fine) {
			records = append(records, key+" => "+c.value)
		}
		flushed := r.send(records...)
		reasons, taken := pick(r.rowsOf(flushed, dead), "reason"), r.upserts(flushed, "_kafka", "offset")
		if !slices.Equal(reasons, slices.Repeat([]string{"wrong_key"}, len(c.wrong))) || len(taken) != len(c.fine) ||
			taken[0] != fmt.Sprint(len(c.wrong)) {
			t.Errorf("of %q, the offsets %v became rows, and the others %q", records, taken, reasons)
		}
	}

	// Without a hint, this tombstone would widen the column.
	r := newRig(t, keyedBy("id"))
	r.catalog.put(events, flatSchema(t, "id", "int"), nil)
	_, err := sink.Write(t.Context(), r, r.keyedBatch(`5000000000 => {"id":1}`))
	wantError(t, err, pipeline.ErrStop, "wrong_key")
}

func TestARecordThatShowsAWrongKeyCreatesNoTable(t *testing.T) {
	for want, records := range map[string][]string{
		"set tombstones to skip or stop":        {`2 => {"id":1,"cust":2}`},
		"no row in sight has the key (offset 1": {`9 =>`, `1 => {"nr":1}`},
		"never floating-point":                  {`9 =>`, `1.5 => {"id":1.5}`},
	} {
		r := newRig(t, keyedBy("id"))
		_, err := sink.Write(t.Context(), r, r.keyedBatch(records...))
		wantError(t, err, pipeline.ErrStop, want)
		if len(r.catalog.tables) > 0 {
			t.Errorf("%q created a table", records)
		}
	}
}

func BenchmarkKafkaKeyCheck(b *testing.B) {
	for _, key := range []string{``, `123456`, `user-1`, `{"id":123456}`, `{"id": 123456}`} {
		b.Run("key="+key, func(b *testing.B) {
			r := newRig(b, keyedBy("id"))
			batch := r.keyedBatch(slices.Repeat([]string{key + ` => {"id":123456}`}, 1000)...)
			r.writeBatch(batch)
			b.ReportAllocs()
			for b.Loop() {
				for i := range batch.Records {
					batch.Records[i].Offset += int64(len(batch.Records))
				}
				if _, err := sink.Write(b.Context(), r, batch); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func withIdentifiers(schema *iceberg.Schema, ids ...int) *iceberg.Schema {
	fields := slices.Clone(schema.Fields())
	for _, id := range ids {
		fields[id-1].Required = true
	}
	return iceberg.NewSchemaWithIdentifiers(0, ids, fields...)
}

func TestAnExistingTableGainsWhatItLacks(t *testing.T) {
	for _, ids := range [][]int{nil, {1}} {
		r := newRig(t, keyedBy("id"))
		schema := flatSchema(t, "id", "int", "v", "string").Fields()
		schema[1].Required = true
		r.catalog.put(events, withIdentifiers(iceberg.NewSchema(0, schema...), ids...),
			map[string]string{"write.upsert.enabled": "true"})
		flushed := r.send(`1 =>`, `=> {"id":1,"v":"a"}`, `5000000000 =>`)
		wantTexts(t, r.identifiers(), "id long true")
		wantTexts(t, r.upserts(flushed, "_kafka", "offset"), "1")
		r.wantRemovals(flushed, "D map[id:1] 0", "D map[id:5000000000] 2")
	}
}

func TestATableThatCannotBeKeyedStopsTheTopic(t *testing.T) {
	plain := flatSchema(t, "id", "long", "v", "double")
	for want, prepare := range map[string]func(*rig, *spec.Pipeline){
		`its identifier fields are "nr", and key is "id"`: func(r *rig, _ *spec.Pipeline) {
			r.catalog.put(events, withIdentifiers(flatSchema(t, "nr", "long"), 1), nil)
		},
		"not floating-point": func(r *rig, p *spec.Pipeline) {
			r.catalog.put(events, plain, nil)
			p.Key = []string{"v"}
		},
		"needs the column _kafka": func(r *rig, p *spec.Pipeline) {
			r.catalog.put(events, withIdentifiers(plain, 1), nil)
			p.Columns.Evolve = false
		},
		"upgrade the table to version 2": func(r *rig, _ *spec.Pipeline) {
			r.catalog.put(events, plain, nil)
			table := r.catalog.tables[events]
			table.FormatVersion = 1
			r.catalog.tables[events] = table
		},
		"several rows": func(r *rig, p *spec.Pipeline) {
			r.catalog.put(events, withIdentifiers(plain, 1), map[string]string{"identifier-fields.rely": "true"})
			p.Key = nil
		},
		"cannot take a keyed table's deletes": func(r *rig, _ *spec.Pipeline) { r.catalog.put(deletes, plain, nil) },
		`order names "revision"`:              func(_ *rig, p *spec.Pipeline) { p.Order = "revision" },
		"has no order":                        func(_ *rig, p *spec.Pipeline) { p.Order = "ok" },
	} {
		r := newRig(t, keyedBy("id"))
		prepare(r, &r.cfg.Pipelines[0])
		_, err := sink.Write(t.Context(), r, r.keyedBatch(`=> {"id":1,"v":1.5,"ok":true}`, `1 =>`))
		wantError(t, err, pipeline.ErrStop, want)
	}
}

func envelope(op, before, after string) string {
	return fmt.Sprintf(`{"op":%q,"before":%s,"after":%s,"ts_ms":1,"source":{"connector":"postgresql","lsn":7}}`,
		op, before, after)
}

func TestAMirrorTakesItsKeyFromTheRecords(t *testing.T) {
	r := newRig(t, mirrored, rule(func(p *spec.Pipeline) { p.When = `value.after.v != "hidden"` }))
	flushed := r.send(`=> `+envelope("t", "null", "null"), `{"name":"pg"} => {"ts_ms":1}`,
		`{"b":1,"a":"x"} => `+envelope("c", "null", `{"a":"x","b":1,"v":"new"}`),
		`{"b":1,"a":"x"} => `+envelope("d", `{"a":"x","b":1}`, "null"), `{"b":1,"a":"x"} =>`,
		`{"b":2,"a":"x"} => `+envelope("u", "null", `{"a":"x","b":2,"v":"hidden"}`))
	wantTexts(t, r.identifiers(), "a string true", "b long true")
	wantTexts(t, r.upserts(flushed, "v"), "new")
	r.wantRemovals(flushed, "T <nil> 0", "D map[a:x b:1] 3", "D map[a:x b:1] 4", "D map[a:x b:2] 5")
	if positions := pick(r.rowsOf(flushed, deletes), "log_position"); positions[1] == "<nil>" ||
		positions[1] != r.upserts(flushed, "_cdc", "log_position")[0] || positions[2] != "<nil>" {
		t.Errorf("the deletes have the log positions %q", positions)
	}

	for want, record := range map[string]string{
		`the record's key has the columns "a", and the table's has`: `{"a":"x"} => ` +
			envelope("c", "null", `{"a":"x","b":1,"v":""}`),
		"give the source table a primary key": `=> ` + envelope("c", "null", `{"a":"x","b":1,"v":""}`),
	} {
		_, err := sink.Write(t.Context(), r, r.keyedBatch(record))
		wantError(t, err, pipeline.ErrStop, want)
	}
}

func TestAMirrorDeletesTheOldValueOfAnOverridingKey(t *testing.T) {
	r := newRig(t, mirrored, keyedBy("email"))
	flushed := r.send(`{"id":1} => ` + envelope("u", `{"id":1,"email":"old"}`, `{"id":1,"email":"new"}`))
	wantTexts(t, r.upserts(flushed, "email"), "new")
	r.wantRemovals(flushed, "D map[email:old] 0")
}

func TestARecordThatCannotDescribeItsTableWaits(t *testing.T) {
	r := newRig(t, mirrored)
	_, err := sink.Write(t.Context(), r, r.keyedBatch(`=> `+envelope("t", "null", "null")))
	wantError(t, err, pipeline.ErrStop, "no record in sight shows the key")

	r = newRig(t, keyedBy("id"), rule(func(p *spec.Pipeline) { p.Columns.Evolve = false }))
	_, err = sink.Write(t.Context(), r, r.keyedBatch(`1 =>`))
	wantError(t, err, pipeline.ErrStop, "it waits for a row")
}

func TestADeleteCreatesItsTableFromItsSchemas(t *testing.T) {
	const (
		id     = `{"field":"id","type":"int32"}`
		key    = `{"schema":{"type":"struct","fields":[` + id + `]},"payload":{"id":1}}`
		image  = `"type":"struct","optional":true,"fields":[` + id + `,{"field":"v","type":"string"}]`
		remove = `{"schema":{"type":"struct","fields":[{"field":"op","type":"string"},{"field":"before",` + image +
			`},{"field":"after",` + image + `}]},"payload":{"op":"d","before":{"id":1,"v":""},"after":null}}`
	)
	connect := rule(func(p *spec.Pipeline) { p.Format, p.KeyFormat = spec.FormatConnectJSON, spec.FormatConnectJSON })
	for _, c := range []struct {
		mode        func(*spec.Deployment)
		value, want string
	}{{keyedBy("id"), "", "{id!:int}"}, {mirrored, "", "{id!:int}"}, {mirrored, remove, "{id!:int v:string _cdc:"}} {
		r := newRig(t, c.mode, connect)
		r.wantRemovals(r.send(key+" => "+c.value), "D map[id:1] 0")
		if got := r.outlineOf(events); !strings.HasPrefix(got, c.want) {
			t.Errorf("got the columns %s, want %s", got, c.want)
		}
	}
}

func TestATombstoneReachesTheTableThatItsKeyNames(t *testing.T) {
	r := newRig(t, keyedBy("id"), jsonKeys,
		rule(func(p *spec.Pipeline) { p.Table, p.Limits.Tables = "db.{key.of}", 2 }))
	flushed := r.send(`{"of":"a","id":1} => {"id":1}`, `{"of":"a","id":1} =>`, `{"of":"a_dead_letters","id":2} =>`)
	var got []string
	for _, summary := range flushed.Tables {
		got = append(got, fmt.Sprint(summary.Table, " ", summary.Rows, " ", summary.FileCount))
	}
	wantTexts(t, got, "db.a 1 2", "db.a_dead_letters 0 1", "db_deletes.a 1 1", "db_deletes.a_dead_letters 1 1")
}

func TestAKeyedTablesFilesAreShortEnoughToIndexQuickly(t *testing.T) {
	const batches, each = 80, 25_000
	r := newRig(t, keyedBy("id"))
	r.send(`=> {"id":0}`)
	batch := r.keyedBatch(slices.Repeat([]string{`=> {"id":7}`}, each)...)
	for range batches {
		if outcome := r.Take([]pipeline.Batch{batch})[0]; outcome.Err != nil || outcome.Taken != each {
			t.Fatalf("got %+v", outcome)
		}
	}
	table := r.flush().Tables[0]
	for _, file := range table.Files {
		if file.Rows > ledger.KeyedFileRows*3/2 {
			t.Errorf("a file has %d of the %d rows", file.Rows, table.Rows)
		}
	}
	equal(t, "rows", table.Rows, batches*each)
}

func TestAllCoresShareOneKeyFile(t *testing.T) {
	const partitions, each = 4, 4000
	r := newRig(t, keyedBy("id"))
	r.useCores(partitions)
	r.send(`=> {"id":0}`, `0 =>`)
	var batches []pipeline.Batch
	for partition := range int32(partitions) {
		batch := r.keyedBatch(slices.Repeat([]string{`=> {"id":7}`, `7 =>`}, each/2)...)
		batch.Partition = partition
		batches = append(batches, batch)
	}
	for _, outcome := range r.Take(batches) {
		if outcome.Err != nil || outcome.Taken != each {
			t.Fatalf("got %+v", outcome)
		}
	}
	flushed := r.flush()
	equal(t, "rows, deletes in the key file and in the table, and files",
		[]int{len(r.upserts(flushed, "id")), len(r.removals(flushed, events)), len(r.removals(flushed, deletes)),
			flushed.Tables[0].FileCount},
		[]int{partitions * each / 2, partitions * each / 2, partitions * each / 2, 2})
}
