package replay

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/catalog/deletes"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/tablefmt"
)

// errNoDeadLetters ends a redrive.
const errNoDeadLetters ledger.Refusal = "it does not have the columns of a dead-letter table"

// NewRedrivePlan returns a plan in which any live file may lose dead letters.
func NewRedrivePlan(ctx context.Context, stores fileio.Stores, meta table.Metadata) (p *Plan, err error) {
	p = &Plan{Removed: map[string]bool{}, meta: meta}
	if head := meta.CurrentSnapshot(); head != nil {
		p.live, err = deletes.LiveFiles(ctx, stores, meta, head.SnapshotID)
	}
	p.undecided = maps.Clone(p.live)
	return p, err
}

// PlanRedrive returns a redrive's next tasks. The oldest files go first, since a change may need its predecessor.
func PlanRedrive(
	ctx context.Context, name string, stores fileio.Stores, meta table.Metadata, owner filename.Owner,
	request ledger.JobPlanRequest,
) (plan ledger.JobPlan, _ error) {
	if !tablefmt.HoldsDeadLetters(meta.CurrentSchema()) {
		return plan, errNoDeadLetters
	}
	p, err := NewRedrivePlan(ctx, stores, meta)
	if err != nil {
		return plan, err
	}
	// Format version 1 has no sequence numbers, so the times in the files' names take their place.
	plan.Sequence = meta.LastSequenceNumber() + 1
	if meta.Version() == 1 {
		plan.Sequence = meta.LastUpdatedMillis() + 1
	}
	for _, path := range request.Skip {
		delete(p.undecided, path)
	}
	sequences := map[string]int64{}
	for path, task := range p.undecided {
		sequence, own := owner.CreatedMs(path)
		if meta.Version() > 1 {
			sequence = *cmp.Or(task.DataSequenceNumber, new(int64))
		}
		if !own || sequence < cmp.Or(request.Sequence, plan.Sequence) {
			sequences[path], plan.Bytes = sequence, plan.Bytes+task.File.FileSizeBytes()
		}
	}
	paths := slices.SortedFunc(maps.Keys(sequences), func(a, b string) int {
		return cmp.Or(cmp.Compare(sequences[a], sequences[b]), cmp.Compare(a, b))
	})
	plan.Tasks, err = p.tasks(name, paths, request.Tasks)
	for i := range plan.Tasks {
		plan.Tasks[i].Redrive = new(*request.Job.Redrive)
	}
	return plan, err
}
