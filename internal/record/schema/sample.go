// Package schema chooses the columns for fields that a table lacks. It is pure.
// Its choices end up in users' tables, so they may never change.
package schema

import (
	"bytes"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
)

const maxDecimalDigits = 38

// Kinds is the set of column kinds that suit a value. A string column suits any value, and is not listed.
type Kinds uint32

// numeric is in the Kinds of numbers that some numeric kind suits, even if no one kind suits them all.
const numeric Kinds = 1 << 31

// Only returns the set of one kind.
func Only(kind column.Kind) Kinds { return 1 << kind }

// NumberKinds returns what suits a number.
func NumberKinds(text []byte) Kinds {
	var kinds Kinds
	if column.IsInteger(text) {
		if len(bytes.TrimPrefix(text, []byte("-"))) > maxDecimalDigits {
			return 0
		}
		kinds = Only(column.Decimal)
		if _, ok := column.ParseLong(text); ok {
			kinds |= Only(column.Long)
		}
	}
	if _, ok := column.ParseFloat(text, 64); ok {
		kinds |= Only(column.Double)
	}
	if kinds != 0 {
		kinds |= numeric
	}
	return kinds
}

// TextKinds returns what suits a string.
func TextKinds(text []byte) Kinds {
	switch at, zoned, ok := column.ParseTimestamp(text); {
	case !ok || !at.InRange():
		return 0
	case zoned:
		return Only(column.TimestampTz)
	}
	return Only(column.Timestamp) | Only(column.TimestampTz)
}

// Sample describes one record's fields that have no column yet, with the existing fields that enclose them. It leaves
// out whatever has no type, such as null and empty lists. A nil Sample is empty.
type Sample struct {
	// Name is the field's name, or empty for the root and for an element.
	Name string
	// Apart says that the field is a key which needs a column of its own, although another key or a column's name is
	// the same in some case.
	Apart bool
	// Kinds suit every value that the record has in this place.
	Kinds Kinds
	// Type is the type that a hint or a writer schema declares, or nil. Of a nested type, only the kind counts.
	Type iceberg.Type
	// Union says that Type is the struct of an Avro union.
	Union bool
	// Widens says that the column exists, but needs to be widened to Type or to be given a Measure.
	Widens bool
	// Optional says that the column exists and is required, and needs to take NULL.
	Optional bool
	// Measure is set for a time, in case its column is an integer.
	Measure column.Measure
	// Members counts all the keys of an object that inference may make a struct or a map. Otherwise it is 0.
	Members int
	Fields  []*Sample
	// Element covers a list's elements or a map's values.
	Element *Sample
	// Key covers the keys of a new map.
	Key *Sample

	byName map[string]*Sample
	// twins has the folded names of the keys that AddKey set apart.
	twins map[string]bool
	// fromSchema says that Type comes from a writer schema, and not from a value.
	fromSchema bool
}

// SampleOf returns the sample that asks for a type, or nil if nothing of it could be stored.
func SampleOf(typ iceberg.Type) *Sample {
	sample := &Sample{Type: typ}
	switch typ := typ.(type) {
	case nil:
		return nil
	case *iceberg.StructType:
		for _, field := range typ.FieldList {
			if member := SampleOf(field.Type); member != nil {
				member.Name = field.Name
				sample.AddKey(member)
			}
		}
	case *iceberg.ListType:
		sample.Element = SampleOf(typ.Element)
	case *iceberg.MapType:
		sample.Key, sample.Element = SampleOf(typ.KeyType), SampleOf(typ.ValueType)
	default:
		return sample
	}
	return sample.OrNil()
}

// Declared notes that the sample's types come from a writer schema, and returns the sample.
func (s *Sample) Declared() *Sample {
	if s != nil {
		s.fromSchema = s.Type != nil
		s.Key.Declared()
		s.Element.Declared()
		for _, field := range s.Fields {
			field.Declared()
		}
	}
	return s
}

// OrNil returns nil for the sample of a container with nothing in it.
func (s *Sample) OrNil() *Sample {
	if len(s.Fields) == 0 && s.Element == nil && (s.Key == nil || !s.Key.Widens) {
		return nil
	}
	return s
}

// Merge returns a sample that covers s and other, and may change both. A type that s declares stays.
func (s *Sample) Merge(other *Sample) *Sample {
	if s == nil {
		return other
	}
	if other != nil && other.Widens && s.Optional && s.Type == nil {
		s.Type, s.Widens = other.Type, true
	}
	s.Optional = s.Optional || other != nil && other.Optional
	if other != nil && s.Measure == (column.Measure{}) {
		s.Measure = other.Measure
	}
	if s.isInferred(column.Struct) && other.isInferred(column.Map) {
		s.toMap()
	} else if s.isInferred(column.Map) && other.isInferred(column.Struct) {
		other.toMap()
	}
	if other != nil && (s.Type == nil || other.Kinds == Only(column.KindOf(s.Type))) {
		s.Kinds, s.Members = s.Kinds&other.Kinds, max(s.Members, other.Members)
		s.Key, s.Element = s.Key.Merge(other.Key), s.Element.Merge(other.Element)
		for _, field := range other.Fields {
			s.AddField(field)
		}
	}
	return s
}

// AddField adds a field, or merges it with the one of the same name.
func (s *Sample) AddField(field *Sample) {
	name := field.slot()
	if known := s.byName[name]; known != nil {
		known.Merge(field)
		return
	}
	if s.byName == nil {
		s.byName = map[string]*Sample{}
	}
	s.byName[name] = field
	s.Fields = append(s.Fields, field)
}

// Columns bounds from above how many leaf columns the sample needs.
func (s *Sample) Columns() int {
	switch {
	case s == nil || s.Widens || s.Optional && s.OrNil() == nil:
		return 0
	case s.OrNil() == nil:
		return 1
	}
	columns := s.Key.Columns() + s.Element.Columns()
	for _, field := range s.Fields {
		columns += field.Columns()
	}
	return columns
}
