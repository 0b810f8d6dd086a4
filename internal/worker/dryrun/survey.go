package dryrun

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/icefence/icefence/internal/dest"
	"github.com/icefence/icefence/internal/protocol/order"
	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/formats"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/spec"
	"github.com/icefence/icefence/internal/worker/output"
)

// Survey tells what the settings' paths meet in the records of each topic. names lists the catalog's tables, and tables
// describes those of them that the records may go to.
func Survey(
	ctx context.Context, cfg *spec.Deployment, names []string, tables map[string]*dest.Table, records []*kgo.Record,
) (surveys []pipeline.Survey, _ error) {
	resolve := func(need *pipeline.Need) error {
		switch {
		case need.Action == pipeline.Fetch:
			return Retry(ctx, func() error { return need.Fetch.Meet(ctx) })
		case need.Action == pipeline.List:
			need.Listing.Answer(slices.DeleteFunc(slices.Clone(names), func(name string) bool {
				return !strings.HasPrefix(name, need.Listing.Prefix)
			}))
			return nil
		case tables[need.Table.Name] == nil:
			return need.Table.NotFound()
		}
		return output.Bind(need.Table, tables[need.Table.Name])
	}
	byTopic := map[string][]pipeline.Batch{}
	for _, batch := range batchesOf(records...) {
		byTopic[batch.Topic] = append(byTopic[batch.Topic], batch)
	}
	for topic, batches := range order.Of(byTopic) {
		var survey pipeline.Survey
		p, err := surveyorOf(ctx, cfg, topic)
		if err == nil {
			survey, err = p.Survey(batches, resolve)
		}
		if err != nil {
			return nil, fmt.Errorf("topic %s: %w", topic, err)
		}
		surveys = append(surveys, survey)
	}
	return surveys, nil
}

func surveyorOf(ctx context.Context, cfg *spec.Deployment, topic string) (*pipeline.Pipeline, error) {
	if rule, archived := cfg.ArchiveOf(topic); archived {
		filter, err := NewArchiveFilter(ctx, rule, topic)
		if err != nil {
			return nil, err
		}
		return filter.host.pipeline, nil
	}
	return pipeline.New(topic, cfg.PipelinesOf(topic), func(rule spec.Pipeline) (decode.Format, error) {
		opened, err := formats.Open(rule)
		if err != nil {
			return decode.Format{}, err
		}
		return opened.For(topic), nil
	}), nil
}

// BaseOf returns a table's columns as a worker with those settings sees them.
func BaseOf(settings spec.Pipeline, table *dest.Table) (base *schema.Base, _ error) {
	shape, err := output.ShapeOf(table)
	if err == nil {
		base, err = pipeline.BaseOf(settings, shape)
	}
	if err != nil {
		return nil, fmt.Errorf("table %s cannot be written: %w", table.Name, err)
	}
	return base, nil
}
