package spec

import (
	"slices"
	"strings"
)

// DeadLetters says what becomes of a record that does not fit its table.
type DeadLetters struct {
	// To is one of the constants below.
	To string
	// Unrouted names the table for the records that have no table of their own.
	Unrouted string
	// UnhealthyAbove is a fraction of recent records, between 0 and 1.
	UnhealthyAbove float64
}

// The values of [DeadLetters.To].
const (
	DeadLettersTable = "table"
	DeadLettersStop  = "stop"
	DeadLettersDrop  = "drop"
)

// Rescues reports whether a value that does not fit a guessed column is kept in its row.
func (p Pipeline) Rescues() bool {
	return p.Columns.Evolve && !p.Columns.NoRescue && p.DeadLetters.To != DeadLettersStop && !p.Archives()
}

// DeadLetterTable names the table that takes the records that do not fit table.
func DeadLetterTable(table string) string { return table + "_dead_letters" }

// IsDeadLetterTable reports whether a name has the form of a dead-letter table's.
func IsDeadLetterTable(table string) bool { return strings.HasSuffix(table, DeadLetterTable("")) }

// MainTable undoes [DeadLetterTable], and leaves any other name alone.
func MainTable(table string) string { return strings.TrimSuffix(table, DeadLetterTable("")) }

// HasDeadLetterTable reports whether the pipeline's tables have, or may once have had, dead-letter tables. A keyed
// template keeps such names only while it writes dead letters, so that it can mirror a source table of any name.
func (p Pipeline) HasDeadLetterTable() bool {
	return !p.Keyed() || !p.IsTemplate() && !p.FromTemplate ||
		p.DeadLetters.To != DeadLettersStop && p.DeadLetters.To != DeadLettersDrop
}

// IsDeadLetterTable is [IsDeadLetterTable], except for a keyed table that only has such a name.
func (d *Deployment) IsDeadLetterTable(table string) bool {
	if !IsDeadLetterTable(table) || d.IsDeletesTable(table) {
		return false
	}
	if main, ok := d.writerOf(MainTable(table)); ok {
		return main.HasDeadLetterTable()
	}
	own, _ := d.writerOf(table)
	return !own.Keyed()
}

// MainTable returns the table whose dead letters or deletes table holds, or else table itself.
func (d *Deployment) MainTable(table string) string {
	if keyed, ok := d.KeyedTableOf(table); ok {
		return keyed
	}
	if d.IsDeadLetterTable(table) {
		return MainTable(table)
	}
	return table
}

// IsUnroutedTable reports whether table takes some pipeline's records that have no table.
func (d *Deployment) IsUnroutedTable(table string) bool {
	return slices.ContainsFunc(d.Pipelines, func(p Pipeline) bool { return p.DeadLetters.Unrouted == table })
}

// HoldsDeadLetters reports whether table is a dead-letter table of either kind.
func (d *Deployment) HoldsDeadLetters(table string) bool {
	return d.IsDeadLetterTable(table) || d.IsUnroutedTable(table)
}

// SurvivesRedaction reports whether a redacted dead letter's value can give the same row as its record. That value is
// JSON text, which has no types, and only a part of a change's envelope. It also lacks the values of a map that include
// reaches through "value".
func (p Pipeline) SurvivesRedaction() bool {
	throughMap := func(path string) bool { return strings.Contains(strings.ToLower(path), ".value.") }
	return (p.Format == FormatJSON || p.Format == "") && p.Schema.File == "" && p.Unwrap == "" && p.Mirror == "" &&
		!slices.ContainsFunc(p.Columns.Include, throughMap)
}

// Redacts reports whether fields are removed from a topic's dead letters for table, or for any table if table is empty.
func (d *Deployment) Redacts(topic, table string) bool {
	return slices.ContainsFunc(d.PipelinesOf(topic), func(p Pipeline) bool {
		settings := p.WithOverrides()
		if table != "" {
			settings = []Pipeline{p.For(table)}
		}
		return (table == "" || p.TemplateFor(topic).Pattern().MatchString(table)) &&
			slices.ContainsFunc(settings, func(p Pipeline) bool { return p.Columns.LeavesOut() && !p.WholeDeadLetters })
	})
}
