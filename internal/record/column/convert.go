package column

import (
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"
	"unicode/utf8"
)

// The Append methods convert a decoded value to the column's type. If the conversion would lose information, they
// append nothing and return the reason. docs/reference/tables.md lists these rules, which may only ever grow.

// AppendBool appends true or false.
func (b *Buffer) AppendBool(node *Node, rep int16, value bool) Reason {
	switch {
	case node.Kind == String:
		b.scratch = strconv.AppendBool(b.scratch[:0], value)
		return b.appendData(node, rep, b.scratch)
	case node.Kind != Boolean:
		return WrongType
	case value:
		return b.appendNum(node, rep, 1)
	}
	return b.appendNum(node, rep, 0)
}

// AppendInt appends a whole number.
func (b *Buffer) AppendInt(node *Node, rep int16, value int64) Reason {
	if node.Kind == Long || node.Kind == Int && value == int64(int32(value)) {
		return b.appendNum(node, rep, value)
	}
	if node.Kind == Double && -1<<53 <= value && value <= 1<<53 {
		return b.appendFloat(node, rep, float64(value))
	}
	var digits [20]byte
	return b.AppendNumber(node, rep, strconv.AppendInt(digits[:0], value, 10))
}

// AppendNumber appends a number whose text [NumberLen] accepts.
func (b *Buffer) AppendNumber(node *Node, rep int16, text []byte) Reason {
	switch node.Kind {
	case Int, Long:
		value, ok := ParseLong(text)
		if !ok || node.Kind == Int && value != int64(int32(value)) {
			return OutOfRange
		}
		return b.appendNum(node, rep, value)
	case Float, Double:
		bits := 64
		if node.Kind == Float {
			bits = 32
		}
		value, ok := ParseFloat(text, bits)
		if !ok {
			return OutOfRange
		}
		return b.appendFloat(node, rep, value)
	case Decimal:
		value, ok := parseExact(text, node.Precision, node.Scale)
		if !ok {
			return OutOfRange
		}
		if !node.InBytes {
			return b.appendNum(node, rep, int64(value.low))
		}
		bytes := value.bigEndian()
		return b.appendData(node, rep, bytes[len(bytes)-node.Width:])
	case String:
		return b.appendData(node, rep, text)
	case Boolean:
		if value, ok := ParseLong(text); ok && (value == 0 || value == 1) {
			return b.appendNum(node, rep, value)
		}
		return WrongType
	case Date, Time, Timestamp, TimestampTz, TimestampNs, TimestampTzNs:
		return b.appendEpoch(node, rep, text)
	default:
		return WrongType
	}
}

func (b *Buffer) appendFloat(node *Node, rep int16, value float64) Reason {
	return b.appendNum(node, rep, int64(math.Float64bits(value)))
}

// AppendText appends a string, which must be valid UTF-8.
func (b *Buffer) AppendText(node *Node, rep int16, text []byte) Reason {
	switch node.Kind {
	case String:
		return b.appendData(node, rep, text)
	case Boolean:
		switch string(text) {
		case "true", "1":
			return b.appendNum(node, rep, 1)
		case "false", "0":
			return b.appendNum(node, rep, 0)
		}
	case Int, Long, Float, Double, Decimal:
		return b.appendNumberInText(node, rep, text)
	case Time:
		if seconds, nanos, rest, ok := parseClock(text); ok && len(rest) == 0 {
			return b.appendNum(node, rep, seconds*1e6+nanos/1e3)
		}
		if at, ok := parsePrintedClock(text); ok {
			return b.appendNum(node, rep, at.Seconds*1e6+at.Nanos/1e3)
		}
	case Date, Timestamp, TimestampTz, TimestampNs, TimestampTzNs:
		if instant, _, ok := ParseTimestamp(text); ok {
			return b.AppendInstant(node, rep, instant)
		}
		if days, ok := parseDate(text); ok {
			return b.AppendDate(node, rep, days)
		}
		if instant, ok := parsePrinted(text); ok {
			return b.AppendInstant(node, rep, instant)
		}
	case UUID:
		return b.appendUUID(node, rep, text)
	case Fixed, Binary:
		decoded, err := base64.StdEncoding.AppendDecode(b.scratch[:0], text)
		b.scratch = decoded
		if err == nil {
			return b.AppendBytes(node, rep, decoded)
		}
	default:
	}
	if node.Unit != NoUnit {
		return b.appendNumberInText(node, rep, text)
	}
	return WrongType
}

// TakesBase64 reports whether [Buffer.AppendText] reads the column's text as base64.
func (n *Node) TakesBase64() bool { return n.Kind == Binary || n.Kind == Fixed }

// notFinite spells what JSON's numbers cannot. The NaN is Java's, since partition values are compared by their bits.
var notFinite = map[string]float64{
	"NaN": math.Float64frombits(0x7ff8 << 48), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1),
}

func (b *Buffer) appendNumberInText(node *Node, rep int16, text []byte) Reason {
	if len(text) > 0 && NumberLen(text) == len(text) {
		return b.AppendNumber(node, rep, text)
	}
	if value, ok := notFinite[string(text)]; ok && (node.Kind == Float || node.Kind == Double) {
		return b.appendFloat(node, rep, value)
	}
	return WrongType
}

func (b *Buffer) appendUUID(node *Node, rep int16, text []byte) Reason {
	if len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return WrongType
	}
	b.scratch = b.scratch[:0]
	for _, group := range [...][]byte{text[:8], text[9:13], text[14:18], text[19:23], text[24:]} {
		var err error
		if b.scratch, err = hex.AppendDecode(b.scratch, group); err != nil {
			return WrongType
		}
	}
	return b.appendData(node, rep, b.scratch)
}

// AppendBytes appends raw bytes. A string column accepts them only if they are valid UTF-8.
func (b *Buffer) AppendBytes(node *Node, rep int16, value []byte) Reason {
	switch {
	case node.Kind == String && utf8.Valid(value):
	case node.Kind != Binary && node.Kind != Fixed && node.Kind != UUID:
		return WrongType
	case node.Kind != Binary && len(value) != node.Width:
		return OutOfRange
	}
	return b.appendData(node, rep, value)
}

// AppendInstant appends a point in time. A column of microseconds cuts off finer digits,
// because many producers print nine and a table of format version 2 can hold only six.
func (b *Buffer) AppendInstant(node *Node, rep int16, at Instant) Reason {
	switch node.Kind {
	case Timestamp, TimestampTz:
		if !at.InRange() {
			return OutOfRange
		}
		return b.appendNum(node, rep, at.Seconds*1e6+at.Nanos/1e3)
	case TimestampNs, TimestampTzNs:
		nanos, ok := at.unixNanos()
		if !ok {
			return OutOfRange
		}
		return b.appendNum(node, rep, nanos)
	case Date:
		if !at.InRange() || at.Seconds%secondsPerDay != 0 || at.Nanos != 0 {
			return OutOfRange
		}
		return b.appendNum(node, rep, at.Seconds/secondsPerDay)
	default:
		return WrongType
	}
}
