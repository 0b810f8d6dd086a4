package resolve

import (
	"context"
	"encoding/binary"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/resolve/keyindex"
	"github.com/icefence/icefence/internal/resolve/partial"
	"github.com/icefence/icefence/internal/tablefmt"
)

// Reading a file takes about twice its size, within these bounds.
const leastReaderBytes, mostReaderBytes = 256 << 10, 8 << 20

// The first byte of what is hashed keeps keys apart from the rows that have none.
const (
	tagKey = iota
	tagNoKey
)

// truncateHash is the hash of every truncate. It comes before that of any key.
var truncateHash keyindex.Hash

// sortFiles returns a batch with an entry for each row of some files, and each file's number in it.
// It calls counted, from several goroutines, as it reads rows.
func (j *job) sortFiles(
	ctx context.Context, index *keyindex.Index, files []*file, memory int64, counted func(rows int),
) (*keyindex.Batch, map[uint32]*file, error) {
	batch, numbered := index.NewBatch(ctx, memory/2, rowsOf(files)), make(map[uint32]*file, len(files))
	readers := semaphore.NewWeighted(memory / 2)
	group, reading := errgroup.WithContext(ctx)
	for _, f := range files {
		bytes := min(max(2*f.Bytes, leastReaderBytes), mostReaderBytes, memory/2)
		if readers.Acquire(reading, bytes) != nil {
			break
		}
		out := batch.NewFile()
		numbered[out.Number] = f
		group.Go(func() error {
			defer readers.Release(bytes)
			return j.readFile(reading, f, out, counted)
		})
	}
	err := group.Wait()
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		batch.Close()
		return nil, nil, err
	}
	return batch, numbered, nil
}

func (j *job) readFile(ctx context.Context, f *file, out *keyindex.FileWriter, counted func(rows int)) error {
	reader := entryReader{file: f, out: out}
	input := scan.Input{File: f.File, Limit: j.memory.readLimit}
	err := f.columns.projection.Read(ctx, input, func(b *scan.Batch) error {
		if err := reader.addRows(b); err != nil {
			return err
		}
		counted(b.Rows)
		return ctx.Err()
	})
	if err != nil {
		return j.classify(err)
	}
	return out.Finish(f.id)
}

// entryReader turns the rows of one file into entries.
type entryReader struct {
	file *file
	out  *keyindex.FileWriter
	// topic is the last row's topic. The slices are reused.
	topic         string
	hashed, order []byte
	open          []uint64
}

// keyColumn is one of the key's columns in a batch.
type keyColumn struct {
	node *column.Node
	scan.Cursor
}

func (c *columns) keyOf(b *scan.Batch) []keyColumn {
	key := make([]keyColumn, len(c.key))
	for i, field := range c.key {
		key[i] = keyColumn{b.Layout.Node(field.ID), b.Cursor(field.ID)}
	}
	return key
}

func (r *entryReader) addRows(b *scan.Batch) error {
	c := r.file.columns
	key := c.keyOf(b)
	topics, partitions := b.Cursor(c.origin.Topic.ID), b.Cursor(c.origin.Partition.ID)
	offsets, timestamps := b.Cursor(c.origin.Offset.ID), b.Cursor(c.origin.Timestamp.ID)
	orders, logPositions, ops := b.Cursor(c.order), b.Cursor(c.logPosition), b.Cursor(c.op)
	orderNode, inNanos := b.Layout.Node(c.order), isInNanos(b.Layout.Node(c.origin.Timestamp.ID))
	if c.open != nil {
		r.open = partial.OpenRows(r.open[:0], b, c.open)
	}

	e := keyindex.Entry{Kind: keyindex.Row, Report: r.file.report}
	for row := range int64(b.Rows) {
		e.Position = b.Position + row
		e.Hash = r.hashKey(key, e.Position)
		topic, hasTopic := topics.Next()
		partition, hasPartition := partitions.Next()
		offset, _ := offsets.Next()
		timestamp, hasTimestamp := timestamps.Next()
		order, hasOrder := orders.Next()
		logPosition, _ := logPositions.Next()
		if string(topic.Bytes) != r.topic {
			r.topic = string(topic.Bytes)
		}
		e.Offset, e.Topic, e.Partition = offset.Num, r.topic, int32(partition.Num)
		e.Order, e.TimestampMs, e.LogPosition = order.Bytes, keyed.NoTimestamp, logPosition.Bytes
		if hasTimestamp {
			e.TimestampMs = milliseconds(timestamp.Num, inNanos)
		}
		if hasOrder && c.op == 0 {
			r.order = pipeline.AppendOrder(r.order[:0], orderNode, order)
			e.Order = r.order
		}
		if !hasTopic || !hasPartition {
			e.Rank = keyed.Rank{}
		}
		if c.open != nil {
			e.Open = r.open[row]
		}
		if c.op != 0 {
			op, _ := ops.Next()
			if err := r.setOp(&e, op.Bytes); err != nil {
				return err
			}
		}
		if err := r.out.Add(&e); err != nil {
			return err
		}
	}
	return nil
}

// hashKey gives a row with a NULL in its key a hash of its own. No record replaces such a row, but a truncate finds it.
func (r *entryReader) hashKey(key []keyColumn, position int64) keyindex.Hash {
	hashed, complete := r.hashed[:0], true
	hashed = append(hashed, tagKey)
	for i := range key {
		value, present := key[i].Next()
		complete = complete && present
		if present {
			hashed = pipeline.AppendKeyValue(hashed, key[i].node, value)
		}
	}
	if !complete {
		hashed = binary.BigEndian.AppendUint32(append(hashed[:0], tagNoKey), r.out.Number)
		hashed = binary.BigEndian.AppendUint64(hashed, uint64(position))
	}
	r.hashed = hashed
	return keyindex.HashOf(hashed)
}

func (r *entryReader) setOp(e *keyindex.Entry, op []byte) error {
	switch string(op) {
	case tablefmt.OpDelete:
		e.Kind = keyindex.Delete
	case tablefmt.OpTruncate:
		e.Kind, e.Hash = keyindex.Truncate, truncateHash
	default:
		return stop("row %d of %.300q has the %s %.10q, which is neither %s nor %s; delete that row from table %s",
			e.Position, r.file.Path, tablefmt.DeleteOp, op, tablefmt.OpDelete, tablefmt.OpTruncate,
			r.file.columns.table.Name)
	}
	return nil
}

func isInNanos(node *column.Node) bool {
	return node != nil && (node.Kind == column.TimestampNs || node.Kind == column.TimestampTzNs)
}

// milliseconds takes a Kafka timestamp, which is a whole number of them.
func milliseconds(timestamp int64, inNanos bool) int64 {
	if inNanos {
		return timestamp / 1e6
	}
	return timestamp / 1e3
}
