// Package worker runs the role that turns records into Parquet files or archives' objects, and reports them.
// It carries out what the protocol's core decides, and decides nothing itself.
package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/resolve"
	"github.com/icefence/icefence/internal/rewrite"
	"github.com/icefence/icefence/internal/shell"
	"github.com/icefence/icefence/internal/status"
	"github.com/icefence/icefence/internal/store"
	"github.com/icefence/icefence/internal/worker/sink"
	"github.com/icefence/icefence/worker/internal/source"
)

// forgetInterval is how often a worker drops the settings that it has cached.
const forgetInterval = time.Minute

// worker belongs to the goroutine that calls Run. Other goroutines reach it through inbox.
type worker struct {
	log      zerolog.Logger
	core     *claim.Core
	inbox    *inbox
	link     *kafka.Link
	settings *settings
	forgetAt time.Time
	statusAt time.Time
	// reader and writers are nil in a worker that has no pipelines.
	reader  *source.Reader
	writers *writers

	resolver *resolve.Resolver
	rewriter *rewrite.Rewriter
	// taking tells the rewriter that records are being decoded.
	taking atomic.Bool

	handedOver chan struct{}
	stopped    bool
}

// Run reads the configured topics until ctx ends. It then reports what it holds, and waits a bounded time for the
// commit. Once it can read the control topic, it calls observe several times a second, or as [shell.StatusPause] says.
// tables may be nil if every pipeline is an archive's. If cfg has no pipelines or is a stand-in's, the worker joins no
// consumer group, and only carries out the tasks that a coordinator assigns to it by name.
func Run(
	ctx context.Context, cfg *config.Config, tables dest.Tables, log zerolog.Logger, observe func(status.Worker),
) (err error) {
	w := &worker{log: log, settings: newSettings(cfg), inbox: newInbox(), handedOver: make(chan struct{}, 1)}
	w.core = w.settings.newCore()
	meter := &budget.Meter{Limit: budget.Rows(cfg.Memory)}
	if len(cfg.Pipelines) > 0 && !cfg.StandIn {
		if w.writers, err = openWriters(w.settings, tables, log); err != nil {
			return err
		}
		defer w.writers.close()
		if w.reader, err = source.NewReader(cfg.KafkaOptions(), log, budget.Fetch(cfg.Memory)); err != nil {
			return err
		}
		defer w.reader.Close()
		meter = w.writers.tables.Meter()
	}
	// The rewriter shares ingestion's memory, and gives way while ingestion decodes records or encodes rows.
	w.rewriter = &rewrite.Rewriter{
		Group: cfg.Group, Memory: cfg.Memory, Tables: tables, Log: log, Meter: meter, Now: time.Now,
		Settings: &cfg.Deployment, IngestionBusy: func() bool { return w.taking.Load() || meter.Leaving.Load() > 0 },
	}
	defer w.rewriter.Close()
	w.resolver = resolve.New(resolve.Options{
		Group: cfg.Group, Memory: cfg.Memory, IndexDir: cfg.IndexDir, Tables: tables, Log: log, Meter: meter,
		Now: time.Now, Finished: func() { w.inbox.post(resolverFinished{}) },
		NullUnavailable: func(table string) bool {
			settings, _ := cfg.KeyedSettings(table)
			return settings.NullUnavailable
		},
	})
	defer w.resolver.Close()
	w.link = kafka.OpenLink(cfg.KafkaOptions(), log, w.onEntry)
	defer w.link.Close()
	defer w.inbox.close()
	select {
	case <-ctx.Done():
		return nil
	case <-w.link.Up():
	}
	if w.reader == nil {
		w.mergeOnly(ctx, observe)
		return nil
	}
	return w.consume(ctx, cfg, observe)
}

// consume runs the worker as a member of the consumer group until the core has stopped.
func (w *worker) consume(ctx context.Context, cfg *config.Config, observe func(status.Worker)) error {
	member, err := source.Join(cfg.KafkaOptions(), &cfg.Deployment, w.log, w.onMembership)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { w.inbox.post(claim.Shutdown{}) })()
	var waking sync.WaitGroup
	waking.Go(func() { w.inbox.wakeOn(w.writers.tables.Changed()) })
	waking.Go(func() { w.inbox.wakeOn(w.writers.archives.Changed()) })
	w.loop(observe)
	w.inbox.close()
	waking.Wait()
	member.Leave()
	return nil
}

// mergeOnly returns as soon as ctx ends, since the coordinator gives its tasks to another worker.
func (w *worker) mergeOnly(ctx context.Context, observe func(status.Worker)) {
	ticker := time.NewTicker(shell.TickInterval)
	defer ticker.Stop()
	w.tick(observe)
	for {
		select {
		case <-ctx.Done():
			return
		case in := <-w.inbox.inputs:
			w.step(in)
		case <-ticker.C:
			w.tick(observe)
		}
	}
}

func (w *worker) onEntry(entry kafka.Entry) {
	if entry.Event != nil {
		w.inbox.post(claim.Received{Event: entry.Event})
	}
}

func (w *worker) onMembership(in claim.Input) {
	w.inbox.post(in)
	if _, revoked := in.(claim.Revoked); revoked {
		select {
		case <-w.handedOver:
		case <-w.inbox.closed:
		}
	}
}

func (w *worker) loop(observe func(status.Worker)) {
	var tickAt time.Time
	for !w.stopped {
		for range len(w.inbox.inputs) {
			w.step(<-w.inbox.inputs)
		}
		if now := time.Now(); !now.Before(tickAt) {
			tickAt = now.Add(shell.TickInterval)
			w.tick(observe)
		}
		if !w.stopped {
			ctx, cancel := w.inbox.untilInput(tickAt)
			w.reader.Poll(ctx, w)
			cancel()
		}
	}
}

// tick first gives the core a finished rewrite. The result does not go through the inbox, where an Abandon could
// overtake it and leave its files behind.
func (w *worker) tick(observe func(status.Worker)) {
	if rewrote, ready := w.rewriter.Collect(); ready {
		w.step(rewrote)
	}
	if now := time.Now(); w.writers != nil {
		for _, object := range w.writers.archives.Expiring(now, w.writers.retentions.of) {
			w.step(object)
		}
		if now.After(w.forgetAt) {
			w.forgetAt = now.Add(forgetInterval)
			w.settings.forget()
			w.writers.tables.ForgetIdle()
			w.writers.retentions.forgetIdle()
		}
	}
	for _, indexing := range w.resolver.Progress() {
		w.step(indexing)
	}
	w.step(claim.Tick{})
	if now := time.Now(); !now.Before(w.statusAt) {
		s := w.core.Status()
		w.statusAt = now.Add(shell.StatusPause(0, len(s.Positions)))
		observe(s)
	}
}

// resolverFinished says that the resolver has a result to collect. The result itself does not wait in the inbox, where
// an AbandonResolve could overtake it and leave its files behind.
type resolverFinished struct{ claim.Tick }

func (w *worker) step(in claim.Input) {
	if _, finished := in.(resolverFinished); finished {
		resolved, ready := w.resolver.Collect()
		if !ready {
			return
		}
		in = resolved
	}
	for _, effect := range w.core.Step(time.Now(), in) {
		w.carryOut(effect)
	}
}

func (w *worker) carryOut(effect claim.Effect) {
	switch effect := effect.(type) {
	case claim.Log:
		shell.Log(w.log, effect.Note)
	case claim.Send:
		w.link.Send(effect.Event, func(err error) { w.inbox.post(claim.Sent{Sequence: effect.Sequence, Err: err}) })
	case claim.Start:
		w.writers.of(effect.Topic).StartAt(effect.Topic, effect.Partition, effect.Ledgers)
	case claim.Read:
		w.reader.Read(effect)
	case claim.Halt:
		w.reader.Halt(effect)
	case claim.Discard:
		w.writers.of(effect.Topic).Discard(effect.Topic)
	case claim.Refresh:
		w.writers.tables.Refresh(effect.Table)
	case claim.Cut:
		w.writers.archives.Cut(effect.Topic, effect.Partition)
	case claim.Release:
		w.writers.archives.Release(effect.Topic, effect.Partitions)
	case claim.Flush:
		w.writers.of(effect.Topic).StartFlush(effect.Topic, func(flushed sink.Flushed, err error) {
			w.inbox.post(claim.Flushed{
				Topic: effect.Topic, ID: effect.ID, Tables: flushed.Tables,
				Dropped: flushed.Dropped, RecordErrors: flushed.RecordErrors, Unknown: flushed.Unknown, Err: err,
				Rescued: flushed.Rescued, RescuedRecords: flushed.RescuedRecords, Widenings: flushed.Widenings,
			})
		})
	case claim.Rewrite:
		w.rewriter.Start(effect.Task)
	case claim.Abandon:
		w.rewriter.Abandon()
	case claim.Resolve:
		w.resolver.Start(effect.Task)
	case claim.AbandonResolve:
		w.resolver.Abandon(effect.Table)
	case claim.HandedOver:
		w.handedOver <- struct{}{}
	case claim.Stopped:
		w.stopped = true
	}
}

// Take implements [source.Sink]. It advances each position only over the records that the writer took.
func (w *worker) Take(batches []pipeline.Batch, next []int64) (taken []int) {
	w.taking.Store(true)
	outcomes := w.writers.take(batches)
	w.taking.Store(false)
	// The core must hear of every record that the writer took before it hears of any fault, because a fault may make
	// the core read a partition again.
	for i, batch := range batches {
		consumed := claim.Consumed{
			Topic: batch.Topic, Partition: batch.Partition, Next: next[i], Records: outcomes[i].Taken,
		}
		taken = append(taken, consumed.Records)
		if consumed.Records < len(batch.Records) {
			consumed.Next = batch.Records[consumed.Records].Offset
		}
		for j := range consumed.Records {
			consumed.MaxTimestampMs = max(consumed.MaxTimestampMs, batch.Records[j].TimestampMs)
		}
		consumed.Position = w.reader.Position(batch.Topic, batch.Partition, consumed.Next)
		w.writers.describe(&consumed)
		w.step(consumed)
	}

	broken := map[string]bool{}
	for i, batch := range batches {
		if err := outcomes[i].Err; err != nil && !broken[batch.Topic] {
			faulted := claim.Faulted{Topic: batch.Topic, Partition: batch.Partition, Fault: faultOf(err), Err: err}
			if waits, ok := errors.AsType[*pipeline.WideningError](err); ok {
				faulted.Widenings = map[string][]control.TypeChange{waits.Table: waits.Changes}
			}
			broken[batch.Topic] = faulted.Fault == claim.Broken
			w.Fail(faulted)
		}
	}
	return taken
}

func faultOf(err error) claim.Fault {
	switch {
	case errors.Is(err, sink.ErrBroken):
		return claim.Broken
	case errors.Is(err, pipeline.ErrStop), errors.Is(err, store.ErrUnsupported):
		return claim.Blocked
	}
	return claim.Passing
}

// Full implements [source.Sink].
func (w *worker) Full() bool { return w.writers.tables.Full() || w.writers.archives.Full() }

// Fail implements [source.Sink]. The core halts the partition.
func (w *worker) Fail(fault claim.Faulted) { w.step(fault) }
