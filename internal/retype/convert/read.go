package convert

import (
	"encoding/binary"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/variant"
)

// cursor is a place in a leaf.
type cursor struct {
	leaf               column.Leaf
	level, value, data int
}

// next returns the next value that is not NULL. It does not move in the levels.
func (c *cursor) next(node *column.Node) (value column.Value) {
	if node.InBytes {
		end := c.data + int(c.leaf.Lens[c.value])
		value.Bytes, c.data = c.leaf.Data[c.data:end:end], end
	} else {
		value.Num = c.leaf.Nums[c.value]
	}
	c.value++
	return value
}

// reader assembles the values of one field from its leaves. Its methods take that field, or one inside it.
type reader struct {
	first   int
	cursors []cursor
}

func newReader(layout *column.Layout, node *column.Node, leaves Leaves) reader {
	r := reader{first: node.First}
	for _, leaf := range layout.Leaves[node.First:node.End] {
		r.cursors = append(r.cursors, cursor{leaf: leaves[leaf.ID]})
	}
	return r
}

func (r *reader) at(node *column.Node) *cursor { return &r.cursors[node.First-r.first] }

// def returns the definition level of the node's next entry.
func (r *reader) def(node *column.Node) int16 {
	c := r.at(node)
	return c.leaf.Defs[c.level]
}

// skip passes an entry that has no value in any of the node's leaves.
func (r *reader) skip(node *column.Node) {
	for i := node.First; i < node.End; i++ {
		r.cursors[i-r.first].level++
	}
}

// continues reports whether the node's next entry starts another element of a list or map.
func (r *reader) continues(node, container *column.Node) bool {
	c := r.at(node)
	return c.level < len(c.leaf.Reps) && c.leaf.Reps[c.level] == container.Rep+1
}

// read sets v, which must be new, to the node's next value. A struct becomes an Object without its NULL fields, since a
// column does not say whether the record had them.
func (r *reader) read(tree *decode.Tree, node *column.Node, v *decode.Value) {
	switch def := r.def(node); {
	case def < node.Def:
		r.skip(node)
	case len(node.Children) == 0:
		c := r.at(node)
		c.level++
		decodeStored(tree, node, c.next(node), v)
	case node.Kind == column.Struct:
		v.Open(decode.Object)
		for _, child := range node.Children {
			if r.def(child) < child.Def {
				r.skip(child)
			} else {
				r.read(tree, child, tree.Add(v, child.Key))
			}
		}
	default:
		v.Open(decode.List)
		if node.Kind == column.Map {
			v.Kind = decode.Map
		}
		if def == node.Def {
			r.skip(node)
		}
		for more := def > node.Def; more; more = r.continues(node, node) {
			for _, child := range node.Children {
				r.read(tree, child, tree.Add(v, ""))
			}
		}
	}
}

// decodeStored sets v, which must be new, to a value of a leaf column. A string is Declared, unlike one in JSON text.
func decodeStored(tree *decode.Tree, node *column.Node, stored column.Value, v *decode.Value) {
	switch node.Kind {
	case column.Boolean:
		v.SetBool(stored.Num != 0)
	case column.Int, column.Long:
		decodeInteger(node.Measure, stored.Num, v)
	case column.Float:
		v.Kind, v.Num = decode.Float, stored.Num
	case column.Double:
		v.Kind, v.Num = decode.Double, stored.Num
	case column.Decimal:
		if !node.InBytes {
			var unscaled [8]byte
			stored.Bytes = tree.Keep(binary.BigEndian.AppendUint64(unscaled[:0], uint64(stored.Num)))
		}
		v.SetDecimal(stored.Bytes, int16(node.Scale))
	case column.Date:
		v.SetDate(stored.Num)
	case column.Time:
		v.SetTime(decode.Time, stored.Num, column.Micros)
	case column.Timestamp, column.TimestampNs:
		v.SetTime(decode.Timestamp, stored.Num, unitOf(node))
	case column.TimestampTz, column.TimestampTzNs:
		v.SetTime(decode.TimestampTz, stored.Num, unitOf(node))
	case column.String:
		v.Kind, v.Bytes, v.Declared = decode.Text, stored.Bytes, true
	case column.Variant:
		variant.Decode(tree, v, stored.Bytes)
	case column.UUID:
		v.SetBytes(decode.UUID, stored.Bytes)
	default:
		v.SetBytes(decode.Bytes, stored.Bytes)
	}
}

// unitOf returns the unit of a time or timestamp column.
func unitOf(node *column.Node) column.Unit {
	if node.Kind == column.TimestampNs || node.Kind == column.TimestampTzNs {
		return column.Nanos
	}
	return column.Micros
}

// decodeInteger gives the time that the number counts, if its column has a measure and the time is in the calendar.
func decodeInteger(measure column.Measure, count int64, v *decode.Value) {
	switch at := measure.Unit.Instant(count); {
	case measure.Of == column.Date && count == int64(int32(count)) && column.Midnight(count).InRange():
		v.SetDate(count)
	case measure.Of == column.Time && at.InRange():
		v.SetInstant(decode.Time, at, measure.Unit)
	case measure.Of == column.Timestamp && at.InRange():
		v.SetInstant(decode.Timestamp, at, measure.Unit)
	default:
		v.SetInt(count)
	}
}
