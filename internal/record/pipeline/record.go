// Package pipeline turns Kafka records into table rows: it routes, decodes, shapes and stages them, and says which
// schema changes they need. It is pure: no I/O, clock, goroutine or map order.
package pipeline

import (
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// Record is one Kafka record. Its slices are only valid during the call that receives it.
type Record struct {
	Offset      int64
	TimestampMs int64
	Key         []byte
	// Value is nil for a tombstone.
	Value   []byte
	Headers []Header
}

// Header is one of a record's headers.
type Header = decode.Header

// Batch is records of one partition in offset order. Offsets may have gaps.
type Batch struct {
	Topic     string
	Partition int32
	Records   []Record
	// Redrive is set if the records are dead letters.
	Redrive *Redrive
}

// Size counts the bytes of the key, the value and the headers.
func (r *Record) Size() int {
	size := len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += len(header.Key) + len(header.Value)
	}
	return size
}

func (r *Record) checkSize(limit int64) *column.RecordError {
	if size := int64(r.Size()); size > limit {
		return column.RecordErrorf(column.TooLarge, "the record has %d bytes, more than limits.record-size (%d)",
			int(size), int(limit))
	}
	return nil
}
