package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file measures how long records wait, by sampling the log's end. Record timestamps would not do, since a producer
// may set any timestamp.

const maxSamples = 32

type lag struct {
	// samples are oldest first.
	samples []sample
}

// sample says that the offsets below ends existed at a time.
type sample struct {
	at   time.Time
	ends control.Offsets
}

// Observe takes in the topic's new metadata, which was asked for at the time at. before is the previous metadata.
func (t *Topic) Observe(before metadata.Topic, at time.Time) {
	meta, latest := t.source.Metadata(), sample{at: at, ends: control.Offsets{}}
	if before.ID != meta.ID {
		t.lag.samples = nil
		clear(t.open)
	}
	for id, p := range meta.Partitions {
		if !p.Listed {
			continue
		}
		for _, s := range t.lag.samples {
			if s.ends[id] > p.End {
				s.ends[id] = p.End // The log was truncated.
			}
		}
		if p.End > t.source.Position(id) {
			latest.ends[id] = p.End
		}
	}
	t.lag.samples = slices.DeleteFunc(t.lag.samples, t.passed)
	if len(latest.ends) > 0 {
		t.lag.samples = thin(append(t.lag.samples, latest))
	}
	t.observeRetention(before)
}

// thin keeps the samples within maxSamples. It drops the sample that is closest in time to its predecessor, so the
// oldest sample always stays.
func thin(samples []sample) []sample {
	if len(samples) <= maxSamples {
		return samples
	}
	closest := 1
	for i := 2; i < len(samples); i++ {
		if samples[i].at.Sub(samples[i-1].at) < samples[closest].at.Sub(samples[closest-1].at) {
			closest = i
		}
	}
	return slices.Delete(samples, closest, closest+1)
}

// passed reports whether none of a sample's records is late. Records in an open object are not late, since they only
// wait for more records. That exception does not apply to an archive with a deadline, because an object that fails and
// reopens at each deadline would then never count as late.
func (t *Topic) passed(s sample) bool {
	for partition, end := range s.ends {
		if t.source.Position(partition) < end && (t.source.Settings().Deadline > 0 || !t.InOpenObject(partition, end)) {
			return false
		}
	}
	return true
}

// waitingSince is when the oldest late record was first seen, or zero.
func (t *Topic) waitingSince() time.Time {
	for _, s := range t.lag.samples {
		if !t.passed(s) {
			return s.at
		}
	}
	return time.Time{}
}

// RecallWaits takes in a predecessor's [Group.Waits]. Without those waits, a coordinator that keeps failing would
// restart every wait, and so keep the group healthy.
func (g *Group) RecallWaits(sinceMs map[string]int64) {
	g.recalled = map[string]int64{}
	for name, ms := range sinceMs {
		if ms > 0 && ms < g.Now().UnixMilli() {
			g.recalled[name] = ms
		}
	}
}

// InheritWaits is called after the last RecallWaits. Each inherited wait then lasts until every partition that lags has
// moved.
func (g *Group) InheritWaits() {
	g.inherited = true
	for name, ms := range order.Of(g.recalled) {
		if t := g.topics[name]; t != nil && len(t.lag.samples) > 0 {
			l, first := &t.lag, sample{at: time.UnixMilli(ms), ends: control.Offsets{}}
			for partition := range order.Of(l.samples[0].ends) {
				first.ends[partition] = t.source.Position(partition) + 1
			}
			l.samples = slices.Insert(l.samples, 0, first)
		}
	}
}

// Waits returns when the oldest late record was first seen, for the topics that have waited longest.
func (g *Group) Waits() map[string]int64 {
	waits := map[string]int64{}
	for t := range g.Active {
		ms, waiting := g.recalled[t.name]
		if g.inherited {
			since := t.waitingSince()
			ms, waiting = since.UnixMilli(), !since.IsZero()
		}
		if waiting && t.source.Settings().Configured {
			waits[t.name] = ms
		}
	}
	names := order.Keys(waits)
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(waits[a], waits[b]) })
	for _, name := range names[min(len(names), MaxProblems):] {
		delete(waits, name)
	}
	return waits
}
