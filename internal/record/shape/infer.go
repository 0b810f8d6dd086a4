package shape

import (
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/schema"
)

// infer describes a value that has no column. It allocates freely, since only a record with new fields gets here.
func (p *Plan) infer(v *decode.Value, hint *schema.Hint) *schema.Sample {
	if hinted := hint.Type(v.IsContainer()); hinted != nil {
		// A variant keeps empty objects and arrays.
		if !hasType(v) && (v.Kind == decode.Null || hint.Variants() == 0) {
			return nil
		}
		return p.withMeasure(schema.SampleOf(hinted), v, hint)
	}
	if _, primitive := v.Type.(iceberg.PrimitiveType); primitive {
		return &schema.Sample{Type: p.base.Readable(v.Type)}
	}
	var sample *schema.Sample
	switch v.Kind {
	case decode.Null:
		if v.Type == inheritedType {
			return schema.SampleOf(v.Type)
		}
		return nil
	case decode.Object:
		sample = p.inferObject(v, hint)
	case decode.List, decode.Map:
		if first := v.First; first != nil && first.Entry && !p.base.EntriesAsList &&
			first.Field("key") != nil && first.Field("value") != nil {
			return p.inferEntries(v, hint)
		}
		sample = p.inferElements(v, hint)
	default:
		if v.Kind == decode.Text && p.base.LikeConnect {
			return &schema.Sample{}
		}
		return p.withMeasure(&schema.Sample{Kinds: kindsOf(v)}, v, hint)
	}
	if sample != nil {
		sample.Type, sample.Union = v.Type, decode.IsUnion(v.Type)
	}
	return sample
}

// hasType reports whether a value holds anything but nulls and empty containers.
func hasType(v *decode.Value) bool {
	for member := v.First; v.IsContainer() && member != nil; member = member.Next {
		if hasType(member) {
			return true
		}
	}
	return v.Type != nil || v.Kind != decode.Null && !v.IsContainer()
}

func kindsOf(v *decode.Value) schema.Kinds {
	switch v.Kind {
	case decode.Bool:
		return schema.Only(column.Boolean)
	case decode.Float, decode.Double:
		return schema.Only(column.Double)
	case decode.Number:
		return schema.NumberKinds(v.Bytes)
	case decode.Int:
		return schema.NumberKinds(v.AppendText(nil))
	case decode.Text:
		return schema.TextKinds(v.Bytes)
	case decode.Timestamp, decode.TimestampTz:
		return schema.TextKinds(v.AppendText(nil))
	default:
		return 0
	}
}

func (p *Plan) inferFields(v *decode.Value, hint *schema.Hint) (sample *schema.Sample) {
	mark, columns, hints := p.keys.Mark(), 0, keyHints{hint: hint, object: v}
	for member := v.First; member != nil && p.recordErr == nil; member = member.Next {
		p.keys.PushName([]byte(member.Name))
		if one := p.infer(member, hints.of(member.Name, false)); one != nil {
			sample = p.addKey(sample, nil, member.Name, one, &columns)
		}
	}
	p.fail(p.keys.PopNames(mark))
	return sample
}

// addField adds to the sample of a struct, which may be nil, and keeps count of its columns.
func (p *Plan) addField(parent *schema.Sample, name string, member *schema.Sample, columns *int) *schema.Sample {
	member.Name = name
	parent = p.countField(parent, member, columns)
	parent.AddField(member)
	return parent
}

func (p *Plan) countField(parent, member *schema.Sample, columns *int) *schema.Sample {
	if parent == nil {
		parent = &schema.Sample{Kinds: schema.Only(column.Struct)}
	}
	*columns += member.Columns()
	if *columns > p.base.MaxColumns && !p.base.Rescues {
		p.fail(schema.TooManyColumns(p.base.MaxColumns))
	}
	return parent
}

// inferElements describes a List, a Map, or an Object whose keys are data.
func (p *Plan) inferElements(v *decode.Value, hint *schema.Hint) *schema.Sample {
	kind, word := column.List, "element"
	if v.Kind != decode.List {
		kind, word = column.Map, "value"
	}
	var elements sampleMerger
	inner := hint.Inner(word)
	for member := v.First; member != nil && p.recordErr == nil; member = member.Next {
		if v.Kind == decode.Map {
			member = member.Next
		}
		if one := p.infer(member, inner); one != nil {
			p.gather(&elements, one)
		}
	}
	sample := elements.in(kind)
	if sample != nil && kind == column.Map {
		if declared, ok := v.Type.(*iceberg.MapType); ok {
			sample.Key = schema.SampleOf(p.base.Readable(declared.KeyType))
		}
		if sample.Key == nil {
			sample.Key = &schema.Sample{}
		}
	}
	return sample
}

// inferEntries describes a list of entries as a map.
func (p *Plan) inferEntries(v *decode.Value, hint *schema.Hint) *schema.Sample {
	var keys, values sampleMerger
	for entry := v.First; entry != nil && p.recordErr == nil; entry = entry.Next {
		if key := p.infer(orNull(entry.Field("key")), hint.Inner("key")); key != nil {
			p.gather(&keys, key)
		}
		if value := p.infer(orNull(entry.Field("value")), hint.Inner("value")); value != nil {
			p.gather(&values, value)
		}
	}
	sample := values.in(column.Map)
	if sample == nil || keys.merged == nil {
		return nil
	}
	sample.Key = keys.merged
	if v.Type != nil {
		sample.Type = &iceberg.MapType{KeyType: v.First.Field("key").Type, ValueType: v.First.Field("value").Type}
	}
	return sample
}

// sampleMerger merges the samples of a list's elements or a map's values.
type sampleMerger struct {
	merged *schema.Sample
	// key asks for the measure of a map's keys.
	key *schema.Sample
	// Counting is linear in the merged sample, so it waits until enough has been merged to matter.
	uncounted int
}

func (p *Plan) gather(g *sampleMerger, one *schema.Sample) {
	g.uncounted += one.Columns()
	g.merged = g.merged.Merge(one)
	if g.uncounted > p.base.MaxColumns && !p.base.Rescues {
		g.uncounted = 0
		if g.merged.Columns() > p.base.MaxColumns {
			p.fail(schema.TooManyColumns(p.base.MaxColumns))
		}
	}
}

func (g *sampleMerger) in(kind column.Kind) *schema.Sample {
	if g.merged == nil && g.key == nil {
		return nil
	}
	return &schema.Sample{Kinds: schema.Only(kind), Key: g.key, Element: g.merged}
}
