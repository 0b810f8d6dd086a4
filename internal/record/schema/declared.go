package schema

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
)

// This file says what becomes of a column whose type is no longer the one that its records' schema declares.

// MayOutgrow reports whether a value that the column refuses may be the fault of the column and not of the record, if a
// schema declares that type for it. Times in integer columns have a measure instead.
func (b *Base) MayOutgrow(node *column.Node, declared iceberg.Type) bool {
	kind := column.KindOf(declared)
	return b.MayRescue(node) && b.HintedType(node) == nil && node.Kind != column.Unsupported &&
		(kind != node.Kind || kind < column.Struct && !declared.Equals(node.Type)) &&
		(!node.IsInteger() || kind < column.Date || kind > column.TimestampTzNs)
}

// Overtaken returns the type for a column that a declared type has plainly left behind, or nil. Other differences may
// come from the mapping of types, or may never matter, so they wait for a value that does not fit.
func Overtaken(node *column.Node, declared iceberg.Type) iceberg.Type {
	next := column.KindOf(declared)
	from := func(kinds ...column.Kind) bool { return slices.Contains(kinds, node.Kind) }
	switch decimal, _ := declared.(iceberg.DecimalType); {
	case node.Measure != column.Measure{}:
	case next == column.String && from(column.Boolean, column.Int, column.Long, column.Float, column.Double),
		(next == column.Float || next == column.Double) && from(column.Int, column.Long),
		(next == column.Timestamp || next == column.TimestampTz) && from(column.Date):
		return common(node.Type, declared)
	case decimal.Scale() > node.Scale && from(column.Int, column.Long, column.Decimal):
		if both := common(node.Type, declared); column.KindOf(both) == column.Decimal {
			return both
		}
		// A schema that gives no precision gets the most, though its values seldom need it.
		return iceberg.DecimalTypeOf(maxDecimalDigits, decimal.Scale())
	}
	return nil
}

// gainsScale reports whether to is the decimal that [Overtaken] gives a column when no decimal suits both types.
func gainsScale(current, to iceberg.Type) bool {
	next, ok := to.(iceberg.DecimalType)
	now, isDecimal := current.(iceberg.DecimalType)
	return ok && next.Precision() == maxDecimalDigits && next.Scale() > now.Scale() &&
		(isDecimal || slices.Contains([]column.Kind{column.Int, column.Long}, column.KindOf(current)))
}

// Outgrown returns the type for a column that has refused a value of a declared type, or nil if there is no better one.
func Outgrown(node *column.Node, declared iceberg.Type) iceberg.Type {
	both := common(node.Type, declared)
	switch {
	case node.Measure != column.Measure{}:
	case node.Kind >= column.Struct:
		return iceberg.StringType{}
	case !both.Equals(node.Type):
		return both
	}
	return nil
}

// TakesBranches reports whether a string column takes the value of a union's branch. If not, it takes the whole union
// as JSON text, which a user may have chosen it for, and which a column of unknown origin may hold already.
func (b *Base) TakesBranches(node *column.Node) bool {
	if was := b.table.Columns.Replaces[node.ID]; was != 0 {
		for _, former := range b.table.Former {
			if typ, found := former.FindTypeByID(was); found {
				return column.KindOf(typ) != column.Struct
			}
		}
	}
	_, recorded := b.table.Columns.Sources[node.ID]
	return recorded && b.Source(node) != control.Stated
}
