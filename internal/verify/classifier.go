package verify

import (
	"math"

	"github.com/icefence/icefence/control"
)

// This file gives each offset its class. It does no I/O.

// noTimestamp stands for a row whose timestamp is NULL, which any record may have.
const noTimestamp = math.MinInt64

// row is a row or a dead letter, reduced to its origin within one partition.
type row struct {
	offset, timestampMs int64
	deadLetter          bool
	// entry is an encoded keyfold.Entry. Only the check of keys sets it.
	entry string
}

func (r row) hasTimestamp(ms int64) bool { return r.timestampMs == ms || r.timestampMs == noTimestamp }

// rowQueue hands out one partition's rows by offset.
type rowQueue struct {
	// next is the offset to be judged next.
	next int64
	// more returns the next rows by offset, or none at the end. It never splits an offset's rows.
	more func() []row
	rows []row
}

// nextRow returns the lowest offset at or after q.next that has a row.
func (q *rowQueue) nextRow() int64 {
	for {
		for len(q.rows) > 0 && q.rows[0].offset < q.next {
			q.rows = q.rows[1:]
		}
		if len(q.rows) > 0 {
			return q.rows[0].offset
		}
		q.rows = q.more()
		if len(q.rows) == 0 {
			return math.MaxInt64
		}
	}
}

// take removes and returns the rows of the next offset.
func (q *rowQueue) take() []row {
	q.nextRow()
	n := 0
	for n < len(q.rows) && q.rows[n].offset == q.next {
		n++
	}
	taken := q.rows[:n]
	q.rows = q.rows[n:]
	return taken
}

// rules is what a table's stored progress says about one partition.
type rules struct {
	start   int64
	skipped []control.Span
	// restarted allows rows from before a restart, whose offsets now belong to other records.
	restarted bool
	// deleted holds other engines' deletes. A replay from untouchedFrom or later undoes no delete or update.
	deleted       deletedRanges
	untouchedFrom int64
}

// classifier classifies one partition's offsets for one table. It is told of each offset once, in order.
type classifier struct {
	rules
	rowQueue
	partition int32
	// strict is set if a row is a problem wherever its record should give none.
	strict bool
	// counted is set if the table's rows name no offset. It is called for each offset that is read, and reports whether
	// the offset is in a commit's ranges.
	counted func(offset int64, isRow bool) bool

	counts [classes]int64
	// findings holds the first ranges of each problem.
	findings [classes][]control.Span
	noteCounts
	// replayFrom is the first problem that a replay may start at, or -1.
	replayFrom int64
	// coverage is the coverage of the last offset without a row. undecided holds the offsets that are not in counts
	// yet.
	coverage  coverage
	undecided []*undecidedOffsets
}

// noteCounts holds the counts that appear in an account's notes.
type noteCounts struct {
	// uncompared counts rows whose record was not read. orphaned counts rows whose record was compacted away.
	uncompared, orphaned int64
	// earlier counts rows from before a restart.
	earlier int64
	// beyondReplay counts problems at offsets that Kafka cannot be read from.
	beyondReplay int64
	// belowDeletes counts problems whose replay would also undo another engine's delete or update.
	belowDeletes int64
}

func (r *noteCounts) add(other noteCounts) {
	r.uncompared += other.uncompared
	r.orphaned += other.orphaned
	r.earlier += other.earlier
	r.beyondReplay += other.beyondReplay
	r.belowDeletes += other.belowDeletes
}

func newClassifier(partition int32, from int64, stored rules, more func() []row) *classifier {
	return &classifier{rules: stored, partition: partition, rowQueue: rowQueue{next: from, more: more}, replayFrom: -1}
}

// record classifies the next offset, which holds a committed record. rowless returns the record's class if it
// has no row, which is [Missing] if it should have one. Unless c is strict, it is called only in that case.
func (c *classifier) record(timestampMs int64, rowless func() Class) {
	rows := c.take()
	matching := rows[:0]
	for _, r := range rows {
		if r.hasTimestamp(timestampMs) {
			matching = append(matching, r)
		}
	}
	others := len(rows) - len(matching)
	if c.restarted {
		c.earlier, others = c.earlier+int64(others), 0
	}
	class, _ := c.withoutRow(Missing)
	switch {
	case len(matching)+others > 1:
		class = Repeated
	case others > 0:
		class = Mismatched
	case len(matching) > 0 && c.strict && rowless() == Dropped:
		class = Unexpected
	case len(matching) > 0:
		class = classOf(matching[0])
	case class == Missing:
		class = rowless()
	}
	if c.counted != nil && c.counted(c.next, class == Missing) && class == Missing {
		class = Row
	}
	if class == Missing {
		c.countMissing()
		return
	}
	c.count(class, 1, true)
}

// hidden classifies the next offset, which holds a [Marker] or an [Aborted] record.
func (c *classifier) hidden(class Class) {
	rows := c.take()
	if c.counted != nil {
		c.counted(c.next, false)
	}
	if len(rows) > 0 && !c.restarted {
		c.count(Unexpected, 1, true)
		return
	}
	c.earlier += int64(len(rows))
	class, _ = c.withoutRow(class)
	c.count(class, 1, true)
}

// unseen classifies the offsets below to, which are [Deleted], [Compacted] or [BeforeStart]. Its cost depends on the
// number of their rows, not of the offsets.
func (c *classifier) unseen(to int64, why Class) {
	for c.next < to {
		if next := c.nextRow(); next > c.next {
			class, until := c.withoutRow(why)
			c.count(class, min(to, next, until)-c.next, false)
			continue
		}
		rows := c.take()
		if c.repeats(rows) {
			c.count(Repeated, 1, why == Compacted)
			continue
		}
		c.uncompared++
		c.earlier += int64(len(rows) - 1)
		if why == Compacted {
			c.orphaned++
		}
		c.count(classOf(rows[len(rows)-1]), 1, false)
	}
}

// repeats reports whether two of one offset's rows, which are sorted by timestamp, stand for the same record.
func (c *classifier) repeats(rows []row) bool {
	for i := 1; i < len(rows); i++ {
		if !c.restarted || rows[i].timestampMs == rows[i-1].timestampMs {
			return true
		}
	}
	return false
}

func classOf(r row) Class {
	if r.deadLetter {
		return DeadLetter
	}
	return Row
}

// withoutRow returns the class that the next offset has if it has no row, and the offset up to which that class
// applies.
func (c *classifier) withoutRow(otherwise Class) (Class, int64) {
	if c.next < c.start {
		return BeforeStart, c.start
	}
	until := int64(math.MaxInt64)
	for _, span := range c.skipped {
		if span.From > c.next {
			until = min(until, span.From)
		} else if span.To > c.next {
			return Skipped, span.To
		}
	}
	return otherwise, until
}

// count gives the next offsets a class. readable says that Kafka can still be read from these offsets.
func (c *classifier) count(class Class, offsets int64, readable bool) {
	if class == Row || class == DeadLetter {
		c.noteRow(class)
	}
	from := c.next
	c.next += offsets
	c.counts[class] += offsets
	if class < Missing {
		return
	}
	switch {
	case !readable:
		c.beyondReplay += offsets
	case from < c.untouchedFrom:
		c.belowDeletes += offsets
	case c.replayFrom < 0:
		c.replayFrom = from
	}
	c.findings[class] = extend(c.findings[class], control.Span{Partition: c.partition, From: from, To: c.next})
}

// extend appends a partition's next range, or joins it to the last one. It keeps only the first MaxFindings.
func extend(listed []control.Span, next control.Span) []control.Span {
	switch {
	case len(listed) > 0 && listed[len(listed)-1].To == next.From:
		listed[len(listed)-1].To = next.To
	case len(listed) < MaxFindings:
		return append(listed, next)
	}
	return listed
}
