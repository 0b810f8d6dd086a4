package json

import (
	"bytes"
	"unsafe"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// maxMembers bounds the keys that a shortcut remembers besides those of columns, since keys may be data.
const maxMembers = 1024

// Split implements [decode.Splitter]. Plain JSON has no schema, so the decoder is the writer of every value.
func (d *Decoder) Split(data []byte, _ []decode.Header) (decode.Writer, []byte) { return d, data }

// Type implements [decode.Writer].
func (*Decoder) Type() iceberg.Type { return nil }

// Shortcut implements [decode.Writer]. The shortcuts share the decoder's names, since there may be one for each of
// thousands of tables.
func (d *Decoder) Shortcut(root decode.Target) decode.Shortcut {
	if root.Forms()&decode.Objects == 0 {
		return nil
	}
	if d.names == nil {
		d.names = map[string]string{}
	}
	return &shortcut{Decoder: Decoder{names: d.names}, root: newStep(root)}
}

// shortcut scans JSON as its targets direct. It asks for the target of each key when it first meets that key.
type shortcut struct {
	Decoder
	root    *step
	rows    *column.Buffer
	scratch decode.Value
	// others counts the remembered keys that fill no column of their own.
	others int
}

// step is a target, with what the shortcut has learnt about how records spell it.
type step struct {
	// member comes first, for [stepOf]. Its Next, and first, predict the order of keys.
	member column.Member
	forms  decode.Forms
	// fills is 1 if the table has the column.
	fills  uint8
	column *column.Node
	// owner is the step of the first key that was met for the column, or else this one. Its member's SeenIn equals the
	// parent's visit if the current object has one of those keys, and so does its followedIn unless
	// [column.Buffer.AppendMembers] took the value.
	owner      *step
	followedIn uint64
	keeper     decode.Keeper
	spelling   spelling
	target     decode.Target

	visit   uint64
	first   *column.Member
	element *step
	members map[string]*step
	// owners has the step of the first key that was met for each column. It is nil for a column that none has filled.
	owners map[*column.Node]*step
	// columns counts a struct's columns, and needed has those that are not NULL by default.
	columns int
	needed  []neededColumn
	// kept has the members that have a keeper.
	kept []*step
}

// stepOf returns the step whose member m is, or nil.
func stepOf(m *column.Member) *step { return (*step)(unsafe.Pointer(m)) }

type neededColumn struct {
	column *column.Node
	// owner is nil until a key has been met for the column.
	owner *step
}

func newStep(target decode.Target) *step {
	s := &step{forms: target.Forms(), column: target.Column(), target: target}
	if s.forms&decode.Lists != 0 {
		s.element = newStep(target.Element())
	}
	if s.forms&decode.Objects != 0 {
		s.members, s.owners = map[string]*step{}, map[*column.Node]*step{}
		for _, node := range target.Columns() {
			s.owners[node], s.columns = nil, s.columns+1
			if !node.NullByDefault() {
				s.needed = append(s.needed, neededColumn{column: node})
			}
		}
	}
	return s
}

// Append implements [decode.Shortcut].
func (s *shortcut) Append(tree *decode.Tree, rows *column.Buffer, data []byte) bool {
	// Nothing counts the values that are skipped, but each takes at least two bytes.
	if !tree.Fits(len(data)/2 + 1) {
		return false
	}
	s.begin(data)
	s.tree, s.maxDepth, s.rows = tree, tree.Depth(), rows
	ok := s.peek() == '{' && s.object(s.root, 0) && s.atEnd()
	s.data, s.rows, s.scratch.Bytes = nil, nil, nil
	if cap(s.unescaped) > keptScratch {
		s.unescaped = nil
	}
	return ok
}

func (s *shortcut) follow(at *step, rep int16) bool {
	switch c := s.peek(); {
	case at.forms&decode.Ignored != 0:
		return s.skip()
	case c == '"':
		if at.forms&decode.Texts == 0 {
			break
		}
		if n := s.rows.AppendPlainString(at.column, rep, s.data[s.pos+1:]); n > 0 {
			s.pos += 1 + n
			return true
		}
		text, ok := s.text()
		return ok && s.rows.AppendText(at.column, rep, text) == column.OK
	case c == '{':
		if at.forms&decode.Objects != 0 {
			return s.object(at, rep)
		}
	case c == '[':
		if at.forms&decode.Lists != 0 {
			return s.list(at, rep)
		}
	case at.forms&decode.Scalars == 0:
	case c == 'n':
		return s.literal("null") && s.rows.AppendNull(at.column, rep) == column.OK
	case c == 't' || c == 'f':
		value, ok := s.boolean()
		return ok && s.rows.AppendBool(at.column, rep, value) == column.OK
	default:
		if n := s.rows.AppendShortNumber(at.column, rep, s.data[s.pos:]); n > 0 {
			s.pos += n
			return true
		}
		if value, n := column.ParseLongDigits(s.data[s.pos:]); n > 0 && at.column.Kind == column.Long {
			s.pos += n
			return s.rows.AppendInt(at.column, rep, value) == column.OK
		}
	}
	s.scratch = decode.Value{}
	return s.value(&s.scratch) && at.target.Put(rep, &s.scratch)
}

func (s *shortcut) object(at *step, rep int16) bool {
	at.visit++
	at.target.Open()
	filled, predicted := 0, &at.first
	more, ok := s.enter('}')
	for more {
		child := stepOf(*predicted)
		if child != nil && child.spelling.starts(s.data[s.pos:]) {
			s.pos += child.spelling.short
		} else if child = s.unpredicted(at, child); child != nil {
			*predicted = &child.member
		} else {
			return false
		}
		if child.owner.member.SeenIn == at.visit {
			return false
		}
		if end, last, count := s.rows.AppendMembers(&child.member, at.visit, s.data, s.pos); count > 0 {
			s.pos, predicted, filled = end, &last.Next, filled+count
		} else {
			child.owner.member.SeenIn, child.owner.followedIn = at.visit, at.visit
			predicted, filled = &child.member.Next, filled+int(child.fills)
			if !s.follow(child, rep) {
				return false
			}
		}
		if s.pos < len(s.data) && s.data[s.pos] == ',' {
			s.pos++
		} else {
			more, ok = s.next('}')
		}
	}
	for _, child := range at.kept {
		// Reading a string back is cheaper than stopping AppendMembers for it.
		if child.member.SeenIn == at.visit && child.followedIn != at.visit {
			kept := child.keeper.Keep()
			if text, found := s.rows.Last(child.column); found {
				kept.SetBytes(decode.Text, text.Bytes)
			}
		}
	}
	return ok && (filled == at.columns || s.fillMissing(at, rep))
}

func (s *shortcut) fillMissing(at *step, rep int16) bool {
	for _, one := range at.needed {
		if (one.owner == nil || one.owner.member.SeenIn != at.visit) &&
			s.rows.AppendMissing(one.column, rep) != column.OK {
			return false
		}
	}
	return true
}

// unpredicted reads a key that is out of its usual order, long, or after white space. It returns nil to give up.
func (s *shortcut) unpredicted(parent, predicted *step) *step {
	s.peek()
	start := s.pos
	if predicted != nil && len(predicted.spelling.text) > 0 &&
		bytes.HasPrefix(s.data[start:], predicted.spelling.text) {
		s.pos += len(predicted.spelling.text)
		return predicted
	}
	name, ok := s.key()
	if !ok {
		return nil
	}
	child, known := parent.members[string(name)]
	if !known {
		child = s.learn(parent, string(name))
	}
	if spelt := s.data[start:s.pos]; child != nil && len(spelt) <= maxSpelling &&
		!bytes.Equal(spelt, child.spelling.text) {
		child.spelling.set(spelt)
		child.member.SetKey(spelt)
	}
	return child
}

// learn returns the step of a key that is new to its object, or nil if the key needs the general path.
func (s *shortcut) learn(parent *step, name string) *step {
	target := parent.target.Field(name)
	var owner *step
	listed := false
	if target != nil {
		owner, listed = parent.owners[target.Column()]
	}
	if !listed || owner != nil {
		if s.others == maxMembers || len(name) > maxNameBytes {
			return nil
		}
		s.others++
	}
	parent.members[name] = nil
	if target == nil {
		return nil
	}
	child := newStep(target)
	parent.members[name], child.owner = child, child
	switch {
	case owner != nil:
		child.owner, child.fills = owner, owner.fills
	case listed:
		parent.own(child)
	case child.column != nil:
		parent.owners[child.column] = child
	}
	return child
}

// own makes a step the first for its column.
func (s *step) own(child *step) {
	s.owners[child.column], child.fills = child, 1
	for i := range s.needed {
		if s.needed[i].column == child.column {
			s.needed[i].owner = child
		}
	}
	if keeper, ok := child.target.(decode.Keeper); ok && keeper.KeepsTexts() {
		child.member, child.keeper, s.kept = column.NewMember(child.column), keeper, append(s.kept, child)
	} else if child.forms&decode.Scalars != 0 &&
		(child.forms&decode.Texts != 0 || child.column.Kind != column.String) {
		child.member = column.NewMember(child.column)
	}
}

func (s *shortcut) list(at *step, rep int16) bool {
	more, ok := s.enter(']')
	if ok && !more {
		s.rows.AppendEmpty(at.column, rep)
	}
	for ; more; more, ok = s.next(']') {
		if !at.target.Grow() || !s.follow(at.element, rep) {
			return false
		}
		rep = at.column.Rep + 1
	}
	return ok
}
