package decode

import (
	"math"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
)

// Kind says what a [Value] is, and so which of its fields count.
type Kind uint8

// The kinds.
const (
	Null        Kind = iota
	Bool             // Num is 0 or 1.
	Int              // Num.
	Float            // Num has the bits of a float64 that was a float32.
	Double           // Num has the bits.
	Number           // Bytes is a number in JSON's grammar.
	Decimal          // Bytes is the unscaled value, in big-endian two's complement of any length; Scale.
	Text             // Bytes is valid UTF-8.
	Bytes            // Bytes.
	UUID             // Bytes has length 16.
	Date             // Num counts days since 1970.
	Time             // Num and Nanos count from midnight; Unit is the unit that the producer counted in.
	Timestamp        // Num and Nanos count from 1970, in no zone; Unit as above.
	TimestampTz      // The same, in UTC.
	Object           // Members have names.
	List             // Members are elements.
	Map              // Members are a key, its value, the next key, and so on.
)

// EntryID is the element id of a list in [Value.Type] whose elements are each a [Value.Entry].
const EntryID = -1

// Value is one part of a decoded record. It may point into the record's bytes, and lasts until its [Tree] is reset.
type Value struct {
	Name  string
	Kind  Kind
	Unit  column.Unit
	Scale int16
	Nanos int32
	Num   int64
	Bytes []byte
	// Verbatim marks a Text from a format with a native bytes type. Such a string is never base64 for bytes.
	Verbatim bool
	// Declared marks a Text that the writer schema declares as a string, or an Object that the schema declares as a map
	// with string keys.
	Declared bool
	// Entry marks an Object with a "key" and a "value" in a List that stands for a map. Kafka Connect writes some maps
	// that way.
	Entry bool
	// Nullable marks a part of a model that the writer schema allows to be null.
	Nullable bool
	// Withheld marks a value that is not rescued, since it may hold an excluded field in a form that the exclusion's
	// path cannot follow.
	Withheld bool
	// Type is set on a root that has a writer schema: the same comparable value for each record of that schema. Members
	// that Type omits, or whose type is nil, get inferred types. A list of entries has [EntryID]. Where Type says
	// string and the value is a container, as at a recursive schema's cycle, the column gets JSON text.
	Type iceberg.Type

	// First is a container's first member, and Next the member after this one.
	First, Next *Value
	last        *Value
}

// SetBool makes the value a Bool.
func (v *Value) SetBool(value bool) {
	v.Kind, v.Num = Bool, 0
	if value {
		v.Num = 1
	}
}

// SetInt makes the value an Int.
func (v *Value) SetInt(value int64) { v.Kind, v.Num = Int, value }

// SetFloat makes the value a Float.
func (v *Value) SetFloat(value float32) {
	v.Kind, v.Num = Float, int64(math.Float64bits(float64(value)))
}

// SetDouble makes the value a Double.
func (v *Value) SetDouble(value float64) { v.Kind, v.Num = Double, int64(math.Float64bits(value)) }

// SetBytes makes the value a Number, Text, Bytes or UUID.
func (v *Value) SetBytes(kind Kind, data []byte) { v.Kind, v.Bytes = kind, data }

// SetString makes the value a verbatim Text.
func (v *Value) SetString(text []byte) {
	v.Kind, v.Bytes, v.Verbatim, v.Declared = Text, text, true, true
}

// SetDecimal makes the value a Decimal.
func (v *Value) SetDecimal(unscaled []byte, scale int16) {
	v.Kind, v.Bytes, v.Scale = Decimal, unscaled, scale
}

// SetDate makes the value a Date.
func (v *Value) SetDate(days int64) { v.Kind, v.Num = Date, days }

// SetTime makes the value a Time, Timestamp or TimestampTz, from a count of units.
func (v *Value) SetTime(kind Kind, count int64, unit column.Unit) {
	v.SetInstant(kind, unit.Instant(count), unit)
}

// SetInstant is [Value.SetTime] for a time that is split already.
func (v *Value) SetInstant(kind Kind, at column.Instant, unit column.Unit) {
	v.Kind, v.Num, v.Nanos, v.Unit = kind, at.Seconds, int32(at.Nanos), unit
}

// Instant returns a Time, Timestamp or TimestampTz.
func (v *Value) Instant() column.Instant {
	return column.Instant{Seconds: v.Num, Nanos: int64(v.Nanos)}
}

// Whole returns an Int, or a Number that a long holds exactly. v may be nil.
func (v *Value) Whole() (int64, bool) {
	switch {
	case v == nil:
		return 0, false
	case v.Kind == Number:
		return column.ParseLong(v.Bytes)
	}
	return v.Num, v.Kind == Int
}

// Float64 returns a Float or Double.
func (v *Value) Float64() float64 { return math.Float64frombits(uint64(v.Num)) }

// Open makes the value an Object, List or Map with no members.
func (v *Value) Open(kind Kind) { v.Kind, v.First, v.last = kind, nil, nil }

// Append adds a last member, which must belong to no other parent.
func (v *Value) Append(member *Value) {
	if v.last == nil {
		v.First = member
	} else {
		v.last.Next = member
	}
	v.last, member.Next = member, nil
}

// Last returns a container's last member, or nil.
func (v *Value) Last() *Value { return v.last }

// Become copies other's content and shares its members. v keeps its own name and position.
func (v *Value) Become(other *Value) {
	name, next := v.Name, v.Next
	*v = *other
	v.Name, v.Next = name, next
}

// IsContainer reports whether the value is an Object, List or Map.
func (v *Value) IsContainer() bool { return v.Kind >= Object }

// Field returns an Object's member of that name, or else the first member whose name differs only in case. For a Map it
// returns the value whose key is exactly name. It returns nil if there is no match, or if v is nil.
func (v *Value) Field(name string) *Value {
	switch {
	case v == nil:
	case v.Kind == Object:
		for member := v.First; member != nil; member = member.Next {
			if member.Name == name {
				return member
			}
		}
		for member := v.First; member != nil; member = member.Next {
			if strings.EqualFold(member.Name, name) {
				return member
			}
		}
	case v.Kind == Map:
		for key := v.First; key != nil; key = key.Next.Next {
			if key.Kind == Text && string(key.Bytes) == name {
				return key.Next
			}
		}
	}
	return nil
}

// At follows a path of fields. It returns nil if one is missing.
func (v *Value) At(path ...string) *Value {
	for _, name := range path {
		v = v.Field(name)
	}
	return v
}
