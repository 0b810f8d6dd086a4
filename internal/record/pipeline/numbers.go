package pipeline

import (
	"slices"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/shape"
	"github.com/icefence/icefence/internal/record/spec"
)

// followsNumbers reports whether a Protobuf field keeps its column when it is renamed. It does not for Debezium or the
// Connect mapping, because Kafka Connect numbers fields by position and its sink matches them by name. Nor does it for
// an archive, whose schema does not outlast the process.
func followsNumbers(settings spec.Pipeline) bool {
	return settings.Unwrap != spec.UnwrapDebezium && settings.Mirror == "" &&
		settings.Columns.Mapping != spec.MappingConnect && !settings.Archives()
}

// declareByNumber is [shape.Plan.Declare] after renaming the model's fields to the table's names for their Protobuf
// numbers. It caches that renaming. No row is written under a name before the table has stored the field number for
// that name, so all workers agree.
func (t *Table) declareByNumber(types writers, model *decode.Value) (*schema.Sample, *column.RecordError) {
	aliases, unmarked := t.plan.Match(t.numbering, t.source.tree, model)
	delete(t.aliases, types)
	if aliases != nil {
		if t.aliases == nil || len(t.aliases) >= maxWriters {
			t.aliases, t.compatible = map[writers]shape.Aliases{}, nil
		}
		t.aliases[types] = aliases
	}
	wanted, recordErr := t.plan.Declare(aliases.Apply(t.source.tree, model))
	lack := t.base.Fit(wanted)
	if wanted != nil && lack == nil {
		if t.overflowing == nil || len(t.overflowing) >= maxWriters {
			t.overflowing, t.compatible = map[writers]bool{}, nil
		}
		t.overflowing[types] = true
	}
	if lack == nil && unmarked {
		lack = &schema.Sample{Kinds: schema.Only(column.Struct)}
	}
	return lack, recordErr
}

// onePerWriterSchema reduces the sample to one record per writer schema if the first record only needs field numbers to
// be stored, since values do not affect field numbers. A later record that needs more raises a change of its own.
func (t *Table) onePerWriterSchema(partition int32, records []*Record) []*Record {
	if t.numbering == nil || t.writerOf(records[0]) == nil {
		return records
	}
	first := t.convert(partition, records[0])
	t.rows.Rollback()
	if first.lack == nil || len(first.lack.Fields) > 0 {
		return records
	}
	seen := map[decode.Writer]bool{}
	return slices.DeleteFunc(slices.Clone(records), func(record *Record) bool {
		writer := t.writerOf(record)
		repeated := writer != nil && seen[writer]
		seen[writer] = true
		return repeated
	})
}

func writersOf(record *shape.Record) (types writers) {
	if record.Value != nil {
		types[0] = record.Value.Type
	}
	if record.Key != nil && record.Key.IsContainer() {
		types[1] = record.Key.Type
	}
	return types
}
