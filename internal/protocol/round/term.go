package round

import (
	"errors"
	"fmt"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/health"
	"github.com/icefence/icefence/internal/protocol/maintenance"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/protocol/pause"
	"github.com/icefence/icefence/internal/status"
)

// This file passes each input to the part of the term that it concerns, and then lets every part advance.

var errSuperseded = errors.New("a higher epoch exists")

// phase is how far a term has come. It only moves forward.
type phase int

const (
	fencing    phase = iota // waiting for TermBegun
	describing              // waiting for the stable offsets, to choose an epoch
	reading                 // reading the control topic up to our own elected event
	loading                 // nothing shows an earlier term yet; waiting to hear from every table
	serving
)

// term is one period as the leader, with one Kafka client. Nothing in it survives its end.
type term struct {
	*Core
	phase phase
	epoch int64
	// failure ends the term once the current input has been handled.
	failure error
	// outranked is set if an earlier event has our epoch or a higher one, as after the offsets were lost.
	// The term still reads up to its own elected event, so that the next term's epoch is above all the earlier ones.
	outranked    error
	resigned     bool
	servingSince time.Time

	clusterID    string
	topics       map[string]*topic
	destinations map[string]*destination
	// configured counts the topics of the settings, and routers holds those whose records name their tables.
	configured int
	routers    map[string]*topic
	// gapped holds the destinations that have gaps.
	gapped map[string]*destination
	// startedBefore is set once anything shows that the group has run before.
	startedBefore bool
	// routing is the predecessors' last record of the settings. See [control.KnownTables.Routing].
	routing map[string]string
	// pauses says what is paused. A paused topic has no report accepted and no partition started, so a pause holds
	// whatever its workers have heard. Reports that were accepted before the pause are finished.
	pauses pause.Log

	control   controlLog
	known     knownList
	worklist  worklist
	rounds    rounds
	outbox    outbox
	describer describer
	health    *health.Group
	upkeep    *maintenance.Planner
	resolvers resolvers
	reporters map[string]*reporter
}

// controlLog is the term's place in the control topic.
type controlLog struct {
	topicID string
	// position is the offset after the last record that was handled.
	position int64
	// knownAt <= the offset of the latest KnownTables event. The committed control offset never passes it.
	knownAt int64
	// heardAt is when the reader last showed that it works.
	heardAt time.Time
	// readThrough is when this term wrote the latest heartbeat that it has read back. All earlier events have been
	// handled, so it is the clock by which to judge a worker's silence.
	readThrough time.Time
	// reported holds the topic of each report by its offset, while the term reads its predecessors' events.
	reported map[int64]*topic
}

func newTerm(c *Core) *term {
	t := &term{
		Core: c, topics: map[string]*topic{}, destinations: map[string]*destination{}, configured: len(c.cfg.Topics),
		routers: map[string]*topic{}, gapped: map[string]*destination{}, reporters: map[string]*reporter{},
	}
	t.pauses.Paused, t.resolvers.heardAt = c.lastPaused, map[string]time.Time{}
	t.rounds.term, t.outbox.term, t.describer.term = t, t, t
	t.known.tables, t.known.topics = map[string]*destination{}, map[string]*topic{}
	t.rounds.awaited = map[string]bool{}
	t.health = health.New(health.Env{
		Now: c.clock, Log: c.log, Counts: &c.counts, Interval: c.cfg.Interval, RoundTimeout: c.cfg.RoundTimeout,
		Active: t.activeHealth,
	})
	t.upkeep = newPlanner(t)
	for name, settings := range order.Of(c.cfg.Topics) {
		t.topic(name).configure(settings)
	}
	return t
}

func (t *term) author() control.Tenure {
	return control.Tenure{Epoch: t.epoch, Coordinator: t.cfg.Name}
}

// upgradedTo reports whether the term may write what only a release with the feature reads. A new term has not heard
// every worker yet, so it first waits for a round that all have answered, or for as long as that can take.
//
// A coordinator that stands by says nothing, and is known only by the worker in its process, if it has one. So the
// previous release must also lose and repeat no record if it meets what is written.
func (t *term) upgradedTo(feature string) bool {
	waited := t.phase == serving && t.now.Sub(t.servingSince) > max(t.cfg.Interval+t.cfg.RoundTimeout, SilenceTimeout)
	return (t.rounds.heardAll || waited) && t.health.AllWorkersHave(feature)
}

func (t *term) fail(cause error) {
	if t.failure == nil {
		t.failure = cause
	}
}

// checkEpoch ends the term if the epoch, which was found at place, is above ours. The next term takes an epoch above
// both.
func (t *term) checkEpoch(epoch int64, place string) {
	t.highestEpoch = max(t.highestEpoch, epoch)
	if t.epoch > 0 && epoch > t.epoch {
		t.fail(fmt.Errorf("%w: %s has epoch %d", errSuperseded, place, epoch))
	}
}

func (t *term) onResult(in Input) {
	switch in := in.(type) {
	case Tick:
		t.onTick()
	case TermBegun:
		t.onBegun(in)
	case LostControl:
		t.fail(fmt.Errorf("reading the control topic: %w", in.Err))
	case Described:
		t.describer.onDescribed(in)
	case Transacted:
		t.outbox.onTransacted(in)
	case Loaded:
		t.destinations[in.Table].onLoaded(in.Head, in.Err)
	case Swapped:
		t.destinations[in.Table].onSwapped(in.Err)
	case Maintained:
		t.upkeep.Finish(in.Result)
	}
}

func (t *term) onReceived(in Received) {
	if t.phase < reading {
		return
	}
	t.control.position, t.control.heardAt = in.Offset+1, t.now
	if event, byCoordinator := in.Event.(authored); byCoordinator {
		t.onCoordinatorEvent(in.Offset, in.Event, event.Author())
	} else if in.Event != nil {
		t.onRequest(in.Offset, in.Event)
	}
}

func (t *term) onCoordinatorEvent(offset int64, event control.Event, author control.Tenure) {
	_, elected := event.(*control.Elected)
	switch {
	case author == t.author():
		if elected && t.phase == reading && t.outranked != nil {
			t.fail(t.outranked)
		} else if elected && t.phase == reading {
			t.finishReading()
		}
		if heartbeat, isHeartbeat := event.(*control.Heartbeat); isHeartbeat {
			t.control.readThrough = time.UnixMilli(heartbeat.AtMs)
		}
	case author.Epoch >= t.epoch || (elected && t.phase > reading):
		t.outranked = fmt.Errorf("%w: %.100s holds epoch %d", errSuperseded, author.Coordinator, author.Epoch)
		if t.phase > reading {
			t.fail(t.outranked)
		}
	case t.phase == reading:
		t.recall(offset, event)
	}
}

// onRequest handles an event of a worker or a command.
func (t *term) onRequest(offset int64, event control.Event) {
	err, isPause := validate(event), false
	if err == nil {
		isPause, err = t.pauses.Request(offset, event)
	}
	if err != nil {
		t.skipEvent(offset, err)
		return
	}
	if t.phase == reading {
		// Keep only reports, since a predecessor may have decided one. The senders of all other events will repeat
		// them.
		if event, isReport := event.(*control.Report); isReport {
			r := newReport(offset, event)
			r.old = true
			t.control.reported[offset] = t.topic(event.Topic)
			t.control.reported[offset].postpone(r)
		}
		return
	}
	if isPause {
		t.onPausesChanged()
	}
	switch event := event.(type) {
	case *control.Commit:
		t.rounds.onCommitRequest(event)
	case *control.Announce:
		t.topic(event.Topic).onAnnounce(event)
	case *control.Report:
		t.rememberReport(event)
		t.topic(event.Topic).onReport(newReport(offset, event))
	case *control.Unchanged:
		t.onUnchanged(event)
	case *control.Rewritten:
		t.upkeep.OnRewritten(event)
	case *control.Resolved:
		t.onResolved(event)
	case *control.UpkeepRequest:
		onUpkeepRequest(t, event)
	case *control.JobRequest:
		onJobRequest(t, event)
	case *control.MoveRequest:
		onMoveRequest(t, event)
	case *control.StatusRequest:
		t.outbox.statusWanted = true
	}
}

func (t *term) onPausesChanged() {
	t.lastPaused, t.known.rewrite, t.outbox.heartbeatAt = t.pauses.Paused, true, time.Time{}
	t.rounds.wanted = t.rounds.wanted || t.rounds.hasUndecided()
	t.wakeAll()
	t.logPauses()
}

func (t *term) logPauses() {
	switch paused := t.pauses.Paused; {
	case paused.Group:
		t.log(GroupPaused)
	case len(paused.Topics) > 0:
		t.log(TopicsPaused, "topics", status.List(paused.Topics))
	default:
		t.log(NothingPaused)
	}
}

// advance does whatever has become possible. Its steps are ordered so that one pass carries work as far as it can go.
func (t *term) advance() {
	if t.phase < reading {
		return
	}
	if t.now.Sub(t.control.heardAt) > 2*SilenceTimeout {
		t.fail(errors.New("our own heartbeats do not come back on the control topic"))
		return
	}
	if t.phase == loading && (t.startedBefore || t.everyTableAnswered()) {
		t.beginServing()
	}
	if t.phase == serving {
		t.worklist.advanceTopics()
		t.rounds.advance()
	}
	if t.phase >= loading {
		t.describer.advance()
		t.worklist.advanceDestinations()
	}
	t.outbox.advance()
}

func (t *term) everyTableAnswered() bool {
	return !t.anyActive(func(d *destination) bool {
		return len(d.topics) > 0 && !d.loaded && d.failures == 0
	})
}
