package schema

import (
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
)

// preferred orders the kinds that inference may choose, for when several kinds suit the same number of records.
var preferred = [...]column.Kind{
	column.Boolean, column.Long, column.Decimal, column.Double,
	column.Timestamp, column.TimestampTz, column.Struct, column.List, column.Map,
}

// votes adds up the samples of many records for one field. Each record has one vote.
type votes struct {
	name         string
	apart        bool
	records      int
	suited       [len(preferred)]int
	fields       []*votes
	byName       map[string]*votes
	key, element *votes
	// declared suits all the declared types. It needs no majority.
	declared iceberg.Type
	// union is the [Sample.Union] of the declared types.
	union    bool
	optional bool
	// fromSchema says that a writer schema gave a type, and numbers counts the records that have only numbers here.
	fromSchema bool
	numbers    int
	// These are the measures that an integer column could get.
	firstMeasure, finestMeasure column.Measure
}

func (v *votes) add(sample *Sample) {
	if v.declared != nil && sample.Type != nil && v.union != sample.Union {
		return // The first form makes the column, and the other is fitted to it as it would be in a later batch.
	}
	v.records, v.union = v.records+1, v.union || sample.Union
	v.addMeasure(sample.Measure)
	v.fromSchema = v.fromSchema || sample.fromSchema
	if sample.Kinds&numeric != 0 {
		v.numbers++
	}
	for i, kind := range preferred {
		if sample.Kinds&Only(kind) != 0 {
			v.suited[i]++
		}
	}
	v.declared, v.optional = common(v.declared, sample.Type), v.optional || sample.Optional
	v.key, v.element = v.key.with(sample.Key), v.element.with(sample.Element)
	for _, field := range sample.Fields {
		name := field.slot()
		if v.byName[name] == nil {
			if v.byName == nil {
				v.byName = map[string]*votes{}
			}
			v.byName[name] = &votes{name: field.Name, apart: field.Apart}
			v.fields = append(v.fields, v.byName[name])
		}
		v.byName[name].add(field)
	}
}

func (v *votes) source() control.TypeSource {
	if v.fromSchema {
		return control.Declared
	}
	return control.Guessed
}

func (v *votes) isOptional() bool { return v != nil && v.optional }

func (v *votes) with(sample *Sample) *votes {
	if sample != nil {
		if v == nil {
			v = &votes{}
		}
		v.add(sample)
	}
	return v
}

// cost counts the sample's leaves that have no votes yet.
func (v *votes) cost(sample *Sample) int {
	if v == nil || sample == nil {
		return sample.Columns()
	}
	cost := v.key.cost(sample.Key) + v.element.cost(sample.Element)
	for _, field := range sample.Fields {
		cost += v.byName[field.slot()].cost(field)
	}
	return cost
}

// winner is the kind that suits the most records, if that is over half of them. Otherwise it is String, which suits
// all.
func (v *votes) winner() column.Kind {
	switch v.declared.(type) {
	case nil:
	case *iceberg.MapType:
		return column.Map // Its declared values may have no type.
	default:
		return column.KindOf(v.declared)
	}
	return v.mostSuited(column.String, v.records/2)
}

// rescuingWinner is [votes.winner] for a table that rescues what does not fit. A field of nothing but numbers then
// needs no majority.
func (v *votes) rescuingWinner() column.Kind {
	if v.declared == nil && v.numbers > 0 && v.numbers == v.records {
		return v.mostSuited(column.Double, 0)
	}
	return v.winner()
}

// mostSuited returns the kind that suits the most records, or otherwise if none suits more than least.
func (v *votes) mostSuited(otherwise column.Kind, least int) column.Kind {
	winner, most := otherwise, least
	for i, kind := range preferred {
		if v.suited[i] > most {
			winner, most = kind, v.suited[i]
		}
	}
	return winner
}
