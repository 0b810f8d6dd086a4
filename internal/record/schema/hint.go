package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/typename"
)

// Hint is what columns.types and columns.units say about one field and those inside it. A nil Hint says nothing.
type Hint struct {
	typ    iceberg.Type
	unit   column.Unit
	fields map[string]*Hint
	// spellings has typ and unit by the spelling of the name that they were given for.
	spellings map[string]*Hint
}

// NewHint reads columns.types and columns.units, and returns the hint for the row.
func NewHint(types, units map[string]string) (*Hint, error) {
	root := &Hint{}
	for _, path := range slices.Sorted(maps.Keys(types)) {
		typ, err := typename.Parse(types[path])
		if err != nil {
			return nil, fmt.Errorf("columns.types: %s: %w", path, err)
		}
		root.setType(path, typ)
	}
	for _, path := range slices.Sorted(maps.Keys(units)) {
		place := root.place(path)
		place.unit = column.UnitNamed(units[path])
		if place.unit == column.NoUnit {
			return nil, fmt.Errorf("columns.units: %s: %q is not s, ms, us or ns", path, units[path])
		}
		place.spelled(path).unit = place.unit
	}
	return root, nil
}

// KeepStructs says that the objects on the way to some columns must not be inferred as maps.
// Any hint does that, even an empty one.
func (h *Hint) KeepStructs(paths []string) {
	for _, path := range paths {
		h.place(path)
	}
}

func (h *Hint) place(path string) *Hint {
	for name := range strings.SplitSeq(column.Fold(path), ".") {
		if h.fields == nil {
			h.fields = map[string]*Hint{}
		}
		if h.fields[name] == nil {
			h.fields[name] = &Hint{}
		}
		h = h.fields[name]
	}
	return h
}

func (h *Hint) spelled(path string) *Hint {
	name := lastPart(path)
	if h.spellings == nil {
		h.spellings = map[string]*Hint{}
	}
	if h.spellings[name] == nil {
		h.spellings[name] = &Hint{}
	}
	return h.spellings[name]
}

func (h *Hint) setType(path string, typ iceberg.Type) {
	place := h.place(path)
	place.typ, place.spelled(path).typ = typ, typ
	if nested, ok := typ.(iceberg.NestedType); ok {
		for _, field := range nested.Fields() {
			place.setType(field.Name, field.Type)
		}
	}
}

// Type returns the type for a new column here, or nil. A unit alone asks for timestamptz, unless the value is a
// container.
func (h *Hint) Type(container bool) iceberg.Type {
	switch {
	case h == nil:
		return nil
	case h.typ == nil && h.unit != column.NoUnit && !container:
		return iceberg.TimestampTzType{}
	}
	return h.typ
}

// Variants counts the variants that the hint asks for, here and inside.
func (h *Hint) Variants() (n int) {
	if h == nil {
		return 0
	}
	if h.typ == (iceberg.VariantType{}) {
		return 1
	}
	for _, field := range h.fields {
		n += field.Variants()
	}
	return n
}

// Field returns the hint for a struct's field.
func (h *Hint) Field(name string) *Hint {
	if h == nil || h.fields == nil {
		return nil
	}
	for part := range strings.SplitSeq(column.Fold(name), ".") {
		h = h.fields[part]
		if h == nil {
			break
		}
	}
	return h
}

// Sample asks for the column at a path through structs. It is nil unless the hints give that column a type.
func (h *Hint) Sample(path string) *Sample {
	name, rest, nested := strings.Cut(path, ".")
	var field *Sample
	switch own := h.Field(name); {
	case !nested:
		field = SampleOf(own.Type(false))
	case own.Type(true) == nil || column.KindOf(own.typ) == column.Struct:
		field = own.Sample(rest)
	}
	if field == nil {
		return nil
	}
	field.Name = name
	parent := &Sample{Kinds: Only(column.Struct)}
	parent.AddField(field)
	return parent
}

// Inner returns the hint for a list's "element" or a map's "key" or "value". A path may omit "element" and "value".
func (h *Hint) Inner(word string) *Hint {
	if h == nil || word == "key" {
		return h.Field(word)
	}
	short := &Hint{unit: h.unit, fields: maps.Clone(h.fields)}
	delete(short.fields, word)
	if word == "value" {
		delete(short.fields, "key")
	}
	return short.under(h.fields[word])
}

// under returns h, overridden by whatever other sets.
func (h *Hint) under(other *Hint) *Hint {
	if h == nil || other == nil {
		return cmp.Or(h, other)
	}
	both := &Hint{typ: h.typ, unit: h.unit, fields: map[string]*Hint{}, spellings: map[string]*Hint{}}
	if other.typ != nil {
		both.typ = other.typ
	}
	if other.unit != column.NoUnit {
		both.unit = other.unit
	}
	maps.Copy(both.fields, h.fields)
	for name, field := range other.fields {
		both.fields[name] = both.fields[name].under(field)
	}
	maps.Copy(both.spellings, h.spellings)
	for name, spelled := range other.spellings {
		both.spellings[name] = both.spellings[name].under(spelled)
	}
	return both
}
