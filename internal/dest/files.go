package dest

import "github.com/icefence/icefence/control"

// DataFile is a live data file of a snapshot.
type DataFile struct {
	// File has no metrics. Its SchemaID names the schema that gives the partition values their types.
	control.File
	// Sequence is the file's data sequence number.
	Sequence int64
	// Lineage is set in a table of format version 3.
	Lineage *control.Lineage
	// Deletes holds the position delete files, or the one deletion vector, that may apply to the file.
	Deletes []control.File
	// UnreadableDeletes holds the paths of those of Deletes that are ORC or Avro files.
	UnreadableDeletes []string
	// HasEqualityDeletes is set if an equality delete file may apply to it.
	HasEqualityDeletes bool
}
