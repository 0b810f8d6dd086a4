package scan

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/icefence/icefence/internal/record/column"
)

const (
	secondsPerDay = 24 * 60 * 60
	// julianEpoch is the day of 1970-01-01 in an INT96.
	julianEpoch = 2_440_588
)

var errInexact = errors.New("one of its values does not fit the table's type exactly")

// values appends a column's stored values to a leaf, in the table's type. At most one of the functions is set; if
// neither is, the values are dropped. Booleans and floats come as [column.Leaf.Nums] holds them, and an INT96 as its
// twelve bytes.
type values struct {
	nums  func(to *column.Leaf, from []int64) error
	bytes func(to *column.Leaf, from []byte) error
	// inBytes is as in the table's [column.Node].
	inBytes bool
}

// valuesFor returns the conversion of a stored column to the table's type.
// It allows the promotions of Iceberg's specification, and the other ways in which engines store the same type.
func valuesFor(node *column.Node, stored *schema.Column) (values, error) {
	v := values{inBytes: node.InBytes}
	physical, logical := stored.PhysicalType(), stored.LogicalType()
	switch node.Kind {
	case column.Boolean:
		if physical == pq.Types.Boolean {
			v.nums = sameNums
		}
	case column.Int, column.Long:
		v.nums = integers(node, physical, logical)
	case column.Float, column.Double:
		if physical == pq.Types.Float || physical == pq.Types.Double && node.Kind == column.Double {
			v.nums = sameNums
		}
	case column.Decimal:
		decimal, ok := logical.(schema.DecimalLogicalType)
		if ok && int(decimal.Scale()) == node.Scale && int(decimal.Precision()) <= node.Precision {
			v.nums, v.bytes = decimals(node, physical)
		}
	case column.String, column.Binary, column.UUID, column.Fixed:
		_, isDecimal := logical.(schema.DecimalLogicalType)
		if !isDecimal && (physical == pq.Types.ByteArray && node.Width == 0 ||
			physical == pq.Types.FixedLenByteArray && stored.TypeLength() == node.Width) {
			v.bytes = sameBytes
		}
	default:
		v.nums, v.bytes = times(node, physical, logical)
	}
	if v.nums == nil && v.bytes == nil {
		return v, fmt.Errorf("it stores column %q as %s (%s), which cannot be read exactly as %s",
			node.Path, physical, logical, node.Type)
	}
	return v, nil
}

func sameNums(to *column.Leaf, from []int64) error {
	to.Nums = append(to.Nums, from...)
	return nil
}

func sameBytes(to *column.Leaf, from []byte) error {
	to.Data, to.Lens = append(to.Data, from...), append(to.Lens, uint32(len(from)))
	return nil
}

func eachNum(convert func(int64) (int64, bool)) func(*column.Leaf, []int64) error {
	return func(to *column.Leaf, from []int64) error {
		for _, num := range from {
			converted, exact := convert(num)
			if !exact {
				return errInexact
			}
			to.Nums = append(to.Nums, converted)
		}
		return nil
	}
}

func integers(node *column.Node, physical pq.Type, logical schema.LogicalType) func(*column.Leaf, []int64) error {
	integer, annotated := logical.(schema.IntLogicalType)
	switch {
	case !annotated && !logical.IsNone(),
		physical != pq.Types.Int32 && (physical != pq.Types.Int64 || node.Kind != column.Long):
		return nil
	case annotated && !integer.IsSigned():
		// Readers disagree about an unsigned number with its highest bit set.
		return eachNum(func(num int64) (int64, bool) { return num, num >= 0 })
	}
	return sameNums
}

func decimals(
	node *column.Node, physical pq.Type,
) (nums func(*column.Leaf, []int64) error, bytes func(*column.Leaf, []byte) error) {
	switch isNumber := physical == pq.Types.Int32 || physical == pq.Types.Int64; {
	case !isNumber:
		return nil, func(to *column.Leaf, from []byte) error { return appendDecimal(to, node, from) }
	case physical == pq.Types.Int64 && node.Precision > 9 && !node.InBytes:
		return sameNums, nil
	}
	return func(to *column.Leaf, from []int64) (err error) {
		var unscaled [8]byte
		for i := 0; i < len(from) && err == nil; i++ {
			binary.BigEndian.PutUint64(unscaled[:], uint64(from[i]))
			err = appendDecimal(to, node, unscaled[:])
		}
		return err
	}, nil
}

// appendDecimal takes big-endian two's complement of any length.
func appendDecimal(to *column.Leaf, node *column.Node, unscaled []byte) error {
	width := node.Width
	if !node.InBytes {
		width = 8
		if node.Precision <= 9 {
			width = 4
		}
	}
	for len(unscaled) > width && int8(unscaled[0]) == int8(unscaled[1])>>7 {
		unscaled = unscaled[1:]
	}
	if len(unscaled) == 0 || len(unscaled) > width {
		return errInexact
	}
	sign := int8(unscaled[0]) >> 7
	if node.InBytes {
		for range width - len(unscaled) {
			to.Data = append(to.Data, byte(sign))
		}
		to.Data, to.Lens = append(to.Data, unscaled...), append(to.Lens, uint32(width))
		return nil
	}
	num := int64(sign)
	for _, digit := range unscaled {
		num = num<<8 | int64(digit)
	}
	to.Nums = append(to.Nums, num)
	return nil
}

var nanosPerUnit = map[schema.TimeUnitType]int64{
	schema.TimeUnitMillis: 1e6, schema.TimeUnitMicros: 1e3, schema.TimeUnitNanos: 1,
}

// times reads dates, times and timestamps. Units are in nanoseconds.
func times(
	node *column.Node, physical pq.Type, logical schema.LogicalType,
) (nums func(*column.Leaf, []int64) error, bytes func(*column.Leaf, []byte) error) {
	const day = secondsPerDay * 1e9
	wanted, bare := int64(1e3), pq.Types.Int64
	switch node.Kind {
	case column.Date:
		wanted, bare = day, pq.Types.Int32
	case column.TimestampNs, column.TimestampTzNs:
		wanted = 1
	}
	isTimestamp := node.Kind != column.Date && node.Kind != column.Time
	var unit int64
	switch logical := logical.(type) {
	case schema.DateLogicalType:
		if node.Kind == column.Date || node.Kind == column.Timestamp || node.Kind == column.TimestampNs {
			unit = day
		}
	case schema.TimeLogicalType:
		if node.Kind == column.Time {
			unit = nanosPerUnit[logical.TimeUnit()]
		}
	case schema.TimestampLogicalType:
		if isTimestamp {
			unit = nanosPerUnit[logical.TimeUnit()]
		}
	case schema.NoLogicalType:
		if physical == pq.Types.Int96 && isTimestamp {
			return nil, func(to *column.Leaf, from []byte) error { return appendInt96(to, from, wanted) }
		}
		if physical == bare {
			unit = wanted
		}
	}
	switch {
	case unit == 0:
		return nil, nil
	case unit == wanted:
		return sameNums, nil
	case unit < wanted:
		return eachNum(func(num int64) (int64, bool) { return num / (wanted / unit), num%(wanted/unit) == 0 }), nil
	}
	factor := unit / wanted
	return eachNum(func(num int64) (int64, bool) {
		return num * factor, math.MinInt64/factor <= num && num <= math.MaxInt64/factor
	}), nil
}

// appendInt96 takes nanoseconds of the day and a Julian day, both little-endian.
func appendInt96(to *column.Leaf, from []byte, unit int64) error {
	nanos := int64(binary.LittleEndian.Uint64(from))
	days := int64(int32(binary.LittleEndian.Uint32(from[8:]))) - julianEpoch
	var at, part big.Int
	at.SetInt64(days).Mul(&at, part.SetInt64(secondsPerDay*1e9/unit)).Add(&at, part.SetInt64(nanos/unit))
	if nanos%unit != 0 || !at.IsInt64() {
		return errInexact
	}
	to.Nums = append(to.Nums, at.Int64())
	return nil
}
