package sim

import (
	"strconv"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/round"
)

// This file gives a run a keyed table: its records, its settings, and what an operator does about its stops.

const (
	deletesSuffix = "_deletes"
	// Half of the records go to a few hot keys, so that they meet. The others leave files that die slowly.
	maxKeys, hotKeys = 16, 4
)

// keying is the settings of a run's keyed table.
type keying struct {
	// keyedTable is empty if the run has none.
	keyedTable string
	// keySetting is what the processes that start now are given.
	keySetting keySetting
	// scattered sends each key to any partition. Otherwise a key moves only when its topic gains a partition.
	scattered bool
	// tombstoneTime, if set, makes the topics compacted, with that delete.retention.ms.
	tombstoneTime time.Duration
}

type keySetting int

const (
	byArrival keySetting = iota
	byOrder
	// noKey makes the table a log of its changes.
	noKey
)

var keySettings = []keySetting{byArrival, byOrder, noKey}

// keyOf returns nil unless the setting gives the table a key.
func (s keySetting) keyOf(t *table) *control.Key {
	if t.deletes == nil || s == noKey {
		return nil
	}
	key := &control.Key{Fields: []int{1}, Deletes: t.deletes.name}
	if s == byOrder {
		key.Order = "version"
	}
	return key
}

// routingOf stands in for the hash of a topic's routing, which covers the keys of its tables.
func (s keySetting) routingOf(of *stream) string {
	if of.keyed == nil {
		return ""
	}
	return "key-setting-" + strconv.Itoa(int(s))
}

type changeKind int

const (
	upserts changeKind = iota
	deletes
	truncates
)

// change is what a record does to the keyed table.
type change struct {
	does changeKind
	key  int
	// version is a row's value in the order column.
	version int64
}

func (c change) touches(key int) bool { return c.does == truncates || c.key == key }

// addKeyed makes one of the stream's tables the keyed table, and feeds the deletes table too.
func (w *world) addKeyed(s *stream, t *table) {
	s.keyed, t.deletes = t, w.catalog.table(t.name+deletesSuffix)
	s.targets, t.deletes.streams = append(s.targets, t.deletes), append(t.deletes.streams, s)
}

func (s *stream) bitOf(t *table) tableSet { return 1 << s.indexOf(t) }

// drawChange gives a new record its change. Both readings agree about the keyed table and its dead letters.
func (w *world) drawChange(r *record) {
	p := r.partition
	bit := p.bitOf(p.keyed)
	r.routes[1] = r.routes[1]&^(bit|bit<<1) | r.routes[0]&(bit|bit<<1)
	if r.kind != tombstone && r.routes[0]&(bit|bit<<1) == 0 {
		return
	}
	// Versions mostly rise with time.
	keys := pick(w, []int{hotKeys, maxKeys})
	c := change{key: w.random.IntN(keys), version: int64(w.now.Seconds()) + w.random.Int64N(3)}
	if !w.scattered {
		c.key = int(p.index) + len(p.partitions)*w.random.IntN(max(1, keys/len(p.partitions)))
	}
	if r.kind == tombstone {
		c.does = deletes
		if w.chance(0.05) {
			c.does = truncates
		}
	}
	r.change = c
	if r.routes[0]&(bit<<1) == 0 {
		r.setChange(c) // A dead letter's change waits for a redrive.
	}
}

func (r *record) setChange(c change) {
	p := r.partition
	route := p.bitOf(p.keyed)
	if c.does != upserts {
		route |= p.bitOf(p.keyed.deletes)
	}
	r.change, r.routes = c, [2]tableSet{r.routes[0] | route, r.routes[1] | route}
}

// changeKey starts every process again under another setting.
func (w *world) changeKey(to keySetting) {
	w.happen("the settings change the key", to)
	w.keySetting, w.keyed().mayStop = to, true
	for _, c := range w.coordinators {
		if !c.superseded {
			c.superseded = true
			c.after(0, func() { c.step(round.Shutdown{}) })
			w.replaceCoordinator()
		}
	}
	for _, k := range w.workers {
		if !k.superseded {
			k.superseded = true
			k.after(0, func() { k.step(claim.Shutdown{}) })
			w.replaceWorker()
		}
	}
}

// mendKeyed deals with the stops that only a keyed table has, and reports whether the message is of one.
func (o *operator) mendKeyed(t *table, message string) bool {
	if mentions(message, errEqualityDelete) {
		t.hasEqualityDelete = false
		return true
	}
	if !mentionsKey(t, message) {
		return false
	}
	o.reached["another key stops a table"]++
	for _, setting := range keySettings {
		if setting != o.keySetting && setting.keyOf(t).Equal(t.state.Key) {
			o.changeKey(setting)
		}
	}
	return true
}

func mentionsKey(t *table, message string) bool {
	for _, stored := range keySettings {
		for _, reported := range keySettings {
			cause := &ledger.KeyError{Stored: stored.keyOf(t), Reported: reported.keyOf(t)}
			if stored != reported && mentions(message, cause) {
				return true
			}
		}
	}
	return false
}
