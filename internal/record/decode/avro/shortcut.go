package avro

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/typed"
)

// Type implements [decode.Writer].
func (p *Plan) Type() iceberg.Type { return p.typ }

// Shortcut implements [decode.Writer].
func (p *Plan) Shortcut(root decode.Target) decode.Shortcut {
	if bound := bind(p.root, root); bound.op == opRecord {
		return &shortcut{root: bound, singleObject: p.singleObject}
	}
	return nil
}

const (
	// byTree is the op of a step that decodes a value in the general path, and hands it to its target.
	byTree = opBigDecimal + 1 + iota
	// ignore is the op of a step that only checks its value.
	ignore
)

// step is a schema node bound to its target.
type step struct {
	op     op
	node   *node
	target decode.Target
	column *column.Node
	// inner has a record's fields, a union's branches or an array's element.
	inner   []step
	missing decode.Missing
}

// formOf has the ops that a shortcut follows without a tree.
var formOf = map[op]decode.Forms{
	opNull: decode.Scalars, opBoolean: decode.Scalars, opInt: decode.Scalars, opLong: decode.Scalars,
	opDouble: decode.Scalars, opString: decode.Texts, opRecord: decode.Objects, opArray: decode.Lists,
}

func bind(n *node, target decode.Target) step {
	s := step{op: n.op, node: n, target: target, column: target.Column()}
	switch forms := target.Forms(); {
	case forms&decode.Ignored != 0:
		s.op = ignore
	case n.op == opOptional:
		for _, branch := range n.members {
			s.inner = append(s.inner, bind(branch.node, target))
		}
	case n.logical, forms&formOf[n.op] == 0, n.op == opString && s.column.ChecksText(),
		n.op == opArray && n.typ.Entries:
		s.op = byTree
	case n.op == opRecord:
		fields, missing, ok := n.typ.Bind(target)
		for i, field := range fields {
			s.inner = append(s.inner, bind(n.members[i].node, field))
		}
		s.missing = missing
		if !ok {
			s.op = byTree
		}
	case n.op == opArray:
		s.inner = []step{bind(n.element, target.Element())}
	}
	return s
}

type shortcut struct {
	root         step
	singleObject []byte

	reader
	rows    *column.Buffer
	scratch decode.Value
	// skipped counts the fields of ignored records.
	skipped int
}

// maxSkipped leaves it to the general path to enforce the limit on a record's values.
const maxSkipped = 1 << 13

// Append implements [decode.Shortcut].
func (s *shortcut) Append(tree *decode.Tree, rows *column.Buffer, data []byte) bool {
	s.reader, s.rows, s.skipped = reader{tree: tree, data: bytes.TrimPrefix(data, s.singleObject)}, rows, 0
	ok := s.follow(&s.root, 0, 0) && s.pos == len(s.data)
	s.data, s.rows, s.scratch = nil, nil, decode.Value{}
	return ok
}

func (s *shortcut) follow(at *step, rep int16, depth int) bool {
	switch at.op {
	case opString:
		text, ok := s.bytes()
		return ok && typed.IsUTF8(text) && s.rows.AppendText(at.column, rep, text) == column.OK
	case opLong:
		value, ok := s.long()
		return ok && s.rows.AppendInt(at.column, rep, value) == column.OK
	case opInt:
		value, ok := s.long()
		return ok && value == int64(int32(value)) && s.rows.AppendInt(at.column, rep, value) == column.OK
	case opNull:
		return s.rows.AppendNull(at.column, rep) == column.OK
	case ignore:
		return s.skip(at.node, depth)
	case opDouble:
		data, ok := s.take(8)
		return ok &&
			s.rows.AppendFloat(at.column, rep, math.Float64frombits(binary.LittleEndian.Uint64(data)), 64) == column.OK
	case opBoolean:
		data, ok := s.take(1)
		return ok && data[0] <= 1 && s.rows.AppendBool(at.column, rep, data[0] == 1) == column.OK
	case opOptional:
		index, ok := s.index(len(at.inner), "union branch")
		return ok && s.follow(&at.inner[index], rep, depth)
	case opRecord:
		at.target.Open()
		for i := range at.inner {
			if !s.follow(&at.inner[i], rep, depth+1) {
				return false
			}
		}
		return s.tree.Check(depth+1) == nil && at.missing.Append(s.rows, rep)
	case opArray:
		return s.tree.Check(depth+1) == nil && s.array(at, rep, depth+1)
	default:
		s.scratch = decode.Value{}
		return s.value(at.node, &s.scratch, depth) && at.target.Put(rep, &s.scratch)
	}
}

// skip checks a value as [reader.value] does.
func (s *shortcut) skip(n *node, depth int) bool {
	switch {
	case n.logical:
	case n.op == opNull:
		return true
	case n.op == opString:
		text, ok := s.bytes()
		return ok && typed.IsUTF8(text)
	case n.op == opLong:
		_, ok := s.long()
		return ok
	case n.op == opOptional:
		index, ok := s.index(len(n.members), "union branch")
		return ok && s.skip(n.members[index].node, depth)
	case n.op == opRecord:
		// Records may take no bytes, so only their count bounds the work.
		s.skipped += len(n.members)
		return s.skipped <= maxSkipped && s.tree.Check(depth+1) == nil &&
			!slices.ContainsFunc(n.members, func(field member) bool { return !s.skip(field.node, depth+1) })
	}
	s.scratch = decode.Value{}
	return s.value(n, &s.scratch, depth)
}

// array gives up on blocks that state their size, which few writers make.
func (s *shortcut) array(at *step, rep int16, depth int) bool {
	count, ok := s.long()
	if ok && count == 0 {
		s.rows.AppendEmpty(at.column, rep)
	}
	for ; ok && count > 0; count, ok = s.long() {
		for range count {
			if !at.target.Grow() || !s.follow(&at.inner[0], rep, depth) {
				return false
			}
			rep = at.column.Rep + 1
		}
	}
	return ok && count == 0
}
