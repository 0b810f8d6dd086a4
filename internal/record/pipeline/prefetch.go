package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/icefence/icefence/internal/record/decode"
	"github.com/icefence/icefence/internal/record/route"
)

// maxSchemasAhead bounds how many writer schemas are fetched for the sake of one schema change.
const maxSchemasAhead = 32

// schemasAhead is the need for the writer schemas of later records, so that new columns suit those records too.
type schemasAhead struct{ needs []decode.Need }

// Meet stops at the first failure and does not report it, since a record must wait only for its own schema.
func (s *schemasAhead) Meet(ctx context.Context) error {
	_ = slices.ContainsFunc(s.needs, func(need decode.Need) bool { return need.Meet(ctx) != nil })
	return nil
}

// position is a record's place in its topic.
type position struct {
	partition int32
	offset    int64
}

// lookAhead returns the need for the writer schemas of the records that a schema change will look at, or nil if all are
// known. It asks only once for each record.
func (p *Pipeline) lookAhead(d *destination, partition int32, records []Record) decode.Need {
	at := position{partition, records[0].Offset}
	if d.lookedAhead[at] || d.main.source.plainJSON && !d.main.readsKeyOf(&records[0]) {
		return nil
	}
	var needs []decode.Need
	for _, record := range p.laterFor(d, partition, records) {
		if len(needs) == maxSchemasAhead {
			break
		}
		var wait fetchError
		decision, err := p.route(record)
		if !errors.As(err, &wait) && err == nil && slices.Contains(decision.Choices, route.Choice{Target: d.target}) &&
			(d.main.readsKeyOf(record) || d.main.writerOf(record) == nil) {
			wait.need = d.main.convert(partition, record).need
			d.main.rows.Rollback()
		}
		if wait.need != nil && !slices.Contains(needs, wait.need) {
			needs = append(needs, wait.need)
		}
	}
	if needs == nil {
		return nil
	}
	if d.lookedAhead == nil || len(d.lookedAhead) == maxWriters {
		d.lookedAhead = map[position]bool{}
	}
	d.lookedAhead[at] = true
	return &schemasAhead{needs}
}
