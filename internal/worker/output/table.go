package output

import (
	"fmt"
	"maps"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/status"
	"github.com/icefence/icefence/internal/tablefmt"
)

// table is one topic's rows for one table.
type table struct {
	topic       *topic
	name        string
	deadLetters bool
	// described is nil until the catalog has been asked, and format is nil until the table is known to exist, or
	// while it is idle. All rows in buffers can be written with that description and format.
	described *description
	format    *datafile.Format

	// buffers holds the table partitions that have rows in memory, spilled or in an open file, by key.
	buffers map[string]*partitionBuffer
	// files is nil until the table has a row for the next flush.
	files *tableFiles

	// key is set once a keyed table has one. keyFile holds that table's deletes and truncates. Its owner is the keyed
	// table, among whose files its own are listed.
	key            *control.Key
	keyFile, owner *table
}

// isCurrent reports whether the table's description is valid for this pass.
func (t *table) isCurrent() bool {
	return t.topic.writer.catalog.isCurrent(t.described, t.topic.passAt) && (t.format != nil || t.described.missing)
}

// reportedFiles returns the set that the table's files belong to, and starts it if there is none.
func (t *table) reportedFiles() *tableFiles {
	if t.owner != nil {
		return t.owner.reportedFiles()
	}
	if t.files == nil {
		t.files, t.topic.filled = newTableFiles(t), append(t.topic.filled, t)
	}
	return t.files
}

// adoptKey follows the key of a keyed table's new description.
func (t *table) adoptKey(s *stage, found *description) error {
	key := s.Key()
	if t.files != nil && !key.Equal(t.key) {
		t.topic.Fail(fmt.Errorf("the identifier fields of table %s changed while it was being written", t.name))
		return t.topic.Broken()
	}
	if key == nil {
		t.key = nil
		return nil
	}
	// A key's stored types never change, so the held deletes keep their format.
	if !key.Equal(t.key) {
		format, err := datafile.NewFormat(s.KeyFileLayout(), found.Properties, tablefmt.OriginColumn)
		if err != nil {
			return pipeline.Stop(fmt.Errorf("table %s cannot be written: %w", t.name, err))
		}
		t.keyFile.format = format
	}
	t.key, t.keyFile.described = key, found
	return nil
}

// adopt switches to a new description. It uses the stage to work out the description's layout.
func (t *table) adopt(s *stage, found *description) error {
	old, log := t.described, t.topic.writer.log
	if old != nil && old.missing {
		old = nil
	}
	if old != nil && (found.missing || found.UUID != old.UUID) {
		// The held rows and the ledgers belong to a table that is gone.
		t.topic.Fail(fmt.Errorf("table %s was dropped or replaced while it was being written", t.name))
		return t.topic.Broken()
	}
	if err := s.bind(found); err != nil {
		return err
	}
	if found.missing {
		t.described = found
		return nil
	}
	if err := t.adoptKey(s, found); err != nil {
		s.bound = nil
		return err
	}
	// Each decoder has a layout of its own for the same schema. Keeping the existing layout lets files stay open.
	layout := s.Layout()
	sameSchema := old != nil && old.Schema.ID == found.Schema.ID && old.Schema.Equals(found.Schema)
	if sameSchema && t.format != nil {
		layout = t.format.Layout
	} else if dropped := s.Dropped(); len(dropped) > 0 && !sameSchema {
		log.Info().Str("table", t.name).Str("columns", status.List(dropped)).
			Msg("leaving out the values of columns that were dropped")
	}
	if t.format != nil && (found.Spec.ID() != old.Spec.ID() || !layout.Extends(t.format.Layout)) {
		t.finishBuffers()
	}
	if t.format == nil || layout != t.format.Layout || !maps.Equal(found.Properties, old.Properties) {
		format, err := datafile.NewFormat(layout, found.Properties, tablefmt.OriginColumn)
		if err != nil {
			s.bound = nil
			return pipeline.Stop(fmt.Errorf("table %s cannot be written: %w", t.name, err))
		}
		if len(format.Ignored) > 0 && (old == nil || !maps.Equal(found.Properties, old.Properties)) {
			log.Warn().Str("table", t.name).Int("properties", len(format.Ignored)).Str("first", format.Ignored[0]).
				Msg("using the default in place of table properties that cannot be read")
		}
		t.format = format
	}
	t.described = found
	return nil
}

func (t *table) append(key []byte, from *column.Cursor, rows int) {
	p := t.buffers[string(key)]
	if p == nil {
		p = newPartitionBuffer(t, string(key))
	}
	p.append(from, rows)
	if p.isFull() {
		p.send()
	}
}

// finishBuffers starts to write all the table's rows to finished files.
func (t *table) finishBuffers() {
	var buffers []*partitionBuffer
	for _, key := range slices.Sorted(maps.Keys(t.buffers)) {
		buffers = append(buffers, t.buffers[key])
	}
	t.topic.pending.finish(buffers)
	if t.keyFile != nil {
		t.keyFile.finishBuffers()
	}
}
