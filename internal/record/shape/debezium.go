package shape

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/tablefmt"
)

type operation struct {
	code []byte
	// image names the envelope's field that has the row, if any does.
	image string
	// whole says that the row was read from the table, so no value of it is a placeholder.
	whole bool
}

var operations = map[string]operation{
	"c": {[]byte(tablefmt.OpInsert), "after", false}, "r": {[]byte(tablefmt.OpInsert), "after", true},
	"u": {[]byte("U"), "after", false},
	"d": {[]byte(tablefmt.OpDelete), "before", false}, "t": {[]byte(tablefmt.OpTruncate), "", false},
}

// notPosition lists the fields of an envelope's source that do not say where in the database's log the change is.
// A query may hold the values of excluded columns.
var notPosition = []string{"version", "connector", "name", "db", "schema", "table", "query"}

// unwrapDebezium returns the changed row with its change column. A tombstone is a delete of its key.
func (r *Rules) unwrapDebezium(tree *decode.Tree, record *Record) (*decode.Value, *column.RecordError) {
	envelope := record.Value
	op, recordErr := operationOf(record)
	if recordErr != nil {
		return nil, recordErr
	}
	row := tree.New()
	row.Open(decode.Object)
	switch image := envelope.Field(op.image); {
	case op.image == "" || envelope == nil:
	case image != nil && image.Kind == decode.Object:
		(&pathNode{}).projectMembers(tree, row, image, true)
	case record.isModel:
	case op.image == "before" && (image == nil || image.Kind == decode.Null) && record.Key != nil:
		// Some sources send no old row. The key still says which row was deleted.
	default:
		return nil, noImage(op)
	}

	change := tree.Add(row, tablefmt.ChangeColumn)
	change.Open(decode.Object)
	addText(tree, change, tablefmt.ChangeOp, op.code)
	setMillis(tree.Add(change, tablefmt.ChangeTime), envelope.Field("ts_ms"))
	tree.Add(change, tablefmt.ChangeOffset).SetInt(record.Offset)
	source := envelope.Field("source")
	if source != nil && source.Kind == decode.Object {
		name := sourceName(tree, source)
		addText(tree, change, tablefmt.ChangeSource, name)
		addText(tree, change, tablefmt.ChangeTarget, name)
	}
	if record.Key != nil {
		key := r.changeKey(tree, record.Key, envelope.Field(op.image))
		tree.Add(change, tablefmt.ChangeKey).Become(key)
	}
	if source != nil && source.Kind == decode.Object {
		addPosition(tree, tree.Add(change, tablefmt.ChangePosition), source)
	}
	if r.listsUnchanged && !op.whole {
		r.clearUnchanged(tree, row, change)
	}
	return row, nil
}

// markerFields lists the fields of a heartbeat, followed by the additional fields of a transaction marker.
var markerFields = []string{"ts_ms", "ts_us", "ts_ns", "status", "id", "event_count", "data_collections"}

// IsMarker reports whether a value, which may be nil, is a heartbeat of Debezium or marks a transaction's start or end.
func IsMarker(value *decode.Value) bool {
	if value == nil || value.Kind != decode.Object || value.First == nil {
		return false
	}
	heartbeat := true
	for member := value.First; member != nil; member = member.Next {
		at := slices.Index(markerFields, member.Name)
		if at < 0 {
			return false
		}
		heartbeat = heartbeat && at < slices.Index(markerFields, "status")
	}
	status := value.Field("status")
	return heartbeat || status != nil && value.Field("event_count") != nil &&
		(string(status.Bytes) == "BEGIN" || string(status.Bytes) == "END")
}

func isImage(name string) bool {
	return strings.EqualFold(name, "before") || strings.EqualFold(name, "after")
}

func operationOf(record *Record) (operation, *column.RecordError) {
	op := record.Value.Field("op")
	switch {
	case record.Value == nil:
		return operations["d"], nil
	case record.isModel:
		return operations["c"], nil
	case op == nil && record.Value.At("payload", "op") != nil:
		return operation{}, wrappedInPayload()
	case op == nil || op.Kind != decode.Text:
		return operation{}, column.RecordErrorf(column.NotAChange,
			"unwrap is debezium, but the record has no op; exclude its topic, or drop it with drop-if")
	}
	return operationNamed(op)
}

func wrappedInPayload() *column.RecordError {
	return column.RecordErrorf(column.NotAChange,
		"the change is wrapped in schema and payload; set format to connect-json")
}

func noImage(op operation) *column.RecordError {
	return column.RecordErrorf(column.NotAChange, "the change has op %s, but its %q is no object",
		column.Public(op.code), column.Public(op.image))
}

func operationNamed(op *decode.Value) (operation, *column.RecordError) {
	known, ok := operations[string(op.Bytes)]
	if !ok {
		return operation{}, column.RecordErrorf(column.NotAChange,
			"the record has op %.20q, which changes no row; drop it with drop-if", op.Bytes)
	}
	return known, nil
}

func setMillis(ts, millis *decode.Value) {
	if millis != nil {
		ts.Become(millis)
	}
	ts.Type = iceberg.TimestampTzType{}
	if count, whole := ts.Whole(); whole {
		ts.SetTime(decode.TimestampTz, count, column.Millis)
	}
}

// sourceNames returns a change's database and table names. If the database has schemas, db is the schema's name
// instead.
func sourceNames(source *decode.Value) (db, table []byte) {
	text := func(name string) []byte {
		if member := source.Field(name); member != nil && member.Kind == decode.Text {
			return member.Bytes
		}
		return nil
	}
	db = text("schema")
	if len(db) == 0 {
		db = text("db")
	}
	return db, text("table")
}

func appendSourceName(dst []byte, source *decode.Value) []byte {
	db, table := sourceNames(source)
	return append(append(append(dst, db...), '.'), table...)
}

func sourceName(tree *decode.Tree, source *decode.Value) []byte {
	var name [128]byte
	return tree.Keep(appendSourceName(name[:0], source))
}

func addPosition(tree *decode.Tree, position, source *decode.Value) {
	position.Open(decode.Object)
	for member := source.First; member != nil; member = member.Next {
		if !slices.Contains(notPosition, member.Name) {
			tree.Add(position, member.Name).Become(member)
		}
	}
}
