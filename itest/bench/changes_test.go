//go:build bench && linux

package bench

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/icefence/icefence/itest/internal/rig"
)

// This file has the events of Kafka Connect: clicks with their schema, and changes to a PostgreSQL table of clicks as
// Debezium sends them.

var (
	connectClicks = &events{
		name: "connect-json", columns: clickColumns, json: clickJSON, settings: "format: connect-json",
		value: func(seq int64) []byte {
			// The converter writes a timestamp as a number.
			text, at := string(clickJSON(seq)), rig.Clicks.Event(seq).Time
			text = strings.Replace(text, at.Format(`"2006-01-02T15:04:05.000Z07:00"`), fmt.Sprint(at.UnixMilli()), 1)
			return withSchema(clickSchema, []byte(text))
		},
	}
	jsonChanges = changes(events{
		name: "debezium", settings: "key-format: json",
		key:   func(seq int64) []byte { return keyField.appendJSON(nil, []any{seq}) },
		value: func(seq int64) []byte { return envelopeField.appendJSON(nil, change(seq)) },
	})
	connectChanges = changes(events{
		name: "debezium-connect-json", settings: "format: connect-json\nkey-format: connect-json",
		key:   func(seq int64) []byte { return withSchema(keySchema, jsonChanges.key(seq)) },
		value: func(seq int64) []byte { return withSchema(envelopeSchema, jsonChanges.value(seq)) },
	})
	avroChanges = changes(events{
		name: "debezium-avro", settings: "key-format: avro", format: "avro",
		schema:    sr.Schema{Schema: envelopeField.avroSchema(map[string]bool{})},
		keySchema: sr.Schema{Schema: keyField.avroSchema(map[string]bool{})},
		key:       func(seq int64) []byte { return keyField.appendAvro([]byte{0, 0, 0, 0, keySchemaID}, []any{seq}) },
		value:     func(seq int64) []byte { return envelopeField.appendAvro(frame(), change(seq)) },
	})

	clickSchema               = connectField{kind: "struct", fields: clickFields}.connectSchema()
	keySchema, envelopeSchema = keyField.connectSchema(), envelopeField.connectSchema()
)

func changes(e events) *events {
	e.columns, e.json, e.settings = changeColumns, changeRow, e.settings+"\nunwrap: debezium"
	return &e
}

func withSchema(schema string, payload []byte) []byte {
	return slices.Concat([]byte(`{"schema":`), []byte(schema), []byte(`,"payload":`), payload, []byte("}"))
}

// connectField is a field in Kafka Connect's model. The value of a struct is a []any, and that of an array a []string.
type connectField struct {
	name, kind string
	optional   bool
	// logical is the name of a struct or of a logical type.
	logical string
	fields  []connectField
}

func required(name, kind string) connectField { return connectField{name: name, kind: kind} }

func optional(name, kind string) connectField {
	return connectField{name: name, kind: kind, optional: true}
}

var (
	clickFields = []connectField{
		required("seq", "int64"), required("event_id", "string"),
		{name: "ts", kind: "int64", logical: "org.apache.kafka.connect.data.Timestamp"},
		required("user_id", "int64"), required("session_id", "string"), required("event_type", "string"),
		required("url", "string"), optional("referrer", "string"), required("country", "string"),
		required("user_agent", "string"), required("price", "double"), required("quantity", "int64"),
		required("is_mobile", "boolean"), {name: "geo", kind: "struct", fields: geoFields}, required("tags", "array"),
	}
	geoFields = []connectField{required("lat", "double"), required("lon", "double"), required("city", "string")}

	// PostgreSQL has no structs, and Debezium sends a timestamptz as text.
	rowFields = slices.Concat(clickFields[:2],
		[]connectField{{name: "ts", kind: "string", logical: "io.debezium.time.ZonedTimestamp"}},
		clickFields[3:13], geoFields, clickFields[14:])

	keyField      = connectField{kind: "struct", logical: "shop.public.clicks.Key", fields: clickFields[:1]}
	envelopeField = connectField{kind: "struct", logical: "shop.public.clicks.Envelope", fields: []connectField{
		{name: "before", kind: "struct", optional: true, logical: "shop.public.clicks.Value", fields: rowFields},
		{name: "after", kind: "struct", optional: true, logical: "shop.public.clicks.Value", fields: rowFields},
		{name: "source", kind: "struct", logical: "io.debezium.connector.postgresql.Source", fields: []connectField{
			required("version", "string"), required("connector", "string"), required("name", "string"),
			required("ts_ms", "int64"), optional("snapshot", "string"), required("db", "string"),
			optional("sequence", "string"), optional("ts_us", "int64"), optional("ts_ns", "int64"),
			required("schema", "string"), required("table", "string"), optional("txId", "int64"),
			optional("lsn", "int64"), optional("xmin", "int64"),
		}},
		{name: "transaction", kind: "struct", optional: true, logical: "event.block", fields: []connectField{
			required("id", "string"), required("total_order", "int64"), required("data_collection_order", "int64"),
		}},
		required("op", "string"), optional("ts_ms", "int64"), optional("ts_us", "int64"), optional("ts_ns", "int64"),
	}}
)

var changeColumns = slices.Concat(clickColumns[:13], clickColumns[13].fields, clickColumns[14:], []column{
	{name: "_cdc", kind: object, fields: []column{
		{name: "op", kind: text}, {name: "ts", kind: timestamp}, {name: "offset", kind: long},
		{name: "source", kind: text}, {name: "target", kind: text},
		{name: "key", kind: object, fields: []column{{name: "seq", kind: long}}},
		{name: "position", kind: object, fields: []column{
			{name: "ts_ms", kind: long}, {name: "snapshot", kind: text}, {name: "sequence", kind: text},
			{name: "ts_us", kind: long}, {name: "ts_ns", kind: long}, {name: "txId", kind: long},
			{name: "lsn", kind: long}, {name: "xmin", kind: long},
		}},
	}},
})

// logEntry is where a change is in the database's log. A transaction has four changes.
type logEntry struct {
	op, sequence     string
	committed, taken time.Time
	transaction, lsn int64
}

func logEntryOf(seq int64) logEntry {
	const firstLSN, rowBytes = 24_000_000, 640
	random, first := randomFor(seq), seq/4*4
	entry := logEntry{op: "c", transaction: 700 + seq/4, lsn: firstLSN + seq*rowBytes + 8*random.Int64N(16)}
	if random.IntN(5) < 2 {
		entry.op = "u"
	}
	entry.sequence = fmt.Sprintf(`["%d","%d"]`, firstLSN+first*rowBytes, entry.lsn)
	entry.committed = rig.Clicks.Event(first).Time.Add(time.Duration(randomFor(first).IntN(1000)) * time.Microsecond)
	entry.taken = entry.committed.Add(200*time.Millisecond + time.Duration(random.IntN(1e8)))
	return entry
}

func rowValues(seq int64) []any {
	e := rig.Clicks.Event(seq)
	var referrer any
	if e.Referrer != "" {
		referrer = e.Referrer
	}
	return []any{
		seq, e.EventID(), e.Time.Format("2006-01-02T15:04:05.000000Z07:00"), e.UserID, e.Session(), e.Type, e.URL,
		referrer, e.Country, e.UserAgent, e.Price, e.Quantity, e.IsMobile, e.Lat, e.Lon, e.City, e.Tags,
	}
}

// change has no old row, as under PostgreSQL's default replica identity.
func change(seq int64) []any {
	entry := logEntryOf(seq)
	at, taken := entry.committed, entry.taken
	source := []any{
		"3.7.1.Final", "postgresql", "shop", at.UnixMilli(), "false", "shop", entry.sequence, at.UnixMicro(),
		at.UnixNano(), "public", "clicks", entry.transaction, entry.lsn, nil,
	}
	return []any{nil, rowValues(seq), source, nil, entry.op, taken.UnixMilli(), taken.UnixMicro(), taken.UnixNano()}
}

func changeRow(seq int64) []byte {
	entry, row := logEntryOf(seq), connectField{kind: "struct", fields: rowFields}.appendJSON(nil, rowValues(seq))
	at := entry.committed
	return fmt.Appendf(row[:len(row)-1], `,"_cdc":{"op":%q,"ts":%q,"offset":%d,"source":"public.clicks",`+
		`"target":"public.clicks","key":{"seq":%d},"position":{"ts_ms":%d,"snapshot":"false","sequence":%q,`+
		`"ts_us":%d,"ts_ns":%d,"txId":%d,"lsn":%d,"xmin":null}}}`,
		map[string]string{"c": "I", "u": "U"}[entry.op], entry.taken.Format("2006-01-02T15:04:05.000Z07:00"),
		seq/topicPartitions, seq, at.UnixMilli(), entry.sequence, at.UnixMicro(), at.UnixNano(), entry.transaction,
		entry.lsn)
}

func (f connectField) connectSchema() string {
	text := fmt.Sprintf(`{"type":%q`, f.kind)
	switch f.kind {
	case "array":
		text += `,"items":{"type":"string","optional":true}`
	case "struct":
		var fields []string
		for _, field := range f.fields {
			fields = append(fields, field.connectSchema())
		}
		text += `,"fields":[` + strings.Join(fields, ",") + "]"
	}
	text += fmt.Sprintf(`,"optional":%t`, f.optional)
	if f.logical != "" {
		text += fmt.Sprintf(`,"name":%q`, f.logical)
	}
	if f.name != "" {
		text += fmt.Sprintf(`,"field":%q`, f.name)
	}
	return text + "}"
}

// avroSchema adds the records that it defines to defined.
func (f connectField) avroSchema(defined map[string]bool) string {
	text := strconv.Quote(strings.Replace(f.kind, "int64", "long", 1))
	switch {
	case f.kind == "array":
		text = `{"type":"array","items":["null","string"]}`
	case defined[f.logical]:
		text = strconv.Quote(f.logical)
	case f.kind == "struct":
		defined[f.logical] = true
		var fields []string
		for _, field := range f.fields {
			fields = append(fields, fmt.Sprintf(`{"name":%q,"type":%s}`, field.name, field.avroSchema(defined)))
		}
		text = fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, f.logical, strings.Join(fields, ","))
	case f.logical != "":
		text = fmt.Sprintf(`{"type":%s,"connect.name":%q}`, text, f.logical)
	}
	if f.optional {
		return `["null",` + text + "]"
	}
	return text
}

func (f connectField) appendJSON(out []byte, value any) []byte {
	switch value := value.(type) {
	case []any:
		for i, field := range f.fields {
			out = strconv.AppendQuote(append(out, "{,"[min(i, 1)]), field.name)
			out = field.appendJSON(append(out, ':'), value[i])
		}
		return append(out, '}')
	case []string:
		if value == nil {
			return append(out, "[]"...)
		}
	}
	text, _ := json.Marshal(value) //nolint:errchkjson // These values always encode.
	return append(out, text...)
}

func (f connectField) appendAvro(out []byte, value any) []byte {
	if f.optional && value == nil {
		return append(out, 0)
	}
	if f.optional {
		out = binary.AppendVarint(out, 1)
	}
	switch value := value.(type) {
	case int64:
		out = binary.AppendVarint(out, value)
	case float64:
		out = binary.LittleEndian.AppendUint64(out, math.Float64bits(value))
	case bool:
		out = append(out, 0)
		if value {
			out[len(out)-1] = 1
		}
	case string:
		out = append(binary.AppendVarint(out, int64(len(value))), value...)
	case []string:
		if len(value) > 0 {
			out = binary.AppendVarint(out, int64(len(value)))
		}
		for _, element := range value {
			out = optional("", "string").appendAvro(out, element)
		}
		out = append(out, 0)
	case []any:
		for i, field := range f.fields {
			out = field.appendAvro(out, value[i])
		}
	}
	return out
}
