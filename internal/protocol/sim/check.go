package sim

import (
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/protocol/round"
)

// This file holds the promises. Each is checked at the step that could break it, against the fakes alone.

// checkFrontier demands that every record below an offset is in its tables.
func (w *world) checkFrontier(holder string, p *partition, generation, offset int64) {
	if offset > p.end() {
		w.fail("lost: %s has %s/%d at offset %d, past its end %d", holder, p.name, p.index, offset, p.end())
	}
	for _, r := range p.span(0, offset) {
		if missing := r.missingFrom(generation); missing != 0 {
			w.fail("lost: %s is at %d in generation %d, and %v is not in table %s",
				holder, offset, generation, r, p.targets[bits.TrailingZeros8(uint8(missing))].name)
			return
		}
	}
}

func (b *broker) commitOffset(s *stream, index int32, committed metadata.Committed) {
	mark, err := ledger.DecodeMark(committed.Offset, committed.Metadata)
	if err != nil {
		b.fail("an offset of %s/%d has the metadata %q: %v", s.name, index, committed.Metadata, err)
		return
	}
	read := s.past[mark.TopicID].partitions[index]
	read.excuseStart(mark.Generation, mark.Offset)
	b.checkFrontier("the committed offset", read, mark.Generation, mark.Offset)
	if last := read.mark; last != nil && last.TopicID == mark.TopicID {
		if mark.Generation < last.Generation || (mark.Generation == last.Generation && mark.Offset < last.Offset) ||
			mark.Epoch < last.Epoch {
			b.fail("rewound: the committed offset of %s/%d went from %+v to %+v", s.name, index, *last, mark)
		}
	}
	// The broker knows topics by name: an offset that is on its way while a topic is re-created lands on the new topic.
	current := s.topic.partitions[index]
	read.mark, current.mark, current.committed, current.markLost = &mark, &mark, &committed, false
	if mark.Offset+1 >= read.doubtedTo {
		read.doubtedTo = 0
	}
}

func (b *broker) commitControlOffset(next *metadata.Committed) {
	if last := b.controlOffset; last != nil && next.Offset < last.Offset {
		from, _ := ledger.DecodeMark(last.Offset, last.Metadata)
		if to, _ := ledger.DecodeMark(next.Offset, next.Metadata); to.TopicID == from.TopicID {
			b.fail("rewound: the control offset went from %+v to %+v", from, to)
		}
	}
	b.controlOffset = next
}

// checkWithdrawals checks a transaction's elected and dropped events. It runs before the transaction's offsets are
// committed, because those offsets may end an excuse that the events need.
func (b *broker) checkWithdrawals(txn *transaction) {
	for _, event := range txn.Events {
		switch event := event.(type) {
		case *control.Elected:
			if event.Epoch <= b.elected && b.controlOffset != nil {
				b.fail("rewound: epoch %d was elected after epoch %d", event.Epoch, b.elected)
			}
		case *control.Dropped:
			s := b.streams[event.Topic]
			rekeyed := s.keyed != nil && s.keyed.mayStop && mentions(event.Reason, round.ErrEarlierKey)
			if !s.mayDrop() && !mentions(event.Reason, ledger.ErrTooOld) && !rekeyed {
				b.fail("undecided: reports of topic %s were dropped though nothing was lost: %s",
					event.Topic, event.Reason)
			}
		}
	}
}

// witness takes in an event whose transaction has just committed.
func (b *broker) witness(event control.Event, txn *transaction) {
	switch event := event.(type) {
	case *control.Elected:
		b.elected, b.leading = event.Epoch, event.Tenure
	case *control.KnownTables:
		if txn.writing == b.log {
			b.remember(event)
		}
	case *control.KnownChanges:
		if txn.writing == b.log {
			b.rememberChanges(event)
		}
	case *control.Heartbeat:
		b.heartbeat = event
		b.checkStops(event.Problems)
		b.witnessPauses(event, txn)
	case *control.Committing:
		b.witnessDecision(event, txn)
	case *control.Dropped:
		b.streams[event.Topic].doubt() // The withdrawn reports may have left a ledger ahead.
		b.streams[event.Topic].excuseUndone()
		b.countDrop(event.Reason)
	case *control.Moving:
		b.witnessMove(&event.Move)
		if txn.reading != b.log {
			s := b.streams[event.Move.Topic]
			s.lostMoves = append(s.lostMoves, event.Move.ID)
		}
	case *control.Resolve:
		b.witnessTask(event)
	case *control.ReportAll:
		b.reached["a worker's unchanged topics must be reported"]++
	case *control.JobStatus:
		if event.Done {
			b.operator.jobResults[event.ID] = event
		}
	case *control.UpkeepResult:
		b.reached["a request for upkeep is answered"]++
		b.operator.upkeepResults[event.ID] = event
	case *control.MoveResult:
		for _, s := range b.world.streams {
			s.openMoves = slices.DeleteFunc(s.openMoves, func(id string) bool { return id == event.ID })
		}
		b.operator.onResult(event)
	}
}

// dropCauses names the reasons for which reports are dropped. An event carries only the text of its cause.
var dropCauses = map[error]string{
	ledger.ErrOverlap:        "a table refuses an overlap",
	ledger.ErrOtherTable:     "a table refuses the files of an earlier table",
	ledger.ErrTooOld:         "the cut-off passes a file before its report",
	ledger.ErrObjectOverlap:  "an archive refuses an overlap",
	errCleanedUp:             "a table refuses old files",
	errNotStaged:             "a staged object is missing",
	errNoReportedFile:        "a resolver misses a reported file",
	round.ErrEarlierKey:      "a report of an earlier key is dropped",
	round.ErrLaterGeneration: "a table holds a later generation",
	round.ErrDisconnected:    "decisions do not continue the restored frontier",
}

func (b *broker) countDrop(reason string) {
	for cause, turn := range dropCauses {
		if mentions(reason, cause) {
			b.reached[turn]++
		}
	}
}

func mentions(text string, cause error) bool { return strings.Contains(text, cause.Error()) }

func (b *broker) witnessDecision(event *control.Committing, txn *transaction) {
	for _, task := range event.Rewrites {
		b.catalog.decidedRewrites[task] = event.Epoch
	}
	for _, offset := range event.Reports {
		report, _ := txn.reading.records[offset].event.(*control.Report)
		b.checkNotPaused(txn.reading, offset, report.Topic)
		s := b.streams[report.Topic]
		d := decision{topic: s.past[report.TopicID], generation: report.Generation, ranges: report.Ranges}
		s.undone = slices.DeleteFunc(s.undone, decision.done)
		if d.topic == s.topic && slices.ContainsFunc(s.undone, d.overlaps) {
			b.fail("undecided: the ranges %v of topic %s were decided again, "+
				"with nothing to withdraw the first decision", d.ranges, s.name)
		}
		for _, files := range report.Tables {
			for _, f := range b.catalog.filesOf(files) {
				f.decidedIn, d.files = event.Epoch, append(d.files, f)
			}
		}
		s.undone = append(s.undone, d)
		if txn.reading != b.log {
			s.doubt()
			s.excuseUndone()
		}
	}
}

func (b *broker) witnessMove(move *control.Move) {
	s := b.streams[move.Topic]
	if slices.ContainsFunc(b.operator.decided, func(earlier *control.Move) bool { return earlier.ID == move.ID }) {
		b.reached["a move that only a table remembers is repeated"]++
		if slices.Contains(s.lostMoves, move.ID) && move.Kind != control.Replay {
			// The earlier move was half committed when it was lost, and it pulls the frontier back.
			for _, p := range s.past[move.TopicID].partitions {
				excuseLanded(p.span(move.To[p.index], p.end()))
			}
		}
	}
	b.operator.decided, s.openMoves = append(b.operator.decided, move), append(s.openMoves, move.ID)
	for _, t := range s.targets {
		b.excuseStrayReplay(t, s)
	}
	for name, uuid := range order.Of(move.Tables) {
		if t := b.catalog.byName[name]; uuid == "" {
			delete(t.unmended, s.name)
		}
	}
	for _, p := range s.past[move.TopicID].partitions {
		switch move.Kind {
		case control.Skip:
			waive(p.span(move.From[p.index], min(move.To[p.index], max(p.start, b.operator.skips[move.ID][p.index]))))
		case control.Restart:
			waive(p.span(0, min(move.To[p.index], p.start)))
		}
	}
	if move.Kind == control.Restart {
		s.excuseUndone()
	}
}

func (w *world) checkStops(problems []control.Problem) {
	for _, problem := range problems {
		if !problem.Stop {
			continue
		}
		var calledFor bool
		if t := w.catalog.byName[problem.Table]; t != nil {
			calledFor = t.harmed || t.mayStop ||
				slices.ContainsFunc(t.streams, func(s *stream) bool { return len(s.past) > 1 })
		} else {
			calledFor = w.broker.streams[problem.Topic].harmed
		}
		if !calledFor {
			w.fail("stopped: nothing called for an operator, yet %v", problem)
		}
	}
}

// witnessTask may have an earlier answer arrive once more, just before the task's own.
func (b *broker) witnessTask(event *control.Resolve) {
	t := b.catalog.byName[event.Task.Table]
	t.resolver = event.Worker
	if t.lastAnswer != nil && b.chance(b.catalog.meddling) {
		b.happen("an old answer is repeated", t.lastAnswer.Task)
		b.append(t.lastAnswer, nil)
	}
}

// checkChange compares a commit with the table that it is about to change.
func (c *catalog) checkChange(t *table, change ledger.Change) {
	before, after := t.state, change.State
	replay := slices.ContainsFunc(change.Steps, func(s ledger.Step) bool {
		return s.Move != nil && s.Move.Kind == control.Replay
	})
	switch {
	case len(change.Steps) == 0:
		c.fail("idle: table %s got a snapshot with nothing in it", t.name)
	case after.Epoch < before.Epoch:
		c.fail("rewound: the epoch of table %s went from %d to %d", t.name, before.Epoch, after.Epoch)
	case after.CutoffMs < before.CutoffMs:
		c.fail("rewound: the cut-off of table %s went from %d to %d", t.name, before.CutoffMs, after.CutoffMs)
	case after.ValidThroughMs < before.ValidThroughMs && !replay:
		c.fail("rewound: valid-through of table %s went from %d to %d",
			t.name, before.ValidThroughMs, after.ValidThroughMs)
	}
	for name, old := range order.Of(before.Topics) {
		next := after.Topics[name]
		if next.Generation < old.Generation {
			c.fail("rewound: topic %s went from generation %d to %d in table %s",
				name, old.Generation, next.Generation, t.name)
		}
		for index, offset := range order.Of(old.Ledger) {
			if next.Generation == old.Generation && next.Ledger[index] < offset {
				c.fail("rewound: the ledger of %s/%d went from %d to %d in table %s",
					name, index, offset, next.Ledger[index], t.name)
			}
		}
	}
	for _, step := range change.Steps {
		if step.Append == nil {
			continue
		}
		stored := after.Topics[step.Append.Topic]
		for index, offset := range order.Of(stored.Frontier) {
			c.broker.streams[step.Append.Topic].past[stored.TopicID].partitions[index].excuseStart(stored.Generation,
				offset)
		}
		if t.rolledBack || t.unmended[step.Append.Topic] {
			c.fail("silent: table %s lost rows of topic %s, and was committed to as if it had not",
				t.name, step.Append.Topic)
		}
		reported := c.firstFile(step.Append).original()
		if epoch := max(reported.decidedIn, c.decidedRewrites[reported.redrivenBy]); epoch == 0 {
			c.fail("undecided: table %s took a report that no transaction had decided", t.name)
		} else if epoch < after.Epoch {
			c.reached["a successor finishes a decision"]++
		}
		if step.Append.Files.UUID != t.uuid {
			c.fail("silent: table %s took files that were written for another table of its name", t.name)
		}
	}
}

func (c *catalog) checkLanding(t *table, r *record, step *ledger.Append) {
	bit := tableSet(1) << r.partition.indexOf(t)
	if r.in&bit != 0 {
		c.fail("twice: table %s got %v again", t.name, r)
	}
	r.in |= bit
	if !r.followsOneReading() {
		c.fail("twice: table %s got %v, which another reading put elsewhere", t.name, r)
	}
	if !slices.ContainsFunc(step.Ranges, func(s control.Span) bool {
		return s.Partition == r.partition.index && s.From <= r.offset && r.offset < s.To
	}) {
		c.fail("unaccounted: table %s got %v outside the ranges %v that its snapshot names", t.name, r, step.Ranges)
	}
}

// checkStored checks the frontier and the valid-through time that a table stores, after the table has taken reports.
func (c *catalog) checkStored(t *table, appends []*ledger.Append) {
	for _, step := range appends {
		stored := t.state.Topics[step.Topic]
		for index, offset := range order.Of(stored.Frontier) {
			c.checkFrontier("the frontier in table "+t.name,
				c.broker.streams[step.Topic].past[stored.TopicID].partitions[index], stored.Generation, offset)
		}
	}
	if !t.unlisted && t.state.ValidThroughMs > 0 {
		c.checkValidThrough(t)
	}
}

func (c *catalog) checkValidThrough(t *table) {
	c.reached["a snapshot has a valid-through time"]++
	for _, s := range t.streams {
		i := s.indexOf(t)
		for _, p := range s.topic.partitions {
			records := p.records
			if p.mark == nil {
				records = p.span(p.chosenStart, p.end()) // Only the coordinator may know the partition's start.
			}
			for _, r := range records {
				if r.ms < t.state.ValidThroughMs && (r.routes[0]&r.routes[1]&^r.in)>>i&1 == 1 &&
					r.owedFrom[i] <= t.state.Topics[s.name].Generation {
					c.fail("early: table %s is valid through %d, and lacks %v of time %d",
						t.name, t.state.ValidThroughMs, r, r.ms)
				}
			}
		}
	}
}

// checkReported compares a coordinator's status with the replies that the broker has given it.
func (c *coordinator) checkReported() {
	for name, offsets := range c.core.Frontier() {
		for index, offset := range offsets {
			if confirmed, ok := c.session.confirmed[partitionName{name, index}]; !ok || confirmed != offset {
				c.fail("unconfirmed: %s reports an offset that the broker has not confirmed", c.name)
			}
		}
	}
}

// A coordinator that loads an unchanged table more often than this is in a loop. Each task of a resolver takes a load.
const (
	busyLoads  = 25
	busyWithin = 5 * time.Second
)

// tableWatch is what one term has done to one table.
type tableWatch struct {
	// loads counts the loads since the time since, during which the table has had that version.
	loads, version int
	since          time.Duration
	// overtaken is set if a commit of upkeep was sent after the last task of the resolver.
	overtaken bool
}

func (s *session) watch(table string) *tableWatch {
	if s.watches[table] == nil {
		s.watches[table] = &tableWatch{}
	}
	return s.watches[table]
}

// checkEffect looks for work that cannot help: a loop of loads, and a resolution that is outdated by the term's own
// upkeep (keyed rule 8).
func (c *coordinator) checkEffect(effect round.Effect) {
	if c.session == nil {
		return
	}
	switch effect := effect.(type) {
	case round.Load:
		w, version := c.session.watch(effect.Table), c.catalog.table(effect.Table).version
		if version != w.version || c.now-w.since > busyWithin {
			w.loads, w.version, w.since = 0, version, c.now
		}
		w.loads++
		if w.loads > busyLoads {
			c.fail("busy: %s keeps loading table %s, which does not change", c.name, effect.Table)
		}
	case round.Swap:
		if s := effect.Change.Steps[0]; s.Rewrite != nil || s.Expire || s.Job || s.Retype != nil {
			c.session.watch(effect.Table).overtaken = true
		}
	case round.Transact:
		for _, event := range effect.Events {
			if event, isTask := event.(*control.Resolve); isTask {
				c.session.watch(event.Task.Table).overtaken = false
			}
		}
	case round.Log:
		if effect.Event == round.ResolvingAgain && c.session.watch(c.keyedTable).overtaken {
			c.fail("busy: %s has outdated its own resolution of table %s by upkeep", c.name, c.keyedTable)
		}
	}
}
