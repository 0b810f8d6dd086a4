package verify

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
)

const (
	// blockOffsets is how many offsets one scan of an old snapshot looks at.
	blockOffsets = 1 << 15
	// These bound the scans of old snapshots, so that a badly damaged table is still reported in reasonable time.
	scansPerFinding = 60
	scansPerAccount = 300
)

var errEnoughScans = errors.New("the limit of scans was reached")

// trace adds each finding's history. It splits a finding whose offsets have different histories.
func (v *verifier) trace(ctx context.Context, c *comparison, account *Account, scanned func()) error {
	if len(account.Findings) == 0 {
		return nil
	}
	var histories []*history
	for _, of := range []*table{c.main, c.dead} {
		if of.snapshotID() != 0 {
			h, err := v.historyOf(ctx, of, c.topic.name)
			if err != nil {
				return err
			}
			histories = append(histories, h)
		}
	}
	var traced []Finding
	var failure error
	scans := 0
	for i, finding := range account.Findings {
		// Scans are reserved for each later class of problem, however many ranges the current class has.
		limit := min(scans+scansPerFinding, scansPerAccount-problemsAfter(account.Findings[i:])*scansPerFinding)
		parts, err := traceFinding(ctx, histories, finding, func() error {
			if scans >= limit || failure != nil {
				return errEnoughScans
			}
			scans++
			scanned()
			return nil
		})
		traced = append(traced, parts...)
		if err != nil && !errors.Is(err, errEnoughScans) {
			failure = err
		}
	}
	account.Findings = traced
	return failure
}

func problemsAfter(findings []Finding) int {
	sameProblem := func(a, b Finding) bool { return a.Problem == b.Problem }
	return len(slices.CompactFunc(slices.Clone(findings), sameProblem)) - 1
}

// traceFinding returns findings that together cover the given one, even if it fails.
func traceFinding(
	ctx context.Context, histories []*history, rest Finding, takeScan func() error,
) (parts []Finding, err error) {
	var blocks []*block
	for end := rest.From; rest.From < rest.To; rest.From++ {
		if rest.From == end {
			end, blocks = min(rest.To, end+blockOffsets), nil
			for _, h := range histories {
				blocks = append(blocks,
					h.block(control.Span{Partition: rest.Partition, From: rest.From, To: end}, takeScan))
			}
		}
		one := Finding{
			Problem: rest.Problem,
			Span:    control.Span{Partition: rest.Partition, From: rest.From, To: rest.From + 1}, Landed: LandedNo,
		}
		for _, b := range blocks {
			if err := b.explain(ctx, &one); err != nil {
				return append(parts, rest), err
			}
		}
		switch last := len(parts) - 1; {
		case last >= 0 && parts[last].Landed == one.Landed && parts[last].ChangedBy == one.ChangedBy:
			parts[last].To = one.To
		case len(parts) == scansPerFinding:
			return append(parts, rest), nil
		default:
			parts = append(parts, one)
		}
	}
	return parts, nil
}

// history is a table's snapshots up to the pinned one, oldest first, as they concern one topic.
type history struct {
	table   *table
	topic   string
	entries []entry
	expired bool
}

type entry struct {
	Snapshot
	// ranges are the topic's offsets that the group committed in the snapshot. rewinds is the target of the snapshot's
	// replay or restart, if it has one.
	ranges  []control.Span
	rewinds control.Offsets
	// onlyAppends marks a commit of the group that touched no offset outside its ranges.
	onlyAppends bool
	// redrive marks a commit that may have added rows at any offset, or removed dead letters.
	redrive bool
}

func (v *verifier) historyOf(ctx context.Context, of *table, topic string) (*history, error) {
	snapshots, expired, err := v.audit(ctx, of)
	if err != nil {
		return nil, err
	}
	h := &history{table: of, topic: topic, expired: expired}
	for _, s := range snapshots {
		e := entry{Snapshot: of.describe(s)}
		if s.Commit != nil && s.Commit.Group == v.Config.Group {
			e.onlyAppends = s.Operation == "append" && len(s.Commit.Moves) == 0 && !s.Commit.Redrive
			e.redrive = s.Commit.Redrive
			for _, r := range s.Commit.Ranges {
				if r.Topic == topic {
					e.ranges = append(e.ranges, control.Span{Partition: r.Partition, From: r.From, To: r.To})
				}
			}
			for _, move := range s.Commit.Moves {
				if move.Topic == topic && move.Kind != control.Skip {
					e.rewinds = move.To
				}
			}
		}
		h.entries = append(h.entries, e)
	}
	return h, nil
}

// block is the history of some consecutive offsets in one table.
type block struct {
	*history
	control.Span
	// steps are the snapshots that may have changed the offsets' rows, plus the oldest snapshot if earlier ones have
	// expired.
	steps []step
	// keptFrom is the offset from which all the group's commits are still in the history.
	keptFrom int64
	takeScan func() error
}

type step struct {
	*entry
	// covers holds the ranges of entry that touch the block and that no later move withdrew.
	covers []control.Span
	// digests is nil until the snapshot has been scanned.
	digests []rowDigest
}

// rowDigest sums up one offset's rows in one snapshot. The sum of their timestamps reveals a rewritten row.
type rowDigest struct{ copies, timestamps int32 }

func (h *history) block(r control.Span, takeScan func() error) *block {
	b := &block{history: h, Span: r, takeScan: takeScan}
	if h.expired {
		b.keptFrom = h.table.stored(h.topic).Ledger[r.Partition]
	}
	withdrawn := int64(math.MaxInt64)
	for i := range slices.Backward(h.entries) {
		s := step{entry: &h.entries[i]}
		for _, taken := range s.ranges {
			if taken.Partition != r.Partition {
				continue
			}
			b.keptFrom = min(b.keptFrom, taken.From)
			if taken.From < r.To && taken.To > r.From {
				s.covers = append(s.covers,
					control.Span{Partition: r.Partition, From: taken.From, To: min(taken.To, withdrawn)})
			}
		}
		if to, rewound := s.rewinds[r.Partition]; rewound {
			withdrawn, b.keptFrom = min(withdrawn, to), min(b.keptFrom, to)
		}
		if !s.onlyAppends || len(s.covers) > 0 || i == 0 && h.expired {
			b.steps = append(b.steps, s)
		}
	}
	slices.Reverse(b.steps)
	return b
}

// explain adds what this table's history says about a finding that covers a single offset.
func (b *block) explain(ctx context.Context, f *Finding) (err error) {
	at := func(step int) (held rowDigest) {
		if err == nil {
			held, err = b.digest(ctx, step, f.From)
		}
		return held
	}
	last := len(b.steps) - 1
	landing := last
	hasOffset := func(r control.Span) bool { return r.From <= f.From && f.From < r.To }
	gained := func(step int) bool { return at(step).copies > at(step-1).copies }
	for landing >= 0 && !slices.ContainsFunc(b.steps[landing].covers, hasOffset) &&
		(!b.steps[landing].redrive || !gained(landing)) {
		landing--
	}
	landed := landing >= 0 && gained(landing)
	switch {
	case landed && f.Landed != LandedYes:
		f.Landed, f.LandedIn = LandedYes, &b.steps[landing].Snapshot
	case landing >= 0 || f.Landed == LandedYes:
	case b.rolledBack(f.From):
		f.Landed = LandedRolledBack
	case f.From < b.keptFrom && f.Landed == LandedNo:
		f.Landed = LandedExpired
	}

	// Bisect for the snapshot that left the rows as they are now, starting from a snapshot in which they differed.
	now, before := at(last), -1
	if landed && at(landing) != now {
		before = landing
	} else if b.expired {
		before = 0
	}
	if at(before) == now {
		return err
	}
	for last-before > 1 {
		if middle := (before + last) / 2; at(middle) == now {
			last = middle
		} else {
			before = middle
		}
	}
	by := &b.steps[last].Snapshot
	changed := last != landing || now.copies > 1 || by != f.LandedIn
	if changed && (f.ChangedBy == nil || by.Time.After(f.ChangedBy.Time)) {
		f.ChangedBy = by
	}
	return err
}

func (b *block) rolledBack(offset int64) bool {
	head := b.table.head
	if !head.RolledBack || offset >= head.State.Topics[b.topic].Ledger[b.Partition] {
		return false
	}
	return head.Surviving == nil && !b.expired ||
		head.Surviving != nil && offset >= head.Surviving.Topics[b.topic].Ledger[b.Partition]
}

// digest returns an offset's rows at a step. Before the first step there are none.
func (b *block) digest(ctx context.Context, step int, offset int64) (rowDigest, error) {
	if step < 0 {
		return rowDigest{}, nil
	}
	s := &b.steps[step]
	if s.digests == nil {
		if err := b.takeScan(); err != nil {
			return rowDigest{}, err
		}
		paths, err := b.table.origin()
		if err != nil {
			return rowDigest{}, err
		}
		column := iceberg.Reference(paths.Offset.Path)
		filter := iceberg.NewAnd(iceberg.EqualTo(iceberg.Reference(paths.Partition.Path), b.Partition),
			iceberg.GreaterThanEqual(column, b.From), iceberg.LessThan(column, b.To))
		s.digests = make([]rowDigest, b.To-b.From)
		err = b.table.scan(ctx, s.ID, filter, func(found rowOrigin) error {
			if found.topic == b.topic && found.partition == b.Partition &&
				found.offset >= b.From && found.offset < b.To {
				held := &s.digests[found.offset-b.From]
				held.copies, held.timestamps = held.copies+1, held.timestamps+int32(found.timestampMs)
			}
			return nil
		})
		if err != nil {
			return rowDigest{}, err
		}
	}
	return s.digests[offset-b.From], nil
}
