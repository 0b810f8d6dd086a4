// Package health follows how a group is doing: how long records wait, what holds them up, which workers are alive and
// how many records fail. The coordinator tells it what happens, and it decides nothing about records. It is pure.
package health

import (
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// MaxProblems bounds each list in a heartbeat.
const MaxProblems = 20

// The log events of this package.
var (
	Unhealthy        = status.Warn.Event("the group is not healthy")
	HealthyAgain     = status.Info.Event("the group is healthy again")
	RetentionUnknown = status.Warn.Event("cannot read a topic's retention, so nothing will foresee that its " +
		"records or tombstones expire; that takes DescribeConfigs on it")
)

// Env is what a [Group] needs of its coordinator.
type Env struct {
	Now func() time.Time
	Log status.Logger
	// Counts belongs to the process, and outlives the group.
	Counts                 *status.Counts
	Interval, RoundTimeout time.Duration
}

// Source is a topic as the coordinator knows it. Health only reads it.
type Source interface {
	Settings() Settings
	Metadata() *metadata.Topic
	Paused() bool
	// Position is a partition's frontier, or the best guess at it.
	Position(partition int32) int64
	// Confirmed is the part of Position that the broker has confirmed.
	Confirmed(partition int32) int64
}

// Settings is what health knows of a topic's settings.
type Settings struct {
	// Configured is false for a topic that only workers or earlier events name.
	Configured bool
	// Hash is the hash of the settings of all the topic's pipelines.
	Hash   string
	Limits status.Limits
	// Deadline is how long the topic's archive keeps an object open at most, or 0.
	Deadline time.Duration
}

// Group is a group's health during one coordinator's term.
type Group struct {
	Env
	topics map[string]*Topic
	// held counts, by worker, the partitions that it is the holder of.
	held map[string]int
	// inherited is set once InheritWaits has run. From then on the waits come from this term's samples.
	inherited bool
	// logged is the kind of symptom that was last logged.
	logged string
}

// Topic is one topic's health.
type Topic struct {
	group  *Group
	name   string
	source Source

	lag       lag
	retention retention
	records   records
	// open holds the open object that each partition's worker last reported.
	open    map[int32]openObject
	holders map[int32]holder
	// silent holds the partitions that no worker has answered for, either in the last round or since.
	silent         map[int32]bool
	workerProblems map[string]workerProblem
	// obstacle is what holds the topic up. obstacleSince is when the topic began to be held up.
	obstacle      string
	obstacleSince time.Time
}

// New returns a group with no topics.
func New(env Env) *Group {
	return &Group{Env: env, topics: map[string]*Topic{}, held: map[string]int{}}
}

// Add begins to follow a topic.
func (g *Group) Add(name string, source Source) *Topic {
	g.topics[name] = &Topic{
		group: g, name: name, source: source,
		open: map[int32]openObject{}, holders: map[int32]holder{}, workerProblems: map[string]workerProblem{},
	}
	return g.topics[name]
}

// Remove forgets a topic.
func (g *Group) Remove(name string) {
	if t := g.topics[name]; t != nil {
		for partition := range t.holders {
			t.release(partition)
		}
	}
	delete(g.topics, name)
}

func (g *Group) since(then time.Time) time.Duration { return g.Now().Sub(then) }

// roundSpan is the longest that a record waits when nothing is wrong: for a round, for its workers and for its tables.
func (g *Group) roundSpan() time.Duration { return g.Interval + 2*min(g.RoundTimeout, g.Interval) }

// Judge adds the configured topics to a description of the group, and returns it with its verdict.
func (g *Group) Judge(described status.Group) status.Group {
	for _, t := range order.Of(g.topics) {
		if t.source.Settings().Configured {
			topic := t.describe()
			described.Topics, described.Lag = append(described.Topics, topic), described.Lag+topic.Lag
		}
	}
	return described.Judged()
}

func (t *Topic) describe() status.Topic {
	meta, settings := t.source.Metadata(), t.source.Settings()
	described := status.Topic{
		Name: t.name, Partitions: len(meta.Partitions), Paused: t.source.Paused(), Unseen: meta.Incomplete(),
		WaitingSince: t.waitingSince(), Obstacle: t.obstacle, ObstacleSince: t.obstacleSince, Expiring: t.expiring(),
		Unknown: t.unknownFields(), Limits: settings.Limits,
	}
	if settings.Limits.StaleAfter > 0 {
		described.Limits.StaleAfter = max(settings.Limits.StaleAfter, t.group.roundSpan()) + settings.Deadline
	}
	for id, p := range meta.Partitions {
		described.Lag += max(0, p.End-t.source.Confirmed(id))
	}
	described.RecentRecords, described.RecentErrors = t.recentRecords()
	described.RecentRescued, described.MostRescued = t.recentRescued()
	return described
}

// NoteObstacles notes what holds each topic up, and since when the topic has been held up.
func (g *Group) NoteObstacles(problems []control.Problem) {
	for name, t := range order.Of(g.topics) {
		i := slices.IndexFunc(problems, func(p control.Problem) bool { return !p.Benign && p.Concerns(name) })
		switch {
		case i >= 0 && problems[i].Table != "":
			t.obstacle = problems[i].String()
		case i >= 0:
			t.obstacle = problems[i].Message
		case t.source.Metadata().Incomplete():
			t.obstacle = "the broker does not say what it holds; a partition may have no leader"
		case len(t.silent) > 0:
			t.obstacle = "no worker answered for partitions " + status.List(order.Keys(t.silent)) +
				"; start one with the same settings"
		default:
			t.obstacle, t.obstacleSince = "", time.Time{}
			continue
		}
		if t.obstacleSince.IsZero() {
			t.obstacleSince = g.Now()
		}
	}
}

// LogVerdict writes a line when the gravest kind of symptom changes.
func (g *Group) LogVerdict(symptoms []control.Symptom) {
	switch {
	case len(symptoms) > 0 && symptoms[0].Kind != g.logged:
		g.logged = symptoms[0].Kind
		g.Log(Unhealthy, "kind", g.logged, "reason", symptoms[0].String(), "symptoms", len(symptoms))
	case len(symptoms) == 0 && g.logged != "":
		g.logged = ""
		g.Log(HealthyAgain)
	}
}
