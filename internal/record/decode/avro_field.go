package decode

import "github.com/apache/iceberg-go"

// AvroField describes a field of an Avro record, or a branch of a union. In a [Value.Type] it is the field's
// InitialDefault.
type AvroField struct {
	Name    string
	Aliases []string
	// IsBranch says that the field's struct is a union.
	IsBranch bool
	// AsBranch has the name that the field's type would have as a union's branch, then that of its elements, and so on.
	// It ends before a union of several types.
	AsBranch []string
}

// IsUnion reports whether a [Value.Type] is the struct that stands for an Avro union.
func IsUnion(typ iceberg.Type) bool {
	branches, ok := typ.(*iceberg.StructType)
	if !ok || len(branches.FieldList) == 0 {
		return false
	}
	first, ok := branches.FieldList[0].InitialDefault.(*AvroField)
	return ok && first.IsBranch
}

// NoteField ties a member of a model to its field, if that is an Avro field. The tie survives [Value.Become].
func (t *Tree) NoteField(member *Value, field iceberg.NestedField) {
	if described, ok := field.InitialDefault.(*AvroField); ok {
		t.fields = append(t.fields, described)
		member.Num = -int64(len(t.fields))
	}
}

// FieldOf returns what [Tree.NoteField] tied a member of a model to, or nil.
func (t *Tree) FieldOf(member *Value) *AvroField {
	if member == nil || member.Kind != Null && !member.IsContainer() || member.Num >= 0 ||
		-member.Num > int64(len(t.fields)) {
		return nil
	}
	return t.fields[-member.Num-1]
}

// HasAvroFields reports whether any model in the tree has an Avro field.
func (t *Tree) HasAvroFields() bool { return len(t.fields) > 0 }
