package avro

import (
	"bytes"
	"encoding/binary"
	"math"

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

// byTree is the op of a step that decodes a value in the general path, and hands it to its column.
const byTree = opBigDecimal + 1

// step is a schema node bound to its column.
type step struct {
	op     op
	node   *node
	target decode.Target
	column *column.Node
	// inner has a record's fields, a union's branches or an array's element.
	inner   []step
	missing typed.Missing
}

func bind(n *node, target decode.Target) step {
	s := step{op: n.op, node: n, target: target, column: target.Column()}
	switch {
	case n.logical, n.op == opString && s.column.ChecksText(), n.op < opRecord && s.column.Kind == column.Struct:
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
	case n.op == opOptional:
		for _, branch := range n.members {
			s.inner = append(s.inner, bind(branch.node, target))
		}
	case n.op == opArray && s.column.Kind == column.List:
		s.inner = []step{bind(n.element, target.Element())}
	case n.op != opString && n.op != opLong && n.op != opDouble && n.op != opBoolean:
		s.op = byTree
	}
	return s
}

type shortcut struct {
	root         step
	singleObject []byte

	reader
	rows    *column.Buffer
	scratch decode.Value
}

// Append implements [decode.Shortcut].
func (s *shortcut) Append(tree *decode.Tree, rows *column.Buffer, data []byte) bool {
	s.reader, s.rows = reader{tree: tree, data: bytes.TrimPrefix(data, s.singleObject)}, rows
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
