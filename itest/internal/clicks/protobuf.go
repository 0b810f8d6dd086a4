package clicks

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// ProtobufSchema has the fields of the JSON form, in its first message.
const ProtobufSchema = `syntax = "proto3";
import "google/protobuf/timestamp.proto";
message Click {
	int64 seq = 1; string event_id = 2; google.protobuf.Timestamp ts = 3; int64 user_id = 4; string session_id = 5;
	string event_type = 6; string url = 7; optional string referrer = 8; string country = 9; string user_agent = 10;
	double price = 11; int64 quantity = 12; bool is_mobile = 13; Geo geo = 14; repeated string tags = 15;
}
message Geo { double lat = 1; double lon = 2; string city = 3; }`

// AppendProtobuf appends the event as a Click of [ProtobufSchema].
func (e Event) AppendProtobuf(out []byte) []byte {
	var scratch [64]byte
	m := message(out).integer(1, e.Seq).text(2, e.EventID()).
		nested(3, message(scratch[:0]).integer(1, e.Time.Unix()).integer(2, int64(e.Time.Nanosecond()))).
		integer(4, e.UserID).text(5, e.Session()).text(6, e.Type).text(7, e.URL).text(8, e.Referrer).
		text(9, e.Country).text(10, e.UserAgent).double(11, e.Price).integer(12, e.Quantity)
	if e.IsMobile {
		m = m.integer(13, 1)
	}
	m = m.nested(14, message(scratch[:0]).double(1, e.Lat).double(2, e.Lon).text(3, e.City))
	for _, tag := range e.Tags {
		m = m.text(15, tag)
	}
	return m
}

// A message leaves out zero values, as proto3's encoders do.
type message []byte

func (m message) integer(field protowire.Number, value int64) message {
	if value == 0 {
		return m
	}
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(value))
}

func (m message) double(field protowire.Number, value float64) message {
	if value == 0 {
		return m
	}
	return protowire.AppendFixed64(protowire.AppendTag(m, field, protowire.Fixed64Type), math.Float64bits(value))
}

func (m message) text(field protowire.Number, value string) message {
	if value == "" {
		return m
	}
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m message) nested(field protowire.Number, value message) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}
