// Package control defines the events on icefence's control topic, their JSON
// form, and a small client that asks a running group for a commit.
//
// Fields are only ever added. A reader ignores fields that it does not know,
// unless the event's [Header.Requires] says that it must not.
package control

import (
	"slices"
	"strings"
)

// Event is one message on the control topic: a pointer to one of this package's event types.
type Event interface {
	// Head returns the fields that all events share.
	Head() *Header
	eventType() string
}

// Header holds the fields that all events share. [Encode] fills in Type and Version.
type Header struct {
	Type    string `json:"type"`
	Version int    `json:"version,omitempty"`
	// Requires names features that a reader must know before it acts on the event.
	Requires []string `json:"requires,omitempty"`
	// Group is the deployment that the event belongs to. Empty means any group that reads the topic.
	Group string `json:"group,omitempty"`
}

// Head returns h.
func (h *Header) Head() *Header { return h }

// Offsets maps a partition to an offset. A partition that is absent has none, which is not offset 0.
type Offsets map[int32]int64

// Span is the offsets [From, To) of one partition.
type Span struct {
	Partition int32 `json:"partition"`
	From      int64 `json:"from"`
	To        int64 `json:"to"`
}

// Position is an offset with its leader epoch: no record below Offset has a higher epoch, and no record from Offset on
// has a lower epoch. A log in which that no longer holds was truncated. The zero Position says nothing.
type Position struct {
	Offset      int64 `json:"offset"`
	LeaderEpoch int32 `json:"leader_epoch"`
	// Unread is set if the epoch is the one that the broker gave for the log's end, and not a record's.
	Unread bool `json:"unread,omitempty"`
}

// Commit asks for a round. Any producer may send it: {"type":"commit"} is enough.
type Commit struct {
	Header
	// Cut also makes archives close their open objects, once workers have read every record that the topics held at the
	// time of this request.
	Cut bool `json:"cut,omitempty"`
	// Below narrows Cut to some partitions, by topic, and to the objects that hold records below these offsets.
	Below map[string]Offsets `json:"below,omitempty"`
}

// Tenure names the coordinator that wrote an event, and its term as the leader.
type Tenure struct {
	Epoch       int64  `json:"epoch"`
	Coordinator string `json:"coordinator"`
}

// Author returns t. Only the events that a coordinator writes have this method.
func (t Tenure) Author() Tenure { return t }

// Elected opens a term. Every earlier coordinator is fenced by the time it can be read.
type Elected struct {
	Header
	Tenure
}

// Resigned closes a term that ended by a clean stop, so that a successor need not wait for the heartbeats to stop.
type Resigned struct {
	Header
	Tenure
}

// Heartbeat shows that a coordinator leads, and what holds it up.
type Heartbeat struct {
	Header
	Tenure
	Problems []Problem `json:"problems,omitempty"`
	// AtMs is the time on the coordinator's clock.
	AtMs int64 `json:"at_ms,omitempty"`
	// Symptoms is empty while the group is healthy.
	Symptoms []Symptom `json:"symptoms,omitempty"`
	Paused   Paused    `json:"paused,omitzero"`
	// Lag is the sum over all topics. Rows counts the rows that this process has committed.
	Lag  int64 `json:"lag,omitempty"`
	Rows int64 `json:"rows,omitempty"`
	// WaitingSinceMs holds when the oldest uncommitted record was first seen, for the topics that have waited longest.
	WaitingSinceMs map[string]int64 `json:"waiting_since_ms,omitempty"`
}

// Problem says why a topic or table is not moving.
type Problem struct {
	Topic string `json:"topic,omitempty"`
	Table string `json:"table,omitempty"`
	// Topics lists the topics that feed Table.
	Topics []string `json:"topics,omitempty"`
	// Stop is set when only an operator can clear the problem. Any other problem is being retried.
	Stop bool `json:"stop,omitempty"`
	// Benign is set when records land all the same.
	Benign bool `json:"benign,omitempty"`
	// Gap is set when Table lacks earlier records. Later ones land all the same.
	Gap     bool   `json:"gap,omitempty"`
	Message string `json:"message"`
}

// Concerns reports whether the problem is the topic's, or that of a table which it feeds.
func (p Problem) Concerns(topic string) bool {
	return p.Topic == topic || slices.Contains(p.Topics, topic)
}

// String names the table, archive or topic, and then the problem.
func (p Problem) String() string {
	switch {
	case strings.Contains(p.Table, "://"):
		return "archive " + p.Table + ": " + p.Message
	case p.Table != "":
		return "table " + p.Table + ": " + p.Message
	}
	return "topic " + p.Topic + ": " + p.Message
}

// RoundStarted asks every worker to make its files durable and report.
type RoundStarted struct {
	Header
	Tenure
	Round string `json:"round"`
	// Cut holds offsets by topic. When a worker has read up to such an offset, it closes the open object if the object
	// has records below the offset.
	Cut map[string]Offsets `json:"cut,omitempty"`
	// TakesUnchanged lets a worker answer with one [Unchanged] for its topics that have nothing new.
	TakesUnchanged bool `json:"takes_unchanged,omitempty"`
	// Report lists, sorted, the topics that a command waits for. They are reported even if they have nothing new.
	Report []string `json:"report,omitempty"`
}

// Committing decides reports: from here on they enter their tables, whoever leads.
type Committing struct {
	Header
	Tenure
	Round string `json:"round"`
	// Reports are the reports' own offsets on the control topic.
	Reports []int64 `json:"reports"`
	// ControlTopicID is the control topic that those offsets belong to. The event may land on a re-created control
	// topic.
	ControlTopicID string `json:"control_topic_id,omitempty"`
	// Rewrites are the ids of finished tasks. No successor takes them over, since no record depends on them.
	Rewrites []string `json:"rewrites,omitempty"`
}

// Committed is written in the transaction that commits the group's offsets.
type Committed struct {
	Header
	Tenure
	Round string `json:"round"`
	// Frontier holds, by topic, the offsets that this transaction commits. It may repeat earlier ones.
	Frontier map[string]Offsets `json:"frontier,omitempty"`
	// Problems is as in a [Heartbeat]. It is repeated here because a frontier at the log's end does not show that a
	// table has since lost rows.
	Problems []Problem `json:"problems,omitempty"`
	// WaitingSinceMs is as in a [Heartbeat].
	WaitingSinceMs map[string]int64 `json:"waiting_since_ms,omitempty"`
	// LastCommits updates [KnownTable.LastCommit] for the tables that have had a commit since it was last written.
	LastCommits map[string]TableCommit `json:"last_commits,omitempty"`
}

// Dropped withdraws a topic's unfinished reports. Its workers start again from the frontier.
type Dropped struct {
	Header
	Tenure
	Topic  string `json:"topic"`
	Reason string `json:"reason"`
}

// KnownTables lists every table that the group has decided reports for. The latest such event always lies at or above
// the coordinator's offset on the control topic.
type KnownTables struct {
	Header
	Tenure
	Tables []KnownTable `json:"tables"`
	// Unstarted lists the topics that `start` applies to, and that have no frontier yet.
	Unstarted []string `json:"unstarted,omitempty"`
	// Routing holds the routing hash of every topic of the settings that is not in Unstarted. It is nil if the settings
	// are not known.
	Routing map[string]string `json:"routing,omitzero"`
	// Pauses is kept here because a successor is sure to read this event.
	Pauses PauseRecord `json:"pauses,omitzero"`
}

// FeatureKnownChanges is announced by a worker whose release reads [KnownChanges].
const FeatureKnownChanges = "known_changes"

// KnownChanges amends the latest [KnownTables], so that a long list is not written again for one entry.
type KnownChanges struct {
	Header
	Tenure
	// Tables holds new entries, and entries that replace those of the same name.
	Tables []KnownTable `json:"tables,omitempty"`
	// Routing adds to [KnownTables.Routing]. Its topics are no longer in [KnownTables.Unstarted].
	Routing map[string]string `json:"routing,omitempty"`
}

// KnownTable ties a table's name to its identity and to the topics that feed it.
type KnownTable struct {
	Name   string   `json:"name"`
	UUID   string   `json:"uuid"`
	Topics []string `json:"topics"`
	// Unreplayed lists the topics whose rows the table has lost, as by a drop, and that no replay has dealt with.
	// After a drop, UUID is empty until a new table takes the name.
	Unreplayed []string `json:"unreplayed,omitempty"`
	// LastCommit lets a coordinator detect a rollback that also reverted the table's own record of its progress.
	LastCommit TableCommit `json:"last_commit,omitzero"`
	// NamedFor lists the topics whose settings have ever named the table outright, rather than through a
	// record's fields.
	NamedFor []string `json:"named_for,omitempty"`
	// Absences holds, by topic, the offsets that the table has missed and has not yet recorded in its own metadata.
	Absences map[string]Absence `json:"absences,omitempty"`
	// Resolver is the worker that last resolved a keyed table, and so has its index.
	Resolver string `json:"resolver,omitempty"`
}

// TableCommit names one of a group's commits to a branch of a table. Neither Number nor Epoch ever falls.
type TableCommit struct {
	UUID   string `json:"uuid"`
	Branch string `json:"branch"`
	Number int64  `json:"number"`
	Epoch  int64  `json:"epoch"`
}

// Absence is what a table missed of a topic while the settings sent that topic elsewhere.
type Absence struct {
	TopicID string `json:"topic_id"`
	// Since is where the table stopped getting records. It is nil once the table gets them again.
	Since Offsets `json:"since,omitzero"`
	// Partial is set if the settings once sent the table all of the topic's records, and now send only the records
	// whose fields name the table.
	Partial bool `json:"partial,omitempty"`
	// Gaps holds the offsets that passed during absences which have ended.
	Gaps []Span `json:"gaps,omitempty"`
}

// Sender names a worker's message.
type Sender struct {
	// Worker differs with each start of a process.
	Worker string `json:"worker"`
	// Sequence rises with each message that the worker sends.
	Sequence int64 `json:"sequence"`
}

// Announce asks where to start reading. A worker repeats it until a [Resume] answers.
type Announce struct {
	Header
	Sender
	Topic      string  `json:"topic"`
	Partitions []int32 `json:"partitions"`
	// Routing is as in a [Report], or empty if the worker does not say.
	Routing string `json:"routing,omitempty"`
	// Settings is a hash of the worker's pipelines for the topic.
	Settings string `json:"settings,omitempty"`
	// Features names the entries of [Header.Requires] that the worker knows.
	Features []string `json:"features,omitempty"`
	// Problem is set while the worker cannot read or write the topic.
	Problem *Problem `json:"problem,omitempty"`
}

// Resume tells one worker where to read a topic from.
type Resume struct {
	Header
	Tenure
	// Answers names the announcement or report that this answers.
	Answers Sender `json:"answers"`
	// Rejected is set when Answers names a report, which the coordinator has rejected. The worker then discards what it
	// holds of the topic.
	Rejected   bool    `json:"rejected,omitempty"`
	Topic      string  `json:"topic"`
	TopicID    string  `json:"topic_id"`
	Generation int64   `json:"generation"`
	Reach      Offsets `json:"reach"`
	// Ledgers holds, by table, the offsets that are ahead of Reach. The table has every record below them.
	Ledgers map[string]Offsets `json:"ledgers,omitempty"`
	// Positions holds, by partition, the furthest that the group has read.
	// The worker stops if the log no longer fits it.
	Positions map[int32]Position `json:"positions,omitempty"`
	// OtherRouting is set when Reach is empty because the worker's routing of the topic differs from the coordinator's.
	OtherRouting bool `json:"other_routing,omitempty"`
}

func (*Commit) eventType() string       { return "commit" }
func (*Elected) eventType() string      { return "elected" }
func (*Resigned) eventType() string     { return "resigned" }
func (*Heartbeat) eventType() string    { return "heartbeat" }
func (*RoundStarted) eventType() string { return "round_started" }
func (*Committing) eventType() string   { return "committing" }
func (*Committed) eventType() string    { return "committed" }
func (*Dropped) eventType() string      { return "dropped" }
func (*KnownTables) eventType() string  { return "known_tables" }
func (*KnownChanges) eventType() string { return "known_changes" }
func (*Announce) eventType() string     { return "announce" }
func (*Resume) eventType() string       { return "resume" }
