package shape

import (
	"bytes"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/tablefmt"
)

// mirrorChange is [Rules.Change] for `mirror: debezium`.
func (r *Rules) mirrorChange(tree *decode.Tree, record *Record, plan *Plan) (Change, *column.RecordError) {
	if ChangesNoRow(record.Value, record.Key) {
		return Change{}, nil
	}
	e, recordErr := r.readEvent(tree, record)
	if recordErr != nil || record.Value == nil && e.key == nil {
		// Debezium also sends a tombstone after a delete from a table that has no key.
		return Change{}, recordErr
	}
	r.noteWriter(record.Value)
	change := Change{LogPosition: logPosition(tree, e.source), Truncates: e.op.image == ""}
	if change.Truncates {
		return change, r.checkTruncate()
	}
	if r.key == nil {
		change.Key, recordErr = r.keyNames(e.key)
		if recordErr != nil {
			return Change{}, recordErr
		}
	}
	typed := record.Value
	switch {
	case e.op.image == "after":
		recordErr = r.upsert(tree, record, &e, plan, &change)
	case r.key == nil:
		change.Deleted, typed = r.deletedByKey(tree, record, e.key, change.Key), record.Key
	default:
		recordErr = r.deleteBySetting(tree, record, &e, &change)
	}
	if typed == nil {
		typed = record.Key
	}
	if !e.isDocument && (typed.Type == nil || typed.Kind == decode.Bytes) {
		change.Schemaless = Schemaless{active: true, decimals: r.decimals}
	}
	return change, recordErr
}

// checkTruncate refuses a truncate of one among several source tables, which would remove the rows of them all.
func (r *Rules) checkTruncate() *column.RecordError {
	if !slices.ContainsFunc(r.knownKey, func(name string) bool { return strings.HasPrefix(name, routerPrefix) }) {
		return nil
	}
	return column.RecordErrorf(column.NotAChange, "the record truncates one of several source tables that share this "+
		"table; delete that table's rows with another engine, and skip the record")
}

// keyNames returns the columns that the fields of a record's key become.
func (r *Rules) keyNames(key *decode.Value) ([]string, *column.RecordError) {
	switch {
	case key == nil || key.Kind == decode.Object && key.First == nil:
		return nil, column.RecordErrorf(column.MissingValue, "the record has no key that can be read; give the source "+
			"table a primary key, or name its unique columns in key or in the connector's message.key.columns, or "+
			"exclude its topic")
	case key.Kind != decode.Object:
		return nil, column.RecordErrorf(column.NotAnObject, "the record's key has no fields to name the key's "+
			"columns; set key-format to the format of the connector's key.converter, or name the column in key")
	}
	r.keyScratch = r.keyScratch[:0]
	for member := key.First; member != nil; member = member.Next {
		if !r.paths.keeps(r.paths.field(member.Name), false) {
			return nil, column.RecordErrorf(column.MissingValue,
				"columns.include or columns.exclude leaves out the key column %.200q; keep it, or set key",
				column.Public(member.Name))
		}
		if isPlaceholder(member) {
			return nil, unavailable(member.Name, "is part of the key")
		}
		r.keyScratch = append(r.keyScratch, r.shapedName(member.Name))
	}
	return r.keyScratch, nil
}

// deletedByKey returns the columns that the fields of a record's key become, which names lists.
func (r *Rules) deletedByKey(tree *decode.Tree, record *Record, key *decode.Value, names []string) *decode.Value {
	row, deleted := r.shaped(tree, key, record), newObject(tree)
	for _, name := range names {
		adopt(tree, deleted, name, row.Field(name))
	}
	return deleted
}

// wholeOldRows is the remedy for an event that does not say which value of the `key` setting its row had.
var wholeOldRows = column.Public("have the source send whole old rows, as PostgreSQL does with REPLICA IDENTITY FULL")

// identifiesOtherwise reports whether an envelope comes from a PostgreSQL table whose primary key lacks a column of the
// `key` setting. By default, such a table's old rows have only the primary key.
func (r *Rules) identifiesOtherwise(tree *decode.Tree, record *Record, e *event) bool {
	if connector := e.source.Field("connector"); !e.isEnvelope || !isObject(e.key) || connector == nil ||
		string(connector.Bytes) != "postgresql" {
		return false
	}
	_, missing := r.deletedBy(tree, record, e.key)
	return missing != ""
}

func holdsZero(v *decode.Value) bool {
	for member := v.First; member != nil && v.Kind == decode.Object; member = member.Next {
		if holdsZero(member) {
			return true
		}
	}
	number, whole := v.Whole()
	return (whole && number == 0) || ((v.Kind == decode.Text || v.Kind == decode.Bytes) && len(v.Bytes) == 0)
}

// deleteBySetting finds the columns of the `key` setting in the old row, or else in the record's key.
func (r *Rules) deleteBySetting(tree *decode.Tree, record *Record, e *event, change *Change) *column.RecordError {
	fields := e.key
	if e.before != nil {
		fields = withKey(tree, e.before, e.key, true)
	}
	deleted, missing := r.deletedBy(tree, record, fields)
	if missing != "" && e.key != nil && !e.key.IsContainer() {
		deleted, missing = r.deletedBy(tree, record, e.key)
	}
	switch {
	case missing == "" && holdsPlaceholder(deleted):
		return unavailable(strings.Join(r.key, ", "), "is part of the key")
	case missing == "" && holdsZero(deleted) && r.identifiesOtherwise(tree, record, e):
		return column.RecordErrorf(column.MissingValue, "the delete has '' or 0 in the key %.200q, which Debezium "+
			"sends for a column that the old row lacks; %s", column.Public(strings.Join(r.key, ", ")), wholeOldRows)
	case missing == "":
		change.Deleted = deleted
	case record.Value != nil:
		return column.RecordErrorf(column.MissingValue, "the delete has no value for the key column %.200q; %s",
			column.Public(missing), wholeOldRows)
	}
	// A tombstone that lacks the columns follows a delete that had them: checkKey refuses the rows of any other topic.
	return nil
}

// upsert shapes the new row of an insert, an update or a snapshot's read.
func (r *Rules) upsert(tree *decode.Tree, record *Record, e *event, plan *Plan, change *Change) *column.RecordError {
	image, unchanged := withKey(tree, e.after, e.key, r.key == nil), []string(nil)
	if !e.op.whole && !e.isDocument {
		unchanged = takePlaceholders(image, e.before)
	}
	change.Row = r.shaped(tree, image, r.copySource(tree, record, e, image))
	cdc := r.addChange(tree, change.Row, e, change.LogPosition)
	if recordErr := r.listUnchanged(tree, cdc, e, unchanged, plan); recordErr != nil {
		return recordErr
	}
	if r.key == nil {
		return nil
	}
	key, missing := r.pickKey(tree, change.Row, false)
	if missing != "" {
		return column.RecordErrorf(column.MissingValue, "the row has no value for the key column %.200q",
			column.Public(missing))
	}
	if e.before == nil && string(e.op.code) == "U" && r.identifiesOtherwise(tree, record, e) {
		return column.RecordErrorf(column.MissingValue, "the update has no old row, so a change of the key %.200q "+
			"would go unseen; %s", column.Public(strings.Join(r.key, ", ")), wholeOldRows)
	}
	if e.before != nil {
		old, missing := r.deletedBy(tree, record, withKey(tree, e.before, e.key, true))
		if missing == "" && !holdsPlaceholder(old) && !sameValue(old, key) {
			change.Deleted = old
		}
	}
	return r.checkKey(tree, record, e, key)
}

// checkKey refuses a row that a tombstone with its Kafka key would fail to delete, or in whose place it would delete
// another. key has the row's columns of the `key` setting.
func (r *Rules) checkKey(tree *decode.Tree, record *Record, e *event, key *decode.Value) *column.RecordError {
	marked := e.isEnvelope || e.isMarked
	if marked && (e.key == nil || e.key.IsContainer()) {
		return nil
	}
	tombstone := *record
	tombstone.Value = nil
	switch deleted, missing := r.deletedBy(tree, &tombstone, e.key); {
	case missing != "" && !marked:
		return column.RecordErrorf(column.MissingValue, "the record's key lacks the key column %.200q, so a tombstone "+
			"could not delete this flattened row; give the transform delete.tombstone.handling.mode=rewrite",
			column.Public(missing))
	case missing == "" && !e.key.IsContainer() && !bytes.Equal(leafText(deleted), leafText(key)):
		return column.RecordErrorf(column.NotAChange, "the record's key is not the value of the key column %.200q, so "+
			"a tombstone would delete another row; set key-format to the format of the connector's key.converter",
			column.Public(r.key[0]))
	}
	return nil
}

// leafText spells the primitive at the end of a path of single fields.
func leafText(v *decode.Value) []byte {
	for v.Kind == decode.Object && v.First != nil {
		v = v.First
	}
	return appendPlain(nil, v)
}

func sameValue(a, b *decode.Value) bool {
	var one, other [128]byte
	return bytes.Equal(a.AppendJSON(one[:0]), b.AppendJSON(other[:0]))
}

// withKey returns a copy of an image without the markers of a flattened row. The fields of key fill the columns that
// have no value. Unless all is set, only the router's field adds a column.
func withKey(tree *decode.Tree, image, key *decode.Value, all bool) *decode.Value {
	row := newObject(tree)
	for member := image.First; member != nil; member = member.Next {
		if member.Name != deletedField && member.Name != opField {
			adopt(tree, row, member.Name, member)
		}
	}
	if !isObject(key) {
		return row
	}
	for member := key.First; member != nil; member = member.Next {
		switch own := row.Field(member.Name); {
		case own == nil && (all || strings.HasPrefix(member.Name, routerPrefix)):
			adopt(tree, row, member.Name, member)
		case own != nil && (own.Kind == decode.Null && own.Type == nil || isPlaceholder(own)):
			own.Become(member)
		}
	}
	return row
}

// copySource returns the record as columns.copy sees it: with image as its new row.
func (r *Rules) copySource(tree *decode.Tree, record *Record, e *event, image *decode.Value) *Record {
	if r.copies == nil {
		return record
	}
	seen := *record
	seen.Value = newObject(tree)
	for member := record.Value.First; member != nil; member = member.Next {
		value := member
		switch {
		case !e.isEnvelope && image.Field(member.Name) != nil:
			value = image.Field(member.Name)
		case e.isEnvelope && member.Name == "after":
			value = image
		case e.isEnvelope && member.Name == "before" && e.before != nil:
			value = e.before
		}
		adopt(tree, seen.Value, member.Name, value)
	}
	return &seen
}

// addChange adds a mirror's change column to a shaped row. It returns nil if the column is excluded.
func (r *Rules) addChange(tree *decode.Tree, row *decode.Value, e *event, position []byte) *decode.Value {
	paths := r.paths.field(tablefmt.ChangeColumn)
	if paths != nil && paths.excluded {
		return nil
	}
	cdc := tree.Add(row, tablefmt.ChangeColumn)
	cdc.Open(decode.Object)
	makeWayFor(row, cdc)
	if !r.excludesChange(tablefmt.ChangeOp) {
		addText(tree, cdc, tablefmt.ChangeOp, e.op.code)
	}
	if !r.excludesChange(tablefmt.ChangeTime) {
		setMillis(tree.Add(cdc, tablefmt.ChangeTime), e.millis)
	}
	if !r.excludesChange(tablefmt.ChangeLogPosition) {
		field := tree.Add(cdc, tablefmt.ChangeLogPosition)
		field.Type = iceberg.BinaryType{}
		setRaw(field, position)
	}
	return cdc
}

// mirrorModel is [Rules.keyedModel] for `mirror: debezium`. Only the record's values tell which kind of event it is.
func (r *Rules) mirrorModel(tree *decode.Tree, record, model *Record) (*decode.Value, *column.RecordError) {
	if ChangesNoRow(record.Value, record.Key) {
		return newObject(tree), nil
	}
	e, recordErr := r.readEvent(tree, record)
	if recordErr != nil {
		return nil, recordErr
	}
	key := r.decodedKey(tree, model)
	if e.isDocument || e.key == nil {
		key = nil // The schema of a document's key does not describe its _id.
	}
	if record.Value == nil && r.key != nil {
		deleted, _ := r.deletedBy(tree, model, key)
		return deleted, nil
	}
	image := model.Value
	if e.isEnvelope {
		image = model.Value.Field("after")
	}
	if !isObject(image) || model.Value.Type == nil {
		// Only the key has a schema, or the row is text.
		image = newObject(tree)
	}
	if record.Key == nil || record.Key.Type == nil || record.Key.Kind == decode.Bytes {
		key = nil
	}
	image = withKey(tree, image, key, r.key == nil)
	if record.Value == nil || record.Value.Type == nil {
		row := newObject(tree)
		r.paths.projectMembers(tree, row, image, false)
		return row, nil
	}
	e.before = nil
	row := r.shaped(tree, image, r.copySource(tree, model, &e, image))
	for member := row.First; member != nil; member = member.Next {
		// An update may leave out any column. The table's identifier fields stay required.
		member.Nullable = true
	}
	e.millis = nil
	r.addChange(tree, row, &e, nil)
	return row, nil
}
