package output

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/spec"
)

type texts = map[string]string

func withColumns(columns spec.Columns) func(*spec.Deployment) {
	columns.Evolve = true
	return rule(func(p *spec.Pipeline) { p.Columns = columns })
}

func frozen(cfg *spec.Deployment) { cfg.Pipelines[0].Columns.Evolve = false }

func connectJSON(cfg *spec.Deployment) { cfg.Pipelines[0].Format = spec.FormatConnectJSON }

// withSchema wraps a payload and the fields of its struct as Kafka Connect does.
func withSchema(fields, payload string) string {
	return `{"schema":{"type":"struct","fields":[` + fields + `]},"payload":` + payload + `}`
}

// outcome flushes, and returns the rows without their origin, and the reasons of the dead letters.
func (r *rig) outcome() (rows []row, reasons string) {
	r.t.Helper()
	flushed := r.flush()
	rows = r.rowsOf(flushed, events)
	for _, one := range rows {
		delete(one, "_kafka")
	}
	return rows, strings.Join(pick(r.rowsOf(flushed, dead), "reason"), " ")
}

func (r *rig) expect(outline, reasons string, want ...row) {
	r.t.Helper()
	rows, got := r.outcome()
	equal(r.t, "schema", r.outlineOf(events), outline)
	equal(r.t, "dead letters", got, reasons)
	equal(r.t, "rows", rows, want)
}

// alter changes the table as another engine would, and lets the Writer notice. change returns false to drop a field.
func (r *rig) alter(change func(field *iceberg.NestedField) bool) {
	var walk func(fields []iceberg.NestedField) []iceberg.NestedField
	walk = func(fields []iceberg.NestedField) (kept []iceberg.NestedField) {
		for _, field := range fields {
			if inner, ok := field.Type.(*iceberg.StructType); ok {
				field.Type = &iceberg.StructType{FieldList: walk(inner.FieldList)}
			}
			if change(&field) {
				kept = append(kept, field)
			}
		}
		return kept
	}
	r.catalog.setSchema(events, iceberg.NewSchema(0, walk(r.catalog.tables[events].Schema.Fields())...))
	r.clock = r.clock.Add(time.Minute)
}

func TestAValueWidensItsColumn(t *testing.T) {
	for _, c := range [][4]string{
		{"int", `2147483648`, "long", "2147483648"},
		{"int", `"2147483648"`, "long", "2147483648"},
		{"float", `16777217`, "double", "1.6777217e+07"},
		{"float", `1e300`, "double", "1e+300"},
		{"decimal(5,2)", `1000`, "decimal(38, 2)", "100000e-2"},
		{"int", `1.5`, "int", "out_of_range"},
		{"decimal(5,2)", `1.001`, "decimal(5, 2)", "out_of_range"},
		{"long", `9223372036854775808`, "long", "out_of_range"},
	} {
		r := newRig(t, rule(func(p *spec.Pipeline) { p.Limits.Columns = 1 }))
		r.catalog.put(events, flatSchema(t, "v", c[0]), nil)
		r.write(`{"v":0}`, `{"v":`+c[1]+`}`)
		rows, reason := r.outcome()
		equal(t, c[1]+" into "+c[0], r.outlineOf(events)+strings.Join(pick(rows[1:], "v"), "")+reason,
			"{v:"+c[2]+"}"+c[3])
	}
}

func TestWideningReachesIntoListsAndMapsButNotKeys(t *testing.T) {
	r := newRig(t)
	r.catalog.put(events, schemaOf(t, `[
		{"id":1,"name":"l","required":false,"type":{"type":"list","element-id":2,"element-required":false,`+
		`"element":"int"}},
		{"id":3,"name":"m","required":false,"type":{"type":"map","key-id":4,"key":"int","value-id":5,`+
		`"value-required":false,"value":"int"}}]`), nil)
	r.write(`{"m":{"3000000000":1}}`, `{"l":[1,3000000000],"m":{"1":3000000000}}`)
	r.expect("{l:[long] m:<int,long>}", "out_of_range",
		row{"l": []any{"1", "3000000000"}, "m": []any{row{"key": "1", "value": "3000000000"}}})
}

func TestAWriterSchemaAddsAndWidensColumnsBeforeAnyValueNeedsIt(t *testing.T) {
	decimal := `{"field":"d","type":"bytes","optional":true,"name":"org.apache.kafka.connect.data.Decimal",` +
		`"parameters":{"scale":"2","connect.decimal.precision":"%d"}}`
	r := newRig(t, connectJSON)
	r.write(withSchema(`{"field":"n","type":"int32"},{"field":"f","type":"float"},{"field":"s","type":"int64"},`+
		fmt.Sprintf(decimal, 5), `{"n":1,"f":0.5,"s":1}`))
	r.expect("{n:int f:float s:long d:decimal(5, 2)}", "", row{"n": "1", "f": "0.5", "s": "1"})
	r.write(withSchema(`{"field":"n","type":"int64"},{"field":"f","type":"double"},{"field":"s","type":"string"},`+
		fmt.Sprintf(decimal, 9)+
		`,{"field":"new","type":"array","optional":true,"items":{"type":"boolean"}}`,
		`{"n":2,"f":0.1,"s":"7","d":"MDk="}`))
	r.expect("{n:long f:double s:long d:decimal(9, 2) new:[boolean]}", "",
		row{"n": "2", "f": "0.1", "s": "7", "d": "12345e-2"})
}

func TestHints(t *testing.T) {
	r := newRig(t, withColumns(spec.Columns{Lowercase: true, Units: texts{"at": "s", "Items.Seen": "ms", "clock": "ms"},
		Types: texts{
			"price": "decimal(5,2)", "attrs": "map<string,struct<n: int>>", "raw": "string", "items.day": "date",
			"clock": "time", "unused": "int",
		}}))
	r.write(
		`{"Price":1,"ATTRS":{"A":{"n":1},"a":{"n":2,"Value":true}},"raw":{"a":1},`+
			`"at":1.5,"clock":1500,"Items":[{"day":"1970-01-02","seen":["-1"]}]}`,
		`{"price":1000}`, `{"unused":null}`)
	r.expect("{price:decimal(5, 2) attrs:<string,{n:int value:boolean}> raw:string at:timestamptz clock:time "+
		"items:[{day:date seen:[timestamptz]}]}",
		"out_of_range", row{
			"price": "100e-2", "raw": `{"a":1}`, "at": "1500000 usUTC", "clock": "1500000",
			"attrs": []any{
				row{"key": "A", "value": row{"n": "1"}}, row{"key": "a", "value": row{"n": "2", "value": "true"}},
			},
			"items": []any{row{"day": "1970-01-02", "seen": []any{"-1000 usUTC"}}},
		}, row{})
}

func TestADeadLetterGivesTheTypeThatWouldTakeIt(t *testing.T) {
	for _, c := range [][3]string{
		{"long", `1.5`, "double"}, {"long", `18446744073709551615`, "'decimal(38,0)'"}, {"long", `"n/a"`, "string"},
		{"long", `{"a":1}`, "string"},
		{"decimal(5,2)", `1.001`, "'decimal(38,18)'"}, {"double", `9007199254740993`, "string"},
		{"boolean", `2`, "string"},
	} {
		r := newRig(t)
		r.catalog.put(events, flatSchema(t, "v", c[0]), nil)
		r.write(`{"v":` + c[1] + `}`)
		if message := pick(r.rowsOf(r.flush(), dead), "message")[0]; !strings.HasSuffix(message,
			"--table db.events --column v --to "+c[2]+"`") {
			t.Errorf("%s into %s: %s", c[1], c[0], message)
		}

		r = newRig(t, withColumns(spec.Columns{Types: texts{"v": strings.Trim(c[2], "'")}}))
		r.write(`{"v":` + c[1] + `}`)
		if rows, reasons := r.outcome(); len(rows) != 1 {
			t.Errorf("the hint %s does not take %s: %s", c[2], c[1], reasons)
		}
	}
}

func TestWithEvolutionOffAnExistingTableNeverChanges(t *testing.T) {
	r := newRig(t, frozen)
	r.catalog.put(events, flatSchema(t, "v", "int"), nil)
	r.write(`{"v":1,"new":{"a":1}}`, `{"v":3000000000}`)
	r.expect("{v:int}", "out_of_range", row{"v": "1"})

	r = newRig(t, frozen, connectJSON)
	r.write(withSchema(`{"field":"v","type":"int32"}`, `{"v":1}`))
	r.write(withSchema(`{"field":"v","type":"int64"},{"field":"new","type":"int64"}`, `{"v":2,"new":3}`))
	r.expect("{v:int}", "", row{"v": "1"}, row{"v": "2"})
}

func TestAnotherEnginesRenameAndDropAreFollowed(t *testing.T) {
	for name, columns := range map[string]spec.Columns{"short way": {}, "general way": {Exclude: []string{"nothing"}}} {
		t.Run(name, func(t *testing.T) {
			columns.Units = texts{"at": "s"}
			r := newRig(t, withColumns(columns))
			record := `{"at":1,"gone":1,"user":{"Name":"a","ssn":"x"}}`
			r.write(record)
			r.flush()
			r.alter(func(field *iceberg.NestedField) bool {
				if renamed := (texts{"at": "created", "user": "person", "Name": "first"})[field.Name]; renamed != "" {
					field.Name = renamed
				}
				return field.Name != "gone" && field.Name != "ssn"
			})
			r.write(record, `{"USER":{"name":"b","ssn":"y","age":3}}`, `{"person":{"first":"c"}}`,
				`{"at":1,"created":2}`)
			r.expect("{created:timestamptz person:{first:string age:long}}", "duplicate_key",
				row{"created": "1000000 usUTC", "person": row{"first": "a"}},
				row{"person": row{"first": "b", "age": "3"}}, row{"person": row{"first": "c"}})
		})
	}
}

func TestAHintForAnotherTypeReplacesARenamedColumn(t *testing.T) {
	r := newRig(t, withColumns(spec.Columns{Types: texts{"v": "double"}}))
	r.catalog.put(events, flatSchema(t, "v", "long"), nil)
	r.write(`{"v":1.5}`)
	r.expect("{v:long}", "out_of_range")
	r.alter(func(field *iceberg.NestedField) bool { field.Name = "v_old"; return true })
	r.write(`{"v":1.5}`)
	r.expect("{v_old:long v:double}", "", row{"v": "1.5"})
	r.alter(func(field *iceberg.NestedField) bool { return field.Name != "v" })
	r.write(`{"v":1.5}`)
	r.expect("{v_old:long}", "", row{})
}

func TestNewColumnsNestNoDeeperThanReadersCanFollow(t *testing.T) {
	for _, c := range []struct{ open, shut, outlined string }{{`{"a":`, "}", "{a:"}, {"[", "]", "["}} {
		nest := func(open string, levels int, inner string) string {
			return strings.Repeat(open, levels) + inner + strings.Repeat(c.shut, levels)
		}
		r := newRig(t)
		r.write(`{"new":` + nest(c.open, 99, "1") + `,"fits":` + nest(c.open, 47, "1") + `,"old":` +
			nest(c.open, 47, `{}`) + `}`)
		rows, _ := r.outcome()
		if text := nest(c.open, 52, "1"); !strings.Contains(fmt.Sprint(rows[0]["new"]), text) {
			t.Errorf("%v lacks %s", rows[0]["new"], text)
		}
		equal(t, "schema", r.outlineOf(events),
			"{new:"+nest(c.outlined, 47, "string")+" fits:"+nest(c.outlined, 47, "long")+"}")
	}

	// The levels that a table has already count too.
	r := newRig(t)
	for _, inner := range []string{`{"n":1}`, `{"deep":{"n":1}}`} {
		r.write(strings.Repeat(`{"a":`, 47) + inner + strings.Repeat("}", 47))
	}
	equal(t, "schema", r.outlineOf(events), strings.Repeat("{a:", 47)+"{n:long deep:string}"+strings.Repeat("}", 47))
}

func TestAHintedPartitionColumnNeedsNoValue(t *testing.T) {
	r := newRig(t, withColumns(spec.Columns{Units: texts{"ts": "ms"}, Types: texts{"user.id": "int", "unused": "int"}}),
		rule(func(p *spec.Pipeline) {
			p.PartitionBy = []spec.PartitionField{
				{Column: "ts", Transform: "day"}, {Column: "user.id", Transform: "identity"},
			}
		}))
	r.write(`{"user":{"name":"a"},"ts":null}`)
	equal(t, "partition", r.filesOf(r.flush(), events)[0].Partition, [][]byte{nil, nil})
	r.write(`{"user":{"id":2},"ts":86400000}`)
	equal(t, "partition", r.filesOf(r.flush(), events)[0].Partition, [][]byte{{1, 0, 0, 0}, {2, 0, 0, 0}})
	equal(t, "schema", r.outlineOf(events), "{user:{name:string id:int} ts:timestamptz}")
}

func TestDatesAndMidnightsConvertBothWays(t *testing.T) {
	r := rigOn(t, "day", "date", "at", "timestamptz")
	r.write(`{"day":"1970-01-02T00:00:00.000Z","at":"1970-01-02"}`, `{"day":"1970-01-02T00:00:01Z"}`)
	r.expect("{day:date at:timestamptz}", "out_of_range", row{"day": "1970-01-02", "at": "86400000000 usUTC"})
}

// Both formats let a field change between bytes and string. "test" is valid base64.
func TestAStringOfABinaryFormatIsNeverBase64(t *testing.T) {
	for format, c := range map[string]struct{ schema, value string }{
		spec.FormatAvro: {
			`{"type":"record","name":"R","fields":[{"name":"b","type":["null","string"]},` +
				`{"name":"l","type":{"type":"array","items":"string"}}]}`,
			"\x02\x08test\x02\x08test\x00",
		},
		spec.FormatProtobuf: {
			`syntax = "proto3"; message R { string b = 1; repeated string l = 2; }`, "\x0a\x04test\x12\x04test",
		},
	} {
		file := filepath.Join(t.TempDir(), "schema")
		if err := os.WriteFile(file, []byte(c.schema), 0o644); err != nil {
			t.Fatal(err)
		}
		r := newRig(t, withColumns(spec.Columns{Types: texts{"b": "binary", "l": "list<fixed(4)>"}}),
			rule(func(p *spec.Pipeline) { p.Format, p.Schema.File = format, file }))
		r.write(c.value, c.value) // The second takes the shortcut.
		want := row{"b": "test", "l": []any{"test"}}
		r.expect("{b:binary l:[fixed[4]]}", "", want, want)
	}
}
