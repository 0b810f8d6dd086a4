package shape

import (
	"github.com/icefence/icefence/internal/record/decode"
)

// pathTarget applies include, exclude and rename on the way to its target, as [pathNode.project] does.
type pathTarget struct {
	decode.Target
	node *pathNode
	// whole says that an enclosing field is included with all that is in it.
	whole bool
	tree  *decode.Tree
}

// target returns inner itself if no path leads into the value. p and inner may be nil.
func (p *pathNode) target(inner decode.Target, whole bool, tree *decode.Tree) decode.Target {
	if p == nil || p.fields == nil || inner == nil || isIgnored(inner) {
		return inner
	}
	return &pathTarget{inner, p, whole, tree}
}

func (t *pathTarget) Forms() decode.Forms {
	if t.node.isMap {
		return 0
	}
	return t.Target.Forms() & (decode.Objects | decode.Lists)
}

func (t *pathTarget) Put(rep int16, v *decode.Value) bool {
	kept := t.tree.New()
	t.node.project(t.tree, kept, v, t.whole)
	return t.Target.Put(rep, kept)
}

func (t *pathTarget) Field(name string) decode.Target {
	inner, whole := t.node.field(name), t.whole || t.node.included
	switch {
	case !t.node.keeps(inner, whole):
		return ignored{}
	case inner != nil && inner.newName != "" && inner.newNames[name] == "":
		// Whether another spelling is renamed depends on the object's other keys.
		return nil
	}
	return inner.target(t.Target.Field(inner.nameFor(name)), whole, t.tree)
}

func (t *pathTarget) Element() decode.Target {
	return t.node.inList().target(t.Target.Element(), t.whole || t.node.included, t.tree)
}
