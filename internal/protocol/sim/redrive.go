package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
)

// This file is the operator's side of jobs, and the workers' and the catalog's side of redrives.

// largeFileBytes is the size that a job's plan gives each file.
const largeFileBytes = 30 << 20

// askForJob sends a request, and repeats it to later leaders as the command does.
func (w *world) askForJob(request *control.JobRequest) string {
	request.ID = w.newID("job")
	w.happen("an operator asks for a job", describe(request))
	var repeat func(epoch int64)
	repeat = func(epoch int64) {
		if w.operator.jobResults[request.ID] != nil {
			return
		}
		if w.broker.elected != epoch {
			w.broker.append(request, nil)
		}
		epoch = w.broker.elected
		w.after(time.Second, func() { repeat(epoch) })
	}
	repeat(-1)
	return request.ID
}

func (w *world) askForRedrive(t *table) string {
	letters := w.catalog.byName[t.family()+deadLettersSuffix]
	if letters == nil {
		return ""
	}
	return w.askForJob(&control.JobRequest{Table: letters.name, Redrive: &control.Redrive{}})
}

func (w *world) cancelJob() {
	for _, t := range w.catalog.tables {
		if job := t.state.Job; job != nil && job.Retype != nil {
			w.happen("an operator cancels a retype", t.name)
			w.broker.append(&control.JobRequest{ID: job.ID, Table: t.name, Cancel: true}, nil)
		}
	}
}

// nowFits reports whether a dead letter of a table fits by now. Two in three do, unless their readings differ.
func (r *record) nowFits(t *table) bool {
	row := r.partition.bitOf(t)
	both, either := r.routes[0]&r.routes[1], r.routes[0]|r.routes[1]
	return r.offset%3 != 0 && r.partition.topic == r.partition.stream.topic &&
		(both&row != 0 || both&(row<<1) != 0 && either&row == 0)
}

// mend makes a dead letter a row of its table, in this reading and in all later ones.
func (r *record) mend(t *table) {
	row := r.partition.bitOf(t)
	r.in &^= row << 1
	for i := range r.routes {
		r.routes[i] = r.routes[i]&^(row<<1) | row
	}
}

// redrive writes the rows of a task's dead letters, and returns the letters that stay. It looks at their table once.
func (w *worker) redrive(
	task control.RewriteTask, letters []*record,
) (stay []*record, result *control.Redriven, _ error) {
	t := w.catalog.byName[strings.TrimSuffix(task.Table, deadLettersSuffix)]
	if t.refusesLoads {
		return nil, nil, errDenied
	}
	result = &control.Redriven{}
	rows, key := map[string][]*record{}, w.setting.keyOf(t)
	for _, r := range letters {
		p := r.partition
		if !r.nowFits(t) || r.offset >= task.Redrive.Topics[p.name].Below[p.index] ||
			(key != nil && t.state.Topics[p.name].Restarted) {
			stay = append(stay, r)
			continue
		}
		result.Letters++
		if key == nil && slices.Contains(t.rows(), r) {
			w.reached["a redrive finds a row that has landed"]++
		} else {
			rows[p.name] = append(rows[p.name], r)
		}
	}
	for topic, records := range order.Of(rows) {
		f, stored := w.catalog.newFile(t, w.catalog.ensure(t), w.clock().UnixMilli(), records), t.state.Topics[topic]
		f.field, f.redrivenBy = t.field, task.ID
		result.Topics = append(result.Topics, control.RedrivenTopic{
			Topic: topic, Routing: w.setting.routingOf(w.broker.streams[topic]),
			Tables: []control.TableFiles{{
				Table: t.name, UUID: t.uuid, Key: key, RedrivenOnto: new(stored.RedriveBase()),
				Rows: int64(len(records)), FileCount: 1, OldestFileMs: f.createdMs,
				Files: []control.File{{Path: f.path, Content: control.ContentData, SchemaID: f.field}},
			}},
		})
	}
	return stay, result, nil
}

// rewriteLetters is a worker's answer to a redrive's task.
func (w *worker) rewriteLetters(task control.RewriteTask, letters []*record) claim.Rewrote {
	stay, redriven, err := w.redrive(task, letters)
	result := claim.Rewrote{Task: task.ID, Redriven: redriven, Err: err}
	if err == nil && redriven.Letters == 0 {
		for _, input := range task.Groups[0].Inputs {
			result.Unchanged = append(result.Unchanged, input.Path)
		}
		stay = nil
	}
	result.Files, _ = w.writeOutputs(task, stay)
	return result
}

// landRedriven adds redriven rows to a table. A keyed table may apply a record again, which must change nothing.
func (c *catalog) landRedriven(t *table, next *snapshot, step *ledger.Append) {
	f := c.firstFile(step)
	f.committed, next.files = true, append(next.files, f)
	for _, r := range f.rows {
		switch bit := r.partition.bitOf(t); {
		case r.in&bit == 0:
			r.mend(t)
			r.in, next.rows = r.in|bit, append(next.rows, r)
		case step.Files.Key == nil && !r.twoReadings:
			c.fail("twice: a redrive gave table %s %v again", t.name, r)
		case step.Files.Key == nil:
			t.harmed, next.rows = true, append(next.rows, r)
		}
	}
	c.reached["redriven rows land"]++
	if step.Files.Key != nil {
		c.reached["redriven rows land in a keyed table"]++
	}
}

// meddleWithRedrive may lose the answer to a commit of redriven rows, or have their records read again for the topic's
// other tables.
func (c *catalog) meddleWithRedrive(t *table, step *ledger.Append) error {
	if step.Files.RedrivenOnto == nil || !c.chance(2*c.drift) {
		return nil
	}
	if c.chance(0.5) {
		return errTimeout
	}
	s, earliest := c.broker.streams[step.Topic], control.Offsets{}
	for _, p := range s.topic.partitions {
		earliest[p.index] = p.start
	}
	others := func(other *table) bool { return other.family() != t.family() }
	c.after(0, func() { c.operator.replay(s, earliest, others) })
	return nil
}

// landLetters takes the redriven dead letters out of their table.
func (c *catalog) landLetters(t *table, next *snapshot, rewrite *ledger.Rewrite, epoch int64) error {
	rows := c.byName[t.family()]
	var left []*record
	for _, input := range c.inputsOf(rewrite.Task) {
		if !slices.Contains(next.files, input) {
			return fmt.Errorf("%w: %w", ledger.ErrBadFiles, errNoInput)
		}
		left = append(left, input.rows...)
		next.remove(input)
	}
	for _, output := range c.landRewrite(t, rewrite, epoch) {
		next.files = append(next.files, output)
		left = slices.DeleteFunc(left, func(r *record) bool { return slices.Contains(output.rows, r) })
	}
	for _, r := range left {
		bit := r.partition.bitOf(rows)
		if r.in&bit == 0 && r.routes[0]&bit == 0 {
			c.fail("lost: %v left table %s, and never was a row", r, t.name)
		}
		r.mend(rows)
	}
	next.rows = slices.DeleteFunc(slices.Clone(next.rows), func(r *record) bool { return slices.Contains(left, r) })
	c.reached["redriven dead letters leave"]++
	return nil
}

// checkRedriven demands that a group at rest has left no record both a row and a dead letter.
func (c *catalog) checkRedriven(letters *table) {
	t := c.byName[letters.family()]
	if letters.name != t.name+deadLettersSuffix || t.harmed || letters.harmed || letters.unseen() {
		return
	}
	for _, r := range letters.rows() {
		if r.in&r.partition.bitOf(t) != 0 && !r.twoReadings && r.partition.topic == r.partition.stream.topic {
			c.fail("twice: %v is both a row and a dead letter of table %s", r, t.name)
		}
	}
}

// checkRedriveFinishes demands that a redrive with no fault leaves no dead letter that fits.
func (w *world) checkRedriveFinishes(t *table) {
	letters := w.catalog.byName[t.family()+deadLettersSuffix]
	if letters == nil || letters.uuid == "" || letters.unseen() {
		return
	}
	t, id := w.catalog.byName[t.family()], w.askForRedrive(t)
	w.demand(func() string {
		if w.operator.jobResults[id] == nil {
			return "a redrive of table " + letters.name + " has not ended"
		}
		return w.unsettled()
	})
	if w.failure != nil || w.operator.jobResults[id].Error != "" {
		return
	}
	for _, r := range letters.rows() {
		stored := t.state.Topics[r.partition.name]
		if r.nowFits(t) && !stored.Restarted && !letters.harmed {
			w.fail("stuck: a redrive has ended, and left %v in table %s", r, letters.name)
		}
	}
}
