package output

import (
	"errors"
	"fmt"
	"time"

	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
)

// keptStageBytes is the largest stage worth keeping. Only an unusually large record makes a bigger one.
const keptStageBytes = 2 << 20

// decoder is a topic's pipeline for one core. All decoders feed the same buffers, so more cores do not make more files.
type decoder struct {
	topic    *topic
	pipeline *pipeline.Pipeline
	stages   map[*pipeline.Table]*stage
	// visited has the stages that records have concerned since the last flush. The others hold no memory.
	visited []*stage
	// listedAt is when the catalog's tables were last listed for the router, or zero once the router has been told to
	// forget that list.
	listedAt time.Time
	// used says that the decoder has had a turn since the last flush.
	used bool
}

// stage is one decoder's staged rows for one table.
type stage struct {
	*pipeline.Table
	table *table
	// bound is the description that the pipeline knows, or nil.
	bound *description
	size  int64
	// visited says that the decoder lists the stage. visitedAt is the time of the last pass that concerned it.
	visited   bool
	visitedAt time.Time
}

func newDecoder(t *topic) *decoder {
	formatOf := func(rule spec.Pipeline) (decode.Format, error) {
		if t.formats[rule.Name] == nil {
			t.formats[rule.Name] = t.writer.formats[rule.Name].MakerFor(t.name)
		}
		return t.formats[rule.Name](), nil
	}
	d := &decoder{
		topic: t, pipeline: pipeline.New(t.name, t.writer.cfg.PipelinesOf(t.name), formatOf),
		stages: map[*pipeline.Table]*stage{},
	}
	d.pipeline.OnVisit = d.visit
	return d
}

// collect moves the counts to the next flush, and frees the stages.
func (d *decoder) collect() {
	d.pipeline.Counts().MoveTo(&d.topic.pending.Counts)
	for _, s := range d.visited {
		s.release()
		s.visited = false
	}
	d.visited = d.visited[:0]
}

// visit drops the pipeline's description of a table if it has changed or expired.
func (d *decoder) visit(table *pipeline.Table) {
	s := d.stages[table]
	if s == nil {
		s = &stage{Table: table, table: d.topic.tableFor(table)}
		d.stages[table] = s
	}
	if !s.visited {
		s.visited, d.visited = true, append(d.visited, s)
	}
	s.visitedAt = d.topic.passAt
	if s.bound != s.table.described || !s.table.isCurrent() {
		s.Forget()
	}
}

// forgetListing drops the pipeline's list of tables if it has expired.
func (d *decoder) forgetListing() {
	if !d.listedAt.IsZero() && d.topic.passAt.Sub(d.listedAt) > refreshAfter {
		d.listedAt = time.Time{}
		d.pipeline.Forget()
	}
}

// run takes the task's records until it is done, or the pass must end.
func (d *decoder) run(k *task) {
	t := d.topic
	for len(k.rest.Records) > 0 && k.Err == nil && !t.hasNeed.Load() && !t.writer.meter.Over() {
		taken, err := d.pipeline.Take(k.rest, len(k.rest.Records), t.ledgers[k.rest.Partition], d)
		d.Drain()
		k.Taken, k.rest.Records = k.Taken+taken, k.rest.Records[taken:]
		if taken > 0 {
			t.needs.Store(0)
		}
		if deferred, ok := errors.AsType[deferredError](err); ok {
			k.need, k.decoder = deferred.need, d
			t.hasNeed.Store(true)
			return
		}
		k.Err = err
	}
}

// deferredError ends a pass for a need that can only be met while no other goroutine decodes the topic.
type deferredError struct{ need *pipeline.Need }

func (deferredError) Error() string { return "the record waits for the end of the pass" }

// Resolve implements [pipeline.Host]. It meets a Describe need if the topic already has a current description, and
// defers every other need.
func (d *decoder) Resolve(need *pipeline.Need) error {
	if need.Action == pipeline.Describe {
		if s := d.stages[need.Table]; s.table.isCurrent() {
			return s.bind(s.table.described)
		}
	}
	return deferredError{need}
}

// Drain implements [pipeline.Host]. It moves the staged rows to their table partitions.
func (d *decoder) Drain() {
	t := d.topic
	for _, table := range d.pipeline.Visited() {
		s, locked := d.stages[table], false
		s.Drain(func(key []byte, from *column.Cursor, rows int) {
			if !locked {
				t.mu.Lock()
				locked = true
			}
			s.table.append(key, from, rows)
		})
		if locked {
			t.mu.Unlock()
		}
		s.count()
		if s.size > keptStageBytes || t.writer.stages.Load() > t.writer.meter.Limit/8 {
			s.release()
		}
	}
}

func (s *stage) bind(to *description) (err error) {
	s.bound = nil
	if to.missing {
		err = s.NotFound()
	} else if err = to.CheckMode(s.Keyed()); err == nil {
		err = Bind(s.Table, &to.Table)
	}
	if err == nil {
		s.bound = to
	}
	return pipeline.Stop(err)
}

// Bind gives a pipeline's table its description.
func Bind(to *pipeline.Table, table *dest.Table) error {
	shape, err := ShapeOf(table)
	if err != nil {
		return fmt.Errorf("table %s cannot be written: %w", to.Name, err)
	}
	return to.Found(shape)
}

// ShapeOf returns what a pipeline needs of a table's description.
func ShapeOf(table *dest.Table) (pipeline.Shape, error) {
	columns, err := tablefmt.ColumnsOf(table.Properties, table.LastFieldID)
	if err != nil {
		return pipeline.Shape{}, err
	}
	shape := pipeline.Shape{
		Schema: table.Schema, Former: table.Former, LastFieldID: table.LastFieldID, Spec: table.Spec,
		Columns: columns, Created: table.Properties[tablefmt.CreatedByProperty] != "",
	}
	for _, widening := range table.Widenings {
		if widening.Refusal != "" {
			refusal := schema.Refusal{TypeChange: widening.TypeChange, Reason: widening.Refusal}
			shape.Refused = append(shape.Refused, refusal)
		} else {
			shape.Pending = append(shape.Pending, widening.TypeChange)
		}
	}
	return shape, nil
}

func (s *stage) count() { s.charge(s.StageSize()) }

func (s *stage) charge(size int64) {
	if w := s.table.topic.writer; size != s.size {
		w.stages.Add(size - s.size)
		w.meter.Fixed.Add(size - s.size)
		s.size = size
	}
}

func (s *stage) release() {
	s.ReleaseStage()
	s.charge(0)
}
