package verify

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
	"github.com/icefence/icefence/internal/worker/dryrun"
)

// comparison builds the [Account] of one topic in one table and its dead-letter table.
type comparison struct {
	topic      *topic
	pipeline   spec.Pipeline
	main, dead *table
	// tables are the pipeline's. They include main, which may be the deletes table of a keyed table.
	tables tableSet
	// stored holds the topic's progress in each of the tables that has any.
	stored []ledger.Topic
	rows   map[int32]rowWindows
	// anonymous counts the rows that name no offset.
	anonymous int64
	err       error

	mu       sync.Mutex
	counts   [classes]int64
	findings [classes][]control.Span
	noteCounts
	replayFrom control.Offsets
	undecided  []*undecidedOffsets
	// byCount and byTotals count the erased offsets that are explained only by a number of deleted rows. For byCount
	// that number belongs to a range of offsets, and for byTotals to expired snapshots.
	byCount, byTotals int64
	// undecidedMissing counts the missing offsets that lie among deleted offsets. Deletes explain at most
	// undecidedQuota of them.
	undecidedMissing, undecidedQuota int64
	likeRollback                     bool
}

func newComparison(t *topic, settings spec.Pipeline, tables tableSet) *comparison {
	main, dead := tables.main, tables.dead
	c := &comparison{
		topic: t, pipeline: settings, main: main, dead: dead, tables: tables, rows: map[int32]rowWindows{},
		replayFrom: control.Offsets{},
	}
	for partition := range t.scopes {
		c.rows[partition] = rowWindows{}
	}
	for _, of := range []*table{main, dead} {
		if stored := of.stored(t.name); stored.TopicID != "" {
			c.stored = append(c.stored, stored)
		}
	}
	if owner, suffixed := strings.CutSuffix(main.name, spec.DeadLetterTable("")); suffixed && main.exists() {
		if _, letters := main.snapshot.Table().Schema.FindFieldByName(tablefmt.LetterTarget); letters {
			c.err = fmt.Errorf("table %s holds dead letters, which are verified with their table; give --table %s",
				main.name, owner)
		}
	}
	switch key := main.head.Key(); {
	case key != nil && !settings.Keyed():
		c.err = fmt.Errorf("table %s is keyed, but the settings give it no key; give the group's `key` or `mirror`",
			main.name)
	case key == nil && settings.Keyed() && main.head.HasRows:
		c.err = fmt.Errorf("table %s has rows and no key, but the settings give it one; remove `key` and `mirror`",
			main.name)
	case key != nil && key.Deletes != settings.DeletesTable:
		c.err = fmt.Errorf("table %s: %w", main.name, &ledger.KeyError{
			Stored: key, Reported: &control.Key{Fields: key.Fields, Order: key.Order, Deletes: settings.DeletesTable},
		})
	}
	return c
}

// ofKeyDeletes returns the comparison of a keyed table's deletes table.
// That table is created at the first delete, so it goes by the keyed table's start and skips.
func (c *comparison) ofKeyDeletes() *comparison {
	own := newComparison(c.topic, c.pipeline, c.tables)
	own.main, own.dead = c.tables.keyDeletes, &table{}
	if stored := own.main.stored(c.topic.name); stored.TopicID != "" {
		own.stored = append(own.stored, stored)
	}
	return own
}

func (c *comparison) holdsKeyDeletes() bool { return c.main == c.tables.keyDeletes }

func (c *comparison) holdsKeys() bool { return c.pipeline.Keyed() && !c.holdsKeyDeletes() }

func (c *comparison) restarted() bool {
	return slices.ContainsFunc(c.stored, func(stored ledger.Topic) bool { return stored.Restarted })
}

// rules returns what the stored progress says about a partition. It takes the lower of the two tables' starts, because
// a table records its start only with its first commit.
func (c *comparison) rules(partition int32) rules {
	found := rules{start: math.MaxInt64, restarted: c.restarted()}
	if len(c.stored) == 0 && c.pipeline.Start == (spec.Start{}) {
		found.start = 0
	}
	for _, stored := range c.stored {
		found.start = min(found.start, stored.Start[partition])
		skipped := stored.Skipped
		if c.pipeline.Keyed() {
			skipped = slices.Concat(skipped, stored.Gaps)
		}
		for _, span := range skipped {
			if span.Partition == partition {
				found.skipped = append(found.skipped, span)
			}
		}
	}
	found.start = max(found.start, c.cutOver(partition))
	if counts := c.main.commitCounts; counts != nil {
		found.start = max(found.start,
			counts.keptFrom(topicPartition{c.topic.name, partition}, c.main.stored(c.topic.name).Ledger[partition]))
	}
	return found
}

// cutOver returns where the group last took a partition over from a connector, or 0.
func (c *comparison) cutOver(partition int32) (offset int64) {
	for _, stored := range c.stored {
		offset = max(offset, stored.CutOver[partition])
	}
	return offset
}

// partitionComparison is one partition of a comparison.
type partitionComparison struct {
	*classifier
	reader *sortedRows
	// rowless returns the class of a record that has no row.
	rowless func(*kgo.Record) (Class, error)
	// err is the first failure of rowless.
	err error
}

func (c *comparison) openPartition(
	ctx context.Context, cfg *config.Config, partition int32, rows *rowSorter,
) (*partitionComparison, error) {
	rowless, err := c.openDryRun(ctx, cfg)
	reader := rows.read(c.rows[partition])
	p := &partitionComparison{
		classifier: newClassifier(partition, c.topic.scopes[partition].from, c.rules(partition), reader.next),
		reader:     reader, rowless: rowless,
	}
	p.strict, p.untouchedFrom = c.holdsKeyDeletes(), c.tables.untouchedFrom(c.topic.name, partition)
	for _, of := range []*table{c.main, c.dead} {
		p.deleted = append(p.deleted, of.deletes.rangesOf(c.topic.name, partition)...)
	}
	if counts, key := c.main.commitCounts, (topicPartition{c.topic.name, partition}); counts != nil {
		p.counted = func(offset int64, isRow bool) bool { return counts.countOffset(key, offset, isRow) }
	}
	return p, err
}

// openDryRun returns the function for [partitionComparison.rowless].
func (c *comparison) openDryRun(ctx context.Context, cfg *config.Config) (func(*kgo.Record) (Class, error), error) {
	if !c.pipeline.Keyed() {
		keeps, err := dryrun.TableFilter(ctx, &cfg.Deployment, c.topic.name, c.pipeline.Table, c.main.described())
		return func(record *kgo.Record) (Class, error) {
			kept, err := keeps(record)
			return missingIf(kept), err
		}, err
	}
	reader, err := openKeyedReader(ctx, cfg, c.topic.name, c.tables.main)
	return func(record *kgo.Record) (Class, error) {
		out, err := reader.Read(record)
		deletes := slices.ContainsFunc(out.Changes, func(one pipeline.Change) bool { return one.Op != pipeline.Upsert })
		switch to := c.pipeline.DeadLetters.To; {
		case c.holdsKeyDeletes():
			return missingIf(deletes), err
		case deletes:
			return KeyDelete, err
		case len(out.Changes) > 0 && c.main.head.Key() == nil:
			return Missing, err
		case len(out.Changes) > 0, out.Refused && to == spec.DeadLettersStop:
			// If a record would stop the topic now, it fitted the table when the frontier passed it.
			return Superseded, err
		default:
			return missingIf(out.Refused && to != spec.DeadLettersDrop), err
		}
	}, err
}

func missingIf(kept bool) Class {
	if kept {
		return Missing
	}
	return Dropped
}

func (c *comparison) closePartition(p *partitionComparison) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for class := range classes {
		c.counts[class] += p.counts[class]
		c.list(class, p.findings[class])
	}
	c.undecided = append(c.undecided, p.undecided...)
	c.add(p.noteCounts)
	if p.replayFrom >= 0 {
		c.replayFrom[p.partition] = p.replayFrom
	}
	return cmp.Or(p.reader.err, p.err)
}

// list adds ranges of a problem, and keeps the first MaxFindings.
func (c *comparison) list(class Class, ranges []control.Span) {
	merged := slices.Concat(c.findings[class], ranges)
	slices.SortFunc(merged, func(x, y control.Span) int {
		return cmp.Or(cmp.Compare(x.Partition, y.Partition), cmp.Compare(x.From, y.From))
	})
	c.findings[class] = merged[:min(len(merged), MaxFindings)]
}

// fanOut is the [Visitor] of all the tables that a partition feeds.
type fanOut []*partitionComparison

func (f fanOut) Record(record *kgo.Record) {
	for _, p := range f {
		p.record(record.Timestamp.UnixMilli(), func() (class Class) {
			if p.err == nil {
				class, p.err = p.rowless(record)
			}
			return class
		})
	}
}

func (f fanOut) Absent(to int64, why Class) {
	for _, p := range f {
		if why == Marker || why == Aborted {
			p.hidden(why)
		} else {
			p.unseen(to, why)
		}
	}
}

func (c *comparison) account(cfg *config.Config) *Account {
	a := &Account{
		Table: c.main.name, Topic: c.topic.name, SnapshotID: c.main.snapshotID(),
		DeadLetterSnapshotID: c.dead.snapshotID(),
		Totals:               Totals{Ranges: []control.Span{}, Counts: Counts{}}, Findings: []Finding{},
	}
	if c.holdsKeyDeletes() {
		a.DeletesOf = c.pipeline.Table
	}
	for _, span := range c.topic.Ranges() {
		a.AddRange(span)
	}
	for class := range classes {
		if class != Superseded && class != KeyDelete || c.holdsKeys() {
			a.Counts[class] = c.counts[class]
		}
		for _, r := range c.findings[class] {
			a.Findings = append(a.Findings, Finding{Problem: class, Span: r, Landed: LandedNotTraced})
			a.Unlisted -= r.To - r.From
		}
	}
	a.Unlisted += a.Counts.Problems()
	if !c.restarted() {
		a.ReplayFrom = c.replayFrom
	}
	a.Notes = c.notes(cfg, a)
	return a
}
