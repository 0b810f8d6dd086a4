// Package maintenance plans the upkeep of tables: when to compact, expire, purge and sweep, and which worker rewrites
// which files. It hands each result to its table's queue of operations, and commits nothing itself. It is pure.
//
// No record depends on upkeep. So a successor takes no upkeep over, and a failure of upkeep never stops a table. The
// package also runs the jobs that a table stores, retypes and redrives, which any successor goes on with.
package maintenance

import (
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

const (
	// maxCalls bounds the calls in flight.
	maxCalls = 4
	// maxAttempts is how often the commit of a rewrite is tried, and how many failures in a row end a request.
	maxAttempts = 3
)

// The log events of this package.
var (
	Compacted      = status.Info.Event("compacted a table")
	RemovedOrphans = status.Info.Event("removed orphan files")
	// Failed is most often a race with another engine, or a worker that has left.
	Failed       = status.Info.Event("upkeep failed, which holds up no record; will try again")
	KeepsFailing = status.Warn.Event(Failed.Message)
	SetAside     = status.Warn.Event("a data file cannot be merged, and is left as it is for a day")

	JobBegun        = status.Info.Event("began a job")
	JobFinished     = status.Info.Event("finished a job")
	JobGivenUp      = status.Warn.Event("gave a job up")
	JobRetried      = status.Info.Event("a step of a job failed; will try again")
	JobKeepsFailing = status.Warn.Event(JobRetried.Message)
	WideningRefused = status.Warn.Event("a column keeps its type, although records call for a wider one")
)

// Env is what a [Planner] needs of its coordinator.
type Env struct {
	Now    func() time.Time
	Log    status.Logger
	Counts *status.Counts
	NewID  func() string
	// Random returns a number in [0, 1).
	Random   func() float64
	Stopping func() bool
	// StandIn is set in a command's coordinator, which may lack the group's limit on widenings, and so begins none.
	StandIn bool
	// Workers names the live workers that have announced all the features.
	Workers func(features ...string) []string
	// Start begins a call. Its result goes to [Planner.Finish].
	Start func(Call)
	// Assign sends a task to a worker. Its answers go to [Planner.OnRewritten].
	Assign func(worker string, task control.RewriteTask)
	// Decide names a finished task in a transaction, and calls confirmed once the broker has confirmed the transaction.
	Decide func(task string, confirmed func())
	// Answer ends an operator's request.
	Answer func(control.UpkeepResult)
	// Report says how far a job has come.
	Report func(control.JobStatus)
}

// CallKind says what a [Call] does.
type CallKind int

const (
	// Plan chooses the files to compact.
	Plan CallKind = iota
	// Purge deletes the files of the expired snapshots whose grace period is over.
	Purge
	// Sweep purges, and then deletes the orphans that are older than the table's cut-off.
	Sweep
	// Prepare works out the retype that makes some changes of type.
	Prepare
	// PlanJob chooses the next files of a retype or a redrive.
	PlanJob
)

// Call is work in the catalog that commits nothing. It may run beside the table's loads and commits.
type Call struct {
	Kind  CallKind
	Table string
	// Request, Changes and Job are for Plan, Prepare and PlanJob.
	Request ledger.PlanRequest
	Changes []control.TypeChange
	Job     ledger.JobPlanRequest
}

// Result is the outcome of a [Call].
type Result struct {
	Call
	// Tasks come from a plan, and Orphans counts the files that a sweep deleted.
	Tasks    []control.RewriteTask
	Orphans  int
	Prepared ledger.Prepared
	JobPlan  ledger.JobPlan
	Err      error
}

// Planner is the upkeep of all tables during one coordinator's term.
type Planner struct {
	Env
	tables map[string]*Table
	schedule
	// calls counts the calls in flight, and plans counts how many of them are plans.
	calls, plans int
	// running holds, by worker, the task that it has not finished.
	running map[string]*Task
	// waiting holds the tasks that have no worker yet, oldest first. They go before any compaction.
	waiting []*Task
}

// New returns a planner with no tables.
func New(env Env) *Planner {
	return &Planner{Env: env, tables: map[string]*Table{}, running: map[string]*Task{}}
}

func (p *Planner) start(call Call) {
	p.calls++
	p.Start(call)
}

// Finish takes in the result of a call. The next call starts at once, since thousands of tables may wait for theirs.
func (p *Planner) Finish(result Result) {
	p.calls--
	t := p.tables[result.Table]
	t.Watch()
	switch result.Kind {
	case Plan:
		p.plans--
		t.onPlanned(result)
		p.startPlans()
	case Purge, Sweep:
		t.onDeleted(result)
		p.startPurges()
	case Prepare, PlanJob:
		t.onJobCall(result)
	}
}

// DelaysStop reports whether a clean stop should wait for a table's first purge of the term. Without that, a group
// that only runs briefly would never free a file.
func (p *Planner) DelaysStop() bool { return order.Any(p.tables, (*Table).owesFirstPurge) }
