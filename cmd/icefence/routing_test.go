package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func (g *testGroup) createTopic(name string, values ...string) {
	g.Helper()
	_, err := g.admin.CreateTopic(g.Context(), 1, 1, nil, name)
	g.must(err)
	g.produceTo(name, 0, values...)
}

// typed returns the records {"n":from,"type":kind} up to, but not including, n = to.
func typed(kind string, from, to int) (values []string) {
	for _, n := range span(from, to) {
		values = append(values, fmt.Sprintf(`{"n":%d,"type":%q}`, n, kind))
	}
	return values
}

type listedLetters struct {
	Table, Reason, Replay string
	Count                 int
}

func (g *testGroup) letters(args ...string) (groups []listedLetters, summary string) {
	g.Helper()
	var listed struct {
		Groups []listedLetters `json:"dead_letters"`
	}
	g.must(json.Unmarshal([]byte(g.cli(0, append([]string{"dead-letters", "--json"}, args...)...)), &listed))
	for _, group := range listed.Groups {
		summary += fmt.Sprintf("%s/%s=%d ", group.Table, group.Reason, group.Count)
	}
	return listed.Groups, strings.TrimSpace(summary)
}

func (g *testGroup) wantLetters(want string, args ...string) []listedLetters {
	g.Helper()
	groups, summary := g.letters(args...)
	if summary != want {
		g.Fatalf("dead letters: %q, want %q", summary, want)
	}
	return groups
}

func TestARegexFindsTopicsAndStartAppliesOnlyToTheFirst(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings = "topic-regex: 'ev\\.(.+)|.*control'\ntopic-exclude: ev.noise\ntable: db.{1}\nstart: latest\n"
	g.wantText(g.cli(1, "commit", "--wait"), "topic-regex selects none")
	g.createTopic("ev.a-b", numbered(0, 3)...)
	g.createTopic("ev.noise", numbered(0, 3)...)
	sink := g.start("run", "--interval", "200ms")
	sink.awaitLog("first start", 1)
	g.produceTo("ev.a-b", 0, numbered(3, 5)...)
	g.createTopic("ev.later", numbered(0, 4)...)
	g.cli(0, "commit", "--wait")
	g.wantNumbers("db.a_b", span(3, 5))
	g.wantNumbers("db.later", span(0, 4))
	g.wantText(g.cli(0, "verify"), "db.a_b", "db.later")
	if text := g.cli(0, "offsets"); !strings.Contains(text, "ev.later") || strings.Contains(text, "noise") ||
		strings.Contains(text, "control") {
		t.Errorf("offsets:\n%s", text)
	}

	g.createTopic("ev.a_b", numbered(100, 103)...)
	sink.awaitLog("topics ev.a-b and ev.a_b would share table db.a_b", 1)
	g.produceTo("ev.a-b", 0, numbered(5, 6)...)
	g.cli(0, "commit", "--wait", "--topic", "ev.a-b")
	g.wantText(g.cli(1, "commit", "--wait", "--timeout", "4s"), "would share table")
	g.wantNumbers("db.a_b", span(3, 6))
}

func TestRecordsNameTheirTablesUpToTheLimitAndTheListedReplayMendsTheRest(t *testing.T) {
	g := newTestGroup(t, 1)
	const settings = "topic: in\ntable: ev.{value.type}\ndrop-if: value.n == 99\nlimits: {tables: %d}\n" +
		"columns: {types: {n: long}}\n"
	g.settings = fmt.Sprintf(settings, 2)
	g.produce(0, slices.Concat(typed("A", 0, 2), typed("b", 2, 4), typed("a", 99, 100),
		[]string{`{"n":50}`, `{"n":"x","type":"a"}`})...)
	g.wantText(g.cli(0, "run", "--once"), "Dead letters: 2. Dropped: 1.")
	g.produce(0, slices.Concat(typed("c", 4, 7), typed("a", 7, 8))...)
	g.cli(0, "run", "--once")
	g.wantNumbers("ev.a", span(0, 2), span(7, 8))
	g.wantText(g.cli(0, "verify"), "Table ev.a", "Table ev.b")
	g.wantLetters("ev.a/wrong_type=1", "--table", "ev.a")
	groups := g.wantLetters("ev.a/wrong_type=1 /too_many_tables=3 /no_table=1")
	g.wantText(g.cli(0, "dead-letters"), "too_many_tables: 3 dead letters of topic in with no table",
		"limits.tables (2)", `{"n":6,"type":"c"}`)

	// Table c has a ledger above its dead letters by the time that they are replayed.
	g.settings = fmt.Sprintf(settings, 3)
	g.produce(0, typed("c", 8, 9)...)
	g.cli(0, "run", "--once")
	g.cli(0, append(strings.Fields(groups[1].Replay)[1:], "--yes")...)
	g.cli(0, "run", "--once")
	g.wantNumbers("ev.a", span(0, 2), span(7, 8))
	g.wantNumbers("ev.b", span(2, 4))
	g.wantNumbers("ev.c", span(4, 7), span(8, 9))
	g.wantLetters("ev.a/wrong_type=1 /no_table=1")
	g.cli(0, "verify")
	g.wantText(g.cli(0, "audit"), "ev.a:", "ev.c:", "icefence.g_dead_letters:")
	// The rules are now those that the range was read under, and still an unrouted record may belong anywhere.
	g.wantText(g.cli(0, strings.Fields(groups[1].Replay)[1:]...), "ev.a, ev.a_dead_letters, ev.b, ev.c")
	g.wantText(g.cli(1, "verify", "--drop-if", "false"), "table ev.a differs from topic in at 1 offset")
}

func TestReplayWidensWhenItsRangeWasReadUnderOtherRules(t *testing.T) {
	g := newTestGroup(t, 1)
	const settings = "pipelines:\n  low: {topic: in, table: db.low, when: value.n %% 10 < %d}\n  high: {topic: in, " +
		"table: db.high, when: value.n %% 10 >= %[1]d, branch: b}\n"
	for round, threshold := range []int{3, 7} {
		g.settings = fmt.Sprintf(settings, threshold)
		g.produce(0, numbered(10*round, 10*round+10)...)
		g.cli(0, "run", "--once")
	}
	if plan := g.cli(0, "offsets", "replay", "--table", "db.low", "--from", "0:10"); strings.Contains(plan, "db.high") {
		t.Errorf("a range that was read under today's rules was widened:\n%s", plan)
	}
	g.wantText(g.cli(1, "verify"), "table db.low differs from topic in at 4 offsets")
	// No coordinator runs, so the command's own must find db.high's branch.
	g.wantText(g.cli(0, "offsets", "replay", "--table", "db.low", "--from", "earliest", "--yes"),
		"routing has changed", "db.high")
	g.cli(0, "run", "--once")
	g.wantNumbers("db.low", span(0, 7), span(10, 17))
	g.wantNumbers("db.high", span(7, 10), span(17, 20))
	g.cli(0, "verify")
	g.wantText(g.cli(0, "audit", "--table", "db.high"), "on branch b")
	plan := g.cli(0, "offsets", "replay", "--table", "db.low", "--from", "earliest")
	if strings.Contains(plan, "db.high") {
		t.Errorf("the replay did not clear the change of rules:\n%s", plan)
	}
	g.settings = ""
	g.wantText(g.cli(0, "show", "--table", "db.high", "--branch", "main"), "0 rows")
}

func TestAChangeRolledOutOneWorkerAtATime(t *testing.T) {
	g := newTestGroup(t, 2)
	next := 0
	flow := func() {
		for partition := range int32(2) {
			g.produce(partition, numbered(next, next+5)...)
			next += 5
		}
	}
	coordinator := g.start("coordinator", "--interval", "300ms")
	workers := []daemon{g.start("worker"), g.start("worker")}
	flow()
	g.cli(0, "commit", "--wait")

	g.settings = "pipelines:\n  all: {topic: in, table: db.t}\n  even: {topic: in, table: db.even, when: " +
		"value.n % 2 == 0}\n"
	coordinator.stop()
	rolledOut := next
	g.start("coordinator", "--interval", "300ms")
	for i := range workers {
		flow()
		// An old worker has records that it must not land, or the test shows nothing.
		workers[i].awaitLog("route the topic otherwise than the coordinator's", 1)
		workers[i].stop()
		workers[i] = g.start("worker")
	}
	flow()
	g.cli(0, "commit", "--wait")
	g.wantNumbers("db.t", span(0, next))
	evens := slices.DeleteFunc(span(0, next), func(n int) bool { return n%2 == 1 })
	g.wantNumbers("db.even", evens[rolledOut/2:])

	g.cli(0, "offsets", "replay", "--table", "db.even", "--from", "earliest", "--yes")
	g.cli(0, "commit", "--wait")
	g.wantNumbers("db.even", evens)
	g.wantNumbers("db.t", span(0, next))
}

func TestPreviewShowsWhatWouldHappenAndLeavesNoTrace(t *testing.T) {
	g := newTestGroup(t, 2)
	g.dir = filepath.Join(g.dir, "lake")
	g.settings += "partition-by: bucket(2,n)\ndead-letters: stop\n"
	g.produce(0, numbered(0, 20)...)
	g.produce(1, "", "\x1b[2Jbad")
	g.wantText(g.cli(0, "preview", "--records", "6"), "db.t: 4 rows in a new table, partitioned by bucket(2,n)", "19",
		"malformed: 1 dead letter of topic in for table db.t", `\x1b[2Jbad`,
		"6 records would give 4 rows and 1 dead letter; 1 would be dropped")
	g.wantText(g.cli(0, "preview", "--records", "2", "--oldest", "--json"), `"n": 0`, `"dropped": 1`)
	groups, err := g.admin.ListGroups(t.Context())
	g.must(err)
	topics, err := g.admin.ListTopics(t.Context())
	g.must(err)
	if _, err := os.Stat(g.dir); err == nil || len(groups) > 0 || len(topics) > 1 {
		t.Fatalf("preview left groups %v, topics %v or a folder", groups.Groups(), topics.Names())
	}

	g.settings = "topic: in\ntable: db.t\ncolumns: {types: {n: long}}\n"
	g.cli(0, "run", "--once")
	before := g.cli(0, "show", "--json", "--limit", "0")
	input := filepath.Join(t.TempDir(), "in.jsonl")
	g.must(os.WriteFile(input, []byte("{\"n\":1}\r\n{\"n\":\"one\"}\r\n{\"n\":2,\"extra\":[1.5]}"), 0o600))
	g.wantText(g.cli(0, "preview", "--input", input),
		"2 rows in an existing table that would add or widen extra.element", "[1.5]", "wrong_type")
	if after := g.cli(0, "show", "--json", "--limit", "0"); after != before {
		t.Errorf("preview changed the table:\n%s", cmp.Diff(before, after))
	}
	g.wantText(g.cli(1, "preview", "--topic", "nothing"), "topic nothing does not exist")
	g.wantText(g.cli(1, "dead-letters", "--table", "db.typo"), "there is no table db.typo")
}

func TestValidThroughWaitsForEveryTopicThatMayNameTheTable(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings = "topic-regex: in|held\ntable: ev.{value.type}\ndead-letters: stop\n"
	g.createTopic("held", "bad")
	g.produce(0, typed("a", 0, 3)...)
	g.start("run", "--interval", "200ms")
	g.awaitCommitted(map[int32]int64{0: 3})
	if audit := g.cli(0, "audit", "--json"); strings.Contains(audit, "valid_through") {
		t.Fatalf("topic held may still have records for the table, and yet:\n%s", audit)
	}
	g.cli(0, "offsets", "skip", "--topic", "held", "--record", "0:0", "--yes")
	g.produceTo("held", 0, typed("b", 0, 1)...)
	g.cli(0, "commit", "--wait")
	g.produce(0, typed("a", 3, 4)...)
	g.cli(0, "commit", "--wait")
	g.wantText(g.cli(0, "audit", "--json", "--table", "ev.a"), "valid_through")
}

func TestDevFeedsATopicThatOnlyARegexNames(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings = "topic-regex: 'app\\.(.*)'\ntable: '{1}.{value.type}'\n"
	input := filepath.Join(t.TempDir(), "in.jsonl")
	g.must(os.WriteFile(input, []byte(strings.Join(typed("a", 0, 2), "\n")), 0o600))
	g.wantText(g.cli(2, "dev", "--once", "--input", input), "--input-topic must name a topic")
	for range 2 {
		g.cli(0, "dev", "--once", "--input", input, "--input-topic", "app.web")
	}
	g.wantNumbers("web.a", []int{0, 0, 1, 1})
}
