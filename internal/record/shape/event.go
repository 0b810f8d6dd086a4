package shape

import (
	"bytes"
	"slices"
	"strings"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
)

// This file tells apart the records that a mirror may find in Debezium's topics.

// The fields that Debezium's flattening transforms add to a row.
const (
	addedPrefix  = "__"
	deletedField = "__deleted"
	opField      = "__op"
)

// routerPrefix starts the field that Debezium's topic router adds to a key. It tells apart the tables that share a
// topic.
const routerPrefix = "__dbz__"

var envelopeFields = []string{
	"before", "after", "source", "op", "ts_ms", "ts_us", "ts_ns", "transaction", "updateDescription", "patch", "filter",
}

// event is an envelope, a flattened row or a tombstone, in one form.
type event struct {
	op operation
	// key is an Object under the source's column names, a primitive, or nil.
	key *decode.Value
	// before and after are Objects or nil. A flattened row is after, or before if it is marked as deleted.
	before, after *decode.Value
	// source has the change's place in the log, and millis is when Debezium handled it. Either may be nil.
	source, millis *decode.Value
	// isEnvelope is false for a flattened row, and isMarked says that such a row has a field that can mark a delete.
	isEnvelope, isMarked bool
	// isDocument says that the event is MongoDB's.
	isDocument bool
}

// ChangesNoRow reports whether a mirror drops a value: a heartbeat, a transaction marker, a schema change or a logical
// message. Either argument may be nil.
func ChangesNoRow(value, key *decode.Value) bool {
	if IsMarker(value) {
		// A flattened row may have no other column than ts_ms, which is then its key.
		return key == nil || payloadOf(key).Field(value.First.Name) == nil || value.Field("status") != nil
	}
	if value == nil || value.Kind != decode.Object || !hasConnector(value) || value.Field(documentID) != nil {
		return false
	}
	if op := value.Field("op"); op != nil {
		return string(op.Bytes) == "m" && value.Field("message") != nil
	}
	return value.Field("ddl") != nil || value.Field("tableChanges") != nil
}

func hasConnector(value *decode.Value) bool {
	source := value.Field("source")
	return isObject(source) && source.Field("connector") != nil
}

func isObject(v *decode.Value) bool { return v != nil && v.Kind == decode.Object }

// readEvent reads a record that [ChangesNoRow] has passed.
func (r *Rules) readEvent(tree *decode.Tree, record *Record) (event, *column.RecordError) {
	value := record.Value
	e := event{op: operations["d"], key: r.decodedKey(tree, record)}
	if e.key != nil && !e.key.IsContainer() && bytes.HasPrefix(e.key.Bytes, []byte("Struct{")) {
		e.key = nil // Kafka Connect's StringConverter writes a key in a form that cannot be read back.
	}
	if value == nil {
		r.readTombstoneKey(tree, &e)
		return e, nil
	}
	var recordErr *column.RecordError
	e.isEnvelope, recordErr = r.isEnvelope(value, e.key)
	switch {
	case recordErr != nil:
		return e, recordErr
	case !e.isEnvelope:
		return e, r.readFlattened(tree, &e, value)
	}
	e.op, recordErr = operationOf(record)
	if recordErr != nil {
		return e, recordErr
	}
	e.source, e.millis = value.Field("source"), value.Field("ts_ms")
	if isDocumentEvent(value) {
		return e, r.readDocuments(tree, &e, value)
	}
	e.before, e.after = objectOrNil(value.Field("before")), objectOrNil(value.Field("after"))
	if e.op.image == "after" && e.after == nil {
		return e, noImage(e.op)
	}
	return e, nil
}

func objectOrNil(v *decode.Value) *decode.Value {
	if isObject(v) {
		return v
	}
	return nil
}

// isEnvelope tells an envelope from a flattened row, whose columns may have the names of an envelope's fields.
func (r *Rules) isEnvelope(value, key *decode.Value) (bool, *column.RecordError) {
	switch {
	case value.Kind != decode.Object:
		return false, notAnObject(value)
	case isWrapped(value):
		return false, wrappedInPayload()
	}
	var op *decode.Value
	nested, foreign := false, false
	for member := value.First; member != nil; member = member.Next {
		switch member.Name {
		case deletedField, opField:
			return false, nil
		case "iodebeziumop":
			return false, column.RecordErrorf(column.NotAChange,
				"the record is a CloudEvent, which mirror cannot read; give the connector another value.converter")
		case "op":
			op = member
		case "before", "after", "source":
			nested = nested || member.Kind == decode.Object
		default:
			foreign = foreign || !slices.Contains(envelopeFields, member.Name)
		}
	}
	switch {
	case op == nil || op.Kind != decode.Text:
		return false, nil
	case nested && !foreign:
		return true, nil
	case !r.holdsKey(value, key):
		return nested || !foreign, nil
	case hasConnector(value):
		return false, column.RecordErrorf(column.NotAChange,
			"the record has both an envelope's op and source, and the key's columns, so it may be an envelope or a "+
				"flattened row; mark flattened rows with delete.tombstone.handling.mode=rewrite, or add no key column "+
				"to envelopes")
	}
	return false, nil
}

// holdsKey reports whether a value has one of the key's columns, as a flattened row does.
func (r *Rules) holdsKey(value, key *decode.Value) bool {
	if isObject(key) {
		for member := key.First; member != nil; member = member.Next {
			if value.Field(member.Name) != nil {
				return true
			}
		}
	}
	if soleID(key) != nil && value.Field(documentID) != nil {
		return true
	}
	for member := value.First; member != nil && r.key != nil; member = member.Next {
		if r.isKeyColumn(r.shapedName(member.Name)) {
			return true
		}
	}
	return false
}

// readFlattened reads a row of ExtractNewRecordState or ExtractNewDocumentState.
func (r *Rules) readFlattened(tree *decode.Tree, e *event, value *decode.Value) *column.RecordError {
	// Without __op, an insert cannot be told from an update.
	e.op, e.source = operations["u"], newObject(tree)
	deleted := false
	for member := value.First; member != nil; member = member.Next {
		name, added := strings.CutPrefix(member.Name, addedPrefix)
		var recordErr *column.RecordError
		switch {
		case !added:
		case member.Name == deletedField:
			e.isMarked = true
			deleted, recordErr = readDeleted(member)
		case member.Name == opField && member.Kind != decode.Null:
			e.isMarked = true
			e.op, recordErr = operationNamed(member)
		case name == "ts_ms":
			e.millis = member
		default:
			adopt(tree, e.source, strings.TrimPrefix(name, "source_"), member)
		}
		if recordErr != nil {
			return recordErr
		}
	}
	if deleted {
		e.op = operations["d"]
	}
	r.readFlattenedKey(tree, e, value)
	switch e.op.image {
	case "before":
		e.before = value
	case "after":
		e.after = value
		if isObject(e.key) && r.key == nil && !r.holdsKey(value, e.key) {
			return column.RecordErrorf(column.NotAChange, "the record is neither an envelope of Debezium nor a "+
				"flattened row with its key's columns; exclude its topic, or drop it with drop-if")
		}
	}
	return nil
}

func readDeleted(marker *decode.Value) (bool, *column.RecordError) {
	var text [8]byte
	switch string(marker.AppendText(text[:0])) {
	case "true":
		return true, nil
	case "false", "null":
		return false, nil
	}
	return false, column.RecordErrorf(column.NotAChange, "%s is %s, but must be true or false",
		column.Public(deletedField), shown(marker))
}
