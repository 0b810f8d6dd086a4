package sim

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/protocol/round"
)

var (
	seedCount = flag.Uint64("seeds", 300, "how many seeds TestSeeds runs")
	firstSeed = flag.Uint64("first-seed", 1, "the first of those seeds")
	oneSeed   = flag.Uint64("seed", 0, "run only this seed, and print its whole trace")
	maxFailed = flag.Int("max-failed", 1, "stop after this many seeds have failed")
	keyedOnly = flag.Bool("keyed", false, "give every seed a keyed table")
	jobsOnly  = flag.Bool("jobs", false, "give every seed retypes and redrives")
	onlyKinds = flag.String("only", "", "count only the failures that match this pattern, such as ^lost")
)

func TestMain(m *testing.M) {
	// A run keeps little and allocates much, so by default the collector would run all the time.
	debug.SetGCPercent(1600)
	os.Exit(m.Run())
}

// tally is what many seeds came to.
type tally struct {
	reached map[string]int
	failed  map[uint64]error
}

// runSeeds uses every core. Each seed is a world of its own. Only the failures that match counts are kept.
func runSeeds(first, count uint64, options Options, counts *regexp.Regexp) tally {
	total := tally{reached: map[string]int{}, failed: map[uint64]error{}}
	var (
		next    atomic.Uint64
		mutex   sync.Mutex
		runners sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		runners.Go(func() {
			for i := next.Add(1) - 1; i < count; i = next.Add(1) - 1 {
				result := Run(first+i, options)
				mutex.Lock()
				for what := range result.Reached {
					total.reached[what]++
				}
				if result.Err != nil && counts.MatchString(result.Err.Error()) {
					total.failed[first+i] = result.Err
				}
				if len(total.failed) >= *maxFailed {
					next.Store(count)
				}
				mutex.Unlock()
			}
		})
	}
	runners.Wait()
	return total
}

func traceOf(seed uint64, options Options) string {
	var trace bytes.Buffer
	options.Trace = &trace
	Run(seed, options)
	return trace.String()
}

func lastLines(text string, n int) string {
	lines := strings.Split(text, "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

func TestSeeds(t *testing.T) {
	options := Options{Keyed: *keyedOnly, Jobs: *jobsOnly}
	if *oneSeed != 0 {
		options.Trace = os.Stdout
		if result := Run(*oneSeed, options); result.Err != nil {
			t.Fatal(result.Err)
		}
		return
	}
	total := runSeeds(*firstSeed, *seedCount, options, regexp.MustCompile(*onlyKinds))
	for i, seed := range order.Keys(total.failed) {
		t.Errorf("seed %d: %v", seed, total.failed[seed])
		if i == 0 && *onlyKinds == "" && *maxFailed == 1 {
			t.Logf("the end of its trace:\n%s\nfor all of it: go test ./internal/protocol/sim -run TestSeeds "+
				"-keyed=%t -seed %d", lastLines(traceOf(seed, options), 60), *keyedOnly, seed)
		}
	}
	if t.Failed() {
		return
	}
	var counts strings.Builder
	for what, seeds := range order.Of(total.reached) {
		fmt.Fprintf(&counts, "%8d  %s\n", seeds, what)
	}
	t.Logf("seeds that reached each turn, of %d:\n%s", *seedCount, &counts)
	for _, turn := range importantTurns {
		if *seedCount >= turn.within && *onlyKinds == "" && !*keyedOnly && total.reached[turn.what] == 0 {
			t.Errorf("no seed reached %q, so nothing is proved about it", turn.what)
		}
	}
}

// importantTurns are the rare things that a run of so many seeds must reach. Some are the cores' log events.
var importantTurns = []struct {
	within uint64
	what   string
}{
	{300, "a takeover aborts an open transaction"},
	{300, "the broker refuses a zombie"},
	{10_000, "a transaction times out"},
	{300, "raft names two leaders"},
	{300, "a swap loses its race"},
	{300, "a successor finishes a decision"},
	{300, "a record is read under both versions of the rules"},
	{300, "a worker skips to a ledger"},
	{300, "a worker's unchanged topics must be reported"},
	{300, "the list of known tables is amended"},
	{300, "a replay is carried out"},
	{300, "a replay takes a worker's rewrite"},
	{300, "a skip is carried out"},
	{300, "a restart is carried out"},
	{300, "a move is refused"},
	{300, round.RejectedReport.Message},
	{300, "a successor keeps a pause"},
	{300, claim.TopicPaused.Message},
	{300, round.TableEvents.Stopped.Message},
	{300, "a table is restored from a backup"},
	{300, round.TopicStopped.Message},
	{300, "topics catch up beside a failing table"},
	{300, round.ReadingAgain.Message},
	{300, round.FrontierFromTables.Message},
	{300, "a deadline cuts an object"},
	{300, "a request cuts an object"},
	{300, "an open object is handed over"},
	{300, "publishing stops half way"},
	{300, "a successor publishes an object"},
	{300, "a rewrite lands"},
	{300, "snapshots expire"},
	{300, "an orphan is deleted"},
	{300, "a request for upkeep is answered"},
	{300, "a resolution lands"},
	{300, "a delete keeps an older row out"},
	{300, "a wholly dead file is removed"},
	{300, "a keyed table is replayed"},
	{300, "an old answer is repeated"},
	{300, "a retype finishes"},
	{300, "a report predates a retype"},
	{300, "redriven dead letters leave"},
	{10_000, "a successor finishes a retype"},
	{10_000, "a keyed table is retyped"},
	{10_000, "a file lands just before a retype finishes"},
	{10_000, "a redrive finds a row that has landed"},
	{10_000, "redriven rows land in a keyed table"},
	{10_000, "another key stops a table"},
	{300, "a successor inherits a resolver"},
	{300, claim.ResolveFailed.Message},
	{10_000, round.ResolvingAgain.Message},
	{10_000, round.ResolverSilent.Message},
	{10_000, "a rewrite carries deletes"},
	{10_000, "a rewrite's input has fewer deletes than before"},
	{10_000, "a resolver misses a reported file"},
	{10_000, "a report of an earlier key is dropped"},
	{10_000, "a zombie publishes an object"},
	{10_000, "an object is published again"},
	{10_000, "an archive has moved on since its load"},
	{10_000, "an archive refuses an overlap"},
	{10_000, "a staged object is missing"},
	{10_000, "a rewrite has lost an input"},
	{10_000, "the cut-off passes a file before its report"},
	{10_000, "a zombie lands a snapshot"},
	{10_000, "a record ends up following two readings"},
	{10_000, "a successor finishes a move"},
	{10_000, "a replay needs a second batch of rewrites"},
	{10_000, "a move that only a table remembers is repeated"},
	{10_000, "a table holds a later generation"},
	{10_000, "a table refuses an overlap"},
	{10_000, "a table refuses the files of an earlier table"},
	{10_000, "a table refuses old files"},
	{10_000, "decisions do not continue the restored frontier"},
	{10_000, round.MoveMissed.Message},
	{10_000, "offsets of a deleted topic are left out"},
	{10_000, round.OffsetsChanged.Message},
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := uint64(1); seed <= 12; seed++ {
		first := traceOf(seed, Options{})
		if strings.Count(first, "\n") < 100 || first == traceOf(seed+1, Options{}) {
			t.Fatalf("seed %d has a trace that says little:\n%s", seed, first)
		}
		if diff := cmp.Diff(first, traceOf(seed, Options{})); diff != "" {
			t.Fatalf("seed %d ran differently the second time:\n%.3000s", seed, diff)
		}
		if diff := cmp.Diff(Run(seed, Options{}).Reached, Run(seed, Options{Trace: io.Discard}).Reached); diff != "" {
			t.Fatalf("tracing changed the run of seed %d:\n%s", seed, diff)
		}
	}
}

// The fakes pass events and ledgers by reference.
// A core that changed one in place, or a field that JSON loses, shows here.
func TestStoredFormsChangeNothing(t *testing.T) {
	for seed := uint64(1); seed <= max(30, *seedCount/100); seed++ {
		plain, wire := Run(seed, Options{}), Run(seed, Options{Wire: true})
		if diff := cmp.Diff(plain.Reached, wire.Reached); diff != "" || wire.Err != nil {
			t.Fatalf("seed %d runs differently through JSON: %v\n%s", seed, wire.Err, diff)
		}
	}
}
