// Package check tests a group's connections, permissions, tables and archives.
// It fences no coordinator, joins no group and commits nothing, so it is safe beside running coordinators and workers.
package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/internal/admin/offsets"
	"github.com/icefence/icefence/internal/config"
	"github.com/icefence/icefence/internal/coordinator/election"
	"github.com/icefence/icefence/internal/record/formats"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/service"
	"github.com/icefence/icefence/internal/store"
)

// parallelChecks bounds the concurrent requests to one server.
const parallelChecks = 16

// Result is how one check ended.
type Result string

const (
	OK Result = "ok"
	// Warn marks a check that could not be made, or a fault that does not stop data from being committed.
	Warn Result = "warn"
	Fail Result = "fail"
)

// Line is one check. Unless it is OK, its message gives the remedy.
type Line struct {
	Result  Result `json:"result"`
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Message string `json:"message"`
	// Command is set if the remedy is to run it.
	Command string `json:"command,omitempty"`
}

// subject is what a line is about.
type subject struct{ kind, name string }

func (s subject) line(result Result, format string, args ...any) Line {
	return Line{Result: result, Kind: s.kind, Name: s.name, Message: fmt.Sprintf(format, args...)}
}

func (s subject) fail(err error) Line { return s.line(Fail, "%v", err) }

type checker struct {
	// Group gets its client and its catalog if they can be opened.
	offsets.Group
	roles service.Roles
}

func (c *checker) coordinates() bool { return c.roles&service.Coordinator != 0 }
func (c *checker) works() bool       { return c.roles&service.Worker != 0 }

// Run checks what the roles need. A server that cannot be reached gets one line, and the others are still tried. flags
// follows each line's command.
func Run(ctx context.Context, cfg *config.Config, roles service.Roles, flags string, log zerolog.Logger) []Line {
	c := &checker{Group: offsets.Group{Config: cfg, Log: log}, roles: roles}
	var err error
	if c.Stores, err = store.New(cfg.StorageInUse()); err != nil {
		return []Line{subject{"storage", "settings"}.fail(err)}
	}
	defer c.Stores.Close()
	var kafka, catalog, archives, pipelines, replicas []Line
	var servers sync.WaitGroup
	servers.Go(func() { kafka = c.kafka(ctx) })
	if cfg.HasCatalog() {
		servers.Go(func() { catalog = c.catalog(ctx) })
	}
	servers.Go(func() { archives = each(ctx, cfg.ArchiveURLs(), c.archive) })
	if c.works() {
		servers.Go(func() { pipelines = append(each(ctx, cfg.Pipelines, c.pipeline), c.index()...) })
	}
	servers.Go(func() { replicas = each(ctx, cfg.Raft.Peers, c.replica) })
	servers.Wait()

	lines := slices.Concat(kafka, pipelines, catalog, archives, replicas)
	if c.Client != nil {
		defer c.Client.Close()
	}
	if c.Catalog != nil {
		defer func() { _ = c.Catalog.Close() }() // Nothing was committed to it.
	}
	// Skip the other checks after a failure above, since they would only repeat that failure.
	if c.Client == nil || Failures(lines) > 0 {
		return lines
	}
	lines = append(lines, c.settings(ctx, flags)...)
	if c.Catalog != nil || !cfg.HasCatalog() {
		lines = append(lines, c.progress(ctx)...)
	}
	return lines
}

// Failures counts the lines that failed.
func Failures(lines []Line) int {
	return len(slices.DeleteFunc(slices.Clone(lines), func(line Line) bool { return line.Result != Fail }))
}

// each checks items concurrently, and returns the lines in the items' order.
func each[T any](ctx context.Context, items []T, check func(context.Context, T) []Line) []Line {
	lines := make([][]Line, len(items))
	var checks errgroup.Group
	checks.SetLimit(parallelChecks)
	for i, item := range items {
		checks.Go(func() error {
			lines[i] = check(ctx, item)
			return nil
		})
	}
	_ = checks.Wait() // The checks report failures as lines.
	return slices.Concat(lines...)
}

func (c *checker) pipeline(ctx context.Context, pipeline spec.Pipeline) []Line {
	s, found := subject{"pipeline", pipeline.Name}, []string{"format " + pipeline.Format}
	usesRegistry, err := formats.Check(ctx, pipeline)
	if err != nil {
		return []Line{s.fail(err)}
	}
	if pipeline.Schema.File != "" {
		found = append(found, "its schema file is valid")
	}
	if usesRegistry {
		found = append(found, "its schema registry answers")
	}
	return []Line{s.line(OK, "%s", strings.Join(found, ", "))}
}

func (c *checker) replica(ctx context.Context, peer string) []Line {
	s := subject{"replica", peer}
	switch refused, err := election.Greet(ctx, election.Options(c.Config.Raft), c.Config.Group, peer); {
	case refused:
		return []Line{s.fail(err)}
	case err != nil:
		return []Line{s.line(Warn, "%v; start it or, if it runs, check raft.peers and the network", err)}
	}
	return []Line{s.line(OK, "it has the same group, peers and token")}
}

// progress reports the problems that would stop a coordinator.
func (c *checker) progress(ctx context.Context) (lines []Line) {
	s := subject{"progress", c.Config.Group}
	state, err := c.Load(ctx)
	if err != nil {
		return []Line{s.fail(err)}
	}
	for _, stop := range append(state.Stops(), c.Objections(state)...) {
		lines = append(lines, subject{"progress", cmp.Or(stop.Table, stop.Topic)}.line(Fail, "%s", stop.Message))
	}
	lines = append(lines, c.foreignObjects(ctx, state)...)
	if len(lines) == 0 {
		destinations := map[bool]string{true: "archives", false: "tables"}[c.Config.OnlyArchives()]
		return []Line{s.line(OK, "the offsets, the topics and the %s agree", destinations)}
	}
	return lines
}
