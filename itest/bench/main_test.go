//go:build bench && linux

// Package bench measures icefence beside Flink and the Kafka Connect sink. See docs/reference/performance.md.
package bench

import (
	"flag"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/icefence/icefence/itest/internal/rig"
)

var (
	chosen  = flag.String("bench.scenarios", "", "the scenarios to run, with commas between them; all if empty")
	records = flag.Int64("bench.records", 1_000_000,
		"records in the plain scenario; the comparison with the peers has ten times as many")
	repeats     = flag.Int("bench.repeats", 3, "measurements in each scenario")
	interval    = flag.Duration("bench.interval", 10*time.Second, "the time between commits, for every sink")
	memoryMiB   = flag.Int64("bench.memory", 512, "icefence's --memory, in MiB")
	moreFlags   = flag.String("bench.flags", "", "more flags for icefence, with spaces between them")
	connectJava = flag.String("bench.connect-java", "java", "the java program that runs Kafka Connect")
	toDocs      = flag.Bool("bench.docs", false, "rewrite the figures in docs/ and README.md")
	smoke       = flag.Bool("bench.smoke", false, "only check that the scenarios work: few records, once, side by side")
)

var stack rig.Stack

func TestMain(m *testing.M) {
	flag.Parse()
	if *smoke {
		*records, *repeats, *interval = 300, 1, time.Second
		shrinkKeyed()
	}
	os.Exit(stack.Main(m))
}

// TestBench fails if a table is wrong, and never because a figure misses its target.
func TestBench(t *testing.T) {
	if *records < 1 || *repeats < 1 {
		t.Fatalf("%d records, %d times: both must be at least 1", *records, *repeats)
	}
	if *smoke {
		t.Parallel()
	}
	selected := selectScenarios(t)
	report := report{machine: describeMachine(t), results: results{}}
	var mu sync.Mutex
	t.Run("scenario", func(t *testing.T) {
		for _, s := range selected {
			t.Run(s.name, func(t *testing.T) {
				if *smoke {
					t.Parallel()
				}
				measured := s.measure(t, s.events.topic(t, s.size(*records)))
				t.Log(measured)
				mu.Lock()
				defer mu.Unlock()
				report.results[s.name] = measured
			})
		}
	})
	report.publish(t)
}

func selectScenarios(t *testing.T) []scenario {
	if *chosen == "" {
		// Flink's two scenarios differ only in the table's properties, which is not worth another JVM in CI. Other
		// tests cover structs, variants, rewrites and Connect JSON.
		return slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool {
			return *smoke && slices.Contains([]string{
				"flink-tuned", "nested", "variant", "compact", "retype", "connect-json", "debezium-connect-json",
			}, s.name)
		})
	}
	var known []string
	for _, s := range scenarios {
		known = append(known, s.name)
	}
	var selected []scenario
	for name := range strings.SplitSeq(*chosen, ",") {
		at := slices.Index(known, name)
		if at < 0 {
			t.Fatalf("there is no scenario %q: choose from %s", name, strings.Join(known, ", "))
		}
		selected = append(selected, scenarios[at])
	}
	return selected
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
