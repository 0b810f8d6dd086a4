package formats

import (
	"io"
	"math"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/icefence/icefence/internal/datafile"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/tablefmt"
)

// groupRows is about as many clicks as a worker encodes in one go, at most.
const groupRows = 150_000

func cpuTime(b *testing.B) int64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// measure reports the process's CPU time, which a busy machine disturbs less than the clock's: the mean, and the best
// round.
func (l *loader) measure(b *testing.B, round func()) {
	round()
	runtime.GC()
	total, best, size := int64(0), int64(math.MaxInt64), 0
	for b.Loop() {
		start := cpuTime(b)
		round()
		spent := cpuTime(b) - start
		total, best = total+spent, min(best, spent)
	}
	for _, record := range l.records {
		size += len(record.Value)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(total)/float64(b.N*len(l.records)), "cpu-ns/record")
	b.ReportMetric(float64(total)/float64(b.N*size), "cpu-ns/byte")
	b.ReportMetric(float64(best)/float64(len(l.records)), "best-ns/record")
}

// writeFunc writes buffers as a file, and returns its size.
type writeFunc func(format *datafile.Format, buffers []*column.Buffer) int64

func writeTo(out io.Writer, format *datafile.Format, buffers []*column.Buffer) int64 {
	file := format.NewFile(out)
	if err := file.WriteGroup(buffers); err != nil {
		panic(err)
	}
	return must(file.Finish()).Bytes
}

func discard(format *datafile.Format, buffers []*column.Buffer) int64 {
	return writeTo(io.Discard, format, buffers)
}

// toParquet buffers the records by table partition as a worker does, and writes a file for each.
func (l *loader) toParquet(write writeFunc, properties map[string]string) (size int64) {
	layout := l.rows.Layout
	parts := map[string]*[][]byte{}
	l.drain(func(key []byte, from *column.Cursor, count int) {
		images, rows := parts[string(key)], from.Next(count)
		if images == nil {
			images = new([][]byte)
			parts[string(key)] = images
		}
		*images = append(*images, rows.AppendImage(make([]byte, 0, rows.ImageSize())))
	})
	format := must(datafile.NewFormat(layout, properties, tablefmt.OriginColumn))
	for _, images := range parts {
		var buffers []*column.Buffer
		for some := range slices.Chunk(*images, len(parts)) {
			buffers = append(buffers, layout.View(some...))
		}
		size += write(format, buffers)
	}
	return size
}

type load struct {
	name, format string
	properties   map[string]string
	reshape      func(b testing.TB, clicks [][]byte) [][]byte
	partitionBy  []spec.PartitionField
	types        map[string]string
	// shaped applies [shapeClicks], and changes wraps the clicks in Debezium's envelopes.
	shaped, changes bool
	// trees, if set, counts the values that are decoded into a tree.
	trees *int
}

// wrapped puts each record in the field v.
func wrapped(_ testing.TB, records [][]byte) [][]byte {
	for i, record := range records {
		records[i] = slices.Concat([]byte(`{"v":`), record, []byte("}"))
	}
	return records
}

var variantLoad = load{name: "variant", reshape: wrapped, types: map[string]string{"v": "variant"}}

var loads = []load{
	{name: "json"},
	variantLoad,
	// zstd's levels 1 and 2 both select the library's fastest encoder, but only level 1 uses package frame.
	{name: "json-without-frame", properties: map[string]string{"write.parquet.compression-level": "2"}},
	{name: "avro", format: spec.FormatAvro}, {name: "protobuf", format: spec.FormatProtobuf},
	{name: "connect-json", format: spec.FormatConnectJSON},
	{name: "shaped", shaped: true}, {name: "shaped-avro", format: spec.FormatAvro, shaped: true},
	{name: "shaped-protobuf", format: spec.FormatProtobuf, shaped: true},
	{name: "debezium", changes: true}, {name: "debezium-avro", format: spec.FormatAvro, changes: true},
	{name: "debezium-connect-json", format: spec.FormatConnectJSON, changes: true},
	{name: "shuffled", reshape: shuffleKeys},
	{name: "sparse", reshape: func(_ testing.TB, clicks [][]byte) [][]byte { return sparseRecords(len(clicks)) }},
	{
		name: "partitioned",
		partitionBy: []spec.PartitionField{
			{Transform: "day", Column: "ts"}, {Transform: "bucket[16]", Column: "user_id"},
		},
	},
}

// open returns a loader whose table has all its columns.
func (c load) open(b testing.TB, count int) *loader {
	values, decoder := encodedClicks(b, c.format, count)
	if c.reshape != nil {
		values = c.reshape(b, values)
	}
	format := decode.Format{Value: decoder}
	var keys [][]byte
	if c.changes {
		keys, values, format = clickChanges(b, c.format, values)
	}
	if c.trees != nil {
		format.Value = countTrees(format.Value, c.trees)
	}
	l := loaderFor(b, format, func(rule *spec.Pipeline) {
		rule.PartitionBy, rule.Columns.Types = c.partitionBy, c.types
		if c.shaped {
			shapeClicks(rule)
		}
		if c.changes {
			rule.Unwrap = spec.UnwrapDebezium
		}
	})
	l.fetch(values)
	for i, key := range keys {
		l.records[i].Key = key
	}
	all := l.records
	l.records = all[:min(count, 1000)]
	l.load()
	l.records = all
	return l
}

// BenchmarkToColumns goes from records' bytes to column buffers.
func BenchmarkToColumns(b *testing.B) {
	for _, c := range loads {
		b.Run(c.name, func(b *testing.B) {
			l := c.open(b, 5000)
			l.measure(b, l.load)
		})
	}
}

// BenchmarkToParquet goes on to the bytes of Parquet files.
func BenchmarkToParquet(b *testing.B) {
	for _, c := range loads {
		b.Run(c.name, func(b *testing.B) {
			l, size := c.open(b, groupRows), int64(0)
			l.measure(b, func() { size = l.toParquet(discard, c.properties) })
			b.ReportMetric(float64(size)/groupRows, "B/row")
		})
	}
}

// BenchmarkVariantAgainstTyped lets the two take turns, so that a machine's changing speed affects both alike.
func BenchmarkVariantAgainstTyped(b *testing.B) {
	loaders := []*loader{load{reshape: wrapped}.open(b, groupRows/3), variantLoad.open(b, groupRows/3)}
	var spent, size [2]int64
	for b.Loop() {
		for i, l := range loaders {
			start := cpuTime(b)
			size[i] = l.toParquet(discard, nil)
			spent[i] += cpuTime(b) - start
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "cpu-ratio")
	b.ReportMetric(float64(size[1])/float64(size[0]), "size-ratio")
}
