// Package framed reads records that name their schema in a Confluent-compatible registry.
// It is pure: only the needs that it returns call the registry.
package framed

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/google/uuid"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/typed"
)

// UnknownSchema is the reason for a record whose schema the registry certainly lacks.
const UnknownSchema column.Reason = "unknown_schema"

const (
	magicNumber, magicGUID = 0, 1
	numberFrame, guidFrame = 1 + 4, 1 + 16
)

// ID names a schema by its number, or else by its GUID.
type ID struct {
	Number uint32
	GUID   uuid.UUID
	IsGUID bool
	// OfKey distinguishes a key's schema from a value's. Their subjects may be in different contexts that both use the
	// number.
	OfKey bool
}

func (id ID) String() string {
	if id.IsGUID {
		return "schema " + id.GUID.String()
	}
	return fmt.Sprintf("schema id %d", id.Number)
}

// Schema is a registry's answer.
type Schema struct {
	// Format is a value of --format.
	Format string
	typed.Source
}

// Registry gives schemas.
type Registry interface {
	// Fetch returns nil and no error only if the registry certainly lacks the schema.
	Fetch(ctx context.Context, id ID) (*Schema, error)
	// Lacks reports, without I/O, whether Fetch recently found the schema missing. That answer expires, since the
	// registry may assign the id later.
	Lacks(id ID) bool
}

// Compiled is a schema that is ready for records.
type Compiled interface {
	// Pick reads whatever the format puts after the id, and returns the plan that it selects and the rest of data.
	Pick(data []byte) (typed.Plan, []byte, *column.RecordError)
}

// Only is the [Compiled] of a format that puts nothing after the id, so that a schema has only one plan.
type Only struct{ typed.Plan }

// Pick implements [Compiled].
func (o Only) Pick(data []byte) (typed.Plan, []byte, *column.RecordError) { return o.Plan, data, nil }

// refused is a schema that cannot be used, so that each of its records gets the same error.
type refused struct{ *column.RecordError }

func (r refused) Pick([]byte) (typed.Plan, []byte, *column.RecordError) {
	return nil, nil, r.RecordError
}

// Decoder is the [decode.Decoder] for the keys or the values of one topic.
type Decoder struct {
	Registry Registry
	Format   string
	Compile  func(typed.Source) (Compiled, error)
	// Header is the record header that may hold the id, and Flag is the command-line flag that set Format.
	Header, Flag string
	OfKeys       bool

	cache typed.Cache[ID, Compiled]
	// latest caches the last look-up, which most records repeat.
	latest   Compiled
	latestID ID
	// latestFrame is how records name that schema, if framesLatest is set.
	latestFrame  [numberFrame]byte
	framesLatest bool
}

// Decode implements [decode.Decoder].
func (d *Decoder) Decode(
	tree *decode.Tree, root *decode.Value, data []byte, headers []decode.Header,
) (decode.Need, *column.RecordError) {
	plan, body, need, recordErr := d.planFor(data, headers)
	if need != nil || recordErr != nil {
		return need, recordErr
	}
	return nil, plan.Decode(tree, root, body)
}

// Split implements [decode.Splitter].
func (d *Decoder) Split(data []byte, headers []decode.Header) (decode.Writer, []byte) {
	plan, body, _, _ := d.planFor(data, headers)
	writer, _ := plan.(decode.Writer)
	return writer, body
}

func (d *Decoder) planFor(data []byte, headers []decode.Header) (typed.Plan, []byte, decode.Need, *column.RecordError) {
	frame, inHeader := data, false
	for _, header := range slices.Backward(headers) {
		if header.Key == d.Header && header.Value != nil {
			frame, inHeader = header.Value, true
			break
		}
	}
	var rest []byte
	if len(frame) >= numberFrame && d.framesLatest && [numberFrame]byte(frame) == d.latestFrame {
		rest = frame[numberFrame:]
	} else {
		var wait decode.Need
		var recordErr *column.RecordError
		rest, wait, recordErr = d.lookUp(frame, inHeader)
		if wait != nil || recordErr != nil {
			return nil, nil, wait, recordErr
		}
	}
	plan, rest, recordErr := d.latest.Pick(rest)
	if inHeader {
		rest = data
	}
	return plan, rest, nil, recordErr
}

// lookUp makes the schema that frame names the latest, and returns what follows its id.
func (d *Decoder) lookUp(frame []byte, inHeader bool) ([]byte, decode.Need, *column.RecordError) {
	id, rest, recordErr := d.readID(frame, inHeader)
	if recordErr != nil || d.latest != nil && id == d.latestID {
		return rest, nil, recordErr
	}
	compiled, ok := d.cache.Get(id)
	switch {
	case !ok && d.Registry.Lacks(id):
		return nil, nil, column.RecordErrorf(UnknownSchema, "the schema registry has no %s", column.Public(id))
	case !ok:
		return nil, need{d, id}, nil
	}
	d.latest, d.latestID, d.latestFrame, d.framesLatest = compiled, id, [numberFrame]byte(frame), !id.IsGUID
	return rest, nil, nil
}

// readID takes a GUID only from a header. No serializer puts a GUID in the payload, so what looks like one there is
// stray bytes.
func (d *Decoder) readID(frame []byte, inHeader bool) (ID, []byte, *column.RecordError) {
	switch {
	case len(frame) >= numberFrame && frame[0] == magicNumber && binary.BigEndian.Uint32(frame[1:]) <= math.MaxInt32:
		return ID{Number: binary.BigEndian.Uint32(frame[1:]), OfKey: d.OfKeys}, frame[numberFrame:], nil
	case inHeader && len(frame) >= guidFrame && frame[0] == magicGUID:
		return ID{GUID: uuid.UUID(frame[1:guidFrame]), IsGUID: true}, frame[guidFrame:], nil
	case inHeader:
		return ID{}, nil, column.RecordErrorf(column.Malformed,
			"the header %s holds no schema id: it starts with %.20q",
			column.Public(d.Header), frame)
	}
	return ID{}, nil, column.RecordErrorf(column.Malformed,
		"%s %s expects a schema id, as a zero byte and a 4-byte number or in the header %s, "+
			"but the bytes start with %.20q",
		column.Public(d.Flag), column.Public(d.Format), column.Public(d.Header), frame)
}

type need struct {
	*Decoder
	id ID
}

// Meet fetches and compiles the schema. It fails if the schema does not compile: the records may be good, so they must
// wait.
func (n need) Meet(ctx context.Context) error {
	schema, err := n.Registry.Fetch(ctx, n.id)
	if err != nil || schema == nil {
		return err
	}
	compiled, err := n.compile(schema)
	if err != nil {
		return fmt.Errorf("%s cannot be read, so its records wait (`icefence offsets skip` passes one): %.500w",
			n.id, err)
	}
	n.cache.Put(n.id, compiled, schema.Size())
	return nil
}

// compile returns a [refused] for a schema that is valid, but that no record of this topic can use.
func (n need) compile(schema *Schema) (Compiled, error) {
	if schema.Format != n.Format {
		fault := fmt.Sprintf("%s is for %s %s, not %s", n.id, n.Flag, schema.Format, n.Format)
		return refused{column.RecordErrorf(column.Malformed, "%s", column.Public(fault))}, nil
	}
	compiled, err := n.Compile(schema.Source)
	if errors.Is(err, typed.ErrTooWide) {
		id, cause := column.Public(n.id), column.Public(err)
		return refused{column.RecordErrorf(column.TooManyColumns, "%s cannot be read: %v", id, cause)}, nil
	}
	return compiled, err
}
