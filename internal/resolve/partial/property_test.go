package partial

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/protocol/keyed"
)

var seeds = flag.Int("partial.seeds", 80, "how many histories the property test plays")

var largeColumns = []string{"attrs", "tags", "text"}

// unknown is the value of a column that an insert left out.
const unknown = "unknown"

// history returns the changes of a source table in the order of its log, and its rows at the end. If keysChange is set,
// an insert may leave out values too.
func history(random *rand.Rand, keysChange bool) (records []record, source map[int]object) {
	source = map[int]object{}
	partitions, offsets := 1+random.Int32N(3), map[int32]int64{}
	for n := range 1 + random.IntN(24) {
		next := record{id: random.IntN(3), op: "U", sent: object{}, rank: at(n, random.Int32N(partitions))}
		next.offset = offsets[next.rank.Partition]
		offsets[next.rank.Partition]++
		switch {
		case source[next.id] == nil:
			next.op, source[next.id] = "I", object{}
		case random.IntN(8) == 0:
			next.op = "D"
			delete(source, next.id)
		}
		values := object{
			"text": fmt.Sprint("text ", n), "tags": []any{fmt.Sprint(n), nil, "x"}[:random.IntN(4)],
			"attrs": object{"n": n},
		}
		for _, name := range largeColumns {
			switch {
			case next.op == "D":
			case next.op == "U" && random.IntN(3) > 0:
				next.left = append(next.left, name)
			case next.op == "I" && keysChange && random.IntN(4) == 0:
				next.left, source[next.id][name] = append(next.left, name), unknown
			case random.IntN(6) == 0:
				source[next.id][name] = nil
			case name == "attrs":
				next.sent[name], source[next.id][name] = values[name], []any{object{"key": "n", "value": float64(n)}}
			default:
				next.sent[name], source[next.id][name] = values[name], values[name]
			}
		}
		records = append(records, next)
	}
	return records, source
}

// interleave keeps only the order within each partition.
func interleave(random *rand.Rand, records []record) (arrivals []record) {
	for records = slices.Clone(records); len(records) > 0; {
		partition := records[random.IntN(len(records))].rank.Partition
		first := slices.IndexFunc(records, func(one record) bool { return one.rank.Partition == partition })
		arrivals, records = append(arrivals, records[first]), slices.Delete(records, first, first+1)
	}
	return arrivals
}

// mirror is the least resolver that can call [Complete].
type mirror struct {
	*lake
	options Options
	live    map[int]Row
	deletes map[int][]keyed.Rank
}

// resolve applies one task's records, or none of them if a value is unavailable.
func (m *mirror) resolve(task []record, groupRows int) error {
	var rows []Row
	if upserts := slices.DeleteFunc(slices.Clone(task), func(r record) bool { return r.op == "D" }); len(upserts) > 0 {
		rows = m.write(groupRows, upserts...)
	}
	live, deletes, others := maps.Clone(m.live), maps.Clone(m.deletes), map[int][]Row{}
	for _, record := range task {
		id := record.id
		fold := keyed.Fold{Remembered: slices.Clone(deletes[id])}
		if row, found := live[id]; found {
			fold.Live = []keyed.Row{{Rank: row.Rank}}
			if others[id] == nil {
				others[id] = []Row{row}
			}
		}
		if record.op == "D" {
			fold.Delete(record.rank)
			deletes[id] = fold.Remembered
			others[id] = slices.DeleteFunc(others[id], func(row Row) bool { return record.rank.Beats(&row.Rank) })
			if len(fold.Live) == 0 {
				delete(live, id)
			}
			continue
		}
		if !fold.Deleted(&record.rank) {
			others[id] = append(others[id], rows[0])
		}
		if fold.Upsert(keyed.Row{Rank: record.rank}) {
			live[id] = rows[0]
		}
		rows = rows[1:]
	}

	var jobs []Job
	for _, id := range slices.Sorted(maps.Keys(others)) {
		if row, found := live[id]; found && m.isOpen(row) {
			isLive := func(other Row) bool { return locate(other) == locate(row) }
			jobs = append(jobs, Job{Live: row, Others: slices.DeleteFunc(others[id], isLive)})
		}
	}
	replaced, files, err := m.complete(m.options, jobs...)
	if err != nil {
		return err
	}
	for _, file := range files {
		for position, row := range m.read(file.Path) {
			id := int(row["id"].(float64))
			job := slices.IndexFunc(jobs, func(job Job) bool { return locate(job.Live) == locate(live[id]) })
			if job < 0 || !replaced[job] {
				m.t.Fatalf("key %d has a copy, but its row is not reported as replaced", id)
			}
			m.checkPartition(file, row)
			replaced[job], live[id] = false, Row{File: &file, Position: int64(position), Rank: live[id].Rank}
		}
	}
	if slices.Contains(replaced, true) {
		m.t.Fatalf("a replaced row has no copy")
	}
	m.live, m.deletes = live, deletes
	return nil
}

func (m *mirror) isOpen(row Row) bool {
	ids := FieldIDs(m.table.Schema)
	columns, err := scan.Project(m.table, ids...)
	must(m.t, err)
	var open []uint64
	must(m.t, columns.Read(context.Background(), scan.Input{File: *row.File, Limit: 1 << 20},
		func(b *scan.Batch) error {
			open = OpenRows(open, b, ids)
			return nil
		}))
	return open[row.Position] != 0
}

func (m *mirror) checkPartition(file control.File, row object) {
	var want [][]byte
	if text, ok := bySourceName(row)["text"].(string); ok && text != unknown && m.table.Spec.ID() == 1 {
		want = [][]byte{[]byte(text)}
	} else if m.table.Spec.ID() == 1 {
		want = [][]byte{nil}
	}
	if diff := cmp.Diff(want, file.Partition); diff != "" || file.SpecID != m.table.Spec.ID() {
		m.t.Fatalf("the copy %v is in spec %d, and in another partition: %s", row, file.SpecID, diff)
	}
}

// bySourceName returns a row's large columns under the source's names, with unknown for those listed as unchanged.
func bySourceName(row object) object {
	unchanged, _ := row["_cdc"].(object)["unchanged"].([]any)
	values := object{}
	for name, value := range row {
		if slices.Contains(unchanged, any(name)) && value == nil {
			value = unknown
		}
		if name == "body" {
			name = "text"
		}
		if slices.Contains(largeColumns, name) {
			values[name] = value
		}
	}
	return values
}

func TestAnyInterleavingAndBatchingEndsWithTheSourcesValues(t *testing.T) {
	if testing.Short() {
		*seeds = min(*seeds, 30)
	}
	for seed := range *seeds {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		options := Options{NullUnavailable: seed%2 == 1, Memory: []int64{0, 2 << 10, 1 << 20}[seed%3]}
		records, source := history(random, options.NullUnavailable)
		m := &mirror{lake: newLake(t), options: options, live: map[int]Row{}, deletes: map[int][]keyed.Rank{}}
		var waiting []record
		for arrivals := interleave(random, records); len(arrivals) > 0; {
			switch _, renamed := m.table.Schema.FindFieldByName("body"); random.IntN(12) {
			case 0:
				m.addColumn(fmt.Sprint("added", m.table.LastFieldID))
			case 1:
				if !renamed {
					m.rename("text", "body")
				}
			case 2:
				if m.table.Spec.ID() == 0 {
					m.partitionByText()
				}
			}
			size := 1 + random.IntN(min(len(arrivals), 6))
			waiting, arrivals = append(waiting, arrivals[:size]...), arrivals[size:]
			// A worker lists a column under the table's name for it.
			task := slices.Clone(waiting)
			for i := range task {
				task[i].left = slices.Clone(task[i].left)
				if at := slices.Index(task[i].left, "text"); at >= 0 {
					task[i].left[at], _ = m.table.Schema.FindColumnName(2)
				}
			}
			switch err := m.resolve(task, 1+random.IntN(4)); {
			case err == nil:
				waiting = nil
			case !errors.Is(err, ErrUnavailable) || options.NullUnavailable || len(arrivals) == 0:
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		got := map[int]object{}
		for id, row := range m.live {
			got[id] = bySourceName(m.read(row.File.Path)[row.Position])
		}
		if diff := cmp.Diff(source, got); diff != "" {
			t.Fatalf("seed %d (-source +mirror):\n%s", seed, diff)
		}
	}
}
