package rewrite

import (
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"pgregory.net/rapid"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/tablefmt"
)

const originID = 1000

func filterTask(inputs ...control.RewriteInput) control.RewriteTask {
	task := taskOf(inputs...)
	task.Filter = &control.RowFilter{Topic: "t", From: control.Offsets{0: 1}}
	return task
}

func TestAFilterRemovesExactlyTheChosenRowsOfAnySchema(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := &generator{T: t, defaults: row{}}
		root := &iceberg.StructType{FieldList: g.fields(3)}
		r := newRig(t, append(root.FieldList, tablefmt.OriginField(originID))...)
		var rows, want []row
		for range 1 + g.upTo(8) {
			next, chosen := g.value(root, true).(row), false
			if g.upTo(5) > 0 {
				topic, partition, offset := oneOf(g, "t", "t", "u"), oneOf[int64](g, 0, 0, 1), oneOf[int64](g, 1, 0, 2)
				next[originID] = row{originID + 1: topic, originID + 2: partition, originID + 3: offset}
				chosen = topic == "t" && partition == 0 && offset >= 1
			}
			rows = append(rows, next)
			if !chosen {
				want = append(want, next)
			}
		}
		if copies := 1 + scan.BatchRows/len(rows); g.upTo(12) == 6 {
			rows, want = slices.Repeat(rows, copies), slices.Repeat(want, copies)
		}
		input := r.putRows(rows...)
		result := r.result(filterTask(input))
		must(t, result.Err)
		equal(t, "removed rows", result.Removed, int64(len(rows)-len(want)))
		if len(want) == len(rows) {
			equal(t, "unchanged inputs", result.Unchanged, []string{input.Path})
			want = nil
		}
		sameRows(t, r.rowsOf(result.Files), want)
	})
}

func TestAFilterLeavesAFileWithNoOriginEvenIfItCannotBeCopied(t *testing.T) {
	r := newRig(t, column1(iceberg.Int32Type{}), tablefmt.OriginField(originID))
	input := r.putForeign(stored1(arrow.BinaryTypes.String), row{1: "no int"})
	result := r.result(filterTask(input))
	must(t, result.Err)
	equal(t, "unchanged inputs", result.Unchanged, []string{input.Path})
	equal(t, "new files", r.written(), nil)
}

func TestAReplayRewritesAFileWhosePagesAreTooLargeForACompaction(t *testing.T) {
	r := newRig(t, column1(iceberg.StringType{}), tablefmt.OriginField(originID))
	r.rewriter.Memory = 256 << 20
	at := func(offset int64) row { return row{originID + 1: "t", originID + 2: int64(0), originID + 3: offset} }
	input := r.putRows(row{1: strings.Repeat("x", 56<<20), originID: at(0)}, row{originID: at(1)})
	compaction := r.result(taskOf(input))
	equal(t, "the compaction fails because of the file", compaction.Lasting, true)

	replay := r.result(filterTask(input))
	must(t, replay.Err)
	equal(t, "kept and removed rows", []int64{replay.Files.Rows, replay.Removed}, []int64{1, 1})
}
