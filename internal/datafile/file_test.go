package datafile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/writeprops"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// kind is a type, with the text of its nth value and that value in the PLAIN encoding, but for a length.
type kind struct {
	typ     iceberg.Type
	value   func(n uint64) (text string, plain []byte)
	compare func(a, b []byte) int
}

func little(value any) []byte { return must(binary.Append(nil, binary.LittleEndian, value)) }

func number[T int32 | int64 | float32 | float64](typ iceberg.Type, of func(n uint64) T) kind {
	read := func(plain []byte) (value T) {
		must(binary.Decode(plain, binary.LittleEndian, &value))
		return value
	}
	return kind{
		typ, func(n uint64) (string, []byte) { return fmt.Sprint(of(n)), little(of(n)) },
		func(a, b []byte) int { return cmp.Compare(read(a), read(b)) },
	}
}

func text(of func(n uint64) string) kind {
	return kind{iceberg.StringType{}, func(n uint64) (string, []byte) { return of(n), []byte(of(n)) }, bytes.Compare}
}

func scatter(n uint64) uint64 { return rand.NewPCG(n, 1).Uint64() }

var kinds = []kind{
	{iceberg.BooleanType{}, func(n uint64) (string, []byte) {
		return fmt.Sprint(n%2 == 1), []byte{byte(n % 2)}
	}, bytes.Compare},
	number(iceberg.Int32Type{}, func(n uint64) int32 { return int32(scatter(n)) }),
	number(iceberg.Int64Type{}, func(n uint64) int64 { return int64(scatter(n)) }),
	number(iceberg.Int64Type{}, func(n uint64) int64 { return int64(n%1e6) - 1000 }),
	number(iceberg.Int64Type{}, func(n uint64) int64 { return 1_767_225_600e6 + int64(n%1e9)*1000 }),
	number(iceberg.Float32Type{}, func(n uint64) float32 { return float32(int16(scatter(n))) + 0.25 }),
	number(iceberg.Float64Type{}, func(n uint64) float64 { return (float64(int32(scatter(n))) + 0.5) / 1e5 }),
	text(func(n uint64) string { return fmt.Sprintf("%016x", scatter(n)) }),
	text(func(n uint64) string { return fmt.Sprintf("%016x-%x", scatter(n), scatter(n+1)>>40) }),
	text(func(n uint64) string { return fmt.Sprint("https://example.com/items/", n) }),
	// These differ only in their length, on both sides of the longest that is its own key.
	text(func(n uint64) string { return strings.Repeat("\x00", int(n%11)) }),
	text(func(n uint64) string { return fmt.Sprintf("%016x", scatter(n))[:n%12] }),
	{iceberg.UUIDType{}, func(n uint64) (string, []byte) {
		id := little([]uint64{scatter(n), n})
		return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), id
	}, bytes.Compare},
	{iceberg.DecimalTypeOf(38, 0), func(n uint64) (string, []byte) {
		value := new(big.Int).Lsh(big.NewInt(int64(scatter(n))), uint(n%60))
		return value.String(), new(big.Int).Mod(value, new(big.Int).Lsh(big.NewInt(1), 128)).FillBytes(make([]byte, 16))
	}, func(a, b []byte) int { return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b)) }},
}

// content is what one column chunk holds.
type content struct {
	defs, reps []int16
	values     [][]byte
}

// source draws the rows of one column, in which values and NULLs may be rare, common, or come in runs.
type source struct {
	*rand.Rand
	kind
	distinct      uint64
	nulls, repeat float64
	counts        bool

	n    uint64
	null bool
}

func (s *source) append(rows *column.Buffer, node *column.Node, rep int16, want *content) {
	if s.Float64() >= s.repeat {
		s.n, s.null = s.n+1, s.Float64() < s.nulls
		if !s.counts {
			s.n = s.Uint64N(s.distinct)
		}
	}
	def, reason, length := node.Def, column.OK, s.IntN(4)
	switch {
	case s.null && !node.Required:
		def, reason = def-1, rows.AppendNull(node, rep)
	case node.Kind == column.List && length == 0:
		rows.AppendEmpty(node, rep)
	case node.Kind == column.List:
		for range length {
			s.append(rows, node.Children[0], rep, want)
			rep = node.Rep + 1
		}
		return
	default:
		text, plain := s.value(s.n)
		reason, want.values = rows.AppendText(node, rep, []byte(text)), append(want.values, plain)
	}
	want.defs, want.reps = append(want.defs, def), append(want.reps, rep)
	if reason != column.OK {
		panic(reason)
	}
}

func layoutOf(field iceberg.NestedField) *column.Layout {
	field.ID, field.Name = 1, "v"
	return must(column.NewLayout(iceberg.NewSchema(0, field)))
}

func write(
	layout *column.Layout, properties map[string]string, groups ...[]*column.Buffer,
) (*file.Reader, control.File) {
	var out bytes.Buffer
	f := must(NewFormat(layout, properties, "")).NewFile(&out)
	for _, buffers := range groups {
		// With that property, a row group is added in several steps, and the buffers are reused after each.
		for _, stepwise := properties["steps"]; stepwise && len(buffers) > 0; {
			step := take(&buffers, min(len(buffers), 1+buffers[0].Rows()%8))
			must(0, f.Add(step, 8))
			for _, buffer := range step {
				clear(buffer.Leaf(layout.Leaves[0]).Data)
			}
		}
		must(0, f.WriteGroup(buffers))
	}
	described := must(f.Finish())
	return must(file.NewParquetReader(bytes.NewReader(out.Bytes()))), described
}

func readAs[T any](
	read func(int64, []T, []int16, []int16) (int64, int, error), entries int, plain func(T) []byte,
) content {
	got, values := content{defs: make([]int16, entries), reps: make([]int16, entries)}, make([]T, entries)
	total, count, err := read(int64(entries), values, got.defs, got.reps)
	got.defs = got.defs[:must(total, err)]
	for _, value := range values[:count] {
		got.values = append(got.values, plain(value))
	}
	return got
}

func read(group *file.RowGroupReader) content {
	entries := int(must(group.MetaData().ColumnChunk(0)).NumValues())
	switch in := must(group.Column(0)).(type) {
	case *file.BooleanColumnChunkReader:
		return readAs(in.ReadBatch, entries, func(v bool) []byte { return little(v) })
	case *file.Int32ColumnChunkReader:
		return readAs(in.ReadBatch, entries, func(v int32) []byte { return little(v) })
	case *file.Int64ColumnChunkReader:
		return readAs(in.ReadBatch, entries, func(v int64) []byte { return little(v) })
	case *file.Float32ColumnChunkReader:
		return readAs(in.ReadBatch, entries, func(v float32) []byte { return little(v) })
	case *file.Float64ColumnChunkReader:
		return readAs(in.ReadBatch, entries, func(v float64) []byte { return little(v) })
	case *file.ByteArrayColumnChunkReader:
		return readAs(in.ReadBatch, entries, func(v pq.ByteArray) []byte { return v })
	default:
		return readAs(in.(*file.FixedLenByteArrayColumnChunkReader).ReadBatch,
			entries, func(v pq.FixedLenByteArray) []byte { return v })
	}
}

// Whatever the values, their NULLs and the table's properties, arrow-go must read what went in, and
// find true statistics.
func TestChunksReadBack(t *testing.T) {
	for seed := range 40 * len(kinds) {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		s := &source{
			Rand: random, kind: kinds[seed%len(kinds)],
			distinct: pick[uint64](random, 1, 2, 5, 257, 1500, 1<<40, 1<<40),
			nulls:    pick(random, 0, 0, 0.01, 0.5, 0.95, 1),
			repeat:   pick(random, 0, 0, 0, 0.97), counts: random.IntN(6) == 0,
		}
		typ := s.typ
		for depth := range pick(random, 0, 0, 0, 1, 2) {
			typ = &iceberg.ListType{ElementID: 2 + depth, Element: typ, ElementRequired: random.IntN(3) == 0}
		}
		layout := layoutOf(iceberg.NestedField{Type: typ, Required: random.IntN(4) == 0})
		properties := map[string]string{
			writeprops.CodecKey: pick(random, "zstd", "zstd", "zstd",
				"zstd", "snappy", "gzip", "lz4", "brotli", "uncompressed"),
			writeprops.PageSizeKey:       pick(random, "1048576", "1048576", "40000", "500"),
			writeprops.PageRowsKey:       pick(random, "20000", "20000", "333"),
			writeprops.DictionarySizeKey: pick(random, "8388608", "8388608", "2000"),
			writeprops.MetricsDefaultKey: "full",
		}
		if random.IntN(2) == 0 {
			properties["steps"] = ""
		}
		groups, wants := make([][]*column.Buffer, 2), make([]content, 2)
		for i, rows := range []int{pick(random, 33, 1000, 9000), 1 + random.IntN(100)} {
			for row := range rows {
				if row == 0 || random.IntN(400) == 0 {
					groups[i] = append(groups[i], column.NewBuffer(layout))
				}
				if row == rows/2 && seed%3 == 0 {
					s.distinct, s.nulls = pick[uint64](random, 3, 1<<40), pick(random, 0, 0, 1.0)
				}
				last := groups[i][len(groups[i])-1]
				s.append(last, layout.Root.Children[0], 0, &wants[i])
				last.Commit()
			}
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			reader, described := write(layout, properties, groups...)
			checkFooter(t, reader, described)
			for i, want := range wants {
				checkChunk(t, reader.RowGroup(i), s.kind, want)
			}
			values, stats := slices.Concat(wants[0].values, wants[1].values), described.Columns[0]
			entries := len(wants[0].defs) + len(wants[1].defs)
			if *stats.Values != int64(entries) || *stats.Nulls != int64(entries-len(values)) {
				t.Errorf("%d entries and %d NULLs are reported, for %d entries with %d values",
					*stats.Values, *stats.Nulls, entries, len(values))
			}
			// A decimal's bounds lose their leading bytes.
			if node := layout.Leaves[0]; len(values) > 0 && node.Rep == 0 {
				for want, got := range map[string][]byte{
					string(slices.MinFunc(values, s.compare)): stats.Lower,
					string(slices.MaxFunc(values, s.compare)): stats.Upper,
				} {
					if want != string(got) &&
						(node.Kind != column.Decimal || len(got) == 0 || !strings.HasSuffix(want, string(got))) {
						t.Errorf("the bound %x is reported for %x", got, want)
					}
				}
			}
		})
	}
}

// checkFooter has arrow-go write what it has read. A field that it skipped, or an offset or size that does not add up,
// makes the file's length differ.
func checkFooter(t *testing.T, reader *file.Reader, described control.File) {
	footer, at := reader.MetaData(), int64(len(magic))
	for i, group := range footer.RowGroups {
		if group.GetFileOffset() != at || described.SplitOffsets[i] != at || int(group.GetOrdinal()) != i {
			t.Errorf("row group %d starts at %d, and the footer has %v", i, at, group)
		}
		chunk := group.Columns[0].MetaData
		if start := cmp.Or(chunk.GetDictionaryPageOffset(), chunk.DataPageOffset); start != at ||
			chunk.TotalUncompressedSize != group.TotalByteSize {
			t.Errorf("the chunk at %d is described as %v", at, chunk)
		}
		at += group.GetTotalCompressedSize()
	}
	if size := at + must(footer.WriteTo(io.Discard, nil)) + 8; size != described.Bytes {
		t.Errorf("the footer accounts for %d of %d bytes", size, described.Bytes)
	}
}

func checkChunk(t *testing.T, group *file.RowGroupReader, k kind, want content) {
	got := read(group)
	if !slices.Equal(got.defs, want.defs) || !slices.Equal(got.reps, want.reps) ||
		!slices.EqualFunc(got.values, want.values, bytes.Equal) {
		t.Fatalf("read %.300s, want %.300s", fmt.Sprint(got), fmt.Sprint(want))
	}
	stats := must(must(group.MetaData().ColumnChunk(0)).Statistics())
	if stats.NullCount() != int64(len(want.defs)-len(want.values)) {
		t.Errorf("the footer counts %d NULLs", stats.NullCount())
	}
	if len(want.values) == 0 {
		return
	}
	lowest, highest := slices.MinFunc(want.values, k.compare), slices.MaxFunc(want.values, k.compare)
	if !bytes.Equal(stats.EncodeMin(), lowest) || !bytes.Equal(stats.EncodeMax(), highest) {
		t.Errorf("the footer has the bounds %x and %x, want %x and %x",
			stats.EncodeMin(), stats.EncodeMax(), lowest, highest)
	}
}

func bufferOf(typ iceberg.Type, values ...string) *column.Buffer {
	rows := column.NewBuffer(layoutOf(iceberg.NestedField{Type: typ}))
	for _, value := range values {
		rows.AppendText(rows.Layout.Leaves[0], 0, []byte(value))
		rows.Commit()
	}
	return rows
}

func TestPagesFollowTheTablesProperties(t *testing.T) {
	var words []string
	for i := range 1000 {
		words = append(words, fmt.Sprintf("word%02d", i%100))
	}
	rows := bufferOf(iceberg.StringType{}, words...)
	// A word takes 10 bytes, or 7 bits as an index. A dictionary's entries are negative here.
	for want, properties := range map[string]map[string]string{
		"[-100 1000]":        {writeprops.DictionarySizeKey: "1000"},
		"[1000]":             {writeprops.DictionarySizeKey: "999"},
		"[-100 400 400 200]": {writeprops.PageRowsKey: "400"},
		"[-100 600 400]":     {writeprops.PageSizeKey: "600"},
		"[400 400 200]":      {writeprops.PageSizeKey: "4050", writeprops.DictionarySizeKey: "0"},
	} {
		reader, _ := write(rows.Layout, properties, []*column.Buffer{rows})
		var entries []int32
		for pages := must(reader.RowGroup(0).GetColumnPageReader(0)); pages.Next(); {
			entries = append(entries, pages.Page().NumValues())
			if _, ok := pages.Page().(*file.DictionaryPage); ok {
				entries[0] *= -1
			}
		}
		if fmt.Sprint(entries) != want {
			t.Errorf("with %v the pages have %v entries, want %s", properties, entries, want)
		}
	}
}

// A reader that takes a chunk for wholly indexed skips it if the dictionary lacks a value.
func TestADictionaryThatStopsPayingEndsAndTheFooterSaysSo(t *testing.T) {
	var unique []string
	for i := range 5000 {
		unique = append(unique, fmt.Sprint("id-", i))
	}
	same := bufferOf(iceberg.StringType{}, slices.Repeat([]string{"a", "b"}, 50)...)
	nulls := bufferOf(iceberg.StringType{})
	nulls.Commit()
	for want, steps := range map[string][]*column.Buffer{
		"2 true [1 0 3]":  {same, nulls, same},
		"2 true [1 2 1]":  {same, bufferOf(iceberg.StringType{}, unique...), same},
		"0 false [0 2 0]": {nulls, same},
	} {
		var out bytes.Buffer
		f := must(NewFormat(same.Layout, nil, "")).NewFile(&out)
		for _, step := range steps {
			must(0, f.Add([]*column.Buffer{step}, 4))
		}
		if out.Len() > 0 || f.Held() == 0 {
			t.Errorf("an open group has written %d bytes, and holds %d", out.Len(), f.Held())
		}
		must(f.Finish())
		group := must(file.NewParquetReader(bytes.NewReader(out.Bytes()))).RowGroup(0)
		described, entries := must(group.MetaData().ColumnChunk(0)), int32(0)
		if first := must(must(group.GetColumnPageReader(0)).GetDictionaryPage()); first != nil {
			entries = first.NumValues()
		}
		var pages [3]int32 // The dictionary's, plain ones and indexed ones.
		footer := must(file.NewParquetReader(bytes.NewReader(out.Bytes()))).MetaData()
		for _, counted := range footer.RowGroups[0].Columns[0].MetaData.EncodingStats {
			pages[slices.Index([]string{
				"DICTIONARY_PAGE PLAIN", "DATA_PAGE PLAIN", "DATA_PAGE RLE_DICTIONARY",
			}, fmt.Sprint(counted.PageType, counted.Encoding))] = counted.Count
		}
		if got := fmt.Sprint(entries, described.HasDictionaryPage(), pages); got != want {
			t.Errorf("the chunk has %s, want %s", got, want)
		}
	}
}

func TestFooterBoundsNeverHideAValue(t *testing.T) {
	for _, c := range []struct {
		typ    iceberg.Type
		values []string
		bounds [][]byte
	}{
		{iceberg.Float64Type{}, []string{"0"}, [][]byte{little(math.Copysign(0, -1)), little(0.0)}},
		{iceberg.Float64Type{}, []string{"-0", "-Infinity"}, [][]byte{little(math.Inf(-1)), little(0.0)}},
		{iceberg.Float32Type{}, []string{"1", "NaN"}, [][]byte{nil, nil}},
		{iceberg.StringType{}, []string{""}, [][]byte{{}, {}}},
		{iceberg.StringType{}, []string{"a", strings.Repeat("z", maxFooterBound+1)}, [][]byte{nil, nil}},
	} {
		rows := bufferOf(c.typ, c.values...)
		reader, _ := write(rows.Layout, nil, []*column.Buffer{rows})
		stats := reader.MetaData().RowGroups[0].Columns[0].MetaData.Statistics
		if got := [][]byte{stats.MinValue, stats.MaxValue}; fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", c.bounds) {
			t.Errorf("%.20q has the bounds %x, want %x", c.values, got, c.bounds)
		}
	}
}

func TestARequiredColumnWithoutAValueIsAnError(t *testing.T) {
	rows := column.NewBuffer(layoutOf(iceberg.NestedField{Type: iceberg.Int64Type{}, Required: true}))
	rows.Commit()
	err := must(NewFormat(rows.Layout, nil, "")).NewFile(&bytes.Buffer{}).WriteGroup([]*column.Buffer{rows})
	if err == nil || !strings.Contains(err.Error(), `"v" has 0 values`) {
		t.Fatal(err)
	}
}

// Only 32 bits of a hash are kept, so among this many values some pairs have the same.
func TestValuesWithOneHashStayApart(t *testing.T) {
	const count = 300_000
	var leaf column.Leaf
	for i := range uint64(count) {
		leaf.Data, leaf.Lens = binary.LittleEndian.AppendUint64(leaf.Data, i), append(leaf.Lens, 8)
	}
	d := indexer{dictionary: &dictionary{}}
	for len(leaf.Lens) > 0 {
		leaf.Data, _ = d.addBytes(take(&leaf.Lens, min(len(leaf.Lens), batchValues)), leaf.Data, math.MaxInt)
	}
	if d.values.Values() != count {
		t.Fatalf("%d values became %d", count, d.values.Values())
	}
}
