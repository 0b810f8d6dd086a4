package round

import (
	"maps"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/order"
)

// maxAnswers bounds the answers that wait for a transaction. A worker that gets no answer asks again.
const maxAnswers = 10_000

// outbox gathers what the next Kafka transaction carries. Events reach the control topic in the order they were added.
type outbox struct {
	term   *term
	events []control.Event
	// confirmations run once the broker has confirmed the next transaction.
	confirmations []func()
	// settle asks for the offsets that the broker lacks, and the committed event that goes with them.
	settle bool
	// lastCommits holds, by table, the commits that the next committed event names.
	lastCommits map[string]control.TableCommit
	heartbeatAt time.Time
	// statusWanted asks for a status report, which is due no sooner than statusAt.
	statusWanted bool
	statusAt     time.Time

	inFlight *transaction
}

// transaction has been sent. Nothing in it counts before the broker has confirmed it.
type transaction struct {
	Transact
	// generations holds the generation of each topic in its frontier.
	generations   map[string]int64
	confirmations []func()
}

func (o *outbox) add(event control.Event) { o.events = append(o.events, event) }

// answer adds an event that may be left out when the outbox is full, because its receiver will ask again.
func (o *outbox) answer(event control.Event) {
	if len(o.events) < maxAnswers {
		o.add(event)
	}
}

func (o *outbox) then(confirmed func()) { o.confirmations = append(o.confirmations, confirmed) }

func (o *outbox) carries(topic string) bool {
	return o.inFlight != nil && o.inFlight.Frontier[topic] != nil
}

// advance sends the next transaction, unless one is in flight or there is nothing to send.
func (o *outbox) advance() {
	t := o.term
	if o.inFlight != nil || t.failure != nil {
		return
	}
	var txn Transact
	if t.phase == serving && (o.settle || t.known.changed()) {
		o.addKnownTables()
	}
	if o.settle {
		o.addOffsets(&txn)
	}
	if !t.now.Before(o.heartbeatAt) {
		o.heartbeatAt = t.now.Add(HeartbeatInterval)
		o.add(t.heartbeat())
	}
	o.addStatusReport()
	mayResign := t.stopping() && t.phase == serving && !t.resigned && t.rounds.current == nil
	if mayResign && t.rounds.tablesSettled() && !t.upkeep.DelaysStop() {
		o.add(&control.Resigned{Tenure: t.author()})
		o.then(func() { t.resigned = true })
	}
	if len(o.events) > 0 {
		txn.Events = o.events
		o.send(txn, o.confirmations)
		o.events, o.confirmations = nil, nil
	}
}

func (o *outbox) send(txn Transact, confirmations []func()) {
	o.inFlight = &transaction{Transact: txn, generations: map[string]int64{}, confirmations: confirmations}
	for name, offsets := range order.Of(txn.Frontier) {
		t := o.term.topics[name]
		o.inFlight.generations[name] = t.Generation
		t.offsetWrites++
		if !guard.AwaitBroker.On() {
			t.confirm(offsets)
		}
	}
	o.term.emit(txn)
}

// addOffsets adds every offset that the broker lacks, the committed event and the control topic's offset.
func (o *outbox) addOffsets(txn *Transact) {
	t := o.term
	event := &control.Committed{
		Tenure: t.author(), Round: t.rounds.id(), Frontier: map[string]control.Offsets{},
		Problems: t.withGaps(t.withUnloaded(t.problems())), WaitingSinceMs: t.health.Waits(),
		LastCommits: o.lastCommits,
	}
	o.settle, o.lastCommits = false, nil
	txn.Frontier = map[string]map[int32]metadata.Committed{}
	for _, topic := range t.activeTopics() {
		name, offsets := topic.name, topic.unconfirmedOffsets()
		if len(offsets) > 0 {
			txn.Frontier[name] = offsets
		}
		if topic.ready && topic.move == nil && (len(offsets) > 0 || topic.repeatFrontier) {
			event.Frontier[name], topic.repeatFrontier = maps.Clone(topic.Frontier), false
		}
	}
	txn.Control = o.controlMark(o.controlOffset())
	o.add(event)
}

func (t *topic) unconfirmedOffsets() map[int32]metadata.Committed {
	// Commit no offsets while a move is under way: offsets of the move's generation would tell a successor that the
	// move is finished. The frontier from before the move was committed with its decision.
	m := t.move
	moving := m != nil && m.decision != nil && (m.decided || t.Generation >= m.decision.Generation)
	if !t.ready || moving || t.meta.Missing || t.meta.ID != t.TopicID || t.ClusterID != t.term.clusterID {
		return nil
	}
	offsets := map[int32]metadata.Committed{}
	for partition, offset := range order.Of(t.Frontier) {
		if confirmed, known := t.confirmed[partition]; known && confirmed == offset {
			continue
		}
		mark := ledger.Mark{
			Offset: offset, Epoch: t.term.epoch, Generation: t.Generation, TopicID: t.TopicID,
			Position: t.positions[partition],
		}
		if len(offsets) == 0 {
			mark.Commits = t.lastCommits()
		}
		offsets[partition] = metadata.Committed{Offset: offset, Metadata: mark.Encode()}
	}
	return offsets
}

// controlOffset is where a successor must start to read. It never passes an unfinished report or move, or the latest
// list of known tables.
func (o *outbox) controlOffset() int64 {
	offset := min(o.term.control.position, o.term.control.knownAt)
	for _, t := range o.term.worklist.watchedTopics {
		for r := range t.unfinished {
			offset = min(offset, r.offset)
		}
		if t.move != nil && t.move.decision != nil {
			offset = min(offset, t.move.controlOffset)
		}
	}
	return offset
}

// unfinished yields every report that the topic holds.
func (t *topic) unfinished(yield func(*report) bool) {
	for _, reports := range [][]*report{t.reports, t.recalled, t.deferred} {
		for _, r := range reports {
			if !yield(r) {
				return
			}
		}
	}
}

func (o *outbox) controlMark(offset int64) *metadata.Committed {
	mark := ledger.Mark{Offset: offset, Epoch: o.term.epoch, TopicID: o.term.control.topicID}
	return &metadata.Committed{Offset: offset, Metadata: mark.Encode()}
}

func (o *outbox) onTransacted(in Transacted) {
	txn := o.inFlight
	o.inFlight = nil
	if in.Err != nil {
		o.term.fail(in.Err)
		return
	}
	for name, offsets := range order.Of(txn.Frontier) {
		t := o.term.topics[name]
		t.offsetWrites++
		if !slices.Contains(in.Missing, name) && t.Generation == txn.generations[name] {
			t.confirm(offsets)
		}
	}
	for _, confirmed := range txn.confirmations {
		confirmed()
	}
}

// confirm records that the broker has the offsets which a transaction carried. The frontier may have moved on since
// they were sent.
func (t *topic) confirm(sent map[int32]metadata.Committed) {
	for partition, committed := range order.Of(sent) {
		t.confirmed[partition] = committed.Offset
		if !guard.ConfirmSent.On() {
			t.confirmed[partition] = t.Frontier[partition]
		}
		t.term.log(CommittedOffset, "topic", t.name, "partition", partition, "offset", committed.Offset)
	}
}
