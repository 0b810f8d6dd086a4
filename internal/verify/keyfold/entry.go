// Package keyfold works out what a keyed table should hold, and compares that with what it holds. It sorts the table's
// rows and its topics' records by key through a temporary file (sorter.go), and gives each key a [Class] (fold.go).
//
// It is a second implementation on purpose: of the code that writes keyed tables, it uses only the order of ranks.
package keyfold

import (
	"encoding/binary"

	"github.com/icefence/icefence/internal/protocol/keyed"
)

// Class is what became of a key. Each key has exactly one.
type Class uint8

// The classes. Those from RecordGone to Restarted say why a key is unverifiable, and the later ones are problems.
const (
	Current Class = iota
	Deleted
	RecordGone
	OrderDependent
	NoOrigin
	Edited
	Replaying
	Skipped
	Gap
	DeadLetter
	BeforeStart
	Restarted
	Missing
	Stale
	Resurrected
	Repeated
	Unexpected
	Classes
)

var classNames = [Classes]string{
	"current", "deleted", "record_gone", "order_dependent", "no_origin", "edited", "replaying", "skipped", "gap",
	"dead_letter", "before_start", "restarted", "missing", "stale", "resurrected", "repeated", "unexpected",
}

func (c Class) String() string { return classNames[c] }

// MarshalText gives the class's name in JSON, as a value and as a key.
func (c Class) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// IsProblem reports whether the table is wrong about a key of this class.
func (c Class) IsProblem() bool { return c >= Missing }

// IsUnverifiable reports whether a key of this class is neither proved right nor proved wrong.
func (c Class) IsUnverifiable() bool { return c >= RecordGone && c < Missing }

// Op is what a record does to its key.
type Op uint8

// The operations.
const (
	Upsert Op = iota
	Delete
	Truncate
)

func (o Op) String() string { return [...]string{"row", "delete", "truncate"}[o] }

// Entry is a record, a row of the table, or a record together with its row.
type Entry struct {
	// Key is a [Key]'s text. It is empty for a truncate.
	Key []byte
	Op  Op
	// Rank has no topic for a row without an origin.
	keyed.Rank
	// InTable is set for a row of the table.
	InTable bool
	// Doubt is [Current] for a record that Kafka holds and that the table must have applied. For any other record it
	// says why Kafka lacks it, or why the table may lack it. A row whose offset holds another record is [Unexpected].
	Doubt Class
}

// Append encodes the entry. Encodings sort by key, partition and offset, with truncates first.
func (e *Entry) Append(to []byte) []byte {
	to = append(binary.BigEndian.AppendUint16(to, uint16(len(e.Key))), e.Key...)
	to = appendSized(to, e.Topic)
	to = binary.BigEndian.AppendUint32(to, uint32(e.Partition))
	to = binary.BigEndian.AppendUint64(to, uint64(e.Offset))
	var inTable byte
	if e.InTable {
		inTable = 1
	}
	to = binary.AppendVarint(append(to, byte(e.Op), byte(e.Doubt), inTable), e.TimestampMs)
	return appendSized(appendSized(to, e.Order), e.LogPosition)
}

// Decode reads what [Entry.Append] wrote. The entry's slices then point into data.
func (e *Entry) Decode(data []byte) {
	keyEnd := 2 + int(binary.BigEndian.Uint16(data))
	e.Key = data[2:keyEnd]
	topic, data := cutSized(data[keyEnd:])
	if e.Topic != string(topic) {
		e.Topic = string(topic)
	}
	e.Partition, e.Offset = int32(binary.BigEndian.Uint32(data)), int64(binary.BigEndian.Uint64(data[4:]))
	e.Op, e.Doubt, e.InTable = Op(data[12]), Class(data[13]), data[14] == 1
	var n int
	e.TimestampMs, n = binary.Varint(data[15:])
	e.Order, data = cutSized(data[15+n:])
	e.LogPosition, _ = cutSized(data)
}

// set copies another entry into e's own memory.
func (e *Entry) set(from *Entry) {
	key, order, position := e.Key[:0], e.Order[:0], e.LogPosition[:0]
	key, order, position = append(key, from.Key...), append(order, from.Order...), append(position, from.LogPosition...)
	*e = *from
	e.Key, e.Order, e.LogPosition = key, order, position
}

func appendSized[T string | []byte](to []byte, value T) []byte {
	return append(binary.AppendUvarint(to, uint64(len(value))), value...)
}

func cutSized(data []byte) (value, rest []byte) {
	length, n := binary.Uvarint(data)
	return data[n : n+int(length)], data[n+int(length):]
}
