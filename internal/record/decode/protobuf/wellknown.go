package protobuf

import (
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/typed"
)

const confluentDecimal = "confluent.type.Decimal"

// wellKnown converts a decoded message to the plain value that it stands for. An invalid message, such as a date with
// no year, stays an Object, which only a string column takes.
type wellKnown struct {
	typ     *typed.Type
	convert func(tree *decode.Tree, v *decode.Value) *column.RecordError
}

var wellKnownTypes = map[protoreflect.FullName]*wellKnown{
	"google.protobuf.BoolValue":   {typed.Boolean, unwrap},
	"google.protobuf.Int32Value":  {typed.Int, unwrap},
	"google.protobuf.Int64Value":  {typed.Long, unwrap},
	"google.protobuf.UInt32Value": {typed.Long, unwrap},
	"google.protobuf.UInt64Value": {typed.Uint64, unwrap},
	"google.protobuf.FloatValue":  {typed.Float, unwrap},
	"google.protobuf.DoubleValue": {typed.Double, unwrap},
	"google.protobuf.StringValue": {typed.String, unwrap},
	"google.protobuf.BytesValue":  {typed.Binary, unwrap},
	"google.protobuf.Struct":      {typed.String, unwrap},
	"google.protobuf.ListValue":   {typed.String, unwrap},
	"google.protobuf.Value":       {typed.String, unwrapValue},
	"google.protobuf.Timestamp":   {typed.TimestampTz(column.Nanos), toTimestamp},
	"google.type.Date":            {typed.Date, toDate},
	"google.type.TimeOfDay":       {typed.Time(column.Nanos), toTime},
	confluentDecimal:              {typed.VariableDecimal, typed.VariableDecimal.Refine},
}

func unwrap(_ *decode.Tree, v *decode.Value) *column.RecordError {
	if v.First == nil || v.First.Name == "null_value" {
		v.Become(&decode.Value{})
	} else {
		v.Become(v.First)
	}
	return nil
}

// unwrapValue gives a string that no schema has declared, since the message could have held any JSON value.
func unwrapValue(tree *decode.Tree, v *decode.Value) *column.RecordError {
	recordErr := unwrap(tree, v)
	v.Declared = v.Declared && v.Kind != decode.Text
	return recordErr
}

// numbers returns the first members of an Object. A registry may hold any definition under a well-known name.
func numbers(v *decode.Value) (values [4]int64) {
	for i, member := 0, v.First; i < len(values) && member != nil; i, member = i+1, member.Next {
		values[i] = member.Num
	}
	return values
}

func below(value, limit int64) bool { return value >= 0 && value < limit }

func toTimestamp(_ *decode.Tree, v *decode.Value) *column.RecordError {
	if n := numbers(v); below(n[1], 1e9) {
		v.Open(decode.Null)
		v.SetInstant(decode.TimestampTz, column.Instant{Seconds: n[0], Nanos: n[1]}, column.Nanos)
	}
	return nil
}

func toDate(_ *decode.Tree, v *decode.Value) *column.RecordError {
	const secondsPerDay = 86400
	n := numbers(v)
	year, month, day := int(n[0]), time.Month(n[1]), int(n[2])
	if at := time.Date(year, month, day, 0, 0, 0, 0, time.UTC); year > 0 && at.Month() == month && at.Day() == day {
		v.Open(decode.Null)
		v.SetDate(at.Unix() / secondsPerDay)
	}
	return nil
}

func toTime(_ *decode.Tree, v *decode.Value) *column.RecordError {
	if n := numbers(v); below(n[0], 24) && below(n[1], 60) && below(n[2], 60) && below(n[3], 1e9) {
		v.Open(decode.Null)
		v.SetInstant(decode.Time, column.Instant{Seconds: n[0]*3600 + n[1]*60 + n[2], Nanos: n[3]}, column.Nanos)
	}
	return nil
}
