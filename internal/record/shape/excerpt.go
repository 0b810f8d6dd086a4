package shape

import (
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// Excerpt keeps the few fields of a value that settings read, while a shortcut passes over the value. Following one of
// its paths gives the same in the excerpt as in the whole value.
type Excerpt struct {
	root excerptNode
	// all lists the nodes below the root.
	all []*excerptNode
}

type excerptNode struct {
	value  decode.Value
	name   string
	parent *excerptNode
	fields []*excerptNode
	// whole says that a path ends here.
	whole bool
}

// NewExcerpt takes paths that are not empty.
func NewExcerpt(paths [][]string) *Excerpt {
	e := &Excerpt{}
	for _, path := range paths {
		node := &e.root
		for _, name := range path {
			at := slices.IndexFunc(node.fields, func(field *excerptNode) bool { return field.name == name })
			if at < 0 {
				at, node.fields = len(node.fields), append(node.fields, &excerptNode{name: name, parent: node})
				e.all = append(e.all, node.fields[at])
			}
			node = node.fields[at]
		}
		node.whole = true
	}
	return e
}

// Value returns the excerpt of the last value. It lasts until the shortcut's tree is reset.
func (e *Excerpt) Value() *decode.Value { return &e.root.value }

// Release drops all references to the record.
func (e *Excerpt) Release() {
	for _, node := range e.all {
		node.value = decode.Value{}
	}
}

// Alone returns the target of a shortcut that fills no column.
func (e *Excerpt) Alone() decode.Target { return &excerptTarget{ignored{}, &e.root} }

func (e *Excerpt) target(inner decode.Target) decode.Target {
	if e.all == nil {
		return inner
	}
	return &excerptTarget{inner, &e.root}
}

// excerptTarget keeps what is on the way to its target.
type excerptTarget struct {
	decode.Target
	node *excerptNode
}

func (t *excerptTarget) Forms() decode.Forms {
	switch {
	case t.node.whole:
		return 0
	case isIgnored(t.Target):
		return decode.Objects
	}
	return t.Target.Forms()
}

func (t *excerptTarget) Put(rep int16, v *decode.Value) bool {
	kept := &t.node.value
	*kept = *v
	kept.Name = t.node.name
	t.node.parent.value.Append(kept)
	return t.Target.Put(rep, v)
}

// KeepsTexts implements [decode.Keeper].
func (t *excerptTarget) KeepsTexts() bool {
	const both = decode.Texts | decode.Scalars
	return t.node.whole && t.Target.Forms()&both == both && t.Column().Kind == column.String
}

// Keep implements [decode.Keeper].
func (t *excerptTarget) Keep() *decode.Value {
	kept := &t.node.value
	*kept = decode.Value{}
	kept.Name = t.node.name
	t.node.parent.value.Append(kept)
	return kept
}

func (t *excerptTarget) Open() {
	kept := &t.node.value
	kept.Open(decode.Object)
	if t.node.parent != nil {
		kept.Name = t.node.name
		t.node.parent.value.Append(kept)
	}
	t.Target.Open()
}

func (t *excerptTarget) Field(name string) decode.Target {
	inner := t.Target.Field(name)
	for _, field := range t.node.fields {
		switch {
		case inner == nil:
		case field.name == name:
			inner = &excerptTarget{inner, field}
		case strings.EqualFold(field.name, name):
			// Whether a path finds another spelling depends on the object's other keys.
			return nil
		}
	}
	return inner
}
