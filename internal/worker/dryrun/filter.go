package dryrun

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/formats"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/worker/archiver"
	"github.com/icefence/icefence/internal/worker/output"
)

// A record that needs a table to be created or changed would be written to that table. These errors report that result
// without writing anything.
var (
	errWritesTable = errors.New("the record would be written to the table")
	errWritesOther = errors.New("the record would be written to another table")
)

// host is the [pipeline.Host] that discards rows and calls no catalog. It treats every table as missing, except the one
// in described if that field is not nil.
type host struct {
	ctx       context.Context
	pipeline  *pipeline.Pipeline
	table     string
	described *dest.Table
	// evolves makes the host create and change tables, in memory. ledgers is passed to the pipeline.
	evolves bool
	ledgers map[string]int64
	// staged says that the current record has become a row.
	staged bool
}

func (h *host) Drain() {
	for _, table := range h.pipeline.Tables() {
		table.Drain(func([]byte, *column.Cursor, int) { h.staged = true })
	}
}

func (h *host) Resolve(need *pipeline.Need) error {
	switch need.Action {
	case pipeline.Fetch:
		return Retry(h.ctx, func() error { return need.Fetch.Meet(h.ctx) })
	case pipeline.List:
		need.Listing.Answer([]string{h.table})
		return nil
	case pipeline.Describe:
		if h.described != nil && need.Table.Name == h.table {
			return output.Bind(need.Table, h.described)
		}
		return need.Table.NotFound()
	}
	if h.evolves {
		var changed dest.Table
		if h.described != nil {
			changed = *h.described
			changed.Former = append(slices.Clone(changed.Former), changed.Schema)
		}
		var err error
		if changed.Properties, err = need.Columns.AddTo(changed.Properties, changed.LastFieldID); err != nil {
			return err
		}
		changed.Schema, changed.LastFieldID = need.Schema, max(changed.LastFieldID, need.Schema.HighestFieldID())
		h.described = &changed
		return output.Bind(need.Table, h.described)
	}
	if spec.MainTable(need.Table.Name) == spec.MainTable(h.table) {
		return errWritesTable
	}
	return errWritesOther
}

func (h *host) take(record *kgo.Record) (counts pipeline.Counts, err error) {
	h.staged = false
	_, err = h.pipeline.Take(batchesOf(record)[0], 1, h.ledgers, h)
	h.Drain()
	h.pipeline.Counts().MoveTo(&counts)
	return counts, err
}

// TableFilter returns a function that reports whether a record belongs in a table or its dead letters. One goroutine
// may use that function. described is nil if the table does not exist.
func TableFilter(
	ctx context.Context, cfg *spec.Deployment, topic, table string, described *dest.Table,
) (keeps func(*kgo.Record) (bool, error), err error) {
	var hosts []*host
	for _, rule := range cfg.PipelinesOf(topic) {
		if !rule.TemplateFor(topic).Pattern().MatchString(table) {
			continue
		}
		opened, err := formats.Open(rule)
		if err != nil {
			return nil, fmt.Errorf("cannot tell which records belong in table %s: %w", table, err)
		}
		formatOf := func(spec.Pipeline) (decode.Format, error) { return opened.For(topic), nil }
		p := pipeline.New(topic, []spec.Pipeline{onlyFor(rule, topic, table)}, formatOf)
		hosts = append(hosts, &host{ctx: ctx, pipeline: p, table: table, described: described})
	}
	return func(record *kgo.Record) (bool, error) {
		for _, h := range hosts {
			// No dead-letter table is ever found, so a staged row belongs to the table itself. A record that needs an
			// operator counts as kept, since it was not dropped.
			_, err := h.take(record)
			if h.staged || errors.Is(err, errWritesTable) || errors.Is(err, pipeline.ErrStop) {
				return true, nil
			}
			if err != nil && !errors.Is(err, errWritesOther) {
				return false, fmt.Errorf("cannot tell whether offset %d of partition %d belongs in table %s: %w",
					record.Offset, record.Partition, table, err)
			}
		}
		return false, nil
	}, nil
}

// onlyFor changes a rule so that records can name no other table, and no record stops the pipeline.
func onlyFor(rule spec.Pipeline, topic, table string) spec.Pipeline {
	own := rule.For(table)
	own.Table, own.Create, own.Limits.Tables = rule.Table, len(rule.TemplateFor(topic).Fields) == 0, 0
	if own.DeadLetters.To == spec.DeadLettersStop {
		own.DeadLetters.To = spec.DeadLettersTable
	}
	if own.Tombstones == spec.TombstonesStop {
		own.Tombstones = spec.TombstonesSkip // If the frontier has passed a tombstone, an operator skipped it.
	}
	created := own
	created.Create = true
	own.Overrides = map[string]spec.Pipeline{table: created}
	return own
}

// ArchiveFilter filters and encodes an archived topic's records as a worker does. One goroutine owns it.
type ArchiveFilter struct {
	host    host
	encoded []byte
}

// NewArchiveFilter takes the pipeline that archives the topic. ctx bounds its calls to the schema registry.
func NewArchiveFilter(ctx context.Context, rule spec.Pipeline, topic string) (*ArchiveFilter, error) {
	opened, err := formats.Open(rule)
	if err != nil {
		return nil, err
	}
	p, err := pipeline.NewForArchive(topic, rule, opened.For(topic), opened.Columns)
	return &ArchiveFilter{host: host{ctx: ctx, pipeline: p}}, err
}

// Keeps reports whether a record is archived, and whether it stops the topic instead.
func (f *ArchiveFilter) Keeps(record *kgo.Record) (kept, stops bool, err error) {
	counts, err := f.host.take(record)
	if errors.Is(err, pipeline.ErrStop) {
		return false, true, nil
	}
	return err == nil && counts.Dropped == 0, false, err
}

// Encode returns a record as a non-Parquet object stores it. The result is valid until the next call.
func (f *ArchiveFilter) Encode(encoding string, record *kgo.Record) []byte {
	converted := &batchesOf(record)[0].Records[0]
	f.encoded = archiver.AppendRecord(f.encoded[:0], encoding, record.Topic, record.Partition, converted)
	return f.encoded
}
