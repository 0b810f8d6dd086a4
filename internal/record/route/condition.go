package route

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// condition is a `when` or a `drop-if`.
type condition struct {
	program *expr.Program
	// test is nil if the expression always needs the interpreter.
	test test
}

// test evaluates an [expr.Test] on a rule's values, without allocating.
type test func(values []*decode.Value) verdict

// verdict is undecided for all that is unusual, such as a missing field or a value of another type. The interpreter
// then gives the result or the error.
type verdict uint8

const (
	no verdict = iota
	yes
	undecided
)

func verdictOf(holds bool) verdict {
	if holds {
		return yes
	}
	return no
}

// newCondition takes the fields that the rule's values are for. program may be nil.
func newCondition(program *expr.Program, fields []expr.Field) *condition {
	if program == nil {
		return nil
	}
	c := &condition{program: program}
	if program.Test != nil {
		c.test = compileTest(program.Test, fields)
	}
	return c
}

// compileTest returns nil if the test reads a field that is not one of fields.
func compileTest(t *expr.Test, fields []expr.Field) test {
	if t.Operator <= expr.Not {
		return compileConnective(t, fields)
	}
	at := slices.IndexFunc(fields, func(field expr.Field) bool { return field.Holds(t.Field) && t.Field.Holds(field) })
	if at < 0 {
		return nil
	}
	return func(values []*decode.Value) verdict {
		switch {
		case values[at] != nil:
			return judge(t, values[at])
		case t.Operator == expr.Has && len(t.Field.Path) > 0:
			return no
		}
		return undecided
	}
}

func compileConnective(t *expr.Test, fields []expr.Field) test {
	var operands []test
	for _, operand := range t.Operands {
		compiled := compileTest(operand, fields)
		if compiled == nil {
			return nil
		}
		operands = append(operands, compiled)
	}
	// One operand with the verdict settles gives the result settled.
	settles := verdictOf(t.Operator != expr.And)
	settled := verdictOf(t.Operator == expr.Or)
	return func(values []*decode.Value) verdict {
		for _, operand := range operands {
			switch operand(values) {
			case undecided:
				return undecided
			case settles:
				return settled
			default:
			}
		}
		return verdictOf(settled == no)
	}
}

func judge(t *expr.Test, v *decode.Value) verdict {
	switch {
	case t.Operator == expr.Has:
		return yes
	case t.Operator == expr.Is && v.Kind == decode.Bool:
		return verdictOf(v.Num != 0)
	case t.Operator == expr.Is, v.Kind == decode.Text && len(v.Bytes) > expr.MaxSearchedBytes:
		return undecided
	case t.Operator == expr.In:
		for _, constant := range t.Constants {
			if result := equals(v, constant); result != no {
				return result
			}
		}
		return no
	case t.Operator >= expr.StartsWith:
		return search(t.Operator, v, t.Constants[0])
	}
	order, ok := compare(v, t.Constants[0])
	if !ok {
		return undecided
	}
	return verdictOf(order < 0 && t.Operator <= expr.LessOrEqual || order > 0 && t.Operator >= expr.Greater ||
		order == 0 && (t.Operator == expr.LessOrEqual || t.Operator == expr.GreaterOrEqual))
}

func equals(v *decode.Value, constant any) verdict {
	if text, isText := constant.(string); isText && v.Kind == decode.Text {
		return verdictOf(string(v.Bytes) == text)
	}
	if constant == nil || v.Kind == decode.Null {
		return verdictOf(constant == nil && v.Kind == decode.Null)
	}
	if truth, isBool := constant.(bool); isBool && v.Kind == decode.Bool {
		return verdictOf(truth == (v.Num != 0))
	}
	if order, ok := compare(v, constant); ok {
		return verdictOf(order == 0)
	}
	return undecided
}

func search(operator expr.Operator, v *decode.Value, constant any) verdict {
	part, isText := constant.(string)
	switch size := len(v.Bytes); {
	case !isText || v.Kind != decode.Text:
		return undecided
	case size < len(part):
		return no
	case operator == expr.StartsWith:
		return verdictOf(string(v.Bytes[:len(part)]) == part)
	case operator == expr.EndsWith:
		return verdictOf(string(v.Bytes[size-len(part):]) == part)
	}
	return verdictOf(bytes.Contains(v.Bytes, []byte(part)))
}

// exactWhole is the largest whole number below which a float64 holds all.
const exactWhole = 1 << 53

// compare orders a text against a text, or a number against a number.
func compare(v *decode.Value, constant any) (order int, ok bool) {
	var other float64
	switch constant := constant.(type) {
	case string:
		return bytes.Compare(v.Bytes, []byte(constant)), v.Kind == decode.Text
	case int64:
		if whole, isWhole := wholeOf(v); isWhole {
			return cmp.Compare(whole, constant), true
		}
		other, ok = float64(constant), true
	case float64:
		other, ok = constant, true
	}
	own, isNumber := floatOf(v)
	// Beyond that range, and for a NaN, the interpreter has rules of its own.
	return cmp.Compare(own, other), ok && isNumber && max(own, -own, other, -other) < exactWhole
}

func wholeOf(v *decode.Value) (int64, bool) {
	if v.Kind == decode.Number && !column.IsInteger(v.Bytes) {
		return 0, false
	}
	return v.Whole()
}

func floatOf(v *decode.Value) (float64, bool) {
	switch v.Kind {
	case decode.Int:
		return float64(v.Num), true
	case decode.Double:
		return v.Float64(), true
	case decode.Number:
		return column.ParseFloat(v.Bytes, 64)
	default:
		return 0, false
	}
}
