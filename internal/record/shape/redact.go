package shape

import (
	"slices"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/tablefmt"
)

// This file removes the fields that include and exclude leave out from a record's dead letter.

// Redact returns a value without the fields that the rules leave out, in the record's own shape and names. It returns
// nil if value is nil or the paths cannot be followed in it.
func (r *Rules) Redact(tree *decode.Tree, value *decode.Value) *decode.Value {
	if value == nil || value.Kind != decode.Object {
		return nil
	}
	r.noteWriter(value)
	isEnvelope := r.debezium
	if r.mirror {
		var recordErr *column.RecordError
		isEnvelope, recordErr = r.isEnvelope(value, nil)
		// A damaged envelope passes for a flattened row, and the paths would not reach its images.
		if recordErr != nil || !isEnvelope && (value.Field("before") != nil || value.Field("after") != nil) {
			return nil
		}
	}
	if !isEnvelope {
		return r.paths.prune(tree, value, false)
	}
	if _, recordErr := operationOf(&Record{Value: value}); recordErr != nil {
		return nil
	}
	// Any other field of an envelope may repeat the row in a form of its own, as a query does.
	kept := tree.New()
	kept.Become(value)
	kept.Open(decode.Object)
	for member := value.First; member != nil; member = member.Next {
		var rest *decode.Value
		switch name := column.Fold(member.Name); {
		case isImage(name) && (member.Kind == decode.Object || member.Kind == decode.Null):
			rest = r.paths.prune(tree, member, false)
		case name == "source" && member.Kind == decode.Object:
			rest = r.redactSource(tree, member)
		case name == "op" && !member.IsContainer(),
			name == "ts_ms" && !member.IsContainer() && !r.excludesChange(tablefmt.ChangeTime):
			rest = member
		}
		if rest != nil {
			tree.Add(kept, member.Name).Become(rest)
		}
	}
	return kept
}

// KeepsSame reports whether include and exclude keep the same of two objects. [Rules.Redact] removes more than they do
// if a value has another shape than the paths expect.
func (r *Rules) KeepsSame(tree *decode.Tree, a, b *decode.Value) bool {
	kept := func(fields *decode.Value) []byte {
		row := newObject(tree)
		r.paths.projectMembers(tree, row, fields, false)
		return row.AppendJSON(nil)
	}
	return slices.Equal(kept(a), kept(b))
}

// excludesChange reports whether exclude names the field at a path in the change column, or a field that encloses it or
// lies inside it.
func (r *Rules) excludesChange(path ...string) bool {
	p := r.paths.field(tablefmt.ChangeColumn)
	for _, name := range path {
		if p == nil || p.excluded {
			break
		}
		p = p.field(name)
	}
	return p.excludesAny()
}

func (p *pathNode) excludesAny() bool {
	if p == nil {
		return false
	}
	for _, inner := range p.fields {
		if inner.excludesAny() {
			return true
		}
	}
	return p.excluded
}

func (r *Rules) redactSource(tree *decode.Tree, source *decode.Value) *decode.Value {
	kept := tree.New()
	kept.Open(decode.Object)
	for member := source.First; member != nil; member = member.Next {
		name := column.Fold(member.Name)
		keeps := !slices.Contains(notPosition, name) && !r.excludesChange(tablefmt.ChangePosition, name)
		if name == "db" || name == "schema" || name == "table" {
			keeps = !r.excludesChange(tablefmt.ChangeSource) && !r.excludesChange(tablefmt.ChangeTarget)
		}
		if keeps {
			tree.Add(kept, member.Name).Become(member)
		}
	}
	return kept
}

// prune is [pathNode.project] for a value that may not have the shape that the paths expect. It renames nothing. It
// returns nil for text or bytes that a path leads into, since those may hold the field in any encoding.
func (p *pathNode) prune(tree *decode.Tree, src *decode.Value, whole bool) *decode.Value {
	if p == nil || src.Kind == decode.Null {
		return src
	}
	whole = whole || p.included
	if (whole || !p.picks) && !p.excludesAny() {
		return src
	}
	if !src.IsContainer() {
		return nil
	}
	dst := tree.New()
	dst.Become(src)
	dst.Open(src.Kind)
	for member := src.First; member != nil; member = member.Next {
		switch {
		case src.Kind == decode.Object:
			inner := p.member(member.Name)
			if whole || !p.picks {
				inner = inner.with(p.inMap()) // The table, which may say that this is a map, is not always known.
			}
			if p.keeps(inner, whole) {
				adopt(tree, dst, member.Name, inner.prune(tree, member, whole))
			}
		case src.Kind == decode.Map:
			p.pruneEntry(tree, dst, member, whole)
			member = member.Next
		case member.Entry:
			if inner, kept := p.inEntry(member, whole); kept {
				adopt(tree, dst, "", inner.prune(tree, member, whole))
			}
		case p.isMap && isPair(member):
			pair := tree.New()
			pair.Open(decode.List)
			p.pruneEntry(tree, pair, member.First, whole)
			if pair.First != nil {
				dst.Append(pair)
			}
		case !p.isMap:
			adopt(tree, dst, "", p.inList().prune(tree, member, whole))
		}
	}
	return dst
}

func (p *pathNode) pruneEntry(tree *decode.Tree, dst, key *decode.Value, whole bool) {
	if inner, kept := p.entry(key, whole); kept && key.Kind != decode.Null {
		if rest := inner.prune(tree, key.Next, whole); rest != nil {
			adopt(tree, dst, "", key)
			adopt(tree, dst, "", rest)
		}
	}
}

func adopt(tree *decode.Tree, parent *decode.Value, name string, member *decode.Value) {
	if member != nil {
		tree.Add(parent, name).Become(member)
	}
}
