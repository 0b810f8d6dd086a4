package formats

import (
	"reflect"
	"slices"
	"testing"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
)

var compared = []string{spec.FormatJSON, spec.FormatAvro, spec.FormatProtobuf}

// loader takes records of one format from their bytes to column buffers.
type loader struct {
	t        testing.TB
	pipeline *pipeline.Pipeline
	records  []pipeline.Record
	rows     *column.Buffer
	take     func(key []byte, from *column.Cursor, rows int)
}

func loaderOf(t testing.TB, decoder decode.Decoder, change ...func(*spec.Pipeline)) *loader {
	return loaderFor(t, decode.Format{Value: decoder}, change...)
}

func loaderFor(t testing.TB, format decode.Format, change ...func(*spec.Pipeline)) *loader {
	rule := spec.Pipeline{
		Topics: []string{"t"}, Table: "web.clicks", Create: true, Columns: spec.Columns{Evolve: true},
		DeadLetters: spec.DeadLetters{To: spec.DeadLettersDrop},
		Limits:      spec.Limits{RecordSize: 16 << 20, Depth: 6, Columns: 1000},
	}
	for _, apply := range change {
		apply(&rule)
	}
	formats := func(spec.Pipeline) (decode.Format, error) { return format, nil }
	return &loader{t: t, pipeline: pipeline.New("t", []spec.Pipeline{rule}, formats)}
}

// fetch lays the values end to end, as a consumer gets them.
func (l *loader) fetch(values [][]byte) {
	fetched := slices.Concat(values...)
	for offset, value := range values {
		record := pipeline.Record{
			Offset: int64(offset), TimestampMs: 1_767_225_600_000 + int64(offset/100), Value: fetched[:len(value)],
		}
		l.records, fetched = append(l.records, record), fetched[len(value):]
	}
}

func newLoader(t testing.TB, format string, count int) *loader {
	values, decoder := encodedClicks(t, format, count)
	l := loaderOf(t, decoder)
	l.fetch(values)
	l.load()
	return l
}

// load leaves the records in rows.
func (l *loader) load() {
	if l.rows != nil {
		l.rows.Reset()
	}
	l.drain(func(_ []byte, from *column.Cursor, rows int) { from.Copy(l.rows, rows) })
}

func (l *loader) drain(take func(key []byte, from *column.Cursor, rows int)) {
	l.take = take
	for records := l.records; len(records) > 0; {
		n, err := l.pipeline.Take(pipeline.Batch{Topic: "t", Records: records}, len(records), nil, l)
		if err != nil {
			l.t.Fatal(err)
		}
		l.Drain()
		records = records[n:]
	}
}

func (l *loader) Drain() { l.pipeline.Tables()[0].Drain(l.take) }

func (l *loader) Resolve(need *pipeline.Need) error {
	switch need.Action {
	case pipeline.Fetch:
		return need.Fetch.Meet(l.t.Context())
	case pipeline.Describe:
		return need.Table.NotFound()
	}
	shape := pipeline.Shape{Schema: need.Schema, LastFieldID: need.Schema.HighestFieldID(), Spec: need.Spec}
	if err := need.Table.Found(shape); err != nil {
		return err
	}
	l.rows = column.NewBuffer(need.Table.Layout())
	return nil
}

func TestFormatsGiveTheSameColumnsWithoutAllocating(t *testing.T) {
	const count = 300
	want := newLoader(t, spec.FormatJSON, count).rows
	for _, name := range compared[1:] {
		l := newLoader(t, name, count)
		if allocations := testing.AllocsPerRun(3, l.load); allocations > count/20 {
			t.Errorf("%s: %v allocations for %d records", name, allocations, count)
		}
		if l.rows.Rows() != count || len(l.rows.Layout.Leaves) != len(want.Layout.Leaves) {
			t.Fatalf("%s: %d rows of %s", name, l.rows.Rows(), l.rows.Layout.Schema)
		}
		for _, node := range want.Layout.Leaves {
			field, _ := l.rows.Layout.Schema.FindFieldByName(node.Path)
			if own := l.rows.Layout.Node(field.ID); own == nil || own.Kind != node.Kind ||
				!reflect.DeepEqual(l.rows.Leaf(own), want.Leaf(node)) {
				t.Errorf("%s: column %s differs from JSON's", name, node.Path)
			}
		}
	}
}
