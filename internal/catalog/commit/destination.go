// Package commit is the pinned commit: it turns one [ledger.Change] into one snapshot and one catalog call.
package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/backend"
	"github.com/icefence/icefence/internal/catalog/branch"
	"github.com/icefence/icefence/internal/catalog/deletes"
	"github.com/icefence/icefence/internal/catalog/listing"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/catalog/upkeep"
	"github.com/icefence/icefence/internal/erasure"
	"github.com/icefence/icefence/internal/filename"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/status"
)

// Destination is a catalog's tables as one group's coordinator sees them.
type Destination struct {
	Catalog *backend.Catalog
	progress.Writer
	Maintainer *upkeep.Maintainer
	Deletes    *deletes.Tracker
	Listings   *listing.Cache
	Log        zerolog.Logger
	// Objection says why the group must not commit to a table that a Kafka Connect sink writes, or returns "".
	Objection func(table string, head ledger.Head) string

	// handover is set by [Destination.ForHandover].
	handover bool
}

// ForHandover returns a destination that can record a takeover or a handback even if Objection objects to the table.
// For such a table it still refuses the files that an earlier coordinator had decided on.
func (d Destination) ForHandover() Destination {
	d.handover = true
	return d
}

// refusalError matches an error of package ledger, but has its own text, since that error's text would mislead.
type refusalError struct {
	kind   error
	reason string
}

func (e *refusalError) Error() string { return e.reason }
func (e *refusalError) Unwrap() error { return e.kind }

// version is what [ledger.Head.Version] holds.
type version struct {
	table backend.Table
	// view is the metadata as the branch sees it.
	view     table.Metadata
	cutoffMs int64
	erased   erasure.Record
}

// Load is [Destination.Head] for a coordinator. It refuses a table that Objection objects to, so that the coordinator
// does not start its topics.
func (d Destination) Load(ctx context.Context, name string) (ledger.Head, error) {
	head, err := d.Head(ctx, name)
	if err != nil || d.handover {
		return head, err
	}
	if objection := d.Objection(name, head); objection != "" {
		return ledger.Head{}, &refusalError{ledger.ErrUnreadable, objection}
	}
	return head, nil
}

// Head reads a table's current head.
func (d Destination) Head(ctx context.Context, name string) (ledger.Head, error) {
	loaded, err := d.Catalog.Load(ctx, name)
	if err != nil {
		return ledger.Head{}, err
	}
	if err := loaded.Stores.CheckWritable(loaded.Metadata); err != nil {
		return ledger.Head{}, fmt.Errorf("table %s: %w", name, err)
	}
	view, err := d.View(name, loaded.Metadata)
	if err != nil {
		return ledger.Head{}, err
	}
	files := loaded.Stores.IO(ctx)
	position, err := progress.Find(files, view, d.Group)
	if err != nil {
		return ledger.Head{}, fmt.Errorf("table %s: %w", name, err)
	}
	erased, err := deletes.Find(files, view, d.Group, position)
	if err != nil {
		return ledger.Head{}, fmt.Errorf("table %s: %w", name, err)
	}
	head := position.Head(loaded.Metadata)
	head.History = historyOf(view, loaded.Bytes)
	head.Upkeep = d.Maintainer.Policy(name, view).Upkeep
	head.State.CutoffMs = max(head.State.CutoffMs, progress.CutoffMs(view, d.Group))
	head.Version = &version{loaded, view, head.State.CutoffMs, erased}
	return head, nil
}

func historyOf(view table.Metadata, size int64) status.History {
	history := status.History{MetadataBytes: size}
	for s := range progress.Ancestry(view, view.CurrentSnapshot()) {
		history.Since, history.Snapshots = time.UnixMilli(s.TimestampMs).UTC(), history.Snapshots+1
	}
	return history
}

// Swap tries once to commit the change on exactly that head. It never deletes a file of the change.
func (d Destination) Swap(ctx context.Context, name string, head ledger.Head, change ledger.Change) error {
	base, ok := head.Version.(*version)
	if !ok || base.table.Name != name {
		return fmt.Errorf("table %s: the head was not loaded from it", name)
	}
	// Any commit hides the sink's commits from later loads, so only the moves of a handover may pass an objection.
	onlyMoves := !slices.ContainsFunc(change.Steps, func(step ledger.Step) bool { return step.Move == nil })
	if objection := d.Objection(name, head); objection != "" && (!d.handover || !onlyMoves) {
		return fmt.Errorf("%w: %s", ledger.ErrBadFiles, objection)
	}
	// The cut-off never falls, since files below it may already be deleted.
	change.State.CutoffMs = max(change.State.CutoffMs, base.cutoffMs)
	parent := snapshot.Base{
		Stores: base.table.Stores, Log: d.Log.With().Str("table", name).Logger(), Meta: base.view,
		Owner: filename.OwnerOf(d.Group, base.view.TableUUID().String()), NotBeforeMs: change.State.CutoffMs,
		Merge: d.Maintainer.Policy(name, base.view).Enabled,
	}
	erased, needed, err := d.erasures(ctx, base, change.Steps)
	if err != nil {
		return fmt.Errorf("table %s: %w", name, err)
	}
	schemas, err := d.schemaChangeOf(ctx, base, change.Steps)
	if err != nil {
		return fmt.Errorf("table %s: %w", name, err)
	}
	change.State.Retyped = schemas.retyped
	commit := d.describe(change, head.Number+1)
	files := newValidator(parent.Stores, parent.Meta, parent.Owner, base.cutoffMs)
	var draft snapshot.Draft
	if change.State.Key != nil {
		draft, commit.Keyed, err = d.draftOfKeyed(ctx, base, files, change)
	} else {
		draft, err = d.draftOf(ctx, base, files, change.Steps)
	}
	var next *table.Snapshot
	if err == nil {
		var summary map[string]string
		summary, draft.Header = summaryOf(commit, change, base.view)
		next, err = snapshot.Write(ctx, parent, draft, summary)
	}
	switch {
	case errors.Is(err, errUnknownID):
		err = d.blameIfCurrent(ctx, base.table, err)
	case errors.Is(err, fs.ErrNotExist) && len(commit.Moves) > 0:
		err = d.blameIfCurrent(ctx, base.table,
			fmt.Errorf("its metadata names files that are gone, as that of an old backup may; "+
				"restore newer metadata, or drop the table and replay it from earliest: %w", err))
	case err != nil && len(change.Steps) == 1 && change.Steps[0].Rewrite != nil:
		err = giveUp(err)
	}
	if err != nil {
		return fmt.Errorf("table %s: %w", name, err)
	}
	d.Maintainer.WarnOfGrowth(name, base.view, base.table.Bytes, commit.Number)
	next.SchemaID = &schemas.currentID
	requirements, updates := snapshot.Updates(base.view, next)
	requirements, updates = append(requirements, schemas.requirements...), append(schemas.updates, updates...)
	if len(draft.Deletes) > 0 && base.view.Version() < 3 {
		requirements = append(requirements, sameFormatVersion(base.view))
	}
	properties := commit.Property(branch.Name(base.view), next)
	maps.Copy(properties, deletes.Property(base.view, erased, commit, next))
	maps.Copy(properties, deletes.OthersProperties(parent.Stores.IO(ctx), base.view, head.Others, next))
	after, err := d.Maintainer.Commit(ctx, upkeep.Commit{
		Base: base.table, View: base.view, Requirements: requirements, Summary: next.Summary.Properties, Needed: needed,
		ExpireOnly: commit.Upkeep == progress.Expiry,
		Updates:    append(updates, table.NewSetPropertiesUpdate(properties)),
	})
	// Offsets are committed on this answer alone, so the answer is checked.
	if err == nil && after.Metadata.SnapshotByID(next.SnapshotID) == nil {
		return fmt.Errorf("table %s: the catalog confirmed the commit, but its answer lacks the new snapshot; "+
			"check any proxy in front of it", name)
	}
	return err
}

// summaryOf detaches no entries during a rolling upgrade. A group that has begun to detach them goes on, since a new
// leader or a stand-in may know of no worker.
func summaryOf(commit progress.Commit, change ledger.Change, view table.Metadata) (summary, header map[string]string) {
	head := view.CurrentSnapshot()
	begun := progress.IsDetached(head)
	if begun {
		by, _ := progress.GroupOf(head)
		begun = by == commit.Group
	}
	if change.MayDetach || begun {
		return commit.Detached()
	}
	return commit.Summary(), nil
}

func (d Destination) draftOf(
	ctx context.Context, base *version, files *validator, steps []ledger.Step,
) (snapshot.Draft, error) {
	var draft snapshot.Draft
	for _, step := range steps {
		switch {
		case step.Append != nil:
			draft.Later = append(draft.Later, files.dataFiles(ctx, step.Append.Files))
		case step.Resolution != nil:
			return snapshot.Draft{}, errors.New("a resolution must be the last step of a keyed table's change")
		case len(steps) > 1:
			return snapshot.Draft{}, errors.New("only appends may share a change")
		case step.Rewrite != nil && step.Rewrite.Task.Redrive != nil:
			return draftOfRedrive(ctx, files, *step.Rewrite)
		case step.Rewrite != nil:
			return d.draftOfCompaction(ctx, base, files, *step.Rewrite)
		case step.Move != nil && step.Move.Kind == control.Replay:
			draft, err := draftOfReplay(ctx, base.table.Name, files, step)
			if err != nil {
				err = fmt.Errorf("remove the rows of topic %s for a replay: %w", step.Move.Topic, err)
			}
			return draft, err
		case step.Retype != nil:
			draft.SameRows = step.Retype.Finish
		case step.Move == nil && !step.Expire && !step.Gaps && !step.Job:
			return snapshot.Draft{}, errors.New("the change has an empty step")
		}
	}
	return draft, nil
}

// blameIfCurrent makes an error final only if the head is still current.
// Otherwise the cause may be a schema change or an expiry since the load.
func (d Destination) blameIfCurrent(ctx context.Context, base backend.Table, cause error) error {
	current, err := d.Catalog.Load(ctx, base.Name)
	switch {
	case err != nil:
		return err
	case current.Location != base.Location:
		return fmt.Errorf("it changed after it was loaded: %w", cause)
	}
	return fmt.Errorf("%w: %w", ledger.ErrBadFiles, cause)
}

func (d Destination) describe(change ledger.Change, number int64) progress.Commit {
	commit := progress.Commit{
		Group: d.Group, Number: number, Coordinator: change.Coordinator, Round: change.Round, State: change.State,
	}
	for _, step := range change.Steps {
		switch {
		case step.Move != nil:
			commit.Moves = append(commit.Moves, *step.Move)
		case step.Job:
			commit.Upkeep = progress.Job
		case step.Retype != nil && step.Retype.Finish:
			commit.Upkeep = progress.RetypeFinish
		case step.Retype != nil:
			commit.Upkeep = progress.RetypeBegin
		case step.Rewrite != nil && step.Rewrite.Task.Retype != nil:
			commit.Upkeep = progress.RetypeRewrite
		case step.Rewrite != nil && step.Rewrite.Task.Redrive != nil:
			commit.Redrive = true
		case step.Rewrite != nil:
			commit.Upkeep = progress.Compaction
		case step.Expire:
			commit.Upkeep = progress.Expiry
		case step.Append != nil:
			topic := step.Append.Topic
			commit.Redrive = commit.Redrive || step.Append.Files.RedrivenOnto != nil
			for _, span := range step.Append.Ranges {
				commit.Ranges = append(commit.Ranges, progress.Range{
					Topic: topic, Generation: change.State.Topics[topic].Generation,
					Partition: span.Partition, From: span.From, To: span.To,
				})
			}
		}
	}
	commit.Ranges = joinAdjacent(commit.Ranges)
	return commit
}

// joinAdjacent merges adjacent ranges, which keeps a summary small. It keeps overlaps, so that the audit finds them.
func joinAdjacent(ranges []progress.Range) []progress.Range {
	bySource := func(a, b progress.Range) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Generation, b.Generation),
			cmp.Compare(a.Partition, b.Partition))
	}
	slices.SortFunc(ranges, func(a, b progress.Range) int {
		return cmp.Or(bySource(a, b), cmp.Compare(a.From, b.From))
	})
	var joined []progress.Range
	for _, next := range ranges {
		if last := len(joined) - 1; last >= 0 && bySource(joined[last], next) == 0 && joined[last].To == next.From {
			joined[last].To = next.To
		} else {
			joined = append(joined, next)
		}
	}
	return joined
}
