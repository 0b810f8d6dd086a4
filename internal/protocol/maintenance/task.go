package maintenance

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/status"
)

// This file gives rewrite tasks to workers and follows them until their results are decided. Compaction, replays
// and jobs all use it.

const (
	// taskSilence is how long a worker may send no word of its task before the task is dropped.
	taskSilence = 20 * time.Second
	// workerPatience is how long a task may find no worker before that is a problem. A new leader needs a while to hear
	// from the workers.
	workerPatience = 10 * time.Second
)

// ErrSilent ends a task whose worker has stopped reporting progress.
var ErrSilent = errors.New("says nothing of its rewrite")

// Task is a rewrite that has been given to a worker, or waits for one.
type Task struct {
	ledger.Rewrite
	table            *Table
	owner            owner
	worker           string
	givenAt, heardAt time.Time
	notBefore        time.Time
	// unwanted is set while the task waits because there is nobody at all to take it.
	unwanted bool
	// decided is set once the broker has confirmed that the worker's files count.
	decided bool
	// lasting is set if the task failed because of an input itself, and not because of its store.
	lasting bool
	// lossy and redriven are as in [control.Rewritten].
	lossy    string
	redriven *control.Redriven
	// attempts counts the commits of its result that have failed.
	attempts int
}

// owner is what a task was started for.
type owner interface {
	taskDecided(*Task)
	// taskEnded is the last call. cause is nil unless the worker failed, and unread may then name the input at fault.
	taskEnded(task *Task, cause error, unread string)
}

// idle returns the workers that have no task.
// helper is a process outside the group, which serves if there is no worker.
func (p *Planner) idle(workers []string, helper string) []string {
	if len(workers) == 0 && helper != "" {
		workers = []string{helper}
	}
	return slices.DeleteFunc(slices.Clone(workers), func(worker string) bool { return p.running[worker] != nil })
}

func (t *Table) newTask(planned control.RewriteTask, owner owner) *Task {
	task := &Task{table: t, owner: owner, givenAt: t.planner.Now()}
	task.Task = planned
	task.Task.ID = t.planner.NewID()
	t.tasks = append(t.tasks, task)
	t.Watch()
	return task
}

// assign gives a new task to one of the idle workers, and takes that worker off the list.
func (t *Table) assign(planned control.RewriteTask, owner owner, idle *[]string) *Task {
	task := t.newTask(planned, owner)
	task.give(idle)
	return task
}

// give chooses by chance, so that a worker that always fails does not get every task.
func (task *Task) give(idle *[]string) {
	p := task.table.planner
	i := int(p.Random() * float64(len(*idle)))
	task.worker, task.heardAt = (*idle)[i], p.Now()
	*idle = slices.Delete(*idle, i, i+1)
	p.running[task.worker] = task
	p.Assign(task.worker, task.Task)
}

// submit gives a new task to the next idle worker that can take it, after a pause.
func (t *Table) submit(planned control.RewriteTask, owner owner, pause time.Duration) *Task {
	task := t.newTask(planned, owner)
	task.notBefore = task.givenAt.Add(pause)
	t.planner.waiting = append(t.planner.waiting, task)
	t.planner.assignWaiting()
	return task
}

func (p *Planner) assignWaiting() {
	// Finding the workers takes a look at every partition, and many tasks may wait.
	able := map[string][]string{}
	p.waiting = slices.DeleteFunc(p.waiting, func(task *Task) bool {
		feature := task.Task.Requires()[0]
		if _, known := able[feature]; !known {
			able[feature] = p.Workers(feature)
		}
		// A request for upkeep waits for the table's job, so its process helps with that too.
		helper := cmp.Or(task.table.jobs.helper, task.table.request.helper())
		task.unwanted = len(able[feature]) == 0 && helper == ""
		if task.Task.Redrive != nil && !task.table.helperMayRedrive(able[feature]) {
			helper = ""
		}
		idle := p.idle(able[feature], helper)
		if len(idle) == 0 || p.Stopping() || p.Now().Before(task.notBefore) {
			return false
		}
		task.give(&idle)
		return true
	})
}

func (task *Task) stranded() bool {
	return task.unwanted && task.table.planner.Now().Sub(task.givenAt) > workerPatience
}

// OnRewritten takes in a worker's word on its task.
func (p *Planner) OnRewritten(event *control.Rewritten) {
	switch task := p.running[event.Worker]; {
	case task == nil || task.Task.ID != event.Task:
	case event.Error != "":
		task.lasting, task.lossy = event.Lasting, event.Lossy
		task.end(fmt.Errorf("worker %s: %s", status.Name(task.worker), event.Error), task.input(event.Unread))
	case event.Files == nil:
		task.heardAt = p.Now()
	case event.Files.Table != task.Task.Table || event.Files.UUID != task.Task.UUID:
		task.end(errors.New("the new files were written for another table"), "")
	default:
		delete(p.running, task.worker)
		task.Files, task.Removed, task.Unchanged = *event.Files, event.Removed, event.Unchanged
		task.redriven = event.Redriven
		p.assignWaiting()
		task.decided = !guard.DecideRewrites.On()
		p.Decide(task.Task.ID, func() {
			task.decided = true
			task.owner.taskDecided(task)
		})
	}
}

// input returns path if it is one of the task's inputs, and otherwise nothing.
func (task *Task) input(path string) string {
	if slices.Contains(pathsOf(task.Task), path) {
		return path
	}
	return ""
}

func (task *Task) running() bool { return task.table.planner.running[task.worker] == task }

// end forgets the task. Files that it has written, and that no commit has added, become orphans.
func (task *Task) end(cause error, unread string) {
	t := task.table
	if task.running() {
		delete(t.planner.running, task.worker)
	}
	same := func(other *Task) bool { return other == task }
	t.tasks, t.planner.waiting = slices.DeleteFunc(t.tasks, same), slices.DeleteFunc(t.planner.waiting, same)
	task.owner.taskEnded(task, cause, unread)
}

func (t *Table) dropSilentTasks() {
	for _, task := range slices.Clone(t.tasks) {
		if task.running() && t.planner.Now().Sub(task.heardAt) > taskSilence {
			if task.worker == t.jobs.helper {
				t.jobs.helper = "" // The command may have ended. If it is repeated, it offers a new worker.
			}
			task.end(fmt.Errorf("worker %s %w", status.Name(task.worker), ErrSilent), "")
		}
	}
}

// DropTasks must be called before a move is committed. A rewrite may have landed unseen and been rolled back. The
// rewrite's inputs are then live again, while the expiry that goes with the move deletes the rewrite's outputs.
func (t *Table) DropTasks() {
	t.dropTasks(func(*Task) bool { return true })
	if r := t.jobs.run; r != nil && r.job.Redrive != nil {
		r.beginAgain()
	}
}

func (t *Table) dropTasks(chosen func(*Task) bool) {
	for _, task := range slices.Clone(t.tasks) {
		if chosen(task) {
			task.end(nil, "")
		}
	}
}

func (t *Table) anyDecided() bool {
	return slices.ContainsFunc(t.tasks, func(task *Task) bool { return task.decided })
}
