// Package letters summarises dead-letter tables.
package letters

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/tablefmt"
)

// maxExampleBytes bounds what is kept of an example's key and value.
const maxExampleBytes = 4 << 10

// Rows reads a table. It may return more rows and columns than a scan asks for.
type Rows func(context.Context, dest.Scan) iter.Seq2[arrow.RecordBatch, error]

// Group is the dead letters of one topic and table that have one reason.
type Group struct {
	// Table is the records' target table, or empty if they had none. StoredIn is the dead-letter table.
	Table    string `json:"table,omitempty"`
	StoredIn string `json:"stored_in"`
	Topic    string `json:"topic"`
	Reason   string `json:"reason"`
	Count    int64  `json:"count"`
	// Oldest and Newest are Kafka timestamps.
	Oldest time.Time `json:"oldest,omitzero"`
	Newest time.Time `json:"newest,omitzero"`
	// From holds the lowest offset in each partition.
	From control.Offsets `json:"from"`
	// Example is the group's newest dead letter.
	Example Example `json:"example"`
	// Causes splits the group, the largest first. Unlisted counts the dead letters of the causes past [maxCauses].
	Causes   []*Cause `json:"causes"`
	Unlisted int64    `json:"unlisted,omitempty"`
}

// Example is one dead letter. Key and Value hold at most their first 4 KiB.
type Example struct {
	Partition  int32  `json:"partition"`
	Offset     int64  `json:"offset"`
	Message    string `json:"message"`
	Key        []byte `json:"key"`
	Value      []byte `json:"value"`
	ValueBytes int    `json:"value_bytes"`
	// Redacted says that parts of the record were left out of the dead letter.
	Redacted bool `json:"redacted,omitempty"`

	// at is its Kafka timestamp.
	at time.Time
}

var summaryColumns = []string{
	tablefmt.LetterTarget, tablefmt.LetterReason, tablefmt.LetterMessage, tablefmt.OriginColumn,
}

type groupKey struct{ table, topic, reason string }

// Read groups a table's dead letters, the largest group first. It reads record values only from the files that may hold
// an example.
func Read(ctx context.Context, table string, rows Rows) ([]*Group, error) {
	groups, causes := map[groupKey]*Group{}, causes{}
	var sorted []*Group
	for one, err := range lettersOf(rows(ctx, dest.Scan{Columns: summaryColumns})) {
		if err != nil {
			return nil, err
		}
		group := groups[one.groupKey]
		if group == nil {
			// The strings point into the batch, so they are copied.
			group = &Group{
				Table: strings.Clone(one.table), StoredIn: table, Topic: strings.Clone(one.topic),
				Reason: strings.Clone(one.reason), From: control.Offsets{},
			}
			groups[groupKey{group.Table, group.Topic, group.Reason}], sorted = group, append(sorted, group)
		}
		group.add(one)
		causes.add(group, one)
	}
	slices.SortFunc(sorted, func(a, b *Group) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Topic, b.Topic),
			cmp.Compare(a.Reason, b.Reason))
	})
	if len(sorted) == 0 {
		return nil, nil
	}
	for _, group := range sorted {
		slices.SortStableFunc(group.Causes, func(a, b *Cause) int { return cmp.Compare(b.Count, a.Count) })
	}
	return sorted, fillExamples(ctx, sorted, rows)
}

// examples lists the examples of the group and of its causes.
func (g *Group) examples() []*Example {
	examples := []*Example{&g.Example}
	for _, cause := range g.Causes {
		examples = append(examples, &cause.Example)
	}
	return examples
}

// fillExamples reads the records of the examples, which have only their places so far.
func fillExamples(ctx context.Context, groups []*Group, rows Rows) error {
	type place struct {
		groupKey
		partition int32
		offset    int64
	}
	wanted := map[place][]*Example{}
	var offsets []int64
	for _, group := range groups {
		for _, example := range group.examples() {
			at := place{groupKey{group.Table, group.Topic, group.Reason}, example.Partition, example.Offset}
			wanted[at], offsets = append(wanted[at], example), append(offsets, example.Offset)
		}
	}
	scan := dest.Scan{Prune: iceberg.IsIn(iceberg.Reference(tablefmt.OffsetPath), offsets...)}
	for one, err := range lettersOf(rows(ctx, scan)) {
		if err != nil {
			return err
		}
		for _, example := range wanted[place{one.groupKey, one.partition, one.offset}] {
			*example = one.example()
		}
	}
	return nil
}

func (g *Group) add(one letter) {
	if from, seen := g.From[one.partition]; !seen || one.offset < from {
		g.From[one.partition] = one.offset
	}
	if !one.at.IsZero() && (g.Oldest.IsZero() || one.at.Before(g.Oldest)) {
		g.Oldest = one.at
	}
	g.Count++
	g.Example.keepNewest(one, g.Count == 1)
	g.Newest = g.Example.at
}

// keepNewest makes a letter the example, if it is the first or is newer.
func (e *Example) keepNewest(one letter, first bool) {
	if first || cmp.Or(one.at.Compare(e.at), cmp.Compare(one.offset, e.Offset)) > 0 {
		*e = Example{Partition: one.partition, Offset: one.offset, at: one.at}
	}
}

// letter is one row. It is valid until the next one is read.
type letter struct {
	groupKey
	message   string
	partition int32
	offset    int64
	at        time.Time
	batch     arrow.RecordBatch
	row       int
}

func (l letter) example() Example {
	key := valueAt[[]byte](column(l.batch, tablefmt.LetterKey), l.row)
	value := valueAt[[]byte](column(l.batch, tablefmt.LetterValue), l.row)
	return Example{
		Partition: l.partition, Offset: l.offset,
		Message: strings.Clone(l.message),
		Key:     slices.Clone(key[:min(len(key), maxExampleBytes)]),
		Value:   slices.Clone(value[:min(len(value), maxExampleBytes)]), ValueBytes: len(value),
		Redacted: valueAt[bool](column(l.batch, tablefmt.LetterRedacted), l.row),
	}
}

func lettersOf(batches iter.Seq2[arrow.RecordBatch, error]) iter.Seq2[letter, error] {
	return func(yield func(letter, error) bool) {
		for batch, err := range batches {
			if err != nil {
				yield(letter{}, err)
				return
			}
			table, reason := column(batch, tablefmt.LetterTarget), column(batch, tablefmt.LetterReason)
			message, origin := column(batch, tablefmt.LetterMessage), column(batch, tablefmt.OriginColumn)
			topic, partition := member(origin, tablefmt.OriginTopic), member(origin, tablefmt.OriginPartition)
			offset, timestamp := member(origin, tablefmt.OriginOffset), member(origin, tablefmt.OriginTimestamp)
			for i := range int(batch.NumRows()) {
				key := groupKey{valueAt[string](table, i), valueAt[string](topic, i), valueAt[string](reason, i)}
				one := letter{
					groupKey: key, message: valueAt[string](message, i),
					partition: valueAt[int32](partition, i), offset: valueAt[int64](offset, i), batch: batch, row: i,
				}
				if micros := valueAt[arrow.Timestamp](timestamp, i); micros != 0 {
					one.at = time.UnixMicro(int64(micros)).UTC()
				}
				if !yield(one, nil) {
					return
				}
			}
		}
	}
}

func column(batch arrow.RecordBatch, name string) arrow.Array {
	if found := batch.Schema().FieldIndices(name); len(found) > 0 {
		return batch.Column(found[0])
	}
	return nil
}

func member(of arrow.Array, name string) arrow.Array {
	if members, ok := of.(*array.Struct); ok {
		if i, found := members.DataType().(*arrow.StructType).FieldIdx(name); found {
			return members.Field(i)
		}
	}
	return nil
}

// valueAt returns the zero value for a null, and for a column that someone has removed or given another type.
func valueAt[T any](column arrow.Array, i int) (zero T) {
	if typed, ok := column.(interface{ Value(int) T }); ok && column.IsValid(i) {
		return typed.Value(i)
	}
	return zero
}
