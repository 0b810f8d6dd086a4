package upkeep

import (
	"cmp"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/record/spec"
)

const (
	// The default budget has room for upkeep.snapshot-count of icefence's largest snapshots, so that it shortens only a
	// history of larger ones.
	leastDefaultBytes = 8 << 20
	bytesPerSnapshot  = 5 << 10

	// snapshotOverhead is a snapshot's JSON without its summary and manifest list, plus its entry in the snapshot log.
	snapshotOverhead = 290
)

// budgetOf returns the size that a table's metadata should stay under. limit is the catalog's own, or 0.
func budgetOf(settings spec.Upkeep, limit int64) int64 {
	byDefault := max(leastDefaultBytes, int64(settings.SnapshotCount)*bytesPerSnapshot)
	if limit > 0 {
		// The rest is for other engines' commits, and for new columns.
		byDefault = min(byDefault, limit/4*3)
	}
	return cmp.Or(settings.MetadataBytes, byDefault)
}

// fitting returns how many snapshots of a branch's history, from its head on, fit a budget. size is that of the whole
// metadata. The history may always take half of the budget, since expiry does not shrink schemas and properties.
func fitting(line []*table.Snapshot, size, budget int64) int64 {
	rest := size
	for _, snapshot := range line {
		rest -= sizeOf(snapshot)
	}
	// Snapshots expire in batches, and the history grows by one batch in between.
	room := max(budget-max(rest, 0), budget/2) / batchDivisor * (batchDivisor - 2)
	for i, snapshot := range line {
		room -= sizeOf(snapshot)
		if room < 0 {
			return int64(i)
		}
	}
	return int64(len(line))
}

// sizeOf is about the number of bytes that a snapshot takes in the metadata's JSON.
func sizeOf(snapshot *table.Snapshot) int64 {
	size := snapshotOverhead + len(snapshot.ManifestList)
	if snapshot.Summary != nil {
		for key, value := range snapshot.Summary.Properties {
			size += len(`"":"",`) + len(key) + len(value) + strings.Count(value, `"`)
		}
	}
	return int64(size)
}
