package decode

import "github.com/icefence/icefence/internal/record/column"

const (
	// DepthCeiling keeps the stack and Parquet's 16-bit levels safe whatever limits.depth says.
	DepthCeiling = 1000
	// A value takes about a hundred bytes of memory, so a tree is at most some three times limits.record-size.
	recordBytesPerValue = 32
	minValues           = 1 << 16

	chunkValues = 256
	// keptChunks and keptBytes are the most memory that outlives the record that needed it.
	keptChunks = 8
	keptBytes  = 64 << 10
)

// Tree is the memory of one record's values. It is reused, so that decoding allocates nothing.
type Tree struct {
	// Unknown, if set, gathers the fields that decoders skip. Its owner empties it.
	Unknown *UnknownFields

	maxDepth, maxValues int
	chunks              [][]Value
	used                int
	bytes               []byte
	fields              []*AvroField
}

// NewTree takes limits.depth and limits.record-size.
func NewTree(depth int, recordSize int64) *Tree {
	return &Tree{maxDepth: min(depth, DepthCeiling), maxValues: max(int(recordSize/recordBytesPerValue), minValues)}
}

// Depth returns the limit on depth.
func (t *Tree) Depth() int { return t.maxDepth }

// Len counts the values.
func (t *Tree) Len() int { return t.used }

// Fits reports whether the limit on the number of values allows that many.
func (t *Tree) Fits(values int) bool { return values <= t.maxValues }

// Reset invalidates every value, and drops all references to the record's bytes.
func (t *Tree) Reset() {
	if len(t.chunks) > keptChunks {
		t.chunks = append([][]Value(nil), t.chunks[:keptChunks]...)
	}
	for i := 0; i < len(t.chunks) && t.used > 0; i++ {
		clear(t.chunks[i][:min(t.used, chunkValues)])
		t.used -= chunkValues
	}
	t.used, t.bytes, t.fields = 0, t.bytes[:0], nil
	if cap(t.bytes) > keptBytes {
		t.bytes = nil
	}
}

// New returns a Null that belongs to no parent.
func (t *Tree) New() *Value {
	chunk := t.used / chunkValues
	if chunk == len(t.chunks) {
		t.chunks = append(t.chunks, make([]Value, chunkValues))
	}
	t.used++
	return &t.chunks[chunk][(t.used-1)%chunkValues]
}

// Add appends a Null to parent's members and returns it. Only an Object's members have a name.
// Any loop whose length the record decides must also call [Tree.Check].
func (t *Tree) Add(parent *Value, name string) *Value {
	member := t.New()
	member.Name = name
	parent.Append(member)
	return member
}

// Check applies the limits on depth and on the number of values. depth counts the enclosing objects, lists and maps,
// the record itself included.
func (t *Tree) Check(depth int) *column.RecordError {
	if depth <= t.maxDepth && t.used <= t.maxValues {
		return nil
	}
	return t.passedLimit(depth)
}

func (t *Tree) passedLimit(depth int) *column.RecordError {
	if depth > t.maxDepth {
		return TooDeep(t.maxDepth)
	}
	return column.RecordErrorf(column.TooLarge, "the record has more than the %d values that limits.record-size allows",
		t.maxValues)
}

// TooDeep is the record error of a record that nests too much.
func TooDeep(limit int) *column.RecordError {
	return column.RecordErrorf(column.TooDeep, "the record nests deeper than limits.depth (%d)", limit)
}

// Keep copies bytes that are not the record's own, such as a decoder's scratch, so that they last as long as the
// values.
func (t *Tree) Keep(data []byte) []byte {
	start := len(t.bytes)
	t.bytes = append(t.bytes, data...)
	return t.bytes[start:len(t.bytes):len(t.bytes)]
}
