package shape

import (
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/schema"
)

// primitive hands a value to the conversion rule of its kind.
func (p *Plan) primitive(rows *column.Buffer, node *column.Node, rep int16, v *decode.Value) column.Reason {
	switch v.Kind {
	case decode.Null:
		return rows.AppendNull(node, rep)
	case decode.Bool:
		return rows.AppendBool(node, rep, v.Num != 0)
	case decode.Int:
		return rows.AppendInt(node, rep, v.Num)
	case decode.Float:
		return rows.AppendFloat(node, rep, v.Float64(), 32)
	case decode.Double:
		return rows.AppendFloat(node, rep, v.Float64(), 64)
	case decode.Number:
		return rows.AppendNumber(node, rep, v.Bytes)
	case decode.Decimal:
		return rows.AppendDecimal(node, rep, v.Bytes, int(v.Scale))
	case decode.Text:
		if v.Verbatim && node.TakesBase64() {
			return rows.AppendBytes(node, rep, v.Bytes)
		}
		return rows.AppendText(node, rep, v.Bytes)
	case decode.Bytes:
		return rows.AppendBytes(node, rep, v.Bytes)
	default:
	}
	switch sign := infinityOf(v); {
	case sign != 0:
		return appendInfinity(rows, node, rep, v, sign)
	case node.Kind == column.String:
		p.scratch = v.AppendText(p.scratch[:0])
		return rows.AppendText(node, rep, p.scratch)
	case v.Kind == decode.UUID:
		return rows.AppendBytes(node, rep, v.Bytes)
	case v.Kind == decode.Date:
		return rows.AppendDate(node, rep, v.Num)
	case v.Kind == decode.Time:
		return rows.AppendClock(node, rep, v.Instant())
	case v.Kind == decode.Timestamp, v.Kind == decode.TimestampTz:
		return rows.AppendTimestamp(node, rep, v.Instant())
	}
	return column.WrongType
}

// AppendLeaf appends a value to a leaf column of any layout. It reports false, and appends nothing, if the column does
// not take the value. The zero Plan will do.
func (p *Plan) AppendLeaf(rows *column.Buffer, node *column.Node, rep int16, v *decode.Value) bool {
	if node.Kind != column.Variant {
		return p.primitive(rows, node, rep, v) == column.OK
	}
	p.rows, p.recordErr = rows, nil
	p.variant(&field{Node: node}, rep, v)
	return p.recordErr == nil
}

// HoldsPairs reports whether each element of a List is a [key, value] pair, so that a map column takes it.
func HoldsPairs(list *decode.Value) bool {
	member := list.First
	for member != nil && isPair(member) {
		member = member.Next
	}
	return member == nil
}

// takes reports whether a column of a primitive type would take the value.
func (p *Plan) takes(typ iceberg.Type, unit column.Unit, v *decode.Value) bool {
	rows := p.trials[typ]
	if rows == nil {
		layout, err := column.NewLayout(iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "trial", Type: typ}))
		if err != nil || len(layout.Leaves) == 0 {
			return false
		}
		rows = column.NewBuffer(layout)
		p.trials[typ] = rows
	}
	defer rows.Rollback()
	node := rows.Layout.Root.Children[0]
	node.Unit, node.Measure = unit, measureOf(v, unit)
	return p.primitive(rows, node, 0, v) == column.OK
}

// widen handles a value that its column refused. It asks for a wider column if one would accept the value.
func (p *Plan) widen(f *field, rep int16, v *decode.Value, reason column.Reason) *schema.Sample {
	if reason == column.MissingValue && p.nullable[f] {
		return p.relax(f, rep)
	}
	if reason == column.Unmeasured {
		return p.measure(f, rep, v)
	}
	if sign := infinityOf(v); sign != 0 && p.rows.AppendInfinity(f.Node, rep, sign) == column.OK {
		return nil
	}
	if reason == column.OutOfRange && !p.options.Frozen && !f.outgrown && fitsMeasure(f.Node, v) {
		if wider := p.base.Wider(f.Node, nil); wider != nil && p.takes(wider, f.Unit, v) && !f.respells(wider, v) {
			// The row will be rolled back, but until then every column must have a value.
			p.rows.AppendInt(f.Node, rep, 0)
			return &schema.Sample{Type: wider, Widens: true}
		}
	}
	p.refuse(f, rep, reason, v)
	return nil
}

// respells reports whether v is declared as text, and would read back differently from the column if the column had
// type typ.
func (f *field) respells(typ iceberg.Type, v *decode.Value) bool {
	trial := column.Node{Kind: column.KindOf(typ), Scale: f.Scale}
	return v.Declared && v.Kind == decode.Text && trial.Respells(v.Bytes, f.hint.Type(true) != nil)
}

// explain returns the record error of a value that its column refused.
func (p *Plan) explain(f *field, reason column.Reason, v *decode.Value) *column.RecordError {
	recordErr := f.Refuse(reason, shown(v))
	if reason != column.MissingValue && f.Kind != column.Unsupported {
		recordErr = column.RecordErrorf(reason, "%v; %s", recordErr, column.Public(p.advice(f, v)))
	}
	return recordErr
}

// shown spells a value for a message.
func shown(v *decode.Value) string {
	const most = 60
	text := string(v.AppendJSON(nil))
	if len(text) > most {
		return text[:most] + "..."
	}
	return text
}
