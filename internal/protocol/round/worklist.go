package round

import (
	"maps"
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/protocol/order"
)

// This file keeps a round's work in proportion to the topics and destinations that change.

// maxCalls bounds the loads and swaps in flight.
const maxCalls = 64

// worklist holds the topics and destinations that may have something to do. An input wakes those that it concerns. They
// then stay watched until a tick finds them at rest. Whatever is not watched is at rest, so a tick, a heartbeat and a
// transaction need to look at nothing else.
type worklist struct {
	// topics and destinations are the woken ones, which the current step advances. destinations is served oldest first,
	// so that none starves while calls is at its limit.
	topics       []*topic
	destinations []*destination
	calls        int

	watchedTopics       []*topic
	watchedDestinations []*destination
	// reloads holds when to load each destination if nothing else does.
	reloads order.Agenda
}

// listing says where on the worklist a topic or destination is.
type listing struct{ woken, watched bool }

// wakeAll is for a change that concerns the whole group.
func (t *term) wakeAll() {
	for _, topic := range order.Of(t.topics) {
		topic.wake()
	}
	for _, d := range order.Of(t.destinations) {
		d.Wake()
		d.upkeep.Watch()
	}
}

func (t *topic) wake() {
	w := &t.term.worklist
	if !t.woken {
		t.woken, w.topics = true, append(w.topics, t)
	}
	if !t.watched {
		t.watched, w.watchedTopics = true, append(w.watchedTopics, t)
	}
}

// wakeIfRestless is for the inputs that concern every topic, and change few.
func (t *topic) wakeIfRestless() {
	if !t.atRest() {
		t.wake()
	}
}

// Wake has the destination look at its queue before the current step ends.
func (d *destination) Wake() {
	w := &d.term.worklist
	if !d.woken {
		d.woken, w.destinations = true, append(w.destinations, d)
	}
	if !d.watched {
		d.watched, w.watchedDestinations = true, append(w.watchedDestinations, d)
	}
}

// atRest reports whether the topic has nothing to do, to commit or to tell until an input concerns it.
func (t *topic) atRest() bool {
	return t.ready && t.move == nil && len(t.reports)+len(t.recalled)+len(t.deferred)+len(t.announced) == 0 &&
		!t.repeatFrontier && t.stop == "" && t.health.Calm() && maps.Equal(t.Frontier, t.confirmed)
}

// atRest reports whether the destination has nothing to do or to tell until an input concerns it.
func (d *destination) atRest() bool {
	return len(d.queue) == 0 && !d.calling() && d.problem == nil && d.resolution == nil &&
		d.resolver.wantedSince.IsZero() && !d.needsLoad() &&
		!order.Any(d.topics, func(t *topic) bool { return t.move.awaitsLoad(d) })
}

// onTick wakes what may be waiting for the clock, and stops watching the rest.
func (t *term) onTick() {
	w := &t.worklist
	w.watchedTopics = slices.DeleteFunc(w.watchedTopics, func(topic *topic) bool {
		topic.watched = topic.woken || !topic.atRest()
		return !topic.watched
	})
	w.watchedDestinations = slices.DeleteFunc(w.watchedDestinations, func(d *destination) bool {
		d.watched = d.woken || !d.atRest()
		return !d.watched
	})
	for _, topic := range w.watchedTopics {
		topic.wake()
	}
	for _, d := range w.watchedDestinations {
		d.Wake()
	}
	for name, due := w.reloads.Take(t.now); due; name, due = w.reloads.Take(t.now) {
		t.destinations[name].Wake()
	}
	if t.phase == serving {
		t.upkeep.Tick()
	}
}

// activeTopics returns, by name, some topics that include all that are not at rest.
func (t *term) activeTopics() []*topic {
	slices.SortFunc(t.worklist.watchedTopics, func(a, b *topic) int { return strings.Compare(a.name, b.name) })
	return slices.Clone(t.worklist.watchedTopics)
}

// activeDestinations returns, by name, the destinations that pass a test which none passes at rest.
func (t *term) activeDestinations(test func(*destination) bool) (found []*destination) {
	for _, d := range t.worklist.watchedDestinations {
		if test(d) {
			found = append(found, d)
		}
	}
	slices.SortFunc(found, byName)
	return found
}

// anyActive reports whether some destination passes a test which none passes at rest. It begins with the newest, since
// the oldest are the first to be done.
func (t *term) anyActive(test func(*destination) bool) bool {
	for _, d := range slices.Backward(t.worklist.watchedDestinations) {
		if test(d) {
			return true
		}
	}
	return false
}

func byName(a, b *destination) int { return strings.Compare(a.name, b.name) }

func (w *worklist) advanceTopics() {
	for len(w.topics) > 0 {
		t := w.topics[0]
		w.topics, t.woken = w.topics[1:], false
		if t.term.topics[t.name] == t {
			t.advance()
		}
	}
}

func (w *worklist) advanceDestinations() {
	for len(w.destinations) > 0 && w.calls < maxCalls {
		d := w.destinations[0]
		w.destinations, d.woken = w.destinations[1:], false
		d.advance()
	}
}

// Overlooked names a topic or destination that has something to do and that nothing watches, or returns "". It looks at
// all of them, and is for the simulator to call after a [Tick].
func (c *Core) Overlooked() string {
	if !c.Leading() {
		return ""
	}
	for name, t := range order.Of(c.term.topics) {
		if !t.watched && !t.atRest() {
			return "topic " + name
		}
	}
	for name, d := range order.Of(c.term.destinations) {
		if !d.watched && !d.atRest() || !d.indexed() {
			return "destination " + name
		}
		if d.upkeep.Overlooked() {
			return "the upkeep of " + name
		}
	}
	return ""
}
