// Package health follows how a group is doing: how long records wait, what holds them up, which workers are alive and
// how many records fail. The coordinator tells it what happens, and it decides nothing about records. It is pure.
package health

import (
	"iter"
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
	// Active yields, by name, some topics that include all that are not [Topic.Calm].
	Active iter.Seq[*Topic]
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
	// members holds the workers that are the holder of some partition.
	members map[string]*member
	// recalled holds a predecessor's waits, until InheritWaits has made them samples of this term.
	recalled  map[string]int64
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
	return &Group{Env: env, topics: map[string]*Topic{}, members: map[string]*member{}}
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

// Calm reports whether the topic has nothing to say in a heartbeat, and will have nothing until it is told something.
func (t *Topic) Calm() bool {
	meta := t.source.Metadata()
	troubled := func(b bucket) bool { return len(b.errors) > 0 || b.rescues.records > 0 }
	return len(t.lag.samples)+len(t.silent)+len(t.workerProblems) == 0 && t.obstacle == "" &&
		!slices.ContainsFunc(t.recentBuckets(), troubled) && !meta.Incomplete() && t.behind() == 0
}

// Describe adds the configured topics to a description of the group, and returns it with its verdict.
func (g *Group) Describe(described status.Group) status.Group {
	for _, t := range order.Of(g.topics) {
		t.addTo(&described)
	}
	return described.Judged()
}

// Judge gives the same verdict and lag as [Group.Describe], but omits calm topics. configured counts all the topics of
// the settings.
func (g *Group) Judge(described status.Group, configured int) status.Group {
	for t := range g.Active {
		t.addTo(&described)
	}
	described.Omitted.Topics = configured - len(described.Topics)
	return described.Judged()
}

func (t *Topic) addTo(group *status.Group) {
	if t.source.Settings().Configured {
		topic := t.describe()
		group.Topics, group.Lag = append(group.Topics, topic), group.Lag+topic.Lag
	}
}

// behind counts the offsets above the confirmed frontier.
func (t *Topic) behind() (offsets int64) {
	for id, p := range t.source.Metadata().Partitions {
		offsets += max(0, p.End-t.source.Confirmed(id))
	}
	return offsets
}

func (t *Topic) describe() status.Topic {
	meta, settings := t.source.Metadata(), t.source.Settings()
	described := status.Topic{
		Name: t.name, Partitions: len(meta.Partitions), Paused: t.source.Paused(), Unseen: meta.Incomplete(),
		WaitingSince: t.waitingSince(), Obstacle: t.obstacle, ObstacleSince: t.obstacleSince, Expiring: t.expiring(),
		Unknown: t.unknownFields(), Limits: settings.Limits, Lag: t.behind(),
	}
	if settings.Limits.StaleAfter > 0 {
		described.Limits.StaleAfter = max(settings.Limits.StaleAfter, t.group.roundSpan()) + settings.Deadline
	}
	described.RecentRecords, described.RecentErrors = t.recentRecords()
	described.RecentRescued, described.MostRescued = t.recentRescued()
	return described
}

// NoteObstacles notes what holds each topic up, and since when the topic has been held up. The topics that the problems
// concern must be among the active ones.
func (g *Group) NoteObstacles(problems []control.Problem) {
	obstacles := map[string]string{}
	for _, p := range slices.Backward(problems) {
		switch {
		case p.Benign:
		case p.Table == "":
			obstacles[p.Topic] = p.Message
		default:
			for _, name := range p.Topics {
				obstacles[name] = p.String()
			}
		}
	}
	for t := range g.Active {
		switch obstacle, held := obstacles[t.name]; {
		case held:
			t.obstacle = obstacle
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
