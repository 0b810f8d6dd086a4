// Package dryrun takes records through the workers' pipelines and writers, for commands that report nothing to a
// coordinator: `preview` writes to stand-ins of the stores, and `verify` only asks which records would be kept.
package dryrun

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/worker/sink"
)

// retryFor is longer than the time that the registry client takes to confirm that a schema id is unknown.
const retryFor = 15 * time.Second

// Retry repeats try for a while after an error that may be transient.
func Retry(ctx context.Context, try func() error) error {
	for deadline := time.Now().Add(retryFor); ; kafka.Pause(ctx, time.Second) {
		err := try()
		final := err == nil || errors.Is(err, pipeline.ErrStop) || errors.Is(err, sink.ErrBroken)
		if final || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

// batchesOf cuts records wherever the partition changes.
func batchesOf(records ...*kgo.Record) (batches []pipeline.Batch) {
	for i, r := range records {
		if i == 0 || r.Topic != records[i-1].Topic || r.Partition != records[i-1].Partition {
			batches = append(batches, pipeline.Batch{Topic: r.Topic, Partition: r.Partition})
		}
		record := pipeline.Record{Offset: r.Offset, TimestampMs: r.Timestamp.UnixMilli(), Key: r.Key, Value: r.Value}
		for _, header := range r.Headers {
			record.Headers = append(record.Headers, pipeline.Header(header))
		}
		last := &batches[len(batches)-1]
		last.Records = append(last.Records, record)
	}
	return batches
}
