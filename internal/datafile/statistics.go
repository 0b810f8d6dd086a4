package datafile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"unicode/utf8"

	pq "github.com/apache/arrow-go/v18/parquet"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/writeprops"
)

// maxFooterBound is the longest bound that is written to a footer. Longer bounds are omitted and not truncated, because
// readers would take a truncated bound for a value.
const maxFooterBound = 4096

// statistics describes one column, in a row group or a whole file.
type statistics struct {
	bytes, values, nulls, nans int64
	bounded                    bool
	// For floats, the bounds hold the result of ordered.
	lower, upper column.Value
}

func isFloat(node *column.Node) bool { return node.Kind == column.Float || node.Kind == column.Double }

// ordered maps a float's bits to an integer of the same order, with -0.0 below 0.0. It is its own inverse.
func ordered(bits int64) int64 { return bits ^ int64(uint64(bits>>63)>>1) }

func (s *statistics) count(leaf *column.Leaf) {
	s.values += int64(len(leaf.Defs))
	s.nulls += int64(len(leaf.Defs) - leaf.Values())
}

// bound widens the bounds to the leaves' values, and counts their NaNs.
func (s *statistics) bound(node *column.Node, leaves ...column.Leaf) {
	for i := range leaves {
		if node.InBytes {
			s.boundBytes(node, &leaves[i])
			continue
		}
		lowest, highest := int64(math.MaxInt64), int64(math.MinInt64)
		if isFloat(node) {
			for _, num := range leaves[i].Nums {
				if math.IsNaN(toDouble(num)) {
					s.nans++
				} else {
					lowest, highest = min(lowest, ordered(num)), max(highest, ordered(num))
				}
			}
		} else {
			for _, num := range leaves[i].Nums {
				lowest, highest = min(lowest, num), max(highest, num)
			}
		}
		if lowest <= highest {
			s.include(node, column.Value{Num: lowest})
			s.include(node, column.Value{Num: highest})
		}
	}
}

// boundBytes widens the bounds of a byte column. For speed, it skips values whose first eight bytes lie strictly
// between the first eight bytes of the two bounds.
func (s *statistics) boundBytes(node *column.Node, leaf *column.Leaf) {
	var sign, lowest, highest uint64
	if node.Kind == column.Decimal {
		sign = 1 << 63
	}
	data := leaf.Data
	for _, length := range leaf.Lens {
		if first := head(data, length) ^ sign; first <= lowest || first >= highest {
			s.include(node, column.Value{Bytes: data[:length]})
			lowest = head(s.lower.Bytes, uint32(len(s.lower.Bytes))) ^ sign
			highest = head(s.upper.Bytes, uint32(len(s.upper.Bytes))) ^ sign
		}
		data = data[length:]
	}
}

// head returns the first eight bytes of the value data[:length] as a big-endian word, padded with zeros.
func head(data []byte, length uint32) uint64 {
	if len(data) < 8 {
		var word [8]byte
		copy(word[:], data)
		data = word[:]
	}
	return binary.BigEndian.Uint64(data) &^ (math.MaxUint64 >> (8 * uint64(length)))
}

func (s *statistics) include(node *column.Node, value column.Value) {
	switch {
	case !s.bounded:
		s.lower, s.upper, s.bounded = value, value, true
	case compare(node, value, s.lower) < 0:
		s.lower = value
	case compare(node, value, s.upper) > 0:
		s.upper = value
	}
}

func compare(node *column.Node, a, b column.Value) int {
	switch {
	case !node.InBytes:
		return cmp.Compare(a.Num, b.Num)
	case node.Kind == column.Decimal:
		return compareSigned(a.Bytes, b.Bytes)
	}
	return bytes.Compare(a.Bytes, b.Bytes)
}

// compareSigned orders two's complement numbers of equal length.
func compareSigned(a, b []byte) int {
	if a[0] != b[0] {
		return int(int8(a[0])) - int(int8(b[0]))
	}
	return bytes.Compare(a, b)
}

// footerBounds gives none for a chunk that has a NaN. With bounds, a reader that looks for NaN would wrongly skip the
// chunk. Numbers are appended to room.
func (s *statistics) footerBounds(node *column.Node, physical pq.Type, room []byte) (_, _ []byte, bounded bool) {
	if !s.bounded || s.nans > 0 || max(len(s.lower.Bytes), len(s.upper.Bytes)) > maxFooterBound {
		return nil, nil, false
	}
	if node.InBytes {
		return s.lower.Bytes, s.upper.Bytes, true
	}
	lower, upper := s.lower.Num, s.upper.Num
	if isFloat(node) {
		// Parquet asks that a bound of zero covers both signs.
		lower, upper = ordered(lower), ordered(upper)
		if toDouble(lower) == 0 {
			lower = math.MinInt64
		}
		if toDouble(upper) == 0 {
			upper = 0
		}
	}
	room = appendPlain(room, physical, column.Leaf{Nums: []int64{lower}})
	room = appendPlain(room, physical, column.Leaf{Nums: []int64{upper}})
	return room[:len(room)/2], room[len(room)/2:], true
}

// merge adds the statistics of more rows. It copies their bounds, since the rows' memory is reused. It keeps one
// character more than length, which is enough to show later that a bound was truncated.
func (s *statistics) merge(node *column.Node, rows statistics, length int) {
	s.values, s.nulls, s.nans = s.values+rows.values, s.nulls+rows.nulls, s.nans+rows.nans
	if !rows.bounded || length == 0 {
		return
	}
	s.include(node, rows.lower)
	s.include(node, rows.upper)
	for _, bound := range []*column.Value{&s.lower, &s.upper} {
		bound.Bytes = bytes.Clone(prefix(node, bound.Bytes, min(length, math.MaxInt32-1)+1))
	}
}

func (s *statistics) describe(node *column.Node, mode writeprops.MetricsMode) control.ColumnStats {
	stats := control.ColumnStats{FieldID: node.ID, Bytes: s.bytes, Values: new(s.values), Nulls: new(s.nulls)}
	lower, upper := s.lower, s.upper
	if isFloat(node) {
		stats.NaNs = new(s.nans)
		lower.Num, upper.Num = ordered(lower.Num), ordered(upper.Num)
	}
	if !s.bounded || mode.Length == 0 {
		return stats
	}
	stats.Lower = prefix(node, node.AppendSingleValue([]byte{}, lower), mode.Length)
	stats.Upper = node.AppendSingleValue([]byte{}, upper)
	if cut := prefix(node, stats.Upper, mode.Length); len(cut) < len(stats.Upper) {
		stats.Upper = successor(node, cut)
	}
	return stats
}

// prefix cuts a string to length characters and a binary to length bytes. Other types are never cut.
func prefix(node *column.Node, value []byte, length int) []byte {
	if node.Kind == column.Binary {
		return value[:min(len(value), length)]
	}
	if node.Kind != column.String {
		return value
	}
	end := 0
	for ; length > 0 && end < len(value); length-- {
		_, size := utf8.DecodeRune(value[end:])
		end += size
	}
	return value[:end]
}

// successor returns an upper bound for all values that start with cut, no longer than cut, or nil if there is none. It
// overwrites cut.
func successor(node *column.Node, cut []byte) []byte {
	const beforeSurrogates, afterSurrogates = 0xD7FF, 0xE000
	for len(cut) > 0 {
		if node.Kind == column.Binary {
			last := len(cut) - 1
			cut[last]++
			if cut[last] != 0 {
				return cut
			}
			cut = cut[:last]
			continue
		}
		last, size := utf8.DecodeLastRune(cut)
		cut = cut[:len(cut)-size]
		if last == beforeSurrogates {
			return utf8.AppendRune(cut, afterSurrogates)
		}
		if last < utf8.MaxRune {
			return utf8.AppendRune(cut, last+1)
		}
	}
	return nil
}
