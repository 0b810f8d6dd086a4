package verify

import (
	"fmt"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/render"
)

// MaxFindings bounds the ranges that are listed of each problem, per table and topic.
const MaxFindings = 100

// Account says what became of each offset of one topic in one table and its dead-letter table.
type Account struct {
	Table string `json:"table"`
	Topic string `json:"topic"`
	// DeletesOf names the keyed table, if Table is a deletes table.
	DeletesOf string `json:"deletes_of,omitempty"`
	// The ids are 0 for a table that does not exist or has no snapshot.
	SnapshotID           int64 `json:"snapshot_id,string,omitempty"`
	DeadLetterSnapshotID int64 `json:"dead_letter_snapshot_id,string,omitempty"`
	Totals
	// Findings lists the first ranges of each problem. Unlisted counts the offsets that Findings leaves out.
	Findings []Finding `json:"findings"`
	Unlisted int64     `json:"unlisted"`
	// ReplayFrom holds each partition's first problem that a replay can repair without undoing another engine's delete
	// or update.
	ReplayFrom control.Offsets `json:"replay_from,omitempty"`
	// CountsOnly is set for a table whose rows name no offset.
	// Miscounts then lists the first commits whose counts differ.
	CountsOnly bool       `json:"counts_only,omitempty"`
	Miscounts  []Miscount `json:"miscounts,omitempty"`
	Notes      Notes      `json:"notes"`
}

// Totals sums up the offsets that were checked.
type Totals struct {
	// Ranges are those offsets, and Offsets is their number.
	Ranges  []control.Span `json:"ranges"`
	Offsets int64          `json:"offsets"`
	Counts  Counts         `json:"counts"`
}

// AddRange adds a partition's range of checked offsets.
func (t *Totals) AddRange(span control.Span) {
	t.Ranges = append(t.Ranges, span)
	t.Offsets += span.To - span.From
}

// Notes explain what the counts do not show.
type Notes []string

// AddIf adds a note if it applies.
func (n *Notes) AddIf(applies bool, format string, args ...any) {
	if applies {
		*n = append(*n, fmt.Sprintf(format, args...))
	}
}

// AddCount adds a note about a count, unless the count is zero. The format has one %s for the count.
func (n *Notes) AddCount(count int64, format string) { n.AddIf(count > 0, format, render.Count(count)) }

// Class is what became of an offset. Each offset has exactly one.
type Class int

// The classes. Those from Missing on are problems.
const (
	Row Class = iota
	DeadLetter
	Dropped
	Marker
	Aborted
	Skipped
	BeforeStart
	Deleted
	Compacted
	Erased
	// Superseded and KeyDelete occur only in a keyed table. They are records that have no row: one that gave a row, and
	// a delete or a truncate. The table's [KeyAccount] says whether that is right.
	Superseded
	KeyDelete
	Missing
	Repeated
	Unexpected
	Mismatched
	classes
)

var classNames = [classes]string{
	"row", "dead_letter", "dropped", "marker", "aborted", "skipped", "before_start", "deleted", "compacted", "erased",
	"superseded", "key_delete", "missing", "repeated", "unexpected", "mismatched",
}

func (c Class) String() string { return classNames[c] }

// MarshalText gives the class's name in JSON, as a value and as a key.
func (c Class) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// Counts holds the number of offsets of every class.
type Counts map[Class]int64

// Problems counts the offsets that are not as they should be.
func (c Counts) Problems() int64 { return c[Missing] + c[Repeated] + c[Unexpected] + c[Mismatched] }

// Finding is a range of offsets with the same problem and the same history.
type Finding struct {
	Problem Class `json:"problem"`
	control.Span
	Landed Landed `json:"landed"`
	// LandedIn is the commit that held the first offset's row.
	LandedIn *Snapshot `json:"landed_in,omitempty"`
	// ChangedBy is the snapshot that removed, added or rewrote the rows, if history shows it.
	ChangedBy *Snapshot `json:"changed_by,omitempty"`
}

// Landed says whether one of the group's commits held a row or dead letter for an offset.
type Landed string

// The answers.
const (
	LandedYes Landed = "yes"
	LandedNo  Landed = "no"
	// LandedRolledBack says that the commit for the offset is no longer part of the table.
	LandedRolledBack Landed = "rolled_back"
	// LandedExpired says that the commit for the offset, if there was one, has expired.
	LandedExpired Landed = "history_expired"
	// LandedNotTraced says that history was not searched that far, or could not be read.
	LandedNotTraced Landed = "not_traced"
)

// Snapshot is an entry of a table's history.
type Snapshot struct {
	Table     string    `json:"table"`
	ID        int64     `json:"id,string"`
	Time      time.Time `json:"time"`
	Operation string    `json:"operation"`
	Foreign   bool      `json:"foreign"`
	Engine    string    `json:"engine,omitempty"`
}
