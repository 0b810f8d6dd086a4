package maintenance

import (
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/status"
)

// Destination is a table as the coordinator knows it.
type Destination interface {
	// Head is the table as it was last loaded.
	Head() *ledger.Head
	// Problem is nil while the table's loads and commits succeed.
	Problem() *control.Problem
	// Moving and Paused report whether any of the table's topics has a move under way, or is paused.
	Moving() bool
	Paused() bool
	// LoadedSince reports whether Head is at least that recent. If Head is older, LoadedSince asks for a load.
	LoadedSince(time.Time) bool
	// Enqueue adds a commit to the table's queue of operations, and Dequeue takes it out again.
	Enqueue(Commit)
	Dequeue(Commit)
	// Wake says that a queued commit has become ready.
	Wake()
	// Passed returns the frontier of each of the table's topics, or says why one is not known.
	Passed() (map[string]control.Passed, error)
	// Gone reports whether a topic has been deleted, so that its frontier will not move.
	Gone(topic string) bool
	// Deliver sends a redrive's rows to their tables.
	Deliver(passed map[string]control.Passed, rows []control.RedrivenTopic) Delivery
}

// Commit is a commit that upkeep wants: a compaction, an expiry of snapshots, or a step of a job.
type Commit interface {
	// Ready reports whether the commit could be sent now.
	Ready() bool
	// Step returns what to commit onto the table's head, and changes state to what is stored with it.
	Step(state *ledger.State) (ledger.Step, error)
	Landed()
	// Failed is called after any error. If the commit did land despite the error, repeating it is harmless or is
	// refused.
	Failed(cause error)
}

// Table is one table's upkeep.
type Table struct {
	planner *Planner
	name    string
	dest    Destination
	watched bool
	// oldestExpected returns the creation time of the oldest file that a report holds for the table, or ms if that is
	// earlier.
	oldestExpected func(ms int64) int64

	compaction
	deletion
	jobs jobs
	// tasks holds the tasks that have been given out and have not ended, oldest first.
	tasks []*Task
	// hasTurn lets a commit of upkeep go before waiting reports, because the upkeep had to wait for the last append.
	hasTurn bool
	// failures counts the failures since the last compaction or request.
	failures int
	request  *request
}

// Add begins the upkeep of a table. oldestExpected returns the creation time of the oldest reported file that the table
// does not have yet, or ms if that is earlier.
func (p *Planner) Add(name string, dest Destination, oldestExpected func(ms int64) int64) *Table {
	p.tables[name] = &Table{planner: p, name: name, dest: dest, oldestExpected: oldestExpected}
	return p.tables[name]
}

// wanted reports whether upkeep applies to the table, as its head and its pauses stand.
func (t *Table) wanted() bool {
	head := t.dest.Head()
	return head.Upkeep.Enabled && head.State.Epoch > 0 && (t.request != nil || !t.dest.Paused())
}

// fit reports whether the table is fit for upkeep. A commit to a damaged table would hide the damage.
func (t *Table) fit() bool { return t.wanted() && t.dest.Problem() == nil && !t.dest.Moving() }

func (t *Table) active() bool { return !t.planner.Stopping() && t.fit() }

// HasTurn reports whether a ready commit goes before waiting reports. Appends and upkeep take turns when both wait.
func (t *Table) HasTurn() bool { return t.hasTurn || t.HoldsRecords() }

// Appended is called after an append of that many files. before is the state that the append replaced.
func (t *Table) Appended(files int, before ledger.State) {
	t.Watch()
	t.countFiles(files)
	t.hasTurn = (t.anyDecided() && (t.active() || t.jobs.run != nil)) || t.request.Ready() || t.jobs.queued != nil
	t.sweepDue = t.sweepDue || (before.CutoffMs > 0 && t.dest.Head().State.CutoffMs > before.CutoffMs)
}

func (t *Table) fail(cause error) {
	p := t.planner
	t.failures++
	p.Counts.FailedUpkeep++
	t.planAt = p.Now().Add(min(planInterval<<min(t.failures-1, 8), 10*time.Minute))
	event := Failed
	if t.failures >= maxAttempts {
		event = KeepsFailing
	}
	p.Log(event, "table", t.name, "error", status.Sentence("%v", cause), "failures", t.failures)
	if t.request != nil {
		t.planAt = p.Now()
		if t.failures >= maxAttempts {
			t.request.answer(cause)
		}
	}
}
