package convert

import (
	"bytes"
	"encoding/base64"
	"math"
	"strconv"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// This file refuses the few conversions that ingestion allows although they change a value.

// readsBack reports whether the value that was last appended to a column equals v, from which it was made.
func (w *writer) readsBack(node *column.Node, v *decode.Value) bool {
	if node.Kind == column.String || node.Kind == column.Variant {
		return true
	}
	stored, _ := w.rows.Last(node)
	var back decode.Value
	decodeStored(w.tree, node, stored, &back)
	switch {
	case isTime(v):
		return isTime(&back) && instantOf(v) == instantOf(&back)
	case node.Kind >= column.Date && node.Kind <= column.TimestampTzNs:
		return isSameTime(v, node, stored.Num)
	case v.Kind == decode.Text && node.TakesBase64():
		return base64.StdEncoding.EncodeToString(stored.Bytes) == string(v.Bytes)
	case v.Kind == decode.Text && node.Respells(v.Bytes, true):
		return false
	case isFloat(&back):
		return standsFor(&back, v)
	case isFloat(v) && node.Kind == column.Decimal:
		return standsFor(v, &back)
	case isFloat(v):
		return standsFor(v, &decode.Value{Kind: decode.Int, Num: stored.Num})
	}
	return true
}

func isTime(v *decode.Value) bool { return v.Kind >= decode.Date && v.Kind <= decode.TimestampTz }

func isFloat(v *decode.Value) bool { return v.Kind == decode.Float || v.Kind == decode.Double }

func instantOf(v *decode.Value) column.Instant {
	if v.Kind == decode.Date {
		return column.Midnight(v.Num)
	}
	return v.Instant()
}

// standsFor reports whether a float is another number. A fraction counts as the digits that readers print, so 0.1 is a
// double. An integer or a decimal must be the float's exact value once floats are too far apart to hold every integer.
func standsFor(float, other *decode.Value) bool {
	value, dense := float.Float64(), float64(1<<53)
	if float.Kind == decode.Float {
		dense = 1 << 24
	}
	switch {
	case other.Kind == decode.Int:
		return value < 1<<63 && int64(value) == other.Num
	case math.IsNaN(value) || math.IsInf(value, 0), isFloat(other) && other.Num == float.Num:
		return true
	}
	var ours, theirs [48]byte
	text := other.AppendText(theirs[:0])
	if math.Abs(value) >= dense && (other.Kind == decode.Decimal || column.IsInteger(text)) {
		return isSameNumber(text, 0, strconv.AppendFloat(ours[:0], value, 'f', 0, 64))
	}
	return isSameNumber(text, 0, float.AppendText(ours[:0]))
}

// isSameTime reports whether a time column's stored count has all the digits of a number or a string.
func isSameTime(v *decode.Value, node *column.Node, count int64) bool {
	var ours, theirs [48]byte
	text, unit := v.AppendText(theirs[:0]), unitOf(node)
	if node.Kind == column.Date {
		count, unit = column.Midnight(count).Seconds, column.Seconds
	}
	if column.NumberLen(text) < len(text) {
		return !hasFinerDigits(text, 3*int(unit-column.Seconds)) && !isLeapSecond(text)
	}
	shift := 3 * (int(unit) - int(node.Unit))
	return node.Unit == column.NoUnit || isSameNumber(text, shift, strconv.AppendInt(ours[:0], count, 10))
}

// hasFinerDigits reports whether a printed time's fraction of a second goes beyond some digits.
func hasFinerDigits(text []byte, digits int) bool {
	text, _, _ = bytes.Cut(text, []byte(" m=")) // Go prints its monotonic clock last.
	start := bytes.LastIndexAny(text, ".,") + 1
	fraction := text[start : len(text)-len(bytes.TrimLeft(text[start:], "0123456789"))]
	return start > 0 && len(bytes.TrimRight(fraction, "0")) > digits
}

func isLeapSecond(text []byte) bool {
	return bytes.Contains(text, []byte(":60")) || bytes.Contains(text, []byte("T235960"))
}

// isSameNumber reports whether a, times ten to the power of shift, is b. Both are in JSON's grammar.
func isSameNumber(a []byte, shift int, b []byte) bool {
	var first, second [48]byte
	a, powerOfA := significand(first[:0], a)
	b, powerOfB := significand(second[:0], b)
	return bytes.Equal(a, b) && (len(a) == 0 || powerOfA+shift == powerOfB)
}

// significand returns a number as digits times a power of ten, with no zero at either end of the digits. It leaves the
// sign out, since no conversion changes that.
func significand(digits, text []byte) (_ []byte, power int) {
	if at := bytes.IndexAny(text, "eE"); at >= 0 {
		power, _ = strconv.Atoi(string(text[at+1:])) // Only zero converts with an exponent that is out of range.
		text = text[:at]
	}
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	digits = bytes.TrimLeft(append(append(digits, whole...), fraction...), "-0")
	kept := bytes.TrimRight(digits, "0")
	return kept, power - len(fraction) + len(digits) - len(kept)
}
