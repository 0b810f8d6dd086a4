package shape

import (
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/variant"
)

// variant appends any value to a variant column. It refuses only an object that has a key twice.
func (p *Plan) variant(f *field, rep int16, v *decode.Value) {
	if v.Kind == decode.Null && p.rows.AppendNull(f.Node, rep) == column.OK {
		return
	}
	p.builder.Reset()
	if p.variantFromText(v) || p.variantValue(v) {
		metadata, value := p.builder.Finish()
		p.rows.AppendVariant(f.Node, rep, metadata, value)
	}
}

// variantFromText adds the object or array that a string spells, if its source had no other way to hold one: a schema's
// string, Debezium's jsonb, or a string column in a retype. A string in plain JSON was meant as a string.
func (p *Plan) variantFromText(v *decode.Value) bool {
	if v.Kind != decode.Text || !v.Declared && !p.Schemaless.active {
		return false
	}
	ok := json.BuildContainer(&p.builder, v.Bytes, decode.DepthCeiling)
	if !ok {
		p.builder.Reset()
	}
	return ok
}

func (p *Plan) variantValue(v *decode.Value) bool {
	switch b := &p.builder; v.Kind {
	case decode.Null:
		b.Null()
	case decode.Bool:
		b.Bool(v.Num != 0)
	case decode.Int:
		b.Int(v.Num)
	case decode.Float:
		b.Float(float32(v.Float64()))
	case decode.Double:
		b.Double(v.Float64())
	case decode.Number:
		b.Number(v.Bytes)
	case decode.Decimal:
		p.scratch = v.AppendText(p.scratch[:0])
		b.Number(p.scratch)
	case decode.Text:
		b.Text(v.Bytes)
	case decode.Bytes:
		b.Binary(v.Bytes)
	case decode.UUID:
		b.UUID(v.Bytes)
	case decode.Date, decode.Time, decode.Timestamp, decode.TimestampTz:
		p.variantTime(v)
	case decode.List:
		return p.variantArray(v)
	case decode.Object, decode.Map:
		return p.variantObject(v)
	}
	return true
}

// variantTime gives a time of day, and a timestamp with nanoseconds, as text. The encoding has types for both, but
// Spark fails on a variant that uses them.
func (p *Plan) variantTime(v *decode.Value) {
	at := v.Instant()
	switch sign, inMicros := infinityOf(v), at.InRange() && at.Nanos%1e3 == 0; {
	case sign != 0:
		p.builder.Text(infinityText(sign))
	case v.Kind == decode.Date && v.Num == int64(int32(v.Num)):
		p.builder.Fixed(variant.Date, v.Num)
	case v.Kind == decode.Timestamp && inMicros:
		p.builder.Fixed(variant.Timestamp, at.Seconds*1e6+at.Nanos/1e3)
	case v.Kind == decode.TimestampTz && inMicros:
		p.builder.Fixed(variant.TimestampTz, at.Seconds*1e6+at.Nanos/1e3)
	default:
		p.scratch = v.AppendText(p.scratch[:0])
		p.builder.Text(p.scratch)
	}
}

func (p *Plan) variantArray(v *decode.Value) bool {
	mark := p.builder.Open()
	for member := v.First; member != nil; member = member.Next {
		p.builder.Element()
		if !p.variantValue(member) {
			return false
		}
	}
	p.builder.CloseArray(mark)
	return true
}

func (p *Plan) variantObject(v *decode.Value) bool {
	mark := p.builder.Open()
	for member := v.First; member != nil; member = member.Next {
		p.scratch = append(p.scratch[:0], member.Name...)
		if v.Kind == decode.Map {
			p.scratch, member = member.AppendText(p.scratch[:0]), member.Next
		}
		p.builder.Key(p.scratch)
		if !p.variantValue(member) {
			return false
		}
	}
	repeated, ok := p.builder.CloseObject(mark)
	if !ok {
		p.fail(decode.DuplicateKey(string(repeated)))
	}
	return ok
}
