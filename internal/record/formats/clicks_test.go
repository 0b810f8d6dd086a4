package formats

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	avrolib "github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/spec"
)

type click struct {
	Seq       int64     `json:"seq" avro:"seq"`
	EventID   string    `json:"event_id" avro:"event_id"`
	Time      time.Time `json:"ts" avro:"ts"`
	UserID    int64     `json:"user_id" avro:"user_id"`
	SessionID string    `json:"session_id" avro:"session_id"`
	Type      string    `json:"event_type" avro:"event_type"`
	URL       string    `json:"url" avro:"url"`
	Referrer  *string   `json:"referrer" avro:"referrer"`
	Country   string    `json:"country" avro:"country"`
	UserAgent string    `json:"user_agent" avro:"user_agent"`
	Price     float64   `json:"price" avro:"price"`
	Quantity  int64     `json:"quantity" avro:"quantity"`
	IsMobile  bool      `json:"is_mobile" avro:"is_mobile"`
	Geo       geo       `json:"geo" avro:"geo"`
	Tags      []string  `json:"tags" avro:"tags"`
}

type geo struct {
	Lat  float64 `json:"lat" avro:"lat"`
	Lon  float64 `json:"lon" avro:"lon"`
	City string  `json:"city" avro:"city"`
}

const clickProto = `syntax = "proto3"; import "google/protobuf/timestamp.proto";
	message Click { int64 seq = 1; string event_id = 2; google.protobuf.Timestamp ts = 3; int64 user_id = 4; ` +
	`string session_id = 5;
		string event_type = 6; string url = 7; optional string referrer = 8; string country = 9; ` +
	`string user_agent = 10; double price = 11;
		int64 quantity = 12; bool is_mobile = 13; Geo geo = 14; repeated string tags = 15; }
	message Geo { double lat = 1; double lon = 2; string city = 3; }`

// vocabulary returns a function that draws from that many words.
func vocabulary(random *rand.Rand, size int, format string, lengths ...int) func() string {
	words := make([]string, size)
	for i := range words {
		var parts []any
		for _, length := range lengths {
			letters := make([]byte, length)
			for j := range letters {
				letters[j] = byte('a' + random.IntN(26))
			}
			parts = append(parts, letters)
		}
		words[i] = strings.Replace(fmt.Sprintf(format, parts...), "#", fmt.Sprint(i), 1)
	}
	return func() string { return words[random.IntN(size)] }
}

// clicks returns the same events each time. In JSON they have about 540 bytes.
func clicks(count int) (events []click) {
	random := rand.New(rand.NewPCG(1, 2))
	url := vocabulary(random, min(count, 50_000), "https://shop.example.com/%s/%s?item=#", 8, 12)
	agent := vocabulary(random, 200,
		"Mozilla/5.0 (%s; %s) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/#.0 Safari/537.36", 9, 12)
	kind, country := vocabulary(random, 8, "%s", 7), vocabulary(random, 50, "%s", 2)
	city, tag := vocabulary(random, 1000, "%s", 8), vocabulary(random, 8, "%s", 5)
	for seq := range count {
		event := click{
			Seq: int64(seq), Time: time.UnixMilli(1_767_225_600_000 + int64(seq*37+random.IntN(1000))).UTC(),
			EventID: fmt.Sprintf("%08x-%04x-4%03x-%04x-%012x",
				random.Uint32(), random.IntN(1<<16), random.IntN(1<<12), 1<<15+random.IntN(1<<14), random.Uint64()>>16),
			UserID: random.Int64N(1e6), SessionID: fmt.Sprintf("%016x", random.Uint64()), Type: kind(), URL: url(),
			Country:   country(),
			UserAgent: agent(), Price: float64(random.IntN(1e5)) / 100, Quantity: 1 + random.Int64N(9),
			IsMobile: random.IntN(5) < 3,
			Geo:      geo{float64(random.IntN(180e5)-90e5) / 1e5, float64(random.IntN(360e5)-180e5) / 1e5, city()},
			Tags:     []string{},
		}
		if random.IntN(2) == 0 {
			event.Referrer = new(url())
		}
		for range random.IntN(5) {
			event.Tags = append(event.Tags, tag())
		}
		events = append(events, event)
	}
	return events
}

// encodedClicks returns the clicks in a format, and its decoder.
func encodedClicks(t testing.TB, format string, count int) (values [][]byte, decoder decode.Decoder) {
	toJSON := func(event click) []byte { return must(json.Marshal(event)) }
	encode := toJSON
	switch format {
	case spec.FormatConnectJSON:
		decoder = open(t, spec.Pipeline{Format: format}).Value
		encode = func(event click) []byte { return withConnectSchema(clickParts, toJSON(event)) }
	case spec.FormatAvro:
		schema := must(avrolib.SchemaFor[click]())
		registry, decoders := withRegistry(t, format)
		frame := register(t, registry, "t-value", sr.Schema{Schema: schema.String()})
		decoder, encode = decoders.Value, func(event click) []byte { return must(schema.AppendEncode(frame, event)) }
	case spec.FormatProtobuf:
		descriptor := describe(t, clickProto).Messages().Get(0)
		registry, decoders := withRegistry(t, format)
		frame := register(t, registry, "t-value", sr.Schema{Type: sr.TypeProtobuf, Schema: clickProto})
		decoder, encode = decoders.Value, func(event click) []byte {
			message := dynamicpb.NewMessage(descriptor)
			if err := protojson.Unmarshal(toJSON(event), message); err != nil {
				t.Fatal(err)
			}
			return slices.Concat(frame, []byte{0}, must(proto.MarshalOptions{Deterministic: true}.Marshal(message)))
		}
	}
	for _, event := range clicks(count) {
		values = append(values, encode(event))
	}
	return values, decoder
}

// shuffleKeys gives each object's members an order of their own.
func shuffleKeys(t testing.TB, values [][]byte) [][]byte {
	random := rand.New(rand.NewPCG(3, 4))
	for i, value := range values {
		var object map[string]json.RawMessage
		if err := json.Unmarshal(value, &object); err != nil {
			t.Fatal(err)
		}
		var members []string
		for name, member := range object {
			members = append(members, `"`+name+`":`+string(member))
		}
		slices.Sort(members)
		random.Shuffle(len(members), func(a, b int) { members[a], members[b] = members[b], members[a] })
		values[i] = []byte("{" + strings.Join(members, ",") + "}")
	}
	return values
}

// sparseRecords returns objects that each have a tenth of 200 short fields: integers, words, prices and ids.
func sparseRecords(count int) (values [][]byte) {
	random := rand.New(rand.NewPCG(5, 6))
	word := vocabulary(random, 100, `"%s"`, 8)
	kinds := []func() string{
		func() string { return fmt.Sprint(random.IntN(1e6)) }, word,
		func() string { return fmt.Sprintf("%.2f", random.Float64()*1000) },
		func() string { return fmt.Sprintf(`"%016x"`, random.Uint64()) },
	}
	for range count {
		var members []string
		for i := range 200 {
			if random.IntN(10) == 0 {
				members = append(members, fmt.Sprintf(`"field_%03d":%s`, i, kinds[i%len(kinds)]()))
			}
		}
		values = append(values, []byte("{"+strings.Join(members, ",")+"}"))
	}
	return values
}
