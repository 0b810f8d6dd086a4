package dest

import (
	"context"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// Maintainer does the part of upkeep that commits nothing.
// Each call loads the table for itself, and may run beside a Swap.
type Maintainer interface {
	// Plan chooses files to rewrite. It leaves each task's ID empty. No task is too large for a control event.
	Plan(ctx context.Context, table string, request ledger.PlanRequest) ([]control.RewriteTask, error)

	// Prepare works out the retype that makes some changes of type.
	Prepare(ctx context.Context, table string, changes []control.TypeChange) (ledger.Prepared, error)

	// PlanJob is Plan for a retype or a redrive. It wraps a [ledger.Refusal] if the job cannot go on as it is.
	PlanJob(ctx context.Context, table string, request ledger.JobPlanRequest) (ledger.JobPlan, error)

	// Purge deletes the files of the expired snapshots whose grace period is over.
	Purge(ctx context.Context, table string) error

	// Sweep purges, and then deletes orphans: the group's files from before the stored cut-off that no snapshot refers
	// to, not even an expired snapshot that is in its grace period. It reads the cut-off and the snapshots from one
	// version of the metadata. It returns how many files it deleted, even with an error.
	Sweep(ctx context.Context, table string) (int, error)
}

// UpkeepStats is a table's size, and what upkeep would do to it.
type UpkeepStats struct {
	Enabled bool
	// Limits says, in words for the user, why upkeep or a part of it is off.
	Limits []string
	// Snapshots counts the snapshots of all branches. Files and Bytes are the live data files of the group's branch.
	Snapshots, Files int
	Bytes            int64
	// DeleteFiles counts that branch's delete files and deletion vectors.
	DeleteFiles int
	// InGrace counts the expired snapshots that still keep their files.
	InGrace int

	// The remaining fields say what one run would do now, and are only set in a forecast.

	// WouldMerge counts the data files that would be merged, and WouldMergeBytes their bytes. WouldWrite counts the
	// files that would replace them.
	WouldMerge, WouldWrite int
	WouldMergeBytes        int64
	// WouldDrop counts the deleted rows in those data files.
	WouldDrop int64
	// WouldExpire counts snapshots, and WouldRelease the data and metadata files that only they reach.
	WouldExpire, WouldRelease int
	// WouldSweep counts the orphans that would be deleted.
	WouldSweep int
}
