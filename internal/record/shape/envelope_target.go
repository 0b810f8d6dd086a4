package shape

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/tablefmt"
)

// This file is [Rules.unwrapDebezium] for a [Binding].

// envelopePaths lists what the change column is made of, besides the position.
var envelopePaths = [][]string{{"op"}, {"ts_ms"}, {"source", "schema"}, {"source", "db"}, {"source", "table"}}

// envelopeTarget is the target of a change whose row is in one of its images.
type envelopeTarget struct {
	ignored
	rules     *Rules
	imageName string
	image     imageTarget
	source    sourceTarget
	// ops has the letters of the operations that use the image, and codes has their names in the change column.
	ops   []byte
	codes [][]byte
	// guard is nil if placeholders stay as they are.
	guard *placeholderGuard

	// These are the fields of the change column, and missing has its other columns.
	op, time, offset, sourceName, targetName, key decode.Target
	missing                                       decode.Missing
	scratch                                       decode.Value
	name                                          [128]byte
}

// newEnvelopeTarget takes the targets of the row and of its change column. It returns nil if the table has that
// column in a form that needs the general path.
func newEnvelopeTarget(r *Rules, row, change decode.Target, image string) *envelopeTarget {
	names := []string{
		tablefmt.ChangeOp, tablefmt.ChangeTime, tablefmt.ChangeOffset, tablefmt.ChangeSource, tablefmt.ChangeTarget,
		tablefmt.ChangeKey, tablefmt.ChangePosition,
	}
	fields, missing, ok := decode.Bind(change, names)
	if isIgnored(change) {
		fields, ok = slices.Repeat([]decode.Target{change}, len(names)), true
	}
	if !ok || fields[6].Forms()&(decode.Objects|decode.Ignored) == 0 {
		return nil
	}
	e := &envelopeTarget{
		rules: r, imageName: image, image: imageTarget{Target: row}, source: sourceTarget{Target: fields[6]},
		op: fields[0], time: fields[1], offset: fields[2], sourceName: fields[3], targetName: fields[4], key: fields[5],
		missing: missing,
	}
	for _, letter := range slices.Sorted(maps.Keys(operations)) {
		if op := operations[letter]; op.image == image {
			e.ops, e.codes = append(e.ops, letter[0]), append(e.codes, op.code)
		}
	}
	if r.listsUnchanged {
		e.guard = newPlaceholderGuard(&r.paths, row)
		e.image.Target = e.guard
	}
	return e
}

func (*envelopeTarget) Forms() decode.Forms { return decode.Objects }

func (e *envelopeTarget) Field(name string) decode.Target {
	switch {
	case name == e.imageName:
		return &e.image
	case name == "source":
		return &e.source
	case strings.EqualFold(name, e.imageName):
		return nil
	}
	return ignored{}
}

func (e *envelopeTarget) begin() {
	e.image.opened, e.source.opened = false, false
	if e.guard != nil {
		clear(e.guard.lengths)
	}
}

func isDelete(envelope *decode.Value) bool {
	op := envelope.Field("op")
	return op != nil && string(op.Bytes) == "d"
}

// codeOf returns the change column's op, or nil unless op says that the row is in this target's image.
func (e *envelopeTarget) codeOf(op *decode.Value) []byte {
	if op == nil || op.Kind != decode.Text || len(op.Bytes) != 1 {
		return nil
	}
	if at := bytes.IndexByte(e.ops, op.Bytes[0]); at >= 0 {
		return e.codes[at]
	}
	return nil
}

// finish appends the change column. record has the excerpt as its value.
func (e *envelopeTarget) finish(tree *decode.Tree, rows *column.Buffer, record *Record) bool {
	code := e.codeOf(record.Value.Field("op"))
	if code == nil || !e.image.opened || !e.source.opened ||
		e.guard != nil && e.guard.suspects(rows) {
		return false
	}
	key := record.Key
	if key != nil {
		// Without the row, a key that is kept only if the row shows it would be dropped.
		key = e.rules.changeKey(tree, key, nil)
		if key.Kind == decode.Null && record.Key.Kind != decode.Null {
			return false
		}
	}
	v, name := &e.scratch, appendSourceName(e.name[:0], record.Value.Field("source"))
	*v = decode.Value{}
	setText(v, code)
	ok := e.op.Put(0, v)
	v.Bytes = name
	ok = ok && e.sourceName.Put(0, v) && e.targetName.Put(0, v)
	*v = decode.Value{}
	setMillis(v, record.Value.Field("ts_ms"))
	ok = ok && e.time.Put(0, v)
	*v = decode.Value{}
	v.SetInt(record.Offset)
	return ok && e.offset.Put(0, v) && putOrMiss(e.key, rows, key) && e.missing.Append(rows, 0)
}

// imageTarget is the row within an envelope.
type imageTarget struct {
	decode.Target
	opened bool
}

func (*imageTarget) Column() *column.Node { return nil }

func (*imageTarget) Put(_ int16, v *decode.Value) bool { return v.Kind == decode.Null }

func (t *imageTarget) Open() { t.opened = true }

func (t *imageTarget) Field(name string) decode.Target {
	if strings.EqualFold(name, tablefmt.ChangeColumn) {
		return nil
	}
	return t.Target.Field(name)
}

// sourceTarget sends an envelope's source to the position in the change column.
type sourceTarget struct {
	decode.Target
	opened bool
}

func (*sourceTarget) Forms() decode.Forms { return decode.Objects }

func (*sourceTarget) Put(int16, *decode.Value) bool { return false }

func (t *sourceTarget) Open() { t.opened = true }

func (t *sourceTarget) Field(name string) decode.Target {
	if slices.Contains(notPosition, name) {
		return ignored{}
	}
	return t.Target.Field(name)
}
