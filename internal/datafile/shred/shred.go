package shred

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/variant"
)

// noID is the field id of a variant's parts, which have none in a file.
const noID = -1

// Plan is how one file stores a variant column.
type Plan struct {
	// Parts has the file's columns under the variant. Its root stands for the variant itself.
	Parts  *column.Layout
	column *column.Node
	root   slot
}

// slot is a value and a typed_value, which between them hold one value of the variant.
type slot struct {
	// key is set for an object's field.
	key string
	// group is the node around the two columns, and typed is nil if there is no typed_value.
	group, value, typed *column.Node
	// inner has an object's shredded fields in the order of their keys, or else an array's element.
	inner []slot
}

func pairOf(typed iceberg.Type) *iceberg.StructType {
	return &iceberg.StructType{FieldList: []iceberg.NestedField{
		{ID: noID, Name: Value, Type: iceberg.BinaryType{}}, {ID: noID, Name: TypedValue, Type: typed},
	}}
}

// NewPlan gives typed columns to the frequent fields of the leaves' variants. With no leaves, it shreds nothing.
func NewPlan(node *column.Node, leaves []column.Leaf) (*Plan, error) {
	fields := []iceberg.NestedField{
		{ID: noID, Name: Metadata, Type: iceberg.BinaryType{}, Required: true},
		{ID: noID, Name: Value, Type: iceberg.BinaryType{}, Required: true},
	}
	if typed := choose(leaves); typed != nil {
		fields = append(fields[:1], pairOf(typed).FieldList...)
	}
	parts, err := column.NewLayoutUnder(node, fields)
	if err != nil {
		return nil, err
	}
	return &Plan{Parts: parts, column: node, root: newSlot(parts.Root)}, nil
}

func newSlot(group *column.Node) slot {
	s := slot{key: group.Name, group: group, value: group.Field(Value), typed: group.Field(TypedValue)}
	if s.typed != nil {
		for _, child := range s.typed.Children {
			s.inner = append(s.inner, newSlot(child))
		}
	}
	return s
}

// IsEncoded reports whether one of a plan's columns holds encoded variants or metadata, for which bounds mean nothing.
func IsEncoded(part *column.Node) bool { return part.Name != TypedValue }

// Shredder splits variants. It keeps only scratch memory from one call to the next.
type Shredder struct {
	// Leaves has a leaf for each of the plan's parts.
	Leaves []column.Leaf

	plan     *Plan
	metadata variant.Metadata
	// rest is a stack of the fields that the open objects keep encoded.
	rest []int
	// size is about how many bytes Leaves holds.
	size int
}

// Size is the memory that the shredder holds.
func (s *Shredder) Size() (size int64) {
	all := s.Leaves[:cap(s.Leaves)]
	for i := range all {
		size += all[i].Size()
	}
	return size + 8*int64(cap(s.rest))
}

// Shred sets s.Leaves to the first rows of from, about as many as make some bytes. It returns the other rows, and
// changes from.
func (s *Shredder) Shred(plan *Plan, from []column.Leaf, bytes int) []column.Leaf {
	s.plan, s.size, s.Leaves = plan, 0, s.Leaves[:cap(s.Leaves)]
	if missing := len(plan.Parts.Leaves) - len(s.Leaves); missing > 0 {
		s.Leaves = append(s.Leaves, make([]column.Leaf, missing)...)
	}
	s.Leaves = s.Leaves[:len(plan.Parts.Leaves)]
	for i := range s.Leaves {
		s.Leaves[i].Reset()
	}
	rows := 0
	for len(from) > 0 && s.size < bytes {
		taken := s.addRows(&from[0], bytes)
		rows += taken
		if taken == from[0].Rows() {
			from = from[1:]
		} else {
			_, from[0] = from[0].Split(plan.column, taken)
		}
	}
	for i := range s.Leaves {
		s.Leaves[i].SetRows(rows)
	}
	s.plan, s.metadata = nil, variant.Metadata{}
	return from
}

// addRows returns how many of the leaf's rows it added.
func (s *Shredder) addRows(from *column.Leaf, bytes int) (rows int) {
	root, data, lens := s.plan.Parts.Root, from.Data, from.Lens
	for i, def := range from.Defs {
		var rep int16
		if root.Rep > 0 {
			rep = from.Reps[i]
		}
		if rep == 0 {
			if s.size >= bytes {
				break
			}
			rows++
		}
		if def < root.Def {
			s.addNulls(root, def, rep)
			continue
		}
		stored := data[:lens[0]]
		data, lens, s.size = data[len(stored):], lens[1:], s.size+len(stored)
		var value variant.Value
		s.metadata, value = variant.Split(stored)
		s.addBytes(root.Children[0], rep, stored[:len(stored)-len(value)])
		s.add(&s.plan.root, rep, value)
	}
	return rows
}

func (s *Shredder) addLevel(node *column.Node, def, rep int16) *column.Leaf {
	leaf := &s.Leaves[node.First]
	leaf.Defs = append(leaf.Defs, def)
	if node.Rep > 0 {
		leaf.Reps = append(leaf.Reps, rep)
	}
	return leaf
}

// addNulls adds an entry with no value to each column under a node.
func (s *Shredder) addNulls(node *column.Node, def, rep int16) {
	for _, leaf := range s.plan.Parts.Leaves[node.First:node.End] {
		s.addLevel(leaf, def, rep)
	}
	s.size += 4 * (node.End - node.First)
}

func (s *Shredder) addBytes(node *column.Node, rep int16, data []byte) {
	leaf := s.addLevel(node, node.Def, rep)
	leaf.Data, leaf.Lens = append(leaf.Data, data...), append(leaf.Lens, uint32(len(data)))
}

func (s *Shredder) addNum(node *column.Node, rep int16, num int64) {
	leaf := s.addLevel(node, node.Def, rep)
	leaf.Nums = append(leaf.Nums, num)
}

// add puts a value in the slot's typed_value if it fits, and otherwise in its value.
func (s *Shredder) add(to *slot, rep int16, v variant.Value) {
	switch typ := v.Type(); {
	case to.typed == nil:
		s.addBytes(to.value, rep, v[:v.Size()])
	case typ == variant.Object && to.typed.Kind == column.Struct:
		s.addObject(to, rep, v)
	case s.addTyped(to, rep, v, typ):
		s.addLevel(to.value, to.group.Def, rep)
	default:
		s.addBytes(to.value, rep, v[:v.Size()])
		s.addNulls(to.typed, to.group.Def, rep)
	}
}

// addTyped reports whether the slot's typed_value took the value.
func (s *Shredder) addTyped(to *slot, rep int16, v variant.Value, typ variant.Type) bool {
	node := to.typed
	switch kind := node.Kind; {
	case kind == column.Long && typ.IsInteger():
		s.addNum(node, rep, v.Int())
	case kind != kinds[typ]:
		return false
	case kind == column.String, kind == column.Binary:
		s.addBytes(node, rep, v.Bytes())
	case kind == column.Decimal:
		return s.addDecimal(node, rep, v)
	case kind == column.Boolean:
		s.addNum(node, rep, int64(variant.False-typ))
	case kind == column.Float, kind == column.Double:
		s.addNum(node, rep, int64(math.Float64bits(v.Float())))
	case kind == column.List:
		s.addArray(to, rep, v)
	default:
		s.addNum(node, rep, v.Int())
	}
	return true
}

// addDecimal takes any exact number that needs no rounding. The encoding counts 1 and 1.00 as the same value.
func (s *Shredder) addDecimal(node *column.Node, rep int16, v variant.Value) bool {
	unscaled, scale := v.Decimal()
	zeros := node.Scale - scale
	if zeros < 0 || !variant.Fits(unscaled, node.Precision-zeros) {
		return false
	}
	unscaled = unscaled.Mul(decimal128.GetScaleMultiplier(zeros))
	if !node.InBytes {
		s.addNum(node, rep, int64(unscaled.LowBits()))
		return true
	}
	var wide [16]byte
	binary.BigEndian.PutUint64(wide[:], uint64(unscaled.HighBits()))
	binary.BigEndian.PutUint64(wide[8:], unscaled.LowBits())
	s.addBytes(node, rep, wide[:])
	return true
}

func (s *Shredder) addArray(to *slot, rep int16, v variant.Value) {
	members := v.Members()
	if members.Len == 0 {
		s.addNulls(to.typed, to.typed.Def, rep)
	}
	for i := range members.Len {
		s.add(&to.inner[0], rep, members.At(i))
		rep = to.typed.Rep + 1
	}
}

// addObject walks the object's fields and the shredded fields together, since both are in the order of their keys.
func (s *Shredder) addObject(to *slot, rep int16, v variant.Value) {
	members, fields, mark := v.Members(), to.inner, len(s.rest)
	for i := range members.Len {
		key := s.metadata.Key(members.ID(i))
		found := len(fields) > 0 && fields[0].key == string(key)
		for !found && len(fields) > 0 && fields[0].key < string(key) {
			s.addNulls(fields[0].group, to.typed.Def, rep)
			fields = fields[1:]
			found = len(fields) > 0 && fields[0].key == string(key)
		}
		if found {
			s.add(&fields[0], rep, members.At(i))
			fields = fields[1:]
		} else {
			s.rest = append(s.rest, i)
		}
	}
	for i := range fields {
		s.addNulls(fields[i].group, to.typed.Def, rep)
	}
	if len(s.rest) == mark {
		s.addLevel(to.value, to.group.Def, rep)
		return
	}
	leaf := s.addLevel(to.value, to.value.Def, rep)
	had := len(leaf.Data)
	leaf.Data = members.AppendSome(leaf.Data, s.rest[mark:])
	leaf.Lens, s.rest = append(leaf.Lens, uint32(len(leaf.Data)-had)), s.rest[:mark]
}
