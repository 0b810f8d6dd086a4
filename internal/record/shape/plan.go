// Package shape makes a row of a decoded record, whatever its format: it picks, renames and adds fields,
// and puts them in a table's columns. It is pure.
package shape

import (
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/variant"
)

// Plan puts values in the columns of one layout. One goroutine uses it.
//
// Its walking methods return a sample of what the table lacks, which is nil for most records. They set recordErr to
// give up.
type Plan struct {
	// Schemaless is for the next row.
	Schemaless Schemaless
	Rescue     Rescue
	// Table is the name for advice to retype a column. It is empty for an archive.
	Table string
	// Full says that the table gets no more columns, so that a field which has none is rescued.
	Full bool

	base    *schema.Base
	options decode.Options
	root    *field

	rows      *column.Buffer
	cells     int
	recordErr *column.RecordError
	keys      decode.Keys
	scratch   []byte
	builder   variant.Builder
	// name holds an Object member's name while it is appended as a map's key.
	name decode.Value
	// nullable has the required columns that may become optional for this row.
	nullable map[*field]bool
	// partial says that the row need not have every required column.
	partial bool
	// folds says that some key has matched a column that is spelled otherwise.
	// If careful is set, each object is searched for keys that claim the same column.
	folds, careful bool
	// interpreted is the result of readSchemaless.
	interpreted decode.Value
	// byShortcut says that the row gives up at the first value that needs more than its column.
	byShortcut bool

	// positions has an entry for each level of repetition.
	positions []position
	rescued   rescues
	// widenings starts with the standing ones, which writer schemas have raised.
	widenings []control.TypeChange
	standing  int
	awaited   *column.RecordError
	// trials has a column of each type that [Plan.takes] has tried.
	trials map[iceberg.Type]*column.Buffer
}

// field is a node of the layout, with what the plan has learnt about the order of records' fields.
type field struct {
	*column.Node
	hint     *schema.Hint
	children []*field
	index    column.Index[field]
	// names caches the answers of hasName.
	names map[string]bool
	// visit numbers the objects read for this struct. A child has appeared in the current object if its seenIn equals
	// the parent's visit.
	visit, seenIn uint64

	// spelling is the name as last seen. With first and follower, it predicts the next field and so saves a look-up.
	spelling        string
	first, follower *field

	source              control.TypeSource
	mayRescue, mayWiden bool
	// widening is the latest one that was raised for the column, asked is its type, and refusal says why the table
	// cannot have it. outgrown says that a writer schema has raised one.
	widening control.TypeChange
	asked    iceberg.Type
	refusal  string
	outgrown bool
	// typeName and fits are for [Rescued].
	typeName, fits string
	// declared has the other types that writer schemas give the column.
	declared []iceberg.Type
}

// dropped stands for any dropped column.
var dropped = &field{}

// NewPlan compiles a plan.
func NewPlan(base *schema.Base, options decode.Options) *Plan {
	p := &Plan{base: base, options: options, trials: map[iceberg.Type]*column.Buffer{}}
	p.root = p.compile(base.Layout.Root)
	for _, i := range options.Own(base.Layout.Root) {
		p.root.index.Remove(p.root.children[i])
		p.root.children = slices.Delete(p.root.children, i, i+1)
	}
	return p
}

func (p *Plan) compile(node *column.Node) *field {
	compiled := &field{Node: node, hint: p.base.HintOf(node)}
	compiled.source, compiled.mayRescue = p.base.Source(node), p.base.MayRescue(node)
	compiled.mayWiden = p.base.MayWiden(node)
	if int(node.Rep) > len(p.positions) {
		p.positions = append(p.positions, position{})
	}
	for _, child := range node.Children {
		compiled.children = append(compiled.children, p.compile(child))
	}
	if node.Kind == column.Struct {
		compiled.index = column.NewIndex(node, compiled.children, dropped)
	}
	return compiled
}

func (p *Plan) lookup(parent *field, name string) *field {
	child, _ := parent.index.Find(name)
	p.folds = p.folds || child != nil && child != dropped && child.Key != name
	if child == nil && p.options.Frozen {
		return dropped
	}
	return child
}

// Append adds an Object to the open row of rows, in every column but the reserved one. It returns what the table lacks
// for the row, and the number of values and NULLs in the row's lists and maps. The row is complete only if lack and
// recordErr are both nil.
func (p *Plan) Append(
	rows *column.Buffer, row *decode.Value,
) (lack *schema.Sample, cells int, recordErr *column.RecordError) {
	p.begin(rows)
	lack = p.object(p.root, 0, row)
	if p.recordErr != nil && p.folds {
		// Two spellings may have met in one column. Few rows fail, so the others are spared the search for them.
		rows.Rollback()
		p.begin(rows)
		p.careful = true
		lack = p.object(p.root, 0, row)
	}
	p.fail(p.awaited)
	p.rows, p.careful = nil, false
	clear(p.positions)
	if cap(p.scratch) > 64<<10 {
		p.scratch, p.name = nil, decode.Value{}
	}
	p.Schemaless, p.interpreted.Bytes = Schemaless{}, nil
	return lack, p.cells, p.recordErr
}

func (p *Plan) begin(rows *column.Buffer) {
	p.rows, p.cells, p.recordErr, p.awaited, p.widenings = rows, 0, nil, nil, p.widenings[:p.standing]
	p.byShortcut = false
	p.keys.Reset()
	p.rescued.reset()
}

// AppendSome is [Plan.Append] for only some of a row's columns. The caller reads their values, and rolls the row back.
func (p *Plan) AppendSome(rows *column.Buffer, fields *decode.Value) (*schema.Sample, *column.RecordError) {
	p.partial = true
	defer func() { p.partial = false }()
	lack, _, recordErr := p.Append(rows, fields)
	return lack, recordErr
}

func (p *Plan) fail(recordErr *column.RecordError) *schema.Sample {
	if p.recordErr == nil {
		p.recordErr = recordErr
	}
	return nil
}

func (p *Plan) value(f *field, rep int16, v *decode.Value) *schema.Sample {
	if p.Schemaless.active {
		v = p.readSchemaless(f, rep, v)
		if v == nil {
			return nil
		}
	}
	switch {
	case f.Kind == column.Variant:
		p.variant(f, rep, v)
		return nil
	case v.Declared && f.Kind <= column.Decimal && f.respells(f.Type, v):
		return p.widen(f, rep, v, column.OutOfRange)
	case !v.IsContainer(), f.Kind == column.String:
		if reason := p.primitive(p.rows, f.Node, rep, v); reason != column.OK {
			return p.widen(f, rep, v, reason)
		}
		if f.FractionWidens && v.Kind == decode.Number && !column.IsInteger(v.Bytes) {
			p.raise(f, fraction)
		}
		return nil
	case f.Kind == column.Struct && v.Kind != decode.List:
		return p.object(f, rep, v)
	case f.Kind == column.List && v.Kind == decode.List, f.Kind == column.Map && p.isMap(f, v):
		return p.elements(f, rep, v)
	case p.keeps(f) && hasType(v):
	case p.infer(v, nil) == nil && p.recordErr == nil && p.rows.AppendNull(f.Node, rep) == column.OK:
		// An empty container was NULL before its field had a column. It must stay NULL, or a replay would reject the
		// record.
		return nil
	}
	p.refuse(f, rep, column.WrongType, v)
	return nil
}

// object appends an Object, or a Map whose keys then serve as field names.
func (p *Plan) object(f *field, rep int16, v *decode.Value) (lack *schema.Sample) {
	f.visit++
	seen, mark, predicted, columns := 0, p.keys.Mark(), &f.first, 0
	hints := keyHints{hint: f.hint, object: v}
	var displaced map[string]bool
	if p.careful {
		displaced = p.displaced(f, v)
	}
	for member := v.First; member != nil && p.recordErr == nil; member = member.Next {
		name := member.Name
		if v.Kind == decode.Map {
			name, member = string(member.AppendText(nil)), member.Next
		}
		child := *predicted
		if child == nil || child.spelling != name || displaced != nil {
			child = p.lookupAmong(f, name, displaced)
		}
		var one *schema.Sample
		switch {
		case child == dropped:
		case child == nil:
			p.keys.PushName([]byte(name))
			if p.keepsForMap(f, v, name, member) {
				continue
			}
			if !p.Full || p.partial || p.base.IsEssential(f.PathOf(name)) || !p.rescueMember(f, name, member) {
				if key := p.infer(member, hints.of(name, displaced[name])); key != nil {
					lack = p.addKey(lack, f, name, key, &columns)
				}
			}
		case child.seenIn == f.visit:
			return p.fail(decode.DuplicateKey(child.Name))
		default:
			if *predicted != child || child.spelling != name {
				child.spelling, *predicted = name, child
			}
			child.seenIn, predicted, name = f.visit, &child.follower, child.Name
			seen++
			one = p.value(child, rep, member)
		}
		if one != nil {
			lack = p.addField(lack, name, one, &columns)
		}
	}
	if lack != nil && f.Parent != nil {
		lack.Members = p.membersOf(v, f.hint)
	}
	if p.keys.Mark() != mark {
		p.fail(p.keys.PopNames(mark))
	}
	if seen < len(f.children) && p.recordErr == nil && !p.partial {
		return p.fillMissing(f, rep, lack)
	}
	return lack
}

func (p *Plan) fillMissing(f *field, rep int16, lack *schema.Sample) *schema.Sample {
	for _, child := range f.children {
		if child.seenIn == f.visit {
			continue
		}
		switch reason := p.rows.AppendMissing(child.Node, rep); {
		case reason == column.OK:
		case p.nullable[child]:
			lack = p.addField(lack, child.Name, p.relax(child, rep), new(int))
		default:
			p.fail(child.Refuse(reason, ""))
		}
	}
	return lack
}

// elements appends a list, or a map that is a Map, an Object or a List of entries or of [key, value] pairs.
func (p *Plan) elements(f *field, rep int16, v *decode.Value) *schema.Sample {
	if v.First == nil {
		p.rows.AppendEmpty(f.Node, rep)
	}
	mark, lack, at := p.keys.Mark(), sampleMerger{}, &p.positions[f.Rep]
	*at = position{}
	for member := v.First; member != nil && p.recordErr == nil; member, at.index = member.Next, at.index+1 {
		p.cells += f.End - f.First
		if p.cells > p.options.Cells {
			return p.fail(p.options.TooManyCells())
		}
		var one *schema.Sample
		switch {
		case f.Kind == column.List:
			one = p.value(f.children[0], rep, member)
		case v.Kind == decode.Object:
			p.scratch = append(p.scratch[:0], member.Name...)
			p.name.SetBytes(decode.Text, p.scratch)
			p.name.Declared, at.member = v.Declared, member
			one = p.entry(f, rep, &p.name, member, &lack)
		case v.Kind == decode.Map:
			one, member = p.entry(f, rep, member, member.Next, &lack), member.Next
		case member.Entry:
			one = p.entry(f, rep, orNull(member.Field("key")), orNull(member.Field("value")), &lack)
		case isPair(member):
			one = p.entry(f, rep, member.First, member.First.Next, &lack)
		default:
			return p.fail(f.Refuse(column.WrongType, "a list that is not made of [key, value] pairs"))
		}
		rep = f.Rep + 1
		if one != nil {
			p.gather(&lack, one)
		}
	}
	if f.Kind == column.Map {
		p.fail(p.keys.PopStored(mark, f.Node))
	}
	return lack.in(f.Kind)
}

func isPair(v *decode.Value) bool {
	return v.Kind == decode.List && v.First != nil && v.First.Next != nil && v.First.Next.Next == nil
}

func (p *Plan) entry(f *field, rep int16, key, value *decode.Value, lack *sampleMerger) *schema.Sample {
	keyField := f.children[0]
	keyLack := p.value(keyField, rep, key)
	if keyLack != nil && keyLack.Measure == (column.Measure{}) {
		p.fail(keyField.Refuse(column.WrongType, "a key with other fields, and Iceberg cannot add any to a map's key"))
	}
	if p.recordErr != nil {
		return nil
	}
	p.keys.PushStored(p.rows, keyField.Node)
	if key != &p.name {
		p.positions[f.Rep].key = key
	}
	if lack.key == nil {
		lack.key = keyLack
	}
	return p.value(f.children[1], rep, value)
}
