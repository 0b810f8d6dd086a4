package main

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/icefence/icefence/cmd/internal/logging"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/render"
)

// commands lists every command, in the order of the help. Each lives in the file of its name.
var commands = []func(*app) *cobra.Command{
	newDevCommand,
	newPreviewCommand,
	newCheckCommand,
	newRunCommand,
	newCoordinatorCommand,
	newWorkerCommand,
	newStatusCommand,
	newCommitCommand,
	newPauseCommand,
	newResumeCommand,
	newAuditCommand,
	newVerifyCommand,
	newShowCommand,
	newDeadLettersCommand,
	newOffsetsCommand,
	newRetypeCommand,
	newUpkeepCommand,
	newImportCommand,
	newTakeoverCommand,
	newHandbackCommand,
	newVersionCommand,
}

// app is what the commands of one invocation share.
type app struct {
	stdin  io.Reader
	stdout *render.Printer
	// stderr also draws progress.
	stderr  *render.Screen
	environ []string
	// log is ready when a command starts. It gets its level when load reads the settings.
	log zerolog.Logger

	json       bool
	configFile string
	// settings holds the setting flags that were given.
	settings map[string]string
}

// execute runs one command line and returns its exit status.
func execute(ctx context.Context, args, environ []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{
		stdin: stdin, stdout: render.NewPrinter(stdout), stderr: render.NewScreen(stderr), environ: environ,
		settings: map[string]string{},
	}
	root := newRoot(a)
	root.SetArgs(append([]string{}, args...)) // Given nil, cobra reads os.Args.
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil && a.stdout.Err() != nil {
		err = commandError{a.stdout.Err()}
	}
	return a.report(ctx, cmd, err)
}

// The setting is global, so it is set once here: tests build commands concurrently.
func init() { cobra.EnableCommandSorting = false }

func newRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "icefence",
		Short: "Move Kafka topics into Apache Iceberg tables, exactly once",
		Example: `  # Try it, with an embedded broker and sample events
  icefence dev

  # Load one topic into one table in a local folder
  icefence run --brokers kafka:9092 --group clicks --topic clicks --table web.clicks --dir ./lake

  # List what has been committed to that table
  icefence audit --dir ./lake --table web.clicks`,
		Version:       currentBuild().String(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRun: func(*cobra.Command, []string) {
			a.log = logging.New(a.stderr, a.logStyle()).Level(zerolog.InfoLevel)
		},
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(explainFlagError)
	addSharedFlags(root, a)
	for _, newCommand := range commands {
		root.AddCommand(newCommand(a))
	}
	root.InitDefaultCompletionCmd()
	addHelp(root)
	separateUsageErrors(root)
	return root
}

// load reads the settings that a command needs. The keys of defaults are named as in the file, such as "round.size".
func (a *app) load(needs config.Needs, defaults map[string]string) (*config.Config, error) {
	cfg, warnings, err := config.Load(config.Sources{
		Flags: a.settings, Environ: a.environ, File: a.configFile, Defaults: defaults, Needs: needs,
	})
	for _, warning := range warnings {
		a.log.Warn().Msg(warning)
	}
	if err != nil {
		return nil, err
	}
	level, err := zerolog.ParseLevel(cfg.Log.Level)
	if err != nil {
		return nil, err
	}
	a.log = a.log.Level(level)
	return cfg, nil
}

func (a *app) logStyle() logging.Style {
	refusesColour := func(variable string) bool {
		return variable == "TERM=dumb" || strings.HasPrefix(variable, "NO_COLOR=") && variable != "NO_COLOR="
	}
	switch {
	case a.json || !a.stderr.IsTerminal():
		return logging.JSON
	case slices.ContainsFunc(a.environ, refusesColour):
		return logging.Plain
	}
	return logging.Coloured
}

// printResult prints a result whose text is one line.
func (a *app) printResult(asJSON any, format string, args ...any) {
	if a.json {
		a.stdout.JSON(asJSON)
	} else {
		a.stdout.Linef(format, args...)
	}
}

// progress starts a progress line. It draws only on a terminal, and never among JSON lines.
func (a *app) progress(label string) *render.Progress {
	if a.json || slices.Contains(a.environ, "TERM=dumb") {
		return render.NewScreen(io.Discard).Progress(label)
	}
	return a.stderr.Progress(label)
}
