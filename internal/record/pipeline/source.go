package pipeline

import (
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/shape"
	"github.com/icefence/icefence/internal/record/spec"
)

// source decodes records in one rule's formats. It decodes a key or a value on demand, and at most once.
type source struct {
	tree       *decode.Tree
	recordSize int64
	// plainJSON says that values may also take the fast path of a [json.Plan].
	plainJSON  bool
	record     *Record
	key, value decoded

	// splitter is nil if values take no shortcuts, and scratch is the tree of those that do.
	splitter decode.Splitter
	scratch  *decode.Tree
	// watched has the paths that routing reads in a value. scans has the shortcuts that fill excerpt with only those.
	watched [][]string
	excerpt *shape.Excerpt
	scans   map[decode.Writer]decode.Shortcut
}

// decoded is the key or the value of the current record. root is nil if the record has none.
type decoded struct {
	decoder   decode.Decoder
	done      bool
	root      *decode.Value
	need      decode.Need
	recordErr *column.RecordError
}

func newSource(format decode.Format, limits spec.Limits) *source {
	s := &source{
		tree: decode.NewTree(limits.Depth, limits.RecordSize), recordSize: limits.RecordSize,
		plainJSON: format.Value == nil, scratch: decode.NewTree(limits.Depth, limits.RecordSize),
	}
	s.value.decoder = format.Value
	if s.plainJSON {
		s.value.decoder = &json.Decoder{}
	}
	s.splitter, _ = s.value.decoder.(decode.Splitter)
	s.key.decoder = format.Key
	if format.Key == nil {
		s.key.decoder = rawKey{}
	}
	return s
}

type rawKey struct{}

func (rawKey) Decode(
	_ *decode.Tree, root *decode.Value, data []byte, _ []decode.Header,
) (decode.Need, *column.RecordError) {
	root.SetBytes(decode.Bytes, data)
	root.Type = iceberg.BinaryType{}
	return nil, nil
}

func (s *source) moveTo(record *Record) {
	if s.record != record {
		s.tree.Reset()
		s.record, s.key, s.value = record, decoded{decoder: s.key.decoder}, decoded{decoder: s.value.decoder}
	}
}

func (s *source) valueOf(record *Record) *decoded {
	s.moveTo(record)
	if !s.value.done {
		s.decode(&s.value, record.Value)
	}
	return &s.value
}

func (s *source) keyOf(record *Record) *decoded {
	s.moveTo(record)
	if !s.key.done {
		s.decode(&s.key, record.Key)
		if s.key.recordErr != nil {
			s.key.recordErr = column.RecordErrorf(s.key.recordErr.Reason,
				"the record's key cannot be read in key-format: %v", s.key.recordErr)
		}
	}
	return &s.key
}

func (s *source) decode(p *decoded, data []byte) {
	defer catch(&p.recordErr)
	p.done = true
	if data != nil {
		p.root = s.tree.New()
		p.need, p.recordErr = p.decoder.Decode(s.tree, p.root, data, s.record.Headers)
	}
}

// split returns the writer schema and the body of a value that may take a shortcut, or nil. A value that has been
// decoded takes none.
func (s *source) split(record *Record) (decode.Writer, []byte) {
	if s.splitter == nil || record.Value == nil || s.record == record && s.value.done {
		return nil, nil
	}
	return s.splitter.Split(record.Value, record.Headers)
}

// release drops all references to records.
func (s *source) release() {
	s.moveTo(nil)
	s.scratch.Reset()
	if s.excerpt != nil {
		s.excerpt.Release()
	}
}

// exactlyAt follows a path case-sensitively, as CEL does within an object.
func exactlyAt(v *decode.Value, path []string) *decode.Value {
	for _, name := range path {
		parent := v
		v = parent.Field(name)
		if v == nil || parent.Kind == decode.Object && v.Name != name {
			return nil
		}
	}
	return v
}

// catch, deferred, turns a panic into a record error, so that no record can end a worker.
func catch(recordErr **column.RecordError) {
	if fault := recover(); fault != nil {
		*recordErr = column.RecordErrorf(column.InternalError,
			"icefence failed on this record, which is a bug; please report it: %v", fault)
	}
}
