package json

import (
	"github.com/icefence/icefence/internal/record/decode"
)

// variant appends the value that begins at start to a variant column.
func (p *Plan) variant(f *field, rep int16, start int) bool {
	p.pos = start
	p.builder.Reset()
	if !p.variantValue() {
		return false
	}
	metadata, value := p.builder.Finish()
	p.rows.AppendVariant(f.Node, rep, metadata, value)
	return true
}

func (p *Plan) variantValue() bool {
	b := &p.builder
	switch p.peek() {
	case '"':
		if n := b.PlainText(p.data[p.pos+1:]); n > 0 {
			p.pos += 1 + n
			return true
		}
		text, ok := p.text()
		b.Text(text)
		return ok
	case '{':
		return p.variantObject()
	case '[':
		return p.variantArray()
	case 'n':
		b.Null()
		return p.literal("null")
	case 't', 'f':
		value, ok := p.boolean()
		b.Bool(value)
		return ok
	}
	if n := b.ShortNumber(p.data[p.pos:]); n > 0 {
		p.pos += n
		return true
	}
	if text, ok := p.number(); ok {
		b.Number(text)
		return true
	}
	value, ok := p.notFinite()
	b.Double(value)
	return ok
}

func (p *Plan) variantObject() bool {
	mark := p.builder.Open()
	more, ok := p.enter('}')
	for more {
		p.peek()
		if n := p.builder.ExpectedKey(p.data[p.pos:]); n > 0 {
			p.pos += n
		} else if key, ok := p.key(); ok {
			p.builder.Key(key)
		} else {
			return false
		}
		if !p.variantValue() {
			return false
		}
		if p.pos < len(p.data) && p.data[p.pos] == ',' {
			p.pos++
		} else {
			more, ok = p.next('}')
		}
	}
	if !ok {
		return false
	}
	repeated, ok := p.builder.CloseObject(mark)
	return ok || p.fail(decode.DuplicateKey(string(repeated)))
}

func (p *Plan) variantArray() bool {
	mark := p.builder.Open()
	more, ok := p.enter(']')
	for ; more; more, ok = p.next(']') {
		p.builder.Element()
		if !p.variantValue() {
			return false
		}
	}
	p.builder.CloseArray(mark)
	return ok
}
