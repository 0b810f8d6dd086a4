//go:build itest

package itest

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// declaredType is a type in a writer schema, a value in that format, and the value as Spark prints it.
type declaredType struct{ schema, value, shown string }

func avroLogical(base, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, base, name)
}

func connectNamed(base, name string) string { return fmt.Sprintf(`"type":%q,"name":%q`, base, name) }

const sixteenBytes, theirUUID = "0123456789abcdef", "30313233-3435-3637-3839-616263646566"

// In Avro, the byte 2 is the number 1.
var avroTypes = []declaredType{
	{`"boolean"`, "\x01", "true"},
	{`"int"`, "\x02", "1"},
	{`"long"`, "\x02", "1"},
	{`"float"`, "\x00\x00\x80\x3f", "1.0"},
	{`"double"`, "\x00\x00\x00\x00\x00\x00\xf0\x3f", "1.0"},
	{`"bytes"`, "\x02a", "a"},
	{`{"type":"fixed","name":"f","size":2}`, "ab", "ab"},
	{`{"type":"enum","name":"e","symbols":["A"]}`, "\x00", "A"},
	{`{"type":"record","name":"empty","fields":[]}`, "", "{true}"},
	{`{"type":"fixed","name":"u","size":16,"logicalType":"uuid"}`, sixteenBytes, theirUUID},
	{
		`{"type":"fixed","name":"d","size":12,"logicalType":"duration"}`,
		"\x01\x00\x00\x00\x02\x00\x00\x00\x03\x00\x00\x00", "{1, 2, 3}",
	},
	{`{"type":"bytes","logicalType":"decimal","precision":38,"scale":2}`, "\x02\x01", "0.01"},
	{`{"type":"bytes","logicalType":"decimal","precision":50,"scale":2}`, "\x02\x01", "0.01"},
	{avroLogical("int", "date"), "\x02", "1970-01-02"},
	{avroLogical("int", "time-millis"), "\x02", "00:00:00.001"},
	{avroLogical("long", "time-micros"), "\x02", "00:00:00.000001"},
	{avroLogical("long", "timestamp-micros"), "\x02", "1970-01-01 00:00:00.000001"},
	{avroLogical("long", "timestamp-nanos"), "\x02", "1970-01-01 00:00:00"},
	{avroLogical("long", "local-timestamp-nanos"), "\x02", "1970-01-01 00:00:00"},
	{`["string",` + avroLogical("int", "time-millis") + `]`, "\x02\x02", "{null, 00:00:00.001}"},
	{`{"type":"array","items":` + avroLogical("int", "time-millis") + `}`, "\x02\x02\x00", "[00:00:00.001]"},
	{
		`{"type":"map","values":{"type":"array","items":"u"}}`,
		"\x02\x02k\x02" + sixteenBytes + "\x00\x00", "{k -> [" + theirUUID + "]}",
	},
}

var connectTypes = []declaredType{
	{connectNamed("int32", "org.apache.kafka.connect.data.Time"), "1", "00:00:00.001"},
	{connectNamed("int32", "io.debezium.time.Time"), "1", "00:00:00.001"},
	{connectNamed("int64", "io.debezium.time.MicroTime"), "1", "00:00:00.000001"},
	{connectNamed("int64", "io.debezium.time.NanoTime"), "1", "00:00:00.000000001"},
	{connectNamed("string", "io.debezium.time.IsoTime"), `"01:02:03Z"`, "01:02:03"},
	{connectNamed("int64", "io.debezium.time.NanoTimestamp"), "1000", "1970-01-01 00:00:00.000001"},
	{connectNamed("string", "io.debezium.data.Uuid"), `"` + theirUUID + `"`, theirUUID},
	{
		`"type":"map","keys":{` + connectNamed("int32", "io.debezium.time.Time") + `},"values":{"type":"int8"}`,
		"[[1,2]]", "{00:00:00.001 -> 2}",
	},
	{`"type":"map","keys":{"type":"map","keys":{"type":"bytes"},"values":{"type":"double"}},"values":{"type":"int8"}`,
		`[[[["YQ==",1]],2]]`, "{{a -> 1.0} -> 2}"},
}

// A Protobuf value lacks its tag's field number, and starts with the wire type.
var protobufTypes = []declaredType{
	{"uint64", "\x00\x01", "1"},
	{"google.type.TimeOfDay", "\x02\x02\x08\x01", "01:00:00"},
	{"repeated google.type.TimeOfDay", "\x02\x02\x08\x01", "[01:00:00]"},
	{"google.protobuf.Timestamp", "\x02\x02\x08\x01", "1970-01-01 00:00:01"},
	{"google.protobuf.Duration", "\x02\x02\x08\x01", "{1, 0}"},
}

func sparkReadsEveryTypeThatASchemaGives(t *testing.T) {
	var avroFields, connectFields, payload [][]byte
	var avroValue, protobufFields, protobufValue []byte
	for i, one := range avroTypes {
		avroFields = append(avroFields, fmt.Appendf(nil, `{"name":"c%d","type":%s}`, i, one.schema))
		avroValue = append(avroValue, one.value...)
	}
	for i, one := range connectTypes {
		connectFields = append(connectFields, fmt.Appendf(nil, `{"field":"c%d",%s}`, i, one.schema))
		payload = append(payload, fmt.Appendf(nil, `"c%d":%s`, i, one.value))
	}
	for i, one := range protobufTypes {
		protobufFields = fmt.Appendf(protobufFields, "%s c%d = %d;", one.schema, i, i+1)
		protobufValue = append(append(protobufValue, byte(i+1)<<3|one.value[0]), one.value[1:]...)
	}
	list := func(parts [][]byte) []byte { return bytes.Join(parts, []byte(",")) }
	icefence := stack.NewProcesses(t)
	saveIn(t, icefence.Dir, "r.avsc", fmt.Appendf(nil, `{"type":"record","name":"r","fields":[%s]}`, list(avroFields)))
	saveIn(t, icefence.Dir, "m.proto", fmt.Appendf(nil, `syntax = "proto3"; import "google/type/timeofday.proto";
		import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto"; message M {%s}`,
		protobufFields))
	formats := []struct {
		name, settings string
		types          []declaredType
		value          []byte
	}{
		{"avro", "format: avro, schema: {file: r.avsc}", avroTypes, avroValue},
		{"protobuf", "format: protobuf, schema: {file: m.proto}", protobufTypes, protobufValue},
		{"connect", "format: connect-json", connectTypes,
			fmt.Appendf(nil, `{"schema":{"type":"struct","fields":[%s]},"payload":{%s}}`,
				list(connectFields), list(payload))},
	}
	settings := fmt.Sprintf("brokers: %s\ngroup: declared\ncatalog: %s\ndead-letters: stop\npipelines:\n",
		stack.Kafka.Addr, stack.Catalog.URL)
	for _, format := range formats {
		topic := "declared-" + format.name
		stack.Kafka.CreateTopic(t, topic, 1)
		err := stack.Kafka.Client(t).ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: format.value}).FirstErr()
		if err != nil {
			t.Fatal(err)
		}
		settings += fmt.Sprintf("  %s: {topic: %s, table: declared.%[1]s, %[3]s}\n",
			format.name, topic, format.settings)
	}
	icefence.Run("run", "--once", "--config", saveIn(t, icefence.Dir, "icefence.yaml", []byte(settings)))

	for _, format := range formats {
		for i, one := range format.types {
			sql := fmt.Sprintf("SELECT string(c%d) FROM declared.%s WHERE c%[1]d IS NOT NULL", i, format.name)
			if got := stack.Spark(t).Ask(t, sql).Rows; !slices.Equal(got, []string{one.shown}) {
				t.Errorf("%s: Spark reads %q, want %q", one.schema, got, one.shown)
			}
		}
	}
	got := stack.Spark(t).Ask(t, "SELECT string(count(*)) FROM declared.avro WHERE c9 = '"+theirUUID+"'").Rows
	if !slices.Equal(got, []string{"1"}) {
		t.Errorf("Spark finds %q rows by their uuid", got)
	}
}
