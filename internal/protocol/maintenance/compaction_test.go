package maintenance

import (
	"slices"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// bench is a coordinator with one healthy table.
type bench struct {
	Destination // Nil: planning needs only the methods below.
	planner     *Planner
	table       *Table
	head        ledger.Head
	now         time.Time
	// upgraded holds the workers that announce every feature. The worker "old" announces none.
	upgraded []string
	plans    []ledger.PlanRequest
	assigned []string
	queued   Commit
}

func (b *bench) Head() *ledger.Head      { return &b.head }
func (*bench) Problem() *control.Problem { return nil }
func (*bench) Moving() bool              { return false }
func (*bench) Paused() bool              { return false }
func (b *bench) Enqueue(c Commit)        { b.queued = c }
func (*bench) Dequeue(Commit)            {}

func newBench(key *control.Key, upgraded ...string) *bench {
	b := &bench{now: time.Unix(1_800_000_000, 0), upgraded: upgraded, head: ledger.Head{
		State: ledger.State{Epoch: 1, Key: key}, Upkeep: ledger.Upkeep{Enabled: true, Compact: true},
	}}
	b.planner = New(Env{
		Now: func() time.Time { return b.now }, NewID: func() string { return "id" },
		Random: func() float64 { return 0 }, Stopping: func() bool { return false },
		Workers: func(features ...string) []string {
			if len(features) > 0 {
				return b.upgraded
			}
			return append([]string{"old"}, b.upgraded...)
		},
		Start:  func(call Call) { b.plans = append(b.plans, call.Request) },
		Assign: func(worker string, _ control.RewriteTask) { b.assigned = append(b.assigned, worker) },
	})
	b.table = b.planner.Add("t", b, nil)
	return b
}

// tick lets a second pass, and answers a plan with the tasks. It reports whether there was a plan.
func (b *bench) tick(tasks ...control.RewriteTask) bool {
	before := len(b.plans)
	b.now = b.now.Add(time.Second)
	b.planner.Tick()
	if len(b.plans) > before {
		b.planner.Finish(Result{Call: Call{Kind: Plan, Table: "t"}, Tasks: tasks})
	}
	return len(b.plans) > before
}

func TestAKeyedTableIsPlannedAfterACommitWithNoFileAndOnceMore(t *testing.T) {
	for key, want := range map[*control.Key][]int{nil: nil, {}: {1, 35}} {
		b := newBench(key, "new")
		b.table.Appended(0, b.head.State)
		var seconds []int
		for second := 1; second < 600; second++ {
			if b.tick() {
				seconds = append(seconds, second)
			}
		}
		if !slices.Equal(seconds, want) {
			t.Errorf("with the key %v, the plans came after %v seconds, want %v", key, seconds, want)
		}
	}
}

func TestATaskWithDeletesGoesOnlyToAWorkerThatAppliesThem(t *testing.T) {
	plain := control.RewriteTask{Groups: []control.RewriteGroup{{Inputs: []control.RewriteInput{{Path: "a"}}}}}
	deleting := control.RewriteTask{Groups: []control.RewriteGroup{{Inputs: []control.RewriteInput{{Deletes: "d"}}}}}
	for _, upgraded := range [][]string{nil, {"new"}} {
		b := newBench(&control.Key{}, upgraded...)
		b.table.Appended(1, b.head.State)
		b.tick(deleting, deleting, plain)
		if want := append(slices.Clone(upgraded), "old"); !slices.Equal(b.assigned, want) {
			t.Errorf("the tasks went to %q, want %q", b.assigned, want)
		}
		if skips := b.plans[0].SkipDeletes; skips != (upgraded == nil) {
			t.Errorf("with the upgraded workers %q, the plan skips files with deletes: %t", upgraded, skips)
		}
	}
}

func TestAnInputThatUpdatesHaveEmptiedDelaysNoPlan(t *testing.T) {
	b := newBench(&control.Key{}, "new")
	b.table.Appended(1, b.head.State)
	for range 30 {
		if b.tick(control.RewriteTask{}) {
			b.queued.Failed(ledger.ErrInputGone)
		}
	}
	if len(b.plans) != 6 {
		t.Errorf("there were %d plans in 30 s", len(b.plans))
	}
}
