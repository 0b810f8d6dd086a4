package rewrite

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/retype/convert"
	"github.com/icefence/icefence/internal/retype/survey"
	"github.com/icefence/icefence/internal/status"
	"github.com/icefence/icefence/internal/tablefmt"
)

// newRigOf returns a table whose first column, v, has the id 1. The ids inside it start at 3.
func newRigOf(t tester, typ string, others ...iceberg.NestedField) *rig {
	v := iceberg.NestedField{ID: 1, Name: "v", Type: numbered(t, typ, new(1))}
	return newRig(t, append([]iceberg.NestedField{v}, others...)...)
}

var firstRescued = tablefmt.RescuedField(tablefmt.RescuedColumn, 20)

func TestAStoredValueConvertsOnlyIfItReadsBackEqual(t *testing.T) {
	const millis, noon = "[icefence counts ms since 1970]", int64(12 * 3600e6)
	// A nil want is a loss. The fields of a new nested type start at the id 103.
	for _, c := range []struct {
		from, to, unit, doc string
		value, want         any
	}{
		{from: "long", to: "double", value: int64(1 << 53), want: double(1 << 53)},
		{from: "long", to: "double", value: int64(1<<53 + 1)},
		{from: "long", to: "double", value: int64(1 << 60), want: double(1 << 60)},
		{from: "long", to: "double", value: int64(1152921504606847000)},
		{from: "long", to: "double", value: int64(math.MaxInt64)},
		{from: "long", to: "float", value: int64(1<<24 + 1)},
		{from: "long", to: "boolean", value: int64(1), want: true},
		{from: "long", to: "boolean", value: int64(2)},
		{from: "long", to: "list<long>", value: int64(2)},
		{from: "decimal(38,0)", to: "double", value: "18446744073709551616", want: double(1 << 64)},
		{from: "decimal(38,0)", to: "double", value: "18446744073709552000"},
		{from: "decimal(10,2)", to: "double", value: "1990", want: double(19.9)},
		{from: "decimal(38,20)", to: "double", value: "10000000000000000001"},
		{from: "decimal(10,2)", to: "decimal(12,4)", value: "-1999", want: "-199900"},
		{from: "decimal(10,2)", to: "string", value: "1990", want: "19.90"},
		{from: "double", to: "decimal(10,2)", value: double(19.99), want: "1999"},
		{from: "double", to: "decimal(10,2)", value: double(19.999)},
		{from: "double", to: "decimal(38,0)", value: double(1e30)},
		{from: "double", to: "long", value: double(1 << 60)},
		{from: "double", to: "long", value: double(math.NaN())},
		{from: "double", to: "float", value: double(0.5), want: double(0.5)},
		{from: "double", to: "float", value: double(0.123456789012)},
		{from: "double", to: "string", value: double(math.Inf(-1)), want: "-Infinity"},
		{from: "string", to: "long", value: "7", want: int64(7)},
		{from: "string", to: "long", value: "007"},
		{from: "string", to: "double", value: "19.90", want: double(19.9)},
		{from: "string", to: "double", value: "0.10000000000000000001"},
		{from: "string", to: "boolean", value: "true", want: true},
		{from: "string", to: "boolean", value: "1"},
		{from: "string", to: "binary", value: "aGk=", want: "hi"},
		{from: "string", to: "binary", value: "aG\nk="},
		{from: "string", to: "date", value: "1970-01-03", want: int64(2)},
		{from: "string", to: "time", value: "12:00:00.0000001"},
		{from: "string", to: "timestamptz", value: "1970-01-01T13:00:00.000001000+01:00", want: noon + 1},
		{from: "string", to: "timestamptz", value: "1970-01-01 12:00:00 +0000 UTC m=+0.123456789", want: noon},
		{from: "string", to: "timestamptz", value: "1970-01-01T12:00:00.0000001Z"},
		{from: "string", to: "timestamptz", value: "2016-12-31T23:59:60Z"},
		{from: "string", to: "timestamptz_ns", value: "1970-01-01T00:00:00,0000000001Z"},
		{from: "string", to: "timestamptz", unit: "s", value: "1.5", want: int64(1.5e6)},
		{from: "long", to: "timestamptz", value: int64(5)},
		{from: "long", to: "timestamptz", unit: "ns", value: int64(5000), want: int64(5)},
		{from: "long", to: "timestamptz", unit: "ns", value: int64(5001)},
		{from: "long", to: "date", unit: "s", value: int64(86400), want: int64(1)},
		{from: "long", to: "date", value: int64(3), want: int64(3)},
		{from: "long", doc: millis, to: "timestamptz", value: int64(5), want: int64(5000)},
		{from: "long", doc: millis, to: "string", value: int64(5), want: "1970-01-01T00:00:00.005"},
		{from: "timestamptz", doc: millis, to: "long", value: int64(5000), want: int64(5)},
		{from: "timestamptz", doc: millis, to: "long", value: int64(5001)},
		{from: "timestamptz", to: "date", value: noon},
		{from: "binary", to: "string", value: "\xff"},
		{from: "string", to: "list<long>", value: " [1, null] ", want: []any{int64(1), nil}},
		{from: "string", to: "list<long>", value: "null"},
		{from: "string", to: "list<long>", value: "{}"},
		{from: "string", to: "struct<a: long>", value: `{"A":1,"b":null}`, want: row{103: int64(1)}},
		{from: "string", to: "struct<a: long>", value: `{"a":1,"b":[]}`},
		{from: "string", to: "struct<a: long>", value: `{"a":1,"a":1}`},
		{from: "string", to: "map<int,long>", value: `[[1,2]]`, want: []any{row{103: int64(1), 104: int64(2)}}},
		{from: "string", to: "map<int,long>", value: `{"01":2}`},
		{from: "string", to: "map<double,long>", value: `{"1.5":1,"1.50":2}`},
		{from: "struct<a: long, b: long>", to: "struct<a: long>", value: row{3: int64(1)}, want: row{103: int64(1)}},
		{from: "struct<a: long, b: long>", to: "struct<a: long>", value: row{4: int64(1)}},
		{from: "struct<a: long>", to: "string", value: row{}, want: "{}"},
		{from: "map<string,long>", to: "struct<a: long>", value: []any{row{3: "b"}}},
	} {
		t.Run(fmt.Sprintf("%s %v to %s", c.from, c.value, c.to), func(t *testing.T) {
			r := newRig(t, iceberg.NestedField{ID: 1, Name: "v", Doc: c.doc, Type: numbered(t, c.from, new(1))})
			b := r.begin(1, iceberg.NestedField{ID: 101, Doc: c.doc, Type: numbered(t, c.to, new(101))}, c.unit)
			result := r.result(b.taskOf(r.putRows(row{1: c.value})))
			if c.want == nil {
				equal(t, "the lossy column", result.Lossy, "v")
				return
			}
			must(t, result.Err)
			equal(t, "rows", r.rowsOf(result.Files), []row{{1: c.value, 101: c.want}})
		})
	}
}

func TestValuesGoIntoAVariantAndComeOutAgain(t *testing.T) {
	for _, c := range []struct {
		from, to    string
		value, want any
	}{
		{"string", "list<long>", "[1, 2]", []any{int64(1), int64(2)}},
		{"string", "string", `{"b": 1.50, "a": "x"}`, `{"a":"x","b":1.5}`},
		{"string", "string", `{"a":1,"a":2}`, `{"a":1,"a":2}`},
		{"string", "string", "007", "007"},
		{"struct<a: timestamptz>", "string", row{3: int64(1)}, `{"a":"1970-01-01T00:00:00.000001Z"}`},
		{"long", "decimal(20,0)", int64(1<<53 + 1), "9007199254740993"},
		{"long", "double", int64(1<<53 + 1), nil},
	} {
		r := newRigOf(t, c.from)
		r.table.Properties["write.metadata.metrics.default"] = "none"
		into := r.beginAs(1, "variant", "")
		files, err := r.run(into.taskOf(r.putRows(row{1: c.value})))
		must(t, err)
		equal(t, "the described column", files.Files[0].Columns[0].FieldID, into.newID())
		r.finish(into)
		out := r.beginAs(into.newID(), c.to, "")
		result := r.result(out.taskOf(asInputs(files)...))
		if c.want == nil {
			equal(t, "the lossy column", result.Lossy, "v")
			continue
		}
		must(t, result.Err)
		equal(t, c.from+" as "+c.to, r.scanned(t.TempDir(), out.target, result.Files), []row{{out.newID(): c.want}})
	}
}

func TestALossIsReportedWithoutItsValue(t *testing.T) {
	r := newRigOf(t, "map<string,string>")
	b := r.beginAs(1, "map<string,long>", "")
	err := r.result(b.taskOf(r.putRows(row{1: []any{row{3: "alice", 4: "secret"}}}))).Err
	if public := status.Public(err); strings.Contains(public, "alice") || strings.Contains(public, "secret") ||
		!strings.Contains(err.Error(), `v.alice is "secret"`) {
		t.Fatalf("the error is %q, and in public %q", err, public)
	}
}

func TestRescuedValuesMoveAsFarAsTheyFit(t *testing.T) {
	r := newRigOf(t, "struct<u1: long, u2: long>", firstRescued)
	b := r.beginAs(1, "map<string,list<long>>", "")
	input := r.putRows(
		row{1: row{}, 21: rescuedMap(firstRescued, "v.U1", `[1,"x"]`, "v.u7", "[]", `v["a.b"]`, "7")},
		row{21: rescuedMap(firstRescued, "v.u1", "[1]", "v[", "1", "v[0]", "2", "v", "not JSON")},
		row{21: rescuedMap(firstRescued, "v", `{"u9":[9]}`)},
		row{1: row{}, 21: rescuedMap(firstRescued, "v.U1", "[2]", "v.u1", "[1]")},
	)
	r.finish(b)
	const key, value = 26, 27
	equal(t, "rows", r.rowsOf(r.merge(input)), []row{
		{
			24: []any{
				row{key: "u7", value: []any{}}, row{key: "a.b"}, row{key: "u1", value: []any{int64(1), nil}},
			},
			r.rescued().ID: rescuedMap(r.rescued(), `v["a.b"]`, "7", "v.u1[1]", `"x"`),
		},
		{r.rescued().ID: rescuedMap(r.rescued(), "v.u1", "[1]", "v[", "1", "v[0]", "2", "v", "not JSON")},
		{24: []any{row{key: "u9", value: []any{int64(9)}}}},
		{24: []any{row{key: "u1", value: []any{int64(1)}}, row{key: "U1", value: []any{int64(2)}}}},
	})
}

func TestARetypesFilesAreDescribedForBothSchemas(t *testing.T) {
	r := newRigOf(t, "long", firstRescued)
	r.table.FormatVersion = 3
	r.table.Properties["write.metadata.metrics.column._rescued.key"] = "none"
	b := r.beginAs(1, "double", "")
	input := r.putRows(slices.Repeat([]row{{1: int64(2)}, {21: rescuedMap(firstRescued, "v", "-1.5")}}, 1500)...)
	input.Lineage = &control.Lineage{FirstRowID: new(int64(100)), Sequence: 5}
	task := b.taskOf(input)
	task.FileRows = 2000
	files, err := r.run(task)
	must(t, err)
	equal(t, "files", len(files.Files), 2)
	equal(t, "the last row but one", r.rowsOf(files)[2998], row{
		1: int64(2), b.newID(): double(2),
		iceberg.RowIDFieldID: int64(3098), iceberg.LastUpdatedSequenceNumberFieldID: int64(5),
	})
	stats := map[int]control.ColumnStats{}
	for _, column := range files.Files[0].Columns {
		stats[column.FieldID] = column
	}
	equal(t, "the old and the new lower bound", [][]byte{stats[1].Lower, stats[b.newID()].Lower}, [][]byte{
		binary.LittleEndian.AppendUint64(nil, 2), binary.LittleEndian.AppendUint64(nil, uint64(double(-1.5))),
	})
	if key := stats[b.swaps[1].New.ID+1]; key.Bytes == 0 || key.Values != nil {
		t.Errorf("a new column without metrics is described as %+v, want only its size", key)
	}
	reader, err := file.NewParquetReader(bytes.NewReader(r.files[files.Files[0].Path]))
	must(t, err)
	root := reader.MetaData().Schema.Root()
	equal(t, "the ids of v and v_",
		[]int32{root.Field(root.FieldIndexByName("v")).FieldID(), root.Field(root.FieldIndexByName("v_")).FieldID()},
		[]int32{int32(b.newID()), 1})
}

func TestARetypeThatTheTableHasOutgrownIsNotCalledLossy(t *testing.T) {
	r := newRigOf(t, "struct<a: long>")
	b := r.beginAs(1, "struct<a: double>", "")
	grown := numbered(t, "struct<a: long>", new(1)).(*iceberg.StructType)
	grown.FieldList = append(grown.FieldList, iceberg.NestedField{ID: 50, Name: "b", Type: iceberg.Int64Type{}})
	addSchema(&r.table, iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "v", Type: grown}), true)
	result := r.result(b.taskOf(r.putRows(row{1: row{50: int64(1)}})))
	if !errors.Is(result.Err, ledger.ErrRetypeOutdated) || result.Lossy != "" {
		t.Fatalf("got %v, lossy %q", result.Err, result.Lossy)
	}
}

func TestAnOldFileGoesThroughEachRetypeInTurn(t *testing.T) {
	r := newRigOf(t, "struct<at: long, n: long>", firstRescued)
	input := r.putRows(row{1: row{3: int64(1500), 4: int64(7)}},
		row{1: row{}, 21: rescuedMap(firstRescued, "v.n", "0.5")})
	r.finish(r.beginAs(3, "timestamptz", "ms"))
	r.beginAs(4, "boolean", "") // This one is given up, and its schema stays in the table.
	r.finish(r.beginAs(1, "struct<at: string, n: long>", ""))
	at, _ := r.table.Schema.FindFieldByName("v.at")
	n, _ := r.table.Schema.FindFieldByName("v.n")
	last := r.beginAs(n.ID, "double", "")
	r.finish(last)
	v := r.table.Schema.Field(0).ID
	equal(t, "rows", r.rowsOf(r.merge(input)), []row{
		{v: row{at.ID: "1970-01-01T00:00:01.5Z", last.newID(): double(7)}}, {v: row{last.newID(): double(0.5)}},
	})
}

func TestAnOldFileIsRefusedIfItsValuesHaveNoPlace(t *testing.T) {
	r := newRigOf(t, "string", iceberg.NestedField{ID: 2, Name: "other", Type: iceberg.Int64Type{}})
	misfit, fitting := r.putRows(row{1: "n/a", 2: int64(1)}), r.putRows(row{1: "7"})
	empty := r.putRows(row{2: int64(1)})
	r.finish(r.beginAs(1, "long", ""))
	r.refuses(taskOf(misfit), "would not read back equal")
	equal(t, "another column's leaves", len(r.projected(misfit, 2)), 1)
	r.table.Former = nil
	r.refuses(taskOf(fitting), "has lost the schema")
	equal(t, "rows with only NULLs", r.rowsOf(r.merge(empty)), []row{{2: int64(1)}})
}

func TestAFileFromAfterARetypeIsNotReadAsNullsUnderTheOldSchema(t *testing.T) {
	r := newRigOf(t, "long")
	before, b := r.table.Schema, r.beginAs(1, "double", "")
	r.finish(b)
	input := r.putRows(row{b.newID(): double(1.5)})
	r.table.Schema = before
	r.refuses(taskOf(input), "only as a retype made it")
}

func TestAReportIsConvertedWithItsKeyFilesAndMisfits(t *testing.T) {
	r := newRigOf(t, "string", iceberg.NestedField{ID: 2, Name: "p", Type: iceberg.Int32Type{}})
	r.table.FormatVersion = 3
	r.table.Specs = []iceberg.PartitionSpec{iceberg.NewPartitionSpec(
		iceberg.PartitionField{SourceIDs: []int{2}, FieldID: 1000, Name: "p", Transform: iceberg.IdentityTransform{}},
	)}
	task := reportOf(r.putRows(row{1: "7", 2: int64(-1)}), r.putRows(row{1: "007", 2: int64(-1)}))
	for i := range task.Reported.Files {
		task.Reported.Files[i].Partition = [][]byte{{255, 255, 255, 255}}
	}
	b := r.beginAs(1, "long", "")
	r.finish(b)
	promoted := r.table.Schema.Fields()
	promoted[1].Type = iceberg.Int64Type{}
	addSchema(&r.table, iceberg.NewSchema(0, promoted...), true)

	createdMs := time.Now().Add(-time.Hour).UnixMilli()
	name := filename.OwnerOf("g", tableUUID).New(createdMs)
	keys := control.File{Path: dataDir + "/" + name + ".parquet", Content: control.ContentKeys, Rows: 5, Bytes: 100}
	list := r.put(control.Encode(&control.FileList{Files: append(task.Reported.Files, keys)}), 0)
	task.Reported = &control.TableFiles{FilesAt: list.Path, OldestFileMs: 1, Starts: control.Offsets{0: 3}}
	files, err := r.run(task)
	must(t, err)
	equal(t, "the key file, the oldest file, the starts and a partition",
		[]any{files.Files[2], files.OldestFileMs, files.Starts, files.Files[0].Partition},
		[]any{keys, createdMs, control.Offsets{0: 3}, [][]byte{bytes.Repeat([]byte{255}, 8)}})
	equal(t, "files in the store", len(r.written()), 2)
	files.Files, files.FileCount, files.Bytes = files.Files[:2], files.FileCount-1, files.Bytes-keys.Bytes
	equal(t, "rows", r.rowsOf(files), []row{
		{b.newID(): int64(7), 2: int64(-1)}, {2: int64(-1), r.rescued().ID: rescuedMap(r.rescued(), "v", `"007"`)},
	})
}

func TestAReportFailsForGoodIfARequiredColumnRefusesAValue(t *testing.T) {
	r := newRigOf(t, "string", firstRescued)
	input := r.putRows(row{1: "n/a"})
	r.finish(r.begin(1, iceberg.NestedField{ID: 30, Type: iceberg.Int64Type{}, Required: true}, ""))
	result := r.result(reportOf(input))
	equal(t, "unread, lasting and lossy", []any{result.Unread, result.Lasting, result.Lossy},
		[]any{input.Path, true, ""})
}

func TestASurveyCountsLiveValuesAndNamesTheRecordsOfLostOnes(t *testing.T) {
	r := newRigOf(t, "long", firstRescued, tablefmt.OriginField(30))
	rows := slices.Repeat([]row{{1: int64(1)}}, 3000)
	rows[0], rows[1] = row{1: int64(1<<53 + 1)}, row{}
	rows[2] = row{21: rescuedMap(firstRescued, "v", "1.5", "other", "1")}
	rows[3] = row{21: rescuedMap(firstRescued, "v", `"n/a"`)}
	rows[2500] = row{1: int64(1<<53 + 3), 30: row{31: "orders", 32: int64(2), 33: int64(77)}}
	input := r.putRows(rows...)
	var progress []int64
	found, err := survey.Run(context.Background(), r.pinned(input, roaring64.BitmapOf(0)),
		r.beginAs(1, "double", "").swaps,
		survey.Options{Progress: func(done, total int64) { progress = append(progress, done, total) }})
	must(t, err)
	equal(t, "progress", progress, []int64{0, input.Bytes, input.Bytes, input.Bytes})
	equal(t, "the result", found, survey.Result{
		Rows: 2999, Counts: convert.Counts{Converted: 2995, Lost: 1, Moved: 1, Stayed: 1},
		Examples: []survey.Example{
			{Path: "v", Value: "9007199254740995", Origin: &survey.Origin{Topic: "orders", Partition: 2, Offset: 77}},
		},
	})
}

// BenchmarkRetype compares retypes with a compaction of the same files of orders.
func BenchmarkRetype(b *testing.B) {
	const rowCount, copies = 20_000, 10
	for _, c := range []struct {
		name, to string
		id       int
		rescued  int
	}{
		{name: "compaction"},
		{name: "long to double", id: 1, to: "double"},
		{name: "long to double, 1% rescued", id: 1, to: "double", rescued: 100},
		{name: "long to string", id: 1, to: "string"},
		{name: "list of long to list of double", id: 3, to: "list<double>"},
		{name: "struct to map", id: 5, to: "map<string,string>"},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newRig(b,
				iceberg.NestedField{ID: 1, Name: "price", Type: iceberg.Int64Type{}},
				iceberg.NestedField{ID: 2, Name: "user", Type: iceberg.StringType{}},
				iceberg.NestedField{ID: 3, Name: "items", Type: numbered(b, "list<long>", new(2))},
				iceberg.NestedField{ID: 5, Name: "labels", Type: numbered(b, "struct<a: string, b: string>", new(4))},
				firstRescued, tablefmt.OriginField(30))
			rows, random := make([]row, rowCount), rand.New(rand.NewPCG(1, 2))
			for i := range rows {
				rows[i] = row{
					1: random.Int64N(1e5), 2: fmt.Sprint("user-", random.IntN(1e6)),
					3: []any{random.Int64N(1e3), random.Int64N(1e3)}, 5: row{6: "web", 7: fmt.Sprint(random.IntN(50))},
					30: row{31: "orders", 32: int64(0), 33: int64(i), 34: int64(1.7e15 + i*1e3)},
				}
				if c.rescued > 0 && i%c.rescued == 0 {
					rows[i][1], rows[i][21] = nil, rescuedMap(firstRescued, "price", "19.99")
				}
			}
			task := taskOf(slices.Repeat(asInputs(r.merge(r.putRows(rows...))), copies)...)
			if c.to != "" {
				task.Retype = new(r.beginAs(c.id, c.to, "").Retype)
			}
			for b.Loop() {
				_, err := r.run(task)
				must(b, err)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/(rowCount*copies), "ns/row")
		})
	}
}
