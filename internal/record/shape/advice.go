package shape

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/suggest"
)

// barePath matches the paths that YAML reads as they are, as keys between braces.
var barePath = regexp.MustCompile(`^[\pL_][\pL\pN_.-]*$`)

// advice suggests the change after which a column would take a value that it refused.
func (p *Plan) advice(f *field, v *decode.Value) string {
	if f.refusal != "" {
		return "it was not widened to " + f.widening.To + ": " + f.refusal
	}
	if typ := timeTypes[v.Kind]; typ != "" && f.Measure != (column.Measure{}) {
		return "it counts " + f.Measure.String() + "; " + p.remedy(f, typ, column.NoUnit)
	}
	if advice := p.unitAdvice(f, v); advice != "" {
		return advice
	}
	return p.remedy(f, p.typeFor(f, v), column.NoUnit)
}

// remedy says how a column gets another type: by a retype if it can have one, or else as a new column.
func (p *Plan) remedy(f *field, typ string, unit column.Unit) string {
	change := control.TypeChange{Column: f.Path, To: typ}
	setting := ""
	if unit != column.NoUnit {
		change.Unit, setting = unit.String(), " and "+unitSetting(f, unit)
	}
	if p.Table != "" && p.base.MayRetype(f.Node) {
		return "it would take it after `" + suggest.Retype(p.Table, change) + "`" + setting
	}
	if strings.Contains(typ, ",") {
		typ = `"` + typ + `"`
	}
	return "a new column would take it with columns.types: {" + yamlKey(f.Path) + ": " + typ + "}" + setting
}

func unitSetting(f *field, unit column.Unit) string {
	return "columns.units: {" + yamlKey(f.Path) + ": " + unit.String() + "}"
}

func yamlKey(path string) string {
	if barePath.MatchString(path) {
		return path
	}
	return string((&decode.Value{Kind: decode.Text, Bytes: []byte(path)}).AppendJSON(nil))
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
			return shortName(typ)
		}
	}
	return "string"
}

// shortName spells a primitive type, and only the kind of any other.
func shortName(typ iceberg.Type) string { return strings.ReplaceAll(typ.Type(), " ", "") }

// unitAdvice is for a number, bare or in a string, that a date or time column refused. It is empty if no unit helps.
func (p *Plan) unitAdvice(f *field, v *decode.Value) string {
	text := v.AppendText(nil)
	if f.Kind < column.Date || f.Kind > column.TimestampTzNs || v.Kind > decode.Text ||
		column.NumberLen(text) != len(text) {
		return ""
	}
	count, _ := strconv.ParseFloat(string(text), 64)
	likely := likelyUnit(count)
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
		return "its size suggests the unit in " + unitSetting(f, likely)
	case p.takes(iceberg.TimestampTzType{}, likely, v):
		return p.remedy(f, "timestamptz", likely)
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
