package schema

import (
	"slices"

	"github.com/icefence/icefence/internal/record/column"
)

// This file follows the aliases of Avro fields. A column's comment has a mark for each other name of its field, since a
// schema knows the names that came before it, but not those that came after.

// aliasing knows the names of one struct's fields, and those that the pending schema change will add. It identifies a
// field by a key that selects the field's column.
type aliasing struct {
	// byName is keyed by the columns' folded keys and names, and byAlias by the texts of their marks.
	byName, byAlias map[string]string
	// unmarked has, by a column's folded name, the aliases whose marks are still to be added.
	unmarked map[string][]string
}

func newAliasing(node *column.Node) *aliasing {
	a := &aliasing{byName: map[string]string{}, byAlias: map[string]string{}, unmarked: map[string][]string{}}
	if node == nil {
		return a
	}
	for _, former := range node.Former {
		a.byName[column.Fold(former.Key)] = former.Key
		if former.Now != nil {
			a.byName[column.Fold(former.Key)] = former.Now.Key
		}
		for _, alias := range former.Aliases {
			a.byAlias[alias] = former.Key
		}
	}
	for _, child := range slices.Backward(node.Children) {
		a.byName[column.Fold(child.Key)] = child.Key
		if !child.HasMadeName() {
			a.byName[column.Fold(child.Name)] = child.Key
		}
		for _, alias := range child.Aliases {
			a.byAlias[alias] = child.Key
		}
	}
	return a
}

// Follow is [Numbering.Names] for the fields of an Avro record. A field that has a column of its name keeps it, unless
// another field names it as an alias: then it is a new field that reuses the name, as in Avro's schema resolution.
func (n *Numbering) Follow(members []Member) (names []string, unmarked bool) {
	n.load()
	if n.aliasing == nil {
		n.aliasing = newAliasing(n.node)
	}
	a, names := n.aliasing, make([]string, len(members))
	// owners has the index of the member that fills each known field.
	owners := map[string]int{}
	for i, member := range members {
		names[i] = member.Name
		if key, known := a.byName[column.Fold(member.Name)]; known {
			owners[key] = i
		}
	}
	for i, member := range members {
		if _, known := a.byName[column.Fold(member.Name)]; known || member.Chosen {
			continue
		}
		if key, found := a.find(member, owners, members, names); found {
			if other, owned := owners[key]; owned {
				names[other] = unusedName(names[other], members)
			}
			names[i], owners[key] = key, i
		}
	}
	for _, name := range names {
		if _, known := a.byName[column.Fold(name)]; !known && !n.table.frozen {
			a.byName[column.Fold(name)] = name
		}
	}
	for i, member := range members {
		if !member.Chosen && !n.table.frozen && (member.Aliases != nil || names[i] != member.Name) {
			unmarked = n.giveAliases(names[i], append([]string{member.Name}, member.Aliases...)) || unmarked
		}
	}
	return names, unmarked
}

// find returns the field that a member was before or after a rename.
func (a *aliasing) find(member Member, owners map[string]int, members []Member, names []string) (string, bool) {
	for _, alias := range member.Aliases {
		key, known := a.byName[column.Fold(alias)]
		other, owned := owners[key]
		if known && (!owned || members[other].Name == alias && names[other] == alias && !members[other].Chosen) {
			return key, true
		}
	}
	for _, name := range append([]string{member.Name}, member.Aliases...) {
		key, known := a.byAlias[name]
		if _, owned := owners[key]; known && !owned {
			return key, true
		}
	}
	return "", false
}

func unusedName(name string, members []Member) string {
	for n := 2; ; n++ {
		made := column.MadeName(name, n)
		has := func(other Member) bool { return column.Fold(other.Name) == column.Fold(made) }
		if !slices.ContainsFunc(members, has) {
			return made
		}
	}
}

// giveAliases assigns to a field those of its names that no field has, and reports whether its column exists and lacks
// a mark.
func (n *Numbering) giveAliases(key string, aliases []string) (unmarked bool) {
	a, name, room := n.aliasing, column.Fold(key), maxMarks
	node := n.column(key)
	if node != nil {
		name, room = column.Fold(node.Name), maxMarks-len(node.Aliases)
	}
	for _, alias := range aliases {
		_, isName := a.byName[column.Fold(alias)]
		_, isAlias := a.byAlias[alias]
		if !isName && !isAlias && len(alias) <= column.MaxNameBytes && len(a.unmarked[name]) < room {
			a.byAlias[alias], a.unmarked[name] = key, append(a.unmarked[name], alias)
		}
	}
	return node != nil && a.unmarked[name] != nil
}

// marked returns a column's comment with the marks that it lacks. a may be nil.
func (a *aliasing) marked(name, comment string) string {
	if a == nil {
		return comment
	}
	for _, alias := range a.unmarked[name] {
		if !slices.Contains(column.AliasMark.In(comment), alias) {
			comment = column.AliasMark.Add(comment, alias)
		}
	}
	return comment
}
