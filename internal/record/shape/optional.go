package shape

import (
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/schema"
)

// AppendNullable is [Plan.Append] for a row that has no value for a required column. If the [Rules.Model] of the row's
// writer schemas allows a null there, the returned sample asks for the column to become optional.
func (p *Plan) AppendNullable(
	rows *column.Buffer, row, model *decode.Value,
) (*schema.Sample, int, *column.RecordError) {
	p.nullable = map[*field]bool{}
	defer func() { p.nullable = nil }()
	p.noteNullable(p.root, model)
	return p.Append(rows, row)
}

func (p *Plan) noteNullable(f *field, v *decode.Value) {
	if f == nil || f == dropped || v == nil || p.options.Frozen {
		return
	}
	p.nullable[f] = v.Nullable && f.Required && p.base.MayBeOptional(f.Node)
	switch {
	case f.Kind == column.Struct && v.Kind == decode.Object:
		for member := v.First; member != nil; member = member.Next {
			p.noteNullable(p.lookup(f, member.Name), member)
		}
	case f.Kind == column.List && v.Kind == decode.List:
		p.noteNullable(f.children[0], v.First)
	case f.Kind == column.Map:
		p.noteNullable(f.children[1], mapValueOf(v))
	}
}

// relax asks for a required column to become optional.
func (p *Plan) relax(f *field, rep int16) *schema.Sample {
	p.rows.AppendPlaceholder(f.Node, rep)
	return &schema.Sample{Optional: true}
}
