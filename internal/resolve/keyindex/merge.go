package keyindex

import (
	"cmp"
	"context"
	"slices"
)

const (
	// maxMergeRuns is the most runs that one merge reads, and maxRuns the most that [Index.Settle] leaves.
	maxMergeRuns = 32
	maxRuns      = 24
	fewRuns      = 16
	// A run is merged with the smaller ones once they have tierRatio times its entries. Any run counts as having at
	// least leastTierEntries, so that a small table has few runs.
	tierRatio        = 2
	leastTierEntries = 4096
	// checkEntries is how many entries a merge copies between two looks at its context.
	checkEntries = 4096
)

// Settle merges runs until a [Lookup] has few enough to read.
// Background merges mostly see to that, except in a rebuild.
func (x *Index) Settle(ctx context.Context) error {
	for {
		merged, err := x.mergeChosen(ctx, func(idle []sizedRun) []sizedRun {
			if len(idle) <= maxRuns {
				return nil
			}
			return idle[:min(len(idle)*2/3, maxMergeRuns)]
		})
		if !merged {
			return err
		}
	}
}

// sizedRun counts all of a run's entries, and those of the files that the index knows.
type sizedRun struct {
	*run
	all, known int64
}

// idleRuns returns the runs that are not being merged, smallest first, and the numbers of the known files. The caller
// holds mu.
func (x *Index) idleRuns() (idle []sizedRun, known map[uint32]bool) {
	known = make(map[uint32]bool, len(x.state.Files))
	for _, number := range x.state.Files {
		known[number] = true
	}
	for _, r := range x.state.Runs {
		sized := sizedRun{run: r}
		for number, count := range r.Entries {
			sized.all += count
			if known[number] {
				sized.known += count
			}
		}
		if !r.merging {
			idle = append(idle, sized)
		}
	}
	slices.SortFunc(idle, func(a, b sizedRun) int { return cmp.Compare(a.known, b.known) })
	return idle, known
}

// due chooses the runs of full tiers, or else a run that is mostly of forgotten files.
//
// A merge saves each lookup a block for each run that it removes. But a task with many lookups reads every block of the
// smaller runs, merged or not, so those wait until there are many.
func (x *Index) due(idle []sizedRun) (chosen []sizedRun) {
	var smaller int64
	for i, r := range idle {
		size := max(r.known, leastTierEntries)
		saves := smaller+size > x.lookups*(blockBytes/usualEntryBytes) || len(idle) > fewRuns
		if saves && smaller >= tierRatio*size {
			chosen = idle[:min(i+1, maxMergeRuns)]
		}
		smaller += size
	}
	for i, r := range idle {
		if chosen == nil && r.all > 2*r.known+leastTierEntries {
			chosen = idle[i : i+1]
		}
	}
	return chosen
}

func (x *Index) isMergeDue() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	idle, _ := x.idleRuns()
	return x.due(idle) != nil
}

// mergeChosen replaces some runs with one, which leaves out the entries of forgotten files. It returns false if it
// fails, or if no run is chosen.
func (x *Index) mergeChosen(ctx context.Context, choose func(idle []sizedRun) []sizedRun) (bool, error) {
	x.mu.Lock()
	idle, known := x.idleRuns()
	var inputs []*run
	for _, r := range choose(idle) {
		r.merging, inputs = true, append(inputs, r.run)
	}
	x.mu.Unlock()
	if inputs == nil {
		return false, nil
	}
	merged, err := x.merge(ctx, inputs, known)

	x.mu.Lock()
	defer x.mu.Unlock()
	for _, r := range inputs {
		r.merging = false
	}
	if err != nil {
		return false, err
	}
	x.state.Runs = append(x.state.Runs, merged)
	err = x.drop(inputs)
	return err == nil, err
}

// merge writes the inputs' entries to a new run. Unless known is nil, it keeps only those of the known files.
func (x *Index) merge(ctx context.Context, inputs []*run, known map[uint32]bool) (*run, error) {
	counts, filter := map[uint32]int64{}, false
	for _, r := range inputs {
		for number, count := range r.Entries {
			if known == nil || known[number] {
				counts[number] += count
			} else {
				filter = true
			}
		}
	}
	all, err := x.openRuns(inputs, nil)
	if err != nil {
		return nil, err
	}
	stream := newStream(all)
	defer stream.Close()
	return x.writeRun(counts, func(to *runWriter) error {
		var numbers [fileNumber + 1]uint64
		for read := 0; read%checkEntries != 0 || ctx.Err() == nil; read++ {
			entry, err := stream.nextEncoded()
			if entry == nil {
				return err
			}
			if filter {
				if _, ok := readNumbers(entry, numbers[:]); ok && !known[uint32(numbers[fileNumber])] {
					continue
				}
			}
			if err := to.add(entry); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
}
