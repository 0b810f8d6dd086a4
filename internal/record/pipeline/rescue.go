package pipeline

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/shape"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
)

// This file puts a row's rescued values in its table, and records who chose the types of new columns.

// essentialPaths lists the fields that must be columns, since they give a row its identity, rank or place.
func essentialPaths(settings spec.Pipeline) []string {
	paths := slices.Clone(settings.Key)
	if settings.Order != "" {
		paths = append(paths, settings.Order)
	}
	for _, term := range settings.PartitionBy {
		paths = append(paths, term.Column)
	}
	if unwraps(&settings) {
		paths = append(paths, tablefmt.ChangeColumn)
	}
	return slices.Clip(paths)
}

// pin keeps the columns that the settings depend on from rescuing and widening. A table's own spec says which its
// partition columns are, unless the table has yet to be created.
func (t *Table) pin(base *schema.Base) {
	if t.keyed != nil {
		for _, p := range append(slices.Clip(t.keyed.columns), t.keyed.order) {
			if p != nil {
				base.Pin(p.find(base.Layout.Root, (*column.Node).Follow))
			}
		}
	}
	if t.planned {
		for _, name := range base.Essential {
			base.Pin(base.Layout.Named(name))
		}
	}
}

// keepRescued adds what the plan has rescued to the open row, and notes what the row adds to the counts. It reports
// false if the table needs a column for that first.
func (t *Table) keepRescued() bool {
	entries := t.plan.Rescued()
	t.noteWidenings()
	if len(entries) == 0 {
		return true
	}
	if t.base.Rescued == nil {
		return false
	}
	shape.AppendRescued(t.rows, t.base.Rescued, entries)
	for _, entry := range entries {
		rescued := Rescued{Column: entry.Column.Path, Type: entry.Type, Fits: entry.Fits, Count: 1}
		if entry.Column.Parent == nil {
			rescued.Column = tablefmt.RescuedColumn
		}
		t.noted.addRescued(rescued)
		t.noted.bytes += len(entry.Path)
		if !entry.Widens {
			t.noted.Records = 1
		}
	}
	return true
}

// notes is what a table's open row, or the record that it has just refused, adds to the counts.
type notes struct {
	TableCounts
	// bytes is the size of the rescued paths, which the record's own size does not cover.
	bytes int
}

func (n *notes) isEmpty() bool { return len(n.Rescued) == 0 && len(n.Widenings) == 0 }

func (n *notes) reset() {
	*n = notes{TableCounts: TableCounts{Rescued: n.Rescued[:0], Widenings: n.Widenings[:0]}}
}

func (t *Table) noteWidenings() {
	t.noted.Widenings = append(t.noted.Widenings[:0], t.plan.Widenings()...)
}

// countNoted counts the rescued values and the widenings of the row that a table is about to commit.
func (p *Pipeline) countNoted(table *Table, partition int32, record *Record) {
	for i := range table.noted.Rescued {
		table.noted.Rescued[i].Partition, table.noted.Rescued[i].Offset = partition, record.Offset
	}
	p.counts.of(table.Name).add(table.noted.TableCounts)
}

// awaitWidenings explains why a record waits under `dead-letters: stop`.
func (p *Pipeline) awaitWidenings(r rejection, partition int32, record *Record) error {
	place := fmt.Sprintf("offset %d of %s/%d", record.Offset, p.topic, partition)
	return &WideningError{Table: r.target, Changes: takeRoom(r.widenings, new(listBytes)), record: place}
}

// recordOf returns what grown adds to the table's record of its columns.
// drafted has the sources of the fields that came from records.
func (t *Table) recordOf(
	grown *iceberg.Schema, drafted map[int]control.TypeSource, census *schema.Census,
) (*tablefmt.Columns, error) {
	base, err := schema.NewBase(t.changedTo(grown, drafted), t.growth)
	if err != nil {
		return nil, err
	}
	added := &tablefmt.Columns{Sources: map[int]control.TypeSource{}, Arrivals: census.Arrivals(base.Layout)}
	for _, id := range grown.FieldIDs() {
		if node := base.Layout.Node(id); node != nil && id > t.bound.LastFieldID {
			added.Sources[id] = base.Source(node)
		}
	}
	return added, nil
}

// changedTo returns the shape that the table would have with another schema.
func (t *Table) changedTo(grown *iceberg.Schema, drafted map[int]control.TypeSource) Shape {
	changed := t.bound
	changed.Schema, changed.LastFieldID = grown, max(grown.HighestFieldID(), t.bound.LastFieldID)
	changed.Columns = changed.Columns.With(tablefmt.Columns{Sources: drafted})
	return changed
}
