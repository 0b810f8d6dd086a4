package typed

import (
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// Bind is [decode.Bind] for the fields of an Object type.
func (t *Type) Bind(target decode.Target) (named []decode.Target, rest decode.Missing, ok bool) {
	if t == nil || t.Kind != decode.Object || len(t.Fields) == 0 {
		return nil, nil, false
	}
	names := make([]string, len(t.Fields))
	for i, field := range t.Fields {
		names[i] = field.Name
	}
	return decode.Bind(target, names)
}

// Type implements [decode.Writer].
func (p *jsonPlan) Type() iceberg.Type { return p.typ }

// Shortcut implements [decode.Writer].
func (p *jsonPlan) Shortcut(root decode.Target) decode.Shortcut {
	if _, isStruct := p.typ.(*iceberg.StructType); !isStruct && p.typ != nil {
		return nil
	}
	s := &jsonShortcut{}
	s.untyped = p.parser.Shortcut(s.refine(root, p.root))
	if s.untyped == nil {
		return nil
	}
	return s
}

// jsonShortcut is the shortcut of plain JSON, with the schema's types compiled into its targets.
type jsonShortcut struct {
	untyped decode.Shortcut
	tree    *decode.Tree
}

// Append implements [decode.Shortcut].
func (s *jsonShortcut) Append(tree *decode.Tree, rows *column.Buffer, data []byte) bool {
	s.tree = tree
	return s.untyped.Append(tree, rows, data)
}

func (s *jsonShortcut) refine(target decode.Target, r *refiner) decode.Target {
	if r == nil || target == nil || target.Forms()&decode.Ignored != 0 && !r.mayFail {
		return target
	}
	return &refined{target, r, s}
}

// refined gives values the meaning of their type before its target sees them.
type refined struct {
	decode.Target
	refiner  *refiner
	shortcut *jsonShortcut
}

func (t *refined) Forms() decode.Forms {
	forms, r := t.Target.Forms(), t.refiner
	switch {
	case r.Type == String && forms&decode.Texts != 0 && !t.Column().ChecksText():
		return forms & (decode.Texts | decode.Scalars)
	case r.Type == String:
		return forms & decode.Scalars
	case r.IsLogical() || r.Entries:
		return 0
	case r.Kind == decode.Object:
		return forms & decode.Objects
	case r.Kind == decode.List:
		return forms & decode.Lists
	}
	return 0
}

func (t *refined) Put(rep int16, v *decode.Value) bool {
	return t.refiner.refine(t.shortcut.tree, v) == nil && t.Target.Put(rep, v)
}

func (t *refined) Field(name string) decode.Target {
	return t.shortcut.refine(t.Target.Field(name), t.refiner.fields[name])
}

func (t *refined) Element() decode.Target {
	return t.shortcut.refine(t.Target.Element(), t.refiner.element)
}
