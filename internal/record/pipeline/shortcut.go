package pipeline

import (
	"bytes"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/route"
	"github.com/icefence/icefence/internal/record/shape"
)

// maxShortcuts bounds how many writer schemas a table or a source keeps a shortcut for.
const maxShortcuts = 64

// bindings caches the fast paths from writer schemas into a table's current layout. A nil entry means that there is
// none.
type bindings struct {
	// version is that of the table's rules.
	version int
	known   map[bindingKey]*shape.Binding
	// latest caches the last look-up, which most records repeat.
	key    bindingKey
	latest *shape.Binding
	// record is scratch.
	record shape.Record
}

// bindingKey has the key's type, since the columns for a key are declared with those for its value.
type bindingKey struct {
	value decode.Writer
	key   iceberg.Type
}

// takeShortcut tries to append the value as an open row without building a tree. It does not if the tree exists. It
// returns the binding that it used, or nil.
func (t *Table) takeShortcut(partition int32, record *Record) (used *shape.Binding, cells int) {
	source, shaped := t.source, &t.bindings.record
	writer, body := source.split(record)
	if writer == nil {
		return nil, 0
	}
	shaped.Topic, shaped.Partition, shaped.Offset = t.topic, partition, record.Offset
	shaped.TimestampMs, shaped.Headers, shaped.Key, shaped.Value = record.TimestampMs, record.Headers, nil, nil
	if record.Key != nil && t.shaping.ReadsKey() {
		shaped.Key = source.keyOf(record).whole()
		if shaped.Key == nil {
			return nil, 0
		}
	}
	binding := t.bindingFor(bindingKey{writer, writersOf(shaped)[1]})
	if binding == nil {
		return nil, 0
	}
	cells, ok := binding.Append(t.rows, shaped, body)
	if !ok {
		t.rows.Rollback()
		return nil, 0
	}
	return binding, cells
}

// bindingFor returns nil until the general path has found that the writer schemas need no change to the table.
func (t *Table) bindingFor(key bindingKey) *shape.Binding {
	b := &t.bindings
	if version := t.shaping.Version(); version != b.version {
		b.version, b.known, b.key, b.latest = version, nil, bindingKey{}, nil
	}
	if key == b.key {
		return b.latest
	}
	binding, ok := b.known[key]
	if !ok {
		types := writers{key.value.Type(), key.key}
		if types != (writers{}) && !t.compatible[types] || len(b.known) == maxShortcuts {
			return nil
		}
		binding = t.shaping.Bind(t.plan, key.value, t.aliases[types], t.source.scratch, t.source.watched)
		if b.known == nil {
			b.known = map[bindingKey]*shape.Binding{}
		}
		b.known[key] = binding
	}
	b.key, b.latest = key, binding
	return binding
}

// release drops all references to records.
func (b *bindings) release() {
	b.record = shape.Record{}
	for _, binding := range b.known {
		if binding != nil {
			binding.Excerpt.Release()
		}
	}
}

// writerOf returns the writer schema of a record's value if the schema is already cached, without decoding the value.
func (t *Table) writerOf(record *Record) decode.Writer {
	if t.source.splitter == nil || record.Value == nil {
		return nil
	}
	if writer, _ := t.source.splitter.Split(record.Value, record.Headers); writer != nil && writer.Type() != nil {
		return writer
	}
	return nil
}

// maxFavour is how many records it takes for a table to start or stop converting records before they are routed.
const maxFavour = 8

// earlyRow is a table's attempt at a shortcut before routing had decided on the record. Routing reads the fields that
// the shortcut has kept, so the record is read once.
type earlyRow struct {
	record *Record
	// binding is nil if the shortcut gave up. Otherwise the table has an open row.
	binding *shape.Binding
	cells   int
}

// convertEarly returns the binding that has made the record a table's open row, or nil. The row stays open until
// [Table.convert] takes it over, or [Pipeline.dropEarlyRows] is called.
func (p *Pipeline) convertEarly(target *route.Target) *shape.Binding {
	if !p.staging || target.Index >= len(p.destinations) {
		return nil
	}
	t, record := p.destinationOf(route.Choice{Target: target}).main, p.record
	switch {
	case t.early.record == record:
	case t.state != present || t.keyed != nil && t.key == nil,
		record.checkSize(t.limits.RecordSize) != nil,
		// A [json.Plan] keeps the escapes in the JSON text of a string column, and a row must not depend on its path.
		t.isPlainJSON() && bytes.IndexByte(record.Value, '\\') >= 0:
		return nil
	default:
		p.early = append(p.early, t)
		t.early = earlyRow{record: record}
		t.early.binding, t.early.cells = t.takeShortcut(p.partition, record)
	}
	return t.early.binding
}

// dropEarlyRows rolls back the rows of the tables that have not been offered the record after all.
func (p *Pipeline) dropEarlyRows() {
	for _, t := range p.early {
		if t.early.record != nil {
			t.rows.Rollback()
			t.early = earlyRow{}
		}
	}
	p.early = p.early[:0]
}
