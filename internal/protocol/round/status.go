package round

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/health"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file describes the group for its operators. It decides nothing about records.

// statusPause spaces the answers to requests for the status, however many ask.
const statusPause = 250 * time.Millisecond

// Status describes the coordinator as of its last step.
func (c *Core) Status() status.Coordinator {
	s := status.Coordinator{
		At: c.now, Name: c.cfg.Name, Epoch: c.highestEpoch, Leading: c.Leading(), Leader: c.leader,
		Failure: c.lastFailure, Counts: c.counts.Clone(),
	}
	if s.Leading {
		s.Frontier, s.Group = c.Frontier(), c.term.status()
	}
	return s
}

// Leading reports whether the coordinator is the leader and serves its workers.
func (c *Core) Leading() bool { return c.term != nil && c.term.phase == serving }

// Frontier returns, by topic, the offsets that the broker has confirmed to a coordinator that leads.
func (c *Core) Frontier() map[string]control.Offsets {
	if !c.Leading() {
		return nil
	}
	frontier := map[string]control.Offsets{}
	for name, t := range c.term.topics {
		frontier[name] = maps.Clone(t.confirmed)
	}
	return frontier
}

// followLeadership takes in what any process says about who leads.
func (c *Core) followLeadership(event control.Event) {
	if fenced, isFenced := event.(*control.Fenced); isFenced {
		at := time.UnixMilli(min(max(0, fenced.AtMs), c.now.UnixMilli()))
		c.history.Add(status.Fenced, fenced.Coordinator, fenced.Epoch, at)
	}
	if c.term != nil && c.term.phase <= reading {
		return // The events that a new term reads on its way to the log's end were written at an unknown time.
	}
	switch event := event.(type) {
	case *control.Heartbeat:
		c.leader, c.lastFailure, c.lastPaused = status.Leader{Heartbeat: *event, HeardAt: c.now}, "", event.Paused
	case *control.Elected:
		c.history.Add(status.BecameLeader, event.Coordinator, event.Epoch, c.now)
	case *control.Resigned:
		c.history.Add(status.Resigned, event.Coordinator, event.Epoch, c.now)
	}
}

// problems lists what holds the group up, stops first.
func (t *term) problems() (problems []control.Problem) {
	for _, d := range t.activeDestinations(func(d *destination) bool { return d.anyProblem() != nil }) {
		problem := *d.anyProblem()
		problem.Topics = order.Keys(d.topics)
		problems = append(problems, problem)
	}
	for _, topic := range t.activeTopics() {
		if message := topic.problem(); message != "" {
			problems = append(problems, control.Problem{Topic: topic.name, Stop: topic.stop != "", Message: message})
		}
		problems = append(problems, topic.health.WorkerProblems()...)
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(problems, func(a, b control.Problem) int { return cmp.Compare(rank[a.Stop], rank[b.Stop]) })
	return problems[:min(len(problems), health.MaxProblems)]
}

func (d *destination) anyProblem() *control.Problem {
	return cmp.Or(d.problem, d.resolutionProblem(), d.conversionProblem())
}

func (t *topic) problem() string {
	switch {
	case t.stop != "":
		return t.stop
	case t.meta.Err != nil:
		return status.Sentence("cannot look it up: %v", t.meta.Err)
	case t.meta.Missing && t.configured:
		return TopicDoesNotExist
	case t.startUnknown():
		return StartUnknown
	}
	return ""
}

// The problems of a topic that has not started.
const (
	TopicDoesNotExist = "it does not exist; create it, or check `topic`"
	StartUnknown      = "a partition has no leader, so where `start` lies is not known yet"
)

// withGaps adds the gaps of the tables that the settings feed. Gaps hold nothing up, so they come last.
func (t *term) withGaps(problems []control.Problem) []control.Problem {
	for _, d := range order.Of(t.gapped) {
		for name, topic := range order.Of(d.topics) {
			gaps := d.gapsIn(name)
			if len(gaps) > 0 && len(problems) < health.MaxProblems && topic.configured && topic.settings.feeds(d.name) {
				problems = append(problems, ledger.GapProblem(d.name, name, gaps))
			}
		}
	}
	return problems
}

// NotLoaded is the problem of a destination that this term has not seen yet.
const NotLoaded = "the coordinator has not loaded it yet"

// withUnloaded adds a problem for each destination that has not been loaded and has no other problem. It is needed
// because a command that waits for a commit takes an event without problems to mean that the tables are sound.
func (t *term) withUnloaded(problems []control.Problem) []control.Problem {
	unloaded := func(d *destination) bool { return !d.loaded && d.problem == nil && len(d.topics) > 0 }
	for _, d := range t.activeDestinations(unloaded) {
		if len(problems) < health.MaxProblems {
			problem := control.Problem{Table: d.name, Topics: order.Keys(d.topics), Benign: true, Message: NotLoaded}
			problems = append(problems, problem)
		}
	}
	return problems
}

// outline is what the group's health depends on, apart from its topics.
func (t *term) outline(problems []control.Problem) status.Group {
	leader := &status.Term{Tenure: t.author(), Since: t.servingSince}
	return status.Group{At: t.now, Term: leader, Paused: t.pauses.Paused, Problems: problems}
}

// activeHealth is [health.Env.Active].
func (t *term) activeHealth(yield func(*health.Topic) bool) {
	for _, topic := range t.activeTopics() {
		if !yield(topic.health) {
			return
		}
	}
}

func (t *term) status() status.Group {
	g := t.health.Describe(t.outline(t.health.WithUnknownFields(t.withGaps(t.problems()))))
	g.Workers, g.History = t.health.Members(), slices.Clone(t.history)
	g.RecordErrorTotals, g.Rescued = maps.Clone(t.counts.RecordErrors), t.health.RescuedValues()
	for _, topic := range t.activeTopics() {
		if topic.Paused() && len(topic.reports)+len(topic.recalled) > 0 && len(g.Settling) < health.MaxProblems {
			g.Settling = append(g.Settling, topic.name)
		}
	}
	for name, d := range order.Of(t.destinations) {
		if d.uuid != "" {
			pending := len(slices.Collect(d.deliveries()))
			table := status.Table{Name: name, Pending: pending, Commits: d.commits, Keyed: d.keyed()}
			table.History = d.head.History
			table.Job, table.RefusedWidenings = d.upkeep.Job(), d.upkeep.Refused()
			g.Tables = append(g.Tables, table)
		}
	}
	return g
}

// keyed returns nil unless the destination is a keyed table.
func (d *destination) keyed() *status.Keyed {
	first := d.firstDelivery()
	if d.head.State.Key == nil && (first == nil || first.files.Key == nil) {
		return nil
	}
	keyed := &status.Keyed{Resolver: status.Name(d.resolver.last), KeyCounts: d.keyCounts}
	if r := d.resolution; r != nil && r.answer == nil && r.progress.Indexed < r.progress.Rows {
		keyed.Index = r.progress
	}
	return keyed
}

// heartbeat carries the verdict on health, so that workers and replicas give the same verdict.
func (t *term) heartbeat() *control.Heartbeat {
	problems := t.problems()
	for _, problem := range problems {
		for _, name := range problem.Topics {
			t.topics[name].wake()
		}
	}
	t.health.NoteObstacles(problems)
	problems = t.withGaps(t.withUnloaded(problems))
	g := t.health.Judge(t.outline(problems), t.configured)
	if t.phase < serving {
		const message = "a coordinator is becoming the leader, and waits for the control topic or the catalog"
		g.Symptoms = []control.Symptom{{Kind: status.NoLeader, Message: message}}
	} else {
		t.health.LogVerdict(g.Symptoms)
	}
	return &control.Heartbeat{
		Tenure: t.author(), Problems: problems, AtMs: t.now.UnixMilli(), Symptoms: g.Symptoms, Paused: g.Paused,
		Lag: g.Lag, Rows: t.counts.Landed.Rows, WaitingSinceMs: t.health.Waits(),
	}
}

func (o *outbox) addStatusReport() {
	t := o.term
	if !o.statusWanted || t.phase != serving || t.now.Before(o.statusAt) {
		return
	}
	o.statusWanted, o.statusAt = false, t.now.Add(statusPause)
	// Marshal fails only for a time beyond the year 9999. The sender then gets no answer.
	if document, err := json.Marshal(t.status().Brief()); err == nil {
		o.add(&control.StatusReport{Tenure: t.author(), Below: t.control.position, Status: document})
	}
}

// The remaining methods, with Paused, make a topic a [health.Source].

func (t *topic) Metadata() *metadata.Topic { return &t.meta }

func (t *topic) Settings() health.Settings {
	s := t.settings
	return health.Settings{Configured: t.configured, Hash: s.Hash, Limits: s.Limits, Deadline: s.Deadline}
}

func (t *topic) Position(partition int32) int64 {
	if offset, known := t.Frontier[partition]; known && t.TopicID == t.meta.ID {
		return offset
	}
	if stored, known := t.stored[partition]; known && !t.ready {
		return stored.Offset
	}
	return t.meta.Partitions[partition].Start
}

func (t *topic) Confirmed(partition int32) int64 {
	if offset, known := t.confirmed[partition]; known && t.TopicID == t.meta.ID {
		return offset
	}
	return t.Position(partition)
}
