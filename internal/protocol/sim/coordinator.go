package sim

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/maintenance"
	"github.com/icefence/icefence/internal/protocol/metadata"
	"github.com/icefence/icefence/internal/protocol/round"
	"github.com/icefence/icefence/internal/status"
)

var errNotLeader = errors.New("raft does not confirm this leader")

// coordinator is the shell around a [round.Core].
type coordinator struct {
	process
	core   *round.Core
	reader reader
	// leads is raft's view, which the core hears of later.
	leads bool
	raft  fifo
	// session is nil while the core stands by.
	session *session
}

// session is one term's client. The results of its calls go nowhere once it is closed.
type session struct {
	producerEpoch int
	control       *controlLog
	transacting   bool
	calling       map[string]bool
	confirmed     map[partitionName]int64
	watches       map[string]*tableWatch
}

type partitionName struct {
	topic string
	index int32
}

func (w *world) startCoordinator() *coordinator {
	c := &coordinator{process: w.newProcess("coordinator")}
	cfg := round.Config{
		Name: c.name, Interval: w.interval, RoundTimeout: w.roundTimeout, RoundSize: w.roundSize,
		Topics: map[string]round.TopicConfig{},
		NewID:  func() string { return w.newID("round") }, Jitter: w.random.Float64,
		DeadLetters: func(table string) bool { return strings.HasSuffix(table, deadLettersSuffix) },
		Keyed:       func(string) bool { return c.setting != noKey },
	}
	for _, s := range w.streams {
		topic := round.TopicConfig{
			StartLatest: w.startLatest, StartAtMs: w.startAtMs, Routing: c.setting.routingOf(s),
			Limits: status.Limits{StaleAfter: staleAfter, ErrorRatio: 1},
		}
		if s.archived() {
			topic.Deadline = w.cutting.deadline
		}
		for _, t := range s.targets {
			if t.unlisted {
				topic.Feeds = func(name string) bool { return slices.Contains(s.targets, w.catalog.byName[name]) }
			} else {
				topic.Tables = append(topic.Tables, t.name)
			}
		}
		cfg.Topics[s.name] = topic
	}
	c.core = round.New(cfg)
	c.reader = reader{process: &c.process, lost: c.onLostControl, deliver: func(offset int64, event control.Event) {
		c.step(round.Received{Offset: offset, Event: event})
	}}
	c.reader.followFromEnd()
	c.keepTicking(func() { c.step(round.Tick{}) })
	w.coordinators = append(w.coordinators, c)
	return c
}

func (c *coordinator) onLostControl() {
	switch {
	case c.session == nil:
		c.reader.followFromEnd()
	case c.chance(0.2):
		c.reader.source = nil // The client says nothing, and delivers nothing.
	default:
		c.step(round.LostControl{Err: errors.New("the topic has a new id")})
	}
}

// setLeader tells this coordinator whether raft has made it the leader. No other coordinator is told.
func (c *coordinator) setLeader(leads bool) {
	c.leads = leads
	c.after(c.raft.delay(c.now, c.between(0, 50*time.Millisecond)), func() { c.step(round.Leadership{Leading: leads}) })
}

func (c *coordinator) crash() {
	c.dead = true
	c.coordinators = slices.DeleteFunc(c.coordinators, func(other *coordinator) bool { return other == c })
}

func (c *coordinator) step(in round.Input) {
	c.steps++
	effects := c.core.Step(c.clock(), in)
	if c.Trace != nil {
		traceStep(&c.process, in, effects)
	}
	for _, effect := range effects {
		c.checkEffect(effect)
		c.carryOut(effect)
	}
	if _, ticked := in.(round.Tick); ticked && len(c.streams) <= maxRandomTopics {
		if what := c.core.Overlooked(); what != "" {
			c.fail("overlooked: %s does not watch %s, which has something to do", c.name, what)
		}
	}
	// With hundreds of topics, a status for each step would cost far more than the cores do.
	if _, replied := in.(round.Transacted); c.session != nil && (replied || len(c.streams) <= maxRandomTopics) {
		c.checkReported()
	}
}

func (c *coordinator) carryOut(effect round.Effect) {
	switch effect := effect.(type) {
	case round.Log:
		c.log(effect.Note)
	case round.Stopped:
		c.crash()
	case round.CatchUp:
		c.catchUp(effect.From)
	case round.BeginTerm:
		c.beginTerm()
	case round.EndTerm:
		c.session = nil
		c.reader.followFromEnd()
	case round.Tell:
		c.after(c.between(0, time.Second), func() { c.broker.append(effect.Event, nil) })
	case round.Follow:
		c.reader.follow(effect.From)
		c.reader.source = c.session.control
		c.reader.wake()
	case round.Describe:
		c.metadata(effect)
	case round.Transact:
		c.transact(effect)
	case round.Load:
		var head round.Loaded
		c.callCatalog(call{kind: loadTable, table: effect.Table}, func(t *table) (err error) {
			head.Head, err = c.catalog.load(t)
			return err
		}, func(err error) round.Input { return round.Loaded{Table: effect.Table, Head: head.Head, Err: err} })
	case round.Swap:
		request := call{
			kind: swapTable, table: effect.Table,
			moves: len(effect.Change.Steps) > 0 && effect.Change.Steps[0].Move != nil,
		}
		c.callCatalog(request, func(t *table) error { return c.catalog.swap(t, effect.Head, effect.Change) },
			func(err error) round.Input { return round.Swapped{Table: effect.Table, Err: err} })
	case round.Maintain:
		c.maintain(effect.Call)
	}
}

func (c *coordinator) maintain(request maintenance.Call) {
	t, result := c.catalog.byName[request.Table], maintenance.Result{Call: request}
	c.catalog.calls++
	c.callInTerm(call{kind: maintainTable}, func() (err error) {
		switch request.Kind {
		case maintenance.Plan:
			result.Tasks = c.catalog.plan(t, request.Request)
		case maintenance.Sweep:
			result.Orphans = c.catalog.sweep(t)
		case maintenance.Prepare:
			result.Prepared = c.catalog.prepare(t, request.Changes)
		case maintenance.PlanJob:
			result.JobPlan, err = c.catalog.planJob(t, request.Job)
		}
		return err
	}, func(err error) {
		result.Err = err
		c.step(round.Maintained{Result: result})
	})
}

// callInTerm drops the reply if the term has ended. The request may land all the same.
func (c *coordinator) callInTerm(request call, serve func() error, reply func(error)) {
	o := c.session
	c.call(request, serve, func(err error) {
		if c.session == o {
			reply(err)
		}
	})
}

func (c *coordinator) catchUp(from int64) {
	var last round.Received
	c.callInTerm(call{kind: describeTopics}, func() error {
		log := c.broker.log
		if from > log.end() {
			from = 0
		}
		for offset := from; offset < log.stable; offset++ {
			record := log.records[offset]
			visible := record.txn == nil || record.txn.committed
			if _, byCoordinator := record.event.(interface{ Author() control.Tenure }); byCoordinator && visible {
				last = round.Received{Offset: offset, Event: record.event}
			}
		}
		return nil
	}, func(err error) {
		if err != nil {
			last = round.Received{}
		}
		c.step(round.CaughtUp{Last: last, Err: err})
	})
}

func (c *coordinator) beginTerm() {
	o := &session{calling: map[string]bool{}, confirmed: map[partitionName]int64{}, watches: map[string]*tableWatch{}}
	leads := c.leads
	c.session, c.reader.source = o, nil
	var took round.TermBegun
	c.callInTerm(call{kind: initProducer}, func() error {
		if !leads {
			return errNotLeader
		}
		o.producerEpoch, o.control = c.broker.initProducer(), c.broker.log
		took = round.TermBegun{
			ClusterID: c.broker.clusterID, ControlTopicID: o.control.id,
			Control: metadata.Partition{Listed: true, Extent: metadata.Extent{End: o.control.end()},
				Committed: c.broker.controlOffset},
		}
		return nil
	}, func(err error) {
		took.Err = err
		c.step(took)
	})
}

func (c *coordinator) metadata(questions round.Describe) {
	var answer round.Described
	c.callInTerm(call{kind: describeTopics}, func() error {
		answer = c.broker.metadata(questions)
		return nil
	}, func(err error) {
		if err != nil {
			answer = round.Described{Topics: map[string]metadata.Topic{}}
			for _, question := range questions.Topics {
				answer.Topics[question.Name] = metadata.Topic{Err: err}
			}
		}
		c.step(answer)
	})
}

func (c *coordinator) transact(request round.Transact) {
	o := c.session
	if o.transacting || len(request.Events) == 0 {
		c.fail("contract: %s sent an empty transaction, or two at once", c.name)
	}
	o.transacting = true
	txn := &transaction{Transact: request, producerEpoch: o.producerEpoch, reading: o.control}
	finish := func(err error) {
		o.transacting = false
		for name, offsets := range request.Frontier {
			for index, committed := range offsets {
				if err == nil && !slices.Contains(txn.missing, name) {
					o.confirmed[partitionName{name, index}] = committed.Offset
				}
			}
		}
		c.step(round.Transacted{Missing: txn.missing, Err: err})
	}
	c.callInTerm(call{kind: produceInTransaction, txn: &txn.Transact}, func() error {
		return c.broker.begin(txn)
	}, func(err error) {
		if err != nil {
			finish(err)
			return
		}
		c.callInTerm(call{kind: endTransaction, txn: &txn.Transact}, func() error {
			return c.broker.commit(txn)
		}, finish)
	})
}

func (c *coordinator) callCatalog(request call, serve func(*table) error, result func(error) round.Input) {
	o, name := c.session, request.table
	if o.calling[name] {
		c.fail("contract: %s has two calls in flight for table %s", c.name, name)
	}
	o.calling[name] = true
	c.catalog.calls++
	c.callInTerm(request, func() error { return serve(c.catalog.table(name)) }, func(err error) {
		o.calling[name] = false
		c.step(result(err))
	})
}
