package sim

import (
	"errors"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/round"
	"github.com/icefence/icefence/internal/status"
)

const tickInterval = 500 * time.Millisecond

var errTimeout = errors.New("no answer in time")

// process is one start of a coordinator or a worker. A restart is a new process.
type process struct {
	*world
	name         string
	dead, frozen bool
	// setting is what the process was started with. superseded is set once it has been told to stop for another.
	setting    keySetting
	superseded bool
	// held is the work that fell due while the process was frozen.
	held []func()
	// steps counts the inputs that its core has taken.
	steps int
}

func (w *world) newProcess(kind string) process {
	return process{world: w, name: w.newID(kind), setting: w.keySetting}
}

// after does something inside the process: never if it has died, and only on waking if it is frozen.
func (p *process) after(d time.Duration, do func()) { p.timeline.push(p.now+d, p, do) }

func (p *process) run(do func()) {
	switch {
	case p.dead:
	case p.frozen:
		p.held = append(p.held, do)
	default:
		do()
	}
}

func (p *process) thaw() {
	held := p.held
	p.frozen, p.held = false, nil
	for _, do := range held {
		p.run(do)
	}
}

func (p *process) keepTicking(tick func()) {
	var again func()
	again = func() {
		tick()
		p.after(tickInterval, again)
	}
	p.after(p.between(0, tickInterval), again)
}

// logLine is a note, and who wrote it.
type logLine struct {
	status.Note
	by *process
}

func (p *process) log(note status.Note) {
	p.reached[note.Message]++
	p.heedWarning(note)
	if p.onNote != nil {
		p.onNote(logLine{note, p})
	}
}

type callKind int

const (
	initProducer callKind = iota
	produceInTransaction
	endTransaction
	describeTopics
	loadTable
	swapTable
	maintainTable
	sendEvent
	fetchControl
	fetchRecords
	resolveTask
	flushFiles
)

// call is a request on its way out of a process.
type call struct {
	kind callKind
	from *process
	// table, txn and event are set for the kinds that have one.
	table string
	txn   *round.Transact
	event control.Event
	// moves is set for a swap that records a move.
	moves bool
	// fifo keeps the call behind earlier ones. It may be nil.
	fifo *fifo
}

type loss int

const (
	nothingLost loss = iota
	requestLost
	replyLost
	// landsLate gives the caller an error first, and the server the request afterwards.
	landsLate
	// repeated gives the server the request a second time, later.
	repeated
)

// fate is what the network does to one call.
type fate struct {
	there, back time.Duration
	loss        loss
	// late is the extra delay of a request that lands late or is repeated.
	late time.Duration
	// err is what the caller sees of a loss. By default it is a timeout.
	err error
}

func (w *world) calm(call) fate {
	return fate{
		there: w.between(time.Millisecond, 20*time.Millisecond), back: w.between(time.Millisecond, 10*time.Millisecond),
	}
}

// fifo keeps things in order, whatever their delays.
type fifo struct{ last time.Duration }

func (l *fifo) delay(now, d time.Duration) time.Duration {
	if l == nil {
		return d
	}
	l.last = max(l.last, now+d)
	return l.last - now
}

// call has the server run serve, even if the process dies meanwhile, and then gives the process the result.
func (p *process) call(c call, serve func() error, reply func(error)) {
	c.from = p
	f := p.fate(c)
	if f.err == nil {
		f.err = errTimeout
	}
	p.world.after(c.fifo.delay(p.now, f.there), func() {
		err := f.err
		switch f.loss {
		case nothingLost, repeated:
			err = serve()
		case replyLost:
			_ = serve()
		}
		if f.loss == landsLate || f.loss == repeated {
			p.world.after(f.back+f.late, func() { _ = serve() })
		}
		p.after(f.back, func() { reply(err) })
	})
}
