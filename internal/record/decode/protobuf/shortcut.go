package protobuf

import (
	"math"

	"github.com/apache/iceberg-go"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/typed"
)

// Type implements [decode.Writer].
func (p *Plan) Type() iceberg.Type { return p.typ }

// Shortcut implements [decode.Writer]. It takes what serializers write: each field once, and a list's elements
// together.
func (p *Plan) Shortcut(root decode.Target) decode.Shortcut {
	if bound := bind(p.root, root); bound != nil {
		return &shortcut{root: bound}
	}
	return nil
}

// boundMessage is a message with its struct column.
type boundMessage struct {
	*message
	target  decode.Target
	steps   []step
	missing decode.Missing
	// visit numbers the messages read. A slot has been filled in the current message if its entry in filled equals
	// visit.
	visit  uint64
	filled []uint64
}

// step is a field with its target.
type step struct {
	*field
	target decode.Target
	column *column.Node
	// value is the target of each value: the field's own target or, for a list, the element's.
	value       decode.Target
	valueColumn *column.Node
	inner       *boundMessage
	// byTree says that the field is decoded in the general path, and handed to its column.
	byTree bool
	// isText marks a non-repeated string field, which is the most common kind.
	isText bool
	seenIn uint64
}

func bind(m *message, target decode.Target) *boundMessage {
	targets, missing, ok := m.typ.Bind(target)
	if !ok {
		return nil
	}
	bound := &boundMessage{message: m, target: target, missing: missing, filled: make([]uint64, len(m.slots))}
	for i, f := range m.fields {
		s := step{field: f, target: targets[i], column: targets[i].Column(), value: targets[i]}
		if f.container == decode.List && s.target.Forms()&decode.Lists != 0 {
			s.value = s.target.Element()
		} else {
			s.byTree = f.container != decode.Null
		}
		s.valueColumn = s.value.Column()
		if f.message != nil && !s.byTree {
			s.inner = bind(f.message, s.value)
		}
		s.byTree = s.byTree || f.logical != nil || s.inner == nil && !s.appendsAsItIs()
		s.isText = !s.byTree && f.container == decode.Null && f.kind == protoreflect.StringKind
		bound.steps = append(bound.steps, s)
	}
	return bound
}

// appendsAsItIs reports whether [shortcut.value] may take a value that is not read field by field.
func (s *step) appendsAsItIs() bool {
	forms := s.value.Forms()
	if s.kind == protoreflect.StringKind {
		return forms&decode.Texts != 0 && !s.valueColumn.ChecksText()
	}
	return forms&decode.Scalars != 0 && (s.message == nil || s.isTimestamp())
}

// isTimestamp looks at the fields too, since a registry may hold any definition under a well-known name.
func (s *step) isTimestamp() bool {
	m := s.message
	has := func(number int, kind protoreflect.Kind) bool {
		f := m.field(protowire.Number(number))
		return f == m.fields[number-1] && f.kind == kind && f.implicit && f.container == decode.Null && f.logical == nil
	}
	return m.wellKnown == wellKnownTypes["google.protobuf.Timestamp"] && s.valueColumn.Kind != column.String &&
		len(m.fields) == 2 && has(1, protoreflect.Int64Kind) && has(2, protoreflect.Int32Kind)
}

type shortcut struct {
	root *boundMessage

	general Plan
	rows    *column.Buffer
	scratch decode.Value
}

// Append implements [decode.Shortcut].
func (s *shortcut) Append(tree *decode.Tree, rows *column.Buffer, data []byte) bool {
	s.general.start(tree)
	s.rows = rows
	ok := s.message(s.root, 0, data, 1)
	s.rows, s.scratch = nil, decode.Value{}
	s.general.shrink()
	return ok
}

func (s *shortcut) message(m *boundMessage, rep int16, data []byte, depth int) bool {
	m.visit++
	m.target.Open()
	seen, c := 0, cursor{data: data}
	for c.next() {
		f := m.field(c.number)
		if f == nil {
			s.general.skip(m.message, c.number)
			continue
		}
		at := &m.steps[f.index]
		if m.filled[f.slot] == m.visit {
			return false
		}
		m.filled[f.slot], at.seenIn = m.visit, m.visit
		seen++
		var ok bool
		switch {
		case at.isText && c.wire == protowire.BytesType:
			ok = typed.IsUTF8(c.content) && s.rows.AppendText(at.column, rep, c.content) == column.OK
		case at.byTree:
			ok = s.byTree(at, rep, &c, depth)
		case f.container == decode.List:
			ok = s.list(at, rep, &c, depth+1)
		default:
			ok = c.wire == f.wire && s.value(at, rep, c.bits, c.content, depth)
		}
		if !ok {
			return false
		}
	}
	for i := 0; seen < len(m.steps); i++ {
		if at := &m.steps[i]; at.seenIn != m.visit {
			seen++
			if !s.absent(at, rep, depth) {
				return false
			}
		}
	}
	return c.at == len(data) && s.general.tree.Check(depth) == nil && m.missing.Append(s.rows, rep)
}

func (s *shortcut) absent(at *step, rep int16, depth int) bool {
	switch {
	case !at.implicit:
		return at.column == nil || s.rows.AppendMissing(at.column, rep) == column.OK
	case at.byTree || at.container == decode.List:
		v := s.general.zero(at.field)
		return s.general.complete(slot{at.field, v}, depth) && at.target.Put(rep, v)
	}
	return s.value(at, rep, uint64(at.firstNumber), nil, depth)
}

func (s *shortcut) value(at *step, rep int16, bits uint64, content []byte, depth int) bool {
	switch at.kind {
	case protoreflect.StringKind:
		return typed.IsUTF8(content) && s.rows.AppendText(at.valueColumn, rep, content) == column.OK
	case protoreflect.Int64Kind:
		return s.rows.AppendInt(at.valueColumn, rep, int64(bits)) == column.OK
	case protoreflect.DoubleKind:
		return s.rows.AppendFloat(at.valueColumn, rep, math.Float64frombits(bits), 64) == column.OK
	case protoreflect.BoolKind:
		return s.rows.AppendBool(at.valueColumn, rep, bits != 0) == column.OK
	case protoreflect.MessageKind, protoreflect.GroupKind:
		if at.inner == nil {
			return s.timestamp(at, rep, content)
		}
		return s.message(at.inner, rep, content, depth+1)
	default:
		return s.general.set(at.field, &s.scratch, bits, content) && at.value.Put(rep, &s.scratch)
	}
}

func (s *shortcut) timestamp(at *step, rep int16, data []byte) bool {
	var instant column.Instant
	c := cursor{data: data}
	for c.next() {
		switch {
		case c.wire != protowire.VarintType || c.number > 2:
			return false
		case c.number == 1:
			instant.Seconds = int64(c.bits)
		default:
			instant.Nanos = int64(int32(c.bits))
		}
	}
	return c.at == len(data) && below(instant.Nanos, 1e9) &&
		s.rows.AppendTimestamp(at.valueColumn, rep, instant) == column.OK
}

// list takes the cursor's field and the fields with the same number that directly follow.
func (s *shortcut) list(at *step, rep int16, c *cursor, depth int) bool {
	element := func(bits uint64, content []byte) bool {
		ok := at.target.Grow() && s.value(at, rep, bits, content, depth)
		rep = at.column.Rep + 1
		return ok
	}
	for more := true; more; more = c.again() {
		if c.wire == at.wire {
			if !element(c.bits, c.content) {
				return false
			}
			continue
		}
		if c.wire != protowire.BytesType || at.inner != nil || len(c.content) == 0 {
			return false
		}
		for packed := c.content; len(packed) > 0; {
			bits, _, size := consume(0, at.wire, packed)
			if size < 0 || !element(bits, nil) {
				return false
			}
			packed = packed[size:]
		}
	}
	return s.general.tree.Check(depth) == nil
}

func (s *shortcut) byTree(at *step, rep int16, c *cursor, depth int) bool {
	p := &s.general
	p.slots = append(p.slots[:0], slot{})
	for more := true; more; more = c.again() {
		if !p.take(at.field, 0, c.wire, c.bits, c.content, depth) {
			return false
		}
	}
	return p.complete(p.slots[0], depth) && at.target.Put(rep, p.slots[0].value)
}
