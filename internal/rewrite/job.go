package rewrite

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/budget"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/protocol/claim"
	"github.com/icefence/icefence/internal/record/column"
)

const (
	describeTimeout = time.Minute
	// maxGroupBytes bounds the raw rows of one row group, as in ingestion.
	maxGroupBytes = 64 << 20
	// leastReadLimit lets a worker with little memory read files with pages of the usual size.
	leastReadLimit = 32 << 20
)

// job is the state of one running task.
type job struct {
	*Rewriter
	ctx      context.Context
	task     control.RewriteTask
	throttle throttle
	// allowed is the memory that the job aims to hold at most, and readLimit the most that one input's pages may take.
	allowed, readLimit int64

	target *target
	// out is nil until the table has been described.
	out *outputs
	// rows is the next row group, and rowBytes its memory.
	rows     []*column.Buffer
	rowBytes int64
	// charged is the memory that the meter counts for the job.
	charged int64
	// unread is the input that could not be read, if such a failure ended the job.
	unread string
	// lasting is set if that input itself is at fault, and not its store.
	lasting bool

	// dropped holds, by input, the positions of the rows that are left out.
	dropped map[string]*roaring64.Bitmap
	// removed, unchanged and redriven are as in [control.Rewritten].
	removed   int64
	unchanged []string
	redriven  *control.Redriven
}

func (j *job) run() claim.Rewrote {
	err := j.writeFiles()
	if j.needsRescuedColumn(err) {
		err = j.startOverWithRescuedColumn()
	}
	j.rows = nil
	j.charge(0)
	if err != nil {
		j.removeFiles()
		return claim.Rewrote{Task: j.task.ID, Err: err, Unread: j.unread, Lasting: j.lasting, Lossy: j.explainLoss(err)}
	}
	return claim.Rewrote{
		Task: j.task.ID, Files: j.out.Summary, Removed: j.removed, Unchanged: j.unchanged, Redriven: j.redriven,
	}
}

func (j *job) writeFiles() (err error) {
	if err := j.describe(); err != nil {
		return err
	}
	j.allowed = budget.Rewrite(j.Memory)
	j.readLimit = max(j.allowed/4*3, leastReadLimit)
	if !isCompaction(j.task) {
		j.readLimit = max(j.readLimit, j.Memory) // Only a compaction can leave a file as it is.
	}
	j.out = newOutputs(j)
	defer j.out.close()
	groups := j.task.Groups
	j.dropped = map[string]*roaring64.Bitmap{}
	if j.task.Filter != nil {
		groups, err = j.applyFilter()
	} else if j.task.Redrive != nil {
		groups, err = j.redrive()
	}
	if err != nil {
		return err
	}
	if err := j.dropDeleted(groups); err != nil {
		return err
	}
	for _, group := range groups {
		if err := j.copyGroup(group); err != nil {
			return err
		}
	}
	if j.task.Reported != nil {
		if err := j.copyReported(); err != nil {
			return err
		}
	}
	if j.out.Overflows() {
		return j.out.FinishList(j.ctx)
	}
	return nil
}

func (j *job) describe() error {
	if j.Tables == nil {
		return errors.New("this worker has no catalog; give every worker the group's settings")
	}
	ctx, cancel := context.WithTimeout(j.ctx, describeTimeout)
	defer cancel()
	table, err := j.Tables.Describe(ctx, j.task.Table)
	if err != nil {
		return fmt.Errorf("describe the table: %w", err)
	}
	if table.UUID != j.task.UUID {
		return fmt.Errorf("the task is for the table with UUID %.40q, and this one has %s", j.task.UUID, table.UUID)
	}
	if j.target, err = newTarget(table, j.task); err != nil {
		return err
	}
	j.throttle = throttle{busy: j.IngestionBusy, since: time.Now()}
	if j.task.Reported != nil {
		j.throttle.busy = neverBusy // Ingestion itself waits for these rows.
	}
	return nil
}

// inputOf says how to read an input, less its dropped rows.
func (j *job) inputOf(input control.RewriteInput, group control.RewriteGroup) scan.Input {
	return scan.InputOf(group, input, j.dropped[input.Path], j.readLimit)
}

// read visits the batches of one input.
func (j *job) read(from scan.Input, columns *scan.Projection, visit func(*scan.Batch) error) error {
	err := columns.Read(j.ctx, from, func(b *scan.Batch) error {
		if err := visit(b); err != nil {
			return err
		}
		return j.throttle.yield(j.ctx)
	})
	return j.noteUnread(err)
}

// noteUnread returns err, and notes the input that it is about.
func (j *job) noteUnread(err error) error {
	if unread, ok := errors.AsType[*scan.Error](err); ok {
		j.unread, j.lasting = unread.Path, unread.Lasting
	}
	return err
}

// copyGroup writes a group's rows to new files, and checks that rows in = rows out + rows removed.
func (j *job) copyGroup(group control.RewriteGroup) error {
	j.out.group = group
	rowsBefore := j.out.finishedRows
	var in, removed int64
	for _, input := range group.Inputs {
		if err := j.target.checkLineage(input); err != nil {
			j.unread, j.lasting = input.Path, true
			return &scan.Error{Path: input.Path, Lasting: true, Err: err}
		}
		from := j.inputOf(input, group)
		err := j.read(from, j.target.columns, func(b *scan.Batch) error {
			if j.target.hasLineage() && input.Lineage.FirstRowID != nil {
				inheritLineage(b, *input.Lineage, from.Dropped)
			}
			return j.addRows(b)
		})
		if err != nil {
			return err
		}
		in += input.Rows
		if positions := j.dropped[input.Path]; positions != nil {
			removed += int64(positions.GetCardinality())
		}
	}
	if err := j.writeRows(); err != nil {
		return err
	}
	if err := j.out.finishFile(); err != nil {
		return err
	}
	if out := j.out.finishedRows - rowsBefore; in != out+removed {
		return fmt.Errorf("of %d rows, %d were written and %d removed", in, out, removed)
	}
	j.removed += removed
	return nil
}

// addRows adds a batch to the next row group, and writes the group once it is large enough or memory is short.
func (j *job) addRows(b *scan.Batch) error {
	if b.Rows == 0 {
		return nil
	}
	rows, err := j.target.rowsOf(b)
	if err != nil {
		return err
	}
	j.rows, j.rowBytes = append(j.rows, rows), j.rowBytes+rows.Size()
	others := b.Held + j.out.size()
	j.charge(j.rowBytes + others)
	j.out.rows += int64(b.Rows)
	groupBytes := min(j.target.format.GroupBytes, maxGroupBytes, max(j.allowed-others, j.allowed/4))
	if j.rowBytes < groupBytes && !j.out.hasEnoughRows() {
		return nil
	}
	return j.writeRows()
}

func (j *job) writeRows() error {
	if len(j.rows) == 0 {
		return nil
	}
	err := j.out.add(j.rows)
	j.charge(j.charged - j.rowBytes)
	j.rows, j.rowBytes = nil, 0
	return err
}

// charge counts the job's memory as fixed, so that ingestion uses less instead of waiting for the job.
func (j *job) charge(bytes int64) {
	j.Meter.Fixed.Add(bytes - j.charged)
	j.charged = bytes
}
