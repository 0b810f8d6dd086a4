package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/typename"
)

// Widened returns the type that a widening gives a column whose type is now current, or nil if the column needs no
// change. An error says that the change can never be made unasked. The result's field ids mean nothing.
//
// pending has the table's other widenings that have not been refused. A struct that becomes a map takes in those for
// itself and for the fields inside it.
func Widened(current iceberg.Type, change control.TypeChange, pending []control.TypeChange) (iceberg.Type, error) {
	to, err := typename.Parse(change.To)
	if err != nil {
		return nil, err
	}
	var wider iceberg.Type
	switch now, guessed := column.KindOf(current), change.Source == control.Guessed; {
	case change.Source == control.Stated:
	case now == column.Struct && column.KindOf(to) == column.Map && guessed:
		wider = withPending(merged(current, to), current, change.Column, pending)
	case now == column.Map && column.KindOf(to) == column.Map:
		wider = widenValues(current, to)
	case now == column.String:
		wider = current
	case guessed && isWhole(current) && !isWhole(to) && column.KindOf(to) < column.Struct:
		wider = to // It is a double, or else a hint, which no other type would agree with.
	case gainsScale(current, to) && column.KindOf(common(current, to)) == column.String:
		wider = to
	default:
		wider = commonOf(current, to, guessed)
		if wider.Equals(current) && (now >= column.Struct || isBytes(current) != isBytes(to)) {
			wider = nil // The two have no common type.
		}
	}
	if wider == nil {
		return nil, fmt.Errorf("column %s does not widen by itself from %.200s to %.200s",
			change.Column, typename.Format(current), change.To)
	}
	if wider.Equals(current) {
		return nil, nil
	}
	return wider, nil
}

// isWhole reports whether a type is one of the two that inference gives to integers.
func isWhole(typ iceberg.Type) bool {
	return primitives[column.Long].Equals(typ) || primitives[column.Decimal].Equals(typ)
}

func isBytes(typ iceberg.Type) bool {
	return column.KindOf(typ) == column.Fixed || column.KindOf(typ) == column.Binary
}

// commonOf is [common] for types that may have been guessed. A guessed decimal(38,0) stands for large integers, so with
// a double it gives a double, as it would have in one batch.
func commonOf(a, b iceberg.Type, guessed bool) iceberg.Type {
	integers, double := primitives[column.Decimal], primitives[column.Double]
	if guessed && (integers.Equals(a) && double.Equals(b) || double.Equals(a) && integers.Equals(b)) {
		return double
	}
	return common(a, b)
}

// withPending widens the map that replaces the struct at path, for the pending widenings of and inside that struct.
func withPending(entries, replaced iceberg.Type, path string, pending []control.TypeChange) iceberg.Type {
	for _, other := range pending {
		to, err := typename.Parse(other.To)
		if err != nil || other.Column == path && column.KindOf(to) != column.Map {
			continue
		}
		if wanted := within(replaced, path, other.Column, to); wanted != nil {
			entries = merged(entries, wanted)
		}
	}
	return entries
}

// within returns the type of the column at path, reduced to the way to the column named inner, which gets the type to.
// It returns nil if there is no such column.
func within(typ iceberg.Type, path, inner string, to iceberg.Type) iceberg.Type {
	if path == inner {
		return to
	}
	nested, nests := typ.(iceberg.NestedType)
	if !nests || !strings.HasPrefix(inner, path+".") {
		return nil
	}
	for _, field := range nested.Fields() {
		field.Type = within(field.Type, path+"."+field.Name, inner, to)
		switch kind := column.KindOf(typ); {
		case field.Type == nil:
		case kind == column.List:
			return &iceberg.ListType{Element: field.Type}
		case kind == column.Map:
			return mapOf(field.Type)
		default:
			return &iceberg.StructType{FieldList: []iceberg.NestedField{field}}
		}
	}
	return nil
}

// widenValues widens only the numbers in current, and turns its structs into maps, wherever to asks for that. A value
// of another kind is rescued, and a new field needs no rewrite.
func widenValues(current, to iceberg.Type) iceberg.Type {
	switch now, next := column.KindOf(current), column.KindOf(to); {
	case now == column.Struct && next == column.Map:
		return merged(current, to)
	case now >= column.Struct && now == next:
		return combine(current, to, widenValues)
	case now >= column.Int && now <= column.Decimal && next >= column.Int && next <= column.Decimal:
		return commonOf(current, to, true)
	}
	return current
}

// merged returns the type that takes the values of two guessed types. The first may be nil.
func merged(a, b iceberg.Type) iceberg.Type {
	if a == nil {
		return b
	}
	switch first, second := column.KindOf(a), column.KindOf(b); {
	case first == column.Struct && second == column.Map:
		return merged(asMap(a), b)
	case first == column.Map && second == column.Struct:
		return merged(a, asMap(b))
	case first == column.Struct && second == column.Struct:
		both := combine(a, b, merged).(*iceberg.StructType)
		for _, field := range b.(*iceberg.StructType).FieldList {
			if indexOf(both.FieldList, field.Name) < 0 {
				both.FieldList = append(both.FieldList, field)
			}
		}
		return both
	case first >= column.Struct && first == second:
		return combine(a, b, merged)
	case first >= column.Struct || second >= column.Struct:
		return iceberg.StringType{}
	}
	return commonOf(a, b, true)
}

// combine returns a copy of a, in which each inner type has been joined with its counterpart in b. The two must be of
// one nested kind.
func combine(a, b iceberg.Type, join func(a, b iceberg.Type) iceberg.Type) iceberg.Type {
	switch a := a.(type) {
	case *iceberg.ListType:
		both := *a
		both.Element = join(a.Element, b.(*iceberg.ListType).Element)
		return &both
	case *iceberg.MapType:
		both := *a
		both.ValueType = join(a.ValueType, b.(*iceberg.MapType).ValueType)
		return &both
	}
	fields := slices.Clone(a.(*iceberg.StructType).FieldList)
	for _, field := range b.(*iceberg.StructType).FieldList {
		if i := indexOf(fields, field.Name); i >= 0 {
			fields[i].Type = join(fields[i].Type, field.Type)
		}
	}
	return &iceberg.StructType{FieldList: fields}
}

func indexOf(fields []iceberg.NestedField, name string) int {
	return slices.IndexFunc(fields, func(field iceberg.NestedField) bool { return strings.EqualFold(field.Name, name) })
}

// asMap returns the map that takes the fields of a struct.
func asMap(typ iceberg.Type) iceberg.Type {
	var values iceberg.Type
	for _, field := range typ.(*iceberg.StructType).FieldList {
		values = merged(values, field.Type)
	}
	return mapOf(values)
}

// mapOf returns a map with string keys. Values that have no type are strings.
func mapOf(values iceberg.Type) iceberg.Type {
	if values == nil {
		values = iceberg.StringType{}
	}
	return &iceberg.MapType{KeyType: iceberg.StringType{}, ValueType: values}
}
