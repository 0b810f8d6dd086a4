// Package route chooses the tables of one topic's records. It is pure, and one goroutine owns a [Router].
package route

import (
	"errors"
	"fmt"
	"slices"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/spec"
)

// Why routing makes a record a dead letter. Dead-letter tables store these, so none may change.
const (
	NoTable       column.Reason = "no_table"
	RuleFailed    column.Reason = "rule_failed"
	TooManyTables column.Reason = "too_many_tables"
)

// ErrTombstone is Route's answer to a tombstone when a pipeline has `tombstones: stop`.
var ErrTombstone = errors.New("the record is a tombstone, and tombstones is stop")

// Header is one of a record's headers.
type Header = decode.Header

// Record is what routing reads of a record without a decoder.
type Record struct {
	Key       []byte
	Headers   []Header
	Tombstone bool
}

// Peek decodes rule.Fields of the current record, in the rule's formats, into values. A field that the record lacks is
// nil. A record error makes the record a dead letter. Route returns any other error to its caller.
type Peek func(rule *Rule, values []*decode.Value) (*column.RecordError, error)

// Target is a table that the topic feeds.
type Target struct {
	// Index is the target's position in [Router.Targets].
	Index int
	// Rule is the pipeline whose formats and settings the target uses. Settings is that pipeline's settings for this
	// table, and Settings.Table is the table's name.
	Rule     *Rule
	Settings spec.Pipeline
}

// Choice is one table of a record.
type Choice struct {
	Target *Target
	// RecordError, if set, makes the record a dead letter of that table: a rule could not be evaluated.
	RecordError *column.RecordError
	// Filtered says that `when` or `drop-if` keeps the record out of a keyed table, so its key loses its row.
	Filtered bool
}

// Decision is where a record goes. With no choice and nothing unrouted, a rule dropped the record.
type Decision struct {
	// Choices names each table once.
	Choices []Choice
	// Unrouted is set if no pipeline takes the record, or if a pipeline takes it but has no table for it. Other
	// pipelines may still have a table for the record.
	Unrouted *Unrouted
}

// Unrouted is why a record has no table.
type Unrouted struct {
	RecordError *column.RecordError
	// DeadLetters says what becomes of the record: To is the policy, and Unrouted names the table.
	DeadLetters spec.DeadLetters
}

// Router routes one topic.
type Router struct {
	topic   string
	rules   []*Rule
	targets []*Target
	byName  map[string]*Target
	// fixed is the decision for every record but tombstones, if no rule looks at records.
	fixed []Choice
	// untaken is the decision for a record that every `when` turns down.
	untaken *Unrouted
	choices []Choice
}

// New binds to a topic the pipelines that read it. An error means that their rules can never be followed.
func New(topic string, pipelines []spec.Pipeline) (*Router, error) {
	if len(pipelines) == 0 {
		return nil, fmt.Errorf("no pipeline reads topic %s", topic)
	}
	r := &Router{topic: topic, byName: map[string]*Target{}}
	for i, settings := range pipelines {
		rule, err := newRule(i, topic, settings)
		if err == nil && !rule.dynamic() {
			err = r.bindStatic(rule)
		}
		if err != nil {
			return nil, fmt.Errorf("pipeline %s cannot read topic %s: %w", settings.Name, topic, err)
		}
		r.rules = append(r.rules, rule)
	}
	for _, target := range r.targets {
		if r.takesDeadLetters(target.Settings.Table) {
			return nil, fmt.Errorf("table %s would take both rows and dead letters of topic %s; rename it",
				target.Settings.Table, topic)
		}
	}
	if !slices.ContainsFunc(r.rules, (*Rule).looksAtRecords) {
		for _, target := range r.targets {
			r.fixed = append(r.fixed, Choice{Target: target})
		}
	}
	r.untaken = &Unrouted{
		column.RecordErrorf(NoTable, "no pipeline takes the record: every `when` is false"), strictest(pipelines),
	}
	return r, nil
}

func (r *Router) bindStatic(rule *Rule) error {
	name, err := rule.template.Fill()
	if err != nil {
		return fmt.Errorf("its table, %s, does not suit that topic: %w", rule.Settings.Table, err)
	}
	rule.static = r.byName[name]
	if rule.static == nil {
		rule.static = r.addTarget(rule, name)
	}
	return nil
}

func (r *Router) addTarget(owner *Rule, name string) *Target {
	target := &Target{Index: len(r.targets), Rule: owner, Settings: owner.Settings.For(name)}
	r.targets, r.byName[name] = append(r.targets, target), target
	return target
}

func (r *Router) takesDeadLetters(name string) bool {
	return slices.ContainsFunc(r.rules, func(rule *Rule) bool {
		return name == rule.Settings.DeadLetters.Unrouted ||
			rule.static != nil && rule.static.Settings.HasDeadLetterTable() &&
				name == spec.DeadLetterTable(rule.static.Settings.Table)
	})
}

// strictest returns the dead-letter setting that loses least.
func strictest(pipelines []spec.Pipeline) spec.DeadLetters {
	rank := func(p spec.Pipeline) int {
		return map[string]int{spec.DeadLettersStop: -1, spec.DeadLettersDrop: 1}[p.DeadLetters.To]
	}
	return slices.MinFunc(pipelines, func(a, b spec.Pipeline) int { return rank(a) - rank(b) }).DeadLetters
}

// Rules has one entry for each pipeline.
func (r *Router) Rules() []*Rule { return r.rules }

// Fixed returns the choices for every record but tombstones, or nil if a rule looks at records.
func (r *Router) Fixed() []Choice { return r.fixed }

// Targets lists the tables found so far. The list starts with the tables whose names do not depend on records, and
// Route appends to it.
func (r *Router) Targets() []*Target { return r.targets }

// Route gives the decision for a record, which is valid until the next call. Its error is peek's, [ErrTombstone],
// or a [*Listing] to be answered before the record is routed again.
func (r *Router) Route(record Record, peek Peek) (Decision, error) {
	if r.fixed != nil && !record.Tombstone {
		return Decision{Choices: r.fixed}, nil
	}
	decision, claimed := Decision{Choices: r.choices[:0]}, false
	for _, rule := range r.rules {
		outcome, recordErr, err := rule.evaluate(record, peek)
		target := rule.static
		if err == nil && recordErr == nil && outcome >= filtered && target == nil {
			target, recordErr, err = r.choose(rule, record)
		}
		claimed = claimed || outcome != declined
		switch {
		case err != nil:
			return Decision{}, err
		case outcome < filtered, outcome == filtered && target == nil:
		case target != nil:
			if recordErr == nil && target.Rule != rule {
				recordErr = rule.checkShared(target)
			}
			decision.add(Choice{target, recordErr, outcome == filtered})
		case decision.Unrouted == nil:
			decision.Unrouted = &Unrouted{recordErr, rule.Settings.DeadLetters}
		}
	}
	r.choices = decision.Choices
	if !claimed {
		decision.Unrouted = r.untaken
	}
	return decision, nil
}

// add adds a choice. For the same table, a rule that takes the record wins over one that failed on it, and both
// win over one that filtered it.
func (v *Decision) add(choice Choice) {
	i := slices.IndexFunc(v.Choices, func(earlier Choice) bool { return earlier.Target == choice.Target })
	if i < 0 {
		v.Choices = append(v.Choices, choice)
	} else if v.Choices[i].Filtered || choice.RecordError == nil && !choice.Filtered {
		v.Choices[i] = choice
	}
}
