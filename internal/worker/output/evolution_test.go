package output

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
	"github.com/icefence/icefence/internal/typename"
	"github.com/icefence/icefence/internal/worker/sink"
)

func avroRecord(name string, fields ...string) string {
	return `{"type":"record","name":"` + name + `","fields":[` + strings.Join(fields, ",") + `]}`
}

func avroField(name, typ string, aliases ...string) string {
	return fmt.Sprintf(`{"name":%q,"type":%s,"aliases":%s}`, name, typ,
		strings.ReplaceAll(fmt.Sprintf("%q", aliases), " ", ","))
}

// writeAvro takes records as their schema's id and a character for each small number. A bar ends a batch.
func (r *rig) writeAvro(records string) {
	r.t.Helper()
	for batch := range strings.SplitSeq(records, "|") {
		var values []string
		for record := range strings.FieldsSeq(batch) {
			body := []byte(record[2:])
			for i, c := range body {
				if c <= '9' {
					body[i] = 2 * (c - '0')
				}
			}
			values = append(values, withID(record[0]-'0', string(body)))
		}
		r.write(values...)
	}
}

func TestARenamedAvroFieldKeepsItsColumn(t *testing.T) {
	const long = `"long"`
	versions := [][]string{
		{avroField("a", long)},
		{avroField("b", long, "a")},
		{avroField("c", long, "b")},
		{avroField("b", long, "a"), avroField("a", long)},
		{avroField("x", long, "a"), avroField("y", long, "a")},
	}
	var flat, nested []string
	for _, fields := range versions {
		flat = append(flat, avroRecord("R", fields...))
		nested = append(nested, avroOf(`{"type":"map","values":["null",`+avroRecord("In", fields...)+`]}`))
	}
	for _, c := range []struct{ records, outline, rows string }{
		{"0:1 | 1:2 1:3 0:4 | 2:5 2:6", "{a:long}", "[a:1] [a:2] [a:3] [a:4] [a:5] [a:6]"},
		{"1:1 | 0:2 0:3 | 2:4", "{b:long}", "[b:1] [b:2] [b:3] [b:4]"},
		{"2:1 | 1:2 | 0:3", "{c:long}", "[c:1] [c:2] [c:3]"},
		{"0:1 1:2 2:3", "{a:long}", "[a:1] [a:2] [a:3]"},
		{"2:1 1:2 0:3", "{c:long}", "[c:1] [c:2] [c:3]"},
		{"0:1 | 3:23 3:45 | 0:6", "{a:long a_2:long}", "[a:1] [a:2 a_2:3] [a:4 a_2:5] [a:6]"},
		{"3:12 | 3:34", "{b:long a:long}", "[a:2 b:1] [a:4 b:3]"},
		{"0:1 | 4:23 4:45", "{a:long y:long}", "[a:1] [a:2 y:3] [a:4 y:5]"},
	} {
		r := newRig(t, fromSchemas(t, spec.FormatAvro, flat...))
		r.writeAvro(c.records)
		r.expectRows(c.outline, c.rows)
	}

	r := newRig(t, fromSchemas(t, spec.FormatAvro, nested...))
	r.writeAvro("1:11k110 | 0:11k120 0:11k130")
	r.expectRows("{v:<string,{b:long}>}",
		"[v:[[key:k value:[b:1]]]] [v:[[key:k value:[b:2]]]] [v:[[key:k value:[b:3]]]]")

	// Another worker knows only the table, whose comment has been edited and whose column has been renamed.
	r = newRig(t, fromSchemas(t, spec.FormatAvro, flat...))
	r.writeAvro("1:1")
	r.flush()
	equal(t, "mark", r.commentOf("b"), `[icefence alias v1 "a"]`)
	r.alter(func(field *iceberg.NestedField) bool {
		if field.Name == "b" {
			field.Name, field.Doc = "z", "edited"
		}
		return true
	})
	r.writeAvro("0:2 1:3 2:4")
	r.expectRows("{z:long}", "[z:2] [z:3] [z:4]")

	r = newRig(t, fromSchemas(t, spec.FormatAvro, flat...), frozen)
	r.catalog.put(events, flatSchema(t, "a", "long"), nil)
	r.writeAvro("1:1 1:2")
	r.expectRows("{a:long}", "[a:1] [a:2]")
	equal(t, "comment", r.commentOf("a"), "")

	r = newRig(t, fromSchemas(t, spec.FormatAvro, flat...), withColumns(spec.Columns{Rename: texts{"b": "mine"}}))
	r.writeAvro("0:1 | 1:2")
	r.expectRows("{a:long mine:long}", "[a:1] [mine:2]")
}

func TestAnAvroFieldMayBecomeOrStopBeingAUnion(t *testing.T) {
	card, bank := avroRecord("Card", avroField("n", `"int"`)), avroRecord("Bank", avroField("iban", `"int"`))
	renamed := strings.Replace(avroRecord("Visa", avroField("n", `"int"`)), `{`, `{"aliases":["old.Card"],`, 1)
	list := func(items string) string { return `{"type":"array","items":` + items + `}` }
	for _, c := range []struct{ first, second, records, column, values string }{
		{`["null","int"]`, `["null","int","string"]`, "0:11 | 1:12 1:0 1:13", "int", "1 2 <nil> 3"},
		{`"int"`, `["string","long"]`, "0:1 | 1:12 1:13", "long", "1 2 3"},
		{`"int"`, `["int","long"]`, "0:1 1:02 1:13", "int", "1 2 3"},
		{`"int"`, `["int","string"]`, "1:11x 0:1", "{int:int string:string}", "[string:x] [int:1]"},
		{
			card, `[` + card + `,` + bank + `]`, "0:1 1:02 1:13", "{n:int Bank:{iban:int}}",
			"[n:1] [n:2] [Bank:[iban:3]]",
		},
		{
			card, `[` + card + `,` + bank + `]`, "1:02 0:1", "{Card:{n:int} Bank:{iban:int}}",
			"[Card:[n:2]] [Card:[n:1]]",
		},
		{`"string"`, `["string",` + card + `]`, "0:1x | 1:01y 1:12", "string", `x y {"n":2}`},
		{
			card, `["null",` + card + `,` + bank + `,"string"]`, "0:1 | 1:12 1:23 1:31x 1:14 0:5",
			"{n:int Bank:{iban:int} string:string}", "[n:1] [n:2] [Bank:[iban:3]] [string:x] [n:4] [n:5]",
		},
		{
			`["int","string"]`, `["int","boolean","string"]`, "0:01 | 1:21x 1:10",
			"{int:int string:string boolean:boolean}", "[int:1] [string:x] [boolean:false]",
		},
		{
			`["int","string"]`, `["null","int"]`, "0:11x | 1:12 1:0 1:13", "{int:int string:string}",
			"[string:x] [int:2] <nil> [int:3]",
		},
		{
			`["int",` + card + `]`, card, "0:11 | 1:2 1:3", "{int:int Card:{n:int}}",
			"[Card:[n:1]] [Card:[n:2]] [Card:[n:3]]",
		},
		{
			`["int",` + card + `]`, `["int",` + renamed + `]`, "0:11 | 1:12 1:13", "{int:int Card:{n:int}}",
			"[Card:[n:1]] [Card:[n:2]] [Card:[n:3]]",
		},
		{list(`"int"`), list(`["int","string"]`), "0:110 | 1:202030 1:1040", "[int]", "[1] [2 3] [4]"},
		{
			list(`["int","string"]`), list(`"string"`), "0:1010 | 1:11x0 1:11y0", "[{int:int string:string}]",
			"[[int:1]] [[string:x]] [[string:y]]",
		},
		{list(`"int"`), `["string",` + list(`"int"`) + `]`, "0:110 | 1:1120 1:1130", "[int]", "[1] [2] [3]"},
	} {
		r := newRig(t, fromSchemas(t, spec.FormatAvro, avroOf(c.first), avroOf(c.second)))
		r.writeAvro(c.records)
		rows, reasons := r.outcome()
		equal(t, c.second, r.outlineOf(events)+reasons, "{v:"+c.column+"}")
		equal(t, c.second, strings.ReplaceAll(strings.Join(pick(rows, "v"), " "), "map", ""), c.values)
	}

	r := newRig(t, fromSchemas(t, spec.FormatAvro, avroOf(`["int","string"]`)),
		withColumns(spec.Columns{Types: texts{"v": "string"}}))
	r.writeAvro("0:01 | 0:11x")
	r.expectRows("{v:string}", `[v:{"int":1}] [v:{"string":"x"}]`)
}

// widen gives a top-level column the type that a retype would give it for a widening.
func (r *rig) widen(change control.TypeChange) {
	r.t.Helper()
	table := r.catalog.tables[events]
	recorded, _ := tablefmt.ColumnsOf(table.Properties, table.LastFieldID)
	fields := slices.Clone(table.Schema.Fields())
	field := &fields[slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return f.Name == change.Column })]
	wider, err := schema.Widened(field.Type, change, nil)
	if wider == nil || typename.Format(wider) != change.To {
		r.t.Fatalf("%v gives %v, %v", change, wider, err)
	}
	id := table.LastFieldID + 1
	recorded.Replaces[id], recorded.Sources[id] = field.ID, change.Source
	field.ID, field.Type = id, wider
	table.Properties[tablefmt.ColumnsProperty] = recorded.Encode()
	r.catalog.setSchema(events, iceberg.NewSchemaWithIdentifiers(0, table.Schema.IdentifierFieldIDs, fields...))
	r.clock = r.clock.Add(time.Minute)
}

func wideningsIn(flushed sink.Flushed) (targets []string) {
	for _, change := range flushed.Widenings[events] {
		targets = append(targets, change.Column+" "+change.To+" "+string(change.Source))
	}
	return targets
}

func TestAChangedSchemaWidensItsColumn(t *testing.T) {
	decimal := func(precision, scale int) string {
		return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":%d}`, precision, scale)
	}
	const (
		digits, hundreds, one, half = "\x0409", "\x02\x64", "\x02", "\x00\x00\x00\x00\x00\x00\xe0\x3f"
		date                        = `{"type":"int","logicalType":"date"}`
		micros                      = `{"type":"long","logicalType":"timestamp-micros"}`
	)
	// Of the second schema, fits is a value that the old column takes and misfit one that it refuses.
	type change struct {
		format, first, second, old, fits, misfit, to, values string
		atOnce                                               bool
	}
	inAvro := func(first, second, old, fits, misfit, to, values string, atOnce bool) change {
		return change{spec.FormatAvro, avroOf(first), avroOf(second), withID(0, old), withID(1, fits),
			withID(1, misfit), to, values, atOnce}
	}
	inJSON := func(first, second, old, fits, misfit, to, values string, atOnce bool) change {
		of := func(typ string) string { return `{"properties":{"v":` + typ + `}}` }
		v := func(id byte, value string) string { return withID(id, `{"v":`+value+`}`) }
		return change{spec.FormatJSONSchema, of(first), of(second), v(0, old), v(1, fits), v(1, misfit),
			to, values, atOnce}
	}
	connect := func(typ, value string) string { return withSchema(`{"field":"v","type":"`+typ+`"}`, `{"v":`+value+`}`) }
	object := `{"properties":{"n":{"type":"integer"}}}`
	for _, c := range []change{
		inAvro(`"int"`, `"string"`, one, avroText("7"), avroText("x"), "string", "1 x", true),
		inAvro(`"int"`, `"double"`, one, strings.Repeat("\x00", 8), half, "double", "1 0.5", true),
		inAvro(decimal(10, 2), decimal(12, 4), digits, hundreds, digits, "decimal(12,4)", "1234500e-4 12345e-4", true),
		inAvro(decimal(38, 2), decimal(38, 4), digits, hundreds, digits, "decimal(38,4)", "1234500e-4 12345e-4", true),
		inAvro(date, micros, "\x00", "\x00", one, "timestamptz", "0 usUTC 1 usUTC", true),
		inAvro(decimal(10, 2), `"string"`, digits, avroText("1.50"), avroText("x"), "string", "123.45 x", false),
		inAvro(`"int"`, `["int","string"]`, one, "\x00"+one, "\x02"+avroText("x"), "string", "1 x", false),
		inAvro(`"int"`, `["string","int","double"]`, one, "\x02"+one, "\x04"+half, "double", "1 0.5", false),
		inAvro(`"int"`, `["int",`+avroRecord("In", avroField("n", `"int"`))+`]`, one, "\x00"+one, "\x02"+one, "string",
			`1 {"n":1}`, false),
		inJSON(`{"type":"integer"}`, `{"type":["integer","string"]}`, "1", "2", `"x"`, "string", "1 x", true),
		inJSON(object, `{"oneOf":[`+object+`,{"type":"string"}]}`, `{"n":1}`, `{"n":2}`, `"x"`, "string", `{"n":1} x`,
			false),
		{
			spec.FormatProtobuf, `syntax = "proto3"; message R { int32 v = 1; }`,
			`syntax = "proto3"; message R { string v = 1; }`, withID(0, "\x00\x08\x01"), withID(1, "\x00\x0a\x017"),
			withID(1, "\x00\x0a\x01x"), "string", "1 x", true,
		},
		{
			spec.FormatConnectJSON, "", "", connect("int64", "1"), connect("double", "2"), connect("double", "0.5"),
			"double", "1 0.5", true,
		},
	} {
		r, what := newRig(t, fromSchemas(t, c.format, c.first, c.second)), c.format+c.second
		r.write(c.old)
		r.flush()
		r.write(c.fits, c.fits)
		equal(t, what+" at once", len(r.flush().Widenings) > 0, c.atOnce)

		r.write(c.misfit)
		flushed := r.flush()
		equal(t, what, wideningsIn(flushed), []string{"v " + c.to + " declared"})
		equal(t, what, flushed.Rescued[events], map[string]int64{"v": 1})

		r.widen(flushed.Widenings[events][0])
		r.write(c.old, c.misfit)
		flushed = r.flush()
		equal(t, what, strings.Join(pick(r.rowsOf(flushed, events), "v"), " "), c.values)
		equal(t, what, len(flushed.Widenings)+len(flushed.Rescued), 0)
	}
}

func TestWhatAChangedSchemaDoesNotWiden(t *testing.T) {
	text, number := withID(1, avroText("x")), withID(0, "\x02")
	toText := fromSchemas(t, spec.FormatAvro, avroOf(`"int"`), avroOf(`"string"`))
	for name, c := range map[string]struct {
		settings      []func(*spec.Deployment)
		first, second string
		reasons       string
		rescued       int64
	}{
		"a hinted column": {
			[]func(*spec.Deployment){toText, withColumns(spec.Columns{Types: texts{"v": "int"}})},
			number, text, "wrong_type", 0,
		},
		"a frozen table": {[]func(*spec.Deployment){toText, frozen}, number, text, "wrong_type", 0},
		"a key": {
			[]func(*spec.Deployment){toText, keyedBy("v"), toDeadLetters}, number, text, "wrong_type", 0,
		},
		"a time in an integer column": {
			[]func(*spec.Deployment){fromSchemas(t, spec.FormatAvro, avroOf(`"long"`),
				avroOf(`{"type":"long","logicalType":"timestamp-millis"}`))},
			number, withID(1, "\x02"), "", 0,
		},
		"a record that breaks its own schema": {
			[]func(*spec.Deployment){fromSchemas(t, spec.FormatJSONSchema, `{"properties":{"v":{"type":"integer"}}}`)},
			withID(0, `{"v":1}`), withID(0, `{"v":"x"}`), "wrong_type", 0,
		},
		"a branch that has no common type": {
			[]func(*spec.Deployment){fromSchemas(t, spec.FormatAvro, avroOf(`"int"`), avroOf(`["int","bytes"]`))},
			number, withID(1, "\x02\x02\xff"), "", 1,
		},
	} {
		r := newRig(t, c.settings...)
		r.write(c.first)
		r.write(c.second)
		flushed := r.flush()
		equal(t, name, strings.Join(pick(r.rowsOf(flushed, dead), "reason"), " "), c.reasons)
		equal(t, name, flushed.Rescued[events]["v"], c.rescued)
		equal(t, name, wideningsIn(flushed), nil)
	}
}

func TestAMirrorWaitsForAColumnThatItsSourceHasChanged(t *testing.T) {
	key := withSchema(`{"field":"id","type":"int32"}`, `{"id":1}`)
	change := func(typ, value string) string {
		image := `"type":"struct","optional":true,"fields":[{"field":"id","type":"int32"},{"field":"v","type":"` +
			typ + `"}]`
		return withSchema(`{"field":"before",`+image+`},{"field":"after",`+image+`},{"field":"op","type":"string"}`,
			envelope("u", "null", `{"id":1,"v":`+value+`}`))
	}
	r := newRig(t, mirrored, connectJSON, keysLikeValues)
	r.sendBinary(key, change("int32", "1"))
	batch := r.batch(change("string", `"x"`))
	batch.Records[0].Key = []byte(key)
	taken, err := sink.Write(t.Context(), r, batch)
	var waiting *pipeline.WideningError
	if taken != 0 || !errors.As(err, &waiting) {
		t.Fatalf("Write took %d records: %v", taken, err)
	}
	equal(t, "widenings", waiting.Changes, []control.TypeChange{{Column: "v", To: "string", Source: control.Declared}})

	r.widen(waiting.Changes[0])
	flushed := r.sendBinary(key, change("string", `"x"`), key, change("int32", "2"))
	wantTexts(t, r.upserts(flushed, "v"), "x", "2")
}
