package column

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

// maxLongDigits is how many digits always fit an int64.
const maxLongDigits = 18

func isDigit(c byte) bool { return c-'0' <= 9 }

func skipDigits(text []byte, i int) int {
	for i < len(text) && isDigit(text[i]) {
		i++
	}
	return i
}

// NumberLen returns the length of the number, in JSON's grammar, that text starts with, or 0.
func NumberLen(text []byte) int {
	start := 0
	if len(text) > 0 && text[0] == '-' {
		start++
	}
	end := skipDigits(text, start)
	if end == start || text[start] == '0' && end > start+1 {
		return 0
	}
	if end < len(text) && text[end] == '.' {
		start = end + 1
		end = skipDigits(text, start)
		if end == start {
			return 0
		}
	}
	if end < len(text) && text[end]|0x20 == 'e' {
		start = end + 1
		if start < len(text) && (text[start] == '+' || text[start] == '-') {
			start++
		}
		end = skipDigits(text, start)
		if end == start {
			return 0
		}
	}
	return end
}

// IsInteger reports whether a number is written with no fraction and no exponent.
func IsInteger(text []byte) bool { return skipDigits(text, 1) == len(text) }

// ParseLong returns the number's exact value, if an int64 can hold it.
func ParseLong(text []byte) (int64, bool) {
	if len(text) <= maxLongDigits {
		var value int64
		i := 0
		for ; i < len(text) && isDigit(text[i]); i++ {
			value = value*10 + int64(text[i]-'0')
		}
		if i == len(text) {
			return value, true
		}
	}
	wide, ok := parseExact(text, maxLongDigits+1, 0)
	return int64(wide.low), ok && int64(wide.high) == int64(wide.low)>>63
}

// ParseFloat returns the nearest float of that size. It refuses a number that would become infinite or zero, and an
// integer that would read back as a different integer.
func ParseFloat(text []byte, size int) (float64, bool) {
	value, err := strconv.ParseFloat(string(text), size)
	switch {
	case err != nil:
		return 0, false
	case value == 0:
		_, isZero := parseExact(text, 0, 0)
		return value, isZero
	case math.Abs(value) < 1<<24 || size == 64 && math.Abs(value) < 1<<53 || !IsInteger(text):
		return value, true
	}
	// Producers print a large float either exactly, or as its shortest digits padded with zeros.
	var printed [40]byte
	return value, bytes.Equal(text, strconv.AppendFloat(printed[:0], value, 'f', 0, size)) ||
		bytes.Equal(text, strconv.AppendFloat(printed[:0], value, 'f', -1, size))
}

// int128 is in two's complement.
type int128 struct{ high, low uint64 }

func (n int128) timesTenPlus(digit byte) int128 {
	high, low := bits.Mul64(n.low, 10)
	low, carry := bits.Add64(low, uint64(digit), 0)
	return int128{n.high*10 + high + carry, low}
}

func (n int128) negated() int128 {
	low, borrow := bits.Sub64(0, n.low, 0)
	return int128{-n.high - borrow, low}
}

func (n int128) bigEndian() (out [16]byte) {
	binary.BigEndian.PutUint64(out[:8], n.high)
	binary.BigEndian.PutUint64(out[8:], n.low)
	return out
}

// parseExact returns the number times 10^scale, if that is whole and has at most precision (up to 38) digits.
func parseExact(text []byte, precision, scale int) (int128, bool) {
	var value int128
	// Zeros are held back until another digit follows, so that any number of them may lead or trail.
	digits, zeros, shift, inFraction := 0, 0, int64(scale), false
	for i, c := range text {
		if c|0x20 == 'e' {
			shift += parseExponent(text[i+1:])
			break
		}
		if !isDigit(c) {
			inFraction = c == '.'
			continue
		}
		if inFraction {
			shift--
		}
		if c == '0' {
			zeros += min(digits, 1)
			continue
		}
		digits += zeros + 1
		if digits > precision {
			return int128{}, false
		}
		for ; zeros > 0; zeros-- {
			value = value.timesTenPlus(0)
		}
		value = value.timesTenPlus(c - '0')
	}
	if digits == 0 {
		return int128{}, true
	}
	shift += int64(zeros)
	if shift < 0 || int64(digits)+shift > int64(precision) {
		return int128{}, false
	}
	for range shift {
		value = value.timesTenPlus(0)
	}
	if text[0] == '-' {
		value = value.negated()
	}
	return value, true
}

// ParseDecimal returns a number as a 128-bit unscaled value and the scale that it is written with, if neither has more
// than some digits (up to 38).
func ParseDecimal(text []byte, digits int) (high int64, low uint64, scale int, ok bool) {
	places, mantissa := int64(0), text
	if at := bytes.IndexAny(text, "eE"); at >= 0 {
		places, mantissa = -parseExponent(text[at+1:]), text[:at]
	}
	_, fraction, _ := bytes.Cut(mantissa, []byte("."))
	scale = int(min(max(places+int64(len(fraction)), 0), int64(digits)))
	value, ok := parseExact(text, digits, scale)
	return int64(value.high), value.low, scale, ok
}

// parseExponent saturates far beyond the number of digits that any record can have.
func parseExponent(text []byte) int64 {
	var exponent int64
	for _, c := range text {
		if isDigit(c) {
			exponent = min(exponent*10+int64(c-'0'), 1<<40)
		}
	}
	if text[0] == '-' {
		return -exponent
	}
	return exponent
}

// AppendSingleValue appends Iceberg's binary single-value form of a value of the column.
func (n *Node) AppendSingleValue(dst []byte, value Value) []byte {
	switch n.Kind {
	case Boolean:
		return append(dst, byte(value.Num))
	case Int, Date:
		return binary.LittleEndian.AppendUint32(dst, uint32(value.Num))
	case Float:
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(math.Float64frombits(uint64(value.Num)))))
	case Decimal:
		var long [8]byte
		unscaled := value.Bytes
		if !n.InBytes {
			unscaled = binary.BigEndian.AppendUint64(long[:0], uint64(value.Num))
		}
		// Drop the leading bytes that only repeat the sign.
		for len(unscaled) > 1 && int8(unscaled[0]) == int8(unscaled[1])>>7 {
			unscaled = unscaled[1:]
		}
		return append(dst, unscaled...)
	case String, UUID, Fixed, Binary, Variant:
		return append(dst, value.Bytes...)
	default:
		return binary.LittleEndian.AppendUint64(dst, uint64(value.Num))
	}
}
