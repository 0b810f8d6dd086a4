package formats

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/spec"
)

// A pipeline that is given one record at a time takes no run.
func TestRunsGiveWhatSingleRecordsGive(t *testing.T) {
	odd := []string{
		`{"id":"text"}`, `{"id":1,"id":2}`, `{"id":`, `[]`, `{"id":1,"fresh":true}`, `{"id":1.5}`,
		`{"id":1,"name":"` + strings.Repeat("x", 300) + `"}`, "",
	}
	for seed := range 20 {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		var values [][]byte
		for i := range 400 {
			value := fmt.Sprintf(`{"id":%d,"name":"n%d","secret":%d}`, i, random.IntN(9), i)
			if i > 0 && random.IntN(60) == 0 {
				value = odd[random.IntN(len(odd))]
			}
			values = append(values, []byte(value))
		}
		var rows [2]*column.Buffer
		var counts [2]pipeline.Counts
		for i, limit := range []int{1, len(values)} {
			l := loaderOf(t, nil, func(rule *spec.Pipeline) {
				rule.Limits.RecordSize, rule.Tombstones = 200, spec.TombstonesSkip
				rule.Columns.Exclude = [][]string{nil, {"secret"}}[seed%2]
			})
			l.fetch(values)
			all := l.records
			for j := range all {
				if len(all[j].Value) == 0 {
					all[j].Value = nil
				}
			}
			l.records = all[:1]
			l.load()
			l.take = func(_ []byte, from *column.Cursor, count int) { from.Copy(l.rows, count) }
			for rest := all[1:]; len(rest) > 0; l.Drain() {
				batch := pipeline.Batch{Topic: "t", Records: rest}
				rest = rest[must(l.pipeline.Take(batch, min(limit, len(rest)), nil, l)):]
			}
			rows[i] = l.rows
			l.pipeline.Counts().MoveTo(&counts[i])
		}
		if rows[0].Rows() != rows[1].Rows() || !reflect.DeepEqual(counts[0], counts[1]) {
			t.Fatalf("seed %d: %d rows and %+v, want %d and %+v",
				seed, rows[1].Rows(), counts[1], rows[0].Rows(), counts[0])
		}
		for _, node := range rows[0].Layout.Leaves {
			if !reflect.DeepEqual(rows[0].Leaf(node), rows[1].Leaf(node)) {
				t.Fatalf("seed %d: column %s differs", seed, node.Path)
			}
		}
	}
}

// skippingKey reads any key as a number, and reports that it has skipped a field of those that are not empty.
type skippingKey struct{}

func (skippingKey) Decode(
	tree *decode.Tree, root *decode.Value, data []byte, _ []decode.Header,
) (decode.Need, *column.RecordError) {
	if len(data) > 0 {
		tree.Unknown.Add(decode.UnknownField{Message: "Key", Number: 2})
	}
	root.SetInt(1)
	return nil, nil
}

func TestAKeyThatEndsARunHasItsUnknownFieldsCounted(t *testing.T) {
	l := loaderFor(t, decode.Format{Key: skippingKey{}}, func(rule *spec.Pipeline) {
		rule.Columns.Copy = map[string]string{"key": "k"}
	})
	l.fetch(slices.Repeat([][]byte{[]byte(`{"id":1}`)}, 200))
	for i := range l.records {
		l.records[i].Key = []byte{}
	}
	l.load()
	for _, i := range []int{50, 100, 150} {
		l.records[i].Key = []byte{1}
	}
	l.load()
	if got := l.pipeline.Counts().Unknown(); got.Records != 3 {
		t.Errorf("counted %+v, want 3 records", got)
	}
}
