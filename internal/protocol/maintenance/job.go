package maintenance

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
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
)

const errOtherJob ledger.Refusal = "the table's job has changed"

const (
	// progressInterval spaces the answers to a request whose job is under way.
	progressInterval = time.Second
	// workerPatience is how long a task may find no worker before that is a problem. A new leader needs a while to hear
	// from the workers.
	workerPatience = 10 * time.Second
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

func (t *Table) reportEnd(ended *ledger.EndedJob, progress control.JobProgress) {
	if j := &t.jobs; j.asked != nil && j.asked.ID == ended.ID {
		j.asked = nil
	}
	progress.Redriven, progress.BytesLeft = ended.Redriven, 0
	t.planner.Report(control.JobStatus{
		ID: ended.ID, Table: t.name, JobProgress: progress, Done: true, Error: ended.Error,
	})
}

func (t *Table) reportProgress() {
	j, p := &t.jobs, t.planner
	if p.Now().Sub(j.saidAt) < progressInterval {
		return
	}
	j.saidAt = p.Now()
	if j.run != nil && j.run.followed {
		p.Report(control.JobStatus{ID: j.run.job.ID, Table: t.name, JobProgress: t.progress()})
	}
	if j.asked != nil && !t.storesJob(j.asked.ID) {
		waiting := control.JobProgress{Problem: t.jobProblem()}
		if j.run != nil {
			waiting.Problem = cmp.Or(waiting.Problem, "it waits for the table's "+j.run.job.Feature()+" to end")
		}
		p.Report(control.JobStatus{ID: j.asked.ID, Table: t.name, JobProgress: waiting})
	}
}

func (t *Table) progress() (progress control.JobProgress) {
	if r := t.jobs.run; r != nil {
		progress = r.JobProgress
	}
	if stored := t.dest.Head().State.Job; stored != nil {
		progress.Redriven = stored.Redriven
	}
	progress.Problem = t.jobProblem()
	return progress
}

func (t *Table) jobProblem() string {
	switch j := &t.jobs; {
	case t.dest.Problem() != nil:
		return t.dest.Problem().Message
	case slices.ContainsFunc(t.tasks, (*Task).stranded):
		return ErrNoTasker.Error()
	case j.failures >= maxAttempts:
		return sentence(j.failure)
	case j.run != nil:
		return j.run.Problem
	}
	return ""
}

// Job describes the job that is under way or about to begin, or returns nil.
func (t *Table) Job() *status.Job {
	j := &t.jobs
	switch stored, due := t.dest.Head().State.Job, t.dueWidenings(); {
	case stored != nil && stored.Retype != nil:
		return status.NewJob(stored.ID, stored.Feature(), stored.Retype.Changes, t.progress())
	case stored != nil:
		return status.NewJob(stored.ID, stored.Feature(), nil, t.progress())
	case j.asked == nil && len(due) > 0:
		return status.NewJob("", control.FeatureRetype, due, t.progress())
	}
	return nil
}

func (t *Table) beginJob() {
	switch asked, due := t.jobs.asked, t.dueWidenings(); {
	case asked != nil && asked.Redrive != nil:
		t.storeJob(ledger.Job{ID: asked.ID, Redrive: &control.Redrive{Target: asked.Redrive.Target}})
	case asked != nil:
		t.callForJob(Call{Kind: Prepare, Changes: []control.TypeChange{*asked.Retype}})
	case t.jobs.singly && len(due) > 0:
		t.callForJob(Call{Kind: Prepare, Changes: due[:1]})
	case len(due) > 0:
		t.callForJob(Call{Kind: Prepare, Changes: due})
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

// storeJob begins a job, or stores the running one anew.
func (t *Table) storeJob(job ledger.Job) {
	step := ledger.Step{Job: true}
	if job.Retype != nil {
		step = ledger.Step{Retype: &ledger.RetypeStep{Retype: *job.Retype}}
	}
	t.commitState(step, func(state *ledger.State) { state.Job = &job }, func() {
		t.planner.Log(JobBegun, "table", t.name, "job", describe(job))
	})
}

// endJob ends the running job, with the step that finishes it or with one that only stores the state.
func (t *Table) endJob(cause error, step ledger.Step) {
	r := t.jobs.run
	t.commitState(step, func(state *ledger.State) {
		ended := &ledger.EndedJob{ID: r.job.ID, Redriven: state.Job.Redriven, Error: sentence(cause)}
		state.Job, state.EndedJob = nil, ended
		if r.job.Retype != nil {
			r.settleWidenings(state, cause)
		}
	}, func() {
		if cause == nil {
			t.planner.Log(JobFinished, "table", t.name, "job", describe(r.job))
		} else {
			t.planner.Log(JobGivenUp, "table", t.name, "job", describe(r.job), "error", sentence(cause))
		}
	})
}

func describe(job ledger.Job) string {
	if job.Retype == nil {
		return job.Feature()
	}
	var changes []string
	for _, change := range job.Retype.Changes {
		changes = append(changes, change.Column+" to "+change.To)
	}
	return job.Feature() + " of " + status.List(changes)
}

// stateCommit is the [Commit] that changes a table's job or its widenings.
type stateCommit struct {
	table *Table
	// uuid and job are what the head must still have.
	uuid   string
	job    *ledger.Job
	step   ledger.Step
	change func(*ledger.State)
	landed func()
}

func (t *Table) commitState(step ledger.Step, change func(*ledger.State), landed func()) {
	head := t.dest.Head()
	t.jobs.queued = &stateCommit{t, head.UUID, head.State.Job, step, change, landed}
	t.dest.Enqueue(t.jobs.queued)
	t.dest.Wake()
}

func (c *stateCommit) Ready() bool { return c.table.mayRunJob() || c.table.dest.Head().UUID != c.uuid }

func (c *stateCommit) Step(state *ledger.State) (ledger.Step, error) {
	t := c.table
	if t.dest.Head().UUID != c.uuid || !reflect.DeepEqual(state.Job, c.job) {
		return ledger.Step{}, errOtherJob
	}
	t.hasTurn = false
	t.StoreWidenings(state)
	c.change(state)
	return c.step, nil
}

func (c *stateCommit) Landed() {
	c.end()
	c.table.jobs.failures = 0
	c.landed()
	c.table.followStoredJob()
}

func (c *stateCommit) Failed(cause error) {
	c.end()
	// A file that landed just before the records were held is routine, and must not release them.
	if r := c.table.jobs.run; r != nil && errors.Is(cause, ledger.ErrUnconverted) && c.table.HoldsRecords() {
		r.planWanted = true
		return
	}
	c.table.jobFailed(cause)
}

func (c *stateCommit) end() {
	c.table.jobs.queued = nil
	c.table.dest.Dequeue(c)
}
