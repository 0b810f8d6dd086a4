package clicks

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"

	"github.com/google/uuid"
)

// JSON returns the event as one line, without the newline. It is written by
// hand because a load generator shares its processors with what it loads.
func (e Event) JSON() []byte {
	out := make([]byte, 0, 640)
	out = strconv.AppendInt(append(out, `{"seq":`...), e.Seq, 10)
	out = quote(append(out, `,"event_id":`...), e.EventID())
	out = e.Time.AppendFormat(append(out, `,"ts":`...), `"2006-01-02T15:04:05.000Z07:00"`)
	out = strconv.AppendInt(append(out, `,"user_id":`...), e.UserID, 10)
	out = quote(append(out, `,"session_id":`...), e.Session())
	out = quote(append(out, `,"event_type":`...), e.Type)
	out = quote(append(out, `,"url":`...), e.URL)
	out = append(out, `,"referrer":`...)
	if e.Referrer == "" {
		out = append(out, "null"...)
	} else {
		out = quote(out, e.Referrer)
	}
	out = quote(append(out, `,"country":`...), e.Country)
	out = quote(append(out, `,"user_agent":`...), e.UserAgent)
	out = strconv.AppendFloat(append(out, `,"price":`...), e.Price, 'f', 2, 64)
	out = strconv.AppendInt(append(out, `,"quantity":`...), e.Quantity, 10)
	out = strconv.AppendBool(append(out, `,"is_mobile":`...), e.IsMobile)
	out = strconv.AppendFloat(append(out, `,"geo":{"lat":`...), e.Lat, 'f', 5, 64)
	out = strconv.AppendFloat(append(out, `,"lon":`...), e.Lon, 'f', 5, 64)
	out = quote(append(out, `,"city":`...), e.City)
	out = append(out, `},"tags":[`...)
	for i, tag := range e.Tags {
		if i > 0 {
			out = append(out, ',')
		}
		out = quote(out, tag)
	}
	return append(out, "]}"...)
}

// EventID spells ID as a UUID.
func (e Event) EventID() string {
	var id uuid.UUID
	binary.BigEndian.PutUint64(id[:8], e.ID[0])
	binary.BigEndian.PutUint64(id[8:], e.ID[1])
	return id.String()
}

// Session spells SessionID in hexadecimal.
func (e Event) Session() string {
	return hex.EncodeToString(binary.BigEndian.AppendUint64(nil, e.SessionID))
}

func quote(out []byte, text string) []byte {
	return append(append(append(out, '"'), text...), '"')
}
