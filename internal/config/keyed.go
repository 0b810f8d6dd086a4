package config

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/suggest"
	"github.com/icefence/icefence/internal/tablefmt"
)

var (
	keyColumns = kind[[]string]{shape: ShapeList, placeholder: "COLUMN,...", parse: func(v value) ([]string, error) {
		if len(splitList(v.text)) == 0 {
			return nil, errEmpty
		}
		return fieldPaths.parse(v)
	}}

	nullOrStop = scalar("stop|null", func(text string) (bool, error) {
		choice, err := oneOf("stop", "null").parse(value{text: text})
		return choice == "null", err
	}).offering("stop", "null")

	// keyedOnly lists the settings that mean nothing without a key.
	keyedOnly = []string{"order", "deletes-table", "debezium.unavailable"}
)

// completeKeyed gives a keyed table its own defaults. Any other pipeline ignores the keyed settings that it inherits.
func completeKeyed(p *draft) {
	if p.Archives() {
		p.Key, p.Mirror = nil, ""
	}
	if !p.Keyed() {
		p.Order, p.DeletesTable, p.NullUnavailable = "", "", false
		return
	}
	if !p.layers.has("dead-letters.to") {
		p.DeadLetters.To = spec.DeadLettersStop // A dead letter would leave its key's old row in the table.
	}
	if !p.layers.has("tombstones") {
		p.Tombstones = spec.TombstonesDelete
	}
	if p.Mirror != "" && !p.layers.has("key-format") && p.Schema.File == "" {
		p.KeyFormat = p.Format
	}
}

// checkKeyed validates the keyed settings of a pipeline or, if overridden is set, of one of its tables.
func (l *loader) checkKeyed(p *draft, overridden bool) {
	switch {
	case p.Archives():
		for _, name := range slices.Concat([]string{"key", "mirror"}, keyedOnly) {
			if p.setsItself(name) {
				l.rejectIn(p, name, "it is for a table, and an archive keeps every record; leave it out")
			}
		}
	case p.Keyed():
		l.checkKeyedRecords(p)
		l.checkKeyedColumns(p)
		l.checkKeyedTables(p, overridden)
		return
	case p.layers.has("key") || p.layers.has("mirror"): // The value was refused.
		return
	}
	for _, name := range keyedOnly {
		cleared := func(key string) bool { at := p.layers.depthOf(key); return 0 <= at && at < p.layers.depthOf(name) }
		if p.layers.has(name) && !p.Archives() && !cleared("key") && !cleared("mirror") && l.needs(NeedPipelines) {
			l.rejectIn(p, name, "it is for a keyed table; give --key COLUMN or --mirror debezium too, or leave it out")
		}
	}
	if p.Tombstones == spec.TombstonesDelete {
		l.rejectIn(p, "tombstones", "delete is for a keyed table; give --key COLUMN too, or choose skip, keep or stop")
	}
}

func (l *loader) checkKeyedRecords(p *draft) {
	if p.Unwrap != "" {
		l.rejectIn(p, "unwrap", "it makes a change log, which has no key; "+
			"for one row for each key, leave it out and set mirror to debezium")
	}
	if p.Tombstones == spec.TombstonesKeep {
		l.rejectIn(p, "tombstones", "a keyed table has no rows for tombstones; choose delete, skip or stop")
	}
	if p.Mirror == "" && p.NullUnavailable {
		l.rejectIn(p, "debezium.unavailable", "it is for a mirror; give --mirror debezium too, or leave it out")
	}
	switch {
	case p.Mirror == "":
	case p.Format == spec.FormatRaw:
		l.rejectIn(p, "mirror", "format raw has no fields to read a change from; set format, such as json")
	case len(p.Key) == 0 && p.KeyFormat == spec.FormatRaw && p.Schema.File != "":
		l.rejectIn(p, "mirror", "it takes the key's columns from each record's key, and schema.file describes only "+
			"the value; set key-format, or name the columns in key")
	case len(p.Key) == 0 && p.KeyFormat == spec.FormatRaw:
		l.rejectIn(p, "mirror", "it takes the key's columns from each record's key, and a raw key has none; "+
			"set the pipeline's key-format, such as %s, or name the columns in key", p.Format)
	}
}

func (l *loader) checkKeyedColumns(p *draft) {
	for i, path := range p.Key {
		switch {
		case slices.ContainsFunc(p.Key[:i], func(other string) bool { return strings.EqualFold(other, path) }):
			l.rejectIn(p, "key", "%s is listed twice", suggest.Quote(path))
		case spec.AllWithin([]string{path}, []string{tablefmt.OriginColumn}):
			l.rejectIn(p, "key", "%s says where a record came from, which a later record cannot repeat; "+
				"name a column of the records", suggest.Quote(path))
		case strings.EqualFold(path, p.Order):
			l.rejectIn(p, "order", "%s is part of the key, so all records of a key have the same value in it; "+
				"name a column such as a version or a time", suggest.Quote(path))
		}
		l.checkKept(p, "key", path)
	}
	if p.Order != "" && !spec.AllWithin([]string{p.Order}, []string{tablefmt.OriginColumn, tablefmt.ChangeColumn}) {
		l.checkKept(p, "order", p.Order)
	}
	if p.Mirror != "" {
		l.checkChangeColumn(p)
	}
	for _, path := range p.Columns.Exclude {
		if spec.AllWithin([]string{path}, []string{tablefmt.OriginColumn}) {
			l.rejectIn(p, "columns.exclude", "a keyed table needs %s to tell which record is the latest; "+
				"take it out of the list, and give a field of that name another in columns.rename",
				tablefmt.OriginColumn)
		}
	}
}

// checkChangeColumn refuses the settings that would alter what a mirror stores of each change.
func (l *loader) checkChangeColumn(p *draft) {
	for name, paths := range map[string]iter.Seq[string]{
		"columns.rename": maps.Keys(p.Columns.Rename), "columns.copy": maps.Values(p.Columns.Copy),
	} {
		for _, path := range slices.Sorted(paths) {
			if spec.AllWithin([]string{path}, []string{tablefmt.ChangeColumn}) {
				l.rejectIn(p, name, "a mirror reads %s back to order and complete rows, so %s cannot be changed",
					tablefmt.ChangeColumn, suggest.Quote(path))
			}
		}
	}
}

// checkKept refuses the settings under columns that would keep a column from getting its values.
func (l *loader) checkKept(p *draft, setting, path string) {
	columns := p.Columns
	within := func(outer ...string) bool { return spec.AllWithin([]string{path}, outer) }
	if within(slices.Collect(maps.Values(columns.Copy))...) {
		return
	}
	field, renamedAway := path, ""
	for _, from := range slices.Sorted(maps.Keys(columns.Rename)) {
		to := columns.Rename[from]
		if !strings.Contains(to, ".") {
			to = from[:strings.LastIndex(from, ".")+1] + to
		}
		if within(to) {
			field = from + path[min(len(to), len(path)):]
		} else if within(from) {
			renamedAway = to
		}
	}
	switch fields := []string{field}; {
	case field == path && renamedAway != "":
		l.rejectIn(p, setting, "columns.rename turns %s into %s; give the name that the table's column has",
			suggest.Quote(path), suggest.Quote(renamedAway))
	case spec.AllWithin(fields, columns.Exclude):
		l.rejectIn(p, "columns.exclude", "it leaves out %s, which %s needs; take it out of the list",
			suggest.Quote(field), setting)
	case columns.Picks() && !spec.AllWithin(fields, columns.Include):
		l.rejectIn(p, "columns.include", "it leaves out %s, which %s needs; add it to the list",
			suggest.Quote(field), setting)
	}
}

func (l *loader) checkKeyedTables(p *draft, overridden bool) {
	if p.Properties["format-version"] == "1" {
		l.rejectIn(p, "properties", "format-version 1 cannot delete rows, which a keyed table must; choose 2 or 3")
	}
	for _, field := range p.TemplateFor("").Fields {
		if field.Root != expr.Key {
			l.rejectIn(p, "table", "a keyed table cannot be named by {%s}, since a delete or a changed row could name "+
				"another table than the one that has the key's row; use {topic}, a regex group or the key", field)
		}
	}
	if p.DeletesTable == "" || p.Table == "" || l.isSelector("table") {
		return
	}
	wanted, found := spec.Placeholder.FindAllString(p.Table, -1), spec.Placeholder.FindAllString(p.DeletesTable, -1)
	switch {
	case p.DeletesTable == p.Table:
		l.rejectIn(p, "deletes-table", "%s is the keyed table itself; choose another name", suggest.Quote(p.Table))
	case !slices.Equal(wanted, found) && (len(found) > 0 || !overridden || !p.layers[:1].has("deletes-table")):
		example := spec.Pipeline{Table: p.Table}.DeletesTemplate()
		l.rejectIn(p, "deletes-table", "each keyed table has a deletes table of its own, so this needs the "+
			"placeholders of table in the same order, as in %s", example)
	}
	if err := p.Vendor.CheckName(spec.Placeholder.ReplaceAllString(p.DeletesTable, "x")); err != nil {
		l.rejectIn(p, "deletes-table", "%v", err)
	}
}

// checkDeletesTables refuses a deletes table whose name another table has. writers holds the tables by name.
func (l *loader) checkDeletesTables(all []draft, writers map[string]draft) {
	owners := map[string]string{}
	for _, p := range all {
		if !p.Keyed() || p.Table == "" {
			continue
		}
		deletes := p.DeletesTemplate()
		if other, ok := writers[deletes]; ok && deletes != p.Table {
			l.rejectIn(other, "table", "%s is the deletes table of %s; choose another name, or set deletes-table",
				suggest.Quote(deletes), p.Table)
		}
		if owner, ok := owners[deletes]; ok && owner != p.Table {
			l.rejectIn(p, "deletes-table", "%s and %s would share %s; give each its own", owner, p.Table, deletes)
		}
		if p.DeletesTable != "" && (spec.IsDeadLetterTable(deletes) || l.cfg.IsUnroutedTable(deletes)) {
			l.rejectIn(p, "deletes-table", "%s is a name for dead letters; choose another", suggest.Quote(deletes))
		}
		owners[deletes] = p.Table
	}
}
