package sim

import (
	"cmp"
	"slices"

	"github.com/icefence/icefence/internal/protocol/order"
)

// This file holds the promises of a keyed table's snapshots. It calls nothing of package keyed: where that package
// applies records as they arrive, the oracle here sorts a key's records as they were produced.

// exceptions is what may make a snapshot differ from the fold of its topics. Its slices are never modified in place.
type exceptions struct {
	// replayed holds the records that a replay has put above the ledger. Their keys show old values until they are
	// applied again.
	replayed []*record
	// erased holds the rows that another engine has deleted. A key whose winner is one of them may have any older row.
	erased []*record
	// doubted holds the records whose keys have no sure result for the rest of the run: deletes that only one of the
	// two tables knows of, and records from before a change of the key.
	doubted []*record
}

// expectation is what the oracle says of a key.
type expectation struct {
	// row is nil if the key has none.
	row *record
	// unsure allows any one row, or none.
	unsure bool
}

// expect folds the source topics below a snapshot's ledger. It leaves out the records that the table is not owed.
func (c *catalog) expect(t *table, s *snapshot) (expected [maxKeys]expectation) {
	var applied, unsure []*record
	for _, from := range t.streams {
		stored, i := s.state.Topics[from.name], from.indexOf(t)
		for r := range from.everyRecord {
			if r.routes[0]>>i&1 == 0 {
				continue
			}
			has, below := r.in>>i&1 == 1, r.offset < stored.Ledger[r.partition.index]
			switch {
			case has:
				applied = append(applied, r)
			case below && r.partition.id == stored.TopicID && r.owedFrom[i] <= stored.Generation:
				c.fail("lost: the ledger of table %s has passed %v, which was never applied", t.name, r)
			case slices.Contains(s.replayed, r):
				unsure = append(unsure, r)
			}
			if r.halfRemembered(has, below) && !slices.Contains(s.doubted, r) {
				s.doubted = append(slices.Clip(s.doubted), r)
			}
		}
	}
	slices.SortFunc(applied, func(a, b *record) int {
		return cmp.Or(cmp.Compare(a.ms, b.ms), cmp.Compare(a.partition.name, b.partition.name),
			cmp.Compare(a.partition.index, b.partition.index), cmp.Compare(a.offset, b.offset))
	})
	unsure = append(unsure, s.doubted...)
	for key := range expected {
		e := foldInTime(applied, key, s.key.Order != "")
		e.unsure = e.unsure || slices.Contains(s.erased, e.row) ||
			slices.ContainsFunc(unsure, func(r *record) bool { return r.touches(key) })
		expected[key] = e
	}
	return expected
}

// everyRecord yields the records of every topic that has had the stream's name.
func (s *stream) everyRecord(yield func(*record) bool) {
	for _, topic := range order.Of(s.past) {
		for _, p := range topic.partitions {
			for _, r := range p.records {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// halfRemembered reports whether a move or the loss of a table has parted a delete from its row in the deletes table.
// applied and below say whether the keyed table has applied the record, and whether its ledger is past the offset.
func (r *record) halfRemembered(applied, below bool) bool {
	if r.does == upserts {
		return false
	}
	i := r.partition.indexOf(r.partition.keyed.deletes)
	heeded := below && r.in>>i&1 == 1
	return applied != heeded && (heeded || !below || r.owedFrom[i] != 0)
}

// foldInTime takes records in the order in which they were produced. A delete has no version, so a row that follows it
// wins with any version. The result then rests on the order of arrival, which is sure only within one partition.
func foldInTime(records []*record, key int, byVersion bool) (e expectation) {
	var first *partition
	var highest, highestDeleted int64
	scattered, circular := false, false
	for _, r := range records {
		if !r.touches(key) {
			continue
		}
		first = cmp.Or(first, r.partition)
		scattered = scattered || r.partition.name != first.name || r.partition.index != first.index
		if r.does != upserts {
			e.row, highestDeleted = nil, highest
			continue
		}
		highest, circular = max(highest, r.version), circular || (byVersion && r.version < highestDeleted)
		if e.row == nil || !byVersion || r.version >= e.row.version {
			e.row = r
		}
	}
	e.unsure = scattered && circular
	return e
}

func rowsOfKey(rows []*record, key int, foreign bool) []*record {
	return slices.DeleteFunc(slices.Clone(rows), func(r *record) bool { return r.key != key || r.foreign() != foreign })
}

// checkKey is keyed rule 9. next is a snapshot of the group that is not in the table yet.
func (c *catalog) checkKey(t *table, next *snapshot) {
	switch {
	case next.state.Key.Equal(next.key):
	case len(t.live()) == 0:
		next.key, next.doubted = next.state.Key, slices.Concat(next.doubted, t.rows())
	default:
		c.failLast("rekeyed: table %s has rows under the key %v, and took the key %v", t.name, next.key, next.state.Key)
	}
}

// checkMirror is keyed rule 1.
func (c *catalog) checkMirror(t *table, s *snapshot) {
	visible := s.visible()
	for key, expected := range c.expect(t, s) {
		switch rows := rowsOfKey(visible, key, false); {
		case len(rows) > 1:
			c.fail("repeated: key %d of table %s has the rows %v", key, t.name, rows)
		case expected.unsure:
			c.reached["a key has no sure result"]++
		case len(rows) == 0 && expected.row != nil:
			c.fail("missing: key %d of table %s has no row, and should have %v", key, t.name, expected.row)
		case len(rows) == 1 && expected.row == nil:
			c.fail("resurrected: key %d of table %s has %v, and should have no row", key, t.name, rows[0])
		case len(rows) == 1 && rows[0] != expected.row:
			c.fail("stale: key %d of table %s has %v, and should have %v", key, t.name, rows[0], expected.row)
		}
	}
}

// checkApplied checks what one commit has done with its records: keyed rule 6, and that a winning change removes the
// rows that another engine has given its key.
func (c *catalog) checkApplied(t *table, s *snapshot, records []*record) {
	visible := s.visible()
	for _, r := range records {
		if i := r.partition.indexOf(t.deletes); r.does != upserts && r.in>>i&1 == 0 && r.owedFrom[i] == 0 {
			c.failLast("unordered: table %s took %v before its deletes table did", t.name, r)
		}
		won := r.does != upserts || (slices.Contains(visible, r) && !slices.Contains(s.replayed, r))
		if won && slices.ContainsFunc(visible, func(row *record) bool { return row.foreign() && r.touches(row.key) }) {
			c.fail("repeated: another engine's row in table %s has outlived %v", t.name, r)
		}
	}
}

// checkDeleteFiles is keyed rule 5.
func (c *catalog) checkDeleteFiles(t *table, s *snapshot) {
	for _, f := range s.deletes {
		switch {
		case !slices.Contains(s.files, f.of):
			c.failLast("untidy: table %s has a delete file for %s, which it does not have", t.name, f.of.path)
		case s.deleteFileOf(f.of) != f:
			c.fail("untidy: table %s has two delete files for %s", t.name, f.of.path)
		case !f.foreign && int(f.positions.GetCardinality()) >= len(f.of.rows):
			c.fail("untidy: table %s keeps %s, all of whose rows are deleted", t.name, f.of.path)
		}
	}
}
