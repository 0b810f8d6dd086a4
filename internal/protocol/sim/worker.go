package sim

import (
	"errors"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/protocol/order"
)

var (
	errRetention = errors.New("retention has taken the offset; run `icefence offsets skip`")
	errNewTopic  = errors.New("the topic was created again; run `icefence offsets restart`")
)

// worker is the shell around a [claim.Core].
type worker struct {
	process
	core   *claim.Core
	reader reader
	// callbacks, sends and flushes each keep their order.
	callbacks, sends, flushes fifo
	// revoking is set until the core has handed those partitions over.
	revoking claim.Partitions
	evicted  bool

	cursors  []*cursor
	fetching bool
	writers  map[string]*writer
	unsynced []*file
	resolver
}

// cursor is a partition that is being read.
type cursor struct {
	partitionName
	topicID string
	next    int64
	halted  bool
}

func (w *world) startWorker() *worker {
	k := &worker{process: w.newProcess("worker"), writers: map[string]*writer{}}
	cfg := claim.Config{Name: k.name, Interval: w.interval, RoundTimeout: w.roundTimeout, RoundSize: w.roundSize}
	if !w.releasedWorkers {
		cfg.Features = control.Features()
	}
	cfg.Topic = func(name string) claim.TopicConfig {
		if w.broker.streams[name].archived() {
			return claim.TopicConfig{Backlog: w.backlog, Deadline: w.cutting.deadline}
		}
		return claim.TopicConfig{Backlog: w.backlog, Routing: k.setting.routingOf(w.broker.streams[name])}
	}
	for _, s := range w.streams {
		k.writers[s.name] = &writer{
			stream: s, ledgers: map[int32]map[string]int64{}, archiver: archiver{open: map[int32]*file{}},
		}
	}
	k.core = claim.New(cfg)
	k.reader = reader{process: &k.process, lost: k.reader.followFromEnd, deliver: func(_ int64, event control.Event) {
		if started, isRound := event.(*control.RoundStarted); isRound && len(cfg.Features) == 0 {
			event = &control.RoundStarted{Tenure: started.Tenure, Round: started.Round, Cut: started.Cut}
		}
		if event != nil {
			k.step(claim.Received{Event: event})
		}
	}}
	k.reader.followFromEnd()
	k.keepTicking(func() { k.step(claim.Tick{}) })
	w.workers = append(w.workers, k)
	w.group.join(k)
	return k
}

func (w *worker) exit() {
	w.dead = true
	w.workers = slices.DeleteFunc(w.workers, func(other *worker) bool { return other == w })
}

// crash takes the machine down with the process.
func (w *worker) crash() {
	w.exit()
	w.group.watch(w)
	for _, f := range w.unsynced {
		f.lost = true
		if f.committed {
			w.fail("lost: a crash took %s, which was in a table before it was synced", f.path)
		}
	}
}

func (w *worker) freeze() {
	w.frozen = true
	w.group.watch(w)
}

func (w *worker) step(in claim.Input) {
	w.steps++
	effects := w.core.Step(w.clock(), in)
	if w.Trace != nil {
		traceStep(&w.process, in, effects)
	}
	for _, effect := range effects {
		w.carryOut(effect)
	}
}

func (w *worker) carryOut(effect claim.Effect) {
	switch effect := effect.(type) {
	case claim.Log:
		w.log(effect.Note)
	case claim.Stopped:
		w.exit()
		w.group.leave(w)
	case claim.HandedOver:
		w.group.handedOver(w)
	case claim.Send:
		w.call(call{kind: sendEvent, event: effect.Event, fifo: &w.sends}, func() error {
			w.broker.append(effect.Event, nil)
			return nil
		}, func(err error) { w.step(claim.Sent{Sequence: effect.Sequence, Err: err}) })
	case claim.Start:
		w.writers[effect.Topic].ledgers[effect.Partition] = effect.Ledgers
		if len(effect.Ledgers) > 0 {
			w.reached["a worker skips to a ledger"]++
		}
	case claim.Read:
		for index, from := range order.Of(effect.From) {
			w.cursors = append(w.cursors,
				&cursor{partitionName: partitionName{effect.Topic, index}, topicID: effect.TopicID, next: from})
		}
		w.wake()
	case claim.Halt:
		w.cursors = slices.DeleteFunc(w.cursors, func(c *cursor) bool {
			c.halted = c.topic == effect.Topic && slices.Contains(effect.Partitions, c.index)
			return c.halted
		})
	case claim.Flush:
		w.flush(effect)
	case claim.Discard:
		w.writers[effect.Topic].discard()
	case claim.Cut:
		w.cut(w.writers[effect.Topic], effect.Partition)
	case claim.Release:
		w.reached["an open object is handed over"]++
		for _, index := range effect.Partitions {
			delete(w.writers[effect.Topic].open, index)
		}
	case claim.Rewrite:
		w.rewrite(effect.Task)
	case claim.Resolve:
		w.resolve(effect.Task)
	}
}

func (w *worker) wake() {
	if !w.fetching {
		w.fetching = true
		f := w.fate(call{kind: fetchRecords, from: &w.process})
		w.after(f.there, func() { w.fetch(f.loss) })
	}
}

// fetch gives the writer one batch of each partition. With a loss, the first batch fails instead.
func (w *worker) fetch(lost loss) {
	w.fetching = false
	for _, c := range slices.Clone(w.cursors) {
		if c.halted || w.dead {
			continue
		}
		p := w.broker.streams[c.topic].topic.partitions[c.index]
		fault := claim.Faulted{Topic: c.topic, Partition: c.index}
		switch {
		case p.id != c.topicID:
			fault.Fault, fault.Err = claim.Diverged, errNewTopic
		case c.next < p.start:
			fault.Fault, fault.Err = claim.Blocked, errRetention
		case c.next >= p.end() || p.stalled:
			continue
		case lost == requestLost:
			fault.Fault, fault.Err = claim.Passing, errTimeout
		case lost != nothingLost:
			w.writers[c.topic].discard()
			fault.Fault, fault.Err = claim.Broken, errDiskFull
		default:
			w.consume(c, p)
			continue
		}
		lost = nothingLost
		w.step(fault)
	}
}

func (w *worker) consume(c *cursor, p *partition) {
	writer, batch := w.writers[c.topic], claim.Consumed{Topic: c.topic, Partition: c.index}
	for _, r := range p.span(c.next, c.next+1+w.random.Int64N(8)) {
		c.next++
		if r.kind != unseen {
			batch.Records, batch.MaxTimestampMs = batch.Records+1, r.ms
			w.write(writer, r)
		}
	}
	batch.Next, batch.Written = c.next, writer.bytes
	if open := writer.open[c.index]; open != nil {
		batch.Open = new(open.first().offset)
	}
	w.step(batch)
	if c.next < p.end() {
		w.wake()
	}
}
