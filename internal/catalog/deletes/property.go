// Package deletes keeps track of the rows that other engines delete from a table, or change in it.
//
// Snapshots expire, so each of the group's commits stores an [erasure.Record] in a table property.
// Later snapshots first enter the record by their counts, and then, if their files can be read, by offset.
package deletes

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/catalog/branch"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/erasure"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

const (
	version = 1
	// storedSpans bounds each list in the property, and heldSpans each list in memory.
	storedSpans = 256
	heldSpans   = 1 << 16
)

// propertyKey names the record's property. It is separate from the progress property, since a release that does not
// know the record would drop it when rewriting the progress.
func propertyKey(meta table.Metadata, group string) string {
	return "icefence.deletes." + group + ":" + branch.Name(meta)
}

// mark names the snapshot up to which a record is complete, and the group's last commit at that time.
type mark struct {
	Number     int64 `json:"number"`
	SnapshotID int64 `json:"snapshot_id,string"`
	Sequence   int64 `json:"sequence_number"`
	// Records is the snapshot's total-records, or -1 if it has none.
	Records int64 `json:"total_records"`
	// Positions is the snapshot's total-position-deletes, if the table is keyed.
	Positions int64 `json:"total_position_deletes,omitempty"`
}

func markOf(number int64, s *table.Snapshot, state ledger.State) mark {
	at := mark{
		Number: number, SnapshotID: s.SnapshotID, Sequence: s.SequenceNumber,
		Records: count(s, snapshot.TotalRecords, -1),
	}
	if state.Key != nil {
		at.Positions = count(s, snapshot.TotalPositionDeletes, 0)
	}
	return at
}

type stored struct {
	progress.Header
	Commit  mark             `json:"commit"`
	Deleted storedList       `json:"deleted,omitempty"`
	Changed storedList       `json:"changed,omitempty"`
	Unread  []erasure.Unread `json:"unread,omitempty"`
}

// storedList holds spans by topic, each as partition, from, to, rows and the number of the group's last commit before
// the delete.
type storedList map[string][][5]int64

func listOf(spans []erasure.Span) storedList {
	list := storedList{}
	for _, s := range spans {
		list[s.Topic] = append(list[s.Topic], [5]int64{int64(s.Partition), s.From, s.To, s.Rows, s.After})
	}
	return list
}

func (l storedList) spans() (spans []erasure.Span, err error) {
	for topic, of := range l {
		for _, s := range of {
			span := erasure.Span{Topic: topic, Partition: int32(s[0]), From: s[1], To: s[2], Rows: s[3], After: s[4]}
			if span.From < 0 || span.To <= span.From || span.Rows < 1 || span.Rows > span.To-span.From {
				return nil, fmt.Errorf("%d is no span of offsets", s)
			}
			spans = append(spans, span)
		}
	}
	return spans, nil
}

// Property returns the table property to set along with a commit's snapshot. record is the record as of the snapshot's
// parent.
func Property(
	meta table.Metadata, record erasure.Record, commit progress.Commit, next *table.Snapshot,
) map[string]string {
	record = advance(record, commit).Bounded(storedSpans)
	at := markOf(commit.Number, next, commit.State)
	return map[string]string{propertyKey(meta, commit.Group): encode(at, record)}
}

// OthersProperties advances the records of the branch's other groups to a commit's snapshot, because that commit may
// expire snapshots that an idle group has not seen. Only the counts of deleted rows are recorded.
func OthersProperties(
	files iceio.IO, meta table.Metadata, others map[string]ledger.State, next *table.Snapshot,
) map[string]string {
	properties := map[string]string{}
	for group, state := range others {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(state.Topics)), state.Loads) {
			continue
		}
		// A group's own coordinator deals with progress that is unreadable or rolled back.
		position, err := progress.Find(files, meta, group)
		if err != nil || position.RolledBack || len(position.Inherited) > 0 {
			continue
		}
		if record, err := findOwn(files, meta, group, position); err == nil {
			at := markOf(position.Last.Number, next, state)
			properties[propertyKey(meta, group)] = encode(at, record.Bounded(storedSpans))
		}
	}
	return properties
}

func encode(at mark, record erasure.Record) string {
	return progress.MustMarshal(stored{
		Header: progress.Header{Version: version, Requires: []string{}}, Commit: at,
		Deleted: listOf(record.Deleted), Changed: listOf(record.Changed), Unread: record.Unread,
	})
}

func decode(text string) (mark, erasure.Record, error) {
	var form stored
	err := json.Unmarshal([]byte(text), &form)
	err = form.Check(err)
	if len(form.Requires) > 0 {
		return mark{}, erasure.Record{}, err
	}
	deleted, badDeleted := form.Deleted.spans()
	changed, badChanged := form.Changed.spans()
	if err = errors.Join(err, badDeleted, badChanged); err != nil {
		return mark{}, erasure.Record{}, fmt.Errorf("%w; restore it, or remove it and lose what it knew", err)
	}
	return form.Commit, erasure.Record{Unread: form.Unread}.With(deleted, changed), nil
}

// readProperty returns the zero mark if the group has stored no record.
func readProperty(meta table.Metadata, group string) (mark, erasure.Record, error) {
	key := propertyKey(meta, group)
	text, found := meta.Properties()[key]
	if !found {
		return mark{Records: -1}, erasure.Record{}, nil
	}
	at, record, err := decode(text)
	if err != nil {
		err = fmt.Errorf("%w: table property %s: %w", ledger.ErrUnreadable, key, err)
	}
	return at, record, err
}
