package pipeline

import (
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/route"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/shape"
)

// This file converts a record for a keyed table. A deleted key goes through the table's own columns, so that it has
// exactly the value that a row with that key stores.

// WrongKey is the reason of a record whose Kafka key has other columns than its table's key, or other values than its
// row. Dead-letter tables store it.
const WrongKey column.Reason = "wrong_key"

// removal describes the delete or truncate that a table converted last.
type removal struct {
	// paths names the key's columns, for any kind of record.
	paths []path
	// key has the values of the table's key columns. Their bytes lie in data.
	key                      []column.Value
	data, order, logPosition []byte
}

// mayTakeFastPath reports whether a value's columns are all that the table needs to know of the record.
func (t *Table) mayTakeFastPath(record *Record) bool {
	return t.keyed == nil || t.key != nil && t.keyed.filtered != record
}

// convertChoice is [Table.convert] for a keyed table. It also returns the failure of routing, if that counts: a rule
// about a mirror's rows may well fail on a delete or a truncate, which apply whatever the rule says.
func (t *Table) convertChoice(choice route.Choice, partition int32, record *Record) (conversion, *column.RecordError) {
	t.keyed.filtered = nil
	if choice.Filtered {
		t.keyed.filtered = record
	}
	if choice.RecordError == nil {
		return t.convert(partition, record), nil
	}
	if t.keyed.mirror {
		if v := t.convert(partition, record); v.need != nil || v.recordErr == nil && v.rowless {
			return v, nil
		}
		t.rows.Rollback()
	}
	return conversion{recordErr: choice.RecordError}, choice.RecordError
}

func (t *Table) convertKeyed(partition int32, record *Record, decoded *shape.Record) conversion {
	filtered := t.keyed.filtered == record
	change, recordErr := t.shaping.Change(t.source.tree, decoded, t.plan)
	if filtered && recordErr != nil && (recordErr.Reason == column.NotAnObject ||
		recordErr.Reason == column.NotAChange || t.keyed.columns == nil && record.Key == nil) {
		return conversion{rowless: true} // The record was decoded and has no key, so it takes no row's place.
	}
	if recordErr != nil || change.IsMarker() {
		return conversion{recordErr: recordErr, rowless: true}
	}
	t.removal.order = t.removal.order[:0]
	t.removal.logPosition = append(t.removal.logPosition[:0], change.LogPosition...)
	if change.Truncates {
		return conversion{rowless: true, truncates: true}
	}
	if recordErr := t.notePaths(change.Key); recordErr != nil {
		return conversion{recordErr: recordErr}
	}
	if filtered && change.Row != nil {
		// If the update also changed the key, the old key is the one that may have a row.
		if change.Deleted == nil {
			return t.convertDelete(partition, record, decoded, &change)
		}
		change.Row = nil
	}
	var deleted conversion
	if change.Deleted != nil {
		deleted = t.convertDelete(partition, record, decoded, &change)
		if deleted.recordErr != nil || change.Row == nil {
			return deleted
		}
	}
	if recordErr := t.checkNewKey(change.Row); recordErr != nil {
		return conversion{recordErr: recordErr, keyless: true}
	}
	v := t.convertRow(partition, record, decoded, change.Row, change.Schemaless)
	v.lack, v.deletes = v.lack.Merge(deleted.lack), deleted.deletes
	return v
}

// notePaths finds the record's key columns. names is set if a mirror takes them from the record's key.
func (t *Table) notePaths(names []string) *column.RecordError {
	switch {
	case t.key == nil && t.keyed.columns == nil:
		t.removal.paths, t.base.Essential = topLevel(names), slices.Concat(t.growth.Essential, names)
	case t.key == nil:
		t.removal.paths = t.keyed.columns
	case len(names) > 0 && !t.key.isNamed(t.base.Layout, names):
		return column.RecordErrorf(WrongKey, "the record's key has the columns %s, and the table's has %s; a table's "+
			"key cannot change, so take a new snapshot into a new table, or set key to the table's columns",
			column.Public(listed(topLevel(names))), column.Public(listed(t.key.paths)))
	default:
		t.removal.paths = t.key.paths
	}
	return nil
}

// convertDelete fills t.removal with the key of change.Deleted or, if that is nil, with the key and the order value of
// change.Row. It leaves no open row.
func (t *Table) convertDelete(partition int32, record *Record, decoded *shape.Record, change *shape.Change) conversion {
	defer t.rows.Rollback()
	root, fields, paths := t.base.Layout.Root, change.Deleted, t.removal.paths
	ofRow := fields == nil
	if ofRow {
		fields = t.underColumnNames(decoded, change.Row)
	}
	key := t.pick(root, fields, paths)
	v := conversion{rowless: true, deletes: true, recordErr: t.checkNewKey(key)}
	if v.recordErr == nil && record.Value == nil && t.keyed.textKey {
		v.recordErr = t.readTextKey(valueAt(key, paths[0]))
	}
	if v.recordErr == nil {
		t.plan.Schemaless = change.Schemaless
		v.lack, v.recordErr = t.plan.AppendSome(t.rows, key)
	}
	if v.recordErr == nil && v.lack == nil && t.key != nil {
		v.recordErr = t.readKey()
	}
	switch {
	case v.recordErr != nil && ofRow && slices.Contains(noSuchKey, v.recordErr.Reason):
		return conversion{rowless: true}
	case v.recordErr != nil:
		return v
	case ofRow && t.keyed.order != nil:
		t.plan.Schemaless, paths = change.Schemaless, append(slices.Clip(paths), t.keyed.order)
		var lack *schema.Sample
		lack, v.recordErr = t.plan.AppendSome(t.rows, t.pick(root, fields, paths[len(paths)-1:]))
		v.lack = v.lack.Merge(lack)
		if v.recordErr == nil && v.lack == nil && t.key != nil {
			v.recordErr = t.readOrder(partition, record)
		}
	}
	if t.key == nil {
		v.lack = t.declareDeleted(decoded, paths).Merge(v.lack)
	}
	if v.recordErr == nil && v.lack != nil {
		v.recordErr = t.base.Check(v.lack)
	}
	return v
}

// noSuchKey lists the reasons which show that no row of the table has a filtered record's key.
var noSuchKey = []column.Reason{column.MissingValue, column.WrongType, column.OutOfRange}

// readKey copies the key out of the open row.
func (t *Table) readKey() *column.RecordError {
	r := &t.removal
	r.key, r.data = r.key[:0], r.data[:0]
	for _, node := range t.key.columns {
		value, found := t.rows.Last(node)
		if !found {
			return node.Refuse(column.MissingValue, "")
		}
		r.data = append(r.data, value.Bytes...)
		r.key = append(r.key, column.Value{Num: value.Num, Bytes: r.data[len(r.data)-len(value.Bytes):]})
	}
	return nil
}

// readOrder copies the order value out of the open row. The order column may be part of the origin column.
func (t *Table) readOrder(partition int32, record *Record) *column.RecordError {
	if recordErr := t.origin.append(t.rows, partition, record); recordErr != nil {
		return recordErr
	}
	t.removal.order = t.key.appendOrder(t.removal.order, t.rows)
	return t.key.checkOrder(t.rows)
}

// declareDeleted returns the columns that the writer schemas of a delete ask for. A mirror's delete describes its whole
// row. Any other record may be of a kind that the table never takes, so only paths count.
func (t *Table) declareDeleted(decoded *shape.Record, paths []path) *schema.Sample {
	if writersOf(decoded) == (writers{}) {
		return nil
	}
	model, recordErr := t.shaping.Model(t.source.tree, *decoded)
	if recordErr != nil {
		return nil // The values still give types.
	}
	if !t.keyed.mirror {
		model = t.pick(t.base.Layout.Root, model, paths)
	}
	lack, _ := t.plan.Declare(model)
	return lack
}

// underColumnNames renames a filtered row's Protobuf fields to their columns, if the key cannot be found otherwise.
func (t *Table) underColumnNames(decoded *shape.Record, row *decode.Value) *decode.Value {
	lacks := func(p path) bool { return valueAt(row, p) == nil }
	if t.numbering == nil || decoded.Value.Type == nil || !slices.ContainsFunc(t.removal.paths, lacks) {
		return row
	}
	model, recordErr := t.shaping.Model(t.source.tree, *decoded)
	if recordErr != nil {
		return row
	}
	// A numbering of its own keeps this record's numbers out of the table's schema.
	aliases, _ := t.plan.Match(schema.NewNumbering(t.bound, t.base.Layout, true), t.source.tree, model)
	return aliases.Apply(t.source.tree, row)
}

// pick returns the members of an object that lie on paths. node is the object's struct, or nil if it has none yet.
func (t *Table) pick(node *column.Node, object *decode.Value, paths []path) *decode.Value {
	follow := func(name string) *column.Node {
		if node == nil {
			return nil
		}
		return node.Select(name, (*column.Node).Follow)
	}
	picked := t.source.tree.New()
	picked.Open(decode.Object)
	for member := object.First; member != nil; member = member.Next {
		own, whole := follow(member.Name), false
		var inner []path
		for _, p := range paths {
			if strings.EqualFold(p[0], member.Name) || own != nil && own == follow(p[0]) {
				whole = whole || len(p) == 1
				if !whole {
					inner = append(inner, p[1:])
				}
			} else if len(p) > 1 && strings.EqualFold(p.String(), member.Name) {
				whole = true
			}
		}
		switch {
		case whole || inner != nil && member.Kind != decode.Object:
			t.source.tree.Add(picked, member.Name).Become(member)
		case inner != nil:
			t.source.tree.Add(picked, member.Name).Become(t.pick(own, member, inner))
		}
	}
	return picked
}

// valueAt is [path.find] for a row.
func valueAt(row *decode.Value, p path) *decode.Value {
	if whole := row.Field(p.String()); whole != nil {
		return whole
	}
	return row.At(p...)
}

// isTyped reports whether the table or a hint says which type a column has.
func (t *Table) isTyped(p path) bool {
	return p.find(t.base.Layout.Root, (*column.Node).Follow) != nil || t.growth.Hint.Sample(p.String()) != nil
}

// checkNewKey refuses a row that could not give the table its key. Once the table has one, its columns refuse the same.
func (t *Table) checkNewKey(row *decode.Value) *column.RecordError {
	if t.key != nil {
		return nil
	}
	for _, p := range t.removal.paths {
		switch value := valueAt(row, p); {
		case value == nil || value.Kind == decode.Null:
			return column.RecordErrorf(column.MissingValue, "the record has no value for the key column %.200q",
				column.Public(p))
		case t.isTyped(p):
		case value.IsContainer() || value.Kind == decode.Float || value.Kind == decode.Double ||
			value.Kind == decode.Number && !column.IsInteger(value.Bytes):
			return column.RecordErrorf(column.WrongType, "the key column %.200q would hold %.60s, but a key is never "+
				"floating-point or nested; name other fields in key, or choose a decimal or a string in columns.types",
				column.Public(p), value.AppendJSON(nil))
		}
	}
	return nil
}

// readTextKey gives the raw key of a tombstone a type, in case it has no column yet. It refuses a key that seems to be
// in another format, since as text that key would match no row.
func (t *Table) readTextKey(key *decode.Value) *column.RecordError {
	if key == nil || key.Kind != decode.Text && key.Kind != decode.Bytes || !key.Verbatim && key.Kind == decode.Text {
		return nil
	}
	node := t.removal.paths[0].find(t.base.Layout.Root, (*column.Node).Follow)
	if t.keyed.copiesKey || node != nil && node.TakesBase64() || key.Kind == decode.Bytes && node != nil {
		key.Type = iceberg.BinaryType{}
		return nil
	}
	text := key.Bytes
	quoted := len(text) > 1 && (text[0] == '"' && text[len(text)-1] == '"' || text[0] == '{' && text[1] == '"')
	if key.Kind == decode.Bytes || quoted || len(text) > 0 && text[0] == 0 {
		return column.RecordErrorf(column.WrongType, "the tombstone's key, %.60q, is no plain text for the key column "+
			"%.200q; set key-format, or give the key's field that name", text, column.Public(t.removal.paths[0]))
	}
	if node == nil {
		key.Type = iceberg.StringType{}
		number, err := strconv.ParseInt(string(text), 10, 64)
		if err == nil && strconv.FormatInt(number, 10) == string(text) {
			key.Type = iceberg.Int64Type{}
		}
	}
	return nil
}
