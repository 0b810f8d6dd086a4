package output

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"testing"

	"github.com/apache/iceberg-go"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/worker/sink"
)

const (
	leftOut       = "__debezium_unavailable_value"
	mirrorOutline = "_cdc:{op:string ts:timestamptz log_position:binary"
	openOutline   = " unchanged:[string] inherited:[{column:string topic:string partition:int offset:long " +
		"timestamp_ms:long order_value:binary log_position:binary}]"
)

var keysLikeValues = rule(func(p *spec.Pipeline) { p.KeyFormat = p.Format })

// sendBinary writes a record for each key and the value after it. An empty value is a tombstone.
func (r *rig) sendBinary(keysAndValues ...string) sink.Flushed {
	r.t.Helper()
	for i := 0; i < len(keysAndValues); i += 2 {
		batch := r.batch(keysAndValues[i+1])
		batch.Records[0].Key = []byte(keysAndValues[i])
		if keysAndValues[i+1] == "" {
			batch.Records[0].Value = nil
		}
		r.writeBatch(batch)
	}
	return r.flush()
}

// changeFormat spells the changes of a table with an int id and the required text column notes.
type changeFormat struct {
	settings func(*spec.Deployment)
	key      string
	// value spells a delete if notes is empty.
	value func(op, notes string) string
}

func changeFormats(t *testing.T) map[string]changeFormat {
	asJSON := func(op, notes string) string {
		before, after := "null", fmt.Sprintf(`{"id":1,"notes":%q}`, notes)
		if notes == "" {
			before, after = after, before
		}
		return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"lsn":1},"op":%q}`, before, after, op)
	}
	const (
		connectID  = `{"field":"id","type":"int32"}`
		connectRow = `"type":"struct","optional":true,"fields":[` + connectID + `,{"field":"notes","type":"string"}]`
		avroID     = `{"name":"id","type":"int"}`
		schemaID   = `"id":{"type":"integer","connect.type":"int32"}`
		schemaRow  = `{"oneOf":[{"type":"null"},{"type":"object","properties":{` + schemaID +
			`,"notes":{"type":"string"}}}]}`
	)
	protobufID := string(protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), 1))
	avroOne := string(binary.AppendVarint(nil, 1))
	return map[string]changeFormat{
		spec.FormatConnectJSON: {connectJSON, withSchema(connectID, `{"id":1}`), func(op, notes string) string {
			return withSchema(`{"field":"before",`+connectRow+`},{"field":"after",`+connectRow+`},`+
				`{"field":"source","type":"struct","fields":[{"field":"lsn","type":"int64"}]},`+
				`{"field":"op","type":"string"}`, asJSON(op, notes))
		}},
		spec.FormatJSONSchema: {
			fromSchemas(t, spec.FormatJSONSchema, `{"type":"object","properties":{`+schemaID+`}}`,
				`{"type":"object","properties":{"before":`+schemaRow+`,"after":`+schemaRow+`,"op":{"type":"string"},`+
					`"source":{"type":"object","properties":{"lsn":{"type":"integer"}}}}}`),
			withID(0, `{"id":1}`), func(op, notes string) string { return withID(1, asJSON(op, notes)) },
		},
		spec.FormatAvro: {
			fromSchemas(t, spec.FormatAvro, `{"type":"record","name":"Key","fields":[`+avroID+`]}`,
				`{"type":"record","name":"Envelope","fields":[{"name":"before","type":["null",{"type":"record",
				"name":"Value","fields":[`+avroID+`,{"name":"notes","type":"string"}]}]},
				{"name":"after","type":["null","Value"]},{"name":"source","type":{"type":"record","name":"Source",
				"fields":[{"name":"lsn","type":"long"}]}},{"name":"op","type":"string"}]}`),
			withID(0, avroOne), func(op, notes string) string {
				before, after := "\x00", avroOne+avroOne+avroText(notes)
				if notes == "" {
					before, after = after, before
				}
				return withID(1, before+after+avroOne+avroText(op))
			},
		},
		spec.FormatProtobuf: {
			protobufVersions(t, `message Key { int32 id = 1; }`,
				`message Envelope { Value before = 1; Value after = 2; Source source = 3; string op = 4;
				message Value { int32 id = 1; string notes = 2; } message Source { int64 lsn = 1; } }`),
			version(0, protobufID), func(op, notes string) string {
				image := wireField(2, protobufID+wireField(2, notes))
				if notes == "" {
					image = wireField(1, protobufID)
				}
				return version(1, image, wireField(3, protobufID), wireField(4, op))
			},
		},
	}
}

func TestAMirrorTakesEnvelopesInEveryFormatWithASchema(t *testing.T) {
	for name, format := range changeFormats(t) {
		t.Run(name, func(t *testing.T) {
			r, key := newRig(t, mirrored, format.settings, keysLikeValues), format.key
			r.wantRemovals(r.sendBinary(key, format.value("d", "")), "D map[id:1] 0")
			equal(t, "the schema of a delete", r.outlineOf(events), "{id!:int notes:string "+mirrorOutline+"}}")
			wantTexts(t, r.identifiers(), "id int true")

			flushed := r.sendBinary(key, format.value("c", "long"), key, format.value("u", leftOut), key, "")
			equal(t, "the schema", r.outlineOf(events), "{id!:int notes:string "+mirrorOutline+openOutline+"}}")
			wantTexts(t, r.upserts(flushed, "notes"), "long", "<nil>")
			wantTexts(t, r.upserts(flushed, "_cdc", "unchanged"), "<nil>", "[notes]")
			r.wantRemovals(flushed, "D map[id:1] 3")
		})
	}
}

func TestAFirstTombstoneGivesTheKeyItsDeclaredType(t *testing.T) {
	format := changeFormats(t)[spec.FormatAvro]
	r := newRig(t, mirrored, format.settings, keysLikeValues)
	r.wantRemovals(r.sendBinary(format.key, ""), "D map[id:1] 0")
	wantTexts(t, r.identifiers(), "id int true")
}

func TestARequiredColumnOfAMirrorBecomesOptionalToBeCompleted(t *testing.T) {
	format := changeFormats(t)[spec.FormatAvro]
	r := newRig(t, mirrored, format.settings, keysLikeValues)
	r.sendBinary(format.key, format.value("c", "long"))
	was := r.catalog.tables[events].Schema
	fields := was.Fields()
	fields[1].Required = true

	other := newRig(t, mirrored, format.settings, keysLikeValues)
	other.catalog.put(events, iceberg.NewSchemaWithIdentifiers(0, was.IdentifierFieldIDs, fields...), nil)
	wantTexts(t, other.upserts(other.sendBinary(format.key, format.value("u", leftOut)), "notes"), "<nil>")
}

func TestAHintNeverLetsAPlaceholderIntoAMirror(t *testing.T) {
	update := `{"id":1} => ` + envelope("u", "null", `{"id":1,"notes":"`+leftOut+`"}`)
	r := newRig(t, mirrored, withColumns(spec.Columns{Types: texts{"notes": "binary"}}))
	wantTexts(t, r.upserts(r.send(update), "_cdc", "unchanged"), "[notes]")

	for _, path := range []string{"_cdc", "_cdc.unchanged", "_cdc.inherited"} {
		r := newRig(t, mirrored, withColumns(spec.Columns{Types: texts{path: "string"}}))
		_, err := sink.Write(t.Context(), r, r.keyedBatch(update))
		wantError(t, err, pipeline.ErrStop, `unchanged value of "notes"`, "another type")
	}
}

func TestAMirrorGivesADocumentsValuesTheirTypes(t *testing.T) {
	const (
		id       = `{"$oid": "5e1234567890123456789012"}`
		document = `{"_id": ` + id + `,"at": {"$date": 1500},"n": {"$numberLong": "7"},"x": 1.0,` +
			`"price": {"$numberDecimal": "19.9"},"raw": {"$binary": "AQI=","$type": "00"},"in": [{"a": ` + id + `}]}`
		fields = `{"field":"after","type":"string","optional":true,"name":"io.debezium.data.Json"},` +
			`{"field":"source","type":"struct","fields":[{"field":"connector","type":"string"}]},` +
			`{"field":"op","type":"string"}`
	)
	key := `{"id":` + strconv.Quote(id) + `}`
	value := `{"after":` + strconv.Quote(document) + `,"source":{"connector":"mongodb"},"op":"c"}`
	hint := withColumns(spec.Columns{Types: texts{"price": "decimal(9,2)"}})
	typedKey := withSchema(`{"field":"id","type":"string"}`, key)
	for r, record := range map[*rig][2]string{
		newRig(t, mirrored, hint):                              {key, value},
		newRig(t, mirrored, hint, connectJSON, keysLikeValues): {typedKey, withSchema(fields, value)},
	} {
		flushed := r.sendBinary(record[0], "", record[0], record[1], record[0], "")
		wantTexts(t, r.identifiers(), "_id string true")
		wantTexts(t, r.upserts(flushed, "price"), "1990e-2")
		r.wantRemovals(flushed, "D map[_id:5e1234567890123456789012] 0", "D map[_id:5e1234567890123456789012] 2")
		for name, want := range (texts{
			"at": "timestamptz", "n": "long", "x": "double", "raw": "binary", "in": "[{a:string}]",
		}) {
			field, _ := r.catalog.tables[events].Schema.FindFieldByName(name)
			equal(t, name, outline(field.Type), want)
		}
	}
}

func TestAMirrorTakesFlattenedRowsWithASchema(t *testing.T) {
	// This _id is also a number in JSON, which a tombstone must not take it for.
	const id, idField = `"5e1234567890123456789012"`, `{"field":"_id","type":"string"},`
	const rest = `{"field":"op","type":"string","optional":true},{"field":"__deleted","type":"boolean"}`
	key := withSchema(`{"field":"id","type":"string"}`, `{"id":`+id+`}`)
	r := newRig(t, mirrored, connectJSON, keysLikeValues)
	flushed := r.sendBinary(key, withSchema(idField+rest, `{"_id":`+id+`,"op":"d","__deleted":false}`),
		key, withSchema(rest, `{"__deleted":true}`), key, "")
	equal(t, "the schema", r.outlineOf(events), "{_id!:string op:string "+mirrorOutline+"}}")
	wantTexts(t, r.upserts(flushed, "op"), "d")
	r.wantRemovals(flushed, "D map[_id:5e1234567890123456789012] 1", "D map[_id:5e1234567890123456789012] 2")
}
