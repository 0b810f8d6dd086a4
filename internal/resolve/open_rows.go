package resolve

import (
	"errors"
	"slices"

	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/resolve/keyindex"
	"github.com/icefence/icefence/internal/resolve/partial"
)

// openRowBytes is about the memory that each row of a [partial.Job] takes until the job is done.
const openRowBytes = 512

// openRows has a mirror's open rows completed from their keys' other rows.
type openRows struct {
	*joiner
	// memory is what the jobs and their values may take.
	memory int64

	// candidates holds the current key's rows that may supply a value, and its live rows, in the order applied.
	candidates []candidate
	// hasRow is set once the task has had a row for the current key.
	hasRow bool

	jobs []partial.Job
	// lives holds each job's live row, and rows counts all the jobs' rows.
	lives []keyed.Row
	rows  int64
}

type candidate struct {
	keyed.Row
	open uint64
}

// covers reports whether c has every value that other has, so that other is useless if c ranks higher.
func (c *candidate) covers(other *candidate) bool { return c.open == 0 || c.open == other.open }

func (o *openRows) isLive(c candidate) bool {
	return slices.ContainsFunc(o.fold.Live, func(row keyed.Row) bool {
		return row.File == c.File && row.Position == c.Position
	})
}

func (o *openRows) addEarlier(e *keyindex.Entry) {
	o.candidates = append(o.candidates, candidate{e.Row, e.Open})
}

// applied follows a record that the fold has applied. It keeps no useless candidate, so that a key with any number of
// rows has few.
func (o *openRows) applied(e *keyindex.Entry) {
	if e.Kind != keyindex.Row {
		o.candidates = slices.DeleteFunc(o.candidates, func(c candidate) bool { return e.Beats(&c.Rank) })
		return
	}
	o.hasRow = true
	added := candidate{e.Row, e.Open}
	outranks := func(c candidate) bool { return c.covers(&added) && !added.Beats(&c.Rank) && !o.isLive(c) }
	if !o.isLive(added) && (o.fold.Deleted(&e.Rank) || slices.ContainsFunc(o.candidates, outranks)) {
		return
	}
	o.candidates = append(slices.DeleteFunc(o.candidates, func(c candidate) bool {
		return added.covers(&c) && added.Beats(&c.Rank) && !o.isLive(c)
	}), added)
}

// endKey makes a job of the key if its row is open, and the task has had a row that may improve it.
func (o *openRows) endKey() error {
	candidates, hasRow := o.candidates, o.hasRow
	o.candidates, o.hasRow = o.candidates[:0], false
	at := slices.IndexFunc(candidates, o.isLive)
	if !hasRow || at < 0 || candidates[at].open == 0 {
		return nil
	}
	var job partial.Job
	for i, c := range candidates {
		row := partial.Row{File: &o.files[c.File].File, Position: c.Position, Rank: c.Rank}
		row.Rank.Order, row.Rank.LogPosition = slices.Clone(c.Order), slices.Clone(c.LogPosition)
		if i == at {
			job.Live = row
		} else {
			job.Others = append(job.Others, row)
		}
	}
	o.jobs, o.lives = append(o.jobs, job), append(o.lives, candidates[at].Row)
	o.rows += int64(len(candidates))
	if o.rows*openRowBytes < o.memory/2 {
		return nil
	}
	return o.complete()
}

// complete writes the jobs' completed rows, and deletes the rows that they replace.
func (o *openRows) complete() error {
	options := partial.Options{Memory: o.memory / 2}
	if len(o.jobs) > 0 {
		options.NullUnavailable = o.options.NullUnavailable(o.task.Table)
	}
	replaced, err := partial.Complete(o.ctx, &o.table, o.jobs, o.out, options)
	if errors.Is(err, partial.ErrUnavailable) {
		return stopError{err}
	} else if err != nil {
		return o.classify(err)
	}
	for i, live := range o.lives {
		if !replaced[i] {
			continue
		}
		if err := o.markDead(live); err != nil {
			return err
		}
	}
	o.jobs, o.lives, o.rows = nil, nil, 0
	return nil
}
