package column

import (
	"bytes"
	"unsafe"
)

// keyBytes is the longest key, with its quotes and colon, that [Buffer.AppendMembers] recognises.
const keyBytes = 32

// memberKind says which JSON values a [Member] takes, besides null.
type memberKind uint8

const (
	noMember memberKind = iota
	stringMember
	integerMember
	doubleMember
	booleanMember
	timestampMember
)

// Member describes a member of a JSON object and its column, for [Buffer.AppendMembers]. The zero Member takes nothing.
type Member struct {
	key [keyBytes]byte
	// keyMask has a bit for each byte of the key, and is 0 if the member has no key.
	keyMask, keyLen uint32
	// Next is the member that is expected to follow.
	Next *Member
	// SeenIn is the last visit in which the member appeared.
	SeenIn uint64
	// leafOffset is where the column is among a buffer's leaves, in bytes.
	leafOffset uintptr
	def        int16
	kind       memberKind
	// maxLength is the most characters of a number, without its sign.
	maxLength uint8
	required  bool
	// date is the start of the last timestamp, up to its clock, and midnight is that day's first microsecond.
	date     [16]byte
	midnight int64
}

// NewMember returns the member for a column. It takes nothing unless the column is a string, an integer, a double, a
// boolean or a timestamp outside any list or map, and the processor has the instructions.
func NewMember(node *Node) Member {
	const intDigits = 9
	m := Member{
		leafOffset: uintptr(node.First) * unsafe.Sizeof(Leaf{}), def: node.Def, required: node.Required,
		maxLength: maxShortDigits,
	}
	switch {
	case node.Rep > 0 || !canAppendMembers:
	case node.Kind == String:
		m.kind = stringMember
	case node.Kind == Long:
		m.kind = integerMember
	case node.Kind == Int:
		m.kind, m.maxLength = integerMember, intDigits
	case node.Kind == Double:
		m.kind = doubleMember
	case node.Kind == Boolean:
		m.kind = booleanMember
	case node.Kind == Timestamp, node.Kind == TimestampTz:
		m.kind = timestampMember
		m.setDate([]byte(`"1970-01-01T`))
	}
	return m
}

// setDate remembers the date that a timestamp in quotes starts with.
func (m *Member) setDate(text []byte) {
	const length = len(`"2006-01-02T`)
	text = bytes.TrimPrefix(text, []byte(" "))
	if len(text) < length || text[0] != '"' || text[length-1] != 'T' && text[length-1] != ' ' {
		return
	}
	if days, ok := parseDate(text[1 : length-1]); ok {
		copy(m.date[:], text[1:length])
		m.midnight = days * secondsPerDay * 1e6
	}
}

// SetKey gives the member its key, as it is written with its quotes and colon.
func (m *Member) SetKey(key []byte) {
	m.keyMask, m.keyLen = 0, 0
	if m.kind != noMember && len(key) <= keyBytes {
		m.keyLen = uint32(copy(m.key[:], key))
		m.keyMask = 1<<m.keyLen - 1
	}
}

// AppendMembers appends the value of first, which starts at text[pos], and goes on with the members that follow as
// expected and have not been seen in this visit. It stops before any value that is not a plain string, a short number,
// a boolean, null or a time in UTC on the same day as the member's last, with a comma or a closing brace right after
// it. What it appends is what the other Append methods would. It returns the end of the last value that it took, that
// value's member, and how many values it took.
func (b *Buffer) AppendMembers(first *Member, visit uint64, text []byte, pos int) (end int, last *Member, count int) {
	if first.kind == noMember {
		return 0, nil, 0
	}
	if first.kind == timestampMember {
		first.setDate(text[pos:])
	}
	return appendMembers(b, first, visit, text, pos)
}
