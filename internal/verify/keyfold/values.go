package keyfold

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/google/uuid"

	"github.com/icefence/icefence/internal/record/column"
)

// A key's text is cut after keptBytes if it is longer than maxKeyBytes. A hash then stands for the rest.
const maxKeyBytes, keptBytes, hashBytes = 160, 120, 16

// Key builds the text of a key: its values, with commas between them. Two keys are the same if their texts are, and a
// promotion of a column's type changes no text. The text is printable.
type Key struct{ text []byte }

// Reset begins the next key.
func (k *Key) Reset() { k.text = k.text[:0] }

// Add appends the value of the key's next column.
func (k *Key) Add(node *column.Node, value column.Value) {
	k.text = appendValue(k.separated(), node, value)
}

// AddNull appends a NULL, which only another engine can have put into a key.
func (k *Key) AddNull() { k.text = append(k.separated(), "NULL"...) }

func (k *Key) separated() []byte {
	if len(k.text) == 0 {
		return k.text
	}
	return append(k.text, ", "...)
}

// Text returns the key, which is valid until the next Reset.
func (k *Key) Text() []byte {
	if len(k.text) <= maxKeyBytes {
		return k.text
	}
	sum, cut := sha256.Sum256(k.text), keptBytes
	for !utf8.RuneStart(k.text[cut]) {
		cut--
	}
	k.text = hex.AppendEncode(append(k.text[:cut], "… #"...), sum[:hashBytes])
	return k.text
}

func appendValue(to []byte, node *column.Node, v column.Value) []byte {
	const local, secondsPerDay = "2006-01-02T15:04:05.999999999", 24 * 60 * 60
	switch node.Kind {
	case column.String:
		return strconv.AppendQuote(to, string(v.Bytes))
	case column.Binary, column.Fixed:
		return hex.AppendEncode(append(to, "0x"...), v.Bytes)
	case column.UUID:
		return append(to, uuid.UUID(v.Bytes).String()...)
	case column.Boolean:
		return strconv.AppendBool(to, v.Num != 0)
	case column.Decimal:
		wide := node.WideDecimal(v)
		unscaled := decimal128.New(int64(binary.BigEndian.Uint64(wide[:])), binary.BigEndian.Uint64(wide[8:]))
		return append(to, unscaled.ToString(int32(node.Scale))...)
	case column.Date:
		return time.Unix(v.Num*secondsPerDay, 0).UTC().AppendFormat(to, time.DateOnly)
	case column.Time:
		return time.UnixMicro(v.Num).UTC().AppendFormat(to, "15:04:05.999999")
	case column.Timestamp:
		return time.UnixMicro(v.Num).UTC().AppendFormat(to, local)
	case column.TimestampTz:
		return time.UnixMicro(v.Num).UTC().AppendFormat(to, time.RFC3339Nano)
	case column.TimestampNs:
		return time.Unix(0, v.Num).UTC().AppendFormat(to, local)
	case column.TimestampTzNs:
		return time.Unix(0, v.Num).UTC().AppendFormat(to, time.RFC3339Nano)
	}
	return strconv.AppendInt(to, v.Num, 10)
}

// ValueAt returns a value of a primitive column as a worker holds it. The value must not be NULL.
func ValueAt(values arrow.Array, i int) (v column.Value, err error) {
	switch values := values.(type) {
	case array.ExtensionArray:
		return ValueAt(values.Storage(), i)
	case array.StringLike:
		v.Bytes = []byte(values.Value(i))
	case interface{ Value(int) []byte }:
		v.Bytes = values.Value(i)
	case *array.Boolean:
		if values.Value(i) {
			v.Num = 1
		}
	case *array.Int32:
		v.Num = int64(values.Value(i))
	case *array.Int64:
		v.Num = values.Value(i)
	case *array.Date32:
		v.Num = int64(values.Value(i))
	case *array.Time64:
		v.Num = int64(values.Value(i))
	case *array.Timestamp:
		v.Num = int64(values.Value(i))
	case *array.Float32:
		v.Num = int64(math.Float64bits(float64(values.Value(i))))
	case *array.Float64:
		v.Num = int64(math.Float64bits(values.Value(i)))
	case *array.Decimal128:
		// The column's precision says which of these forms counts.
		v.Num = int64(values.Value(i).LowBits())
		v.Bytes = binary.BigEndian.AppendUint64(nil, uint64(values.Value(i).HighBits()))
		v.Bytes = binary.BigEndian.AppendUint64(v.Bytes, values.Value(i).LowBits())
	default:
		return v, fmt.Errorf("a column of its key or its order was read as %s", values.DataType())
	}
	return v, nil
}
