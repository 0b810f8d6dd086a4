package json

import (
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/variant"
)

// variant appends the value that begins at start to a variant column.
func (p *Plan) variant(f *field, rep int16, start int) bool {
	p.pos = start
	p.builder.Reset()
	if !p.variantValue(&p.builder) {
		return false
	}
	metadata, value := p.builder.Finish()
	p.rows.AppendVariant(f.Node, rep, metadata, value)
	return true
}

// BuildContainer adds the object or array whose JSON text is given. If the text is anything else, or has a key twice,
// it reports false, and the builder must be reset.
func BuildContainer(b *variant.Builder, text []byte, maxDepth int) bool {
	s := scanner{data: text, maxDepth: maxDepth}
	first := s.peek()
	return (first == '{' || first == '[') && s.variantValue(b) && s.atEnd()
}

func (s *scanner) variantValue(b *variant.Builder) bool {
	switch s.peek() {
	case '"':
		if n := b.PlainText(s.data[s.pos+1:]); n > 0 {
			s.pos += 1 + n
			return true
		}
		text, ok := s.text()
		b.Text(text)
		return ok
	case '{':
		return s.variantObject(b)
	case '[':
		return s.variantArray(b)
	case 'n':
		b.Null()
		return s.literal("null")
	case 't', 'f':
		value, ok := s.boolean()
		b.Bool(value)
		return ok
	}
	if n := b.ShortNumber(s.data[s.pos:]); n > 0 {
		s.pos += n
		return true
	}
	if text, ok := s.number(); ok {
		b.Number(text)
		return true
	}
	value, ok := s.notFinite()
	b.Double(value)
	return ok
}

func (s *scanner) variantObject(b *variant.Builder) bool {
	mark := b.Open()
	more, ok := s.enter('}')
	for more {
		s.peek()
		if n := b.ExpectedKey(s.data[s.pos:]); n > 0 {
			s.pos += n
		} else if key, ok := s.key(); ok {
			b.Key(key)
		} else {
			return false
		}
		if !s.variantValue(b) {
			return false
		}
		if s.pos < len(s.data) && s.data[s.pos] == ',' {
			s.pos++
		} else {
			more, ok = s.next('}')
		}
	}
	if !ok {
		return false
	}
	repeated, ok := b.CloseObject(mark)
	return ok || s.fail(decode.DuplicateKey(string(repeated)))
}

func (s *scanner) variantArray(b *variant.Builder) bool {
	mark := b.Open()
	more, ok := s.enter(']')
	for ; more; more, ok = s.next(']') {
		b.Element()
		if !s.variantValue(b) {
			return false
		}
	}
	b.CloseArray(mark)
	return ok
}
