package spec

import (
	"fmt"
	"regexp"
	"strings"
)

const deletesSuffix = "_deletes"

// Keyed reports whether the pipeline's tables hold one row for each key.
func (p Pipeline) Keyed() bool { return len(p.Key) > 0 || p.Mirror != "" }

// DeletesByTombstone reports whether a tombstone deletes its key's row.
func (p Pipeline) DeletesByTombstone() bool {
	return p.Keyed() && p.Tombstones != TombstonesSkip && p.Tombstones != TombstonesStop
}

// DeletesTemplate returns the name of the pipeline's deletes table, or a template with the placeholders of Table. A
// template can give any name in its namespace, so its deletes tables have a namespace of their own.
func (p Pipeline) DeletesTemplate() string {
	switch {
	case p.DeletesTable != "":
		return p.DeletesTable
	case !p.IsTemplate():
		return p.Table + deletesSuffix
	}
	blank := func(written string) string { return strings.Repeat("_", len(written)) }
	end := max(strings.LastIndex(Placeholder.ReplaceAllStringFunc(p.Table, blank), "."), 0)
	return p.Table[:end] + deletesSuffix + p.Table[end:]
}

// refill takes what name has in the placeholders of one template, and puts it into those of another.
func refill(name, from, to string) (string, bool) {
	texts := Placeholder.Split(from, -1)
	if !strings.HasPrefix(name, texts[0]) {
		return "", false
	}
	for i, text := range texts {
		texts[i] = regexp.QuoteMeta(text)
	}
	values := regexp.MustCompile("^" + strings.Join(texts, "([a-z0-9_]*)") + "$").FindStringSubmatch(name)
	if values == nil {
		return "", false
	}
	return Placeholder.ReplaceAllStringFunc(to, func(string) string {
		values = values[min(1, len(values)-1):]
		return values[0]
	}), true
}

// KeyedTableOf returns the pipeline's keyed table whose deletes table has that name.
func (p Pipeline) KeyedTableOf(deletes string) (string, bool) {
	owner := ""
	for table, own := range p.Overrides {
		if own.Keyed() && p.For(table).DeletesTable == deletes {
			owner = max(owner, table)
		}
	}
	if owner != "" || !p.Keyed() {
		return owner, owner != ""
	}
	table, matches := refill(deletes, p.DeletesTemplate(), p.Table)
	if _, overridden := p.Overrides[table]; !matches || overridden {
		return "", false
	}
	return table, true
}

// KeyedTableOf returns the keyed table whose deletes table has that name.
func (d *Deployment) KeyedTableOf(deletes string) (string, bool) {
	for _, p := range d.Pipelines {
		if table, ok := p.KeyedTableOf(deletes); ok {
			return table, true
		}
	}
	return "", false
}

// IsDeletesTable reports whether table remembers the deletes of a keyed table.
func (d *Deployment) IsDeletesTable(table string) bool {
	_, ok := d.KeyedTableOf(table)
	return ok
}

// KeyedSettings returns a table's settings, if the table is keyed.
func (d *Deployment) KeyedSettings(table string) (Pipeline, bool) {
	p, _ := d.writerOf(table)
	if !p.Keyed() || d.IsDeletesTable(table) || d.HoldsDeadLetters(table) {
		return Pipeline{}, false
	}
	return p.For(table), true
}

// IsKeyed reports whether table holds one row for each key.
func (d *Deployment) IsKeyed(table string) bool {
	_, ok := d.KeyedSettings(table)
	return ok
}

// DeletesTableOf returns the deletes table of a keyed table, or "" for any other table.
func (d *Deployment) DeletesTableOf(table string) string {
	p, _ := d.KeyedSettings(table)
	return p.DeletesTable
}

// SideTables returns the tables that may hold a table's dead letters and deletes.
func (d *Deployment) SideTables(table string) (names []string) {
	if letters := DeadLetterTable(table); d.IsDeadLetterTable(letters) {
		names = append(names, letters)
	}
	if deletes := d.DeletesTableOf(table); deletes != "" {
		names = append(names, deletes)
	}
	return names
}

// keyedClash explains why a topic's rows cannot go to their table, if a keyed table needs that name for its deletes or
// its dead letters.
func (d *Deployment) keyedClash(topic string) string {
	for _, p := range d.PipelinesOf(topic) {
		if p.IsTemplate() || p.Archives() {
			continue
		}
		if owner, taken := d.KeyedTableOf(p.Table); taken {
			return fmt.Sprintf("topic %s would go to table %s, whose name is kept for the deletes of %s; "+
				"set deletes-table to a name in another namespace", topic, p.Table, owner)
		}
		if p.Keyed() && d.IsDeadLetterTable(p.Table) {
			return fmt.Sprintf("topic %s would go to table %s, whose name is kept for the dead letters of %s; "+
				"set dead-letters to stop, or give the topic a pipeline of its own", topic, p.Table, MainTable(p.Table))
		}
	}
	return ""
}
