package keyfold

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/icefence/icefence/internal/protocol/keyed"
)

// foldAll returns each key's verdict without its entries.
func foldAll(t *testing.T, s *Sorter) map[string]Verdict {
	t.Helper()
	defer s.Close()
	verdicts := map[string]Verdict{}
	err := s.Fold(t.Context(), func(v *Verdict) {
		verdicts[string(v.Key)] = Verdict{Class: v.Class}
	})
	if err != nil {
		t.Fatal(err)
	}
	return verdicts
}

func add(t *testing.T, s *Sorter, key string, entries ...Entry) {
	t.Helper()
	for _, e := range entries {
		if e.Op != Truncate {
			e.Key = []byte(key)
		}
		if err := s.Add(&e); err != nil {
			t.Fatal(err)
		}
	}
}

func at(op Op, partition int32, offset, timestampMs int64) Entry {
	return Entry{Op: op, Rank: keyed.Rank{Topic: "t", Partition: partition, Offset: offset, TimestampMs: timestampMs}}
}

func (e Entry) row() Entry {
	e.InTable = true
	return e
}

func (e Entry) doubted(why Class) Entry {
	e.Doubt = why
	return e
}

func (e Entry) ordered(value int64) Entry {
	e.Order = keyed.AppendOrderInt(nil, value)
	return e
}

func TestTheClassOfAKey(t *testing.T) {
	first, second, third := at(Upsert, 0, 1, 10), at(Upsert, 0, 2, 20), at(Upsert, 0, 3, 30)
	backwards, between := at(Upsert, 0, 4, 10), at(Upsert, 1, 0, 20)
	tombstone, anonymous := at(Delete, 0, 4, 40), Entry{InTable: true, Doubt: NoOrigin}
	for name, c := range map[string]struct {
		want    Class
		entries []Entry
	}{
		"the last record's row":          {Current, []Entry{first, second.row()}},
		"an earlier record's row":        {Stale, []Entry{first.row(), second}},
		"no row":                         {Missing, []Entry{first, second}},
		"a row after its delete":         {Resurrected, []Entry{first.row(), tombstone}},
		"two rows":                       {Repeated, []Entry{second.row(), anonymous}},
		"a higher order value":           {Current, []Entry{first.ordered(9).row(), second.ordered(1)}},
		"a gone row":                     {RecordGone, []Entry{first, second.row().doubted(RecordGone)}},
		"a gone row that Kafka beats":    {Stale, []Entry{first.row().doubted(RecordGone), second}},
		"a gone delete":                  {Deleted, []Entry{first, at(Delete, 1, 0, 20).doubted(RecordGone)}},
		"a row that a gone delete beats": {Resurrected, []Entry{first.row(), tombstone.doubted(RecordGone)}},
		"a row without an origin":        {NoOrigin, []Entry{tombstone, anonymous}},
		"a row that no record gives":     {Unexpected, []Entry{first.row().doubted(Unexpected)}},
		"such a row beside a winner":     {Stale, []Entry{first, second.row().doubted(Unexpected)}},
		"a skipped update":               {Skipped, []Entry{first.row(), second.doubted(Skipped)}},
		"a skipped insert":               {Skipped, []Entry{first.doubted(Skipped)}},
		"a skip that was overtaken":      {Current, []Entry{first.doubted(Skipped), second.row()}},
		"no row, and a skipped update":   {Missing, []Entry{first, second.doubted(Skipped)}},
		"no row, and a skipped delete":   {Skipped, []Entry{first, tombstone.doubted(Skipped)}},
		"a row above the ledger":         {Replaying, []Entry{first, third.row().doubted(Replaying)}},
		"a delete above the ledger":      {Replaying, []Entry{first, tombstone.doubted(Replaying)}},
		"a row from before a restart":    {Restarted, []Entry{first, at(Upsert, 0, 0, 15).row().doubted(Restarted)}},
		"such a row, since replaced":     {Stale, []Entry{first, at(Upsert, 0, 9, 5).row().doubted(Restarted)}},
		"a cycle":                        {OrderDependent, []Entry{third, backwards, between.row()}},
		"a cycle without a row":          {Missing, []Entry{third, backwards, between}},
	} {
		s := &Sorter{Memory: 1 << 20}
		add(t, s, "k", c.entries...)
		if got := foldAll(t, s)["k"].Class; got != c.want {
			t.Errorf("%s: the key is %s, want %s", name, got, c.want)
		}
	}
}

// outcomes returns the index of the live record, or -1, for each way to interleave the partitions. The code that writes
// keyed tables is the reference.
func outcomes(records []Entry, applied []int, found map[int]bool) map[int]bool {
	if len(applied) == len(records) {
		var f keyed.Fold
		for _, i := range applied {
			if records[i].Op == Upsert {
				f.Upsert(keyed.Row{Rank: records[i].Rank, Position: int64(i)})
			} else {
				f.Delete(records[i].Rank)
			}
		}
		live := -1
		if len(f.Live) > 0 {
			live = int(f.Live[0].Position)
		}
		found[live] = true
	}
	var offered []int32
	for i, record := range records {
		if !slices.Contains(applied, i) && !slices.Contains(offered, record.Partition) {
			offered = append(offered, record.Partition)
			outcomes(records, append(applied, i), found)
		}
	}
	return found
}

func TestEveryInterleavingPassesAndNothingElseDoes(t *testing.T) {
	random, decided := rand.New(rand.NewPCG(1, 2)), 0
	const histories = 3000
	for range histories {
		partitions, steadyClocks, orders := 1+random.Int32N(3), random.IntN(2) == 0, random.IntN(3)
		records := make([]Entry, 1+random.IntN(6))
		for i := range records {
			op := []Op{Upsert, Upsert, Upsert, Upsert, Delete, Delete, Truncate}[random.IntN(7)]
			records[i] = at(op, random.Int32N(partitions), int64(i), int64(i))
			if !steadyClocks {
				records[i].TimestampMs = random.Int64N(4)
			}
			if op != Truncate && random.IntN(2) < orders {
				records[i] = records[i].ordered(random.Int64N(3))
			}
		}
		// Each key has the same records, and the row of another one of them. Under the key "gone N", Kafka has only the
		// later half of the records.
		s := &Sorter{Memory: 1 << 20}
		total := steadyClocks && orders == 0
		for live := -1; live < len(records); live++ {
			for i, record := range records {
				record.InTable = i == live
				if record.Op == Truncate && live >= 0 || live >= 0 && records[live].Op != Upsert {
					continue
				}
				add(t, s, strconv.Itoa(live), record)
				if i < len(records)/2 {
					record.Doubt = RecordGone
				}
				if record.Op == Delete || record.Op == Upsert && (record.InTable || record.Doubt == Current) {
					add(t, s, fmt.Sprint("gone ", live), record)
				}
			}
		}
		possible, verdicts := outcomes(records, nil, map[int]bool{}), foldAll(t, s)
		for live := -1; live < len(records); live++ {
			v, judged := verdicts[strconv.Itoa(live)]
			mustDecide := total || partitions == 1
			switch {
			case !judged:
			case possible[live] && v.Class.IsProblem(), !possible[live] && v.Class < RecordGone,
				len(possible) > 1 && v.Class < RecordGone, mustDecide && v.Class == OrderDependent:
				t.Fatalf("with the row of record %d, the key is %s; possible rows %v of %+v",
					live, v.Class, possible, records)
			case total && possible[live] && verdicts[fmt.Sprint("gone ", live)].Class.IsProblem():
				t.Fatalf("retention makes the right row %d wrong: %+v", live, records)
			case possible[live] && v.Class < RecordGone:
				decided++
			}
		}
	}
	if decided < histories*3/4 {
		t.Errorf("only %d of %d histories were decided", decided, histories)
	}
}

func TestManyKeysAndOneBusyKeyNeedLittleMemory(t *testing.T) {
	const keys, busyRecords = 20_000, 200_000
	s := &Sorter{Memory: 16 << 10}
	defer s.Close()
	for _, i := range rand.New(rand.NewPCG(3, 4)).Perm(busyRecords) {
		record := at(Upsert, int32(i%4), int64(i), int64(i))
		record.InTable = i == busyRecords-1
		add(t, s, "busy", record)
		record.InTable = i >= keys
		if i < 2*keys {
			add(t, s, strconv.Itoa(i%keys), record)
		}
	}
	if len(s.runs) <= 2*fanIn {
		t.Fatalf("%d runs need no merging in steps", len(s.runs))
	}
	seen := 0
	err := s.Fold(t.Context(), func(v *Verdict) {
		want := strconv.Itoa(seen)
		if seen == keys/2 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			if stats.HeapAlloc > 16<<20 {
				t.Errorf("%d bytes are in use", stats.HeapAlloc)
			}
		}
		if string(v.Key) == "busy" {
			want = "busy"
		} else {
			seen++
		}
		if string(v.Key) != want || v.Class != Current || v.Moved != (want == "busy") {
			t.Fatalf("key %s is %s, moved %t; want key %s to be current", v.Key, v.Class, v.Moved, want)
		}
	})
	if err != nil || seen != keys {
		t.Errorf("%d keys, error %v", seen, err)
	}
}

func TestADamagedTemporaryFileIsAnError(t *testing.T) {
	s := &Sorter{}
	defer s.Close()
	add(t, s, "k", at(Upsert, 0, 0, 0))
	if _, err := s.file.WriteAt([]byte("x"), 3); err != nil {
		t.Fatal(err)
	}
	if err := s.Fold(t.Context(), func(v *Verdict) { t.Errorf("key %s was judged", v.Key) }); err == nil {
		t.Error("the damage went unnoticed")
	}
}
