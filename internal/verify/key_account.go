package verify

import (
	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/erasure"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/verify/keyfold"
)

const (
	// maxExamples bounds the keys that are listed for each reason to be unverifiable.
	maxExamples = 10
	// maxUndecided bounds the findings that are kept of keys whose class depends on a count.
	maxUndecided = 100 * MaxFindings
)

// KeyAccount says what became of each key of a keyed table.
type KeyAccount struct {
	Table      string `json:"table"`
	SnapshotID int64  `json:"snapshot_id,string,omitempty"`
	// Key names the key's columns, in the order in which findings give their values.
	Key   []string `json:"key"`
	Order string   `json:"order,omitempty"`
	// Ranges holds, by topic, the offsets whose records were folded.
	Ranges map[string][]control.Span `json:"ranges"`
	Keys   int64                     `json:"keys"`
	Counts KeyCounts                 `json:"counts"`
	// Moved counts the keys that have records in several partitions.
	Moved int64 `json:"moved"`
	// Findings lists the first keys of each problem, and Unverifiable those of each reason.
	Findings     []KeyFinding `json:"findings"`
	Unverifiable []KeyFinding `json:"unverifiable"`
	// ReplayFrom holds, by topic, each partition's first winner that repairs its key if it is applied again.
	ReplayFrom map[string]control.Offsets `json:"replay_from,omitempty"`
	Notes      Notes                      `json:"notes"`
}

// KeyCounts holds the number of keys of every class.
type KeyCounts map[keyfold.Class]int64

// Sum counts the keys of some classes.
func (c KeyCounts) Sum(chosen func(keyfold.Class) bool) (keys int64) {
	for class, count := range c {
		if chosen(class) {
			keys += count
		}
	}
	return keys
}

// KeyFinding is one key that is wrong or unverifiable.
type KeyFinding struct {
	Class keyfold.Class `json:"class"`
	// Key is printable, and is cut if it is long.
	Key string `json:"key"`
	// RowCount counts the key's rows, and Rows says where the first of them came from.
	RowCount int64        `json:"row_count"`
	Rows     []*KeyRecord `json:"rows"`
	Winner   *KeyRecord   `json:"winner,omitempty"`
}

// KeyRecord locates a record. It is nil for a row without an origin.
type KeyRecord struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// Op is set for a winner.
	Op string `json:"op,omitempty"`
}

func findingOf(v *keyfold.Verdict) KeyFinding {
	f := KeyFinding{Class: v.Class, Key: string(v.Key), RowCount: v.RowCount, Rows: make([]*KeyRecord, len(v.Rows))}
	for i, row := range v.Rows {
		if row.Topic != "" {
			f.Rows[i] = &KeyRecord{Topic: row.Topic, Partition: row.Partition, Offset: row.Offset}
		}
	}
	if w := v.Winner; w != nil {
		f.Winner = &KeyRecord{Topic: w.Topic, Partition: w.Partition, Offset: w.Offset, Op: w.Op.String()}
	}
	return f
}

// keyTally builds a [KeyAccount] from verdicts. It excuses the keys that other engines' deletes explain.
type keyTally struct {
	KeyAccount
	check  *keyCheck
	listed [keyfold.Classes][]KeyFinding
	// erasures has quotas of its own, apart from those that offsets are charged to.
	erasures deletes
	ranges   map[topicPartition]deletedRanges
	// vanishedRows is the number of deleted rows whose records may be gone from Kafka too.
	vanishedRows quota
	undecided    map[undecidedID]*undecidedKeys
	// undecidedList holds the values of undecided in the order of their first keys, and kept counts their findings.
	undecidedList []*undecidedKeys
	kept          int
	// These count problems that no replay is offered for, and keys that only a number of deleted rows explains.
	beyondReplay, belowDeletes, byCount int64
}

type undecidedID struct {
	topicPartition
	until    int64
	class    keyfold.Class
	vanished bool
}

// undecidedKeys is a set of keys with one problem, which the same quotas may explain.
type undecidedKeys struct {
	undecidedOffsets
	class    keyfold.Class
	findings []KeyFinding
}

func newKeyTally(k *keyCheck, columns []string) *keyTally {
	t := &keyTally{
		KeyAccount: KeyAccount{
			Table: k.main.name, SnapshotID: k.main.snapshotID(), Key: columns, Order: k.key.Order,
			Ranges: map[string][]control.Span{}, Counts: KeyCounts{}, Findings: []KeyFinding{},
			Unverifiable: []KeyFinding{}, ReplayFrom: map[string]control.Offsets{},
		},
		check: k, erasures: newDeletes(k.main.deletes.Record, Row), ranges: map[topicPartition]deletedRanges{},
		undecided: map[undecidedID]*undecidedKeys{},
	}
	for name, f := range k.feeds {
		for number, p := range order.Of(f.partitions) {
			if p.checked.To > 0 {
				t.Ranges[name] = append(t.Ranges[name], p.checked)
			}
			t.ranges[topicPartition{name, number}] = t.erasures.rangesOf(name, number)
			for _, span := range erasure.Of(t.erasures.Deleted, name, number) {
				t.vanishedRows.rows += max(0, min(span.Rows, p.erased.goneTo-span.From))
			}
		}
	}
	return t
}

func (t *keyTally) add(v *keyfold.Verdict) {
	t.Keys++
	if v.Moved {
		t.Moved++
	}
	if (v.Class == keyfold.Missing || v.Class == keyfold.Stale) && t.excuse(v) {
		return
	}
	t.count(v)
}

func (t *keyTally) count(v *keyfold.Verdict) {
	t.Counts[v.Class]++
	if t.hasRoom(v.Class) {
		t.listed[v.Class] = append(t.listed[v.Class], findingOf(v))
	}
	switch w := v.Winner; {
	case !v.Class.IsProblem():
	case !v.Replayable || t.check.feeds[w.Topic].stored.Restarted:
		t.beyondReplay++
	case w.Offset < t.check.untouchedFrom(w.Topic, w.Partition):
		t.belowDeletes++
	case t.ReplayFrom[w.Topic] == nil:
		t.ReplayFrom[w.Topic] = control.Offsets{w.Partition: w.Offset}
	default:
		if from, set := t.ReplayFrom[w.Topic][w.Partition]; !set || w.Offset < from {
			t.ReplayFrom[w.Topic][w.Partition] = w.Offset
		}
	}
}

func (t *keyTally) hasRoom(class keyfold.Class) bool {
	listed := len(t.listed[class])
	return class.IsProblem() && listed < MaxFindings || class.IsUnverifiable() && listed < maxExamples
}

// excuse changes the class of a missing or stale key whose winner may have been deleted by another engine, or beaten by
// something that was. It reports whether it has put the decision off.
func (t *keyTally) excuse(v *keyfold.Verdict) (later bool) {
	w := v.Winner
	switch {
	case w == nil && len(t.erasures.Deleted)+len(t.erasures.Unread) > 0:
		v.Class = keyfold.OrderDependent
		return false
	case w == nil:
		return false
	case v.Class == keyfold.Stale && (v.Rows[0].Doubt == keyfold.Unexpected ||
		v.Rows[0].SamePartition(&w.Rank) && v.Rows[0].Offset < w.Offset):
		return false // A row that came before the winner does not return when the winner is deleted.
	}
	id := undecidedID{topicPartition: topicPartition{w.Topic, w.Partition}, class: v.Class}
	covered := t.ranges[id.topicPartition].at(w.Offset)
	if covered.certain {
		v.Class = keyfold.Edited
		return false
	}
	for name, f := range t.check.feeds {
		for number, p := range f.partitions {
			other := id.topicPartition != topicPartition{name, number}
			if other && p.forgotten.mayPostdate(w.TimestampMs) && v.Class == keyfold.Missing {
				v.Class = keyfold.RecordGone
				return false
			}
			id.vanished = id.vanished || other && p.erased.mayPostdate(w.TimestampMs) ||
				len(w.Order) > 0 && p.erased.goneTo > 0
		}
	}
	if id.vanished && t.vanishedRows.rows > 0 {
		covered.quotas = append(covered.quotas, &t.vanishedRows)
	}
	if len(covered.quotas) == 0 {
		return false
	}
	id.until = covered.until
	t.putOff(id, covered, v)
	return true
}

func (t *keyTally) putOff(id undecidedID, covered coverage, v *keyfold.Verdict) {
	d := t.undecided[id]
	if d == nil {
		d = &undecidedKeys{undecidedOffsets: undecidedOffsets{coverage: covered}, class: v.Class}
		t.undecided[id], t.undecidedList = d, append(t.undecidedList, d)
	}
	d.offsets++
	if len(d.findings) < MaxFindings && t.kept < maxUndecided {
		d.findings = append(d.findings, findingOf(v))
		t.kept++
	}
	for i, last := range t.check.feeds[id.topic].partitions[id.partition].lastRows {
		q := t.erasures.unread[i]
		q.outlived = q.outlived || v.Winner.Offset < last
	}
}

// decide counts the keys whose decision was put off.
func (t *keyTally) decide() {
	var sets []*undecidedOffsets
	for _, d := range t.undecidedList {
		sets = append(sets, &d.undecidedOffsets)
	}
	chargeQuotas(sets)
	for _, d := range t.undecidedList {
		if d.explained() {
			d.class, t.byCount = keyfold.Edited, t.byCount+d.offsets
		} else {
			t.belowDeletes += d.offsets
		}
		t.Counts[d.class] += d.offsets
		for _, finding := range d.findings {
			if t.hasRoom(d.class) {
				finding.Class = d.class
				t.listed[d.class] = append(t.listed[d.class], finding)
			}
		}
	}
}

func (t *keyTally) account() *KeyAccount {
	t.decide()
	for class := range keyfold.Classes {
		t.Counts[class] += 0
		if class.IsProblem() {
			t.Findings = append(t.Findings, t.listed[class]...)
		} else {
			t.Unverifiable = append(t.Unverifiable, t.listed[class]...)
		}
	}
	t.Notes = t.notes()
	return new(t.KeyAccount)
}

func (t *keyTally) notes() Notes {
	k, notes := t.check, Notes{}
	note, count := notes.AddIf, notes.AddCount
	failed := t.Counts.Sum(keyfold.Class.IsProblem) > 0

	note(k.Period != Period{}, "--since and --until do not narrow the check of keys, as any record may be a winner.")
	var late, drops, rerouted bool
	for name, f := range order.Of(k.feeds) {
		note(f.comparison != nil && !f.selected, "Topic %s was read too, as it feeds the same keys.", name)
		note(f.comparison == nil, "Topic %s has fed the table, but %s. Its records count as gone.", name, f.unread)
		if f.comparison != nil {
			late = late || f.comparison.beganLate()
			drops = drops || f.comparison.pipeline.DeadLetters.To == spec.DeadLettersDrop
			rerouted = rerouted || len(f.stored.Rerouted) > 0
		}
	}
	note(late, "Records before the table's start were not read, so keys that have no later record were not checked.")
	count(k.unkeyed.Load(), "Records that name no key, as they do not fit the table: %s. "+
		"Each that became a dead letter, or was dropped or skipped, may have left its key's row stale.")
	count(t.Moved, "Keys with records in several partitions, whose winner rests on the producers' clocks: %s.")
	note(t.Counts[keyfold.Replaying] > 0, "Old values show until a replay has caught up. Verify again then.")
	count(t.byCount, "Keys that other engines' deletes explain by their number, and not one by one: %s.")
	note(failed && drops,
		"`dead-letters` is drop: a record that did not fit the table then, but fits it now, counts as applied.")
	note(failed && rerouted, "The group's routing has changed, and older records were judged by today's rules.")
	count(t.belowDeletes, "Wrong keys that no replay is offered for, "+
		"as it could bring back rows that another engine deleted or updated: %s. "+
		"See --restore-deleted in `icefence offsets replay --help`.")
	count(t.beyondReplay, "Wrong keys that a replay cannot repair: %s. Produce their latest records again, "+
		"or delete their wrong rows with another engine.")
	return notes
}
