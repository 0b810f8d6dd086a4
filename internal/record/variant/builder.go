package variant

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/icefence/icefence/internal/record/column"
)

const (
	// keptBytes is the most memory that outlives the variant that needed it.
	keptBytes = 64 << 10
	// A builder remembers 1<<orderBits orders of objects that have at most maxRemembered fields.
	orderBits, maxRemembered = 6, 64
)

// Builder encodes one variant at a time, and reuses its memory. Each variant starts with [Builder.Reset].
type Builder struct {
	data []byte
	keys dictionary
	// members has the members so far of each open container.
	members []member
	scratch []byte

	// orders has, by a hash of an object's keys, the places that its sorted fields came from.
	orders   *[1 << orderBits][]uint8
	unsorted []member
}

type member struct {
	// prefix is the first eight bytes of the key, which nearly always decide its order.
	prefix uint64
	id     uint32
	start  uint32
}

// Mark is where an open object or array starts.
type Mark struct{ data, members int }

// Reset starts a new variant.
func (b *Builder) Reset() {
	if cap(b.data)+cap(b.scratch)+16*cap(b.members) > keptBytes {
		b.data, b.scratch, b.members = nil, nil, nil
	}
	b.data, b.members = b.data[:0], b.members[:0]
	b.keys.reset()
}

// Finish returns the variant's two parts, which are valid until the builder is next used.
func (b *Builder) Finish() (metadata, value []byte) { return b.keys.encode(), b.data }

// Null adds a null.
func (b *Builder) Null() { b.data = append(b.data, byte(Null<<2)) }

// Bool adds true or false.
func (b *Builder) Bool(value bool) {
	typ := False
	if value {
		typ = True
	}
	b.data = append(b.data, byte(typ<<2))
}

// Int adds an integer, in the narrowest type that holds it.
func (b *Builder) Int(value int64) {
	const typeOfBytes = "\x03\x04\x05\x05\x06\x06\x06\x06"
	b.Fixed(Type(typeOfBytes[bits.Len64(uint64(value^value>>63))/8]), value)
}

// Fixed adds an integer, a date, a time or a timestamp of the given type.
func (b *Builder) Fixed(typ Type, value int64) {
	end := len(b.data) + 1 + widths[typ]
	b.data = binary.LittleEndian.AppendUint64(append(b.data, byte(typ<<2)), uint64(value))[:end]
}

// Float adds a float.
func (b *Builder) Float(value float32) { b.Fixed(Float, int64(math.Float32bits(value))) }

// Double adds a double.
func (b *Builder) Double(value float64) { b.Fixed(Double, int64(math.Float64bits(value))) }

// Decimal adds a decimal whose digits and scale are at most [MaxDigits]. Spark refuses a scale above the precision of
// the decimal's type.
func (b *Builder) Decimal(unscaled decimal128.Num, scale int) {
	low, typ := int64(unscaled.LowBits()), Decimal16
	switch {
	case unscaled.HighBits() != low>>63:
	case scale <= 9 && -1e9 < low && low < 1e9:
		typ = Decimal4
	case scale <= 18 && -1e18 < low && low < 1e18:
		typ = Decimal8
	}
	end := len(b.data) + 1 + widths[typ]
	b.data = binary.LittleEndian.AppendUint64(append(b.data, byte(typ<<2), byte(scale)), uint64(low))
	b.data = binary.LittleEndian.AppendUint64(b.data, uint64(unscaled.HighBits()))[:end]
}

// Text adds a string, which must be valid UTF-8.
func (b *Builder) Text(text []byte) {
	if len(text) > maxShortString {
		b.sized(String, text)
		return
	}
	b.data = append(append(b.data, byte(len(text))<<2|basicShortString), text...)
}

// PlainText does in one pass what a JSON scanner and [Builder.Text] do, for the usual string: ASCII with no escape.
// text starts after the opening quote. It returns the length up to and including the closing quote, or 0 if it added
// nothing.
func (b *Builder) PlainText(text []byte) int {
	at := len(b.data)
	room := b.data[at:cap(b.data)]
	length := column.CopyPlainString(room[min(1, len(room)):], text)
	if length > maxShortString {
		b.sized(String, text[:length])
	} else if length >= 0 {
		room[0], b.data = byte(length)<<2|basicShortString, b.data[:at+1+length]
	}
	return length + 1
}

// Binary adds bytes.
func (b *Builder) Binary(data []byte) { b.sized(Binary, data) }

// UUID adds the 16 bytes of a UUID.
func (b *Builder) UUID(id []byte) { b.data = append(append(b.data, byte(UUID<<2)), id...) }

func (b *Builder) sized(typ Type, data []byte) {
	b.Fixed(typ, int64(len(data)))
	b.data = append(b.data, data...)
}

// Open starts an object or an array.
func (b *Builder) Open() Mark { return Mark{len(b.data), len(b.members)} }

// Key starts a field of the open object. The key must be valid UTF-8, and its value must follow.
func (b *Builder) Key(key []byte) { b.addField(b.keys.learn(key)) }

// ExpectedKey does in one comparison what a JSON scanner and [Builder.Key] do, for the key that came at this point
// before. It returns the length of the quoted key and colon that text starts with, or 0 if it added nothing.
func (b *Builder) ExpectedKey(text []byte) int {
	at := b.keys.expected()
	key := &b.keys.known[at]
	if !key.isPlain || !bytes.HasPrefix(text, b.keys.names[key.start:key.end]) {
		return 0
	}
	b.addField(at)
	return int(key.end - key.start)
}

func (b *Builder) addField(at uint32) {
	key := b.keys.use(at)
	b.members = append(b.members, member{key.prefix, key.id, uint32(len(b.data))})
}

// Element starts an element of the open array. Its value must follow.
func (b *Builder) Element() { b.members = append(b.members, member{start: uint32(len(b.data))}) }

// CloseArray ends an array.
func (b *Builder) CloseArray(mark Mark) { b.close(mark, 0) }

// CloseObject ends an object. If the object has a key twice, CloseObject returns that key, and the variant is invalid.
func (b *Builder) CloseObject(mark Mark) (repeated []byte, ok bool) {
	fields := b.members[mark.members:]
	b.sort(fields)
	for i := 1; i < len(fields); i++ {
		if fields[i].id == fields[i-1].id {
			return b.keys.key(fields[i].id), false
		}
	}
	b.close(mark, widthOf(len(b.keys.used)))
	return nil, true
}

func (b *Builder) compare(x, y member) int {
	if x.prefix != y.prefix {
		return cmp.Compare(x.prefix, y.prefix)
	}
	return bytes.Compare(b.keys.key(x.id), b.keys.key(y.id))
}

// sort orders fields by their keys. It starts from the order that a similar object had, which is usually right, so
// that an insertion sort only has to check it.
func (b *Builder) sort(fields []member) {
	if len(fields) > maxRemembered {
		slices.SortFunc(fields, b.compare)
		return
	}
	const odd = 0x9e3779b97f4a7c15
	var shape uint64
	for i := range fields {
		shape = bits.RotateLeft64(shape, 7) + fields[i].prefix
	}
	if b.orders == nil {
		b.orders = new([1 << orderBits][]uint8)
	}
	remembered := &b.orders[shape*odd>>(64-orderBits)]
	if len(*remembered) != len(fields) {
		*remembered = (*remembered)[:0]
		for i := range fields {
			*remembered = append(*remembered, uint8(i))
		}
	}
	b.unsorted = append(b.unsorted[:0], fields...)
	order := *remembered
	for i, from := range order {
		field := b.unsorted[from]
		for ; i > 0 && field.prefix <= fields[i-1].prefix && b.compare(field, fields[i-1]) < 0; i-- {
			fields[i], order[i] = fields[i-1], order[i-1]
		}
		fields[i], order[i] = field, from
	}
}

// close puts a container's header before its members' values. idWidth is 0 for an array.
func (b *Builder) close(mark Mark, idWidth int) {
	members, size := b.members[mark.members:], len(b.data)-mark.data
	offsetWidth := widthOf(size)
	header := appendHead(b.scratch[:0], len(members), idWidth, offsetWidth)
	for i := 0; i < len(members) && idWidth > 0; i++ {
		header = appendUint(header, int(members[i].id), idWidth)
	}
	for i := range members {
		header = appendUint(header, int(members[i].start)-mark.data, offsetWidth)
	}
	header = appendUint(header, size, offsetWidth)
	b.data = append(b.data, header...)
	copy(b.data[mark.data+len(header):], b.data[mark.data:])
	copy(b.data[mark.data:], header)
	b.scratch, b.members = header, b.members[:mark.members]
}

// appendHead appends a container's first byte and its number of members. idWidth is 0 for an array.
func appendHead(dst []byte, members, idWidth, offsetWidth int) []byte {
	first, large := basicArray|(offsetWidth-1)<<2, 1<<4
	if idWidth > 0 {
		first, large = basicObject|(offsetWidth-1)<<2|(idWidth-1)<<4, 1<<6
	}
	if members > math.MaxUint8 {
		return appendUint(append(dst, byte(first|large)), members, 4)
	}
	return append(dst, byte(first), byte(members))
}

func widthOf(n int) int { return (bits.Len32(uint32(n)|1) + 7) / 8 }

func appendUint(dst []byte, n, width int) []byte {
	return binary.LittleEndian.AppendUint32(dst, uint32(n))[:len(dst)+width]
}
