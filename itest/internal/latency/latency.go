// Package latency sends records at a steady rate, and works out from the control topic when each became readable.
package latency

import (
	"fmt"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/itest/internal/rig"
)

// Tick is the time between batches.
const Tick = 10 * time.Millisecond

// Load is a run of batches. Record n of the topic must have offset n/Partitions of partition n%Partitions.
type Load struct {
	Topic      string
	Partitions int64
	// First is the number of the first record, and Batch is how many are sent at each tick.
	First, Batch int64
	Batches      int

	began time.Time
}

// Run calls send when each batch is due, counting from 1.
func (l *Load) Run(send func(batch int)) {
	l.began = time.Now()
	for batch := 1; batch <= l.Batches; batch++ {
		time.Sleep(time.Until(l.due(batch)))
		send(batch)
	}
}

func (l *Load) due(batch int) time.Time { return l.began.Add(time.Duration(batch) * Tick) }

// Result has a sample for each record, and again for each that waited while a rewrite ran.
type Result struct {
	All, Compacting Samples
	// Rewrites counts those that ended after the load began.
	Rewrites     int
	LargestBytes int64
}

// Measure takes a record as readable once its offset is committed, which is a little after its snapshot.
// A record counts from when it was due, so that a producer that falls behind hides nothing.
func (l *Load) Measure(events *rig.Control) (Result, error) {
	spans, largest := l.rewrites(events)
	result := Result{Rewrites: len(spans), LargestBytes: largest}
	total := l.Batch * int64(l.Batches)
	next := make([]int64, l.Partitions)
	for n := l.First; n < l.First+l.Partitions; n++ {
		next[n%l.Partitions] = n
	}
	for _, seen := range rig.Events[*control.Committed](events, 0) {
		for partition, frontier := range seen.Event.Frontier[l.Topic] {
			for n := &next[partition]; *n/l.Partitions < frontier && *n < l.First+total; *n += l.Partitions {
				sent := l.due(1 + int((*n-l.First)/l.Batch))
				result.All = append(result.All, seen.At.Sub(sent))
				if slices.ContainsFunc(spans, func(s span) bool { return sent.Before(s.to) && seen.At.After(s.from) }) {
					result.Compacting = append(result.Compacting, seen.At.Sub(sent))
				}
			}
		}
	}
	if int64(len(result.All)) != total {
		return Result{}, fmt.Errorf("the control topic shows commits of %d of %d records", len(result.All), total)
	}
	slices.Sort(result.All)
	slices.Sort(result.Compacting)
	return result, nil
}

// span is the time from a task's start to the first commit of offsets after its result, by when it has landed.
type span struct{ from, to time.Time }

func (l *Load) rewrites(events *rig.Control) (spans []span, largest int64) {
	began := map[string]time.Time{}
	for _, seen := range rig.Events[*control.Rewrite](events, 0) {
		began[seen.Event.Task.ID] = seen.At
	}
	for _, seen := range rig.Events[*control.Rewritten](events, 0) {
		if seen.Event.Files == nil || seen.At.Before(l.began) {
			continue
		}
		s := span{began[seen.Event.Task], seen.At}
		if later := rig.Events[*control.Committed](events, seen.Next); len(later) > 0 {
			s.to = later[0].At
		}
		spans, largest = append(spans, s), max(largest, seen.Event.Files.Bytes)
	}
	return spans, largest
}

// Samples are in ascending order.
type Samples []time.Duration

// Percentile needs at least one sample.
func (s Samples) Percentile(percent int) time.Duration { return s[(len(s)-1)*percent/100] }

// String starts with the 99th percentile.
func (s Samples) String() string {
	if len(s) == 0 {
		return "no samples"
	}
	return fmt.Sprintf("%.2f s (median %.2f, worst %.2f)",
		s.Percentile(99).Seconds(), s.Percentile(50).Seconds(), s.Percentile(100).Seconds())
}
