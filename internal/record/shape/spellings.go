package shape

import (
	"iter"
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/schema"
)

// This file handles the keys of one object that differ only in case.

// namesOf yields the keys of an Object or a Map.
func namesOf(v *decode.Value) iter.Seq[string] {
	return func(yield func(string) bool) {
		for member := v.First; member != nil; member = member.Next {
			name := member.Name
			if v.Kind == decode.Map {
				name, member = string(member.AppendText(nil)), member.Next
			}
			if !yield(name) {
				return
			}
		}
	}
}

// displaced returns the keys of an object whose column belongs to another spelling in that object. The column's own
// spelling comes first, and else the last in the order of bytes, which prefers lower case. A table that gets no new
// column makes no such guess, and leaves the keys to be refused as duplicates.
func (p *Plan) displaced(f *field, v *decode.Value) map[string]bool {
	type claim struct {
		name string
		rank int
	}
	type seat struct {
		child  *field
		folded string
	}
	best, displaced := map[seat]claim{}, map[string]bool{}
	for name := range namesOf(v) {
		child, exact := f.index.Find(name)
		if child == nil || child == dropped {
			continue
		}
		own, at := claim{name: name}, seat{child, column.Fold(name)}
		if child.Key == name {
			own.rank = 2
		} else if exact {
			own.rank = 1
		}
		switch other, claimed := best[at]; {
		case !claimed:
			best[at] = own
		case other.name == name:
		case own.rank > other.rank || own.rank == other.rank && name > other.name:
			best[at], displaced[other.name] = own, true
		default:
			displaced[name] = true
		}
	}
	for name := range displaced {
		child, _ := f.index.Find(name)
		displaced[name] = !p.options.Frozen || best[seat{child, column.Fold(name)}].rank > 0
	}
	return displaced
}

// lookupAmong is [Plan.lookup] for a key of an object with displaced keys.
func (p *Plan) lookupAmong(parent *field, name string, displaced map[string]bool) *field {
	switch {
	case !displaced[name]:
		return p.lookup(parent, name)
	case p.options.Frozen:
		return dropped
	}
	return nil
}

// maxSpellings bounds the spellings of one key that a hint tells apart.
const maxSpellings = 16

// keyHints finds the hints for the keys of an object that have no column.
type keyHints struct {
	hint   *schema.Hint
	object *decode.Value
	// spellings has the object's keys by their folded form. It is nil until a key has a hint.
	spellings map[string][]string
}

func (k *keyHints) of(name string, displaced bool) *schema.Hint {
	own := k.hint.Field(name)
	if own == nil {
		return nil
	}
	if k.spellings == nil {
		k.spellings = map[string][]string{}
		for key := range namesOf(k.object) {
			if folded := column.Fold(key); len(k.spellings[folded]) < maxSpellings {
				k.spellings[folded] = append(k.spellings[folded], key)
			}
		}
	}
	all := k.spellings[column.Fold(name)]
	others := slices.DeleteFunc(slices.Clone(all), func(other string) bool { return other == name })
	return own.Among(name, others, displaced || slices.Max(all) > name)
}

// addKey is [Plan.addField] for a key that has no column. f is the key's struct, or nil if that has no column either.
func (p *Plan) addKey(parent *schema.Sample, f *field, name string, key *schema.Sample, columns *int) *schema.Sample {
	key.Name, key.Apart = name, f != nil && f.hasName(name)
	parent = p.countField(parent, key, columns)
	parent.AddKey(key)
	return parent
}

// hasName reports whether a struct has a field of that name or key, in any case.
func (f *field) hasName(name string) bool {
	if f.names == nil {
		f.names = map[string]bool{}
		for _, child := range f.Children {
			f.names[column.Fold(child.Name)], f.names[column.Fold(child.Key)] = true, true
		}
	}
	return f.names[column.Fold(name)]
}

// makeWayFor renames the members of row that have the name of own, a column that icefence adds, in any case.
func makeWayFor(row, own *decode.Value) {
	for member := row.First; member != nil; member = member.Next {
		if member == own || len(member.Name) != len(own.Name) || !strings.EqualFold(member.Name, own.Name) {
			continue
		}
		n := 2
		for row.Field(column.MadeName(member.Name, n)) != nil {
			n++
		}
		member.Name = column.MadeName(member.Name, n)
	}
}
