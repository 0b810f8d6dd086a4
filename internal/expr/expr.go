// Package expr compiles and evaluates the CEL expressions of `when` and `drop-if`. It is pure.
package expr

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"
)

// CostLimit bounds one evaluation. A unit is about one operation, or ten bytes of a string that is searched.
const CostLimit = 1_000_000

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable(Value, cel.DynType),
		cel.Variable(Key, cel.DynType),
		cel.Variable(Headers, cel.MapType(cel.StringType, cel.StringType)),
		cel.Variable(Topic, cel.StringType),
		cel.OptionalTypes(),
		cel.CrossTypeNumericComparisons(true),
		cel.ExtendedValidations(),
		// The version is pinned so that an upgrade of the library changes no result.
		ext.Strings(ext.StringsVersion(5)),
	)
})

// Program is a checked expression that gives true or false.
type Program struct {
	// Fields lists the parts of a record that the expression reads.
	Fields []Field
	// Test is the expression as plain comparisons, or nil if it has anything else.
	Test    *Test
	text    string
	program cel.Program
}

// GeneralError is an error of [Program.Eval] that shows nothing of the record. Any other may quote a value.
type GeneralError string

func (e GeneralError) Error() string { return string(e) }

// Compile checks an expression. Its error is one line.
func Compile(text string) (*Program, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		return nil, explain(issues.Errors()[0])
	}
	if kind := checked.OutputType().Kind(); kind != types.BoolKind && kind != types.DynKind {
		return nil, fmt.Errorf("it gives a %s, not true or false; compare it with something", checked.OutputType())
	}
	program, err := env.Program(checked, cel.CostLimit(CostLimit), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, err
	}
	compiled := &Program{Fields: fieldsOf(checked.NativeRep()), text: text, program: program}
	if len(text) <= maxTestBytes {
		compiled.Test = testOf(checked.NativeRep().Expr())
	}
	return compiled, nil
}

func explain(issue *cel.Error) error {
	message, _, _ := strings.Cut(issue.Message, " (in container")
	message, _, _ = strings.Cut(message, " expecting {")
	switch {
	case strings.HasPrefix(message, "undeclared reference"):
		message += `; a record has value, key, headers and topic, and text goes in quotes, as in value.kind == "REFUND"`
	case strings.Contains(message, "token recognition error at: '="):
		message += "; compare with =="
	}
	return fmt.Errorf("at character %d: %s", issue.Location.Column()+1, strings.Join(strings.Fields(message), " "))
}

// Record is what an expression sees. Value and Key need only hold the program's Fields.
type Record struct {
	Value, Key any
	Headers    map[string]string
	Topic      string
}

// ResolveName implements [cel.Activation].
func (r *Record) ResolveName(name string) (any, bool) {
	switch name {
	case Value:
		return r.Value, true
	case Key:
		return r.Key, true
	case Headers:
		return r.Headers, true
	case Topic:
		return r.Topic, true
	}
	return nil, false
}

// Parent implements [cel.Activation].
func (*Record) Parent() cel.Activation { return nil }

// Eval evaluates the expression for a record.
func (p *Program) Eval(record *Record) (bool, error) {
	result, _, err := p.program.Eval(record)
	if _, cancelled := errors.AsType[interpreter.EvalCancelledError](err); cancelled {
		message := fmt.Sprintf("it costs more than the limit of %d operations on this record", CostLimit)
		return false, GeneralError(message)
	}
	if err != nil {
		if name, missing := strings.CutPrefix(err.Error(), "no such key: "); missing {
			err = fmt.Errorf("the record has no %.100q; test for it first with has()", name)
			if strings.Contains(p.text, name) {
				err = GeneralError(err.Error())
			}
		} else if err.Error() == "no such overload" {
			err = GeneralError(err.Error())
		}
		return false, err
	}
	verdict, ok := result.(types.Bool)
	if !ok {
		return false, GeneralError(fmt.Sprintf("it gives a %s, not true or false", result.Type().TypeName()))
	}
	return bool(verdict), nil
}
