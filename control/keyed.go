package control

import "slices"

// FeatureKeyed is the feature that a [Resolve] requires, and a [Report] or a [Rewrite] that concerns a keyed table.
const FeatureKeyed = "keyed"

// Key says how a keyed table tells its rows apart, and which of a key's records wins.
type Key struct {
	// Fields holds the field ids of the key's columns, in ascending order.
	Fields []int `json:"fields"`
	// Order is the path of the column whose higher value wins, or empty.
	Order string `json:"order,omitempty"`
	// Deletes names the append-only table that remembers deletes and truncates.
	Deletes string `json:"deletes"`
}

// Equal reports whether two keys are the same. Either may be nil.
func (k *Key) Equal(other *Key) bool {
	if k == nil || other == nil {
		return k == other
	}
	return slices.Equal(k.Fields, other.Fields) && k.Order == other.Order && k.Deletes == other.Deletes
}

// ResolveTask asks which rows of a keyed table some decided reports replace or delete.
type ResolveTask struct {
	ID    string `json:"id"`
	Table string `json:"table"`
	UUID  string `json:"uuid"`
	// SnapshotID is the snapshot that the answer will be committed onto, or 0 if the table has none.
	SnapshotID    int64 `json:"snapshot_id"`
	FormatVersion int   `json:"format_version"`
	// CutoffMs is the table's cut-off. It refuses files that were created earlier.
	CutoffMs int64 `json:"cutoff_ms,omitempty"`
	Key      Key   `json:"key"`
	// Ledger is the table's ledger in that snapshot, by topic. Only the remembered deletes below it count.
	Ledger map[string]Offsets `json:"ledger,omitempty"`
	// Deletes is the group's last commit to the table Key.Deletes.
	// That commit and any later one hold every delete below Ledger. It is zero if there has been none.
	Deletes TableCommit `json:"deletes,omitzero"`
	// Compact is set if the table's upkeep compacts it. Otherwise the answer may rewrite only the reports' files.
	Compact bool `json:"compact,omitempty"`
	// Reports holds the table's files of each report, in the order in which they apply. Listed files have no metrics.
	Reports []TableFiles `json:"reports"`
}

// Resolve gives a keyed table's resolver a task, in place of any task for that table. The task ends with the term.
type Resolve struct {
	Header
	Tenure
	Worker string      `json:"worker"`
	Task   ResolveTask `json:"task"`
}

// Resolved answers a [Resolve]. With neither Resolution nor Error, it says that the worker is still working.
type Resolved struct {
	Header
	Sender
	Table      string        `json:"table"`
	Task       string        `json:"task"`
	Resolution *Resolution   `json:"resolution,omitempty"`
	Progress   IndexProgress `json:"progress,omitzero"`
	Error      string        `json:"error,omitempty"`
	// Stop says that the same task would fail again, on any worker.
	Stop bool `json:"stop,omitempty"`
	// BadFiles says that a reported file is missing or damaged, so that its records must be read again.
	BadFiles bool `json:"bad_files,omitempty"`
}

// Resolution is what a commit of a task's reports must hold besides the reports' data files.
type Resolution struct {
	// Files are durable. Their Content is [ContentPositionDeletes], [ContentRemoved], or [ContentData] for rows that
	// were completed from their predecessors or copied from removed files.
	Files  TableFiles `json:"files"`
	Counts KeyCounts  `json:"counts,omitzero"`
}

// KeyCounts says what some records did to a keyed table.
type KeyCounts struct {
	// Inserted and Updated count the winning rows whose key had no row, or had one.
	Inserted int64 `json:"inserted,omitempty"`
	Updated  int64 `json:"updated,omitempty"`
	// Deleted counts the rows that deletes and truncates removed.
	Deleted int64 `json:"deleted,omitempty"`
	// Outdated counts the rows that lost to a row, a delete or a truncate that had been applied before them.
	Outdated int64 `json:"outdated,omitempty"`
	// Moved counts the records that came from another Kafka partition than their key's row.
	Moved int64 `json:"moved,omitempty"`
}

// Add adds other to c.
func (c *KeyCounts) Add(other KeyCounts) {
	c.Inserted += other.Inserted
	c.Updated += other.Updated
	c.Deleted += other.Deleted
	c.Outdated += other.Outdated
	c.Moved += other.Moved
}

// IndexProgress says how many of the rows that a resolver's index lacked it has read so far.
type IndexProgress struct {
	Indexed int64 `json:"indexed"`
	Rows    int64 `json:"rows"`
}

func (*Resolve) eventType() string  { return "resolve" }
func (*Resolved) eventType() string { return "resolved" }
