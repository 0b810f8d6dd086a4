package upkeep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/catalog/backend"
	"github.com/icefence/icefence/internal/catalog/progress"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

const (
	// The first batch is small, so that a short-lived process makes progress.
	// Later batches grow, since larger ones need fewer reads.
	firstPurgeBatch   = fullBatch
	largestPurgeBatch = 6400
	// abandonedAfter is the age at which an incomplete record is assumed to have no writer any more.
	abandonedAfter = 24 * time.Hour
)

// Purge starts the grace period of the expiries that have happened, and deletes the files of the expiries whose period
// is over.
func (m *Maintainer) Purge(ctx context.Context, name string) error {
	deleting := m.state(name).deleting
	if err := deleting.Acquire(ctx, 1); err != nil {
		return err
	}
	defer deleting.Release(1)
	return m.purge(ctx, name)
}

func (m *Maintainer) purge(ctx context.Context, name string) error {
	shape, err := m.catalog.LoadHeads(ctx, name, 0)
	if errors.Is(err, ledger.ErrNoTable) {
		return nil
	}
	if err != nil || !m.Policy(name, shape.Metadata).collects {
		return err
	}
	records, err := listRecords(ctx, shape)
	if err != nil {
		return fmt.Errorf("table %s: %w", name, err)
	}
	fresh := slices.DeleteFunc(slices.Clone(records), func(l *recordFile) bool { return len(l.stamps) > 0 })
	if len(fresh) == 0 && !slices.ContainsFunc(records, func(l *recordFile) bool { return m.isOver(name, l) }) {
		return nil
	}
	return m.withFreshTable(ctx, name, func(loaded backend.Table, view table.Metadata) error {
		if may, err := m.mayDelete(name, view); !may {
			return err
		}
		if err := m.stampEnded(ctx, loaded, fresh); err != nil {
			return err
		}
		return m.deleteDue(ctx, loaded, view)
	})
}

// mayDelete forbids deletion after a rollback, when unreferenced files may hold the only copy of some records.
func (m *Maintainer) mayDelete(name string, view table.Metadata) (bool, error) {
	position, err := progress.FindBrief(view, m.writer.Group)
	return err == nil && !position.RolledBack && m.Policy(name, view).collects, err
}

// stampEnded starts the grace period of the records whose commit has landed or can no longer land. The records must
// have been listed before the table was loaded. The period cannot start when a record is written, because the writing
// process may freeze before it sends the commit.
func (m *Maintainer) stampEnded(ctx context.Context, loaded backend.Table, records []*recordFile) error {
	now := m.Now()
	return inParallel(ctx, slices.Values(records), func(ctx context.Context, l *recordFile) error {
		if err := l.read(ctx, loaded.Stores); err != nil {
			return err
		}
		ended := headOf(loaded.Metadata, l.Branch) != l.Head
		if l.Version == 0 {
			ended = now.Sub(time.UnixMilli(l.CreatedMs)) > abandonedAfter
		}
		if !ended {
			return nil
		}
		return l.stamp(ctx, loaded.Stores, now.UnixMilli())
	})
}

// isOver reports whether a record's grace period has ended.
// It uses the current setting, but never shortens the period that another group chose.
func (m *Maintainer) isOver(name string, l *recordFile) bool {
	graceMs := m.settings(name).GracePeriod.Milliseconds()
	if l.Group != m.writer.Group {
		graceMs = max(graceMs, l.GraceMs)
	}
	return len(l.stamps) > 0 && m.Now().UnixMilli()-slices.Max(l.stamps) >= graceMs
}

func (m *Maintainer) deleteDue(ctx context.Context, loaded backend.Table, view table.Metadata) error {
	records, err := readRecords(ctx, loaded)
	if err != nil {
		return err
	}
	var due, waiting []*recordFile
	for _, l := range records {
		// If the table's metadata was restored to a version from before the expiry, it lacks the later snapshots, and
		// those may need these files.
		if restored := view.LastUpdatedMillis() < l.UpdatedMs; m.isOver(loaded.Name, l) && !restored {
			due = append(due, l)
		} else {
			waiting = append(waiting, l)
		}
	}
	kept := snapshotFilesOf(view)
	for size := firstPurgeBatch; len(due) > 0; size = min(4*size, largestPurgeBatch) {
		var batch []*recordFile
		for count := 0; len(due) > 0 && count < size; due = due[1:] {
			batch, count = append(batch, due[0]), count+len(due[0].Snapshots)
		}
		// A snapshot may be in several records, or still in the table, since a commit may fail.
		known := idsOf(kept)
		h := history{view: view, kept: kept, held: expiredIn(slices.Concat(due, waiting), known)}
		h.gone = expiredIn(batch, known)
		deleted := 0
		err := m.releasedBy(ctx, loaded.Stores, h, func(locations []string) error {
			count, err := removeAll(ctx, loaded.Stores, locations)
			deleted += count
			return err
		})
		if err == nil {
			err = inParallel(ctx, slices.Values(batch), func(ctx context.Context, l *recordFile) error {
				return l.remove(ctx, loaded.Stores)
			})
		}
		if err != nil {
			return err
		}
		m.log.Debug().Str("table", loaded.Name).Int("snapshots", len(h.gone)).Int("files", deleted).
			Msg("deleted the files of expired snapshots")
	}
	return nil
}
