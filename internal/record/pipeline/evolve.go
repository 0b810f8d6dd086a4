package pipeline

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/partition"
	"github.com/icefence/icefence/internal/record/route"
	"github.com/icefence/icefence/internal/record/schema"
)

// maxSampleRecords bounds how many records one schema change looks at.
const maxSampleRecords = 20_000

// sampleFor returns the records that a schema change looks at: the first, and the later ones for the same table.
func (p *Pipeline) sampleFor(d *destination, partition int32, records []Record) []*Record {
	found := []*Record{&records[0]}
	for _, record := range p.laterFor(d, partition, records) {
		decision, err := p.route(record)
		if err == nil && slices.Contains(decision.Choices, route.Choice{Target: d.target}) {
			found = append(found, record)
		}
	}
	return found
}

// change returns the need that creates or evolves the table, so that the first record fits and later ones may too. It
// returns no need if a struct has turned out to be a map. The record must then be converted again.
func (d *destination) change(kafkaPartition int32, records []*Record) (*Need, error) {
	table, settings := d.main, &d.target.Settings
	sample, hinted := keySample{records: records}, []string(nil)
	if table.state == missing {
		for _, term := range settings.PartitionBy {
			hinted = append(hinted, term.Column)
		}
	}
	var err error
	if table.keyed != nil {
		if sample, err = table.sampleKey(kafkaPartition, records); err != nil {
			return nil, fmt.Errorf("table %s has no key yet for offset %d of %s/%d: %w",
				table.Name, records[0].Offset, table.topic, kafkaPartition, err)
		}
		if settings.Order != "" && (table.key == nil || table.key.lacksOrder) {
			hinted = append(hinted, settings.Order)
		}
	}
	voters := table.onePerWriterSchema(kafkaPartition, sample.records)
	census := table.takeCensus(kafkaPartition, voters)
	if census.StopStructs() {
		return nil, nil
	}
	inferred, err := table.infer(kafkaPartition, voters, census)
	grown := inferred.schema
	if err == nil && len(hinted) > 0 {
		grown, err = table.withHinted(grown, hinted)
	}
	if err != nil {
		return nil, fmt.Errorf("table %s cannot take new columns: %w", table.Name, err)
	}
	grown = table.numbering.Mark(grown)
	if table.keyed != nil {
		if grown, err = table.withKey(grown, sample); err != nil {
			return nil, fmt.Errorf("table %s cannot be keyed: %w", table.Name, err)
		}
	}
	added, err := table.recordOf(grown, inferred.sources, census)
	if err != nil {
		return nil, fmt.Errorf("table %s cannot take new columns: %w", table.Name, err)
	}
	if table.state == missing {
		// The origin column was the first field. Move it to the end, where it reads better.
		fields := grown.Fields()
		grown = iceberg.NewSchemaWithIdentifiers(0, grown.IdentifierFieldIDs, slices.Concat(fields[1:], fields[:1])...)
	}
	if inferred.lacksRescued {
		grown = added.WithRescued(grown, max(grown.HighestFieldID(), table.bound.LastFieldID))
	}
	if table.state == present {
		return &Need{Action: Evolve, Table: table, Schema: grown, Columns: added}, nil
	}
	layout, err := column.NewLayout(grown)
	need := &Need{Action: Create, Table: table, Schema: grown, Columns: added, Properties: settings.Properties}
	if err == nil {
		need.Spec, err = partition.NewSpec(layout, settings.PartitionBy)
	}
	if err != nil {
		return nil, fmt.Errorf("table %s was not created: %w", table.Name, err)
	}
	return need, nil
}

// withHinted adds those of some columns that have a type hint, since the first records may have no value for them.
func (t *Table) withHinted(inferred *iceberg.Schema, columns []string) (*iceberg.Schema, error) {
	lastID := max(inferred.HighestFieldID(), t.bound.LastFieldID)
	rules := t.growth
	if rules.Rescues {
		rules.MaxColumns = math.MaxInt // Fields that could have been rescued may have taken all the room.
	}
	base, err := schema.NewBase(Shape{Schema: inferred, LastFieldID: lastID}, rules)
	if err != nil {
		return nil, err
	}
	draft := base.NewDraft()
	for _, name := range columns {
		draft.Add(t.growth.Hint.Sample(name))
	}
	grown, _ := draft.Schema()
	return grown, nil
}

// inference is the schema that some records choose for a table.
type inference struct {
	schema *iceberg.Schema
	// sources is a [schema.Draft]'s. changed says that schema is not the table's.
	sources map[int]control.TypeSource
	changed bool
	// lacksRescued says that a record has a value to rescue, and schema has no column for that.
	lacksRescued bool
}

// takeCensus finds the objects whose keys are data.
func (t *Table) takeCensus(partition int32, records []*Record) *schema.Census {
	return t.base.TakeCensus(func(add func(*schema.Sample)) {
		for _, record := range records {
			if v := t.convert(partition, record); v.recordErr == nil {
				add(v.lack)
			}
			t.rows.Rollback()
		}
	})
}

// infer lets the records vote twice. Only the records that fit the result of the first vote take part in the second, so
// that a record which ends as a dead letter leaves no column behind.
func (t *Table) infer(partition int32, records []*Record, census *schema.Census) (inference, error) {
	draft := t.vote(partition, records, census)
	trial := &Table{topic: t.topic, readRules: t.readRules, planned: t.state == missing}
	trial.growth.StoresMeasures = false // A record that lacks only a measure fits.
	if err := trial.bind(t.changedTo(t.numbering.Mark(draft.schema), draft.sources), false); err != nil {
		return inference{}, err
	}
	trial.base.RecallMaps(t.base)
	lacksRescued := false
	fitting := slices.DeleteFunc(slices.Clone(records), func(record *Record) bool {
		v := trial.convert(partition, record)
		trial.rows.Rollback()
		fits := v.need == nil && v.recordErr == nil && v.lack == nil
		lacksRescued = lacksRescued || fits && v.lacksRescued
		return !fits
	})
	draft = t.vote(partition, fitting, census)
	if !draft.changed {
		// No record fits the majority's schema. A schema for the first record alone always exists.
		draft = t.vote(partition, records[:1], census)
		// If the first record asks for no column either, the map of rescued values is what it waits for.
		lacksRescued = lacksRescued || !draft.changed && t.convert(partition, records[0]).lacksRescued
		t.rows.Rollback()
	}
	draft.lacksRescued = lacksRescued
	return draft, nil
}

// vote returns the table's schema with the new fields of the records.
func (t *Table) vote(partition int32, records []*Record, census *schema.Census) (result inference) {
	type voter struct {
		record  *Record
		columns int
	}
	var voters []voter
	draft, full := t.base.NewDraft(), false
	for _, record := range records {
		v := t.convert(partition, record)
		t.rows.Rollback()
		if v.recordErr == nil && v.lack != nil {
			voters = append(voters, voter{record, census.Apply(v.lack).Columns()})
			full = !draft.Add(v.lack) || full
		}
	}
	if full {
		// Narrow records go first, so that a wide record cannot use up the columns that all the others need.
		slices.SortStableFunc(voters, func(a, b voter) int { return cmp.Compare(a.columns, b.columns) })
		draft = t.base.NewDraft()
		for _, voter := range voters {
			draft.Add(census.Apply(t.convert(partition, voter.record).lack))
			t.rows.Rollback()
		}
	}
	result.schema, result.changed = draft.Schema()
	result.sources = draft.Sources
	return result
}
