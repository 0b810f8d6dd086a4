package round

import (
	"fmt"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file stops a keyed table that could miss deletes. Its settings may have lost their key, so that workers would
// drop tombstones. Or its compacted topic may have dropped them: Kafka keeps a tombstone for at least
// delete.retention.ms, so a reader is safe while it catches up within that time.
//
// No report shows a missed delete. So workers do not start on the topic, or the frontier would pass it.

// mayMissDeletes reports whether one of the topic's tables could miss deletes, or may turn out to.
func (t *topic) mayMissDeletes() bool {
	return order.Any(t.keyed, func(d *destination) bool {
		return d.awaitsRetention(t) || d.checkDeletes(t) != nil
	})
}

// reviewDeletes has each table that could miss deletes say so, although it gets no report.
func (t *topic) reviewDeletes() {
	var endangered []*destination
	for _, d := range t.keyed {
		if d.problem == nil && d.checkDeletes(t) != nil {
			endangered = append(endangered, d)
		}
	}
	slices.SortFunc(endangered, byName)
	for _, d := range endangered {
		d.refresh()
	}
}

// checkDeletes returns an error if the destination is a keyed table that could miss the topic's deletes.
func (d *destination) checkDeletes(t *topic) error {
	key := d.head.Key()
	if key == nil {
		return nil
	}
	err := d.checkTombstones(t)
	if d.head.HasRows && d.settingsLackKey() && guard.OneKey.On() {
		err = &ledger.KeyError{Stored: key}
	}
	if err == nil || !t.settings.feeds(d.name) {
		return nil
	}
	return err
}

// settingsLackKey asks the settings once, since it is called for each keyed table whenever its topic is described.
func (d *destination) settingsLackKey() bool {
	if cfg := &d.term.cfg; d.unkeyed == nil {
		d.unkeyed = new(cfg.Keyed != nil && !cfg.StandIn && !cfg.Keyed(d.name))
	}
	return *d.unkeyed
}

// catchUp follows how recently the frontier had all of a topic's records.
type catchUp struct {
	// reachedAt is the latest time at which the topic held no record that the frontier has yet to pass.
	reachedAt time.Time
	// ends is where the partitions ended at endsAt.
	ends   control.Offsets
	endsAt time.Time
}

// followCatchUp takes in new metadata.
func (t *topic) followCatchUp() {
	c := &t.catchUp
	reached := func() bool {
		for partition, end := range order.Of(c.ends) {
			if t.Frontier[partition] < end {
				return false
			}
		}
		c.reachedAt = c.endsAt
		return true
	}
	if !reached() || t.meta.Incomplete() {
		return
	}
	c.ends, c.endsAt = control.Offsets{}, t.metaAt
	for id, p := range t.meta.Partitions {
		c.ends[id] = p.End
	}
	reached()
}

// caughtUpMs is what a keyed table stores with a commit of the topic's records. A table that begins, or is replayed,
// counts as caught up: a tombstone that is gone by then has taken its key's older records with it.
func (t *topic) caughtUpMs(storedMs int64) int64 {
	if storedMs == 0 {
		return t.term.now.UnixMilli()
	}
	return max(storedMs, t.catchUp.reachedAt.UnixMilli())
}

// awaitsRetention reports whether the table must not take the topic's records before the broker has told the topic's
// retention. Catching up would hide how far behind the table was.
func (d *destination) awaitsRetention(t *topic) bool {
	return d.stored(t).CaughtUpMs > 0 && t.health.Retention() == nil
}

// checkTombstones returns an error if tombstones that the table has not seen may be gone. An idle table stores no new
// time, so some unread offsets must be that old too.
func (d *destination) checkTombstones(t *topic) error {
	stored, retention := d.stored(t), t.health.Retention()
	if stored.CaughtUpMs == 0 || !t.ready || t.move != nil || retention == nil || !retention.Compacted {
		return nil
	}
	caughtUp := time.UnixMilli(t.caughtUpMs(stored.CaughtUpMs))
	if t.term.now.Sub(caughtUp) <= retention.TombstoneTime {
		return nil
	}
	for partition, below := range order.Of(retention.OldTombstonesBelow) {
		if max(stored.Ledger[partition], t.Frontier[partition]) < below {
			return fmt.Errorf("it was last up to date with compacted topic %s at %s, longer ago than the topic's "+
				"delete.retention.ms of %d, so Kafka may have dropped deletes; drop the table and run "+
				"`icefence offsets replay --table %s --from earliest`, or only replay it to keep rows that may "+
				"have been deleted", t.name, caughtUp.UTC().Format(time.RFC3339),
				retention.TombstoneTime.Milliseconds(), d.name)
		}
	}
	return nil
}
