package sim

import (
	"github.com/icefence/icefence/control"
)

// controlLog is the control topic's one partition.
type controlLog struct {
	id      string
	records []controlRecord
	// stable is the last stable offset: an open transaction holds every reader below its first record.
	stable int64
}

// controlRecord is an event or, if event is nil, a transaction marker.
type controlRecord struct {
	event control.Event
	txn   *transaction
}

func (l *controlLog) end() int64 { return int64(len(l.records)) }

func (b *broker) append(event control.Event, txn *transaction) {
	if b.Wire && event != nil {
		var err error
		if event, err = control.Decode(control.Encode(event)); err != nil {
			b.fail("an event does not survive its JSON form: %v", err)
		}
	}
	if answer, ok := event.(*control.Resolved); ok && answer.Resolution != nil {
		b.catalog.byName[answer.Table].lastAnswer = answer
	}
	b.log.records = append(b.log.records, controlRecord{event, txn})
	b.stabilise()
}

func (b *broker) stabilise() {
	l, before := b.log, b.log.stable
	for l.stable < l.end() && (l.records[l.stable].txn == nil || l.records[l.stable].txn.closed) {
		l.stable++
	}
	if l.stable > before {
		b.wakeReaders()
	}
}

func (b *broker) wakeReaders() {
	for _, c := range b.coordinators {
		c.reader.wake()
	}
	for _, w := range b.workers {
		w.reader.wake()
	}
}

// loseControl deletes the control topic and creates it again.
func (b *broker) loseControl(keepOffset bool) {
	b.happen("the control topic is lost")
	b.log = &controlLog{id: b.newID("control")}
	if !keepOffset {
		b.controlOffset = nil
	}
	for _, s := range b.world.streams {
		s.forget()
	}
	b.wakeReaders()
}

// reader follows the control topic with read-committed isolation.
type reader struct {
	*process
	// source is nil while it follows nothing.
	source   *controlLog
	position int64
	fetching bool
	deliver  func(offset int64, event control.Event)
	// lost is called when the topic has been re-created.
	lost func()
}

func (r *reader) follow(from int64) {
	r.source, r.position = r.broker.log, from
	r.wake()
}

func (r *reader) followFromEnd() { r.follow(r.broker.log.end()) }

func (r *reader) wake() {
	if r.fetching || r.source == nil || (r.source == r.broker.log && r.position >= r.source.stable) {
		return
	}
	r.fetching = true
	r.after(r.fate(call{kind: fetchControl, from: r.process}).there, r.fetch)
}

func (r *reader) fetch() {
	for r.source != nil && r.position < r.source.stable && !r.dead {
		offset, record := r.position, r.source.records[r.position]
		r.position++
		if record.txn == nil || record.txn.committed {
			r.deliver(offset, record.event)
		}
	}
	r.fetching = false
	if r.source != nil && r.source != r.broker.log && !r.dead {
		r.lost()
	}
}
