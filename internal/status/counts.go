package status

import (
	"maps"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
)

const (
	// MaxNames is how many topics, and how many tables, are counted apart. The rest are counted together as [Other].
	MaxNames = 500
	// Other is the key for everything beyond a limit. It is not a valid name of a topic, table or reason.
	Other = "(other)"
)

// Counts is what a coordinator process has done since it started. No count ever falls.
type Counts struct {
	Landed Totals
	// ByTable splits Landed by table. Dropped records have no table, and are in DroppedByTopic.
	ByTable        map[string]Totals
	DroppedByTopic map[string]int64
	// RecordErrors counts, by reason, the records that did not fit, whether they became dead letters or were dropped.
	RecordErrors map[string]int64
	// RescuedByColumn splits Landed.Rescued by column. Past [MaxNames] columns, both names are [Other].
	RescuedByColumn map[Column]int64
	// UnknownFields counts, by topic, the records that were loaded without the fields that their schema lacks.
	UnknownFields map[string]int64
	// SkippedEvents counts the control events that were unknown or malformed.
	SkippedEvents int64
	// Terms counts the times that this process became the leader, and Fenced counts the times that it found itself
	// replaced.
	Terms, Fenced int64
	// RejectedReports counts the reports that did not continue the reach. Withdrawals counts the times that accepted
	// reports were withdrawn.
	RejectedReports, Withdrawals int64
	Rounds, Loads, Swaps         Timings
	FailedLoads, FailedSwaps     int64
	// MergedFiles counts the files that compaction replaced, and RewrittenBytes the bytes of the files that replaced
	// them. Orphans counts the files that sweeps deleted.
	MergedFiles, RewrittenBytes, Orphans, FailedUpkeep int64
	// Keyed holds, by table, what records have done to keyed tables.
	Keyed map[string]control.KeyCounts
	// Resolutions times the tasks of keyed tables that were answered. OutdatedResolutions counts the answers that
	// another writer's commit made useless.
	Resolutions                            Timings
	FailedResolutions, OutdatedResolutions int64
}

// NewCounts returns counts that are all zero.
func NewCounts() Counts {
	return Counts{
		ByTable: map[string]Totals{}, DroppedByTopic: map[string]int64{}, RecordErrors: map[string]int64{},
		UnknownFields: map[string]int64{}, Keyed: map[string]control.KeyCounts{}, RescuedByColumn: map[Column]int64{},
	}
}

// Clone returns a copy that shares nothing.
func (c Counts) Clone() Counts {
	c.ByTable, c.DroppedByTopic = maps.Clone(c.ByTable), maps.Clone(c.DroppedByTopic)
	c.RecordErrors, c.UnknownFields = maps.Clone(c.RecordErrors), maps.Clone(c.UnknownFields)
	c.Keyed, c.RescuedByColumn = maps.Clone(c.Keyed), maps.Clone(c.RescuedByColumn)
	return c
}

// Slot returns the key under which to count a name, so that counts has at most limit keys beside [Other].
func Slot[V any](counts map[string]V, name string, limit int) string {
	if _, known := counts[name]; known || len(counts) < limit {
		return name
	}
	return Other
}

// Increase adds n to the count of a name, and returns the [Slot] that took it.
func Increase(counts map[string]int64, name string, limit int, n int64) string {
	slot := Slot(counts, name, limit)
	counts[slot] += n
	return slot
}

// Totals counts committed work.
type Totals struct {
	Snapshots   int64
	Files       int64
	Bytes       int64
	Rows        int64
	DeadLetters int64
	// Dropped counts the records that a rule kept out of every table.
	Dropped int64
	// RescuedByColumn counts the values that were kept in `_rescued`.
	Rescued int64
}

// Add adds other to t.
func (t *Totals) Add(other Totals) {
	t.Snapshots += other.Snapshots
	t.Files += other.Files
	t.Bytes += other.Bytes
	t.Rows += other.Rows
	t.DeadLetters += other.DeadLetters
	t.Dropped += other.Dropped
	t.Rescued += other.Rescued
}

// TimingBounds are the upper bounds of [Timings.Buckets], in seconds.
var TimingBounds = [...]float64{0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300}

// Timings is a histogram of durations.
type Timings struct {
	// Buckets[i] counts the durations above TimingBounds[i-1] and up to TimingBounds[i].
	Buckets [len(TimingBounds)]uint64
	Count   uint64
	Sum     time.Duration
}

// Add counts one duration.
func (t *Timings) Add(d time.Duration) {
	t.Count++
	t.Sum += d
	if i, _ := slices.BinarySearch(TimingBounds[:], d.Seconds()); i < len(t.Buckets) {
		t.Buckets[i]++
	}
}
