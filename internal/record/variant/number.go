package variant

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/icefence/icefence/internal/record/column"
)

// Number adds a number in JSON's grammar, with all its digits: as an integer or a decimal if one holds them, or else as
// a double if that does, or else as a string.
func (b *Builder) Number(text []byte) {
	if b.ShortNumber(text) > 0 {
		return
	}
	high, low, scale, exact := column.ParseDecimal(text, MaxDigits)
	switch {
	case !exact:
		b.otherNumber(text)
	case high == 0 && low == 0 && text[0] == '-':
		b.Double(math.Copysign(0, -1))
	case scale == 0 && high == int64(low)>>63:
		b.Int(int64(low))
	default:
		b.Decimal(decimal128.New(high, low), scale)
	}
}

// ShortNumber does in one pass what a JSON scanner and [Builder.Number] do, for the usual number. It returns the length
// of the number that text starts with, or 0 if it added nothing.
func (b *Builder) ShortNumber(text []byte) int {
	value, scale, length := column.ParseShortNumber(text)
	switch {
	case length == 0 || value == 0 && text[0] == '-':
		return 0
	case scale == 0:
		b.Int(value)
	default:
		b.Decimal(decimal128.FromI64(value), scale)
	}
	return length
}

// otherNumber adds a number that no decimal holds. Producers print a double either in its shortest form or to a fixed
// number of digits.
func (b *Builder) otherNumber(text []byte) {
	const mostPrinted = 800
	if value, err := strconv.ParseFloat(string(text), 64); err == nil {
		digits := significant(text)
		for _, precision := range [...]int{-1, min(len(digits), mostPrinted) - 1} {
			if bytes.Equal(digits, significant(strconv.AppendFloat(nil, value, 'e', precision, 64))) {
				b.Double(value)
				return
			}
		}
	}
	b.Text(text)
}

// significant returns a number's digits, without the zeros at either end.
func significant(text []byte) []byte {
	if at := bytes.IndexAny(text, "eE"); at >= 0 {
		text = text[:at]
	}
	return bytes.Trim(bytes.Replace(text, []byte("."), nil, 1), "-0")
}

// Fits reports whether an unscaled decimal has at most some digits, which may be none.
func Fits(unscaled decimal128.Num, digits int) bool {
	limit := decimal128.GetScaleMultiplier(digits)
	return unscaled.Less(limit) && limit.Negate().Less(unscaled)
}

// BigEndian returns an unscaled decimal as columns hold it.
func BigEndian(unscaled decimal128.Num) (wide [16]byte) {
	binary.BigEndian.PutUint64(wide[:], uint64(unscaled.HighBits()))
	binary.BigEndian.PutUint64(wide[8:], unscaled.LowBits())
	return wide
}

// trimmed removes the zeros at the end of a decimal's fraction.
func trimmed(unscaled decimal128.Num, scale int) (decimal128.Num, int) {
	rest := unscaled.Abs()
	for ; scale > 0; scale-- {
		high := uint64(rest.HighBits())
		low, digit := bits.Div64(high%10, rest.LowBits(), 10)
		if digit != 0 {
			break
		}
		rest = decimal128.New(int64(high/10), low)
	}
	if unscaled.Sign() < 0 {
		rest = rest.Negate()
	}
	return rest, scale
}
