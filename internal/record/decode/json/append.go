package json

import (
	"bytes"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// maxSpelling bounds what a field remembers, since any amount of white space may precede a colon.
const maxSpelling = 512

// value appends the next value to f's columns.
func (p *Plan) value(f *field, rep int16) bool {
	c := p.peek()
	start := p.pos
	var reason column.Reason
	switch c {
	case '"':
		if n := p.rows.AppendPlainString(f.Node, rep, p.data[start+1:]); n > 0 {
			p.pos += 1 + n
			return true
		}
		text, ok := p.text()
		if !ok {
			return false
		}
		reason = p.rows.AppendText(f.Node, rep, text)
	case '{', '[':
		return p.container(f, rep, c)
	case 'n':
		if !p.literal("null") {
			return false
		}
		reason = p.rows.AppendNull(f.Node, rep)
	case 't', 'f':
		value, ok := p.boolean()
		if !ok {
			return false
		}
		reason = p.rows.AppendBool(f.Node, rep, value)
	default:
		p.pos += p.rows.AppendShortNumber(f.Node, rep, p.data[start:])
		if p.pos > start {
			return true
		}
		if text, ok := p.number(); ok {
			reason = p.rows.AppendNumber(f.Node, rep, text)
			if f.FractionWidens && !column.IsInteger(text) {
				p.outcome.Extra = true
			}
		} else if value, ok := p.notFinite(); ok {
			reason = p.rows.AppendFloat(f.Node, rep, value, 64)
		} else {
			return false
		}
	}
	if reason != column.OK && f.Kind == column.Variant {
		return p.variant(f, rep, start)
	}
	return reason == column.OK || p.refuse(f, reason, start)
}

func (p *Plan) refuse(f *field, reason column.Reason, start int) bool {
	if p.Terse {
		return p.fail(errMisfit)
	}
	return p.fail(f.Refuse(reason, show(p.data[start:p.pos])))
}

func (p *Plan) container(f *field, rep int16, opening byte) bool {
	start := p.pos
	switch {
	case f.Kind == column.Struct && opening == '{':
		return p.object(f, rep)
	case f.Kind == column.List && opening == '[', f.Kind == column.Map && (opening == '{' || !f.RefusesPairs):
		return p.elements(f, rep, opening)
	case f.Kind == column.Variant:
		return p.variant(f, rep, start)
	case f.Kind == column.String:
		p.lenient = false
		if !p.skip() {
			return false
		}
		text := p.data[start:p.pos]
		if p.lenient {
			text = appendStrict(nil, text)
		}
		p.scratch = appendCompact(p.scratch[:0], text)
		return p.rows.AppendText(f.Node, rep, p.scratch) == column.OK
	}
	if f.RefusesPairs {
		return p.refuse(f, column.WrongType, start) // Only the general path tells an empty list from pairs.
	}
	// An empty container was NULL before its field had a column. It must stay NULL, or a replay would reject the
	// record.
	typed, ok := p.unknown()
	return ok && (!typed && p.rows.AppendNull(f.Node, rep) == column.OK || p.refuse(f, column.WrongType, start))
}

func (p *Plan) object(f *field, rep int16) bool {
	f.visit++
	seen, mark, predicted := 0, p.keys.Mark(), &f.first
	more, ok := p.enter('}')
	for more {
		child := fieldOf(*predicted)
		if rest := p.data[p.pos:]; child != nil && child.spelling.starts(rest) {
			p.pos += child.spelling.short
		} else if child, ok = p.unpredicted(f, child); !ok {
			return false
		} else if child == nil {
			more, ok = p.next('}')
			continue
		} else {
			*predicted = &child.member
		}
		if child.member.SeenIn == f.visit {
			return p.fail(decode.DuplicateKey(child.Name))
		}
		if end, last, count := p.rows.AppendMembers(&child.member, f.visit, p.data, p.pos); count > 0 {
			p.pos, predicted, seen = end, &last.Next, seen+count
		} else {
			child.member.SeenIn, predicted, seen = f.visit, &child.member.Next, seen+1
			if !p.value(child, rep) {
				return false
			}
		}
		if p.pos < len(p.data) && p.data[p.pos] == ',' {
			p.pos++
		} else {
			more, ok = p.next('}')
		}
	}
	return ok && (p.keys.Mark() == mark || p.uniqueNames(mark)) && (seen == len(f.children) || p.fillMissing(f, rep))
}

// passKey skips a key and its colon, if their bytes equal the spelling last seen for f.
func (p *Plan) passKey(f *field) bool {
	if f == nil {
		return false
	}
	s, rest := &f.spelling, p.data[p.pos:]
	if !s.starts(rest) && (s.short > 0 && len(rest) >= 16 || len(s.text) == 0 || !bytes.HasPrefix(rest, s.text)) {
		return false
	}
	p.pos += len(s.text)
	return true
}

// unpredicted reads a key that is out of its usual order, long, or after white space. If the key has no column,
// unpredicted skips the value too.
func (p *Plan) unpredicted(parent, predicted *field) (*field, bool) {
	before := p.pos
	p.peek()
	if predicted != nil && (p.pos > before || predicted.spelling.short == 0) && p.passKey(predicted) {
		return predicted, true
	}
	start, rest := p.pos, p.data[p.pos:]
	guesses := parent.guess(rest[:min(plainEnd(rest, 1), len(rest))])
	if usual := guesses[0]; usual != nil && usual.spelling.starts(rest) {
		p.pos += usual.spelling.short
		return usual, true
	}
	for _, guess := range guesses {
		if p.passKey(guess) {
			return guess, true
		}
	}
	name, ok := p.key()
	if !ok {
		return nil, false
	}
	child := parent.index.FindBytes(name, &p.scratch)
	switch {
	case child == dropped, child == nil && p.options.Frozen:
		return nil, p.skip()
	case child == nil:
		p.keys.PushName(name)
		isKept := p.options.KeepsEmpty && p.peek() != 'n'
		typed, ok := p.unknown()
		p.outcome.Extra = p.outcome.Extra || typed || isKept
		return nil, ok
	case p.pos-start <= maxSpelling:
		child.spelling.set(p.data[start:p.pos])
		child.member.SetKey(p.data[start:p.pos])
		guesses[0], guesses[1] = child, guesses[0]
	}
	return child, true
}

func (p *Plan) uniqueNames(mark int) bool {
	recordErr := p.keys.PopNames(mark)
	return recordErr == nil || p.fail(recordErr)
}

func (p *Plan) fillMissing(f *field, rep int16) bool {
	for _, child := range f.needed {
		if child.member.SeenIn != f.visit {
			if reason := p.rows.AppendMissing(child.Node, rep); reason != column.OK {
				return p.fail(child.Refuse(reason, ""))
			}
		}
	}
	return true
}

// unknown validates and skips a value that has no column, and reports whether it holds anything with a type.
func (p *Plan) unknown() (typed, ok bool) {
	opening := p.peek()
	if opening != '{' && opening != '[' {
		return opening != 'n', p.skip()
	}
	mark, closing := p.keys.Mark(), closingOf(opening)
	more, ok := p.enter(closing)
	for ; more; more, ok = p.next(closing) {
		if opening == '{' {
			name, ok := p.key()
			if !ok {
				return false, false
			}
			p.keys.PushName(name)
		}
		memberTyped, ok := p.unknown()
		if !ok {
			return false, false
		}
		typed = typed || memberTyped
	}
	return typed, ok && p.uniqueNames(mark)
}

// elements appends a list, or a map written as an object or as a list of [key, value] pairs.
func (p *Plan) elements(f *field, rep int16, opening byte) bool {
	mark, closing := p.keys.Mark(), closingOf(opening)
	more, ok := p.enter(closing)
	if ok && !more {
		p.rows.AppendEmpty(f.Node, rep)
	}
	for ; more; more, ok = p.next(closing) {
		// Each "{}" in a list of wide structs costs three bytes of JSON and a NULL in every column.
		p.outcome.Cells += f.End - f.First
		if p.outcome.Cells > p.options.Cells {
			return p.fail(p.options.TooManyCells())
		}
		switch {
		case f.Kind == column.List:
			ok = p.value(f.children[0], rep)
		case opening == '{':
			ok = p.member(f, rep)
		default:
			ok = p.pair(f, rep)
		}
		if !ok {
			return false
		}
		rep = f.Rep + 1
	}
	if recordErr := p.keys.PopStored(mark, f.Node); ok && recordErr != nil {
		return p.fail(recordErr)
	}
	return ok
}

func (p *Plan) member(f *field, rep int16) bool {
	key := f.children[0]
	p.peek()
	start := p.pos
	name, ok := p.key()
	if !ok {
		return false
	}
	if reason := p.rows.AppendText(key.Node, rep, name); reason != column.OK {
		return p.refuse(key, reason, start)
	}
	p.keys.PushStored(p.rows, key.Node)
	return p.value(f.children[1], rep)
}

func (p *Plan) pair(f *field, rep int16) bool {
	notPair := func() bool {
		return p.fail(f.Refuse(column.WrongType, "a list that is not made of [key, value] pairs"))
	}
	if p.peek() != '[' {
		return notPair()
	}
	if more, _ := p.enter(']'); !more {
		return notPair()
	}
	key, extra := f.children[0], p.outcome.Extra
	p.outcome.Extra = false
	if !p.value(key, rep) {
		return false
	}
	if p.outcome.Extra {
		return p.fail(key.Refuse(column.WrongType,
			"a key with other fields, and Iceberg cannot add any to a map's key"))
	}
	p.outcome.Extra = extra
	p.keys.PushStored(p.rows, key.Node)
	if more, _ := p.next(']'); !more {
		return notPair()
	}
	if !p.value(f.children[1], rep) {
		return false
	}
	more, ok := p.next(']')
	return ok && !more || notPair()
}
