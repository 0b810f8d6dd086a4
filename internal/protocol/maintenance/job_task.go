package maintenance

import (
	"errors"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// jobTask is one task of a job, and the [Commit] that puts its outputs in the place of its inputs.
type jobTask struct {
	*Task
	run *run
	// rows is set once a redrive's new rows are on their way to their tables.
	rows Delivery
	// delivered is set once those tables have them all.
	delivered bool
}

// planJob asks for at most that many tasks.
func (t *Table) planJob(r *run, tasks int) {
	request := ledger.JobPlanRequest{Job: r.job, Tasks: tasks, Skip: slices.Clone(r.read), Sequence: r.sequence}
	for _, task := range r.tasks {
		request.Skip = append(request.Skip, pathsOf(task.Task.Task)...)
	}
	r.planWanted = false
	t.callForJob(Call{Kind: PlanJob, Job: request})
}

func (t *Table) startJobTasks(r *run, plan ledger.JobPlan) {
	r.BytesLeft = plan.Bytes
	for _, task := range r.tasks {
		r.BytesLeft += bytesOf(task.Task.Task)
	}
	for _, planned := range plan.Tasks {
		k := &jobTask{run: r}
		planned.Retype = r.job.Retype
		k.Task = t.submit(planned, k, 0)
		r.tasks = append(r.tasks, k)
		t.dest.Enqueue(k)
	}
}

func pathsOf(task control.RewriteTask) (paths []string) {
	for _, group := range task.Groups {
		for _, input := range group.Inputs {
			paths = append(paths, input.Path)
		}
	}
	return paths
}

func bytesOf(task control.RewriteTask) (bytes int64) {
	for _, group := range task.Groups {
		for _, input := range group.Inputs {
			bytes += input.Bytes
		}
	}
	return bytes
}

func (k *jobTask) taskDecided(*Task) {
	switch {
	case !slices.Contains(k.run.tasks, k):
	case k.run.job.Redrive != nil:
		k.deliverRows()
	default:
		k.table.dest.Wake()
	}
}

func (k *jobTask) taskEnded(task *Task, cause error, unread string) {
	t, r := k.table, k.run
	t.dest.Dequeue(k)
	r.tasks, r.planWanted = slices.DeleteFunc(r.tasks, func(other *jobTask) bool { return other == k }), true
	if k.rows != nil {
		k.rows.Withdraw()
	}
	if cause == nil || r != t.jobs.run {
		return
	}
	// A first lasting failure may only mean that another engine has replaced the file.
	unusable := task.lasting && slices.Contains(r.unreadable, unread)
	if task.lasting && unread != "" && !unusable {
		r.unreadable = append(r.unreadable, unread)
	}
	switch {
	case errors.Is(cause, ErrRowsUnusable):
		r.onBatchFailed(cause, pathsOf(task.Task))
	case r.job.Redrive != nil && unusable:
		r.onBatchFailed(cause, []string{unread})
	case r.job.Redrive != nil:
		r.onBatchFailed(cause, nil)
	case task.lossy != "" || unusable:
		r.ending, r.lossy = cause, task.lossy
		return
	}
	t.jobFailed(cause)
}

// Ready lets dead letters leave only once their tables have the rows.
func (k *jobTask) Ready() bool {
	awaitsRows := k.run.job.Redrive != nil && !k.delivered && guard.RowsFirst.On()
	return k.decided && !awaitsRows && k.run.ending == nil && k.table.mayRunJob()
}

func (k *jobTask) Step(state *ledger.State) (ledger.Step, error) {
	switch {
	case k.Task.Task.UUID != k.table.dest.Head().UUID || state.CheckAge(k.Files) != nil:
		return ledger.Step{}, errOutdated
	case !k.table.storesJob(k.run.job.ID):
		return ledger.Step{}, errOtherJob
	case k.redriven != nil:
		job := *state.Job
		job.Redriven += k.redriven.Letters
		state.Job = &job
	}
	k.table.hasTurn = false
	return ledger.Step{Rewrite: new(k.Rewrite)}, nil
}

func (k *jobTask) Landed() {
	t, r, bytes := k.table, k.run, bytesOf(k.Task.Task)
	t.jobs.failures = 0
	t.planner.Counts.RewrittenBytes += k.Files.Bytes
	r.BytesDone, r.BytesLeft = r.BytesDone+bytes, max(0, r.BytesLeft-bytes)
	if k.redriven != nil {
		r.onBatchDone(k)
	}
	k.end(nil, "")
}

func (k *jobTask) Failed(cause error) {
	if errors.Is(cause, ledger.ErrInputGone) && k.run.job.Retype != nil {
		cause = nil // Updates of a keyed table replace files all the time.
	}
	k.attempts++
	if cause == nil || k.attempts == maxAttempts || errors.Is(cause, ledger.ErrRefused) {
		k.end(cause, "")
	}
}
