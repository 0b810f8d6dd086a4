package shape

import (
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/schema"
)

// Model applies the rules to a record's writer schemas instead of its values. It returns the row of a synthetic record
// that has each field, one element in each list and map, and typed Nulls for primitives.
func (r *Rules) Model(tree *decode.Tree, record Record) (*decode.Value, *column.RecordError) {
	model := record
	for _, part := range []**decode.Value{&model.Key, &model.Value} {
		if root := *part; root != nil && root.Type != nil {
			*part = tree.New()
			if recordErr := r.fillModel(tree, *part, root.Type, "", 0); recordErr != nil {
				return nil, recordErr
			}
		}
	}
	model.isModel = true
	if r.mirror || r.key != nil {
		return r.keyedModel(tree, &record, &model)
	}
	return r.Apply(tree, &model)
}

// fillModel applies the record's limits, since a short schema that reuses its types can stand for a huge one.
// plain is the Doc of the field that v is, or is inside.
func (r *Rules) fillModel(
	tree *decode.Tree, v *decode.Value, typ iceberg.Type, plain string, depth int,
) *column.RecordError {
	if recordErr := tree.Check(depth); recordErr != nil {
		return column.RecordErrorf(recordErr.Reason, "with all the fields of its schema, %v", recordErr)
	}
	v.Type = typ
	switch typ := typ.(type) {
	case *iceberg.StructType:
		v.Open(decode.Object)
		for _, field := range typ.FieldList {
			member := addModel(tree, v, field.Name, field.Required)
			carryNumber(member, field)
			tree.NoteField(member, field)
			if recordErr := r.fillModel(tree, member, field.Type, field.Doc, depth+1); recordErr != nil {
				return recordErr
			}
		}
	case *iceberg.ListType:
		v.Open(decode.List)
		element := addModel(tree, v, "", typ.ElementRequired)
		element.Entry = typ.ElementID == decode.EntryID
		return r.fillModel(tree, element, typ.Element, plain, depth+1)
	case *iceberg.MapType:
		v.Open(decode.Map)
		tree.Add(v, "")
		return r.fillModel(tree, addModel(tree, v, "", typ.ValueRequired), typ.ValueType, plain, depth+1)
	default:
		if r.likeConnect {
			v.Type = schema.ConnectType(typ, plain)
		}
	}
	return nil
}

func addModel(tree *decode.Tree, parent *decode.Value, name string, required bool) *decode.Value {
	member := tree.Add(parent, name)
	member.Nullable = !required
	return member
}

// mapValueOf returns the value in the model of a map or of a list of entries, or nil.
func mapValueOf(v *decode.Value) *decode.Value {
	switch {
	case v.First == nil:
	case v.Kind == decode.Map:
		return v.First.Next
	case v.First.Entry:
		return v.First.Field("value")
	}
	return nil
}

// Declare returns what the table lacks for a [Rules.Model]: new columns, and wider ones.
func (p *Plan) Declare(model *decode.Value) (*schema.Sample, *column.RecordError) {
	p.recordErr = nil
	p.keys.Reset()
	return p.declare(p.root, model).Declared(), p.recordErr
}

func (p *Plan) declare(f *field, v *decode.Value) (lack *schema.Sample) {
	switch {
	case f.Kind == column.Struct && v.Kind == decode.Object:
		columns, displaced, hints := 0, p.displaced(f, v), keyHints{hint: f.hint, object: v}
		for member := v.First; member != nil && p.recordErr == nil; member = member.Next {
			name := member.Name
			switch child := p.lookupAmong(f, name, displaced); child {
			case dropped:
			case nil:
				if key := p.infer(member, hints.of(name, displaced[name])); key != nil {
					lack = p.addKey(lack, f, name, key, &columns)
				}
			default:
				if one := p.declare(child, member); one != nil {
					lack = p.addField(lack, child.Name, one, &columns)
				}
			}
		}
	case v.Type == nil || p.options.Frozen:
	case f.Kind == column.List && v.Kind == decode.List && v.First != nil:
		lack = (&sampleMerger{merged: p.declare(f.children[0], v.First)}).in(f.Kind)
	case f.Kind == column.Map && mapValueOf(v) != nil:
		lack = (&sampleMerger{merged: p.declare(f.children[1], mapValueOf(v))}).in(f.Kind)
	default:
		if wider := p.base.Wider(f.Node, v.Type); wider != nil {
			lack = &schema.Sample{Type: wider, Widens: true}
		} else {
			p.declareOther(f, v)
		}
	}
	return lack
}
