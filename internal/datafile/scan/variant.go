package scan

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/icefence/icefence/internal/datafile/shred"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/variant"
)

var errVariantParts = errors.New("the parts of a variant do not agree")

// variantReader puts the columns that a file stores for a variant, shredded or not, together again.
type variantReader struct {
	// parts has all the variant's columns, in the file's order.
	parts    []*part
	metadata *part
	root     slot

	builder variant.Builder
	// keys is the current variant's metadata.
	keys []byte
}

// part reads one of a variant's columns, entry by entry.
type part struct {
	*source
	level, value, data int
}

// slot is a value and a typed_value, which between them hold one value of a variant. Either may be absent.
type slot struct {
	key   []byte
	value *part
	// typed has the columns at or under typed_value, which has a value at level def and holds values of type typ.
	typed []*part
	def   int16
	typ   variant.Type
	// as is the form in which a primitive typed_value is read.
	as *column.Node
	// inner has an object's shredded fields, or else an array's element, which repeats at level rep.
	inner []slot
	rep   int16
}

// matchVariant goes by name, since a variant's parts have no field ids. defs ends with the variant's own level.
func (m *matcher) matchVariant(node *column.Node, from field, defs levels) error {
	r := &variantReader{}
	var ok bool
	r.root, ok = m.matchSlot(r, from, int16(len(defs)-1), node.Rep, true)
	if !ok || r.metadata == nil {
		return misshapen(node)
	}
	m.mappings[node.First] = leafMapping{node: node, defs: defs, variant: r}
	return nil
}

// matchSlot takes the levels at which the group has a value. It reports whether the group has the specification's form.
func (m *matcher) matchSlot(r *variantReader, group field, def, rep int16, isRoot bool) (s slot, ok bool) {
	s.key = []byte(group.Name())
	for _, child := range group.children() {
		switch name := child.Name(); {
		case child.RepetitionType() == pq.Repetitions.Repeated:
			ok = false
		case name == shred.Metadata && isRoot && r.metadata == nil:
			r.metadata, ok = m.addPart(r, child, bytesNode)
		case name == shred.Value && s.value == nil:
			s.value, ok = m.addPart(r, child, bytesNode)
		case name == shred.TypedValue && s.typed == nil:
			first := len(r.parts)
			s.def = child.levelUnder(def)
			ok = m.matchTyped(r, &s, child, rep)
			s.typed = r.parts[first:]
		default:
			ok = false
		}
		if !ok {
			break
		}
	}
	return s, ok
}

func (m *matcher) matchTyped(r *variantReader, s *slot, typed field, rep int16) (ok bool) {
	if typed.Type() == schema.Primitive {
		s.typ, s.as = shreddedType(m.file.Column(typed.first))
		_, ok = m.addPart(r, typed, s.as)
		return ok
	}
	s.typ, s.rep = variant.Object, rep
	members, def := typed.children(), s.def
	if _, isList := typed.LogicalType().(schema.ListLogicalType); isList {
		if len(members) != 1 || members[0].RepetitionType() != pq.Repetitions.Repeated ||
			len(members[0].children()) != 1 {
			return false
		}
		s.typ, s.rep, members, def = variant.Array, rep+1, members[0].children(), def+1
	}
	for _, member := range members {
		inner, ok := m.matchSlot(r, member, member.levelUnder(def), s.rep, false)
		if !ok || member.RepetitionType() == pq.Repetitions.Repeated {
			return false
		}
		s.inner = append(s.inner, inner)
	}
	return len(members) > 0
}

func (f field) children() (children []field) {
	first := f.first
	for _, child := range childrenOf(f.Node) {
		children, first = append(children, field{Node: child, first: first}), first+columnsUnder(child)
	}
	return children
}

// levelUnder returns the level at which the field has a value, given its parent's.
func (f field) levelUnder(parent int16) int16 {
	if f.RepetitionType() == pq.Repetitions.Optional {
		return parent + 1
	}
	return parent
}

// addPart reports whether the column can be read as the given node, which may be nil.
func (m *matcher) addPart(r *variantReader, from field, as *column.Node) (*part, bool) {
	if as == nil || from.Type() != schema.Primitive {
		return nil, false
	}
	values, err := valuesFor(as, m.file.Column(from.first))
	added := &part{source: m.addSource(from.first, values)}
	r.parts = append(r.parts, added)
	return added, err == nil
}

var bytesNode = &column.Node{Kind: column.Binary, InBytes: true}

// shreddedType follows the specification's table of shredded types. It returns a nil node for any other type.
func shreddedType(stored *schema.Column) (variant.Type, *column.Node) {
	switch logical := stored.LogicalType().(type) {
	case schema.StringLogicalType:
		return variant.String, bytesNode
	case schema.UUIDLogicalType:
		return variant.UUID, &column.Node{Kind: column.UUID, InBytes: true, Width: 16}
	case schema.DecimalLogicalType:
		return variant.Decimal16, &column.Node{
			Kind: column.Decimal, Precision: variant.MaxDigits, Scale: int(logical.Scale()), InBytes: true, Width: 16,
		}
	case schema.IntLogicalType:
		return variant.Int64, &column.Node{Kind: column.Long}
	case schema.DateLogicalType:
		return variant.Date, &column.Node{Kind: column.Date}
	case schema.TimeLogicalType:
		return variant.Time, &column.Node{Kind: column.Time}
	case schema.TimestampLogicalType:
		zoned, local, kind := variant.TimestampTz, variant.Timestamp, column.Timestamp
		if logical.TimeUnit() == schema.TimeUnitNanos {
			zoned, local, kind = variant.TimestampTzNs, variant.TimestampNs, column.TimestampNs
		}
		if logical.IsAdjustedToUTC() {
			return zoned, &column.Node{Kind: kind}
		}
		return local, &column.Node{Kind: kind}
	case schema.NoLogicalType:
		switch stored.PhysicalType() {
		case pq.Types.Boolean:
			return variant.True, &column.Node{Kind: column.Boolean}
		case pq.Types.Int32, pq.Types.Int64:
			return variant.Int64, &column.Node{Kind: column.Long}
		case pq.Types.Float:
			return variant.Float, &column.Node{Kind: column.Float}
		case pq.Types.Double:
			return variant.Double, &column.Node{Kind: column.Double}
		case pq.Types.ByteArray:
			return variant.Binary, bytesNode
		}
	}
	return variant.Null, nil
}

// read makes the variant's leaf from the batches of its columns. The leaf has the file's levels, up to def, at which
// the variant has a value.
func (r *variantReader) read(node *column.Node, def int16) (leaf column.Leaf, err error) {
	for _, p := range r.parts {
		*p = part{source: p.source}
	}
	entries := &r.metadata.batch
	leaf.AppendLevels(entries.Defs, entries.Reps)
	for i := 0; i < len(leaf.Defs) && err == nil; i++ {
		if leaf.Defs[i] < def {
			skip(r.parts)
			continue
		}
		leaf.Defs[i], r.keys = def, r.metadata.next().Bytes
		r.builder.Reset()
		err = r.add(&r.root)
		leaf.AppendVariant(r.builder.Finish())
	}
	for _, p := range r.parts {
		if err == nil && p.level != len(p.batch.Defs) {
			err = errVariantParts
		}
	}
	if err != nil {
		return leaf, fmt.Errorf("its column %q: %w", node.Path, err)
	}
	return leaf, nil
}

// has reports whether the next entry is defined up to a level. p may be nil.
func (p *part) has(def int16) bool { return p != nil && p.batch.Defs[p.level] >= def }

// next returns the zero Value for a NULL.
func (p *part) next() (value column.Value) {
	p.level++
	switch {
	case p.batch.Defs[p.level-1] != p.shape.Def:
		return value
	case p.shape.InBytes:
		end := p.data + int(p.batch.Lens[p.value])
		value.Bytes, p.data = p.batch.Data[p.data:end], end
	default:
		value.Num = p.batch.Nums[p.value]
	}
	p.value++
	return value
}

func skip(parts []*part) {
	for _, p := range parts {
		p.next()
	}
}

func (s *slot) hasValue() bool { return s.value != nil && s.value.has(s.value.shape.Def) }
func (s *slot) hasTyped() bool { return s.typed != nil && s.typed[0].has(s.def) }

// add adds the slot's next value to the builder. A missing value is a null.
func (r *variantReader) add(s *slot) error {
	hasValue, hasTyped := s.hasValue(), s.hasTyped()
	var encoded []byte
	if s.value != nil {
		encoded = s.value.next().Bytes
	}
	switch {
	case hasTyped && s.typ == variant.Object:
		return r.addObject(s, encoded, hasValue)
	case hasTyped && hasValue:
		return errVariantParts
	case hasTyped && s.typ == variant.Array:
		return r.addArray(s)
	case hasTyped:
		return r.addPrimitive(s, s.typed[0].next())
	}
	skip(s.typed)
	if hasValue {
		return r.builder.Copy(r.keys, encoded)
	}
	r.builder.Null()
	return nil
}

func (r *variantReader) addObject(s *slot, rest []byte, hasRest bool) error {
	mark := r.builder.Open()
	for i := range s.inner {
		field := &s.inner[i]
		if !field.hasTyped() && !field.hasValue() {
			skip(field.typed)
			if field.value != nil {
				field.value.next()
			}
			continue
		}
		r.builder.Key(field.key)
		if err := r.add(field); err != nil {
			return err
		}
	}
	if hasRest {
		if err := r.builder.CopyFields(r.keys, rest); err != nil {
			return err
		}
	}
	if _, ok := r.builder.CloseObject(mark); !ok {
		return variant.ErrRepeatedKey
	}
	return nil
}

func (r *variantReader) addArray(s *slot) error {
	mark, first := r.builder.Open(), s.typed[0]
	more := first.has(s.def + 1)
	if !more {
		skip(s.typed)
	}
	for ; more; more = first.level < len(first.batch.Reps) && first.batch.Reps[first.level] == s.rep {
		r.builder.Element()
		if err := r.add(&s.inner[0]); err != nil {
			return err
		}
	}
	r.builder.CloseArray(mark)
	return nil
}

func (r *variantReader) addPrimitive(s *slot, value column.Value) error {
	switch b := &r.builder; s.typ {
	case variant.String:
		b.Text(value.Bytes)
	case variant.Int64:
		b.Int(value.Num)
	case variant.True:
		b.Bool(value.Num != 0)
	case variant.Float:
		b.Float(float32(math.Float64frombits(uint64(value.Num))))
	case variant.Decimal16:
		high, low := binary.BigEndian.Uint64(value.Bytes), binary.BigEndian.Uint64(value.Bytes[8:])
		unscaled := decimal128.New(int64(high), low)
		if !variant.Fits(unscaled, variant.MaxDigits) {
			return errInexact
		}
		b.Decimal(unscaled, s.as.Scale)
	case variant.Binary:
		b.Binary(value.Bytes)
	case variant.UUID:
		b.UUID(value.Bytes)
	default:
		b.Fixed(s.typ, value.Num)
	}
	return nil
}
