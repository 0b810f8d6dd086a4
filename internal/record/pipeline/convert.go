package pipeline

import (
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/shape"
	"github.com/icefence/icefence/internal/record/spec"
)

// maxWriters bounds a table's caches of writer schemas.
const maxWriters = 1024

// readRules is how a table reads records, whatever its schema. It is zero for dead letters and deletes.
type readRules struct {
	source   *source
	shaping  *shape.Rules
	growth   schema.Rules
	limits   spec.Limits
	evolve   bool
	byNumber bool
	// keyed is nil unless the settings give the table a key.
	keyed *keyRules
}

func newReadRules(from *source, settings spec.Pipeline) (readRules, error) {
	hint, err := schema.NewHint(settings.Columns.Types, settings.Columns.Units)
	if err != nil {
		return readRules{}, err
	}
	essential := essentialPaths(settings)
	hint.KeepStructs(essential)
	likeConnect, unity := settings.Columns.Mapping == spec.MappingConnect, settings.Vendor == spec.Unity
	unrecorded := control.Declared
	if from.plainJSON {
		unrecorded = control.Guessed
	}
	return readRules{
		source: from, shaping: shape.NewRules(settings, &json.Decoder{}), keyed: newKeyRules(settings),
		limits: settings.Limits, evolve: settings.Columns.Evolve, byNumber: followsNumbers(settings),
		growth: schema.Rules{
			MaxColumns: settings.Limits.Columns, Lowercase: settings.Columns.Lowercases(), Hint: hint,
			LikeConnect: likeConnect,
			// An archive's objects must keep one type for a field.
			TimeAsText: unity || !settings.Archives(), NoFixedWidth: unity,
			EntriesAsList: settings.Archives(), InfersMaps: !settings.Archives() && !likeConnect,
			// An archive has no schema that outlasts a process.
			StoresMeasures: settings.Columns.Evolve && !settings.Archives(),
			Widens:         settings.Columns.Evolve && !settings.Archives(),
			Rescues:        settings.Rescues(), Unrecorded: unrecorded, Essential: essential,
		},
	}, nil
}

// conversion is the result of converting a record for a table. With no need and no record error, the record has been
// appended as an open row.
type conversion struct {
	need      decode.Need
	recordErr *column.RecordError
	// lack describes the columns that the table must get first. If it is set, the open row is incomplete.
	lack *schema.Sample
	// For a keyed table, rowless says that the record gives no row. deletes and truncates say that the table's removal
	// describes the record. A record that changes a key both deletes and has a row.
	rowless, deletes, truncates bool
	// keyless says that recordErr refuses a row which could not give the table its key.
	keyless bool
	// lacksRescued says that the row has rescued values, and the table no column for them. The open row is incomplete.
	lacksRescued bool
	// awaits says that the record has recordErr only until the widenings that the table has noted are made.
	awaits bool
}

// writers are the writer schemas of a record's value and key.
type writers [2]iceberg.Type

func (t *Table) convert(partition int32, record *Record) (v conversion) {
	defer func() {
		if v.recordErr != nil || v.need != nil {
			t.rows.Rollback()
		}
	}()
	defer catch(&v.recordErr)
	if !t.noted.isEmpty() {
		t.noted.reset()
	}
	v.recordErr = record.checkSize(t.limits.RecordSize)
	if v.recordErr != nil {
		return v
	}
	v = t.convertValue(partition, record)
	if t.key != nil && t.keyed.checksKafkaKey && record.Key != nil && v == (conversion{}) {
		return t.checkKafkaKey(partition, record)
	}
	return v
}

// isPlainJSON reports whether values take the fast path of a [json.Plan].
func (t *Table) isPlainJSON() bool { return t.source.plainJSON && t.shaping.IsPlain() }

func (t *Table) convertValue(partition int32, record *Record) conversion {
	binding, cells, tried := t.early.binding, t.early.cells, t.early.record != nil
	if tried {
		t.early = earlyRow{}
		if binding == nil || !t.mayTakeFastPath(record) {
			t.rows.Rollback()
		}
	}
	t.favour = min(t.favour+2, maxFavour)
	if !t.mayTakeFastPath(record) || record.Value == nil {
		return t.convertDecoded(partition, record)
	}
	isPlain := binding == nil && t.isPlainJSON()
	if !tried && !isPlain {
		binding, cells = t.takeShortcut(partition, record)
	}
	switch {
	case binding != nil:
		t.noteWidenings()
		return conversion{recordErr: t.finishRow(partition, record, cells)}
	case !isPlain:
		return t.convertDecoded(partition, record)
	}

	outcome, recordErr := t.jsonPlan.Append(t.rows, record.Value)
	switch {
	case recordErr == nil && !outcome.Extra:
		return conversion{recordErr: t.finishRow(partition, record, outcome.Cells)}
	case recordErr == nil, recordErr.Reason == column.WrongType, recordErr.Reason == column.OutOfRange,
		recordErr.Reason == column.DuplicateKey, recordErr.Reason == column.MissingValue:
		// A new, wider or hinted column may take the value. If no such column exists, the general path gives the better
		// message.
		t.rows.Rollback()
		return t.convertDecoded(partition, record)
	}
	return conversion{recordErr: recordErr}
}

// readsKeyOf reports whether the table needs the record's key, which a tombstone deletes by.
func (t *Table) readsKeyOf(record *Record) bool {
	return t.shaping.ReadsKey() || t.keyed != nil && record.Value == nil
}

func (t *Table) convertDecoded(partition int32, record *Record) conversion {
	value, key := t.source.valueOf(record), &decoded{}
	if value.need != nil || value.recordErr != nil {
		return conversion{need: value.need, recordErr: value.recordErr}
	}
	if t.readsKeyOf(record) {
		key = t.source.keyOf(record)
		if key.need != nil || key.recordErr != nil {
			return conversion{need: key.need, recordErr: key.recordErr}
		}
	}
	decoded := shape.Record{
		Topic: t.topic, Partition: partition, Offset: record.Offset, TimestampMs: record.TimestampMs, Key: key.root,
		Value: value.root, Headers: record.Headers,
	}
	if t.keyed != nil {
		return t.convertKeyed(partition, record, &decoded)
	}
	row, recordErr := t.shaping.Apply(t.source.tree, &decoded)
	if recordErr != nil {
		return conversion{recordErr: recordErr}
	}
	return t.convertRow(partition, record, &decoded, row, t.shaping.SchemalessOf(&decoded))
}

// convertRow appends the row that the table's rules made of a decoded record.
func (t *Table) convertRow(
	partition int32, record *Record, decoded *shape.Record, row *decode.Value, schemaless shape.Schemaless,
) conversion {
	declared, recordErr := t.declare(*decoded)
	if recordErr != nil {
		return conversion{recordErr: recordErr}
	}

	if t.aliases != nil {
		row = t.aliases[writersOf(decoded)].Apply(t.source.tree, row)
	}
	full := t.growth.Rescues && declared == nil && (t.base.IsFull() || t.overflowing[writersOf(decoded)])
	found, cells, recordErr := t.appendRow(decoded, row, schemaless, full)
	lack := t.base.Fit(declared.Merge(found))
	if found != nil && lack == nil && recordErr == nil {
		// The table has room for none of the row's new fields.
		t.rows.Rollback()
		lack, cells, recordErr = t.appendRow(decoded, row, schemaless, true)
	}
	v := conversion{awaits: t.plan.Awaits()}
	switch {
	case recordErr == nil:
		v.lacksRescued = !t.keepRescued()
		recordErr = t.finishRow(partition, record, cells)
	case v.awaits:
		t.noteWidenings()
	case declared != nil && (recordErr.Reason == column.TooManyColumns || recordErr.Reason == column.DuplicateKey):
		// Inference can fail on a value that its declared column, a map or a string, will take.
		recordErr = nil
	}
	if recordErr == nil && lack != nil {
		recordErr = t.base.Check(lack)
	}
	v.lack, v.recordErr = lack, recordErr
	return v
}

// appendRow is [shape.Plan.Append], which also asks for required columns to become optional if the writer schema lets
// them be null. full says that fields with no column are rescued.
func (t *Table) appendRow(
	decoded *shape.Record, row *decode.Value, schemaless shape.Schemaless, full bool,
) (lack *schema.Sample, cells int, recordErr *column.RecordError) {
	t.plan.Schemaless, t.plan.Full = schemaless, full
	lack, cells, recordErr = t.plan.Append(t.rows, row)
	if recordErr != nil && recordErr.Reason == column.MissingValue && decoded.Value != nil &&
		decoded.Value.Type != nil {
		if model, refused := t.shaping.Model(t.source.tree, *decoded); refused == nil {
			t.rows.Rollback()
			t.plan.Schemaless = schemaless
			model = t.aliases[writersOf(decoded)].Apply(t.source.tree, model)
			lack, cells, recordErr = t.plan.AppendNullable(t.rows, row, model)
		}
	}
	if recordErr != nil {
		return nil, 0, recordErr
	}
	return lack, cells, nil
}

// declare returns the columns that the table lacks for the record's writer schemas, whatever the record's values are.
func (t *Table) declare(record shape.Record) (*schema.Sample, *column.RecordError) {
	types := writersOf(&record)
	if types == (writers{}) || t.compatible[types] {
		return nil, nil
	}
	model, recordErr := t.shaping.Model(t.source.tree, record)
	if recordErr != nil {
		return nil, recordErr
	}
	lack, recordErr := t.declareByNumber(types, model)
	if lack == nil && recordErr == nil {
		if t.compatible == nil || len(t.compatible) == maxWriters {
			t.compatible = map[writers]bool{}
		}
		t.compatible[types] = true
	}
	return lack, recordErr
}
