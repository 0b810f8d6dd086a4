package json

import (
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// A Decoder remembers this many keys of at most this length, so that reading a key again allocates nothing.
const (
	maxNames     = 4096
	maxNameBytes = 255
)

// Decoder is the [decode.Decoder] for any JSON value. It gives Null, Bool, Number, Text, Object and List,
// and a Double for a float that is not finite. It leaves repeated keys in. The zero Decoder is ready.
type Decoder struct {
	scanner
	tree  *decode.Tree
	names map[string]string
}

// Decode implements [decode.Decoder].
func (d *Decoder) Decode(
	tree *decode.Tree, root *decode.Value, data []byte, _ []decode.Header,
) (decode.Need, *column.RecordError) {
	d.begin(data)
	// The tree enforces the depth limit before the scanner does.
	d.tree, d.maxDepth = tree, decode.DepthCeiling+1
	if (!d.value(root) || !d.atEnd()) && d.recordErr.Reason == column.Malformed {
		if other := otherEncoding(data); other != nil {
			d.recordErr = other
		}
	}
	d.data = nil
	if cap(d.unescaped) > keptScratch {
		d.unescaped = nil
	}
	return nil, d.recordErr
}

func (d *Decoder) value(v *decode.Value) bool {
	switch c := d.peek(); c {
	case '{', '[':
		return d.members(v, c)
	case '"':
		start := d.pos
		text, ok := d.text()
		if ok && len(text) != d.pos-start-len(`""`) {
			text = d.tree.Keep(text)
		}
		v.SetBytes(decode.Text, text)
		return ok
	case 't', 'f':
		value, ok := d.boolean()
		v.SetBool(value)
		return ok
	case 'n':
		return d.literal("null")
	}
	if text, ok := d.number(); ok {
		v.SetBytes(decode.Number, text)
		return true
	}
	value, ok := d.notFinite()
	v.SetDouble(value)
	return ok
}

func (d *Decoder) members(v *decode.Value, opening byte) bool {
	v.Open(decode.List)
	if opening == '{' {
		v.Kind = decode.Object
	}
	if recordErr := d.tree.Check(d.depth + 1); recordErr != nil {
		return d.fail(recordErr)
	}
	closing := closingOf(opening)
	more, ok := d.enter(closing)
	for ; more; more, ok = d.next(closing) {
		member := d.tree.Add(v, "")
		if recordErr := d.tree.Check(d.depth); recordErr != nil {
			return d.fail(recordErr)
		}
		if opening == '{' {
			name, ok := d.key()
			if !ok {
				return false
			}
			member.Name = d.intern(name)
		}
		if !d.value(member) {
			return false
		}
	}
	return ok
}

func (d *Decoder) intern(key []byte) string {
	name, known := d.names[string(key)]
	if known {
		return name
	}
	if d.names == nil {
		d.names = map[string]string{}
	} else if len(d.names) == maxNames {
		clear(d.names)
	}
	name = string(key)
	if len(name) <= maxNameBytes {
		d.names[name] = name
	}
	return name
}
