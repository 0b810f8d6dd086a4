package round

import (
	"errors"
	"math/bits"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/health"
	"github.com/icefence/icefence/internal/status"
)

// This file decides when a coordinator process tries to lead, and when it stands by.

const (
	// HeartbeatInterval is how often a leader writes a heartbeat.
	HeartbeatInterval = 2 * time.Second
	// SilenceTimeout is how long a process must hear no heartbeat before it assumes that no coordinator leads.
	SilenceTimeout = status.Silence
	// shutdownGrace bounds a clean stop. A successor finishes whatever is left.
	shutdownGrace = 5 * time.Second
)

// Core is one coordinator process. It outlives its terms.
type Core struct {
	cfg     Config
	now     time.Time
	effects []Effect

	// term is nil while standing by.
	term *term
	// raftLeader is whether raft last said that this replica leads. Raft says who should try to lead; only the Kafka
	// fence says who may.
	raftLeader bool
	// newlyElected is set from winning an election until a term has served or a rival is heard. Meanwhile the replica
	// begins a term without first looking for another leader.
	newlyElected bool
	// catchingUp is set while a [CatchUp] is in flight.
	catchingUp bool
	// heardBelow is the offset after the last event that was heard from any coordinator.
	heardBelow int64
	// notBefore is when this replica may next begin a term.
	notBefore time.Time
	// failures counts the attempts to lead that have failed in a row.
	failures int
	// maybeFenced is set when a term ended for a reason other than a fencing error. If a rival is heard next, the
	// replica reports that it was fenced after all.
	maybeFenced bool
	// highestEpoch >= every epoch that this process has seen or taken.
	highestEpoch int64
	// lastPaused is what was last known to be paused. It keeps the pauses in force if the control topic is lost.
	lastPaused control.Paused

	stopBy  time.Time
	stopped bool

	// The remaining fields only serve the status.
	counts      status.Counts
	leader      status.Leader
	lastEpoch   int64
	lastFailure string
	history     health.History
}

// New returns a core that stands by. Its shell starts by following the control topic from its end.
func New(cfg Config) *Core { return &Core{cfg: cfg, counts: status.NewCounts()} }

// Step takes one input and returns what must be done, in order.
func (c *Core) Step(now time.Time, in Input) []Effect {
	if c.stopped {
		return nil
	}
	c.now, c.effects = now, nil
	switch in := in.(type) {
	case Leadership:
		c.onLeadership(in.Leading)
	case Shutdown:
		if !c.stopping() {
			c.stopBy = now.Add(shutdownGrace)
			if t := c.term; t != nil && t.known.amended > 0 {
				t.known.rewrite = true // The successor may be of the previous release.
			}
		}
	case Received:
		c.onReceived(in)
	case CaughtUp:
		c.onCaughtUp(in)
	default:
		if c.term != nil {
			c.term.onResult(in)
		}
	}
	c.advance()
	return c.effects
}

func (c *Core) advance() {
	if t := c.term; t != nil {
		if t.failure == nil {
			t.advance()
		}
		switch {
		case t.failure != nil:
			c.onTermFailed(t)
		case c.stopping() && (t.resigned || t.phase < serving || !c.now.Before(c.stopBy)):
			c.endTerm()
		}
	}
	switch {
	case c.term != nil:
	case c.stopping():
		c.stopped = true
		c.emit(Stopped{})
	case !c.mayLead():
	case c.newlyElected:
		c.beginTerm()
	case !c.catchingUp:
		// Silence proves nothing until the control topic has been read to its end: our own reader may be stuck.
		c.catchingUp = true
		c.emit(CatchUp{From: c.heardBelow})
	}
}

func (c *Core) mayLead() bool { return c.raftLeader && !c.stopping() && !c.now.Before(c.notBefore) }

func (c *Core) beginTerm() {
	c.term, c.maybeFenced, c.catchingUp = newTerm(c), false, false
	c.emit(BeginTerm{})
}

func (c *Core) endTerm() {
	c.term, c.lastEpoch = nil, c.term.epoch
	c.emit(EndTerm{})
}

func (c *Core) onCaughtUp(in CaughtUp) {
	if !c.catchingUp {
		return
	}
	c.catchingUp = false
	if in.Last.Event != nil {
		c.onReceived(in.Last)
	}
	switch {
	case !c.mayLead():
	case in.Err != nil:
		c.retryAfter(in.Err, LeaderUnknown, 0)
	default:
		c.beginTerm()
	}
}

func (c *Core) onLeadership(leading bool) {
	if c.term != nil {
		c.maybeFenced = c.term.epoch > 0
		c.log(SteppedDown, "epoch", c.term.epoch)
		c.endTerm()
	}
	c.raftLeader, c.newlyElected, c.failures, c.notBefore = leading, leading, 0, time.Time{}
}

// authored is an event that only coordinators write.
type authored interface{ Author() control.Tenure }

func (c *Core) onReceived(in Received) {
	if in.Err != nil {
		c.skipEvent(in.Offset, in.Err)
	}
	c.followLeadership(in.Event)
	event, byCoordinator := in.Event.(authored)
	if byCoordinator {
		c.highestEpoch, c.heardBelow = max(c.highestEpoch, event.Author().Epoch), in.Offset+1
	}
	switch {
	case c.term != nil:
		c.term.onReceived(in)
	case byCoordinator && event.Author().Coordinator != c.cfg.Name:
		c.onRival(in.Event, event.Author())
	}
}

// onRival keeps this replica standing by while another coordinator shows signs of life, so that two coordinators never
// fence each other in turn.
func (c *Core) onRival(event control.Event, rival control.Tenure) {
	if c.maybeFenced {
		c.maybeFenced = false
		c.announceFenced(c.lastEpoch)
		c.log(Replaced, "leader", rival.Coordinator, "epoch", rival.Epoch)
	}
	wait := SilenceTimeout
	if _, resigned := event.(*control.Resigned); resigned {
		wait = HeartbeatInterval // Long enough to hear a successor from the rival's own raft cluster.
	}
	c.newlyElected, c.failures, c.notBefore = false, 0, c.now.Add(c.jittered(wait))
}

func (c *Core) onTermFailed(t *term) {
	c.endTerm()
	if t.phase == serving {
		c.newlyElected = false
		// A term that fails as soon as it serves counts as one more failed attempt.
		if c.now.Sub(t.servingSince) >= SilenceTimeout {
			c.failures = 0
		}
	}
	c.maybeFenced = t.epoch > 0 && !isFenced(t.failure)
	if t.epoch > 0 && isFenced(t.failure) {
		c.announceFenced(t.epoch)
	}
	c.retryAfter(t.failure, TermFailed, t.epoch)
}

// retryAfter sets the time of the next attempt to lead. A fenced replica waits long enough to hear its successor.
func (c *Core) retryAfter(cause error, event status.Event, epoch int64) {
	c.failures++
	wait := backoff(c.failures)
	switch {
	case isFenced(cause):
		event, wait = Fenced, SilenceTimeout
	case errors.Is(cause, ErrLasting):
		event = NeedsOperator
		if !c.newlyElected {
			wait = SilenceTimeout
		}
	}
	wait = c.jittered(wait)
	c.notBefore, c.lastFailure = c.now.Add(wait), status.Sentence("%v", cause)
	c.log(event, "error", c.lastFailure, "epoch", epoch, "retry_in", wait.Round(time.Millisecond).String())
}

func isFenced(cause error) bool {
	return errors.Is(cause, ErrFenced) || errors.Is(cause, errSuperseded)
}

// announceFenced tells the group that this coordinator was fenced, since a successor never sees the transaction that
// the broker refused.
func (c *Core) announceFenced(epoch int64) {
	c.counts.Fenced++
	c.history.Add(status.Fenced, c.cfg.Name, epoch, c.now)
	c.emit(Tell{&control.Fenced{Coordinator: c.cfg.Name, Epoch: epoch, AtMs: c.now.UnixMilli()}})
}

// skipEvent logs ever more rarely, so that a stream of junk cannot flood the log.
func (c *Core) skipEvent(offset int64, cause error) {
	c.counts.SkippedEvents++
	if skipped := c.counts.SkippedEvents; bits.OnesCount64(uint64(skipped)) == 1 {
		c.log(SkippedEvent, "offset", offset, "error", status.Sentence("%v", cause), "skipped", skipped)
	}
}

func (c *Core) stopping() bool { return !c.stopBy.IsZero() }

func (c *Core) clock() time.Time { return c.now }

func (c *Core) emit(effect Effect) { c.effects = append(c.effects, effect) }

func (c *Core) log(event status.Event, fields ...any) {
	c.emit(Log{status.Note{Event: event, Fields: fields}})
}

// jittered returns between 1 and 1.25 times d.
func (c *Core) jittered(d time.Duration) time.Duration {
	return d + time.Duration(c.cfg.Jitter()*float64(d)/4)
}

// backoff is the wait after that many failures in a row.
func backoff(failures int) time.Duration {
	return min(125*time.Millisecond<<min(failures, 8), 10*time.Second)
}
