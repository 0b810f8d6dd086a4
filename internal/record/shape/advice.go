package shape

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// barePath matches the paths that YAML reads as they are, as keys between braces.
var barePath = regexp.MustCompile(`^[\pL_][\pL\pN_.-]*$`)

// advice suggests the setting with which a column would take a value that it refused.
func (p *Plan) advice(f *field, v *decode.Value) string {
	path := f.Path
	if !barePath.MatchString(path) {
		path = string((&decode.Value{Kind: decode.Text, Bytes: []byte(path)}).AppendJSON(nil))
	}
	if typ := timeTypes[v.Kind]; typ != "" && f.Measure != (column.Measure{}) {
		return "it counts " + f.Measure.String() + "; a new column would take it with columns.types: {" + path + ": " +
			typ + "}"
	}
	if advice := p.unitAdvice(f, path, v); advice != "" {
		return advice
	}
	name := p.typeFor(f, v)
	if strings.Contains(name, ",") {
		name = `"` + name + `"`
	}
	return "a new column would take it with columns.types: {" + path + ": " + name + "}"
}

// typeFor names a type that takes a value which the column refused, and the column's other values too.
func (p *Plan) typeFor(f *field, v *decode.Value) string {
	isNumber := v.Kind >= decode.Int && v.Kind <= decode.Decimal
	var candidates []iceberg.Type
	switch {
	case v.Kind == decode.Bytes:
		candidates = []iceberg.Type{iceberg.BinaryType{}}
	case isNumber && f.Kind == column.Decimal && f.Scale > 0:
		candidates = []iceberg.Type{iceberg.DecimalTypeOf(38, f.Scale), iceberg.DecimalTypeOf(38, max(f.Scale, 18))}
	case isNumber && (f.Kind == column.Int || f.Kind == column.Long || f.Kind == column.Decimal):
		candidates = []iceberg.Type{iceberg.Int64Type{}, iceberg.DecimalTypeOf(38, 0), iceberg.Float64Type{}}
	case isNumber && f.Kind == column.Float:
		candidates = []iceberg.Type{iceberg.Float64Type{}}
	}
	for _, typ := range candidates {
		if p.takes(typ, column.NoUnit, v) {
			return strings.ReplaceAll(typ.String(), " ", "")
		}
	}
	return "string"
}

// unitAdvice is for a number, bare or in a string, that a date or time column refused. It is empty if no unit helps.
func (p *Plan) unitAdvice(f *field, path string, v *decode.Value) string {
	text := v.AppendText(nil)
	if f.Kind < column.Date || f.Kind > column.TimestampTzNs || v.Kind > decode.Text ||
		column.NumberLen(text) != len(text) {
		return ""
	}
	count, _ := strconv.ParseFloat(string(text), 64)
	likely := likelyUnit(count)
	setting := "columns.units: {" + path + ": " + likely.String() + "}"
	switch {
	case f.Kind == column.Time || likely == column.NoUnit:
		var taking []string
		for unit := column.Seconds; unit <= column.Nanos && f.Unit == column.NoUnit; unit++ {
			if p.takes(f.Type, unit, v) {
				taking = append(taking, unit.String())
			}
		}
		if taking != nil {
			return "its size does not tell its unit; if it counts " + strings.Join(taking, " or ") +
				", say so in columns.units"
		}
	case p.takes(f.Type, likely, v):
		return "its size suggests the unit in " + setting
	case p.takes(iceberg.TimestampTzType{}, likely, v):
		return "a new column would take it with columns.types: {" + path + ": timestamptz} and " + setting
	}
	return ""
}

// likelyUnit returns the one unit in which a count from 1970 is between 3 and 3,000 years, if there is one.
func likelyUnit(count float64) column.Unit {
	seconds := math.Abs(count)
	for unit := column.Seconds; unit <= column.Nanos; unit++ {
		if seconds >= 1e8 && seconds < 1e11 {
			return unit
		}
		seconds /= 1e3
	}
	return column.NoUnit
}
