package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/icefence/icefence/internal/auth"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/record/spec"
)

const (
	needAll = NeedKafka | NeedCatalog | NeedPipelines | NeedRaft
	// base is three lines that lack only a pipeline.
	base     = "brokers: k:9092\ngroup: g\ndir: /lake\n"
	complete = base + "topic: t\ntable: n.t\n"
)

var defaultUpkeep = spec.Upkeep{
	Enabled: "auto", Compact: true, SnapshotAge: 5 * 24 * time.Hour, SnapshotCount: 1500, GracePeriod: 6 * time.Hour,
	OrphanAge: 3 * 24 * time.Hour, WidenBytes: 10 << 30,
}

type flags = map[string]string

var compareSecrets = cmp.Comparer(func(a, b auth.Secret) bool {
	x, _ := a.Reveal()
	y, _ := b.Reveal()
	return x == y
})

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// load reads text as f.yaml in a fresh working directory.
func load(t *testing.T, text string, sources Sources) (*Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	sources.File = write(t, "f.yaml", text)
	cfg, _, err := Load(sources)
	return cfg, err
}

func mustLoad(t *testing.T, text string, sources Sources) *Config {
	t.Helper()
	cfg, err := load(t, text, sources)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func same(t *testing.T, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got, compareSecrets); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func TestThreeSpellingsAndDefaults(t *testing.T) {
	want := &Config{
		Brokers: []string{"k:9092"}, Dir: "/lake",
		Interval: time.Minute, Round: Round{1 << 30, 30 * time.Second},
		Kafka: kafka.Settings{SessionTimeout: 10 * time.Second, GroupProtocol: "classic"}, Log: Log{"info"},
		Deployment: spec.Deployment{
			Group: "g", ControlTopic: "icefence-g-control", Memory: 512 << 20,
			Pipelines: []spec.Pipeline{{
				Name: "default", Topics: []string{"t"}, Table: "n.t", Format: "json",
				KeyFormat: "raw", Tombstones: "skip",
				Columns: spec.Columns{Evolve: true}, Branch: "main", Upkeep: defaultUpkeep, Create: true,
				DeadLetters: spec.DeadLetters{To: spec.DeadLettersTable,
					Unrouted: "icefence.g_dead_letters", UnhealthyAbove: 0.05},
				StaleAfter: 10 * time.Minute, Limits: spec.Limits{RecordSize: 16 << 20, Depth: 100, Columns: 1000,
					Tables: 100, Backlog: 10 << 30},
			}},
			Selection: spec.Selection{Topics: []string{"t"}, Tables: []string{"n.t"}},
		},
	}
	same(t, want, mustLoad(t, complete, Sources{Needs: needAll}))
	same(t, want, mustLoad(t, "", Sources{
		Needs: needAll, Flags: flags{"brokers": "k:9092", "group": "g", "dir": "/lake", "topic": "t", "table": "n.t"},
	}))
	same(t, want, mustLoad(t, "# nothing\n", Sources{Needs: needAll, Environ: strings.Fields(
		"ICEFENCE_BROKERS=k:9092 ICEFENCE_GROUP=g ICEFENCE_DIR=/lake ICEFENCE_TOPIC=t ICEFENCE_TABLE=n.t " +
			"ICEFENCE_MEMORY=")}))
}

const everyKey = `
brokers: [a:1, "${MORE}"]
group: 007
control-topic: control
interval: 1d2h
round: {size: 1.5GiB, timeout: 250ms}
memory: 2Gi
kafka: {session-timeout: 45s}
log: {level: WARN}
catalog:
  location: s3://lake
  omit-properties: [a, b]
  type: rest
  url: https://overridden
  properties: {header.Realm: "$${é} ${TOKEN}"}
warehouse: lake
raft:
  listen: ${POD}.c:7000
  peers: C-0.c:7000, c-1.c:7000
  dir: /raft
  auth: {type: token, token: "${TOKEN}"}
partition-by: day(ts)
properties: {kept: 1, replaced: 1, cleared: 1}
limits: {record-size: 1MB, depth: 5, columns: 6, backlog: 7KiB}
pipelines:
  z: &z
    topic: [t, u]
    table: a.b.z
    format: json
    start: 2026-01-31T10:00:00+01:00
    create: false
    partition-by: [hours(ts), bucket(16,user.id)]
    properties: {replaced: 2, cleared: null}
    dead-letters: stop
    limits: {depth: 9}
  a:
    <<: *z
    table: a.a
    partition-by: null
    properties:
    limits: ~
    dead-letters: {to: drop}
`

var everyKeySources = Sources{
	Needs:   needAll,
	Flags:   flags{"catalog": "https://flag", "limits-depth": "7", "limits-columns": "8"},
	Environ: []string{"MORE=b:2,[::1]:3", "TOKEN=${0123456789=abcdef}", "POD=c-1", "ICEFENCE_CATALOG=https://variable"},
}

func TestEveryKeyAndTheNearestWins(t *testing.T) {
	start := spec.Start{Time: time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)}
	same(t, &Config{
		Brokers: []string{"a:1", "b:2", "[::1]:3"}, Interval: 26 * time.Hour,
		Round: Round{3 << 29, 250 * time.Millisecond},
		Kafka: kafka.Settings{SessionTimeout: 45 * time.Second, GroupProtocol: "classic"}, Log: Log{"warn"},
		Catalog: dest.CatalogSettings{
			Type: "rest", URL: "https://flag",
			Properties: map[string]string{"header.Realm": "${é} ${0123456789=abcdef}"},
			Location:   "s3://lake", OmitProperties: []string{"a", "b"},
		}, Warehouse: "lake",
		Raft: Raft{"c-1.c:7000", []string{"c-0.c:7000", "c-1.c:7000"}, "/raft",
			auth.Credentials{Type: "token", Token: auth.FixedSecret("${0123456789=abcdef}")}},
		Deployment: spec.Deployment{
			Group: "007", ControlTopic: "control", Memory: 2 << 30,
			Pipelines: []spec.Pipeline{{
				Name: "a", Topics: []string{"t", "u"}, Table: "a.a", Format: "json", Start: start,
				KeyFormat: "raw", Tombstones: "skip", Columns: spec.Columns{Evolve: true},
				Branch: "main", Upkeep: defaultUpkeep,
				DeadLetters: spec.DeadLetters{To: "drop", Unrouted: "icefence.007_dead_letters", UnhealthyAbove: 0.05},
				StaleAfter:  10 * time.Minute,
				Limits: spec.Limits{RecordSize: 16 << 20, Depth: 100, Columns: 1000,
					Tables: 100, Backlog: 10 << 30},
			}, {
				Name: "z", Topics: []string{"t", "u"}, Table: "a.b.z", Format: "json", Start: start,
				KeyFormat: "raw", Tombstones: "skip", Columns: spec.Columns{Evolve: true},
				Branch: "main", Upkeep: defaultUpkeep,
				PartitionBy: []spec.PartitionField{{Transform: "hour", Column: "ts"},
					{Transform: "bucket[16]", Column: "user.id"}},
				Properties:  map[string]string{"kept": "1", "replaced": "2"},
				DeadLetters: spec.DeadLetters{To: "stop", Unrouted: "icefence.007_dead_letters", UnhealthyAbove: 0.05},
				StaleAfter:  10 * time.Minute,
				Limits:      spec.Limits{RecordSize: 1e6, Depth: 9, Columns: 8, Tables: 100, Backlog: 7 << 10},
			}},
			Selection: spec.Selection{Topics: []string{"t", "u"}, Tables: []string{"a.a", "a.b.z"}},
		},
	}, mustLoad(t, everyKey, everyKeySources))
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	want := mustLoad(t, everyKey, everyKeySources)
	crlf := strings.ReplaceAll(everyKey, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for _, text := range []string{
		crlf, utf16, "\ufeff" + everyKey[1:], strings.TrimSpace(everyKey), "---" + everyKey + "---\n# end\n",
		strings.ReplaceAll(everyKey, "\n", " \n\n"),
	} {
		same(t, want, mustLoad(t, text, everyKeySources))
	}
}

func TestPathsStartAtTheFileAndSecretsRotate(t *testing.T) {
	dir := t.TempDir()
	token := write(t, filepath.Join(dir, "token"), "first-0123456789\r\n")
	file := write(t, filepath.Join(dir, "f.yaml"),
		"dir: lake\nraft: {listen: 'a:1', peers: 'a:1', auth: {token: '${file:token}'}}")
	cfg, _, err := Load(Sources{File: file, Flags: flags{"raft-dir": "raft"}, Needs: NeedRaft})
	if err != nil {
		t.Fatal(err)
	}
	working, _ := filepath.Abs("raft")
	first, _ := cfg.Raft.Auth.Token.Reveal()
	write(t, token, "second-0123456789")
	second, _ := cfg.Raft.Auth.Token.Reveal()
	same(t, []string{filepath.Join(dir, "lake"), working, "first-0123456789", "second-0123456789"},
		[]string{cfg.Dir, cfg.Raft.Dir, first, second})
	if printed := fmt.Sprintf("%v %+v %#v", cfg, cfg, cfg); strings.Contains(printed, "0123456789") {
		t.Errorf("printing shows the token: %s", printed)
	}
}

func TestCommandsAskOnlyForWhatTheyNeed(t *testing.T) {
	mustLoad(t, "", Sources{Needs: NeedCatalog, Flags: flags{"dir": "d"}})
	mustLoad(t, "", Sources{Needs: NeedKafka, Flags: flags{"brokers": "b:1", "group": "g"}})
	worker := mustLoad(t, complete+"raft:\n  listen: ${POD}:1", Sources{Needs: needAll &^ NeedRaft})
	same(t, Raft{}, worker.Raft)
}

func TestCommandDefaultsGiveWay(t *testing.T) {
	dev := Sources{
		Needs:    NeedCatalog | NeedPipelines,
		Defaults: map[string]string{"interval": "1s", "topic": "x", "table": "x.x", "dir": "/${d}"},
	}
	cfg := mustLoad(t, "", dev)
	same(t, []any{time.Second, "/${d}", []string{"x"}}, []any{cfg.Interval, cfg.Dir, cfg.Topics()})
	cfg = mustLoad(t, "interval: 5s\ncatalog: http://c\npipelines: {p: {topic: t, table: n.t}}", dev)
	same(t, []any{5 * time.Second, "", []string{"t"}}, []any{cfg.Interval, cfg.Dir, cfg.Topics()})
}

func TestSelection(t *testing.T) {
	const several = "pipelines: {a: {topic: [t, u], table: n.a}, b: {topic: u, table: n.b}}"
	for _, test := range []struct {
		file  string
		flags flags
		want  string
	}{
		{"", nil, "{[] []}"},
		{"", flags{"table": "n.x"}, "{[] [n.x]}"},
		{"", flags{"topic": "u,t"}, "{[t u] []}"},
		{complete, flags{"table": "n.other"}, "{[t] [n.other]}"},
		{complete, flags{"table": "n.t_dead_letters"}, "{[t] [n.t_dead_letters]}"},
		{several, nil, "{[t u] [n.a n.b]}"},
		{several, flags{"topic": "t"}, "{[t] [n.a]}"},
		{several, flags{"table": "n.b_dead_letters"}, "{[u] [n.b_dead_letters]}"},
		{several, flags{"topic": "v"}, `--topic: no pipeline reads "v"; choose from: t, u`},
		{several, flags{"topic": "t", "table": "n.b"}, `--table: no selected pipeline writes "n.b"; did you mean n.a?`},
	} {
		cfg, err := load(t, test.file, Sources{Flags: test.flags})
		if err != nil {
			same(t, test.want, err.Error())
		} else {
			same(t, test.want, fmt.Sprintf("{%v %v}", cfg.Selection.Topics, cfg.Selection.Tables))
		}
	}
}

// Each of these has one fault, which must give one problem.
func TestProblems(t *testing.T) {
	const raft = complete + "raft:\n  dir: r\n"
	const pipelines = base + "pipelines:\n  a: {topic: t, table: n.a}\n"
	for _, test := range []struct{ file, want string }{
		{complete + "intervall: 1s", `f.yaml:6: unknown key "intervall"; did you mean interval?`},
		{complete + "partition_by: x", `did you mean partition-by?`},
		{complete + "round:\n  sise: 1GiB", `f.yaml:7: unknown key "round.sise"; did you mean size?`},
		{complete + "round.size: 1GiB", `write it as round: {size: ...}`},
		{complete + "raft-dir: r", `write it as raft: {dir: ...}`},
		{complete + "depth: 3", `did you mean limits: {depth: ...}?`},
		{complete + "log: {colour: on}", `choose from: level`},
		{complete + "log: debug", `f.yaml:6: log is a section; under it, set level`},
		{complete + "interval: 60", `f.yaml:6: interval: "60" is not a duration`},
		{complete + "interval: 0s", `the least is 10ms`},
		{complete + "interval: ''", `interval: the value is empty`},
		{complete + "interval: [1s]", `interval takes one value`},
		{complete + "memory: 512m", `"512m" is not a size`},
		{complete + "upkeep: {metadata-size: 1KB}", `"1KB" is too small; the least is 64KiB; or give auto`},
		{complete + "create: yes", `choose from: true, false`},
		{complete + "dead-letters: stopp", `dead-letters: "stopp" is not a valid value; did you mean stop?`},
		{complete + "start: 2026-01-31T09:00:00", `a time with its zone`},
		{complete + "properties: a=b", `must be a mapping`},
		{
			complete + "properties:\n  a: ${ZONES}",
			`f.yaml:7: properties: the variable ZONES is not set; set it, or did you mean ${ZONE}?`,
		},
		{complete + "interval: ${file:none}", `cannot read "none": no such file`},
		{complete + "interval: ${ZONE:-1s}", `write $${ for a literal`},
		{complete + "group: h", `f.yaml:6: "group" is already set on line 2`},
		{complete + "---\ngroup: h", `f.yaml:6: a second YAML document`},
		{complete + "log:\n\tlevel: info", `indent with spaces`},
		{
			complete + "interval:\u200b1s",
			`f.yaml:6: invalid YAML: could not find expected ':'; replace the Unicode space U+200B`,
		},
		{
			complete + "log: {level:\u00a0info}",
			`f.yaml:6: unknown key "log.level:..."; replace the Unicode space U+00A0`,
		},
		{"```yaml\n" + complete + "```", `remove the Markdown fence`},
		{complete + "partition-by: [${ZONE}]", `put quotes around`},
		{complete + "log: &a {<<: *a}", `aliases loop`},
		{complete + "# caf\xe9", `f.yaml:6: this line has a control character or is not UTF-8`},
		{"topics=clicks\ntasks.max=2", `f.yaml:1: the file must be YAML`},
		{
			complete + "catalog: http://c",
			`f.yaml:3: dir: the embedded catalog cannot be combined with catalog (f.yaml:6)`,
		},
		{complete + "warehouse: w", `cannot be combined with warehouse`},
		{strings.Replace(complete, "dir: /lake", "", 1), `no catalog is set`},
		{
			strings.Replace(complete, "dir: /lake", "warehouse: w", 1),
			`catalog.url is not set; give --catalog URL, ICEFENCE_CATALOG or`,
		},
		{strings.Replace(complete, "/lake", "s3://b", 1), `give the path of a local folder`},
		{strings.Replace(complete, "k:9092", "[]", 1), `f.yaml:1: brokers: the value is empty`},
		{strings.Replace(complete, "k:9092", "PLAINTEXT://k:9092", 1), `without a scheme`},
		{
			strings.Replace(complete, "group: g", "group: a b", 1),
			`f.yaml:2: group: the control topic is named after the group`,
		},
		{base + "topic: icefence-g-control\ntable: n.t", `f.yaml:4: topic: "icefence-g-control" is the control topic`},
		{base + "topic: a b\ntable: n.t", `not a Kafka topic name`},
		{base + "topic: [a, a]\ntable: n.t", `listed twice`},
		{base + "topic: t\ntable: t", `has no namespace`},
		{base + "topic: t\ntable: n./t", `is not a table name`},
		{base + "topic: t", `table is not set`},
		{pipelines + "topic: t", `f.yaml:6: topic: cannot be set for all pipelines`},
		{pipelines + "  b: {topic: u}", `f.yaml:6: pipeline b has no table`},
		{pipelines + "  b: {topic: u, table: n.b, interval: 1s}", `move it to the top level`},
		{pipelines + "  b: {topic: u, table: n.b}\nformat: arvo", `f.yaml:7: format: "arvo"`},
		{pipelines + "  b: {topic: t, table: n.a}", `write each record twice`},
		{
			pipelines + "  b: {topic: t, table: n.b, start: latest}",
			`f.yaml:6: start: pipelines a and b share one read of "t"`,
		},
		{pipelines + "  b: {topic: u, table: n.a, partition-by: x}", `the same partition-by`},
		{pipelines + "  b: {topic: u, table: n.a, properties: {x: y}}", `the same properties`},
		{
			pipelines + "  b: {topic: u, table: n.a_dead_letters}",
			`f.yaml:6: table: "n.a_dead_letters" is the dead-letter table of n.a`,
		},
		{
			raft + "  listen: localhost:1\n  peers: localhost:2",
			`f.yaml:8: raft.listen: "localhost:1" must be one of raft.peers`,
		},
		{raft + "  peers: localhost:2", `raft.listen is not set`},
		{raft + "  listen: localhost:1\n  peers: localhost:1,b:1", `same secret in ICEFENCE_RAFT_AUTH_TOKEN`},
		{raft + "  listen: 0.0.0.0:1\n  peers: 0.0.0.0:1\n  auth: {token: 0123456789abcdef}", `cannot be dialled`},
		{raft + "  listen: a:1\n  peers: a:1\n  auth: {token: short}", `shorter than 16`},
		{raft + "  listen: localhost:1\n  peers: localhost:1\n  auth: {type: token}", `raft.auth.token is not set`},
	} {
		_, err := load(t, test.file, Sources{Needs: needAll, Environ: []string{"ZONE=z"}})
		if found, ok := errors.AsType[*Error](err); !ok || len(found.Problems) != 1 ||
			!strings.Contains(err.Error(), test.want) {
			t.Errorf("%q\n got: %v\nwant: %s", test.file, err, test.want)
		}
	}
}

func TestProblemsShowNoSecret(t *testing.T) {
	for _, file := range []string{
		"raft: {auth: hunter2}", "raft: {auth: {token:hunter2}}", "raft: {auth: {tokn: hunter2}}",
		"raft: {auth: {token: [hunter2]}}",
		"raft: {auth: {token: *hunter2 }}", "raft: {auth: {token: !hunter2 x}}", "raft: {auth: {token: 'a${hunter2'}}",
		"raft: {listen: 'a:1', peers: 'a:1', dir: d, auth: {token: hunter2}}",
		"catalog: https://me:hunter2@c", "catalog: postgres://me:hunter2@c", "catalog: c/api?token=hunter2",
		"catalog: {properties: token=hunter2}", "catalog: {properties: {token: [hunter2]}}", "brokers: me:hunter2@k:1",
	} {
		if _, err := load(t, file, Sources{Needs: NeedRaft}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", file, err)
		}
	}
}

func TestProblemsAreBounded(t *testing.T) {
	var file strings.Builder
	for i := range 500 {
		fmt.Fprintf(&file, "%q: 1\n", fmt.Sprint("\x1b", i, strings.Repeat("x", 900)))
	}
	_, err := load(t, file.String(), Sources{})
	if text := err.Error(); len(text) > 10_000 || !strings.HasSuffix(text, "and 480 more") ||
		strings.Contains(text, "\x1b") {
		t.Errorf("%d bytes: %.500q", len(text), text)
	}

	bomb := "properties:\n  a0: &a0 {x: y}\n"
	for i := 1; i < 15; i++ {
		bomb += fmt.Sprintf("  a%d: &a%d {<<: [%s]}\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	if _, err := load(t, bomb+"log: *a14", Sources{}); err == nil || !strings.Contains(err.Error(), "expand too far") {
		t.Errorf("got %v", err)
	}
}

func TestStrayVariablesWarn(t *testing.T) {
	environ := strings.Fields(`ICEFENCE_MINE=g ICEFENCE_BROKER=b ICEFENCE_CATALOG_URL=u ICEFENCE_PORT=x
		ICEFENCE_PORT_80_TCP_ADDR=x ICEFENCE_WORKER_SERVICE_HOST=x ICEFENCE_SERVICE_PORT_HTTP=x`)
	_, warnings, err := Load(Sources{Flags: flags{"group": "${ICEFENCE_MINE}"}, Environ: environ})
	same(t, nil, err)
	same(t, []string{
		`the variable "ICEFENCE_BROKER" is not a setting and is ignored; did you mean ICEFENCE_BROKERS?`,
		`the variable "ICEFENCE_CATALOG_URL" is not a setting and is ignored; did you mean ICEFENCE_CATALOG?`,
	}, warnings)
}

func TestKeysHaveDistinctSpellings(t *testing.T) {
	seen := map[string]bool{"config": true, "json": true, pipelinesKey: true}
	for _, k := range keys {
		if seen[k.dashed()] || serviceVariable.MatchString(k.Variable()) || strings.HasSuffix("."+k.Name, ".host") {
			t.Errorf("%s collides with another key or with Kubernetes' variables", k.Name)
		}
		seen[k.dashed()] = true
	}
}
