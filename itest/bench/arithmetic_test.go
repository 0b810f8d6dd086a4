//go:build bench && linux

package bench

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/icefence/icefence/itest/internal/proc"
)

// These tests cover the arithmetic that a run of a few records never reaches.

func TestWindowsLeaveOutTheWarmUpAndTheLastCommit(t *testing.T) {
	for _, test := range []struct{ totals, want []int64 }{
		{[]int64{5, 15, 25, 35, 45, 55, 65, 75, 85, 95, 100}, []int64{25, 45, 65, 95}},
		{[]int64{20, 40, 60, 80, 100}, []int64{20, 40, 60, 80}},
		{[]int64{10, 40, 60, 80, 100}, nil},
		{[]int64{100}, nil},
		{[]int64{1, 2, 3, 4, 5, 6}, nil},
	} {
		var commits []commit
		for _, rows := range test.totals {
			commits = append(commits, commit{rows: rows})
		}
		var got []int64
		for _, edge := range windows(commits, 20, 3) {
			got = append(got, edge.rows)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("the commits %v give the edges %v, want %v", test.totals, got, test.want)
		}
	}
}

func TestASampleHasOnlyItsOwnCPU(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	taken := readings{
		{at(1), proc.Usage{CPU: 10, Peak: 100}}, {at(3), proc.Usage{CPU: 30, Peak: 300}},
		{at(5), proc.Usage{CPU: 70}}, {at(7), proc.Usage{CPU: 90}},
	}
	got := taken.between(commit{at(2), 10, 100, 1}, commit{at(5), 30, 400, 5}, at(6))
	if want := (sample{rows: 20, bytes: 300, files: 4, peak: 300, cpu: 60, wall: 4 * time.Second}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// invent returns a result with these CPU times per record, in µs. Each is also its sample's peak, in hundreds of MiB.
func invent(icefence bool, micros ...int64) result {
	r := result{icefence: icefence, topic: topic{records: 1000, bytes: 500_000}}
	for _, each := range micros {
		r.samples = append(r.samples, sample{
			rows: 1000, bytes: 50_000, peak: each * 100 << 20,
			cpu: time.Duration(each) * time.Millisecond, wall: time.Second,
		})
	}
	return r
}

func TestTargetsAreJudgedByTheMedianTheBestPeerAndTheWorstPeak(t *testing.T) {
	cold := invent(false, 100)
	cold.cold = true
	measured := results{
		"tenfold": invent(true, 7, 2, 1), "plain": invent(true, 2),
		"avro": invent(true, 2), "shuffled": invent(true, 4),
		"flink": invent(false, 20), "flink-tuned": invent(false, 7), "connect": cold,
	}
	figures := report{results: measured}.figures()
	if strings.Contains(figures, "Target") {
		t.Errorf("the figures for the docs hold targets:\n%s", figures)
	}
	text := figures + verdicts(measured.targets(*memoryMiB))
	for _, want := range []string{
		"| `tenfold` | icefence | 2 (1 to 7) | 1,000 |",
		"| Kafka Connect, tuned table (cold) |",
		"Flink's | at most 1/5 | 0.286 | **missed** |",
		"Connect sink's | at most 1/6 |  | not measured |",
		"Avro: CPU per record, against JSON | at most 1 | 1 | met |",
		"Shuffled keys: CPU per byte, against plain | under 2 | 2 | **missed** |",
		"Peak memory, plain | under 300 MiB | 700 MiB | **missed** |",
		"Peak memory, 16 MiB records | under 640 MiB |  | not measured |",
		"Peak memory, every run | under 640 MiB | 700 MiB | **missed** |",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}

	var drawn struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	must(t, xml.Unmarshal([]byte(chart(report{results: measured}.rows(scenario.compared))), &drawn))
	if len(drawn.Bars) != 16 || drawn.Bars[1].Width != 10*drawn.Bars[0].Width {
		t.Errorf("bars %v, want 4 in each of 4 panels, and Flink's ten times as long as the first", drawn.Bars)
	}
}

func TestOnlyTheMarkedBlockIsReplaced(t *testing.T) {
	page := "a\n<!-- make bench: x -->\nold\n<!-- end -->\nb\n<!-- make bench: y -->\nkept\n<!-- end -->\n"
	if got, err := replaceBlock(page, "x", "new\n"); err != nil || got != strings.Replace(page, "old", "new", 1) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := replaceBlock(page, "z", "new\n"); err == nil {
		t.Error("a missing block was no error")
	}
}
