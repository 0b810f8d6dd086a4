package pipeline

import (
	"bytes"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/shape"
)

// This file refuses a row whose Kafka key names another row. A tombstone has only the Kafka key, so in such a topic it
// would delete the wrong row, or none, and nothing later could tell.

// checkKafkaKey compares the key of the open row with the key that a tombstone with the record's Kafka key would
// delete. A Kafka key that no tombstone could use passes, since that tombstone would be an error itself.
func (t *Table) checkKafkaKey(partition int32, record *Record) conversion {
	if t.keyed.textKey && t.key.acceptsText(record.Key, t.rows) ||
		t.keyed.jsonKey && t.shaping.IsPlain() && t.key.acceptsObject(record.Key, t.rows) {
		return conversion{}
	}
	key := t.source.keyOf(record)
	if key.need != nil || key.recordErr != nil {
		return conversion{need: key.need}
	}
	v := t.convertAsTombstone(partition, record, key)
	switch {
	case v.recordErr != nil:
		return conversion{}
	case v.lack != nil:
		// The tombstone would widen a column. A writer schema asks for that whatever the value is, but any other key
		// does so only with a value that no row has.
		if !t.keyed.rawKey && key.root.Type != nil {
			return conversion{}
		}
	case t.key.isOfRow(t.removal.key, t.rows):
		return conversion{}
	}
	return conversion{recordErr: column.RecordErrorf(WrongKey, "the Kafka key %.60q is not the row's %s, so a "+
		"tombstone would delete another row or none; if the topic has no tombstones that should delete, set "+
		"tombstones to skip or stop, and otherwise set key-format or key to match the Kafka key",
		record.Key, column.Public(listed(t.key.paths)))}
}

// convertAsTombstone fills t.removal as if the record had no value, and leaves the open row alone.
func (t *Table) convertAsTombstone(partition int32, record *Record, key *decoded) conversion {
	if t.spare == nil {
		t.spare = column.NewBuffer(t.rows.Layout)
	}
	t.rows, t.spare = t.spare, t.rows
	defer func() { t.rows, t.spare = t.spare, t.rows }()
	tombstone := *record
	tombstone.Value = nil
	return t.convertKeyed(partition, &tombstone, &shape.Record{
		Topic: t.topic, Partition: partition, Offset: record.Offset, TimestampMs: record.TimestampMs, Key: key.root,
		Headers: record.Headers,
	})
}

// isOfRow reports whether the open row has these values in the key's columns.
func (k *tableKey) isOfRow(values []column.Value, rows *column.Buffer) bool {
	for i, node := range k.columns {
		if own, _ := rows.Last(node); own.Num != values[i].Num || !bytes.Equal(own.Bytes, values[i].Bytes) {
			return false
		}
	}
	return true
}

// acceptsText is the fast path for a raw key and one key column. False means that it cannot tell.
func (k *tableKey) acceptsText(text []byte, rows *column.Buffer) bool {
	node := k.columns[0]
	own, _ := rows.Last(node)
	switch node.Kind {
	case column.Int, column.Long:
		rest, found := cutInteger(text, own.Num)
		return found && len(rest) == 0 || !mayBeObject(text) && bytes.ContainsFunc(text, isInNoNumber)
	case column.String, column.Binary, column.Fixed:
		return bytes.Equal(text, own.Bytes) && !mayBeObject(text)
	default:
		return false
	}
}

func mayBeObject(text []byte) bool { return bytes.IndexByte(text, '{') >= 0 }

func isInNoNumber(r rune) bool { return r > '9' && r != 'e' && r != 'E' }

// acceptsObject is the fast path for compact JSON that has the key's columns in the table's order. False means that it
// cannot tell.
func (k *tableKey) acceptsObject(text []byte, rows *column.Buffer) bool {
	for i, node := range k.columns {
		var found bool
		if text, found = bytes.CutPrefix(text, k.members[i]); !found {
			return false
		}
		own, _ := rows.Last(node)
		switch node.Kind {
		case column.Int, column.Long:
			text, found = cutInteger(text, own.Num)
		case column.String:
			text, found = cutString(text, own.Bytes)
		default:
			return false
		}
		if !found {
			return false
		}
	}
	return string(text) == "}"
}

// cutInteger removes the digits that text starts with, and reports whether they spell want.
func cutInteger(text []byte, want int64) (rest []byte, found bool) {
	const safeDigits = 19 // They cannot overflow 64 bits without a sign.
	var number uint64
	n := 0
	for ; n < min(len(text), safeDigits) && text[n]-'0' <= 9; n++ {
		number = number*10 + uint64(text[n]-'0')
	}
	return text[n:], n > 0 && want >= 0 && number == uint64(want)
}

// cutString removes want in quotes from the start of text, unless JSON would read an escape in it.
func cutString(text, want []byte) (rest []byte, found bool) {
	end := len(want) + 1
	if len(text) <= end || text[0] != '"' || text[end] != '"' {
		return nil, false
	}
	return text[end+1:], bytes.Equal(text[1:end], want) && bytes.IndexByte(want, '\\') < 0
}

// checkFirstKafkaKey is [Table.checkKafkaKey] for a table that has no key yet, and would get the schema of need.
func (t *Table) checkFirstKafkaKey(need *Need, partition int32, record *Record) *column.RecordError {
	trial := &Table{topic: t.topic, readRules: t.readRules}
	if err := trial.bind(Shape{Schema: need.Schema, LastFieldID: need.Schema.HighestFieldID()}, false); err != nil {
		return nil //nolint:nilerr // The table itself reports this once it has the schema.
	}
	if refused := trial.convert(partition, record).recordErr; refused != nil && refused.Reason == WrongKey {
		return refused
	}
	return nil
}
