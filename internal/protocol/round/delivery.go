package round

import (
	"fmt"
	"iter"
	"slices"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/maintenance"
	"github.com/icefence/icefence/internal/protocol/order"
)

// A backlog drains in commits of bounded size.
const (
	maxReportsPerCommit = 256
	maxFilesPerCommit   = 5000
)

// delivery is the operation that brings a decided report to one destination: an append to a table, or the publishing of
// an archive's objects. A topic's deliveries are queued in the order of its reports, and each is planned against the
// ledger that the previous delivery leaves (rule 3).
type delivery struct {
	to     *destination
	topic  *topic
	report *report
	files  control.TableFiles
	// perhapsLanded is set once a commit that held the delivery has ended with an unknown outcome.
	perhapsLanded bool
	// conversion is set while a worker writes the files again.
	conversion *maintenance.Conversion
}

func (op *delivery) priority() priority {
	switch d, first := op.to, op.to.firstDelivery(); {
	case first.conversion != nil, d.resolution == nil && d.upkeep.HoldsRecords():
		return held
	case first.files.Key != nil:
		return d.keyedPriority(first)
	}
	return records
}

func (op *delivery) plan(c *commit) error {
	tooManyFiles := c.files > 0 && c.files+max(op.files.FileCount, len(op.files.Objects)) > maxFilesPerCommit
	if len(c.deliveries) == maxReportsPerCommit || tooManyFiles || op.conversion != nil || !op.mayJoin(c) {
		c.full = true
		return nil
	}
	step, err := op.to.kind.take(c, op)
	if err == nil {
		c.add(op, step)
		c.deliveries, c.taskBytes = append(c.deliveries, op), c.taskBytes+taskBytes(op.files)
	}
	return err
}

func (op *delivery) landed() {
	delete(op.report.owed, op.to.name)
	op.withdraw()
	for _, keyed := range op.report.keyedBy[op.to.name] {
		keyed.Wake()
	}
}

// withdraw takes the delivery out of its queue.
func (op *delivery) withdraw() {
	op.to.dequeue(op)
	op.conversion.Cancel()
}

// holdsDeletes reports whether the delivery is to the deletes table of one of the topic's tables.
func (op *delivery) holdsDeletes() bool {
	return len(op.report.keyedBy[op.to.name]) > 0 || order.Any(op.topic.keyed, func(d *destination) bool {
		return d.head.State.Key != nil && d.head.State.Key.Deletes == op.to.name
	})
}

// gone reports whether the delivery has landed or was withdrawn.
func (op *delivery) gone() bool { return !slices.Contains(op.to.queue, operation(op)) }

// refused drops the topic's unfinished reports, so that their records are read again. A destination that refuses a
// commit does not say whose files were at fault, so refused is called for every topic of that commit.
func (op *delivery) refused(cause error) {
	switch {
	case op.gone():
	case op.report.redrive != nil:
		op.report.redrive.fail(fmt.Errorf("%s refused the rows: %w", op.to.kind, cause))
	default:
		op.topic.drop(fmt.Errorf("%s refused a report: %w", op.to.kind, cause))
	}
}

// deliveries yields the deliveries in the destination's queue.
func (d *destination) deliveries() iter.Seq[*delivery] {
	return func(yield func(*delivery) bool) {
		for _, op := range d.queue {
			if op, isDelivery := op.(*delivery); isDelivery && !yield(op) {
				return
			}
		}
	}
}

// firstDelivery returns nil if there is none.
func (d *destination) firstDelivery() *delivery {
	for op := range d.deliveries() {
		return op
	}
	return nil
}

func (d *destination) awaitsReports() bool { return d.firstDelivery() != nil }

// warnIfLate warns of a destination that joins a topic which the group was already reading. That is within the rules,
// but seldom what an operator meant.
func (d *destination) warnIfLate(deliveries []*delivery) {
	late := map[string]bool{}
	for _, op := range deliveries {
		t := op.topic
		_, fed := d.head.State.Topics[t.name]
		// A table that is chosen by a field of the record is expected to begin late, with its first such record.
		if fed || t.begunHere || (!d.configured && t.settings.mayRouteTo(d.name)) ||
			op.files.DeadLetters || op.report.redrive != nil || op.holdsDeletes() {
			continue
		}
		for id, p := range t.meta.Partitions {
			if t.origin[id] > p.Start {
				late[t.name] = true
			}
		}
	}
	for _, topic := range order.Keys(late) {
		fields := []any{"archive", d.name, "topic", topic}
		if d.kind.hasSnapshots() {
			replay := "icefence offsets replay --table " + d.name + " --from earliest"
			fields = []any{"table", d.name, "topic", topic, "to_fill_it", replay}
		}
		d.term.log(d.kind.events().BeginsLate, fields...)
	}
}
