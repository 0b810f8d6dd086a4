package deletes

import (
	"context"
	"hash/maphash"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/erasure"
	"github.com/icefence/icefence/internal/record/variant"
	"github.com/icefence/icefence/internal/tablefmt"
)

const batchRows = 4096

type source struct {
	topic     string
	partition int32
}

type offsets map[source]*roaring64.Bitmap

func (o offsets) of(key source) *roaring64.Bitmap {
	if o[key] == nil {
		o[key] = roaring64.New()
	}
	return o[key]
}

// spans returns the offsets as at most about limit spans, but at least one for each partition.
func (o offsets) spans(after int64, limit int) (all []erasure.Span) {
	limit = max(1, limit/max(1, len(o)))
	for of, set := range o {
		var spans []erasure.Span
		for members := set.Iterator(); members.HasNext(); {
			offset := int64(members.Next())
			if last := len(spans) - 1; last >= 0 && (spans[last].To == offset || limit == 1) {
				spans[last].To, spans[last].Rows = offset+1, spans[last].Rows+1
				continue
			}
			if len(spans) >= 2*limit {
				spans = erasure.Thin(spans, limit)
			}
			spans = append(spans, erasure.Span{
				Topic: of.topic, Partition: of.partition, From: offset, To: offset + 1, Rows: 1, After: after,
			})
		}
		all = append(all, spans...)
	}
	return all
}

// reader reads the rows below a ledger. Other rows are not the group's.
type reader struct {
	stores fileio.Stores
	meta   table.Metadata
	below  map[string]control.Offsets
}

func (r reader) offsetsIn(ctx context.Context, tasks []table.FileScanTask) (offsets, error) {
	found := offsets{}
	columns := fileio.ScanColumns(r.meta, tablefmt.OriginName(r.meta.CurrentSchema()))
	return found, r.scan(ctx, tasks, columns, func(of source, offset uint64, _ arrow.RecordBatch, _ int) {
		found.of(of).Add(offset)
	})
}

// differing returns the offsets in among whose row in before differs from their row in after.
func (r reader) differing(ctx context.Context, among offsets, before, after []table.FileScanTask) (offsets, error) {
	sums, found := map[source][]uint64{}, offsets{}
	for of, set := range among {
		sums[of], found[of] = make([]uint64, set.GetCardinality()), set.Clone()
	}
	var hash maphash.Hash
	hashRows := func(tasks []table.FileScanTask, visit func(of source, offset uint64, sum *uint64)) error {
		return r.scan(ctx, tasks, nil, func(of source, offset uint64, batch arrow.RecordBatch, row int) {
			if set := among[of]; set != nil && set.Contains(offset) {
				hash.Reset()
				for _, column := range batch.Columns() {
					hashValue(&hash, column, row)
				}
				visit(of, offset, &sums[of][set.Rank(offset)-1])
			}
		})
	}
	if err := hashRows(before, func(_ source, _ uint64, sum *uint64) { *sum = hash.Sum64() }); err != nil {
		return nil, err
	}
	return found, hashRows(after, func(of source, offset uint64, sum *uint64) {
		if *sum == hash.Sum64() {
			found[of].Remove(offset)
		}
	})
}

func hashValue(hash *maphash.Hash, column arrow.Array, row int) {
	maphash.WriteComparable(hash, column.IsNull(row))
	if column.IsNull(row) {
		return
	}
	switch column := column.(type) {
	case *array.Struct:
		for i := range column.NumField() {
			hashValue(hash, column.Field(i), row)
		}
	case array.ListLike:
		from, to := column.ValueOffsets(row)
		maphash.WriteComparable(hash, to-from)
		for i := from; i < to; i++ {
			hashValue(hash, column.ListValues(), int(i))
		}
	case *extensions.VariantArray:
		// A rewrite may shred the same value in another way.
		text, err := variant.AppendJSONAt(nil, column, row)
		maphash.WriteComparable(hash, len(text))
		hash.Write(text)
		if err != nil {
			hash.WriteString(column.ValueStr(row))
		}
	default:
		text := column.ValueStr(row)
		maphash.WriteComparable(hash, len(text))
		hash.WriteString(text)
	}
}

type visitor func(of source, offset uint64, batch arrow.RecordBatch, row int)

// scan visits the rows that no delete file of the tasks hides. With no columns, it reads all.
func (r reader) scan(ctx context.Context, tasks []table.FileScanTask, columns []string, visit visitor) error {
	return readBatches(ctx, r.stores, r.meta, tasks, columns, func(batch arrow.RecordBatch) error {
		return r.visitRows(batch, visit)
	})
}

func (r reader) visitRows(batch arrow.RecordBatch, visit visitor) error {
	positions, err := tablefmt.ReadPositions(batch)
	if err != nil {
		return err
	}
	var of source
	for row := range int(batch.NumRows()) {
		at, found := positions.At(row)
		if !found {
			continue
		}
		if at.Topic != of.topic {
			of.topic = strings.Clone(at.Topic) // The batch owns the original.
		}
		of.partition = at.Partition
		if at.Offset >= 0 && at.Offset < r.below[of.topic][of.partition] {
			visit(of, uint64(at.Offset), batch, row)
		}
	}
	return nil
}
