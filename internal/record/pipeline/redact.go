package pipeline

import (
	"bytes"
	"slices"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/decode/json"
	"github.com/icefence/icefence/internal/record/shape"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
)

// redactor holds the settings of a table that leaves out fields. They are used to redact any record that may be meant
// for that table.
type redactor struct {
	source   *source
	rules    *shape.Rules
	encoding encoding
	// paths is nil if no redacted record of these settings can be redriven.
	paths *tablefmt.Paths
	// storesWhole allows the excluded fields in dead-letter tables, but still not in logs or errors.
	storesWhole bool
}

// encoding is the settings that decide which fields a record decodes to.
type encoding struct {
	format, keyFormat string
	schema            spec.SchemaFile
}

func addRedactor(redactors []redactor, from *source, settings spec.Pipeline) []redactor {
	if !settings.Columns.LeavesOut() {
		return redactors
	}
	read := encoding{settings.Format, settings.KeyFormat, settings.Schema}
	added := redactor{
		source: from, rules: shape.NewRules(settings, &json.Decoder{}), encoding: read,
		storesWhole: settings.WholeDeadLetters,
	}
	if settings.SurvivesRedaction() {
		added.paths = &tablefmt.Paths{Include: settings.Columns.Include, Exclude: settings.Columns.Exclude}
	}
	return append(redactors, added)
}

// letter is a record as a dead-letter table gets it.
type letter struct {
	record   *Record
	why      *column.RecordError
	redacted bool
	// leftOut is nil unless it describes all that a redacted record lacks.
	leftOut *tablefmt.LeftOut
}

// redact returns the dead letter for a record, and the record error as logs and errors may show it.
// Every record error that leaves the pipeline passes through here.
func (p *Pipeline) redact(redactors []redactor, record *Record, why *column.RecordError) (letter, *column.RecordError) {
	if len(redactors) == 0 {
		return letter{record: record, why: why}, why
	}
	kept := &Record{Offset: record.Offset, TimestampMs: record.TimestampMs}
	var leftOut *tablefmt.LeftOut
	kept.Key, kept.Value, leftOut = p.redactedParts(redactors, record)
	public := why.Within(kept.Value)
	if !slices.ContainsFunc(redactors, func(o redactor) bool { return !o.storesWhole }) {
		return letter{record: record, why: why}, public
	}
	return letter{record: kept, why: public, redacted: true, leftOut: leftOut}, public
}

// redactedParts returns the record without what any of the redactors leaves out. A part that cannot be decoded is nil.
func (p *Pipeline) redactedParts(redactors []redactor, record *Record) (key, value []byte, _ *tablefmt.LeftOut) {
	var failure *column.RecordError
	defer catch(&failure)
	defer p.scratch.Reset()
	first := redactors[0]
	if first.encoding.format == spec.FormatRaw || record.checkSize(first.source.recordSize) != nil {
		return nil, nil, nil
	}
	fields, exact := first.source.valueOf(record).whole(), true
	leftOut := &tablefmt.LeftOut{Headers: len(record.Headers) > 0}
	for _, o := range redactors {
		kept := o.rules.Redact(p.scratch, fields)
		if o.encoding != first.encoding || kept == nil {
			return nil, nil, nil
		}
		exact = exact && o.paths != nil && o.rules.KeepsSame(p.scratch, fields, kept)
		if exact {
			leftOut.Fields = append(leftOut.Fields, *o.paths)
		}
		fields = kept
	}
	if decoded := first.source.keyOf(record).whole(); decoded != nil {
		key = first.rules.RedactKey(p.scratch, decoded, fields)
	}
	leftOut.Key = !bytes.Equal(key, record.Key) || (key == nil) != (record.Key == nil)
	if !exact {
		leftOut = nil
	}
	return key, fields.AppendJSON(nil), leftOut
}

// whole returns nil unless the part has been decoded to its end.
func (p *decoded) whole() *decode.Value {
	if p.need != nil || p.recordErr != nil {
		return nil
	}
	return p.root
}
