package formats

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	avrolib "github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/spec"
)

func shapeClicks(rule *spec.Pipeline) {
	rule.When = `value.event_type != "bot" && value.quantity > 0`
	rule.Columns.Exclude, rule.Columns.Rename = []string{"geo.lat"}, map[string]string{"url": "page"}
	rule.Columns.Copy = map[string]string{"value.geo.city": "city"}
}

var clickParts = []part{
	leaf("seq", "long"), leaf("event_id", "string"), leaf("ts", "time"), leaf("user_id", "long"),
	leaf("session_id", "string"), leaf("event_type", "string"), leaf("url", "string"), leaf("referrer", "string"),
	leaf("country", "string"), leaf("user_agent", "string"), leaf("price", "double"), leaf("quantity", "long"),
	leaf("is_mobile", "boolean"),
	nest("geo", "record", leaf("lat", "double"), leaf("lon", "double"), leaf("city", "string")),
	nest("tags", "array", leaf("", "string")),
}

var sourceParts = []part{
	leaf("version", "string"), leaf("connector", "string"), leaf("name", "string"), leaf("ts_ms", "long"),
	leaf("snapshot", "string"), leaf("db", "string"), leaf("sequence", "string"), leaf("ts_us", "long"),
	leaf("ts_ns", "long"), leaf("schema", "string"), leaf("table", "string"), leaf("txId", "long"), leaf("lsn", "long"),
	leaf("xmin", "long"),
}

type changeSource struct {
	Version   string  `json:"version" avro:"version"`
	Connector string  `json:"connector" avro:"connector"`
	Name      string  `json:"name" avro:"name"`
	Millis    int64   `json:"ts_ms" avro:"ts_ms"`
	Snapshot  *string `json:"snapshot" avro:"snapshot"`
	DB        string  `json:"db" avro:"db"`
	Sequence  *string `json:"sequence" avro:"sequence"`
	Micros    *int64  `json:"ts_us" avro:"ts_us"`
	Nanos     *int64  `json:"ts_ns" avro:"ts_ns"`
	Schema    string  `json:"schema" avro:"schema"`
	Table     string  `json:"table" avro:"table"`
	TxID      *int64  `json:"txId" avro:"txId"`
	LSN       *int64  `json:"lsn" avro:"lsn"`
	Xmin      *int64  `json:"xmin" avro:"xmin"`
}

type clickChange struct {
	Before *click       `json:"before" avro:"before"`
	After  *click       `json:"after" avro:"after"`
	Source changeSource `json:"source" avro:"source"`
	Op     string       `json:"op" avro:"op"`
	Millis *int64       `json:"ts_ms" avro:"ts_ms"`
	Micros *int64       `json:"ts_us" avro:"ts_us"`
	Nanos  *int64       `json:"ts_ns" avro:"ts_ns"`
}

type clickKey struct {
	Seq int64 `json:"seq" avro:"seq"`
}

// clickChanges returns as many of Debezium's changes as there are values, of which one in fifty is a delete.
func clickChanges(t testing.TB, name string, plain [][]byte) (keys, values [][]byte, format decode.Format) {
	encodeKey := func(key clickKey) []byte { return must(json.Marshal(key)) }
	encode := func(change clickChange) []byte { return must(json.Marshal(change)) }
	format = open(t, spec.Pipeline{KeyFormat: spec.FormatJSON})
	switch bareKey, bare := encodeKey, encode; name {
	case spec.FormatConnectJSON:
		parts := []part{
			nest("before", "record", clickParts...), nest("after", "record", clickParts...),
			nest("source", "record", sourceParts...), leaf("op", "string"), leaf("ts_ms", "long"),
			leaf("ts_us", "long"), leaf("ts_ns", "long"),
		}
		format = open(t, spec.Pipeline{Format: name, KeyFormat: name})
		encodeKey = func(key clickKey) []byte { return withConnectSchema(clickParts[:1], bareKey(key)) }
		encode = func(change clickChange) []byte { return withConnectSchema(parts, bare(change)) }
	case spec.FormatAvro:
		ofKeys, ofValues := must(avrolib.SchemaFor[clickKey]()), must(avrolib.SchemaFor[clickChange]())
		registry, decoders := withRegistry(t, name)
		keyFrame := register(t, registry, "t-key", sr.Schema{Schema: ofKeys.String()})
		frame := register(t, registry, "t-value", sr.Schema{Schema: ofValues.String()})
		format = decoders
		encodeKey = func(key clickKey) []byte { return must(ofKeys.AppendEncode(keyFrame, key)) }
		encode = func(change clickChange) []byte { return must(ofValues.AppendEncode(frame, change)) }
	}
	for i, event := range clicks(len(plain)) {
		at, lsn := event.Time, 24_000_000+event.Seq*640
		change := clickChange{
			After: &event, Op: []string{"c", "u"}[i%2], Millis: new(at.UnixMilli()), Micros: new(at.UnixMicro()),
			Nanos: new(at.UnixNano()),
			Source: changeSource{
				Version: "3.3.1.Final", Connector: "postgresql", Name: "shop", Millis: at.UnixMilli(),
				Snapshot: new("false"), DB: "shop", Sequence: new(fmt.Sprintf(`["%d","%d"]`, lsn-640, lsn)),
				Micros: new(at.UnixMicro()), Nanos: new(at.UnixNano()), Schema: "public", Table: "clicks",
				TxID: new(700 + event.Seq/4), LSN: &lsn,
			},
		}
		if i%50 == 49 {
			change.Op, change.Before, change.After = "d", change.After, nil
		}
		keys, values = append(keys, encodeKey(clickKey{event.Seq})), append(values, encode(change))
	}
	return keys, values, format
}

func TestShapedRecordsMakeNoTreeAndAllocateNothing(t *testing.T) {
	const count = 100
	for _, c := range slices.DeleteFunc(slices.Clone(loads), func(c load) bool { return !c.shaped && !c.changes }) {
		trees := 0
		c.trees = &trees
		l := c.open(t, count)
		l.load()
		trees = 0
		if allocations := testing.AllocsPerRun(3, l.load); allocations > count/20 || trees > 0 ||
			l.rows.Rows() != count {
			t.Errorf("%s: %d trees and %v allocations for %d rows", c.name, trees, allocations, l.rows.Rows())
		}
	}
}
