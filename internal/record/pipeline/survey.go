package pipeline

import (
	"fmt"
	"slices"

	"github.com/icefence/icefence/internal/expr"
	"github.com/icefence/icefence/internal/record/route"
	"github.com/icefence/icefence/internal/record/schema"
	"github.com/icefence/icefence/internal/record/shape"
	"github.com/icefence/icefence/internal/record/spec"
)

// Survey is what the paths of a topic's settings have met in some records.
type Survey struct {
	// Tables has the tables that the records were routed to, and Rules has every rule of the topic.
	Tables []TableSurvey
	Rules  []RuleSurvey
}

// TableSurvey is the survey of one table, or of a Parquet archive.
type TableSurvey struct {
	*shape.Survey
	Settings spec.Pipeline
}

// RuleSurvey is about the fields that a rule's conditions and its table's template read.
type RuleSurvey struct {
	Pipeline string
	// Unmatched has the fields that no record had. Sources has the fields of the parts that hold those, and is empty if
	// no such part could be decoded.
	Unmatched []expr.Field
	Sources   shape.Names
}

// Survey routes and shapes records, and stages none. It skips those that do not get so far. resolve must meet the needs
// Describe, List and Fetch. A pipeline that has made a survey is too slow for anything else.
func (p *Pipeline) Survey(batches []Batch, resolve func(*Need) error) (Survey, error) {
	var survey Survey
	if p.conflict != nil {
		return survey, p.conflict
	}
	for _, rule := range p.router.Rules() {
		survey.Rules = append(survey.Rules, RuleSurvey{rule.Settings.Name, slices.Clone(rule.Fields), shape.Names{}})
	}
	defer p.release()
	started := map[*route.Target]bool{}
	for _, batch := range batches {
		for i := range batch.Records {
			if err := p.surveyRecord(&survey, started, batch.Partition, &batch.Records[i], resolve); err != nil {
				return survey, err
			}
		}
	}
	return survey, nil
}

func (p *Pipeline) surveyRecord(
	survey *Survey, started map[*route.Target]bool, partition int32, record *Record, resolve func(*Need) error,
) error {
	for needs := 0; needs <= NeedsPerTable*max(len(p.tables), 1); needs++ {
		need, err := p.shapeRecord(survey, started, partition, record)
		if need == nil {
			for i, rule := range p.router.Rules() {
				survey.Rules[i].note(p.sources[rule.Index], record)
			}
			return err
		}
		if err := resolve(need); err != nil {
			return err
		}
	}
	return fmt.Errorf("offset %d still lacks its schema or table", record.Offset)
}

func (p *Pipeline) shapeRecord(
	survey *Survey, started map[*route.Target]bool, partition int32, record *Record,
) (*Need, error) {
	decision, err := p.route(record)
	if err != nil {
		need, _ := p.explain(err, partition, record)
		return need, nil //nolint:nilerr // A tombstone that would stop the topic has no fields.
	}
	if err := p.addDestinations(); err != nil {
		return nil, err
	}
	for _, choice := range decision.Choices {
		main := p.destinations[choice.Target.Index].main
		switch {
		case choice.RecordError != nil, p.archive != nil && p.archive.wholeRecords:
			continue
		case main.state == unknown:
			return &Need{Action: Describe, Table: main}, nil
		case !started[choice.Target]:
			settings := choice.Target.Settings
			started[choice.Target] = true
			survey.Tables = append(survey.Tables, TableSurvey{main.shaping.StartSurvey(settings.Columns), settings})
		}
		v := main.convert(partition, record)
		main.rows.Rollback()
		if v.need != nil {
			return &Need{Action: Fetch, Fetch: v.need}, nil
		}
	}
	return nil, nil
}

func (s *RuleSurvey) note(from *source, record *Record) {
	if record.checkSize(from.recordSize) != nil {
		return
	}
	s.Unmatched = slices.DeleteFunc(s.Unmatched, func(field expr.Field) bool {
		partOf := from.valueOf
		if field.Root == expr.Key {
			partOf = from.keyOf
		}
		root := partOf(record).whole()
		s.Sources.Add(field.Root+".", root)
		return len(field.Path) == 0 || exactlyAt(root, field.Path) != nil
	})
}

// BaseOf returns a table's columns as a worker with those settings sees them.
func BaseOf(settings spec.Pipeline, of Shape) (*schema.Base, error) {
	rules, err := newReadRules(&source{plainJSON: settings.Format == spec.FormatJSON}, settings)
	if err != nil {
		return nil, err
	}
	table := &Table{readRules: rules}
	if err := table.bind(of, !rules.evolve); err != nil {
		return nil, err
	}
	return table.base, nil
}
