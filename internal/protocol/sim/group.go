package sim

import (
	"slices"
	"time"

	"github.com/icefence/icefence/internal/protocol/claim"
)

const sessionTimeout = 4 * time.Second

// group is the workers' consumer group. It rebalances cooperatively: a partition gets its next owner
// only once the last one has handed it over or has been evicted.
type group struct {
	*world
	members []*worker
	// salt decides who should own what.
	salt       int
	rebalances int
}

func (g *group) join(w *worker) {
	g.members = append(g.members, w)
	g.rebalance()
}

func (g *group) leave(w *worker) {
	g.members = slices.DeleteFunc(g.members, func(member *worker) bool { return member == w })
	w.revoking = nil
	g.eachPartition(func(p *partition) {
		if p.owner == w {
			p.owner = nil
		}
	})
	g.rebalance()
}

// evict takes a member's partitions without its knowledge. It reads on as a zombie until it finds out.
func (g *group) evict(w *worker, findsOutIn time.Duration) {
	if !slices.Contains(g.members, w) {
		return
	}
	g.happen("a worker is evicted", w.name)
	lost := claim.Partitions{}
	g.eachPartition(func(p *partition) {
		if p.owner == w {
			lost[p.name] = append(lost[p.name], p.index)
		}
	})
	w.evicted = true
	g.leave(w)
	w.after(w.callbacks.delay(g.now, findsOutIn), func() {
		w.step(claim.Lost{Partitions: lost})
		w.evicted = false
		if !w.dead {
			g.join(w)
		}
	})
}

// watch evicts the member if it is still silent when its session ends.
func (g *group) watch(w *worker) {
	g.after(sessionTimeout, func() {
		if w.dead || w.frozen {
			g.evict(w, g.between(0, 10*time.Second))
		}
	})
}

func (g *group) rebalance() {
	g.rebalances++
	for i, w := range g.members {
		if w.revoking != nil {
			continue
		}
		assigned, revoked, n := claim.Partitions{}, claim.Partitions{}, g.salt
		g.eachPartition(func(p *partition) {
			n++
			switch wanted := n%len(g.members) == i; {
			case wanted && p.owner == nil:
				p.owner, assigned[p.name] = w, append(assigned[p.name], p.index)
			case !wanted && p.owner == w:
				revoked[p.name] = append(revoked[p.name], p.index)
			}
		})
		if len(assigned) > 0 {
			g.tell(w, claim.Assigned{Partitions: assigned})
		}
		if len(revoked) > 0 {
			w.revoking = revoked
			g.tell(w, claim.Revoked{Partitions: revoked})
		}
	}
}

func (g *group) tell(w *worker, in claim.Input) {
	w.after(w.callbacks.delay(g.now, g.between(time.Millisecond, 50*time.Millisecond)), func() { w.step(in) })
}

func (g *group) handedOver(w *worker) {
	g.eachPartition(func(p *partition) {
		if p.owner == w && slices.Contains(w.revoking[p.name], p.index) {
			p.owner = nil
		}
	})
	w.revoking = nil
	g.rebalance()
}
