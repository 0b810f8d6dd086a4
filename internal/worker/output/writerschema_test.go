package output

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/record/formats"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/worker/sink"
)

// fromSchemas reads a format from a registry in which each schema has its index as its id. Any other id is an outage.
func fromSchemas(t *testing.T, format string, schemas ...string) func(*spec.Deployment) {
	kind := texts{spec.FormatAvro: "AVRO", spec.FormatJSONSchema: "JSON", spec.FormatProtobuf: "PROTOBUF"}[format]
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		id, err := strconv.Atoi(path.Base(request.URL.Path))
		if err != nil || id >= len(schemas) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		_ = json.NewEncoder(w).Encode(texts{"schemaType": kind, "schema": schemas[id]})
	}))
	t.Cleanup(registry.Close)
	return rule(func(p *spec.Pipeline) { p.Format, p.SchemaRegistry.URL = format, registry.URL })
}

func withID(id byte, value string) string { return string([]byte{0, 0, 0, 0, id}) + value }

func avroOf(typ string) string {
	return `{"type":"record","name":"R","fields":[{"name":"v","type":` + typ + `}]}`
}

func avroText(text string) string { return string(binary.AppendVarint(nil, int64(len(text)))) + text }

func TestDeclaredTextBecomesOnlyANumberThatReadsBackTheSame(t *testing.T) {
	for format, c := range map[string]struct {
		schema string
		encode func(text string) string
	}{
		spec.FormatAvro: {
			avroOf(`["null","string"]`), func(text string) string { return withID(0, "\x02"+avroText(text)) },
		},
		spec.FormatProtobuf: {`syntax = "proto3"; message R { string v = 1; }`, func(text string) string {
			return withID(0, string([]byte{0, 0x0a, byte(len(text))})+text)
		}},
		spec.FormatJSONSchema: {
			`{"properties":{"v":{"type":"string"}}}`, func(text string) string { return withID(0, `{"v":"`+text+`"}`) },
		},
		spec.FormatConnectJSON: {
			"", func(text string) string { return withSchema(`{"field":"v","type":"string"}`, `{"v":"`+text+`"}`) },
		},
	} {
		reading := fromSchemas(t, format, c.schema)
		for _, one := range []struct{ typ, hint, taken, refused string }{
			{"int", "", "7 -1000", "1e3 1.0 -0 3e9"},
			{"long", "long", "7", "1e3 1.0"},
			{"decimal(5, 2)", "", "19.90 -0.01", "19.9 19.900 1e1 -0.00 1234.5"},
			{"decimal(5, 2)", "decimal(5,2)", "19.9 1e1", "19.901"},
			{"double", "", "1.5 2 2.0 NaN", "1.10 1e3 0.1000000000000000001"},
			{"boolean", "", "true", "1"},
		} {
			r := newRig(t, reading)
			if one.hint != "" {
				r = newRig(t, reading, withColumns(spec.Columns{Types: texts{"v": one.hint}}))
			}
			r.catalog.put(events, flatSchema(t, "v", one.typ), nil)
			// All but the first may take the shortcut.
			for text := range strings.FieldsSeq(one.taken + " " + one.refused) {
				r.write(c.encode(text))
			}
			rows, reasons := r.outcome()
			what := fmt.Sprint(format, one)
			equal(t, what, len(rows), len(strings.Fields(one.taken)))
			equal(t, what, reasons,
				strings.TrimSpace(strings.Repeat("out_of_range ", len(strings.Fields(one.refused)))))
			equal(t, what, r.outlineOf(events), "{v:"+one.typ+"}")
		}
	}
}

func TestANewColumnSuitsAllTheSchemasOfItsBatch(t *testing.T) {
	decimal := func(precision, scale int) string {
		return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":%d}`, precision, scale)
	}
	const digits = "\x0409" // 12345
	for _, c := range []struct{ first, second, one, other, column, values string }{
		{decimal(6, 2), decimal(10, 4), digits, digits, "decimal(10, 4)", "1234500e-4 12345e-4"},
		{decimal(12, 0), decimal(6, 4), digits, digits, "decimal(16, 4)", "123450000e-4 12345e-4"},
		{decimal(38, 0), decimal(6, 2), digits, digits, "string", "12345 123.45"},
		{`"int"`, decimal(6, 2), "\x02", digits, "decimal(12, 2)", "100e-2 12345e-2"},
		{`"int"`, `"float"`, "\x02", "\x00\x00\xc0\x3f", "double", "1 1.5"},
		{`"int"`, `"string"`, "\x02", avroText("1e3"), "string", "1 1e3"},
		{
			`{"type":"int","logicalType":"date"}`, `{"type":"long","logicalType":"local-timestamp-micros"}`, "\x00",
			"\x02", "timestamp", "0 us 1 us",
		},
	} {
		r := newRig(t, fromSchemas(t, spec.FormatAvro, avroOf(c.first), avroOf(c.second)))
		r.write(withID(0, c.one), withID(1, c.other))
		rows, reasons := r.outcome()
		equal(t, "column", r.outlineOf(events), "{v:"+c.column+"}")
		equal(t, "values", strings.Join(pick(rows, "v"), " ")+reasons, c.values)
	}
}

func TestARecordDoesNotWaitForTheSchemaOfALaterOne(t *testing.T) {
	r := newRig(t, fromSchemas(t, spec.FormatAvro, avroOf(`"int"`)))
	if n, err := sink.Write(t.Context(), r, r.batch(withID(0, "\x02"), withID(9, ""))); n != 1 || err == nil {
		t.Fatalf("Write took %d records: %v", n, err)
	}
	r.expect("{v:int}", "", row{"v": "1"})
}

func TestConnectsEntriesAreAMap(t *testing.T) {
	const (
		fields = `"fields":[{"name":"key","type":"int"},{"name":"value","type":["null","string"]}]}}`
		array  = `{"type":"array","items":{"type":"record",`
		inAvro = "\x04\x02\x02\x02a\x04\x00\x00"
	)
	entries := row{"v": []any{row{"key": "1", "value": "a"}, row{"key": "2"}}}
	for _, c := range []struct{ format, schema, value string }{
		{
			spec.FormatAvro, avroOf(array + `"name":"MapEntry","namespace":"io.confluent.connect.avro",` + fields),
			inAvro,
		},
		{spec.FormatAvro, avroOf(array + `"name":"Own","connect.internal.type":"MapEntry",` + fields), inAvro},
		{spec.FormatJSONSchema, `{"properties":{"v":{"type":"array","connect.type":"map","items":{"properties":` +
			`{"key":{"type":"integer","connect.type":"int32"},"value":{"type":"string"}}}}}}`,
			`{"v":[{"key":1,"value":"a"},{"key":2,"value":null}]}`},
	} {
		reading, value := fromSchemas(t, c.format, c.schema), withID(0, c.value)
		for hint, want := range map[string]struct {
			outline string
			row     row
		}{
			"":                                      {"<int,string>", entries},
			"map<long,string>":                      {"<long,string>", entries},
			"list<struct<key: int, value: string>>": {"[{key:int value:string}]", entries},
			"string": {
				"string", row{"v": `[{"key":1,"value":"a"},{"key":2,"value":null}]`},
			},
		} {
			r := newRig(t, reading)
			if hint != "" {
				maker := newRig(t, reading, withColumns(spec.Columns{Types: texts{"v": hint}}))
				maker.write(value)
				r.catalog.put(events, maker.catalog.tables[events].Schema, nil)
			}
			r.write(value, value)
			r.expect("{v:"+want.outline+"}", "", want.row, want.row)
		}
	}

	r := newRig(t, fromSchemas(t, spec.FormatAvro, avroOf(array+`"name":"MapEntry",`+fields)))
	r.write(withID(0, inAvro))
	r.expect("{v:[{key:int value:string}]}", "", entries)
}

// An archive's objects keep one type for a field, and earlier ones have a list.
func TestAParquetArchiveKeepsEntriesAsAList(t *testing.T) {
	cfg := spec.Deployment{Pipelines: []spec.Pipeline{{
		Topics: []string{"t"}, Archive: spec.Archive{URL: "file:///archive", Encoding: spec.EncodingParquet},
		Limits: spec.Limits{RecordSize: 1 << 20, Depth: 10, Columns: 10},
	}}}
	fromSchemaFile(t, spec.FormatAvro,
		avroOf(`{"type":"array","items":{"type":"record","name":"io.confluent.connect.avro.MapEntry",
		"fields":[{"name":"key","type":"int"},{"name":"value","type":"int"}]}}`))(&cfg)
	opened, err := formats.Open(cfg.Pipelines[0])
	if err != nil {
		t.Fatal(err)
	}
	p, err := pipeline.NewForArchive("t", cfg.Pipelines[0], opened.For("t"), nil)
	if err == nil {
		_, err = p.Take(pipeline.Batch{Records: []pipeline.Record{{Value: []byte("\x02\x02\x04\x00")}}}, 1, nil,
			noNeeds{})
	}
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "column", outline(p.Tables()[0].Layout().Root.Field("v").Type), "[{key:int value:int}]")
}

// noNeeds hosts a pipeline that has one record, and its schema in a file.
type noNeeds struct{}

func (noNeeds) Drain() {}

func (noNeeds) Resolve(need *pipeline.Need) error { return fmt.Errorf("unexpected need %+v", need) }

func TestAPathLeadsIntoEntriesAsIntoAMapOrAList(t *testing.T) {
	reading := fromSchemas(t, spec.FormatAvro, `{"type":"record","name":"R","fields":[{"name":"n","type":"string"},
		{"name":"v","type":{"type":"array","items":{"type":"record","name":"io.confluent.connect.avro.MapEntry",`+
		`"fields":[
		{"name":"key","type":"int"},{"name":"value","type":{"type":"record","name":"P","fields":[
		{"name":"a","type":"string"},{"name":"ssn","type":"string"}]}}]}}}]}`)
	entry := func(key, a, ssn string) string { return key + avroText(a) + avroText(ssn) }
	for _, c := range []struct {
		columns       func(*spec.Deployment)
		entries, want string
	}{
		{
			excluding("v.value.ssn"), entry("\x02", "x", canary) + entry("\x04", "y", canary),
			"[map[key:1 value:map[a:x]] map[key:2 value:map[a:y]]]",
		},
		{
			excluding("v.element.value.ssn", "v.2"), entry("\x02", "x", canary) + entry("\x04", canary, canary),
			"[map[key:1 value:map[a:x]]]",
		},
		{
			excluding("v.value"), entry("\x02", canary, canary) + entry("\x04", canary, canary),
			"[map[key:1] map[key:2]]",
		},
		{
			excluding("v.1.ssn"), entry("\x02", "x", canary) + entry("\x04", "y", "z"),
			"[map[key:1 value:map[a:x]] map[key:2 value:map[a:y ssn:z]]]",
		},
		{
			including("n", "v.2"), entry("\x02", canary, canary) + entry("\x04", "y", "z"),
			"[map[key:2 value:map[a:y ssn:z]]]",
		},
		{
			including("n", "v.value.a"), entry("\x02", "x", canary) + entry("\x04", "y", canary),
			"[map[key:1 value:map[a:x]] map[key:2 value:map[a:y]]]",
		},
	} {
		r := newRig(t, reading, c.columns, nIsLong)
		r.write(withID(0, avroText("1")+"\x04"+c.entries+"\x00"), withID(0, avroText("no")+"\x04"+c.entries+"\x00"))
		rows := r.flushClean()
		equal(t, "the row", pick(rows[events], "v"), []string{c.want})
		equal(t, "the dead letter", pick(rows[dead], "reason"), []string{"wrong_type"})
	}
}

func TestARequiredColumnBecomesOptionalForANullThatItsSchemaAllows(t *testing.T) {
	table := schemaOf(t,
		`[{"id":1,"name":"v","type":"long","required":true},{"id":2,"name":"w","type":"long","required":true},
		{"id":3,"name":"l","required":false,"type":{"type":"list","element-id":4,"element-required":true,`+
			`"element":"long"}}]`)
	inConnect := func(optional bool, payload string) string {
		return withSchema(fmt.Sprintf(
			`{"field":"v","type":"int64","optional":%t},{"field":"w","type":"int64","optional":true},`, optional)+
			`{"field":"l","type":"array","optional":true,"items":{"type":"int64","optional":true}}`, payload)
	}
	inJSONSchema := func(v string) func(*spec.Deployment) {
		return fromSchemas(t, spec.FormatJSONSchema,
			`{"required":["v"],"properties":{"v":{"type":`+v+`},"w":{"type":"integer"}}}`)
	}
	const null, all = `{"v":null,"w":1}`, "v w l.element"
	for name, c := range map[string]struct {
		reading, other  func(*spec.Deployment)
		identifiers     []int
		value, required string
	}{
		"Connect":        {reading: connectJSON, value: inConnect(true, null), required: "w l.element"},
		"several":        {reading: connectJSON, value: inConnect(true, `{"l":[null,1,null]}`)},
		"not in it":      {reading: connectJSON, value: inConnect(false, null), required: all},
		"identifier":     {reading: connectJSON, value: inConnect(true, null), identifiers: []int{1}, required: all},
		"no evolve":      {reading: connectJSON, other: frozen, value: inConnect(true, null), required: all},
		"a record error": {reading: connectJSON, value: inConnect(true, `{"v":null,"w":"x"}`), required: all},
		"no schema":      {reading: func(*spec.Deployment) {}, value: null, required: all},
		"Avro": {reading: fromSchemas(t, spec.FormatAvro, avroOf(`["null","long"]},{"name":"w","type":"long"`)),
			value: withID(0, "\x00\x02"), required: "w l.element"},
		"Protobuf": {reading: fromSchemas(t, spec.FormatProtobuf,
			`syntax = "proto3"; message R { optional int64 v = 1; int64 w = 2; }`),
			value: withID(0, "\x00\x10\x01"), required: "w l.element"},
		"JSON Schema": {
			reading: inJSONSchema(`["integer","null"]`), value: withID(0, null), required: "w l.element",
		},
		"against JSON Schema": {reading: inJSONSchema(`"integer"`), value: withID(0, null), required: all},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.reading)
			if c.other != nil {
				r = newRig(t, c.reading, c.other)
			}
			r.catalog.put(events, iceberg.NewSchemaWithIdentifiers(0, c.identifiers, table.Fields()...), nil)
			r.write(c.value, c.value)
			rows, reasons := r.outcome()
			required := slices.DeleteFunc(strings.Fields(all), func(name string) bool {
				field, _ := r.catalog.tables[events].Schema.FindFieldByName(name)
				return !field.Required
			})
			equal(t, "required columns", strings.Join(required, " "), c.required)
			if c.required == all {
				equal(t, "dead letters", len(strings.Fields(reasons)), 2)
			} else {
				equal(t, "values", pick(rows, "v"), []string{"<nil>", "<nil>"})
			}
		})
	}
}

// follow returns the settings that a message advises, as a settings file gives them.
func follow(t *testing.T, message string) spec.Columns {
	text := "topic: t\ntable: db.events\ncolumns:\n"
	for _, setting := range regexp.MustCompile(`columns\.(\w+: \{.*?\})`).FindAllStringSubmatch(message, -1) {
		text += "  " + setting[1] + "\n"
	}
	file := filepath.Join(t.TempDir(), "icefence.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, _, err := config.Load(config.Sources{File: file, Needs: config.NeedPipelines})
	if err != nil {
		t.Fatalf("%s: %v", message, err)
	}
	return cfg.Pipelines[0].Columns
}

func TestTheAdviceForANumberInATimeColumnIsTrueWhenFollowed(t *testing.T) {
	const newYear = "1767225600000000 usUTC"
	for _, c := range []struct{ name, typ, unit, value, want string }{
		{"ts", "timestamptz", "", `1767225600`, newYear},
		{"ts", "timestamptz", "", `"1767225600"`, newYear},
		{"ts", "timestamptz", "", `1767225600.5`, "1767225600500000 usUTC"},
		{"ts", "timestamptz", "", `1767225600000`, newYear},
		{"ts", "timestamptz", "", `1767225600000000`, newYear},
		{"ts", "timestamptz", "", `1767225600000000000`, newYear},
		{"ts", "timestamptz", "", `-631152000`, "-631152000000000 usUTC"},
		{"ts", "timestamptz", "s", `1767225600000`, newYear},
		{"ts", "timestamptz", "", `1e40`, "1e40"},
		{"@timestamp", "timestamptz", "", `1767225600`, newYear},
		{"day", "date", "", `1767225600000`, "2026-01-01"},
		{"day", "date", "", `1767225601`, "1767225601000000 usUTC"},
	} {
		record := `{"` + c.name + `":` + c.value + `}`
		r := rigOn(t, c.name, c.typ)
		if c.unit != "" {
			r = newRig(t, withColumns(spec.Columns{Units: texts{c.name: c.unit}}))
			r.catalog.put(events, flatSchema(t, c.name, c.typ), nil)
		}
		r.write(record)
		message := pick(r.rowsOf(r.flush(), dead), "message")[0]

		r = newRig(t, withColumns(follow(t, message)))
		if retype := regexp.MustCompile(`retype .* --to (\w+)`).FindStringSubmatch(message); retype != nil {
			c.typ = retype[1]
		}
		r.catalog.put(events, flatSchema(t, c.name, c.typ), nil)
		r.write(record)
		rows, _ := r.outcome()
		// Parquet spells some names otherwise.
		equal(t, message, slices.Collect(maps.Values(rows[0])), []any{c.want})
	}

	r := rigOn(t, "at", "time")
	r.write(`{"at":3723004}`)
	if message := pick(r.rowsOf(r.flush(), dead), "message")[0]; !strings.Contains(message,
		"if it counts ms or us or ns,") {
		t.Error(message)
	}
}
