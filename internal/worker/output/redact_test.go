package output

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"pgregory.net/rapid"

	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/worker/sink"
)

// canary is the value of every field that a test leaves out. It is short, so that a clipped quote still has all of it.
const canary = "QZXJ"

func excluding(paths ...string) func(*spec.Deployment) {
	return rule(func(p *spec.Pipeline) { p.Columns.Exclude = paths })
}

func including(paths ...string) func(*spec.Deployment) {
	return rule(func(p *spec.Pipeline) { p.Columns.Include = paths })
}

func changes(keyFormat string) func(*spec.Deployment) {
	return rule(func(p *spec.Pipeline) { p.Unwrap, p.KeyFormat = spec.UnwrapDebezium, keyFormat })
}

// nIsLong makes a record error of a record whose n is text.
var nIsLong = rule(func(p *spec.Pipeline) { p.Columns.Types = texts{"n": "long"} })

// flushClean fails if the canary is in any table or in the log. It returns the rows of each table.
func (r *rig) flushClean() map[string][]row {
	r.t.Helper()
	flushed, rows := r.flush(), map[string][]row{}
	for _, summary := range flushed.Tables {
		rows[summary.Table] = r.rowsOf(flushed, summary.Table)
	}
	if all := fmt.Sprint(rows, flushed, r.logs.String()); strings.Contains(all, canary) {
		r.t.Fatalf("the canary is in %s", all)
	}
	return rows
}

func TestADeadLetterLacksWhatIsLeftOut(t *testing.T) {
	avro := fromSchemaFile(t, spec.FormatAvro,
		`{"type":"record","name":"r","fields":[{"name":"n","type":"string"},{"name":"ssn","type":"string"}]}`)
	proto := fromSchemaFile(t, spec.FormatProtobuf, `syntax = "proto3"; message M { string n = 1; string ssn = 2; }`)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"schemaType":"JSON","schema":"{\"type\":\"object\"}"}`)
	}))
	defer registry.Close()
	jsonSchema := rule(func(p *spec.Pipeline) { p.Format, p.SchemaRegistry.URL = spec.FormatJSONSchema, registry.URL })
	const (
		none    = "<nil>"
		fields  = `{"field":"n","type":"string"},{"field":"ssn","type":"string","default":"@"}`
		decimal = `{"field":"ssn","type":"bytes","name":"org.apache.kafka.connect.data.Decimal",` +
			`"parameters":{"scale":"1"}}`
	)
	type settings = []func(*spec.Deployment)
	ssn, debezium := excluding("ssn"), changes(spec.FormatJSON)
	for name, c := range map[string]struct {
		settings    settings
		value, want string
	}{
		"top level": {settings{ssn}, `{"n":"x","ssn":"@"}`, `{"n":"x"}`},
		"spellings": {settings{ssn}, `{"ssn":"@","n":"x","SSN":"@","\u0073sn":["@"],"ssn":{"@":1}}`, `{"n":"x"}`},
		"nested": {
			settings{excluding("u.ssn")}, `{"n":"x","u":[[{"ssn":"@"}]],"U.ssn":"@"}`, `{"n":"x","u":[[{}]]}`,
		},
		"encoded object": {settings{excluding("n.ssn")}, `{"a":1,"n":"{\"ssn\":\"@\"}"}`, `{"a":1}`},
		"values of a map": {
			settings{excluding("m.value.ssn")}, `{"n":"x","m":{"k":{"ssn":"@"}}}`, `{"n":"x","m":{"k":{}}}`,
		},
		"include": {
			settings{including("n", "u.id")}, `{"n":"x","@":1,"u":{"id":1,"b":"@"}}`, `{"n":"x","u":{"id":1}}`,
		},
		"cut off":    {settings{ssn}, `{"n":1,"ssn":"@`, none},
		"bad syntax": {settings{ssn}, `{"n":1 "ssn":"@"}`, none},
		"list":       {settings{ssn}, `[{"ssn":"@"}]`, none},
		"too deep":   {settings{ssn}, `{"ssn":"@","a":` + strings.Repeat("[", 200), none},
		"too large": {
			settings{ssn, rule(func(p *spec.Pipeline) { p.Limits.RecordSize = 9 })}, `{"ssn":"@"}`, none,
		},
		"copied": {
			settings{ssn, rule(func(p *spec.Pipeline) { p.Columns.Copy = texts{"value.ssn": "n"} })},
			`{"a":1,"ssn":"@"}`, `{"a":1}`,
		},
		"failed rule": {
			settings{ssn, rule(func(p *spec.Pipeline) { p.DropIf = `value[value.ssn] == 1` })}, `{"ssn":"@"}`, `{}`,
		},
		"connect-json":     {settings{ssn, connectJSON}, withSchema(fields, `{"n":"x","ssn":"@"}`), `{"n":"x"}`},
		"bad decimal":      {settings{ssn, connectJSON}, withSchema(decimal, `{"ssn":"@!"}`), none},
		"json-schema":      {settings{ssn, jsonSchema}, "\x00\x00\x00\x00\x01" + `{"n":"x","ssn":"@"}`, `{"n":"x"}`},
		"no schema id":     {settings{ssn, jsonSchema}, `{"ssn":"@"}`, none},
		"avro":             {settings{ssn, avro}, "\x02x\x08@", `{"n":"x"}`},
		"bad avro":         {settings{ssn, avro}, "\x02x\x0a@\xff", none},
		"protobuf":         {settings{ssn, proto}, "\x0a\x01x\x12\x04@\x1a\x04@", `{"n":"x"}`},
		"bad protobuf":     {settings{ssn, proto}, "\x12\x05@\xff", none},
		"cut-off protobuf": {settings{ssn, proto}, "\x12\x09@", none},
		"raw": {
			settings{including("value"), rule(func(p *spec.Pipeline) {
				p.Format, p.Columns.Rename = spec.FormatRaw, texts{"value": "n"}
				p.Limits.RecordSize = 2
			})}, "@", none,
		},
		"change": {
			settings{ssn, debezium},
			`{"op":"u","before":{"n":1,"ssn":"@"},"after":{"n":"x","ssn":"@"},` +
				`"patch":"@","source":{"lsn":1,"query":"@"}}`,
			`{"op":"u","before":{"n":1},"after":{"n":"x"},"source":{"lsn":1}}`,
		},
		"position": {
			settings{excluding("_cdc.position.user"), debezium},
			`{"op":"c","after":{"n":"x"},"source":{"user":"@"}}`, `{"op":"c","after":{"n":"x"},"source":{}}`,
		},
		"image as text":  {settings{ssn, debezium}, `{"op":"c","after":"{\"ssn\":\"@\"}"}`, `{"op":"c"}`},
		"wrapped change": {settings{ssn, debezium}, `{"schema":{},"payload":{"op":"c","after":{"ssn":"@"}}}`, none},
	} {
		t.Run(name, func(t *testing.T) {
			batchFor := func(r *rig) pipeline.Batch {
				batch := r.batch(strings.ReplaceAll(c.value, "@", canary))
				batch.Records[0].Key = []byte(`{"ssn":"` + canary + `"}`)
				batch.Records[0].Headers = []pipeline.Header{{Key: "ssn", Value: []byte(canary)}}
				return batch
			}
			r := newRig(t, append(c.settings, nIsLong)...)
			r.writeBatch(batchFor(r))
			letters := r.flushClean()[dead]
			equal(t, "value", pick(letters, "value"), []string{c.want})
			equal(t, "mark and position", append(pick(letters, "redacted"), pick(letters, "_kafka", "offset")...),
				[]string{"true", "0"})

			for _, to := range []string{spec.DeadLettersStop, spec.DeadLettersDrop} {
				r := newRig(t, append(c.settings, nIsLong, rule(func(p *spec.Pipeline) { p.DeadLetters.To = to }))...)
				_, err := sink.Write(t.Context(), r, batchFor(r))
				r.flushClean()
				if (err != nil) != (to == spec.DeadLettersStop) || strings.Contains(fmt.Sprint(err), canary) {
					t.Errorf("with %s: %v", to, err)
				}
			}
		})
	}
}

func TestARedactedMessageStillSaysWhatIsWrong(t *testing.T) {
	r := newRig(t, excluding("ssn"), nIsLong, rule(func(p *spec.Pipeline) { p.DropIf = "value.bot" }))
	r.write(`{"bot":false,"n":"x","ssn":1}`, `{"ssn" 1}`, `{}`)
	equal(t, "messages", pick(r.flushClean()[dead], "message"), []string{
		`column "n" has type long, but the record has "x"; it would take it after ` +
			"`icefence retype --table db.events --column n --to string`",
		`invalid JSON at byte 7: expected a colon, found (redacted)`,
		`drop-if of pipeline  failed: the record has no "bot"; test for it first with has()`,
	})
}

func TestADeadLettersKeyKeepsOnlyWhatItsValueShows(t *testing.T) {
	for key, want := range map[string]string{
		`7`: "7", `@`: "<nil>", `{"id":7,"ssn":"@","alias":"@"}`: `{"id":7}`,
		`{"schema":"@","payload":{"id":7}}`: `{"id":7}`,
	} {
		r := newRig(t, excluding("ssn"), nIsLong)
		batch := r.batch(`{"id":7,"n":"x","ssn":"` + canary + `"}`)
		batch.Records[0].Key = []byte(strings.ReplaceAll(key, "@", canary))
		r.writeBatch(batch)
		equal(t, key, pick(r.flushClean()[dead], "key"), []string{want})
	}
}

func TestWholeRecordsReachTheDeadLettersAndNotTheLog(t *testing.T) {
	r := newRig(t, excluding("ssn"), rule(func(p *spec.Pipeline) { p.WholeDeadLetters = true }))
	const value = `{"ssn" "` + canary + `"}`
	r.write(value)
	letters := r.rowsOf(r.flush(), dead)
	equal(t, "letter", append(pick(letters, "value"), pick(letters, "redacted")...), []string{value, "<nil>"})
	if log := r.logs.String(); strings.Contains(log, canary) || !strings.Contains(log, "invalid JSON") {
		t.Error(log)
	}
}

func TestEachTableRedactsItsOwnAndARecordWithNoTableLacksAll(t *testing.T) {
	r := newRig(t, nIsLong, alsoInto("t", "db.other", func(p *spec.Pipeline) {
		p.When, p.Columns.Exclude = `value.k == 2`, []string{"b"}
	}), alsoInto("t", "db.open", func(p *spec.Pipeline) { p.When = `value.k == 3` }), excluding("a"),
		rule(func(p *spec.Pipeline) { p.When, p.DeadLetters.Unrouted = `value.k == 1`, "db.unrouted" }))
	r.write(`{"k":1,"n":"x","a":1,"b":2}`, `{"k":2,"n":"x","a":1,"b":2}`, `{"k":3, "n":"x","a":1}`,
		`{"k":4,"a":1,"b":2}`,
		`{"a":1,"b":2}`)
	rows := r.flushClean()
	for table, want := range map[string][]string{
		dead: {`{"k":1,"n":"x","b":2}`, `{}`}, "db.other_dead_letters": {`{"k":2,"n":"x","a":1}`, `{}`},
		"db.open_dead_letters": {`{"k":3, "n":"x","a":1}`, `{}`}, "db.unrouted": {`{"k":4}`},
	} {
		equal(t, table, pick(rows[table], "value"), want)
	}
}

func TestARecordWithNoTableLacksWhatAnyOverrideLeavesOut(t *testing.T) {
	r := newRig(t, rule(func(p *spec.Pipeline) {
		p.Table, p.DeadLetters.Unrouted = "db.{value.type}", "db.unrouted"
		own := *p
		own.Columns.Exclude = []string{"ssn"}
		p.Overrides = map[string]spec.Pipeline{"db.people": own}
	}))
	r.write(`{"a":1,"ssn":"` + canary + `"}`)
	equal(t, "unrouted", pick(r.flushClean()["db.unrouted"], "value"), []string{`{"a":1}`})
}

func TestAPipelineStoresNothingItLeavesOutInAnothersTable(t *testing.T) {
	r := newRig(t, alsoInto("t", events, func(p *spec.Pipeline) {
		p.When, p.Columns.Exclude = `value.k == 2`, []string{"ssn"}
	}), rule(func(p *spec.Pipeline) { p.When = `value.k == 1` }))
	r.write(`{"k":1}`, `{"k":2,"ssn":"`+canary+`"}`)
	rows := r.flushClean()
	equal(t, "outcome", append(pick(rows[events], "k"), pick(rows[dead], "reason")...), []string{"1", "rule_failed"})
}

func TestADeadLetterTableGetsTheMarkWhenItFirstNeedsIt(t *testing.T) {
	before := newRig(t)
	before.write(`{`)
	before.flush()
	r := newRig(t, excluding("ssn"), rule(func(p *spec.Pipeline) { p.Columns.Evolve = false }))
	r.catalog.put(dead, before.catalog.tables[dead].Schema, nil)
	r.write(`{"ssn":"` + canary)
	equal(t, "mark", pick(r.flushClean()[dead], "redacted"), []string{"true"})
	fields := r.catalog.tables[dead].Schema.Fields()
	if !iceberg.NewSchema(0, fields[:len(fields)-2]...).Equals(before.catalog.tables[dead].Schema) {
		t.Errorf("the columns are now %v", fields)
	}
}

func TestAChangesKeyLacksWhatIsLeftOut(t *testing.T) {
	const both = `{"id":1,"ssn":"@"}`
	for _, c := range []struct {
		columns              func(*spec.Deployment)
		keyFormat, key, want string
	}{
		{excluding("SSN"), spec.FormatJSON, both, "map[id:1]"},
		{including("id"), spec.FormatJSON, both, "map[id:1]"},
		{including("id", "_cdc.key.shard"), spec.FormatJSON, `{"shard":2,"ssn":"@"}`, "map[shard:2]"},
		{excluding("ssn"), spec.FormatConnectJSON,
			withSchema(`{"field":"id","type":"int64"},{"field":"ssn","type":"string"}`, both), "map[id:1]"},
		{excluding("ssn"), spec.FormatJSON, `"@"`, "<nil>"},
		{excluding("ssn"), spec.FormatRaw, both, `{"id":1}`},
		{excluding("ssn"), spec.FormatRaw, `{"schema":{},"payload":` + both + `}`, `{"payload":{"id":1}}`},
		{excluding("ssn"), spec.FormatRaw, `{"id": 1}`, `{"id": 1}`},
		{excluding("ssn"), spec.FormatRaw, `1`, `1`},
		{excluding("ssn"), spec.FormatRaw, `Struct{ssn=@}`, "<nil>"},
	} {
		r := newRig(t, c.columns, changes(c.keyFormat))
		batch := r.batch(`{"op":"c","after":` + strings.ReplaceAll(both, "@", canary) + `}`)
		batch.Records[0].Key = []byte(strings.ReplaceAll(c.key, "@", canary))
		r.writeBatch(batch)
		equal(t, c.key, pick(r.flushClean()[events], "_cdc", "key"), []string{c.want})
		if outline := r.outlineOf(events); strings.Contains(outline, "ssn") {
			t.Errorf("%s: the columns are %s", c.key, outline)
		}
	}
}

// JSON spells a map as an object or as a list of pairs, so only a schema or the table can tell that it is one.
func TestAPathLeadsIntoAMapHoweverJSONSpellsIt(t *testing.T) {
	const person = `{"type":"struct","fields":[{"field":"a","type":"int64"},{"field":"ssn","type":"string"}]}`
	for keys, payload := range map[string]string{
		"string": `{"m":{"1":{"a":2,"ssn":"@"},"9":{"ssn":"@"}}}`,
		"int32":  `{"m":[[1,{"a":2,"ssn":"@"}],[9,{"ssn":"@"}]]}`,
	} {
		payload = strings.ReplaceAll(payload, "@", canary)
		typed := newRig(t, connectJSON, excluding("m.value.ssn", "m.9"))
		typed.write(withSchema(`{"field":"m","type":"map","keys":{"type":"`+keys+`"},"values":`+person+`}`, payload))
		want := []string{"[map[key:1 value:map[a:2]]]"}
		equal(t, "by its schema", pick(typed.flushClean()[events], "m"), want)

		plain := newRig(t, excluding("m.value.ssn", "m.9"))
		plain.catalog.put(events, typed.catalog.tables[events].Schema, nil)
		plain.write(payload)
		equal(t, "by the table", pick(plain.flushClean()[events], "m"), want)
	}
}

// Whatever is done to the bytes around an excluded field, its value appears nowhere unless the field has become
// another.
func FuzzRedaction(f *testing.F) {
	f.Add(`{"n":"x",`, `}`, false)
	f.Add(`{"n":NaN,"\ud83d":[-Infinity,"\udc00"],`, `}`, false)
	f.Add(`{"n":[1,{"a":`, `}]}`, false)
	f.Add(`{"op":"u","after":{"n":"x"},"before":{`, `}}`, true)
	f.Add(`{"op":"c","after":{"n":{},`, `,"SSN":[]},"source":1}`, true)
	f.Fuzz(func(t *testing.T, before, after string, isChange bool) {
		value := before + `"ssn":"` + canary + `"` + after
		if strings.Contains(before+after, canary) || isElsewhere(value, isChange) {
			t.Skip()
		}
		r := newRig(t, excluding("ssn"), nIsLong)
		if isChange {
			r = newRig(t, excluding("ssn"), nIsLong, changes(spec.FormatRaw))
		}
		defer r.Close()
		r.write(value)
		rows := r.flushClean()
		equal(t, "places", len(rows[events])+len(rows[dead]), 1)
		if kept := pick(rows[dead], "value"); len(kept) > 0 && kept[0] != "<nil>" && !json.Valid([]byte(kept[0])) {
			t.Errorf("the dead letter has %s", kept[0])
		}
	})
}

// isElsewhere asks another parser whether the text is an object that has the canary in a field which is to be kept.
func isElsewhere(text string, isChange bool) bool {
	text = strings.NewReplacer("NaN", "0", "Infinity", "0").Replace(strings.TrimPrefix(text, "\ufeff"))
	if !json.Valid([]byte(text)) || strings.TrimSpace(text)[0] != '{' {
		return false
	}
	parser := json.NewDecoder(strings.NewReader(text))
	_, _ = parser.Token()
	for parser.More() {
		token, _ := parser.Token()
		var member json.RawMessage
		_ = parser.Decode(&member)
		switch name := strings.ToLower(fmt.Sprint(token)); {
		case !strings.Contains(string(member), canary):
		case !isChange:
			return name != "ssn"
		default:
			return name == "source" || name == "ts_ms" ||
				(name == "before" || name == "after") && isElsewhere(string(member), false)
		}
	}
	return false
}

// Each record has the canary wherever the settings leave a field out, and 1 wherever they keep one.
func TestRedactionRemovesAllThatIsLeftOutAndNoMore(t *testing.T) {
	names := rapid.SampledFrom([]string{"a", "b", "c"})
	paths := rapid.SliceOfN(rapid.Map(rapid.SliceOfN(names, 1, 3),
		func(p []string) string { return strings.Join(p, ".") }), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		include, exclude := paths.Draw(t, "include"), append(paths.Draw(t, "exclude"), "z")
		within := func(path string, outer []string) (found bool) {
			for _, one := range outer {
				found = found || strings.HasPrefix(strings.ToLower(path), one+".")
			}
			return found
		}
		kept := 0
		var build func(path string, depth int) string
		build = func(path string, depth int) string {
			switch {
			case depth == 3 && (within(path, exclude) || len(include) > 0 && !within(path, include)):
				return `"` + canary + `"`
			case depth == 3:
				kept++
				return "1"
			case depth > 0 && rapid.IntRange(0, 3).Draw(t, "list") == 0:
				return "[" + build(path, depth) + "]"
			}
			var members []string
			for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "A"}), 1, 3).Draw(t, "keys") {
				spelt := rapid.SampledFrom([]string{name, fmt.Sprintf(`\u%04x`, name[0])}).Draw(t, "spelling")
				members = append(members, `"`+spelt+`":`+build(path+name+".", depth+1))
			}
			return "{" + strings.Join(members, ",") + "}"
		}
		value := build("", 0)
		if len(include) > 0 {
			include = append(include, "n")
		}
		r := newRig(t, including(include...), excluding(exclude...), nIsLong)
		r.write(value, `{"n":"x",`+value[1:])
		letters := pick(r.flushClean()[dead], "value")
		equal(t, "kept values", strings.Count(letters[len(letters)-1], "1"), kept)
	})
}
