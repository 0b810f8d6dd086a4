package schema

import (
	"cmp"

	"github.com/icefence/icefence/internal/record/column"
)

// maxCounted bounds a census's memory. It is far more keys than any rule needs, so later samples are not counted.
const maxCounted = 50_000

// Census finds, among the samples of many records, the objects whose keys are data.
type Census struct {
	base *Base
	root *place
	// counted is the number of places that the current count has seen.
	counted int
}

// place is a field, or the elements or values of one, over all the samples.
type place struct {
	// node is nil if the table has no column here.
	node    *column.Node
	name    string
	fields  map[string]*place
	element *place
	// keyed says that the objects here are maps. It outlasts a count, and the fields below do not.
	keyed bool

	behaviour
	// seen says that a sample has had the field. maps counts the objects that were maps by themselves.
	seen bool
	maps int
	// values has the votes for the values' type, in a struct that is to become a map.
	values *votes
}

// TakeCensus counts what samples gives it. It calls samples again after it has found a map, whose values may hold more.
func (b *Base) TakeCensus(samples func(add func(*Sample))) *Census {
	c := &Census{base: b, root: &place{node: b.Layout.Root}}
	for again := b.InfersMaps; again; again = c.judge(c.root) {
		c.root.reset()
		c.counted = 0
		samples(func(sample *Sample) {
			if c.counted < maxCounted {
				c.count(c.root, c.Apply(sample))
			}
		})
	}
	return c
}

// Apply changes a sample so that it asks for the maps that were found, and returns it.
func (c *Census) Apply(sample *Sample) *Sample {
	c.root.apply(sample)
	return sample
}

func (p *place) apply(sample *Sample) {
	if p == nil || sample == nil {
		return
	}
	if p.keyed && sample.isInferred(column.Struct) {
		sample.toMap()
	}
	p.element.apply(sample.Element)
	for _, field := range sample.Fields {
		p.fields[field.slot()].apply(field)
	}
}

func (p *place) reset() {
	*p = place{node: p.node, name: p.name, fields: p.fields, element: p.element, keyed: p.keyed}
	p.each((*place).reset)
}

func (p *place) each(visit func(*place)) {
	for _, field := range p.fields {
		visit(field)
	}
	if p.element != nil {
		visit(p.element)
	}
}

func (c *Census) count(p *place, sample *Sample) {
	if sample == nil {
		return
	}
	if sample.isInferred(column.Map) {
		p.maps++
		if p.node != nil {
			p.values = p.values.with(sample.Element)
		}
	}
	if sample.Element != nil {
		if p.element == nil {
			p.element = &place{node: elementOf(p.node)}
		}
		c.count(p.element, sample.Element)
	}
	counts := sample.isInferred(column.Struct)
	if counts && p.objects == 0 && p.node != nil {
		p.behaviour = c.base.behaviourOf(p.node)
	}
	known := p.keys.all
	for _, field := range sample.Fields {
		inner := p.field(field)
		if !inner.seen {
			inner.seen, c.counted = true, c.counted+1
			if counts && inner.node == nil {
				p.keys.Add(field.Name)
			}
		}
		c.count(inner, field)
	}
	if counts {
		p.objects, p.members, p.quiet = p.objects+1, p.members+sample.Members, p.quiet+1
		if p.keys.all > known {
			p.arrivals, p.quiet = p.arrivals+1, 0
		}
	}
}

func (p *place) field(sample *Sample) *place {
	slot := sample.slot()
	if p.fields[slot] == nil {
		if p.fields == nil {
			p.fields = map[string]*place{}
		}
		p.fields[slot] = &place{name: sample.Name}
		if p.node != nil && p.node.Kind == column.Struct && !sample.Apart {
			p.fields[slot].node = p.node.Select(sample.Name, (*column.Node).Field)
		}
	}
	return p.fields[slot]
}

func elementOf(node *column.Node) *column.Node {
	if node == nil || node.Kind != column.List && node.Kind != column.Map {
		return nil
	}
	return node.Children[len(node.Children)-1]
}

// judge marks the outermost places that turn out to hold maps, and reports whether there are any.
func (c *Census) judge(p *place) (found bool) {
	if !p.keyed && p.objects > 0 && (p.maps >= p.objects || p.isMap()) &&
		(p.node == nil || c.base.mayBecomeMap(p.node)) {
		p.keyed, p.fields = true, nil
		return true
	}
	p.each(func(inner *place) { found = c.judge(inner) || found })
	return found
}

// StopStructs stops the table's structs that were found to be maps from growing, and reports whether there are any. If
// so, the samples are outdated, and so is the census.
func (c *Census) StopStructs() (found bool) {
	var visit func(*place)
	visit = func(p *place) {
		if p.keyed && p.node != nil {
			to := asMap(p.node.Type)
			if voted := c.base.mapFor(p.node, p.values); voted != nil {
				to = merged(to, voted)
			}
			c.base.toMaps[p.node], found = brief(to), true
		}
		p.each(visit)
	}
	visit(c.root)
	return found
}

// Arrivals returns the new counts of arrivals, by the struct's id in the schema that the samples have given.
func (c *Census) Arrivals(grown *column.Layout) map[int]int {
	arrivals := map[int]int{}
	var visit func(*place, *column.Node)
	visit = func(p *place, node *column.Node) {
		if p == nil || node == nil {
			return
		}
		visit(p.element, elementOf(node))
		if node.Kind != column.Struct {
			return
		}
		if p.hasSettled() {
			arrivals[node.ID] = 0
		} else if p.arrivals > 1 && (p.node == nil || c.base.mayBecomeMap(p.node)) {
			arrivals[node.ID] = p.arrivals
		}
		for _, field := range p.fields {
			if field.node != nil {
				visit(field, grown.Node(field.node.ID))
			} else if field.fields != nil || field.element != nil {
				visit(field, cmp.Or(node.Keyed(field.name), node.Field(field.name)))
			}
		}
	}
	visit(c.root, grown.Root)
	return arrivals
}
