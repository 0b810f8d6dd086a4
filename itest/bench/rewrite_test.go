//go:build bench && linux

package bench

import (
	"slices"
	"testing"
	"time"
)

// rewrite measures a command that rewrites every file of a table whose group is stopped, from its start to its exit.
func rewrite(command ...string) func(*testing.T, topic) result {
	return func(t *testing.T, source topic) result {
		measured := result{topic: source, icefence: true}
		var tb table
		for range *repeats {
			tb = createTable(t, append(slices.Clip(source.events.columns), kafkaColumn), nil)
			must(t, startIcefence(t, source, tb, "run", "--once", "--round-size", "16MiB").Wait(timeLimit(source)))
			loaded := tb.head(t)
			settle()
			began := time.Now()
			run := startIcefence(t, source, tb, command...)
			meter := startMeter(run)
			must(t, run.Wait(timeLimit(source)))
			ended := time.Now()
			whole := meter.stop(t).between(commit{at: began}, commitOf(tb.load(t).CurrentSnapshot()), ended)
			if rewritten := tb.rewrittenRows(t); whole.rows != source.records || rewritten != source.records {
				t.Fatalf("%s has %d rows, and %d were rewritten from %d files; want %d",
					tb.name(), whole.rows, rewritten, loaded.files, source.records)
			}
			measured.samples = append(measured.samples, whole)
		}
		tb.check(t, source, kafkaColumn)
		return measured
	}
}

func (tb table) rewrittenRows(t *testing.T) (rows int64) {
	for _, snapshot := range tb.load(t).Metadata().Snapshots() {
		rows += int64(snapshot.Summary.Properties.GetInt("deleted-records", 0))
	}
	return rows
}
