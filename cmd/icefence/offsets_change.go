package main

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/admin/offsets"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/render"
)

const changeHelp = `

Without --yes this is a dry run. The change is made by the coordinator, fenced like any commit, and shows in the audit.
If no coordinator leads, this command runs one for as long as the change takes.`

const restoreDeletedHelp = "bring back, as Kafka has them, rows that another engine deleted or updated"

func newReplayCommand(a *app) *cobra.Command {
	var from string
	var force, restoreDeleted bool
	cmd := &cobra.Command{
		Use:   "replay",
		Short: "Remove a table's rows from some point on, and read those records again",
		Long: `Remove a table's rows and dead letters from some point on, and read those records again. Use it to
repair bad data, to load dead letters after mending the table, to fill a new table, and after a table was rolled back
or replaced. Other tables of the topic are not written to twice. Without --table, or if the records were read under
other routing rules than today's, it concerns all the tables of the topic.

A replay that could bring back rows which another engine deleted or updated is refused, unless you add
--restore-deleted.` + changeHelp,
		Example: `  # What would a replay of the last two hours do?
  icefence offsets replay --config icefence.yaml --table web.clicks --from 2h

  # Fill a table that was added to the settings, or re-created
  icefence offsets replay --config icefence.yaml --table web.clicks --from earliest --yes

  # Bring back what a rollback removed
  icefence offsets replay --config icefence.yaml --table web.clicks --from ledger --yes

  # Load what passed while the settings named another table
  icefence offsets replay --config icefence.yaml --table web.clicks --from gaps --yes`,
	}
	cmd.Flags().StringVar(&from, "from", "",
		"read again from this `POSITION`: a time, a time ago, PARTITION:OFFSET,..., earliest, ledger, gaps or frontier")
	cmd.Flags().BoolVar(&force, "force", false,
		"replay even if Kafka has compacted records away or is about to delete them")
	cmd.Flags().BoolVar(&restoreDeleted, "restore-deleted", false, restoreDeletedHelp)
	return a.asChange(cmd, func() (planner, error) {
		position, err := positionFlag("from", from, offsets.Earliest, offsets.Ledger, offsets.Gaps, offsets.Frontier)
		return func(ctx context.Context, group offsets.Group, state *offsets.State) ([]offsets.Plan, error) {
			if state.AllArchived() {
				return nil, ledger.ErrArchiveReplay
			}
			selection := group.Config.Selection
			replay := offsets.Replay{
				Tables: selection.Tables, All: selection.MoreTables, From: position, Force: force,
				RestoreDeleted: restoreDeleted,
			}
			if len(replay.Tables) == 0 && !replay.All {
				return nil, usageErrorf("name the table to replay with --table")
			}
			return group.PlanReplay(ctx, state, replay)
		}, err
	})
}

func newSkipCommand(a *app) *cobra.Command {
	var to, record string
	cmd := &cobra.Command{
		Use:   "skip",
		Short: "Step over a record, or over offsets that Kafka has deleted",
		Long: "Move the frontier forward without writing the records in between. The tables record what was skipped." +
			changeHelp,
		Example: `  # One record that stops its partition
  icefence offsets skip --config icefence.yaml --topic clicks --record 3:18204 --yes

  # Accept that retention took records before they were read
  icefence offsets skip --config icefence.yaml --topic clicks --to earliest --yes`,
	}
	cmd.Flags().StringVar(&record, "record", "",
		"skip only the record at `PARTITION:OFFSET`, which must be at the frontier")
	cmd.Flags().StringVar(&to, "to", "",
		"go on from this `POSITION`: a time, a time ago, PARTITION:OFFSET,..., earliest or latest")
	return a.asChange(cmd, func() (planner, error) {
		if (to == "") == (record == "") {
			return nil, usageErrorf("give either --record or --to")
		}
		if record == "" {
			position, err := positionFlag("to", to, offsets.Earliest, offsets.Latest)
			return func(ctx context.Context, group offsets.Group, state *offsets.State) ([]offsets.Plan, error) {
				return onePlan(group.PlanSkip(ctx, state, position))
			}, err
		}
		records, ok := offsets.ParseOffsets(record)
		if !ok {
			return nil, usageErrorf("--record: %.100q is not PARTITION:OFFSET, such as 3:18204", record)
		}
		return func(ctx context.Context, group offsets.Group, state *offsets.State) ([]offsets.Plan, error) {
			return onePlan(group.PlanSkipRecords(ctx, state, records))
		}, nil
	})
}

func newRestartCommand(a *app) *cobra.Command {
	var from string
	var restoreDeleted bool
	cmd := &cobra.Command{
		Use:   "restart",
		Short: "Follow a topic that was re-created, truncated or moved to another cluster",
		Long: `Keep every row, and go on reading a topic whose offsets no longer mean what they did.
By default a new topic is read from its beginning, and a truncated partition from where it was cut.` + changeHelp,
		Example: `  icefence offsets restart --config icefence.yaml --topic clicks --yes

  # On a mirror, from the offsets that match the old frontier
  icefence offsets restart --config icefence.yaml --topic clicks --from 0:5120,1:4877 --yes`,
	}
	cmd.Flags().StringVar(&from, "from", "",
		"go on from this `POSITION`: a time, a time ago, PARTITION:OFFSET,..., earliest, latest or frontier")
	cmd.Flags().BoolVar(&restoreDeleted, "restore-deleted", false, restoreDeletedHelp)
	return a.asChange(cmd, func() (planner, error) {
		var start *offsets.Position
		if from != "" {
			position, err := positionFlag("from", from, offsets.Earliest, offsets.Latest, offsets.Frontier)
			if err != nil {
				return nil, err
			}
			start = &position
		}
		return func(ctx context.Context, group offsets.Group, state *offsets.State) ([]offsets.Plan, error) {
			return onePlan(group.PlanRestart(ctx, state, start, restoreDeleted))
		}, nil
	})
}

type planner func(context.Context, offsets.Group, *offsets.State) ([]offsets.Plan, error)

func onePlan(plan offsets.Plan, err error) ([]offsets.Plan, error) { return []offsets.Plan{plan}, err }

func positionFlag(flag, text string, names ...string) (offsets.Position, error) {
	if text == "" {
		return offsets.Position{},
			usageErrorf("--%s is not set; give a time, PARTITION:OFFSET, or one of %s", flag, strings.Join(names, ", "))
	}
	position, err := offsets.ParsePosition(text, time.Now(), names...)
	if err != nil {
		return position, usageErrorf("--%s: %w", flag, err)
	}
	return position, nil
}

type changeJSON struct {
	Applied bool       `json:"applied"`
	Changes []planJSON `json:"changes"`
}

type planJSON struct {
	Kind     control.MoveKind `json:"kind"`
	Topic    string           `json:"topic"`
	Frontier control.Offsets  `json:"frontier"`
	To       control.Offsets  `json:"to"`
	Tables   []string         `json:"tables,omitempty"`
	Keyed    []string         `json:"keyed_tables,omitempty"`
	Warnings []string         `json:"warnings,omitempty"`
}

const dryRunNotice = "This was a dry run, and nothing has changed. Add --yes to make the change."

// changeFlags are the flags of a command that is a dry run unless it is told otherwise.
type changeFlags struct {
	yes, dryRun bool
	timeout     time.Duration
}

func (f *changeFlags) register(cmd *cobra.Command) { f.registerWithTimeout(cmd, time.Hour) }

func (f *changeFlags) registerWithTimeout(cmd *cobra.Command, timeout time.Duration) {
	cmd.Flags().BoolVar(&f.yes, "yes", false, "make the change")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "only show the change, even with --yes")
	cmd.Flags().DurationVar(&f.timeout, "timeout", timeout, "stop waiting for the change after this `DURATION`")
}

func (f *changeFlags) apply() bool { return f.yes && !f.dryRun }

// asChange gives a command the steps that all moves share: read the flags, plan, show the plan, and apply
// it with --yes.
func (a *app) asChange(cmd *cobra.Command, readFlags func() (planner, error)) *cobra.Command {
	var flags changeFlags
	flags.register(cmd)
	cmd.Annotations = offsetsSettings
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		plan, err := readFlags()
		if err != nil {
			return err
		}
		return a.withState(cmd.Context(), func(ctx context.Context, group offsets.Group, state *offsets.State) error {
			plans, err := plan(ctx, group, state)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(ctx, flags.timeout)
			defer cancel()
			return a.change(ctx, group, plans, flags.apply())
		})
	}
	return cmd
}

func (a *app) change(ctx context.Context, group offsets.Group, plans []offsets.Plan, apply bool) error {
	out, result := a.textOutput(), changeJSON{Applied: apply}
	for _, plan := range plans {
		result.Changes = append(result.Changes,
			planJSON{plan.Kind, plan.Topic.Name, plan.Topic.Frontier, plan.To, plan.Tables, plan.Keyed, plan.Warnings})
		printPlan(out, plan)
	}
	done := func(plan offsets.Plan) {
		out.Linef("Done: topic %s is in generation %d.", plan.Topic.Name, plan.Topic.Generation+1)
	}
	if err := out.Err(); err != nil {
		return err // Nobody has seen the plan.
	}
	if !apply {
		out.Linef(dryRunNotice)
	} else if err := group.Apply(ctx, plans, done); err != nil {
		return err
	}
	if a.json {
		a.stdout.JSON(result)
	}
	return nil
}

// textOutput returns the printer for the plain output. With --json, it discards what it is given.
func (a *app) textOutput() *render.Printer {
	if a.json {
		return render.NewPrinter(io.Discard)
	}
	return a.stdout
}

func printPlan(out *render.Printer, plan offsets.Plan) {
	switch topic, count := plan.Topic.Name, counted(plan.Offsets(), "offset"); {
	case plan.Kind == control.Replay:
		removal := ""
		if tables := without(plan.Tables, slices.Concat(plan.Keyed, plan.Missing)); len(tables) > 0 {
			removal = " Their rows are removed from " + strings.Join(tables, ", ") + ", and written again."
		}
		out.Linef("Replay %s of topic %s.%s", count, topic, removal)
		if tables := without(plan.Keyed, plan.Missing); len(tables) > 0 {
			out.Linef("Their records are applied again to %s, where old values show until the replay has caught up.",
				strings.Join(tables, ", "))
		}
	case plan.Kind == control.Restart:
		out.Linef("Restart topic %s.", topic)
	case plan.Topic.Archive != "":
		out.Linef("Skip %s of topic %s. Their records will be in no object.", count, topic)
	default:
		out.Linef("Skip %s of topic %s. Their records will be in no table.", count, topic)
	}
	if len(plan.To) == 0 {
		out.Linef("The frontier stays where it is, and the tables are accepted as they are.")
	} else {
		out.Table(offsetChanges(plan.Topic.Frontier, plan.To), "PARTITION", "FRONTIER", "NEW FRONTIER")
	}
	printNotes(out, plan.Warnings)
	out.Blank()
}

func without(names, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}

// offsetChanges returns a table row for each partition of to, with its old and its new offset.
func offsetChanges(from, to control.Offsets) (rows [][]string) {
	for partition, next := range order.Of(to) {
		old, known := from[partition]
		rows = append(rows, []string{strconv.Itoa(int(partition)), offsetText(old, known), offsetText(next, true)})
	}
	return rows
}

func printNotes(out *render.Printer, notes []string) {
	for _, note := range notes {
		out.Linef("Note: %s", note)
	}
}
