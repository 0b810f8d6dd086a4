package keyindex

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/icefence/icefence/internal/protocol/keyed"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T, dir string) *Store {
	s := NewStore(dir, zerolog.Nop())
	t.Cleanup(s.Close)
	return s
}

func keyHash(key int) Hash { return HashOf(fmt.Append(nil, key)) }

// randomEntries returns a file's entries. Some hashes differ only in their low half, and one key is very frequent.
func randomEntries(random *rand.Rand, count, keys int) (entries []Entry) {
	for position := range int64(count) {
		key := random.IntN(keys) * min(random.IntN(8), 1)
		e := Entry{
			Hash: keyHash(key / 2), Kind: Kind(random.IntN(3)), Report: random.IntN(3), Open: random.Uint64N(2) << 63,
			Row: keyed.Row{Position: position, Rank: keyed.Rank{
				Offset: random.Int64() >> random.IntN(64),
				Topic:  []string{"", "a", "b"}[random.IntN(3)], Partition: random.Int32N(300),
				TimestampMs: random.Int64N(1e13) - 1, LogPosition: make([]byte, random.IntN(2)*8),
				Order: bytes.Repeat([]byte{byte(position)}, []int{0, 8, 3 * blockBytes}[random.IntN(400)/199]),
			}},
		}
		e.Hash.Low += uint64(key % 2)
		entries = append(entries, e)
	}
	return entries
}

// addFile sets the entries' File.
func addFile(t *testing.T, b *Batch, id string, entries []Entry) {
	t.Helper()
	w := b.NewFile()
	for i := range entries {
		must(t, w.Add(&entries[i]))
	}
	must(t, w.Finish(id))
}

func commitFile(t *testing.T, x *Index, id string, entries []Entry) error {
	t.Helper()
	b := x.NewBatch(t.Context(), 64<<10, int64(len(entries)))
	defer b.Close()
	addFile(t, b, id, entries)
	return b.Commit()
}

func cloned(e *Entry) Entry {
	own := *e
	own.Order, own.LogPosition = slices.Clone(e.Order), slices.Clone(e.LogPosition)
	return own
}

func compareHashes(a, b Hash) int {
	return cmp.Or(cmp.Compare(a.High, b.High), cmp.Compare(a.Low, b.Low))
}

func byPlace(a, b Entry) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Position, b.Position))
}

// check looks up a part of the keys that the files have, and some that they lack.
func check(x *Index, files map[string][]Entry, random *rand.Rand, oneIn int) error {
	want, known := map[Hash][]Entry{{}: nil, {High: 1 << 63}: nil, {High: 1<<64 - 1}: nil}, map[uint32]bool{}
	for id, entries := range files {
		number, found := x.Number(id)
		if !found {
			return fmt.Errorf("%w: it lacks %s", ErrDamaged, id)
		}
		known[number] = true
		for _, e := range entries {
			want[e.Hash] = append(want[e.Hash], e)
		}
	}
	lookup, err := x.Lookup()
	if err != nil {
		return err
	}
	defer lookup.Close()
	for _, hash := range slices.SortedFunc(maps.Keys(want), compareHashes) {
		if random.IntN(oneIn) > 0 {
			continue
		}
		var got []Entry
		err := lookup.Find(hash, func(e *Entry) error {
			if known[e.File] {
				got = append(got, cloned(e))
			}
			return nil
		})
		if err != nil {
			return err
		}
		slices.SortFunc(got, byPlace)
		slices.SortFunc(want[hash], byPlace)
		if !reflect.DeepEqual(got, want[hash]) {
			return fmt.Errorf("hash %x has %d entries, which differ from its %d", hash, len(got), len(want[hash]))
		}
	}
	return nil
}

func filesIn(t *testing.T, dir string) (paths []string, size int64) {
	paths, err := filepath.Glob(filepath.Join(dir, "*", "*"))
	must(t, err)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	return paths, size
}

func (s *Store) isIdle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.open) == 0
}

func awaitMerges(t *testing.T, s *Store) {
	for deadline := time.Now().Add(time.Minute); !s.isIdle(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the merges did not end")
		}
	}
}

func TestAnIndexFindsEveryEntryThroughMergesAndRestarts(t *testing.T) {
	random, dir, files := rand.New(rand.NewPCG(1, 1)), t.TempDir(), map[string][]Entry{}
	s := newStore(t, dir)
	for round := range 20 {
		if random.IntN(4) == 0 {
			s.Close()
			s = newStore(t, dir)
		}
		must(t, s.Use("t", "m", func(x *Index) error {
			delete(files, fmt.Sprint(random.IntN(20)))
			must(t, x.Keep(func(id string) bool { return files[id] != nil }))
			id := fmt.Sprint(round)
			files[id] = randomEntries(random, 1+random.IntN(8)*random.IntN(500), 5000)
			must(t, commitFile(t, x, id, files[id]))
			must(t, x.Settle(t.Context()))
			return check(x, files, random, []int{1, 10, 300}[round%3])
		}))
	}
}

func TestABatchSortsByKeyAndThenInTheOrderOfApplication(t *testing.T) {
	entries := randomEntries(rand.New(rand.NewPCG(2, 2)), 30_000, 3000)
	dir := t.TempDir()
	must(t, newStore(t, dir).Use("t", "m", func(x *Index) error {
		b := x.NewBatch(t.Context(), 16<<10, 0)
		defer b.Close()
		addFile(t, b, "", entries)
		if len(b.runs) <= maxMergeRuns {
			t.Fatalf("%d runs need no merge", len(b.runs))
		}
		stream, err := b.Sorted()
		must(t, err)
		defer stream.Close()
		slices.SortFunc(entries, func(a, b Entry) int {
			return cmp.Or(compareHashes(a.Hash, b.Hash), cmp.Compare(a.Report, b.Report),
				cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Kind, b.Kind),
				byPlace(a, b))
		})
		for i, want := range entries {
			if got, err := stream.Next(); err != nil || got == nil || !reflect.DeepEqual(*got, want) {
				t.Fatalf("entry %d is %+v (%v), want %+v", i, got, err, want)
			}
		}
		if got, err := stream.Next(); got != nil || err != nil {
			t.Fatalf("after the end: %+v, %v", got, err)
		}
		return nil
	}))
	if paths, _ := filesIn(t, dir); len(paths) > 0 {
		t.Errorf("a batch that was not committed left %v", paths)
	}
}

func TestTheEntriesOfForgottenFilesLeaveTheDisk(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(3, 3)), t.TempDir()
	s, kept := newStore(t, dir), map[string][]Entry{"kept": randomEntries(random, 100, 100)}
	must(t, s.Use("t", "m", func(x *Index) error {
		b := x.NewBatch(t.Context(), 8<<20, 20_000)
		addFile(t, b, "kept", kept["kept"])
		addFile(t, b, "gone", randomEntries(random, 20_000, 100))
		return b.Commit()
	}))
	_, before := filesIn(t, dir)
	must(t, s.Use("t", "m", func(x *Index) error { return x.Keep(func(id string) bool { return id == "kept" }) }))
	awaitMerges(t, s)
	if _, after := filesIn(t, dir); after > before/20 {
		t.Errorf("%d of %d bytes are left", after, before)
	}
	must(t, s.Use("t", "m", func(x *Index) error { return check(x, kept, random, 1) }))
}

func TestDamageIsAlwaysNoticed(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(4, 4)), t.TempDir()
	s, files := newStore(t, dir), map[string][]Entry{"f": randomEntries(random, 150, 100)}
	for round := range 200 {
		must(t, s.Use("t", "m", func(x *Index) error { return commitFile(t, x, "f", files["f"]) }))
		paths, _ := filesIn(t, dir)
		path := paths[random.IntN(len(paths))]
		data, err := os.ReadFile(path)
		must(t, err)
		switch at := random.IntN(len(data)); round % 5 {
		case 0:
			must(t, os.Remove(path))
		case 1:
			must(t, os.Truncate(path, int64(at)))
		default:
			data[at] ^= 1 << random.IntN(8)
			must(t, os.WriteFile(path, data, fileMode))
		}
		err = s.Use("t", "m", func(x *Index) error { return check(x, files, random, 1) })
		if !errors.Is(err, ErrDamaged) {
			t.Fatalf("round %d, %s: got %v", round, path, err)
		}
		if paths, _ := filesIn(t, dir); len(paths) > 0 {
			t.Fatalf("a damaged index left %v", paths)
		}
	}
}

func knows(t *testing.T, s *Store, name, meaning, id string) (known bool) {
	t.Helper()
	must(t, s.Use(name, meaning, func(x *Index) error {
		_, known = x.Number(id)
		return nil
	}))
	return known
}

func TestAnIndexServesOneProcessAndOneMeaning(t *testing.T) {
	dir := t.TempDir()
	first, second := newStore(t, dir), newStore(t, dir)
	must(t, first.Use("t", "m", func(x *Index) error {
		must(t, commitFile(t, x, "f", []Entry{{}}))
		if knows(t, second, "t", "m", "f") {
			t.Error("two stores have one index open")
		}
		return nil
	}))
	if !knows(t, second, "t", "m", "f") {
		t.Error("an index was not handed on")
	}
	if knows(t, second, "u", "m", "f") || knows(t, second, "t", "n", "f") {
		t.Error("an index serves another name or meaning")
	}
}

func TestASweepRemovesOnlyIdleIndexes(t *testing.T) {
	dir := t.TempDir()
	s := newStore(t, dir)
	must(t, os.Mkdir(filepath.Join(dir, "foreign"), dirMode))
	must(t, s.Use("idle", "m", func(x *Index) error { return commitFile(t, x, "f", []Entry{{}}) }))
	s.Sweep(time.Now())
	if !knows(t, s, "idle", "m", "f") {
		t.Error("a new index was removed")
	}
	must(t, s.Use("busy", "m", func(x *Index) error {
		must(t, commitFile(t, x, "f", []Entry{{}}))
		newStore(t, dir).Sweep(time.Now().Add(MaxIdle + time.Minute))
		return nil
	}))
	if folders, _ := os.ReadDir(dir); len(folders) != 2 || !knows(t, s, "busy", "m", "f") {
		t.Errorf("left %v", folders)
	}
}

func TestAnUnusableFolderNamesTheSetting(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, fileMode))
	err := newStore(t, file).Use("t", "m", func(*Index) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "`index-dir`") {
		t.Errorf("got %v", err)
	}
}

var goldenEntries = []Entry{
	{Kind: Truncate, Row: keyed.Row{Rank: keyed.Rank{Topic: "t", Offset: 7, TimestampMs: keyed.NoTimestamp}}},
	{Hash: keyHash(1), Kind: Row, Open: 3, Report: 1, Row: keyed.Row{
		File: 1, Position: 300, Rank: keyed.Rank{
			Order: []byte("order"), LogPosition: []byte("log"),
			Topic: "t", Partition: 2, Offset: 1 << 40, TimestampMs: 1_700_000_000_000,
		},
	}},
}

func goldenRun(t testing.TB) (*run, []byte) {
	var out bytes.Buffer
	w := &runWriter{run: &run{ID: 42, Entries: map[uint32]int64{0: 1, 1: 1}}, out: &out}
	for _, e := range goldenEntries {
		entry, _ := cutEntry(appendEntry(nil, &e, 1))
		must(t, w.add(entry))
	}
	must(t, w.finish())
	return w.run, out.Bytes()
}

// If this fails, raise version, so that the indexes of earlier releases are discarded.
func TestTheStoredFormHasNotChanged(t *testing.T) {
	r, data := goldenRun(t)
	s := newState("m")
	s.Files["f"], s.LastFile, s.Topics, s.Runs = 1, 1, []string{"", "t"}, []*run{r}
	encoded, err := s.encode()
	must(t, err)
	got, path := fmt.Sprintf("%q\n%x\n", encoded, data), fmt.Sprintf("testdata/v%d.golden", version)
	if *update {
		must(t, os.WriteFile(path, []byte(got), 0o644))
	}
	if want, err := os.ReadFile(path); err != nil || got != string(want) {
		t.Errorf("got %s, want %s (%v)", got, want, err)
	}
}

// FuzzARun gives each level of a run a valid checksum, since the parser would otherwise see little.
func FuzzARun(f *testing.F) {
	r, data := goldenRun(f)
	fences := r.Root - fenceBytes - checksumBytes
	f.Add(data[:fences-checksumBytes], data[fences:r.Root-checksumBytes], data[r.Root:r.Bytes-checksumBytes], uint64(1))
	f.Fuzz(func(t *testing.T, entries, fences, root []byte, high uint64) {
		r := &run{ID: 42}
		var file []byte
		for _, block := range [][]byte{entries, fences, root} {
			r.Root = int64(len(file))
			file = binary.BigEndian.AppendUint32(append(file, block...), r.checksum(block, r.Root))
		}
		r.Bytes = int64(len(file))
		decodeState(binary.BigEndian.AppendUint32(slices.Clone(entries), (&run{}).checksum(entries, 0)))
		c, err := newCursor(r, bytes.NewReader(file))
		if err == nil {
			lookup := &Lookup{cursors: cursors{open: []*cursor{c}, topics: []string{"", "t"}}}
			for hash, found := (Hash{High: high}), true; found && err == nil; hash, found = lookup.Following() {
				err = lookup.Find(hash, func(*Entry) error { return nil })
			}
		}
		if err != nil && !errors.Is(err, ErrDamaged) {
			t.Fatal(err)
		}
	})
}
