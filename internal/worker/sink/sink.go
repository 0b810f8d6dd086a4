// Package sink has what the writers of tables and of archives have in common: their interface, their background work,
// and the order in which a topic's flushes complete.
package sink

import (
	"context"
	"errors"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/pipeline"
)

// ErrBroken marks an error that lost records which were already taken. The caller must Discard the topic and read
// them again.
var ErrBroken = errors.New("the rows held for the topic must be read again")

// Writer turns records into durable files. One goroutine owns it.
type Writer interface {
	// StartAt is called when a partition starts or restarts. ledgers has the partition's ledger in each table,
	// dead-letter table or archive, by name, and replaces the partition's earlier ledgers. No record below a ledger is
	// written to its destination.
	StartAt(topic string, partition int32, ledgers map[string]int64)
	// Take writes what it can of the batches, which are of different partitions. It waits for no store or catalog.
	Take(batches []pipeline.Batch) []Outcome
	// Held returns the bytes that the topic's next flush would cover: those in memory, and those on disk or uploaded.
	Held(topic string) (buffered, written int64)
	// Crowded reports whether so many files await a flush that the topic should ask for one.
	Crowded(topic string) bool
	// StartFlush makes what the topic holds durable in the background. It calls done from a background goroutine, in
	// the order of the topic's flushes. With nothing held it does no I/O. After an error the caller must Discard the
	// topic.
	StartFlush(topic string, done func(Flushed, error))
	// Discard forgets the topic's ledgers and all records that no flush has delivered. It removes their files in the
	// background.
	Discard(topic string)
	// Wait returns when nothing runs in the background. See [Background.Wait].
	Wait(ctx context.Context) error
}

// Outcome is what became of a batch. Its first Taken records are each in all of their tables, and the others in none.
//
// If Taken is less than the batch's length and Err is nil, the remaining records must wait for memory or the catalog:
// offer them again after [Background.Changed], or a little later. After any error but [ErrBroken], what was taken can
// still be flushed. [pipeline.ErrStop] says that the next record needs an operator. Other errors are worth a retry from
// that record.
type Outcome struct {
	Taken int
	Err   error
}

// Flushed is all that was taken for a topic between two flushes.
type Flushed struct {
	// Tables has the tables that got rows, sorted by name.
	Tables  []control.TableFiles
	Dropped int64
	// RecordErrors counts, by reason, the records that did not fit a table. It is nil if all records fit.
	RecordErrors map[string]int64
	Unknown      control.UnknownFields
	// Rescued, RescuedRecords and Widenings are as in a [control.Report]. RescuedColumns has the detail.
	Rescued        map[string]map[string]int64
	RescuedRecords int64
	Widenings      map[string][]control.TypeChange
	RescuedColumns []pipeline.RescuedColumn
}

// Write is [Writer.Take] for a caller that can wait. If n is less than the batch's length, either err says why or the
// topic is crowded.
func Write(ctx context.Context, w Writer, batch pipeline.Batch) (n int, err error) {
	for rest := batch; ; rest.Records = batch.Records[n:] {
		outcome := w.Take([]pipeline.Batch{rest})[0]
		n += outcome.Taken
		if err := w.Wait(ctx); err != nil {
			return n, err
		}
		if outcome.Err != nil || n == len(batch.Records) || outcome.Taken == 0 && w.Crowded(batch.Topic) {
			return n, outcome.Err
		}
	}
}

// Flush is [Writer.StartFlush] for a caller that can wait.
func Flush(ctx context.Context, w Writer, topic string) (Flushed, error) {
	var flushed Flushed
	var flushErr error
	w.StartFlush(topic, func(result Flushed, err error) { flushed, flushErr = result, err })
	if err := w.Wait(ctx); err != nil {
		return Flushed{}, err
	}
	return flushed, flushErr
}
