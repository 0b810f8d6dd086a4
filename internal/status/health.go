package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file is the health verdict. It is pure.

// The kinds of [control.Symptom].
const (
	NoLeader    = "no_leader"
	Stalled     = "stalled"
	Stopped     = "stopped"
	Retention   = "retention"
	Gap         = "gap"
	Failing     = "failing"
	Stale       = "stale"
	Paused      = "paused"
	DeadLetters = "dead_letters"
	Rescued     = "rescued"
)

// SymptomKinds lists the kinds, the gravest first.
var SymptomKinds = []string{NoLeader, Stalled, Stopped, Retention, Failing, Stale, Paused, Gap, DeadLetters, Rescued}

const (
	// Silence is how long a process must hear no heartbeat before it assumes that no coordinator leads.
	Silence = 10 * time.Second
	// obstaclePatience is how long a fault that is being retried may hold records up.
	obstaclePatience = 30 * time.Second
	// A role's loop may be busy with one upload for a long time. After stallPatience its last status is no longer
	// trusted, and after hangPatience the process should be restarted.
	stallPatience = time.Minute
	hangPatience  = 15 * time.Minute
	maxSymptoms   = 20
)

// Judged returns the group with its verdict.
func (g Group) Judged() Group {
	symptoms := stops(g.Problems)
	for _, p := range g.Problems {
		if p.Gap {
			symptoms = append(symptoms, control.Symptom{Kind: Gap, Table: p.Table, Message: p.Message})
		}
	}
	if len(g.Topics)+g.Omitted.Topics == 0 && g.Term != nil && g.since(g.Term.Since) >= obstaclePatience {
		symptoms = append(symptoms, control.Symptom{Kind: Failing, Message: "`topic-regex` matches no topic; " +
			"it must match a whole name, so check it, `topic-exclude` and the permission to describe topics"})
	}
	for _, topic := range g.Topics {
		add := func(kind, format string, args ...any) {
			symptoms = append(symptoms,
				control.Symptom{Kind: kind, Topic: topic.Name, Message: Sentence(format, args...)})
		}
		if topic.Expiring != "" {
			add(Retention, "Kafka is about to delete records that are not committed: %s; raise the topic's retention",
				topic.Expiring)
		}
		limits := topic.Limits
		if limits.StaleAfter == 0 {
			continue
		}
		waited, held := g.since(topic.WaitingSince), g.since(topic.ObstacleSince)
		patience := min(obstaclePatience, limits.StaleAfter)
		switch {
		case slices.ContainsFunc(g.Problems, func(p control.Problem) bool { return p.Stop && p.Concerns(topic.Name) }):
		case topic.Paused && waited >= limits.StaleAfter:
			add(Paused, "it is paused, and a record has waited %s; run `icefence resume`", waited.Round(time.Second))
		case topic.Paused:
		case held >= patience && (waited >= patience || topic.Unseen):
			add(Failing, "held up for %s: %s", held.Round(time.Second), topic.Obstacle)
		case waited >= limits.StaleAfter:
			add(Stale, "a record has waited %s, and the lag is %d: %s", waited.Round(time.Second), topic.Lag,
				cmp.Or(topic.Obstacle, "the workers are behind, a commit is slow, or a producer's transaction is open"))
		}
		if ratio, commonest := topic.errorRatio(); ratio > limits.ErrorRatio {
			add(DeadLetters, "%.3g%% of its recent records did not fit their table, mostly as %s; "+
				"see `icefence dead-letters` and the workers' logs",
				100*ratio, commonest)
		}
		if ratio := topic.ratioOf(topic.RecentRescued); ratio > limits.ErrorRatio {
			add(Rescued, "%.3g%% of its recent records have rescued values, mostly of %s; "+
				"the workers' logs say what to consider", 100*ratio, topic.MostRescued)
		}
	}
	g.Symptoms = gravest(symptoms)
	g.Healthy = len(g.Symptoms) == 0
	return g
}

func (g Group) since(then time.Time) time.Duration {
	if then.IsZero() {
		return 0
	}
	return g.At.Sub(then)
}

// ratioOf is capped at 1, since a record may count once for each of its tables.
func (t Topic) ratioOf(records int64) float64 {
	return min(1, float64(records)/float64(max(1, t.RecentRecords)))
}

func (t Topic) errorRatio() (ratio float64, commonest string) {
	var total int64
	for reason, count := range order.Of(t.RecentErrors) {
		total += count
		if count > t.RecentErrors[commonest] {
			commonest = reason
		}
	}
	return t.ratioOf(total), commonest
}

func stops(problems []control.Problem) (symptoms []control.Symptom) {
	for _, p := range problems {
		if p.Stop {
			symptoms = append(symptoms,
				control.Symptom{Kind: Stopped, Topic: p.Topic, Table: p.Table, Message: p.Message})
		}
	}
	return symptoms
}

func gravest(symptoms []control.Symptom) []control.Symptom {
	slices.SortStableFunc(symptoms, func(a, b control.Symptom) int {
		return cmp.Compare(slices.Index(SymptomKinds, a.Kind), slices.Index(SymptomKinds, b.Kind))
	})
	return symptoms[:min(len(symptoms), maxSymptoms)]
}

// Leads reports whether the heartbeat still counts at that time.
func (l Leader) Leads(at time.Time) bool { return !l.HeardAt.IsZero() && at.Sub(l.HeardAt) <= Silence }

// Verdict returns the leader's symptoms, or a symptom that says that there is no leader. failure, if set, is named as
// the likely reason why there is none.
func (l Leader) Verdict(at time.Time, failure string) []control.Symptom {
	if l.Leads(at) {
		return slices.Clone(l.Symptoms)
	}
	heard := "no coordinator has been heard"
	if !l.HeardAt.IsZero() {
		heard += " for " + at.Sub(l.HeardAt).Round(time.Second).String()
	}
	cause := "start one with this `group` and `control-topic`, or check that Kafka and a majority of the replicas " +
		"can be reached"
	if failure != "" {
		cause = "this one is not the leader: " + failure
	}
	return []control.Symptom{{Kind: NoLeader, Message: Sentence("%s, so nothing is being committed; %s", heard, cause)}}
}

// Symptoms says why the group's data is not landing, as far as this process can tell. None means healthy.
func (p Process) Symptoms(now time.Time) []control.Symptom {
	var symptoms []control.Symptom
	switch c := p.Coordinator; {
	// A leader whose transactions hang does not hear its own heartbeats.
	case c != nil && c.Leading && (c.Leader.Leads(c.At) || c.At.Sub(c.Term.Since) <= Silence):
		symptoms = slices.Clone(c.Symptoms)
	case c != nil:
		symptoms = c.Leader.Verdict(c.At, c.Failure)
	case p.Worker != nil:
		symptoms = p.Worker.Leader.Verdict(p.Worker.At, "")
	}
	if p.Worker != nil {
		// Add the worker's own stops, since the leader hears of them only with the next round.
		for _, own := range stops(p.Worker.Problems) {
			known := func(s control.Symptom) bool { return s.Kind == Stopped && s.Topic == own.Topic }
			if !slices.ContainsFunc(symptoms, known) {
				symptoms = append(symptoms, own)
			}
		}
	}
	if stalled := p.stalled(now, stallPatience); stalled != "" {
		symptoms = append(symptoms, control.Symptom{Kind: Stalled, Message: stalled})
	}
	return gravest(symptoms)
}

// Hung says why the process should be restarted, if it should.
// No fault of Kafka, a catalog or another process is a reason.
func (p Process) Hung(now time.Time) string { return p.stalled(now, hangPatience) }

// Unready says why the process is not doing its part, if it is not. A coordinator that stands by is doing its part.
func (p Process) Unready() string {
	switch {
	case p.Stopping:
		return "stopping"
	case p.Coordinator != nil && p.Coordinator.At.IsZero():
		return "the coordinator is starting"
	case p.Worker != nil && p.Worker.At.IsZero():
		return "the worker has not reached the control topic, which a coordinator creates"
	}
	return ""
}

func (p Process) stalled(now time.Time, patience time.Duration) string {
	role, at := "", now
	if c := p.Coordinator; c != nil && !c.At.IsZero() {
		role, at = "coordinator", c.At
	}
	if w := p.Worker; w != nil && !w.At.IsZero() && w.At.Before(at) {
		role, at = "worker", w.At
	}
	if now.Sub(at) <= patience {
		return ""
	}
	return Sentence("this process's %s has been stuck in one step for %s; check its storage and the catalog",
		role, now.Sub(at).Round(time.Second))
}
