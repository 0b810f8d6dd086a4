package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/kafkatest"
	"github.com/icefence/icefence/internal/status"
)

// served is a daemon with --http.
type served struct {
	daemon
	url string
}

func (g *testGroup) serve(args ...string) served {
	d := g.start(append(args, "--http", "127.0.0.1:0")...)
	d.awaitLog(`"url"`, 1)
	return served{d, regexp.MustCompile(`"url":"(http://127\.0\.0\.1:\d+/)"`).FindStringSubmatch(d.log.String())[1]}
}

func (s served) get(path string) (code int, body string) {
	s.group.Helper()
	response, err := http.Get(s.url + path)
	s.group.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.group.must(err)
	return response.StatusCode, string(text)
}

// await returns the first answer with that code and all the parts.
func (s served) await(path string, code int, parts ...string) (body string) {
	s.group.Helper()
	defer func() {
		if s.group.Failed() {
			s.group.Logf("the last answer:\n%.4000s", body)
		}
	}()
	kafkatest.Eventually(s.group, fmt.Sprintf("/%s answers %d with %q", path, code, parts), func() bool {
		var got int
		got, body = s.get(path)
		return got == code && !slices.ContainsFunc(parts, func(part string) bool {
			return !strings.Contains(body, part)
		})
	})
	return body
}

func (g *testGroup) status() (group status.Group) {
	g.Helper()
	g.must(json.Unmarshal([]byte(g.cli(0, "status", "--json")), &group))
	return group
}

func TestHealthFollowsWhetherRecordsLand(t *testing.T) {
	g := newTestGroup(t, 2)
	g.settings += "interval: 200ms\nstale-after: 2s\n"
	worker := g.serve("worker", "--partition-by", "n")
	worker.await("healthz", 503, "no_leader: no coordinator has been heard")
	worker.await("readyz", 503, "control topic")
	worker.await("livez", 200)

	coordinator := g.serve("coordinator")
	g.produce(0, numbered(0, 5)...)
	g.awaitCommitted(map[int32]int64{0: 5, 1: 0})
	for _, process := range []served{coordinator, worker} {
		process.await("healthz", 200, "ok")
		process.await("readyz", 200)
		process.await("page/state.json", 200, `"name":"db.t"`, `"settings_differ":true`)
	}
	coordinator.await("metrics", 200, `icefence_committed_offset{group="g",partition="0",topic="in"} 5`,
		`icefence_rows_total{group="g",table="db.t"} 5`,
		`icefence_lag_offsets{group="g",topic="in"} 0`, `icefence_healthy{group="g"} 1`,
		`icefence_workers_with_other_settings{group="g"} 1`)
	worker.await("metrics", 200, `icefence_worker_records_read_total{group="g"} 5`)
	g.wantText(g.cli(0, "status", "--exit-code"), "Group g is healthy", "with epoch 1", "db.t",
		"DIFFER", "became the leader", "HISTORY")
	if history := g.status().Tables[0].History; history.Snapshots == 0 || time.Since(history.Since) > time.Hour {
		t.Errorf("the table's history is %+v", history)
	}

	worker.stop()
	g.produce(1, numbered(5, 8)...)
	coordinator.await("healthz", 503, "topic in", "no worker answered for partitions 0, 1")
	coordinator.await("metrics", 200, `icefence_lag_offsets{group="g",topic="in"} 3`, `icefence_healthy{group="g"} 0`)
	coordinator.await("livez", 200)
	coordinator.await("readyz", 200)
	g.wantText(g.cli(1, "status", "--exit-code"), "not healthy")

	coordinator.stop()
	if group := g.status(); group.Term != nil || group.Healthy || group.Lag != 3 ||
		group.Topics[0].WaitingSince.IsZero() || group.Tables[0].Name != "db.t" {
		t.Fatalf("with no coordinator: %+v", group)
	}
	g.serve("run").await("healthz", 200)
	g.awaitCommitted(map[int32]int64{0: 5, 1: 3})
}

const private = "4111-1111-1111-1111"

func TestManyDeadLettersAreRedAndShowNoContents(t *testing.T) {
	for _, to := range []string{"table", "drop"} {
		t.Run(to, func(t *testing.T) {
			g := newTestGroup(t, 1)
			g.settings += "interval: 200ms\ncolumns: {types: {n: long}}\ndead-letters: " + to + "\n"
			g.produce(0, append(numbered(0, 9), `{"n":"`+private+`"}`)...)
			process := g.serve("run")
			shown := process.await("healthz", 503, "dead_letters: topic in: 10% of", "wrong_type") +
				process.await("metrics", 200, `icefence_misfits_total{group="g",reason="wrong_type"} 1`) +
				process.await("page/state.json", 200, `"wrong_type":1`) + g.cli(0, "status")
			if strings.Contains(shown, private) {
				t.Fatalf("a record is shown:\n%s", shown)
			}
			g.produce(0, numbered(9, 19)...)
			process.await("healthz", 200)
		})
	}
}

func TestAStopQuotesItsRecordOnlyInTheWorkersLog(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings += "interval: 200ms\ncolumns: {types: {n: long}}\ndead-letters: stop\n"
	g.produce(0, `{"n":1}`, `{"n":"`+private+`"}`)
	coordinator, worker := g.serve("coordinator"), g.serve("worker")
	worker.awaitLog(private, 1)
	shown := coordinator.await("healthz", 503, "stopped: topic in", "--record 0:1") +
		worker.await("healthz", 503, "stopped: topic in") +
		coordinator.await("page/state.json", 200, "--record 0:1") +
		worker.await("page/state.json", 200, "--record 0:1") +
		g.cli(0, "status") + coordinator.log.String()
	if strings.Contains(shown, private) {
		t.Fatalf("a record is shown:\n%s", shown)
	}
}

func TestRecordsNearTheEndOfTheirRetentionAreRed(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings = "topic: [in, young]\ntable: db.t\ninterval: 200ms\n"
	_, err := g.admin.CreateTopic(t.Context(), 1, 1, nil, "young")
	g.must(err)
	_, err = g.admin.AlterTopicConfigs(t.Context(),
		[]kadm.AlterConfig{{Name: "retention.ms", Value: kadm.StringPtr("36000000")}}, "in", "young")
	g.must(err)
	g.must(kafkatest.Client(t, g.cluster.ListenAddrs()).ProduceSync(t.Context(),
		&kgo.Record{Topic: "in", Value: []byte(`{"n":1}`), Timestamp: time.Now().Add(-9 * time.Hour)},
		&kgo.Record{Topic: "young", Value: []byte(`{"n":2}`), Timestamp: time.Now().Add(-7 * time.Hour)},
	).FirstErr())
	coordinator := g.serve("coordinator")
	verdict := coordinator.await("healthz", 503, "retention: topic in", "retention of 10 hours")
	if strings.Contains(verdict, "young") {
		t.Fatal(verdict)
	}
	g.start("worker")
	coordinator.await("healthz", 200)
}

func TestPauseAndResume(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings = "interval: 200ms\npipelines: {a: {topic: in, table: db.t}, b: {topic: other, table: db.u}}\n"
	_, err := g.admin.CreateTopic(t.Context(), 1, 1, nil, "other")
	g.must(err)
	g.wantText(g.cli(1, "pause"), "start a coordinator")
	g.produce(0, numbered(0, 3)...)
	first := g.start("run")
	g.awaitCommitted(map[int32]int64{0: 3})

	g.wantText(g.cli(0, "pause", "--topic", "in"), "Paused topics: in.")
	g.produce(0, numbered(3, 6)...)
	first.stop()
	second := g.start("run")
	g.produceTo("other", 0, numbered(0, 2)...)
	g.cli(0, "commit", "--wait", "--topic", "other")
	g.wantText(g.cli(1, "commit", "--wait", "--timeout", "3s"), "topic in: it is paused")
	g.wantNumbers("db.t", span(0, 3))
	g.wantNumbers("db.u", span(0, 2))

	g.wantText(g.cli(0, "pause"), "The whole group is paused.")
	g.wantText(g.cli(1, "resume", "--topic", "in"), "resume the group")
	second.stop()
	g.wantText(g.cli(1, "run", "--once"), "it is paused")
	g.wantText(g.cli(0, "resume"), "Nothing is paused.", "No coordinator leads")
	g.cli(0, "run", "--once")
	g.wantNumbers("db.t", span(0, 6))
}

func TestAnyProducerCanPause(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings += "interval: 200ms\n"
	process := g.serve("run")
	g.awaitCommitted(map[int32]int64{0: 0})
	g.wantText(g.cli(1, "pause", "--topic", "inn"), "it reads in")

	g.produceTo("icefence-g-control", 0, `{"type":"pause","topic":"in"}`)
	g.produce(0, numbered(0, 3)...)
	process.await("metrics", 200, `icefence_paused{group="g",topic="in"} 1`,
		`icefence_lag_offsets{group="g",topic="in"} 3`)
	process.await("healthz", 200)
	process.awaitLog("topic in is paused", 2)
	g.awaitCommitted(map[int32]int64{0: 0})

	g.produceTo("icefence-g-control", 0, `{"type":"resume"}`)
	process.awaitLog("to end a pause, send", 1)
	g.produceTo("icefence-g-control", 0, `{"type":"unpause"}`)
	g.awaitCommitted(map[int32]int64{0: 3})
	g.wantNumbers("db.t", span(0, 3))
}

func TestStatusShowsHowFarBackATablesHistoryReaches(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	rows := tableRows(status.Group{At: now, Tables: []status.Table{
		{Name: "db.t", History: status.History{Since: now.Add(-25 * time.Minute)}}, {Name: "db.empty"},
	}}, false)
	if got := fmt.Sprint(rows); got != "[[db.t - - - - - 25m0s] [db.empty - - - - - -]]" {
		t.Errorf("the rows are %s", got)
	}
}
