package verify

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/erasure"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/verify/keyfold"
	"github.com/icefence/icefence/internal/worker/dryrun"
)

// feedPartition is one partition of a feed.
type feedPartition struct {
	*feed
	number int32
	// windows holds the rows, the remembered deletes and the dead letters that name the partition.
	windows rowWindows
	// checked is the range of offsets that were read below the ledger.
	checked control.Span
	// erased and forgotten stand for the rows and the remembered deletes that other engines have deleted.
	erased, forgotten vanished
	// lastRows holds, for each unread entry of the keyed table's erasures, the offset of the last row that is older.
	lastRows []int64
}

// vanished stands for records of which neither Kafka nor a table has a trace.
type vanished struct {
	// below is above every offset whose row another engine has deleted. goneTo is above those that Kafka lacks.
	below, goneTo int64
	// latestMs is taken to be at or after those records' timestamps: it is that of the next record that Kafka has.
	latestMs int64
	// open is set until that record has been read.
	open bool
}

func (v *vanished) noteGap(from, to int64) {
	if from < v.below {
		v.goneTo, v.open = min(to, v.below), true
	}
}

func (v *vanished) noteRecord(timestampMs int64) {
	if v.open {
		v.latestMs, v.open = max(v.latestMs, timestampMs), false
	}
}

// mayPostdate reports whether one of the records may be later than a record of another partition.
func (v *vanished) mayPostdate(timestampMs int64) bool {
	return v.goneTo > 0 && (v.open || v.latestMs >= timestampMs)
}

// keyVisitor is the [Visitor] that joins a partition's records with what the tables hold of them, and passes the result
// on to be sorted by key.
type keyVisitor struct {
	*feedPartition
	rowQueue
	rules
	check   *keyCheck
	records *dryrun.KeyedReader
	text    keyfold.Key
	// held holds the entries that the tables have for the current offset.
	held []keyfold.Entry
	err  error
}

func (k *keyCheck) readFeedPartition(ctx context.Context, p *feedPartition, advanced func(offsets int64)) (err error) {
	stored := k.byOffset.read(p.windows)
	v := &keyVisitor{feedPartition: p, rowQueue: rowQueue{more: stored.next}, check: k}
	v.restarted = p.stored.Restarted
	p.erased.below = k.main.deletes.End(p.name, p.number)
	p.forgotten.below = k.keyDeletes.deletes.End(p.name, p.number)
	p.lastRows = make([]int64, len(k.main.deletes.Unread))
	end := p.ends[p.number]
	switch {
	case p.comparison == nil && p.stored.Generation > 0:
		v.Absent(math.MaxInt64, Deleted)
	case p.comparison == nil:
		v.Absent(end, Deleted)
	case p.comparison.topic.scopes[p.number] != nil:
		v.rules = p.comparison.rules(p.number)
		p.checked = control.Span{Partition: p.number, From: min(v.start, end), To: end}
		if v.records, err = openKeyedReader(ctx, k.Config, p.name, k.main); err != nil {
			return err
		}
		v.Absent(p.checked.From, BeforeStart)
		span := control.Span{Partition: p.number, From: p.checked.From, To: max(end, p.replayEnds[p.number])}
		err = p.comparison.topic.Read(ctx, span, v, advanced)
	}
	v.Absent(math.MaxInt64, Unexpected)
	return cmp.Or(err, v.err, stored.err)
}

// Record takes the record's key and rank from Kafka, so a row counts only if it has its record's key.
func (v *keyVisitor) Record(record *kgo.Record) {
	timestampMs := record.Timestamp.UnixMilli()
	v.erased.noteRecord(timestampMs)
	v.forgotten.noteRecord(timestampMs)
	rows := v.take()
	doubt := v.doubt(rows, timestampMs)
	v.held = v.held[:0]
	for _, r := range rows {
		switch {
		case r.deadLetter:
		case v.restarted && !r.hasTimestamp(timestampMs):
			v.add(v.entryOf(r), keyfold.Restarted)
		default:
			v.held = append(v.held, v.entryOf(r))
		}
	}
	if v.err == nil {
		v.join(record, doubt)
	}
	v.next++
}

// doubt says why the table may not have applied the next record, which has these rows.
func (v *keyVisitor) doubt(rows []row, timestampMs int64) keyfold.Class {
	holds := func(span control.Span) bool {
		return span.Partition == v.number && span.From <= v.next && v.next < span.To
	}
	switch {
	case v.next >= v.checked.To:
		return keyfold.Replaying
	case slices.ContainsFunc(v.stored.Gaps, holds):
		return keyfold.Gap
	case slices.ContainsFunc(v.skipped, holds):
		return keyfold.Skipped
	case slices.ContainsFunc(rows, func(r row) bool { return r.deadLetter && r.hasTimestamp(timestampMs) }):
		return keyfold.DeadLetter
	}
	return keyfold.Current
}

func (v *keyVisitor) join(record *kgo.Record, doubt keyfold.Class) {
	out, err := v.records.Read(record)
	switch {
	case err != nil && doubt == keyfold.Current:
		v.err = err
		return
	case err != nil || out.Refused:
		// The record names no key now. If it did once, the tables say which.
		if doubt != keyfold.Replaying && len(v.held) == 0 {
			v.check.unkeyed.Add(1)
		}
		for _, e := range v.held {
			v.add(e, cmp.Or(doubt, keyfold.RecordGone))
		}
		return
	}
	for _, change := range out.Changes {
		v.addChange(&change, doubt)
	}
	for _, e := range v.held {
		switch {
		case !e.InTable:
		case v.edited():
			v.add(e, keyfold.Edited)
		default:
			v.add(e, keyfold.Unexpected)
		}
	}
}

var ops = map[pipeline.Op]keyfold.Op{pipeline.Delete: keyfold.Delete, pipeline.Truncate: keyfold.Truncate}

// addChange adds a change once for each of its rows, which it takes out of v.held, or else once without a row.
func (v *keyVisitor) addChange(change *pipeline.Change, doubt keyfold.Class) {
	v.text.Reset()
	for i, value := range change.Key {
		v.text.Add(change.Columns[i], value)
	}
	e := keyfold.Entry{Key: v.text.Text(), Op: ops[change.Op], Rank: change.Rank}
	if e.Op != keyfold.Upsert {
		v.add(e, doubt)
		return
	}
	v.held = slices.DeleteFunc(v.held, func(held keyfold.Entry) bool {
		matches := held.InTable && bytes.Equal(held.Key, e.Key)
		if matches {
			e.InTable = true
			v.add(e, doubt)
		}
		return matches
	})
	switch {
	case e.InTable:
	case slices.ContainsFunc(v.held, func(held keyfold.Entry) bool { return held.InTable }) && v.edited():
		// Another engine has given the row another key, which deletes this one.
		e.Op = keyfold.Delete
		v.add(e, keyfold.Edited)
	default:
		v.add(e, doubt)
	}
}

// edited reports whether another engine may have updated the next offset's row.
func (v *keyVisitor) edited() bool {
	changes := v.check.main.deletes
	return slices.ContainsFunc(erasure.Of(changes.Changed, v.name, v.number), func(span erasure.Span) bool {
		return span.From <= v.next && v.next < span.To
	}) || slices.ContainsFunc(changes.Unread, func(unread erasure.Unread) bool {
		return v.next < unread.Below[v.name][v.number]
	})
}

// Absent lets the tables' entries stand for the records that Kafka lacks. why is [Unexpected] past the last offset that
// the table can have applied.
func (v *keyVisitor) Absent(to int64, why Class) {
	gone := why == Deleted || why == Compacted || why == BeforeStart
	if gone && v.next < to {
		v.erased.noteGap(v.next, to)
		v.forgotten.noteGap(v.next, to)
	}
	for next := v.nextRow(); next < to; next = v.nextRow() {
		v.next = next
		for _, r := range v.take() {
			if r.deadLetter {
				continue
			}
			switch e := v.entryOf(r); {
			case v.restarted:
				v.add(e, keyfold.Restarted)
			case !gone && e.InTable:
				v.add(e, keyfold.Unexpected)
			case !gone:
			case next >= v.ends[v.number]:
				v.add(e, keyfold.Replaying)
			case why == BeforeStart && e.InTable:
				v.add(e, keyfold.BeforeStart)
			default:
				v.add(e, keyfold.RecordGone)
			}
		}
	}
	v.next = max(v.next, to)
}

func (v *keyVisitor) entryOf(r row) (e keyfold.Entry) {
	e.Decode([]byte(r.entry))
	e.Topic = v.name
	return e
}

func (v *keyVisitor) add(e keyfold.Entry, doubt keyfold.Class) {
	for i, unread := range v.check.main.deletes.Unread {
		if e.InTable && e.Offset < unread.Below[v.name][v.number] {
			v.lastRows[i] = e.Offset
		}
	}
	if v.err == nil {
		e.Doubt = doubt
		v.err = v.check.add(&e)
	}
}
