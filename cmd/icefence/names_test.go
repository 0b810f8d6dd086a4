package main

import (
	"maps"
	"testing"

	"github.com/apache/iceberg-go/table"
)

func TestKeysThatDifferInCaseKeepTheirColumnsThroughAWidening(t *testing.T) {
	g := newTestGroup(t, 1)
	g.produce(0, `{"n":1,"V":1,"v":"a","":1,"_pos":1,"h.m":1}`)
	g.cli(0, "run", "--once")
	g.produce(0, `{"n":2,"v":"b","V":2.5,"h":{"m":2},"_kafka":1}`)
	g.cli(0, "run", "--once")
	g.produce(0, `{"n":3,"V":3.5}`)
	g.cli(0, "run", "--once")

	rows, err := g.loaded().Scan(table.WithSelectedFields("n", "v", "V_2")).ToArrowTable(t.Context())
	g.must(err)
	got := map[string]string{}
	for chunk, numbers := range rows.Column(0).Data().Chunks() {
		for row := range numbers.Len() {
			got[numbers.ValueStr(row)] = rows.Column(1).Data().Chunk(chunk).ValueStr(row) + " " +
				rows.Column(2).Data().Chunk(chunk).ValueStr(row)
		}
	}
	if want := map[string]string{"1": "a 1", "2": "b 2.5", "3": "(null) 3.5"}; !maps.Equal(got, want) {
		t.Errorf("the rows are %q", got)
	}
	g.cli(0, "verify")
}
