package round

import (
	"errors"
	"time"

	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file keeps a group out of the tables that another group loads with the same topic.

// conflictReload is how soon a group that was refused reloads the table, to see whether the progress has been handed to
// it.
const conflictReload = 5 * time.Second

// conflict returns an error if the group must not load the topic into this destination.
func (d *destination) conflict(t *topic) error {
	id, unrouted := t.TopicID, d.term.cfg.Unrouted
	if !t.ready {
		id = t.meta.ID
	}
	conflict := d.head.Conflict(d.name, t.name, d.term.clusterID, id, t.rowTables)
	switch {
	case conflict == "":
		return nil
	case unrouted != nil && unrouted(d.name):
		return nil // Groups may share the table of unrouted records: each writes its own.
	case d.holdsDeadLetters() && order.Any(t.destinations, t.isLoadedInto):
		return nil // The group loads a table of rows already, and that table decides.
	}
	return errors.New(status.Sentence("%s", conflict))
}

func (t *topic) isLoadedInto(d *destination) bool { return d.head.State.Loads(t.name) }

// rowTables yields the heads of the topic's destinations, except for dead-letter tables.
func (t *topic) rowTables(yield func(*ledger.Head) bool) {
	for _, d := range t.destinations {
		if !d.holdsDeadLetters() && !yield(&d.head) {
			return
		}
	}
}

// conflict returns the first conflict among the destinations that the settings feed with the topic.
func (t *topic) conflict() error {
	for name, d := range order.Of(t.contested) {
		if err := d.conflict(t); err != nil && t.settings.feeds(name) {
			if t.term.now.Sub(d.loadedAt) >= conflictReload {
				d.refresh()
			}
			return err
		}
	}
	return nil
}
