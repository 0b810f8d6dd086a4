package json

import (
	"bytes"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// maxMembers bounds the keys that a shortcut remembers besides those of columns, since keys may be data.
const maxMembers = 1024

// Split implements [decode.Splitter].
func (*Decoder) Split(data []byte, _ []decode.Header) (decode.Writer, []byte) {
	return NoSchema{}, data
}

// NoSchema is the [decode.Writer] of plain JSON.
type NoSchema struct{}

// Type implements [decode.Writer].
func (NoSchema) Type() iceberg.Type { return nil }

// Shortcut implements [decode.Writer].
func (NoSchema) Shortcut(root decode.Target) decode.Shortcut {
	if root.Forms()&decode.Objects == 0 {
		return nil
	}
	return &shortcut{root: newStep(root)}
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
	forms decode.Forms
	// needed is 1 if something must be appended to the column when an object lacks the key.
	needed uint8
	column *column.Node
	// seenIn is shared by the keys of a column. It equals the parent's visit if the current object has one of them.
	seenIn *uint64
	// follower and first predict the order of keys.
	follower *step
	spelling spelling
	target   decode.Target

	visit   uint64
	first   *step
	element *step
	members map[string]*step
	slots   map[*column.Node]*slot
	// neededSlots lists the slots whose columns are not NULL by default.
	neededSlots []*slot
}

// slot is a column of a struct.
type slot struct {
	column *column.Node
	seenIn uint64
	needed uint8
	// spare says that the table has the column, and that no key has been met for it.
	spare bool
}

func newStep(target decode.Target) *step {
	s := &step{forms: target.Forms(), column: target.Column(), target: target}
	if s.forms&decode.Lists != 0 {
		s.element = newStep(target.Element())
	}
	if s.forms&decode.Objects != 0 {
		s.members, s.slots = map[string]*step{}, map[*column.Node]*slot{}
		for _, node := range target.Columns() {
			own := &slot{column: node, spare: true}
			s.slots[node] = own
			if !node.NullByDefault() {
				own.needed, s.neededSlots = 1, append(s.neededSlots, own)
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
	s.data, s.rows, s.scratch = nil, nil, decode.Value{}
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
		child := *predicted
		if child != nil && child.spelling.starts(s.data[s.pos:]) {
			s.pos += child.spelling.short
		} else if child = s.unpredicted(at, child); child != nil {
			*predicted = child
		} else {
			return false
		}
		if *child.seenIn == at.visit {
			return false
		}
		*child.seenIn, predicted = at.visit, &child.follower
		filled += int(child.needed)
		if !s.follow(child, rep) {
			return false
		}
		if s.pos < len(s.data) && s.data[s.pos] == ',' {
			s.pos++
		} else {
			more, ok = s.next('}')
		}
	}
	return ok && (filled == len(at.neededSlots) || !slices.ContainsFunc(at.neededSlots, func(own *slot) bool {
		return own.seenIn != at.visit && s.rows.AppendMissing(own.column, rep) != column.OK
	}))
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
	}
	return child
}

// learn returns the step of a key that is new to its object, or nil if the key needs the general path.
func (s *shortcut) learn(parent *step, name string) (child *step) {
	target := parent.target.Field(name)
	var own *slot
	if target != nil {
		own = parent.slots[target.Column()]
	}
	switch {
	case own != nil && own.spare:
		own.spare = false
	case s.others < maxMembers && len(name) <= maxNameBytes:
		s.others++
	default:
		return nil
	}
	if target != nil {
		child = newStep(target)
		if own == nil {
			own = &slot{}
		}
		if child.column != nil {
			parent.slots[child.column] = own
		}
		child.seenIn, child.needed = &own.seenIn, own.needed
	}
	parent.members[name] = child
	return child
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
