package output

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/spec"
)

// asVariant gives v the hint variant, and excludes some paths.
func asVariant(exclude ...string) func(*spec.Deployment) {
	return rule(func(p *spec.Pipeline) {
		p.Columns.Types, p.Columns.Exclude, p.Properties = texts{"v": "variant"}, exclude, texts{"format-version": "3"}
	})
}

// wantVariant writes a record that creates the table, and again for the fast paths. want is JSON text, or a reason.
func (r *rig) wantVariant(record, want string) {
	r.t.Helper()
	for range 3 {
		r.write(record)
		got, reasons := r.column("v")
		equal(r.t, fmt.Sprintf("%.80q", record), got+reasons, want)
	}
}

func TestAVariantTakesAnyJSONValue(t *testing.T) {
	deep := strings.Repeat(`{"a":[`, 40) + strings.Repeat(`]}`, 40)
	for sent, want := range (texts{
		`{"b":null, "a":{}}`: `{"a":{},"b":null}`, `null`: "<nil>", `[]`: `[]`, `""`: `""`, deep: deep,
		`"{\"a\":1}"`: `"{\"a\":1}"`, `[-0,1e2,1.50,1e999,NaN]`: `[-0,100,1.5,"1e999","NaN"]`,
		`{"😀":1,"\uff21":2,"é":3,"z":4}`: `{"z":4,"é":3,"Ａ":2,"😀":1}`, `{"a":1,"\u0061":2}`: "duplicate_key",
	}) {
		// An exclusion sends every record down the general path.
		for _, settings := range []func(*spec.Deployment){asVariant(), asVariant("other")} {
			newRig(t, settings).wantVariant(`{"n":1,"v":`+sent+`}`, want)
		}
	}
}

func TestAVariantTakesTheValuesOfASchema(t *testing.T) {
	const record = `{"type":"record","name":"In",
		"fields":[{"name":"b","type":["null","long"]},{"name":"a","type":"string"}]}`
	for _, c := range [][3]string{
		{`"long"`, "\x01", `-1`}, {`"boolean"`, "\x01", `true`}, {`"float"`, "\x00\x00\x00\x3f", `0.5`},
		{`"string"`, avroText("7"), `"7"`}, {`"bytes"`, avroText("\xff"), `"/w=="`},
		{`{"type":"enum","name":"E","symbols":["A"]}`, "\x00", `"A"`},
		{`{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`, avroText("\x7b"), `1.23`},
		{`{"type":"long","logicalType":"timestamp-millis"}`, "\x02", `"1970-01-01T00:00:00.001Z"`},
		{`{"type":"array","items":"int"}`, "\x00", `[]`},
		{`{"type":"map","values":"int"}`, "\x02" + avroText("k") + "\x02\x00", `{"k":1}`},
		{record, "\x00" + avroText("[]"), `{"a":"[]","b":null}`},
		{`["null","int","string"]`, "\x02\x02", `{"int":1}`},
	} {
		newRig(t, fromSchemas(t, spec.FormatAvro, avroOf(c[0])), asVariant()).wantVariant(withID(0, c[1]), c[2])
	}
	const imports = `import "google/protobuf/struct.proto"; import "google/protobuf/timestamp.proto"; `
	for _, c := range [][3]string{
		{"string", "x", `"x"`}, {"string", "", `""`}, {"string", "[1]", `[1]`}, {"repeated int32", "\x01\x02", `[1,2]`},
		{"google.protobuf.Timestamp", "\x08\x01", `"1970-01-01T00:00:01Z"`},
		{"google.protobuf.Struct", wireField(1, wireField(1, "k")+wireField(2, "\x20\x01")), `{"k":true}`},
		{"google.protobuf.Value", wireField(3, "[1]"), `"[1]"`},
	} {
		schema := protobufVersions(t, imports+"message M { "+c[0]+" v = 1; }")
		newRig(t, schema, asVariant()).wantVariant(version(0, wireField(1, c[1])), c[2])
	}
}

func TestAVariantTakesTheContainerThatASourcesStringSpells(t *testing.T) {
	for text, want := range (texts{
		` {"b": [1.5], "a": null} `: `{"a":null,"b":[1.5]}`, `[1] x`: `"[1] x"`, `7`: `"7"`, `[{`: `"[{"`,
		`{"a":1,"a":2}`: `"{\"a\":1,\"a\":2}"`,
	}) {
		after := `{"v":` + strconv.Quote(text) + `}`
		newRig(t, fromSchemas(t, spec.FormatAvro, avroOf(`"string"`)), asVariant()).
			wantVariant(withID(0, avroText(text)), want)
		newRig(t, unwrapped, connectJSON, asVariant()).
			wantVariant(typedChange("c", `{"field":"v","type":"string","name":"io.debezium.data.Json"}`, after), want)
		newRig(t, unwrapped, asVariant()).wantVariant(change("c", after), want)
	}
}

func TestExcludedFieldsStayOutOfAVariant(t *testing.T) {
	newRig(t, asVariant("v.secret", "v.items.card")).
		wantVariant(`{"v":{"Secret":1,"items":[{"card":2,"n":3}]}}`, `{"items":[{"n":3}]}`)
}

func TestAnExclusionInAMapsValuesOutlastsItsRetype(t *testing.T) {
	with := func(typ iceberg.Type) *iceberg.Schema {
		return iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "v", Type: typ})
	}
	for _, typ := range []iceberg.Type{iceberg.VariantType{}, iceberg.StringType{}} {
		r := newRig(t, withColumns(spec.Columns{Exclude: []string{"v.value.secret"}}))
		r.catalog.put(events, with(&iceberg.MapType{
			KeyID: 2, KeyType: iceberg.StringType{}, ValueID: 3, ValueType: iceberg.StringType{},
		}), nil)
		r.catalog.setSchema(events, with(typ))
		r.wantVariant(`{"v":{"ada":{"n":1,"secret":2}}}`, `{"ada":{"n":1}}`)
	}
}
