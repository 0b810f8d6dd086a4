package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/drifttest"
	"github.com/icefence/icefence/internal/kafkatest"
	"github.com/icefence/icefence/internal/record/column"
)

var (
	driftSeeds   = flag.Uint64("drift.seeds", 1, "how many seeds the tests of drifting and mixed records try")
	driftRecords = flag.Int("drift.records", 300, "how many records a drifting sample has")
	driftBatch   = flag.Int("drift.batch", 150, "the most records in one of a drifting sample's small batches")
)

func TestDriftingSamplesLandWithNoSettings(t *testing.T) {
	t.Parallel()
	for seed := range *driftSeeds {
		for _, sample := range drifttest.Samples(seed, *driftRecords) {
			for name, first := range map[string]int{"one batch": len(sample.Records), "small batches": 1} {
				t.Run(fmt.Sprintf("%s/%s/seed %d", sample.Name, name, seed), func(t *testing.T) {
					g := newTestGroup(t, 1)
					// The first batches are the smallest, since they choose most types.
					for rest, size := sample.Records, first; len(rest) > 0; size = min(12*size, *driftBatch) {
						size = min(size, len(rest))
						g.produce(0, rest[:size]...)
						g.cli(0, "run", "--once")
						rest = rest[size:]
					}
					layout, rows := g.wantEveryValue([][]string{sample.Records})
					failures := 0
					for _, row := range rows {
						failures += row.Failures(sample)
					}
					t.Logf("%d columns, %d HTTP 500s", len(layout.Leaves), failures)
					if len(layout.Leaves) >= 300 || failures != sample.Failures || failures == 0 {
						t.Errorf("want under 300 columns and %d HTTP 500s", sample.Failures)
					}
				})
			}
		}
	}
}

func TestMixedRecordsEndAlikeInAnyOrder(t *testing.T) {
	t.Parallel()
	for seed := range *driftSeeds {
		for _, workers := range []int32{1, 3} {
			t.Run(fmt.Sprintf("seed %d on %d", seed, workers), func(t *testing.T) {
				g, random := newTestGroup(t, workers), rand.New(rand.NewPCG(seed, uint64(workers)))
				records := drifttest.Mixed(seed, 80).Records
				random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
				last, records := records[0], records[1:]
				daemons := g.startWorkers(int(workers))
				sent, ends := make([][]string, workers), map[int32]int64{}
				for most := 1; len(records) > 0; most = min(2*most, 16) {
					for partition := range workers {
						size := min(1+random.IntN(most), len(records))
						g.produce(partition, records[:size]...)
						sent[partition], records = append(sent[partition], records[:size]...), records[size:]
						ends[partition] += int64(size)
					}
					g.awaitCommitted(ends)
				}
				for _, running := range slices.Backward(daemons) {
					running.stop()
				}
				sent[0] = append(sent[0], last)
				g.produce(0, last)
				g.cli(0, "run", "--once") // It ends once the widenings have been made.

				layout, _ := g.wantEveryValue(sent)
				g.wantText(g.cli(0, "verify"), "OK")
				for name, want := range drifttest.NumberTypes {
					if got, found := layout.Schema.FindTypeByName(name); !found || got.String() != want {
						t.Errorf("column %s has type %v, want %s", name, got, want)
					}
				}
			})
		}
	}
}

// startWorkers starts a coordinator and n workers, and waits until each worker has one partition.
func (g *testGroup) startWorkers(n int) []daemon {
	daemons := []daemon{g.start("coordinator", "--interval", "100ms")}
	for range n {
		daemons = append(daemons, g.start("worker"))
	}
	kafkatest.Eventually(g, "each worker has a partition", func() bool {
		described, _ := g.admin.DescribeGroups(g.Context(), "g")
		busy := 0
		for _, member := range described["g"].Members {
			if assigned, ok := member.Assigned.AsConsumer(); ok && len(assigned.Topics) > 0 {
				busy++
			}
		}
		return busy == n
	})
	return daemons
}

// wantEveryValue demands that db.t has one row for each record, by partition and offset, with all of its values.
func (g *testGroup) wantEveryValue(sent [][]string) (layout *column.Layout, rows []drifttest.Row) {
	g.Helper()
	var shown struct {
		Tables []struct {
			Schema *iceberg.Schema
			Rows   []json.RawMessage
		}
	}
	g.must(json.Unmarshal([]byte(g.cli(0, "show", "--table", "db.t", "--json", "--limit", "100000")), &shown))
	layout, err := column.NewLayout(shown.Tables[0].Schema)
	g.must(err)
	type origin struct{ Partition, Offset int }
	seen := map[origin]bool{}
	for _, text := range shown.Tables[0].Rows {
		var from struct {
			Kafka origin `json:"_kafka"`
		}
		g.must(json.Unmarshal(text, &from))
		row, err := drifttest.NewRow(layout, text)
		g.must(err)
		if err := row.Holds(sent[from.Kafka.Partition][from.Kafka.Offset]); err != nil {
			g.Fatalf("%+v: %v\nin the row %s", from.Kafka, err, strings.Join(strings.Fields(string(text)), " "))
		}
		seen[from.Kafka], rows = true, append(rows, row)
	}
	if want := len(slices.Concat(sent...)); len(rows) != want || len(seen) != want {
		g.Fatalf("%d rows of %d records, want %d; dead letters:\n%s",
			len(rows), len(seen), want, g.cli(0, "dead-letters"))
	}
	return layout, rows
}
