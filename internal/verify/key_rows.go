package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/tablefmt"
	"github.com/icefence/icefence/internal/verify/keyfold"
)

// entryColumns are the columns from which a keyed table's or a deletes table's rows become entries.
type entryColumns struct {
	key []*column.Node
	// Each of these may be nil. op is set for a deletes table, whose order column is encoded already.
	op, order, logPosition *column.Node
}

func (k *keyCheck) mainColumns() (columns entryColumns, err error) {
	layout, err := column.NewLayout(k.main.snapshot.Table().Schema)
	if err != nil {
		return columns, err
	}
	for _, id := range k.key.Fields {
		if layout.Node(id) == nil {
			return columns, fmt.Errorf("the key's column with field id %d was dropped", id)
		}
		columns.key = append(columns.key, layout.Node(id))
	}
	layout.Recall(k.main.snapshot.Table().Former)
	if k.key.Order != "" {
		columns.order = layout.Named(k.key.Order)
	}
	position := layout.Named(tablefmt.ChangePath(tablefmt.ChangeLogPosition))
	if position != nil && position.Kind == column.Binary {
		columns.logPosition = position
	}
	return columns, nil
}

func (k *keyCheck) deletesColumns() (columns entryColumns, err error) {
	layout, err := column.NewLayout(k.keyDeletes.snapshot.Table().Schema)
	if err != nil {
		return columns, err
	}
	key := layout.Root.Field(tablefmt.DeleteKey)
	columns = entryColumns{
		op: layout.Named(tablefmt.DeleteOp), order: layout.Named(tablefmt.DeleteOrder),
		logPosition: layout.Named(tablefmt.DeleteLogPosition),
	}
	if key == nil || columns.op == nil || len(key.Children) != len(k.key.Fields) {
		return columns, fmt.Errorf("table %s lacks the columns %s and %s of its deletes; check `deletes-table`",
			k.keyDeletes.name, tablefmt.DeleteOp, tablefmt.DeleteKey)
	}
	columns.key = key.Children
	return columns, nil
}

// readTables sorts the rows, the remembered deletes and the dead letters by offset. It returns the key's columns.
func (k *keyCheck) readTables(ctx context.Context) (names []string, err error) {
	columns, err := k.mainColumns()
	if err == nil {
		err = k.readEntries(ctx, k.main, columns)
	}
	if err != nil {
		return nil, err
	}
	for _, node := range columns.key {
		names = append(names, node.Path)
	}
	if k.keyDeletes.exists() {
		columns, err = k.deletesColumns()
		if err == nil {
			err = k.readEntries(ctx, k.keyDeletes, columns)
		}
	}
	if err == nil && k.dead.exists() {
		err = k.dead.scan(ctx, 0, nil, func(found rowOrigin) error {
			if f := k.feeds[found.topic]; f != nil && found.offset >= 0 {
				return k.byOffset.add(f.partition(found.partition).windows,
					row{offset: found.offset, timestampMs: found.timestampMs, deadLetter: true})
			}
			return nil
		})
	}
	return names, cmp.Or(err, k.byOffset.flush())
}

func (k *keyCheck) readEntries(ctx context.Context, of *table, columns entryColumns) error {
	progress := k.Progress("keys read")
	defer progress.Close()
	var scan dest.Scan
	for _, node := range append([]*column.Node{columns.op, columns.order, columns.logPosition}, columns.key...) {
		if node != nil {
			scan.Columns = append(scan.Columns, node.Path)
		}
	}
	var rows int64
	var encoded []byte
	reader := entryReader{entryColumns: columns}
	return of.scanBatches(ctx, scan, func(batch arrow.RecordBatch) error {
		rows += batch.NumRows()
		progress.Update(rows, 0)
		reader.batch, reader.arrays = batch, map[*column.Node][]arrow.Array{}
		return visitBatch(batch, func(i int, found rowOrigin) error {
			e, f := reader.read(i), k.feeds[found.topic]
			switch hasOrigin := f != nil && found.offset >= 0; {
			case reader.err != nil:
				return fmt.Errorf("table %s: %w", of.name, reader.err)
			case !hasOrigin && !e.InTable:
				return nil
			case !hasOrigin:
				return k.add(&keyfold.Entry{Key: e.Key, InTable: true, Doubt: keyfold.NoOrigin})
			}
			e.Partition, e.Offset = found.partition, found.offset
			e.TimestampMs = max(found.timestampMs, keyed.NoTimestamp)
			encoded = e.Append(encoded[:0])
			return k.byOffset.add(f.partition(found.partition).windows,
				row{offset: found.offset, timestampMs: found.timestampMs, entry: string(encoded)})
		})
	})
}

func (k *keyCheck) add(e *keyfold.Entry) error {
	if err := k.byKey.Add(e); err != nil {
		return spillError(err)
	}
	return nil
}

// entryReader reads the keys and ranks of a batch's rows.
type entryReader struct {
	entryColumns
	batch arrow.RecordBatch
	// arrays holds, for each column, the structs around it and then its values.
	arrays     map[*column.Node][]arrow.Array
	text       keyfold.Key
	orderValue []byte
	err        error
}

// read returns an entry without its origin, which is valid until the next call.
func (r *entryReader) read(i int) keyfold.Entry {
	e := keyfold.Entry{InTable: r.op == nil}
	if position, has := r.value(r.logPosition, i); has {
		e.LogPosition = position.Bytes
	}
	switch value, has := r.value(r.order, i); {
	case has && e.InTable:
		r.orderValue = pipeline.AppendOrder(r.orderValue[:0], r.order, value)
		e.Order = r.orderValue
	case has:
		e.Order = value.Bytes
	}
	switch op, _ := r.value(r.op, i); {
	case string(op.Bytes) == tablefmt.OpTruncate:
		e.Op = keyfold.Truncate
		return e
	case !e.InTable:
		e.Op = keyfold.Delete
	}
	r.text.Reset()
	for _, node := range r.key {
		if value, has := r.value(node, i); has {
			r.text.Add(node, value)
		} else {
			r.text.AddNull()
		}
	}
	e.Key = r.text.Text()
	return e
}

func (r *entryReader) value(node *column.Node, i int) (value column.Value, has bool) {
	if node == nil || r.err != nil {
		return value, false
	}
	arrays := r.arraysOf(node)
	if r.err != nil || slices.ContainsFunc(arrays, func(values arrow.Array) bool { return values.IsNull(i) }) {
		return value, false
	}
	value, r.err = keyfold.ValueAt(arrays[len(arrays)-1], i)
	return value, r.err == nil
}

func (r *entryReader) arraysOf(node *column.Node) []arrow.Array {
	if node.Parent == nil || r.arrays[node] != nil {
		return r.arrays[node]
	}
	around := r.arraysOf(node.Parent)
	fields, member := r.batch.Schema().Fields(), r.batch.Column
	if len(around) > 0 {
		fields = nil
		if parent, isStruct := around[len(around)-1].(*array.Struct); isStruct {
			fields, member = parent.DataType().(*arrow.StructType).Fields(), parent.Field
		}
	}
	at := slices.IndexFunc(fields, func(field arrow.Field) bool { return field.Name == node.Name })
	if at < 0 || r.err != nil {
		r.err = fmt.Errorf("column %s was not read", node.Path)
		return nil
	}
	r.arrays[node] = append(slices.Clone(around), member(at))
	return r.arrays[node]
}
