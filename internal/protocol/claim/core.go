// Package claim is the worker's core: which offsets it holds, when it reports them, pausing and hand-over.
// It is pure. A shell feeds it one [Input] at a time and carries out the [Effect] values that come back.
package claim

import (
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

const (
	// leaderSilence is how long a worker must hear no coordinator before it assumes that there is no leader.
	leaderSilence = status.Silence
	// handOverTimeout bounds how long a revoke holds up the group's rebalance.
	handOverTimeout = 30 * time.Second
	// commitPatience is how long a shutdown waits for its commit, beyond the round's own wait for other workers.
	commitPatience = 10 * time.Second
	// repeatLogInterval spaces the log lines about one lasting condition.
	repeatLogInterval = time.Minute
)

// Config is what the core knows of the settings.
type Config struct {
	// Name must differ with each start of a process.
	Name         string
	Interval     time.Duration
	RoundTimeout time.Duration
	// RoundSize is how many held bytes make the worker ask for a round.
	RoundSize int64
	// Features names the kinds of task that the shell can carry out beyond a plain rewrite.
	Features []string
	// Topic gives the settings of any topic that can be assigned. It is called often.
	Topic func(name string) TopicConfig
}

// TopicConfig is one configured topic.
type TopicConfig struct {
	// Routing is the hash of the rules that choose the topic's tables. Hash covers all the settings of its pipelines.
	Routing, Hash string
	// Backlog is how many bytes may be written but uncommitted before the topic pauses.
	Backlog int64
	// Deadline is how soon after reading an object's first record the worker must flush that object, or 0.
	Deadline time.Duration
}

// Core is one worker process.
type Core struct {
	cfg     Config
	now     time.Time
	effects []Effect

	topics map[string]*topic
	// sequence numbers messages and flushes. Comparing two numbers tells which came first.
	sequence int64
	// unacknowledged holds the reports whose send has no result yet. It maps a report's sequence number to its flush
	// id.
	unacknowledged map[int64]int64
	// sending counts all messages whose send has no result yet.
	sending int
	// held is the bytes that the writer holds of all topics.
	held int64
	// askedForRound is set from asking for a round until one starts.
	askedForRound bool
	// round is the latest round that has started.
	round string
	// leaderAt is when a coordinator was last heard, or when this worker began to listen.
	leaderAt time.Time
	leader   status.Leader
	// quietUntil holds, by subject, when logRarely may write its next line.
	quietUntil map[string]time.Time
	task       *task
	// resolving holds the tasks of keyed tables, by table.
	resolving map[string]*resolveTask

	// revokedAt is the sequence number of the last revoke. A later flush includes none of the revoked partitions.
	revokedAt  int64
	handOverBy time.Time
	stopBy     time.Time
	// askedToFinish is set once a shutdown has asked for its round.
	askedToFinish bool
	stopped       bool
	records       int64
	joined        bool
}

// New returns a core with no partitions.
func New(cfg Config) *Core {
	return &Core{
		cfg: cfg, topics: map[string]*topic{}, unacknowledged: map[int64]int64{}, quietUntil: map[string]time.Time{},
		resolving: map[string]*resolveTask{},
	}
}

// Step takes one input and returns what must be done, in order.
func (c *Core) Step(now time.Time, in Input) []Effect {
	if c.stopped {
		return nil
	}
	c.now, c.effects = now, nil
	if c.leaderAt.IsZero() {
		c.leaderAt = now
	}
	switch in := in.(type) {
	case Consumed:
		// This input is by far the most frequent, and it can change nothing but its own topic.
		c.onConsumed(in)
		return c.effects
	case Tick:
		c.advanceTopics()
		c.advanceResolves()
	case Assigned:
		c.onAssigned(in.Partitions)
	case Revoked:
		c.onRevoked(in.Partitions)
	case Lost:
		c.onLost(in.Partitions)
	case Shutdown:
		c.onShutdown()
	case Received:
		c.onEvent(in.Event)
	case Sent:
		c.onSent(in)
	case Faulted:
		c.onFaulted(in)
	case Flushed:
		c.onFlushed(in)
		c.advanceTopic(c.topics[in.Topic])
	case Expiring:
		c.onExpiring(in)
	case Rewrote:
		c.onRewrote(in)
	case Indexing:
		c.onIndexing(in)
	case Resolved:
		c.onResolved(in)
	}
	c.advance()
	return c.effects
}

// advanceTopic does what a topic's state calls for. An input advances the topics that it concerns, and a tick advances
// those that may be waiting for the clock.
func (c *Core) advanceTopic(topic *topic) {
	c.updateReading(topic)
	c.announce(topic)
	c.cutObjects(topic)
	c.askIfDue(topic)
}

func (c *Core) advanceTopics() {
	var waiting []string
	for name, topic := range c.topics {
		// Whatever halts a partition does so at once, so a topic that is being read in full needs no look.
		if topic.reading < len(topic.partitions) || topic.archived || !topic.dueAt.IsZero() {
			waiting = append(waiting, name)
		}
	}
	slices.Sort(waiting)
	for _, name := range waiting {
		c.advanceTopic(c.topics[name])
	}
}

func (c *Core) advance() {
	if len(c.topics) > 0 && c.leaderless() {
		c.logRarely("leader", NoLeader)
	}
	c.advanceTask()
	c.advanceHandOver()
	c.advanceShutdown()
}

func (c *Core) onEvent(event control.Event) {
	if _, byCoordinator := event.(interface{ Author() control.Tenure }); !byCoordinator {
		return
	}
	c.leaderAt = c.now
	switch event := event.(type) {
	case *control.Heartbeat:
		c.onHeartbeat(event)
	case *control.RoundStarted:
		c.onRound(event)
		c.advanceTopics()
	case *control.Elected:
		c.abandon()
		c.abandonResolves()
		c.forgetReports()
	case *control.ReportAll:
		c.onReportAll(event)
		c.advanceTopics()
	case *control.Rewrite:
		c.onRewrite(event)
	case *control.Resolve:
		c.onResolve(event)
	case *control.JobStatus:
		c.onJobStatus(event)
	case *control.Resume:
		if topic := c.topics[event.Topic]; topic != nil && event.Answers.Worker == c.cfg.Name {
			c.onResume(topic, event)
			c.advanceTopic(topic)
		}
	case *control.Committed:
		for name, frontier := range order.Of(event.Frontier) {
			if topic := c.topics[name]; topic != nil {
				topic.confirm(frontier)
				c.advanceTopic(topic)
			}
		}
	case *control.Dropped:
		c.startOver(event.Topic)
	case *control.Moving:
		c.startOver(event.Move.Topic)
	}
}

// onHeartbeat discards what is held of a paused topic, since no report of it would be accepted.
func (c *Core) onHeartbeat(event *control.Heartbeat) {
	before := c.leader.Paused
	c.leader = status.Leader{Heartbeat: *event, HeardAt: c.now}
	for name, topic := range order.Of(c.topics) {
		switch paused := event.Paused.Covers(name); {
		case paused && topic.anyStarted():
			c.log(TopicPaused, "topic", name)
			c.startOver(name)
		case !paused && before.Covers(name):
			topic.announceAt = time.Time{}
		}
	}
}

func (c *Core) leaderless() bool { return c.now.Sub(c.leaderAt) > leaderSilence }

func (c *Core) next() int64 {
	c.sequence++
	return c.sequence
}

func (c *Core) sender() control.Sender { return control.Sender{Worker: c.cfg.Name, Sequence: c.next()} }

func (c *Core) send(sequence int64, event control.Event) {
	c.sending++
	c.emit(Send{Sequence: sequence, Event: event})
}

func (c *Core) askForRound() {
	if !c.askedForRound {
		c.askedForRound = true
		c.send(c.next(), &control.Commit{})
	}
}

func (c *Core) emit(effect Effect) { c.effects = append(c.effects, effect) }

func (c *Core) log(event status.Event, fields ...any) {
	c.emit(Log{status.Note{Event: event, Fields: fields}})
}

// logRarely logs a lasting condition now and then, however many partitions it concerns.
func (c *Core) logRarely(subject string, event status.Event, fields ...any) {
	if !c.now.Before(c.quietUntil[subject]) {
		c.quietUntil[subject] = c.now.Add(repeatLogInterval)
		c.log(event, fields...)
	}
}
