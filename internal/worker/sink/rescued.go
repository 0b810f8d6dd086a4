package sink

import (
	"fmt"

	"github.com/rs/zerolog"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/record/pipeline"
	"github.com/icefence/icefence/internal/suggest"
)

// maxLoggedColumns bounds the log lines of one flush.
const maxLoggedColumns = 20

// logRescued names places and types, and no value, so there is nothing to redact.
func (t *Topic) logRescued(columns []pipeline.RescuedColumn) {
	for _, one := range columns[:min(len(columns), maxLoggedColumns)] {
		level, key := zerolog.WarnLevel, "consider"
		advice := "for fields with no column, raising limits.columns, or a map in columns.types"
		switch {
		case one.WidensTo != "":
			level, key, advice = zerolog.InfoLevel, "widens_to", one.WidensTo
		case one.Fits != "":
			advice = suggest.Retype(one.Table, control.TypeChange{Column: one.Column, To: one.Fits})
		}
		event := t.Log.WithLevel(level).Str("table", one.Table).Str("column", one.Column)
		if one.Type != "" {
			event.Str("type", one.Type)
		}
		event.Int64("values", one.Count).Str("first", fmt.Sprintf("partition %d offset %d", one.Partition, one.Offset)).
			Str(key, advice).Msg("rescued values that did not fit their column")
	}
	if more := len(columns) - maxLoggedColumns; more > 0 {
		t.Log.Warn().Int("columns", more).Msg("rescued values of more columns; `icefence status` lists them")
	}
}
