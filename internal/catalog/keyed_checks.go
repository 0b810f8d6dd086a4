package catalog

import (
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/catalog/snapshot"
)

// checkKey requires that only an empty table gains, changes or loses its key.
func (c *chain) checkKey(entry *table.Snapshot, key *control.Key) {
	meta, before := c.meta, c.before
	count := func(name string) int64 { return entry.Summary.Properties.GetInt64(name, 0) }
	rowsBefore := count(snapshot.TotalRecords) - count(snapshot.AddedRecords) + count(snapshot.DeletedRecords)
	if before != nil && !before.State.Key.Equal(key) && rowsBefore > 0 {
		c.report(KeyChanged, "the key changed from %s to %s while the table had rows",
			describeKey(meta.CurrentSchema(), before.State.Key), describeKey(meta.CurrentSchema(), key))
	}
}

// checkDeletes compares what a keyed table's commit says that it did with Iceberg's counts of what it did. A new delete
// file must take the place of its data file's earlier one, and must hold all of that one's positions.
func (c *chain) checkDeletes(entry *table.Snapshot, commit progress.Commit) {
	count := func(name string) int64 { return entry.Summary.Properties.GetInt64(name, 0) }
	var said progress.Keyed
	if commit.Keyed != nil {
		said = *commit.Keyed
	}
	if removed := count(snapshot.RemovedDeleteFiles); removed < said.Outdates {
		c.report(WrongDeletes, "it made %d delete files outdated, but removed only %d", said.Outdates, removed)
		return
	}
	gained := count(snapshot.AddedRecords) - count(snapshot.DeletedRecords) -
		count(snapshot.AddedPositionDeletes) + count(snapshot.RemovedPositionDeletes)
	// Records may take more rows than they count, since they remove all rows of a key that another engine has repeated.
	want := said.Inserted - said.Deleted
	if !said.ForeignDeletes && (gained > want || gained < want && len(commit.Ranges) == 0 && !commit.Redrive) {
		c.report(WrongDeletes, "it inserted %d rows and deleted %d, but its files change the table's rows by %+d",
			said.Inserted, said.Deleted, gained)
	}
}

// describeKey returns nil for a table with no key.
func describeKey(schema *iceberg.Schema, key *control.Key) *Key {
	if key == nil {
		return nil
	}
	return &Key{Columns: progress.ColumnNames(schema, key.Fields), Order: key.Order, DeletesTable: key.Deletes}
}

// Key says how a keyed table tells its rows apart.
type Key struct {
	Columns []string `json:"columns"`
	// Order is the column whose higher value wins, if there is one.
	Order string `json:"order,omitempty"`
	// DeletesTable names the table that remembers deletes and truncates.
	DeletesTable string `json:"deletes_table"`
}

// String returns "none" for a nil key.
func (k *Key) String() string {
	if k == nil {
		return "none"
	}
	text := fmt.Sprintf("(%.200s)", strings.Join(k.Columns, ", "))
	if k.Order != "" {
		text += fmt.Sprintf(" ordered by %.100s", k.Order)
	}
	return fmt.Sprintf("%s with deletes in %.200s", text, k.DeletesTable)
}
