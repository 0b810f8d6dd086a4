package sim

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/status"
)

// scene is a world in which a test makes every fault itself. All the simulator's checks stay on.
type scene struct {
	*world
	t     *testing.T
	notes []logLine
	// orders is the first topic, and p0 its first partition.
	orders *stream
	p0     *partition
}

// newScene has the topic "orders" with two partitions and the table "a", unless a change says otherwise.
// Nothing runs yet.
func newScene(t *testing.T, changes ...func(*setup)) *scene {
	t.Helper()
	trace := &bytes.Buffer{}
	config := setup{
		topics:   []topicSetup{{"orders", 2, []string{"a"}}},
		interval: time.Second, roundTimeout: 30 * time.Second, roundSize: 1 << 30, backlog: 1 << 30,
		Options: Options{Trace: trace, Wire: true},
	}
	for _, change := range changes {
		change(&config)
	}
	s := &scene{world: newWorld(rand.New(rand.NewPCG(1, 1)), config), t: t}
	s.orders, s.p0 = s.streams[0], s.streams[0].topic.partitions[0]
	s.onNote = func(line logLine) {
		if line.Level > status.Debug {
			s.notes = append(s.notes, line)
		}
	}
	t.Cleanup(func() {
		if err := s.err(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("the end of the trace:\n%s", lastLines(trace.String(), 40))
		}
	})
	return s
}

// running returns a scene with a leader and a worker that have committed 3 records of each partition.
func running(t *testing.T, changes ...func(*setup)) (*scene, *coordinator, *worker) {
	t.Helper()
	s := newScene(t, changes...)
	c, w := s.lead(), s.startWorker()
	s.run(time.Second)
	s.fill(3)
	s.askForRound()
	s.catchUp()
	return s, c, w
}

func topics(list ...topicSetup) func(*setup) { return func(s *setup) { s.topics = list } }
func every(d time.Duration) func(*setup)     { return func(s *setup) { s.interval = d } }
func shifting(how shift) func(*setup)        { return func(s *setup) { s.shift = how } }
func untraced(s *setup)                      { s.Options = Options{} }

var (
	fanOut      = topics(topicSetup{"orders", 2, []string{"a", "b"}})
	sharedTable = topics(topicSetup{"orders", 1, []string{"a"}}, topicSetup{"refunds", 1, []string{"a"}})
)

// lead starts a coordinator and has raft elect it. No other replica is told.
func (s *scene) lead() *coordinator {
	c := s.startCoordinator()
	c.setLeader(true)
	return c
}

// takeOver crashes the coordinators and waits for a successor to serve.
func (s *scene) takeOver() *coordinator {
	s.t.Helper()
	for _, c := range slices.Clone(s.coordinators) {
		c.crash()
	}
	c := s.lead()
	s.await("the successor to serve", 30*time.Second, func() bool { return s.leader() == c })
	return c
}

// fill adds n records to each partition, each for all the topic's tables.
func (s *scene) fill(n int) {
	s.eachPartition(func(p *partition) { s.add(p, n) })
}

func (s *scene) add(p *partition, n int) {
	for range n {
		s.produce(p, data, 0xff, 0)
	}
}

func (s *scene) askForRound() {
	s.after(100*time.Millisecond, func() { s.broker.append(&control.Commit{}, nil) })
}

// await returns how long it took.
func (s *scene) await(what string, limit time.Duration, done func() bool) time.Duration {
	s.t.Helper()
	start := s.now
	if !s.runUntil(limit, done) {
		s.t.Fatalf("waited %v for %s (%s)", s.now-start, what, s.unsettled())
	}
	return s.now - start
}

// catchUp waits for lag 0, at which every record has been checked.
func (s *scene) catchUp() time.Duration {
	s.t.Helper()
	return s.await("lag 0", 2*time.Minute, func() bool { return lagging(s.streams) == "" })
}

// meddle lets a test change the fate of calls from now on.
func (s *scene) meddle(change func(call, *fate)) {
	s.fate = func(c call) fate {
		f := s.calm(c)
		change(c, &f)
		return f
	}
}

// meddleOnce runs until a call matches, and changes that one's fate. The call has been sent and has not arrived.
func (s *scene) meddleOnce(matches func(call) bool, change func(*fate)) {
	s.t.Helper()
	met := false
	s.meddle(func(c call, f *fate) {
		if !met && matches(c) {
			met = true
			change(f)
		}
	})
	s.await("a certain call", time.Minute, func() bool { return met })
}

func swapOf(table string) func(call) bool {
	return func(c call) bool { return c.kind == swapTable && c.table == table }
}

func carriesOffsets(kind callKind) func(call) bool {
	return func(c call) bool { return c.kind == kind && len(c.txn.Frontier) > 0 }
}

func sendsFiles(c call) bool {
	report, ok := c.event.(*control.Report)
	return ok && len(report.Tables) > 0
}

func lose(what loss) func(*fate)        { return func(f *fate) { f.loss = what } }
func delay(d time.Duration) func(*fate) { return func(f *fate) { f.there = d } }

func (s *scene) table(name string) *table { return s.catalog.byName[name] }

func (s *scene) wantRows(table string, want int) {
	s.t.Helper()
	equal(s.t, "rows in table "+table, len(s.table(table).rows()), want)
}

// wantReads demands that the most that any record has been read is so many times.
func (s *scene) wantReads(want int) {
	s.t.Helper()
	most := 0
	s.eachPartition(func(p *partition) {
		for _, r := range p.records {
			most = max(most, r.reads)
		}
	})
	equal(s.t, "the most readings of a record", most, want)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func within[T int | time.Duration](t *testing.T, what string, got, low, high T) {
	t.Helper()
	if got < low || got > high {
		t.Fatalf("%s: got %v, want %v to %v", what, got, low, high)
	}
}

// count counts the log lines that match, and whose process name and fields hold all the values.
func (s *scene) count(matches func(status.Event) bool, values []string) (n int) {
	for _, line := range s.notes {
		if matches(line.Event) && containsAll(fmt.Sprint(line.by.name, " ", line.Fields), values) {
			n++
		}
	}
	return n
}

func (s *scene) logged(event status.Event, values ...string) int {
	return s.count(func(e status.Event) bool { return e == event }, values)
}

func (s *scene) loggedAt(level status.Level, values ...string) int {
	return s.count(func(e status.Event) bool { return e.Level == level }, values)
}

func warning(event status.Event) status.Event { return status.Warn.Event(event.Message) }

func containsAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// awaitProblem waits for the leader's status to have a problem with all these parts.
func (s *scene) awaitProblem(stop bool, parts ...string) {
	s.t.Helper()
	s.await(fmt.Sprint("the problem ", parts), time.Minute, func() bool {
		leader := s.leader()
		return leader != nil && slices.ContainsFunc(leader.core.Status().Problems, func(p control.Problem) bool {
			return p.Stop == stop && containsAll(p.String(), parts)
		})
	})
}

func (s *scene) awaitRest() {
	s.t.Helper()
	s.await("rest", 2*time.Minute, func() bool { return s.unsettled() == "" })
}

// carryOut waits for a move to succeed.
func (s *scene) carryOut(request *control.MoveRequest) {
	s.t.Helper()
	s.await("the move's result", time.Minute, func() bool {
		_, answered := s.operator.results[request.ID]
		return answered
	})
	equal(s.t, "the refusal", s.operator.results[request.ID], "")
}

// replay asks for one table and its dead letters to get a topic from its beginning.
func (s *scene) replay(st *stream, family string) *control.MoveRequest {
	to := control.Offsets{}
	for _, p := range st.topic.partitions {
		to[p.index] = p.start
	}
	return s.operator.replay(st, to, func(t *table) bool { return t.family() == family })
}

func (s *scene) recreate(st *stream) {
	st.harmed = true
	s.createTopic(st, len(st.topic.partitions))
	s.p0 = s.orders.topic.partitions[0]
}
