package shape

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
	"github.com/icefence/icefence/internal/typename"
)

// tombstoneColumn is true in the row of a tombstone that is kept.
const tombstoneColumn = "_tombstone"

// maxMarked bounds how many writer schemas the rules remember.
const maxMarked = 1024

// Record is a decoded record, or its model.
type Record struct {
	Topic     []byte
	Partition int32
	Offset    int64
	// TimestampMs is negative if the record has no timestamp.
	TimestampMs int64
	// Key is nil if the record has no key. Value is nil for a tombstone.
	Key, Value *decode.Value
	Headers    []decode.Header
	isModel    bool
}

// Rules are one table's settings for the fields of its rows.
type Rules struct {
	// debezium is set for a change log, and mirror for a keyed table of Debezium's changes.
	debezium, mirror, likeConnect, lowercase bool
	// key is the `key` setting, with its paths split in keyPlaces. knownKey is key, or else the names of the table's
	// identifier fields. keyScratch backs [Change.Key].
	key, knownKey, keyScratch []string
	keyPlaces                 []destination
	// decimals is debezium.decimals.
	decimals string
	// listsUnchanged says that Debezium's placeholders become NULL.
	listsUnchanged bool
	// table is the schema that rows are for.
	table *iceberg.Schema
	// leavesOut says that include or exclude is set, and hidesColumns that they reach beyond the change column.
	leavesOut, hidesColumns bool
	paths                   pathNode
	// namedKey is what the paths say of a change's key itself.
	namedKey *pathNode
	// marked has the writer schemas that were passed to markMaps, and latest is the last of them.
	marked map[iceberg.Type]bool
	latest iceberg.Type
	// version counts the calls that may have changed what the rules make of a record.
	version int
	// keyParser reads JSON.
	keyParser decode.Decoder
	copies    []copyRule
	sets      []setRule
	// survey is nil in a worker.
	survey *Survey
}

// NewRules reads unwrap and the include, exclude, rename, copy and set of columns, which the config has checked.
// It takes a JSON decoder, to look into raw keys.
func NewRules(settings spec.Pipeline, keyParser decode.Decoder) *Rules {
	columns := settings.Columns
	r := &Rules{debezium: settings.Unwrap == spec.UnwrapDebezium, likeConnect: columns.Mapping == spec.MappingConnect}
	r.keyParser, r.decimals, r.lowercase = keyParser, settings.DebeziumDecimals, columns.Lowercases()
	r.leavesOut, r.hidesColumns = columns.LeavesOut(), columns.LeavesOutOfImages()
	r.mirror = settings.Mirror == spec.MirrorDebezium
	for _, path := range settings.Key {
		r.key, r.keyPlaces = append(r.key, path), append(r.keyPlaces, destinationOf(path))
	}
	r.knownKey = r.key
	if columns.Picks() {
		for _, path := range columns.Include {
			r.paths.at(path, func(p *pathNode) { p.picks = true }).included = true
		}
		if r.debezium {
			r.paths.at(tablefmt.ChangeColumn, nil).included = true
		}
	}
	for _, path := range columns.Exclude {
		r.paths.at(path, nil).excluded = true
	}
	for _, from := range slices.Sorted(maps.Keys(columns.Rename)) {
		r.paths.at(from, nil).rename(from, columns.Rename[from])
	}
	r.namedKey = cmp.Or(r.paths.field(tablefmt.ChangePath(tablefmt.ChangeKey)), &pathNode{})
	for path, hint := range columns.Types {
		if typ, _ := typename.Parse(hint); typ != nil && column.KindOf(typ) == column.Map &&
			r.paths.field(path) != nil {
			r.paths.field(path).isMap = true
		}
	}
	for _, from := range slices.Sorted(maps.Keys(columns.Copy)) {
		r.copies = append(r.copies, newCopyRule(from, columns.Copy[from]))
	}
	for _, to := range slices.Sorted(maps.Keys(columns.Set)) {
		text := columns.Set[to]
		namesSource := (r.debezium || r.mirror) && strings.Contains(text, "{")
		r.sets = append(r.sets, setRule{to: destinationOf(to), text: []byte(text), namesSource: namesSource})
	}
	return r
}

// NoteTable tells the rules which of the table's columns are maps, and whether the table can get new columns. A map
// of a former schema counts too, or a retype to a variant or a string would end the exclusions in its values.
func (r *Rules) NoteTable(schema *iceberg.Schema, former []*iceberg.Schema, frozen bool) {
	r.version++
	r.table, r.listsUnchanged = schema, r.debezium && r.canListUnchanged(schema, frozen)
	for _, each := range append(slices.Clip(former), schema) {
		r.paths.markMaps(&iceberg.StructType{FieldList: each.Fields()})
	}
	if r.mirror && r.key == nil {
		r.knownKey = nil
		for _, id := range schema.IdentifierFieldIDs {
			name, _ := schema.FindColumnName(id)
			r.knownKey = append(r.knownKey, name)
		}
	}
}

// noteWriter tells the rules which fields of a value's writer schema are maps.
func (r *Rules) noteWriter(value *decode.Value) {
	if value == nil || value.Type == nil || value.Type == r.latest {
		return
	}
	r.latest = value.Type
	if r.marked[value.Type] {
		return
	}
	if r.marked == nil || len(r.marked) == maxMarked {
		r.marked = map[iceberg.Type]bool{}
	}
	r.marked[value.Type] = true
	r.version++
	envelope, isStruct := value.Type.(*iceberg.StructType)
	if !r.debezium || !isStruct {
		r.paths.markMaps(value.Type)
	}
	if !r.debezium && !r.mirror || !isStruct {
		return
	}
	for _, field := range envelope.FieldList {
		if isImage(field.Name) {
			r.paths.markMaps(field.Type)
		}
	}
}

// Version changes whenever a [Binding] may have become stale.
func (r *Rules) Version() int { return r.version }

// IsPlain reports whether a record's value is its row as it stands.
func (r *Rules) IsPlain() bool {
	return !r.debezium && !r.mirror && r.decimals == "" && r.paths.fields == nil && r.copies == nil && r.sets == nil &&
		r.survey == nil
}

// ReadsKey reports whether [Rules.Apply] looks at the key. If not, a key need not be readable.
func (r *Rules) ReadsKey() bool {
	return r.debezium || r.mirror ||
		slices.ContainsFunc(r.copies, func(c copyRule) bool { return c.ofKey })
}

// Apply returns the Object that is the record's row. It does not change the record.
func (r *Rules) Apply(tree *decode.Tree, record *Record) (*decode.Value, *column.RecordError) {
	fields := record.Value
	switch {
	case fields != nil && fields.Kind != decode.Object:
		return nil, notAnObject(fields)
	case fields != nil && r.IsPlain():
		return fields, nil
	case r.debezium:
		var recordErr *column.RecordError
		if fields, recordErr = r.unwrapDebezium(tree, record); recordErr != nil {
			return nil, recordErr
		}
	}
	r.noteWriter(record.Value)
	row := r.shaped(tree, fields, record)
	if record.Value == nil {
		tree.Add(row, tombstoneColumn).SetBool(true)
	}
	return row, nil
}

func notAnObject(value *decode.Value) *column.RecordError {
	return column.RecordErrorf(column.NotAnObject, "a record must be an object, but this one is %.60s",
		value.AppendJSON(nil))
}

// shaped applies include, exclude, rename, copy and set to fields, which may be nil.
func (r *Rules) shaped(tree *decode.Tree, fields *decode.Value, record *Record) *decode.Value {
	row := newObject(tree)
	if fields != nil {
		r.paths.projectMembers(tree, row, fields, false)
	}
	if r.debezium && !r.mirror && row.First != nil && r.paths.keeps(r.paths.field(tablefmt.ChangeColumn), false) {
		makeWayFor(row, row.Last())
	}
	for i := range r.copies {
		r.copies[i].apply(tree, row, record)
	}
	for i := range r.sets {
		r.sets[i].apply(tree, row, record)
	}
	if r.survey != nil {
		r.survey.note(&r.paths, fields, record, row)
	}
	return row
}
