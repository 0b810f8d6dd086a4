package expr

import (
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
)

// A [Test] comes from an expression of at most maxTestBytes, and searches texts of at most MaxSearchedBytes. So it
// stays below [CostLimit].
const (
	maxTestBytes     = 4 << 10
	MaxSearchedBytes = 4 << 10
)

// Operator is what a [Test] does.
type Operator uint8

// The operators.
const (
	And Operator = iota
	Or
	Not
	// Has is true if the field exists, and Is if the field is true.
	Has
	Is
	// In is true if the field equals one of the constants. The operators after it have one constant.
	In
	Less
	LessOrEqual
	Greater
	GreaterOrEqual
	StartsWith
	EndsWith
	Contains
)

// Test is an expression that only compares fields with constants. Most conditions are, and a caller that evaluates one
// itself need not convert the record for the interpreter.
type Test struct {
	Operator Operator
	// Operands is for And, Or and Not. Field and Constants are for the others.
	Operands []*Test
	Field    Field
	// A constant is nil, or a bool, int64, float64 or string.
	Constants []any
}

var (
	connectives = map[string]Operator{operators.LogicalAnd: And, operators.LogicalOr: Or, operators.LogicalNot: Not}
	comparisons = map[string]Operator{
		operators.Equals: In, operators.NotEquals: In, operators.In: In, operators.Less: Less,
		operators.LessEquals: LessOrEqual, operators.Greater: Greater, operators.GreaterEquals: GreaterOrEqual,
		overloads.StartsWith: StartsWith, overloads.EndsWith: EndsWith, overloads.Contains: Contains,
	}
)

// testOf returns nil for an expression that is no [Test].
func testOf(e ast.Expr) *Test {
	if e.Kind() == ast.SelectKind && e.AsSelect().IsTestOnly() {
		field, ok := fieldOf(e.AsSelect().Operand())
		if !ok {
			return nil
		}
		field.Path = append(field.Path, e.AsSelect().FieldName())
		return &Test{Operator: Has, Field: field}
	}
	if field, ok := fieldOf(e); ok {
		return &Test{Operator: Is, Field: field}
	}
	if e.Kind() != ast.CallKind {
		return nil
	}
	call := e.AsCall()
	operator, ok := connectives[call.FunctionName()]
	if !ok {
		return comparisonOf(call)
	}
	test := &Test{Operator: operator}
	for _, operand := range call.Args() {
		test.Operands = append(test.Operands, testOf(operand))
	}
	if slices.Contains(test.Operands, nil) {
		return nil
	}
	return test
}

func comparisonOf(call ast.CallExpr) *Test {
	operands := call.Args()
	if call.IsMemberFunction() {
		operands = append([]ast.Expr{call.Target()}, operands...)
	}
	operator, ok := comparisons[call.FunctionName()]
	if !ok || len(operands) != 2 {
		return nil
	}
	field, ok := fieldOf(operands[0])
	constants := operands[1:]
	if call.FunctionName() == operators.In {
		ok = ok && operands[1].Kind() == ast.ListKind && len(operands[1].AsList().OptionalIndices()) == 0
		constants = operands[1].AsList().Elements()
	}
	if !ok {
		return nil
	}
	test := &Test{Operator: operator, Field: field}
	for _, constant := range constants {
		if constant.Kind() != ast.LiteralKind {
			return nil
		}
		switch value := constant.AsLiteral().Value().(type) {
		case bool, int64, float64, string:
			test.Constants = append(test.Constants, value)
		default:
			if constant.AsLiteral() != types.NullValue {
				return nil
			}
			test.Constants = append(test.Constants, nil)
		}
	}
	if call.FunctionName() == operators.NotEquals {
		return &Test{Operator: Not, Operands: []*Test{test}}
	}
	return test
}

// fieldOf returns the field of the value or the key that e is, if it is no more than that.
func fieldOf(e ast.Expr) (field Field, ok bool) {
	var operand ast.Expr
	switch {
	case e.Kind() == ast.IdentKind:
		return Field{Root: e.AsIdent()}, e.AsIdent() == Value || e.AsIdent() == Key
	case e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly():
		operand = e.AsSelect().Operand()
	case e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.Index:
		operand = e.AsCall().Args()[0]
	default:
		return Field{}, false
	}
	name, picks := picked(e, operand)
	field, ok = fieldOf(operand)
	field.Path = append(field.Path, name)
	return field, ok && picks
}
