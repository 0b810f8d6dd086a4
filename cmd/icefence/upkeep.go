package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/icefence/icefence/internal/admin"
	"github.com/icefence/icefence/internal/admin/audit"
	"github.com/icefence/icefence/internal/admin/upkeep"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/render"
)

func newUpkeepCommand(a *app) *cobra.Command {
	var dryRun bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "upkeep",
		Short: "Merge small files, expire snapshots and remove orphans, now",
		Long: `Merge all small files, drop deleted rows, expire snapshots and remove orphans, in --table or else in the
configured tables, each with its dead letters and its deletes table. A running group does all this by itself, a
little at a time.

The group's coordinator does the work, under its own settings, and its workers merge the files. Where there is
none of either, this command stands in, so give it the group's settings. --dry-run needs only the catalog.`,
		Example: `  icefence upkeep --config icefence.yaml
  icefence upkeep --dir ./lake --table web.clicks --dry-run`,
		Annotations: featuredSettings("brokers", "group", "table", "dir", "catalog", "warehouse"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			needs := config.NeedCatalog
			if !dryRun {
				needs |= config.NeedKafka
			}
			cfg, err := a.load(needs, map[string]string{"topic": admin.AnyTopic})
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			return a.upkeep(ctx, cfg, dryRun)
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show what would be done")
	timeoutFlag(cmd, &timeout, 6*time.Hour, "stop waiting after this `DURATION`")
	return cmd
}

func (a *app) upkeep(ctx context.Context, cfg *config.Config, dryRun bool) error {
	if len(cfg.Selection.Tables) == 0 && !cfg.Selection.MoreTables {
		return usageErrorf("nothing names a table; give --table, or the group's --config")
	}
	if cfg.Group == "" {
		if err := a.inferGroup(ctx, cfg); err != nil {
			return err
		}
	}
	return a.useCatalog(ctx, cfg, func(lake *catalog.Catalog) error {
		tables, err := upkeep.Tables(ctx, lake, cfg)
		if err != nil {
			return err
		}
		results := []upkeep.Result{}
		var failure error
		done := func(result upkeep.Result) {
			results = append(results, result)
			a.printUpkeep(result)
			if result.Error != "" {
				failure = errors.Join(failure, fmt.Errorf("table %s: %s", result.Table, result.Error))
			}
		}
		if dryRun {
			err = upkeep.Forecast(ctx, lake, tables, done)
		} else {
			err = a.useClient(ctx, cfg, func(client admin.Client) error {
				return upkeep.Run(ctx, client, lake, tables, done)
			})
		}
		if a.json {
			a.stdout.JSON(map[string]any{"dry_run": dryRun, "tables": results})
		} else if dryRun && len(results) > 0 {
			a.stdout.Linef("This was a dry run, and nothing has changed.")
		}
		return errors.Join(err, failure)
	})
}

// inferGroup sets the group to the only one that has committed to the tables. Only a dry run may lack a group.
func (a *app) inferGroup(ctx context.Context, cfg *config.Config) error {
	return a.useCatalog(ctx, cfg, func(lake *catalog.Catalog) error {
		groups, err := audit.Groups(ctx, lake, cfg)
		if err != nil {
			return err
		}
		if len(groups) != 1 {
			return usageErrorf("%s committed to the tables; choose one with --group, as `icefence audit` lists them",
				counted(len(groups), "group"))
		}
		cfg.Group = groups[0]
		return nil
	})
}

// printUpkeep prints text as soon as a table is done. JSON is printed at the end.
func (a *app) printUpkeep(table upkeep.Result) {
	if a.json {
		return
	}
	line := func(label, text string) { a.stdout.Linef("  %-13s %s", label, text) }
	merged, orphans := counted(table.Merged, "file"), counted(table.Orphans, "orphan")
	if table.Merged > 0 {
		merged += " into " + strconv.Itoa(table.Written)
	}
	a.stdout.Linef("Table %s", table.Table)
	if table.After == nil {
		line("Has", describeSize(table.Before))
		line("Would merge", merged)
		if table.Dropped > 0 {
			line("Would drop", counted(int(table.Dropped), "deleted row"))
		}
		line("Would expire", counted(*table.Expired, "snapshot"))
		line("Would remove", orphans)
	} else {
		line("Had", describeSize(table.Before))
		line("Merged", merged)
		line("Removed", orphans)
		line("Has", describeSize(*table.After))
		if held := table.After.InGrace; held > 0 {
			line("Keeps", "the files of "+counted(held, "expired snapshot")+", until upkeep.grace-period is over")
		}
	}
	for _, note := range table.Notes {
		line("Note", note)
	}
}

func describeSize(s upkeep.Size) string {
	files := counted(s.Files, "data file") + " of " + render.Size(s.Bytes)
	if s.DeleteFiles > 0 {
		files += ", " + counted(s.DeleteFiles, "delete file")
	}
	return files + ", and " + counted(s.Snapshots, "snapshot")
}
