package pipeline

import (
	"math"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/route"
	"github.com/icefence/icefence/internal/record/spec"
)

// NotRouted is why a dead letter stays if the rules now keep its record out of its table, or out of every table.
const NotRouted = "not_routed"

// Redrive marks a batch whose records are dead letters. Each becomes a row of all its tables, or stays as it is. None
// gives a new dead letter, whatever `dead-letters` says, and no ledger applies.
type Redrive struct {
	// Target is the only table that may take the records. It is empty for records that had no table.
	Target string
	// Admit is asked before a record is offered to the table with those settings.
	Admit func(table *spec.Pipeline, record *Record) Admission
	// Causes gets an entry for each record that is taken: why it stays, or the zero value if it leaves.
	Causes []control.Stayed
}

// Admission is what a table already has of a dead letter's record.
type Admission struct {
	// Refusal, if set, is why the dead letter must stay.
	Refusal string
	// HasRow says that the table has the record's row or, for a keyed table, that its deletes table has.
	HasRow bool
}

// stageLetter is [Pipeline.stage] for a dead letter that has been routed.
func (p *Pipeline) stageLetter(decision route.Decision, partition int32, records []Record) (*Need, error) {
	cause, need, err := p.offerLetter(decision, partition, records)
	if need != nil || err != nil {
		return need, err
	}
	if cause.Reason != "" {
		for _, table := range p.staged {
			table.rows.Rollback()
		}
		p.staged = p.staged[:0]
	}
	p.redrive.Causes = append(p.redrive.Causes, cause)
	return nil, nil
}

func (p *Pipeline) offerLetter(
	decision route.Decision, partition int32, records []Record,
) (cause control.Stayed, _ *Need, _ error) {
	target, choices := p.redrive.Target, decision.Choices
	if target != "" {
		choices = slices.DeleteFunc(slices.Clone(choices), func(choice route.Choice) bool {
			return choice.Target.Settings.Table != target
		})
	}
	if unrouted := decision.Unrouted; unrouted != nil && target == "" {
		return control.Stayed{Reason: string(unrouted.RecordError.Reason)}, nil, nil
	}
	for _, choice := range choices {
		d := p.destinationOf(choice)
		admission := p.redrive.Admit(&d.target.Settings, &records[0])
		switch {
		case admission.Refusal != "":
			return control.Stayed{Table: d.main.Name, Reason: admission.Refusal}, nil, nil
		case d.deletes == nil && admission.HasRow:
			continue
		case admission.HasRow:
			d.deletes.ledger = math.MaxInt64
		case d.deletes != nil:
			d.deletes.ledger = math.MinInt64
		}
		if need, err := p.offer(choice, partition, records); need != nil || err != nil {
			return cause, need, err
		}
		if len(p.rejected) > 0 {
			why := p.rejected[0].recordErr
			return control.Stayed{Table: d.main.Name, Reason: string(why.Reason), Column: why.Column()}, nil, nil
		}
	}
	if p.ignored == len(choices) {
		return control.Stayed{Table: target, Reason: NotRouted}, nil, nil
	}
	return cause, nil, nil
}
