package shape

import (
	"slices"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// shortcutCells sends long lists down the general path, so that only that path has to enforce limits.
const shortcutCells = 1 << 14

// errNoShortcut ends a shortcut. The general path then handles the record, so no user sees it.
var errNoShortcut = column.RecordErrorf(column.InternalError, "a value needs the general path")

// Root returns what a [decode.Shortcut] is compiled for.
func (p *Plan) Root() decode.Target { return &target{p, p.root} }

// AppendBy is [Plan.Append] by a shortcut, which may give up.
func (p *Plan) AppendBy(
	shortcut decode.Shortcut, tree *decode.Tree, rows *column.Buffer, data []byte,
) (cells int, ok bool) {
	p.begin(rows)
	p.byShortcut = true
	ok = shortcut.Append(tree, rows, data)
	p.rows, p.byShortcut = nil, false
	clear(p.positions)
	return p.cells, ok && p.cells <= shortcutCells
}

type target struct {
	plan  *Plan
	field *field
}

func (t *target) Column() *column.Node { return t.field.Node }

func (t *target) Element() decode.Target { return &target{t.plan, t.field.children[0]} }

func (t *target) Fields(names []string) (named []decode.Target, rest []*column.Node, ok bool) {
	free := slices.Clone(t.field.children)
	for _, name := range names {
		child := t.plan.lookup(t.field, name)
		at := slices.Index(free, child)
		if at < 0 {
			return nil, nil, false
		}
		named, free = append(named, &target{t.plan, child}), slices.Delete(free, at, at+1)
	}
	for _, child := range free {
		rest = append(rest, child.Node)
	}
	return named, rest, true
}

func (t *target) Grow() bool {
	t.plan.cells += max(t.field.End-t.field.First, 1)
	return t.plan.cells <= shortcutCells
}

func (t *target) Put(rep int16, v *decode.Value) bool {
	return t.plan.value(t.field, rep, v) == nil && t.plan.recordErr == nil
}
