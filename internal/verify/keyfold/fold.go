package keyfold

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"slices"
)

// MaxRows bounds [Verdict.Rows].
const MaxRows = 3

// Verdict is the result for one key.
type Verdict struct {
	Key   []byte
	Class Class
	// RowCount counts the key's rows in the table, and Rows holds the first of them.
	RowCount int64
	Rows     []Entry
	// Winner is the record that the table should show, or nil if there is none or it cannot be told.
	Winner *Entry
	// Replayable is set if Kafka holds the winner, and applying it again would replace or delete all the key's rows.
	Replayable bool
	// Moved is set if the key has records in several partitions.
	Moved bool
}

// Fold judges each key of the entries that were added. A verdict is valid only during its visit.
//
// The table applied each partition's records in order, and nothing says how it interleaved the partitions. But a record
// that beats all others of its key wins in every interleaving. So Fold reads each key's entries twice: to find the only
// record that can be such a winner, and to check that it is one. Its memory does not depend on the number of entries.
func (s *Sorter) Fold(ctx context.Context, visit func(*Verdict)) error {
	if err := s.finish(ctx); err != nil {
		return err
	}
	first, second := &cursor{merger: s.merge(s.runs)}, &cursor{merger: s.merge(s.runs)}
	var f fold
	for e := range first.entriesOf(nil) {
		f.addTruncate(e)
	}
	for range second.entriesOf(nil) {
		continue
	}
	for first.peek() != nil && ctx.Err() == nil {
		f.begin(first.peek().Key)
		for e := range first.entriesOf(f.Key) {
			f.nominate(e)
		}
		f.nominateTruncates()
		for e := range second.entriesOf(f.Key) {
			f.check(e)
		}
		if f.judge() {
			visit(&f.Verdict)
		}
	}
	return cmp.Or(first.err, second.err, ctx.Err())
}

// cursor decodes a merger's entries.
type cursor struct {
	*merger
	entry Entry
}

func (c *cursor) peek() *Entry {
	if c.head() == nil {
		return nil
	}
	c.entry.Decode(c.head())
	return &c.entry
}

// entriesOf consumes the next entries, for as long as they have that key.
func (c *cursor) entriesOf(key []byte) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for e := c.peek(); e != nil && bytes.Equal(e.Key, key) && yield(e); e = c.peek() {
			c.advance()
		}
	}
}

// applied reports whether the table is known to have applied the entry's record below its ledger.
func (e *Entry) applied() bool {
	if !e.InTable {
		return e.Doubt == Current || e.Doubt == RecordGone
	}
	return e.Doubt != Unexpected && !e.unranked()
}

// unranked reports whether a row says nothing about which of its key's records the table has applied.
func (e *Entry) unranked() bool {
	return e.Doubt == NoOrigin || e.Doubt == Edited || e.Doubt == Replaying
}

// follows reports whether e came after another record of its partition. Offsets say nothing across a restart.
func (e *Entry) follows(other *Entry) bool {
	if e.Doubt == Restarted || other.Doubt == Restarted {
		return cmp.Or(cmp.Compare(e.TimestampMs, other.TimestampMs), cmp.Compare(e.Offset, other.Offset)) > 0
	}
	return e.Offset > other.Offset
}

// winsOver reports whether e beats another record in any interleaving of the partitions.
func (e *Entry) winsOver(other *Entry) bool {
	if e.SamePartition(&other.Rank) && !e.follows(other) {
		return !other.Beats(&e.Rank)
	}
	return e.Beats(&other.Rank)
}

func (e *Entry) sameRecord(other *Entry) bool {
	return e.SamePartition(&other.Rank) && e.Offset == other.Offset && e.Op == other.Op &&
		(e.Doubt == Restarted) == (other.Doubt == Restarted)
}

// slot holds a copy of an entry, or none.
type slot struct {
	Entry
	full bool
}

func (s *slot) put(e *Entry) {
	s.set(e)
	s.full = true
}

// offer keeps the better of the slot's entry and another.
func (s *slot) offer(e *Entry) {
	if !s.full || e.winsOver(&s.Entry) {
		s.put(e)
	}
}

// truncates stands for all of one partition's truncates that have the same doubt. A truncate has no order value, so
// only the last one matters in its own partition, and only the latest by timestamp matters in the others.
type truncates struct{ last, latest Entry }

// fold is the state of one key.
type fold struct {
	Verdict
	truncates []*truncates
	// truncatePending is set if a replay has yet to reach a truncate.
	truncatePending bool

	// first is the key's first record with an origin. best is the only applied record that can beat all others.
	// withheld and withheldDelete are the best of the records that the table may lack, and of the deletes among them.
	first, best, withheld, withheldDelete slot
	// pending is set if a replay has yet to reach one of the key's records.
	pending bool
	// contested is set if best does not beat all others. removable is set if a delete or a truncate may have removed a
	// row. interleaved is set if the key's partition is not the only one that matters.
	contested, removable, interleaved bool
	inOrder                           sequence
}

func (f *fold) addTruncate(e *Entry) {
	if e.Doubt == Replaying {
		f.truncatePending = true
		return
	}
	at := slices.IndexFunc(f.truncates, func(t *truncates) bool {
		return t.last.SamePartition(&e.Rank) && t.last.Doubt == e.Doubt
	})
	if at < 0 {
		at, f.truncates = len(f.truncates), append(f.truncates, &truncates{})
		f.truncates[at].latest.set(e)
	}
	t := f.truncates[at]
	t.last.set(e)
	byTime := cmp.Compare(e.TimestampMs, t.latest.TimestampMs)
	if cmp.Or(byTime, bytes.Compare(e.LogPosition, t.latest.LogPosition)) >= 0 {
		t.latest.set(e)
	}
}

func (f *fold) eachTruncate(visit func(*Entry)) {
	for _, t := range f.truncates {
		if t.latest.Offset != t.last.Offset {
			visit(&t.latest)
		}
		visit(&t.last)
	}
}

func (f *fold) begin(key []byte) {
	f.Verdict = Verdict{Key: append(f.Key[:0], key...), Rows: f.Rows[:0]}
	f.first.full, f.best.full, f.withheld.full, f.withheldDelete.full = false, false, false, false
	f.pending, f.contested, f.removable, f.interleaved = f.truncatePending, false, false, false
	f.inOrder.reset()
}

// nominate takes an entry in the first reading.
func (f *fold) nominate(e *Entry) {
	if e.InTable {
		f.RowCount++
	}
	if n := len(f.Rows); e.InTable && n < MaxRows {
		f.Rows = slices.Grow(f.Rows, 1)[:n+1]
		f.Rows[n].set(e)
	}
	switch {
	case e.applied():
		f.best.offer(e)
	case e.InTable:
		return
	case e.Doubt == Replaying:
		f.pending = true
		return
	default:
		f.withheld.offer(e)
		if e.Op != Upsert {
			f.withheldDelete.offer(e)
		}
	}
	switch {
	case e.Op == Truncate:
	case !f.first.full:
		f.first.put(e)
	case !e.SamePartition(&f.first.Rank):
		f.Moved = true
	}
}

func (f *fold) nominateTruncates() {
	f.eachTruncate(f.nominate)
	f.eachTruncate(func(t *Entry) {
		if t.applied() {
			f.contest(t)
		}
	})
}

// contest notes whether a record can undo the best one. One delete does not undo another.
func (f *fold) contest(e *Entry) {
	if (e.Op == Upsert || f.best.Op == Upsert) && !e.sameRecord(&f.best.Entry) && !f.best.winsOver(e) {
		f.contested = true
	}
}

// check takes an entry in the second reading.
func (f *fold) check(e *Entry) {
	if !e.applied() {
		return
	}
	f.contest(e)
	f.removable = f.removable || e.Op == Delete
	f.interleaved = f.interleaved || f.Moved || e.Doubt == Restarted
	var truncated *Entry
	for _, t := range f.truncates {
		switch {
		case e.Op != Upsert || !t.last.applied():
		case !t.last.SamePartition(&e.Rank):
			beaten := t.latest.winsOver(e)
			f.removable, f.interleaved = f.removable || beaten, f.interleaved || beaten
		case t.last.follows(e):
			f.removable, truncated = true, &t.last
		}
	}
	if truncated != nil {
		f.inOrder.truncate(truncated)
	} else {
		f.inOrder.apply(e)
	}
}

// sequence applies the records of one key and one partition in order. That decides even if no record beats all others,
// as when a tombstone comes between two rows whose order values fall.
type sequence struct {
	// winner is the live row, or else what removed it. barrier is the delete that is hardest to beat.
	winner, barrier slot
}

func (s *sequence) reset() { s.winner.full, s.barrier.full = false, false }

// truncate stands for a row and a later truncate.
func (s *sequence) truncate(by *Entry) { s.winner.put(by) }

func (s *sequence) apply(e *Entry) {
	beatsRow := !s.winner.full || s.winner.Op != Upsert || e.Beats(&s.winner.Rank)
	if beatsRow && (e.Op == Delete || !s.barrier.full || e.Beats(&s.barrier.Rank)) {
		s.winner.put(e)
	}
	if e.Op == Delete && len(e.Order) > 0 {
		s.barrier.offer(e)
	}
}

// judge completes the verdict. It reports false for a key that is known only from records above the ledger.
func (f *fold) judge() bool {
	if !f.first.full && f.RowCount == 0 {
		return false
	}
	switch {
	case !f.first.full:
	case f.best.full && !f.contested:
		f.Winner = &f.best.Entry
	case f.best.full && !f.interleaved:
		f.Winner = &f.inOrder.winner.Entry
	}
	f.Class = f.compare()
	switch {
	case f.Class == Repeated || f.Class == Unexpected:
	case f.Class.IsProblem() && f.pending:
		f.Class = Replaying
	case f.Class == Missing && f.outranked(&f.withheldDelete):
		f.Class = f.withheldDelete.Doubt
	case f.Class == Current && f.outranked(&f.withheld),
		f.Class == Deleted && f.outranked(&f.withheld) && (f.withheld.Op == Upsert || f.withheld.Doubt == Edited):
		f.Class = f.withheld.Doubt
	}
	if w := f.Winner; w != nil && w.Doubt == Current {
		f.Replayable = !slices.ContainsFunc(f.Rows, func(row Entry) bool { return !w.Beats(&row.Rank) })
	}
	return true
}

// outranked reports whether a record that the table may lack would have been the winner.
func (f *fold) outranked(by *slot) bool {
	return by.full && (f.Winner == nil || by.winsOver(f.Winner))
}

// compare sets the key's rows against the records that the table has applied.
func (f *fold) compare() Class {
	var row *Entry
	if f.RowCount > 0 {
		row = &f.Rows[0]
	}
	switch winner := f.Winner; {
	case f.RowCount > 1:
		return Repeated
	case row != nil && row.unranked():
		return row.Doubt
	case row != nil && row.Doubt == Unexpected && winner == nil:
		return Unexpected
	case row == nil && !f.best.full:
		return Deleted
	case row == nil && winner == nil && !f.removable:
		return Missing
	case winner == nil:
		return OrderDependent
	case row == nil && winner.Op == Upsert:
		return Missing
	case row == nil:
		return Deleted
	case winner.Op != Upsert:
		return Resurrected
	case !row.applied() || !row.sameRecord(winner):
		return Stale
	}
	return row.Doubt
}
