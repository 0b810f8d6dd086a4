package pipeline

import (
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// Counts describes the records that did not become complete rows of their own tables.
type Counts struct {
	// Dropped counts the records that a rule kept out of every table.
	Dropped      int64
	RecordErrors []RecordErrors
	// Tables has the tables that rescued a value or raised a widening.
	Tables []TableCounts
	// incomplete counts the records that were kept without the fields that their schema lacks. unknown names some of
	// those fields.
	incomplete int64
	unknown    decode.UnknownFields
	// errorsAt and tableAt index RecordErrors and Tables.
	errorsAt map[errorKind]int
	tableAt  map[string]int
}

type errorKind struct {
	table, to string
	reason    column.Reason
}

// entryOf returns the entry that an index has for a key. If there is none, it adds first.
func entryOf[K comparable, E any](entries *[]E, index *map[K]int, key K, first E) *E {
	i, found := (*index)[key]
	if !found {
		if *index == nil {
			*index = map[K]int{}
		}
		i, *entries = len(*entries), append(*entries, first)
		(*index)[key] = i
	}
	return &(*entries)[i]
}

// RecordErrors counts the records that one table refused for one reason, and describes the first.
type RecordErrors struct {
	column.RecordError
	// Table is empty for records that have no table.
	Table string
	// To is the `dead-letters` setting that applied: table or drop.
	To        string
	Count     int64
	Partition int32
	Offset    int64
}

// Counts returns the pipeline's running counts, which the caller empties with [Counts.MoveTo].
func (p *Pipeline) Counts() *Counts { return &p.counts }

// MoveTo adds the counts to sum, and empties them. An archive calls it for each record, so empty counts cost little.
func (c *Counts) MoveTo(sum *Counts) {
	if c.Dropped == 0 && c.incomplete == 0 && len(c.RecordErrors) == 0 && len(c.Tables) == 0 {
		return
	}
	sum.Dropped += c.Dropped
	sum.addUnknown(c.incomplete, c.unknown)
	for _, errs := range c.RecordErrors {
		sum.addRecordErrors(errs)
	}
	for _, table := range c.Tables {
		sum.of(table.Table).add(table)
	}
	*c = Counts{}
}

func (c *Counts) addUnknown(records int64, fields decode.UnknownFields) {
	c.incomplete += records
	for _, field := range fields {
		c.unknown.Add(field)
	}
}

// countUnknown counts the current record's unknown fields, unless the record became no row and so lost nothing.
func (p *Pipeline) countUnknown() {
	if slices.ContainsFunc(p.staged, func(table *Table) bool { return !table.DeadLetters }) {
		p.counts.addUnknown(1, p.unknown)
	}
	p.unknown = p.unknown[:0]
}

// Unknown describes the records that were kept without fields that their schema lacks.
func (c Counts) Unknown() control.UnknownFields {
	sum := control.UnknownFields{Records: c.incomplete}
	for _, field := range c.unknown {
		sum.Fields = append(sum.Fields, field.String())
	}
	return sum
}

// ByReason sums the record errors of all tables. It returns nil if there are none.
func (c Counts) ByReason() (counts map[string]int64) {
	for _, m := range c.RecordErrors {
		if counts == nil {
			counts = map[string]int64{}
		}
		counts[string(m.Reason)] += m.Count
	}
	return counts
}

func (c *Counts) addRecordErrors(errs RecordErrors) {
	count := errs.Count
	errs.Count = 0
	entryOf(&c.RecordErrors, &c.errorsAt, errorKind{errs.Table, errs.To, errs.Reason}, errs).Count += count
}
