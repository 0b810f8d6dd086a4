package round

import (
	"errors"
	"fmt"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/maintenance"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file loads a destination and checks its head. Each commit replaces exactly the head that was checked (rule 5).

const (
	// maxMisses is how many loads in a row may miss a known table before the core believes that it is gone.
	maxMisses = 4
	// idleReload is how soon a rollback is noticed in a table that gets no records.
	idleReload = time.Hour
)

// destination is a table or an archive, and the decided operations that it does not have yet.
type destination struct {
	term       *term
	name       string
	kind       kind
	configured bool
	listing
	// topics holds every topic that has this destination among its destinations.
	topics map[string]*topic
	known
	upkeep *maintenance.Table

	// head is what the last load found, with this term's later commits applied. It is zero if the table was missing.
	head   ledger.Head
	loaded bool
	// loadedAt is when that load was started.
	loadedAt time.Time
	// stale asks for a load although there is nothing to commit.
	stale bool

	queue []operation
	// calledAt is when the load or swap in flight began, or zero if there is none. sent is the commit of the swap in
	// flight.
	calledAt time.Time
	sent     *commit

	// resolution is nil unless a keyed table has a task in flight, or an answer that it has not sent.
	resolution *resolution
	resolver   resolver
	// losses counts the resolutions that other writers' commits have outdated since the last commit of records.
	losses int
	// unkeyed is nil until the settings have been asked whether they give the table no key.
	unkeyed *bool
	// keyCounts is what this term's commits have done to a keyed table.
	keyCounts control.KeyCounts

	// failures counts the calls that have failed since the last commit, or the last load that found nothing to do.
	failures int
	// misses counts the loads in a row that did not find the table.
	misses  int
	retryAt time.Time
	problem *control.Problem
	// commits holds the latest commits. The slice is replaced as a whole and never modified in place, so a status may
	// refer to it.
	commits []status.Commit
}

// kind is what differs between an Iceberg table and an archive. Its String names the destination in messages.
type kind interface {
	fmt.Stringer
	events() *DestinationEvents
	// hasSnapshots reports whether a commit is one atomic swap that stores the whole state: the frontier, gaps, moves
	// and the commit's number, as well as the ledger.
	hasSnapshots() bool
	// checkTopic returns an error if the head cannot take the topic's reports until an operator acts.
	checkTopic(t *topic) error
	// reconcile removes the work that the head shows to be done.
	reconcile()
	// take moves the ledger in the commit's state past a report, and returns the step that adds its files (rule 4).
	take(c *commit, op *delivery) (ledger.Step, error)
	// complete fills in the rest of the state of a commit that has taken reports.
	complete(c *commit)
	// admit adds the destination to a move's tables if the destination must record the move. An error refuses the move.
	admit(m *move, decision *control.Move) error
}

func (t *term) destination(name string) *destination {
	if t.destinations[name] != nil {
		return t.destinations[name]
	}
	d := &destination{term: t, name: name, topics: map[string]*topic{}, known: newKnown()}
	d.kind = table{d}
	if ledger.IsArchive(name) {
		d.kind = archive{d}
	}
	d.upkeep = t.upkeep.Add(name, d, d.oldestExpected)
	t.destinations[name] = d
	for _, topic := range order.Of(t.routers) {
		topic.linkIfRoutable(d)
	}
	return d
}

// stored returns the destination's progress in a topic, as of its head.
func (d *destination) stored(t *topic) ledger.Topic { return d.head.State.Topics[t.name] }

// advance starts a call if there is something to do. An idle destination costs no call.
func (d *destination) advance() {
	d.reviewResolution()
	if d.calling() || d.term.now.Before(d.retryAt) {
		return
	}
	switch urgency := d.urgency(); {
	case urgency == blocking:
	// Commit to an archive without loading it again, because a load lists every partition. The commit itself checks the
	// partitions that it writes to.
	case urgency > held && !d.kind.hasSnapshots() && d.loaded && !d.stale && d.failures == 0:
		d.commitNext()
	case urgency > held || d.needsLoad():
		d.call(Load{Table: d.name})
	}
}

func (d *destination) needsLoad() bool {
	due := !d.loaded || d.stale || d.failures > 0 ||
		(d.lastCommit.Number > 0 && d.term.now.Sub(d.loadedAt) >= idleReload)
	return order.Any(d.topics, func(t *topic) bool { return due || (t.ready && t.move.awaitsLoad(d)) })
}

// refresh asks for a load, once any back-off has passed.
func (d *destination) refresh() {
	d.stale = true
	d.Wake()
}

// reload asks for a load at once.
func (d *destination) reload() {
	d.retryAt = time.Time{}
	d.refresh()
}

func (d *destination) calling() bool { return !d.calledAt.IsZero() }

func (d *destination) call(effect Effect) {
	d.calledAt = d.term.now
	d.term.worklist.calls++
	d.term.emit(effect)
}

// endCall returns how long the call took.
func (d *destination) endCall() time.Duration {
	took := d.term.now.Sub(d.calledAt)
	d.calledAt = time.Time{}
	d.term.worklist.calls--
	d.Wake()
	d.upkeep.Watch()
	for _, t := range order.Of(d.topics) {
		t.wake()
	}
	return took
}

func (d *destination) onLoaded(head ledger.Head, err error) {
	calledAt, missing := d.calledAt, errors.Is(err, ledger.ErrNoTable)
	d.term.counts.Loads.Add(d.endCall())
	if err != nil && !missing {
		d.term.counts.FailedLoads++
	}
	switch {
	case errors.Is(err, ledger.ErrUnreadable):
		d.setBack(true, status.Sentence("%v", err))
	case missing && d.uuid != "" && d.misses < maxMisses:
		// The table may be missing only through a brief catalog error. Believing the error would lose the table's
		// ledger, or leave the table out of a replay.
		d.misses++
		d.setBack(false, "the catalog cannot find it")
	case missing:
		d.onHead(ledger.Head{}, calledAt)
	case err != nil:
		d.setBack(false, status.Sentence("cannot load it: %v", err))
	default:
		d.misses = 0
		d.onHead(head, calledAt)
	}
}

func (d *destination) onHead(head ledger.Head, loadedAt time.Time) {
	term := d.term
	if d.kind.hasSnapshots() {
		// A table's commit always follows a load of its own, so keeping the metadata would only take memory.
		defer func() { d.head.Version = nil }()
	}
	if guard.Restore.On() {
		head.Expect(d.lastCommit)
	}
	before, seenBefore := d.head.State, d.loaded
	d.head, d.loaded, d.loadedAt, d.stale = head, true, loadedAt, false
	d.reindex()
	term.worklist.reloads.Set(d.name, loadedAt.Add(idleReload))
	if guard.TableEpoch.On() {
		term.checkEpoch(head.State.Epoch, "table "+d.name)
	}
	if term.failure != nil {
		return
	}
	term.startedBefore = term.startedBefore || head.State.Epoch > 0
	for name := range order.Of(head.State.Topics) {
		d.noteFed(name, head.UUID) // The list of known tables may have been lost with the control topic.
		t := term.topics[name]
		if t == nil {
			continue
		}
		t.link(d)
		if t.ready && seenBefore {
			d.checkStrayReplay(t, before.Topics[name].Move)
		}
		if t.ready && t.isLater(d.stored(t).Generation) && guard.TableGeneration.On() {
			t.followLaterGeneration()
		}
	}
	d.checkBranchChange()
	d.noteLastCommit()
	if d.sent != nil && !guard.Pin.On() {
		d.swap(d.sent)
		return
	}
	d.commitNext()
}

func (d *destination) replaced() bool {
	return d.uuid != "" && d.head.UUID != d.uuid && guard.TableUUID.On()
}

// retired reports whether someone has dropped a table that the settings do not name, and that gets no records.
// A deletes table is still needed while its keyed table gets records.
func (d *destination) retired() bool {
	needs := func(keyed *destination) bool { return keyed.awaitedDeletes() == d }
	return d.head.UUID == "" && !d.configured && !d.awaitsReports() && !d.term.anyActive(needs)
}

// damage returns an error if the destination's rows no longer match its ledger or the frontier.
func (d *destination) damage() error {
	if d.replaced() {
		return ledger.Replaced(d.name, d.uuid, d.head.UUID)
	}
	if d.head.RolledBack && guard.Rollback.On() {
		return ledger.RolledBack(d.name)
	}
	for _, t := range order.Of(d.topics) {
		if err := d.kind.checkTopic(t); err != nil {
			return err
		}
	}
	return nil
}

// setBack schedules another load. A first failure is most often a lost race with another writer, so it is retried at
// once and is not yet a problem. With stop, only an operator can help.
func (d *destination) setBack(stop bool, message string) {
	t := d.term
	d.failures++
	if d.failures == 1 && !stop {
		t.log(Retrying, "table", d.name, "error", message)
		return
	}
	d.retryAt = t.now.Add(t.jittered(backoff(d.failures - 1)))
	switch {
	case stop && (d.problem == nil || d.problem.Message != message):
		t.log(d.kind.events().Stopped, "table", d.name, "error", message)
	case !stop && (d.problem == nil || d.failures%6 == 0):
		t.log(d.kind.events().Failing, "table", d.name, "error", message, "failures", d.failures)
	}
	d.problem = &control.Problem{Table: d.name, Stop: stop, Message: message}
}

// stopped reports whether only an operator can help the destination, which may be nil.
func (d *destination) stopped() bool { return d != nil && d.problem != nil && d.problem.Stop }

func (d *destination) recovered() {
	if d.problem != nil {
		d.term.log(d.kind.events().Recovered, "table", d.name)
	}
	d.failures, d.problem, d.retryAt = 0, nil, time.Time{}
}
