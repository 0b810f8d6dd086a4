package partial

import (
	"slices"

	"github.com/icefence/icefence/internal/protocol/keyed"
)

// This file decides which row supplies each open column. It does no I/O.

// sender is the record that sent a value.
type sender struct{ keyed.Rank }

func (s *sender) is(other *sender) bool {
	if s == nil || other == nil {
		return s == other
	}
	return s.SamePartition(&other.Rank) && s.Offset == other.Offset
}

// cell says where a row's value for a column comes from.
type cell struct {
	columnRef
	// available is false for a NULL that stands for an unknown value. With a sender, the value is unknown since that
	// record, which inserted the row under a new key, so no earlier row may supply it.
	available bool
	sender    *sender
	// from is the row that holds the value, or nil for the row itself.
	from *Row
}

// rowState is what a row's change column says.
type rowState struct {
	offset   int64
	isInsert bool
	// open has the columns that the row's own record left out.
	open []cell
}

// cellOf returns the cell that a row has for a column.
func (s *rowState) cellOf(row *Row, column columnRef) cell {
	own := &sender{row.Rank}
	own.Offset = s.offset
	at := slices.IndexFunc(s.open, func(open cell) bool { return open.columnRef == column })
	switch {
	case at < 0:
		return cell{columnRef: column, available: true, sender: own}
	case s.isInsert:
		return cell{columnRef: column, sender: own}
	}
	return s.open[at]
}

// choose returns the best cell for each open column of a job's live row, and whether any differs from the row's own.
func choose(job Job, states map[location]*rowState) (cells []cell, changed bool) {
	live := states[locate(job.Live)]
	for _, open := range live.open {
		own := live.cellOf(&job.Live, open.columnRef)
		best := own
		for i := 0; i < len(job.Others) && !live.isInsert; i++ {
			other := &job.Others[i]
			offered := states[locate(*other)].cellOf(other, open.columnRef)
			if offered.sender == nil || !job.Live.Rank.Beats(&offered.sender.Rank) {
				continue
			}
			if best.sender == nil || !offered.sender.is(best.sender) && offered.sender.Beats(&best.sender.Rank) {
				offered.from = other
				best, changed = offered, true
			}
		}
		cells = append(cells, best)
	}
	return cells, changed
}
