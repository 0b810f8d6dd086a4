package round

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/metadata"
)

// world is a leader with a broker, a catalog and a worker that never fail and take no time. Each topic has one
// partition. The simulator has the faults; this is small enough to count a round's work.
type world struct {
	t      *testing.T
	core   *Core
	now    time.Time
	inputs []Input
	offset int64
	heads  map[string]ledger.Head
	ends   map[string]int64
	// tables and topics are of the same length, and give each table's topic.
	tables, topics []string
	// busy holds the reports that the next round gets, and sequences the number of each topic's last report.
	busy      []*control.Report
	sequences map[string]int64
	sequence  int64
	// written counts the bytes of the coordinator's events, once it is set.
	written *int
	swaps   int
}

// newWorld has a table for each topic, or one topic whose records name all the tables. Each table has had a commit.
func newWorld(t *testing.T, tables int, routed bool) *world {
	w := &world{
		t: t, now: time.Unix(1_800_000_000, 0), heads: map[string]ledger.Head{}, ends: map[string]int64{},
		sequences: map[string]int64{},
	}
	cfg := Config{
		Name: "c", Interval: time.Minute, RoundTimeout: 30 * time.Second, RoundSize: 1 << 40,
		Topics: map[string]TopicConfig{}, NewID: func() string { return w.now.String() },
		Jitter: func() float64 { return 0 },
	}
	for i := range tables {
		table, topic := fmt.Sprintf("db.t%05d", i), fmt.Sprintf("t%05d", i)
		settings := TopicConfig{Tables: []string{table}}
		if routed {
			topic, settings = "all", TopicConfig{Feeds: func(string) bool { return true }}
		}
		cfg.Topics[topic], w.tables, w.topics = settings, append(w.tables, table), append(w.topics, topic)
		w.heads[table] = ledger.Head{UUID: table, Branch: "main", Version: table}
	}
	w.core = New(cfg)
	w.step(Leadership{Leading: true})
	w.commit(0, tables)
	return w
}

func (w *world) step(in Input) {
	for w.inputs = append(w.inputs, in); len(w.inputs) > 0; w.inputs = w.inputs[1:] {
		for _, effect := range w.core.Step(w.now, w.inputs[0]) {
			w.carryOut(effect)
		}
	}
}

func (w *world) write(event control.Event) {
	w.inputs, w.offset = append(w.inputs, Received{Offset: w.offset, Event: event}), w.offset+1
}

func (w *world) carryOut(effect Effect) {
	switch effect := effect.(type) {
	case BeginTerm:
		w.inputs = append(w.inputs, TermBegun{ClusterID: "cluster", ControlTopicID: "control"})
	case EndTerm:
		w.t.Fatalf("the term ended: %s", w.core.lastFailure)
	case Describe:
		topics := map[string]metadata.Topic{}
		for _, topic := range effect.Topics {
			p := metadata.Partition{Listed: true, Extent: metadata.Extent{End: w.ends[topic.Name]}}
			topics[topic.Name] = metadata.Topic{ID: "id", Partitions: map[int32]metadata.Partition{0: p}}
			if w.core.Leading() && topic.Committed {
				offset := w.core.term.topics[topic.Name].confirmed[0]
				p.Committed = &metadata.Committed{Offset: offset, Metadata: ledger.Mark{Offset: offset}.Encode()}
				topics[topic.Name].Partitions[0] = p
			}
		}
		w.inputs = append(w.inputs, Described{Topics: topics})
	case Transact:
		w.inputs = append(w.inputs, Transacted{})
		for _, event := range effect.Events {
			w.write(event)
			if w.written != nil {
				*w.written += len(control.Encode(event))
			}
			if started, isRound := event.(*control.RoundStarted); isRound {
				w.answer(started.Round)
			}
		}
	case Load:
		w.inputs = append(w.inputs, Loaded{Table: effect.Table, Head: w.heads[effect.Table]})
	case Swap:
		if effect.Head.Version != effect.Table {
			w.t.Fatalf("a commit to %s is pinned to %v", effect.Table, effect.Head.Version)
		}
		effect.Head.State, effect.Head.Number = effect.Change.State, effect.Head.Number+1
		w.heads[effect.Table], w.swaps = effect.Head, w.swaps+1
		w.inputs = append(w.inputs, Swapped{Table: effect.Table})
	}
}

func (w *world) sender() control.Sender {
	w.sequence++
	return control.Sender{Worker: "w", Sequence: w.sequence}
}

func (w *world) answer(round string) {
	unchanged := &control.Unchanged{Sender: w.sender(), Round: round}
	for _, report := range w.busy {
		delete(w.sequences, report.Topic)
		unchanged.Except = append(unchanged.Except, report.Topic)
	}
	for i, topic := range w.topics {
		if sequence, reported := w.sequences[topic]; reported && (i == 0 || topic != w.topics[i-1]) {
			unchanged.Checksum.Add(sequence)
		}
	}
	w.write(unchanged)
	for _, report := range w.busy {
		report.Sender, report.Round = w.sender(), round
		w.sequences[report.Topic] = report.Sequence
		w.write(report)
	}
	w.busy = nil
}

func (w *world) pass(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); w.step(Tick{}) {
		w.now = w.now.Add(50 * time.Millisecond)
	}
}

// commit gives a record to each of the tables from first up to end, and lets an interval pass.
func (w *world) commit(first, end int) {
	for i := first; i < end; i++ {
		if topic := w.topics[i]; i == first || topic != w.topics[i-1] {
			w.busy = append(w.busy, &control.Report{
				Topic: topic, TopicID: "id", Features: control.Features(),
				Ranges: []control.Range{{From: w.ends[topic], To: w.ends[topic] + 1}},
			})
			w.ends[topic]++
		}
		report := w.busy[len(w.busy)-1]
		report.Tables = append(report.Tables, control.TableFiles{Table: w.tables[i], UUID: w.tables[i], FileCount: 1})
	}
	w.swaps = 0
	w.pass(time.Minute)
	if w.swaps != end-first || w.core.Frontier()[w.topics[first]][0] != w.ends[w.topics[first]] {
		w.t.Fatalf("%d of %d tables had a commit, or the frontier is behind", w.swaps, end-first)
	}
}

func allocated(run func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

// Bytes stand in for CPU time, which would make a flaky test. A sorted walk allocates, and an unsorted one meets a nil.
func TestACommitCostsTheSameAmongManyTables(t *testing.T) {
	cost := func(tables, busy int) float64 {
		w := newWorld(t, tables, true)
		w.commit(0, busy)
		for _, idle := range w.tables[busy:] {
			w.core.term.destinations[idle], w.core.term.topics["all"].destinations[idle] = nil, nil
		}
		return allocated(func() { w.commit(0, busy) }) / float64(busy)
	}
	if few, many := cost(100, 100), cost(10_000, 1000); many > 1.2*few {
		t.Errorf("a commit allocates %.0f bytes with 1,000 of 10,000 tables busy, and %.0f among 100", many, few)
	}
}

func TestNoTablesMetadataIsKeptAfterItsCommit(t *testing.T) {
	w := newWorld(t, 3, true)
	w.commit(0, 2)
	for name, d := range w.core.term.destinations {
		if d.head.Version != nil {
			t.Errorf("the metadata of %s is kept", name)
		}
	}
}

func TestTicksAndHeartbeatsLookAtNoIdleTopic(t *testing.T) {
	w := newWorld(t, 200, false)
	w.commit(0, 1)
	term, heartbeats := w.core.term, w.offset
	// Only the brokers can say that a topic is still idle, and only its worker that it is still there.
	term.describer.inFlight, term.rounds.nextAt = true, w.now.Add(time.Hour)
	for i := 1; i < len(w.tables); i++ {
		*term.topics[w.topics[i]], *term.destinations[w.tables[i]] = topic{}, destination{}
		term.topics[w.topics[i]], term.destinations[w.tables[i]] = nil, nil
	}
	term.outbox.settle, term.known.entries = true, 1000
	w.pass(time.Minute)
	if w.offset-heartbeats < 30 {
		t.Errorf("it wrote %d events", w.offset-heartbeats)
	}
}

func TestIdleTablesAddNothingToTheControlTopic(t *testing.T) {
	for _, routed := range []bool{false, true} {
		written := func(tables int) (bytes int) {
			w := newWorld(t, tables, routed)
			w.commit(0, 10)
			w.core.term.known.rewrite = true
			w.commit(0, 10)
			w.written = &bytes
			w.commit(0, 10)
			if routed {
				w.tables, w.topics = append(w.tables, "db.new"), append(w.topics, "all")
				w.heads["db.new"] = ledger.Head{UUID: "db.new", Branch: "main", Version: "db.new"}
				w.commit(tables, tables+1)
			}
			return bytes
		}
		// Counts and offsets have a digit more.
		if few, many := written(200), written(2000); many > few+few/50 {
			t.Errorf("with routing %t, the coordinator wrote %d bytes among 2,000 tables, and %d among 200",
				routed, many, few)
		}
	}
}

func TestAListThatOutgrowsAnEventReachesTheSuccessorInParts(t *testing.T) {
	w := newWorld(t, 10, true)
	missed, term := control.Offsets{}, w.core.term
	for partition := range int32(40_000) {
		missed[partition] = 1 << 60
	}
	for _, d := range term.destinations {
		d.absences["former"] = control.Absence{Since: missed}
	}
	term.known.rewrite = true
	term.outbox.addKnownTables()

	successor := newTerm(w.core)
	for _, event := range term.outbox.events {
		if size := len(control.Encode(event)); size > maxListBytes {
			t.Fatalf("an event has %d bytes", size)
		}
		successor.recall(0, event)
	}
	for _, name := range w.tables {
		if d := successor.destination(name); d.uuid != name || len(d.absences["former"].Since) != len(missed) {
			t.Errorf("the successor knows table %s as %q, with %d absences", name, d.uuid, len(d.absences))
		}
	}
}
