package sim

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/round"
	"github.com/icefence/icefence/internal/status"
)

// This file tracks which tables each record must end up in, and holds every exception ("excuse") that the checks
// accept.

const forever = math.MaxInt64

// account is the truth about one record.
type account struct {
	// in holds the tables that have the record.
	in tableSet
	// reads counts how often workers have read the record. readUnder says which versions of the rules they used.
	reads     int
	readUnder [2]bool
	// owedFrom holds a generation for each target table. From that generation on, a frontier past the record promises
	// that the record is in the table.
	owedFrom [maxTargets]int64
	// twoReadings allows the record's tables to reflect two different readings of it. Even so, no table may have the
	// record twice.
	twoReadings bool
	// unforeseen is set if no coordinator can know of the two readings.
	// Otherwise, a warning must have named the record.
	unforeseen, named bool
}

func (r *record) String() string {
	if r.foreign() {
		return "another engine's row"
	}
	return fmt.Sprintf("record %s/%d@%d", r.partition.name, r.partition.index, r.offset)
}

// missingFrom returns the tables that should have the record in the given generation and do not. The set is empty if
// the record is where one of its readings put it.
func (r *record) missingFrom(generation int64) tableSet {
	has := r.in
	for i, from := range r.owedFrom[:len(r.partition.targets)] {
		if generation < from {
			has |= 1 << i
		}
	}
	if r.twoReadings && r.readUnder[0] && r.readUnder[1] {
		return r.routes[0] & r.routes[1] &^ has
	}
	for version, route := range r.routes {
		if r.readUnder[version] && route&^has == 0 && r.in&^route == 0 {
			return 0
		}
	}
	return (r.routes[0] | r.routes[1]) &^ has
}

// mixed reports whether no single reading explains the tables that the record is in.
func (r *record) mixed() bool {
	strict := *r
	strict.twoReadings = false
	return strict.missingFrom(forever-1) != 0 || !strict.followsOneReading()
}

func (r *record) followsOneReading() bool {
	return r.twoReadings || r.in&^r.routes[0] == 0 || r.in&^r.routes[1] == 0
}

func (p *partition) span(from, to int64) []*record {
	to = min(to, p.end())
	return p.records[min(from, to):to]
}

// waive gives up records that were before the start, or that an operator skipped.
func waive(records []*record) {
	for _, r := range records {
		for i := range r.owedFrom {
			r.owedFrom[i] = forever
		}
	}
}

// oweAgain makes a replayed table owe again every record from the move's offsets on, whatever was waived before.
func (s *stream) oweAgain(t *table, move *control.Move) {
	for _, p := range s.past[move.TopicID].partitions {
		if to, named := move.To[p.index]; named {
			for _, r := range p.span(to, p.end()) {
				r.owedFrom[s.indexOf(t)] = move.Generation
			}
		}
	}
}

// excuseDestroyed waives the rows that a rollback or a drop took, until a replay asks for them.
func (t *table) excuseDestroyed(before []*record) {
	for _, r := range before {
		i := r.partition.indexOf(t)
		r.in, r.owedFrom[i] = r.in&^(1<<i), forever
	}
	for _, r := range t.rows() {
		// A dead letter that was redriven may come back, and is then the next redrive's to remove.
		r.in |= r.partition.bitOf(t) & (r.routes[0] | r.routes[1])
		// A rollback past a replay brings back rows of an earlier reading.
		if !slices.Contains(before, r) || !r.followsOneReading() {
			r.twoReadings, r.unforeseen = true, true
		}
	}
	for _, s := range t.streams {
		s.forgetReplays(func(i int, _ int64) bool { return s.targets[i] == t })
	}
}

// forgetReplays waives the rows that a replay has yet to bring back, if gone says that no trace of the replay may be
// left.
func (s *stream) forgetReplays(gone func(target int, generation int64) bool) {
	for _, p := range s.topic.partitions {
		for _, r := range p.records {
			for i, from := range r.owedFrom[:len(s.targets)] {
				if from > 0 && r.in&(1<<i) == 0 && gone(i, from) {
					r.owedFrom[i] = forever
				}
			}
		}
	}
}

// decision is a decided report's ranges.
type decision struct {
	topic      *topic
	generation int64
	ranges     []control.Range
	files      []*file
}

func (d decision) excuse() {
	for _, f := range d.files {
		f.withdrawn = true
	}
	for _, span := range d.ranges {
		for _, r := range d.topic.partitions[span.Partition].span(span.From, span.To) {
			r.twoReadings = true
		}
	}
}

func (d decision) done() bool {
	return !slices.ContainsFunc(d.ranges, func(span control.Range) bool {
		mark := d.topic.partitions[span.Partition].mark
		return span.From < span.To && (mark == nil || mark.Generation < d.generation ||
			(mark.Generation == d.generation && mark.Offset < span.To))
	})
}

func (d decision) overlaps(other decision) bool {
	return d.topic == other.topic && d.generation == other.generation &&
		slices.ContainsFunc(d.ranges, func(a control.Range) bool {
			return slices.ContainsFunc(other.ranges, func(b control.Range) bool {
				return a.Partition == b.Partition && max(a.From, b.From) < min(a.To, b.To)
			})
		})
}

func excuseLanded(records []*record) {
	for _, r := range records {
		r.twoReadings = r.twoReadings || r.in != 0
	}
}

// excuseUndone allows for a documented limit: if a decision is lost when only some of its tables have it, its records
// are read again.
func (s *stream) excuseUndone() {
	for _, d := range s.undone {
		if !d.done() {
			d.excuse()
		}
	}
	s.undone = nil
}

// excuseLostOffsets extends the limit of excuseUndone down to the frontier that the tables store, for partitions whose
// group offsets are lost.
func (s *stream) excuseLostOffsets() {
	generation, frontier := s.storedFrontier()
	for _, p := range s.topic.partitions {
		if p.markLost {
			excuseLanded(p.span(frontier[p.index], p.end()))
			s.forgetReplays(func(_ int, from int64) bool { return from > generation })
		}
	}
}

// excuseUnseen expects no warning for the records below a table's ledger. It is for a table that no coordinator has a
// reason to load.
func (s *stream) excuseUnseen(t *table) {
	for _, p := range s.topic.partitions {
		for _, r := range p.span(0, t.state.Topics[s.name].Ledger[p.index]) {
			r.unforeseen = r.unforeseen || r.twoReadings
		}
	}
}

// doubt lets the topic's reports be dropped, until its offsets have passed every record that it holds now.
func (s *stream) doubt() {
	for _, p := range s.topic.partitions {
		p.doubtedTo = max(p.doubtedTo, p.end()+1)
	}
}

// mayDrop reports whether a fault has given a table a reason to refuse the topic's reports.
func (s *stream) mayDrop() bool {
	return len(s.lostMoves) > 0 ||
		slices.ContainsFunc(s.targets, func(t *table) bool { return t.harmed || t.unseen() }) ||
		slices.ContainsFunc(s.topic.partitions, func(p *partition) bool { return p.doubtedTo > 0 })
}

// unseen reports whether the table may hold progress that no coordinator has looked at since the control
// topic was lost.
func (t *table) unseen() bool { return t.unlisted && t.forgotten && len(t.history) > 0 }

// forget notes what is lost with the control topic: unfinished decisions and moves, whether the topic has had its first
// start, and the identities of its tables.
func (s *stream) forget() {
	s.doubt()
	s.excuseUndone()
	s.lostMoves, s.openMoves = append(s.lostMoves, s.openMoves...), nil
	s.started = false
	for _, t := range s.targets {
		t.forgotten = true
		clear(t.unmended)
		clear(t.unrestored)
		if t.unlisted {
			s.excuseUnseen(t)
		}
	}
}

// remember ends the excuses that forget made, for the topics and tables that the new control topic lists.
func (w *world) remember(known *control.KnownTables) {
	for _, s := range w.streams {
		s.started = !slices.Contains(known.Unstarted, s.name)
	}
	w.rememberTables(known.Tables)
}

func (w *world) rememberChanges(changes *control.KnownChanges) {
	w.reached["the list of known tables is amended"]++
	for name := range changes.Routing {
		w.broker.streams[name].started = true
	}
	w.rememberTables(changes.Tables)
}

func (w *world) rememberTables(tables []control.KnownTable) {
	for _, listed := range tables {
		t := w.catalog.byName[listed.Name]
		if listed.UUID != t.uuid || t.rolledBack {
			continue
		}
		if t.unseen() {
			for _, s := range t.streams {
				s.doubt()
			}
		}
		t.forgotten = false
	}
}

// excuseStrayReplay allows for two documented limits that meet: a zombie lands a move that the control topic has lost,
// and another move gets its generation. From that move's offsets on, the table is as if it had been rolled back.
func (w *world) excuseStrayReplay(t *table, s *stream) {
	stray := t.state.Topics[s.name].Move
	if stray == nil || !slices.Contains(s.lostMoves, stray.ID) {
		return
	}
	i := slices.IndexFunc(w.operator.decided, func(move *control.Move) bool { return move.ID == stray.ID })
	if !slices.ContainsFunc(w.operator.decided[i:], func(move *control.Move) bool {
		return move.Topic == s.name && move.ID != stray.ID && move.Generation <= stray.Generation
	}) {
		return
	}
	t.harmed = true
	for _, p := range s.topic.partitions {
		for _, r := range p.span(stray.To[p.index], p.end()) {
			if r.in != 0 {
				r.twoReadings, r.unforeseen = true, true
			}
		}
	}
	s.forgetReplays(func(target int, _ int64) bool { return s.targets[target] == t })
}

// storedFrontier returns the latest generation and frontier that the topic's listed tables hold.
func (s *stream) storedFrontier() (generation int64, frontier control.Offsets) {
	frontier = control.Offsets{}
	for _, t := range s.targets {
		stored := t.state.Topics[s.name]
		if t.unlisted || stored.TopicID != s.topic.id || stored.Generation < generation {
			continue
		}
		if stored.Generation > generation {
			generation, frontier = stored.Generation, control.Offsets{}
		}
		if t.isArchive() {
			stored.Frontier = stored.Ledger
		}
		for index, offset := range stored.Frontier {
			frontier[index] = max(frontier[index], offset)
		}
	}
	return generation, frontier
}

// offerStart notes the offset at which the settings, or another program's committed offset, would start a partition. It
// does so only while a coordinator could believe that the topic has never started.
func (w *world) offerStart(p *partition, facts metadata.Partition) {
	if p.started || slices.ContainsFunc(p.partitions, func(p *partition) bool { return p.mark != nil }) {
		return
	}
	switch {
	case p.committed != nil:
		p.chosenStart = max(p.chosenStart, p.committed.Offset)
	case w.startLatest:
		p.chosenStart = max(p.chosenStart, facts.End)
	default:
		p.chosenStart = max(p.chosenStart, facts.At)
	}
}

// excuseStart waives the records below where a partition starts, if nothing says that it has started before.
func (p *partition) excuseStart(generation, offset int64) {
	if p.mark != nil && p.mark.TopicID == p.id {
		return
	}
	stored, frontier := p.storedFrontier()
	if _, started := frontier[p.index]; started && stored <= generation {
		return
	}
	waive(p.span(0, min(offset, max(p.start, p.chosenStart))))
}

// heedWarning notes the records that a coordinator has said it will read again.
func (w *world) heedWarning(note status.Note) {
	if note.Event != round.ReadingAgain {
		return
	}
	field := func(key string) string { return fmt.Sprint(note.Fields[slices.Index(note.Fields, any(key))+1]) }
	partitions := w.broker.streams[field("topic")].topic.partitions
	for text := range strings.SplitSeq(field("ranges"), ", ") {
		var span control.Range
		if _, err := fmt.Sscanf(text, "%d:[%d,%d)", &span.Partition, &span.From, &span.To); err == nil {
			for _, r := range partitions[span.Partition].span(span.From, span.To) {
				r.named = true
			}
		}
	}
}
