package output

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/spec"
)

var lowercase = rule(func(p *spec.Pipeline) { p.Columns.Lowercase = true })

// writeInBatches writes the records, which spaces separate. A bar ends a batch.
func (r *rig) writeInBatches(records string) {
	r.t.Helper()
	for batch := range strings.SplitSeq(records, "|") {
		r.write(strings.Fields(batch)...)
	}
}

// expectRows is expect with no dead letters, and the rows as fmt prints them, less the word "map".
func (r *rig) expectRows(outline, want string) {
	r.t.Helper()
	rows, reasons := r.outcome()
	equal(r.t, "dead letters", reasons, "")
	equal(r.t, "schema", r.outlineOf(events), outline)
	equal(r.t, "rows", strings.ReplaceAll(fmt.Sprint(rows), "map", ""), "["+want+"]")
}

// wantFastPath demands that a new worker's plan for JSON takes all of each record.
func (r *rig) wantFastPath(records ...string) {
	r.t.Helper()
	table := r.catalog.tables[events]
	base, err := schema.NewBase(schema.Table{Schema: table.Schema, Former: table.Former}, schema.Rules{})
	if err != nil {
		r.t.Fatalf("%v", err)
	}
	plan := json.NewPlan(base.Layout, decode.Options{Depth: 10, Cells: 100, Reserved: "_kafka"})
	for _, record := range records {
		outcome, refused := plan.Append(column.NewBuffer(base.Layout), []byte(record))
		if refused != nil || outcome.Extra {
			r.t.Fatalf("%s leaves the fast path: %v, %v", record, outcome, refused)
		}
	}
}

func (r *rig) commentOf(name string) string {
	field, _ := r.catalog.tables[events].Schema.FindFieldByName(name)
	return field.Doc
}

// These names are in users' tables. A case may be added, and none may change.
func TestAnyKeyGetsAColumn(t *testing.T) {
	long := strings.Repeat("k", 300)
	one, other := long[:64]+"_6a5f8e90aaa8169a6e409e89a0b56fa2", long[:64]+"_e08f129d86e6f6aa0bbaf44976339043"
	for name, c := range map[string]struct {
		records, outline, rows string
		lowercase              bool
	}{
		"a pair": {
			records: `{"e":"x","E":1} | {"E":2} {"e":"y"}`, outline: "{e:string E_2:long}",
			rows: "[E_2:1 e:x] [E_2:2] [e:y]",
		},
		"a pair in the other order": {records: `{"E":1,"e":"x"}`, outline: "{e:string E_2:long}", rows: "[E_2:1 e:x]"},
		"a pair after one of its keys": {
			records: `{"E":1} | {"e":2} {"e":"x","E":3} {"E":4,"e":"y"} {"e":"z"}`, outline: "{E:long e_2:string}",
			rows: "[E:1] [E:2] [E:3 e_2:x] [E:4 e_2:y] [e_2:z]",
		},
		"a pair in a batch with its keys alone": {
			records: `{"E":1} {"E":2} {"e":"x","E":3}`, outline: "{e:string E_2:long}",
			rows: "[E_2:1] [E_2:2] [E_2:3 e:x]",
		},
		"letters that never meet, beside a pair": {
			records: `{"e":1,"E":2,"q":3} {"Q":"x"} {"id":4} | {"ID":5,"Q":"y"} {"q":6}`,
			outline: "{q:long id:long e:long E_2:long Q_2:string}",
			rows:    "[E_2:2 e:1 q:3] [Q_2:x] [id:4] [Q_2:y id:5] [q:6]",
		},
		"letters in lower case": {
			records: `{"e":1,"E":2} | {"Q":3}`, lowercase: true, outline: "{e:long e_2:long q:long}",
			rows: "[e:1 e_2:2] [q:3]",
		},
		"reserved by Arrow": {records: `{"__filename":1}`, outline: "{__filename_2:long}", rows: "[__filename_2:1]"},
		"neither spelling is the column's": {
			records: `{"Ab":1} | {"AB":2,"ab":3} {"aB":4}`, outline: "{Ab:long AB_2:long}",
			rows: "[Ab:1] [AB_2:2 Ab:3] [Ab:4]",
		},
		"three": {
			records: `{"AB":1,"ab":2,"Ab":3}`, outline: "{ab:long Ab_2:long AB_3:long}", rows: "[AB_3:1 Ab_2:3 ab:2]",
		},
		"lower case": {
			records: `{"AB":1,"Ab":2,"_POS":3} | {"AB":4} {"ab":5} {"ab":6,"Ab":7}`, lowercase: true,
			outline: "{_pos_2:long ab:long ab_2:long ab_3:long}",
			rows:    "[_pos_2:3 ab:2 ab_2:1] [ab_2:4] [ab:5] [ab:7 ab_3:6]",
		},
		"in a list": {
			records: `{"l":[{"T":1},{"t":true,"T":2}]}`, outline: "{l:[{t:boolean T_2:long}]}",
			rows: "[l:[[T_2:1] [T_2:2 t:true]]]",
		},
		"a pair of structs": {
			records: `{"k":{"a":1},"K":{"a":"x"}} | {"K":{"b":1},"k":{"c":2}}`,
			outline: "{k:{a:long c:long} K_2:{a:string b:long}}", rows: "[K_2:[a:x] k:[a:1]] [K_2:[b:1] k:[c:2]]",
		},
		"a key that is a made-up name": {
			records: `{"e":1,"E":2} | {"E_2":3}`, outline: "{e:long E_2:long E_2_2:long}",
			rows: "[E_2:2 e:1] [E_2_2:3]",
		},
		"a key that would be a made-up name": {
			records: `{"e":1,"E":2,"e_2":3}`, outline: "{e_2:long e:long E_3:long}", rows: "[E_3:2 e:1 e_2:3]",
		},
		"empty": {records: `{"":{"":1}}`, outline: "{_empty:{_empty:long}}", rows: "[_empty:[_empty:1]]"},
		"long": {
			records: `{"` + long + `1":1,"` + long + `2":2}`, outline: "{" + other + ":long " + one + ":long}",
			rows: "[" + one + ":1 " + other + ":2]",
		},
		"reserved": {
			records: `{"_kafka":{"offset":9},"_rescued":1,"_file":"f","d":{"_file":1}}`,
			outline: "{d:{_file:long} _rescued_2:long _kafka_2:{offset:long} _file_2:string}",
			rows:    "[_file_2:f _kafka_2:[offset:9] _rescued_2:1 d:[_file:1]]",
		},
		"dotted and nested at once": {
			records: `{"h.m":1,"h":{"m":2}}`, outline: "{h:{m:long} h_m:long}", rows: "[h:[m:2] h_m:1]",
		},
		"nested, then dotted": {
			records: `{"h":{"m":2}} | {"h.m":1}`, outline: "{h:{m:long} h_m:long}", rows: "[h:[m:2]] [h_m:1]",
		},
		"dotted, then nested": {
			records: `{"h.m":1} | {"h":{"m":2}}`, outline: "{h.m:long h:{m_2:long}}", rows: "[h_x2Em:1] [h:[m_2:2]]",
		},
		"dotted, then a list": {
			records: `{"l.element":1} | {"l":[2]}`, outline: "{l.element:long l_2:[long]}",
			rows: "[l_x2Eelement:1] [l_2:[2]]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, exclude := range [][]string{nil, {"nothing"}} {
				r := newRig(t, withColumns(spec.Columns{Lowercase: c.lowercase, Exclude: exclude}))
				r.writeInBatches(c.records)
				r.expectRows(c.outline, c.rows)
				records := strings.Fields(c.records)
				r.wantFastPath(records[len(records)-1])
			}
		})
	}
}

// Each value is its own key, so a column that gets two values has mixed up two keys.
func TestKeysThatMeetInAnObjectNeverShareAColumn(t *testing.T) {
	keys := []string{"ab", "Ab", "AB", "ab_2", "AB_2", "a.b", "a_b", "A.B", "", "_empty", "_pos", "_pos_2", "_KAFKA"}
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := newRig(t, withColumns(spec.Columns{Lowercase: seed%2 == 0}))
		object := func(count int) string {
			members := []string{`"a":{"b":"nested"}`}
			for _, i := range random.Perm(len(keys))[:count] {
				members = append(members, fmt.Sprintf(`%q:"<%s>"`, keys[i], keys[i]))
			}
			return "{" + strings.Join(members[random.IntN(2):], ",") + "}"
		}
		for range 3 {
			r.write(object(1+random.IntN(5)), object(1+random.IntN(5)))
		}
		r.write(object(len(keys)))
		_, reasons := r.outcome()
		equal(t, "dead letters", reasons, "")

		records := []string{object(len(keys)), object(len(keys)), object(4), object(4)}
		r.write(records...)
		rows, _ := r.outcome()
		for i, one := range rows {
			delete(one, "a")
			equal(t, "values of "+records[i], len(one), strings.Count(records[i], "<"))
			for name, value := range one {
				equal(t, name, value, rows[0][name])
			}
		}
		r.wantFastPath(records...)
	}
}

func TestAKeysMarkSurvivesOtherEngines(t *testing.T) {
	const pair = `{"E":1,"e":"x"}`
	r := newRig(t)
	r.write(`{"E":1,"e":"x","a\"].[icefence counts":{"b":1},"a\"].[icefence counts.b":1}`)
	r.flush()
	equal(t, "mark", r.commentOf("E_2"), `[icefence key v1 "E"]`)
	equal(t, "mark", r.commentOf(`a"]_[icefence counts_b`), `[icefence key v1 "a\"].\u005bicefence counts.b"]`)

	r.alter(func(field *iceberg.NestedField) bool { field.Doc = "edited"; return field.Name[0] != 'a' })
	r.write(pair, `{"E":2}`)
	r.expectRows("{e:string E_2:long}", "[E_2:1 e:x] [E_2:2]")

	rename := func(from, to string) {
		r.alter(func(field *iceberg.NestedField) bool {
			if field.Name == from {
				field.Name = to
			}
			return field.Name != ""
		})
	}
	rename("E_2", "at")
	rename("e", "kind")
	r.write(pair, `{"at":2,"kind":"y"}`)
	r.expectRows("{kind:string at:long}", "[at:1 kind:x] [at:2 kind:y]")

	rename("at", "")
	r.write(pair, `{"E":2}`, `{"E_2":3}`)
	r.expectRows("{kind:string E_2:long}", "[kind:x] [] [E_2:3]")
}

func TestAFrozenTableTakesOnlyTheSpellingThatItHas(t *testing.T) {
	r := newRig(t, frozen)
	r.catalog.put(events, flatSchema(t, "e", "string", "ab", "long"), nil)
	r.write(`{"E":1,"e":"x","":1,"_kafka":1}`, `{"e":"y","E":2}`, `{"Ab":1,"AB":2}`, `{"e":"x","e":"y"}`)
	r.expect("{e:string ab:long}", "duplicate_key duplicate_key", row{"e": "x"}, row{"e": "y"})
}

func TestSettingsNameTheColumnsOfOddKeys(t *testing.T) {
	const record = `{"E":1,"e":2,"":3}`
	for want, columns := range map[string]spec.Columns{
		"{e:long E_2:string _empty:int}":       {Types: texts{"E_2": "string", "_empty": "int"}},
		"{e:long E_2:timestamptz _empty:long}": {Units: texts{"E": "s"}},
		"{e:int E_2:long _empty:long}":         {Types: texts{"e": "int"}},
		"{e:int E_2:string _empty:long}":       {Types: texts{"e": "int", "E": "string"}},
		"{e:long e_2:timestamptz _empty:long}": {Units: texts{"e_2": "s"}, Lowercase: true},
		"{at:long e:long none:long}":           {Rename: texts{"E": "at", "_empty": "none"}},
	} {
		r := newRig(t, withColumns(columns))
		r.write(record)
		rows, reasons := r.outcome()
		equal(t, "schema", r.outlineOf(events)+reasons, want)
		equal(t, want, pick(rows, "e"), []string{"2"})
	}

	for _, name := range []string{"E", "E_2"} {
		r := newRig(t, rule(func(p *spec.Pipeline) {
			p.PartitionBy = []spec.PartitionField{{Column: name, Transform: "bucket[4]"}}
		}))
		r.write(record, `{"E_2_bucket":1}`)
		r.write(`{"E_2_bucket":1}`)
		r.flush()
		table := r.catalog.tables[events]
		source, _ := table.Schema.FindColumnName(table.Spec.Field(0).SourceID())
		equal(t, "partitioned by", source, "E_2")
	}
}

func TestAKeyYieldsToAPartitionField(t *testing.T) {
	r := newRig(t, rule(func(p *spec.Pipeline) {
		p.PartitionBy = []spec.PartitionField{{Column: "geo.city", Transform: "identity"}}
	}))
	r.writeInBatches(`{"geo":{"city":"a"}} | {"geo":{"city":"a"},"geo_city":1}`)
	r.expectRows("{geo:{city:string} geo_city_2:long}", "[geo:[city:a]] [geo:[city:a] geo_city_2:1]")
}

func TestOneOfAPairIsTheKey(t *testing.T) {
	for want, settings := range map[string][]func(*spec.Deployment){
		"ID_2": {keyedBy("ID")}, "id_2": {keyedBy("ID"), lowercase},
	} {
		r := newRig(t, slices.Concat(settings, []func(*spec.Deployment){jsonKeys})...)
		r.wantRemovals(r.send(`{"ID":1} => {"id":"x","ID":1}`, `{"ID":1} =>`), "D map["+want+":1] 1")
		wantTexts(t, r.identifiers(), want+" long true")
	}

	r := newRig(t, mirrored, lowercase)
	flushed := r.send(`{"ID":1} => `+envelope("c", "null", `{"id":"x","ID":1,"_cdc":5}`), `{"ID":1} =>`)
	r.wantRemovals(flushed, "D map[id_2:1] 1")
	wantTexts(t, r.upserts(flushed, "_cdc_2"), "5")
	wantTexts(t, r.upserts(flushed, "_cdc", "op"), "I")

	// A later spelling does not take the key from its column.
	r = newRig(t, keyedBy("ID"), jsonKeys)
	r.send(`{"id":1} => {"id":1}`)
	wantTexts(t, r.upserts(r.send(`{"id":2} => {"id":2,"ID":"x"}`, `{"id":3} => {"id":3}`), "id"), "2", "3")
}

func TestRescuedValuesOfAPairGoByTheirKeys(t *testing.T) {
	r := newRig(t, limitColumns(7))
	r.writeInBatches(`{"e":1,"E":2,"k":3} | {"E":"x","e":"y","K":4,"k":5}`)
	rows, _ := r.outcome()
	equal(t, "row", rows[1], row{"k": "5", "_rescued": rescued("E", `"x"`, "e", `"y"`, "K", "4")})
}

func TestAChangeLogKeepsTheSourcesOwnChangeColumn(t *testing.T) {
	r := newRig(t, rule(func(p *spec.Pipeline) { p.Unwrap = spec.UnwrapDebezium }))
	r.write(envelope("c", "null", `{"_cdc":5}`))
	rows, reasons := r.outcome()
	wantTexts(t, slices.Concat(pick(rows, "_cdc_2"), pick(rows, "_cdc", "op"), []string{reasons}), "5", "I", "")
}

func TestAPairGetsTwoColumnsInEveryFormat(t *testing.T) {
	for format, c := range map[string]struct{ schema, record string }{
		spec.FormatAvro: {
			`{"type":"record","name":"R","fields":[{"name":"E","type":"long"},{"name":"e","type":"string"},
			{"name":"_pos","type":"long"}]}`, withID(0, "\x02"+avroText("x")+"\x04"),
		},
		spec.FormatJSONSchema: {
			`{"properties":{"E":{"type":"integer"},"e":{"type":"string"},"_pos":{"type":"integer"}}}`,
			withID(0, `{"E":1,"e":"x","_pos":2}`),
		},
		spec.FormatConnectJSON: {"", withSchema(
			`{"field":"E","type":"int64"},{"field":"e","type":"string"},{"field":"_pos","type":"int64"}`,
			`{"E":1,"e":"x","_pos":2}`)},
		spec.FormatProtobuf: {
			`syntax = "proto3"; message R { string e = 1; int64 E = 2; int64 _pos = 3; }`,
			withID(0, "\x00\x0a\x01x\x10\x01\x18\x02"),
		},
	} {
		r := newRig(t, fromSchemas(t, format, c.schema))
		r.write(c.record, c.record, c.record)
		want := row{"e": "x", "E_2": "1", "_pos_2": "2"}
		rows, _ := r.outcome()
		equal(t, format, rows, []row{want, want, want})
	}
}
