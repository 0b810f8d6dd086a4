package pipeline

import (
	"errors"
	"fmt"
)

// One Take stages about stageBytes plus leafStageBytes for each column, up to maxStageBytes in all. That is enough to
// copy each column in bulk, and small enough to stay in the CPU's cache.
const stageBytes, leafStageBytes, maxStageBytes = 192 << 10, 4 << 10, 1 << 20

// NeedsPerTable bounds the needs that one record may raise for each table. Several are possible when other writers
// keep changing the table's schema first.
const NeedsPerTable = 12

// ErrStop marks an error that no retry can cure: a record needs an operator.
var ErrStop = errors.New("stopped")

// Stop marks err, which may be nil, with [ErrStop].
func Stop(err error) error { return Mark(err, ErrStop) }

// Mark makes err, which may be nil, match class. It keeps the text of err, which users read.
func Mark(err, class error) error {
	if err == nil {
		return nil
	}
	return markedError{err, class}
}

type markedError struct {
	error
	class error
}

func (m markedError) Unwrap() []error { return []error{m.error, m.class} }

// Host is what differs between the users of a pipeline: the writers of tables and archives, and dry runs.
type Host interface {
	// Drain must drain the tables of [Pipeline.Visited]. It is called before each need, since a table with staged rows
	// cannot change.
	Drain()
	// Resolve supplies what a record waits for. An error ends [Pipeline.Take], which returns it unchanged.
	Resolve(*Need) error
}

// Take stages the first n records of a batch, each in all of its tables or in none. It takes at most limit records, and
// reads later records only to choose a schema. It may stop early without an error, so the caller drains the tables and
// calls again with the rest. ledgers gives, by table, the offset below which that table already has the records of the
// batch's partition.
func (p *Pipeline) Take(batch Batch, limit int, ledgers map[string]int64, host Host) (n int, err error) {
	if p.conflict != nil {
		return 0, Stop(p.conflict)
	}
	for needs := 0; needs <= NeedsPerTable*max(len(p.tables), 1); needs++ {
		n, need, err := p.fill(batch, limit, ledgers)
		if n > 0 {
			p.passed(batch.Partition, batch.Records[n-1].Offset)
		}
		if _, waits := errors.AsType[*WideningError](err); waits {
			return n, err
		}
		if need == nil {
			return n, Stop(err)
		}
		host.Drain()
		if p.archive != nil && need.Schema != nil {
			err = Stop(p.explainColumns(p.adopt(need.Schema), batch.Partition, &batch.Records[n]))
		} else {
			err = host.Resolve(need)
		}
		if n > 0 || err != nil {
			return n, err
		}
	}
	return 0, fmt.Errorf("offset %d still lacks its schema or table after %d look-ups",
		batch.Records[0].Offset, NeedsPerTable*max(len(p.tables), 1))
}

// fill stages records until the stage is full, record n has a need, or record n needs an operator.
func (p *Pipeline) fill(batch Batch, limit int, ledgers map[string]int64) (n int, need *Need, err error) {
	p.ledgers, p.redrive = ledgers, batch.Redrive
	p.startVisits()
	defer p.release()
	for staged, retry := 0, 0; n < limit && staged < p.room; n++ {
		p.staged, p.rejected, p.ignored = p.staged[:0], p.rejected[:0], 0
		dropped, need, err := p.stage(batch.Partition, batch.Records[n:])
		p.dropEarlyRows()
		if need != nil || err != nil {
			for _, table := range p.staged {
				table.rows.Rollback()
			}
			return n, need, err
		}
		record := &batch.Records[n]
		if p.observe != nil {
			p.reportChanges(batch.Partition, record)
		}
		for _, table := range p.staged {
			if !table.noted.isEmpty() {
				p.countNoted(table, batch.Partition, record)
			}
			staged += table.commit(record)
		}
		for _, one := range p.rejected {
			p.counts.addRecordErrors(RecordErrors{
				RecordError: *one.recordErr, Table: one.target, To: one.policy.to,
				Count: 1, Partition: batch.Partition, Offset: record.Offset,
			})
			if len(one.widenings) > 0 {
				p.counts.of(one.target).add(TableCounts{Widenings: one.widenings})
			}
		}
		if len(p.unknown) > 0 {
			p.countUnknown()
		}
		if dropped {
			p.counts.Dropped++
		}
		// A run that ends at once has wasted a conversion, so the next one waits for a few records.
		if n < retry {
			continue
		}
		if table := p.runTable(); table != nil {
			more, size := p.takeRun(table, batch.Partition, batch.Records[n+1:limit], p.room-staged)
			n, staged = n+more, staged+size
			if more < minRun {
				retry = n + 4*minRun
			}
		}
	}
	return n, nil, nil
}

// release drops all references to the batch, whose memory belongs to the consumer.
func (p *Pipeline) release() {
	p.record, p.unknown = nil, p.unknown[:0]
	for _, s := range p.sources {
		s.release()
	}
	for _, table := range p.visited {
		table.bindings.release()
		if table.keyed != nil {
			table.keyed.filtered = nil
		}
	}
}

// stage opens the rows of records[0], and reports whether the record was dropped. The other records only help to
// choose a schema.
func (p *Pipeline) stage(partition int32, records []Record) (dropped bool, need *Need, err error) {
	record := &records[0]
	p.staging, p.partition = p.redrive == nil, partition
	decision, err := p.route(record)
	p.staging = false
	if err != nil {
		need, err = p.explain(err, partition, record)
		return false, need, err
	}
	if err := p.addDestinations(); err != nil {
		return false, nil, err
	}
	if p.redrive != nil {
		need, err = p.stageLetter(decision, partition, records)
		return false, need, err
	}
	places := len(decision.Choices)
	for _, choice := range decision.Choices {
		need, err = p.offer(choice, partition, records)
		if need != nil || err != nil {
			return false, need, err
		}
	}
	if unrouted := decision.Unrouted; unrouted != nil && !p.excuses(record) {
		places++
		policy := p.policyFor(unrouted.DeadLetters.To, unrouted.DeadLetters.Unrouted)
		p.visit(policy.table)
		if !policy.saw(record) {
			r := rejection{policy: policy, recordErr: unrouted.RecordError, redactors: p.redactors}
			need, err = p.reject(r, partition, record)
		}
	}
	return len(p.staged) == 0 && len(p.rejected)+p.ignored == places, need, err
}
