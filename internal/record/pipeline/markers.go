package pipeline

import (
	"slices"

	"github.com/icefence/icefence/internal/record/column"
	"github.com/icefence/icefence/internal/record/route"
	"github.com/icefence/icefence/internal/record/shape"
	"github.com/icefence/icefence/internal/record/spec"
)

// unwraps reports whether settings read records as Debezium's changes. An archive of whole records reads none.
func unwraps(settings *spec.Pipeline) bool {
	return settings.Mirror != "" || settings.Unwrap == spec.UnwrapDebezium &&
		(!settings.Archives() || settings.Archive.Encoding == spec.EncodingParquet)
}

// dropMarkers takes Debezium's heartbeats and transaction markers out of a decision, wherever changes are expected. It
// runs after routing, so a marker does not become a dead letter when a rule fails on it or finds no table for it.
func (p *Pipeline) dropMarkers(record *Record, decision route.Decision) (route.Decision, error) {
	if len(decision.Choices) == 1 && decision.Unrouted == nil && p.convertsEarly(decision.Choices[0].Target) {
		return decision, nil
	}
	for _, rule := range p.router.Rules() {
		expects := func(choice route.Choice) bool {
			return choice.Target.Rule == rule && unwraps(&choice.Target.Settings)
		}
		unrouted, from := decision.Unrouted != nil && unwraps(&rule.Settings), p.sources[rule.Index]
		if !unrouted && !slices.ContainsFunc(decision.Choices, expects) || record.checkSize(from.recordSize) != nil {
			continue
		}
		if at := slices.IndexFunc(decision.Choices, expects); at >= 0 && p.convertsEarly(decision.Choices[at].Target) {
			continue
		}
		value := from.valueOf(record)
		if value.need != nil {
			return decision, fetchError{value.need}
		}
		isMarker := shape.IsMarker(value.whole())
		if rule.Settings.Mirror != "" {
			key := &decoded{}
			if isMarker {
				key = from.keyOf(record)
			}
			if key.need != nil {
				return decision, fetchError{key.need}
			}
			isMarker = shape.ChangesNoRow(value.whole(), key.whole())
		}
		if !isMarker {
			continue
		}
		decision.Choices = slices.DeleteFunc(slices.Clone(decision.Choices), expects)
		if unrouted {
			decision.Unrouted = nil
		}
	}
	return decision, nil
}

// convertsEarly reports whether a table's shortcut has taken the current record. If the table expects changes, the
// record is then no marker.
func (p *Pipeline) convertsEarly(target *route.Target) bool {
	// After a fault in the shortcut, the record takes the general path.
	defer catch(new(*column.RecordError))
	return p.convertEarly(target) != nil
}
