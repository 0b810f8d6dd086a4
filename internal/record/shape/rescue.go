package shape

import (
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/fieldpath"
)

// This file keeps the values that fit no column.

// rescuedBytesPerCell bounds a row's rescued text. Each entry repeats its path, so a short record could make much.
const rescuedBytesPerCell = 16

// Rescue says which values a [Plan] rescues. A value that is not rescued fails its row.
type Rescue uint8

// The choices.
const (
	RescueNone Rescue = iota
	// RescueGuessed rescues from guessed columns, and from declared ones that the records' own schema has outgrown.
	RescueGuessed
	// RescueAll rescues from any optional column.
	RescueAll
)

// Rescued is one value that left its column NULL, or has no column.
type Rescued struct {
	// Path is a [fieldpath] path, and JSON is the value's text.
	Path, JSON []byte
	// Column is the column that refused the value or, for a field with no column, the struct that would hold it.
	Column *column.Node
	// Type is the column's type, and Fits names one that takes the first value which the column refused. Both are empty
	// for a field with no column.
	Type, Fits string
	// Widens says that the value has raised a widening.
	Widens bool
}

// position is the element or entry at hand in a list or map. key is nil in a list, and for an Object's member.
type position struct {
	index       int
	member, key *decode.Value
}

// rescues holds a row's rescued values.
type rescues struct {
	entries []Rescued
	// text holds the entries' bytes, and path is scratch.
	text, path []byte
}

func (r *rescues) reset() {
	r.entries, r.text = r.entries[:0], r.text[:0]
	if cap(r.text) > 64<<10 {
		*r = rescues{}
	}
}

// Rescued returns the values that the last row rescued, in the record's order. They last until the next row.
func (p *Plan) Rescued() []Rescued { return p.rescued.entries }

// AppendRescued fills the open row's map of rescued values, which stays NULL if there are none.
func AppendRescued(rows *column.Buffer, node *column.Node, entries []Rescued) {
	var rep int16
	for _, entry := range entries {
		rows.AppendText(node.Children[0], rep, entry.Path)
		rows.AppendText(node.Children[1], rep, entry.JSON)
		rep = node.Rep + 1
	}
}

// keeps reports whether a value that the column refuses would be rescued.
func (p *Plan) keeps(f *field) bool {
	switch p.Rescue {
	case RescueAll:
		return !f.Required
	case RescueGuessed:
		return f.source == control.Guessed && f.mayRescue || f.outgrown
	default:
		return false
	}
}

// refuse handles a value that its column does not take, and of which nothing has been appended. It rescues the value,
// or else fails the row.
func (p *Plan) refuse(f *field, rep int16, reason column.Reason, v *decode.Value) {
	if p.recordErr != nil {
		return
	}
	if p.byShortcut {
		p.recordErr = errNoShortcut
		return
	}
	widens := reason != column.MissingValue && p.raiseFor(f, v)
	switch {
	case reason != column.MissingValue && p.keeps(f):
		if f.fits == "" {
			f.typeName, f.fits = shortName(f.Type), p.typeFor(f, v)
		}
		p.rescue(Rescued{Column: f.Node, Type: f.typeName, Fits: f.fits, Widens: widens}, nil, v)
	case widens:
		p.await(func() *column.RecordError { return p.explain(f, reason, v) })
	default:
		p.fail(p.explain(f, reason, v))
		return
	}
	p.rows.AppendNull(f.Node, rep)
}

// rescueMember handles an object's member that is to get no column in the struct f. It reports false, and does nothing,
// if the value can neither be rescued nor wait for a widening of f.
func (p *Plan) rescueMember(f *field, name string, v *decode.Value) bool {
	switch {
	case p.byShortcut:
		p.fail(errNoShortcut)
	case !hasType(v):
	case p.Rescue != RescueNone:
		p.rescue(Rescued{Column: f.Node, Widens: p.raiseAgain(f)}, &name, v)
	case p.raiseAgain(f):
		p.await(func() *column.RecordError {
			return column.RecordErrorf(column.TooManyColumns, "column %.200q is to become a %s, and gets no field "+
				"for the key %.60q", column.Public(f.Path), column.Public(f.widening.To), name)
		})
	default:
		return false
	}
	return true
}

// rescue notes the value of entry.Column or, if member is set, of that member of it.
func (p *Plan) rescue(entry Rescued, member *string, v *decode.Value) {
	r := &p.rescued
	r.path = p.appendPath(r.path[:0], entry.Column)
	if member != nil {
		r.path = fieldpath.Append(r.path, fieldpath.Key(*member))
	}
	start, middle := len(r.text), len(r.text)+len(r.path)
	r.text = withoutWithheld(v).AppendJSON(append(r.text, r.path...))
	entry.Path, entry.JSON = r.text[start:middle], r.text[middle:]
	r.entries = append(r.entries, entry)
	p.cells += 2
	if len(r.text)/rescuedBytesPerCell > p.options.Cells {
		p.fail(column.RecordErrorf(column.TooLarge, "the values that fit no column take more than %d bytes with "+
			"their paths; raise limits.record-size", rescuedBytesPerCell*p.options.Cells))
	}
}

// withoutWithheld returns v, or a copy of it that has null for each withheld value.
func withoutWithheld(v *decode.Value) *decode.Value {
	if !holdsWithheld(v) {
		return v
	}
	kept := &decode.Value{}
	if !v.Withheld {
		kept.Open(v.Kind)
		for member := v.First; member != nil; member = member.Next {
			inner := &decode.Value{Name: member.Name}
			inner.Become(withoutWithheld(member))
			kept.Append(inner)
		}
	}
	return kept
}

func holdsWithheld(v *decode.Value) bool {
	for member := v.First; v.IsContainer() && member != nil; member = member.Next {
		if holdsWithheld(member) {
			return true
		}
	}
	return v.Withheld
}

// appendPath spells the path of the column's value at hand.
func (p *Plan) appendPath(path []byte, node *column.Node) []byte {
	parent := node.Parent
	if parent == nil {
		return path
	}
	path = p.appendPath(path, parent)
	if parent.Kind == column.Struct {
		return fieldpath.Append(path, fieldpath.Key(node.Key))
	}
	switch at := &p.positions[parent.Rep]; {
	case parent.Kind == column.List:
		return fieldpath.Append(path, fieldpath.Step{Index: at.index})
	case at.key == nil:
		return fieldpath.Append(path, fieldpath.Key(at.member.Name))
	default:
		return fieldpath.Append(path, fieldpath.Key(string(at.key.AppendText(nil))))
	}
}

// isMap reports whether a container has the form and the keys of the map column f. A key cannot be rescued by itself,
// so a map that may be rescued is checked before any of it is appended.
func (p *Plan) isMap(f *field, v *decode.Value) bool {
	keyColumn := f.children[0].Node
	if v.Kind == decode.Object && keyColumn.Kind == column.String || !p.keeps(f) && f.declared == nil {
		return true
	}
	var keys []*decode.Value
	for member := v.First; member != nil; member = member.Next {
		switch {
		case v.Kind == decode.Object:
			keys = append(keys, &decode.Value{Kind: decode.Text, Bytes: []byte(member.Name)})
		case v.Kind == decode.Map:
			keys, member = append(keys, member), member.Next
		case member.Entry:
			keys = append(keys, orNull(member.Field("key")))
		case isPair(member) && !f.RefusesPairs:
			keys = append(keys, member.First)
		default:
			return false
		}
	}
	if len(keyColumn.Children) > 0 {
		return true
	}
	return !slices.ContainsFunc(keys, func(key *decode.Value) bool {
		return key.Kind == decode.Null || !p.takes(keyColumn.Type, keyColumn.Unit, key)
	})
}
