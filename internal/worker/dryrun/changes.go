package dryrun

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/formats"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
)

// Outcome is what one record does to a keyed table.
type Outcome struct {
	// Changes is empty if the record is dropped or refused. An update of a key column gives a delete and then a row.
	Changes []pipeline.Change
	// Refused says that the record is a dead letter, or stops the topic.
	Refused bool
}

// KeyedReader tells what a topic's records do to one keyed table. It changes the table's schema only in memory. One
// goroutine owns it.
type KeyedReader struct {
	host
	changes []pipeline.Change
}

// NewKeyedReader takes the table's description, or nil if it does not exist. ctx bounds the calls to a schema registry.
func NewKeyedReader(
	ctx context.Context, cfg *spec.Deployment, topic, table string, described *dest.Table,
) (*KeyedReader, error) {
	r := &KeyedReader{host: host{ctx: ctx, table: table, described: described, evolves: true}}
	var rules []spec.Pipeline
	for _, rule := range cfg.PipelinesOf(topic) {
		if rule.TemplateFor(topic).Pattern().MatchString(table) {
			own := rule.For(table)
			own.Columns.NoRescue = !own.Rescues()
			rule.DeadLetters.To, own.DeadLetters.To = spec.DeadLettersDrop, spec.DeadLettersDrop
			rule.Overrides = map[string]spec.Pipeline{table: own}
			rules = append(rules, onlyFor(rule, topic, table))
			// With this ledger, the pipeline never needs the deletes table.
			r.ledgers = map[string]int64{own.DeletesTable: math.MaxInt64}
		}
	}
	var failure error
	r.pipeline = pipeline.New(topic, rules, func(rule spec.Pipeline) (decode.Format, error) {
		opened, err := formats.Open(rule)
		if err != nil {
			failure = err
			return decode.Format{}, err
		}
		return opened.For(topic), nil
	})
	r.pipeline.Observe(func(change pipeline.Change) { r.changes = append(r.changes, change) })
	if own := r.own(); own != nil && failure == nil {
		failure = r.Resolve(&pipeline.Need{Action: pipeline.Describe, Table: own})
	}
	if failure != nil {
		return nil, fmt.Errorf("cannot tell what the records of %s do to table %s: %w", topic, table, failure)
	}
	return r, nil
}

// own returns nil if records name the table, and none has yet.
func (r *KeyedReader) own() *pipeline.Table {
	tables := r.pipeline.Tables()
	if at := slices.IndexFunc(tables, (*pipeline.Table).Keyed); at >= 0 {
		return tables[at]
	}
	return nil
}

// Key returns the table's key, or nil while that is not known.
func (r *KeyedReader) Key() *control.Key {
	if own := r.own(); own != nil {
		return own.Key()
	}
	return nil
}

// Read returns a record's outcome. The slice of changes is valid until the next call, and each change for good.
func (r *KeyedReader) Read(record *kgo.Record) (Outcome, error) {
	r.changes = r.changes[:0]
	counts, err := r.take(record)
	if err != nil && !errors.Is(err, pipeline.ErrStop) {
		return Outcome{}, fmt.Errorf("cannot tell what offset %d of partition %d does to table %s: %w",
			record.Offset, record.Partition, r.table, err)
	}
	ofTable := func(errs pipeline.RecordErrors) bool { return errs.Table == r.table }
	return Outcome{Changes: r.changes, Refused: err != nil || slices.ContainsFunc(counts.RecordErrors, ofTable)}, nil
}
