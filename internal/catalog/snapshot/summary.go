package snapshot

import (
	"strconv"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
)

// The keys of Iceberg's own summary entries.
const (
	AddedRecords           = "added-records"
	AddedDataFiles         = "added-data-files"
	DeletedRecords         = "deleted-records"
	AddedDeleteFiles       = "added-delete-files"
	RemovedDeleteFiles     = "removed-delete-files"
	AddedPositionDeletes   = "added-position-deletes"
	RemovedPositionDeletes = "removed-position-deletes"
	TotalRecords           = "total-records"
	TotalDataFiles         = "total-data-files"
	TotalBytes             = "total-files-size"
	TotalDeleteFiles       = "total-delete-files"
	TotalPositionDeletes   = "total-position-deletes"
	EngineName             = "engine-name"

	addedBytes             = "added-files-size"
	deletedDataFiles       = "deleted-data-files"
	removedBytes           = "removed-files-size"
	removedEqualityDeletes = "removed-equality-deletes"
)

var totals = []struct{ key, added, removed string }{
	{TotalRecords, AddedRecords, DeletedRecords},
	{TotalDataFiles, AddedDataFiles, deletedDataFiles},
	{TotalBytes, addedBytes, removedBytes},
	{TotalDeleteFiles, AddedDeleteFiles, RemovedDeleteFiles},
	{TotalPositionDeletes, AddedPositionDeletes, RemovedPositionDeletes},
	{"total-equality-deletes", "", removedEqualityDeletes},
}

// counters counts what a snapshot changes, by summary key.
type counters map[string]int64

func (c counters) add(file iceberg.DataFile) {
	c[addedBytes] += sizeOf(file)
	if file.ContentType() == iceberg.EntryContentData {
		c[AddedDataFiles]++
		c[AddedRecords] += file.Count()
	} else {
		c.countDeletes("added-", file)
	}
}

func (c counters) remove(file iceberg.DataFile) {
	c[removedBytes] += sizeOf(file)
	if file.ContentType() == iceberg.EntryContentData {
		c[deletedDataFiles]++
		c[DeletedRecords] += file.Count()
	} else {
		c.countDeletes("removed-", file)
	}
}

// countDeletes counts a delete file under the keys with a prefix.
// As in Java, a deletion vector counts as a delete file, but not as a position delete file.
func (c counters) countDeletes(prefix string, file iceberg.DataFile) {
	files, rows := "position-delete-files", "position-deletes"
	switch {
	case file.ContentType() == iceberg.EntryContentEqDeletes:
		files, rows = "equality-delete-files", "equality-deletes"
	case file.FileFormat() == iceberg.PuffinFile:
		files = "dvs"
	}
	c[prefix+"delete-files"]++
	c[prefix+files]++
	c[prefix+rows] += file.Count()
}

// sizeOf counts only a deletion vector's own part of its Puffin file.
func sizeOf(file iceberg.DataFile) int64 {
	if blob := file.ContentSizeInBytes(); blob != nil {
		return *blob
	}
	return file.FileSizeBytes()
}

func (c counters) summary(parent *table.Snapshot) *table.Summary {
	summary := &table.Summary{Operation: table.OpAppend, Properties: iceberg.Properties{EngineName: "icefence"}}
	if c[deletedDataFiles]+c[AddedDeleteFiles]+c[RemovedDeleteFiles] > 0 {
		summary.Operation = table.OpDelete
		if c[AddedDataFiles] > 0 {
			summary.Operation = table.OpOverwrite
		}
	}
	for key, count := range c {
		summary.Properties[key] = strconv.FormatInt(count, 10)
	}
	for _, total := range totals {
		var before int64
		if parent != nil {
			// Engines answer count(*) from a total, so a total that the parent lacks is left out and never guessed.
			before = -1
			if parent.Summary != nil {
				before = parent.Summary.Properties.GetInt64(total.key, -1)
			}
		}
		if after := before + c[total.added] - c[total.removed]; before >= 0 && after >= 0 {
			summary.Properties[total.key] = strconv.FormatInt(after, 10)
		}
	}
	return summary
}

// Totals counts the live files of a snapshot. Rows includes the rows that delete files hide.
type Totals struct {
	DataFiles, DeleteFiles int
	Rows, Bytes            int64
}

// Measure reads every manifest of a snapshot, which may be nil.
// The manifest list has counts too, but some engines leave them at zero.
func Measure(files iceio.IO, snapshot *table.Snapshot) (totals Totals, _ error) {
	if snapshot == nil {
		return Totals{}, nil
	}
	manifests, err := snapshot.Manifests(files)
	for _, manifest := range manifests {
		entries := iceberg.EntriesWithProjection(files, manifest, true, iceberg.ManifestEntryProjection{})
		for entry, err := range entries {
			if err != nil {
				return Totals{}, err
			}
			if file := entry.DataFile(); file.ContentType() == iceberg.EntryContentData {
				totals.DataFiles++
				totals.Rows, totals.Bytes = totals.Rows+file.Count(), totals.Bytes+file.FileSizeBytes()
			} else {
				totals.DeleteFiles++
			}
		}
	}
	return totals, err
}
