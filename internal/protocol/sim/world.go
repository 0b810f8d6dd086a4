// Package sim runs the coordinator's and the worker's cores in one goroutine, against a fake clock, broker, store
// and catalog. Everything that varies comes from one seed. The binary never imports it.
package sim

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// origin is the wall-clock time at which every run starts.
var origin = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// setup is a deployment: its settings, topics and tables.
type setup struct {
	topics                 []topicSetup
	interval, roundTimeout time.Duration
	roundSize, backlog     int64
	startLatest            bool
	startAtMs              int64
	// unlisted names a table that the settings do not mention, as with dynamic routing.
	unlisted string
	// shift is how a record's second reading may differ from its first.
	shift   shift
	cutting cutting
	upkeep  ledger.Upkeep
	keying
	// releasedWorkers starts workers that take no row filter, as in the first release.
	releasedWorkers bool
	Options
}

// topicSetup is one source topic. Each of its tables has a dead-letter table beside it. A topic with no tables is
// archived.
type topicSetup struct {
	name       string
	partitions int
	tables     []string
}

// Options changes how a run is observed, or takes a guard out of the fakes.
type Options struct {
	// Trace receives one line for each thing that happens.
	Trace io.Writer
	// Wire passes every event and ledger through its JSON form. It is slower, and must change nothing.
	Wire bool
	// NoFence makes the broker accept a producer that has a successor.
	NoFence bool
	// NoSync makes the store confirm files that a crash would lose.
	NoSync bool
	// NoConversion makes a retyped table take files of its earlier columns.
	NoConversion bool
	// Jobs gives every seed retypes and redrives.
	Jobs bool
	// Keyed gives every seed a keyed table.
	Keyed bool
}

// world is one run.
type world struct {
	setup
	random   *rand.Rand
	now      time.Duration
	timeline timeline
	ids      int
	// fate says what the network does to a call.
	fate func(call) fate
	// failure is the first broken promise. It ends the run.
	failure error
	// lastFailure is the first broken rule that has not led to a wrong result yet. It fails a run that finds no other.
	lastFailure error
	reached     map[string]int
	// onNote sees every log line of every process.
	onNote func(logLine)

	broker   broker
	group    group
	catalog  catalog
	operator operator
	streams  []*stream
	// rules is the version of the routing rules and schemas that workers read with now: 0 or 1.
	rules        int
	coordinators []*coordinator
	workers      []*worker
}

func newWorld(random *rand.Rand, s setup) *world {
	w := &world{setup: s, random: random, reached: map[string]int{}}
	w.fate = w.calm
	w.broker = broker{
		world: w, clusterID: "cluster", streams: map[string]*stream{}, log: &controlLog{id: w.newID("control")},
	}
	w.group = group{world: w}
	w.catalog = catalog{
		world: w, byName: map[string]*table{}, files: map[string]*file{}, decidedRewrites: map[string]int64{},
	}
	w.operator = operator{
		world: w, asked: map[string]*asking{}, results: map[string]string{}, skips: map[string]control.Offsets{},
		jobResults:    map[string]*control.JobStatus{},
		upkeepResults: map[string]*control.UpkeepResult{},
	}
	for _, topic := range s.topics {
		w.addStream(topic)
	}
	return w
}

func (w *world) clock() time.Time { return origin.Add(w.now) }

func (w *world) newID(kind string) string {
	w.ids++
	return kind + "-" + strconv.Itoa(w.ids)
}

func (w *world) chance(p float64) bool { return p > 0 && w.random.Float64() < p }

func (w *world) between(low, high time.Duration) time.Duration {
	return low + time.Duration(w.random.Int64N(int64(high-low)+1))
}

func pick[T any](w *world, items []T) T { return items[w.random.IntN(len(items))] }

func (w *world) after(d time.Duration, do func()) { w.timeline.push(w.now+d, nil, do) }

// runUntil lets time pass until done holds, which it asks after every event. It gives up after limit, or on a failure.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	deadline := w.now + limit
	for w.failure == nil {
		if done() {
			return true
		}
		if len(w.timeline.heap) == 0 || w.timeline.heap[0].at > deadline {
			w.now = deadline
			break
		}
		next := w.timeline.pop()
		w.now = next.at
		if next.owner == nil {
			next.do()
		} else {
			next.owner.run(next.do)
		}
	}
	return false
}

func (w *world) run(d time.Duration) { w.runUntil(d, func() bool { return false }) }

func (w *world) fail(format string, args ...any) {
	if w.failure == nil {
		w.failure = fmt.Errorf(format, args...)
		w.trace("BROKEN", "%v", w.failure)
	}
}

// failLast lets the run go on, so that it can show what a broken rule leads to.
func (w *world) failLast(format string, args ...any) {
	if w.lastFailure == nil {
		w.lastFailure = fmt.Errorf(format, args...)
		w.trace("BROKEN", "%v", w.lastFailure)
	}
}

func (w *world) err() error { return cmp.Or(w.failure, w.lastFailure) }

// happen counts and traces something that the run does to the deployment.
func (w *world) happen(what string, details ...any) {
	w.reached[what]++
	if w.Trace != nil {
		w.trace("world", "%s %v", what, details)
	}
}

// entry is something that is due at a time. If it has an owner, it happens inside that process.
type entry struct {
	at     time.Duration
	serial int
	owner  *process
	do     func()
}

func (e *entry) before(other *entry) bool {
	return e.at < other.at || (e.at == other.at && e.serial < other.serial)
}

// timeline is a binary heap. container/heap would allocate for each entry.
type timeline struct {
	heap   []entry
	serial int
}

func (a *timeline) push(at time.Duration, owner *process, do func()) {
	a.serial++
	a.heap = append(a.heap, entry{at, a.serial, owner, do})
	for i := len(a.heap) - 1; i > 0 && a.heap[i].before(&a.heap[(i-1)/2]); i = (i - 1) / 2 {
		a.heap[i], a.heap[(i-1)/2] = a.heap[(i-1)/2], a.heap[i]
	}
}

func (a *timeline) pop() entry {
	first, last := a.heap[0], len(a.heap)-1
	a.heap[0], a.heap = a.heap[last], a.heap[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && a.heap[child+1].before(&a.heap[child]) {
			child++
		}
		if !a.heap[child].before(&a.heap[i]) {
			break
		}
		a.heap[i], a.heap[child] = a.heap[child], a.heap[i]
	}
	return first
}
