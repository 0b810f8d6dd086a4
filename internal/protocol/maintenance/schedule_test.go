package maintenance

import (
	"fmt"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/status"
)

// counted is a healthy table that counts the looks at it.
type counted struct {
	Destination
	head  ledger.Head
	looks *int
}

func (c *counted) Head() *ledger.Head {
	*c.looks++
	return &c.head
}
func (*counted) Problem() *control.Problem { return nil }
func (*counted) Moving() bool              { return false }
func (*counted) Paused() bool              { return false }

// Each call takes a tick, so most tables wait for theirs through many ticks.
func TestTheLooksAtATableDoNotGrowWithTheTablesOrTheTicks(t *testing.T) {
	looksEach := func(tables int) int {
		now, looks, done := time.Unix(1_800_000_000, 0), 0, map[CallKind]int{}
		var calls []Call
		p := New(Env{
			Now: func() time.Time { return now }, Stopping: func() bool { return false },
			Counts: new(status.NewCounts()), Workers: func(...string) []string { return []string{"w"} },
			Start: func(call Call) { calls = append(calls, call) },
		})
		for i := range tables {
			head := ledger.Head{
				State:  ledger.State{Epoch: 1},
				Upkeep: ledger.Upkeep{Enabled: true, Compact: true, PurgeInterval: 10 * time.Minute},
			}
			p.Add(fmt.Sprint(i), &counted{head: head, looks: &looks}, nil).Appended(filesPerPlan, head.State)
		}
		for end := now.Add(15 * time.Minute); now.Before(end); now = now.Add(50 * time.Millisecond) {
			p.Tick()
			finished := calls
			calls = nil
			for _, call := range finished {
				done[call.Kind]++
				p.Finish(Result{Call: call})
			}
		}
		if done[Plan] != tables || done[Purge] != 2*tables {
			t.Fatalf("%d tables had %d plans and %d purges", tables, done[Plan], done[Purge])
		}
		return looks / tables
	}
	if few, many := looksEach(10), looksEach(2000); many > few+few/5 || few > 150 {
		t.Errorf("each of 10 tables had %d looks, and each of 2,000 had %d", few, many)
	}
}
