package pipeline

import (
	"errors"
	"fmt"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/route"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/status"
	"github.com/icefence/icefence/internal/tablefmt"
)

// destination is one table, and the policy for the records that do not fit it.
type destination struct {
	target *route.Target
	main   *Table
	// deletes is the deletes table of a keyed table, or nil.
	deletes *Table
	policy  errorPolicy
	// redactors is empty unless the table leaves out fields.
	redactors []redactor
	// lookedAhead has the records for which [Pipeline.lookAhead] has already requested schemas.
	lookedAhead map[position]bool
}

// errorPolicy is the `dead-letters` setting, with its table.
type errorPolicy struct {
	to string
	// table is nil if record errors stop the topic or are dropped.
	table *Table
}

func (b errorPolicy) saw(record *Record) bool {
	return b.table != nil && record.Offset < b.table.ledger
}

// rejection is a record error with the policy for it. target names the table that the record was meant for, if any.
type rejection struct {
	policy    errorPolicy
	target    string
	recordErr *column.RecordError
	// redactors are the settings that say what must be left out of the record.
	redactors []redactor
	// widenings, if there are any, would make the record fit.
	widenings []control.TypeChange
}

// rejects returns the rejection of a record by the destination's table.
func (d *destination) rejects(recordErr *column.RecordError) rejection {
	return rejection{policy: d.policy, target: d.main.Name, recordErr: recordErr, redactors: d.redactors}
}

// addDestinations adds a destination for each target that the router has found since the last call.
func (p *Pipeline) addDestinations() error {
	for _, target := range p.router.Targets()[len(p.destinations):] {
		settings := target.Settings
		rules, err := newReadRules(p.sources[target.Rule.Index], settings)
		if err != nil {
			return fmt.Errorf("table %s cannot be written: %w", settings.Table, err)
		}
		main := p.addTable(&Table{Name: settings.Table, readRules: rules})
		policy := p.policyFor(settings.DeadLetters.To, spec.DeadLetterTable(settings.Table))
		redactors := addRedactor(nil, rules.source, settings)
		added := &destination{target: target, main: main, policy: policy, redactors: redactors}
		if settings.Keyed() {
			main.keyFile = p.addTable(&Table{Name: settings.Table, KeyFile: true, holdsDeletes: true})
			added.deletes = p.addTable(&Table{Name: settings.DeletesTable, holdsDeletes: true})
		}
		p.destinations = append(p.destinations, added)
	}
	return nil
}

func (p *Pipeline) addTable(table *Table) *Table {
	table.topic = p.topic
	p.tables = append(p.tables, table)
	return table
}

func (p *Pipeline) policyFor(to, table string) errorPolicy {
	if to == spec.DeadLettersStop || to == spec.DeadLettersDrop {
		return errorPolicy{to: to}
	}
	if p.letters[table] == nil {
		p.letters[table] = p.addTable(&Table{Name: table, DeadLetters: true})
	}
	return errorPolicy{to: spec.DeadLettersTable, table: p.letters[table]}
}

// offer stages records[0] for one table.
//
// When a range is read again, the table and its dead-letter table may have different ledgers. A record that is below
// only one of the two ledgers is converted as if it were new. It is written only if it belongs in the table whose
// ledger does not cover it. Unless a limit is reached, the columns that icefence adds or widens do not change that
// result, so the record ends up in exactly one of the two tables. A retype does change it, unless misfits are rescued.
func (p *Pipeline) offer(choice route.Choice, partition int32, records []Record) (*Need, error) {
	d, record, refused := p.destinationOf(choice), &records[0], choice.RecordError
	main := d.main
	mainSaw := record.Offset < main.ledger
	// errorSaw says that the record, if it does not fit, has been dealt with before.
	errorSaw := d.policy.saw(record) || mainSaw && d.policy.table == nil
	switch {
	case mainSaw && errorSaw && (d.deletes == nil || record.Offset < d.deletes.ledger):
		return nil, nil
	case p.archive != nil && p.archive.wholeRecords:
		if refused == nil {
			refused = record.checkSize(main.limits.RecordSize)
		}
		if refused == nil {
			return nil, nil
		}
		return p.reject(d.rejects(refused), partition, record)
	case main.state == unknown:
		return &Need{Action: Describe, Table: main}, nil
	case main.state == missing && !d.target.Settings.Create:
		return nil, fmt.Errorf("table %s does not exist and create is false; create the table, or set create: true",
			main.Name)
	}

	var v conversion
	switch {
	case main.keyed != nil:
		v, refused = main.convertChoice(choice, partition, record)
	case refused != nil:
		v.recordErr = refused
	default:
		v = main.convert(partition, record)
	}
	switch {
	case v.need != nil:
		return &Need{Action: Fetch, Fetch: v.need}, nil
	case v.recordErr != nil && errorSaw:
		return nil, nil
	case refused != nil:
		// A rule has failed, so the record may be meant for any of the topic's tables.
		r := d.rejects(refused)
		r.redactors = slices.Concat(d.redactors, p.redactors)
		return p.reject(r, partition, record)
	case v.recordErr != nil:
		r := d.rejects(v.recordErr)
		if v.awaits {
			r.widenings = slices.Clone(main.noted.Widenings)
		}
		return p.reject(r, partition, record)
	case mainSaw && !v.deletes && !v.truncates:
		main.rows.Rollback()
		return nil, nil
	case v.rowless && !v.deletes && !v.truncates:
		p.ignored++
		return nil, nil
	case v.lack != nil || v.lacksRescued || main.state == missing || main.needsKeyColumns(v):
		main.rows.Rollback()
		if need := p.lookAhead(d, partition, records); need != nil {
			return &Need{Action: Fetch, Fetch: need}, nil
		}
		need, err := d.change(partition, p.sampleFor(d, partition, records))
		if need == nil && err == nil {
			return p.offer(choice, partition, records)
		}
		if err == nil && main.keyed != nil && main.key == nil && d.policy.to == spec.DeadLettersStop {
			// The remedy may be another key, so a record that stops the topic must not fix this one in the table.
			if wrong := main.checkFirstKafkaKey(need, partition, record); wrong != nil {
				return p.reject(d.rejects(wrong), partition, record)
			}
		}
		return need, p.explainColumns(err, partition, record)
	}
	if mainSaw {
		main.rows.Rollback()
	} else if !v.rowless {
		p.staged = append(p.staged, main)
	}
	if v.deletes || v.truncates {
		return p.stageRemoval(d, v.truncates, partition, record)
	}
	return nil, nil
}

func (p *Pipeline) reject(r rejection, partition int32, record *Record) (*Need, error) {
	if p.excuses(record) {
		return nil, nil
	}
	dead := r.policy.table
	letter, public := p.redact(r.redactors, record, r.recordErr)
	r.recordErr = public
	switch {
	case p.redrive != nil:
		// The record stays the dead letter that it is.
	case r.policy.to == spec.DeadLettersStop && len(r.widenings) > 0:
		return nil, p.awaitWidenings(r, partition, record)
	case r.policy.to == spec.DeadLettersStop:
		return nil, p.stopAt(r, partition, record)
	case dead == nil, slices.Contains(p.staged, dead):
		// A table's dead-letter table may also be the table for unrouted records, and must not get the record twice.
	case dead.state == unknown:
		return &Need{Action: Describe, Table: dead}, nil
	case dead.state == missing:
		return &Need{Action: Create, Table: dead, Schema: tablefmt.DeadLetterSchema(),
			Properties: tablefmt.DeadLetterProperties()}, nil
	case letter.redacted && (dead.base.Layout.Root.Field(tablefmt.LetterRedacted) == nil ||
		dead.base.Layout.Root.Field(tablefmt.LetterLeftOut) == nil):
		grown := tablefmt.WithRedacted(dead.bound.Schema, dead.bound.LastFieldID)
		return &Need{Action: Evolve, Table: dead, Schema: grown}, nil
	default:
		if refused := dead.appendDeadLetter(partition, letter, r.target); refused != nil {
			return nil, fmt.Errorf(
				"table %s cannot take the dead letter for offset %d of %s/%d: %s; change or rename that table",
				dead.Name, record.Offset, p.topic, partition, refused.Message)
		}
		p.staged = append(p.staged, dead)
	}
	p.rejected = append(p.rejected, r)
	return nil, nil
}

// stopAt explains a record error under `dead-letters: stop`.
func (p *Pipeline) stopAt(r rejection, partition int32, record *Record) error {
	fault := "does not fit table " + r.target
	remedy := "change the table so that it fits, set dead-letters to table or drop"
	public := "the worker's log has the detail"
	switch {
	case slices.ContainsFunc(p.tables, func(t *Table) bool { return t.Name == r.target && t.keyed != nil }):
		// Stopping is a keyed table's default, so its status says as much as it can without the record's values.
		public = r.recordErr.Within(nil).Message
		remedy = "mend that, set dead-letters to table if the key's row may stay as it is"
	case p.archive != nil:
		fault, remedy = "does not fit the archive", "change the settings so that it fits, set dead-letters to drop"
	case r.target == "":
		fault, remedy = "has no table", "change the routing, set dead-letters to table or drop"
	}
	explain := func(detail string) string {
		return fmt.Sprintf("offset %d of %s/%d %s, and dead-letters is stop (%s: %s); %s, or run %s", record.Offset,
			p.topic, partition, fault, r.recordErr.Reason, detail, remedy, p.skipCommand(partition, record))
	}
	return &status.ConfidentialError{Err: errors.New(explain(r.recordErr.Message)), Public: explain(public)}
}
