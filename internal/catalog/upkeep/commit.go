package upkeep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/internal/catalog/backend"
	"github.com/icefence/icefence/internal/catalog/branch"
)

const (
	// An ordinary commit expires snapshots once a fifteenth of the table's snapshots are due, or once fullBatch are. It
	// expires at most maxBatch.
	batchDivisor = 15
	fullBatch    = 100
	maxBatch     = 500

	// keptMetadataFiles replaces Iceberg's default of 100, since each metadata file repeats every snapshot.
	keptMetadataFiles = 10

	// upkeepTimeout bounds how long upkeep can delay an ordinary commit.
	upkeepTimeout = 15 * time.Second
	firstPause    = 10 * time.Second
	longestPause  = time.Hour
)

var errRetentionChanged = errors.New("a tag, a branch or the table's retention has changed")

// Commit is one pinned commit, as it would be without upkeep.
type Commit struct {
	Base backend.Table
	// View is Base's metadata as the written branch sees it.
	View         table.Metadata
	Requirements []table.Requirement
	Updates      []table.Update
	// Summary is the summary of the new snapshot in Updates. Upkeep may add to it.
	Summary iceberg.Properties
	// Needed are snapshots that must not expire yet.
	Needed []int64
	// ExpireOnly marks a commit that is made only to expire snapshots. It expires all that are due.
	ExpireOnly bool
}

// upkeepUpdates is the upkeep that is added to a commit.
type upkeepUpdates struct {
	expiry
	properties iceberg.Properties
}

// Commit sends a commit with the upkeep that is due and, if that fails, again without it.
// Both attempts have the same requirements, so at most one lands. An ExpireOnly commit gets no second attempt.
func (m *Maintainer) Commit(ctx context.Context, c Commit) (backend.Table, error) {
	name := c.Base.Name
	state := m.state(name)
	upkeep := m.dueUpkeep(c, state)
	maps.Copy(c.Summary, upkeep.copied)
	if err := m.recordExpiry(ctx, c, upkeep.snapshots); err != nil {
		if c.ExpireOnly {
			return backend.Table{}, fmt.Errorf("table %s: %w", name, err)
		}
		state.noteResult(err, m.Now())
		m.warn(name, "no snapshot is expired", err)
		upkeep = upkeepUpdates{}
	}
	if len(upkeep.snapshots)+len(upkeep.refs)+len(upkeep.properties) == 0 {
		return m.catalog.Commit(ctx, c.Base, c.Requirements, c.Updates)
	}

	after, refusal := m.commitWith(ctx, c, upkeep)
	isFirst := state.noteResult(refusal, m.Now())
	if refusal == nil {
		if err := m.restoreRefs(ctx, c, upkeep.expiry, after); err != nil {
			m.warn(name, "the table changed while snapshots expired; check that a tag or branch made just now is there",
				err)
		}
	}
	// A tag or another branch may just have moved.
	lostRace := errors.Is(refusal, errRetentionChanged) || isFirst && errors.Is(refusal, table.ErrCommitFailed)
	err := refusal
	if refusal != nil && !c.ExpireOnly && ctx.Err() == nil {
		if after, err = m.catalog.Commit(ctx, c.Base, c.Requirements, c.Updates); err != nil {
			err = fmt.Errorf("%w; and without upkeep: %w", refusal, err)
		} else if !lostRace {
			m.warn(name, "the catalog took a commit only without its upkeep, which will be tried again; "+
				"if the catalog does its own, set upkeep.enabled to false, "+
				"and if it forbids a property, set catalog.omit-properties", refusal)
		}
	}
	return after, err
}

func (m *Maintainer) recordExpiry(ctx context.Context, c Commit, snapshots []int64) error {
	if len(snapshots) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, upkeepTimeout)
	defer cancel()
	if err := m.writeRecord(ctx, c, snapshots); err != nil {
		return fmt.Errorf("write the expiry record: %w", err)
	}
	return nil
}

func (m *Maintainer) dueUpkeep(c Commit, state *tableState) upkeepUpdates {
	name := c.Base.Name
	policy := m.Policy(name, c.View)
	if !policy.collects || !c.ExpireOnly && state.isPaused(m.Now()) {
		return upkeepUpdates{}
	}
	due, err := expirable(c.View, c.Base.Bytes, policy, m.Now().UnixMilli())
	// Snapshots after a needed one stay too, so that the history has no hole.
	if i := slices.IndexFunc(due.snapshots, func(id int64) bool { return slices.Contains(c.Needed, id) }); i >= 0 {
		due.snapshots = due.snapshots[:i]
	}
	if !c.ExpireOnly {
		if len(due.snapshots) < min(fullBatch, due.total/batchDivisor) {
			due = expiry{copied: due.copied}
		}
		due.snapshots = due.snapshots[:min(len(due.snapshots), maxBatch)]
	}
	if err == nil && len(due.snapshots) > 0 {
		err = checkOthers(c.Base.Metadata, m.writer.Group)
	}
	if err != nil {
		m.warn(name, "no snapshot is expired", err)
		due = expiry{}
	}
	return upkeepUpdates{due, m.missingProperties(c.View)}
}

// missingProperties returns the properties that make commits delete old metadata files, except those that the table
// already sets. It returns none until the table has keptMetadataFiles such files.
func (m *Maintainer) missingProperties(meta table.Metadata) iceberg.Properties {
	if len(slices.Collect(meta.PreviousFiles())) < keptMetadataFiles {
		return nil
	}
	own := meta.Properties()
	wanted := iceberg.Properties{table.MetadataDeleteAfterCommitEnabledKey: "true"}
	// If the table is set to keep old metadata files, leave the length of the metadata log, which names them, as it is.
	if own.GetBool(table.MetadataDeleteAfterCommitEnabledKey, true) {
		wanted[table.MetadataPreviousVersionsMaxKey] = strconv.Itoa(keptMetadataFiles)
	}
	maps.DeleteFunc(wanted, func(key, _ string) bool {
		_, set := own[key]
		return set || m.catalog.Omits(key)
	})
	return wanted
}

func (m *Maintainer) commitWith(ctx context.Context, c Commit, upkeep upkeepUpdates) (backend.Table, error) {
	requirements, updates := slices.Clone(c.Requirements), slices.Clone(c.Updates)
	// Removing a snapshot silently removes any tag or branch that has been moved to it meanwhile, so every other ref is
	// pinned.
	for name, ref := range c.View.Refs() {
		if name != branch.Name(c.View) {
			requirements = append(requirements, table.AssertRefSnapshotID(name, &ref.SnapshotID))
		}
	}
	requirements = append(requirements, backend.Check(func(current table.Metadata) error {
		return m.recheck(c, upkeep, current)
	}))
	for _, name := range upkeep.refs {
		updates = append(updates, table.NewRemoveSnapshotRefUpdate(name))
	}
	updates = append(updates, m.catalog.RemoveSnapshots(upkeep.snapshots)...)
	if len(upkeep.properties) > 0 {
		updates = append(updates, table.NewSetPropertiesUpdate(upkeep.properties))
	}
	if !c.ExpireOnly {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, upkeepTimeout)
		defer cancel()
	}
	return m.catalog.Commit(ctx, c.Base, requirements, updates)
}

// recheck looks for changes that Iceberg's requirements cannot express: a new tag, and new properties.
func (m *Maintainer) recheck(c Commit, upkeep upkeepUpdates, current table.Metadata) error {
	view, err := branch.View(current, branch.Name(c.View))
	if err != nil {
		return err
	}
	policy := m.Policy(c.Base.Name, view)
	due, err := expirable(view, c.Base.Bytes, policy, m.Now().UnixMilli())
	if err != nil || !policy.collects || !due.covers(upkeep.expiry) ||
		len(upkeep.properties) > 0 && !maps.Equal(upkeep.properties, m.missingProperties(view)) {
		return errRetentionChanged
	}
	return nil
}

func (s *tableState) isPaused(now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return now.Before(s.resumes)
}

// noteResult updates the pause after a commit with upkeep. It reports whether this is the first refusal in a row.
func (s *tableState) noteResult(refusal error, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if refusal == nil {
		s.pause = 0
	} else {
		s.pause = min(max(2*s.pause, firstPause), longestPause)
	}
	s.resumes = now.Add(s.pause)
	return s.pause == firstPause
}
