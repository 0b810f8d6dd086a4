//go:build bench && linux

package bench

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/icefence/icefence/itest/internal/installed"
)

type report struct {
	machine string
	results results
}

// publish prints the figures and their verdicts, and writes the figures into the pages that show them: in place with
// -bench.docs, and otherwise into copies in bin/bench.
func (r report) publish(t *testing.T) {
	fmt.Println(r.figures() + verdicts(r.results.targets(*memoryMiB)))
	into := filepath.Join(installed.Root(), "bin", "bench")
	switch {
	case *smoke:
		into = t.TempDir()
	case *toDocs:
		into = installed.Root()
	}
	reference := filepath.Join(into, "docs", "reference")
	must(t, os.MkdirAll(reference, 0o755))
	must(t, os.WriteFile(filepath.Join(reference, "performance.svg"), []byte(chart(r.rows(scenario.compared))), 0o644))
	for name, blocks := range map[string]map[string]string{
		"docs/reference/performance.md": {"figures": r.figures(), "sizing": r.sizing()},
		"README.md":                     {"headline": r.headline()},
	} {
		content, err := os.ReadFile(filepath.Join(installed.Root(), name))
		must(t, err)
		page := string(content)
		for block, text := range blocks {
			page, err = replaceBlock(page, block, text)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
		}
		must(t, os.WriteFile(filepath.Join(into, name), []byte(page), 0o644))
	}
	t.Logf("wrote README.md, docs/reference/performance.md and docs/reference/performance.svg in %s", into)
}

func replaceBlock(page, name, text string) (string, error) {
	opening, closing := "<!-- make bench: "+name+" -->\n", "<!-- end -->"
	before, rest, _ := strings.Cut(page, opening)
	_, after, found := strings.Cut(rest, closing)
	if !found {
		return "", fmt.Errorf("no %q with a %q after it marks the place of the figures", opening, closing)
	}
	return before + opening + text + closing + after, nil
}

type row struct {
	name, about string
	result
}

// rows returns the scenarios of one kind that ran.
func (r report) rows(kind func(scenario) bool) (rows []row) {
	for _, s := range scenarios {
		if result, ran := r.results[s.name]; ran && kind(s) {
			if result.cold {
				s.about += " (cold)"
			}
			rows = append(rows, row{s.name, s.about, result})
		}
	}
	return rows
}

func (r report) figures() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Measured on %s. Each figure is the median of %d, with the least and the most in brackets.\n",
		r.machine, *repeats)
	if rows := r.rows(scenario.compared); len(rows) > 0 {
		fmt.Fprintf(&text, "\n### Side by side\n\n![A bar chart of the table below](performance.svg)\n\n"+
			"Each sink loaded the same %s JSON records of %.0f bytes.\n\n",
			whole(rows[0].topic.records), rows[0].topic.recordSize())
		text.WriteString(figureTable(rows, []string{"Sink"}, func(r row) []string { return []string{r.about} },
			cpuPerRecord, perSecond, busyCores, peakMiB, bytesPerRow))
	}
	if rows := r.rows(scenario.isOtherLoad); len(rows) > 0 {
		text.WriteString("\n### Other loads\n\n")
		text.WriteString(figureTable(rows, []string{"Load", "Records"}, func(r row) []string {
			size := int64(math.Round(r.topic.recordSize()))
			return []string{r.about, fmt.Sprintf("%s of %s B", whole(r.topic.records), whole(size))}
		}, cpuPerRecord, cpuPerByte, seconds, peakMiB, bytesPerRow, dataFiles))
	}
	if rows := r.rows(scenario.isFloor); len(rows) > 0 {
		text.WriteString("\n### The floor\n\nThese steps of `plain` were each timed alone.\n\n")
		text.WriteString(figureTable(rows, []string{"Step"}, func(r row) []string { return []string{r.about} },
			cpuPerRecord))
	}
	return text.String() + "\n"
}

// verdicts judges the figures against the targets. It goes to the benchmark's output and not into the docs.
func verdicts(targets []target) string {
	var text strings.Builder
	text.WriteString("### Targets\n\n" + header("What", "Target", "Measured", "Verdict"))
	for _, target := range targets {
		measured := ""
		if target.verdict() != unmeasured {
			measured = fmt.Sprintf("%.3g%s", target.value, target.unit)
			if target.value >= 1 {
				measured = number(target.value) + target.unit
			}
		}
		text.WriteString(line(target.what, target.text, measured, target.verdict()))
	}
	return text.String() + "\n"
}

func figureTable(rows []row, titles []string, describe func(row) []string, metrics ...metric) string {
	titles = append([]string{"Scenario"}, titles...)
	for _, m := range metrics {
		titles = append(titles, m.title)
	}
	text := header(titles...)
	for _, r := range rows {
		cells := append([]string{"`" + r.name + "`"}, describe(r)...)
		for _, m := range metrics {
			cells = append(cells, r.figure(m).String())
		}
		text += line(cells...)
	}
	return text
}

func header(titles ...string) string {
	return line(titles...) + strings.Repeat("|---", len(titles)) + "|\n"
}

func line(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// sizing follows the steps that docs/guides/sizing.md#cores-and-workers gives.
func (r report) sizing() string {
	const coresPerWorker, headroom = 2, 2
	measured, ran := r.results["tenfold"]
	if !ran {
		return "The scenario `tenfold`, from which the examples are worked out, has not been measured.\n"
	}
	text := header("JSON in", "Records per second", "Cores busy", "Workers of 2 cores", "Their memory", "Parquet out")
	for _, megabytes := range []float64{10, 100, 1000} {
		rate := megabytes * 1e6 / measured.topic.recordSize()
		busy := rate * measured.figure(cpuPerRecord).median / 1e6
		workers := math.Ceil(headroom * max(busy/coresPerWorker, rate/measured.figure(perSecond).median))
		text += line(number(megabytes)+" MB/s", number(rate), number(busy), fmt.Sprint(workers),
			number(workers*float64(*memoryMiB+128)/1024)+" GiB",
			number(rate*measured.figure(bytesPerRow).median/1e6)+" MB/s")
	}
	return text + "\n"
}

func (r report) headline() string {
	flink, connect := r.results.againstFlink(), r.results.againstConnect()
	bytes := r.results.ratio(bytesPerRow, "tenfold", "flink")
	tuned := r.results.ratio(bytesPerRow, "tenfold", "flink-tuned", "connect")
	if math.IsNaN(flink + connect + bytes + tuned) {
		return "`make bench` measures icefence beside Flink and the Kafka Connect sink.\n"
	}
	return fmt.Sprintf("On the same JSON events, Flink takes %.1f times as much CPU per record as icefence, "+
		"and the Kafka Connect sink %.1f times.\n"+
		"icefence's files are %.2f times the size of Flink's with default table properties, "+
		"and %.2f times if the peers' table is tuned.\n",
		1/flink, 1/connect, bytes, tuned)
}
