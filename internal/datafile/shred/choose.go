// Package shred splits a variant column into the columns that a Parquet file stores for it, as Parquet's specification
// of variant shredding describes them.
package shred

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/variant"
)

// The names of a variant's parts in a file.
const (
	Metadata   = "metadata"
	Value      = "value"
	TypedValue = "typed_value"
)

const (
	// A sample has at most this many variants and bytes, and counts this many different places in them.
	sampleValues, sampleBytes, samplePlaces = 256, 1 << 20, 1 << 14
	// A place is frequent if one variant in this many has it.
	frequentOneIn = 10
	// maxTyped bounds a variant's typed columns, and maxInArrays those inside arrays. Each element of an array costs an
	// entry in every such column, even if it is empty.
	maxTyped, maxInArrays = 128, 32
	maxDepth              = 8
	maxKeyBytes           = 255
	// outlierOneIn is how rare a scale must be to stay out of a decimal column.
	outlierOneIn = 50
	longDigits   = 18
)

// kinds has the kind of typed column that takes each primitive. Decimal stands for all exact numbers. The types that
// are missing stay encoded, since some readers know no typed column for them.
var kinds = [variant.Array + 1]column.Kind{
	variant.True: column.Boolean, variant.False: column.Boolean,
	variant.Int8: column.Decimal, variant.Int16: column.Decimal, variant.Int32: column.Decimal,
	variant.Int64: column.Decimal, variant.Decimal4: column.Decimal, variant.Decimal8: column.Decimal,
	variant.Decimal16: column.Decimal, variant.Float: column.Float, variant.Double: column.Double,
	variant.Date: column.Date, variant.Timestamp: column.Timestamp, variant.TimestampTz: column.TimestampTz,
	variant.String: column.String, variant.Binary: column.Binary,
	variant.Object: column.Struct, variant.Array: column.List,
}

var types = map[column.Kind]iceberg.Type{
	column.Boolean: iceberg.BooleanType{}, column.Float: iceberg.Float32Type{}, column.Double: iceberg.Float64Type{},
	column.Date: iceberg.DateType{}, column.Timestamp: iceberg.TimestampType{},
	column.TimestampTz: iceberg.TimestampTzType{}, column.String: iceberg.StringType{},
	column.Binary: iceberg.BinaryType{},
}

// place counts what a sample has at one path. It does not count nulls, which suit any column.
type place struct {
	values int32
	byKind [column.List + 1]int32
	// The exact numbers: how many have each scale, how many are integers, and the most digits before the point.
	byScale     *[variant.MaxDigits + 1]int32
	integers    int32
	wholeDigits int

	fields  map[string]*place
	element *place

	inArray, chosen bool
}

// sample counts some of a column's variants.
type sample struct {
	root             place
	variants, places int
	metadata         variant.Metadata
}

// choose returns the type of typed_value for a column that has the leaves' variants, or nil if nothing is worth it.
func choose(leaves []column.Leaf) iceberg.Type {
	var s sample
	s.take(leaves)
	candidates := s.primitives(nil, &s.root)
	slices.SortStableFunc(candidates, func(a, b *place) int {
		return cmp.Compare(min(int(b.values), s.variants), min(int(a.values), s.variants))
	})
	typed, inArrays := 0, 0
	for _, p := range candidates {
		if typed == maxTyped || p.inArray && inArrays == maxInArrays {
			continue
		}
		p.chosen, typed = true, typed+1
		if p.inArray {
			inArrays++
		}
	}
	return s.typeOf(&s.root)
}

// take counts variants from all over the leaves. Its steps are uneven, so that it cannot fall in step with records
// whose shapes take turns.
func (s *sample) take(leaves []column.Leaf) {
	values, size := 0, 0
	for i := range leaves {
		values, size = values+leaves[i].Values(), size+len(leaves[i].Data)
	}
	const goldenRatio = 0x9e3779b97f4a7c15
	step := uint64(max(values/sampleValues, size/sampleBytes, 1))
	var at, next uint64
	for i := range leaves {
		data := leaves[i].Data
		for _, length := range leaves[i].Lens {
			if at == next {
				var value variant.Value
				s.metadata, value = variant.Split(data[:length])
				s.count(&s.root, value, 0)
				s.variants++
				next = uint64(s.variants)*step + uint64(s.variants)*goldenRatio>>32%step
			}
			data, at = data[length:], at+1
		}
	}
}

func (s *sample) count(p *place, v variant.Value, depth int) {
	typ := v.Type()
	if typ == variant.Null {
		return
	}
	p.values++
	p.byKind[kinds[typ]]++
	switch {
	case kinds[typ] == column.Decimal:
		p.countNumber(v)
	case depth == maxDepth:
	case typ == variant.Array:
		if p.element == nil {
			p.element = &place{inArray: true}
		}
		members := v.Members()
		for i := range members.Len {
			s.count(p.element, members.At(i), depth+1)
		}
	case typ == variant.Object:
		members := v.Members()
		for i := range members.Len {
			if field := s.field(p, s.metadata.Key(members.ID(i))); field != nil {
				s.count(field, members.At(i), depth+1)
			}
		}
	}
}

// field returns nil for a new key once the sample is full.
func (s *sample) field(object *place, key []byte) *place {
	field := object.fields[string(key)]
	if field == nil && s.places < samplePlaces {
		if object.fields == nil {
			object.fields = map[string]*place{}
		}
		field = &place{inArray: object.inArray}
		object.fields[string(key)] = field
		s.places++
	}
	return field
}

func (p *place) countNumber(v variant.Value) {
	if p.byScale == nil {
		p.byScale = new([variant.MaxDigits + 1]int32)
	}
	unscaled, scale := v.Decimal()
	p.byScale[scale]++
	if v.Type().IsInteger() {
		p.integers++
	}
	for p.wholeDigits+scale < variant.MaxDigits && !variant.Fits(unscaled, p.wholeDigits+scale) {
		p.wholeDigits++
	}
}

// steadyKind returns the kind of over half of a place's values, if that kind is frequent. p may be nil.
func (s *sample) steadyKind(p *place) column.Kind {
	if p != nil {
		for kind, count := range p.byKind {
			if 2*count > p.values && int(count)*frequentOneIn >= s.variants {
				return column.Kind(kind)
			}
		}
	}
	return column.Unsupported
}

// steadyKeys returns, in order, the keys of an object that may name a column. Some readers ignore case in names, so of
// the keys that differ only in case it takes the most frequent.
func (s *sample) steadyKeys(object *place) []string {
	byFolded := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(object.fields)) {
		field := object.fields[key]
		if s.steadyKind(field) == column.Unsupported || key == "" || len(key) > maxKeyBytes ||
			strings.ContainsFunc(key, unicode.IsControl) {
			continue
		}
		if rival, taken := byFolded[column.Fold(key)]; !taken || field.values > object.fields[rival].values {
			byFolded[column.Fold(key)] = key
		}
	}
	return slices.Sorted(maps.Values(byFolded))
}

// primitives appends the places at or under p that could have a typed column.
func (s *sample) primitives(found []*place, p *place) []*place {
	switch s.steadyKind(p) {
	case column.Unsupported:
	case column.List:
		found = s.primitives(found, p.element)
	case column.Struct:
		for _, key := range s.steadyKeys(p) {
			found = s.primitives(found, p.fields[key])
		}
	default:
		found = append(found, p)
	}
	return found
}

// typeOf returns the type of a place's typed_value, or nil if nothing at or under it was chosen.
func (s *sample) typeOf(p *place) iceberg.Type {
	switch kind := s.steadyKind(p); {
	case kind == column.List:
		if element := s.typeOf(p.element); element != nil {
			return &iceberg.ListType{ElementID: noID, Element: pairOf(element), ElementRequired: true}
		}
	case kind == column.Struct:
		var fields []iceberg.NestedField
		for _, key := range s.steadyKeys(p) {
			if typ := s.typeOf(p.fields[key]); typ != nil {
				fields = append(fields, iceberg.NestedField{ID: noID, Name: key, Type: pairOf(typ), Required: true})
			}
		}
		if fields != nil {
			return &iceberg.StructType{FieldList: fields}
		}
	case kind == column.Unsupported || !p.chosen:
	case kind == column.Decimal:
		return p.numberType()
	default:
		return types[kind]
	}
	return nil
}

// numberType returns the narrowest type that holds nearly all of a place's exact numbers.
func (p *place) numberType() iceberg.Type {
	numbers := p.byKind[column.Decimal]
	outliers := numbers / outlierOneIn
	if numbers-p.integers <= outliers {
		return iceberg.Int64Type{}
	}
	scale := 0
	for rest := numbers - p.byScale[0]; rest > outliers; rest -= p.byScale[scale] {
		scale++
	}
	if p.wholeDigits+scale <= longDigits {
		return iceberg.DecimalTypeOf(longDigits, scale)
	}
	return iceberg.DecimalTypeOf(variant.MaxDigits, min(scale, variant.MaxDigits-p.wholeDigits))
}
