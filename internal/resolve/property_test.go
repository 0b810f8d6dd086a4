package resolve

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/posdelete"
	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/tablefmt"
)

var seeds = flag.Uint64("seeds", 16, "how many random histories to check")

// record is a row, a delete or a truncate, as the oracle knows it.
type record struct {
	// op is empty for a row.
	op string
	// key is nil for a truncate, and for another engine's row with a NULL key.
	key    []string
	order  *int64
	rank   keyed.Rank
	offset int64
}

type place struct {
	path     string
	position int64
}

type placed struct {
	record
	place
}

// world makes a random history of a table, and checks each answer against an oracle that has no index: it takes all the
// table's live rows, and applies one record after another.
type world struct {
	*rig
	*rand.Rand
	// content holds the records of each file.
	content map[string][]record
	// next is each partition's next offset, and clock the latest timestamp.
	next  control.Offsets
	clock int64
	// pending holds the reports that the deletes table has taken, and the keyed table has not.
	pending [][]control.File
	// copied counts the rows that the resolver has rewritten.
	copied int
}

var keyNames = []string{"n", "a", "b", "d"}

func worldFields(promoted bool) []iceberg.NestedField {
	var number, decimal iceberg.Type = iceberg.Int32Type{}, iceberg.DecimalTypeOf(5, 1)
	if promoted {
		number, decimal = iceberg.Int64Type{}, iceberg.DecimalTypeOf(22, 1)
	}
	return []iceberg.NestedField{
		{ID: 1, Name: "n", Type: number, Required: true},
		{ID: 2, Name: "a", Type: iceberg.StringType{}, Required: true},
		{ID: 3, Name: "b", Type: iceberg.StringType{}, Required: true},
		{ID: 4, Name: "d", Type: decimal, Required: true},
		{ID: 5, Name: "version", Type: number},
		{ID: 6, Name: "_cdc", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{
			{ID: 7, Name: tablefmt.ChangeLogPosition, Type: iceberg.BinaryType{}},
		}}},
	}
}

func TestEveryAnswerIsThatOfAResolverWithNoIndex(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			key := control.Key{
				Fields: [][]int{{1}, {4}, {2, 3}, {1, 2, 3, 4}}[seed%4], Order: []string{"", "version"}[seed/4%2],
			}
			w := &world{
				rig: newRig(t, 2+int(seed/8%2), key, worldFields(false)...), Rand: rand.New(rand.NewPCG(seed, 0)),
				content: map[string][]record{}, next: control.Offsets{},
			}
			if seed%3 > 0 {
				w.options.leastDeletedRows = 1
				w.restart()
			}
			for range 20 {
				w.compacts = !w.oneIn(4)
				w.disturb()
				w.round()
			}
			if (w.copied > 0) != (seed%3 > 0) {
				t.Errorf("%d rows were copied", w.copied)
			}
		})
	}
}

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *world) newRecord(op string) record {
	texts := []string{"", "x", "xx"}
	n := w.IntN(9) - 4
	if len(w.key.Fields) == 4 {
		n = w.IntN(2)
	}
	partition := w.Int32N(3)
	w.clock += w.Int64N(2)
	rec := record{
		op: op, key: []string{strconv.Itoa(n), texts[w.IntN(3)], texts[w.IntN(3)], fmt.Sprint(n, ".5")},
		rank: keyed.Rank{Topic: "t", Partition: partition, TimestampMs: 100 + w.clock - w.Int64N(8)*w.Int64N(8)},
	}
	rec.offset, w.next[partition] = w.next[partition], w.next[partition]+1
	if w.oneIn(2) {
		rec.rank.LogPosition = []byte{byte(w.IntN(3))}
	}
	if op == tablefmt.OpTruncate {
		rec.key = nil
	} else if !w.oneIn(4) {
		rec.order = new(w.Int64N(6) - 3 + w.clock/10)
	}
	if rec.order != nil && w.key.Order != "" {
		rec.rank.Order = keyed.AppendOrderInt(nil, *rec.order)
	}
	return rec
}

func (w *world) rowsOf(records []record) (rows []row) {
	for _, rec := range records {
		values, prefix, logPosition := row{}, "", tablefmt.ChangePath(tablefmt.ChangeLogPosition)
		if rec.op != "" {
			values[tablefmt.DeleteOp], prefix, logPosition = rec.op, "key.", tablefmt.DeleteLogPosition
		}
		for i, value := range rec.key {
			values[prefix+keyNames[i]] = value
		}
		if rec.order != nil {
			values["version"] = fmt.Sprint(*rec.order)
		}
		if rec.rank.Order != nil {
			values[tablefmt.DeleteOrder] = rec.rank.Order
		}
		if rec.rank.LogPosition != nil {
			values[logPosition] = rec.rank.LogPosition
		}
		if rec.rank.Topic != "" {
			values.at(rec.rank.Partition, rec.offset, rec.rank.TimestampMs)
		}
		rows = append(rows, values)
	}
	return rows
}

func (w *world) file(write func(...row) control.File, records []record) control.File {
	file := write(w.rowsOf(records)...)
	w.content[file.Path] = records
	return file
}

// foreignFile may have NULL keys.
func (w *world) foreignFile(rows ...row) control.File {
	return w.writeRows(scan.Optional(w.table().table.Schema), rows...)
}

// report spreads some records over two data files, as table partitions do, and a key file.
func (w *world) report() (files []control.File) {
	var byFile [3][]record
	for range w.IntN(20) {
		switch n := w.IntN(100); {
		case n < 2:
			byFile[2] = append(byFile[2], w.newRecord(tablefmt.OpTruncate))
		case n < 20:
			byFile[2] = append(byFile[2], w.newRecord(tablefmt.OpDelete))
		default:
			byFile[n%2] = append(byFile[n%2], w.newRecord(""))
		}
	}
	for i, write := range []func(...row) control.File{w.dataFile, w.dataFile, w.keyFile} {
		if len(byFile[i]) > 0 {
			w.Shuffle(len(byFile[i]), func(a, b int) { byFile[i][a], byFile[i][b] = byFile[i][b], byFile[i][a] })
			files = append(files, w.file(write, byFile[i]))
		}
	}
	if len(byFile[2]) > 0 {
		w.file(w.remember, byFile[2])
	}
	return files
}

func (w *world) deletedIn(v *version) []*roaring64.Bitmap {
	deleted, err := posdelete.Read(w.t.Context(), v.table.StoreOf, v.files)
	must(w.t, err)
	return deleted
}

func (w *world) liveIn(table string) (live []placed) {
	v := w.tables[table]
	if v == nil {
		return nil
	}
	for i, deleted := range w.deletedIn(v) {
		for position, rec := range w.content[v.files[i].Path] {
			if !deleted.Contains(uint64(position)) {
				live = append(live, placed{rec, place{v.files[i].Path, int64(position)}})
			}
		}
	}
	return live
}

// concerns reports whether a record is about another's key.
func (w *world) concerns(rec, other record) bool {
	differs := func(id int) bool { return rec.key[id-1] != other.key[id-1] }
	return rec.op == tablefmt.OpTruncate ||
		rec.key != nil && other.key != nil && !slices.ContainsFunc(w.key.Fields, differs)
}

func (w *world) oracle(reports [][]control.File) (places []place, counts control.KeyCounts) {
	live := w.liveIn(tableName)
	remembered := slices.DeleteFunc(w.liveIn(deletesName), func(p placed) bool {
		return p.offset >= w.ledger["t"][p.rank.Partition]
	})
	for _, files := range reports {
		var records []placed
		for _, file := range files {
			for position, rec := range w.content[file.Path] {
				records = append(records, placed{rec, place{file.Path, int64(position)}})
			}
		}
		slices.SortFunc(records, func(a, b placed) int {
			return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.rank.Partition, b.rank.Partition))
		})
		for _, rec := range records {
			resists := func(p placed) bool { return w.concerns(p.record, rec.record) && !rec.rank.Beats(&p.rank) }
			beaten := func(p placed) bool { return w.concerns(rec.record, p.record) && rec.rank.Beats(&p.rank) }
			switch before := len(live); {
			case rec.op != "":
				live, remembered = slices.DeleteFunc(live, beaten), append(remembered, rec)
				counts.Deleted += int64(before - len(live))
			case slices.ContainsFunc(live, resists) || slices.ContainsFunc(remembered, resists):
				counts.Outdated++
			case slices.ContainsFunc(live, beaten):
				live = append(slices.DeleteFunc(live, beaten), rec)
				counts.Updated++
			default:
				live = append(live, rec)
				counts.Inserted++
			}
		}
	}
	return placesOf(live), counts
}

func placesOf(rows []placed) (places []place) {
	for _, p := range rows {
		places = append(places, p.place)
	}
	slices.SortFunc(places, func(a, b place) int {
		return cmp.Or(cmp.Compare(a.path, b.path), cmp.Compare(a.position, b.position))
	})
	return places
}

// traceCopies learns the content of the data files that the resolver wrote, and returns where each of their rows came
// from. A row must have the values of a wanted row whose file was removed.
func (w *world) traceCopies(resolution control.Resolution, want []place) map[place]place {
	files, byValues, sources := w.listed(resolution.Files), map[string][]place{}, map[place]place{}
	for _, file := range files {
		if file.Content != control.ContentRemoved {
			continue
		}
		file.Rows = int64(len(w.content[file.Path]))
		for position, values := range w.valuesIn(file) {
			if from := (place{file.Path, int64(position)}); slices.Contains(want, from) {
				byValues[values] = append(byValues[values], from)
			}
		}
	}
	for _, file := range files {
		if file.Content != control.ContentData {
			continue
		}
		for position, values := range w.valuesIn(file) {
			if len(byValues[values]) == 0 {
				w.t.Fatalf("the copied row %s is no live row of a removed file", values)
			}
			from := byValues[values][0]
			sources[place{file.Path, int64(position)}], byValues[values] = from, byValues[values][1:]
			w.content[file.Path] = append(w.content[file.Path], w.content[from.path][from.position])
			w.copied++
		}
	}
	return sources
}

// valuesIn returns each of a file's rows as text.
func (w *world) valuesIn(file control.File) (rows []string) {
	table := w.table().table
	table.Schema = scan.Optional(table.Schema)
	columns, err := scan.Project(table, 1, 2, 3, 4, 5, 6, originID)
	must(w.t, err)
	must(w.t, columns.Read(w.t.Context(), scan.Input{File: file, Limit: 1 << 20}, func(b *scan.Batch) error {
		texts := make([]string, b.Rows)
		for _, node := range b.Layout.Leaves {
			cursor := b.Cursor(node.ID)
			for i := range texts {
				value, present := cursor.Next()
				texts[i] += fmt.Sprint(value, present)
			}
		}
		rows = append(rows, texts...)
		return nil
	}))
	return rows
}

// round resolves the first pending reports. The answer may be lost, and the reports may then be dropped.
func (w *world) round() {
	for range w.IntN(3) {
		w.pending = append(w.pending, w.report())
	}
	reports := w.pending[:max(len(w.pending)-w.IntN(2), 0)]
	if w.oneIn(6) {
		w.resolver.Start(w.task(w.pending...))
	}
	task, before := w.task(reports...), w.table()
	want, counts := w.oracle(reports)
	resolution := w.resolve(task)
	w.commit(task, resolution)
	counts.Moved = resolution.Counts.Moved
	sources, live := w.traceCopies(resolution, want), w.liveIn(tableName)
	for i := range live {
		live[i].place = cmp.Or(sources[live[i].place], live[i].place)
	}
	if got := placesOf(live); !slices.Equal(got, want) || resolution.Counts != counts {
		w.t.Fatalf("%s left\n%v %+v, want\n%v %+v", task.ID, got, resolution.Counts, want, counts)
	}
	for _, file := range w.listed(resolution.Files) {
		rows := int64(len(w.content[file.ReferencedDataFile]))
		if file.Content == control.ContentPositionDeletes && file.Rows >= rows {
			w.t.Fatalf("%s has no row left, and stays", file.ReferencedDataFile)
		}
	}

	if w.oneIn(4) {
		w.change(tableName, func(v *version) { v.files = before.files })
		if !w.oneIn(3) {
			return
		}
	}
	w.pending = w.pending[len(reports):]
	if w.ledger["t"] == nil {
		w.ledger["t"] = control.Offsets{}
	}
	for _, file := range slices.Concat(reports...) {
		for _, rec := range w.content[file.Path] {
			w.ledger["t"][rec.rank.Partition] = max(w.ledger["t"][rec.rank.Partition], rec.offset+1)
		}
	}
}

// disturb does what may happen between two tasks.
func (w *world) disturb() {
	table := tableName
	if w.tables[deletesName] != nil && w.oneIn(3) {
		table = deletesName
	}
	switch w.IntN(14) {
	case 0:
		w.restart()
	case 1:
		_ = os.RemoveAll(w.options.IndexDir) // A merge may add a file meanwhile.
	case 2:
		w.damageIndex()
	case 3, 4:
		w.compact(table)
	case 5, 6:
		w.redraw(table)
	case 7:
		rows := []record{w.newRecord(""), w.newRecord(""), w.newRecord("")}
		rows[1].rank, rows[2].key = keyed.Rank{}, nil
		w.add(tableName, w.file(w.foreignFile, rows))
	case 8:
		w.change(tableName, func(v *version) { v.table.Schema = schemaOf(worldFields(true)...) })
	case 9:
		for _, partition := range slices.Sorted(maps.Keys(w.ledger["t"])) {
			w.ledger["t"][partition] = w.Int64N(w.ledger["t"][partition] + 1) // As a replay does.
		}
	}
}

func (w *world) damageIndex() {
	paths, err := filepath.Glob(filepath.Join(w.options.IndexDir, "*", "*"))
	must(w.t, err)
	choice, at := w.Uint32(), w.Uint32()
	if len(paths) == 0 {
		return
	}
	// A merge may remove the file meanwhile.
	path := paths[choice%uint32(len(paths))]
	if data, _ := os.ReadFile(path); len(data) > 0 {
		data[at%uint32(len(data))]++
		must(w.t, os.WriteFile(path, data, 0o600))
	}
}

// compact moves the live rows of about half the files to a new one.
func (w *world) compact(table string) {
	chosen := map[string]bool{}
	for _, file := range w.tables[table].files {
		chosen[file.Path] = w.oneIn(2)
	}
	var kept []record
	for _, p := range w.liveIn(table) {
		if chosen[p.path] {
			kept = append(kept, p.record)
		}
	}
	w.change(table, func(v *version) {
		v.files = slices.DeleteFunc(v.files, func(file dest.DataFile) bool { return chosen[file.Path] })
	})
	switch {
	case kept == nil:
	case table == deletesName:
		w.file(w.remember, kept)
	default:
		w.add(table, w.file(w.foreignFile, kept))
	}
}

// redraw gives a file other deletes, as another engine may. Deleted rows may come back, as after a rollback.
func (w *world) redraw(table string) {
	w.change(table, func(v *version) {
		if len(v.files) == 0 {
			return
		}
		file, positions := &v.files[w.IntN(len(v.files))], roaring64.New()
		for range w.IntN(4) {
			positions.Add(w.Uint64N(uint64(file.Rows)))
		}
		writer := posdelete.NewWriter(w.t.Context(), fileset.New(&v.table, fileset.Options{}), &v.table)
		must(w.t, writer.Add(file.File, positions))
		var err error
		file.Deletes, err = writer.Finish()
		must(w.t, err)
	})
}
