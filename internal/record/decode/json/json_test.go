package json_test

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/shape"
)

var options = decode.Options{Depth: 50, Cells: 1 << 16, Reserved: "_kafka"}

const fields = `[
	{"id":1,"name":"s","type":"string","required":false},
	{"id":2,"name":"n","type":"long","required":false},
	{"id":3,"name":"d","type":"double","required":false},
	{"id":4,"name":"x","type":"decimal(30,4)","required":false},
	{"id":5,"name":"t","type":"timestamptz","required":false},
	{"id":6,"name":"l","required":false,"type":{"type":"list","element-id":7,"element-required":false,
		"element":{"type":"struct","fields":[{"id":8,"name":"b","type":"boolean","required":false}]}}},
	{"id":13,"name":"v","type":"variant","required":false},
	{"id":9,"name":"m","required":false,"type":{"type":"map","key-id":10,"key":"int","value-id":11,` +
	`"value-required":false,
		"value":{"type":"struct","fields":[{"id":12,"name":"u","type":"uuid","required":false}]}}}]`

const whole = `{"s":"a\n\u00e9é","n":-1,"d":1.5e300,"x":"12.5","t":"2026-01-02T03:04:05.678+01:00","l":[{"b":true},` +
	`null,{}],` +
	`"m":{"2":{"u":"01234567-89ab-cdef-0123-456789abcdef"},"1":null},"unknown":null,` +
	`"v":{"k":"a string that leaves some room","q\"":[1.5,{"k":null}],"a":true}}`

func newLayout(t testing.TB, tableSchema *iceberg.Schema) *column.Layout {
	t.Helper()
	if tableSchema == nil {
		var err error
		if tableSchema, err = iceberg.NewSchemaFromJsonFields(0, fields); err != nil {
			t.Fatal(err)
		}
	}
	layout, err := column.NewLayout(tableSchema)
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

// usedBuffer is empty, and has the room that the fast paths need, with old values in it.
func usedBuffer(layout *column.Layout) *column.Buffer {
	plan, rows := json.NewPlan(layout, options), column.NewBuffer(layout)
	for range 16 {
		if _, recordErr := plan.Append(rows, []byte(whole)); recordErr != nil {
			rows.Rollback()
		} else {
			rows.Commit()
		}
	}
	rows.Reset()
	return rows
}

var (
	// A name before a colon is matched whole, and so stays the error that it is.
	stringOrName = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"|(?:NaN|-?Infinity)(?:\s*:)?`)
	anEscape     = regexp.MustCompile(
		`(?s)\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\u[dD][89a-fA-F][[:xdigit:]]{2}|\\.`)
)

// strict spells what the scanner takes beyond RFC 8259 so that jsontext takes it too, with the same meaning.
func strict(value []byte) jsontext.Value {
	return stringOrName.ReplaceAllFunc(bytes.TrimPrefix(value, []byte("\ufeff")), func(token []byte) []byte {
		if token[0] != '"' && token[len(token)-1] != ':' {
			return []byte(`"` + string(token) + `"`)
		}
		return anEscape.ReplaceAllFunc(token, func(escape []byte) []byte {
			if len(escape) == len(`\ud800`) {
				return []byte("\ufffd")
			}
			return escape
		})
	})
}

func FuzzPlanAgreesWithJSONText(f *testing.F) {
	for _, seed := range []string{
		whole, "", "{}", "\ufeff {\t}\r\n", "{}{}", "{}\x00", "[]", "null", `{"s"}`, `{"s":}`, `{"n":1,}`, `{,}`,
		`{"n":1 "d":1}`, `{"l":[,]}`,
		"{\"s\":\"\xff\"}", "{\"s\":\"01234567\xed\xa0\x80\"}", "{\"s\":\"0123456789\x1f\"}", "{\"s\":\"\x7f\ufffd\"}",
		"{\"\xc3\":1}",
		`{"s":"\x"}`, `{"s":"\ud800"}`, `{"s":"\udc00\ud800"}`, `{"s":"\ud83d\uDE00\/\ufffd"}`, `{"s":"\u12"}`,
		`{"s":"\`,
		`{"n":012}`, `{"n":1.}`, `{"n":-}`, `{"n":1e}`, `{"n":+1}`, `{"d":.5}`, `{"n":1e99999999999999999999}`,
		`{"n":nul}`, `{"z":tru}`,
		`{"s":{ "a" : [1, "\" "] ,"a":2}}`, `{"n":1,"N":2}`, `{"z":null,"z":null}`, `{"m":{"1":{},"1.0":{}}}`,
		`{"n":[{}],"z":{"a":[1,"x"]}}`,
		`{"m":[[1,{"z":1}],[2,null]]}`, `{"m":[[1]]}`, `{"m":[[1,null,3]]}`, `{"l":[{"z":[[1]]},{"Z":[2.5]}]}`,
		`{"n":"x","s":oops}`,
		`{"d":NaN,"s":-Infinity,"z":[Infinity]}`, `{"n":NaN}`, `{"d":-NaN}`, `{"d":1NaN}`, `{"d":Infin}`, `{"d":NaN0}`,
		`{"s":[NaN,"NaN\\",-Infinity]}`, `{"s":{"\ud83d":"\ud83d\ud83d\ude00\\ud83d"}}`,
		`{"s":"\ud83d\u0041\ud83d\u12"}`,
		`{"v":1}`, `{"v":"x"}`, `{"v":null}`, `{"v":NaN}`, `{"v":[]}`, `{"v":{"k":1,"q"":2}}`, `{"v":{"k":1,"k":2}}`,
		`{"v":{"k" : -0.0, "K":"é\n","\u006b2":1e400,"":[[],{},012]}}`, `{"v":{"k":1,}}`, `{"v":[tru]}`,
		`{"v":{"k":"` + strings.Repeat("x", 64) + `","q\"":[12345678901234567890.5,-7],"a":{"k":-Infinity}}}`,
		`{"a":{"b":1},"a.b":2}`, `{"z":` + strings.Repeat("[", 60),
	} {
		// The fast paths take nothing from a record's last bytes.
		f.Add([]byte(seed))
		f.Add([]byte(seed + strings.Repeat(" ", 32)))
	}
	layout := newLayout(f, nil)
	f.Fuzz(func(t *testing.T, value []byte) {
		// The first record teaches the plan an order of keys, and gives the rollback something to spare.
		plan, rows, reference := json.NewPlan(layout, options), usedBuffer(layout), column.NewBuffer(layout)
		for _, buffer := range []*column.Buffer{rows, reference} {
			if _, recordErr := plan.Append(buffer, []byte(whole)); recordErr != nil {
				t.Fatal(recordErr)
			}
			buffer.Commit()
		}
		outcome, recordErr := plan.Append(rows, value)
		text := strict(value)
		valid := text.IsValid(jsontext.AllowDuplicateNames(true))
		switch {
		case recordErr == nil && !valid,
			recordErr != nil && recordErr.Reason != column.TooDeep && valid == (recordErr.Reason == column.Malformed):
			t.Fatalf("valid: %v, but the record error is %v", valid, recordErr)
		case recordErr != nil && recordErr.Reason != column.NotAnObject:
			if lack, general := generalWay(layout, column.NewBuffer(layout), value); lack == nil && general == nil {
				t.Fatalf("only the general path takes it: %v", recordErr)
			}
		case recordErr == nil:
			checkString(t, text, rows)
			checkAgreement(t, layout, value, outcome)
			checkGrowth(t, layout, value)
		}
		rows.Rollback()
		for _, node := range layout.Leaves {
			if got, want := rows.Leaf(node), reference.Leaf(node); !sameLeaf(got, want) {
				t.Fatalf("after a rollback, %s holds %v and not %v", node.Path, got, want)
			}
		}
	})
}

func sameLeaf(a, b *column.Leaf) bool {
	return a.Rows() == b.Rows() && slices.Equal(a.Defs, b.Defs) && slices.Equal(a.Reps, b.Reps) &&
		slices.Equal(a.Nums, b.Nums) &&
		slices.Equal(a.Lens, b.Lens) && bytes.Equal(a.Data, b.Data)
}

// checkString compares column s with what jsontext reads there.
func checkString(t *testing.T, text jsontext.Value, rows *column.Buffer) {
	decoder := jsontext.NewDecoder(bytes.NewReader(text), jsontext.AllowDuplicateNames(true))
	_, _ = decoder.ReadToken()
	for decoder.PeekKind() == '"' {
		token, _ := decoder.ReadToken()
		name := token.String()
		want, _ := decoder.ReadValue()
		if name != "s" || want.Kind() == 'n' {
			continue
		}
		want = want.Clone()
		if want.Kind() == '"' {
			want, _ = jsontext.AppendUnquote(nil, want)
		} else if err := want.Compact(); err != nil {
			t.Fatal(err)
		}
		if got, ok := rows.Last(rows.Layout.Leaves[0]); !ok || !bytes.Equal(got.Bytes, want) {
			t.Fatalf("s is %q, want %q", got.Bytes, []byte(want))
		}
	}
}

func baseOf(layout *column.Layout) *schema.Base {
	base, err := schema.NewBase(schema.Table{Schema: layout.Schema, LastFieldID: 1000}, schema.Rules{MaxColumns: 200})
	if err != nil {
		panic(err)
	}
	return base
}

func generalWay(layout *column.Layout, rows *column.Buffer, value []byte) (*schema.Sample, *column.RecordError) {
	tree := decode.NewTree(options.Depth, 0)
	root := tree.New()
	if _, recordErr := new(json.Decoder).Decode(tree, root, value, nil); recordErr != nil {
		return nil, recordErr
	}
	lack, _, recordErr := shape.NewPlan(baseOf(layout), options).Append(rows, root)
	return lack, recordErr
}

// checkAgreement demands the same row from the general path. Only JSON text may be spelt with other escapes.
func checkAgreement(t *testing.T, layout *column.Layout, value []byte, outcome json.Outcome) {
	direct, general := usedBuffer(layout), column.NewBuffer(layout)
	_, _ = json.NewPlan(layout, options).Append(direct, value)
	lack, recordErr := generalWay(layout, general, value)
	if recordErr != nil && recordErr.Reason == column.TooManyColumns {
		return
	}
	if recordErr != nil || outcome.Extra != (lack != nil) {
		t.Fatalf("extra: %v, but the general path has %v and %v", outcome.Extra, lack, recordErr)
	}
	for _, node := range layout.Leaves {
		if node.Kind == column.String && bytes.ContainsRune(value, '\\') {
			continue
		}
		if got, want := general.Leaf(node), direct.Leaf(node); !sameLeaf(got, want) {
			t.Fatalf("the general path gives %s %v and not %v", node.Path, got, want)
		}
	}
}

// checkGrowth demands that the schema inferred from a record alone takes all of it.
func checkGrowth(t *testing.T, layout *column.Layout, value []byte) {
	base := baseOf(layout)
	sample, recordErr := generalWay(layout, column.NewBuffer(layout), value)
	if sample == nil || recordErr != nil || base.Check(sample) != nil {
		return
	}
	draft := base.NewDraft()
	draft.Add(sample)
	grown, _ := draft.Schema()
	if _, err := iceberg.IndexByName(grown); err != nil {
		t.Fatal(err)
	}
	layout = newLayout(t, grown)
	if outcome, recordErr := json.NewPlan(layout, options).Append(column.NewBuffer(layout), value); outcome.Extra ||
		recordErr != nil {
		t.Fatalf("in %v, extra: %v, record error: %v", grown, outcome.Extra, recordErr)
	}
}

func FuzzTreeAgreesWithJSONText(f *testing.F) {
	for _, seed := range []string{whole, "", "1", `"\u0000\b"`, "[1,[],{}]", "\ufeffnull ", `{"a":1,"a":[tru]}`,
		"[1] 2",
		`[NaN,-Infinity,Infinity]`, `{NaN:1}`, `"a\udc00\ud800"`, `{"\n":"\/","b":"\t"}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		tree := decode.NewTree(options.Depth, 0)
		root := tree.New()
		_, recordErr := new(json.Decoder).Decode(tree, root, value, nil)
		want := strict(value)
		err := want.Format(jsontext.AllowDuplicateNames(true))
		switch {
		case recordErr != nil && recordErr.Reason != column.Malformed:
		case (recordErr == nil) != (err == nil):
			t.Fatalf("the record error is %v, and jsontext says %v", recordErr, err)
		case err == nil && !bytes.Equal(root.AppendJSON(nil), want):
			t.Fatalf("got %s, want %s", root.AppendJSON(nil), want)
		}
	})
}

func TestRepeatedKeysAreRefused(t *testing.T) {
	layout := newLayout(t, nil)
	plan := json.NewPlan(layout, options)
	for _, value := range []string{
		`{"n":1,"n":1}`, `{"n":1,"\u004e":null}`, `{"z":null,"z":null}`, `{"z":[{"a":1,"a":2}]}`,
		`{"l":[{"b":true,"b":true}]}`,
		`{"m":{"1":{},"2":{},"1.0":{}}}`, `{"m":[[1,{}],[1,{}]]}`,
	} {
		if _, recordErr := plan.Append(column.NewBuffer(layout), []byte(value)); recordErr == nil ||
			recordErr.Reason != column.DuplicateKey {
			t.Errorf("%s: got %v", value, recordErr)
		}
	}
}

func TestARecordAllocatesNothing(t *testing.T) {
	layout := newLayout(t, nil)
	plan, rows := json.NewPlan(layout, options), column.NewBuffer(layout)
	values := [][]byte{[]byte(whole), []byte(`{"T":null, "s":{"a": 1},"N":"7","z":{"y":[]}}`)}
	allocations := testing.AllocsPerRun(10, func() {
		for _, value := range values {
			if _, recordErr := plan.Append(rows, value); recordErr != nil {
				t.Fatal(recordErr)
			}
			rows.Commit()
		}
		rows.Reset()
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
