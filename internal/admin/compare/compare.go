// Package compare finds the settings that have no effect on what is there: paths that match nothing, and hints,
// partitioning and properties that an existing table overrules. It only reads.
package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/icefence/icefence/internal/catalog"
	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/shape"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/worker/dryrun"
)

// parallelLoads bounds the concurrent requests to the catalog.
const parallelLoads = 16

// Warning is one setting that does not do what it says.
type Warning struct {
	Pipeline string `json:"pipeline"`
	// Table is empty if the warning is about several of the pipeline's tables, or about none.
	Table   string `json:"table,omitempty"`
	Setting string `json:"setting"`
	// Entry is the path, term or property within the setting, or the column that overrules a hint.
	Entry string `json:"entry"`
	// Message ends with the next step, which may be to run Command.
	Message string `json:"message"`
	Command string `json:"command,omitempty"`
}

// Input is what to compare.
type Input struct {
	Settings *spec.Deployment
	// Catalog is nil if there is none, or none yet.
	Catalog *catalog.Catalog
	// Topics chooses the pipelines and tables. Records is a sample of some of them, and may be empty.
	Topics  []string
	Records []*kgo.Record
	// Foreseen has the tables as the records would leave them, since a path leads otherwise into a map than a struct.
	Foreseen []dest.Table
	// Flags follows each command.
	Flags string
}

// target is one pipeline's table, or its archive.
type target struct {
	settings spec.Pipeline
	// existing is nil unless the table exists.
	existing *dest.Table
	// surveys has one entry for each topic whose sample has records for the table.
	surveys []*shape.Survey
}

type comparison struct {
	Input
	// targets is in the order of first sight.
	targets []*target
	byName  map[[2]string]*target
	rules   []pipeline.RuleSurvey
}

// Run returns the warnings, each pipeline's together. After an error it returns none, since a path may match in the
// part that could not be read.
func Run(ctx context.Context, in Input) ([]Warning, error) {
	c := &comparison{Input: in, byName: map[[2]string]*target{}}
	names, err := c.findTables(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.describe(ctx); err != nil {
		return nil, err
	}
	if err := c.survey(ctx, names); err != nil {
		return nil, err
	}
	var warnings []Warning
	for _, p := range in.Settings.Pipelines {
		own := slices.DeleteFunc(slices.Clone(c.targets), func(t *target) bool { return t.settings.Name != p.Name })
		warnings = slices.Concat(warnings, unmatchedPaths(own), c.unmatchedInRules(p))
		for _, t := range own {
			overruled, err := c.overruled(ctx, t)
			if err != nil {
				return nil, err
			}
			warnings = append(warnings, overruled...)
		}
	}
	return warnings, nil
}

// SamplesHelp reports whether any setting names a field, so that [Run] has a use for records.
func SamplesHelp(settings *spec.Deployment) bool {
	return slices.ContainsFunc(settings.Pipelines, func(p spec.Pipeline) bool {
		return p.When != "" || p.DropIf != "" || p.NamedByRecords() ||
			slices.ContainsFunc(p.WithOverrides(), func(own spec.Pipeline) bool { return len(pathsOf(own)) > 0 })
	})
}

func (c *comparison) targetOf(settings spec.Pipeline) *target {
	key := [2]string{settings.Name, settings.Table}
	if c.byName[key] == nil {
		c.byName[key] = &target{settings: settings}
		c.targets = append(c.targets, c.byName[key])
	}
	return c.byName[key]
}

// findTables adds the tables that the topics may feed. It returns the catalog's tables, if records choose among them.
func (c *comparison) findTables(ctx context.Context) (names []string, err error) {
	if c.Catalog != nil && slices.ContainsFunc(c.Settings.Pipelines, spec.Pipeline.NamedByRecords) {
		if names, err = c.Catalog.TableNames(ctx); err != nil {
			return nil, err
		}
	}
	for _, topic := range c.Topics {
		for _, p := range slices.DeleteFunc(c.Settings.PipelinesOf(topic), spec.Pipeline.Archives) {
			if _, fixed := p.TableOf(topic); fixed {
				c.targetOf(p)
				continue
			}
			pattern := p.TemplateFor(topic).Pattern()
			for _, name := range names {
				if pattern.MatchString(name) && !c.Settings.HoldsDeadLetters(name) && !c.Settings.IsDeletesTable(name) {
					c.targetOf(p.For(name))
				}
			}
		}
	}
	return names, nil
}

func (c *comparison) describe(ctx context.Context) error {
	if c.Catalog == nil {
		return nil
	}
	var loads errgroup.Group
	loads.SetLimit(parallelLoads)
	for _, t := range c.targets {
		loads.Go(func() error {
			switch table, err := c.Catalog.Tables().Describe(ctx, t.settings.Table); {
			case err == nil:
				t.existing = &table
			case !errors.Is(err, catalog.ErrNoTable):
				return fmt.Errorf("describe table %s: %w", t.settings.Table, err)
			}
			return nil
		})
	}
	return loads.Wait()
}

func (c *comparison) survey(ctx context.Context, names []string) error {
	tables := map[string]*dest.Table{}
	for _, t := range c.targets {
		tables[t.settings.Table] = t.existing
	}
	for i, table := range c.Foreseen {
		tables[table.Name] = &c.Foreseen[i]
	}
	surveys, err := dryrun.Survey(ctx, c.Settings, names, tables, c.Records)
	for _, survey := range surveys {
		c.rules = append(c.rules, survey.Rules...)
		for _, table := range survey.Tables {
			// Records that could not be read say nothing of any path.
			if len(table.Fields) > 0 {
				t := c.targetOf(table.Settings)
				t.surveys = append(t.surveys, table.Survey)
			}
		}
	}
	return err
}
