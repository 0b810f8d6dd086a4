package claim

import (
	"maps"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file handles the records that wait until a column has been widened. Such a record is in no range, so its
// partition's hold keeps the widening for the reports.

// await notes what a partition waits for. Only a new widening asks for a round, since the record is tried again for as
// long as the retype takes.
func (c *Core) await(h *hold, widenings map[string][]control.TypeChange) {
	if len(widenings) > 0 && !maps.EqualFunc(h.awaited, widenings, slices.Equal) {
		c.askForRound()
	}
	h.awaited = widenings
}

// withAwaited returns the widenings of a flush together with those that partitions wait for.
func (topic *topic) withAwaited(flushed map[string][]control.TypeChange) map[string][]control.TypeChange {
	all := maps.Clone(flushed)
	for _, p := range order.Of(topic.partitions) {
		for table, changes := range order.Of(p.hold.awaited) {
			if all == nil {
				all = map[string][]control.TypeChange{}
			}
			for _, change := range changes {
				if !slices.Contains(all[table], change) {
					all[table] = append(slices.Clip(all[table]), change)
				}
			}
		}
	}
	return all
}

// onJobStatus has a table described again once its job has ended, and then retries the records that wait for the table.
func (c *Core) onJobStatus(event *control.JobStatus) {
	if !event.Done || len(c.topics) == 0 {
		return
	}
	c.emit(Refresh{Table: event.Table})
	for _, topic := range order.Of(c.topics) {
		for _, p := range order.Of(topic.partitions) {
			if len(p.hold.awaited[event.Table]) > 0 {
				p.hold.retryAt, p.hold.failures = c.now, 1
			}
		}
		c.updateReading(topic)
	}
}
