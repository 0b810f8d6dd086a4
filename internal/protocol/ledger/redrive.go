package ledger

import (
	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/order"
)

// ErrRedriveOutdated refuses redriven rows that the table may have got since their worker looked for them.
const ErrRedriveOutdated Refusal = "another redrive or a move has reached the table first"

// RedriveBase returns what redriven rows of the topic must name in order to be taken.
func (t *Topic) RedriveBase() control.RedriveBase {
	return control.RedriveBase{Generation: t.Generation, Redrives: t.Redrives}
}

// TakeRedriven counts a commit of redriven rows, and returns the offsets that are new to the ledger. All the rows lie
// below the frontier passed. The ledger rises to it, or a replay of another table would offer those records again.
func (t *Topic) TakeRedriven(passed control.Offsets) (spans []control.Span) {
	t.Redrives++
	for partition, to := range order.Of(passed) {
		if seen := t.Ledger[partition]; seen < to && guard.RedriveLedger.On() {
			t.setLedger(partition, to, control.Position{})
			if from := max(seen, t.Start[partition]); from < to {
				spans = append(spans, control.Span{Partition: partition, From: from, To: to})
			}
		}
	}
	return spans
}
