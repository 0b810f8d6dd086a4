package catalog

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/backend"
	"github.com/icefence/icefence/internal/catalog/branch"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// ErrNoTable is wrapped by the error of an audit of a table that does not exist.
var ErrNoTable = ledger.ErrNoTable

// AuditOptions narrows an audit. The zero value checks everything.
type AuditOptions struct {
	// Group limits the checks to one group's commits. The snapshots of others are still listed.
	Group string
	// Branch defaults to the one that Group last committed to, or else to main.
	Branch string
	// LastCommit is a commit of Group that is known to have landed, as from [control.KnownTable]. With it, the audit
	// also notices a rollback of the whole metadata, such as a catalog's restored backup.
	LastCommit control.TableCommit
	// Limit lists only that many of the newest snapshots, unless it is 0. The others are still checked.
	Limit int
}

// Audit is the history of one branch of a table, and what is wrong with it.
type Audit struct {
	Table string `json:"table"`
	UUID  string `json:"uuid"`
	// Branch is empty for main.
	Branch string `json:"branch,omitempty"`
	// Groups names the groups that were checked: all that have committed to the table or, with [AuditOptions.Group],
	// that group alone if it has committed.
	Groups []string `json:"groups"`
	// Key is set for a keyed table.
	Key *Key `json:"key,omitempty"`
	// Expired is set when the history is known to have begun before the first of Snapshots.
	Expired bool `json:"expired"`
	// Snapshots holds the current snapshot and the ancestors that are kept, oldest first.
	Snapshots  []Snapshot  `json:"snapshots"`
	Violations []Violation `json:"violations"`
	// Omitted counts the oldest snapshots, which [AuditOptions.Limit] leaves out.
	Omitted int `json:"omitted_snapshots"`
}

// Snapshot is one entry of a table's history.
type Snapshot struct {
	ID        int64     `json:"id,string"`
	Time      time.Time `json:"time"`
	Operation string    `json:"operation"`
	// Rows and Files count what the snapshot added, and RemovedRows the rows of the files that it removed.
	Rows        int64 `json:"rows"`
	Files       int64 `json:"files"`
	RemovedRows int64 `json:"removed_rows"`
	// Foreign marks another engine's snapshot. Engine is its name, if it left one.
	Foreign bool   `json:"foreign"`
	Engine  string `json:"engine,omitempty"`
	// Commit is nil if the snapshot is foreign, or if its summary cannot be read.
	Commit *Commit `json:"commit,omitempty"`
}

// Commit is what icefence recorded in one of its snapshots.
type Commit struct {
	Group       string `json:"group"`
	Epoch       int64  `json:"epoch"`
	Coordinator string `json:"coordinator"`
	Round       string `json:"round"`
	// Ranges may leave gaps between commits, where the table received no record.
	Ranges []Range `json:"ranges"`
	// ValidThrough is zero until every partition has been heard from.
	ValidThrough time.Time      `json:"valid_through,omitzero"`
	Moves        []control.Move `json:"moves,omitempty"`
	// Upkeep is set in a commit that changed no row: "compaction" merged files, and "tidy" only expired snapshots or
	// moved the cut-off for orphans. "retype-begin", "retype-rewrite" and "retype-finish" are the steps of a retype,
	// and "job" only stored the state of a retype or a redrive. Later releases may add values.
	Upkeep string `json:"upkeep,omitempty"`
	// Keyed says what the records of Ranges did to a keyed table.
	Keyed *control.KeyCounts `json:"keyed,omitempty"`
	// Redrive is set in a commit that added rows which were dead letters, or that removed those dead letters. The rows'
	// offsets may lie below Ranges.
	Redrive bool `json:"redrive,omitempty"`
}

// Range is the offsets [From, To) of one partition. A topic's generation rises with each move by an operator.
type Range struct {
	Topic      string `json:"topic"`
	Generation int64  `json:"generation"`
	Partition  int32  `json:"partition"`
	From       int64  `json:"from"`
	To         int64  `json:"to"`
}

// Violation is one break in a group's chain of commits.
type Violation struct {
	Kind  ViolationKind `json:"kind"`
	Group string        `json:"group"`
	// SnapshotID is 0 if no single snapshot is at fault.
	SnapshotID int64  `json:"snapshot_id,string,omitempty"`
	Message    string `json:"message"`
}

// ViolationKind names a check. Later releases may add kinds.
type ViolationKind string

const (
	// Overlap is a range that starts below what the table had already taken in that generation, or a range that two
	// groups took.
	Overlap ViolationKind = "overlap"
	// LedgerWentBack is a ledger that fell within a generation, or a generation that fell.
	LedgerWentBack ViolationKind = "ledger_went_back"
	// EpochFell is a commit whose coordinator has a lower epoch than the previous commit's.
	EpochFell ViolationKind = "epoch_fell"
	// RolledBack is a table that has lost commits, and that no operator has repaired.
	RolledBack ViolationKind = "rolled_back"
	// Gap is a range of offsets that a table lacks, because its group's settings sent their topic elsewhere for a time.
	Gap ViolationKind = "gap"
	// KeyChanged is a key that was gained, changed or lost while the table had rows, or that is no longer the table's
	// identifier fields.
	KeyChanged ViolationKind = "key_changed"
	// WrongDeletes is a commit to a keyed table whose delete files do not fit what it did: one lacks positions, or does
	// not take the place of its data file's earlier one.
	WrongDeletes ViolationKind = "wrong_deletes"
	// Unreadable is stored progress that is damaged or needs a newer release, and so cannot be checked.
	Unreadable ViolationKind = "unreadable"
)

// Audit lists and checks the history of the table called "namespace.name".
// It reads the table's metadata, and the manifest list of each snapshot whose offsets are there.
// A violation is part of the result, not an error.
func (c *Catalog) Audit(ctx context.Context, name string, options AuditOptions) (*Audit, error) {
	for attempt := 1; ; attempt++ {
		loaded, err := c.backend.Load(ctx, name)
		if err != nil {
			return nil, err
		}
		audit, err := auditOf(ctx, loaded, options)
		if err != nil || attempt == auditAttempts || !c.expiredSince(ctx, audit) {
			return audit, err
		}
	}
}

const auditAttempts = 3

// expiredSince reports whether a snapshot that an audit could not read has expired, and so may have lost its manifest
// list only during the audit.
func (c *Catalog) expiredSince(ctx context.Context, audit *Audit) bool {
	unreadable := func(v Violation) bool { return v.Kind == Unreadable && v.SnapshotID != 0 }
	first := slices.IndexFunc(audit.Violations, unreadable)
	if first < 0 {
		return false
	}
	current, err := c.backend.Load(ctx, audit.Table)
	return err == nil && current.Metadata.SnapshotByID(audit.Violations[first].SnapshotID) == nil
}

// Groups lists the groups that have committed to a branch of a table, and reads no manifest list.
func (c *Catalog) Groups(ctx context.Context, name, branch string) ([]string, error) {
	loaded, err := c.backend.Load(ctx, name)
	if err != nil {
		return nil, err
	}
	meta, err := AuditOptions{Branch: branch}.view(loaded)
	if err != nil {
		return nil, err
	}
	return progress.Groups(meta), nil
}

func (o AuditOptions) view(loaded backend.Table) (table.Metadata, error) {
	writer := progress.Writer{Group: o.Group, BranchOf: func(string) string { return o.Branch }}
	return writer.View(loaded.Name, loaded.Metadata)
}

func auditOf(ctx context.Context, loaded backend.Table, options AuditOptions) (*Audit, error) {
	name := loaded.Name
	meta, err := options.view(loaded)
	if err != nil {
		return nil, err
	}
	history := slices.Collect(progress.Ancestry(meta, meta.CurrentSnapshot()))
	slices.Reverse(history)
	audit := &Audit{
		Table: name, UUID: meta.TableUUID().String(),
		Groups: []string{}, Snapshots: []Snapshot{}, Violations: []Violation{},
		Expired: len(history) > 0 && (history[0].ParentSnapshotID != nil || history[0].SequenceNumber > 1),
	}
	if name := branch.Name(meta); name != table.MainBranch {
		audit.Branch = name
	}
	if position, err := progress.FindBrief(meta, options.Group); err == nil {
		head := position.Head(meta)
		audit.Key = describeKey(meta.CurrentSchema(), head.Key())
	}
	groups := progress.Groups(meta)
	if options.LastCommit.UUID == audit.UUID && !slices.Contains(groups, options.Group) {
		groups = append(groups, options.Group)
	}
	var chains []*chain
	for _, group := range groups {
		if options.Group == "" || options.Group == group {
			audit.Groups = append(audit.Groups, group)
			chains = append(chains, &chain{meta: meta, group: group, taken: map[source]int64{}})
		}
	}
	files, loads := loaded.Stores.IO(ctx), extents{index: map[extent]*extent{}}
	for entry, err := range readHistory(files, history) {
		if err != nil {
			return nil, fmt.Errorf("table %s: %w", name, err)
		}
		if options.Limit > 0 && len(history)-audit.Omitted > options.Limit {
			audit.Omitted++
		} else {
			audit.Snapshots = append(audit.Snapshots, describeSnapshot(entry))
		}
		for _, c := range chains {
			c.follow(entry)
		}
		if entry.commit != nil && len(groups) > 1 {
			loads.add(*entry.commit)
		}
	}
	for _, c := range chains {
		if err := c.checkHead(files, name, options.LastCommit); err != nil {
			return nil, fmt.Errorf("table %s: %w", name, err)
		}
		audit.Violations = append(audit.Violations, c.violations...)
	}
	audit.Violations = append(audit.Violations, loads.check(options.Group)...)
	return audit, nil
}

// TableNames lists every table of the catalog, sorted.
func (c *Catalog) TableNames(ctx context.Context) ([]string, error) { return c.backend.List(ctx, "") }

func describeSnapshot(entry historyEntry) Snapshot {
	_, ours := progress.GroupOf(entry.Snapshot)
	described := Snapshot{ID: entry.SnapshotID, Time: time.UnixMilli(entry.TimestampMs).UTC(), Foreign: !ours}
	if entry.Summary != nil {
		summary := entry.Summary.Properties
		described.Operation = string(entry.Summary.Operation)
		described.Engine = summary[snapshot.EngineName]
		described.Rows = summary.GetInt64(snapshot.AddedRecords, 0)
		described.Files = summary.GetInt64(snapshot.AddedDataFiles, 0)
		described.RemovedRows = summary.GetInt64(snapshot.DeletedRecords, 0)
	}
	commit := entry.commit
	if commit == nil {
		return described
	}
	described.Commit = &Commit{
		Group: commit.Group, Epoch: commit.State.Epoch, Coordinator: commit.Coordinator, Round: commit.Round,
		Ranges: []Range{}, Moves: commit.Moves, Upkeep: commit.Upkeep, Redrive: commit.Redrive,
	}
	for _, taken := range commit.Ranges {
		described.Commit.Ranges = append(described.Commit.Ranges, Range(taken))
	}
	if commit.Keyed != nil && commit.Upkeep == "" {
		described.Commit.Keyed = &commit.Keyed.KeyCounts
	}
	if ms := commit.State.ValidThroughMs; ms != 0 {
		described.Commit.ValidThrough = time.UnixMilli(ms).UTC()
	}
	return described
}
