package output

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
	"github.com/icefence/icefence/internal/worker/sink"
)

const rescuedOutline = "_rescued:<string,string>"

var (
	noRescue = rule(func(p *spec.Pipeline) { p.Columns.NoRescue = true })
	stopping = rule(func(p *spec.Pipeline) { p.DeadLetters.To = spec.DeadLettersStop })
)

func limitColumns(limit int) func(*spec.Deployment) {
	return rule(func(p *spec.Pipeline) { p.Limits.Columns = limit })
}

// rescued is the map of rescued values that has these paths and texts in turn.
func rescued(pathsAndTexts ...string) (entries []any) {
	for i := 0; i < len(pathsAndTexts); i += 2 {
		entries = append(entries, row{"key": pathsAndTexts[i], "value": pathsAndTexts[i+1]})
	}
	return entries
}

func guessedTo(column, typ string) control.TypeChange {
	return control.TypeChange{Column: column, To: typ, Source: control.Guessed}
}

// sources returns who the table says chose each type, by column.
func (r *rig) sources() map[string]control.TypeSource {
	table := r.catalog.tables[events]
	recorded, err := tablefmt.ColumnsOf(table.Properties, table.LastFieldID)
	if err != nil {
		r.t.Fatalf("%v", err)
	}
	named := map[string]control.TypeSource{}
	for id, source := range recorded.Sources {
		name, _ := table.Schema.FindColumnName(id)
		named[name] = source
	}
	return named
}

// refuse stores the refusal of a widening, as the coordinator would.
func (r *rig) refuse(change control.TypeChange, why string) {
	table := r.catalog.tables[events]
	table.Widenings = append(table.Widenings, ledger.Widening{TypeChange: change, Refusal: why})
	r.catalog.tables[events] = table
}

func TestAValueThatDoesNotFitAGuessedColumnIsRescued(t *testing.T) {
	r := newRig(t)
	r.write(`{"n":1,"a.b":true,"s":{"t":"2026-01-02T03:04:05Z"},"l":[{"p":1}],"ll":[[1]]}`)
	r.flush()
	r.write(
		`{"n":"n/a","a.b":[ 1, {"x":"\u00e9"} ],"new":1}`,
		`{"s":{"t":7},"l":[{"p":2},null,{"p":{"q":1.50}}],"ll":[[1],[2,false],3]}`,
		`{"s":"flat","l":{"p":1},"n":[]}`,
		`{"n":2}`,
	)
	flushed := r.flush()
	rows := r.rowsOf(flushed, events)
	for _, one := range rows {
		delete(one, "_kafka")
	}
	equal(t, "rows", rows, []row{
		{"new": "1", "_rescued": rescued("n", `"n/a"`, `["a.b"]`, `[1,{"x":"é"}]`)},
		{
			"s": row{}, "l": []any{row{"p": "2"}, nil, row{}}, "ll": []any{[]any{"1"}, []any{"2", nil}, nil},
			"_rescued": rescued("s.t", "7", "l[2].p", `{"q":1.50}`, "ll[1][1]", "false", "ll[2]", "3"),
		},
		{"_rescued": rescued("s", `"flat"`, "l", `{"p":1}`)},
		{"n": "2"},
	})
	equal(t, "counts", flushed.Rescued, map[string]map[string]int64{events: {
		"n": 1, "a.b": 1, "s.t": 1, "l.element.p": 1, "ll.element.element": 1, "ll.element": 1, "s": 1, "l": 1,
	}})
	equal(t, "widenings", len(flushed.Widenings), 0)
	equal(t, "changes of schema", strings.Count(strings.Join(r.catalog.calls, " "), "evolve"), 1)
}

func TestAMapRescuesAValueOrItself(t *testing.T) {
	r := newRig(t)
	r.catalog.put(events, schemaOf(t, `[{"id":1,"name":"m","required":false,"type":{"type":"map",
		"key-id":2,"key":"long","value-id":3,"value":"long","value-required":false}}]`),
		map[string]string{tablefmt.CreatedByProperty: "g"})
	r.write(`{"m":{"1":1,"2":"x"}}`, `{"m":[[3,true]]}`, `{"m":{"1":1,"x":2}}`, `{"m":[[1,1],2]}`)
	r.expect("{m:<long,long> "+rescuedOutline+"}", "",
		row{"m": []any{row{"key": "1", "value": "1"}, row{"key": "2"}}, "_rescued": rescued("m.2", `"x"`)},
		row{"m": []any{row{"key": "3"}}, "_rescued": rescued("m.3", "true")},
		row{"_rescued": rescued("m", `{"1":1,"x":2}`)}, row{"_rescued": rescued("m", "[[1,1],2]")})
}

func TestAShortcutLeavesAMisfitToBeRescued(t *testing.T) {
	r := newRig(t, protobufVersions(t, `message Order { repeated string codes = 2; }`))
	guessed := tablefmt.Columns{Sources: map[int]control.TypeSource{1: control.Guessed, 2: control.Guessed}}
	r.catalog.put(events, schemaOf(t, `[{"id":1,"name":"codes","required":false,
		"type":{"type":"list","element-id":2,"element":"long","element-required":false}}]`),
		map[string]string{tablefmt.ColumnsProperty: guessed.Encode()})
	fits, misfit := version(0, wireField(2, "7")), version(0, wireField(2, "8"), wireField(2, "x"))
	r.write(misfit, fits, fits, misfit, fits)
	clean := row{"codes": []any{"7"}}
	partly := row{"codes": []any{"8", nil}, "_rescued": rescued("codes[1]", `"x"`)}
	r.expect("{codes:[long] "+rescuedOutline+"}", "", partly, clean, clean, partly, clean)
}

func TestAHintedPartitionColumnNeedsNoRoom(t *testing.T) {
	r := newRig(t, withColumns(spec.Columns{Types: texts{"p": "string"}}), limitColumns(5),
		partitionBy("identity", "p"))
	r.write(`{"a":1,"b":2}`)
	r.expect("{a:long p:string "+rescuedOutline+"}", "", row{"a": "1", "_rescued": rescued("b", "2")})
}

func TestInferenceWhenMisfitsAreRescued(t *testing.T) {
	for records, want := range map[string]string{
		`{"a":"n/a","b":1} {"a":1} {"a":2}`:      "{a:long b:long " + rescuedOutline + "}",
		`{"a":9007199254740993} {"a":1.5}`:       "{a:long " + rescuedOutline + "}",
		`{"a":[9007199254740993,1.5]}`:           "{a:[double] " + rescuedOutline + "}",
		`{"a":1} {"a":1.5}`:                      "{a:double}",
		`{"a":1e999} {"a":1}`:                    "{a:string}",
		`{"a":1,"_rescued":1} {"a":2} {"a":"x"}`: "{a:long _rescued_2:long " + rescuedOutline + "}",
	} {
		r := newRig(t)
		r.write(strings.Fields(records)...)
		_, reasons := r.outcome()
		equal(t, records, r.outlineOf(events)+reasons, want)
	}
}

func TestARecordCannotFillTheRescuedValues(t *testing.T) {
	r := newRig(t)
	r.write(`{"a":1}`, `{"a":2}`, `{"a":"x"}`)
	r.flush()
	r.write(`{"_rescued":{"a":"1"}}`)
	r.expect("{a:long "+rescuedOutline+" _rescued_2:{a:string}}", "", row{"_rescued_2": row{"a": "1"}})
}

func TestRescuedValuesTakeAnotherNameIfTheirsIsTaken(t *testing.T) {
	r := rigOn(t, "_rescued", "string")
	r.write(`{"a":1}`)
	r.flush()
	r.write(`{"a":"x","_rescued":"mine"}`)
	r.expect("{_rescued:string a:long _rescued_2:<string,string>}", "",
		row{"_rescued": "mine", "_rescued_2": rescued("a", `"x"`)})
}

func TestAStatedTypeIsAContract(t *testing.T) {
	r := newRig(t, withColumns(spec.Columns{Types: texts{"hinted": "long", "s.hinted": "long"}}),
		rule(func(p *spec.Pipeline) { p.PartitionBy = []spec.PartitionField{{Column: "p.q", Transform: "identity"}} }))
	r.write(`{"hinted":1,"s":{"hinted":1,"n":1},"p":{"q":1,"r":1}}`)
	equal(t, "sources", r.sources(), map[string]control.TypeSource{
		"hinted": control.Stated, "s": control.Guessed, "s.hinted": control.Stated, "s.n": control.Guessed,
		"p": control.Guessed, "p.q": control.Guessed, "p.r": control.Guessed,
	})
	r.flush()
	r.write(`{"hinted":1.5}`, `{"s":{"hinted":"x"}}`, `{"p":{"q":1.5}}`, `{"p":7}`, `{"p":{"q":2.0,"r":"x"}}`)
	flushed := r.flush()
	equal(t, "reasons", pick(r.rowsOf(flushed, dead), "reason"),
		[]string{"out_of_range", "wrong_type", "out_of_range", "wrong_type"})
	equal(t, "rescued", r.rowsOf(flushed, events)[0]["_rescued"], any(rescued("p.r", `"x"`)))
	equal(t, "widenings", len(flushed.Widenings), 0)

	foreign := rigOn(t, "theirs", "long")
	foreign.write(`{"ours":1}`)
	foreign.write(`{"theirs":1.5}`, `{"ours":1.5}`)
	flushed = foreign.flush()
	equal(t, "reasons in another's table", pick(foreign.rowsOf(flushed, dead), "reason"), []string{"out_of_range"})
	equal(t, "rescued in another's table", flushed.Rescued[events], map[string]int64{"ours": 1})
	equal(t, "widenings in another's table", len(flushed.Widenings), 0)
}

func TestKeyAndOrderColumnsRescueNothing(t *testing.T) {
	r := newRig(t, rule(func(p *spec.Pipeline) {
		p.Key, p.Order, p.DeletesTable, p.Limits.Columns = []string{"id"}, "version", "db.events_deletes", 7
	}))
	r.write(`{"a":1,"b":1,"id":1,"version":1}`)
	r.write(`{"id":1.5,"version":1}`, `{"id":1,"version":1.5}`, `{"id":1,"version":2.0,"a":"x"}`)
	flushed := r.flush()
	equal(t, "schema", r.outlineOf(events), "{a:long id!:long version:long "+rescuedOutline+"}")
	equal(t, "reasons", pick(r.rowsOf(flushed, dead), "reason"), []string{"out_of_range", "out_of_range"})
	equal(t, "rescued", flushed.Rescued[events], map[string]int64{"a": 1, "_rescued": 1})
	equal(t, "widenings", len(flushed.Widenings), 0)
}

func TestTheColumnsOfAReleasedTable(t *testing.T) {
	released := func(changes ...func(*spec.Deployment)) *rig {
		r := newRig(t, changes...)
		r.catalog.put(events, flatSchema(t, "plain", "long", "hinted", "long", "overruled", "long"),
			map[string]string{tablefmt.CreatedByProperty: "g"})
		return r
	}
	r := released(withColumns(spec.Columns{Types: texts{"hinted": "long", "overruled": "decimal(9,2)"}}))
	for range 2 { // The second time, the table has a record of its columns.
		r.write(`{"plain":1.5}`, `{"hinted":1.5}`, `{"overruled":1.5}`, `{"overruled":1.555}`)
		flushed := r.flush()
		equal(t, "rescued", flushed.Rescued[events], map[string]int64{"plain": 1, "overruled": 2})
		equal(t, "dead letters", len(r.rowsOf(flushed, dead)), 1)
		equal(t, "widenings", flushed.Widenings[events],
			[]control.TypeChange{guessedTo("plain", "double"), guessedTo("overruled", "decimal(9,2)")})
	}

	r = released(connectJSON)
	r.write(`{"schema":null,"payload":{"plain":"x"}}`)
	_, reasons := r.outcome()
	equal(t, "dead letters in another format", reasons, "wrong_type")
}

func TestAWriterSchemaMeetsAGuessedColumnAndTheLimit(t *testing.T) {
	r := newRig(t, connectJSON, limitColumns(6))
	r.write(`{"schema":null,"payload":{"n":1}}`)
	r.flush()
	record := withSchema(`{"field":"n","type":"boolean"},{"field":"wide","type":"struct","fields":[`+
		`{"field":"x","type":"int32"},{"field":"y","type":"int32","optional":true}]},{"field":"id","type":"int32"}`,
		`{"n":true,"wide":{"x":1,"y":null},"id":7}`)
	r.write(record, record)
	want := row{"id": "7", "_rescued": rescued("n", "true", "wide", `{"x":1,"y":null}`)}
	r.expect("{n:long id:int "+rescuedOutline+"}", "", want, want)
	equal(t, "sources", r.sources(), map[string]control.TypeSource{"n": control.Guessed, "id": control.Declared})
}

func TestFieldsPastTheLimitAreRescuedWhole(t *testing.T) {
	r := newRig(t, limitColumns(7)) // _kafka has four.
	r.write(`{"wide":{"a":1,"b":1,"c":1,"d":1},"s":{"a":1},"n":1}`)
	r.write(`{"x":1,"y":[1],"s":{"a":2,"b":"z"},"none":null}`)
	r.write(`{"y":[],"n":2}`)
	flushed := r.flush()
	equal(t, "schema", r.outlineOf(events), "{s:{a:long} n:long "+rescuedOutline+" x:long}")
	var got []any
	for _, one := range r.rowsOf(flushed, events) {
		got = append(got, one["_rescued"])
	}
	equal(t, "rescued", got,
		[]any{rescued("wide", `{"a":1,"b":1,"c":1,"d":1}`), rescued("y", "[1]", "s.b", `"z"`), nil})
	equal(t, "counts", flushed.Rescued[events], map[string]int64{"_rescued": 2, "s": 1})
}

func TestRescuedValuesHoldNothingThatIsLeftOut(t *testing.T) {
	r := newRig(t, withColumns(spec.Columns{Exclude: []string{"gone", "user.ssn", "n.ssn", "m.value.ssn"}}))
	r.write(`{"user":{"id":1},"n":1,"m":1,"dropped":1}`)
	r.flush()
	r.alter(func(field *iceberg.NestedField) bool { return field.Name != "dropped" })
	r.write(
		`{"gone":"CANARY","dropped":"CANARY","n":{"ssn":"CANARY","id":2}}`,
		`{"user":[{"id":3,"SSN":"CANARY"}]}`,
		`{"user":"{\"ssn\":\"CANARY\"}"}`,
		`{"user":[["ssn","CANARY"]],"m":{"u1":{"ssn":"CANARY"}}}`,
		`{"user":[["ssn",123456789]]}`,
		`{"user":42}`,
	)
	r.expect("{user:{id:long} n:long m:long "+rescuedOutline+"}", "",
		row{"_rescued": rescued("n", `{"id":2}`)}, row{"_rescued": rescued("user", `[{"id":3}]`)},
		row{"_rescued": rescued("user", "null")}, row{"_rescued": rescued("user", "[[null,null]]", "m", "null")},
		row{"_rescued": rescued("user", "[[null,null]]")}, row{"_rescued": rescued("user", "42")})
}

func TestRescuedTextIsBounded(t *testing.T) {
	r := newRig(t, rule(func(p *spec.Pipeline) { p.Limits.RecordSize = 100_000 }))
	start := `{"` + strings.Repeat("k", 200) + `":[`
	r.write(start + `1]}`)
	r.write(start + strings.Repeat(`"",`, 20_000) + `1]}`)
	_, reasons := r.outcome()
	equal(t, "dead letters", reasons, "too_large")
}

func TestNumbersRaiseWidenings(t *testing.T) {
	const huge = "18446744073709551615"
	for value, want := range map[string][]control.TypeChange{
		`"n":19.99`:         {guessedTo("n", "double")},
		`"n":20.0`:          {guessedTo("n", "double")},
		`"n":2e1`:           {guessedTo("n", "double")},
		`"n":` + huge:       {guessedTo("n", "decimal(38,0)")},
		`"big":0.5`:         {guessedTo("big", "double")},
		`"l":[1,1.5]`:       {guessedTo("l.element", "double")},
		`"n":"n/a"`:         nil,
		`"n":"1.5"`:         nil,
		`"n":1e999`:         nil,
		`"n":1.5,"n":1.5`:   nil,
		`"big":` + huge:     nil,
		`"n":1234567890123`: nil,
	} {
		r := newRig(t)
		r.write(`{"n":20,"l":[1],"big":` + huge + `}`)
		r.write(`{` + value + `}`)
		equal(t, value, r.flush().Widenings[events], want)
	}
}

func TestOneRecordMayWidenAllItsColumns(t *testing.T) {
	gauges := func(value string) string {
		var members []string
		for i := range 300 {
			members = append(members, fmt.Sprintf(`"gauge%d":%s`, i, value))
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	r := newRig(t)
	r.write(gauges("0"))
	r.write(gauges("0.5"))
	equal(t, "widenings", len(r.flush().Widenings[events]), 300)
}

func TestNoRecordWaitsForAWideningThatACoordinatorWouldDrop(t *testing.T) {
	deep := func(value string) string {
		return strings.Repeat(`{"`+strings.Repeat("z", 250)+`":`, 17) + value + strings.Repeat("}", 17)
	}
	r := newRig(t, stopping)
	r.write(deep("1"))
	_, err := sink.Write(t.Context(), r, r.batch(deep("1.5")))
	wantError(t, err, pipeline.ErrStop, "does not fit")
}

func TestARefusedWideningIsNotRaisedAgain(t *testing.T) {
	r := newRig(t)
	r.write(`{"n":9007199254740993}`)
	r.flush()
	r.refuse(guessedTo("n", "double"), "a value would be lost")
	r.Refresh(events)
	r.write(`{"n":1.5}`, `{"n":2.0}`)
	flushed := r.flush()
	equal(t, "rescued", flushed.Rescued[events], map[string]int64{"n": 1})
	equal(t, "widenings", len(flushed.Widenings), 0)
}

func TestSettingsTurnRescueOff(t *testing.T) {
	for name, c := range map[string]struct {
		setting   func(*spec.Deployment)
		widenings []control.TypeChange
	}{
		"rescue": {noRescue, []control.TypeChange{guessedTo("n", "double")}},
		"evolve": {frozen, nil},
	} {
		r := newRig(t, c.setting)
		r.write(`{"n":1,"b":true}`)
		r.write(`{"n":1.5}`, `{"b":"x"}`, `{"b":"x","n":`+strings.Repeat("9", 20)+`}`)
		flushed := r.flush()
		equal(t, name, pick(r.rowsOf(flushed, dead), "reason"), []string{"out_of_range", "wrong_type", "wrong_type"})
		equal(t, name, r.outlineOf(events), "{n:long b:boolean}")
		equal(t, name, flushed.Widenings[events], c.widenings)
	}
}

func TestUnderStopARecordWaitsForItsWidening(t *testing.T) {
	start := func() (*rig, pipeline.Batch) {
		r := newRig(t, stopping)
		r.write(`{"n":1,"m":1}`)
		r.flush()
		batch := r.batch(`{"n":1.5,"m":2.5}`)
		_, err := sink.Write(t.Context(), r, batch)
		waiting, waits := errors.AsType[*pipeline.WideningError](err)
		if !waits || errors.Is(err, pipeline.ErrStop) {
			t.Fatalf("got %v, want to wait", err)
		}
		equal(t, "widenings", waiting.Changes, []control.TypeChange{guessedTo("n", "double"), guessedTo("m", "double")})
		r.clock = r.clock.Add(recheckAfter + time.Millisecond)
		return r, batch
	}
	r, batch := start()
	table := r.catalog.tables[events]
	r.catalog.setSchema(events, schemaOf(t, fmt.Sprintf(`[{"id":%d,"name":"n","type":"double","required":false},
		{"id":%d,"name":"m","type":"double","required":false}]`, table.LastFieldID+1, table.LastFieldID+2)))
	r.writeBatch(batch)
	r.expect("{n:double m:double}", "", row{"n": "1.5", "m": "2.5"})

	r, batch = start()
	r.refuse(guessedTo("m", "double"), "a value would be lost")
	_, err := sink.Write(t.Context(), r, batch)
	wantError(t, err, pipeline.ErrStop, `"m"`, "a value would be lost")

	r, _ = start()
	_, err = sink.Write(t.Context(), r, r.batch(`{"n":1.5,"m":"n/a"}`))
	wantError(t, err, pipeline.ErrStop, "icefence retype --table db.events --column m --to string")
}

func TestADamagedRecordOfColumnsStopsTheTopic(t *testing.T) {
	r := newRig(t)

	r.catalog.put(events, flatSchema(t, "n", "long"), map[string]string{tablefmt.ColumnsProperty: "{"})
	_, err := sink.Write(t.Context(), r, r.batch(`{"n":1}`))
	wantError(t, err, pipeline.ErrStop, tablefmt.ColumnsProperty, "damaged")
}
