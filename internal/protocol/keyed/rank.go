// Package keyed holds the rules of keyed tables: which record wins, which rows die, and which positions a commit
// deletes. It is pure. The resolver, the commit and the simulator all take these decisions from here.
package keyed

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
)

// NoTimestamp is the timestamp of a record that has none.
const NoTimestamp = -1

// Rank is what decides between two records of one key. The zero Rank is that of a row without an origin.
type Rank struct {
	// Order is the value of the order column, as one of the AppendOrder functions gives it. It is empty if there is
	// none.
	Order     []byte
	Topic     string
	Partition int32
	Offset    int64
	// Redriven marks a record that was a dead letter, and so may be applied after later records of its partition.
	Redriven bool
	// TimestampMs is the Kafka timestamp.
	TimestampMs int64
	// LogPosition is the change's place in the database's log, as bytes that sort in the log's order. It may be empty.
	LogPosition []byte
}

// Beats reports whether a record wins over one that was applied before it.
func (r *Rank) Beats(earlier *Rank) bool {
	if earlier.Topic == "" {
		return true
	}
	if len(r.Order) > 0 && len(earlier.Order) > 0 {
		if c := bytes.Compare(r.Order, earlier.Order); c != 0 {
			return c > 0
		}
	}
	if (r.Redriven || earlier.Redriven) && r.SamePartition(earlier) && guard.RedriveRank.On() {
		return r.Offset > earlier.Offset
	}
	// Other records of a partition are applied in order. A replay or a restart makes their offsets misleading.
	if r.SamePartition(earlier) || !guard.Rank.On() {
		return true
	}
	return cmp.Or(
		cmp.Compare(r.TimestampMs, earlier.TimestampMs), bytes.Compare(r.LogPosition, earlier.LogPosition),
		cmp.Compare(r.Topic, earlier.Topic), cmp.Compare(r.Partition, earlier.Partition)) > 0
}

// covers reports whether each later record that beats r also beats other.
func (r *Rank) covers(other *Rank) bool {
	return r.SamePartition(other) && r.Offset >= other.Offset && (len(r.Order) > 0) == (len(other.Order) > 0) &&
		bytes.Compare(r.Order, other.Order) >= 0 &&
		cmp.Or(cmp.Compare(r.TimestampMs, other.TimestampMs), bytes.Compare(r.LogPosition, other.LogPosition)) >= 0
}

// SamePartition reports whether two records come from one Kafka partition.
func (r *Rank) SamePartition(other *Rank) bool {
	return r.Partition == other.Partition && r.Topic == other.Topic
}

// Heeded reports whether a remembered delete or truncate counts against new rows. One at or above the table's ledger
// has yet to be applied, and would be taken for earlier than the rows before it.
func Heeded(ledger map[string]control.Offsets, topic string, partition int32, offset int64) bool {
	next, known := ledger[topic][partition]
	return (known && offset < next) || !guard.HeedBelowLedger.On()
}

// The AppendOrder functions append a value in a form that sorts as the value does, and that a promotion of the column's
// type leaves alone. Tables store these forms.

// AppendOrderInt takes an integer, a date, a time or a timestamp in its column's unit.
func AppendOrderInt(to []byte, value int64) []byte {
	return binary.BigEndian.AppendUint64(to, uint64(value)^(1<<63))
}

// AppendOrderDecimal takes the halves of a decimal's unscaled value.
func AppendOrderDecimal(to []byte, high int64, low uint64) []byte {
	return binary.BigEndian.AppendUint64(AppendOrderInt(to, high), low)
}

// AppendOrderFloat appends nothing for NaN, which is no value.
func AppendOrderFloat(to []byte, value float64) []byte {
	switch {
	case math.IsNaN(value):
		return to
	case value < 0:
		return binary.BigEndian.AppendUint64(to, ^math.Float64bits(value))
	}
	return binary.BigEndian.AppendUint64(to, math.Float64bits(value)|(1<<63))
}

// AppendOrderBytes takes a string, a UUID or binary. The prefix makes the empty string a value.
func AppendOrderBytes(to, value []byte) []byte { return append(append(to, 0), value...) }
