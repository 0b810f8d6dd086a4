package verify

import (
	"cmp"
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/icefence/icefence/control"
	"pgregory.net/rapid"
)

// slot is one offset: what Kafka says of it, and its rows.
type slot struct {
	// fate is Row for a record that a table must take, else the class of the offset if it has no row.
	fate Class
	rows []row
}

// referenceClass classes one offset with no regard for speed. Every record's timestamp is 1.
func (s slot) referenceClass(offset int64, r rules) Class {
	visible := s.fate == Row || s.fate == Dropped
	rows := slices.Clone(s.rows)
	if s.fate == Marker || s.fate == Aborted {
		if len(rows) > 0 && !r.restarted {
			return Unexpected
		}
		rows = nil
	}
	if r.restarted && visible {
		rows = slices.DeleteFunc(rows, func(r row) bool { return r.timestampMs != 1 && r.timestampMs != noTimestamp })
	}
	distinct := map[int64]bool{}
	for _, r := range rows {
		distinct[r.timestampMs] = true
	}
	switch {
	case len(rows) > 1 && (visible || !r.restarted || len(distinct) < len(rows)):
		return Repeated
	case len(rows) > 0 && visible && !distinct[1] && !distinct[noTimestamp]:
		return Mismatched
	case len(rows) > 0:
		return classOf(rows[len(rows)-1])
	case offset < r.start:
		return BeforeStart
	case slices.ContainsFunc(r.skipped, func(s control.Span) bool { return s.From <= offset && offset < s.To }):
		return Skipped
	case s.fate == Row:
		return Missing
	}
	return s.fate
}

func TestTheClassifierAgreesWithAnOffsetByOffsetReading(t *testing.T) {
	must(flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		const size = 40
		offset := rapid.Int64Range(0, size)
		r := rules{start: offset.Draw(t, "start") / 4, restarted: rapid.Bool().Draw(t, "restarted")}
		for range rapid.IntRange(0, 3).Draw(t, "skips") {
			from := offset.Draw(t, "skip")
			r.skipped = append(r.skipped, control.Span{From: from, To: from + rapid.Int64Range(1, 5).Draw(t, "length")})
		}
		slots, batches := make([]slot, size), [][]row{}
		for i := range slots {
			fates := []Class{Compacted, Row, Row, Dropped, Marker, Aborted, Compacted}
			slots[i].fate = rapid.SampledFrom(fates).Draw(t, "fate")
			for range rapid.SampledFrom([]int{0, 1, 0, 1, 2, 3}).Draw(t, "rows") {
				slots[i].rows = append(slots[i].rows, row{
					offset: int64(i), timestampMs: rapid.SampledFrom([]int64{1, 1, 2, noTimestamp}).Draw(t, "ms"),
					deadLetter: rapid.Bool().Draw(t, "dead"),
				})
			}
			slices.SortStableFunc(slots[i].rows, func(a, b row) int {
				return cmp.Compare(a.timestampMs, b.timestampMs)
			})
			if len(slots[i].rows) > 0 {
				batches = append(batches, slices.Clone(slots[i].rows))
			}
		}
		from := offset.Draw(t, "from") / 4
		c := newClassifier(0, from, r, func() (rows []row) {
			if len(batches) > 0 {
				rows, batches = batches[0], batches[1:]
			}
			return rows
		})

		var want [classes]int64
		var problems [classes][]int64
		for i := from; i < size; i++ {
			s := slots[i]
			class := s.referenceClass(i, r)
			want[class]++
			if class >= Missing {
				problems[class] = append(problems[class], i)
			}
			if s.fate == Compacted {
				continue
			}
			c.unseen(i, Compacted)
			if s.fate == Marker || s.fate == Aborted {
				c.hidden(s.fate)
			} else {
				c.record(1, func() Class { return missingIf(s.fate == Row) })
			}
		}
		c.unseen(size, Compacted)
		if c.counts != want {
			t.Fatalf("counts %v, want %v", c.counts, want)
		}
		for class, ranges := range c.findings {
			var listed []int64
			for _, r := range ranges {
				for i := r.From; i < r.To; i++ {
					listed = append(listed, i)
				}
			}
			if !slices.Equal(listed, problems[class]) {
				t.Fatalf("%s: listed %v, want %v", Class(class), listed, problems[class])
			}
		}
	})
}

func TestAGapCostsNothingHoweverLong(t *testing.T) {
	c := newClassifier(0, 0, rules{}, func() []row { return nil })
	c.unseen(math.MaxInt64-1, Deleted)
	if c.counts[Deleted] != math.MaxInt64-1 {
		t.Errorf("counts: %v", c.counts)
	}
}

func TestTheSorterSortsMoreThanItHolds(t *testing.T) {
	s := &rowSorter{}
	defer s.file.Close()
	random := rand.New(rand.NewPCG(1, 2))
	streams, want := []rowWindows{{}, {}}, [2][]row{}
	for range 400_000 {
		i := random.IntN(2)
		r := row{offset: 1<<40 + random.Int64N(20*windowOffsets), timestampMs: random.Int64()}
		r.entry = "entry"[:r.offset%6]
		if r.offset%100 == 0 {
			r.timestampMs = noTimestamp
		}
		r.deadLetter = r.offset%3 == 0
		must(s.add(streams[i], r))
		want[i] = append(want[i], r)
		if s.pending >= maxPending {
			t.Fatalf("%d bytes wait in memory", s.pending)
		}
	}
	must(s.flush())
	if s.file.Size() < 3*maxPending {
		t.Fatalf("only %d bytes were spilt", s.file.Size())
	}
	for i, stream := range streams {
		slices.SortFunc(want[i], func(a, b row) int {
			return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.timestampMs, b.timestampMs))
		})
		var got []row
		reader := s.read(stream)
		for rows := reader.next(); len(rows) > 0; rows = reader.next() {
			got = append(got, rows...)
		}
		if reader.err != nil || !slices.Equal(got, want[i]) {
			t.Errorf("stream %d: %d of %d rows came back, or not in order; error %v",
				i, len(got), len(want[i]), reader.err)
		}
	}
}
