package ledger

import (
	"fmt"
	"maps"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/order"
)

// Has reports whether the table has already seen every offset of the ranges.
func (t *Topic) Has(ranges []control.Range) bool {
	for _, r := range ranges {
		if t.Ledger[r.Partition] < r.To {
			return false
		}
	}
	return true
}

// Take moves the ledger past a report's ranges and returns the offsets that are new to the table.
// starts is where the worker skipped to for this table.
// On an error the table must refuse the report, and t is unchanged.
func (t *Topic) Take(ranges []control.Range, starts control.Offsets) ([]control.Span, error) {
	var spans []control.Span
	for _, r := range ranges {
		start, seen := max(r.From, starts[r.Partition]), t.Ledger[r.Partition]
		if seen > start && guard.Overlap.On() {
			return nil, fmt.Errorf("%w: it has partition %d up to offset %d, and the report's rows start at %d",
				ErrOverlap, r.Partition, seen, start)
		}
		if start > r.From && seen < start {
			return nil, fmt.Errorf("it has partition %d only up to offset %d, and the worker skipped to %d",
				r.Partition, seen, start)
		}
		if start < r.To {
			spans = append(spans, control.Span{Partition: r.Partition, From: start, To: r.To})
		}
	}
	if t.Ledger == nil {
		t.Ledger = control.Offsets{}
	}
	for _, r := range ranges {
		if start := max(r.From, starts[r.Partition]); start < r.To {
			t.setLedger(r.Partition, r.To, r.Position)
		}
	}
	t.Gaps = without(t.Gaps, spans...)
	return spans, nil
}

// maxSkipped bounds the stored list of skips, unless it takes more to hold the latest move, or two skips of every
// partition. The oldest skips are forgotten first; by then retention has usually deleted their records.
const maxSkipped = 256

// Apply records a move. It is the only way that a ledger goes down.
func (t *Topic) Apply(move *control.Move, clusterID string) {
	if move.SameTopic && SameTopic(t.TopicID, move.TopicID) {
		t.TopicID = move.TopicID
	}
	if t.TopicID != move.TopicID || t.ClusterID != clusterID {
		*t = Topic{
			ClusterID: clusterID, TopicID: move.TopicID, Start: maps.Clone(move.To),
			Restarted: t.Restarted || len(t.Ledger) > 0,
		}
	}
	earlier := len(t.Skipped)
	switch move.Kind {
	case control.Replay:
		t.Damaged, t.CaughtUpMs = false, 0
		t.forgetFrom(move.To)
	case control.Restart:
		t.Damaged = false
		cuts := Cuts(move)
		for partition, cut := range order.Of(cuts) {
			if seen, ok := t.Ledger[partition]; ok {
				t.Restarted = t.Restarted || cut < seen
				t.setLedger(partition, min(cut, seen), control.Position{})
			}
		}
		t.Gaps = without(t.Gaps, onward(cuts)...)
	case control.Skip:
		for partition, to := range order.Of(move.To) {
			if from := max(move.From[partition], t.Ledger[partition]); from < to {
				// The ledger passes the skipped records too, so that a replay of another table does not bring them into
				// this table.
				t.setLedger(partition, to, control.Position{})
				t.Skipped = append(t.Skipped, control.Span{Partition: partition, From: from, To: to})
			}
		}
	}
	if move.AcceptGaps {
		t.Skipped, t.Gaps = append(t.Skipped, t.Gaps...), nil
	}
	kept := max(maxSkipped, 2*len(move.To), len(t.Skipped)-earlier)
	t.Skipped = t.Skipped[max(0, len(t.Skipped)-kept):]
	if move.Handover.WithConnector() && !move.Handover.Back {
		t.CutOver = maps.Clone(move.To)
	}
	t.Generation, t.Frontier, t.Move = move.Generation, maps.Clone(move.To), move
}

// Cuts returns, for a restart, the offsets from which each partition's records are treated as new records that no table
// has seen.
func Cuts(move *control.Move) control.Offsets {
	cuts := control.Offsets{}
	maps.Copy(cuts, move.Truncated)
	for partition, to := range order.Of(move.To) {
		if to != move.From[partition] {
			cuts[partition] = to
		}
	}
	return cuts
}

// forgetFrom removes what the state says about the records that a replay is about to offer again.
// A partition that offsets leaves out keeps its rows, and so its ledger.
func (t *Topic) forgetFrom(offsets control.Offsets) {
	if t.Ledger == nil {
		t.Ledger = control.Offsets{}
	}
	for partition, to := range order.Of(offsets) {
		if seen, ok := t.Ledger[partition]; !ok || seen != to {
			t.setLedger(partition, to, control.Position{})
		}
	}
	offered := onward(offsets)
	t.Skipped, t.Gaps = without(t.Skipped, offered...), without(t.Gaps, offered...)
	Lower(t.Start, offsets)
	Lower(t.Rerouted, offsets)
}
