package shape

import (
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// parseExtended reads MongoDB's extended JSON, in its strict, canonical or relaxed form. what names the text.
func (r *Rules) parseExtended(tree *decode.Tree, what string, text []byte) (*decode.Value, *column.RecordError) {
	root := tree.New()
	if _, recordErr := r.keyParser.Decode(tree, root, text, nil); recordErr != nil {
		return nil, column.RecordErrorf(recordErr.Reason, "%s is not MongoDB's extended JSON: %v",
			column.Public(what), recordErr)
	}
	unwrapExtended(root)
	return root, nil
}

// unwrapExtended replaces the objects that stand for BSON's types with typed values, in place.
func unwrapExtended(v *decode.Value) {
	if !v.IsContainer() {
		return
	}
	for member := v.First; member != nil; member = member.Next {
		unwrapExtended(member)
	}
	if v.Kind != decode.Object || v.First == nil || !strings.HasPrefix(v.First.Name, "$") {
		return
	}
	var typed decode.Value
	if readWrapper(&typed, v) {
		v.Become(&typed)
	}
}

// readWrapper reports whether a wrapper, whose own members are unwrapped, stands for a primitive. Others, such as a
// regular expression or a reference, stay objects.
func readWrapper(typed, wrapper *decode.Value) bool {
	inner := wrapper.First
	if inner.Name == "$binary" {
		return readBinary(typed, wrapper)
	}
	if inner.Next != nil {
		return false
	}
	isText := inner.Kind == decode.Text
	switch inner.Name {
	case "$oid", "$symbol", "$code":
		setText(typed, inner.Bytes)
		return isText
	case "$numberInt", "$numberLong":
		count, err := strconv.ParseInt(string(inner.Bytes), 10, 64)
		typed.SetInt(count)
		return err == nil
	case "$numberDouble":
		number, err := strconv.ParseFloat(string(inner.Bytes), 64)
		typed.SetDouble(number)
		return err == nil
	case "$numberDecimal":
		// Each value has its own scale, so a new column is a string unless a hint makes it a decimal.
		setText(typed, inner.Bytes)
		return isText
	case "$date":
		typed.Type = iceberg.TimestampTzType{}
		if millis, whole := inner.Whole(); whole {
			typed.SetTime(decode.TimestampTz, millis, column.Millis)
			return true
		}
		at, _, ok := column.ParseTimestamp(inner.Bytes)
		typed.SetInstant(decode.TimestampTz, at, column.Millis)
		return ok
	case "$timestamp":
		typed.Become(inner)
		return inner.Kind == decode.Object
	case "$undefined":
		return true
	}
	return false
}

func readBinary(typed, wrapper *decode.Value) bool {
	text, subtype := wrapper.First, wrapper.Field("$type")
	if text.Kind == decode.Object {
		text, subtype = text.Field("base64"), text.Field("subType")
	}
	if text == nil || text.Kind != decode.Text || subtype == nil {
		return false
	}
	data, err := base64.StdEncoding.AppendDecode([]byte{}, text.Bytes)
	typed.SetBytes(decode.Bytes, data)
	typed.Type = iceberg.BinaryType{}
	// The byte order of the older subtype 3 depends on the driver that wrote it, so it stays binary.
	if strings.TrimPrefix(string(subtype.Bytes), "0") == "4" && len(data) == 16 {
		typed.Kind, typed.Type = decode.UUID, iceberg.UUIDType{}
	}
	return err == nil
}
