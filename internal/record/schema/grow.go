package schema

import (
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
)

// maxNesting is how many structs, lists and maps may surround a new column, the row included. PyIceberg cannot load a
// table that has ever had some 66 nested structs, and Arrow cannot open a file with 50 nested lists.
const maxNesting = 48

// TooManyColumns is the record error of a record that would take a table past its limit.
func TooManyColumns(limit int) *column.RecordError {
	return column.RecordErrorf(column.TooManyColumns,
		"the record's new fields would take the table past limits.columns (%d); "+
			"if its keys vary, give them a map or a string in columns.types", limit)
}

// Check returns an error if the table could not grow to fit this one sample.
func (b *Base) Check(sample *Sample) *column.RecordError {
	if !b.NewDraft().Add(sample) {
		return TooManyColumns(b.MaxColumns)
	}
	return nil
}

// Draft gathers one schema change from the samples of many records.
type Draft struct {
	base    *Base
	root    votes
	columns int
	// Sources says who chose the type of each field that [Draft.Schema] has added, hints apart.
	Sources map[int]control.TypeSource
}

// NewDraft starts a change that adds nothing.
func (b *Base) NewDraft() *Draft { return &Draft{base: b, columns: b.columns()} }

// Add adds a record's sample to the draft, unless that would exceed the limit on columns.
func (d *Draft) Add(sample *Sample) bool {
	cost := d.root.cost(sample)
	if cost > 0 && d.columns+cost > d.base.MaxColumns {
		return false
	}
	if sample != nil {
		d.columns += cost
		d.root.add(sample)
	}
	return true
}

// Schema returns the base schema with the draft's new and changed fields, and whether there are any. New fields are
// optional.
func (d *Draft) Schema() (*iceberg.Schema, bool) {
	old, builder := d.base.Layout.Schema, d.base.newBuilder()
	fields := builder.addFields(d.base.Layout.Root, old.Fields(), &d.root, "")
	d.Sources = builder.sources
	return iceberg.NewSchemaWithIdentifiers(old.ID+1, old.IdentifierFieldIDs, fields...), builder.changed
}

// builder turns votes into fields.
type builder struct {
	base    *Base
	lastID  int
	changed bool
	taken   map[string]bool
	// nesting counts the containers around the field at hand, the row included.
	nesting int
	sources map[int]control.TypeSource
}

func (b *Base) newBuilder() *builder {
	return &builder{
		base: b, lastID: b.lastFieldID, taken: map[string]bool{}, nesting: 1, sources: map[int]control.TypeSource{},
	}
}

// addFields grows the fields of a struct. node is nil if the struct is new.
func (b *builder) addFields(
	node *column.Node, fields []iceberg.NestedField, place *votes, prefix string,
) []iceberg.NestedField {
	var added []*votes
	for _, field := range place.fields {
		if child := existingField(node, field.name, field.apart); child != nil {
			b.replace(fields, child.ID, b.grow(child, field), field.optional)
			b.addMeasures(fields, child.ID, field)
			continue
		}
		added = append(added, field)
	}
	for _, field := range b.inNamingOrder(added, prefix) {
		name, comment, field := b.name(field, prefix)
		if id, typ := b.newField(field, prefix+name); typ != nil {
			comment = withMeasures(comment, valueMark, typ, field, true)
			fields, b.changed = append(fields, iceberg.NestedField{ID: id, Name: name, Type: typ, Doc: comment}), true
		}
	}
	return fields
}

// existingField returns the field that a sample of that name is about, or nil if the sample asks for a new one.
func existingField(node *column.Node, name string, apart bool) *column.Node {
	if node == nil || apart {
		return nil
	}
	return node.Select(name, (*column.Node).Field)
}

func (*builder) replace(fields []iceberg.NestedField, id int, typ iceberg.Type, optional bool) {
	for i := range fields {
		if fields[i].ID == id {
			fields[i].Type, fields[i].Required = typ, fields[i].Required && !optional
		}
	}
}

// grow returns an existing field's type widened, or with the new fields inside it.
func (b *builder) grow(node *column.Node, place *votes) iceberg.Type {
	if place == nil {
		return node.Type
	}
	b.changed = b.changed || place.optional
	b.nesting++
	defer func() { b.nesting-- }()
	switch typ := node.Type.(type) {
	case *iceberg.StructType:
		fields := append([]iceberg.NestedField(nil), typ.FieldList...)
		return &iceberg.StructType{FieldList: b.addFields(node, fields, place, node.Path+".")}
	case *iceberg.ListType:
		grown := *typ
		grown.Element = b.grow(node.Children[0], place.element)
		grown.ElementRequired = typ.ElementRequired && !place.element.isOptional()
		return &grown
	case *iceberg.MapType:
		grown := *typ
		grown.ValueType = b.grow(node.Children[1], place.element)
		grown.ValueRequired = typ.ValueRequired && !place.element.isOptional()
		return &grown
	}
	if Promotes(node.Type, place.declared) {
		b.changed = true
		return place.declared
	}
	return node.Type
}

var primitives = map[column.Kind]iceberg.Type{
	column.Boolean:     iceberg.BooleanType{},
	column.Long:        iceberg.Int64Type{},
	column.Decimal:     iceberg.DecimalTypeOf(maxDecimalDigits, 0),
	column.Double:      iceberg.Float64Type{},
	column.Timestamp:   iceberg.TimestampType{},
	column.TimestampTz: iceberg.TimestampTzType{},
	column.String:      iceberg.StringType{},
}

// newField returns a nil type if nothing usable is left of the field.
func (b *builder) newField(place *votes, path string) (int, iceberg.Type) {
	if place == nil {
		return 0, nil
	}
	b.taken[column.Fold(path)] = true
	b.lastID++
	id := b.lastID
	b.sources[id] = place.source()

	kind := place.winner()
	if b.base.Rescues {
		kind = place.rescuingWinner()
	}
	if kind >= column.Struct && b.nesting >= maxNesting {
		return id, iceberg.StringType{}
	}
	b.nesting++
	defer func() { b.nesting-- }()
	switch kind {
	case column.Struct:
		if fields := b.addFields(nil, nil, place, path+"."); len(fields) > 0 {
			return id, &iceberg.StructType{FieldList: fields}
		}
	case column.List:
		if elementID, element := b.newField(place.element, path+".element"); element != nil {
			return id, &iceberg.ListType{ElementID: elementID, Element: element}
		}
	case column.Map:
		keyID, key := b.newField(place.key, path+".key")
		if valueID, value := b.newField(place.element, path+".value"); key != nil && value != nil {
			return id, &iceberg.MapType{KeyID: keyID, KeyType: key, ValueID: valueID, ValueType: value}
		}
	default:
		if place.declared != nil {
			return id, place.declared
		}
		return id, primitives[kind]
	}
	return 0, nil
}
