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

const maxExampleWidth = 200

type lettersJSON struct {
	*letters.Group
	// Replay is the command that reads these records again, and with them all later records of their partitions.
	Replay string `json:"replay"`
}

func newDeadLettersCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead-letters",
		Short: "List the records that did not become rows, by reason",
		Long: `List dead letters by table, topic and reason, each group with its newest example and the command that
reads its records again. Mend the cause first: in the table, or in the settings of every worker.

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
		return fmt.Errorf("there is no table %s, and no dead letters of it; check --table", table)
	}
	listed := []lettersJSON{}
	for _, group := range groups {
		if a.settings["topic"] == "" || slices.Contains(cfg.Selection.Topics, group.Topic) {
			listed = append(listed, lettersJSON{group, a.replayCommand(cfg, group)})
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

// replayCommand returns the command that replays a group. It omits --yes, so that the command first shows its plan.
func (a *app) replayCommand(cfg *config.Config, group *letters.Group) string {
	// A replay needs the routing rules, to include the other tables that the records may move to.
	settings := "--config " + suggest.ShellWord(cmp.Or(a.configFile, "FILE"))
	if a.configFile == "" && group.Table != "" {
		brokers, name := cmp.Or(strings.Join(cfg.Brokers, ","), "HOST:PORT"), cmp.Or(cfg.Group, "GROUP")
		settings = fmt.Sprintf("--brokers %s --group %s %s", suggest.ShellWord(brokers), suggest.ShellWord(name), catalogFlags(cfg))
	}
	return fmt.Sprintf("icefence offsets replay %s --topic %s --table %s --from %s",
		settings, suggest.ShellWord(group.Topic), suggest.ShellWord(cmp.Or(group.Table, group.StoredIn)),
		offsets.FormatOffsets(group.From))
}

func (a *app) printDeadLetters(listed []lettersJSON) {
	var total int64
	for _, group := range listed {
		a.printLetters(group.Group, true)
		a.stdout.Linef("  replay   %s", group.Replay)
		total += group.Count
	}
	a.stdout.Section()
	a.stdout.Linef("%s. Mend the cause before you replay; the command shows its plan, and --yes carries it out.",
		counted(total, "dead letter"))
}

// printLetters describes a group of dead letters. stored is false for a preview, whose dead letters are in no table.
func (a *app) printLetters(group *letters.Group, stored bool) {
	target := "for table " + group.Table
	if group.Table == "" {
		target = "with no table"
	}
	a.stdout.Section()
	example := group.Example
	a.stdout.Linef("%s: %s of topic %s %s", group.Reason, counted(group.Count, "dead letter"), group.Topic, target)
	if stored {
		a.stdout.Linef("  stored   in %s, produced from %s to %s",
			group.StoredIn, render.Time(group.Oldest), render.Time(group.Newest))
	}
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
