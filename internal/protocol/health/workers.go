package health

import (
	"maps"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file remembers which workers are alive, and what each last said was wrong.

// Worker is what an announcement or a report says about its sender.
type Worker struct {
	Name string
	// Settings is the hash of its pipelines for the topic.
	Settings string
	// Features is as in [control.Announce].
	Features []string
}

// holder is the worker that last announced or reported a partition.
type holder struct {
	*member
	heardAt time.Time
	differs bool
}

// member is a worker that is the holder of some partition.
type member struct {
	name     string
	features []string
	heardAt  time.Time
	// held counts its partitions, and silent those of them that it has not answered for.
	held, silent int
}

type workerProblem struct {
	control.Problem
	heardAt time.Time
	// heldBack is set if the problem is that the worker has other routing rules.
	heldBack bool
}

// HearWorker notes that a worker holds these partitions.
func (t *Topic) HearWorker(worker Worker, partitions []int32) {
	g := t.group
	for _, partition := range partitions {
		if _, exists := t.source.Metadata().Partitions[partition]; !exists {
			continue
		}
		m := g.members[worker.Name]
		if m == nil {
			m = &member{name: worker.Name}
			g.members[worker.Name] = m
		}
		m.features, m.heardAt, m.held = worker.Features, g.Now(), m.held+1
		t.release(partition)
		t.holders[partition] = holder{m, g.Now(), worker.Settings != t.source.Settings().Hash}
		delete(t.silent, partition)
	}
}

// release leaves a partition with no holder.
func (t *Topic) release(partition int32) {
	h, held := t.holders[partition]
	if !held {
		return
	}
	delete(t.holders, partition)
	h.held--
	if t.silent[partition] {
		h.silent--
	}
	if h.held == 0 {
		delete(t.group.members, h.name)
	}
}

// Holds reports whether a worker was the last to answer for some partition, however long ago.
func (g *Group) Holds(worker string) bool { return g.members[worker] != nil }

// ForgetWorker takes a worker for gone until it is heard again.
func (g *Group) ForgetWorker(worker string) {
	for _, t := range g.topics {
		for partition, h := range t.holders {
			if h.name == worker {
				t.release(partition)
			}
		}
	}
}

// SetSilent notes the partitions that no worker answered for in a round.
func (t *Topic) SetSilent(partitions map[int32]bool) {
	t.countSilent(-1)
	t.silent = maps.Clone(partitions)
	t.countSilent(1)
}

func (t *Topic) countSilent(each int) {
	for partition := range t.silent {
		if h, held := t.holders[partition]; held {
			h.silent += each
		}
	}
}

// TakenOver reports whether another worker now holds the partition of one of the ranges.
func (t *Topic) TakenOver(worker string, ranges []control.Range) bool {
	return slices.ContainsFunc(ranges, func(span control.Range) bool {
		holder, held := t.holders[span.Partition]
		return held && holder.name != worker
	})
}

func (g *Group) heardLately(at time.Time) bool {
	return g.since(at) <= max(g.roundSpan(), status.Silence)
}

// Workers returns the sorted names of the live workers. It leaves out workers that lack one of the features.
func (g *Group) Workers(features ...string) (live []string) {
	for name, m := range order.Of(g.members) {
		lacks := func(feature string) bool { return !slices.Contains(m.features, feature) }
		if m.silent < m.held && g.heardLately(m.heardAt) && !slices.ContainsFunc(features, lacks) {
			live = append(live, name)
		}
	}
	return live
}

// AllWorkersHave reports whether there are workers, and each has announced the feature. A worker that has only just
// fallen silent still counts.
func (g *Group) AllWorkersHave(feature string) bool {
	lacks := func(m *member) bool { return g.heardLately(m.heardAt) && !slices.Contains(m.features, feature) }
	return len(g.Workers(feature)) > 0 && !order.Any(g.members, lacks)
}

// Members describes the live workers, with the partitions that each has lately answered for.
func (g *Group) Members() (sorted []status.Member) {
	members := map[string]status.Member{}
	for _, t := range g.topics {
		for partition, h := range t.holders {
			if t.silent[partition] || !g.heardLately(h.heardAt) {
				continue
			}
			m := members[h.name]
			m.Partitions, m.Differs, m.HeardAt = m.Partitions+1, m.Differs || h.differs, h.member.heardAt
			members[h.name] = m
		}
	}
	for name, m := range order.Of(members) {
		m.Name = status.Name(name)
		sorted = append(sorted, m)
	}
	return sorted
}

// HearProblem takes in a worker's problem, or nil if it has none. It reports whether it kept a problem.
func (t *Topic) HearProblem(worker string, problem *control.Problem) bool {
	if problem == nil {
		delete(t.workerProblems, worker)
		return false
	}
	if _, known := t.workerProblems[worker]; !known && len(t.workerProblems) >= MaxProblems {
		return false
	}
	t.workerProblems[worker] = workerProblem{
		heardAt: t.group.Now(), heldBack: problem == OtherRouting,
		Problem: control.Problem{
			Topic: t.name, Stop: problem.Stop, Benign: problem.Benign,
			Message: status.Sentence("%s (worker %.100s)", problem.Message, worker),
		},
	}
	return true
}

// OtherRouting is the problem of a worker that the coordinator holds back.
var OtherRouting = &control.Problem{Message: status.OtherRouting}

// HeldBack reports whether the worker's last problem was [OtherRouting].
func (t *Topic) HeldBack(worker string) bool { return t.workerProblems[worker].heldBack }

// ClearProblems forgets the workers' problems.
func (t *Topic) ClearProblems() { clear(t.workerProblems) }

// WorkerProblems returns the problems of the live workers, which repeat their problems in every round. It forgets the
// problems that have not been repeated.
func (t *Topic) WorkerProblems() (problems []control.Problem) {
	for worker, heard := range order.Of(t.workerProblems) {
		if t.group.since(heard.heardAt) > t.group.Interval+t.group.RoundTimeout {
			delete(t.workerProblems, worker)
		} else {
			problems = append(problems, heard.Problem)
		}
	}
	return problems
}
