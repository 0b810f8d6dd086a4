// Package partial completes the rows of a mirror whose records left out unchanged values.
//
// Such a row has NULL in those columns, and lists them in _cdc.unchanged. Its completed copy lists, in _cdc.inherited,
// the record that sent each value, since a later record that was delayed in another partition may have a newer one.
// A row with an entry in either list is open.
package partial

import (
	"context"
	"errors"
	"fmt"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/protocol/keyed"
)

// ErrUnavailable says that no row has a value which a record left out. Only more records can cure that.
var ErrUnavailable = errors.New("no earlier row of its key has the value")

// Row is a row of a data file. File needs what a [scan.Input] needs.
type Row struct {
	File     *control.File
	Position int64
	Rank     keyed.Rank
}

// Job is a key whose row is open once a task's records are applied.
type Job struct {
	Live Row
	// Others holds the key's earlier live rows and then the task's other rows, in the order in which they were applied,
	// without those that a delete or a truncate beats.
	Others []Row
}

// Options configures [Complete].
type Options struct {
	// NullUnavailable leaves a column NULL if no row has its value, instead of failing with [ErrUnavailable].
	NullUnavailable bool
	// Memory bounds the values that are held at once. It does not cover the jobs, or a few hundred bytes for each of
	// their rows.
	Memory int64
	// SpillDir takes the values that do not fit in memory. It is empty for the system's folder of temporary files.
	SpillDir string
}

// leastMemory lets a worker with little memory read files with pages of the usual size.
const leastMemory = 64 << 20

// Complete adds to out a copy of each live row that can take a newer value, and reports which those are. The caller
// must delete them. table must be at least as new as the rows' files.
func Complete(
	ctx context.Context, table *dest.Table, jobs []Job, out *fileset.Set, options Options,
) (replaced []bool, err error) {
	replaced = make([]bool, len(jobs))
	if len(jobs) == 0 || len(FieldIDs(table.Schema)) == 0 {
		return replaced, nil
	}
	from := reader{table: table, limit: max(options.Memory, leastMemory) / 2}
	states, err := from.readStates(ctx, jobs)
	if err != nil {
		return nil, err
	}
	var copies []*rowCopy
	for i, job := range jobs {
		cells, changed := choose(job, states)
		for _, cell := range cells {
			if !cell.available && !options.NullUnavailable {
				return nil, unavailable(job.Live, states[locate(job.Live)], cell)
			}
		}
		if changed {
			copies, replaced[i] = append(copies, &rowCopy{live: job.Live, cells: cells}), true
		}
	}
	if len(copies) == 0 {
		return replaced, nil
	}
	values := &valueStore{room: options.Memory / 4}
	values.file.Dir = options.SpillDir
	defer values.file.Close()
	if err := from.fetchValues(ctx, copies, values); err != nil {
		return nil, err
	}
	return replaced, from.writeCopies(ctx, copies, values, out, options.Memory/4)
}

func unavailable(live Row, state *rowState, missing cell) error {
	remedy := "this clears if that row arrives from another partition; to prevent it, set"
	if missing.sender != nil {
		remedy = "the row's primary key has changed; to prevent this, set"
	}
	return fmt.Errorf("offset %d of %s/%d left out the unchanged column %.100q, and %w; %s REPLICA IDENTITY FULL or "+
		"use Debezium's reselect post-processor; to store NULL and go on, set debezium.unavailable to \"null\"",
		state.offset, live.Rank.Topic, live.Rank.Partition, missing.name, ErrUnavailable, remedy)
}
