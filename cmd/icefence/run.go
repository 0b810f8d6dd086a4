package main

import (
	"context"
	"errors"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/render"
	"github.com/icefence/icefence/internal/service"
	"github.com/icefence/icefence/internal/status"
)

const needsService = config.NeedKafka | config.NeedDestinations | config.NeedPipelines | config.NeedHTTP

func newRunCommand(a *app) *cobra.Command {
	var once bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run a coordinator and a worker in one process",
		Long: `Run a coordinator and a worker in one process, against your Kafka.

Start several to share the partitions: one coordinates, and the others stand by.
SIGTERM or Ctrl-C commits what is held and exits with 0. A second signal exits at once, and loses nothing.`,
		Example: `  # One topic into one table, in a local folder
  icefence run --brokers kafka:9092 --group clicks --topic clicks --table web.clicks --dir ./lake

  # Load what the topic holds now through a REST catalog, then exit
  icefence run --brokers kafka:9092 --group clicks --topic clicks --table web.clicks \
    --catalog http://catalog:8181 --partition-by 'day(ts)' --once

  # Keep the records as plain objects, with no catalog
  icefence run --brokers kafka:9092 --group raw --topic logs --archive s3://bucket/raw \
    --archive-records 100000 --archive-deadline 60s --archive-encoding lines

  # Several pipelines
  icefence run --config icefence.yaml`,
		Annotations: featuredSettings("brokers", "group", "topic", "table", "dir", "catalog", "warehouse",
			"key", "mirror", "partition-by", "archive", "archive-records", "archive-span", "archive-deadline",
			"archive-encoding", "interval", "start", "memory", "http"),
		RunE: a.withSettings(needsService|config.NeedRaft, func(ctx context.Context, cfg *config.Config) error {
			if !once {
				return a.serve(service.Coordinator|service.Worker)(ctx, cfg)
			}
			counts, err := a.withService(ctx, cfg, service.Coordinator|service.Worker, a.catchUp)
			if err == nil {
				a.printLanded(cfg, counts)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&once, "once", false, "exit when all that the topics held at the start is committed")
	return cmd
}

func untilStopped(ctx context.Context, _ *service.Service) error {
	<-ctx.Done()
	return nil
}

// serve returns a command that runs roles until a signal arrives.
func (a *app) serve(roles service.Roles) func(context.Context, *config.Config) error {
	return func(ctx context.Context, cfg *config.Config) error {
		_, err := a.withService(ctx, cfg, roles, untilStopped)
		return err
	}
}

// withService runs roles until job returns, and returns what they committed. A signal is not an error.
func (a *app) withService(
	ctx context.Context, cfg *config.Config, roles service.Roles, job func(context.Context, *service.Service) error,
) (status.Counts, error) {
	s, err := service.Start(ctx, cfg, roles, currentBuild().Version, a.log)
	if err != nil {
		return status.Counts{}, unlessCancelled(err)
	}
	a.log.Info().Str("version", currentBuild().Version).Str("group", cfg.Group).
		Str("topics", status.List(sourcesOf(cfg))).Str("interval", cfg.Interval.String()).Msg("started")
	running, cancel := s.While(ctx)
	defer cancel()
	err = unlessCancelled(job(running, s))
	if ctx.Err() != nil {
		a.log.Info().Msg("stopping: committing what is held")
	}
	err = errors.Join(err, s.Stop())
	return s.Coordinator().Counts, err
}

func sourcesOf(cfg *config.Config) []string {
	sources := cfg.Topics()
	for _, p := range cfg.Pipelines {
		if p.TopicRegex != nil {
			sources = append(sources, p.TopicRegex.String())
		}
	}
	return sources
}

func unlessCancelled(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (a *app) catchUp(ctx context.Context, s *service.Service) error {
	progress := a.progress("records read")
	defer progress.Close()
	err := s.CatchUp(ctx, progress.Update)
	if errors.Is(err, context.Canceled) {
		// Status 0 would tell a scheduler that the load is complete.
		return errors.New("interrupted before the end of the topics; what was read is committed, " +
			"and the next run goes on from there")
	}
	return err
}

// landedJSON is what this process's coordinator committed.
type landedJSON struct {
	Rows        int64 `json:"rows"`
	DeadLetters int64 `json:"dead_letters"`
	Dropped     int64 `json:"dropped"`
	Files       int64 `json:"files"`
	Bytes       int64 `json:"bytes"`
	Snapshots   int64 `json:"snapshots"`
	Rescued     int64 `json:"rescued"`
}

func (a *app) printLanded(cfg *config.Config, counts status.Counts) {
	landed := counts.Landed
	result := landedJSON{
		landed.Rows, landed.DeadLetters, landed.Dropped, landed.Files, landed.Bytes, landed.Snapshots, landed.Rescued,
	}
	size, dropped := render.Size(landed.Bytes), render.Count(landed.Dropped)
	if cfg.OnlyArchives() {
		a.printResult(result, "Published %s (%s) in %s. Dropped: %s.",
			counted(landed.Rows, "record"), size, counted(landed.Files, "object"), dropped)
		return
	}
	a.printResult(result, "Committed %s (%s) in %s. Dead letters: %s. Dropped: %s.",
		counted(landed.Rows, "row"), size, counted(landed.Snapshots, "snapshot"),
		render.Count(landed.DeadLetters), dropped)
	if landed.Rescued > 0 {
		var columns []string
		for _, rescued := range counts.RescuedValues(nil) {
			columns = append(columns, render.Count(rescued.Total)+" of "+rescued.String())
		}
		a.textOutput().Linef("Rescued %s: %s. Those that no widening has moved since are in _rescued.",
			counted(landed.Rescued, "value"), status.List(columns))
	}
}

// counted joins a number and its noun: 1 row, 1,200 rows.
func counted[T int | int64](n T, noun string) string { return english.Plural(int(n), noun, "") }
