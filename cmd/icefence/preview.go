package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/admin"
	"github.com/icefence/icefence/internal/admin/compare"
	"github.com/icefence/icefence/internal/admin/letters"
	"github.com/icefence/icefence/internal/admin/offsets"
	"github.com/icefence/icefence/internal/admin/preview"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/dev"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/service"
	"github.com/icefence/icefence/internal/status"
)

const (
	maxPreviewRecords = 100_000
	maxPreviewTopics  = 20
	maxPreviewLine    = 128 << 20
	// previewGroup is the group of a preview whose settings name none.
	previewGroup = "preview"
)

type previewOptions struct {
	input  string
	sample preview.Sample
	limit  int64
}

type previewJSON struct {
	Records     int                `json:"records"`
	Dropped     int64              `json:"dropped"`
	Tables      []previewedTable   `json:"tables"`
	DeadLetters []*letters.Group   `json:"dead_letters"`
	Archives    []previewedArchive `json:"archives,omitempty"`
	Notes       []string           `json:"notes,omitempty"`
	Warnings    []compare.Warning  `json:"warnings,omitempty"`
}

type previewedTable struct {
	shownTable
	Exists         bool     `json:"exists"`
	ChangedColumns []string `json:"changed_columns,omitempty"`
	Partitions     int      `json:"partitions"`
	// Keyed lists as many changes as Rows may have rows.
	Keyed *preview.Keyed `json:"keyed,omitempty"`
	preview.Columns
}

func newPreviewCommand(a *app) *cobra.Command {
	var options previewOptions
	cmd := &cobra.Command{
		Use:   "preview",
		Short: "Show what a topic's or a file's records would become, and write nothing",
		Long: `Take a few records through the pipelines, and print each table's schema, partitioning and rows,
what would be a dead letter, and an archive's objects. It writes nothing, and joins no consumer group.

With a catalog, records are judged against the tables that exist. Without one, every table is new.
It names the guessed types, the values that would be rescued and the columns that would widen, and warns of
settings that a table overrules and of paths that match nothing.
For a keyed table it lists the upserts, deletes and truncates, and prints the rows that they would leave
in an empty table.`,
		Example: `  icefence preview --brokers kafka:9092 --topic clicks --partition-by 'day(ts)'

  # Try a change of settings on one topic before you roll it out
  icefence preview --config icefence.yaml --topic payments --records 1000

  # A JSON Lines file, routed by a field
  icefence preview --input events.jsonl --table 'events.{value.type}'`,
		Annotations: featuredSettings("brokers", "topic", "table=preview.{topic}", "format", "schema-registry",
			"key", "order", "mirror", "partition-by", "dir", "catalog"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if n := options.sample.Records; n < 1 || n > maxPreviewRecords {
				return usageErrorf("--records is %d; give a number from 1 to %d", n, maxPreviewRecords)
			}
			if options.limit < 0 {
				return usageErrorf("--limit is %d; give a number of rows, or 0 for none", options.limit)
			}
			return a.preview(cmd.Context(), options)
		},
	}
	cmd.Flags().StringVar(&options.input, "input", "",
		"read this JSON Lines `FILE` in place of the topic; - is standard input")
	cmd.Flags().IntVar(&options.sample.Records, "records", 100,
		"read at most `N` records of each topic, or the first N of the file")
	cmd.Flags().BoolVar(&options.sample.Oldest, "oldest", false, "read a topic's oldest records, not its newest")
	cmd.Flags().Int64Var(&options.limit, "limit", 10, "print at most `N` rows and changes of each table")
	return cmd
}

func (a *app) preview(ctx context.Context, options previewOptions) error {
	needs, read := config.NeedKafka, a.sampleTopics
	defaults := map[string]string{"group": previewGroup, "table": "preview.{topic}"}
	if options.input != "" {
		needs, defaults["topic"], read = 0, "events", a.sampleFile
	}
	cfg, err := a.load(needs, defaults)
	if err != nil {
		return err
	}
	service.LimitMemory(cfg.Memory)
	records, err := read(ctx, cfg, options)
	if err != nil {
		return err
	}
	var existing dest.Tables
	compared := compare.Input{
		Settings: &cfg.Deployment, Topics: topicsOf(cfg, records), Records: records, Flags: a.groupFlags(cfg),
	}
	if cfg.Dir != "" || cfg.Catalog.Type != "" {
		switch lake, err := catalog.OpenExisting(ctx, cfg, a.log); {
		case errors.Is(err, dest.ErrNoCatalog) && cfg.Dir != "": // The first run will create it, so every table is new.
		case err != nil:
			return err
		default:
			defer func() { _ = lake.Close() }()
			existing, compared.Catalog = lake.Tables(), lake
		}
	}
	result, failure := preview.Run(ctx, cfg, existing, records)
	shown := previewJSON{
		Records: len(records), Dropped: result.Dropped, Tables: []previewedTable{},
		DeadLetters: append([]*letters.Group{}, result.DeadLetters...),
	}
	shown.Notes = preview.DebeziumNotes(cfg, records)
	compared.Foreseen = result.Foreseen()
	shown.Warnings, err = compare.Run(ctx, compared)
	failure = cmp.Or(failure, err)
	for _, table := range result.Tables {
		one := previewedTable{
			describeTable(table.Table), table.Exists, table.Changed, table.Partitions, table.Keyed, table.Columns,
		}
		if keyed := one.Keyed; keyed != nil {
			keyed.Changes = keyed.Changes[:min(int64(len(keyed.Changes)), options.limit)]
		}
		one.RowCount = table.RowCount
		if !table.Exists {
			one.UUID = ""
		}
		failure = errors.Join(failure, one.addRows(table.Rows, options.limit))
		shown.Tables = append(shown.Tables, one)
	}
	for _, archive := range result.Archives {
		one, err := describeArchive(archive, options.limit)
		shown.Archives, failure = append(shown.Archives, one), errors.Join(failure, err)
	}
	stops, dropped := result.Unwritten(&cfg.Deployment)
	if a.json {
		a.stdout.JSON(shown)
	} else {
		a.printPreview(shown)
		if failure == nil {
			a.printPreviewTotals(shown, stops, dropped)
		}
	}
	// Scripts rely on the exit status 0 for the records that do not fit an append-only table.
	if at := slices.IndexFunc(stops, func(stop preview.Stop) bool { return stop.Keyed }); at >= 0 && failure == nil {
		return fmt.Errorf("topic %s would stop at %s, since a record does not fit a keyed table; mend that, or set "+
			"dead-letters to table if the key's row may stay as it is",
			stops[at].Topic, offsets.FormatOffsets(stops[at].At))
	}
	return failure
}

// topicsOf lists the topics that were asked for by name, and those that the records are from.
func topicsOf(cfg *config.Config, records []*kgo.Record) []string {
	topics := slices.Clone(cfg.Selection.Topics)
	for _, record := range records {
		topics = append(topics, record.Topic)
	}
	return spec.SortedSet(topics)
}

func (a *app) sampleFile(_ context.Context, cfg *config.Config, options previewOptions) ([]*kgo.Record, error) {
	topics := cfg.Selection.Topics
	if len(topics) != 1 {
		return nil, usageErrorf("say with --topic which one topic the file stands for")
	}
	input, err := a.openInput(options.input)
	if err != nil {
		return nil, err
	}
	defer func() { _ = input.Close() }() // It was only read.
	records, err := options.sample.FromLines(topics[0], dev.Lines(input, maxPreviewLine))
	if err != nil {
		return nil, fmt.Errorf("--input %s: %w", options.input, err)
	}
	return records, nil
}

func (a *app) sampleTopics(ctx context.Context, cfg *config.Config, options previewOptions) ([]*kgo.Record, error) {
	if len(cfg.Pipelines) == 0 {
		return nil, usageErrorf("there is nothing to preview; give --topic, --input FILE, or the sink's --config")
	}
	client, err := admin.Connect(ctx, cfg, a.log)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	topics, err := client.SelectedTopics(ctx)
	if err != nil {
		return nil, err
	}
	if len(topics) > maxPreviewTopics {
		a.log.Warn().Int("topics", len(topics)).
			Msgf("reading only the first %d topics; choose others with --topic", maxPreviewTopics)
		topics = topics[:maxPreviewTopics]
	}
	return options.sample.FromTopics(ctx, client, topics)
}

func (a *app) printPreview(shown previewJSON) {
	for _, table := range shown.Tables {
		state := "a new table"
		if table.Exists {
			state = "an existing table"
		}
		if len(table.ChangedColumns) > 0 {
			state += " that would add or widen " + status.List(table.ChangedColumns)
		}
		heading := fmt.Sprintf("%s: %s in %s, %s",
			table.Table, counted(table.RowCount, "row"), state, table.layout())
		if len(table.PartitionBy) > 0 {
			heading += " (" + counted(table.Partitions, "partition") + ")"
		}
		a.printTable(heading, table.shownTable)
		a.printColumns(table.Columns)
		if table.Keyed != nil {
			a.printChanges(table.Keyed)
		}
	}
	for _, archive := range shown.Archives {
		a.printPreviewedArchive(archive)
	}
	for _, group := range shown.DeadLetters {
		a.printLetters(group, false)
	}
	for _, note := range shown.Notes {
		a.stdout.Section()
		a.stdout.Linef("Note: %s", note)
	}
	for _, warning := range shown.Warnings {
		subject := "table " + warning.Table
		if warning.Table == "" {
			subject = "pipeline " + warning.Pipeline
		}
		a.stdout.Section()
		a.stdout.Linef("Warning for %s: %s", subject, warning.Message)
		if warning.Command != "" {
			a.stdout.Linef("  %s", warning.Command)
		}
	}
}

// printPreviewTotals takes the results of [preview.Result.Unwritten].
func (a *app) printPreviewTotals(shown previewJSON, stops []preview.Stop, dropped int64) {
	a.stdout.Section()
	for _, stop := range stops {
		a.stdout.Linef("Topic %s would stop at %s (partition:offset), since dead-letters is stop.",
			stop.Topic, offsets.FormatOffsets(stop.At))
	}
	var rows, dead, archived int64
	for _, table := range shown.Tables {
		rows += table.RowCount
	}
	for _, archive := range shown.Archives {
		archived += archive.Records
	}
	for _, group := range shown.DeadLetters {
		dead += group.Count
	}
	gives := counted(rows, "row") + " and " + counted(dead-dropped, "dead letter")
	if archived > 0 {
		gives = counted(archived, "archived record") + ", " + gives
	}
	records := counted(shown.Records, "record")
	if len(stops) > 0 {
		records = "With dead-letters set to table, " + records
	}
	a.stdout.Linef("%s would give %s; %s would be dropped. Nothing was written.",
		records, gives, render.Count(shown.Dropped+dropped))
}
