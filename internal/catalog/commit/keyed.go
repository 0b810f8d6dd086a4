package commit

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/backend"
	"github.com/icefence/icefence/internal/catalog/listing"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

// draftOfKeyed is [Destination.draftOf] for a keyed table. For a change that may delete rows, it also returns what an
// audit needs to know of it.
func (d Destination) draftOfKeyed(
	ctx context.Context, base *version, files *validator, change ledger.Change,
) (snapshot.Draft, *progress.Keyed, error) {
	steps := change.Steps
	var last ledger.Step
	if len(steps) > 0 {
		last = steps[len(steps)-1]
	}
	switch {
	case last.Append != nil:
		return snapshot.Draft{}, nil, errors.New("it is keyed, but the change has no resolution")
	case last.Move != nil && len(steps) == 1:
		// A replay removes no row: a key's row is replaced when its records are read again.
		return snapshot.Draft{}, nil, nil
	case last.Resolution == nil && last.Rewrite == nil:
		draft, err := d.draftOf(ctx, base, files, steps)
		return draft, nil, err
	}
	var snapshotID int64
	if current := base.view.CurrentSnapshot(); current != nil {
		snapshotID = current.SnapshotID
	}
	live, err := d.Listings.List(ctx, base.table.Stores, base.view, snapshotID)
	if err != nil {
		return snapshot.Draft{}, nil, err
	}
	if last.Rewrite != nil {
		draft, err := d.draftOf(ctx, base, files, steps)
		return draft, describeKeyed(live, draft, control.KeyCounts{}), err
	}
	if problem := progress.KeyProblem(base.view, *change.State.Key); problem != "" {
		return snapshot.Draft{}, nil, &refusalError{ledger.ErrUnreadable, problem}
	}
	draft, err := draftOfUpdates(ctx, files, live, steps[:len(steps)-1], last.Resolution.Files)
	return draft, describeKeyed(live, draft, last.Resolution.Counts), err
}

func describeKeyed(live *listing.Listing, draft snapshot.Draft, counts control.KeyCounts) *progress.Keyed {
	described := &progress.Keyed{KeyCounts: counts, ForeignDeletes: len(draft.RemovedDeletes) > 0}
	for path := range draft.Outdated() {
		file, _ := live.Find(path)
		for _, deletes := range file.Deletes {
			if deletes.ReferencedDataFile != "" {
				described.Outdates++
			}
			described.ForeignDeletes = described.ForeignDeletes || !filename.OfAnyOwner(deletes.Path)
		}
	}
	return described
}

// sameFormatVersion keeps position delete files out of a table that has just been upgraded to format version 3.
// Iceberg's own requirements cannot say that.
func sameFormatVersion(base table.Metadata) backend.Check {
	return func(current table.Metadata) error {
		if current.Version() != base.Version() {
			return fmt.Errorf("its format version has changed from %d to %d", base.Version(), current.Version())
		}
		return nil
	}
}
