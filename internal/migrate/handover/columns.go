package handover

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/icefence/icefence/internal/status"
	"github.com/icefence/icefence/internal/tablefmt"
)

// reviewColumns offers to add the _kafka column to the tables that lack it, and names the columns that the two sinks
// would fill differently.
func (s *sink) reviewColumns(ctx context.Context, plan *Plan, addKafka bool) error {
	var lacking []string
	for _, table := range s.tables() {
		described, err := s.Catalog.Tables().Describe(ctx, table)
		if err != nil {
			return err
		}
		if _, has := described.Schema.FindFieldByNameCaseInsensitive(tablefmt.OriginColumn); !has {
			lacking = append(lacking, table)
		}
		var mapping []iceberg.MappedField
		// A broken name mapping is ignored, since the sink cannot have used it.
		_ = json.Unmarshal([]byte(described.Properties["schema.name-mapping.default"]), &mapping)
		if found := aliases(described.Schema, mapping); len(found) > 0 {
			plan.note("The connector fills columns of %s by the table's name mapping, and icefence does not. "+
				"If records use these names, see that `columns.rename` has them: %s.", table, status.List(found))
		}
	}
	if addKafka {
		plan.AddKafkaColumn = lacking
	} else if len(lacking) > 0 {
		plan.note("The columns of %s stay as they are. With --add-kafka-column, "+
			"new rows also say where in Kafka they came from: "+
			"`icefence verify` can then check each offset rather than counts, and `icefence offsets replay` works.",
			status.List(lacking))
	}
	return nil
}

func (s *sink) addKafkaColumn(ctx context.Context, table string) error {
	base, err := s.Catalog.Tables().Describe(ctx, table)
	if err != nil {
		return err
	}
	origin := tablefmt.OriginField(base.LastFieldID + 1)
	if _, has := base.Schema.FindFieldByNameCaseInsensitive(origin.Name); has {
		return nil // Another connector of the table came first.
	}
	grown := iceberg.NewSchemaWithIdentifiers(0, base.Schema.IdentifierFieldIDs,
		append(base.Schema.Fields(), origin)...)
	_, err = s.Catalog.Tables().Evolve(ctx, base, grown, nil)
	return err
}

// aliases lists a name mapping's other names for columns.
func aliases(schema *iceberg.Schema, mapping []iceberg.MappedField) (found []string) {
	for _, mapped := range mapping {
		column, exists := schema.FindFieldByID(mapped.ID())
		for _, name := range mapped.Names {
			if exists && !strings.EqualFold(name, column.Name) {
				found = append(found, name+" to "+column.Name)
			}
		}
		found = append(found, aliases(schema, mapped.Fields)...)
	}
	return found
}
