package column

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// maxShortDigits is how many digits always make an integer that a float64 holds exactly.
const maxShortDigits = 15

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// shortBytes is as far as AppendShortNumber reads: a sign, two words of digits, a point and one more word.
const shortBytes = 1 + 16 + 1 + 8

// AppendShortNumber does in one pass what [NumberLen] and [Buffer.AppendNumber] do, for the usual number: a few digits
// with no exponent, for a long or a double. It returns the length of the number that text starts with, or 0 if it
// appended nothing.
func (b *Buffer) AppendShortNumber(node *Node, rep int16, text []byte) int {
	if node.Kind != Long && node.Kind != Double {
		return 0
	}
	if len(text) < shortBytes {
		var padded [shortBytes]byte
		copy(padded[:], text)
		text = padded[:]
	}
	short, start := (*[shortBytes]byte)(text), 0
	if short[0] == '-' {
		start = 1
	}
	word, digits := digitsOf(short[start:])
	value := valueOf(word)
	if digits == 8 {
		word, more := digitsOf(short[start+8:])
		value, digits = value*powersOfTen[more]+valueOf(word), 8+more
	}
	if digits == 0 || short[start] == '0' && digits > 1 {
		return 0
	}
	end, scale := start+digits, 0
	if short[end] == '.' {
		word, scale = digitsOf(short[end+1:])
		end += 1 + scale
		if scale == 0 || node.Kind == Long || digits+scale > maxShortDigits {
			return 0
		}
		value = value*powersOfTen[scale] + valueOf(word)
	}
	if short[end]|0x20 == 'e' || isDigit(short[end]) || node.Kind == Double && digits > maxShortDigits {
		return 0
	}
	num := int64(value) * int64(1-2*start)
	if node.Kind == Double {
		// Both operands are exact, so the quotient is the nearest float.
		num = int64(math.Float64bits(float64(int64(value))/float64(int64(powersOfTen[scale])))) | int64(start)<<63
	}
	b.appendNum(node, rep, num)
	return end
}

// ParseShortNumber reads the number that text starts with, if it has a few digits and no exponent. Otherwise length is
// 0. [Buffer.AppendShortNumber] does not call it, since the call would slow every typed number down.
func ParseShortNumber(text []byte) (unscaled int64, scale, length int) {
	if len(text) < shortBytes {
		var padded [shortBytes]byte
		copy(padded[:], text)
		text = padded[:]
	}
	short, start := (*[shortBytes]byte)(text), 0
	if short[0] == '-' {
		start = 1
	}
	word, digits := digitsOf(short[start:])
	value := valueOf(word)
	if digits == 8 {
		word, more := digitsOf(short[start+8:])
		value, digits = value*powersOfTen[more]+valueOf(word), 8+more
	}
	length = start + digits
	isWhole := short[length] != '.'
	if !isWhole {
		word, scale = digitsOf(short[length+1:])
		value, length = value*powersOfTen[scale]+valueOf(word), length+1+scale
	}
	if digits == 0 || short[start] == '0' && digits > 1 || !isWhole && scale == 0 || digits+scale > maxLongDigits ||
		length == shortBytes || short[length]|0x20 == 'e' || isDigit(short[length]) {
		return 0, 0, 0
	}
	return int64(value) * int64(1-2*start), scale, length
}

// appendShortTimestamp is [Buffer.AppendPlainString] for 2006-01-02T15:04:05, with or without a fraction and a Z.
func (b *Buffer) appendShortTimestamp(node *Node, rep int16, text []byte) int {
	const longest = len(`2006-01-02T15:04:05.999999999Z"`)
	if node.Kind != Timestamp && node.Kind != TimestampTz || len(text) < longest {
		return 0
	}
	short := (*[longest]byte)(text)
	days, ok := parseDate(short[:10])
	// The digits of the clock become their values, and its colons zeros.
	const zeros, aboveNine, highs = 0x30303A30303A3030, 0x76767F76767F7676, 0x8080808080808080
	clock := binary.LittleEndian.Uint64(short[11:]) ^ zeros
	pairs := clock*10 + clock>>8
	hour, minute, second := int64(pairs&0xFF), int64(pairs>>24&0xFF), int64(pairs>>48&0xFF)
	if !ok || short[10] != 'T' && short[10] != ' ' || (clock|(clock+aboveNine))&highs != 0 ||
		hour > 23 || minute > 59 || second > 59 {
		return 0
	}
	micros, end := (days*secondsPerDay+hour*3600+minute*60+second)*1e6, 19
	if short[end] == '.' {
		word, digits := digitsOf(short[20:])
		if digits == 0 {
			return 0
		}
		micros, end = micros+int64(valueOf(word>>(64-8*uint(digits)))/100), 20+digits
		if isDigit(short[end]) {
			end++
		}
	}
	if short[end] == 'Z' {
		end++
	}
	if short[end] != '"' {
		return 0
	}
	b.appendNum(node, rep, micros)
	return end + 1
}

// ParseLongDigits reads the digits that text starts with, if they are a whole number of at least 16 digits that a long
// holds, such as a time in microseconds or nanoseconds. Otherwise length is 0.
func ParseLongDigits(text []byte) (value int64, length int) {
	if len(text) < 24 || text[0] == '0' {
		return 0, 0
	}
	high, first := digitsOf(text)
	middle, second := digitsOf(text[8:])
	low, rest := digitsOf(text[16:])
	if first+second < 16 || rest > 3 || text[16+rest] == '.' || text[16+rest]|0x20 == 'e' {
		return 0, 0
	}
	// Nineteen digits cannot overflow 64 bits without a sign.
	value = int64((valueOf(high)*1e8+valueOf(middle))*powersOfTen[rest] + valueOf(low))
	if value < 0 {
		return 0, 0
	}
	return value, 16 + rest
}

// digitsOf counts the digits, up to eight, that text starts with. It returns their values in the high bytes of a word.
func digitsOf(text []byte) (word uint64, count int) {
	const ones = 0x0101010101010101
	word = binary.LittleEndian.Uint64(text) ^ ones*'0'
	// A carry can only set false marks above the first true mark.
	count = bits.TrailingZeros64((word|(word+ones*(0x80-10)))&(ones*0x80)) >> 3
	return word << (64 - 8*uint(count)), count
}

// valueOf converts eight digits to their number, by combining pairs, then groups of four, then both halves.
func valueOf(word uint64) uint64 {
	word = (word*10 + word>>8) & 0x00FF00FF00FF00FF
	word = (word*100 + word>>16) & 0x0000FFFF0000FFFF
	return (word*10000 + word>>32) & 0xFFFFFFFF
}
