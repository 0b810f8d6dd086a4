// Package upkeep has a group's coordinator take tables through all of upkeep at once, or forecasts what that would do.
package upkeep

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/admin"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
)

// Result is what upkeep did to one table, or would do.
type Result struct {
	Table  string `json:"table"`
	Before Size   `json:"before"`
	After  *Size  `json:"after,omitempty"`
	// Merged counts the data files that were replaced, and Written the files that replaced them. Only a forecast has
	// Expired.
	Merged  int  `json:"merged"`
	Written int  `json:"written"`
	Expired *int `json:"expired,omitempty"`
	// Dropped counts the deleted rows that would leave their files. Only a forecast has it.
	Dropped int64    `json:"dropped,omitempty"`
	Orphans int      `json:"orphans"`
	Notes   []string `json:"notes,omitempty"`
	Error   string   `json:"error,omitempty"`
}

// Size counts a table's live data files and its snapshots.
type Size struct {
	Files     int   `json:"files"`
	Bytes     int64 `json:"bytes"`
	Snapshots int   `json:"snapshots"`
	// DeleteFiles includes deletion vectors.
	DeleteFiles int `json:"delete_files,omitempty"`
	// InGrace counts the expired snapshots that still keep their files.
	InGrace int `json:"in_grace,omitempty"`
}

func sizeOf(stats dest.UpkeepStats) Size {
	return Size{
		Files: stats.Files, Bytes: stats.Bytes, Snapshots: stats.Snapshots, DeleteFiles: stats.DeleteFiles,
		InGrace: stats.InGrace,
	}
}

// Tables returns the heads of the selected tables and their side tables, if the group has committed to them.
func Tables(ctx context.Context, lake *catalog.Catalog, cfg *config.Config) (map[string]ledger.Head, error) {
	selected, err := admin.SelectedTables(ctx, lake, cfg)
	if err != nil {
		return nil, err
	}
	var unrouted []string
	if cfg.HasTemplate() {
		unrouted = cfg.UnroutedTables()
	}
	heads := map[string]ledger.Head{}
	for _, name := range admin.WithSideTables(cfg, selected, unrouted...) {
		switch head, err := lake.Head(ctx, name); {
		case errors.Is(err, ledger.ErrNoTable):
		case err != nil:
			return nil, err
		case head.State.Epoch > 0:
			heads[name] = head
		}
	}
	if len(heads) == 0 {
		return nil, fmt.Errorf("group %s has committed to none of the tables (%.500s); check `group` and `table`",
			cfg.Group, fmt.Sprint(selected))
	}
	return heads, nil
}

// Forecast calls done with what upkeep would do to each table. It changes nothing.
func Forecast(ctx context.Context, lake *catalog.Catalog, tables map[string]ledger.Head, done func(Result)) error {
	for table := range order.Of(tables) {
		stats, err := lake.UpkeepStats(ctx, table, true)
		if err != nil {
			return err
		}
		done(Result{
			Table: table, Before: sizeOf(stats), Notes: stats.Limits, Dropped: stats.WouldDrop,
			Merged: stats.WouldMerge, Written: stats.WouldWrite, Orphans: stats.WouldSweep, Expired: &stats.WouldExpire,
		})
	}
	return nil
}

// Run requests the upkeep of one table after another, and calls done after each.
// This process runs a coordinator if none leads, and merges the files if the group has no workers.
func Run(
	ctx context.Context, client admin.Client, lake *catalog.Catalog, tables map[string]ledger.Head, done func(Result),
) error {
	before := map[string]Size{}
	for table := range tables {
		stats, err := lake.UpkeepStats(ctx, table, false)
		if err != nil {
			return err
		}
		before[table] = sizeOf(stats)
	}
	return client.WithRewriter(ctx, lake, tables, func(session *admin.Session, worker string) error {
		for table := range order.Of(tables) {
			request := control.UpkeepRequest{ID: uuid.NewString(), Table: table, Worker: worker}
			answer, err := session.Upkeep(ctx, request)
			if err != nil {
				return fmt.Errorf("stopped waiting for the upkeep of table %s, which is safe to repeat: %w", table, err)
			}
			stats, err := lake.UpkeepStats(ctx, table, false)
			if err != nil {
				return err
			}
			result := Result{
				Table: table, Before: before[table], After: new(sizeOf(stats)),
				Merged: answer.Merged, Written: answer.Written, Orphans: answer.Orphans, Error: answer.Error,
			}
			if stats.Enabled {
				result.Notes = stats.Limits
			}
			done(result)
		}
		return nil
	})
}
