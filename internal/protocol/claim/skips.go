package claim

import "github.com/icefence/icefence/internal/protocol/order"

// After one table's replay, the topic's other tables are ahead, and a report repeats each one's ledger for each
// partition that was read. This file has such partitions take turns, if that would make a report too large.

// maxSkips keeps those ledgers to about half of an event's limit.
const maxSkips = 200_000

// skips is the tables that were ahead of a partition when it started.
type skips struct {
	tables int
	// below is the highest of their ledgers.
	below int64
	// queued is set until it is the partition's turn.
	queued bool
}

func skipsOf(ledgers map[string]int64) skips {
	s := skips{tables: len(ledgers), queued: len(ledgers) > 0}
	for _, ledger := range ledgers {
		s.below = max(s.below, ledger)
	}
	return s
}

// admitSkipping gives partitions their turn while there is room. A turn ends once a flush has passed all the ledgers.
func (topic *topic) admitSkipping() {
	if !order.Any(topic.partitions, func(p *partition) bool { return p.started && p.skips.queued }) {
		return
	}
	taken := 0
	for _, p := range topic.partitions {
		if p.started && !p.skips.queued && p.from < p.skips.below {
			taken += p.skips.tables
		}
	}
	for _, p := range order.Of(topic.partitions) {
		if p.started && p.skips.queued && (taken == 0 || taken+p.skips.tables <= maxSkips) {
			p.skips.queued, taken = false, taken+p.skips.tables
		}
	}
}
