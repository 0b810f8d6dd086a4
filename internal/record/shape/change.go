package shape

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// Change is what a record does to a keyed table. It lasts until its tree is reset or the rules read another record.
type Change struct {
	// Row is the Object that becomes its key's row, or nil.
	Row *decode.Value
	// Deleted is an Object with the key's columns of the row to delete, placed and named as in a row, or nil. An update
	// that changes a column of the `key` setting has both Row and Deleted.
	Deleted   *decode.Value
	Truncates bool
	// Key names the columns that a mirror takes from the record's key, in that key's order. It is empty for a truncate,
	// and if the `key` setting names the columns.
	Key []string
	// LogPosition is empty if the record does not say where in the database's log it is.
	LogPosition []byte
	// Schemaless is how a [Plan] must read Row and Deleted.
	Schemaless Schemaless
}

// IsMarker reports whether the record changes nothing, and is to be dropped.
func (c *Change) IsMarker() bool { return c.Row == nil && c.Deleted == nil && !c.Truncates }

// Change is [Rules.Apply] for a keyed table. plan is the one that will take the row. The record's key is needed for a
// tombstone, and wherever [Rules.ReadsKey] says so.
func (r *Rules) Change(tree *decode.Tree, record *Record, plan *Plan) (Change, *column.RecordError) {
	if r.mirror {
		return r.mirrorChange(tree, record, plan)
	}
	change := Change{Schemaless: r.SchemalessOf(record)}
	var recordErr *column.RecordError
	if record.Value != nil {
		change.Row, recordErr = r.Apply(tree, record)
		return change, recordErr
	}
	key := r.decodedKey(tree, record)
	var missing string
	change.Deleted, missing = r.deletedBy(tree, record, key)
	switch {
	case missing == "":
		return change, nil
	case key == nil:
		return Change{}, column.RecordErrorf(column.MissingValue, "the tombstone has no key, so it names no row")
	case record.Key.Kind == decode.Bytes && len(r.key) == 1:
		// The text of a key may be a JSON object that does not name the column.
		change.Deleted, missing = r.deletedBy(tree, record, record.Key)
	}
	if missing != "" {
		return Change{}, column.RecordErrorf(column.MissingValue,
			"the tombstone's key has no value for the key column %.200q; set key-format so that its fields are "+
				"decoded, and use columns.rename or columns.copy if they have other names", column.Public(missing))
	}
	return change, nil
}

// keyedModel is [Rules.Model] for a keyed table, with the record's model in model. The model of a tombstone has only
// the key's columns.
func (r *Rules) keyedModel(tree *decode.Tree, record, model *Record) (*decode.Value, *column.RecordError) {
	if r.mirror {
		return r.mirrorModel(tree, record, model)
	}
	if record.Value != nil {
		return r.Apply(tree, model)
	}
	deleted, _ := r.deletedBy(tree, model, r.decodedKey(tree, model))
	return deleted, nil
}

// decodedKey returns the fields of a record's key, or the key itself if it has none, or nil.
func (r *Rules) decodedKey(tree *decode.Tree, record *Record) *decode.Value {
	if record.Key == nil {
		return nil
	}
	key := r.fieldsOfKey(tree, record.Key)
	if isWrapped(key) {
		key = payloadOf(key)
	}
	if key.Kind == decode.Null && !record.isModel {
		return nil
	}
	return key
}

// isWrapped reports whether a value is the envelope of Kafka Connect's JSON, and was read as plain JSON.
func isWrapped(v *decode.Value) bool {
	if v.Kind != decode.Object || v.Type != nil || v.First == nil || v.First.Next == nil || v.First.Next.Next != nil {
		return false
	}
	schema := v.Field("schema")
	return schema != nil && (schema.Kind == decode.Null || schema.Kind == decode.Object) && v.Field("payload") != nil
}

// deletedBy returns the columns of the `key` setting, given the fields of the row to delete. fields may be nil, or a
// primitive that is the value of the only such column. missing names a column that has no value.
func (r *Rules) deletedBy(
	tree *decode.Tree, record *Record, fields *decode.Value,
) (deleted *decode.Value, missing string) {
	if fields != nil && fields.Kind == decode.Object {
		return r.pickKey(tree, r.shaped(tree, fields, record), record.isModel)
	}
	if fields == nil || len(r.key) != 1 || fields.IsContainer() {
		return r.pickKey(tree, r.shaped(tree, nil, record), record.isModel)
	}
	deleted, to := newObject(tree), r.keyPlaces[0]
	tree.Add(to.parentIn(tree, deleted), to.name).Become(asText(tree, fields))
	return deleted, ""
}

// asText returns a raw key as the text that it is, and any other key unchanged.
func asText(tree *decode.Tree, key *decode.Value) *decode.Value {
	if key.Kind != decode.Bytes || !utf8.Valid(key.Bytes) {
		return key
	}
	text := tree.New()
	text.Kind, text.Bytes, text.Verbatim = decode.Text, key.Bytes, true
	return text
}

// pickKey returns the columns of the `key` setting in a shaped row. missing names one that has no value.
func (r *Rules) pickKey(tree *decode.Tree, row *decode.Value, isModel bool) (key *decode.Value, missing string) {
	key = newObject(tree)
	for i, path := range r.key {
		to, value := destination{name: path}, row.Field(path)
		for later := value; later != nil; later = later.Next {
			// columns.copy adds its field after any of the same name that a record's key happens to have.
			if later.Name == value.Name {
				value = later
			}
		}
		if value == nil {
			to = r.keyPlaces[i]
			value = row.At(to.parents...).Field(to.name)
		}
		if value == nil || value.Kind == decode.Null && !isModel {
			missing = path
			continue
		}
		tree.Add(to.parentIn(tree, key), value.Name).Become(value)
	}
	return key, missing
}

// shapedName returns the name that a top-level field has in the row.
func (r *Rules) shapedName(name string) string { return r.paths.field(name).nameFor(name) }

// isKeyColumn reports whether the `key` setting, or else the table, has a key column of that name.
func (r *Rules) isKeyColumn(name string) bool {
	return slices.ContainsFunc(r.knownKey, func(path string) bool { return strings.EqualFold(path, name) })
}

func newObject(tree *decode.Tree) *decode.Value {
	object := tree.New()
	object.Open(decode.Object)
	return object
}
