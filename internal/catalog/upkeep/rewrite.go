package upkeep

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/internal/posdelete"
	"github.com/icefence/icefence/internal/protocol/keyed"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// Replacement is what a compaction commits.
type Replacement struct {
	// Draft lacks the delete files of Carried, which the caller must write and add.
	Draft   snapshot.Draft
	Carried []Carried
}

// Carried holds the positions of an output's rows that have been deleted from the inputs since the task's snapshot.
type Carried struct {
	// Output has its path and its table partition.
	Output    control.File
	Positions *roaring64.Bitmap
}

// Replace works out how to replace a task's inputs by its outputs, and fails unless that leaves the table's rows as
// they are. A rewrite that has already landed fails here, since its inputs are no longer live.
//
// The outputs get the new snapshot's sequence number. That is safe because no equality delete applies to an input, no
// position delete names an output, and every later delete has a higher number.
func (m *Maintainer) Replace(
	ctx context.Context, name string, stores fileio.Stores, view table.Metadata, result ledger.Rewrite,
	outputs []iceberg.DataFile,
) (*Replacement, error) {
	policy, task := m.Policy(name, view), result.Task
	ofJob := task.Retype != nil
	switch {
	case !policy.Compact && !ofJob:
		return nil, errors.New(strings.Join(policy.limits, "; "))
	case task.UUID != view.TableUUID().String():
		return nil, fmt.Errorf("it was planned for the table with UUID %.40q", task.UUID)
	case view.CurrentSnapshot() == nil:
		return nil, errors.New("the table is empty")
	}
	known, err := m.inventoryOf(ctx, name, stores, view, policy, ofJob)
	if err != nil {
		return nil, err
	}
	r := &Replacement{Draft: snapshot.Draft{Removed: map[string]bool{}, SameRows: true}}
	groups, err := known.inputsOf(task, r.Draft.Removed)
	if err != nil {
		return nil, err
	}
	if err := m.readDeletes(ctx, stores, view, known, task.SnapshotID, groups); err != nil {
		return nil, err
	}
	for _, output := range outputs {
		if known.copies[filename.Base(output.FilePath())] > 0 {
			return nil, fmt.Errorf("its output %.300q is in the table already", output.FilePath())
		}
	}
	var dropped int64
	for _, g := range groups {
		if outputs, err = r.add(view, g, outputs); err != nil {
			return nil, err
		}
		for _, input := range g.inputs {
			dropped += int64(input.Dropped.GetCardinality())
		}
	}
	switch {
	case len(outputs) > 0:
		return nil, fmt.Errorf("its output %.300q has rows that no input had", outputs[0].FilePath())
	case dropped != result.Removed:
		return nil, fmt.Errorf("it left out %d rows, and its inputs had %d deleted rows", result.Removed, dropped)
	}
	r.Draft.RemovedDeletes = known.unusedDeletes(r.Draft.Removed)
	r.Draft.Untouched = known.untouched(r.Draft)
	return r, nil
}

// rewrittenGroup is one group of a finished task.
type rewrittenGroup struct {
	partition tablePartition
	// like is an input as the table lists it. It is set only if the table has delete files.
	like   control.File
	inputs []keyed.Input
	// digests holds each input's [control.RewriteInput.Deletes].
	digests []string
}

// inputsOf checks that a task's inputs may still be rewritten, and adds their paths to removed.
func (v *inventory) inputsOf(task control.RewriteTask, removed map[string]bool) (groups []*rewrittenGroup, _ error) {
	rewritable := v.byPath()
	for _, group := range task.Groups {
		g := &rewrittenGroup{}
		for i, input := range group.Inputs {
			file, found := rewritable[input.Path]
			if err := keyed.CheckLive(input.Path, v.copies[filename.Base(input.Path)] > 0); err != nil {
				return nil, err
			}
			switch {
			case !found || removed[input.Path]:
				return nil, fmt.Errorf("its input %.300q is named twice, "+
					"or an equality delete or an ORC or Avro delete file may apply to it", input.Path)
			case !reflect.DeepEqual(input.Lineage, file.lineage):
				return nil, fmt.Errorf("the rows of its input %.300q have gained other ids since it was planned",
					input.Path)
			case i > 0 && file.partition != g.partition:
				return nil, fmt.Errorf("its input %.300q is of another table partition than its group", input.Path)
			}
			removed[input.Path], g.partition, g.digests = true, file.partition, append(g.digests, input.Deletes)
			g.inputs = append(g.inputs,
				keyed.Input{Path: file.path, Rows: file.rows, Dropped: roaring64.New(), Deleted: roaring64.New()})
		}
		groups = append(groups, g)
	}
	if len(removed) == 0 {
		return nil, errors.New("it has no input")
	}
	return groups, nil
}

// readDeletes fills in the positions that the rewrite left out of each input, and those that are deleted now. It needs
// the task's snapshot only for the inputs that had deletes then, and have others now.
func (m *Maintainer) readDeletes(
	ctx context.Context, stores fileio.Stores, view table.Metadata, known *inventory, snapshotID int64,
	groups []*rewrittenGroup,
) error {
	var files []dest.DataFile
	var into []*roaring64.Bitmap
	var changed []*keyed.Input
	for _, g := range groups {
		for i := range g.inputs {
			input, now := &g.inputs[i], dest.DataFile{}
			if known.listing != nil {
				now, _ = known.listing.Find(input.Path)
				g.like, files, into = now.File, append(files, now), append(into, input.Deleted)
			}
			if g.digests[i] == digestOf(now) {
				input.Dropped = input.Deleted
			} else if g.digests[i] != "" {
				changed = append(changed, input)
			}
		}
	}
	if len(changed) > 0 {
		planned, err := m.listings.List(ctx, stores, view, snapshotID)
		if err != nil {
			return err
		}
		for _, input := range changed {
			then, live := planned.Find(input.Path)
			if !live || then.HasEqualityDeletes {
				return fmt.Errorf("its input %.300q could not be rewritten in snapshot %d", input.Path, snapshotID)
			}
			files, into = append(files, then), append(into, input.Dropped)
		}
	}
	read, err := posdelete.Read(ctx, stores, files)
	for i, positions := range read {
		into[i].Or(positions)
	}
	return err
}

// add takes a group's outputs from the start of outputs, and returns the rest. It leaves out an output all of whose
// rows have been deleted meanwhile.
func (r *Replacement) add(
	view table.Metadata, g *rewrittenGroup, outputs []iceberg.DataFile,
) (rest []iceberg.DataFile, _ error) {
	var missing int64
	for _, input := range g.inputs {
		missing += input.Rows - int64(input.Dropped.GetCardinality())
	}
	fields := snapshot.PartitionFields(view, g.partition.specID)
	var rows []int64
	for _, output := range outputs {
		if missing <= 0 {
			break
		}
		values, _ := snapshot.PartitionKey(output, fields)
		if g.partition != (tablePartition{int(output.SpecID()), values}) {
			return nil, fmt.Errorf("its output %.300q is not of its inputs' table partition", output.FilePath())
		}
		rows, missing = append(rows, output.Count()), missing-output.Count()
	}
	carried, err := keyed.Carry(g.inputs, rows)
	if err != nil {
		return nil, err
	}
	for i, dead := range carried {
		positions, gone := keyed.Supersede(nil, dead, rows[i])
		if gone {
			continue
		}
		r.Draft.Added = append(r.Draft.Added, outputs[i])
		if !positions.IsEmpty() {
			output := g.like
			output.Path, output.Rows, output.Bytes = outputs[i].FilePath(), rows[i], outputs[i].FileSizeBytes()
			r.Carried = append(r.Carried, Carried{output, positions})
		}
	}
	return outputs[len(rows):], nil
}

// unusedDeletes returns the delete files that apply to nothing once some data files have left. It need not name those
// that refer to one of these data files, since they leave with it.
func (v *inventory) unusedDeletes(removed map[string]bool) map[snapshot.DeleteID]bool {
	if v.listing == nil {
		return nil
	}
	unused := map[snapshot.DeleteID]bool{}
	for _, file := range v.listing.Unused() {
		unused[snapshot.IDOf(file)] = true
	}
	for _, path := range v.spread.unusedWithout(removed) {
		unused[snapshot.DeleteID{Path: path}] = true
	}
	return unused
}
