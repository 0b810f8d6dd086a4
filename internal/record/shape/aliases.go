package shape

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/schema"
)

// Aliases give a writer schema's fields the names that a table has for their Protobuf numbers or Avro aliases, and the
// form that it has for Avro's unions. They hold only the fields that change, or that enclose one that does. Nil Aliases
// change nothing.
type Aliases map[string]alias

// elements is the key in [Aliases] for a list's elements or a map's values. If it is missing, the same Aliases apply to
// them.
const elements = "\x00elements"

type alias struct {
	name string
	// inner is for the struct that the field is, or has in its lists and maps.
	inner Aliases
	// wrap, if set, puts the value in an object under that name.
	wrap string
	// unwraps replaces a union with its branch. A model has all the branches, and keeps the one that suited names.
	unwraps bool
	suited  string
	// spreads puts the fields of a record in the place of the branch that holds it.
	spreads bool
}

func (a alias) reshapes() bool { return a.wrap != "" || a.unwraps || a.spreads }

func (a alias) isEmpty() bool { return a.inner == nil && !a.reshapes() }

// carryNumber stores a field's number and name in its member of a model, so that they follow it through the rules.
func carryNumber(member *decode.Value, field iceberg.NestedField) {
	if in, number := decode.NumberOf(field); in.Message != "" {
		member.Num, member.Bytes = int64(number), fmt.Appendf(nil, "%s %t %s", in.Message, in.Sparse, field.Name)
	}
}

func memberOf(v *decode.Value) schema.Member {
	if v.Kind != decode.Null && !v.IsContainer() || v.Bytes == nil {
		return schema.Member{Name: v.Name}
	}
	message, rest, _ := strings.Cut(string(v.Bytes), " ")
	sparse, name, _ := strings.Cut(rest, " ")
	return schema.Member{
		Name: v.Name, Number: schema.Number{Message: message, Field: int(v.Num)}, Chosen: name != v.Name,
		Sparse: sparse == "true",
	}
}

func hasNumbers(v *decode.Value) bool {
	for member := v.First; member != nil; member = member.Next {
		if memberOf(member).Message != "" || hasNumbers(member) {
			return true
		}
	}
	return false
}

// Match returns the aliases for a [Rules.Model] in tree, and whether the table has yet to mark a column with its number
// or alias. numbering is nil if fields match by name alone.
func (p *Plan) Match(numbering *schema.Numbering, tree *decode.Tree, model *decode.Value) (Aliases, bool) {
	if !tree.HasAvroFields() || hasNumbers(model) {
		return matchNumbers(numbering, model)
	}
	m := avroMatcher{Plan: p, tree: tree}
	aliases := m.members(place{p.root, numbering}, model)
	return aliases, m.unmarked
}

func matchNumbers(numbering *schema.Numbering, model *decode.Value) (aliases Aliases, unmarked bool) {
	if numbering == nil || !hasNumbers(model) {
		return nil, false
	}
	switch model.Kind {
	case decode.List:
		return matchNumbers(numbering, model.First)
	case decode.Map:
		return matchNumbers(numbering, model.First.Next)
	default:
	}
	var members []schema.Member
	for member := model.First; member != nil; member = member.Next {
		members = append(members, memberOf(member))
	}
	names, unmarked := numbering.Names(members)
	for i, member := 0, model.First; member != nil; i, member = i+1, member.Next {
		one := alias{name: names[i]}
		if member.IsContainer() {
			var inside bool
			one.inner, inside = matchNumbers(numbering.Inner(one.name), member)
			unmarked = unmarked || inside
		}
		if one.name != member.Name || one.inner != nil {
			if aliases == nil {
				aliases = Aliases{}
			}
			aliases[member.Name] = one
		}
	}
	return aliases, unmarked
}

// Apply returns a value under its aliases. It does not change v, since other tables read it too.
func (a Aliases) Apply(tree *decode.Tree, v *decode.Value) *decode.Value {
	return alias{inner: a}.apply(tree, v)
}

func (a alias) apply(tree *decode.Tree, v *decode.Value) *decode.Value {
	if a.isEmpty() {
		return v
	}
	renamed := tree.New()
	a.copy(tree, renamed, v)
	return renamed
}

func (a Aliases) of(name string) alias {
	if one, ok := a[name]; ok {
		return one
	}
	return alias{name: name}
}

func (a Aliases) ofElements() alias {
	if one, ok := a[elements]; ok {
		return one
	}
	return alias{inner: a}
}

func (a alias) copy(tree *decode.Tree, dst, src *decode.Value) {
	switch {
	case a.wrap != "" && (src.Kind != decode.Null || src.Type != nil):
		dst.Open(decode.Object)
		dst.Nullable = src.Nullable
		dst = tree.Add(dst, a.wrap)
	case a.unwraps && src.Kind == decode.Object && src.First != nil:
		branch := cmp.Or(src.Field(a.suited), src.First)
		a.inner.of(branch.Name).copy(tree, dst, branch)
		dst.Nullable = src.Nullable
		return
	}
	dst.Become(src)
	if a.inner != nil && src.IsContainer() {
		dst.Open(src.Kind)
		a.inner.copyMembers(tree, dst, src)
	}
}

func (a Aliases) copyMembers(tree *decode.Tree, dst, src *decode.Value) {
	for member := src.First; member != nil; member = member.Next {
		var one alias
		switch src.Kind {
		case decode.Object:
			one = a.of(member.Name)
		case decode.Map:
			tree.Add(dst, "").Become(member)
			one, member = a.ofElements(), member.Next
		default:
			one = a.ofElements()
		}
		if one.spreads {
			one.inner.copyMembers(tree, dst, member)
		} else {
			one.copy(tree, tree.Add(dst, one.name), member)
		}
	}
}

// target wraps a target so that it applies the alias. tree must be the tree that the shortcut will be given.
func (a alias) target(target decode.Target, tree *decode.Tree) decode.Target {
	if a.isEmpty() {
		return target
	}
	return &aliased{target, a, tree}
}

type aliased struct {
	decode.Target
	alias alias
	tree  *decode.Tree
}

func (t *aliased) Element() decode.Target {
	return t.alias.inner.ofElements().target(t.Target.Element(), t.tree)
}

func (t *aliased) Put(rep int16, v *decode.Value) bool {
	return t.Target.Put(rep, t.alias.apply(t.tree, v))
}

func (t *aliased) Forms() decode.Forms {
	if t.alias.reshapes() {
		return t.Target.Forms() & decode.Ignored
	}
	return t.Target.Forms()
}

func (t *aliased) Field(name string) decode.Target {
	one := t.alias.inner.of(name)
	field := t.Target.Field(one.name)
	if field == nil || one.spreads {
		return nil
	}
	return one.target(field, t.tree)
}
