package typed

import (
	"errors"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
)

// ParseJSON reads the text of a schema. Unlike encoding/json it keeps the order of keys, which becomes the order of
// columns.
func ParseJSON(text []byte) (*decode.Value, error) {
	const recordSize = 16 << 20
	tree := decode.NewTree(decode.DepthCeiling, recordSize)
	root := tree.New()
	if _, recordErr := new(json.Decoder).Decode(tree, root, text, nil); recordErr != nil {
		return nil, errors.New(recordErr.Message)
	}
	return root, nil
}

// TextOf returns the string or number in v, or nothing.
func TextOf(v *decode.Value) string {
	if v == nil {
		return ""
	}
	return string(v.Bytes)
}

// NewJSONPlan returns a plan that reads JSON as values of type t, which must have no cycle. Plans may share a parser.
func NewJSONPlan(t *Type, parser *json.Decoder) (Plan, error) {
	typ, err := t.Iceberg()
	if err != nil {
		return nil, err
	}
	return &jsonPlan{parser: parser, typ: typ, root: compileRefiner(t)}, nil
}

type jsonPlan struct {
	parser *json.Decoder
	typ    iceberg.Type
	root   *refiner
}

func (p *jsonPlan) Decode(tree *decode.Tree, root *decode.Value, data []byte) *column.RecordError {
	if _, recordErr := p.parser.Decode(tree, root, data, nil); recordErr != nil {
		return recordErr
	}
	root.Type = p.typ
	return p.root.refine(tree, root)
}

// refiner is the parts of a type that lead to logical types, strings and entries. It is nil if there are none.
type refiner struct {
	*Type
	fields       map[string]*refiner
	key, element *refiner
	// mayFail says that the type has a decimal, whose text may be malformed.
	mayFail bool
}

func compileRefiner(t *Type) *refiner {
	if t == nil {
		return nil
	}
	r := &refiner{Type: t, key: compileRefiner(t.Key), element: compileRefiner(t.Element)}
	r.mayFail = t.Kind == decode.Decimal || r.key != nil && r.key.mayFail || r.element != nil && r.element.mayFail
	for _, field := range t.Fields {
		if inner := compileRefiner(field.Type); inner != nil {
			if r.fields == nil {
				r.fields = map[string]*refiner{}
			}
			r.fields[field.Name], r.mayFail = inner, r.mayFail || inner.mayFail
		}
	}
	if !t.IsLogical() && t != String && !t.Entries && r.fields == nil && r.key == nil && r.element == nil {
		return nil
	}
	return r
}

func (r *refiner) refine(tree *decode.Tree, v *decode.Value) (recordErr *column.RecordError) {
	switch {
	case r == nil || v == nil:
		return nil
	case r.IsLogical():
		return r.Refine(tree, v)
	case r.Type == String:
		v.Declared = v.Kind == decode.Text
		return nil
	}
	v.Declared = r.Key == String && v.Kind == decode.Object
	for member := v.First; member != nil && recordErr == nil; member = member.Next {
		switch {
		case r.Kind == decode.Object:
			recordErr = r.fields[member.Name].refine(tree, member)
		case r.Kind == decode.List || v.Kind == decode.Object:
			member.Entry = r.Entries && v.Kind == decode.List && member.Field("key") != nil
			recordErr = r.element.refine(tree, member)
		case member.First != nil:
			// A map whose keys are not strings is a list of pairs.
			recordErr = r.key.refine(tree, member.First)
			if recordErr == nil {
				recordErr = r.element.refine(tree, member.First.Next)
			}
		}
	}
	return recordErr
}
