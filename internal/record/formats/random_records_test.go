package formats

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/icefence/icefence/internal/record/decode/framed"
	"github.com/icefence/icefence/internal/record/decode/typed"
	"github.com/icefence/icefence/internal/record/spec"
)

// This file makes random records of any format from one description of their fields.

const placeholder = "__debezium_unavailable_value"

// part is a field. Its kind is Avro's name of a type, or else time, decimal or never, which is always null.
type part struct {
	name, kind string
	// inner has a record's fields, or the element of an array or a map.
	inner []part
	// usual has the texts of a string, or of any value of that field in place of random ones.
	usual []string
}

func leaf(name, kind string, usual ...string) part { return part{name: name, kind: kind, usual: usual} }

func nest(name, kind string, inner ...part) part { return part{name: name, kind: kind, inner: inner} }

// rowParts returns one of three versions of a row. Only the fields named secret have the text "hidden".
func rowParts(version int) []part {
	secret := leaf("secret", "string", "hidden")
	parts := []part{
		leaf("id", "long"), leaf("kind", "string", "a", "b", "ab", "é"), secret, leaf("Amount", "double"),
		leaf("count", "int"), leaf("photo", "bytes"), leaf("at", "time"), leaf("price", "decimal"),
		leaf("note", "string", "x", "12", "a\"b", `{"a":1}`, "2026-01-02Z"), leaf("gone", "never"),
		nest("geo", "record", leaf("lat", "double"), leaf("city", "string", "Oslo", "Rome"), secret),
		nest("tags", "array", leaf("", "string", "t", "u")), nest("codes", "array", leaf("", "long")),
		nest("items", "array", nest("", "record", leaf("sku", "string", "s"), secret)),
		nest("attrs", "map", leaf("", "string", "v")), leaf("flag", "boolean"),
	}
	switch version {
	case 1:
		parts[len(parts)-1] = leaf("extra", "long")
	case 2:
		parts[10] = nest("geo", "map", nest("", "record", leaf("city", "string", "Bern"), secret))
	}
	return parts
}

func envelopeParts(row []part) []part {
	return []part{
		nest("before", "record", row...), nest("after", "record", row...),
		nest("source", "record", leaf("connector", "string", "postgresql"), leaf("ts_ms", "long"),
			leaf("db", "string", "shop"), leaf("schema", "string", "public", ""), leaf("table", "string", "t"),
			leaf("query", "string", "hidden"), leaf("lsn", "long"), leaf("xmin", "never")),
		leaf("op", "string", "c", "c", "c", "u", "u", "u", "u", "r", "d", "d", "d", "t"), leaf("ts_ms", "long"),
		leaf("ts_us", "long"),
	}
}

// maker makes records. odd is the chance, in thousandths, that any one step does something unusual.
type maker struct {
	*rand.Rand
	odd int
}

func (m maker) oddly() bool { return m.IntN(1000) < m.odd }

func pick[T any](m maker, from ...T) T { return from[m.IntN(len(from))] }

func (m maker) isNull(p part) bool {
	switch p.name {
	case "before":
		return m.IntN(3) == 0
	case "id", "kind", "op", "source", "after":
		return m.oddly()
	}
	return p.kind == "never" || m.IntN(8) == 0
}

func (m maker) text(p part) string {
	if m.oddly() {
		return pick(m, placeholder, placeholder, "b68a35a7-17ad-35b3-af2a-ae46edb4545a", "", "1e3", "infinity", "m")
	}
	return pick(m, p.usual...)
}

func (m maker) bytes() []byte {
	if m.oddly() {
		return []byte(placeholder)
	}
	return []byte{byte(m.IntN(128)), 1, 2}
}

func (m maker) whole(p part) int64 {
	switch {
	case m.oddly() && p.kind != "int":
		return pick[int64](m, 9223372036825200000, math.MinInt64, 1<<53+1, 1e15, 1e17+7, math.MaxInt64)
	case p.kind == "time" || strings.HasPrefix(p.name, "ts_"):
		return 1_767_225_600_000 + m.Int64N(1000)
	}
	return m.Int64N(10)
}

// elements calls add for each element of an array. spelt is the element's value if the array spells the placeholder.
func (m maker) elements(p part, add func(spelt int64)) {
	if p.inner[0].kind == "long" && m.oddly() {
		for _, c := range placeholder {
			add(int64(c))
		}
		return
	}
	for range m.IntN(3) {
		add(0)
	}
}

func (m maker) mapKeys() []string { return []string{"k", "secret", "city"}[:m.IntN(4)] }

// element returns the element of a map for a key, which says whether it is a secret.
func (p part) element(key string) part {
	if key == "secret" && p.inner[0].kind == "string" {
		return leaf("", "string", "hidden")
	}
	return p.inner[0]
}

var oddJSON = []string{
	`"7"`, `1.5`, `1e2`, `true`, `{}`, `[]`, `[null]`, `{"a":null}`, `[[1,2]]`, `{"a":1,"a":2}`, `NaN`, `"B88="`, `01`,
	`{"scale":2,"value":"B88="}`, `"\ud83d"`, `"` + placeholder + `"`, `"\u005f` + placeholder[1:] + `"`, `tru`,
	`{"` + placeholder + `":null}`, `["` + placeholder + `"]`, `99999999999999999999`, `[[[[[[[1]]]]]]]`, `"?"`,
	`[{"key":"` + placeholder + `","value":"` + placeholder + `"}]`, `{ "a" : "\u00e9" }`, `"2026-01-02T03:04:05Z"`,
	`9223372036854775808`, `1234567890123456.5`, `1234567890123456e1`, `01234567890123456`, `-0`,
}

func (m maker) json(p part) string {
	if m.oddly() {
		return pick(m, oddJSON...)
	}
	if m.isNull(p) {
		return "null"
	}
	var members []string
	switch p.kind {
	case "string":
		return strconv.Quote(m.text(p))
	case "double":
		return fmt.Sprint(m.IntN(10), ".5")
	case "boolean":
		return pick(m, "true", "false")
	case "bytes", "decimal":
		return `"` + base64.StdEncoding.EncodeToString(m.bytes()) + `"`
	case "array":
		m.elements(p, func(spelt int64) {
			if spelt > 0 {
				members = append(members, fmt.Sprint(spelt))
			} else {
				members = append(members, m.json(p.inner[0]))
			}
		})
		return "[" + strings.Join(members, ",") + "]"
	case "map":
		for _, key := range m.mapKeys() {
			members = append(members, `"`+key+`":`+m.json(p.element(key)))
		}
		return "{" + strings.Join(members, ",") + "}"
	case "record":
		return m.object(p.inner)
	}
	return fmt.Sprint(m.whole(p))
}

func (m maker) object(parts []part) string {
	var members []string
	for _, p := range parts {
		names := []string{p.name}
		if m.oddly() {
			capital := strings.ToUpper(p.name)
			names = pick(m, nil, nil, []string{capital}, []string{p.name, p.name}, []string{capital, p.name},
				[]string{fmt.Sprintf(`\u%04x%s`, p.name[0], p.name[1:])})
		}
		for _, name := range names {
			members = append(members, `"`+name+pick(m, `":`, `":`, `":`, `":`, `" : `)+m.json(p))
		}
		if m.oddly() {
			name := pick(m, "new", "label", "origin", "_cdc", "_kafka", "geo.lat", "", "meta", "gone", "ident")
			members = append(members, `"`+name+`":`+pick(m, "null", "null", "1", `"n"`, "{}"))
		}
	}
	if m.odd > 0 && m.IntN(4) == 0 {
		m.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	}
	return "{" + strings.Join(members, ",") + "}"
}

func joined(parts []part, spell func(i int, p part) string) string {
	var texts []string
	for i, p := range parts {
		texts = append(texts, spell(i, p))
	}
	return strings.Join(texts, ",")
}

func (p part) connectSchema() string {
	inner := map[string]string{
		"long": `"int64"`, "int": `"int32"`, "never": `"int64"`,
		"time":    `"int64","name":"org.apache.kafka.connect.data.Timestamp"`,
		"decimal": `"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`,
	}[p.kind]
	switch {
	case p.kind == "record":
		inner = `"struct","fields":[` + joined(p.inner, func(_ int, p part) string { return p.connectSchema() }) + "]"
	case p.kind == "array":
		inner = `"array","items":` + p.inner[0].connectSchema()
	case p.kind == "map":
		inner = `"map","keys":{"type":"string"},"values":` + p.inner[0].connectSchema()
	case inner == "":
		inner = strconv.Quote(p.kind)
	}
	return `{"type":` + inner + `,"optional":true,"field":"` + p.name + `"}`
}

func withConnectSchema(parts []part, payload []byte) []byte {
	return fmt.Appendf(nil, `{"schema":%s,"payload":%s}`, nest("", "record", parts...).connectSchema(), payload)
}

// avroSchema takes a name that no other record has.
func (p part) avroSchema(name string) string {
	optional := func(i int, p part) string { return `["null",` + p.avroSchema(fmt.Sprint(name, "_", i)) + "]" }
	switch p.kind {
	case "never":
		return `"long"`
	case "time":
		return `{"type":"long","logicalType":"timestamp-millis"}`
	case "decimal":
		return `{"type":"bytes","logicalType":"decimal","precision":12,"scale":2}`
	case "array":
		return `{"type":"array","items":` + optional(0, p.inner[0]) + "}"
	case "map":
		return `{"type":"map","values":` + optional(0, p.inner[0]) + "}"
	case "record":
		return `{"type":"record","name":"` + name + `","fields":[` + joined(p.inner, func(i int, p part) string {
			return `{"name":"` + p.name + `","type":` + optional(i, p) + "}"
		}) + "]}"
	}
	return strconv.Quote(p.kind)
}

func (m maker) avroFields(parts []part) (out []byte) {
	for _, p := range parts {
		if m.isNull(p) {
			out = append(out, 0)
		} else {
			out = append(append(out, 2), m.avro(p)...)
		}
	}
	return out
}

func (m maker) avro(p part) (out []byte) {
	switch p.kind {
	case "string":
		if m.oddly() && m.IntN(4) == 0 {
			return sized("\xff")
		}
		return sized(m.text(p))
	case "bytes", "decimal":
		return sized(string(m.bytes()))
	case "double":
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(float64(m.IntN(10))+0.5))
	case "boolean":
		return []byte{byte(m.IntN(2))}
	case "record":
		return m.avroFields(p.inner)
	case "array":
		m.elements(p, func(spelt int64) {
			if spelt > 0 {
				out = append(out, longs(1, 1, spelt)...)
			} else {
				out = slices.Concat(out, longs(1), m.avroFields(p.inner))
			}
		})
		return append(out, 0)
	case "map":
		for _, key := range m.mapKeys() {
			out = slices.Concat(out, longs(1), sized(key), m.avroFields([]part{p.element(key)}))
		}
		return append(out, 0)
	}
	return longs(m.whole(p))
}

// protobufMessage declares a field's type in the message that has the field.
func protobufMessage(name string, parts []part) string {
	text := "message " + name + " {"
	for i, p := range parts {
		element := p
		if p.kind == "array" || p.kind == "map" {
			element = p.inner[0]
		}
		typ := map[string]string{
			"long": "int64", "int": "int32", "never": "optional int64", "time": "google.protobuf.Timestamp",
			"decimal": "bytes", "boolean": "bool", "record": "M" + p.name,
			"string": "string", "double": "double", "bytes": "bytes",
		}[element.kind]
		if element.kind == "record" {
			text += protobufMessage(typ, element.inner)
		}
		typ = map[string]string{"array": "repeated "}[p.kind] + typ
		if p.kind == "map" {
			typ = "map<string, " + typ + ">"
		}
		text += fmt.Sprintf("%s %s = %d;", typ, p.name, protobufNumber(i, p))
	}
	return text + "}"
}

// protobufNumber tells apart the fields that take each other's place in the versions of a row.
func protobufNumber(i int, p part) protowire.Number {
	if p.name == "extra" || p.name == "geo" && p.kind == "map" {
		i += 20
	}
	return protowire.Number(i + 1)
}

func (m maker) protobufFields(parts []part) (out []byte) {
	for i, p := range parts {
		if !m.isNull(p) {
			out = append(out, m.protobuf(protobufNumber(i, p), p)...)
		}
		if m.oddly() && m.IntN(4) == 0 {
			out = append(out, m.protobuf(pick(m, protobufNumber(i, p), 99), p)...)
		}
	}
	return out
}

func (m maker) protobuf(number protowire.Number, p part) (out []byte) {
	switch p.kind {
	case "string":
		return textField(number, m.text(p))
	case "bytes", "decimal":
		return bytesField(number, m.bytes())
	case "double":
		tag := protowire.AppendTag(nil, number, protowire.Fixed64Type)
		return protowire.AppendFixed64(tag, math.Float64bits(float64(m.IntN(10))+0.5))
	case "time":
		return bytesField(number, varintField(1, uint64(m.whole(p)/1000)))
	case "record":
		return bytesField(number, m.protobufFields(p.inner))
	case "array":
		m.elements(p, func(spelt int64) {
			if spelt > 0 {
				out = append(out, varintField(number, uint64(spelt))...)
			} else {
				out = append(out, m.protobuf(number, p.inner[0])...)
			}
		})
		return out
	case "map":
		for _, key := range m.mapKeys() {
			out = append(out, bytesField(number, textField(1, key), m.protobuf(2, p.element(key)))...)
		}
		return out
	}
	return varintField(number, uint64(m.whole(p)))
}

// schemaParts returns the fields of the schema with an id: the three rows, their envelopes, a key and a heartbeat.
func schemaParts(id int) []part {
	switch {
	case id < 3:
		return rowParts(id)
	case id < keySchema:
		return envelopeParts(rowParts(id - 3))
	case id == keySchema:
		return []part{leaf("id", "long"), leaf("secret", "string", "hidden")}
	}
	return []part{leaf("ts_ms", "long")}
}

const envelopeSchema, keySchema, heartbeatSchema = 3, 6, 7

func (m maker) encode(format string, id int) []byte {
	parts, frame := schemaParts(id), []byte{0, 0, 0, 0, byte(id)}
	switch format {
	case spec.FormatAvro:
		return append(frame, m.avroFields(parts)...)
	case spec.FormatProtobuf:
		return slices.Concat(frame, []byte{0}, m.protobufFields(parts))
	case spec.FormatConnectJSON:
		return withConnectSchema(parts, []byte(m.object(parts)))
	}
	return []byte(m.object(parts))
}

// partsRegistry is a registry, in one format, of the schemas of [schemaParts].
type partsRegistry string

func (partsRegistry) Lacks(id framed.ID) bool { return id.IsGUID || id.Number > heartbeatSchema }

func (format partsRegistry) Fetch(_ context.Context, id framed.ID) (*framed.Schema, error) {
	parts := schemaParts(int(id.Number))
	text := nest("", "record", parts...).avroSchema("R")
	if format == spec.FormatProtobuf {
		text = `syntax = "proto3"; import "google/protobuf/timestamp.proto";` + protobufMessage("R", parts)
	}
	return &framed.Schema{Format: string(format), Source: typed.Source{Text: text}}, nil
}
