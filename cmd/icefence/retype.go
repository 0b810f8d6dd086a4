package main

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/spf13/cobra"

	"github.com/icefence/icefence/internal/admin"
	"github.com/icefence/icefence/internal/admin/retyping"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/service"
	"github.com/icefence/icefence/internal/typename"
)

type retypeFlags struct {
	changeFlags
	column, to, unit string
	cancel           bool
}

type retypeJSON struct {
	Applied bool `json:"applied"`
	*retyping.Plan
}

func newRetypeCommand(a *app) *cobra.Command {
	var flags retypeFlags
	cmd := &cobra.Command{
		Use:   "retype",
		Short: "Change a column's type, and convert its stored and rescued values",
		Long: `Change a column's type while records keep landing. The table's files are rewritten, and the
rescued values that fit the new type move into the column. Readers see the old column until they see the whole new one.
If a stored value would be lost, nothing is changed. Iceberg's promotions rewrite nothing, unless rescued values move.

Without --yes this is a dry run, which reads the column and needs only the catalog. The group's coordinator and workers
do the work; where there is none of either, this command stands in. If it is interrupted, the retype goes on whenever
the group runs, and the same command follows it again.`,
		Example: `  # What would it take?
  icefence retype --config icefence.yaml --table shop.orders --column price --to 'decimal(12,2)'

  # Numbers that are times
  icefence retype --config icefence.yaml --table web.clicks --column seen --to timestamptz --unit ms --yes

  # End the retype that is under way
  icefence retype --config icefence.yaml --table web.clicks --cancel`,
		Annotations: featuredSettings("brokers", "group", "table", "dir", "catalog", "warehouse"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			to, err := flags.check()
			if err != nil {
				return err
			}
			needs := config.NeedCatalog
			if flags.apply() || flags.cancel && !flags.dryRun {
				needs |= config.NeedKafka
			}
			cfg, err := a.load(needs, map[string]string{"topic": admin.AnyTopic})
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), flags.timeout)
			defer cancel()
			return a.retype(ctx, cfg, flags, to)
		},
	}
	cmd.Flags().StringVar(&flags.column, "column", "", "the column's full `NAME`, such as price or items.element.price")
	cmd.Flags().StringVar(&flags.to, "to", "", "the new `TYPE`, written as in columns.types")
	cmd.Flags().StringVar(&flags.unit, "unit", "",
		"the `UNIT` of numbers that stand for times: s, ms, us or ns (default from columns.units)")
	cmd.Flags().BoolVar(&flags.cancel, "cancel", false, "end the table's retype, and leave the column as it was")
	flags.registerWithTimeout(cmd, 24*time.Hour)
	return cmd
}

// check returns the new type, which is nil with --cancel.
func (f retypeFlags) check() (iceberg.Type, error) {
	switch {
	case f.cancel:
		return nil, nil
	case f.column == "" || f.to == "":
		return nil, usageErrorf("give --column and --to, as in --column price --to double")
	case f.unit != "" && column.UnitNamed(f.unit) == column.NoUnit:
		return nil, usageErrorf("--unit: %.20q is not s, ms, us or ns", f.unit)
	}
	to, err := typename.Parse(f.to)
	if err != nil {
		return nil, usageErrorf("--to: %w", err)
	}
	return to, nil
}

func (a *app) retype(ctx context.Context, cfg *config.Config, flags retypeFlags, to iceberg.Type) error {
	if len(cfg.Selection.Tables) != 1 || cfg.Selection.MoreTables {
		return usageErrorf("name one table with --table")
	}
	if cfg.Group == "" {
		if err := a.inferGroup(ctx, cfg); err != nil {
			return err
		}
	}
	service.LimitMemory(cfg.Memory)
	return a.useCatalog(ctx, cfg, func(lake *catalog.Catalog) error {
		table := cfg.Selection.Tables[0]
		if flags.cancel {
			return a.cancelRetype(ctx, cfg, lake, table, flags)
		}
		reading := a.progress("bytes read")
		planner := retyping.Planner{Config: cfg, Catalog: lake, Table: table, Progress: reading.Update}
		plan, err := planner.Plan(ctx, flags.column, to, flags.unit)
		reading.Close()
		if err != nil {
			return err
		}
		out := a.textOutput()
		printRetype(out, plan)
		switch err = plan.Loss(); {
		case err != nil:
		case out.Err() != nil:
			return out.Err() // Nobody has seen the plan.
		case !flags.apply():
			out.Linef(dryRunNotice)
		default:
			err = a.applyRetype(ctx, cfg, lake, plan)
		}
		if a.json {
			a.stdout.JSON(retypeJSON{flags.apply() && err == nil, plan})
		}
		return err
	})
}

func (a *app) applyRetype(ctx context.Context, cfg *config.Config, lake *catalog.Catalog, plan *retyping.Plan) error {
	var err error
	if plan.NeedsCoordinator() {
		progress, done := a.jobProgress("bytes rewritten")
		err = a.useClient(ctx, cfg, func(client admin.Client) error { return plan.Run(ctx, client, lake, progress) })
		done()
	} else {
		err = plan.Evolve(ctx, lake.Tables())
	}
	if err == nil {
		a.textOutput().Linef("Done: column %s of table %s has the type %s.", plan.Column, plan.Table, plan.To)
	}
	return err
}

func (a *app) cancelRetype(
	ctx context.Context, cfg *config.Config, lake *catalog.Catalog, table string, flags retypeFlags,
) error {
	head, err := retyping.Running(ctx, lake, table, flags.column)
	if err != nil {
		return err
	}
	outcome := "would be cancelled"
	if !flags.dryRun {
		progress, done := a.jobProgress("bytes rewritten")
		outcome = "is cancelled, and the column is as it was"
		err = a.useClient(ctx, cfg, func(client admin.Client) error {
			return retyping.Cancel(ctx, client, lake, table, head, progress)
		})
		done()
	}
	if change := head.State.Job.Retype.Changes[0]; err == nil {
		result := map[string]any{"cancelled": !flags.dryRun, "table": table, "column": change.Column, "to": change.To}
		a.printResult(result, "The retype of column %s of table %s to %s %s.", change.Column, table, change.To, outcome)
	}
	return err
}

func printRetype(out *render.Printer, plan *retyping.Plan) {
	line := func(label, format string, args ...any) { out.Linef("  %-10s %s", label, fmt.Sprintf(format, args...)) }
	out.Linef("Column %s of table %s", plan.Column, plan.Table)
	line("Type", "%s -> %s", plan.From, plan.To)
	if plan.Unit != "" {
		line("Unit", "%s", plan.Unit)
	}
	for _, field := range plan.Fields {
		line("Field id", "%d -> %d (%s)", field.OldID, field.NewID, field.Name)
	}
	switch plan.Method {
	case retyping.Rewrite:
		line("Rewrites", "%s of %s", counted(plan.Files, "data file"), render.Size(plan.Bytes))
	case retyping.Promote:
		line("Rewrites", "nothing: Iceberg promotes the column, which keeps its field id")
	case retyping.Keep:
		line("Rewrites", "nothing: the column has that type, and will no longer widen by itself")
	case retyping.Follow:
		line("Rewrites", "are under way; with --yes, this command follows them")
	}
	if values := plan.Values; values != nil {
		line("Stored", "%s converted, %s lost", counted(values.Converted, "value"), render.Count(values.Lost))
		line("Rescued", "%s moved into the column, %s left",
			counted(values.Moved, "value"), render.Count(values.Stayed))
		for _, example := range values.Examples {
			where := ""
			if at := example.Origin; at != nil {
				where = fmt.Sprintf(" (topic %s, partition %d, offset %d)", at.Topic, at.Partition, at.Offset)
			}
			line("Would lose", "%s = %s%s", example.Path, example.Value, where)
		}
	}
	printNotes(out, plan.Notes)
	out.Blank()
}
