package metrics

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/status"
)

// leader is a process with both roles that has every metric.
func leader(topics, partitions int) status.Process {
	now := time.Now()
	c := &status.Coordinator{
		At: now, Leading: true, Frontier: map[string]control.Offsets{},
		Group: status.Group{Term: &status.Term{Since: now}},
		Counts: status.Counts{ByTable: map[string]status.Totals{"a.b": {}}, DroppedByTopic: map[string]int64{"t": 1},
			RecordErrors: map[string]int64{"malformed": 1}},
	}
	c.UnknownFields, c.Keyed = map[string]int64{"t": 1}, map[string]control.KeyCounts{"a.b": {}}
	c.RescuedByColumn = map[status.Column]int64{{Table: "a.b", Name: "größe \"x\""}: 1}
	for i := range topics {
		name := fmt.Sprint("t", i)
		c.Topics, c.Frontier[name] = append(c.Topics, status.Topic{Name: name, Lag: 2}), control.Offsets{}
		for partition := range partitions {
			c.Frontier[name][int32(partition)] = 1
		}
	}
	return status.Process{Coordinator: c, Worker: &status.Worker{At: now}}
}

type family struct {
	series int
	sum    float64
	labels []string
}

func gather(t *testing.T, p status.Process) map[string]family {
	t.Helper()
	gathered, err := Registry(Source{Group: "g", Status: func() status.Process { return p }}).Gather()
	if err != nil {
		t.Fatal(err)
	}
	families := map[string]family{}
	for _, one := range gathered {
		f := family{series: len(one.GetMetric())}
		for _, metric := range one.GetMetric() {
			f.sum += metric.GetGauge().GetValue()
		}
		for _, label := range one.GetMetric()[0].GetLabel() {
			f.labels = append(f.labels, label.GetName())
		}
		families[one.GetName()] = f
		if one.GetMetric()[0].GetHistogram() != nil {
			f.labels = append(f.labels, "le")
			families[one.GetName()+"_bucket"] = f
		}
	}
	return families
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile("../../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheRulesDashboardAndManualNameOnlyWhatExists(t *testing.T) {
	families := gather(t, leader(1, 1))
	metric, grouping := regexp.MustCompile(`\bicefence_[a-z_]+`),
		regexp.MustCompile(`by \(([a-z, ]+)\) \((?:\w+\()?(icefence_[a-z_]+)`)
	for _, path := range []string{
		"deploy/monitoring/alerts.yml", "deploy/monitoring/dashboard.json",
		"docs/reference/metrics.md",
	} {
		text := read(t, path)
		names := metric.FindAllString(text, -1)
		if len(names) < 5 {
			t.Errorf("%s names only %v", path, names)
		}
		for _, name := range names {
			if families[name].series == 0 {
				t.Errorf("%s names %s, which is no metric", path, name)
			}
		}
		for _, match := range grouping.FindAllStringSubmatch(text, -1) {
			for label := range strings.SplitSeq(match[1], ", ") {
				if label != "instance" && !slices.Contains(families[match[2]].labels, label) {
					t.Errorf("%s groups %s by %s, which it does not have", path, match[2], label)
				}
			}
		}
	}
}

func TestEveryMetricIsInTheManualAndEverySymptomHasAnAlert(t *testing.T) {
	manual := read(t, "docs/reference/metrics.md") + read(t, "docs/guides/monitoring.md")
	alerts := read(t, "deploy/monitoring/alerts.yml")
	for name := range gather(t, leader(1, 1)) {
		if strings.HasPrefix(name, "icefence_") &&
			!strings.Contains(manual, "`"+strings.TrimSuffix(name, "_bucket")+"`") {
			t.Errorf("the manual lacks %s", name)
		}
	}
	for _, kind := range status.SymptomKinds {
		if !strings.Contains(manual, "| `"+kind+"` |") ||
			!regexp.MustCompile(`kind=~?"[^"]*\b`+kind+`\b`).MatchString(alerts) {
			t.Errorf("the manual or the alerts lack the symptom %s", kind)
		}
	}
}

func TestSeriesAreBoundedAndSumsStayTrue(t *testing.T) {
	families := gather(t, leader(3000, 10))
	if lag := families["icefence_lag_offsets"]; lag.series != status.MaxNames+1 || lag.sum != 6000 {
		t.Errorf("lag: %+v", lag)
	}
	offsets, omitted := families["icefence_committed_offset"], families["icefence_omitted_partitions"]
	if offsets.series != 2000 || omitted.sum != 28_000 {
		t.Errorf("offsets: %+v, omitted: %+v", offsets, omitted)
	}
}

func TestOnlyALeaderSpeaksOfLag(t *testing.T) {
	p := leader(1, 1)
	p.Coordinator.Leading = false
	if families := gather(t, p); families["icefence_lag_offsets"].series > 0 ||
		families["icefence_leader"].series != 1 {
		t.Errorf("a replica has %+v", families)
	}
}
