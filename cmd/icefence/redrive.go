package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/icefence/icefence/internal/admin"
	"github.com/icefence/icefence/internal/admin/letters"
	"github.com/icefence/icefence/internal/admin/preview"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/redrive"
	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/status"
)

// stayAdvice explains the reasons to stay that no dead letter has stored.
var stayAdvice = map[string]string{
	redrive.NotRouted:   "`when`, `drop-if`, `table` or `topic` now keeps these records out",
	redrive.Redacted:    "they may lack fields that their rows need; a replay reads the whole records from Kafka",
	redrive.Uncommitted: "the group has not passed their offsets",
	redrive.BeforeStart: "their keyed table began after them, and may have missed their keys' deletes; replay them",
	redrive.Crowded:     "a batch had rows for too many table partitions; redrive again",
	redrive.Restarted:   "their topic was restarted, so a keyed table cannot rank them; produce them again",
	redrive.Erased:      "they could bring back rows that another engine deleted; see `icefence offsets replay --help`",
	redrive.NoOrigin:    "they or their table lack _kafka, so it cannot be told whether they are rows already",
	redrive.Repeated:    "another dead letter has the same offset; redrive again",
	redrive.Stopped:     "they would stop their topic; the log of a dry run or of the worker says why",
}

func newRedriveCommand(a *app) *cobra.Command {
	var yes, stop bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "redrive",
		Short: "Turn the dead letters that now fit into rows",
		Long: `Run stored dead letters through their pipelines again. Those that now fit become rows, exactly once
and with their original _kafka, and leave their dead-letter table. The others stay, and are counted by cause. No file of
good rows is rewritten, and Kafka need not have the records any longer.

It covers the dead-letter table of --table, or else those of the configured pipelines, each with all its topics.

Without --yes this is a dry run with this command's settings. With --yes the group's coordinator and workers do the
work under their own settings, so restart them first if you have changed any. Where there is none of either, this
command stands in.`,
		Example: `  # How many would fit now?
  icefence dead-letters redrive --config icefence.yaml

  icefence dead-letters redrive --config icefence.yaml --table web.clicks --yes`,
		Annotations: featuredSettings("brokers", "group", "table", "topic", "dir", "catalog", "warehouse"),
		RunE: a.withSettings(config.NeedKafka|config.NeedCatalog, func(ctx context.Context, cfg *config.Config) error {
			if len(cfg.Pipelines) == 0 {
				return usageErrorf("a redrive needs the pipelines; give the group's --config")
			}
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			return a.useCatalog(ctx, cfg, func(lake *catalog.Catalog) error {
				table := a.settings["table"]
				tables, exists, err := letters.Redrivable(ctx, lake, cfg, table == "")
				switch {
				case err != nil:
					return err
				case table != "" && !exists && !cfg.Selection.MoreTables:
					return errNoLetters(table)
				case stop:
					return a.cancelRedrives(ctx, cfg, lake, tables)
				}
				return a.redrive(ctx, cfg, lake, tables, yes)
			})
		}),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "carry out the redrive")
	cmd.Flags().BoolVar(&stop, "cancel", false, "end a redrive that is under way; the rows that it has added stay")
	cmd.MarkFlagsMutuallyExclusive("yes", "cancel")
	timeoutFlag(cmd, &timeout, 6*time.Hour, "stop waiting after this `DURATION`")
	return cmd
}

func (a *app) cancelRedrives(
	ctx context.Context, cfg *config.Config, lake *catalog.Catalog, tables map[string]ledger.Head,
) error {
	maps.DeleteFunc(tables, func(_ string, head ledger.Head) bool { return letters.RedriveOf(head) == "" })
	if len(tables) == 0 {
		return errors.New("no redrive is under way")
	}
	return a.useClient(ctx, cfg, func(client admin.Client) error {
		if err := letters.Cancel(ctx, client, lake, tables); err != nil {
			return err
		}
		a.printResult(map[string]any{"cancelled": order.Keys(tables)}, "The redrive of %s has ended. A record may be "+
			"both a row and a dead letter until the next redrive.", status.List(order.Keys(tables)))
		return nil
	})
}

func (a *app) redrive(
	ctx context.Context, cfg *config.Config, lake *catalog.Catalog, tables map[string]ledger.Head, yes bool,
) error {
	results := []letters.Redriven{}
	var failure error
	err := a.runRedrive(ctx, cfg, lake, tables, yes, func(result letters.Redriven) {
		results = append(results, result)
		if result.Error != "" {
			failure = errors.Join(failure, fmt.Errorf("table %s: %s", result.StoredIn, result.Error))
		}
	})
	switch {
	case a.json:
		a.stdout.JSON(map[string]any{"dry_run": !yes, "tables": results})
	case len(tables) == 0:
		a.stdout.Linef("There are no dead letters.")
	case len(results) > 0:
		a.printRedrive(results, yes)
	}
	return errors.Join(err, failure)
}

func (a *app) runRedrive(
	ctx context.Context, cfg *config.Config, lake *catalog.Catalog, tables map[string]ledger.Head, yes bool,
	done func(letters.Redriven),
) error {
	progress, closeProgress := a.jobProgress("bytes of dead letters read")
	defer closeProgress()
	if yes && len(tables) > 0 {
		return a.useClient(ctx, cfg, func(client admin.Client) error {
			return letters.Redrive(ctx, client, lake, tables, progress, done)
		})
	}
	for table, head := range order.Of(tables) {
		result, err := preview.Redrive(ctx, cfg, lake, table, head, a.log, progress)
		if err != nil {
			return fmt.Errorf("table %s: %w", table, err)
		}
		done(result)
	}
	return nil
}

func (a *app) printRedrive(results []letters.Redriven, yes bool) {
	left, stayed := "would be redriven", "would stay"
	if yes {
		left, stayed = "redriven", "stayed"
	}
	var advised []string
	for _, result := range results {
		var total int64
		var rows [][]string
		for _, cause := range result.Stayed {
			total += cause.Count
			rows = append(rows,
				[]string{render.Count(cause.Count), cmp.Or(cause.Table, "-"), cause.Reason, cmp.Or(cause.Column, "-")})
			if stayAdvice[cause.Reason] != "" && !slices.Contains(advised, cause.Reason) {
				advised = append(advised, cause.Reason)
			}
		}
		a.stdout.Section()
		a.stdout.Linef("%s: %s %s, %s %s",
			result.StoredIn, counted(result.Redriven, "dead letter"), left, render.Count(total), stayed)
		for table, gain := range order.Of(result.Tables) {
			a.stdout.Linef("  %s", describeGain(table, gain))
		}
		if len(rows) > 0 {
			a.stdout.Table(rows, "STAY", "TABLE", "REASON", "COLUMN")
		}
	}
	if len(advised) > 0 || !yes {
		a.stdout.Section()
	}
	for _, reason := range advised {
		a.stdout.Linef("%s: %s.", reason, stayAdvice[reason])
	}
	if !yes {
		a.stdout.Linef("This was a dry run with this command's settings; running workers use their own. " +
			"Add --yes to carry it out.")
	}
}

func describeGain(table string, gain *letters.Gain) string {
	text := counted(gain.Rows, "row") + " for " + table
	if gain.Created {
		text += ", which would be created"
	} else if len(gain.Changed) > 0 {
		text += ", with new or changed columns: " + status.List(gain.Changed)
	}
	if gain.Rescued > 0 {
		text += "; " + counted(gain.Rescued, "value") + " would be rescued"
	}
	return text
}
