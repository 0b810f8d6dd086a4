package progress

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/snapshot"
)

// Keyed is what a commit of records, or a compaction, says about the rows of a keyed table.
type Keyed struct {
	control.KeyCounts
	// Outdates counts the parent's delete files that refer to exactly one data file which gets new deletes or leaves.
	Outdates int64 `json:"outdated_delete_files,omitempty"`
	// ForeignDeletes is set if the commit takes in or removes another engine's delete files. Their positions may
	// overlap, so Iceberg's counts do not show how many rows the table has gained or lost.
	ForeignDeletes bool `json:"foreign_deletes,omitempty"`
}

// mayHaveRows goes by the summary alone, so it is true if the snapshot's writer left no total.
func mayHaveRows(s *table.Snapshot) bool {
	return s.Summary == nil || s.Summary.Properties[snapshot.TotalDataFiles] != "0"
}

// KeyProblem says why a table cannot have a key, or returns "".
func KeyProblem(meta table.Metadata, key control.Key) string {
	schema := meta.CurrentSchema()
	identifiers := slices.Sorted(slices.Values(schema.IdentifierFieldIDs))
	switch {
	case meta.Version() < 2:
		return "it has a key, but format version 1 cannot delete rows; set its property format-version to 2"
	case !slices.Equal(identifiers, key.Fields):
		return fmt.Sprintf("its key is (%.200s), but its identifier fields are (%.200s); "+
			"set them to the key's columns, or load a new table",
			strings.Join(ColumnNames(schema, key.Fields), ", "), strings.Join(ColumnNames(schema, identifiers), ", "))
	}
	return ""
}

// ColumnNames returns the paths of the columns with some field ids. A column that was dropped shows as its id.
func ColumnNames(schema *iceberg.Schema, ids []int) (names []string) {
	for _, id := range ids {
		name, found := schema.FindColumnName(id)
		if !found {
			name = fmt.Sprint("field ", id)
		}
		names = append(names, name)
	}
	return names
}
