package maintenance

import (
	"cmp"
	"errors"
	"reflect"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/status"
)

// This file begins, follows and ends a table's job: a retype or a redrive. The table stores the job, and its files show
// what is left to do. So a successor needs nothing else, and any step may be repeated.

// Why a request for a job is not carried out, or a job ends early.
var (
	ErrNoJob     = errors.New("the table has no such job")
	ErrCancelled = errors.New("it was cancelled")
	ErrNoTable   = errors.New("the table does not exist")
	ErrNoTasker  = errors.New("no worker can rewrite the table's files; start a worker of this release")
	// ErrOlderWorkers refuses a retype, since the workers' records would wait once the command has ended.
	ErrOlderWorkers = errors.New(
		"all workers are of an earlier release, and cannot convert the files that they hold; upgrade at least one")
)

type jobs struct {
	// asked is a request whose job is not stored yet.
	asked *control.JobRequest
	// helper is the process of the last request. It does the tasks that no worker of the group can.
	helper string
	// run is nil unless the table stores a job.
	run *run
	widenings

	// calling is set while a call for the job is in flight, and queued while a commit of its state waits.
	calling bool
	queued  *stateCommit
	// After a failure, the next step waits until retryAt, and for a load that began after failedAt.
	failedAt, retryAt time.Time
	failures          int
	failure           error
	saidAt            time.Time
}

// run is what one term knows of a stored job.
type run struct {
	job ledger.Job
	// followed is set once a request has named the job.
	followed bool
	// ending, if set, is why the job must be given up.
	ending error
	// planWanted is set until a plan has been asked for, and again whenever a task ends.
	planWanted bool
	tasks      []*jobTask
	// unreadable holds the inputs that have had a lasting failure.
	unreadable []string
	control.JobProgress
	retyping
	redriving
}

// RequestJob takes in a request, which must name the table.
func (t *Table) RequestJob(event *control.JobRequest) {
	t.Watch()
	j := &t.jobs
	if j.asked != nil && j.asked.ID != event.ID && !t.storesJob(event.ID) {
		t.endRequest(event, ErrBusy)
		return
	}
	j.helper, j.saidAt, j.retryAt = cmp.Or(event.Worker, j.helper), time.Time{}, time.Time{}
	if t.storesJob(event.ID) {
		t.followStoredJob()
		j.run.follow(event)
	} else {
		j.asked, j.failedAt = event, t.planner.Now()
	}
}

func (r *run) follow(request *control.JobRequest) {
	r.followed = true
	if request.Cancel {
		r.ending = ErrCancelled
	}
}

func (t *Table) storesJob(id string) bool {
	stored := t.dest.Head().State.Job
	return stored != nil && stored.ID == id
}

func (t *Table) endRequest(request *control.JobRequest, cause error) {
	if t.jobs.asked == request {
		t.jobs.asked = nil
	}
	t.planner.Report(control.JobStatus{ID: request.ID, Table: t.name, Done: true, Error: sentence(cause)})
}

func sentence(cause error) string {
	if cause == nil {
		return ""
	}
	return status.Sentence("%v", cause)
}

// mayRunJob reports whether the table is fit for a job's commits. Unlike upkeep, a job cannot be switched off.
func (t *Table) mayRunJob() bool {
	return t.dest.Head().UUID != "" && t.dest.Problem() == nil && !t.dest.Moving() && !t.planner.Stopping()
}

func (t *Table) advanceJob() {
	j := &t.jobs
	t.followStoredJob()
	if j.run == nil && j.asked == nil && len(t.dueWidenings()) == 0 {
		j.failures, j.helper, j.singly = 0, "", false
		return
	}
	t.reportProgress()
	if problem := t.dest.Problem(); j.asked != nil && j.queued == nil && problem != nil && problem.Stop {
		t.endRequest(j.asked, errors.New(problem.Message))
	}
	if j.calling || j.queued != nil || t.planner.Now().Before(j.retryAt) || !t.dest.LoadedSince(j.failedAt) {
		return
	}
	t.reviewRequest()
	switch r := j.run; {
	case !t.mayRunJob() || t.planner.calls >= maxCalls:
	case r == nil:
		t.beginJob()
	case r.ending != nil:
		t.endJob(r.ending, ledger.Step{Job: true})
	case r.job.Retype != nil:
		t.advanceRetype(r)
	default:
		t.advanceRedrive(r)
	}
}

// reviewRequest answers a request that needs no new job. The head must be as recent as the request.
func (t *Table) reviewRequest() {
	j, head := &t.jobs, t.dest.Head()
	switch asked, ended := j.asked, head.State.EndedJob; {
	case asked == nil:
	case t.storesJob(asked.ID):
		j.run.follow(asked)
		j.asked = nil
	case ended != nil && ended.ID == asked.ID:
		t.reportEnd(ended, control.JobProgress{})
	case head.UUID == "":
		t.endRequest(asked, ErrNoTable)
	case asked.Retype == nil && asked.Redrive == nil:
		t.endRequest(asked, ErrNoJob)
	case asked.Retype != nil && len(t.planner.Workers()) > 0 && len(t.planner.Workers(control.FeatureRetype)) == 0:
		t.endRequest(asked, ErrOlderWorkers)
	}
}

// followStoredJob makes run match the head, whichever coordinator's commit has changed that.
func (t *Table) followStoredJob() {
	j, state := &t.jobs, &t.dest.Head().State
	stored, was := state.Job, j.run
	if was == nil && stored == nil ||
		was != nil && t.storesJob(was.job.ID) && reflect.DeepEqual(was.job.Retype, stored.Retype) {
		return
	}
	j.run = nil
	t.dropTasks(func(task *Task) bool {
		return task.Task.Reported == nil && task.Task.Filter == nil
	})
	if stored != nil {
		j.run = &run{job: *stored, planWanted: true}
	}
	switch {
	case was == nil:
	case t.storesJob(was.job.ID):
		j.run.followed = was.followed
	case state.EndedJob != nil && state.EndedJob.ID == was.job.ID:
		t.reportEnd(state.EndedJob, was.JobProgress)
	default:
		t.reportEnd(&ledger.EndedJob{ID: was.job.ID, Error: ErrNoJob.Error() + " any more"}, was.JobProgress)
	}
	t.planWanted = t.planWanted || (was != nil && was.BytesDone > 0)
}

func (t *Table) beginJob() {
	switch asked, due := t.jobs.asked, t.dueWidenings(); {
	case asked != nil && asked.Redrive != nil:
		t.storeJob(ledger.Job{ID: asked.ID, Redrive: &control.Redrive{}})
	case asked != nil:
		t.callForJob(Call{Kind: Prepare, Changes: []control.TypeChange{*asked.Retype}})
	case t.jobs.singly && len(due) > 0:
		t.callForJob(Call{Kind: Prepare, Changes: due[:1]})
	case len(due) > 0:
		t.callForJob(Call{Kind: Prepare, Changes: due[:min(len(due), ledger.MaxWidenings)]})
	}
}

func (t *Table) callForJob(call Call) {
	call.Table, t.jobs.calling = t.name, true
	t.planner.start(call)
}

func (t *Table) onJobCall(result Result) {
	t.jobs.calling = false
	t.followStoredJob()
	switch r := t.jobs.run; {
	case result.Kind == Prepare:
		t.onPrepared(result)
	case r == nil || r.job.ID != result.Job.Job.ID || r.job.Retype != result.Job.Job.Retype:
	case result.Err != nil:
		t.jobFailed(result.Err)
	case r.job.Retype != nil:
		t.onRetypePlanned(r, result.JobPlan)
	default:
		t.onRedrivePlanned(r, result)
	}
	if r := t.jobs.run; r != nil && result.Kind == PlanJob &&
		errors.Is(result.Err, ledger.ErrRefused) && !errors.Is(result.Err, ledger.ErrRetypeOutdated) {
		r.ending = result.Err
	}
	t.advanceJob()
}

// jobFailed has the job go on from what the table holds, after a pause.
func (t *Table) jobFailed(cause error) {
	j, p := &t.jobs, t.planner
	j.failures++
	j.failure, j.failedAt = cause, p.Now()
	j.retryAt = p.Now().Add(pauseAfter(j.failures))
	event := JobRetried
	if j.failures >= maxAttempts {
		event = JobKeepsFailing
	}
	p.Log(event, "table", t.name, "error", sentence(cause), "failures", j.failures)
	if r := j.run; r != nil {
		r.planWanted, r.holdUntil = true, time.Time{}
		r.outdated = r.outdated || errors.Is(cause, ledger.ErrRetypeOutdated)
	}
}

// pauseAfter is none after a first failure, which is most often a lost race, and grows to about half a minute.
func pauseAfter(failures int) time.Duration { return time.Second<<min(failures-1, 5) - time.Second }
