// Package verify compares tables with their topics, offset by offset.
// It joins no group and writes only a temporary file.
//
// A run reads the frontier and pins the tables (frontier.go), and sorts each table's rows by offset (sorter.go). It
// then reads each partition once (log.go) beside its rows, and gives each offset a [Class] (classifier.go). It searches
// a table's older snapshots only to explain a problem (history.go). A keyed table's topics are then read once more, to
// compare its keys (keys.go).
package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/render"
)

const (
	// ParallelPartitions is how many partitions of a topic are read at once.
	ParallelPartitions = 4
	progressRows       = 1 << 13
)

// Job is one run of verify, over the topics and tables that the settings select.
type Job struct {
	Config  *config.Config
	Catalog *catalog.Catalog
	Log     zerolog.Logger
	Period
	// MaxWait is how long to wait for a move to finish, or for a broker to send records.
	MaxWait time.Duration
	// Progress starts a progress line.
	Progress func(label string) *render.Progress
}

// NewClient returns a client for [Job.OpenSource].
func (j Job) NewClient() (*kgo.Client, error) {
	return kafka.NewClient(j.Config.KafkaOptions(), j.Log, kgo.BrokerMaxReadBytes(kafka.MaxAnswerBytes))
}

// TopicError is the error for a topic that could not be verified.
func (j Job) TopicError(topic string, cause error) error {
	return fmt.Errorf("cannot verify topic %s: %w", topic, kafka.Explain(j.Config.KafkaOptions(), cause))
}

// verifier is the state of one run over tables.
type verifier struct {
	Job
	client *kgo.Client
	topics []*topic
	// tables were pinned after the topics' frontiers were read. A group adds rows only at or above a frontier, so the
	// tables and the frontiers agree however far the group has run since, unless a move came in between.
	tables      map[string]*table
	comparisons []*comparison
	sorter      rowSorter
}

// Result holds an account for each table and topic, and one more for each keyed table.
type Result struct {
	Accounts []*Account
	Keys     []*KeyAccount
}

// Run returns the accounts of what it could verify, and an error that names the rest.
// A problem with an offset or a key is part of an account, not an error.
func (j Job) Run(ctx context.Context) (Result, error) {
	client, err := j.NewClient()
	if err != nil {
		return Result{}, err
	}
	defer client.Close()
	v := &verifier{Job: j, client: client}
	defer v.sorter.file.Close()
	pipelines, err := v.selectPipelines(ctx)
	if err != nil {
		return Result{}, err
	}
	if err := v.pinConsistently(ctx, pipelines); err != nil {
		return Result{}, kafka.Explain(j.Config.KafkaOptions(), err)
	}
	v.openComparisons(ctx)
	if err := v.readTables(ctx); err != nil {
		return Result{}, err
	}
	v.readTopics(ctx)
	resolveUndecided(v.comparisons)
	accounts, err := v.accounts(ctx)
	keys, keysErr := v.keyAccounts(ctx)
	if ctx.Err() != nil {
		return Result{}, ctx.Err()
	}
	return Result{accounts, keys}, errors.Join(err, keysErr)
}

// selectPipelines returns, by topic, one pipeline for each selected table. A table template yields only the tables that
// exist.
func (v *verifier) selectPipelines(ctx context.Context) (map[string][]spec.Pipeline, error) {
	cfg := v.Config
	topics, err := kafka.SelectedTopics(ctx, v.client, cfg.KafkaOptions(), &cfg.Deployment)
	var existing []string
	if err == nil && cfg.Selection.MoreTables {
		existing, err = v.Catalog.TableNames(ctx)
	}
	if err != nil {
		return nil, err
	}
	selected, tables := map[string][]spec.Pipeline{}, cfg.SelectedTables(existing)
	for _, topic := range topics {
		for _, pipeline := range cfg.PipelinesOf(topic) {
			pattern := pipeline.TemplateFor(topic).Pattern()
			for _, table := range tables {
				if table != pipeline.Table {
					table = cfg.MainTable(table)
				}
				if pattern.MatchString(table) &&
					!slices.ContainsFunc(selected[topic], func(p spec.Pipeline) bool { return p.Table == table }) {
					selected[topic] = append(selected[topic], pipeline.For(table))
				}
			}
		}
	}
	if len(selected) == 0 {
		return nil, errors.New("the settings select no table of rows that exists; check `table`, " +
			"or wait for the first commit")
	}
	return selected, nil
}

func (v *verifier) openComparisons(ctx context.Context) {
	for _, t := range v.topics {
		if t.err == nil {
			t.err = t.setScopes(ctx)
		}
		if t.err != nil {
			continue
		}
		for _, pipeline := range t.pipelines {
			c := newComparison(t, pipeline, v.tableSetOf(pipeline))
			v.comparisons = append(v.comparisons, c)
			if pipeline.Keyed() && c.err == nil {
				v.comparisons = append(v.comparisons, c.ofKeyDeletes())
			}
		}
	}
}

// readTables scans each table once, however many topics feed it.
// A table that cannot be read fails only its own comparisons.
func (v *verifier) readTables(ctx context.Context) error {
	progress := v.Progress("rows read")
	defer progress.Close()
	var rows int64
	for _, of := range order.Of(v.tables) {
		byTopic := map[string]*comparison{}
		for _, c := range v.comparisons {
			if c.err == nil && (c.main == of || c.dead == of) {
				byTopic[c.topic.name] = c
			}
		}
		if len(byTopic) == 0 || !of.exists() {
			continue
		}
		err := v.readTable(ctx, of, byTopic, func() {
			rows++
			if rows%progressRows == 0 {
				progress.Update(rows, 0)
			}
		})
		for _, c := range byTopic {
			c.err = err
		}
	}
	return v.sorter.flush()
}

func (v *verifier) readTable(ctx context.Context, of *table, byTopic map[string]*comparison, counted func()) error {
	paths, err := of.origin()
	if err != nil && v.Config.MainTable(of.name) == of.name && !v.Config.IsKeyed(of.name) {
		of.commitCounts, err = v.loadCommitCounts(ctx, of)
		return err
	} else if err != nil {
		return err
	}
	record, err := of.snapshot.Erasures(ctx)
	if err != nil {
		return err
	}
	of.deletes = newDeletes(record, classOf(row{deadLetter: v.Config.IsDeadLetterTable(of.name)}))
	var topics []*topic
	for _, c := range order.Of(byTopic) {
		topics = append(topics, c.topic)
	}
	var c *comparison
	var anonymous int64
	err = of.scan(ctx, 0, v.filter(of, paths, topics), func(found rowOrigin) error {
		counted()
		if c == nil || c.topic.name != found.topic {
			c = byTopic[found.topic]
		}
		if found.topic == "" {
			anonymous++
		}
		if c == nil {
			return nil
		}
		if s := c.topic.scopes[found.partition]; s == nil || !s.admit(found, v.Period) {
			return nil
		}
		return v.sorter.add(c.rows[found.partition],
			row{offset: found.offset, timestampMs: found.timestampMs, deadLetter: of == c.dead})
	})
	for _, c := range byTopic {
		c.anonymous += anonymous
	}
	return err
}

// readTopics reads each partition once, however many tables it feeds.
func (v *verifier) readTopics(ctx context.Context) {
	progress := v.Progress("offsets checked")
	defer progress.Close()
	var total int64
	var done atomic.Int64
	for _, t := range v.topics {
		for _, s := range t.scopes {
			s.from = min(s.from, s.to)
			total += s.to - s.from
		}
	}
	for _, t := range v.topics {
		fed := slices.DeleteFunc(slices.Clone(v.comparisons), func(c *comparison) bool {
			return c.topic != t || c.err != nil
		})
		if len(fed) == 0 {
			continue
		}
		readers, ctx := errgroup.WithContext(ctx)
		readers.SetLimit(ParallelPartitions)
		for partition := range order.Of(t.scopes) {
			readers.Go(func() error {
				return v.readPartition(ctx, t, partition, fed, func(offsets int64) {
					progress.Update(done.Add(offsets), total)
				})
			})
		}
		t.err = readers.Wait()
	}
}

// readPartition calls advanced with each number of offsets that it has checked.
func (v *verifier) readPartition(
	ctx context.Context, t *topic, partition int32, fed []*comparison, advanced func(offsets int64),
) error {
	s := t.scopes[partition]
	var parts fanOut
	start := s.to
	for _, c := range fed {
		p, err := c.openPartition(ctx, v.Config, partition, &v.sorter)
		if err != nil {
			return err
		}
		parts, start = append(parts, p), min(start, p.start)
	}
	// No table was offered the records below start, so they are not fetched.
	start = max(start, s.from)
	parts.Absent(start, BeforeStart)
	advanced(start - s.from)
	err := t.Read(ctx, control.Span{Partition: partition, From: start, To: s.to}, parts, advanced)
	for i, c := range fed {
		err = errors.Join(err, c.closePartition(parts[i]))
	}
	return err
}

func (v *verifier) accounts(ctx context.Context) (accounts []*Account, failure error) {
	for _, t := range v.topics {
		if t.err != nil {
			failure = errors.Join(failure, v.TopicError(t.name, t.err))
		}
	}
	progress := v.Progress("older snapshots searched")
	defer progress.Close()
	var searched int64
	scanned := func() {
		searched++
		progress.Update(searched, 0)
	}
	for _, c := range v.comparisons {
		if c.err != nil {
			failure = errors.Join(failure, fmt.Errorf("cannot verify topic %s: %w", c.topic.name, c.err))
		}
		if c.err != nil || c.topic.err != nil {
			continue
		}
		account := c.account(v.Config)
		if c.holdsKeyDeletes() && !c.main.exists() && account.Counts.Problems() == 0 {
			continue // The table is created at the first delete.
		}
		if c.main.commitCounts != nil {
			c.main.commitCounts.compare(account)
		} else if err := v.trace(ctx, c, account, scanned); err != nil {
			account.Notes = append(account.Notes,
				"History could not be searched to the end: "+render.Clip(err.Error(), 300))
		}
		accounts = append(accounts, account)
	}
	slices.SortStableFunc(accounts, func(a, b *Account) int { return strings.Compare(a.Table, b.Table) })
	return accounts, failure
}
