package schema

import (
	"cmp"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
)

// An integer column that takes times keeps its measure in the comment of the nearest field of a struct. The comment is
// part of the schema, so the catalog's commit ensures that only one worker chooses the measure. Tables store these
// marks, so they may never change.
const (
	valueMark = "[icefence counts "
	keyMark   = "[icefence counts keys in "
	markEnd   = "]"
)

// measureIn returns the measure that follows a mark in a comment, if any does.
func measureIn(comment, mark string) column.Measure {
	for _, rest := range strings.Split(comment, mark)[1:] {
		name, _, _ := strings.Cut(rest, markEnd)
		if measure := column.MeasureNamed(name); measure != (column.Measure{}) {
			return measure
		}
	}
	return column.Measure{}
}

// storedMeasure returns the measure that the table has for a column.
func storedMeasure(layout *column.Layout, node *column.Node) column.Measure {
	mark := valueMark
	for ; node.Parent.Kind != column.Struct; node = node.Parent {
		if node.Parent.Kind == column.Map && node == node.Parent.Children[0] {
			mark = keyMark
		}
	}
	field, _ := layout.Schema.FindFieldByID(node.ID)
	return measureIn(field.Doc, mark)
}

// withMeasures returns a field's comment with any missing measures that the votes ask for. An existing column keeps the
// measure of the earliest record, since it may have rows. A new column takes the finest measure.
func withMeasures(comment, mark string, typ iceberg.Type, place *votes, isNew bool) string {
	if place == nil {
		return comment
	}
	measure := place.firstMeasure
	switch typ := typ.(type) {
	case *iceberg.ListType:
		return withMeasures(comment, mark, typ.Element, place.element, isNew)
	case *iceberg.MapType:
		comment = withMeasures(comment, keyMark, typ.KeyType, place.key, isNew)
		return withMeasures(comment, mark, typ.ValueType, place.element, isNew)
	case iceberg.Int64Type:
		if isNew {
			measure = place.finestMeasure
		}
	case iceberg.Int32Type:
	default:
		return comment
	}
	if measure == (column.Measure{}) || measureIn(comment, mark) != (column.Measure{}) {
		return comment
	}
	return strings.TrimPrefix(comment+" "+mark+measure.String()+markEnd, " ")
}

// Remeasured returns the comment that goes with a column whose type changes. Times that become integers are counted in
// unit, or else as Iceberg stores them. Any other change keeps the comment.
func Remeasured(comment string, isKey bool, from, to iceberg.Type, unit column.Unit) string {
	measure := column.Measure{Of: column.Timestamp, Unit: cmp.Or(unit, column.Micros)}
	switch was, kind := column.KindOf(from), column.KindOf(to); {
	case kind != column.Int && kind != column.Long:
		return comment
	case was == column.Date && unit == column.NoUnit:
		measure = column.Measure{Of: column.Date}
	case was == column.Time:
		measure.Of = column.Time
	case was == column.TimestampNs || was == column.TimestampTzNs:
		measure.Unit = cmp.Or(unit, column.Nanos)
	case was != column.Date && was != column.Timestamp && was != column.TimestampTz:
		return comment
	}
	mark := valueMark
	if isKey {
		mark = keyMark
	}
	comment = strings.Replace(comment, mark+measureIn(comment, mark).String()+markEnd, "", 1)
	return strings.TrimSpace(strings.TrimSpace(comment) + " " + mark + measure.String() + markEnd)
}

func (v *votes) addMeasure(measure column.Measure) {
	if v.firstMeasure == (column.Measure{}) {
		v.firstMeasure, v.finestMeasure = measure, measure
	}
	if measure.Unit > v.finestMeasure.Unit && (measure.Of == column.Time) == (v.firstMeasure.Of == column.Time) {
		v.finestMeasure = measure
	}
}

// addMeasures notes the measures of an existing field.
func (b *builder) addMeasures(fields []iceberg.NestedField, id int, place *votes) {
	for i, field := range fields {
		if field.ID == id {
			fields[i].Doc = withMeasures(field.Doc, valueMark, field.Type, place, false)
			b.changed = b.changed || fields[i].Doc != field.Doc
		}
	}
}

// Unit returns the unit that the settings give here, if any.
func (h *Hint) Unit() column.Unit {
	if h == nil {
		return column.NoUnit
	}
	return h.unit
}
