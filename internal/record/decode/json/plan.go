// Package json scans JSON into a tree, or straight into column buffers as a table's layout directs. It is pure.
package json

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/variant"
)

// keptScratch is the most scratch memory that outlives the record that needed it.
const keptScratch = 64 << 10

var errMisfit = column.RecordErrorf(column.WrongType, "a value does not fit its column")

// Outcome describes a row that a [Plan] appended.
type Outcome struct {
	// Extra says that the record also has values with no column, which the row lacks, or one that asks for a
	// wider column.
	Extra bool
	// Cells counts the values and NULLs in the row's lists and maps.
	Cells int
}

// Plan is the fast path for JSON objects that need no shaping: it builds no tree. It must agree with the general path
// in package shape. One goroutine uses it.
type Plan struct {
	scanner
	// Terse is for a caller that hands every value which does not fit to the general path. Such a value then ends the
	// row at once, with no message.
	Terse   bool
	options decode.Options
	root    *field

	rows    *column.Buffer
	outcome Outcome
	keys    decode.Keys
	scratch []byte
	builder variant.Builder
}

// field is a node of the layout, with what the plan has learnt about how records spell it.
type field struct {
	// member comes first, for [fieldOf]. Its SeenIn equals the parent's visit if the field has appeared in the current
	// object. Its Next, and first, predict the order of keys.
	member column.Member
	*column.Node
	// spelling is the key and colon as last seen.
	spelling spelling

	// visit numbers the objects read for this struct.
	visit uint64
	first *column.Member
	// guesses has the two children that were last looked up for each hash of a key.
	guesses  [][2]*field
	children []*field
	// needed has the children for which something must be appended when an object lacks them.
	needed []*field
	index  column.Index[field]
}

// fieldOf returns the field whose member m is, or nil.
func fieldOf(m *column.Member) *field { return (*field)(unsafe.Pointer(m)) }

// spelling is a key's bytes. It also holds the first 16 as two words, which compare faster. masks hide the unused
// bytes.
type spelling struct {
	words, masks [2]uint64
	// short is the text's length if the words hold all of it, or else 0.
	short int
	text  []byte
}

// starts reports whether data starts with a short spelling. It always reports false if data has fewer than 16 bytes.
func (s *spelling) starts(data []byte) bool {
	return s.short > 0 && len(data) >= 16 &&
		(binary.LittleEndian.Uint64(data)^s.words[0])&s.masks[0]|(binary.LittleEndian.Uint64(data[8:])^s.words[1])&
			s.masks[1] == 0
}

func (s *spelling) set(text []byte) {
	var start, mask [16]byte
	for i := range copy(start[:], text) {
		mask[i] = 0xFF
	}
	for i := range s.words {
		s.words[i], s.masks[i] = binary.LittleEndian.Uint64(start[8*i:]), binary.LittleEndian.Uint64(mask[8*i:])
	}
	s.short, s.text = len(text), append(s.text[:0], text...)
	if len(text) > len(start) {
		s.short = 0
	}
}

// dropped stands for any dropped column.
var dropped = &field{}

// NewPlan compiles a plan.
func NewPlan(layout *column.Layout, options decode.Options) *Plan {
	root := compile(layout.Root)
	for _, i := range options.Own(layout.Root) {
		root.index.Remove(root.children[i])
		root.needed = slices.DeleteFunc(root.needed, func(child *field) bool { return child == root.children[i] })
		root.children = slices.Delete(root.children, i, i+1)
	}
	return &Plan{scanner: scanner{maxDepth: min(options.Depth, decode.DepthCeiling)}, options: options, root: root}
}

func compile(node *column.Node) *field {
	compiled := &field{Node: node, member: column.NewMember(node)}
	for _, child := range node.Children {
		f := compile(child)
		compiled.children = append(compiled.children, f)
		if !child.NullByDefault() {
			compiled.needed = append(compiled.needed, f)
		}
	}
	if node.Kind == column.Struct {
		compiled.index = column.NewIndex(node, compiled.children, dropped)
	}
	return compiled
}

// guess is a cache in front of the index, so its hash need not be good.
func (f *field) guess(key []byte) *[2]*field {
	if f.guesses == nil {
		f.guesses = make([][2]*field, 8<<bits.Len(uint(len(f.children))))
	}
	const odd = 0x9e3779b97f4a7c15
	var hash uint64
	if len(key) < 8 {
		for _, c := range key {
			hash = hash<<8 | uint64(c)
		}
	} else {
		hash = binary.LittleEndian.Uint64(key[len(key)-8:])
		for ; len(key) > 8; key = key[8:] {
			hash = bits.RotateLeft64(hash*odd, 32) ^ binary.LittleEndian.Uint64(key)
		}
	}
	at, _ := bits.Mul64(hash*odd, uint64(len(f.guesses)))
	return &f.guesses[at]
}

// finish drops all references to the record, whose memory belongs to the consumer.
func (p *Plan) finish() {
	p.data, p.rows = nil, nil
	p.keys.Reset()
	if cap(p.unescaped)+cap(p.scratch) > keptScratch {
		p.unescaped, p.scratch = nil, nil
	}
}

// Append adds value to the open row of rows, in every column but the reserved one.
// After a record error the caller must roll the row back.
func (p *Plan) Append(rows *column.Buffer, value []byte) (Outcome, *column.RecordError) {
	defer p.finish()
	p.begin(value)
	p.rows, p.outcome = rows, Outcome{}
	if p.peek() == '{' && p.object(p.root, 0) && p.atEnd() {
		return p.outcome, nil
	}
	if p.recordErr == errMisfit {
		return Outcome{}, errMisfit
	}
	return Outcome{}, p.explain(value)
}

// otherEncoding recognises what people most often mistake for JSON.
func otherEncoding(value []byte) *column.RecordError {
	const frameLen = 5
	switch {
	case bytes.HasPrefix(value, []byte("\xff\xfe")), bytes.HasPrefix(value, []byte("\xfe\xff")),
		bytes.HasPrefix(value, []byte("\x00{")), bytes.HasPrefix(value, []byte("{\x00")):
		return column.RecordErrorf(column.Malformed, "the value looks like UTF-16, but JSON must be UTF-8")
	case len(value) >= frameLen && value[0] == 0:
		return column.RecordErrorf(column.Malformed,
			"the value is not plain JSON: it starts like Confluent Schema Registry framing (schema id %d), "+
				"which --format json does not read; "+
				"set --format to avro, protobuf or json-schema",
			binary.BigEndian.Uint32(value[1:]))
	}
	return nil
}

// explain returns the record's error. A syntax error wins over an earlier error of another kind, so that the reason
// does not depend on the schema.
func (p *Plan) explain(value []byte) *column.RecordError {
	if other := otherEncoding(value); other != nil {
		return other
	}
	first := p.recordErr
	p.begin(value)
	p.peek()
	start := p.pos
	switch {
	case !p.skip() || !p.atEnd():
		return p.recordErr
	case first != nil:
		return first
	}
	return column.RecordErrorf(column.NotAnObject, "a record must be a JSON object, but this one is %s",
		show(value[start:]))
}

// show quotes the start of a valid value for a message.
func show(value []byte) string {
	const most = 60
	shown := appendCompact(nil, value[:min(len(value), most)])
	if len(value) > most {
		shown = append(shown, "..."...)
	}
	return string(shown)
}
