package round

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/status"
)

// This file takes an operator's request for a move as far as its decision.

// movePatience is how long a request waits for the topic's tables before it is refused.
const movePatience = 30 * time.Second

var (
	// ErrOwesCommits refuses a move that would withdraw reports which a table still needs.
	ErrOwesCommits = errors.New("has not finished its decided commits; mend it first, or replay it too")
	// ErrFinishedEarlier refuses a request that has only helped an earlier move to its end.
	ErrFinishedEarlier = errors.New("an earlier change to it was unfinished, and has now ended; " +
		"check `icefence offsets`, and repeat the command if it is still needed")
	// ErrUnknownTable refuses a replay that would read records again for no table, as after a typing mistake.
	ErrUnknownTable = errors.New("the coordinator's settings do not send the topic to table")
)

func onMoveRequest(term *term, request *control.MoveRequest) {
	term.offerHelper(request.Worker)
	t, refusal := term.topics[request.Topic], ""
	switch {
	case t != nil && t.move != nil && t.move.id() == request.ID:
		// A successor learns of the command's rewriter only from a repeated request.
		t.move.rewriter = cmp.Or(request.Worker, t.move.rewriter)
		return
	case request.Epoch != term.epoch:
		refusal = "another coordinator has become the leader since; repeat the command"
	case t == nil:
		refusal = "the coordinator does not read this topic"
	case t.move != nil && t.move.decided && request.Worker != "":
		// The move's own command may have been interrupted, and the group may have no worker to finish it.
		t.move.rewriter, t.move.lender = request.Worker, request.ID
		return
	case t.move != nil:
		refusal = "another change to this topic is under way"
	}
	if refusal != "" {
		stale := request.Epoch != term.epoch
		term.outbox.answer(&control.MoveResult{Tenure: term.author(), ID: request.ID, Refusal: refusal, Stale: stale})
		return
	}
	t.move = &move{topic: t, request: request, askedAt: term.now, rewriter: request.Worker}
	t.wake()
	for _, name := range request.Tables {
		t.link(term.destination(name))
	}
	for _, d := range order.Of(t.destinations) {
		d.reload() // The sender may have seen a generation in the table that this term has not seen.
	}
	term.describer.wanted = true
}

// concerns reports whether the requested move would be recorded in the destination.
func (m *move) concerns(d *destination) bool {
	return m.request.Kind != control.Replay || slices.Contains(m.request.Tables, d.name)
}

// awaitsLoad reports whether an undecided move needs a fresh load of the destination. m may be nil.
func (m *move) awaitsLoad(d *destination) bool {
	return m != nil && m.decision == nil && m.concerns(d) && d.loadedAt.Before(m.askedAt)
}

// propose decides the request, once the tables have finished what they can and have been loaded afresh.
func (m *move) propose() {
	patient := m.topic.term.now.Sub(m.askedAt) < movePatience
	if patient && order.Any(m.topic.destinations, m.awaitsLoad) {
		return // Each load comes here, and naming the first obstacle would sort all the tables.
	}
	if obstacle := m.obstacle(); obstacle != "" {
		if !patient {
			m.refuse(obstacle)
		}
		return
	}
	decision, err := m.plan()
	if err != nil {
		m.refuse(status.Sentence("%v", err))
		return
	}
	m.topic.decideMove(decision, m.rewriter)
}

func (m *move) obstacle() string {
	t := m.topic
	if !t.ready {
		return cmp.Or(t.stop, "the topic's offsets or tables cannot be loaded")
	}
	if t.metaAt.Before(m.askedAt) {
		return "the broker does not answer for the topic"
	}
	for name, d := range order.Of(t.destinations) {
		if m.awaitsLoad(d) {
			return fmt.Sprintf("table %s cannot be loaded", name)
		}
		owes := slices.ContainsFunc(t.reports, func(r *report) bool {
			_, owed := r.owed[name]
			return r.proposed && owed
		})
		// Two moves need not wait for the reports that a table owes. A replay offers the records to the table again. A
		// restart is the last resort for a table that has stopped.
		replayed := m.request.Kind == control.Replay && m.concerns(d)
		lastResort := m.request.Kind == control.Restart && (d.stopped() || d.awaitedDeletes().stopped())
		if owes && !replayed && !lastResort {
			return fmt.Sprintf("table %s %v", name, ErrOwesCommits)
		}
	}
	return ""
}

// knowsTable reports whether the settings send the topic to a table, or ever did.
func (t *topic) knowsTable(name string) bool {
	return t.settings.feeds(name) || t.destinations[name].fedBy[t.name]
}

func (m *move) plan() (*control.Move, error) {
	t, request := m.topic, m.request
	t.followMetadata() // The fresh loads may have begun or ended a conflict.
	switch conflict := t.conflict(); {
	case conflict != nil:
		return nil, conflict
	// A stopped topic is exempt from the generation check. It has lost its offsets, and with them perhaps the only copy
	// of the generation that a command can read. Its restart is still carried out only once, since the restart ends the
	// stop.
	case request.Generation != t.Generation && t.stop == "":
		return nil, errors.New("the topic's progress has been changed since; look again and repeat the command")
	case t.meta.Missing:
		return nil, errors.New("the topic does not exist")
	case t.stop != "" && request.Kind != control.Restart:
		return nil, errors.New(t.stop)
	case request.Kind == control.Replay && len(request.Tables) == 0:
		return nil, errors.New("a replay must name its tables")
	case request.Kind == control.Replay && !slices.ContainsFunc(request.Tables, t.knowsTable):
		return nil, fmt.Errorf("%w %.200s; check its name", ErrUnknownTable, request.Tables[0])
	case !slices.Contains([]control.MoveKind{control.Replay, control.Skip, control.Restart}, request.Kind):
		return nil, fmt.Errorf("this coordinator knows no move of kind %.40q", request.Kind)
	}
	frontier := t.Frontier
	if t.stop != "" {
		frontier = nil
	}
	to, err := ledger.Target(request, frontier, t.meta.Extents())
	if err != nil {
		return nil, err
	}
	decision := &control.Move{
		ID: request.ID, Kind: request.Kind, By: request.By, Handover: request.Handover,
		RestoreDeleted: request.RestoreDeleted, Truncated: request.Truncated, AcceptGaps: request.AcceptGaps,
		Topic: t.name, TopicID: t.meta.ID, SameTopic: t.TopicID == t.meta.ID && t.ClusterID == t.term.clusterID,
		Generation: t.Generation + 1, From: maps.Clone(t.Frontier), To: to, Tables: map[string]string{},
	}
	for _, d := range order.Of(t.destinations) {
		if err := d.kind.admit(m, decision); err != nil {
			return nil, err
		}
	}
	return decision, nil
}
