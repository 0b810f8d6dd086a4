package pipeline

import (
	"math"

	"github.com/icefence/icefence/internal/record/route"
)

// A topic may feed thousands of tables, so a Take readies only those that its records concern.

// Visited lists the tables that the latest Take has concerned since it last called [Host.Drain] and went on. No other
// table has gained rows or memory.
func (p *Pipeline) Visited() []*Table { return p.visited }

func (p *Pipeline) startVisits() {
	for _, table := range p.visited {
		table.visited = false
	}
	p.visited, p.room = p.visited[:0], stageBytes
}

// destinationOf returns a choice's destination, with all its tables ready for a record.
func (p *Pipeline) destinationOf(choice route.Choice) *destination {
	d := p.destinations[choice.Target.Index]
	if !d.main.visited {
		for _, table := range [...]*Table{d.main, d.policy.table, d.main.keyFile, d.deletes} {
			p.visit(table)
		}
	}
	return d
}

// visit readies a table, which may be nil.
func (p *Pipeline) visit(table *Table) {
	if table == nil || table.visited {
		return
	}
	table.visited, p.visited = true, append(p.visited, table)
	table.ledger = math.MinInt64
	if ledger, ok := p.ledgers[table.Name]; ok {
		table.ledger = ledger
	}
	if table.base != nil {
		p.room = min(p.room+leafStageBytes*len(table.base.Layout.Leaves), maxStageBytes)
	}
	if p.OnVisit != nil {
		p.OnVisit(table)
	}
}
