//go:build itest

package itest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/browser"
	"github.com/icefence/icefence/itest/internal/fault"
	"github.com/icefence/icefence/itest/internal/installed"
	"github.com/icefence/icefence/itest/internal/proc"
	"github.com/icefence/icefence/itest/internal/rig"
	"github.com/icefence/icefence/itest/internal/wait"
)

// site is an icefence process that serves HTTP.
type site struct {
	*proc.Process
	t   *testing.T
	url string
}

func serve(t *testing.T, g *rig.Group, args ...string) site {
	s := site{Process: g.Start(append(args, "--http", "127.0.0.1:0")...), t: t}
	wait.For(t, "its address", func() error {
		s.url = regexp.MustCompile(`http://127\.0\.0\.1:\d+/"`).FindString(s.Stderr.String())
		if s.url == "" {
			return fmt.Errorf("none in %q", s.Stderr.String())
		}
		s.url = strings.TrimSuffix(s.url, `"`)
		return nil
	})
	return s
}

// await returns the first answer with that code and part.
func (s site) await(path string, code int, part string) (body string) {
	s.t.Helper()
	wait.For(s.t, s.Name+" /"+path, func() error {
		response, err := http.Get(s.url + path)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		body = string(text)
		if err == nil && (response.StatusCode != code || !strings.Contains(body, part)) {
			err = fmt.Errorf("want %d and %q, got %d and %.3000s", code, part, response.StatusCode, body)
		}
		return err
	})
	return body
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	dir, err := installed.Part("promtool")
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(filepath.Join(dir, "promtool"), args...)
	cmd.Dir, cmd.Stdin = filepath.Join(installed.Root(), "deploy", "monitoring"), strings.NewReader(input)
	if _, err := proc.Run("promtool", cmd, wait.Timeout); err != nil {
		t.Error(err)
	}
}

func TestPromtoolAcceptsTheAlertsAndTheDashboardsQueries(t *testing.T) {
	t.Parallel()
	promtool(t, "", "test", "rules", "alerts_test.yml")

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile(filepath.Join(installed.Root(), "deploy", "monitoring", "dashboard.json"))
	if err == nil {
		err = json.Unmarshal(text, &dashboard)
	}
	if err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("%d panels, error %v", len(dashboard.Panels), err)
	}
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: query_%d_%d, expr: %q}\n",
				i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	queries := filepath.Join(t.TempDir(), "queries.yml")
	if err := os.WriteFile(queries, []byte(rules), 0o644); err != nil {
		t.Fatal(err)
	}
	promtool(t, "", "check", "rules", "alerts.yml", queries)
}

func TestThePageAndHealthFollowAGroupThroughItsFaults(t *testing.T) {
	t.Parallel()
	const token, private, markup = "sésame-0123456789", "4111-1111-1111-1111", `<img id="injected" src="x">`
	catalog := fault.NewCatalog(t, stack.Catalog.URL)
	g := stack.NewGroup(t, rig.GroupOptions{
		Partitions: 2, CatalogURL: catalog.URL,
		Flags: flags("--interval", "1s", "--stale-after", "3s", "--columns-rescue=false"),
	})
	guarded := filepath.Join(g.Dir, "guarded.yaml")
	err := os.WriteFile(guarded, []byte("http: {auth: {token: "+token+"}}\ncolumns: {exclude: absent}"), 0o644)
	if err != nil {
		t.Fatal(err)
	}
	g.Send(200)
	zombie, worker := serve(t, g, "coordinator"), serve(t, g, "worker", "--config", guarded)
	tab := browser.Open(t)
	g.AwaitFrontier()

	zombie.Signal(syscall.SIGSTOP)
	leader := serve(t, g, "coordinator")
	leader.await("metrics", 200, `icefence_leader{group="`+g.Name+`"} 1`)
	zombie.Signal(syscall.SIGCONT)
	g.Send(300)
	produce(t, stack.Kafka.Client(t), &kgo.Record{Topic: g.Topic, Value: []byte(`{"seq":"` + private + `"}`)})
	produce(t, stack.Kafka.Client(t), &kgo.Record{
		Topic: control.DefaultTopic(g.Name), Value: control.Encode(&control.Fenced{Coordinator: markup}),
	})

	tab.Visit(leader.url)
	tab.AwaitText("#verdict", "Healthy")
	tab.AwaitText("#figures", "Epoch 2")
	tab.AwaitText("#topics", g.Topic)
	tab.AwaitText("#tables", g.Table.Name, g.Table.Name+"_dead_letters")
	tab.Await("the length of a table's history",
		`/^\d/.test(document.querySelector("#tables tbody tr").cells[5].textContent)`)
	tab.AwaitText("#workers", fmt.Sprintf("-%d-", worker.PID()), "differ")
	tab.AwaitText("#record-errors", "wrong_type")
	tab.AwaitText("#history", fmt.Sprintf("-%d-", zombie.PID()), "fenced", "became the leader", markup)
	tab.Await("names to stay text", `!document.getElementById("injected")`)
	text := tab.Text("body")
	if strings.Contains(text, private) || strings.Contains(text, "undefined") || strings.Contains(text, "NaN") {
		t.Errorf("the page shows:\n%s", text)
	}
	promtool(t, leader.await("metrics", 200, "wrong_type"), "check", "metrics")
	promtool(t, worker.await("metrics", 200, "icefence_worker"), "check", "metrics")

	catalog.SetDown(true)
	g.Send(50)
	for _, process := range []site{leader, zombie, worker} {
		process.await("healthz", 503, "failing: topic "+g.Topic)
		process.await("livez", 200, "ok")
	}
	tab.AwaitText("#verdict", "Not healthy", fault.Injected)
	tab.Await("the chart of lag", `/now 50,/.test(document.querySelector("#lag-chart `+
		`svg")?.ariaLabel) && document.querySelector("#lag-chart .line").getBBox().height > 0`)
	tab.Screenshot("failing")
	catalog.SetDown(false)
	tab.AwaitText("#verdict", "Healthy")
	tab.Await("the chart of rows", `document.querySelector("#rows-chart .line")?.getBBox().height > 0`)
	tab.Await("nothing to come from elsewhere",
		`performance.getEntriesByType("resource").every(entry => entry.name.startsWith(location.origin))`)
	tab.Resize(380)
	tab.Await("the page to fit a phone", `document.documentElement.scrollWidth <= innerWidth`)
	tab.Screenshot("narrow")
	tab.Resize(1200)

	tab.Visit(worker.url)
	tab.Enter("#token", "a guess")
	tab.AwaitText("#refusal", "not the token")
	if text := tab.Text("body"); strings.Contains(text, g.Name) {
		t.Errorf("without the token, the page shows:\n%s", text)
	}
	tab.Screenshot("token")
	tab.Enter("#token", token)
	tab.AwaitText("#tables", g.Table.Name)
	g.Stop(worker.Process)
	tab.AwaitText("#verdict", "does not answer")
}

func TestAPauseOutlastsItsCoordinatorAndRetentionDoesNotWaitForIt(t *testing.T) {
	t.Parallel()
	g := stack.NewGroup(t, rig.GroupOptions{Flags: flags("--interval", "500ms")})
	first := g.Start("coordinator")
	g.Start("worker")
	wait.For(t, "a leader", func() error {
		if !strings.Contains(first.Stderr.String(), "became the leader") {
			return fmt.Errorf("it logged %q", first.Stderr.String())
		}
		return nil
	})
	g.Run("pause")
	old := g.Next()
	old.Timestamp = time.Now().Add(-6 * 24 * time.Hour) // A broker keeps records for seven days.
	produce(t, stack.Kafka.Client(t), old)
	g.Expect(old)
	g.Send(9)
	g.Stop(first)

	wait.For(t, "the status without a coordinator", func() error {
		var shown struct {
			Healthy bool
			Leader  any
			Lag     int
			Paused  control.Paused
			Workers []struct{ Partitions int }
		}
		text := g.Run("status", "--json")
		err := json.Unmarshal([]byte(text), &shown)
		if err != nil || shown.Healthy || shown.Leader != nil || shown.Lag != 10 ||
			!shown.Paused.Covers(g.Topic) || len(shown.Workers) != 1 || shown.Workers[0].Partitions != 1 {
			return fmt.Errorf("it printed %s", text)
		}
		return nil
	})

	second := serve(t, g, "coordinator")
	second.await("healthz", 503, "retention: topic "+g.Topic)
	if err := stack.Kafka.Reached(t.Context(), g.Name, g.Topic, map[int32]int64{0: 1}); err == nil {
		t.Fatal("the offset moved during the pause")
	}
	g.Run("resume")
	g.AwaitFrontier()
	second.await("healthz", 200, "ok")
	g.AssertExact()
}
