package clicks

import (
	"encoding/binary"
	"math"
)

// AvroSchema has the fields of the JSON form.
const AvroSchema = `{"type": "record", "name": "Click", "fields": [
	{"name": "seq", "type": "long"},
	{"name": "event_id", "type": "string"},
	{"name": "ts", "type": {"type": "long", "logicalType": "timestamp-millis"}},
	{"name": "user_id", "type": "long"},
	{"name": "session_id", "type": "string"},
	{"name": "event_type", "type": "string"},
	{"name": "url", "type": "string"},
	{"name": "referrer", "type": ["null", "string"]},
	{"name": "country", "type": "string"},
	{"name": "user_agent", "type": "string"},
	{"name": "price", "type": "double"},
	{"name": "quantity", "type": "long"},
	{"name": "is_mobile", "type": "boolean"},
	{"name": "geo", "type": {"type": "record", "name": "Geo", "fields": [
		{"name": "lat", "type": "double"}, {"name": "lon", "type": "double"}, {"name": "city", "type": "string"}]}},
	{"name": "tags", "type": {"type": "array", "items": "string"}}]}`

// AppendAvro appends the event in [AvroSchema]'s binary encoding.
func (e Event) AppendAvro(out []byte) []byte {
	long := func(value int64) { out = binary.AppendVarint(out, value) }
	double := func(value float64) { out = binary.LittleEndian.AppendUint64(out, math.Float64bits(value)) }
	texts := func(values ...string) {
		for _, value := range values {
			long(int64(len(value)))
			out = append(out, value...)
		}
	}
	long(e.Seq)
	texts(e.EventID())
	long(e.Time.UnixMilli())
	long(e.UserID)
	texts(e.Session(), e.Type, e.URL)
	if e.Referrer == "" {
		long(0)
	} else {
		long(1)
		texts(e.Referrer)
	}
	texts(e.Country, e.UserAgent)
	double(e.Price)
	long(e.Quantity)
	if e.IsMobile {
		out = append(out, 1)
	} else {
		out = append(out, 0)
	}
	double(e.Lat)
	double(e.Lon)
	texts(e.City)
	if len(e.Tags) > 0 {
		long(int64(len(e.Tags)))
		texts(e.Tags...)
	}
	long(0)
	return out
}
