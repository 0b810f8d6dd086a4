package round

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/guard"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/maintenance"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file brings a redrive's rows to their tables. They travel as a report's do, but they lie below the frontier, so
// no ledger can say whether a table has them. Their worker has looked for them in the table instead, and the table
// takes them only if no other redrive and no move has reached it since.

var (
	errWithdrawn    = errors.New("its rows were withdrawn with their topic's reports")
	errOtherRouting = errors.New("the worker's settings route the topic otherwise than the coordinator's; " +
		"give every process the same pipelines")
)

// redrive is the new rows of one batch of dead letters.
type redrive struct {
	letters    *destination
	passed     map[string]control.Passed
	deliveries []*delivery
	failure    error
	// naming is set once a transaction is to name the tables' commits, and named once the broker has confirmed it.
	naming, named bool
}

// Passed returns the frontier of each topic that the settings read into the table, or says why one is not known.
func (d *destination) Passed() (map[string]control.Passed, error) {
	passed := map[string]control.Passed{}
	for name, t := range order.Of(d.topics) {
		_, fed := d.head.State.Topics[name]
		switch {
		case !fed || (!t.configured && !t.ready):
		case !t.ready || t.move != nil:
			return nil, fmt.Errorf("it waits until the group's offsets in topic %s are settled", name)
		default:
			passed[name] = control.Passed{Generation: t.Generation, Below: maps.Clone(t.Frontier)}
		}
	}
	return passed, nil
}

// Gone reports whether a topic is missing, or another topic has its name.
func (d *destination) Gone(topic string) bool {
	t := d.topics[topic]
	return t.meta.Missing || t.Check(topic, d.term.clusterID, t.meta.ID) != nil
}

// Deliver puts the rows of a redrive's task into the queues of their tables.
func (d *destination) Deliver(passed map[string]control.Passed, rows []control.RedrivenTopic) maintenance.Delivery {
	batch := &redrive{letters: d, passed: passed}
	for _, of := range rows {
		t := d.topics[of.Topic]
		if _, asked := passed[of.Topic]; !asked || t == nil {
			batch.failure = fmt.Errorf("the worker redrove records of topic %.100q unasked", of.Topic)
		} else if len(of.Tables) > 0 && !t.routesLike(of.Routing) && !d.term.cfg.StandIn {
			batch.failure = errOtherRouting
		}
		if batch.failure = cmp.Or(batch.failure, validateRedriven(of)); batch.failure != nil {
			return batch
		}
	}
	for _, of := range rows {
		t := d.topics[of.Topic]
		r := newReport(0, &control.Report{Routing: of.Routing, Tables: of.Tables, Widenings: of.Widenings})
		r.redrive = batch
		batch.deliveries = append(batch.deliveries, t.deliver(r)...)
	}
	return batch
}

// Done waits until the control topic names the commits that hold the rows. A table that is then restored from a backup
// counts as rolled back, as it does once the frontier has passed its rows (rule 5).
func (r *redrive) Done() (bool, error) {
	done := true
	for _, op := range r.deliveries {
		if _, owed := op.report.owed[op.to.name]; owed && op.gone() {
			r.failure = cmp.Or(r.failure, errWithdrawn)
		} else if owed {
			done = false
		}
	}
	if done && r.failure == nil && !r.naming {
		outbox := &r.letters.term.outbox
		r.naming, outbox.settle = true, true
		outbox.then(func() { r.named = true })
	}
	return r.named, r.failure
}

func (r *redrive) Problem() error {
	for _, op := range r.deliveries {
		if problem := cmp.Or(op.to.problem, op.to.resolutionProblem()); problem != nil && !op.gone() {
			return fmt.Errorf("its rows wait for table %s: %s", op.to.name, problem.Message)
		}
	}
	return nil
}

func (r *redrive) Withdraw() {
	for _, op := range r.deliveries {
		op.withdraw()
	}
}

func (r *redrive) fail(cause error) {
	r.failure = cmp.Or(r.failure, cause)
	r.Withdraw()
}

// takeRedriven is [table.take] for redriven rows.
func (tb table) takeRedriven(c *commit, op *delivery) (ledger.Step, error) {
	t, state := op.topic, c.change.State
	stored, passed := state.Topics[t.name], op.report.redrive.passed[t.name]
	switch {
	case op.files.UUID != tb.head.UUID:
		return ledger.Step{}, fmt.Errorf("%w (UUID %s)", ledger.ErrOtherTable, op.files.UUID)
	case !t.ready || t.move != nil || t.Generation != passed.Generation || stored.Generation > t.Generation,
		stored.RedriveBase() != *op.files.RedrivenOnto && guard.RedriveBase.On():
		return ledger.Step{}, ledger.ErrRedriveOutdated
	}
	// The rows must not stop the table, so the error loses its type.
	if err := cmp.Or(tb.conflict(t), tb.takeKey(c, op), state.CheckAge(op.files)); err != nil {
		return ledger.Step{}, errors.New(err.Error())
	}
	progress := t.progressIn(state)
	progress.Redrives = stored.Redrives
	// The rows may be of records whose offsets now belong to others.
	progress.Restarted = progress.Restarted || op.report.redrive.letters.head.State.Topics[t.name].Restarted
	spans := progress.TakeRedriven(passed.Below)
	// A replay under other rules must include the unrouted table, which would otherwise skip these records.
	progress.RouteBy(op.report.Routing)
	progress.Generation, progress.Move = t.Generation, nil
	state.Topics[t.name] = progress
	c.files, c.full = c.files+op.files.FileCount, true
	return ledger.Step{Append: &ledger.Append{Topic: t.name, Ranges: spans, Files: op.files}}, nil
}
