package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/catalog/replay"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/catalog/upkeep"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/fileset"
	"github.com/icefence/icefence/internal/posdelete"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

const (
	// maxOutputs is far more than any task gives.
	maxOutputs = 10_000
	// parallelChecks is how many outputs are looked up in the store at once.
	parallelChecks = 8
)

var errMissingColumn = errors.New("its outputs lack a column")

// draftOfCompaction replaces a task's inputs by a worker's outputs, which must have the same rows. The rows that were
// deleted from the inputs meanwhile are deleted from the outputs in the same snapshot.
func (d Destination) draftOfCompaction(
	ctx context.Context, base *version, files *validator, result ledger.Rewrite,
) (snapshot.Draft, error) {
	var outputs []iceberg.DataFile
	var err error
	if result.Task.Retype != nil {
		outputs, err = files.outputsOfRetype(ctx, d.Group, result)
	} else {
		outputs, err = files.outputsOf(ctx, result)
	}
	if err != nil {
		return snapshot.Draft{}, err
	}
	replacement, err := d.Maintainer.Replace(ctx, base.table.Name, base.table.Stores, base.view, result, outputs)
	if err != nil {
		return snapshot.Draft{}, err
	}
	draft := replacement.Draft
	if err := files.checkSizes(ctx, draft.Added); err != nil {
		return snapshot.Draft{}, err
	}
	draft.Deletes, err = files.writeDeletes(ctx, d.Group, replacement.Carried)
	return draft, err
}

// writeDeletes writes the delete files of a compaction's outputs. They become orphans if the commit does not land.
func (r *validator) writeDeletes(
	ctx context.Context, group string, carried []upkeep.Carried,
) (deletes []iceberg.DataFile, err error) {
	target := &dest.Table{
		UUID: r.meta.TableUUID().String(), FormatVersion: r.meta.Version(), DataLocation: fileio.DataLocation(r.meta),
	}
	if target.Store, err = r.stores.Durable(target.DataLocation); err != nil {
		return nil, err
	}
	now := func() time.Time { return time.UnixMilli(max(time.Now().UnixMilli(), r.cutoffMs)) }
	set := fileset.New(target, fileset.Options{Group: group, Now: now})
	defer set.Close()
	writer := posdelete.NewWriter(ctx, set, target)
	for i := 0; i < len(carried) && err == nil; i++ {
		err = writer.Add(carried[i].Output, carried[i].Positions)
	}
	written, finishErr := writer.Finish()
	if err = cmp.Or(err, finishErr); err != nil {
		return nil, fmt.Errorf("write its outputs' deletes: %w", err)
	}
	for _, file := range written {
		entry, err := r.deleteFile(file)
		if err != nil {
			return nil, err
		}
		deletes = append(deletes, entry)
	}
	return deletes, nil
}

// draftOfReplay removes a replay's rows. It returns a [ledger.FilterNeededError] until the workers' results cover every
// file whose statistics do not show whether it stays or goes.
func draftOfReplay(ctx context.Context, name string, files *validator, step ledger.Step) (snapshot.Draft, error) {
	filter := control.RowFilter{Topic: step.Move.Topic, From: step.Move.To}
	plan, err := replay.NewPlan(ctx, files.stores, files.meta, filter)
	if err != nil {
		return snapshot.Draft{}, err
	}
	draft := snapshot.Draft{Removed: plan.Removed}
	for _, result := range step.Filtered {
		inputs := plan.Match(result)
		if len(inputs) == 0 {
			continue
		}
		outputs, err := files.outputsOf(ctx, result)
		if errors.Is(err, errMissingColumn) {
			continue // The worker had an outdated schema, so the inputs get a new task.
		} else if err != nil {
			return snapshot.Draft{}, err
		}
		if err := files.replace(plan, inputs, outputs, result.Removed); err != nil {
			return snapshot.Draft{}, err
		}
		draft.Added = append(draft.Added, outputs...)
	}
	tasks, err := plan.Tasks(name)
	if err != nil {
		return snapshot.Draft{}, err
	}
	if len(tasks) > 0 {
		return snapshot.Draft{}, &ledger.FilterNeededError{Tasks: tasks}
	}
	// Each run of files with one spec takes a manifest.
	slices.SortStableFunc(draft.Added, func(a, b iceberg.DataFile) int { return int(a.SpecID() - b.SpecID()) })
	return draft, files.checkSizes(ctx, draft.Added)
}

// draftOfRedrive removes the dead letters that have become rows.
func draftOfRedrive(ctx context.Context, files *validator, result ledger.Rewrite) (snapshot.Draft, error) {
	plan, err := replay.NewRedrivePlan(ctx, files.stores, files.meta)
	if err != nil {
		return snapshot.Draft{}, err
	}
	inputs := plan.Match(result)
	if len(inputs) == 0 {
		return snapshot.Draft{}, badFiles("one of its inputs has left the table, or has other deletes now")
	}
	outputs, err := files.outputsOf(ctx, result)
	if err == nil {
		err = files.replace(plan, inputs, outputs, result.Removed)
	}
	if err != nil {
		return snapshot.Draft{}, err
	}
	return snapshot.Draft{Removed: plan.Removed, Added: outputs}, files.checkSizes(ctx, outputs)
}

// replace has a plan remove a task's inputs, if its outputs can take their place.
func (r *validator) replace(plan *replay.Plan, inputs, outputs []iceberg.DataFile, removed int64) error {
	if i := slices.IndexFunc(outputs, func(f iceberg.DataFile) bool { return plan.IsLive(f.FilePath()) }); i >= 0 {
		return badFiles("the output %.300q is in the table already", outputs[i].FilePath())
	}
	if err := checkRows(r.meta, inputs, outputs, removed); err != nil {
		return err
	}
	plan.Remove(inputs)
	return nil
}

// checkRows requires that rows in = rows out + rows removed, and that no table partition has gained rows.
func checkRows(meta table.Metadata, inputs, outputs []iceberg.DataFile, removed int64) error {
	lost := map[string]int64{}
	count := func(files []iceberg.DataFile, sign int64) (rows int64) {
		for _, file := range files {
			key, _ := snapshot.PartitionKey(file, snapshot.PartitionFields(meta, int(file.SpecID())))
			lost[fmt.Sprint(file.SpecID(), key)] += sign * file.Count()
			rows += file.Count()
		}
		return rows
	}
	if in, out := count(inputs, 1), count(outputs, -1); in != out+removed {
		return badFiles("a rewrite of %d rows wrote %d and removed %d", in, out, removed)
	}
	if slices.Min(slices.Collect(maps.Values(lost))) < 0 {
		return badFiles("a rewrite wrote more rows to a table partition than it read from it")
	}
	return nil
}

// outputsOf checks the descriptions of the files that a rewrite wrote.
func (r *validator) outputsOf(ctx context.Context, result ledger.Rewrite) (outputs []iceberg.DataFile, _ error) {
	clear(r.layouts)
	for file, err := range r.dataFiles(ctx, result.Files) {
		// Only a report's files are converted. A rewrite's task is given out again.
		if _, outdated := errors.AsType[*ledger.ConversionNeededError](err); outdated {
			return nil, fmt.Errorf("%w: a retype has replaced one since they were written", errMissingColumn)
		} else if err != nil {
			return nil, err
		}
		if len(outputs) == maxOutputs {
			return nil, badFiles("it has more than %d outputs", maxOutputs)
		}
		outputs = append(outputs, file)
	}
	for _, layout := range r.layouts {
		if err := checkSchema(r.meta, result.Task, layout.schema); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

// checkSchema refuses outputs whose schema lacks a column in which the inputs may have values.
func checkSchema(meta table.Metadata, task control.RewriteTask, written *iceberg.Schema) error {
	planned := meta.CurrentSchema()
	if at := meta.SnapshotByID(task.SnapshotID); at != nil && at.SchemaID != nil {
		if schema := schemaByID(meta, *at.SchemaID); schema != nil {
			planned = schema
		}
	}
	current, err := iceberg.IndexByID(meta.CurrentSchema())
	for _, id := range slices.Sorted(maps.Keys(current)) {
		_, wasThere := planned.FindFieldByID(id)
		if _, kept := written.FindFieldByID(id); wasThere && !kept {
			return fmt.Errorf("%w: they have schema %d, which lacks the column %.100q",
				errMissingColumn, written.ID, current[id].Name)
		}
	}
	return err
}

// checkSizes looks up each output in the store. That is worth a call, since Kafka may no longer have the rows.
func (r *validator) checkSizes(ctx context.Context, outputs []iceberg.DataFile) error {
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(parallelChecks)
	for _, file := range outputs {
		checks.Go(func() error {
			size, err := r.sizeOf(ctx, file.FilePath())
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return badFiles("its output %.300q does not exist", file.FilePath())
			case err == nil && size != file.FileSizeBytes():
				return badFiles("its output %.300q has %d bytes, not %d", file.FilePath(), size, file.FileSizeBytes())
			}
			return err
		})
	}
	return checks.Wait()
}

func (r *validator) sizeOf(ctx context.Context, path string) (int64, error) {
	reader, err := r.stores.Open(ctx, path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = reader.Close() }()
	return reader.Seek(0, io.SeekEnd)
}

// giveUp makes any failure of a compaction final. The compaction can be planned again, and must not hold up the appends
// behind it.
func giveUp(cause error) error {
	if errors.Is(cause, ledger.ErrBadFiles) {
		return fmt.Errorf("a rewrite: %w", cause)
	}
	return badFiles("a rewrite: %w", cause)
}
