package status

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/icefence/icefence/control"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func ago(d time.Duration) time.Time { return now.Add(-d) }

func kinds(symptoms []control.Symptom) string {
	var all []string
	for _, symptom := range symptoms {
		all = append(all, symptom.Kind)
	}
	return strings.Join(all, " ")
}

func TestATopicsVerdict(t *testing.T) {
	const second, minute = time.Second, time.Minute
	for name, c := range map[string]struct {
		topic Topic
		want  string
	}{
		"idle":                          {Topic{}, ""},
		"waiting within the limit":      {Topic{WaitingSince: ago(10*minute - second)}, ""},
		"waiting for the limit":         {Topic{WaitingSince: ago(10 * minute)}, Stale},
		"a new fault":                   {Topic{WaitingSince: ago(minute), ObstacleSince: ago(29 * second)}, ""},
		"a lasting fault":               {Topic{WaitingSince: ago(minute), ObstacleSince: ago(30 * second)}, Failing},
		"a fault that holds nothing up": {Topic{ObstacleSince: ago(time.Hour)}, ""},
		"a fault that hides the lag":    {Topic{ObstacleSince: ago(minute), Unseen: true}, Failing},
		"paused": {
			Topic{Paused: true, WaitingSince: ago(9 * minute), ObstacleSince: ago(minute)}, "",
		},
		"paused and forgotten":        {Topic{Paused: true, WaitingSince: ago(10 * minute)}, Paused},
		"paused while records expire": {Topic{Paused: true, Expiring: "soon"}, Retention},
		"record errors at the limit": {
			Topic{RecentRecords: 100, RecentErrors: map[string]int64{"a": 2, "b": 3}}, "",
		},
		"record errors above the limit": {
			Topic{RecentRecords: 100, RecentErrors: map[string]int64{"a": 3, "b": 3}}, DeadLetters,
		},
		"rescued values at the limit":    {Topic{RecentRecords: 100, RecentRescued: 5}, ""},
		"rescued values above the limit": {Topic{RecentRecords: 100, RecentRescued: 6}, Rescued},
		"the gravest first": {
			Topic{WaitingSince: ago(time.Hour), Expiring: "soon", RecentErrors: map[string]int64{"a": 1}},
			"retention stale dead_letters",
		},
	} {
		c.topic.Limits = Limits{StaleAfter: 10 * minute, ErrorRatio: 0.05}
		g := Group{At: now, Topics: []Topic{c.topic}}.Judged()
		if got := kinds(g.Symptoms); got != c.want || g.Healthy != (c.want == "") {
			t.Errorf("%s: got %q and healthy %t, want %q", name, got, g.Healthy, c.want)
		}
	}
}

func TestAGroupThatFindsNoTopicIsNotHealthy(t *testing.T) {
	for leadingFor, want := range map[time.Duration]string{29 * time.Second: "", 30 * time.Second: Failing} {
		if got := kinds(Group{At: now, Term: &Term{Since: ago(leadingFor)}}.Judged().Symptoms); got != want {
			t.Errorf("after %s as the leader: got %q, want %q", leadingFor, got, want)
		}
	}
}

func TestAProcesssVerdict(t *testing.T) {
	heard := func(at time.Time, symptoms ...control.Symptom) Leader {
		return Leader{Heartbeat: control.Heartbeat{Symptoms: symptoms}, HeardAt: at}
	}
	leader := func(since time.Duration, own Leader) Process {
		return Process{
			Coordinator: &Coordinator{At: now, Leading: true, Leader: own,
				Group: Group{Term: &Term{Since: ago(since)}}},
		}
	}
	for name, c := range map[string]struct {
		process       Process
		want          string
		hung, unready bool
	}{
		"a worker that starts":        {process: Process{Worker: &Worker{}}, want: NoLeader, unready: true},
		"a worker of a healthy group": {process: Process{Worker: &Worker{At: now, Leader: heard(now)}}},
		"a worker that is stopping": {
			process: Process{Worker: &Worker{At: now, Leader: heard(now)}, Stopping: true}, unready: true,
		},
		"a worker in a long upload": {
			process: Process{Worker: &Worker{At: ago(time.Minute), Leader: heard(ago(time.Minute))}},
		},
		"a worker that is stuck": {
			process: Process{Worker: &Worker{At: ago(2 * time.Minute), Leader: heard(ago(2 * time.Minute))}},
			want:    Stalled,
		},
		"a worker that hangs": {
			process: Process{Worker: &Worker{At: ago(time.Hour), Leader: heard(ago(time.Hour))}},
			want:    Stalled, hung: true,
		},
		"a worker with its own stop": {
			process: Process{Worker: &Worker{At: now, Leader: heard(now), Problems: []control.Problem{{Stop: true}}}},
			want:    Stopped,
		},
		"a replica of a stale group": {
			process: Process{Coordinator: &Coordinator{At: now, Leader: heard(now, control.Symptom{Kind: Stale})}},
			want:    Stale,
		},
		"a replica that hears nothing": {
			process: Process{Coordinator: &Coordinator{At: now, Leader: heard(ago(11 * time.Second))}}, want: NoLeader,
		},
		"a new leader":                     {process: leader(time.Second, Leader{})},
		"a leader that has lost its Kafka": {process: leader(time.Hour, heard(ago(11*time.Second))), want: NoLeader},
	} {
		got, hung, unready := kinds(c.process.Symptoms(now)), c.process.Hung(now) != "", c.process.Unready() != ""
		if got != c.want || hung != c.hung || unready != c.unready {
			t.Errorf("%s: got %q, hung %t, unready %t", name, got, hung, unready)
		}
	}
}

func TestAHugeGroupFitsAMessageAndKeepsItsTroubledTopics(t *testing.T) {
	long := strings.Repeat("x", 249)
	g := Group{At: now}
	for i := range 5000 {
		topic := Topic{Name: fmt.Sprint(i, long), Lag: int64(i), Limits: Limits{StaleAfter: time.Second}}
		if i < 200 {
			topic.Obstacle, topic.Expiring = Sentence("%s", strings.Repeat(long, 9)), long
		}
		g.Topics, g.Workers = append(g.Topics, topic), append(g.Workers, Member{Name: long})
		g.Tables = append(g.Tables, Table{Name: long, Commits: make([]Commit, 5)})
		g.Rescued = append(g.Rescued, RescuedValues{Column: Column{long, long}})
	}
	brief := g.Judged().Brief()
	document, err := json.Marshal(brief)
	if err != nil || len(document) > 512<<10 || brief.Omitted != (Omitted{4900, 4900, 4900, 4900}) ||
		brief.Topics[0].Lag != 199 {
		t.Fatalf("%d bytes, omitted %+v, first lag %d, error %v",
			len(document), brief.Omitted, brief.Topics[0].Lag, err)
	}
}

// The document travels between releases, and scripts read it.
func TestTheDocumentIsWrittenAndReadAsItWas(t *testing.T) {
	want := Group{
		At: now, Symptoms: []control.Symptom{{Kind: Stale, Topic: "clicks", Message: "a record has waited"}},
		Term:   &Term{Tenure: control.Tenure{Epoch: 7, Coordinator: "host-1"}, Since: ago(time.Hour)},
		Paused: control.Paused{Topics: []string{"clicks"}}, Settling: []string{"clicks"}, Lag: 80,
		Topics: []Topic{{
			Name: "clicks", Partitions: 3, Lag: 80, WaitingSince: ago(time.Minute), Paused: true, Obstacle: "no worker",
			ObstacleSince: ago(time.Second),
			Unseen:        true, Expiring: "soon", RecentRecords: 9, RecentErrors: map[string]int64{"malformed": 1},
		}},
		Tables: []Table{
			{Name: "web.clicks", Pending: 1, Commits: []Commit{{At: now, Rows: 8, Files: 1, Bytes: 900}}},
		},
		Workers:           []Member{{Name: "host-2", Partitions: 3, HeardAt: now, Differs: true}},
		Problems:          []control.Problem{{Table: "web.clicks", Message: "cannot commit"}},
		RecordErrorTotals: map[string]int64{"malformed": 4},
		History:           []Incident{{At: now, Kind: Fenced, Process: "host-3", Epoch: 6}},
		Omitted:           Omitted{Topics: 1, Tables: 2, Workers: 3},
	}
	stored, err := os.ReadFile("testdata/group-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	if written, _ := json.MarshalIndent(want, "", "  "); string(written)+"\n" != string(stored) {
		t.Fatalf("wrote\n%s", written)
	}
	var got Group
	if err := json.Unmarshal(stored, &got); err != nil || !cmp.Equal(want, got) {
		t.Fatalf("read %s, error %v", cmp.Diff(want, got), err)
	}
}
