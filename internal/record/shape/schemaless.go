package shape

import (
	"bytes"
	"encoding/base64"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/typed"
	"github.com/icefence/icefence/internal/record/spec"
)

// Schemaless says how to read a record that Debezium wrote without a schema. Any other record has the zero Schemaless.
type Schemaless struct {
	active bool
	// decimals is debezium.decimals.
	decimals string
}

// SchemalessOf returns how a [Plan] must read the record's row.
func (r *Rules) SchemalessOf(record *Record) Schemaless {
	root := record.Value
	if root == nil {
		root = record.Key
	}
	if !r.debezium && r.decimals == "" || root == nil || root.Type != nil {
		return Schemaless{}
	}
	return Schemaless{active: true, decimals: r.decimals}
}

// readSchemaless returns the value that Debezium meant, given its column. It returns nil if it has refused the value.
func (p *Plan) readSchemaless(f *field, rep int16, v *decode.Value) *decode.Value {
	switch {
	case v.Type != nil: // The settings added this value.
	case f.Kind == column.Decimal, f.Kind == column.Float, f.Kind == column.Double, f.Kind == column.Int,
		f.Kind == column.Long:
		return p.readDecimal(f, rep, v)
	case f.Kind < column.Date || f.Kind > column.TimestampTzNs:
	case v.Kind == decode.Text && f.Kind <= column.Time:
		// Debezium's ISO dates and times end in a Z that means nothing.
		p.interpreted = decode.Value{Kind: decode.Text, Bytes: bytes.TrimSuffix(v.Bytes, []byte("Z"))}
		return &p.interpreted
	case v.Kind == decode.Number:
		count, whole := column.ParseLong(v.Bytes)
		sign := signOfCount(count, true)
		if f.Kind == column.Date && f.Unit == column.NoUnit {
			sign = signOfDays(count)
		}
		if whole && sign != 0 {
			p.interpreted = decode.Value{Kind: decode.Text, Bytes: infinityText(sign)}
			return &p.interpreted
		}
	}
	return v
}

// readDecimal reads a numeric column's value as debezium.decimals says. It never guesses, since "1234" is both a number
// and base64.
func (p *Plan) readDecimal(f *field, rep int16, v *decode.Value) *decode.Value {
	precise := p.Schemaless.decimals == spec.DecimalsPrecise
	var advice string
	switch {
	case v.Kind == decode.Object && precise:
		// A NUMERIC with no scale of its own has one in each value.
		if scale := v.Field("scale"); scale != nil && scale.Kind == decode.Number {
			if places, ok := column.ParseLong(scale.Bytes); ok && p.readUnscaled(v.Field("value"), places) {
				return &p.interpreted
			}
		}
		return v
	case v.Kind != decode.Text, p.Schemaless.decimals == spec.DecimalsString:
		return v
	case f.Kind != column.Decimal && (string(v.Bytes) == "NaN" || bytes.HasSuffix(v.Bytes, []byte("Infinity"))),
		f.Kind != column.Decimal && (p.Schemaless.decimals == spec.DecimalsDouble || !p.readUnscaled(v, 0)):
		return v // The text is not a decimal in base64.
	case f.Kind != column.Decimal && precise:
		advice = "debezium.decimals is precise, which sends no scale: give the column the source's type, " +
			`as in columns.types: {NAME: "decimal(12,2)"}`
	case !precise:
		advice = "without a schema, Debezium's text may be digits or base64: " +
			"set debezium.decimals to the connector's decimal.handling.mode, which is precise by default"
	case p.readUnscaled(v, int64(f.Scale)):
		return &p.interpreted
	default:
		advice = "that is no base64: set debezium.decimals to the connector's decimal.handling.mode"
	}
	if p.keeps(f) {
		p.refuse(f, rep, column.WrongType, v)
		return nil
	}
	p.fail(column.RecordErrorf(column.WrongType, "%v; %s", f.Refuse(column.WrongType, shown(v)), column.Public(advice)))
	return nil
}

// readUnscaled decodes base64 text into a Decimal, which it stores in p.interpreted.
func (p *Plan) readUnscaled(text *decode.Value, scale int64) bool {
	if text == nil || text.Kind != decode.Text {
		return false
	}
	unscaled, err := base64.StdEncoding.Strict().AppendDecode(p.scratch[:0], text.Bytes)
	p.scratch, p.interpreted = unscaled, decode.Value{}
	return err == nil && len(unscaled) > 0 && typed.SetDecimal(&p.interpreted, unscaled, scale) == nil
}
