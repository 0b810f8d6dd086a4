package preview

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
	"github.com/icefence/icefence/internal/worker/dryrun"
)

// Keyed is what records would do to a keyed table that has no rows.
type Keyed struct {
	Order        string `json:"order,omitempty"`
	DeletesTable string `json:"deletes_table"`
	Upserts      int64  `json:"upserts"`
	Deletes      int64  `json:"deletes"`
	Truncates    int64  `json:"truncates"`
	// Changes follows the order of the records.
	Changes []Change `json:"changes"`
}

// Change is one upsert, delete or truncate.
type Change struct {
	Place
	Op  string   `json:"op"`
	Key []string `json:"key,omitempty"`
	// Live says that the table would hold the row of this upsert.
	Live bool `json:"live"`
}

// Place is where a record is in Kafka.
type Place struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

var opNames = [...]string{pipeline.Upsert: "upsert", pipeline.Delete: "delete", pipeline.Truncate: "truncate"}

// applyKey reduces a keyed table to the rows that win among the records.
func (t *Table) applyKey(ctx context.Context, cfg *spec.Deployment, records []*kgo.Record) error {
	changes, err := changesOf(ctx, cfg, &t.Table, records)
	if err != nil {
		return err
	}
	live, counts := map[Place]bool{}, map[pipeline.Op]int64{}
	for i, isLive := range fold(changes) {
		change := &changes[i]
		shown := Change{
			Place: Place{change.Rank.Topic, change.Rank.Partition, change.Rank.Offset},
			Op:    opNames[change.Op], Key: keyTexts(change), Live: isLive,
		}
		counts[change.Op]++
		t.Keyed.Changes = append(t.Keyed.Changes, shown)
		if isLive {
			live[shown.Place] = true
		}
	}
	t.Keyed.Upserts, t.Keyed.Deletes = counts[pipeline.Upsert], counts[pipeline.Delete]
	t.Keyed.Truncates = counts[pipeline.Truncate]
	t.RowCount, t.Rows = int64(len(live)), rowsAt(t.Rows, live)
	return nil
}

func changesOf(
	ctx context.Context, cfg *spec.Deployment, table *dest.Table, records []*kgo.Record,
) (changes []pipeline.Change, err error) {
	// A topic that does not feed the table has a nil reader.
	readers := map[string]*dryrun.KeyedReader{}
	for _, record := range records {
		reader, known := readers[record.Topic]
		if !known && cfg.FeedsOf(record.Topic)(table.Name) {
			if reader, err = dryrun.NewKeyedReader(ctx, cfg, record.Topic, table.Name, table); err != nil {
				return nil, err
			}
		}
		readers[record.Topic] = reader
		if reader == nil {
			continue
		}
		outcome, err := reader.Read(record)
		if err != nil {
			return nil, err
		}
		changes = append(changes, outcome.Changes...)
	}
	return changes, nil
}

// fold applies changes in order, and reports for each whether it is a row that the table then holds.
func fold(changes []pipeline.Change) []bool {
	byKey := map[string]*keyed.Fold{}
	var truncates []keyed.Rank
	for i := range changes {
		change := &changes[i]
		if change.Op == pipeline.Truncate {
			truncates = append(truncates, change.Rank)
			for _, one := range byKey {
				one.Truncate(change.Rank)
			}
			continue
		}
		key := string(change.AppendKey(nil))
		if byKey[key] == nil {
			byKey[key] = &keyed.Fold{Remembered: slices.Clone(truncates)}
		}
		if change.Op == pipeline.Delete {
			byKey[key].Delete(change.Rank)
		} else {
			byKey[key].Upsert(keyed.Row{Rank: change.Rank, Position: int64(i)})
		}
	}
	live := make([]bool, len(changes))
	for _, one := range byKey {
		for _, row := range one.Live {
			live[row.Position] = true
		}
	}
	return live
}

func keyTexts(change *pipeline.Change) (texts []string) {
	for i, node := range change.Columns {
		text := "?"
		literal, err := iceberg.LiteralFromBytes(node.Type, node.AppendSingleValue([]byte{}, change.Key[i]))
		if err == nil {
			text = strings.ToValidUTF8(literal.String(), "\ufffd")
		}
		texts = append(texts, text)
	}
	return texts
}

// rowsAt keeps the rows that came from the wanted records.
func rowsAt(all iter.Seq2[arrow.RecordBatch, error], wanted map[Place]bool) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for batch, err := range all {
			if err != nil {
				yield(nil, err)
				return
			}
			rows := array.RecordToStructArray(batch)
			origin, _ := fieldOf(rows, tablefmt.OriginColumn).(*array.Struct)
			for i := range rows.Len() {
				if wanted[placeOf(origin, i)] && !yield(batch.NewSlice(int64(i), int64(i+1)), nil) {
					return
				}
			}
		}
	}
}

// placeOf reads an origin column, whose fields the pipeline has checked.
func placeOf(origin *array.Struct, row int) Place {
	number := func(name string) int64 {
		n, _ := strconv.ParseInt(fieldOf(origin, name).ValueStr(row), 10, 64)
		return n
	}
	return Place{
		Topic:     fieldOf(origin, tablefmt.OriginTopic).ValueStr(row),
		Partition: int32(number(tablefmt.OriginPartition)), Offset: number(tablefmt.OriginOffset),
	}
}

func fieldOf(parent *array.Struct, name string) arrow.Array {
	fields := parent.DataType().(*arrow.StructType).Fields() //nolint:forcetypeassert // It is a struct's type.
	return parent.Field(slices.IndexFunc(fields, func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) }))
}
