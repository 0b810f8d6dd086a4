package shape

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/typename"
)

// This file raises widenings: the changes of type that records call for, and that need the table's files rewritten.

// The types that a guessed whole number widens to.
var wideInteger, fraction iceberg.Type = iceberg.DecimalTypeOf(38, 0), iceberg.Float64Type{}

// Widenings returns the widenings that the last row raised, and those that any writer schema has raised. They last
// until the next row.
func (p *Plan) Widenings() []control.TypeChange { return p.widenings }

// Awaits reports whether the last row failed only on values that its widenings will make fit.
func (p *Plan) Awaits() bool { return p.awaited != nil && p.recordErr == p.awaited }

// raise asks for a column to be retyped, and reports whether that may happen. A column that has a hint widens only to
// the hint. If the request comes from [Plan.Declare], it stands for all later rows, and a value that the column refuses
// is treated as it would be in a guessed column.
func (p *Plan) raise(f *field, to iceberg.Type) bool {
	if !f.mayWiden {
		return false
	}
	if hinted := p.base.HintedType(f.Node); hinted != nil {
		to = hinted
	}
	if f.asked == nil || !f.asked.Equals(to) {
		f.asked, f.widening = to, control.TypeChange{Column: f.Path, To: typename.Format(to), Source: f.source}
		if unit := f.hint.Unit(); unit != column.NoUnit {
			f.widening.Unit = unit.String()
		}
		f.refusal = p.base.Refusal(f.widening)
	}
	declaring := p.rows == nil
	f.outgrown = f.outgrown || declaring
	if declaring {
		p.widenings = p.widenings[:p.standing]
	}
	pending := p.raiseAgain(f)
	if declaring {
		p.standing = len(p.widenings)
	}
	return pending
}

// raiseAgain repeats the column's latest widening, if it has one that was not refused.
func (p *Plan) raiseAgain(f *field) bool {
	if f.asked == nil || f.refusal != "" {
		return false
	}
	if !slices.Contains(p.widenings, f.widening) {
		p.widenings = append(p.widenings, f.widening)
	}
	return true
}

// raiseFor raises the widening, if any, after which a column would take a value that it has refused.
func (p *Plan) raiseFor(f *field, v *decode.Value) bool {
	if allowed, widens := p.raiseForDeclared(f, v); allowed {
		return widens
	}
	isNumber := v.Kind == decode.Number || v.Kind == decode.Double
	if !f.mayWiden || f.source != control.Guessed || !f.IsWhole() || !isNumber {
		return false
	}
	to := p.base.HintedType(f.Node)
	switch {
	case to != nil:
	case v.Kind == decode.Number && column.IsInteger(v.Bytes):
		to = wideInteger
	default:
		to = fraction
	}
	return p.takes(to, f.Unit, v) && p.raise(f, to)
}

// await lets the row go on past a value that a widening will make fit, to find whether anything else is wrong with it.
// The first such value is the row's record error if nothing is.
func (p *Plan) await(explain func() *column.RecordError) {
	if p.awaited == nil {
		p.awaited = explain()
	}
}
