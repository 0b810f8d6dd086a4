package output

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/worker/sink"
)

// routedRig has met the tables db.t0 and so on, of which the first existed beforehand.
func routedRig(t *testing.T, existing, met, limit int) *rig {
	r := newRig(t, rule(func(p *spec.Pipeline) { p.Table, p.Limits.Tables = "db.t{value.to}", limit }),
		rule(func(p *spec.Pipeline) { p.DeadLetters.Unrouted = "db.unrouted" }))
	r.store.forgetful = true
	schema := flatSchema(t, "to", "long")
	for i := range existing {
		r.catalog.put(fmt.Sprint("db.t", i), schema, nil)
	}
	for i := range met {
		r.write(fmt.Sprintf(`{"to":%d}`, i))
	}
	r.flush()
	return r
}

func TestARoundsWorkFollowsItsTablesAndNotAllOfTheTopics(t *testing.T) {
	// Whatever walks the tables reads the clock for each, or gives each a new stage.
	work := func(tables int) (clockReads int, allocations uint64) {
		r := routedRig(t, tables, tables, tables)
		r.write(`{"to":0}`, `{"to":1}`)
		visited := len(r.topics["t"].decoders[0].pipeline.Visited())
		equal(t, "tables visited, with those of dead letters", visited, 4)
		equal(t, "tables to flush", len(r.topics["t"].filled), 2)
		r.flush()

		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		r.now = func() time.Time { clockReads++; return r.clock }
		r.write(`{"to":0}`)
		r.now = func() time.Time { return r.clock }
		r.flush()
		runtime.ReadMemStats(&after)
		return clockReads, after.Mallocs - before.Mallocs
	}
	fewReads, few := work(2)
	manyReads, many := work(500)
	equal(t, "reads of the clock", manyReads, fewReads)
	if many > few+200 {
		t.Errorf("a round of one table allocates %d times among 500 tables, and %d times among 2", many, few)
	}
}

func TestNewTablesShareListingsUntilTheLimitIsNear(t *testing.T) {
	listings := func(r *rig) int {
		isOther := func(call string) bool { return !strings.HasPrefix(call, "list ") }
		return len(slices.DeleteFunc(slices.Clone(r.catalog.calls), isOther))
	}
	create := func(r *rig, first, end int) {
		for i := first; i < end; i++ {
			r.write(fmt.Sprintf(`{"to":%d}`, i))
		}
	}
	far := routedRig(t, 1280, 0, 10_000)
	create(far, 1280, 1340)
	equal(t, "listings far from the limit", listings(far), 3)
	equal(t, "tables", len(far.catalog.tables), 1340)

	// Another worker takes all but one of the places that are left.
	near := routedRig(t, 1280, 0, 1340)
	create(near, 1280, 1281)
	for i := range 58 {
		near.catalog.put(fmt.Sprint("db.tother", i), flatSchema(t, "to", "long"), nil)
	}
	create(near, 1281, 1290)
	equal(t, "dead letters", near.flush().RecordErrors, map[string]int64{"too_many_tables": 8})
	equal(t, "tables, with that of unrouted records", len(near.catalog.tables), 1341)
}

func TestIdleTablesGiveUpTheirPlansWhenThoseFillTheirShareOfMemory(t *testing.T) {
	r := routedRig(t, 100, 100, 100)
	r.store.forgetful = false
	bound := func() (stages, formats int) {
		for _, s := range r.topics["t"].decoders[0].stages {
			if s.bound != nil {
				stages++
			}
			if s.table.format != nil {
				formats++
			}
		}
		return stages, formats
	}
	r.write(`{"to":1,"a":1}`)
	r.clock = r.clock.Add(unbindAfter)
	r.write(`{"to":0}`)
	equal(t, "stages and formats with enough memory", fmt.Sprint(bound()), "100 100")

	r.cfg.Memory, r.clock = 1<<20, r.clock.Add(unbindAfter/2)
	r.write(`{"to":0}`)
	equal(t, "stages and formats of the busy table, and of one with rows", fmt.Sprint(bound()), "1 2")
	r.write(`{"to":1,"a":2}`, `{"to":2}`)
	flushed := r.flush()
	equal(t, "rows on both sides of the pause", pick(r.rowsOf(flushed, "db.t1"), "a"), []string{"1", "2"})
	equal(t, "rows after the pause", pick(r.rowsOf(flushed, "db.t2"), "to"), []string{"2"})

	r.cfg.Memory, r.clock = 1<<16, r.clock.Add(unbindAfter)
	r.write(`{"to":0}`)
	equal(t, "stages and formats after another pause", fmt.Sprint(bound()), "1 1")

	replaced := r.catalog.tables["db.t3"]
	replaced.UUID = "another"
	r.catalog.tables["db.t3"], r.clock = replaced, r.clock.Add(time.Minute)
	_, err := sink.Write(t.Context(), r, r.batch(`{"to":3}`))
	wantError(t, err, sink.ErrBroken, "replaced")
}

func TestABatchIsNotRoutedAgainForEachTableThatItCreates(t *testing.T) {
	// Each routing of a record allocates its table's name.
	allocations := func(later int) uint64 {
		r := newRig(t, rule(func(p *spec.Pipeline) { p.Table, p.Limits.Tables = "db.t{value.to}", 100 }))
		var records []string
		for i := range 100 {
			records = append(records, fmt.Sprintf(`{"to":%d,"a":1}`, i))
		}
		records = append(records, slices.Repeat([]string{`{"to":0}`}, later)...)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		r.write(append(records, `{"to":99,"a":1.5}`)...)
		runtime.ReadMemStats(&after)
		equal(t, "a schema that the last record had a vote in", r.outlineOf("db.t99"), "{to:long a:double}")
		return after.Mallocs - before.Mallocs
	}
	const later = 200
	few, many := allocations(0), allocations(later)
	if many > few+later*300 {
		t.Errorf("%d more records take %d more allocations", later, many-few)
	}
}
