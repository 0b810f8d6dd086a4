package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/admin/offsets"
	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/kafka"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/service"
	"github.com/icefence/icefence/internal/suggest"
	"github.com/icefence/icefence/internal/verify"
	"github.com/icefence/icefence/internal/verify/archivecheck"
	"github.com/icefence/icefence/internal/verify/keyfold"
)

const verifyMaxWait = 30 * time.Second

type verifyJSON struct {
	OK       bool                    `json:"ok"`
	Group    string                  `json:"group"`
	Time     time.Time               `json:"time"`
	Since    time.Time               `json:"since,omitzero"`
	Until    time.Time               `json:"until,omitzero"`
	Accounts []accountJSON           `json:"accounts"`
	Keys     []keyAccountJSON        `json:"keyed_tables,omitempty"`
	Archives []*archivecheck.Account `json:"archives,omitempty"`
	Hidden   []hiddenJSON            `json:"hidden_values,omitempty"`
	Errors   []string                `json:"errors"`
}

type accountJSON struct {
	*verify.Account
	Repair string `json:"repair,omitempty"`
}

type keyAccountJSON struct {
	*verify.KeyAccount
	Repairs []string `json:"repairs,omitempty"`
}

func newVerifyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Compare tables and archives with their topics, offset by offset",
		Long: `Compare tables and archives with their topics, offset by offset.

Each offset below the frontier must be a row, a dead letter, dropped by a rule, a transaction
marker or aborted, skipped by an operator, before the start, no longer in Kafka, or erased by
another engine's DELETE. The status is 1 if any is missing, repeated or has a row that is not its
record's. verify then says whether the row had landed, which snapshot changed it, and the command
that repairs it, unless that would bring erased rows back. An archive's objects are compared with
the records byte by byte, and Parquet ones by their rows.

A keyed table is also compared key by key, over all its topics and whatever --since and --until
say. The status is 1 if a key is missing, stale, resurrected, repeated, or has a row that no
record gives. Keys that cannot be judged, as when Kafka no longer has their record, are counted.

It only reads, and is safe while the sink runs. Give it the sink's settings, so that it drops
the same records; with --config, --topic and --table choose among the pipelines.`,
		Example: `  icefence verify --brokers kafka:9092 --group clicks --topic clicks --table web.clicks --dir ./lake

  # The last six hours of one table
  icefence verify --config icefence.yaml --table web.clicks --since 6h

  # One day of every table, for a script
  icefence verify --config icefence.yaml --since 2026-01-31 --until 2026-02-01 --json`,
		Annotations: featuredSettings("brokers", "group", "topic", "table", "archive", "dir", "catalog", "warehouse"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			now := time.Now().UTC().Truncate(time.Millisecond)
			period, err := periodOf(cmd, now)
			if err != nil {
				return err
			}
			cfg, err := a.load(config.NeedKafka|config.NeedDestinations, nil)
			if err != nil {
				return err
			}
			if len(cfg.Pipelines) == 0 {
				return usageErrorf("there is nothing to compare; give both --topic and --table or --archive, " +
					"or the sink's --config")
			}
			return a.verify(cmd.Context(), cfg, period, now)
		},
	}
	cmd.Flags().String("since", "",
		"begin at each partition's first record from this `TIME` on: 6h or 2d ago, 2026-01-31, 2026-01-31T09:00:00Z")
	cmd.Flags().String("until", "", "end before each partition's first record from this `TIME` on")
	return cmd
}

func periodOf(cmd *cobra.Command, now time.Time) (verify.Period, error) {
	var ends [2]time.Time
	for i, name := range []string{"since", "until"} {
		flag := cmd.Flag(name)
		at, ok := config.ParseTime(flag.Value.String(), now)
		if flag.Changed && !ok {
			return verify.Period{},
				usageErrorf("--%s: %.80q is not a time; give a time ago (90m, 2d), a date (midnight UTC), "+
					"or a time with its zone (2026-01-31T09:00:00Z)", name, flag.Value)
		}
		if ok {
			ends[i] = at
		}
	}
	period := verify.Period{Since: ends[0], Until: ends[1]}
	if !period.Until.IsZero() && !period.Until.After(period.Since) {
		return verify.Period{}, usageErrorf("--since (%s) must be before --until (%s)",
			render.Time(period.Since), render.Time(period.Until))
	}
	return period, nil
}

func (a *app) verify(ctx context.Context, cfg *config.Config, period verify.Period, now time.Time) error {
	service.LimitMemory(cfg.Memory)
	archived, hasTables, err := a.archivedTopics(ctx, cfg)
	if err != nil {
		return err
	}
	job := verify.Job{Config: cfg, Log: a.log, Period: period, MaxWait: verifyMaxWait, Progress: a.progress}
	var tables verify.Result
	var failure error
	if hasTables {
		if job.Catalog, err = catalog.OpenExisting(ctx, cfg, a.log); err != nil {
			return err
		}
		defer func() { _ = job.Catalog.Close() }()
		tables, failure = job.Run(ctx)
	}
	archives, unverified := archivecheck.Run(ctx, job, archived)
	hidden, unread := hiddenValues(ctx, job.Catalog, tables.Accounts)
	failure = errors.Join(failure, unverified, unread)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	result := verifyJSON{
		Group: cfg.Group, Time: now, Since: period.Since, Until: period.Until, Accounts: []accountJSON{},
		Archives: archives, Hidden: hidden, Errors: []string{},
	}
	if failure != nil {
		result.Errors = strings.Split(failure.Error(), "\n")
	}
	for _, account := range tables.Accounts {
		repair := replayCommand(cmp.Or(account.DeletesOf, account.Table), account.Topic, account.ReplayFrom)
		result.Accounts = append(result.Accounts, accountJSON{account, repair})
		failure = errors.Join(failure, difference("table "+account.Table, account.Topic, account.Counts))
	}
	for _, account := range tables.Keys {
		var repairs []string
		for topic, from := range order.Of(account.ReplayFrom) {
			repairs = append(repairs, replayCommand(account.Table, topic, from))
		}
		result.Keys = append(result.Keys, keyAccountJSON{account, repairs})
		if wrong := account.Counts.Sum(keyfold.Class.IsProblem); wrong > 0 {
			failure = errors.Join(failure, fmt.Errorf("table %s is wrong at %s", account.Table, counted(wrong, "key")))
		}
	}
	for _, account := range archives {
		failure = errors.Join(failure, difference("archive "+account.Archive, account.Topic, account.Counts))
	}
	for _, column := range hidden {
		failure = errors.Join(failure, column.failure())
	}
	result.OK = failure == nil
	if a.json {
		a.stdout.JSON(result)
	} else if len(tables.Accounts)+len(archives) > 0 {
		printVerification(a.stdout, result)
	}
	return failure
}

// archivedTopics returns the selected topics that have an archive, and whether there is anything else to verify.
func (a *app) archivedTopics(ctx context.Context, cfg *config.Config) (archived []string, tables bool, err error) {
	client, err := kafka.Connect(ctx, cfg.KafkaOptions(), a.log)
	if err != nil {
		return nil, false, err
	}
	defer client.Close()
	if !cfg.HasArchives() {
		return nil, true, nil
	}
	topics, err := kafka.SelectedTopics(ctx, client, cfg.KafkaOptions(), &cfg.Deployment)
	if err == nil && len(topics) == 0 {
		err = errors.New("the settings select no topic that exists; check `topic-regex`")
	}
	archived = slices.DeleteFunc(slices.Clone(topics), func(topic string) bool {
		_, has := cfg.ArchiveOf(topic)
		return !has
	})
	return archived, len(archived) < len(topics), err
}

// difference returns an error if the counts include a problem.
func difference(destination, topic string, counts verify.Counts) error {
	if counts.Problems() == 0 {
		return nil
	}
	return fmt.Errorf("%s differs from topic %s at %s", destination, topic, counted(counts.Problems(), "offset"))
}

func replayCommand(table, topic string, from control.Offsets) string {
	if len(from) == 0 {
		return ""
	}
	return fmt.Sprintf("icefence offsets replay --table %s --topic %s --from %s",
		suggest.ShellWord(table), suggest.ShellWord(topic), offsets.FormatOffsets(from))
}
