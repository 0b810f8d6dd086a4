package route

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/spec"
)

// tablesPerSpare is how many tables must exist, and how many more the limit must allow, for each spare table.
const tablesPerSpare = 64

// knownTables is what a dynamic rule knows of its tables. A table counts as soon as it or its dead-letter table exists.
type knownTables struct {
	// counted holds the names that count against limits.tables, and existing holds the names that exist in the catalog.
	counted, existing map[string]bool
	// creatable is the missing table that the latest listing allows, and spare is how many others it allows. Near the
	// limit each new table takes a listing of its own, so that workers do not exceed it together. Far from the limit
	// that would make the work grow with the square of the tables.
	creatable string
	spare     int
	// refused is the missing table that the latest listing does not allow.
	refused string
	// closed is set while no table may be created, so that a flood of new names costs no catalog calls.
	closed bool
}

// Listing asks which tables exist, because a record names a table that the router has not seen.
type Listing struct { //nolint:errname // It is a question, which travels as an error.
	// Prefix starts the name of every table that matters.
	Prefix string
	// Wanted is the table that the record names.
	Wanted string
	router *Router
	rule   *Rule
}

func (c *Listing) Error() string { return "the tables that start with " + c.Prefix + " must be listed" }

// Answer takes the catalog's tables with the prefix. The list may hold other tables too.
func (c *Listing) Answer(tables []string) {
	rule := c.rule
	found := knownTables{counted: map[string]bool{}, existing: map[string]bool{}}
	pattern := rule.Settings.TablePattern()
	for _, name := range tables {
		own := name
		if rule.Settings.HasDeadLetterTable() {
			own = spec.MainTable(name)
		}
		_, holdsDeletes := rule.Settings.KeyedTableOf(name)
		if pattern.MatchString(own) && name != rule.Settings.DeadLetters.Unrouted && !holdsDeletes {
			found.counted[own], found.existing[name] = true, true
		}
	}
	for _, target := range c.router.targets {
		if name := target.Settings.Table; target.Rule == rule {
			found.counted[name] = true
		}
	}
	settings := rule.Settings.For(c.Wanted)
	if settings.Create && (found.counted[c.Wanted] || len(found.counted) < settings.Limits.Tables) {
		found.creatable = c.Wanted
		found.spare = min(len(found.counted), rule.Settings.Limits.Tables-len(found.counted)) / tablesPerSpare
	} else {
		found.closed = !rule.Settings.Create || len(found.counted) >= settings.Limits.Tables
		found.refused = c.Wanted
	}
	rule.known = found
}

// Forget makes the router list the tables again before it refuses one: someone may have created that table, or dropped
// another.
func (r *Router) Forget() {
	for _, rule := range r.rules {
		rule.known = knownTables{}
	}
}

// choose finds the table that the record names.
func (r *Router) choose(rule *Rule, record Record) (*Target, *column.RecordError, error) {
	name, recordErr := rule.fill(record)
	if recordErr != nil {
		return nil, recordErr, nil
	}
	if target := r.byName[name]; target != nil {
		return target, nil, nil
	}
	for _, other := range r.rules {
		if _, taken := other.Settings.KeyedTableOf(name); taken {
			return nil, column.RecordErrorf(NoTable, "the record names table %s, which is kept for a keyed table's "+
				"deletes; set deletes-table to a name in another namespace", name), nil
		}
	}
	if spec.IsDeadLetterTable(name) && rule.Settings.HasDeadLetterTable() || r.takesDeadLetters(name) {
		return nil, column.RecordErrorf(NoTable, "the record names table %s, and such names are kept for dead letters",
			name), nil
	}
	// A table has one set of settings, whichever rule sends a record there first.
	canName := func(other *Rule) bool { return other.dynamic() && other.pattern.MatchString(name) }
	owner := r.rules[slices.IndexFunc(r.rules, canName)]
	c, settings := &owner.known, owner.Settings.For(name)
	_, overridden := owner.Settings.Overrides[name]
	switch {
	case c.existing[name], c.creatable == name:
		return r.addTarget(owner, name), nil, nil
	case c.spare > 0 && settings.Create && !overridden:
		c.spare--
		return r.addTarget(owner, name), nil, nil
	case c.refused != name && (!c.closed || overridden && settings.Create || c.counted[name] && settings.Create):
		return nil, nil, &Listing{Prefix: owner.Settings.TablePrefix(), router: r, rule: owner, Wanted: name}
	case !settings.Create:
		return nil, column.RecordErrorf(NoTable, "the record names table %s, which does not exist, and create is false",
			name), nil
	}
	return nil, column.RecordErrorf(TooManyTables,
		"the record names table %s, but %s has reached limits.tables (%d); raise that, or create the table",
		name, column.Public(owner.Settings.Table), settings.Limits.Tables), nil
}

func (r *Rule) fill(record Record) (string, *column.RecordError) {
	r.see(record)
	r.placeholders = r.placeholders[:0]
	for _, field := range r.template.Fields {
		text, fault := nameText(r.lookUp(field))
		if fault != "" {
			if record.Tombstone && field.Root == expr.Value {
				fault = "is missing from a tombstone"
			}
			return "", column.RecordErrorf(NoTable, "table %s needs %s, which %s",
				column.Public(r.Settings.Table), column.Public(field), column.Public(fault))
		}
		r.placeholders = append(r.placeholders, text)
	}
	name, err := r.template.Fill(r.placeholders...)
	if err != nil {
		return "", column.RecordErrorf(NoTable, "table %s: %v", column.Public(r.Settings.Table), err)
	}
	return name, nil
}

func (r *Rule) lookUp(field expr.Field) any {
	found := r.seen.Value
	switch field.Root {
	case expr.Headers:
		if text, ok := r.seen.Headers[field.Path[0]]; ok {
			return text
		}
		return nil
	case expr.Key:
		found = r.seen.Key
	}
	for _, name := range field.Path {
		object, _ := found.(map[string]any)
		found = object[name]
	}
	return found
}

// nameText converts a value to part of a table's name, or says why the value is unsuitable.
func nameText(value any) (text, fault string) {
	switch value := value.(type) {
	case nil:
		return "", "is missing or null"
	case string:
		if value == "" {
			return "", "is empty"
		}
		return value, ""
	case bool:
		return strconv.FormatBool(value), ""
	case int64, uint64:
		return fmt.Sprint(value), ""
	}
	return "", "is not text, a whole number or a boolean"
}
