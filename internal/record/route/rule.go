package route

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/spec"
)

// Rule is one pipeline, bound to a topic.
type Rule struct {
	// Index is the rule's position in [Router.Rules].
	Index    int
	Settings spec.Pipeline
	// Fields is what [Peek] must decode. Each field lies in the value, or in a key that is not raw; none lies within
	// another.
	Fields []expr.Field
	// Reads is all that the rule reads of a record, with the headers and a raw key.
	Reads []expr.Field

	when, dropIf *condition
	template     spec.Template
	// static is the table of a template with no placeholders. Other rules have a pattern and known instead.
	static  *Target
	pattern *regexp.Regexp
	known   knownTables
	// shared caches the results of checkShared.
	shared map[*Target]*column.RecordError

	readsHeaders, readsRawKey, readsKey bool
	// keyed caches that setting. judgesKeys says that the conditions read nothing of a record but its key.
	keyed, judgesKeys bool
	// values holds the current record's Fields, and seen holds all that the rule reads of it once isSeen is set.
	values       []*decode.Value
	seen         expr.Record
	isSeen       bool
	placeholders []string
}

// outcome is what one rule makes of a record.
type outcome uint8

const (
	declined outcome = iota
	dropped
	// filtered is a keyed rule's outcome in place of the two above, for a record that may replace a row.
	filtered
	taken
)

func newRule(index int, topic string, settings spec.Pipeline) (r *Rule, err error) {
	r = &Rule{Index: index, Settings: settings, template: settings.TemplateFor(topic), seen: expr.Record{Topic: topic}}
	r.shared = map[*Target]*column.RecordError{}
	fields := slices.Clone(r.template.Fields)
	compile := func(key, text string) (program *expr.Program) {
		if text == "" || err != nil {
			return nil
		}
		if program, err = expr.Compile(text); err != nil {
			err = fmt.Errorf("%s: %w", key, err)
			return nil
		}
		fields = append(fields, program.Fields...)
		return program
	}
	when, dropIf := compile("when", settings.When), compile("drop-if", settings.DropIf)
	r.keyed = settings.Keyed()
	r.judgesKeys = !slices.ContainsFunc(fields, func(field expr.Field) bool { return field.Root != expr.Key })
	r.Reads = expr.Outermost(fields)
	for _, field := range r.Reads {
		switch {
		case field.Root == expr.Headers:
			r.readsHeaders, r.seen.Headers = true, map[string]string{}
		case field.Root == expr.Key && (settings.KeyFormat == "" || settings.KeyFormat == spec.FormatRaw):
			r.readsRawKey = true
		default:
			r.Fields, r.readsKey = append(r.Fields, field), r.readsKey || field.Root == expr.Key
		}
	}
	r.values = make([]*decode.Value, len(r.Fields))
	r.when, r.dropIf = newCondition(when, r.Fields), newCondition(dropIf, r.Fields)
	if r.dynamic() {
		r.pattern = r.template.Pattern()
	}
	return r, err
}

// Static returns the rule's table, or nil if records name it.
func (r *Rule) Static() *Target { return r.static }

func (r *Rule) dynamic() bool { return len(r.template.Fields) > 0 }

func (r *Rule) looksAtRecords() bool { return r.when != nil || r.dropIf != nil || r.dynamic() }

// evaluate applies the rule's conditions. If one fails, the record counts as taken, so that it becomes a dead letter.
func (r *Rule) evaluate(record Record, peek Peek) (outcome, *column.RecordError, error) {
	switch {
	case record.Tombstone && r.Settings.Tombstones == spec.TombstonesStop:
		return declined, nil, ErrTombstone
	case record.Tombstone && r.Settings.Tombstones != spec.TombstonesKeep && !r.Settings.DeletesByTombstone():
		return dropped, nil, nil
	case !r.looksAtRecords():
		return taken, nil, nil
	}
	r.isSeen = false
	if len(r.Fields) > 0 {
		if recordErr, err := peek(r, r.values); recordErr != nil || err != nil {
			return taken, recordErr, err
		}
	}
	unwanted, dropping := declined, dropped
	switch {
	case !r.keyed:
	case !record.Tombstone:
		unwanted, dropping = filtered, filtered
	case !r.judgesKeys:
		return taken, nil, nil // The tombstone's key may have a row that passed the conditions.
	default:
		unwanted = dropped
	}
	if r.when != nil {
		if wanted, err := r.holds(r.when, record); err != nil {
			return taken, r.failure("when", err), nil
		} else if !wanted {
			return unwanted, nil, nil
		}
	}
	if r.dropIf != nil {
		if drops, err := r.holds(r.dropIf, record); err != nil {
			return taken, r.failure("drop-if", err), nil
		} else if drops {
			return dropping, nil, nil
		}
	}
	return taken, nil, nil
}

func (r *Rule) failure(key string, err error) *column.RecordError {
	var cause any = err
	if _, general := errors.AsType[expr.GeneralError](err); general {
		cause = column.Public(err)
	}
	return column.RecordErrorf(RuleFailed, "%s of pipeline %s failed: %v",
		column.Public(key), column.Public(r.Settings.Name), cause)
}

// checkShared refuses a table that has another pipeline's settings, if those settings would store fields that this rule
// leaves out.
func (r *Rule) checkShared(target *Target) *column.RecordError {
	recordErr, known := r.shared[target]
	if known {
		return recordErr
	}
	if table := target.Settings.Table; !target.Settings.Columns.LeavesOutAllOf(r.Settings.For(table).Columns) {
		recordErr = column.RecordErrorf(RuleFailed, "%s", column.Public(fmt.Sprintf(
			"pipeline %s leaves out fields, but table %s has the settings of pipeline %s, which does not; "+
				"give both the same columns.include and columns.exclude", r.Settings.Name, table,
			target.Settings.Name)))
	}
	r.shared[target] = recordErr
	return recordErr
}

func (r *Rule) holds(c *condition, record Record) (bool, error) {
	// An expression fails on a key or a value that the record lacks altogether.
	if c.test != nil && !record.Tombstone && (record.Key != nil || !r.readsKey) {
		if result := c.test(r.values); result != undecided {
			return result == yes, nil
		}
	}
	r.see(record)
	return c.program.Eval(&r.seen)
}

// see fills seen with the parts of the record that the rule refers to.
func (r *Rule) see(record Record) {
	if r.isSeen {
		return
	}
	r.isSeen, r.seen.Value, r.seen.Key = true, nil, nil
	if r.readsHeaders {
		clear(r.seen.Headers)
		for _, header := range record.Headers {
			r.seen.Headers[header.Key] = string(header.Value)
			if header.Value == nil {
				delete(r.seen.Headers, header.Key)
			}
		}
	}
	if r.readsRawKey && record.Key != nil {
		r.seen.Key = record.Key
		if utf8.Valid(record.Key) {
			r.seen.Key = string(record.Key)
		}
	}
	for i, field := range r.Fields {
		switch {
		case field.Root == expr.Value && !record.Tombstone:
			r.seen.Value = graft(r.seen.Value, field.Path, r.values[i])
		case field.Root == expr.Key && record.Key != nil:
			r.seen.Key = graft(r.seen.Key, field.Path, r.values[i])
		}
	}
}

// graft returns tree with value at path. It makes the enclosing objects even for an absent value, so that has() is
// false.
func graft(tree any, path []string, value *decode.Value) any {
	absent := value == nil
	if len(path) == 0 {
		if absent {
			return nil
		}
		return value.Native()
	}
	object, _ := tree.(map[string]any)
	if object == nil {
		object = map[string]any{}
	}
	if len(path) > 1 || !absent {
		object[path[0]] = graft(object[path[0]], path[1:], value)
	}
	return object
}
