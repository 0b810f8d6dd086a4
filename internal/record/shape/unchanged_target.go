package shape

import (
	"slices"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// placeholderGuard is the target of a change's row. It sends a row that may have a placeholder down the general path.
//
// No placeholder's text fits a column of numbers or times, and text in a string column is looked at once the row is
// complete. So most values still go straight to their columns.
type placeholderGuard struct {
	decode.Target
	paths *pathNode
	// texts has the string columns, and the elements of the lists of strings.
	texts []*column.Node
	// lengths counts the elements of each of lists in the current row.
	lists   []*column.Node
	lengths []int
}

func newPlaceholderGuard(paths *pathNode, row decode.Target) *placeholderGuard {
	g := &placeholderGuard{Target: row, paths: paths}
	for _, node := range row.Columns() {
		if node.Kind == column.List {
			g.lists, node = append(g.lists, node), node.Children[0]
		}
		if node.Kind == column.String {
			g.texts = append(g.texts, node)
		}
	}
	g.lengths = make([]int, len(g.lists))
	return g
}

// suspects reports whether the open row may have a placeholder.
func (g *placeholderGuard) suspects(rows *column.Buffer) bool {
	for _, node := range g.texts {
		if length := rows.LastLength(node); length >= len(suspectLengths) || !suspectLengths[length] {
			continue
		}
		last, _ := rows.Last(node)
		if slices.ContainsFunc(suspectTexts, func(text string) bool { return text == string(last.Bytes) }) {
			return true
		}
	}
	return slices.Contains(g.lengths, len(placeholder))
}

// suspectTexts has what a placeholder may be in a string column, and suspectLengths is true for their lengths.
var suspectTexts, suspectLengths = func() (texts []string, lengths [128]bool) {
	texts = append(slices.Clone(placeholderTexts), placeholderUUID)
	for _, text := range texts {
		lengths[len(text)] = true
	}
	return texts, lengths
}()

func (g *placeholderGuard) Field(name string) decode.Target {
	field, path := g.Target.Field(name), g.paths.field(name)
	if field == nil || !g.paths.keeps(path, false) {
		return field
	}
	guarded := &guardedTarget{Target: field, forms: field.Forms() & safeForms(field.Column())}
	if at := slices.Index(g.lists, field.Column()); at >= 0 && (path == nil || path.fields == nil) {
		guarded.length = &g.lengths[at]
	} else {
		guarded.forms &^= decode.Lists
	}
	return guarded
}

// safeForms returns the forms in which no placeholder gets into a column unnoticed. node may be nil.
func safeForms(node *column.Node) decode.Forms {
	switch {
	case node == nil:
		return 0
	case node.Kind == column.List && node.Children[0].Kind <= column.String:
		return decode.Lists
	case node.Kind <= column.String:
		return decode.Texts | decode.Scalars
	}
	return decode.Scalars | decode.Objects
}

// guardedTarget is a field of a change's row.
type guardedTarget struct {
	decode.Target
	forms  decode.Forms
	length *int
}

func (t *guardedTarget) Forms() decode.Forms { return t.forms }

func (t *guardedTarget) Put(rep int16, v *decode.Value) bool {
	return !isPlaceholder(v) && t.Target.Put(rep, v)
}

func (t *guardedTarget) Field(name string) decode.Target {
	if name == placeholder {
		return nil
	}
	return t.Target.Field(name)
}

func (t *guardedTarget) Element() decode.Target { return guardedElement{t.Target.Element()} }

func (t *guardedTarget) Grow() bool {
	*t.length++
	return t.Target.Grow()
}

// guardedElement is an element of a list of primitives.
type guardedElement struct{ decode.Target }

func (t guardedElement) Put(rep int16, v *decode.Value) bool {
	return !v.IsContainer() && t.Target.Put(rep, v)
}
