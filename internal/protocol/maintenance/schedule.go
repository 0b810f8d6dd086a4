package maintenance

import (
	"slices"
	"time"

	"github.com/icefence/icefence/internal/protocol/order"
)

// This file starts the calls that are due. A tick looks only at the tables in which something is going on. A table that
// just waits for its next plan or purge is on an agenda, and costs nothing until then.

type schedule struct {
	// watched holds every table that is not at rest, or whose place on the agendas may be outdated.
	watched         []*Table
	toPlan, toPurge order.Agenda
}

// Watch has the next tick look at the table. It must follow each change of the table's head or pause.
func (t *Table) Watch() {
	if p := t.planner; !t.watched {
		t.watched, p.watched = true, append(p.watched, t)
	}
}

// Tick starts the calls that are due.
func (p *Planner) Tick() {
	for _, t := range p.watched {
		t.advance()
	}
	p.watched = slices.DeleteFunc(p.watched, func(t *Table) bool {
		t.reschedule()
		t.watched = !t.atRest()
		return !t.watched
	})
	p.startPurges()
	p.assignWaiting()
	p.startPlans()
}

func (t *Table) advance() {
	t.dropSilentTasks()
	t.advanceJob()
	if t.request != nil {
		t.request.advance()
	}
	if t.sweepIsDue() && t.active() {
		t.sweepDue, t.deleting = false, true
		t.planner.start(Call{Kind: Sweep, Table: t.name})
	}
}

// atRest reports whether the agendas hold all that the table waits for.
func (t *Table) atRest() bool {
	j := &t.jobs
	return len(t.tasks) == 0 && t.request == nil && j.run == nil && j.asked == nil &&
		t.dest.Head().State.Job == nil && len(t.dueWidenings()) == 0 &&
		(!t.wanted() || t.fit() && !t.sweepDue)
}

func (t *Table) reschedule() {
	put := func(agenda *order.Agenda, at time.Time, wanted bool) {
		if wanted {
			agenda.Set(t.name, at)
		} else {
			agenda.Remove(t.name)
		}
	}
	at, wanted := t.nextPlan()
	put(&t.planner.toPlan, at, wanted && t.request == nil)
	at, wanted = t.nextPurge()
	put(&t.planner.toPurge, at, wanted)
}

// startPurges leaves half of the calls to plans and sweeps, since a new term owes a purge to every table at once.
func (p *Planner) startPurges() {
	for p.calls < maxCalls/2 {
		name, due := p.toPurge.Take(p.Now())
		if !due {
			return
		}
		t := p.tables[name]
		t.Watch()
		if _, wanted := t.nextPurge(); wanted {
			t.firstPurging, t.purgedAt, t.deleting = t.purgedAt.IsZero(), p.Now(), true
			p.start(Call{Kind: Purge, Table: t.name})
		}
	}
}

// startPlans serves requests first, which may bring a worker of their own, and then the table that has waited longest.
func (p *Planner) startPlans() {
	for _, t := range p.watched {
		if t.request != nil {
			p.tryPlan(t)
		}
	}
	for {
		name, due := p.toPlan.Take(p.Now())
		if !due {
			return
		}
		t := p.tables[name]
		t.Watch()
		if !p.tryPlan(t) {
			return
		}
	}
}

// tryPlan starts the table's plan if that is due. It reports false if there is no room for it.
func (p *Planner) tryPlan(t *Table) bool {
	if at, wanted := t.nextPlan(); !wanted || p.Now().Before(at) {
		return true
	}
	// Each plan in flight has a claim to one of the idle workers.
	free := len(p.idle(p.Workers(), t.request.helper())) - p.plans
	if free <= 0 || p.calls >= maxCalls {
		return false
	}
	p.plans++
	p.start(t.plan(free))
	return true
}

// Overlooked reports whether the table waits for something that no tick would see to. It is for the simulator.
func (t *Table) Overlooked() bool {
	late := func(agenda *order.Agenda, next func() (time.Time, bool)) bool {
		at, wanted := next()
		listedAt, listed := agenda.At(t.name)
		return wanted && (!listed || listedAt.After(at))
	}
	p := t.planner
	return !t.watched &&
		(t.fit() && !t.atRest() || late(&p.toPlan, t.nextPlan) || late(&p.toPurge, t.nextPurge))
}
