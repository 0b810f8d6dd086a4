package shape

import (
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/schema"
)

// This file handles the objects whose keys are data. Package schema has the rules that say which they are.

// membersOf counts the keys of an object that could be a map. It returns 0 if a hint or a schema says what it holds.
func (p *Plan) membersOf(v *decode.Value, hint *schema.Hint) (members int) {
	if !p.base.InfersMaps || hint != nil || v.Kind != decode.Object || v.Type != nil {
		return 0
	}
	for member := v.First; member != nil; member = member.Next {
		if member.Type != nil {
			return 0
		}
		members++
	}
	return members
}

// inferObject describes an object that has no column, as a struct or a map.
func (p *Plan) inferObject(v *decode.Value, hint *schema.Hint) (sample *schema.Sample) {
	members := p.membersOf(v, hint)
	var keys schema.Keys
	for member := v.First; members > 0 && member != nil; member = member.Next {
		keys.Add(member.Name)
	}
	if members > 0 && p.base.IsMap(&keys, func() int { return leavesOf(v) }) {
		sample = p.inferElements(v, nil)
	} else {
		sample = p.inferFields(v, hint)
	}
	if sample != nil {
		sample.Members = members
	}
	return sample
}

// leavesOf is about how many columns a value takes if its objects are structs.
func leavesOf(v *decode.Value) (leaves int) {
	switch {
	case !v.IsContainer() || v.First == nil:
		return 1
	case v.Kind != decode.Object:
		return leavesOf(v.First)
	}
	for member := v.First; member != nil; member = member.Next {
		leaves += leavesOf(member)
	}
	return leaves
}

// keepsForMap rescues a member of the object v that the struct f has no field for, if f is to become a map.
func (p *Plan) keepsForMap(f *field, v *decode.Value, name string, member *decode.Value) bool {
	if p.partial || f.Parent == nil {
		return false
	}
	if p.Full {
		p.base.JudgeWhenFull(f.Node, func() int { return p.membersOf(v, f.hint) })
	}
	return p.base.IsToBeMap(f.Node) && p.raise(f, p.base.MapTaking(f.Node, p.infer(member, nil))) &&
		p.rescueMember(f, name, member)
}
