package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/admin/audit"
	"github.com/icefence/icefence/internal/admin/offsets"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/render"
)

const (
	maxListedPartitions = 4
	maxListedViolations = 50
)

func newAuditCommand(a *app) *cobra.Command {
	var limit int
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "List the commits of tables and check their chain",
		Long: `List the commits of tables and check their chain, from the catalog alone.

The status is 1 if source ranges overlap, a ledger went back, an epoch fell, a table was
rolled back or missed records while the settings named another, a keyed table's key changed
or its delete files do not add up, or stored progress cannot be read.
Offsets between two commits' ranges are normal. If the settings name brokers and a group, it also
asks them for each table's last commit, which shows a catalog that was restored from a backup.

It takes --table or the configured tables, each with its dead-letter or deletes table. With
neither, it takes every table that icefence has committed to. --group checks only that group.

An archive is checked from its store alone. The status is 1 if objects overlap, or one is missing or
has changed in size. Foreign objects and what is left in staging are listed.`,
		Example: `  # Every table in a local folder
  icefence audit --dir ./lake

  # The whole history of one table, with every range
  icefence audit --catalog http://localhost:8181 --table web.clicks --limit 0 --json

  # Every topic of an archive
  icefence audit --archive s3://bucket/raw`,
		Annotations: featuredSettings("table", "dir", "catalog", "warehouse", "group", "archive", "topic"),
		PreRunE: func(*cobra.Command, []string) error {
			if limit < 0 {
				return usageErrorf("--limit is %d; give a number of snapshots, or 0 for all", limit)
			}
			return nil
		},
		RunE: a.withSettings(config.NeedDestinations, func(ctx context.Context, cfg *config.Config) error {
			result, err := audit.Run(ctx, cfg, a.log, limit)
			if result != nil {
				a.printAudit(result)
			}
			return err
		}),
	}
	cmd.Flags().IntVar(&limit, "limit", 20,
		"list the newest `N` snapshots of each table, or 0 for all; all are checked")
	return cmd
}

func (a *app) printAudit(result *audit.Result) {
	if a.json {
		a.stdout.JSON(result)
		return
	}
	if result.NoCommits {
		a.stdout.Linef("No table of this catalog has commits to check.")
	}
	for _, table := range result.Tables {
		a.printTableAudit(table)
	}
	for _, archive := range result.Archives {
		a.printArchiveAudit(archive)
	}
}

func (a *app) printTableAudit(table *catalog.Audit) {
	heading := counted(table.Omitted+len(table.Snapshots), "snapshot")
	if table.Branch != "" {
		heading += " on branch " + table.Branch
	}
	if table.Omitted > 0 {
		heading += fmt.Sprintf(", the newest %d listed", len(table.Snapshots))
	}
	if table.Expired {
		heading += "; older ones have expired"
	}
	a.stdout.Section()
	a.stdout.Linef("%s: %s", table.Table, heading)
	if table.Key != nil {
		a.stdout.Linef("Key: %s", table.Key)
	}
	var rows [][]string
	for _, snapshot := range table.Snapshots {
		rows = append(rows, snapshotRow(snapshot, table.Groups))
	}
	if len(rows) > 0 {
		a.stdout.Table(rows,
			"TIME", "SNAPSHOT", "EPOCH", "COORDINATOR", "ROUND", "ROWS", "FILES", "VALID THROUGH", "SOURCE")
	}
	switch {
	case len(table.Groups) == 0:
		a.stdout.Linef("No commits to check.")
	case len(table.Violations) == 0:
		a.stdout.Linef("OK: no violation in the commits of %s.", strings.Join(table.Groups, ", "))
	}
	for _, violation := range table.Violations[:min(len(table.Violations), maxListedViolations)] {
		where := "group " + violation.Group
		if violation.SnapshotID != 0 {
			where += fmt.Sprintf(", snapshot %d", violation.SnapshotID)
		}
		a.stdout.Linef("VIOLATION %s (%s): %s", violation.Kind, where, violation.Message)
	}
	if more := len(table.Violations) - maxListedViolations; more > 0 {
		a.stdout.Linef("(%d more; --json lists them all)", more)
	}
}

func snapshotRow(snapshot catalog.Snapshot, groups []string) []string {
	epoch, coordinator, round, validThrough := "-", "-", "-", "-"
	var source []string
	switch commit := snapshot.Commit; {
	case snapshot.Foreign:
		engine := render.Clip(cmp.Or(snapshot.Engine, "another engine"), 40)
		source = append(source, fmt.Sprintf("FOREIGN %s by %s", snapshot.Operation, engine))
	case commit == nil:
		source = append(source, "UNREADABLE")
	default:
		epoch, coordinator = strconv.FormatInt(commit.Epoch, 10), render.Clip(commit.Coordinator, 40)
		round, validThrough = fmt.Sprintf("%.8s", commit.Round), render.Time(commit.ValidThrough)
		if !slices.Equal(groups, []string{commit.Group}) {
			source = append(source, "group "+commit.Group)
		}
		if commit.Upkeep != "" {
			source = append(source, "UPKEEP "+render.Clip(commit.Upkeep, 40))
		}
		if commit.Redrive {
			source = append(source, "REDRIVE")
		}
		for _, move := range commit.Moves {
			source = append(source, describeMove(move))
		}
		source = append(source, describeRanges(commit.Ranges)...)
		if counts := commit.Keyed; counts != nil {
			source = append(source, fmt.Sprintf("%s inserted, %s updated, %s deleted",
				render.Count(counts.Inserted), render.Count(counts.Updated), render.Count(counts.Deleted)))
		}
	}
	if snapshot.RemovedRows > 0 {
		source = append(source, "removed files of "+counted(snapshot.RemovedRows, "row"))
	}
	return []string{
		render.Time(snapshot.Time), strconv.FormatInt(snapshot.ID, 10), epoch, coordinator, round,
		render.Count(snapshot.Rows), render.Count(snapshot.Files), validThrough,
		cmp.Or(strings.Join(source, "; "), "-"),
	}
}

func listOffsets(at control.Offsets) string { return shortList(offsets.Pairs(at)) }

func describeMove(move control.Move) string {
	text := fmt.Sprintf("%s %s to %s", strings.ToUpper(string(move.Kind)), move.Topic, listOffsets(move.To))
	if h := move.Handover; h != nil {
		form := map[bool]string{false: "TAKEOVER of %s from %.60s at %s", true: "HANDBACK of %s to %.60s at %s"}[h.Back]
		if h.Icefence {
			form = map[bool]string{
				false: "ADOPTION of %s from group %.60s at %s", true: "HANDOVER of %s to group %.60s at %s",
			}[h.Back]
		}
		text = fmt.Sprintf(form, move.Topic, h.Connector, listOffsets(move.To))
	}
	if move.By != "" {
		text += " by " + render.Clip(move.By, 40)
	}
	return text
}

func describeRanges(ranges []catalog.Range) (topics []string) {
	byTopic := map[string][]string{}
	for _, r := range ranges {
		byTopic[r.Topic] = append(byTopic[r.Topic], fmt.Sprintf("%d:[%d,%d)", r.Partition, r.From, r.To))
	}
	for topic, partitions := range order.Of(byTopic) {
		topics = append(topics, topic+" "+shortList(partitions))
	}
	return topics
}

func shortList(partitions []string) string {
	if more := len(partitions) - maxListedPartitions; more > 0 {
		return fmt.Sprintf("%s +%d more", strings.Join(partitions[:maxListedPartitions], " "), more)
	}
	return strings.Join(partitions, " ")
}
