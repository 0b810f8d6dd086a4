package variant

import (
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// Decode sets to, which must be new, to a stored variant. The result points into stored. It does not depend on how
// the variant was shredded: a decimal has no zeros at the end of its fraction.
func Decode(tree *decode.Tree, to *decode.Value, stored []byte) {
	metadata, value := Split(stored)
	decodeValue(tree, to, &metadata, value)
}

// AppendJSON appends a stored variant as JSON text.
func AppendJSON(dst, stored []byte) []byte {
	var tree decode.Tree
	root := tree.New()
	Decode(&tree, root, stored)
	return root.AppendJSON(dst)
}

func decodeValue(tree *decode.Tree, to *decode.Value, metadata *Metadata, v Value) {
	switch typ := v.Type(); typ {
	case Null:
	case True, False:
		to.SetBool(typ == True)
	case Int8, Int16, Int32, Int64:
		to.SetInt(v.Int())
	case Float:
		to.SetFloat(float32(v.Float()))
	case Double:
		to.SetDouble(v.Float())
	case Decimal4, Decimal8, Decimal16:
		unscaled, scale := trimmed(v.Decimal())
		wide := BigEndian(unscaled)
		to.SetDecimal(tree.Keep(wide[:]), int16(scale))
	case String:
		to.SetBytes(decode.Text, v.Bytes())
	case Binary:
		to.SetBytes(decode.Bytes, v.Bytes())
	case UUID:
		to.SetBytes(decode.UUID, v.Bytes())
	case Date:
		to.SetDate(v.Int())
	case Time:
		to.SetTime(decode.Time, v.Int(), column.Micros)
	case Timestamp:
		to.SetTime(decode.Timestamp, v.Int(), column.Micros)
	case TimestampTz:
		to.SetTime(decode.TimestampTz, v.Int(), column.Micros)
	case TimestampNs:
		to.SetTime(decode.Timestamp, v.Int(), column.Nanos)
	case TimestampTzNs:
		to.SetTime(decode.TimestampTz, v.Int(), column.Nanos)
	case Object:
		to.Open(decode.Object)
		members := v.Members()
		for i := range members.Len {
			decodeValue(tree, tree.Add(to, string(metadata.Key(members.ID(i)))), metadata, members.At(i))
		}
	case Array:
		to.Open(decode.List)
		members := v.Members()
		for i := range members.Len {
			decodeValue(tree, tree.Add(to, ""), metadata, members.At(i))
		}
	}
}
