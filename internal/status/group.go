package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
)

// Group is a group at one point in time. Its JSON is what `icefence status --json` prints, so fields are only added.
type Group struct {
	At      time.Time `json:"at"`
	Healthy bool      `json:"healthy"`
	// Symptoms says why it is not healthy.
	Symptoms []control.Symptom `json:"symptoms,omitempty"`
	// Term is nil if no coordinator leads.
	Term   *Term          `json:"leader"`
	Paused control.Paused `json:"paused"`
	// Settling lists some of the paused topics that still have reports on their way into tables.
	Settling []string `json:"settling,omitempty"`
	// Lag is the sum over all topics, the omitted ones too.
	Lag      int64             `json:"lag"`
	Topics   []Topic           `json:"topics,omitempty"`
	Tables   []Table           `json:"tables,omitempty"`
	Workers  []Member          `json:"workers,omitempty"`
	Problems []control.Problem `json:"problems,omitempty"`
	// RecordErrorTotals counts, by reason, the records that did not fit since the leader's process started.
	RecordErrorTotals map[string]int64 `json:"misfits,omitempty"`
	// Rescued lists the columns that values were rescued from since then, the most recent values first.
	Rescued []RescuedValues `json:"rescued,omitempty"`
	// History is newest first.
	History []Incident `json:"history,omitempty"`
	Omitted Omitted    `json:"omitted,omitzero"`
}

// Omitted counts what [Group.Brief] left out.
type Omitted struct {
	Topics  int `json:"topics,omitempty"`
	Tables  int `json:"tables,omitempty"`
	Workers int `json:"workers,omitempty"`
	Rescued int `json:"rescued,omitempty"`
}

// Term is the term of the coordinator that leads.
type Term struct {
	control.Tenure
	Since time.Time `json:"since,omitzero"`
}

// Topic is one source topic.
type Topic struct {
	Name       string `json:"name"`
	Partitions int    `json:"partitions"`
	// Lag counts the offsets above the frontier that the broker has confirmed.
	Lag int64 `json:"lag"`
	// WaitingSince is when the oldest uncommitted record was first seen. It is zero if none is known to wait.
	WaitingSince time.Time `json:"waiting_since,omitzero"`
	Paused       bool      `json:"paused,omitempty"`
	// Obstacle is what holds the topic up, if that is known. ObstacleSince is when the topic began to be held up.
	Obstacle      string    `json:"obstacle,omitempty"`
	ObstacleSince time.Time `json:"obstacle_since,omitzero"`
	// Unseen is set if the broker cannot say what the whole topic holds, so that Lag may be too low.
	Unseen bool `json:"unseen,omitempty"`
	// Expiring is set if Kafka is about to delete uncommitted records, and says why.
	Expiring string `json:"expiring,omitempty"`
	// RecentRecords counts the records that were committed in the last five minutes, or in two rounds if that is
	// longer. RecentErrors counts, by reason, how many of these records did not fit.
	RecentRecords int64            `json:"recent_records"`
	RecentErrors  map[string]int64 `json:"recent_misfits,omitempty"`
	// RecentRescued counts those of these records that have a rescued value which no widening is to move. Most such
	// values are from MostRescued.
	RecentRescued int64  `json:"recent_rescued_records,omitempty"`
	MostRescued   Column `json:"-"`
	// Unknown counts the records that were loaded without some of their fields. It is cleared a day after the last such
	// record.
	Unknown control.UnknownFields `json:"unknown_fields,omitzero"`
	Limits  Limits                `json:"-"`
}

// Limits holds the thresholds above which a topic is unhealthy. A zero StaleAfter sets no limits.
type Limits struct {
	StaleAfter time.Duration
	// ErrorRatio is between 0 and 1. It limits the records that do not fit, and apart from them those with rescued
	// values.
	ErrorRatio float64
}

// Table is one table that the group feeds.
type Table struct {
	Name string `json:"name"`
	// Pending counts the decided reports that the table does not have yet.
	Pending int `json:"pending"`
	// Commits holds this term's latest commits, newest first.
	Commits []Commit `json:"commits,omitempty"`
	// History is as of the table's last load, plus the commit that followed it.
	History History `json:"history,omitzero"`
	// Keyed is nil unless the table is keyed.
	Keyed *Keyed `json:"keyed,omitempty"`
	// Job is nil unless a retype or a redrive is under way.
	Job              *Job              `json:"job,omitempty"`
	RefusedWidenings []RefusedWidening `json:"refused_widenings,omitempty"`
}

// History says how far back a table can be read. Since is the time of its branch's oldest snapshot.
type History struct {
	Since         time.Time `json:"since,omitzero"`
	Snapshots     int       `json:"snapshots"`
	MetadataBytes int64     `json:"metadata_bytes"`
}

// Add counts a new snapshot.
func (h *History) Add(at time.Time) {
	h.Snapshots++
	if h.Since.IsZero() {
		h.Since = at
	}
}

// Keyed is what only a keyed table has. Its counts are those of this term.
type Keyed struct {
	// Resolver is the worker that has the table's index.
	Resolver string `json:"resolver,omitempty"`
	// Index is set while that worker reads the keys of files that its index lacks.
	Index control.IndexProgress `json:"index,omitzero"`
	control.KeyCounts
}

// Commit is one snapshot.
type Commit struct {
	At    time.Time `json:"at"`
	Rows  int64     `json:"rows"`
	Files int64     `json:"files"`
	Bytes int64     `json:"bytes"`
}

// OtherRouting is what a worker and its coordinator both say while they disagree on a topic's tables.
const OtherRouting = "a worker waits, because its settings route the topic otherwise than the coordinator's; " +
	"give every process the same pipelines"

// Member is a worker that has partitions.
type Member struct {
	Name       string    `json:"name"`
	Partitions int       `json:"partitions"`
	HeardAt    time.Time `json:"heard_at,omitzero"`
	// Differs is set if its pipelines are not the coordinator's.
	Differs bool `json:"settings_differ,omitempty"`
}

// The kinds of [Incident].
const (
	BecameLeader = "took_office"
	Resigned     = "resigned"
	Fenced       = "fenced"
	ZombieWorker = "zombie_worker"
)

// Incident is a change of leader, or the refusal of a process that had been replaced.
type Incident struct {
	At      time.Time `json:"at"`
	Kind    string    `json:"kind"`
	Process string    `json:"process"`
	Epoch   int64     `json:"epoch"`
}

// briefRows keeps the JSON of a group well below a broker's default limit on a message.
const briefRows = 100

// Brief returns the group with its lists cut to the entries that matter most.
func (g Group) Brief() Group {
	g.Topics, g.Omitted.Topics = foremost(g.Topics, func(t Topic) (bool, int64) {
		return t.Obstacle != "" || t.Expiring != "", t.Lag
	})
	g.Workers, g.Omitted.Workers = foremost(g.Workers, func(m Member) (bool, int64) {
		return m.Differs, int64(m.Partitions)
	})
	g.Tables, g.Omitted.Tables = foremost(g.Tables, func(t Table) (bool, int64) {
		troubled := t.Pending > 0 || t.Job != nil || len(t.RefusedWidenings) > 0
		if len(t.Commits) == 0 {
			return troubled, 0
		}
		return troubled, t.Commits[0].At.UnixMilli()
	})
	g.Rescued, g.Omitted.Rescued = foremost(g.Rescued, func(r RescuedValues) (bool, int64) { return false, r.Recent })
	return g
}

func foremost[T any](rows []T, weigh func(T) (troubled bool, weight int64)) (kept []T, omitted int) {
	if len(rows) <= briefRows {
		return rows, 0
	}
	rank := map[bool]int{true: 1}
	kept = slices.SortedStableFunc(slices.Values(rows), func(a, b T) int {
		aTroubled, aWeight := weigh(a)
		bTroubled, bWeight := weigh(b)
		return cmp.Or(cmp.Compare(rank[bTroubled], rank[aTroubled]), cmp.Compare(bWeight, aWeight))
	})
	return kept[:briefRows], len(rows) - briefRows
}
