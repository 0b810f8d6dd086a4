package schema

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/tablefmt"
)

// This file names the columns of new keys.

// metadataColumns are the names that Iceberg reserves, and then those that Arrow does. Spark refuses to select a column
// with one of the first, and PyIceberg cannot read a table that has one of the others.
var metadataColumns = []string{
	"_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number",
	"__filename", "__fragment_index", "__batch_index", "__last_in_fragment",
}

func isReserved(path string) bool {
	folded := column.Fold(path)
	return slices.Contains(metadataColumns, path) || folded == tablefmt.OriginColumn || folded == tablefmt.RescuedColumn
}

// slot is what a field is gathered under: one slot for all spellings, unless the field is apart. No folded name has a
// capital, so the two kinds of slot never meet.
func (s *Sample) slot() string {
	if s.Apart {
		return "A" + s.Name
	}
	return column.Fold(s.Name)
}

// AddKey is [Sample.AddField] for a key that has no column. All such keys of a sample must come from one object, so
// that those which differ only in case are set apart.
func (s *Sample) AddKey(field *Sample) {
	folded := column.Fold(field.Name)
	if twin := s.byName[folded]; twin != nil && !field.Apart && twin.Name != field.Name {
		if s.twins == nil {
			s.twins = map[string]bool{}
		}
		delete(s.byName, folded)
		twin.Apart, s.twins[folded] = true, true
		s.byName[twin.slot()] = twin
	}
	field.Apart = field.Apart || s.twins[folded]
	s.AddField(field)
}

// inNamingOrder returns a struct's new fields in the order in which they get names. Those that may have to yield to
// another come last, in an order that does not depend on the records'. Where spellings are apart, the votes for all of
// them together say nothing about either, and are left out.
func (b *builder) inNamingOrder(fields []*votes, prefix string) []*votes {
	apart, present := map[string]bool{}, map[string]bool{}
	for _, field := range fields {
		folded := column.Fold(field.name)
		apart[folded], present[folded] = apart[folded] || field.apart, true
	}
	var first, last []*votes
	for _, field := range fields {
		folded := column.Fold(field.name)
		yields := field.apart || !b.takesName(field, prefix, b.cased(field.name))
		for i, c := range folded {
			yields = yields || c == '.' && present[folded[:i]]
		}
		switch {
		case apart[folded] && !field.apart:
		case yields:
			last = append(last, field)
		default:
			first = append(first, field)
		}
	}
	slices.SortFunc(last, func(a, b *votes) int { return cmp.Compare(b.name, a.name) })
	return append(first, last...)
}

func (b *builder) cased(name string) string {
	if b.base.Lowercase {
		return column.Fold(name)
	}
	return name
}

// name returns the name of a new field, its comment, and its votes as the hints for that name leave them.
func (b *builder) name(field *votes, prefix string) (name, comment string, hinted *votes) {
	key := column.ShortKey(field.name)
	name, hinted = b.cased(field.name), field
	marked := field.apart
	for n := 1; !b.takesName(hinted, prefix, name); n++ {
		name, marked = b.cased(column.MadeName(key, n)), true
		hinted = field.under(b.base.Hint.at(prefix).Field(name))
	}
	if marked || b.base.onceMarked[prefix+name] {
		comment = column.KeyMark.Add("", key)
	}
	return name, comment, hinted
}

func (b *builder) takesName(field *votes, prefix, name string) bool {
	return name != "" && len(name) <= column.MaxNameBytes && b.isFree(field, prefix+name)
}

// isFree reports whether a field could have a full name. The parts of a list or map cannot choose their own names, so
// theirs must be free too.
func (b *builder) isFree(field *votes, path string) bool {
	if field == nil {
		return true
	}
	if folded := column.Fold(path); b.base.taken[folded] || b.taken[folded] || isReserved(path) {
		return false
	}
	switch field.winner() {
	case column.List:
		return b.isFree(field.element, path+".element")
	case column.Map:
		return b.isFree(&votes{}, path+".key") && b.isFree(field.element, path+".value")
	default:
		return true
	}
}

// under returns the votes with the types that a hint gives. It is for the hints of a made-up name, which no sample
// could know.
func (v *votes) under(hint *Hint) *votes {
	if v == nil || hint == nil {
		return v
	}
	kind := v.winner()
	if sample := SampleOf(hint.Type(kind >= column.Struct)); sample != nil {
		stated := &votes{name: v.name, apart: v.apart}
		stated.add(sample)
		return stated
	}
	hinted, word := *v, "element"
	if kind == column.Map {
		word = "value"
	}
	hinted.element, hinted.fields = v.element.under(hint.Inner(word)), nil
	for _, field := range v.fields {
		hinted.fields = append(hinted.fields, field.under(hint.Field(field.name)))
	}
	return &hinted
}

// at returns the hint for the struct whose fields' full names start with prefix.
func (h *Hint) at(prefix string) *Hint {
	for name := range strings.SplitSeq(prefix, ".") {
		switch name {
		case "":
		case "element", "value":
			h = h.Inner(name)
		default:
			h = h.Field(name)
		}
	}
	return h
}

// Among returns what a field's hint says of one of several keys that differ only in case. A hint that is spelled as one
// of them is for that one. Any other spelling is for the key whose column has no made-up name.
func (h *Hint) Among(key string, others []string, hasMadeName bool) *Hint {
	if h == nil || len(others) == 0 {
		return h
	}
	own := &Hint{fields: h.fields}
	for _, spelling := range slices.Sorted(maps.Keys(h.spellings)) {
		isOther := func(other string) bool { return lastPart(other) == spelling }
		if !hasMadeName && !slices.ContainsFunc(others, isOther) {
			own = own.under(h.spellings[spelling])
		}
	}
	return own.under(h.spellings[lastPart(key)])
}

func lastPart(path string) string { return path[strings.LastIndex(path, ".")+1:] }

// ofField returns the hint for a struct's field. A column with a mark is named by its key too.
func (h *Hint) ofField(node *column.Node) *Hint {
	byKey := h.Field(node.Key)
	if byKey != nil {
		var others []string
		for _, other := range node.Parent.Children {
			if other != node && column.Fold(other.Key) == column.Fold(node.Key) {
				others = append(others, other.Key)
			}
		}
		byKey = byKey.Among(node.Key, others, node.HasMadeName())
	}
	if column.Fold(node.Name) == column.Fold(node.Key) {
		return byKey
	}
	return byKey.under(h.Field(node.Name))
}
