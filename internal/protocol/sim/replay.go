package sim

import (
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// This file is the catalog's side of a move.

// tasksPerBatch is small, so that a replay often needs several batches.
const tasksPerBatch = 2

func chooses(filter *control.RowFilter, r *record) bool {
	if filter == nil || r.partition.name != filter.Topic {
		return false
	}
	from, named := filter.From[r.partition.index]
	return named && r.offset >= from
}

func without(filter *control.RowFilter, rows []*record) []*record {
	return slices.DeleteFunc(slices.Clone(rows), func(r *record) bool { return chooses(filter, r) })
}

func filterOf(move *control.Move) *control.RowFilter {
	if move == nil || move.Kind != control.Replay {
		return nil
	}
	return &control.RowFilter{Topic: move.Topic, From: move.To}
}

// rewriteOf returns the result that replaces a file, or nil.
func (c *catalog) rewriteOf(f *file, filtered []ledger.Rewrite) *ledger.Rewrite {
	for _, rewrite := range filtered {
		if c.inputsOf(rewrite.Task)[0] == f {
			return &rewrite
		}
	}
	return nil
}

// checkFiltered asks for the rewrite of each file that a replay would leave only some rows of.
func (c *catalog) checkFiltered(t *table, change ledger.Change) error {
	step := change.Steps[0]
	filter, needed := filterOf(step.Move), &ledger.FilterNeededError{}
	if filter == nil || change.State.Key != nil {
		return nil
	}
	for _, f := range t.live() {
		kept := len(without(filter, f.rows))
		if kept > 0 && kept < len(f.rows) && c.rewriteOf(f, step.Filtered) == nil && len(needed.Tasks) < tasksPerBatch {
			groups := []control.RewriteGroup{{Inputs: []control.RewriteInput{{Path: f.path}}}}
			task := control.RewriteTask{Table: t.name, UUID: t.uuid, Groups: groups, Filter: filter}
			needed.Tasks = append(needed.Tasks, task)
		}
	}
	if len(needed.Tasks) == 0 {
		return nil
	}
	if len(step.Filtered) > 0 {
		c.reached["a replay needs a second batch of rewrites"]++
	}
	return needed
}

// landMove takes a replay's records out of the table. A keyed table keeps their rows until it takes them again.
func (c *catalog) landMove(t *table, next *snapshot, change ledger.Change) {
	move, filter := change.Steps[0].Move, filterOf(change.Steps[0].Move)
	c.reached["a table records a "+string(move.Kind)]++
	delete(t.unrestored, move.Topic)
	if move.Kind != control.Skip {
		delete(t.unmended, move.Topic)
	}
	if filter == nil {
		return
	}
	c.broker.streams[move.Topic].oweAgain(t, move)
	var removed []*record
	for _, r := range next.rows {
		if !chooses(filter, r) {
			continue
		}
		if r.partition.id != move.TopicID {
			c.fail("lost: a replay removed %v from table %s, and its topic no longer exists", r, t.name)
		}
		r.in, removed = r.in&^r.partition.bitOf(t), append(removed, r)
	}
	next.rows = without(filter, next.rows)
	if change.State.Key == nil {
		next.files = c.filterFiles(t, change)
	} else {
		c.reached["a keyed table is replayed"]++
		next.replayed = slices.Concat(next.replayed, removed)
	}
}

// filterFiles returns the table's files after a replay.
func (c *catalog) filterFiles(t *table, change ledger.Change) (left []*file) {
	step := change.Steps[0]
	for _, f := range t.live() {
		switch kept := without(filterOf(step.Move), f.rows); {
		case len(kept) == len(f.rows):
			left = append(left, f)
		case len(kept) > 0:
			rewritten := c.landRewrite(t, c.rewriteOf(f, step.Filtered), change.State.Epoch)[0]
			if !slices.Equal(rewritten.rows, kept) {
				c.fail("lost: a replay of table %s took a file that was filtered for another move", t.name)
			}
			c.reached["a replay takes a worker's rewrite"]++
			left = append(left, rewritten)
		}
	}
	return left
}
