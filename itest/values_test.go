//go:build itest

package itest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/itest/internal/pyiceberg"
)

// valueCase is some records, and what PyIceberg must then find in their table.
type valueCase struct {
	// settings are the pipeline's, and existing is the table if PyIceberg makes it first.
	settings string
	existing [][2]string
	// An empty record is a tombstone. Each has the key {"id":2}, and the last has headers.
	records []string

	columns string
	rows    []string
	reasons []string
	// where must leave one file to read, with the first row.
	where string
}

func connectRecord(fields, payload string) string {
	return `{"schema":{"type":"struct","fields":[` + fields + `]},"payload":` + payload + `}`
}

func nested(open string, levels int, inner, shut string) string {
	return strings.Repeat(open, levels) + inner + strings.Repeat(shut, levels)
}

// valueCases are ways in which other sinks have corrupted records or crashed on them. python/produce.py has
// those that need a serializer.
var valueCases = map[string]valueCase{
	"epoch_keeps_its_microseconds": {
		settings: "columns: {units: {us: us, ms: ms}}", records: []string{`{"us":1731508712229224,"ms":1731508712229}`},
		columns: "us timestamptz, ms timestamptz",
		rows:    []string{"2024-11-13 14:38:32.229224+00:00|2024-11-13 14:38:32.229000+00:00"},
	},
	"timestamp_spellings": {
		records: []string{
			`{"ts":"2026-03-31T03:17:37.260514+00:00"}`, `{"ts":"2026-03-31 03:17:37.260514+00"}`,
			`{"ts":"2026-03-31T04:17:37.260514+0100"}`,
			`{"ts":"2026-03-31T03:17:37.260514789Z"}`, `{"ts":"2026-03-31 03:17:37.260514"}`,
		},
		columns: "ts timestamptz", rows: slices.Repeat([]string{"2026-03-31 03:17:37.260514+00:00"}, 5),
	},
	"nanoseconds": {
		settings: `properties: {format-version: "3"}, columns: {types: {ts: timestamp_ns}}`,
		records:  []string{`{"ts":"2024-11-13T14:38:32.229224999"}`},
		columns:  "ts timestamp_ns", rows: []string{"2024-11-13 14:38:32.229224999"},
	},
	"no_decimal_from_a_sample": {
		records: []string{`{"a":0.001,"b":1E+2}`, `{"a":1.001,"b":1}`},
		columns: "a double, b double", rows: []string{"0.001|100.0", "1.001|1.0"},
	},
	"large_numbers": {
		existing: [][2]string{{"d", "decimal(20, 0)"}, {"l", "long"}},
		records:  []string{`{"d":12345678901234567891,"l":9007199254740993}`, `{"l":12345678901234567891}`},
		columns:  "d decimal(20, 0), l long",
		rows:     []string{"12345678901234567891|9007199254740993"}, reasons: []string{"out_of_range"},
	},
	"null_is_not_text": {
		settings: "partition-by: attribute",
		records:  []string{`{"attribute":null}`, `{"attribute":"null"}`, `{"attribute":{"a": null}}`},
		columns:  "attribute string", rows: []string{"None", "null", `{"a":null}`}, where: "attribute IS NULL",
	},
	"empty_values": {
		records: []string{`{"n":1,"a":null,"b":[],"c":{},"d":[null],"e":[{}]}`}, columns: "n long", rows: []string{"1"},
	},
	"one_field_for_a_list_of_structs": {
		records: []string{`{"l":[{"a":1}]}`, `{"l":[{"b":1},{"b":2}]}`}, columns: "l list<{a long, b long}>",
		rows: []string{"[{'a': 1, 'b': None}]", "[{'a': None, 'b': 1}, {'a': None, 'b': 2}]"},
	},
	"source_column_dropped": {
		settings: "format: connect-json",
		records: []string{
			connectRecord(`{"field":"id","type":"int32"},{"field":"l","type":"array","items":{"type":"int32"}}`,
				`{"id":1,"l":[1]}`),
			connectRecord(`{"field":"key","type":"int32"}`, `{"key":2}`),
		},
		columns: "id int, l list<int>, key int", rows: []string{"1|[1]|None", "None|None|2"},
	},
	"type_conflicts": {
		existing: [][2]string{{"n", "int"}, {"f", "float"}, {"b", "boolean"}},
		records:  []string{`{"n":"42"}`, `{"n":[1]}`, `{"b":2}`, `{"n":""}`, `{"n":3000000000,"f":1e300}`},
		columns:  "n long, f double, b boolean", rows: []string{"42|None|None", "3000000000|1e+300|None"},
		reasons: slices.Repeat([]string{"wrong_type"}, 3),
	},
	"names_match_without_case": {
		existing: [][2]string{{"vbeln", "long"}, {"ii", "long"}},
		records:  []string{`{"VBELN":1,"II":2}`, `{"ii":1,"II":2}`},
		columns:  "vbeln long, ii long, II_2 long", rows: []string{"1|2|None", "None|1|2"},
	},
	"odd_partition_names": {
		settings: `partition-by: ["data#1", redpanda.n]`,
		records:  []string{`{"data#1":"a/../b","redpanda":{"n":1}}`, `{"data#1":"é","redpanda":{"n":2}}`},
		columns:  "data#1 string, redpanda {n long}",
		rows:     []string{"a/../b|{'n': 1}", "é|{'n': 2}"}, where: "redpanda.n = 1",
	},
	"tombstone": {
		settings: "tombstones: keep, key-format: json, columns: {copy: {key.id: id}}", records: []string{`{"a":1}`, ""},
		columns: "a long, id long, _tombstone boolean", rows: []string{"1|2|None", "None|2|True"},
	},
	"changing_keys": {
		settings: `limits: {columns: 7}, columns: {rescue: false, types: {by_user: "map<string,long>"}}`,
		records:  []string{`{"by_user":{"u1":1,"u2":2}}`, `{"other":{"u1":1,"u2":2,"u3":3,"u4":4}}`},
		columns:  "by_user map<string, long>", rows: []string{"[('u1', 1), ('u2', 2)]"},
		reasons: []string{"too_many_columns"},
	},
	"rescued": {
		records: []string{`{"n":1}`, `{"n":2}`, `{"n":{"a": "b"}}`},
		columns: "n long, _rescued map<string, string>",
		rows:    []string{"1|None", "2|None", `None|[('n', '{"a":"b"}')]`},
	},
	"existing_type_wins": {
		settings: "format: connect-json", existing: [][2]string{{"deleted_at", "string"}, {"created", "long"}},
		records: []string{connectRecord(
			`{"field":"deleted_at","type":"int64","name":"org.apache.kafka.connect.data.Timestamp"},`+
				`{"field":"created","type":"int64","name":"io.debezium.time.MicroTimestamp"}`,
			`{"deleted_at":1731508712229,"created":1731508712229224}`)},
		columns: "deleted_at string, created long", rows: []string{"2024-11-13T14:38:32.229Z|1731508712229224"},
	},
	"headers_are_one_list": {
		settings: "columns: {copy: {headers: h}}", records: []string{`{}`, `{}`},
		columns: "h list<{key string, value binary}>",
		rows: []string{
			"[]", `[{'key': 'timestamp-unix-milliseconds', 'value': b'\xff'}, {'key': 'a', 'value': None}]`,
		},
	},
	"deepest_record": {
		records: []string{`{"s":` + nested(`{"a":`, 99, "1", "}") + `,"l":` + nested("[", 99, "1", "]") + `}`},
		columns: "s " + nested("{a ", 47, "string", "}") + ", l " + nested("list<", 47, "string", ">"),
		rows: []string{
			nested("{'a': ", 47, "'"+nested(`{"a":`, 52, "1", "}")+"'", "}") +
				"|" + nested("[", 47, "'"+nested("[", 52, "1", "]")+"'", "]"),
		},
	},
}

func (c valueCase) produce(t *testing.T, client *kgo.Client, topic string) {
	stack.Kafka.CreateTopic(t, topic, 1)
	var records []*kgo.Record
	for _, value := range c.records {
		records = append(records, &kgo.Record{
			Topic: topic, Key: []byte(`{"id":2}`), Value: append([]byte(nil), value...),
		})
	}
	records[len(records)-1].Headers = []kgo.RecordHeader{
		{Key: "timestamp-unix-milliseconds", Value: []byte{0xff}}, {Key: "a"},
	}
	if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

func TestAwkwardValuesReadBackInPyIceberg(t *testing.T) {
	t.Parallel()
	tableOf := func(name string) pyiceberg.Table {
		return pyiceberg.Table{
			Checker: stack.Checker, Catalog: pyiceberg.REST(stack.Catalog.URL), Name: "awkward." + name,
		}
	}
	names, client := slices.Sorted(maps.Keys(valueCases)), stack.Kafka.Client(t)
	settings := fmt.Sprintf("brokers: %s\ngroup: awkward\ncatalog: %s\npipelines:\n",
		stack.Kafka.Addr, stack.Catalog.URL)
	for _, name := range names {
		c := valueCases[name]
		settings += fmt.Sprintf("  %s: {topic: awkward-%[1]s, table: awkward.%[1]s, %s}\n",
			name, cmp.Or(c.settings, "format: json"))
		c.produce(t, client, "awkward-"+name)
		if c.existing != nil {
			if err := tableOf(name).Create(c.existing); err != nil {
				t.Fatal(err)
			}
		}
	}
	processes := stack.NewProcesses(t)
	processes.Run("run", "--once", "--config", saveIn(t, processes.Dir, "icefence.yaml", []byte(settings)))

	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			c := valueCases[name]
			got, err := tableOf(name).Print("")
			if err != nil || got.Columns != c.columns || !slices.Equal(got.Rows, c.rows) {
				t.Errorf("got\n%s\n%q, want\n%s\n%q (error: %v)", got.Columns, got.Rows, c.columns, c.rows, err)
			}
			if c.where != "" {
				got, err := tableOf(name).Print(c.where)
				if err != nil || got.Files != 1 || !slices.Equal(got.Rows, c.rows[:1]) {
					t.Errorf("where %s: got %+v (error: %v)", c.where, got, err)
				}
			}
			if c.reasons != nil {
				var letters struct{ Reason []string }
				_, err := tableOf(name+"_dead_letters").Scan("", &letters, "reason")
				if err != nil || !slices.Equal(letters.Reason, c.reasons) {
					t.Errorf("dead letters %q, want %q (error: %v)", letters.Reason, c.reasons, err)
				}
			}
		})
	}
}
