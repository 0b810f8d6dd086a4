package sink

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/pipeline"
)

// ErrDiscarded is the failure of a topic that its Writer has discarded.
var ErrDiscarded = errors.New("the topic was discarded")

// Topic orders one topic's flushes, and remembers the first failure that lost records. That failure stays until the
// topic is discarded, so no later flush can hide it.
type Topic struct {
	// Context is cancelled by the first failure.
	Context context.Context
	Log     zerolog.Logger

	cancel     context.CancelCauseFunc
	background *Background
	// archive is empty for a topic that feeds tables.
	archive string
	// lastFlush is closed when the latest flush has called back. It is nil before the first flush.
	lastFlush chan struct{}
}

// NewTopic returns a healthy topic. archive names its archive, if it has one.
func NewTopic(background *Background, log zerolog.Logger, name, archive string) *Topic {
	t := &Topic{Log: log.With().Str("topic", name).Logger(), background: background, archive: archive}
	t.Context, t.cancel = context.WithCancelCause(background.Context)
	return t
}

// Fail records that taken records are lost. Any goroutine may call it.
func (t *Topic) Fail(err error) { t.cancel(pipeline.Mark(err, ErrBroken)) }

// Broken returns the first failure, or nil.
func (t *Topic) Broken() error { return context.Cause(t.Context) }

// Attempt runs a step whose failure loses records. It skips the step if the topic is broken already.
func (t *Topic) Attempt(step func() error) {
	if t.Broken() == nil {
		if err := step(); err != nil {
			t.Fail(err)
		}
	}
}

// Pending is what a topic takes between two flushes. Either all of it goes into one report, or none of it does.
type Pending struct {
	// Buffered is the bytes in memory, and Written those that are spilled or uploaded.
	Buffered, Written atomic.Int64
	// Writing has the goroutines that write the files.
	Writing sync.WaitGroup
	Counts  pipeline.Counts
}

// Deliver completes a flush in the background. When p's files are written and earlier flushes have called back, it
// calls finish for the files' descriptions, and then done. If the topic is broken by then, done gets the failure, and
// remove is called to delete the files.
func (t *Topic) Deliver(p *Pending, finish func() []control.TableFiles, remove func(), done func(Flushed, error)) {
	previous, delivered := t.lastFlush, make(chan struct{})
	t.lastFlush = delivered
	t.background.Go(func() {
		defer close(delivered)
		p.Writing.Wait()
		if previous != nil {
			<-previous
		}
		tables := finish()
		if err := t.Broken(); err != nil {
			done(Flushed{}, err)
			remove()
			return
		}
		flushed := Flushed{
			Tables: tables, Dropped: p.Counts.Dropped, RecordErrors: p.Counts.ByReason(), Unknown: p.Counts.Unknown(),
			Rescued: p.Counts.RescuedByTable(), RescuedRecords: p.Counts.RescuedRecords(),
			Widenings: p.Counts.WideningsByTable(), RescuedColumns: p.Counts.RescuedColumns(),
		}
		t.logRescued(flushed.RescuedColumns)
		for _, errs := range p.Counts.RecordErrors {
			t.logRecordErrors(errs)
		}
		if unknown := flushed.Unknown; unknown.Records > 0 {
			t.Log.Warn().Int64("records", unknown.Records).Strs("fields", unknown.Fields).
				Msg("skipped fields that the schema lacks; update schema.file or the producer's registered schema")
		}
		done(flushed, nil)
	})
}

func (t *Topic) logRecordErrors(errs pipeline.RecordErrors) {
	key, name, message := "table", errs.Table, "records did not fit their table"
	switch {
	case t.archive != "":
		key, name, message = "archive", t.archive, "records did not fit their archive"
	case errs.Table == "":
		message = "records have no table"
	}
	t.Log.Warn().Str(key, name).Str("dead_letters", errs.To).
		Str("reason", string(errs.Reason)).Int64("records", errs.Count).
		Str("first", fmt.Sprintf("partition %d offset %d: %s", errs.Partition, errs.Offset, errs.Message)).
		Msg(message)
}
