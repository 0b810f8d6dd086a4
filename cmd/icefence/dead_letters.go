package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/icefence/icefence/internal/admin/letters"
	"github.com/icefence/icefence/internal/admin/offsets"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/suggest"
)

const (
	maxExampleWidth = 200
	// maxPrintedCauses bounds the causes of one group in text.
	maxPrintedCauses = 50
)

type lettersJSON struct {
	*letters.Group
	// Replay is the command that reads these records again, and with them all later records of their partitions.
	Replay string `json:"replay"`
	// Redrive is the command that makes rows of those of the table's dead letters that now fit.
	Redrive string `json:"redrive"`
}

func newDeadLettersCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead-letters",
		Short: "List the records that did not become rows, by reason and column",
		Long: `List dead letters by table, topic and reason, and within those by column or other cause, each with its
newest example. Mend the cause first: with the listed retype, in the table, or in the settings of every worker.
Then run the listed redrive, which needs only the dead letters, or the replay, which reads Kafka again.

It covers --table, else the configured pipelines, else every dead-letter table in the catalog.`,
		Example: `  icefence dead-letters --dir ./lake

  icefence dead-letters --config icefence.yaml --table web.clicks

  # Every dead letter, in full
  icefence show --dir ./lake --table web.clicks_dead_letters --limit 100 --json`,
		Annotations: featuredSettings("table", "topic", "dir", "catalog", "warehouse"),
		RunE:        a.withCatalog(a.listDeadLetters),
	}
	cmd.AddCommand(newRedriveCommand(a))
	return cmd
}

func (a *app) listDeadLetters(ctx context.Context, cfg *config.Config, lake *catalog.Catalog) error {
	table := a.settings["table"]
	names, err := letters.Tables(ctx, lake, cfg, table == "")
	if err != nil {
		return err
	}
	groups, exists, err := letters.List(ctx, lake, cfg, names)
	if table != "" && !exists && err == nil && !cfg.Selection.MoreTables {
		return errNoLetters(table)
	}
	listed := []lettersJSON{}
	for _, group := range groups {
		if a.settings["topic"] == "" || slices.Contains(cfg.Selection.Topics, group.Topic) {
			if err := group.AddRetypes(ctx, lake, &cfg.Deployment, a.groupFlags(cfg)); err != nil {
				a.log.Warn().Err(err).Msg("cannot tell whether a retype would help")
			}
			listed = append(listed, lettersJSON{group, a.replayCommand(cfg, group), a.redriveCommand(cfg, group)})
		}
	}
	switch {
	case a.json:
		a.stdout.JSON(map[string]any{"dead_letters": listed})
	case len(listed) > 0:
		a.printDeadLetters(listed)
	case err == nil:
		a.stdout.Linef("There are no dead letters.")
	}
	return err
}

func errNoLetters(table string) error {
	return fmt.Errorf("there is no table %s, and no dead letters of it; check --table", table)
}

// replayCommand returns the command that replays a group. It omits --yes, so that the command first shows its plan.
func (a *app) replayCommand(cfg *config.Config, group *letters.Group) string {
	// A replay needs the routing rules, to include the other tables that the records may move to.
	settings := "--config " + suggest.ShellWord(cmp.Or(a.configFile, "FILE"))
	if a.configFile == "" && group.Table != "" {
		brokers, name := cmp.Or(strings.Join(cfg.Brokers, ","), "HOST:PORT"), cmp.Or(cfg.Group, "GROUP")
		settings = fmt.Sprintf("--brokers %s --group %s %s",
			suggest.ShellWord(brokers), suggest.ShellWord(name), catalogFlags(cfg))
	}
	return fmt.Sprintf("icefence offsets replay %s --topic %s --table %s --from %s",
		settings, suggest.ShellWord(group.Topic), suggest.ShellWord(cmp.Or(group.Table, group.StoredIn)),
		offsets.FormatOffsets(group.From))
}

// redriveCommand needs the pipelines, which only the group's own file is sure to have.
func (a *app) redriveCommand(cfg *config.Config, group *letters.Group) string {
	command := "icefence dead-letters redrive --config FILE"
	if a.configFile != "" {
		command = "icefence dead-letters redrive " + a.groupFlags(cfg)
	}
	if group.Table != "" {
		command += " --table " + suggest.ShellWord(group.Table)
	}
	return command
}

func (a *app) printDeadLetters(listed []lettersJSON) {
	var total int64
	for _, group := range listed {
		a.printLetters(group.Group, true)
		a.stdout.Linef("  redrive  %s", group.Redrive)
		a.stdout.Linef("  replay   %s", group.Replay)
		total += group.Count
	}
	a.stdout.Section()
	a.stdout.Linef("%s. Mend the cause, then redrive or replay. Each command shows its plan, and --yes carries it out.",
		counted(total, "dead letter"))
}

// printLetters describes a group of dead letters. stored is false for a preview, whose dead letters are in no table.
func (a *app) printLetters(group *letters.Group, stored bool) {
	target := "for table " + group.Table
	if group.Table == "" {
		target = "with no table"
	}
	a.stdout.Section()
	a.stdout.Linef("%s: %s of topic %s %s", group.Reason, counted(group.Count, "dead letter"), group.Topic, target)
	if stored {
		a.stdout.Linef("  stored   in %s, produced from %s to %s",
			group.StoredIn, render.Time(group.Oldest), render.Time(group.Newest))
	}
	printed := group.Causes[:min(len(group.Causes), maxPrintedCauses)]
	rest := group.Count
	for _, cause := range printed {
		if cause.Column != "" {
			a.stdout.Linef("  column   %s: %s", cause.Column, counted(cause.Count, "dead letter"))
		} else if cause.Count < group.Count {
			a.stdout.Linef("  cause    %s like this one", counted(cause.Count, "dead letter"))
		}
		a.printExample(cause.Example)
		if cause.Retype != "" {
			a.stdout.Linef("  retype   %s", cause.Retype)
		}
		rest -= cause.Count
	}
	if len(printed) == 0 {
		a.printExample(group.Example)
	} else if rest > 0 {
		a.stdout.Linef("  others   %s of other causes; --json lists up to 1,000 causes", counted(rest, "dead letter"))
	}
}

func (a *app) printExample(example letters.Example) {
	a.stdout.Linef("  example  partition %d, offset %d: %s", example.Partition, example.Offset, example.Message)
	if example.Key != nil {
		a.stdout.Linef("  key      %s", render.Clip(string(example.Key), maxExampleWidth))
	}
	if example.Value != nil {
		a.stdout.Linef("  value    %s", render.Clip(string(example.Value), maxExampleWidth))
	}
	switch {
	case example.Redacted && example.Value == nil:
		a.stdout.Linef("  redacted only the position is kept: " +
			"the record could not be read far enough to leave out fields")
	case example.Redacted:
		a.stdout.Linef("  redacted the value lacks what columns.include and columns.exclude leave out")
	}
}
