package pipeline

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/status"
	"github.com/icefence/icefence/internal/tablefmt"
)

// The most columns whose rescued values are counted apart, and the most widenings, for one table.
const maxRescuedColumns, maxWidenings = 64, 1000

// TableCounts describes the values that one table's columns did not take.
type TableCounts struct {
	Table string
	// Rescued has an entry for each column.
	Rescued []Rescued
	// Records counts the rows that have a rescued value which raised no widening.
	Records int64
	// Widenings has no repeats. One that finds it full is raised again by a later record.
	Widenings []control.TypeChange
}

// Rescued counts the values that were rescued from one column, and says where the first was. It holds no value.
type Rescued struct {
	// Column is the column that refused the values, or the struct that has no field for them. Top-level fields with no
	// column, and the columns past the bound on entries, count under the name of the map of rescued values.
	Column string
	// Type is the column's type, and Fits a type that takes such a value. Both are empty for fields with no column.
	Type, Fits string
	Count      int64
	Partition  int32
	Offset     int64
}

// WideningError says that a record waits until its table has been retyped. It is no [ErrStop].
type WideningError struct {
	Table   string
	Changes []control.TypeChange
	// record names the record's place.
	record string
}

func (e *WideningError) Error() string {
	changes := make([]string, len(e.Changes))
	for i, change := range e.Changes {
		changes[i] = fmt.Sprintf("%.200q to %.200s", change.Column, change.To)
	}
	return fmt.Sprintf("%s waits until table %s has been widened (%s), since dead-letters is stop",
		e.record, e.Table, status.List(changes))
}

// of returns the entry of a table, which lasts until the next call.
func (c *Counts) of(table string) *TableCounts {
	return entryOf(&c.Tables, &c.tableAt, table, TableCounts{Table: table})
}

func (c *TableCounts) add(more TableCounts) {
	c.Records += more.Records
	for _, rescued := range more.Rescued {
		c.addRescued(rescued)
	}
	if slices.Equal(c.Widenings, more.Widenings) {
		return // Most records repeat the ones before them.
	}
	for _, change := range more.Widenings {
		if len(c.Widenings) < maxWidenings && !slices.Contains(c.Widenings, change) {
			c.Widenings = append(c.Widenings, change)
		}
	}
}

func (c *TableCounts) addRescued(more Rescued) {
	switch i := slices.IndexFunc(c.Rescued, func(known Rescued) bool { return known.Column == more.Column }); {
	case i >= 0:
		c.Rescued[i].Count += more.Count
	case len(c.Rescued) < maxRescuedColumns || more.Column == tablefmt.RescuedColumn:
		c.Rescued = append(c.Rescued, more)
	default:
		more.Column, more.Type, more.Fits = tablefmt.RescuedColumn, "", ""
		c.addRescued(more)
	}
}

const (
	// listBytes bounds the rescued columns of a report, and apart from them its widenings. A topic may feed hundreds of
	// tables, and its report must fit a message.
	listBytes = 64 << 10
	// entryBytes is about what an entry of those lists takes beside its names.
	entryBytes = 50
)

// RescuedColumn is the rescued values of one column.
type RescuedColumn struct {
	Table string
	Rescued
	// WidensTo is the type that records have called for, if they have.
	WidensTo string
}

// RescuedColumns lists the columns that values were rescued from, those with the most values first.
func (c Counts) RescuedColumns() (columns []RescuedColumn) {
	for _, table := range c.Tables {
		for _, rescued := range table.Rescued {
			one := RescuedColumn{Table: table.Table, Rescued: rescued}
			for _, change := range table.Widenings {
				if change.Covers(rescued.Column) {
					one.WidensTo = change.To
				}
			}
			columns = append(columns, one)
		}
	}
	slices.SortStableFunc(columns, func(a, b RescuedColumn) int { return cmp.Compare(b.Count, a.Count) })
	return columns
}

// RescuedByTable is [control.Report.Rescued]. Columns for which a report has no room count under `_rescued`.
func (c Counts) RescuedByTable() (values map[string]map[string]int64) {
	room := listBytes
	for _, one := range c.RescuedColumns() {
		room -= len(one.Column) + entryBytes
		if room < 0 {
			one.Column = tablefmt.RescuedColumn
		}
		if values == nil {
			values = map[string]map[string]int64{}
		}
		if values[one.Table] == nil {
			values[one.Table] = map[string]int64{}
		}
		values[one.Table][one.Column] += one.Count
	}
	return values
}

// RescuedRecords is [control.Report.RescuedRecords].
func (c Counts) RescuedRecords() (records int64) {
	for _, table := range c.Tables {
		records += table.Records
	}
	return records
}

// WideningsByTable is [control.Report.Widenings]. One that finds no room is raised again by a later record.
func (c Counts) WideningsByTable() (changes map[string][]control.TypeChange) {
	room := listBytes
	for _, table := range c.Tables {
		if listed := takeRoom(table.Widenings, &room); listed != nil {
			if changes == nil {
				changes = map[string][]control.TypeChange{}
			}
			changes[table.Table] = listed
		}
	}
	return changes
}

// takeRoom returns the changes that a report has room for.
func takeRoom(changes []control.TypeChange, room *int) (listed []control.TypeChange) {
	for _, change := range changes {
		if size := len(change.Column) + len(change.To) + entryBytes; size <= *room {
			listed, *room = append(listed, change), *room-size
		}
	}
	return listed
}
