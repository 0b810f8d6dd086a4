package dryrun

import (
	"cmp"
	"context"
	"slices"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/store"
	"github.com/icefence/icefence/internal/worker/archiver"
	"github.com/icefence/icefence/internal/worker/output"
	"github.com/icefence/icefence/internal/worker/sink"
)

// Written is what a worker would report. After an error, it covers the records before that error.
type Written struct {
	Files []control.TableFiles
	// Dropped counts the records that a rule kept out of every destination.
	Dropped int64
	// Taken counts the records that were read.
	Taken int
	// Rescued may have a column several times. Widenings is by table, and has no repeats.
	Rescued   []pipeline.RescuedColumn
	Widenings map[string][]control.TypeChange
}

// WriteTables writes records to tables as a worker would.
func WriteTables(
	ctx context.Context, cfg *spec.Deployment, tables dest.Tables, records []*kgo.Record,
) (Written, error) {
	written := Written{Widenings: map[string][]control.TypeChange{}}
	writer, err := output.New(cfg, tables, zerolog.Nop())
	if err != nil {
		return written, err
	}
	defer writer.Close()
	for _, batch := range batchesOf(records...) {
		if err := written.add(ctx, writer, batch, func() {}); err != nil {
			return written, err
		}
	}
	return written, nil
}

// WriteArchives stages the objects of archived topics in files. It reads the real archives, in stores, only to find
// their form. Each partition's last object ends with its last record.
func WriteArchives(
	ctx context.Context, cfg *spec.Deployment, stores *store.Stores, files store.Store, records []*kgo.Record,
) (Written, error) {
	var written Written
	storeOf := func(string) (store.Store, error) { return files, nil }
	writer, err := archiver.New(cfg, storeOf, archiver.FindFormIn(cfg, stores), zerolog.Nop())
	if err != nil {
		return written, err
	}
	defer writer.Close()
	for _, batch := range batchesOf(records...) {
		if err := writer.Prepare(ctx, batch.Topic); err != nil {
			return written, err
		}
		if err := written.add(ctx, writer, batch, func() { writer.Cut(batch.Topic, batch.Partition) }); err != nil {
			return written, err
		}
	}
	return written, nil
}

// add writes and flushes a batch. It calls end after the last record that the writer takes.
func (w *Written) add(ctx context.Context, writer sink.Writer, batch pipeline.Batch, end func()) (err error) {
	for len(batch.Records) > 0 && err == nil {
		err = Retry(ctx, func() error {
			n, err := sink.Write(ctx, writer, batch)
			batch.Records, w.Taken = batch.Records[n:], w.Taken+n
			return err
		})
		if len(batch.Records) == 0 || err != nil {
			end()
		}
		flushed, flushErr := sink.Flush(ctx, writer, batch.Topic)
		w.Files, w.Dropped = append(w.Files, flushed.Tables...), w.Dropped+flushed.Dropped
		w.Rescued = append(w.Rescued, flushed.RescuedColumns...)
		for table, changes := range flushed.Widenings {
			for _, change := range changes {
				if !slices.Contains(w.Widenings[table], change) {
					w.Widenings[table] = append(w.Widenings[table], change)
				}
			}
		}
		err = cmp.Or(err, flushErr)
	}
	return err
}
