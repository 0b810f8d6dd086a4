// Package typed holds what the formats with a writer schema share: one model of their types, and its mapping to
// Iceberg's. The mapping is in docs/reference/formats.md and in users' tables, so it may never change. The package is
// pure.
package typed

import (
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

const (
	// MaxFields bounds a schema's fields once its named types are expanded. A few lines of schema can expand to an
	// astronomical number.
	MaxFields = 100_000
	// SetField is the placeholder field given to a record or message with no fields, since Parquet has no empty groups.
	SetField = "_set"

	maxPrecision = 38
)

// ErrTooWide says that a schema exceeds [MaxFields].
var ErrTooWide = fmt.Errorf("its types expand to more than %d fields", MaxFields)

// Plan is a compiled writer schema. One goroutine uses it.
type Plan interface {
	// Decode reads the whole of data into the empty root, and sets the root's type.
	Decode(tree *decode.Tree, root *decode.Value, data []byte) *column.RecordError
}

// Source is the text of a schema and of the schemas that it references. Each reference is listed after its own
// references.
type Source struct {
	Text       string
	References []Reference
}

// Reference is a schema under the name by which another imports it.
type Reference struct{ Name, Text string }

// Size is the length of all the text.
func (s Source) Size() int {
	size := len(s.Text)
	for _, reference := range s.References {
		size += len(reference.Text)
	}
	return size
}

// Type is a type in a writer schema. Types may form cycles. A nil Type says nothing, and leaves the column to
// inference.
type Type struct {
	// Kind is Object, List or Map for a container. For a logical type, it is the kind that [Type.Refine] gives a value.
	Kind decode.Kind
	// Column is nil for a container.
	Column iceberg.Type

	Fields       []Field
	Key, Element *Type
	// Entries says that a List of Objects with a "key" and a "value" stands for a map.
	Entries bool
	// Required has the names of the Fields that may not be null.
	Required map[string]bool

	unit  column.Unit
	scale int16
	plain string
}

// Over returns a copy of a logical type that Kafka Connect does not know, annotated with the name of the underlying
// plain type. That name becomes the Doc of each field of this type, or of a list or map of this type.
func (t Type) Over(plain string) *Type {
	t.plain = plain
	return &t
}

func (t *Type) innermost() *Type {
	for range decode.DepthCeiling {
		if t.Element == nil {
			break
		}
		t = t.Element
	}
	return t
}

// Field is a member of an Object.
type Field struct {
	Name string
	Type *Type
	// Avro is nil in other formats.
	Avro *decode.AvroField
}

// Add appends a field to an Object.
func (t *Type) Add(field Field, required bool) {
	t.Fields = append(t.Fields, field)
	if t.Required == nil {
		t.Required = map[string]bool{}
	}
	t.Required[field.Name] = required
}

// IsEntry reports whether the type has just the fields of a map's entry.
func (t *Type) IsEntry() bool {
	return t != nil && len(t.Fields) == 2 && t.Fields[0].Name == "key" && t.Fields[1].Name == "value"
}

// The types that have no parameters.
var (
	Boolean = &Type{Column: iceberg.PrimitiveTypes.Bool}
	Int     = &Type{Column: iceberg.PrimitiveTypes.Int32}
	Long    = &Type{Column: iceberg.PrimitiveTypes.Int64}
	Uint64  = &Type{Column: iceberg.DecimalTypeOf(20, 0)}
	Float   = &Type{Column: iceberg.PrimitiveTypes.Float32}
	Double  = &Type{Column: iceberg.PrimitiveTypes.Float64}
	String  = &Type{Column: iceberg.PrimitiveTypes.String}
	Binary  = &Type{Column: iceberg.PrimitiveTypes.Binary}
	UUID    = &Type{Kind: decode.UUID, Column: iceberg.PrimitiveTypes.UUID}
	Date    = &Type{Kind: decode.Date, Column: iceberg.PrimitiveTypes.Date}
	// VariableDecimal has its scale in each value, so only text can hold every value.
	VariableDecimal = &Type{Kind: decode.Decimal, Column: iceberg.PrimitiveTypes.String}
)

// Time is a time of day that counts in unit.
func Time(unit column.Unit) *Type {
	return &Type{Kind: decode.Time, Column: iceberg.PrimitiveTypes.Time, unit: unit}
}

// Timestamp has no zone. Nanoseconds get a column of microseconds too, since format version 2 has no other.
func Timestamp(unit column.Unit) *Type {
	return &Type{Kind: decode.Timestamp, Column: iceberg.PrimitiveTypes.Timestamp, unit: unit}
}

// TimestampTz is a point in time.
func TimestampTz(unit column.Unit) *Type {
	return &Type{Kind: decode.TimestampTz, Column: iceberg.PrimitiveTypes.TimestampTz, unit: unit}
}

// Decimal returns a decimal type, whose column is a string if Iceberg has no such decimal. A precision of 0 means
// unknown. It returns nil for an absurd scale.
func Decimal(precision, scale int) *Type {
	if scale != int(int16(scale)) {
		return nil
	}
	if precision == 0 {
		precision = maxPrecision
	}
	decimal := &Type{Kind: decode.Decimal, Column: iceberg.PrimitiveTypes.String, scale: int16(scale)}
	if scale >= 0 && scale <= precision && precision <= maxPrecision {
		decimal.Column = iceberg.DecimalTypeOf(precision, scale)
	}
	return decimal
}

// Iceberg returns the type of a root, with a string wherever a type is met inside itself.
func (t *Type) Iceberg() (iceberg.Type, error) {
	if t != nil && t.Kind == decode.Object && len(t.Fields) == 0 {
		return &iceberg.StructType{}, nil
	}
	e := expansion{open: map[*Type]bool{}}
	typ := e.expand(t)
	if e.fields > MaxFields {
		return nil, ErrTooWide
	}
	return typ, nil
}

type expansion struct {
	open   map[*Type]bool
	fields int
}

func (e *expansion) expand(t *Type) iceberg.Type {
	e.fields++
	switch {
	case t == nil || e.fields > MaxFields:
		return nil
	case t.Column != nil:
		return t.Column
	case e.open[t] || len(e.open) > decode.DepthCeiling:
		return iceberg.PrimitiveTypes.String
	}
	e.open[t] = true
	defer delete(e.open, t)

	if t.Kind == decode.Object {
		return e.expandFields(t.Fields, t.Required)
	}
	element := e.expand(t.Element)
	switch {
	case t.Kind == decode.List && element == nil:
		return nil
	case t.Entries:
		return &iceberg.ListType{ElementID: decode.EntryID, Element: element, ElementRequired: true}
	case t.Kind == decode.List:
		return &iceberg.ListType{Element: element}
	case element == nil:
		element = iceberg.PrimitiveTypes.String
	}
	return &iceberg.MapType{KeyType: e.expand(t.Key), ValueType: element}
}

func (e *expansion) expandFields(fields []Field, required map[string]bool) iceberg.Type {
	if len(fields) == 0 {
		fields = []Field{{Name: SetField, Type: Boolean}}
	}
	object := &iceberg.StructType{}
	for _, field := range fields {
		if typ := e.expand(field.Type); typ != nil {
			expanded := iceberg.NestedField{
				Name: field.Name, Type: typ, Required: required[field.Name], Doc: field.Type.innermost().plain,
			}
			if field.Avro != nil {
				expanded.InitialDefault = field.Avro
			}
			object.FieldList = append(object.FieldList, expanded)
		}
	}
	return object
}
