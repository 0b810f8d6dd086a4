// Package fence is the coordinator's transactional Kafka client. Opening such a client fences all the group's earlier
// ones.
//
// A client must stop at its first error. Left to recover, it would initialise the transactional id again,
// and a zombie that does so aborts its successor's open transaction.
package fence

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/round"
)

// transactionTimeout is also how long a coordinator that dies inside a transaction holds up the control topic's
// readers.
const transactionTimeout = 10 * time.Second

var errReinitialised = fmt.Errorf("%w: the client tried to renew its producer id", round.ErrFenced)

// Fence is the transactional producer of one coordinator term. One goroutine at a time may call Commit. Any goroutine
// may call Close.
type Fence struct {
	cfg    *kafka.Options
	size   *RequestSize
	client *kgo.Client
	close  func()

	producerID    int64
	producerEpoch int16
	// opened and reinitialised let the write hook catch a recovery that the client does not report.
	opened, reinitialised atomic.Bool
	failure               error
}

// Open initialises the group's transactional id. When it returns, no earlier coordinator can commit.
func Open(ctx context.Context, cfg *kafka.Options, size *RequestSize, log zerolog.Logger) (*Fence, error) {
	// Later versions of these requests change the producer's epoch at every commit, which the raw offset requests
	// cannot follow.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.EndTxn), 4)
	versions.SetMaxKeyVersion(int16(kmsg.TxnOffsetCommit), 4)

	f := &Fence{cfg: cfg, size: size}
	client, err := kafka.NewClient(cfg, log, append(kafka.ControlProducer(cfg),
		kgo.TransactionalID(kafka.CoordinatorID(cfg.Group)),
		kgo.TransactionTimeout(transactionTimeout),
		kgo.MaxVersions(versions),
		kgo.WithHooks(initWatcher{f}),
	)...)
	if err != nil {
		return nil, err
	}
	f.client, f.close = client, sync.OnceFunc(client.Close)
	f.producerID, f.producerEpoch, err = client.ProducerID(ctx)
	if err != nil {
		f.Close()
		return nil, kafka.Explain(cfg,
			fmt.Errorf("initialising transactional id %s: %w", kafka.CoordinatorID(cfg.Group), err))
	}
	f.opened.Store(true)
	return f, nil
}

// Close neither aborts nor commits. The next Open, or the broker's timeout, aborts what was left open.
func (f *Fence) Close() { f.close() }

// Commit runs one transaction, and returns the topics whose offsets it left out because they no longer exist.
// After an error the outcome is unknown, the client is closed, and every later call fails the same way.
func (f *Fence) Commit(ctx context.Context, txn round.Transact) (missing []string, err error) {
	if f.failure != nil {
		return nil, f.failure
	}
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	// A record that is in flight ignores its context; only closing the client ends the wait.
	defer context.AfterFunc(ctx, f.Close)()

	missing, err = f.transact(ctx, txn)
	if f.reinitialised.Load() {
		err = errReinitialised
	}
	if err != nil {
		f.Close()
		f.failure = f.classify(ctx, err)
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			f.size.reset() // Small requests may be what took too long.
		}
	}
	return missing, f.failure
}

func (f *Fence) transact(ctx context.Context, txn round.Transact) (missing []string, err error) {
	if len(txn.Events) == 0 {
		return nil, errors.New("a transaction without a record would not be committed")
	}
	if err := f.client.BeginTransaction(); err != nil {
		return nil, fmt.Errorf("beginning a transaction: %w", err)
	}
	if len(txn.Frontier) > 0 {
		missing, err = f.commitOffsets(ctx, f.cfg.Group, txn.Frontier)
		if err != nil {
			return nil, err
		}
	}
	if txn.Control != nil {
		offsets := map[string]map[int32]metadata.Committed{f.cfg.ControlTopic: {0: *txn.Control}}
		gone, err := f.commitOffsets(ctx, kafka.CoordinatorID(f.cfg.Group), offsets)
		if err != nil {
			return nil, err
		}
		if len(gone) > 0 {
			return nil, fmt.Errorf("control topic %s was deleted", f.cfg.ControlTopic)
		}
	}
	records := make([]*kgo.Record, len(txn.Events))
	for i, event := range txn.Events {
		records[i] = kafka.ControlRecord(f.cfg, event)
	}
	if err := f.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return nil, fmt.Errorf("writing to control topic %s: %w", f.cfg.ControlTopic, err)
	}
	if f.reinitialised.Load() {
		return nil, errReinitialised
	}
	if err := f.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return nil, fmt.Errorf("committing a transaction: %w", err)
	}
	return missing, nil
}

// classify marks fencing errors with [round.ErrFenced], and adds a remedy to others. A broker gives the same errors
// after a takeover and after a transaction's timeout.
func (f *Fence) classify(ctx context.Context, err error) error {
	fencing := []error{
		kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.InvalidProducerIDMapping,
	}
	for _, fenced := range fencing {
		if errors.Is(err, fenced) {
			return fmt.Errorf("%w: %w", round.ErrFenced, err)
		}
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("the broker did not confirm a transaction within %s: %w", transactionTimeout, err)
		return kafka.NameSilentBrokers(f.cfg, err)
	}
	return kafka.Explain(f.cfg, err)
}

type initWatcher struct{ fence *Fence }

func (w initWatcher) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == int16(kmsg.InitProducerID) && w.fence.opened.Load() {
		w.fence.reinitialised.Store(true)
	}
}
