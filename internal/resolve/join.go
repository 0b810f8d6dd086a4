package resolve

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/resolve/keyindex"
)

const (
	// checkSteps is how many keys or records are applied between two looks at the task's context.
	checkSteps = 4096
	// rankBytes is the size of the blocks that hold the bytes of a key's ranks.
	rankBytes = 16 << 10
)

// joiner applies a task's records key by key, in the order of the keys' hashes, which is also the order of the index.
type joiner struct {
	*job
	// files holds the live and the reported files by their numbers in the index.
	files   map[uint32]*file
	earlier *keyindex.Lookup
	records *keyindex.Stream
	// record is the next record to apply, or nil.
	record *keyindex.Entry
	steps  int

	// truncates holds the task's truncates in their order, and remembered the earlier ones.
	truncates  []keyindex.Entry
	remembered []keyed.Rank

	fold keyed.Fold
	// ranks holds the bytes of the fold's latest ranks.
	ranks []byte
	// open is nil unless the table can have open rows.
	open *openRows
}

// join marks the rows that the reports' records replace or delete, and those of their own that lose.
func (j *job) join(
	index *keyindex.Index, reported *keyindex.Batch, files map[uint32]*file, memory int64,
) (_ control.KeyCounts, err error) {
	n := &joiner{job: j, files: files}
	if j.rows.open != nil {
		n.open = &openRows{joiner: n, memory: memory}
	}
	if n.records, err = reported.Sorted(); err != nil {
		return n.fold.Counts, err
	}
	defer n.records.Close()
	if n.earlier, err = index.Lookup(); err != nil {
		return n.fold.Counts, err
	}
	defer n.earlier.Close()
	if err = n.begin(); err == nil {
		err = n.applyKeys()
	}
	if err == nil && n.open != nil {
		err = n.open.complete()
	}
	return n.fold.Counts, err
}

// begin reads the truncates, and the deleted positions that the task is likely to need.
func (n *joiner) begin() (err error) {
	for n.record, err = n.records.Next(); err == nil && n.isNext(truncateHash); n.record, err = n.records.Next() {
		truncate := *n.record
		truncate.Rank = n.rankOf(&truncate)
		n.truncates = append(n.truncates, truncate)
	}
	if err != nil {
		return err
	}
	lacking := slices.DeleteFunc(slices.Clone(n.live), func(f *file) bool { return !f.lacksDeleted() })
	if len(n.truncates) > 0 || int64(len(lacking)) <= rowsOf(n.reported)*parallelAdvantage {
		if err := n.readDeleted(lacking...); err != nil {
			return err
		}
	}
	err = n.earlier.Find(truncateHash, n.addEarlier)
	n.remembered, n.ranks = slices.Clone(n.fold.Remembered), nil
	return err
}

// parallelAdvantage is about how many delete files are read side by side in the time that one takes alone. A task with
// very few records reads only those that it turns out to need.
const parallelAdvantage = 16

func (n *joiner) isNext(hash keyindex.Hash) bool { return n.record != nil && n.record.Hash == hash }

// applyKeys visits the keys of the task's records or, if it has a truncate, all keys.
func (n *joiner) applyKeys() error {
	for {
		var hash keyindex.Hash
		found := false
		if len(n.truncates) > 0 {
			hash, found = n.earlier.Following()
		}
		if n.record != nil && (!found || n.record.Hash.Less(hash)) {
			hash, found = n.record.Hash, true
		}
		if !found {
			return nil
		}
		if err := n.applyKey(hash); err != nil {
			return err
		}
	}
}

func (n *joiner) applyKey(hash keyindex.Hash) (err error) {
	n.fold.Reset()
	n.fold.Remembered, n.ranks = append(n.fold.Remembered, n.remembered...), n.ranks[:0]
	if err := n.earlier.Find(hash, n.addEarlier); err != nil {
		return err
	}
	truncates := n.truncates
	for n.isNext(hash) {
		for ; len(truncates) > 0 && isBefore(&truncates[0], n.record); truncates = truncates[1:] {
			n.apply(&truncates[0])
		}
		n.record.Rank = n.rankOf(n.record)
		n.apply(n.record)
		if err := n.endStep(); err != nil {
			return err
		}
		if n.record, err = n.records.Next(); err != nil {
			return err
		}
	}
	for i := range truncates {
		n.apply(&truncates[i])
	}
	if n.open != nil {
		if err := n.open.endKey(); err != nil {
			return err
		}
	}
	return n.endStep()
}

func isBefore(a, b *keyindex.Entry) bool {
	return cmp.Or(
		cmp.Compare(a.Report, b.Report), cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Partition, b.Partition)) < 0
}

// addEarlier gives the fold an entry of the index, if that is a live row or a delete that counts.
func (n *joiner) addEarlier(e *keyindex.Entry) error {
	f := n.files[e.File]
	if f == nil {
		return nil // The file has left its table.
	}
	if f.lacksDeleted() {
		if err := n.readDeleted(f); err != nil {
			return err
		}
	}
	switch {
	case !keyed.IsLive(!f.isReported, f.deleted, e.Position):
	case e.Kind == keyindex.Row:
		e.Rank = n.keep(e.Rank)
		n.fold.Live = append(n.fold.Live, e.Row)
		if n.open != nil {
			n.open.addEarlier(e)
		}
	case keyed.Heeded(n.task.Ledger, e.Topic, e.Partition, e.Offset):
		n.fold.Remember(n.keep(e.Rank))
	}
	return nil
}

func (n *joiner) apply(e *keyindex.Entry) {
	switch e.Kind {
	case keyindex.Row:
		n.fold.Upsert(e.Row)
	case keyindex.Delete:
		n.fold.Delete(e.Rank)
	case keyindex.Truncate:
		n.fold.Truncate(e.Rank)
	}
	if n.open != nil {
		n.open.applied(e)
	}
}

// endStep empties the fold's dead rows, so that a key with any number of records takes little memory.
func (n *joiner) endStep() error {
	for _, row := range n.fold.Dead {
		if err := n.markDead(row); err != nil {
			return err
		}
	}
	n.fold.Dead = n.fold.Dead[:0]
	n.steps++
	if n.steps%checkSteps != 0 {
		return nil
	}
	return n.ctx.Err()
}

func (n *joiner) markDead(row keyed.Row) error {
	f, position := n.files[row.File], row.Position
	if position >= f.Rows {
		return fmt.Errorf("%w: it has row %d of %.300q, which has %d", keyindex.ErrDamaged, position, f.Path, f.Rows)
	}
	if grown := f.dead.add(position, f.Rows); grown > 0 {
		n.charge(grown)
	}
	return nil
}

// rankOf is [joiner.keep] for one of the task's records.
func (n *joiner) rankOf(record *keyindex.Entry) keyed.Rank {
	rank := n.keep(record.Rank)
	rank.Redriven = n.task.Reports[record.Report].RedrivenOnto != nil
	return rank
}

// keep copies a rank's bytes, which are then valid until the next key. A full block is left to the ranks that still use
// it.
func (n *joiner) keep(rank keyed.Rank) keyed.Rank {
	order, size := len(rank.Order), len(rank.Order)+len(rank.LogPosition)
	if size == 0 {
		return rank
	}
	if len(n.ranks)+size > cap(n.ranks) {
		n.ranks = make([]byte, 0, max(size, rankBytes))
	}
	start := len(n.ranks)
	n.ranks = append(append(n.ranks, rank.Order...), rank.LogPosition...)
	rank.Order, rank.LogPosition = n.ranks[start:start+order], n.ranks[start+order:]
	return rank
}
