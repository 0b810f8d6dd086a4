package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/verify/keyfold"
	"github.com/icefence/icefence/internal/worker/dryrun"
)

// This file checks a keyed table's keys. It sorts the table's rows, dead letters and remembered deletes by offset
// (key_rows.go), and reads the topics beside them, to learn which of them Kafka still has (key_log.go). Package keyfold
// then judges each key, and key_account.go sums up.

// maxSortBytes bounds the memory for sorting by key. More would only save merging.
const maxSortBytes = 64 << 20

// keyCheck is the check of one keyed table.
type keyCheck struct {
	*verifier
	tableSet
	key *control.Key
	// feeds holds every topic that has fed the table, whichever ones were selected.
	feeds    map[string]*feed
	byOffset rowSorter
	byKey    keyfold.Sorter
	// unkeyed counts the records that do not fit the table, and so name no key.
	unkeyed atomic.Int64
}

// feed is one topic of a keyed table.
type feed struct {
	name   string
	stored ledger.Topic
	// ends holds the offsets below which the table must have applied every record.
	ends       control.Offsets
	partitions map[int32]*feedPartition
	// comparison has the topic's source and rules. It is nil if the topic cannot be read, and unread then says why.
	comparison *comparison
	unread     string
	// replayEnds holds the offsets up to which a replay may still be reading again. It is nil if there was no move.
	replayEnds control.Offsets
	selected   bool
}

// keyAccounts checks each keyed table whose topics could all be compared by offset.
func (v *verifier) keyAccounts(ctx context.Context) (accounts []*KeyAccount, failure error) {
	byTable := map[string][]*comparison{}
	for _, c := range v.comparisons {
		if c.pipeline.Keyed() && c.tables.main.head.Key() != nil {
			byTable[c.pipeline.Table] = append(byTable[c.pipeline.Table], c)
		}
	}
	for name, compared := range order.Of(byTable) {
		if slices.ContainsFunc(compared, func(c *comparison) bool { return c.err != nil || c.topic.err != nil }) {
			continue
		}
		account, err := v.checkKeys(ctx, compared)
		if err != nil {
			failure = errors.Join(failure, fmt.Errorf("cannot verify the keys of table %s: %w",
				name, kafka.Explain(v.Config.KafkaOptions(), err)))
			continue
		}
		accounts = append(accounts, account)
	}
	return accounts, failure
}

func (v *verifier) checkKeys(ctx context.Context, compared []*comparison) (*KeyAccount, error) {
	tables := compared[0].tables
	k := &keyCheck{verifier: v, tableSet: tables, key: tables.main.head.Key(), feeds: map[string]*feed{}}
	k.byKey.Memory = min(budget.Rows(v.Config.Memory)/4, maxSortBytes)
	defer k.byOffset.file.Close()
	defer k.byKey.Close()
	if err := k.openFeeds(ctx, compared); err != nil {
		return nil, err
	}
	columns, err := k.readTables(ctx)
	if err != nil {
		return nil, err
	}
	if err := k.readFeeds(ctx); err != nil {
		return nil, err
	}
	tally := newKeyTally(k, columns)
	progress := v.Progress("keys compared")
	defer progress.Close()
	err = k.byKey.Fold(ctx, func(verdict *keyfold.Verdict) {
		tally.add(verdict)
		if tally.Keys%progressRows == 0 {
			progress.Update(tally.Keys, 0)
		}
	})
	if err != nil {
		return nil, spillError(err)
	}
	return tally.account(), nil
}

func (k *keyCheck) openFeeds(ctx context.Context, compared []*comparison) error {
	add := func(name string, ends control.Offsets) *feed {
		f := k.feeds[name]
		if f == nil {
			f = &feed{
				name: name, stored: k.main.stored(name), ends: control.Offsets{},
				partitions: map[int32]*feedPartition{},
			}
			k.feeds[name] = f
		}
		for partition, end := range ends {
			f.ends[partition] = max(f.ends[partition], end)
		}
		return f
	}
	for _, state := range append(slices.Collect(maps.Values(k.main.head.Others)), k.main.head.State) {
		for name, stored := range state.Topics {
			add(name, stored.Ledger)
		}
	}
	// The frontier passes a table's ledger only over records that give the table nothing, which is checked too.
	for _, c := range compared {
		add(c.topic.name, c.topic.progress.Frontier).selected = true
	}
	for name, f := range order.Of(k.feeds) {
		if err := k.openFeed(ctx, f); err != nil {
			return fmt.Errorf("topic %s: %w", name, err)
		}
	}
	return nil
}

func (k *keyCheck) openFeed(ctx context.Context, f *feed) error {
	pipelines := k.Config.PipelinesOf(f.name)
	at := slices.IndexFunc(pipelines, func(p spec.Pipeline) bool {
		return p.TemplateFor(f.name).Pattern().MatchString(k.main.name)
	})
	if at < 0 {
		f.unread = "the settings do not send it there"
		return nil
	}
	whole := k.Job
	whole.Period = Period{}
	source, err := whole.OpenSource(ctx, k.client, f.name, func(int32) (int64, error) { return 0, nil })
	switch {
	case errors.Is(err, errNoTopic),
		err == nil && f.stored.TopicID != "" && !ledger.SameTopic(f.stored.TopicID, source.described.ID):
		f.unread = "it was deleted, or deleted and created again"
		return nil
	case err != nil:
		return err
	}
	for partition, end := range order.Of(f.ends) {
		if s := source.scopes[partition]; s == nil || end > s.log.End {
			return fmt.Errorf("partition %d ends below the table's ledger %d, so the log was truncated; "+
				"to keep the rows and go on, run `icefence offsets restart --topic %s`", partition, end, f.name)
		}
		f.partition(partition)
	}
	f.comparison = newComparison(&topic{Source: source}, pipelines[at].For(k.main.name), k.tableSet)
	if f.stored.Generation > 0 {
		f.replayEnds, err = k.stableEnds(ctx, f.name)
	}
	return cmp.Or(f.comparison.err, err)
}

// stableEnds returns the offsets up to which a topic can be read without waiting for a transaction.
func (v *verifier) stableEnds(ctx context.Context, topic string) (control.Offsets, error) {
	ctx, cancel := context.WithTimeout(ctx, kafka.CallTimeout)
	defer cancel()
	listed, err := kadm.NewClient(v.client).ListCommittedOffsets(ctx, topic)
	ends := control.Offsets{}
	for partition, end := range listed[topic] {
		ends[partition] = end.Offset
	}
	return ends, cmp.Or(err, listed.Error())
}

func (f *feed) partition(number int32) *feedPartition {
	p := f.partitions[number]
	if p == nil {
		p = &feedPartition{feed: f, number: number, windows: rowWindows{}}
		f.partitions[number] = p
	}
	return p
}

func (k *keyCheck) readFeeds(ctx context.Context) error {
	progress := k.Progress("offsets sorted by key")
	defer progress.Close()
	var done atomic.Int64
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(ParallelPartitions)
	for name, f := range order.Of(k.feeds) {
		for _, p := range order.Of(f.partitions) {
			readers.Go(func() error {
				err := k.readFeedPartition(ctx, p, func(offsets int64) { progress.Update(done.Add(offsets), 0) })
				if err != nil {
					return fmt.Errorf("topic %s: %w", name, err)
				}
				return nil
			})
		}
	}
	return readers.Wait()
}

// openKeyedReader fails if the settings give the table another key than it has.
func openKeyedReader(ctx context.Context, cfg *config.Config, topic string, of *table) (*dryrun.KeyedReader, error) {
	reader, err := dryrun.NewKeyedReader(ctx, &cfg.Deployment, topic, of.name, of.described())
	if err != nil {
		return nil, err
	}
	if stored, given := of.head.Key(), reader.Key(); stored != nil && given != nil && !stored.Equal(given) {
		return nil, fmt.Errorf("table %s: %w", of.name, &ledger.KeyError{Stored: stored, Reported: given})
	}
	return reader, nil
}
