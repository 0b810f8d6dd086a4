package status

import (
	"cmp"
	"fmt"
	"slices"
)

// Column is a column of a table. Top-level fields that have no column are counted under the name `_rescued`.
type Column struct {
	Table string `json:"table"`
	Name  string `json:"column"`
}

func (c Column) String() string {
	if c.Table == Other {
		return "other columns"
	}
	return fmt.Sprintf("column %q in %s", c.Name, c.Table)
}

// RescuedValues counts the values that did not fit one column.
type RescuedValues struct {
	Column
	// Recent covers the same time as [Topic.RecentRecords].
	Recent int64 `json:"recent"`
	Total  int64 `json:"total"`
}

// Rescue adds to the count of a column, and returns the key that took it. Anyone may have chosen the names.
func (c *Counts) Rescue(table, column string, values int64) Column {
	slot := Column{Table: Sentence("%.255s", table), Name: Sentence("%.255s", column)}
	if _, known := c.RescuedByColumn[slot]; !known && len(c.RescuedByColumn) >= MaxNames {
		slot = Column{Table: Other, Name: Other}
	}
	c.RescuedByColumn[slot] += values
	return slot
}

// RescuedValues lists the counted columns: those with the most recent values first, and then those with the most.
func (c *Counts) RescuedValues(recent map[Column]int64) (all []RescuedValues) {
	for column, total := range c.RescuedByColumn {
		all = append(all, RescuedValues{Column: column, Recent: recent[column], Total: total})
	}
	slices.SortFunc(all, func(a, b RescuedValues) int {
		return cmp.Or(cmp.Compare(b.Recent, a.Recent), cmp.Compare(b.Total, a.Total), cmp.Compare(a.Table, b.Table),
			cmp.Compare(a.Name, b.Name))
	})
	return all
}
