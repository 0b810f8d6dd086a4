package round

import (
	"slices"

	"github.com/icefence/icefence/internal/protocol/order"
)

// This file lists the few destinations that need a look although they are at rest, so that nothing has to search for
// them among thousands.

// topicIndex holds some of a topic's destinations.
type topicIndex struct {
	// keyed holds the keyed tables, and contested holds the tables that another group has or was handed progress in.
	keyed, contested map[string]*destination
	// marked holds the first destinations by name that have had a commit.
	marked []*destination
}

// reindex must follow each change of the destination's head, absences or last commit.
func (d *destination) reindex() {
	for _, t := range d.topics {
		t.index(d)
	}
	include(d.term.gapped, d, d.hasGaps())
}

func (t *topic) index(d *destination) {
	include(t.keyed, d, d.isKeyedIn(t))
	include(t.contested, d, d.isContestedIn(t))
	at, listed := slices.BinarySearchFunc(t.marked, d, byName)
	if !listed && at < maxMarkedCommits && d.lastCommit.Number > 0 {
		t.marked = slices.Insert(t.marked[:min(len(t.marked), maxMarkedCommits-1)], at, d)
	}
}

func include(set map[string]*destination, d *destination, belongs bool) {
	if belongs {
		set[d.name] = d
	} else {
		delete(set, d.name)
	}
}

func (d *destination) isKeyedIn(t *topic) bool {
	return d.head.Key() != nil || d.stored(t).CaughtUpMs > 0
}

func (d *destination) isContestedIn(t *topic) bool {
	stored := d.stored(t)
	return len(d.head.Others) > 0 || stored.Successor() != ""
}

func (d *destination) hasGaps() bool {
	for _, stored := range d.head.State.Topics {
		if len(stored.Gaps) > 0 {
			return true
		}
	}
	return d.hasUnstoredGaps()
}

// indexed reports whether every list that must hold the destination does.
func (d *destination) indexed() bool {
	return (d.term.gapped[d.name] != nil || !d.hasGaps()) && !order.Any(d.topics, func(t *topic) bool {
		return t.keyed[d.name] == nil && d.isKeyedIn(t) || t.contested[d.name] == nil && d.isContestedIn(t) ||
			d.lastCommit.Number > 0 && len(t.marked) < maxMarkedCommits && !slices.Contains(t.marked, d)
	})
}
