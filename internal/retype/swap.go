package retype

import (
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/tablefmt"
)

// Swap is a field of a struct, and the field that takes its place.
type Swap struct {
	Old, New iceberg.NestedField
	// Change is zero for the map of rescued values.
	Change control.TypeChange
}

// SwapsOf returns the swaps of a retype that has begun, in the order of their new ids. Each Old is as the current
// schema has it, and New has its name and comment. schemas must include the table's other schemas. The error is
// [ledger.ErrRetypeOutdated].
func SwapsOf(
	r control.Retype, current *iceberg.Schema, schemas []*iceberg.Schema, columns tablefmt.Columns,
) (swaps []Swap, _ error) {
	schemas = append(slices.Clip(schemas), current)
	prepared := slices.IndexFunc(schemas, func(s *iceberg.Schema) bool { return s.ID == r.SchemaID })
	if prepared < 0 || len(r.Replaces) == 0 {
		return nil, ledger.ErrRetypeOutdated
	}
	changes := map[int]control.TypeChange{}
	for _, change := range slices.Backward(r.Changes) {
		c, _ := Table{Schema: schemas[prepared]}.Find(change.Column)
		changes[c.Replaced.ID] = change
	}
	rescued, rescuedStays := columns.FindRescued(current)
	for _, id := range slices.Sorted(maps.Keys(r.Replaces)) {
		old, stays := current.FindFieldByID(r.Replaces[id])
		was, _ := schemas[prepared].FindFieldByID(r.Replaces[id])
		next, reserved := FindField(schemas, id)
		remarked := next.Doc != was.Doc
		if !stays || !reserved || was.Type == nil || !old.Type.Equals(was.Type) || remarked && old.Doc != was.Doc {
			return nil, ledger.ErrRetypeOutdated
		}
		next.Name = old.Name
		if !remarked {
			next.Doc = old.Doc
		}
		swaps, rescuedStays = append(swaps, Swap{old, next, changes[old.ID]}), rescuedStays && old.ID != rescued.ID
	}
	if rescuedStays {
		return nil, ledger.ErrRetypeOutdated
	}
	return swaps, nil
}

// FindField returns a field as the last of the schemas that has it.
func FindField(schemas []*iceberg.Schema, id int) (iceberg.NestedField, bool) {
	for _, schema := range slices.Backward(schemas) {
		if field, found := schema.FindFieldByID(id); found {
			return field, true
		}
	}
	return iceberg.NestedField{}, false
}

// Apply returns a schema with the new fields in the places of the old ones. It keeps the schema's id.
func Apply(schema *iceberg.Schema, swaps []Swap) *iceberg.Schema {
	return withFields(schema, func(field iceberg.NestedField) iceberg.NestedField {
		if i := slices.IndexFunc(swaps, func(swap Swap) bool { return swap.Old.ID == field.ID }); i >= 0 {
			return swaps[i].New
		}
		return field
	})
}

// Beside is [Apply] for the files of a retype that is under way, which keep the old fields too. Each of those goes to
// the end of its struct, so that in a file it is the one to get another name.
func Beside(schema *iceberg.Schema, swaps []Swap) *iceberg.Schema {
	keepOld := func(fields []iceberg.NestedField) []iceberg.NestedField {
		for _, swap := range swaps {
			if slices.ContainsFunc(fields, func(field iceberg.NestedField) bool { return field.ID == swap.New.ID }) {
				fields = append(fields, swap.Old)
			}
		}
		return fields
	}
	both := withFields(Apply(schema, swaps), func(field iceberg.NestedField) iceberg.NestedField {
		if inner, isStruct := field.Type.(*iceberg.StructType); isStruct {
			inner.FieldList = keepOld(inner.FieldList)
		}
		return field
	})
	return iceberg.NewSchema(schema.ID, keepOld(both.Fields())...)
}

// Within returns a field and all the fields inside it.
func Within(field iceberg.NestedField) []iceberg.NestedField {
	all := []iceberg.NestedField{field}
	if nested, ok := field.Type.(iceberg.NestedType); ok {
		for _, child := range nested.Fields() {
			all = append(all, Within(child)...)
		}
	}
	return all
}

// fieldEdit returns what takes a field's place.
type fieldEdit = func(iceberg.NestedField) iceberg.NestedField

func withFields(schema *iceberg.Schema, edit fieldEdit) *iceberg.Schema {
	fields := schema.Fields()
	for i := range fields {
		fields[i] = withField(fields[i], edit)
	}
	return iceberg.NewSchemaWithIdentifiers(schema.ID, schema.IdentifierFieldIDs, fields...)
}

// withField edits the fields inside a field, and then the field.
func withField(field iceberg.NestedField, edit fieldEdit) iceberg.NestedField {
	field.Type = withChildren(field.Type, func(child iceberg.NestedField) iceberg.NestedField {
		return withField(child, edit)
	})
	return edit(field)
}

// withChildren returns a copy of a type whose own fields have been edited, in order.
func withChildren(typ iceberg.Type, edit fieldEdit) iceberg.Type {
	switch typ := typ.(type) {
	case *iceberg.StructType:
		fields := slices.Clone(typ.FieldList)
		for i := range fields {
			fields[i] = edit(fields[i])
		}
		return &iceberg.StructType{FieldList: fields}
	case *iceberg.ListType:
		element := edit(typ.ElementField())
		return &iceberg.ListType{ElementID: element.ID, Element: element.Type, ElementRequired: element.Required}
	case *iceberg.MapType:
		key, value := edit(typ.KeyField()), edit(typ.ValueField())
		return &iceberg.MapType{
			KeyID: key.ID, KeyType: key.Type, ValueID: value.ID, ValueType: value.Type, ValueRequired: value.Required,
		}
	}
	return typ
}
