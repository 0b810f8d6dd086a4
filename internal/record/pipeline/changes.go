package pipeline

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/tablefmt"
)

// Op is what a record does to a keyed table.
type Op uint8

// The operations.
const (
	Upsert Op = iota
	Delete
	Truncate
)

// Change is one row of a keyed table or of its key file, as a resolver will read it.
type Change struct {
	Table string
	Op    Op
	// Key holds the values of Columns, which are in the order of their field ids. It is empty for a truncate.
	Columns []*column.Node
	Key     []column.Value
	Rank    keyed.Rank
}

// AppendKey appends bytes that two changes of a table share exactly if they have the same key.
func (c *Change) AppendKey(to []byte) []byte {
	for i, value := range c.Key {
		to = AppendKeyValue(to, c.Columns[i], value)
	}
	return to
}

// AppendKeyValue appends one column's part of [Change.AppendKey]. A promotion of the column's type leaves it alone.
func AppendKeyValue(to []byte, node *column.Node, value column.Value) []byte {
	if node.InBytes && node.Kind != column.Decimal {
		to = binary.AppendUvarint(to, uint64(len(value.Bytes)))
	}
	return AppendOrder(to, node, value)
}

// AppendOrder appends a stored value as a [keyed.Rank] holds it.
func AppendOrder(to []byte, node *column.Node, value column.Value) []byte {
	switch {
	case node.Kind == column.Float || node.Kind == column.Double:
		return keyed.AppendOrderFloat(to, math.Float64frombits(uint64(value.Num)))
	case node.Kind == column.Decimal:
		wide := node.WideDecimal(value)
		return keyed.AppendOrderDecimal(to, int64(binary.BigEndian.Uint64(wide[:8])), binary.BigEndian.Uint64(wide[8:]))
	case node.InBytes:
		return keyed.AppendOrderBytes(to, value.Bytes)
	}
	return keyed.AppendOrderInt(to, value.Num)
}

// appendOrder appends the order value of the open row, if it has one.
func (k *tableKey) appendOrder(to []byte, rows *column.Buffer) []byte {
	if k.order != nil {
		if value, found := rows.Last(k.order); found {
			return AppendOrder(to, k.order, value)
		}
	}
	return to
}

// Observe makes the pipeline call visit with each change that it stages. visit may keep the change.
func (p *Pipeline) Observe(visit func(Change)) { p.observe = visit }

// reportChanges passes on the current record's open rows. Going backwards puts a delete before its table's row.
func (p *Pipeline) reportChanges(partition int32, record *Record) {
	for _, t := range slices.Backward(p.staged) {
		if t.key == nil && !t.KeyFile {
			continue
		}
		c := Change{Table: t.Name, Rank: keyed.Rank{
			Topic: string(p.topic), Partition: partition, Offset: record.Offset, TimestampMs: keyed.NoTimestamp,
		}}
		if _, stored := t.last(t.origin.timestamp); stored {
			c.Rank.TimestampMs = record.TimestampMs
		}
		var logPosition *column.Node
		if columns := t.deleteColumns; t.KeyFile {
			c.Op, c.Columns, logPosition = Delete, columns.key.Children, columns.logPosition
			order, _ := t.last(columns.order)
			c.Rank.Order = order.Bytes
			if op, _ := t.last(columns.op); string(op.Bytes) == tablefmt.OpTruncate {
				c.Op, c.Columns = Truncate, nil
			}
		} else {
			c.Columns, c.Rank.Order, logPosition = t.key.columns, t.key.appendOrder(nil, t.rows), t.key.logPosition
		}
		position, _ := t.last(logPosition)
		c.Rank.LogPosition = position.Bytes
		for _, node := range c.Columns {
			value, _ := t.last(node)
			c.Key = append(c.Key, value)
		}
		p.observe(c)
	}
}

// last returns a copy of the open row's value in a column, which may be nil.
func (t *Table) last(node *column.Node) (value column.Value, found bool) {
	if node != nil {
		value, found = t.rows.Last(node)
	}
	value.Bytes = slices.Clone(value.Bytes)
	return value, found
}
