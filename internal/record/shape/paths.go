package shape

import (
	"cmp"
	"maps"
	"strings"
	"unicode/utf8"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// pathNode is one step of the paths in include, exclude and rename. It is nil for a field that no path names.
type pathNode struct {
	fields map[string]*pathNode
	// picks says that only the fields on the way to an included field are kept.
	picks, included, excluded bool
	// newNames is keyed by exact spelling, so that keys which differ only in case can be told apart. newName is for any
	// other spelling.
	newNames map[string]string
	newName  string
	// isMap says that a hint, a writer schema or the table treats the object or list of pairs at this path as a map.
	isMap bool
	// elements caches the result of inList.
	elements *pathNode
	// visit numbers the objects projected here. A renamed field is in the current one if its seenIn equals that.
	visit, seenIn uint64
}

// at creates the nodes of a path and returns the last. It calls step, unless step is nil, for each earlier node.
func (p *pathNode) at(path string, step func(*pathNode)) *pathNode {
	for name := range strings.SplitSeq(column.Fold(path), ".") {
		if step != nil {
			step(p)
		}
		if p.fields == nil {
			p.fields = map[string]*pathNode{}
		}
		if p.fields[name] == nil {
			p.fields[name] = &pathNode{}
		}
		if name == column.EmptyName {
			p.fields[""] = p.fields[name]
		}
		p = p.fields[name]
	}
	return p
}

// field returns the node of a field. It also finds a name that contains dots.
func (p *pathNode) field(name string) *pathNode {
	if p.fields == nil {
		return nil
	}
	if isPlainName(name) {
		return p.fields[name]
	}
	for part := range strings.SplitSeq(column.Fold(name), ".") {
		p = p.fields[part]
		if p == nil {
			break
		}
	}
	return p
}

// isPlainName reports whether a name is its own folded path of one part, as most are.
func isPlainName(name string) bool {
	for i := range len(name) {
		if c := name[i]; c == '.' || 'A' <= c && c <= 'Z' || c >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// inList returns the node of a list's elements. A path may name them "element", as the table's schema does, or omit
// that.
func (p *pathNode) inList() *pathNode {
	named := p.fields["element"]
	if named == nil || named.fields == nil {
		return p
	}
	if p.elements == nil {
		short := *p
		short.fields = maps.Clone(p.fields)
		delete(short.fields, "element")
		p.elements = short.with(named)
	}
	return p.elements
}

// inMap returns the node of a map's values, which a path names "value".
func (p *pathNode) inMap() *pathNode {
	if named := p.fields["value"]; named != nil && named.fields != nil {
		return named
	}
	return nil
}

// with returns the union of two nodes.
func (p *pathNode) with(other *pathNode) *pathNode {
	if p == nil || other == nil || p == other {
		return cmp.Or(p, other)
	}
	both := &pathNode{
		picks: p.picks || other.picks, included: p.included || other.included, excluded: p.excluded || other.excluded,
		isMap: p.isMap || other.isMap, newName: cmp.Or(p.newName, other.newName), newNames: map[string]string{},
	}
	for _, one := range []*pathNode{other, p} {
		maps.Copy(both.newNames, one.newNames)
		for name, field := range one.fields {
			if both.fields == nil {
				both.fields = map[string]*pathNode{}
			}
			both.fields[name] = field.with(both.fields[name])
		}
	}
	return both
}

// project fills dst with what the paths keep of src. It does not change src, which other tables and copies read too.
// whole says that an enclosing field is included with all that is in it.
func (p *pathNode) project(tree *decode.Tree, dst, src *decode.Value, whole bool) {
	if p != nil && p.picks && !p.included && !whole && !src.IsContainer() && src.Kind != decode.Null {
		return // Only fields inside src are included, and src has no fields.
	}
	dst.Become(src)
	if p == nil || p.fields == nil {
		return
	}
	if !src.IsContainer() {
		dst.Withheld = (src.Kind == decode.Text || src.Kind == decode.Bytes) && p.excludesAny()
		return
	}
	dst.Withheld = src.Kind == decode.Object && !p.isMap && p.inMap().excludesAny()
	dst.Open(src.Kind)
	p.projectMembers(tree, dst, src, whole || p.included)
}

func (p *pathNode) projectMembers(tree *decode.Tree, dst, src *decode.Value, whole bool) {
	p.visit++
	renamedTwice := false
	for member := src.First; member != nil; member = member.Next {
		switch {
		case member.Entry:
			if inner, kept := p.inEntry(member, whole); kept {
				inner.project(tree, tree.Add(dst, ""), member, whole)
			}
		case src.Kind == decode.List && p.isMap && isPair(member):
			if inner, kept := p.entry(member.First, whole); kept {
				pair := tree.Add(dst, "")
				pair.Open(decode.List)
				tree.Add(pair, "").Become(member.First)
				inner.project(tree, tree.Add(pair, ""), member.First.Next, whole)
			}
		case src.Kind == decode.List:
			element := tree.Add(dst, "")
			p.inList().project(tree, element, member, whole)
			// The list may be a key and its value.
			element.Withheld = element.Withheld || !member.IsContainer() && p.inList().excludesAny()
		case src.Kind == decode.Object:
			if inner := p.member(member.Name); p.keeps(inner, whole) {
				inner.project(tree, tree.Add(dst, inner.nameFor(member.Name)), member, whole)
				if inner != nil && inner.newName != "" {
					renamedTwice, inner.seenIn = renamedTwice || inner.seenIn == p.visit, p.visit
				}
			}
		default:
			key := member
			member = key.Next
			if inner, kept := p.entry(key, whole); kept {
				tree.Add(dst, "").Become(key)
				inner.project(tree, tree.Add(dst, ""), member, whole)
			}
		}
	}
	if renamedTwice {
		p.renameOnlyAsSpelled(dst, src, whole)
	}
}

// renameOnlyAsSpelled gives a key its own name back if its rename is spelled as another key of the object. dst is the
// projection of src.
func (p *pathNode) renameOnlyAsSpelled(dst, src *decode.Value, whole bool) {
	spelled := map[string]bool{}
	for name := range namesOf(src) {
		if inner := p.member(name); inner != nil && inner.newNames[lastPart(name)] != "" {
			spelled[column.Fold(name)] = true
		}
	}
	projected := dst.First
	for name := range namesOf(src) {
		if inner := p.member(name); p.keeps(inner, whole) {
			if spelled[column.Fold(name)] && inner.newNames[lastPart(name)] == "" {
				projected.Name = name
			}
			projected = projected.Next
		}
	}
}

// member returns the node of an Object's member.
func (p *pathNode) member(name string) *pathNode {
	if p.isMap {
		return p.field(name).with(p.inMap())
	}
	return p.field(name)
}

// entry returns the node of a map's value. A path names a map's key as it would a field. A model's key is Null, and
// stands for all keys.
func (p *pathNode) entry(key *decode.Value, whole bool) (inner *pathNode, kept bool) {
	if key.Kind == decode.Null {
		return p.inMap(), true
	}
	inner = p.field(string(key.AppendText(nil))).with(p.inMap())
	return inner, p.keeps(inner, whole)
}

// inEntry returns the node of an entry in a list of entries. The list's column may be a map or a list of structs, so
// paths may name the entry either way: by its key, or through the fields "key" and "value".
func (p *pathNode) inEntry(entry *decode.Value, whole bool) (inner *pathNode, kept bool) {
	fields, key := *p.inList(), orNull(entry.Field("key"))
	fields.isMap = false
	var byKey *pathNode
	switch named := p.field(string(key.AppendText(nil))); {
	case key.Type != nil && fields.fields["key"] == nil && fields.fields["value"] == nil:
		byKey = &pathNode{included: true} // A model's key stands for all keys.
	case key.Kind != decode.Null && named != nil:
		byKey = new(*named)
		byKey.newName, byKey.newNames = "", nil
	}
	inner, kept = fields.with(&pathNode{fields: map[string]*pathNode{"value": byKey}}), byKey == nil || !byKey.excluded
	if inner.fields["key"] != nil {
		return inner, kept
	}
	inner.fields["key"] = &pathNode{included: true}
	return inner, kept && (whole || !inner.picks || inner.keeps(inner.fields["value"], whole))
}

// orNull returns a Null for a member that is missing.
func orNull(v *decode.Value) *decode.Value {
	if v == nil {
		return &decode.Value{}
	}
	return v
}

// markMaps notes where a type has maps, which JSON spells as objects or lists. The type may have old or new names.
func (p *pathNode) markMaps(typ iceberg.Type) {
	if p == nil || p.fields == nil {
		return
	}
	switch typ := typ.(type) {
	case *iceberg.StructType:
		for _, field := range typ.FieldList {
			p.field(field.Name).markMaps(field.Type)
			for _, inner := range p.fields {
				if strings.EqualFold(inner.newName, field.Name) {
					inner.markMaps(field.Type)
				}
			}
		}
	case *iceberg.ListType:
		p.inList().markMaps(typ.Element)
	case *iceberg.MapType:
		p.isMap = true
		for _, inner := range p.fields {
			inner.markMaps(typ.ValueType)
		}
	}
}

func (p *pathNode) keeps(inner *pathNode, whole bool) bool {
	if inner == nil {
		return whole || !p.picks
	}
	return !inner.excluded && (whole || !p.picks || inner.included || inner.picks)
}

func (p *pathNode) nameFor(name string) string {
	if p == nil || p.newName == "" {
		return name
	}
	return cmp.Or(p.newNames[lastPart(name)], p.newName)
}

func (p *pathNode) rename(from, to string) {
	if p.newNames == nil {
		p.newNames = map[string]string{}
	}
	p.newName = lastPart(to)
	p.newNames[lastPart(from)] = p.newName
}

func lastPart(path string) string { return path[strings.LastIndex(path, ".")+1:] }
