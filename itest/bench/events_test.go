//go:build bench && linux

package bench

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/icefence/icefence/itest/internal/clicks"
	"github.com/icefence/icefence/itest/internal/rig"
)

// events is a kind of record. Each depends on its number alone.
type events struct {
	name    string
	columns []column
	value   func(seq int64) []byte
	// key is nil for records without one.
	key func(seq int64) []byte
	// json is the row that a record must become.
	json func(seq int64) []byte
	// format and schema are set for records that name a schema in the registry.
	format            string
	schema, keySchema sr.Schema
	// settings is YAML for icefence.
	settings string
}

const schemaID, keySchemaID = 1, 2

var (
	jsonClicks     = &events{name: "json", columns: clickColumns, value: clickJSON, json: clickJSON}
	shuffledClicks = &events{name: "shuffled", columns: clickColumns, value: shuffledJSON, json: clickJSON}
	nestedClicks   = wrappedClicks("nested", column{name: "click", kind: object, fields: clickColumns})
	variantClicks  = wrappedClicks("variant", column{name: "click", kind: variant})
	sparseEvents   = &events{name: "sparse", columns: sparseColumns, value: sparseJSON, json: sparseJSON}
	largeEvents    = &events{name: "large", columns: largeColumns, value: largeJSON, json: largeJSON}
	avroClicks     = &events{
		name: "avro", columns: clickColumns, json: clickJSON,
		format: "avro", schema: sr.Schema{Schema: clicks.AvroSchema},
		value: func(seq int64) []byte { return rig.Clicks.Event(seq).AppendAvro(frame()) },
	}
	protobufClicks = &events{
		name: "protobuf", columns: clickColumns, json: clickJSON, format: "protobuf",
		schema: sr.Schema{Type: sr.TypeProtobuf, Schema: clicks.ProtobufSchema},
		// The zero names the schema's first message.
		value: func(seq int64) []byte { return rig.Clicks.Event(seq).AppendProtobuf(append(frame(), 0)) },
	}
)

// shapedClicks reads the topic of jsonClicks. Its table loses one column, gains one and gets every record, so that it
// is about as much work to write.
var shapedClicks = &events{
	name: "json", value: clickJSON,
	columns: slices.Concat(clickColumns[:3], clickColumns[4:6], []column{{name: "page", kind: text}}, clickColumns[7:],
		[]column{{name: "city", kind: text}}),
	settings: `when: value.event_type != "bot"
columns: {exclude: [user_id], rename: {url: page}, copy: {value.geo.city: city}}`,
	json: func(seq int64) []byte {
		click, text := rig.Clicks.Event(seq), clickJSON(seq)
		text = bytes.Replace(text, fmt.Appendf(nil, `"user_id":%d`, click.UserID), []byte(`"city":"`+click.City+`"`), 1)
		return bytes.Replace(text, []byte(`"url":`), []byte(`"page":`), 1)
	},
}

func frame() []byte { return append(make([]byte, 0, 448), 0, 0, 0, 0, schemaID) }

func randomFor(seq int64) *rand.Rand {
	return rand.New(rand.NewPCG(2, uint64(seq+1)*0x9e3779b97f4a7c15))
}

func clickJSON(seq int64) []byte { return rig.Clicks.Event(seq).JSON() }

// wrappedClicks has each click in one column.
func wrappedClicks(name string, click column) *events {
	wrap := func(seq int64) []byte { return fmt.Appendf(nil, `{"seq":%d,"click":%s}`, seq, clickJSON(seq)) }
	return &events{name: name, columns: []column{{name: "seq", kind: long}, click}, value: wrap, json: wrap}
}

// shuffledJSON relies on a click having no bracket in any of its strings.
func shuffledJSON(seq int64) []byte {
	text := clickJSON(seq)
	members := make([][]byte, 0, len(clickColumns))
	depth, start := 0, 1
	for i, c := range text {
		switch c {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if depth == 0 || depth == 1 && c == ',' && text[i+1] == '"' {
			members, start = append(members, text[start:i]), i+1
		}
	}
	randomFor(seq).Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}"))
}

const sparseWidth, sparseStride = 200, 10

var sparseColumns = func() []column {
	columns := []column{{name: "seq", kind: long}}
	for i := range sparseWidth {
		columns = append(columns, column{
			name: fmt.Sprintf("field_%03d", i), kind: []kind{long, double, text, boolean}[i%4],
		})
	}
	return columns
}()

// sparseJSON fills one column out of each stride.
func sparseJSON(seq int64) []byte {
	random := randomFor(seq)
	out := strconv.AppendInt(append(make([]byte, 0, 512), `{"seq":`...), seq, 10)
	for stride := range slices.Chunk(sparseColumns[1:], sparseStride) {
		column := stride[random.IntN(sparseStride)]
		out = append(append(append(out, `,"`...), column.name...), `":`...)
		switch column.kind {
		case long:
			out = strconv.AppendInt(out, random.Int64N(1_000_000), 10)
		case double:
			out = strconv.AppendFloat(out, float64(random.IntN(100_000))/100, 'f', 2, 64)
		case text:
			out = append(strconv.AppendInt(append(out, `"label-`...), random.Int64N(1000), 10), '"')
		default:
			out = strconv.AppendBool(out, random.IntN(2) == 0)
		}
	}
	return append(out, '}')
}

// largeSize is the most that limits.record-size allows by default.
const largeSize = 16 << 20

var largeColumns = []column{{name: "seq", kind: long}, {name: "body", kind: text}}

// largeJSON is a list of links, which compresses about as well as the clicks do.
func largeJSON(seq int64) []byte {
	random := randomFor(seq)
	out := fmt.Appendf(make([]byte, 0, largeSize+64), `{"seq":%d,"body":"`, seq)
	for len(out) < largeSize {
		out = strconv.AppendUint(append(out, " https://shop.example.com/"...), random.Uint64(), 36)
	}
	return append(out[:largeSize-2], `"}`...)
}
