// Package connect reads what Kafka Connect's JsonConverter writes with schemas.enable: a schema and a payload. It is
// pure.
package connect

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/decode/typed"
)

const (
	maxSchemaBytes = 1 << 20
	whiteSpace     = " \t\r\n"

	maxRecent, maxRecentBytes = 64, 2 * maxSchemaBytes
)

// Decoder is the [decode.Decoder] for the envelope. The zero Decoder is ready.
type Decoder struct {
	parser json.Decoder
	plans  typed.Cache[[sha256.Size]byte, typed.Plan]
	// recent has the starts of the latest records that had different schemas, newest first. A schema is often ten times
	// the size of its payload, and comparing is far cheaper than scanning.
	recent []start
}

// start is the bytes before a record's payload, with the plan for the schema in them.
type start struct {
	prefix []byte
	plan   typed.Plan
}

// Split implements [decode.Splitter].
func (d *Decoder) Split(data []byte, _ []decode.Header) (decode.Writer, []byte) {
	plan, payload := d.recall(trimmed(data))
	writer, _ := plan.(decode.Writer)
	return writer, payload
}

func trimmed(data []byte) []byte {
	return bytes.TrimRight(bytes.TrimPrefix(data, []byte("\ufeff")), whiteSpace)
}

// recall returns the plan and the payload of a record that starts as a recent one did, or nil.
func (d *Decoder) recall(data []byte) (typed.Plan, []byte) {
	for i, known := range d.recent {
		rest, ok := bytes.CutPrefix(data, known.prefix)
		if !ok || !bytes.HasSuffix(rest, []byte("}")) || bytes.HasPrefix(rest, []byte("\ufeff")) {
			continue
		}
		if i > 0 {
			copy(d.recent[1:], d.recent[:i])
			d.recent[0] = known
		}
		return known.plan, rest[:len(rest)-1]
	}
	return nil, nil
}

func (d *Decoder) remember(prefix []byte, plan typed.Plan) {
	d.recent = slices.Insert(d.recent, 0, start{slices.Clone(prefix), plan})
	size := 0
	for i, known := range d.recent {
		size += len(known.prefix)
		if i == maxRecent || size > maxRecentBytes {
			d.recent = slices.Delete(d.recent, i, len(d.recent))
			return
		}
	}
}

// Decode implements [decode.Decoder].
func (d *Decoder) Decode(
	tree *decode.Tree, root *decode.Value, data []byte, _ []decode.Header,
) (decode.Need, *column.RecordError) {
	data = trimmed(data)
	if plan, payload := d.recall(data); plan != nil {
		return nil, plan.Decode(tree, root, payload)
	}
	parts, ok := split(data)
	if !ok {
		// The JSON parser explains bad syntax better, and recognises other encodings.
		if _, recordErr := d.parser.Decode(tree, root, data, nil); recordErr != nil {
			return nil, recordErr
		}
		return nil, column.RecordErrorf(column.Malformed,
			`the record is not an object of just "schema" and "payload"; `+
				`if the converter has schemas.enable=false, use --format json`)
	}
	plan, recordErr := d.planFor(data[parts.schema.Start:parts.schema.End])
	if recordErr != nil {
		return nil, recordErr
	}
	if start := parts.payload.Start; start > parts.schema.Start && start <= maxRecentBytes {
		d.remember(data[:start], plan)
	}
	return nil, plan.Decode(tree, root, data[parts.payload.Start:parts.payload.End])
}

func (d *Decoder) planFor(schema []byte) (typed.Plan, *column.RecordError) {
	if len(schema) > maxSchemaBytes {
		return nil, column.RecordErrorf(column.TooLarge, "the record's schema has %d bytes, and at most %d are read",
			len(schema), maxSchemaBytes)
	}
	key := sha256.Sum256(schema)
	if plan, ok := d.plans.Get(key); ok {
		return plan, nil
	}
	plan, err := compile(schema, &d.parser)
	if err != nil {
		return nil, column.RecordErrorf(column.Malformed, "the record's schema is not one of Kafka Connect: %v", err)
	}
	d.plans.Put(key, plan, len(schema))
	return plan, nil
}

type envelope struct{ schema, payload json.Span }

// split finds the two values, in either order.
func split(data []byte) (parts envelope, ok bool) {
	ok = json.Members(data, func(name string, value json.Span) bool {
		part := &parts.schema
		if name == "payload" {
			part = &parts.payload
		} else if name != "schema" {
			return false
		}
		isFirst := part.End == 0
		*part = value
		return isFirst
	})
	return parts, ok && parts.schema.End > 0 && parts.payload.End > 0
}
