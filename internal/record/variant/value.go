// Package variant writes and reads Parquet's binary encoding of variants. It is pure.
//
// A column buffer holds a variant as one byte value: its metadata, followed by its value. Every such value comes from a
// [Builder], so the readers in this package trust it. Bytes from elsewhere enter only through [Builder.Copy].
package variant

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// Type is a primitive type's id in the encoding, or else Object or Array.
type Type uint8

// The types.
const (
	Null Type = iota
	True
	False
	Int8
	Int16
	Int32
	Int64
	Double
	Decimal4
	Decimal8
	Decimal16
	Date
	TimestampTz
	Timestamp
	Float
	Binary
	String
	Time
	TimestampTzNs
	TimestampNs
	UUID

	Object Type = 64
	Array  Type = 65
)

// The basic types are the low two bits of a value's first byte.
const (
	basicPrimitive = iota
	basicShortString
	basicObject
	basicArray
)

const (
	version        = 1
	maxShortString = 63
	// MaxDigits is the most digits that a decimal has, and its highest scale.
	MaxDigits = 38
)

// EmptyObject is the stored form of {}.
const EmptyObject = "\x01\x00\x00" + "\x02\x00\x00"

// widths has the bytes that follow each primitive's first byte. For Binary and String, those hold the length of more.
var widths = [...]int{
	Int8: 1, Int16: 2, Int32: 4, Int64: 8, Double: 8, Decimal4: 5, Decimal8: 9, Decimal16: 17, Date: 4, TimestampTz: 8,
	Timestamp: 8, Float: 4, Binary: 4, String: 4, Time: 8, TimestampTzNs: 8, TimestampNs: 8, UUID: 16,
}

// uintAt reads a little-endian number of one to four bytes.
func uintAt(data []byte, at, width int) int {
	if at+4 <= len(data) {
		return int(binary.LittleEndian.Uint32(data[at:]) & (math.MaxUint32 >> (-8 * width & 31)))
	}
	n := 0
	for i, c := range data[at : at+width] {
		n |= int(c) << (8 * i)
	}
	return n
}

// Metadata is the dictionary of a variant's keys.
type Metadata struct {
	offsets, names []byte
	width          int
}

// Split returns the two parts of a stored variant. The metadata is stored[:len(stored)-len(value)].
func Split(stored []byte) (metadata Metadata, value Value) {
	width := int(stored[0]>>6) + 1
	names := 1 + width*(uintAt(stored, 1, width)+2)
	end := names + uintAt(stored, names-width, width)
	return Metadata{offsets: stored[1+width : names : names], names: stored[names:end:end], width: width}, stored[end:]
}

// Key returns the key with an id.
func (m *Metadata) Key(id int) []byte {
	if m.width == 1 {
		return m.names[m.offsets[id]:m.offsets[id+1]]
	}
	return m.names[uintAt(m.offsets, id*m.width, m.width):uintAt(m.offsets, (id+1)*m.width, m.width)]
}

// Value starts with an encoded value. Other bytes may follow.
type Value []byte

// Type returns the value's type. A short string is a String.
func (v Value) Type() Type {
	switch v[0] & 3 {
	case basicPrimitive:
		return Type(v[0] >> 2)
	case basicShortString:
		return String
	case basicObject:
		return Object
	}
	return Array
}

// Size is the value's length in bytes.
func (v Value) Size() int {
	switch typ := v.Type(); {
	case v[0]&3 == basicShortString:
		return 1 + int(v[0]>>2)
	case typ == String, typ == Binary:
		return 5 + uintAt(v, 1, 4)
	case typ < Object:
		return 1 + widths[typ]
	}
	members := v.Members()
	return members.values + uintAt(v, members.values-members.offsetWidth, members.offsetWidth)
}

// Int returns an integer, or the count of a date, time or timestamp.
func (v Value) Int() int64 {
	if len(v) < 9 {
		var padded [9]byte
		copy(padded[:], v)
		v = padded[:]
	}
	unused := -8 * widths[v[0]>>2] & 63
	return int64(binary.LittleEndian.Uint64(v[1:])) << unused >> unused
}

// Float returns a Float or a Double.
func (v Value) Float() float64 {
	if v.Type() == Float {
		return float64(math.Float32frombits(uint32(v.Int())))
	}
	return math.Float64frombits(uint64(v.Int()))
}

// IsInteger reports whether the type is one of Int8 to Int64.
func (t Type) IsInteger() bool { return t >= Int8 && t <= Int64 }

// IsDecimal reports whether the type is one of Decimal4 to Decimal16.
func (t Type) IsDecimal() bool { return t >= Decimal4 && t <= Decimal16 }

// Decimal returns a decimal or an integer.
func (v Value) Decimal() (unscaled decimal128.Num, scale int) {
	switch v.Type() {
	case Decimal4:
		return decimal128.FromI64(int64(int32(binary.LittleEndian.Uint32(v[2:])))), int(v[1])
	case Decimal8:
		return decimal128.FromI64(int64(binary.LittleEndian.Uint64(v[2:]))), int(v[1])
	case Decimal16:
		return decimal128.New(int64(binary.LittleEndian.Uint64(v[10:])), binary.LittleEndian.Uint64(v[2:])), int(v[1])
	default:
		return decimal128.FromI64(v.Int()), 0
	}
}

// Bytes returns a String, Binary or UUID.
func (v Value) Bytes() []byte {
	switch {
	case v[0]&3 == basicShortString:
		return v[1 : 1+v[0]>>2]
	case v.Type() == UUID:
		return v[1:17]
	}
	return v[5 : 5+uintAt(v, 1, 4)]
}

// Members are an Object's fields, in the order of their keys, or an Array's elements.
type Members struct {
	Len int

	data                 Value
	ids, offsets, values int
	idWidth, offsetWidth int
}

// Members reads the header of an Object or an Array.
func (v Value) Members() Members {
	m := Members{data: v, ids: 2, offsetWidth: int(v[0]>>2&3) + 1}
	large := v[0]&(1<<4) != 0
	if v[0]&3 == basicObject {
		m.idWidth, large = int(v[0]>>4&3)+1, v[0]&(1<<6) != 0
	}
	if large {
		m.ids = 5
	}
	m.Len = uintAt(v, 1, m.ids-1)
	m.offsets = m.ids + m.Len*m.idWidth
	m.values = m.offsets + (m.Len+1)*m.offsetWidth
	return m
}

// ID returns the id of a field's key.
func (m *Members) ID(i int) int { return uintAt(m.data, m.ids+i*m.idWidth, m.idWidth) }

// HasSameIDs reports whether two Objects list the same ids.
func (m *Members) HasSameIDs(other *Members) bool {
	return m.Len == other.Len && string(m.data[m.ids:m.offsets]) == string(other.data[other.ids:other.offsets])
}

// Offset returns where a member's value starts in the container's.
func (m *Members) Offset(i int) int {
	return m.values + uintAt(m.data, m.offsets+i*m.offsetWidth, m.offsetWidth)
}

// At returns a member's value.
func (m *Members) At(i int) Value { return m.data[m.Offset(i):] }

// AppendSome appends an Object with only some of the fields, which are given in ascending order.
func (m *Members) AppendSome(dst []byte, fields []int) []byte {
	size := 0
	dst = appendHead(dst, len(fields), m.idWidth, m.offsetWidth)
	for _, i := range fields {
		dst = appendUint(dst, m.ID(i), m.idWidth)
	}
	for _, i := range fields {
		dst, size = appendUint(dst, size, m.offsetWidth), size+m.At(i).Size()
	}
	dst = appendUint(dst, size, m.offsetWidth)
	for _, i := range fields {
		value := m.At(i)
		dst = append(dst, value[:value.Size()]...)
	}
	return dst
}
