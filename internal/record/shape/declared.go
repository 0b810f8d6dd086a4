package shape

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/schema"
)

// This file raises the widenings that the records' own schemas call for.

// maxDeclared bounds the other types that a column remembers.
const maxDeclared = 32

// noteDeclared remembers that a writer schema has another type for a column, and reports whether that can matter.
func (p *Plan) noteDeclared(f *field, typ iceberg.Type) bool {
	if typ == nil || p.options.Frozen || !p.base.MayOutgrow(f.Node, typ) {
		return false
	}
	alike := func(known iceberg.Type) bool {
		kind := column.KindOf(typ)
		return kind == column.KindOf(known) && (kind >= column.Struct || typ.Equals(known))
	}
	if len(f.declared) < maxDeclared && !slices.ContainsFunc(f.declared, alike) {
		f.declared = append(f.declared, typ)
	}
	return true
}

// declareOther handles a declared type that no promotion of the column reaches.
func (p *Plan) declareOther(f *field, v *decode.Value) {
	// A member with a value comes from the settings, and not from a schema.
	if v.Kind != decode.Null && !v.IsContainer() || !p.noteDeclared(f, v.Type) {
		return
	}
	if to := schema.Overtaken(f.Node, v.Type); to != nil {
		p.raise(f, to)
	}
}

// raiseForDeclared handles a refused value if some writer schema allows it, and reports whether one does. The value is
// then no fault of its record, even if no type takes both it and the column's values.
func (p *Plan) raiseForDeclared(f *field, v *decode.Value) (allowed, widens bool) {
	var to iceberg.Type
	for _, typ := range f.declared {
		if !p.isOf(typ, v) {
			continue
		}
		allowed = true
		if f.asked != nil && f.refusal == "" && p.isOf(f.asked, v) {
			return true, p.raiseAgain(f)
		}
		// Text is the last resort.
		wider := schema.Outgrown(f.Node, typ)
		if wider != nil && p.isOf(wider, v) && (to == nil || column.KindOf(to) == column.String) {
			to = wider
		}
	}
	f.outgrown = f.outgrown || allowed
	return allowed, to != nil && p.raise(f, to)
}

// isOf reports whether a column of the type would take the value. Of a container, only the kind counts.
func (p *Plan) isOf(typ iceberg.Type, v *decode.Value) bool {
	switch kind := column.KindOf(typ); {
	case kind >= column.Struct:
		return v.IsContainer() && (kind == column.Map || (kind == column.List) == (v.Kind == decode.List))
	case v.Kind == decode.Text && v.Declared && kind <= column.Decimal:
		return false
	}
	return p.takes(typ, column.NoUnit, v)
}
