package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/kafkatest"
	"github.com/icefence/icefence/internal/typename"
)

// wantV demands the type of column v, and its values in the order of n, as another engine reads them. A value in angle
// brackets is in `_rescued`.
func (g *testGroup) wantV(typ string, want ...string) {
	g.Helper()
	loaded := g.loaded()
	_, values := g.readV(loaded)
	var shown struct {
		Tables []struct {
			Rows []struct {
				N       int
				Rescued []struct{ Key, Value string } `json:"_rescued"`
			}
		}
	}
	g.must(json.Unmarshal([]byte(g.cli(0, "show", "--table", "db.t", "--json")), &shown))
	got := make([]string, len(values))
	for _, row := range shown.Tables[0].Rows {
		got[row.N] = strings.TrimPrefix(values[fmt.Sprint(row.N)], "(null)")
		for _, entry := range row.Rescued {
			got[row.N] += "<" + entry.Value + ">"
		}
	}
	column, _ := loaded.Schema().FindTypeByName("v")
	if diff := cmp.Diff(append(want, typ), slices.Concat(got, []string{typename.Format(column)})); diff != "" {
		g.Fatalf("column v (-want +got):\n%s", diff)
	}
}

// loadV runs the group once for each value of v, and demands the exit status of the last run. It returns what that run
// printed.
func (g *testGroup) loadV(status int, values ...string) (printed string) {
	g.Helper()
	for n, value := range values {
		g.produce(0, fmt.Sprintf(`{"n":%d,"v":%s}`, n, value))
		if n < len(values)-1 {
			g.cli(0, "run", "--once")
		}
	}
	return g.cli(status, "run", "--once")
}

func TestAGuessedColumnWidensAndKeepsWhatIsNoNumber(t *testing.T) {
	g := newTestGroup(t, 1)
	g.loadV(0, "20", `"n/a"`, "19.99")
	g.wantV("double", "20", `<"n/a">`, "19.99")
	g.cli(0, "offsets", "replay", "--table", "db.t", "--from", "0:0", "--yes")
	g.cli(0, "run", "--once")
	g.wantV("double", "20", `<"n/a">`, "19.99")
	g.cli(0, "verify")
}

func TestAGuessedColumnDoesNotWidenIfADigitWouldBeLost(t *testing.T) {
	g := newTestGroup(t, 1)
	g.loadV(0, "9007199254740993", "1.5")
	g.wantV("long", "9007199254740993", "<1.5>")
	g.cli(0, "verify")
}

func TestAListOfPairsStaysRescuedWhenItsMapWidens(t *testing.T) {
	g := newTestGroup(t, 1)
	sent := []string{`{"m":{"7":1}}`, `{"m":[[true,7],[3,4]]}`, `{"m":{"8":0.5}}`}
	for _, batch := range [][]string{sent[:1], sent[1:]} {
		g.produce(0, batch...)
		g.cli(0, "run", "--once")
	}
	layout, _ := g.wantEveryValue([][]string{sent})
	g.wantText(layout.Schema.String(), "map<string, double>")
}

func TestARecordWaitsForItsWideningThroughATakeover(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings += "dead-letters: stop\n"
	g.produce(0, `{"n":0,"v":20}`)
	daemons := g.startWorkers(1)
	g.awaitCommitted(map[int32]int64{0: 1})
	daemons[0].stop()
	g.produce(0, `{"n":1,"v":19.99}`)
	daemons[1].awaitLog("a record waits until its column has been widened", 1)
	g.start("coordinator", "--interval", "100ms")
	g.awaitCommitted(map[int32]int64{0: 2})
	g.wantV("double", "20", "19.99")
}

func TestAGuessedColumnWidensToItsHint(t *testing.T) {
	g := newTestGroup(t, 1)
	g.loadV(0, "20")
	g.settings += "columns: {types: {v: 'decimal(30,20)'}}\n"
	g.produce(0, `{"n":1,"v":0.5}`)
	g.cli(0, "run", "--once")
	g.wantV("decimal(30,20)", "20", "0.5")
}

func TestARefusedWideningStopsTheRecordThatWaitsForIt(t *testing.T) {
	t.Parallel()
	for name, batches := range map[string][][]string{
		"after a commit": {{`{"v":9007199254740993}`}, {`{"v":1.5}`}},
		// The later records choose the type, so the first one waits before the coordinator has heard of the table.
		"in a new table": {{`{"v":1.5}`, `{"v":9007199254740993}`, `{"v":9007199254740995}`}},
	} {
		t.Run(name, func(t *testing.T) {
			g := newTestGroup(t, 1)
			g.settings += "dead-letters: stop\n"
			for _, batch := range batches[:len(batches)-1] {
				g.produce(0, batch...)
				g.cli(0, "run", "--once")
			}
			g.produce(0, batches[len(batches)-1]...)
			g.wantText(g.cli(1, "run", "--once"), "offset 1 of in/0 does not fit")
		})
	}
}

func TestAWideningPastTheLimitIsMadeOnRequest(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, settings string, status int) *testGroup {
		g := newTestGroup(t, 1)
		g.settings += settings + "columns: {widen-limit: 1B}\n"
		g.loadV(status, "20", "19.99")
		return g
	}
	t.Run("the printed command", func(t *testing.T) {
		g := start(t, "", 0)
		g.wantV("long", "20", "<19.99>")
		g.start("run")
		var command []string
		kafkatest.Eventually(g, "status prints the command", func() bool {
			_, line, _ := strings.Cut(g.try("status"), "  icefence retype ")
			line, _, _ = strings.Cut(line, " --config")
			command = strings.Fields(line)
			return len(command) > 0
		})
		g.cli(0, slices.Concat([]string{"retype", "--yes"}, command)...)
		g.wantV("double", "20", "19.99")
	})
	t.Run("a higher limit", func(t *testing.T) {
		g := start(t, "dead-letters: stop\n", 1)
		g.settings = strings.Replace(g.settings, "1B", "1MB", 1)
		g.try("run", "--once") // Its worker may see the refusal before its coordinator has taken that back.
		g.cli(0, "run", "--once")
		g.wantV("double", "20", "19.99")
	})
}

// try returns the standard output of a command that may fail.
func (g *testGroup) try(args ...string) string {
	var stdout lockedBuffer
	execute(g.Context(), g.arguments(args), nil, nil, &stdout, &lockedBuffer{})
	return stdout.String()
}

// changeOf returns Debezium's event, in Connect's JSON, that gives row n a value of some type.
func changeOf(n int, typ, value string) *kgo.Record {
	const key = `{"field":"n","type":"int32"}`
	row := `"type":"struct","optional":true,"fields":[` + key + `,{"field":"v","optional":true,` + typ + `}]`
	return &kgo.Record{
		Topic: "in",
		Key:   fmt.Appendf(nil, `{"schema":{"type":"struct","fields":[%s]},"payload":{"n":%d}}`, key, n),
		Value: fmt.Appendf(nil, `{"schema":{"type":"struct","fields":[{"field":"before",%s},{"field":"after",%[1]s},`+
			`{"field":"op","type":"string"},{"field":"source","type":"struct","fields":[`+
			`{"field":"connector","type":"string"},{"field":"db","type":"string"},`+
			`{"field":"table","type":"string"}]}]},`+
			`"payload":{"before":null,"after":{"n":%d,"v":%s},"op":"u",`+
			`"source":{"connector":"postgresql","db":"shop","table":"t"}}}`, row, n, value),
	}
}

func TestAColumnFollowsItsSourcesType(t *testing.T) {
	t.Parallel()
	numeric := func(precision, scale int) string {
		return fmt.Sprintf(`"type":"bytes","name":"org.apache.kafka.connect.data.Decimal",`+
			`"parameters":{"scale":"%d","connect.decimal.precision":"%d"}`, scale, precision)
	}
	const digits = `"MDk="` // It is the unscaled 12345.
	for _, settings := range []string{"unwrap: debezium", "mirror: debezium"} {
		for _, c := range []struct{ before, old, after, next, typ, want string }{
			{`"type":"int32"`, "7", `"type":"string"`, `"007"`, "string", "7 007"},
			{numeric(10, 2), digits, numeric(12, 4), digits, "decimal(12,4)", "123.45 1.2345"},
		} {
			t.Run(settings+" to "+c.typ, func(t *testing.T) {
				g := newTestGroup(t, 1)
				g.settings += "format: connect-json\n" + settings + "\n"
				g.send(changeOf(0, c.before, c.old))
				if strings.HasPrefix(settings, "mirror") {
					g.send(changeOf(1, c.before, c.old))
				}
				g.cli(0, "run", "--once")
				g.send(changeOf(1, c.after, c.next))
				g.cli(0, "run", "--once")
				g.wantV(c.typ, strings.Fields(c.want)...)
				g.cli(0, "verify")
			})
		}
	}
}

func TestAKeyedTablesColumnFollowsItsAvroSchema(t *testing.T) {
	g := newTestGroup(t, 1)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		typ := map[string]string{"1": "int", "2": "string"}[path.Base(r.URL.Path)]
		_, _ = fmt.Fprintf(w, `{"schema":%q}`,
			`{"type":"record","name":"R","fields":[{"name":"n","type":"int"},{"name":"v","type":"`+typ+`"}]}`)
	}))
	t.Cleanup(registry.Close)
	g.settings += "format: avro\nkey: n\nschema-registry: " + registry.URL + "\n"
	// Each record has its schema's id, n and v. Avro doubles a small number.
	for _, batch := range [][]string{{"\x01\x00\x0e", "\x01\x02\x0e"}, {"\x02\x02\x04A7"}} {
		for _, record := range batch {
			g.send(&kgo.Record{Topic: "in", Value: []byte("\x00\x00\x00\x00" + record)})
		}
		g.cli(0, "run", "--once")
	}
	g.wantV("string", "7", "A7")
	g.cli(0, "verify")
}
