package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/backend"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

const (
	manySnapshots = 2000
	// A table has many small files if it has more than manyFiles files, and their average size is below smallAverage.
	manyFiles    = 5000
	smallAverage = 8 << 20
	// growthCheckEvery is the number of commits between two checks.
	growthCheckEvery = 100
)

// WarnOfGrowth warns if a table has too much metadata or too many small files, and upkeep is not allowed to reduce
// them. size is that of the metadata, and number is that of the group's commit.
func (m *Maintainer) WarnOfGrowth(name string, view table.Metadata, size, number int64) {
	if number%growthCheckEvery != 1 {
		return
	}
	policy := m.Policy(name, view)
	limits := strings.Join(policy.limits, "; ")
	why := limits
	if policy.collects {
		why = "see the table's history.expire properties, and the retention of its branches"
	}
	if count := len(view.Snapshots()); count > max(manySnapshots, 2*policy.settings.SnapshotCount) {
		m.warn(name, "the table has many snapshots, which slows every commit and query",
			fmt.Errorf("%d are kept: %s", count, why))
	}
	if limit := m.catalog.MetadataLimit(); limit > 0 && size > limit/5*4 {
		m.warn(name, "the table's metadata is near the size at which the catalog refuses commits",
			fmt.Errorf("it has %d of %d bytes: %s", size, limit, why))
	}
	if head := view.CurrentSnapshot(); !policy.Compact && head != nil && head.Summary != nil {
		files := head.Summary.Properties.GetInt64(snapshot.TotalDataFiles, 0)
		bytes := head.Summary.Properties.GetInt64(snapshot.TotalBytes, math.MaxInt64)
		if files > manyFiles && bytes/files < smallAverage {
			m.warn(name, "the table has many small files, which slows queries",
				fmt.Errorf("%d hold %d bytes: %s", files, bytes, limits))
		}
	}
}

// Stats measures a table and, with forecast, what upkeep would do to it now. It changes nothing.
func (m *Maintainer) Stats(ctx context.Context, name string, forecast bool) (stats dest.UpkeepStats, err error) {
	err = m.withFreshTable(ctx, name, func(loaded backend.Table, view table.Metadata) error {
		policy := m.Policy(name, view)
		stats = dest.UpkeepStats{Enabled: policy.Enabled, Limits: policy.limits, Snapshots: len(view.Snapshots())}
		due, held := expirable(view, loaded.Bytes, policy, m.Now().UnixMilli())
		if held == nil && len(due.snapshots) > 0 {
			held = checkOthers(loaded.Metadata, m.writer.Group)
		}
		if held != nil {
			due, stats.Limits = expiry{}, append(stats.Limits, "no snapshot is expired, since "+held.Error())
		}
		records, err := readRecords(ctx, loaded)
		if err != nil {
			return err
		}
		stats.InGrace = len(expiredIn(records, idsOf(snapshotFilesOf(view))))
		totals, err := snapshot.Measure(loaded.Stores.IO(ctx), view.CurrentSnapshot())
		stats.Files, stats.Bytes, stats.DeleteFiles = totals.DataFiles, totals.Bytes, totals.DeleteFiles
		if err != nil || !forecast {
			return err
		}
		return m.forecast(ctx, loaded, view, due, &stats)
	})
	return stats, err
}

func (m *Maintainer) forecast(
	ctx context.Context, loaded backend.Table, view table.Metadata, due expiry, stats *dest.UpkeepStats,
) error {
	all := ledger.PlanRequest{Tasks: math.MaxInt, Before: m.Now()}
	tasks, files, err := m.plan(ctx, loaded.Name, loaded.Stores, view, all)
	countRewrites(tasks, files, stats)
	count := func(total *int) func([]string) error {
		return func(locations []string) error {
			*total += len(locations)
			return nil
		}
	}
	stats.WouldExpire = len(due.snapshots)
	h := history{view: view}
	h.gone, h.kept = splitByID(snapshotFilesOf(view), setOf(due.snapshots))
	return errors.Join(err,
		m.releasedBy(ctx, loaded.Stores, h, count(&stats.WouldRelease)),
		m.orphans(ctx, loaded, view, math.MaxInt64, count(&stats.WouldSweep)))
}

func countRewrites(tasks []control.RewriteTask, files []dataFile, stats *dest.UpkeepStats) {
	deleted := map[string]int64{}
	for _, file := range files {
		deleted[file.path] = file.deleted
	}
	for _, task := range tasks {
		for _, group := range task.Groups {
			var live int64
			for _, input := range group.Inputs {
				stats.WouldMerge, stats.WouldMergeBytes = stats.WouldMerge+1, stats.WouldMergeBytes+input.Bytes
				stats.WouldDrop, live = stats.WouldDrop+deleted[input.Path], live+input.Rows-deleted[input.Path]
			}
			if live > 0 {
				stats.WouldWrite += 1 + int((live-1)/cmp.Or(task.FileRows, live))
			}
		}
	}
}
