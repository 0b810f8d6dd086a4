//go:build itest

package itest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The topics include those of heartbeats and transaction markers, so a dead letter of either would stop the run.
// Without schemas a change of unit cannot be seen, so that pipeline leaves out the column which has one.
const debeziumSettings = `
group: debezium
unwrap: debezium
dead-letters: stop
pipelines:
  typed:
    topic: [typed.public.customers, typed.public.orders, typed.public.documents, typed.transaction, beat.typed]
    table: debezium.{topic}
    format: connect-json
    key-format: connect-json
    tombstones: keep
    columns: {types: {seen: long}}
  bare:
    topic: [bare.public.customers, bare.public.orders, bare.public.documents, bare.transaction, beat.bare]
    table: debezium.{topic}
    format: json
    key-format: json
    debezium: {decimals: precise}
    columns:
      exclude: [seen]
      types: {price: "decimal(12,2)", wide: "decimal(38,10)", loose: "decimal(38,10)",
        born: date, opens: time, uid: uuid,
        paid: timestamp, made: timestamp, zoned: timestamptz, photo: binary, attrs: "map<string,string>"}
      units: {opens: us, paid: ms, made: us}
`

// TestDebezium gives each subtest a database of its own, on one server and one worker of Kafka Connect.
func TestDebezium(t *testing.T) {
	t.Parallel()
	servers := startDebezium(t)
	t.Run("change logs equal the database", servers.changeLogsEqualTheDatabase)
	t.Run("the guide to a mirror works", servers.followMirrorGuide)
	t.Run("mirrors equal the database through faults", servers.mirrorsEqualTheDatabase)
}

// changeLogsEqualTheDatabase takes the connector's settings and the queries from the guide.
func (d debezium) changeLogsEqualTheDatabase(t *testing.T) {
	guide := guidePath("debezium.md")
	db := d.newSource(t, "changes")
	db.run("before.sql")
	properties := propertiesIn(guideBlocks(t, "debezium.md"))
	for name, schemas := range map[string]string{"typed": "true", "bare": "false"} {
		db.capture(name, properties, map[string]string{
			"key.converter.schemas.enable": schemas, "value.converter.schemas.enable": schemas,
			"topic.creation.default.partitions": "3", "hstore.handling.mode": "map",
			"topic.heartbeat.prefix": "beat", "provide.transaction.metadata": "true",
		})
	}
	db.catchUp()
	db.run("changes.sql")
	db.catchUp()

	icefence := stack.NewProcesses(t)
	settings := saveIn(t, icefence.Dir, "icefence.yaml", []byte(debeziumSettings))
	icefence.Flags = flags("--config", settings, "--brokers", stack.Kafka.Addr, "--catalog", stack.Catalog.URL)
	icefence.Run("run", "--once")
	db.run("altered.sql")
	db.catchUp()
	icefence.Run("run", "--once")
	icefence.Run("verify", "--topic", "typed.public.customers,bare.public.customers")
	if notes := icefence.Run("preview", "--limit", "0"); !strings.Contains(notes, "REPLICA IDENTITY FULL") ||
		strings.Contains(notes, "replace.null.with.default") {
		t.Errorf("preview should point out the placeholders, and no defaults:\n%s", notes)
	}
	db.run("truth.sql")

	logs := map[string]any{}
	for _, prefix := range []string{"typed", "bare"} {
		for table, large := range map[string]string{
			"customers": "", "orders": "", "documents": "notes photo doc attrs tags scores bigs uids",
		} {
			files, _, err := stack.Table("debezium." + prefix + "_public_" + table).Files()
			db.check(err)
			var rows string
			db.check(db.QueryRow(t.Context(), "SELECT jsonb_agg(fields)::text FROM true_"+table).Scan(&rows))
			logs[prefix+"/"+table] = map[string]any{
				"files": files, "rows": json.RawMessage(rows), "large": strings.Fields(large),
				"skip": map[string][]string{"typed": {}, "bare": {"seen"}}[prefix],
			}
		}
	}
	text, err := json.Marshal(logs)
	db.check(err)
	reportDifferences(t, runPython(t, "readers", "debezium.py", guide, saveIn(t, icefence.Dir, "logs.json", text)))

	// The comparison casts to these types, so a coarser one could hide a loss.
	described, err := stack.Table("debezium.typed_public_customers").Describe()
	db.check(err)
	for column, want := range map[string]string{
		"big": "long", "ratio": "double", "price": "decimal(12, 2)", "wide": "decimal(38, 10)", "loose": "string",
		"born": "date", "opens": "string", "paid": "timestamp",
		"made": "timestamp", "zoned": "timestamptz", "uid": "uuid",
	} {
		if got := described.Columns[column]; got != want {
			t.Errorf("column %s is a %s, want %s", column, got, want)
		}
	}
}

func (s *source) run(name string) {
	s.t.Helper()
	script, err := os.ReadFile(filepath.Join("testdata", "debezium", name))
	s.check(err)
	for transaction := range strings.SplitSeq(string(script), "\n\n") {
		s.exec(transaction)
	}
}
