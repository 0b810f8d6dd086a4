package sim

import (
	"flag"
	"regexp"
	"testing"

	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/order"
)

var sabotage = flag.Bool("sabotage", false, "switch each guard of the cores off in turn, and demand a failure")

// sabotageSeeds is how many seeds the simulator gets to notice that a guard is off.
const sabotageSeeds = 10_000

// mutations holds, for each guard, a pattern of the failures that count. A hang or a panic would not show what the
// guard is for.
var mutations = map[guard.Guard]string{
	guard.Reach:           "^(lost|twice)",
	guard.Generation:      "^(lost|twice|undecided|unaccounted)",
	guard.DecideReports:   "^undecided",
	guard.FinishDecisions: "^(lost|twice|undecided: the ranges)",
	guard.Order:           "^(lost|twice)",
	guard.Overlap:         "^twice",
	guard.ArchiveOverlap:  "^twice",
	guard.Pin:             "^twice",
	guard.TableUUID:       "^silent",
	guard.TableEpoch:      "^rewound: the epoch",
	guard.TableGeneration: "^(rewound|lost)",
	guard.Rollback:        "^silent",
	guard.Restore:         "^silent",
	guard.LastCommits:     "^silent",
	guard.Frontier:        "^lost: the committed offset",
	guard.StoredFrontier:  "^lost: the frontier in table",
	guard.Pause:           "^paused",
	guard.RecoverPauses:   "^paused",
	guard.OpenObject:      "^lost",
	guard.Cutoff:          "^lost",
	guard.DecideRewrites:  "^undecided",
	guard.FailedFlush:     "^lost",
	guard.AwaitBroker:     "^unconfirmed",
	guard.ConfirmSent:     "^unconfirmed",
}

// wrongRow matches the four ways in which a key can differ from the fold of its records.
const wrongRow = "^(missing|stale|resurrected|repeated)"

// keyedMutations is like mutations, for the guards that only a run with a keyed table meets.
var keyedMutations = map[guard.Guard]string{
	guard.Rank:               "^stale",
	guard.RememberDeletes:    "^resurrected",
	guard.CurrentTask:        wrongRow,
	guard.ExactBase:          wrongRow,
	guard.ExactReports:       wrongRow,
	guard.SnapshotDecides:    wrongRow,
	guard.IndexLiveFiles:     "^(resurrected|repeated)",
	guard.KeepEarlierDeletes: "^(resurrected|repeated)",
	guard.RemoveDeadFiles:    "^untidy: .* all of whose rows",
	guard.DeletesFirst:       "^resurrected",
	guard.HeedBelowLedger:    "^missing",
	guard.Carry:              "^twice: upkeep",
	guard.CarryShrunk:        "^lost: upkeep",
	guard.LiveInputs:         "^twice: upkeep",
	guard.OneAtATime:         "^busy: .* its own resolution",
	guard.OneKey:             wrongRow,
}

// jobMutations is like mutations, for the guards of redrives.
var jobMutations = map[guard.Guard]string{
	guard.RedriveBelowFrontier: "^(twice|lost)",
	guard.RedriveBase:          "^twice: a redrive",
	guard.RedriveLedger:        "^twice: table",
	guard.RedriveRank:          "^(stale|resurrected)",
	guard.RowsFirst:            "^lost: .* never was a row",
}

func wantFailure(t *testing.T, options Options, pattern string) {
	t.Helper()
	failed := runSeeds(1, sabotageSeeds, options, regexp.MustCompile(pattern)).failed
	if len(failed) == 0 {
		t.Fatalf("none of %d seeds noticed", sabotageSeeds)
	}
	seed := order.Keys(failed)[0]
	t.Logf("seed %d: %v", seed, failed[seed])
}

// A guard is off for the whole process, so no test of this package may be parallel.
func TestSabotagedCoresFail(t *testing.T) {
	if !*sabotage {
		t.Skip("needs -sabotage")
	}
	each := func(patterns map[guard.Guard]string, options Options) {
		for g, pattern := range order.Of(patterns) {
			t.Run(string(g), func(t *testing.T) {
				g.SwitchOff(t)
				wantFailure(t, options, pattern)
			})
		}
	}
	each(mutations, Options{})
	each(keyedMutations, Options{Keyed: true})
	each(jobMutations, Options{Jobs: true})
}

func TestSabotagedFakesFail(t *testing.T) {
	t.Run("no Kafka fence", func(t *testing.T) {
		wantFailure(t, Options{NoFence: true}, "^rewound: the committed offset")
	})
	t.Run("no conversion", func(t *testing.T) {
		wantFailure(t, Options{NoConversion: true, Jobs: true}, "^half-filled")
	})
	t.Run("no sync before a report", func(t *testing.T) { wantFailure(t, Options{NoSync: true}, "^lost") })
}
