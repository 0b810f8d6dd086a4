package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/icefence/icefence/internal/auth"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/dev"
	"github.com/icefence/icefence/internal/service"
	"github.com/icefence/icefence/internal/suggest"
)

const (
	devPartitions = 3
	// Sample events flow at devRate a second. With --once there are devCount of them.
	devRate  = 200
	devCount = 10_000
)

type devOptions struct {
	input, topic string
	once         bool
}

func newDevCommand(a *app) *cobra.Command {
	var options devOptions
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Try icefence with an embedded broker and catalog",
		Long: `Run everything in one process, with a disposable broker.
Sample events flow, unless --input gives your own.

The table stays in --dir (./lake by default) and can be read while dev runs. Each run adds to it:
the broker is new every time, so loading a file twice gives its rows twice.`,
		Example: `  icefence dev

  # See what your own records become
  icefence dev --input events.jsonl --table web.events --partition-by 'day(ts)' --once
  icefence show --dir ./lake --table web.events

  # Keep each user's latest event, or mirror a made-up database
  icefence dev --table demo.users --key user_id
  icefence dev --table demo.customers --mirror debezium

  # Keep plain objects instead of a table
  icefence dev --archive ./raw --archive-records 1000 --archive-encoding lines --once`,
		Annotations: featuredSettings("topic=events", "table=demo.events", "dir=./lake",
			"partition-by", "interval=1s", "http"),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.runDev(cmd.Context(), options) },
	}
	cmd.Flags().StringVar(&options.input, "input", "",
		"load this JSON Lines `FILE` in place of sample events; - is standard input")
	cmd.Flags().StringVar(&options.topic, "input-topic", "",
		"send the input or the samples to the topic of this `NAME`, not to the first one")
	cmd.Flags().BoolVar(&options.once, "once", false, "exit when the input is committed")
	return cmd
}

func (a *app) runDev(ctx context.Context, options devOptions) (err error) {
	const noBroker = "embedded:9092"
	defaults := map[string]string{
		"brokers": noBroker, "group": "dev", "topic": "events", "table": "demo.events", "dir": "lake", "interval": "1s",
	}
	if !options.once {
		defaults["http.listen"] = "127.0.0.1:0"
	}
	cfg, err := a.load(needsService, defaults)
	if err != nil {
		return err
	}
	if cfg.Brokers[0] != noBroker {
		a.log.Warn().Msg("dev has its own broker and ignores `brokers`; use `icefence run` for yours")
	}
	topic, read := dev.ChooseTopic(cfg, options.topic)
	if !read {
		return usageErrorf("--input-topic must name a topic that a pipeline reads, and is %q", options.topic)
	}
	options.topic = topic
	input, err := a.openInput(options.input)
	if err != nil {
		return err
	}
	if err := dev.Prepare(ctx, cfg, a.log); err != nil {
		return err
	}
	broker, err := dev.StartBroker(cfg, devPartitions)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, broker.Close()) }()
	cfg.Brokers, cfg.Kafka.TLS, cfg.Kafka.Auth = broker.Addrs(), auth.TLS{}, auth.Credentials{}

	feed := func(ctx context.Context) error {
		if input == nil {
			samples := dev.Samples{Seed: uint64(time.Now().UnixNano()), Rate: devRate, Readers: cfg.PipelinesOf(topic)}
			samples.Changes = samples.Readers[0].Mirror != ""
			if options.once {
				samples.Rate, samples.Count = 0, devCount
			}
			_, err := broker.Produce(ctx, topic, samples)
			return err
		}
		defer func() { _ = input.Close() }() // It was only read.
		records, err := broker.Load(ctx, topic, input)
		if err != nil {
			return fmt.Errorf("--input %s: %w", options.input, err)
		}
		a.log.Info().Int64("records", records).Str("topic", topic).Msg("loaded the input")
		return nil
	}
	return a.serveDev(ctx, cfg, options, feed)
}

func (a *app) serveDev(
	ctx context.Context, cfg *config.Config, options devOptions, feed func(context.Context) error,
) error {
	job := func(ctx context.Context, s *service.Service) error {
		a.printHowToQuery(cfg, options.topic, true)
		if url := s.PageURL(); url != "" && !a.json {
			fmt.Fprintf(a.stdout, "Status page: %s\nOr in a terminal:\n  %s status --brokers %s --group %s\n\n",
				url, programName(), cfg.Brokers[0], suggest.ShellWord(cfg.Group))
		}
		if err := feed(ctx); err != nil {
			return err
		}
		return untilStopped(ctx, s)
	}
	if options.once {
		// Loading the input first means that bad input leaves no half-loaded table.
		if err := feed(ctx); err != nil {
			return err
		}
		job = a.catchUp
	}
	counts, err := a.withService(ctx, cfg, service.Coordinator|service.Worker, job)
	if err != nil {
		return err
	}
	a.printLanded(cfg, counts)
	if counts.Landed.Rows > 0 {
		a.printHowToQuery(cfg, options.topic, false)
	}
	if counts.Landed.DeadLetters > 0 && !a.json {
		fmt.Fprintf(a.stdout, "See why records did not fit:\n  %s dead-letters %s\n", programName(), catalogFlags(cfg))
	}
	return nil
}

func (a *app) openInput(path string) (io.ReadCloser, error) {
	switch path {
	case "":
		return nil, nil
	case "-":
		return io.NopCloser(a.stdin), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--input: %w", err)
	}
	return file, nil
}

func (a *app) printHowToQuery(cfg *config.Config, topic string, running bool) {
	if a.json {
		return
	}
	printFlow := func(into string) {
		if running {
			a.stdout.Linef("Records flow from topic %s (broker %s, group %s) into %s. Ctrl-C stops.",
				topic, cfg.Brokers[0], cfg.Group, into)
		}
	}
	if pipeline, archived := cfg.ArchiveOf(topic); archived {
		printFlow(pipeline.Archive.Of(topic))
		fmt.Fprintf(a.stdout, "\nCheck the archive:\n  %s audit --archive %s\n\n",
			programName(), suggest.ShellWord(pipeline.Archive.URL))
		return
	}
	template := cfg.PipelinesOf(topic)[0].TemplateFor(topic)
	table := template.String()
	printFlow("table " + table)
	flags := catalogFlags(cfg) + " --table " + suggest.ShellWord(table)
	if len(template.Fields) > 0 {
		flags += " --topic " + topic
	}
	fmt.Fprintf(a.stdout, "\nQuery the table:\n  %[1]s show %[2]s\n  %[1]s audit %[2]s\n", programName(), flags)
	// SQLAlchemy's releases disagree on what ? and % mean in a path.
	if cfg.Dir != "" && len(template.Fields) == 0 && !strings.ContainsAny(cfg.Dir, "?%") {
		fmt.Fprintf(a.stdout, "\nOr with PyIceberg:\n  from pyiceberg.catalog.sql import SqlCatalog\n"+
			"  SqlCatalog(\"icefence\", uri=%q).load_table(%q).scan().to_arrow()\n",
			"sqlite:///"+cfg.Dir+"/catalog.db", table)
	}
	a.stdout.Blank()
}

// programName returns the command that starts this program again. A binary that `go run` built is not on the PATH.
func programName() string {
	if strings.Contains(os.Args[0], "go-build") {
		return "go run ./cmd/icefence"
	}
	return suggest.ShellWord(os.Args[0])
}

// catalogFlags leaves a catalog's URL out, since it may hold a secret.
func catalogFlags(cfg *config.Config) string {
	if cfg.Dir == "" {
		return "--catalog URL"
	}
	return "--dir " + suggest.ShellWord(cfg.Dir)
}
