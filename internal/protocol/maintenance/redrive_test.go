package maintenance

import (
	"slices"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
)

func TestACommandRedrivesForALeaderOnlyOnceItsWorkersAreGone(t *testing.T) {
	for want, later := range map[string][]string{"worker": {"worker"}, "command": nil} {
		var workers, assigned []string
		now := time.UnixMilli(1)
		p := New(Env{
			Now: func() time.Time { return now }, NewID: func() string { return "t" },
			Random: func() float64 { return 0 }, Stopping: func() bool { return false },
			Workers: func(...string) []string { return workers },
			Assign:  func(worker string, _ control.RewriteTask) { assigned = append(assigned, worker) },
		})
		table := &Table{planner: p, jobs: jobs{helper: "command", run: &run{}}}
		table.submit(control.RewriteTask{Redrive: &control.Redrive{}}, nil, 0)
		if len(assigned) > 0 {
			t.Fatalf("the task went to %v while the group's worker was late", assigned)
		}
		now, workers = now.Add(workerPatience), later
		p.assignWaiting()
		if !slices.Equal(assigned, []string{want}) {
			t.Errorf("the task went to %v, want %s", assigned, want)
		}
	}
}
