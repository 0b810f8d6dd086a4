package main

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/admin"
	"github.com/icefence/icefence/internal/protocol/ledger"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/status"
)

func newStatusCommand(a *app) *cobra.Command {
	var exitCode bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show whether data is landing, who leads and what lags",
		Long: `Show whether a group's data is landing and why not, who leads, and its topics, tables and workers.

It needs only Kafka. If no coordinator answers, it shows the lag, the workers and the last problems reported.`,
		Example: `  icefence status --brokers kafka:9092 --group clicks
  icefence status --config icefence.yaml --json --exit-code`,
		Annotations: featuredSettings("brokers", "group", "control-topic"),
		RunE: a.withClient(func(ctx context.Context, client admin.Client) error {
			group, err := client.Status(ctx)
			if err != nil {
				return err
			}
			a.printStatus(client.Config.Group, group.WithCommands(a.groupFlags(client.Config)))
			if exitCode && !group.Healthy {
				return errors.New("the group is not healthy")
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 if the group is not healthy")
	return cmd
}

func (a *app) printStatus(name string, g status.Group) {
	if a.json {
		a.stdout.JSON(g)
		return
	}
	a.stdout.Linef("Group %s is %s.", name, map[bool]string{true: "healthy", false: "NOT HEALTHY"}[g.Healthy])
	for _, symptom := range g.Symptoms {
		a.stdout.Linef("  %s: %s", symptom.Kind, symptom)
	}
	switch term := g.Term; {
	case term == nil:
		a.stdout.Linef("No coordinator leads.")
	case term.Since.IsZero():
		a.stdout.Linef("Coordinator %s leads, with epoch %d.", term.Coordinator, term.Epoch)
	default:
		a.stdout.Linef("Coordinator %s has led for %s, with epoch %d.",
			term.Coordinator, age(g, term.Since), term.Epoch)
	}
	if text := describePaused(g.Paused); text != "" {
		a.stdout.Linef("%s", text)
	}
	for _, problem := range g.Problems {
		switch {
		case g.Term == nil:
			a.stdout.Linef("The last coordinator said: %s", problem)
		case !problem.Stop && !problem.Gap:
			a.stdout.Linef("%s: %s", map[bool]string{true: "Note", false: "Being retried"}[problem.Benign], problem)
		}
	}
	a.printSection(topicRows(g), g.Omitted.Topics, "TOPIC", "PARTITIONS", "LAG", "LONGEST WAIT",
		"RECENT ERRORS", "STATE")
	a.printSection(tableRows(g, false), g.Omitted.Tables, "TABLE", "LAST COMMIT", "ROWS", "FILES", "SIZE", "PENDING",
		"HISTORY")
	a.printSection(keyedRows(g), 0, "KEYED TABLE", "INSERTED", "UPDATED", "DELETED", "OUTDATED", "RESOLVER", "INDEX")
	a.printSection(rescuedRows(g), g.Omitted.Rescued, "TABLE", "COLUMN", "RECENTLY RESCUED", "IN ALL")
	a.printJobs(g)
	a.printSection(tableRows(g, true), g.Omitted.Tables, "ARCHIVE", "LAST COMMIT", "RECORDS",
		"OBJECTS", "SIZE", "PENDING")
	a.printSection(workerRows(g), g.Omitted.Workers, "WORKER", "PARTITIONS", "SETTINGS")
	a.printSection(historyRows(g), 0, "TIME", "EVENT", "PROCESS", "EPOCH")
}

// printSection prints a table after an empty line, unless it has no rows. omitted counts the rows that were left out.
func (a *app) printSection(rows [][]string, omitted int, header ...string) {
	if len(rows) == 0 {
		return
	}
	a.stdout.Section()
	a.stdout.Table(rows, header...)
	if omitted > 0 {
		a.stdout.Linef("and %d more", omitted)
	}
}

func describePaused(paused control.Paused) string {
	switch {
	case paused.Group:
		return "The whole group is paused."
	case len(paused.Topics) > 0:
		return "Paused topics: " + status.List(paused.Topics) + "."
	}
	return ""
}

func age(g status.Group, since time.Time) string {
	if since.IsZero() {
		return "-"
	}
	return render.Duration(max(0, g.At.Sub(since)).Round(time.Second))
}

func topicRows(g status.Group) (rows [][]string) {
	for _, topic := range g.Topics {
		recent, state := []string{}, "-"
		for reason, count := range order.Of(topic.RecentErrors) {
			recent = append(recent, render.Count(count)+" "+reason)
		}
		switch {
		case topic.Paused:
			state = "paused"
		case topic.Obstacle != "":
			state = render.Clip(topic.Obstacle, 80)
		case g.Term != nil:
			state = "running"
		}
		rows = append(rows, []string{
			topic.Name, strconv.Itoa(topic.Partitions), render.Count(topic.Lag), age(g, topic.WaitingSince),
			cmp.Or(strings.Join(recent, ", "), "-"), state,
		})
	}
	return rows
}

func tableRows(g status.Group, archives bool) (rows [][]string) {
	for _, table := range g.Tables {
		if ledger.IsArchive(table.Name) != archives {
			continue
		}
		row := []string{table.Name, "-", "-", "-", "-", "-"}
		if len(table.Commits) > 0 {
			last := table.Commits[0]
			row = []string{
				table.Name, age(g, last.At) + " ago", render.Count(last.Rows), render.Count(last.Files),
				render.Size(last.Bytes), "-",
			}
		}
		if table.Pending > 0 {
			row[5] = strconv.Itoa(table.Pending)
		}
		if !archives {
			row = append(row, age(g, table.History.Since))
		}
		rows = append(rows, row)
	}
	return rows
}

func keyedRows(g status.Group) (rows [][]string) {
	for _, table := range g.Tables {
		k := table.Keyed
		if k == nil {
			continue
		}
		index := "-"
		if k.Index.Rows > 0 {
			index = "building: " + render.Count(k.Index.Indexed) + " of " + counted(k.Index.Rows, "row")
		}
		rows = append(rows, []string{
			table.Name, render.Count(k.Inserted), render.Count(k.Updated), render.Count(k.Deleted),
			render.Count(k.Outdated), cmp.Or(k.Resolver, "-"), index,
		})
	}
	return rows
}

func rescuedRows(g status.Group) (rows [][]string) {
	for _, rescued := range g.Rescued {
		rows = append(rows, []string{
			rescued.Table, render.Clip(rescued.Name, maxCellWidth), render.Count(rescued.Recent),
			render.Count(rescued.Total),
		})
	}
	return rows
}

func workerRows(g status.Group) (rows [][]string) {
	for _, worker := range g.Workers {
		settings := map[bool]string{true: "DIFFER from the coordinator's", false: "same"}[worker.Differs]
		if worker.HeardAt.IsZero() {
			settings = "-"
		}
		rows = append(rows, []string{worker.Name, strconv.Itoa(worker.Partitions), settings})
	}
	return rows
}

func historyRows(g status.Group) (rows [][]string) {
	for _, incident := range g.History {
		event := strings.ReplaceAll(incident.Kind, "_", " ")
		if incident.Kind == status.BecameLeader {
			event = "became the leader"
		}
		rows = append(rows, []string{
			render.Time(incident.At), event, incident.Process, strconv.FormatInt(incident.Epoch, 10),
		})
	}
	return rows
}
