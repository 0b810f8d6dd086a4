package shred

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/variant"
)

// blockBytes is how much of a column is split at once. A block is split one part after another, which takes half the
// time of going variant by variant, and so it should stay in the CPU's cache.
const blockBytes = 32 << 10

// Shredder splits variants. It keeps only scratch memory from one call to the next.
type Shredder struct {
	// Leaves has a leaf for each of the plan's parts.
	Leaves []column.Leaf

	// data has the block's variants, and metadata one entry for each run of them that has the same.
	data     []byte
	metadata []variant.Metadata
	levels   arena[int16]
	indexes  arena[int32]
	// An object has the shredded fields in matches, and keeps the members in rest encoded.
	matches []match
	rest    []int
}

// entries are what a block has at one path. Each has a definition level, and in a list a repetition level.
type entries struct {
	defs, reps []int16
	// starts has each value's offset in the block, or 0 if there is none. metadata has the index of its metadata.
	starts, metadata []int32
}

// match pairs a member of an object with a shredded field.
type match struct{ member, field int }

// arena hands out zeroed slices, which last until its length is set to 0.
type arena[T any] []T

func (a *arena[T]) take(n int) []T {
	if len(*a)+n > cap(*a) {
		*a = make([]T, 0, 2*cap(*a)+n)
	}
	*a = (*a)[:len(*a)+n]
	taken := (*a)[len(*a)-n:]
	clear(taken)
	return taken
}

// Size is the memory that the shredder holds.
func (s *Shredder) Size() int64 {
	size, all := int64(2*cap(s.levels)+4*cap(s.indexes)+8*cap(s.rest)), s.Leaves[:cap(s.Leaves)]
	for i := range all {
		size += all[i].Size()
	}
	return size
}

// filled is about how many bytes s.Leaves holds.
func (s *Shredder) filled() (size int) {
	for i := range s.Leaves {
		size += 4*len(s.Leaves[i].Defs) + 8*s.Leaves[i].Values() + len(s.Leaves[i].Data)
	}
	return size
}

// Shred sets s.Leaves to the first rows of from, about as many as make some bytes. It returns the other rows, and
// changes from.
func (s *Shredder) Shred(plan *Plan, from []column.Leaf, bytes int) []column.Leaf {
	parts := len(plan.Parts.Leaves)
	s.Leaves = slices.Grow(s.Leaves[:0], parts)[:parts]
	for i := range s.Leaves {
		s.Leaves[i].Reset()
	}
	rows := 0
	for len(from) > 0 && s.filled() < bytes {
		var block column.Leaf
		block, from[0] = from[0].Split(plan.column, blockRows(plan.column, &from[0]))
		if from[0].Rows() == 0 {
			from = from[1:]
		}
		s.addBlock(plan, &block)
		rows += block.Rows()
	}
	for i := range s.Leaves {
		s.Leaves[i].SetRows(rows)
	}
	clear(s.metadata[:cap(s.metadata)])
	s.data = nil
	return from
}

// blockRows counts the leaf's first rows that make a block.
func blockRows(node *column.Node, leaf *column.Leaf) (rows int) {
	size, lens := 0, leaf.Lens
	for i, def := range leaf.Defs {
		if node.Rep == 0 || leaf.Reps[i] == 0 {
			if size >= blockBytes {
				break
			}
			rows++
		}
		size += 16
		if def == node.Def {
			size, lens = size+int(lens[0]), lens[1:]
		}
	}
	return rows
}

func (s *Shredder) addBlock(plan *Plan, block *column.Leaf) {
	s.data, s.metadata, s.levels, s.indexes = block.Data, s.metadata[:0], s.levels[:0], s.indexes[:0]
	n := len(block.Defs)
	e := entries{defs: block.Defs, reps: block.Reps, starts: s.indexes.take(n), metadata: s.indexes.take(n)}
	leaf, _ := s.addLevels(plan.Parts.Root.Children[0], &e)
	var last []byte
	at, lens := 0, block.Lens
	for i, def := range e.defs {
		if def < plan.column.Def {
			continue
		}
		stored := s.data[at : at+int(lens[0])]
		// Metadata says how long it is, so a variant that starts with the last metadata has no more of it.
		if last == nil || len(stored) < len(last) || string(stored[:len(last)]) != string(last) {
			metadata, value := variant.Split(stored)
			s.metadata, last = append(s.metadata, metadata), stored[:len(stored)-len(value)]
		}
		appendBytes(leaf, last)
		e.starts[i], e.metadata[i] = int32(at+len(last)), int32(len(s.metadata)-1)
		at, lens = at+len(stored), lens[1:]
	}
	s.add(&plan.root, &e)
}

// addLevels adds the entries to a part, as NULLs if the part is optional. It returns their definition levels there.
func (s *Shredder) addLevels(part *column.Node, e *entries) (*column.Leaf, []int16) {
	leaf := &s.Leaves[part.First]
	leaf.Defs, leaf.Reps = append(leaf.Defs, e.defs...), append(leaf.Reps, e.reps...)
	return leaf, leaf.Defs[len(leaf.Defs)-len(e.defs):]
}

func appendBytes(leaf *column.Leaf, data []byte) {
	leaf.Data, leaf.Lens = append(leaf.Data, data...), append(leaf.Lens, uint32(len(data)))
}

// encodedPart is a slot's value column, with the definition levels of the entries that are being added.
type encodedPart struct {
	leaf *column.Leaf
	defs []int16
	def  int16
}

// set keeps the value of an entry encoded.
func (p *encodedPart) set(i int, v variant.Value) {
	appendBytes(p.leaf, v[:v.Size()])
	p.defs[i] = p.def
}

// add puts each value in the slot's typed_value if it fits, and otherwise in its value.
func (s *Shredder) add(to *slot, e *entries) {
	encoded := encodedPart{def: to.value.Def}
	encoded.leaf, encoded.defs = s.addLevels(to.value, e)
	switch {
	case to.typed == nil:
		for i, start := range e.starts {
			if start != 0 {
				encoded.set(i, s.data[start:])
			}
		}
	case to.typed.Kind == column.Struct:
		s.addObjects(to, e, &encoded)
	case to.typed.Kind == column.List:
		s.addArrays(to, e, &encoded)
	default:
		leaf, defs := s.addLevels(to.typed, e)
		for i, start := range e.starts {
			switch v := variant.Value(s.data[start:]); {
			case start == 0:
			case appendTyped(leaf, to.typed, v):
				defs[i]++
			default:
				encoded.set(i, v)
			}
		}
	}
}

// appendTyped reports whether a primitive column took the value.
func appendTyped(leaf *column.Leaf, node *column.Node, v variant.Value) bool {
	var num int64
	switch typ, kind := v.Type(), node.Kind; {
	case kind == column.Long && typ.IsInteger():
		num = v.Int()
	case kind != kinds[typ]:
		return false
	case kind == column.String, kind == column.Binary:
		appendBytes(leaf, v.Bytes())
		return true
	case kind == column.Decimal:
		return appendDecimal(leaf, node, v)
	case kind == column.Boolean:
		num = int64(variant.False - typ)
	case kind == column.Float, kind == column.Double:
		num = int64(math.Float64bits(v.Float()))
	default:
		num = v.Int()
	}
	leaf.Nums = append(leaf.Nums, num)
	return true
}

// appendDecimal takes any exact number that needs no rounding. The encoding counts 1 and 1.00 as the same value.
func appendDecimal(leaf *column.Leaf, node *column.Node, v variant.Value) bool {
	unscaled, scale := v.Decimal()
	zeros := node.Scale - scale
	if zeros < 0 || !variant.Fits(unscaled, node.Precision-zeros) {
		return false
	}
	unscaled = unscaled.Mul(decimal128.GetScaleMultiplier(zeros))
	if !node.InBytes {
		leaf.Nums = append(leaf.Nums, int64(unscaled.LowBits()))
		return true
	}
	wide := variant.BigEndian(unscaled)
	appendBytes(leaf, wide[:])
	return true
}

func (s *Shredder) addArrays(to *slot, e *entries, encoded *encodedPart) {
	n := len(e.defs)
	for _, start := range e.starts {
		if v := variant.Value(s.data[start:]); start != 0 && v.Type() == variant.Array {
			n += max(v.Members().Len-1, 0)
		}
	}
	inner := entries{
		defs: s.levels.take(n), reps: s.levels.take(n), starts: s.indexes.take(n), metadata: s.indexes.take(n),
	}
	at := 0
	for i, start := range e.starts {
		inner.defs[at] = e.defs[i]
		if len(e.reps) > 0 {
			inner.reps[at] = e.reps[i]
		}
		var members variant.Members
		switch v := variant.Value(s.data[start:]); {
		case start == 0:
		case v.Type() == variant.Array:
			inner.defs[at], members = to.typed.Def, v.Members()
		default:
			encoded.set(i, v)
		}
		for m := range members.Len {
			inner.defs[at+m], inner.metadata[at+m] = to.typed.Def+1, e.metadata[i]
			inner.starts[at+m] = start + int32(members.Offset(m))
			if m > 0 {
				inner.reps[at+m] = to.typed.Rep + 1
			}
		}
		at += max(members.Len, 1)
	}
	s.add(&to.inner[0], &inner)
}

func (s *Shredder) addObjects(to *slot, e *entries, encoded *encodedPart) {
	n := len(e.defs)
	inner := entries{defs: s.levels.take(n), reps: e.reps, metadata: e.metadata}
	starts := s.indexes.take(n * len(to.inner))
	copy(inner.defs, e.defs)
	var last variant.Members
	lastMetadata := int32(-1)
	for i, start := range e.starts {
		v := variant.Value(s.data[start:])
		if start == 0 {
			continue
		}
		if v.Type() != variant.Object {
			encoded.set(i, v)
			continue
		}
		members := v.Members()
		if e.metadata[i] != lastMetadata || !members.HasSameIDs(&last) {
			last, lastMetadata = members, e.metadata[i]
			s.match(to.inner, &members, &s.metadata[lastMetadata])
		}
		inner.defs[i] = to.typed.Def
		for _, m := range s.matches {
			starts[m.field*n+i] = start + int32(members.Offset(m.member))
		}
		if leaf := encoded.leaf; len(s.rest) > 0 {
			had := len(leaf.Data)
			leaf.Data = members.AppendSome(leaf.Data, s.rest)
			leaf.Lens, encoded.defs[i] = append(leaf.Lens, uint32(len(leaf.Data)-had)), encoded.def
		}
	}
	for field := range to.inner {
		inner.starts = starts[field*n:][:n]
		s.add(&to.inner[field], &inner)
	}
}

// match walks an object's members and the shredded fields together, since both are in the order of their keys.
func (s *Shredder) match(fields []slot, members *variant.Members, metadata *variant.Metadata) {
	s.matches, s.rest = s.matches[:0], s.rest[:0]
	field := 0
	for member := range members.Len {
		key := metadata.Key(members.ID(member))
		for field < len(fields) && fields[field].key != string(key) && fields[field].key < string(key) {
			field++
		}
		if field < len(fields) && fields[field].key == string(key) {
			s.matches, field = append(s.matches, match{member, field}), field+1
		} else {
			s.rest = append(s.rest, member)
		}
	}
}
