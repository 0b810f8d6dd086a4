package progress

import (
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"
)

// GroupBranch is a branch that a group has committed to.
type GroupBranch struct {
	Group, Branch string
	// Latest marks the branch of the group's last commit.
	Latest bool
}

// Key names the table property that holds the group's progress on the branch.
func (p GroupBranch) Key() string { return propertyKey(p.Group, p.Branch) }

// GroupBranches lists, sorted, every group and branch that has a property.
func GroupBranches(meta table.Metadata) []GroupBranch {
	var places []GroupBranch
	for _, key := range slices.Sorted(maps.Keys(meta.Properties())) {
		if group, branch, ours := parseKey(key); ours {
			places = append(places, GroupBranch{group, branch, branch == latestBranch(meta, group)})
		}
	}
	return places
}

// CutoffMs returns the highest cut-off that the group has stored on any branch, since all branches share
// the table's files.
func CutoffMs(meta table.Metadata, group string) (cutoffMs int64) {
	for _, place := range GroupBranches(meta) {
		if place.Group != group {
			continue
		}
		if position, err := readProperty(meta, place.Key()); err == nil {
			cutoffMs = max(cutoffMs, position.State.CutoffMs)
		}
	}
	return cutoffMs
}
