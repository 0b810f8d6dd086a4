package progress

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/catalog/branch"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

const propertyPrefix = "icefence.progress."

// propertyKey is unambiguous, since no branch name has a colon.
func propertyKey(group, branch string) string { return propertyPrefix + group + ":" + branch }

func parseKey(key string) (group, branch string, ours bool) {
	rest, ours := strings.CutPrefix(key, propertyPrefix)
	colon := strings.LastIndexByte(rest, ':')
	return rest[:max(colon, 0)], rest[colon+1:], ours && colon >= 0
}

// Writer is a group, and the branch that it writes in each table.
type Writer struct {
	Group string
	// BranchOf returns the branch of a table.
	// If it is nil or returns "", the branch is the one that the group last committed to.
	BranchOf func(table string) string
}

// View returns a table's metadata as the group's branch sees it.
func (w Writer) View(name string, meta table.Metadata) (table.Metadata, error) {
	view, err := branch.View(meta, w.branchOf(name, meta))
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	return view, nil
}

// Widenings returns those of the group's last commit. It returns none for progress that cannot be read, which the
// coordinator reports.
func (w Writer) Widenings(name string, meta table.Metadata) []ledger.Widening {
	position, _ := readProperty(meta, propertyKey(w.Group, w.branchOf(name, meta)))
	return position.State.Widenings
}

func (w Writer) branchOf(name string, meta table.Metadata) string {
	if w.BranchOf != nil && w.BranchOf(name) != "" {
		return w.BranchOf(name)
	}
	return latestBranch(meta, w.Group)
}

func latestBranch(meta table.Metadata, group string) string {
	latest, last := table.MainBranch, Last{}
	for _, key := range slices.Sorted(maps.Keys(meta.Properties())) {
		by, name, ours := parseKey(key)
		var stored storedProperty
		if ours && by == group && json.Unmarshal([]byte(meta.Properties()[key]), &stored) == nil &&
			cmp.Or(cmp.Compare(stored.Last.SequenceNumber, last.SequenceNumber),
				cmp.Compare(stored.Last.TimestampMs, last.TimestampMs)) > 0 {
			latest, last = name, stored.Last
		}
	}
	return latest
}

// Last names a group's last commit to a branch.
type Last struct {
	Number int64 `json:"number"`
	// SnapshotID is a string, since many JSON readers round large numbers.
	SnapshotID int64 `json:"snapshot_id,string"`
	// SequenceNumber is 0 on a table of format version 1.
	SequenceNumber int64 `json:"sequence_number"`
	TimestampMs    int64 `json:"timestamp_ms"`
}

type storedProperty struct {
	Header
	Last  Last            `json:"last_commit"`
	State json.RawMessage `json:"state"`
}

func lastOf(commit Commit, snapshot *table.Snapshot) Last {
	return Last{commit.Number, snapshot.SnapshotID, snapshot.SequenceNumber, snapshot.TimestampMs}
}

// Property returns the table property that must be set along with the commit's snapshot.
func (c Commit) Property(branch string, snapshot *table.Snapshot) map[string]string {
	return map[string]string{propertyKey(c.Group, branch): MustMarshal(storedProperty{
		Header: Header{Version: version, Requires: []string{}},
		Last:   lastOf(c, snapshot),
		State:  json.RawMessage(c.State.Encode()),
	})}
}

// readProperty returns the zero Position if there is no such property.
func readProperty(meta table.Metadata, key string) (Position, error) {
	text, found := meta.Properties()[key]
	if !found {
		return Position{}, nil
	}
	var stored storedProperty
	var state ledger.State
	err := json.Unmarshal([]byte(text), &stored)
	if err = stored.Check(err); err == nil {
		state, err = ledger.Decode(string(stored.State))
	}
	if err == nil && stored.Last.Number < 1 {
		err = fmt.Errorf("%.80q names no commit", text)
	}
	if err != nil {
		return Position{}, fmt.Errorf("%w: table property %s: %w", ledger.ErrUnreadable, key, err)
	}
	return Position{Last: stored.Last, State: state}, nil
}

// groupsWithProperty lists, sorted, every group that has left a property for the branch.
func groupsWithProperty(meta table.Metadata) (groups []string) {
	for key := range meta.Properties() {
		if group, name, ours := parseKey(key); ours && name == branch.Name(meta) {
			groups = append(groups, group)
		}
	}
	slices.Sort(groups)
	return groups
}

// Groups lists, sorted, every group that has left a property or a snapshot on the branch.
func Groups(meta table.Metadata) []string {
	groups := groupsWithProperty(meta)
	for snapshot := range Ancestry(meta, meta.CurrentSnapshot()) {
		if group, ours := GroupOf(snapshot); ours {
			groups = append(groups, group)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}
