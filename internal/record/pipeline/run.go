package pipeline

// This file has the loop for the commonest topic, whose records all go to one table. Routing and offering each
// record would take a twentieth of a worker's CPU.

// minRun is the fewest records that repay the second conversion of the one that ends their run.
const minRun = 16

// runTable returns the table that may take the next records as a run, given where the last record went.
func (p *Pipeline) runTable() *Table {
	if len(p.staged) != 1 || len(p.rejected) > 0 || len(p.router.Fixed()) != 1 ||
		p.redrive != nil || p.archive != nil || p.observe != nil || p.unwraps {
		return nil
	}
	// The table has taken that record, so it exists, and the later offsets are past its ledger too.
	t := p.staged[0]
	if t != p.destinationOf(p.router.Fixed()[0]).main || t.keyed != nil {
		return nil
	}
	return t
}

// takeRun commits records until they fill the room, or one needs more than a fast path. It returns how many it took,
// and about how many bytes they stage.
func (p *Pipeline) takeRun(t *Table, partition int32, records []Record, room int) (n, staged int) {
	defer func() {
		// The record that ended the run is offered next, which reports whatever is wrong with it. Its key is decoded
		// again, or the key's unknown fields would go uncounted.
		_ = recover()
		t.rows.Rollback()
		t.source.moveTo(nil)
		p.unknown = p.unknown[:0]
	}()
	t.noted.reset()
	for isPlain := t.isPlainJSON(); n < len(records) && staged < room; n++ {
		record, cells, ok := &records[n], 0, false
		switch {
		case record.Value == nil, int64(record.Size()) > t.limits.RecordSize:
		case isPlain:
			outcome, recordErr := t.jsonPlan.Append(t.rows, record.Value)
			cells, ok = outcome.Cells, recordErr == nil && !outcome.Extra
		default:
			binding, taken := t.takeShortcut(partition, record)
			cells, ok = taken, binding != nil && len(t.plan.Widenings())+len(p.unknown) == 0
		}
		if !ok || t.finishRow(partition, record, cells) != nil {
			break
		}
		staged += t.commit(record)
	}
	return n, staged
}
