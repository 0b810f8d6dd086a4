package redrive

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/tablefmt"
)

// letter is one dead letter, and its place in an input.
type letter struct {
	pipeline.Record
	batchKey
	input    string
	position int64
}

// batchKey is what the dead letters of one batch have in common.
type batchKey struct {
	source
	target string
	// leftOut is empty for a whole record. For a redacted one it is a stored [tablefmt.LeftOut], or else unrecorded.
	leftOut string
}

const unrecorded = "?"

// reader reads the columns of a dead-letter table.
type reader struct {
	*scan.Projection
	origin tablefmt.Origin
	// ids holds the field ids of the standard columns that the table has, by name.
	ids map[string]int
	// perMs is the number of the timestamp column's units in a millisecond.
	perMs int64
	// texts holds the few distinct strings of a batch, so that its dead letters share them.
	texts map[string]string
}

func newReader(table dest.Table) (r *reader, err error) {
	r = &reader{ids: map[string]int{}, perMs: int64(time.Millisecond / time.Microsecond), texts: map[string]string{}}
	if r.origin, err = tablefmt.FindOrigin(table.Schema); err != nil {
		return nil, fmt.Errorf("table %s %w", table.Name, err)
	}
	switch typ, _ := table.Schema.FindTypeByID(r.origin.Timestamp.ID); typ.(type) {
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		r.perMs = int64(time.Millisecond)
	}
	var ids []int
	for _, wanted := range tablefmt.WithRedacted(tablefmt.DeadLetterSchema(), 0).Fields() {
		field, found := table.Schema.FindFieldByNameCaseInsensitive(wanted.Name)
		switch {
		case wanted.Name == tablefmt.LetterReason, wanted.Name == tablefmt.LetterMessage:
		case found && field.Type.Type() == wanted.Type.Type():
			r.ids[wanted.Name], ids = field.ID, append(ids, field.ID)
		case wanted.Name != tablefmt.LetterRedacted && wanted.Name != tablefmt.LetterLeftOut:
			return nil, fmt.Errorf("table %s has no column %s of type %s, so it holds no dead letters",
				table.Name, wanted.Name, wanted.Type.Type())
		}
	}
	if r.Projection, err = scan.Project(table, ids...); err != nil {
		return nil, err
	}
	if !pipeline.IsHeader(r.Layout.Node(r.ids[tablefmt.LetterHeaders]).Children[0]) {
		return nil, fmt.Errorf("the column %s of table %s holds no headers", tablefmt.LetterHeaders, table.Name)
	}
	return r, nil
}

// readInputs adds the inputs' live dead letters to the window.
func (j *job) readInputs() error {
	pinned, err := j.Tables.Pin(j.ctx, j.task.Table)
	if err != nil {
		return err
	}
	head, err := pinned.Head()
	if err != nil {
		return err
	}
	j.stored = head.State
	r, err := newReader(pinned.Table())
	if err != nil {
		return err
	}
	deleted, err := pinned.DeletedPositions(j.ctx, j.task.SnapshotID, control.WithDeletes(j.task.Groups))
	if err != nil {
		return err
	}
	for _, group := range j.task.Groups {
		for _, input := range group.Inputs {
			from := scan.InputOf(group, input, deleted[input.Path], j.ReadLimit)
			if err := r.Read(j.ctx, from, func(b *scan.Batch) error { return j.addBatch(r, from, b) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *job) addBatch(r *reader, from scan.Input, b *scan.Batch) error {
	clear(r.texts)
	named := func(name string) scan.Cursor { return b.Cursor(r.ids[name]) }
	topics, partitions := b.Cursor(r.origin.Topic.ID), b.Cursor(r.origin.Partition.ID)
	offsets, timestamps := b.Cursor(r.origin.Offset.ID), b.Cursor(r.origin.Timestamp.ID)
	targets, keys, values := named(tablefmt.LetterTarget), named(tablefmt.LetterKey), named(tablefmt.LetterValue)
	redacted, leftOut := named(tablefmt.LetterRedacted), named(tablefmt.LetterLeftOut)
	headers, position := headersOf(b, r.ids[tablefmt.LetterHeaders]), b.Position
	for row := range b.Rows {
		partition, hasPartition := partitions.Next()
		offset, hasOffset := offsets.Next()
		l := letter{
			Record: pipeline.Record{
				Offset: offset.Num, TimestampMs: keyed.NoTimestamp, Key: nextBytes(&keys), Value: nextBytes(&values),
				Headers: headers[row],
			},
			batchKey: batchKey{
				source: source{r.nextText(&topics), int32(partition.Num)}, target: r.nextText(&targets),
				leftOut: r.nextText(&leftOut),
			},
			input: from.File.Path, position: position,
		}
		if timestamp, has := timestamps.Next(); has {
			l.TimestampMs = timestamp.Num / r.perMs
		}
		if isRedacted, _ := redacted.Next(); isRedacted.Num != 0 {
			l.leftOut = cmp.Or(l.leftOut, unrecorded)
		}
		position = from.Dropped.NextKept(position + 1)
		if l.topic == "" || !hasPartition || !hasOffset {
			j.stay(control.Stayed{Table: l.target, Reason: NoOrigin}, 1)
		} else if err := j.add(l); err != nil {
			return err
		}
	}
	return j.Yield()
}

func (r *reader) nextText(c *scan.Cursor) string {
	value, _ := c.Next()
	text, known := r.texts[string(value.Bytes)]
	if !known {
		text = string(value.Bytes)
		r.texts[text] = text
	}
	return text
}

// nextBytes returns nil only for a NULL, since an empty value is no tombstone. It copies the bytes, so that a few
// dead letters do not hold the memory of their whole batch.
func nextBytes(c *scan.Cursor) []byte {
	if value, present := c.Next(); present {
		return append([]byte{}, value.Bytes...)
	}
	return nil
}

// headersOf returns the headers of each row.
func headersOf(b *scan.Batch, fieldID int) [][]pipeline.Header {
	header := b.Layout.Node(fieldID).Children[0]
	keys, values := entriesOf(b, header.Children[0]), entriesOf(b, header.Children[1])
	leaf, rows := &b.Leaves[header.First], make([][]pipeline.Header, 0, b.Rows)
	for i, def := range leaf.Defs {
		if leaf.Reps[i] == 0 {
			rows = append(rows, nil)
		}
		if last := &rows[len(rows)-1]; def >= header.Def {
			*last = append(*last, pipeline.Header{Key: string(keys[i]), Value: bytes.Clone(values[i])})
		}
	}
	return rows
}

// entriesOf returns the bytes of each of a leaf's levels, or nil where it has no value.
func entriesOf(b *scan.Batch, node *column.Node) [][]byte {
	leaf := &b.Leaves[node.First]
	entries, data, lens := make([][]byte, len(leaf.Defs)), leaf.Data, leaf.Lens
	if data == nil {
		data = []byte{}
	}
	for i, def := range leaf.Defs {
		if def == node.Def {
			entries[i], data, lens = data[:lens[0]], data[lens[0]:], lens[1:]
		}
	}
	return entries
}
