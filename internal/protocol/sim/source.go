package sim

import (
	"slices"

	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/metadata"
)

// shift is what differs between the two versions of the rules.
type shift int

const (
	noShift shift = iota
	// mendSchema turns the dead letters of mendedTable into rows.
	mendSchema
	// reroute also sends records to other tables.
	reroute
)

const (
	mendedTable       = "a"
	deadLettersSuffix = "_dead_letters"
)

// stream is the state behind one topic name. It outlives a deletion of the topic.
type stream struct {
	name string
	// targets holds each table, followed by its dead-letter table. A deletes table comes last.
	targets []*table
	// keyed is the run's keyed table, if it is one of the targets.
	keyed *table
	// topic is the current topic of this name. past holds, by id, every topic that has had the name.
	topic *topic
	past  map[string]*topic
	// harmed is set once the run has done something to the topic that may need an operator.
	harmed bool
	// deleted is set between the deletion of a topic and the creation of the next.
	deleted bool
	// started is set while the control topic says that the topic has had its first start.
	started bool
	// openMoves holds the ids of the decided moves that have no result yet, and lostMoves those that had none
	// when the control topic was lost.
	openMoves, lostMoves []string
	// undone holds the decided reports that the broker's offsets have not passed.
	undone []decision
	// cutAskedMs is when someone last asked for a cut.
	cutAskedMs int64
}

type topic struct {
	*stream
	id         string
	partitions []*partition
}

type partition struct {
	*topic
	index int32
	// records is indexed by offset. Retention has taken those below start.
	records []*record
	start   int64
	// chosenStart is the highest offset that a first start has been offered.
	chosenStart int64
	// doubtedTo is one past the partition's end at the last fault that may cause reports to be dropped. It is 0 once
	// the committed offset has reached that end.
	doubtedTo int64
	committed *metadata.Committed
	// mark is the last offset metadata that a coordinator committed, or nil if it has been lost since.
	mark     *ledger.Mark
	markLost bool
	owner    *worker
	// stalled keeps workers from fetching, so that records of other partitions overtake its records.
	stalled bool
}

func (p *partition) commitForeign(offset int64, text string) {
	p.committed = &metadata.Committed{Offset: offset, Metadata: text}
}

func (p *partition) end() int64 { return int64(len(p.records)) }

type recordKind int

const (
	data recordKind = iota
	tombstone
	// unseen is an offset that no consumer gets a record for: a marker, an aborted record or a compacted one.
	unseen
)

// tableSet has one bit for each of a stream's targets.
type tableSet uint8

const maxTargets = 8

type record struct {
	partition *partition
	offset    int64
	kind      recordKind
	ms        int64
	// routes says where it belongs under each version of the rules.
	routes [2]tableSet
	change
	account
}

func (w *world) addStream(s topicSetup) {
	st := &stream{name: s.name, past: map[string]*topic{}}
	for _, name := range s.tables {
		for _, name := range []string{name, name + deadLettersSuffix} {
			t := w.catalog.table(name)
			st.targets, t.streams = append(st.targets, t), append(t.streams, st)
		}
	}
	if slices.Contains(s.tables, w.keyedTable) {
		w.addKeyed(st, w.catalog.table(w.keyedTable))
	}
	if len(s.tables) == 0 {
		t := w.catalog.table(archiveURL + s.name)
		st.targets, t.streams, t.uuid = []*table{t}, []*stream{st}, ledger.ArchiveUUID
	}
	w.streams, w.broker.streams[s.name] = append(w.streams, st), st
	w.createTopic(st, s.partitions)
}

// createTopic replaces the stream's topic, if it has one. Its records and offsets go with it.
func (w *world) createTopic(s *stream, partitions int) {
	old := s.topic
	s.topic = &topic{stream: s, id: w.newID("topic")}
	s.past[s.topic.id] = s.topic
	for i := range partitions {
		added := w.addPartition(s.topic)
		if old != nil && i < len(old.partitions) {
			added.owner = old.partitions[i].owner
		}
	}
	if old != nil {
		s.doubt()
	}
}

func (w *world) addPartition(t *topic) *partition {
	p := &partition{topic: t, index: int32(len(t.partitions))}
	t.partitions = append(t.partitions, p)
	return p
}

// produce appends a record. Bit i of fits says that it is for the topic's table i,
// and bit i of invalid that it is for that table but does not fit its schema.
func (w *world) produce(p *partition, kind recordKind, fits, invalid uint8) {
	r := &record{partition: p, offset: p.end(), kind: kind, ms: w.clock().UnixMilli()}
	for i, tables := 0, len(p.targets)/2; i < tables && kind == data; i++ {
		if (fits|invalid)>>i&1 == 0 {
			continue
		}
		deadLetter := int(invalid >> i & 1)
		r.routes[0] |= 1 << (2*i + deadLetter)
		switch {
		case w.shift == reroute:
			r.routes[1] |= 1 << (2 * ((i + 1) % tables))
		case w.shift == mendSchema && p.targets[2*i].name == mendedTable:
			r.routes[1] |= 1 << (2 * i)
		default:
			r.routes[1] |= 1 << (2*i + deadLetter)
		}
	}
	if p.archived() && kind == data && fits != 0 {
		r.routes = [2]tableSet{1, 1}
	}
	if p.keyed != nil {
		w.drawChange(r)
	}
	p.records = append(p.records, r)
	if p.owner != nil {
		p.owner.wake()
	}
	for _, other := range w.workers {
		if other.evicted {
			other.wake()
		}
	}
}

func (s *stream) indexOf(t *table) int { return slices.Index(s.targets, t) }

func (w *world) eachPartition(do func(*partition)) {
	for _, s := range w.streams {
		for _, p := range s.topic.partitions {
			do(p)
		}
	}
}
