package sim

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/icefence/icefence/internal/protocol/ledger"
)

const maxRandomTopics = 3

// Result is how a run went.
type Result struct {
	// Err is the promise that was broken, if one was.
	Err error
	// Reached counts the faults, the rare turns that the run took, and the cores' log messages.
	Reached map[string]int
}

// Run makes a deployment and a mix of faults from the seed, runs the deployment under the faults, heals the faults and
// demands progress.
func Run(seed uint64, options Options) (result Result) {
	random := rand.New(rand.NewPCG(seed, 0))
	w := newWorld(random, randomSetup(random, options))
	defer func() {
		if cause := recover(); cause != nil {
			w.fail("panic: %v\n%s", cause, debug.Stack())
		}
		result = Result{Err: w.err(), Reached: w.reached}
	}()
	w.trace("world", "seed %d: topics %v, interval %v, round timeout %v, round size %d, backlog %d, latest %t, "+
		"unlisted %q, shift %d, %+v, %+v, %+v",
		seed, w.topics, w.interval, w.roundTimeout, w.roundSize, w.backlog, w.startLatest, w.unlisted,
		w.shift, w.cutting, w.upkeep, w.keying)
	w.deploy()
	w.storm(w.between(5*time.Second, 25*time.Second))
	w.heal()
	return result
}

func randomSetup(random *rand.Rand, options Options) setup {
	s := setup{
		Options:      options,
		interval:     []time.Duration{time.Second, 2 * time.Second, 3 * time.Second, 5 * time.Second}[random.IntN(4)],
		roundTimeout: []time.Duration{time.Second, 30 * time.Second}[random.IntN(2)],
		roundSize:    []int64{8, 1000, 1000}[random.IntN(3)] * rowBytes,
		backlog:      []int64{10, 1000, 1000}[random.IntN(3)] * rowBytes,
		shift:        shift(random.IntN(3)),
		startLatest:  random.IntN(10) == 0,
	}
	if random.IntN(5) == 0 {
		s.unlisted = "b"
	}
	layouts := [][]string{{"a"}, {"a", "b"}, {"a", "b"}, {"b"}, {"c"}, {"a", "b", "c"}}
	for i := range []int{1, 1, 2, 2, maxRandomTopics}[random.IntN(5)] {
		s.topics = append(s.topics,
			topicSetup{fmt.Sprint("t", i), 1 + random.IntN(3), layouts[random.IntN(len(layouts))]})
	}
	if random.IntN(4) == 0 {
		s.topics[0].tables = nil
		s.cutting = []cutting{{3, 0}, {4, 1500 * time.Millisecond}, {0, time.Second},
			{2, 4 * time.Second}}[random.IntN(4)]
	}
	if random.IntN(2) == 0 {
		s.upkeep = ledger.Upkeep{
			Enabled: true, Compact: true, OrphanAge: []time.Duration{time.Second, 8 * time.Second}[random.IntN(2)],
		}
	}
	if last := &s.topics[len(s.topics)-1]; options.Keyed || (random.IntN(5) < 2 && len(last.tables) > 0) {
		if len(last.tables) == 0 {
			last.tables, s.cutting = layouts[0], cutting{}
		}
		s.keying = keying{
			keyedTable: last.tables[random.IntN(len(last.tables))], scattered: random.IntN(2) == 0,
			keySetting: []keySetting{byArrival, byArrival, byOrder}[random.IntN(3)],
		}
		if random.IntN(20) == 0 {
			s.keySetting = noKey
		}
	}
	if s.Jobs = s.Jobs || random.IntN(3) == 0; s.Jobs {
		s.upkeep.WidenBytes = []int64{0, 10, 1000, 1000}[random.IntN(4)] * rowBytes
	}
	return s
}

func (w *world) deploy() {
	for range w.random.IntN(4) {
		w.produceSome()
	}
	if w.chance(0.1) {
		w.eachPartition(func(p *partition) { p.commitForeign(w.random.Int64N(p.end()+1), "") })
	}
	for range 1 + w.random.IntN(3) {
		w.startCoordinator()
	}
	for range 1 + w.random.IntN(3) {
		w.startWorker()
	}
	w.elect()
}

func (w *world) produceSome() {
	p := pick(w, pick(w, w.streams).topic.partitions)
	if p.deleted {
		return
	}
	for range 1 + w.random.IntN(3) {
		kind := pick(w, []recordKind{data, data, data, data, data, tombstone, unseen})
		fits, invalid := uint8(w.random.IntN(8)), uint8(0)
		if w.chance(0.3) {
			invalid = uint8(w.random.IntN(8))
		}
		if p.keyed != nil {
			fits |= 1 << (p.indexOf(p.keyed) / 2)
			kind = pick(w, []recordKind{kind, kind, kind, kind, kind, tombstone})
		}
		w.produce(p, kind, fits, invalid)
	}
}

// storm produces records and injects faults for a while.
func (w *world) storm(length time.Duration) {
	end := w.now + length
	repeat := func(mean time.Duration, do func()) {
		var again func()
		again = func() {
			if w.now < end {
				do()
				w.after(w.between(0, 2*mean), again)
			}
		}
		w.after(w.between(0, 2*mean), again)
	}
	// In some runs the rare faults are as likely as the common ones, so that they meet each other.
	least := pick(w, []float64{0, 0, 0.3})
	injector := func(all []fault) func() {
		mix := slices.DeleteFunc(slices.Clone(all), func(f fault) bool { return !w.chance(max(f.odds, least)) })
		return func() {
			if len(mix) > 0 && w.now < end {
				pick(w, mix).inject(w)
			}
		}
	}
	inject := injector(faults)
	w.fate, w.broker.leaderless = w.stormyNetwork(inject), pick(w, []float64{0, 0, 0, 0.2})
	w.catalog.stalls = pick(w, []float64{0, 0.1, 0.5})
	repeat(400*time.Millisecond, w.produceSome)
	repeat(pick(w, []time.Duration{time.Second, 2 * time.Second, 4 * time.Second}), inject)
	repeat(2*time.Second, w.operator.heed)
	if w.shift != noShift {
		repeat(2*time.Second, w.changeRules)
	}
	if w.keyedTable != "" {
		repeat(2*time.Second, injector(keyedFaults))
		w.catalog.meddling = pick(w, []float64{0, 0.1, 0.5})
	}
	if w.Jobs {
		repeat(2*time.Second, injector(jobFaults))
		w.catalog.drift = pick(w, []float64{0, 0.05, 0.3})
	}
	w.run(length)
}
