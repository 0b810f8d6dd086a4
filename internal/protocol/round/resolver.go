package round

import (
	"bytes"
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/status"
)

// This file chooses the worker that resolves a keyed table. Any worker gives the same answer, but a new one must first
// index the table. So a table keeps its resolver for as long as that worker has a partition.

// maxResolverFailures is how many tasks in a row may fail before another worker is tried. The first worker's disk may
// be at fault.
const maxResolverFailures = 3

// resolver is a keyed table's worker.
type resolver struct {
	// worker is empty while the table has none. last is the latest worker, of this term or an earlier one.
	worker, last string
	// failures counts the worker's tasks that have failed in a row.
	failures int
	// wantedSince is when the table began to wait for a worker, or zero.
	wantedSince time.Time
}

// resolvers is the workers that a term can choose from.
type resolvers struct {
	// live is the workers as of liveAt. Many tables may ask at once, and the answer takes a look at every partition.
	live   []string
	liveAt time.Time
	// helper is a command's process, which serves while the group has no worker.
	helper string
	// heardAt holds when each worker last spoke of any task, if that was lately.
	heardAt map[string]time.Time
}

func (t *term) offerHelper(worker string) {
	if worker != "" {
		t.resolvers.helper = worker
	}
}

// mayResolve reports whether a worker may keep the tables that it resolves.
func (t *term) mayResolve(worker string) bool {
	return t.health.Holds(worker) || worker == t.resolvers.helper
}

func (t *term) hearResolver(worker string) {
	rs := &t.resolvers
	if !t.mayResolve(worker) {
		return
	}
	if _, known := rs.heardAt[worker]; !known {
		maps.DeleteFunc(rs.heardAt, func(_ string, at time.Time) bool { return t.isSilentSince(at) })
	}
	rs.heardAt[worker] = t.now
}

func (t *term) isSilentSince(at time.Time) bool {
	return t.control.readThrough.Sub(at) > SilenceTimeout
}

// giveUpIfSilent takes a worker out of every choice until it is heard again, if it has a task from that time and says
// nothing of any task. A worker that is busy with other tables is not silent. The next round shows who is there.
func (t *term) giveUpIfSilent(worker string, givenAt time.Time) {
	if !t.mayResolve(worker) || !t.isSilentSince(givenAt) || !t.isSilentSince(t.resolvers.heardAt[worker]) {
		return
	}
	t.log(ResolverSilent, "worker", status.Name(worker))
	t.health.ForgetWorker(worker)
	t.resolvers.liveAt, t.rounds.wanted = time.Time{}, true
	if worker == t.resolvers.helper {
		t.resolvers.helper = ""
	}
}

func (t *term) candidates() []string {
	rs := &t.resolvers
	if !rs.liveAt.Equal(t.now) {
		rs.live, rs.liveAt = t.health.Workers(control.FeatureKeyed), t.now
	}
	if len(rs.live) == 0 && rs.helper != "" {
		return []string{rs.helper}
	}
	return rs.live
}

// reviewResolver finds a resolver for a table that has none, or whose worker has gone or keeps failing. It reports
// whether the table has lost the resolver that it had.
func (d *destination) reviewResolver() (lost bool) {
	t, r := d.term, &d.resolver
	failing := r.failures >= maxResolverFailures
	if r.worker != "" && !failing && t.mayResolve(r.worker) {
		return false
	}
	lost, r.worker, r.failures = r.worker != "", "", 0
	candidates := t.candidates()
	if failing && len(candidates) > 1 {
		candidates = slices.DeleteFunc(slices.Clone(candidates), func(worker string) bool { return worker == r.last })
	}
	switch {
	case slices.Contains(candidates, r.last):
		r.worker = r.last
	// A new term waits for its first round, in which the last resolver may still answer. A stand-in with only its
	// command's worker does not, since that round may be a whole interval away.
	case len(candidates) > 0 && (t.rounds.collected || t.cfg.StandIn && candidates[0] == t.resolvers.helper):
		r.worker = rendezvous(d.name, candidates)
		r.last = r.worker
		d.knownChanged()
		t.log(ChoseResolver, "table", d.name, "worker", status.Name(r.worker))
	}
	if r.worker != "" {
		r.wantedSince = time.Time{}
	} else if r.wantedSince.IsZero() {
		r.wantedSince = t.now
	}
	return lost
}

// rendezvous returns the worker with the highest hash for the table, which spreads tables evenly.
func rendezvous(table string, workers []string) string {
	return slices.MaxFunc(workers, func(a, b string) int {
		hashA, hashB := sha256.Sum256([]byte(table+"\x00"+a)), sha256.Sum256([]byte(table+"\x00"+b))
		return bytes.Compare(hashA[:], hashB[:])
	})
}
