package main

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/admin/letters"
	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/status"
)

func TestManyRescuedValuesAreRedAndShowNoContents(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings += "interval: 200ms\n"
	g.produce(0, append(numbered(0, 9), `{"n":"`+private+`"}`)...)
	process := g.serve("run")
	shown := process.await("healthz", 503, "rescued: topic in: 10% of", `mostly of column "n" in db.t`) +
		process.await("metrics", 200, `icefence_rescued_values_total{column="n",group="g",table="db.t"} 1`) +
		process.await("page/state.json", 200, `"rescued":[{"table":"db.t","column":"n","recent":1,"total":1}]`) +
		g.cli(0, "status") + process.log.String()
	g.wantText(shown, "RECENTLY RESCUED", `"first":"partition 0 offset 9"`,
		`"consider":"icefence retype --table db.t --column n --to string"`)
	if strings.Contains(shown, private) {
		t.Fatalf("a record is shown:\n%s", shown)
	}
	g.produce(0, numbered(9, 19)...)
	process.await("healthz", 200)
}

func TestValuesThatAWideningWillMoveAreNotRedUntilItIsRefused(t *testing.T) {
	g := newTestGroup(t, 1)
	g.settings += "interval: 200ms\ncolumns: {widen-limit: 1B}\n"
	g.produce(0, `{"unit price":20,"ms":1}`)
	g.cli(0, "run", "--once")
	g.produce(0, `{"ms":"n/a"}`)
	g.wantText(g.cli(0, "run", "--once"), `Rescued 1 value: 1 of column "ms" in db.t.`)

	g.produce(0, `{"unit price":19.99}`)
	process := g.serve("run")
	const command = `icefence retype --table db.t --column 'unit price' --to double`
	process.await("page/state.json", 200, `"column":"unit price","recent":1`, `"healthy":true`, command)
	g.wantText(g.cli(0, "status"), `Column "unit price" of db.t did not widen to double: it would rewrite more`,
		"\n  "+command+" --config ")
	g.produce(0, `{"unit price":0.5}`)
	process.await("healthz", 503, "rescued: topic in: 50% of", `"unit price"`)
}

func TestStatusShowsHowFarEachJobHasCome(t *testing.T) {
	var out bytes.Buffer
	retype := &status.Job{
		Kind: "retype", Changes: []control.TypeChange{{Column: "a\x1b[2J", To: "double"}},
		JobProgress: control.JobProgress{BytesDone: 1 << 20, BytesLeft: 3 << 20, Problem: "no worker"},
	}
	redrive := &status.Job{Kind: "redrive", JobProgress: control.JobProgress{BytesLeft: 10, Redriven: 1200}}
	(&app{stdout: render.NewPrinter(&out)}).printJobs(status.Group{Tables: []status.Table{
		{Name: "db.t", Job: retype}, {Name: "db.idle"}, {Name: "db.t_dead_letters", Job: redrive},
	}})
	want := `TABLE JOB PROGRESS BEING RETRIED db.t retype a\x1b[2J to double 1.0 MiB of 4.0 MiB no worker ` +
		`db.t_dead_letters redrive 0 B of 10 B, 1,200 dead letters redriven -`
	if got := strings.Join(strings.Fields(out.String()), " "); got != want {
		t.Errorf("printed:\n%s", &out)
	}
}

func TestTheListingShowsEveryCauseAndItsCure(t *testing.T) {
	g := newTestGroup(t, 1)
	const base = "topic: in\ntable: db.t\npartition-by: day\n"
	const hints = "types: {ms: long, unit price: 'decimal(4,2)', day: long}"
	g.settings = base + "columns: {rescue: false, " + hints + "}\n"
	g.produce(0, `{"n":1,"ms":1,"unit price":1,"day":1}`)
	g.cli(0, "run", "--once")
	g.produce(0, `{"ms":"n/a"}`, `{"n":"one"}`, `{"ms":"none"}`, `{"day":"today"}`, `{"unit price":0.125}`,
		`{"a":1`, `{"b":22`, `{"c":x}`, "\x00\x00\x00\x00\x07{}", `{"ms":0.5}`, `{"ms":1e30}`)
	g.cli(0, "run", "--once")

	type cause struct {
		Reason, Column, Retype string
		Count, Offset          int64
	}
	list := func() (causes []cause) {
		var listed struct {
			Groups []letters.Group `json:"dead_letters"`
		}
		g.must(json.Unmarshal([]byte(g.cli(0, "dead-letters", "--json")), &listed))
		for _, group := range listed.Groups {
			for _, one := range group.Causes {
				command, _, _ := strings.Cut(one.Retype, " --config")
				command = strings.TrimPrefix(command, "icefence retype --table db.t ")
				causes = append(causes, cause{group.Reason, one.Column, command, one.Count, one.Example.Offset})
			}
		}
		return causes
	}
	want := []cause{
		{"malformed", "", "", 2, 7}, {"malformed", "", "", 1, 8}, {"malformed", "", "", 1, 9},
		{"wrong_type", "ms", "--column ms --to string", 2, 3}, {"wrong_type", "n", "--column n --to string", 1, 2},
		{"wrong_type", "day", "", 1, 4},
		{"out_of_range", "unit price", "--column 'unit price' --to 'decimal(38,18)'", 1, 5},
		{"out_of_range", "ms", "--column ms --to double", 1, 10},
		{"out_of_range", "ms", "--column ms --to 'decimal(38,0)'", 1, 11},
	}
	if diff := cmp.Diff(want, list()); diff != "" {
		t.Error(diff)
	}
	g.wantText(g.cli(0, "dead-letters"), "wrong_type: 4 dead letters", "  column   ms: 2 dead letters\n  example  ",
		`{"n":"one"}`, "  cause    2 dead letters like this one", "  retype   icefence retype --table db.t --column ms",
		"  redrive  icefence dead-letters redrive --config ")

	// A redrive alone is the cure for a guessed column that now rescues.
	g.settings, want[4].Retype = base+"columns: {"+hints+"}\n", ""
	if diff := cmp.Diff(want, list()); diff != "" {
		t.Error(diff)
	}
}
