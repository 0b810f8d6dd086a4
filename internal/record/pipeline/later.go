package pipeline

import (
	"cmp"
	"errors"
	"slices"

	"github.com/icefence/icefence/internal/record/route"
)

// fewTables is up to how many tables each schema change routes all the records that it may look at.
const fewTables = 16

// routedAhead says which tables some of a partition's records name. Without it, a batch that creates or changes many
// tables would be routed once for each of them.
type routedAhead struct {
	// first and last are the offsets that byTable covers.
	first, last int64
	byTable     map[string][]int64
}

// laterFor returns the records after the first that a schema change of d should route. All that go to d are among them.
func (p *Pipeline) laterFor(d *destination, partition int32, records []Record) (later []*Record) {
	records = records[:min(len(records), maxSampleRecords)]
	var ahead *routedAhead
	if len(p.destinations) > fewTables && p.redrive == nil {
		ahead = p.routeAhead(partition, records)
	}
	if ahead == nil {
		for i := 1; i < len(records); i++ {
			later = append(later, &records[i])
		}
		return later
	}
	for _, offset := range ahead.byTable[d.main.Name] {
		if i, found := indexOf(records, offset); found && i > 0 {
			later = append(later, &records[i])
		}
	}
	return later
}

func indexOf(records []Record, offset int64) (int, bool) {
	return slices.BinarySearchFunc(records, offset, func(r Record, at int64) int { return cmp.Compare(r.Offset, at) })
}

// routeAhead routes those of the records that it has not routed before. It returns nil if it cannot tell the tables of
// one of them yet.
func (p *Pipeline) routeAhead(partition int32, records []Record) *routedAhead {
	ahead, start := p.ahead[partition], records[0].Offset
	if ahead == nil || start < ahead.first || start > ahead.last {
		ahead = &routedAhead{first: start, last: start, byTable: map[string][]int64{}}
		p.ahead[partition] = ahead
	}
	for i, _ := indexOf(records, ahead.last+1); i < len(records); i++ {
		offset := records[i].Offset
		decision, err := p.route(&records[i])
		if listing, ok := errors.AsType[*route.Listing](err); ok && len(p.sources) == 1 {
			ahead.byTable[listing.Wanted] = append(ahead.byTable[listing.Wanted], offset)
		} else if err != nil && !errors.Is(err, route.ErrTombstone) {
			return nil
		}
		for _, choice := range decision.Choices {
			name := choice.Target.Settings.Table
			ahead.byTable[name] = append(ahead.byTable[name], offset)
		}
		ahead.last = offset
	}
	return ahead
}

// passed forgets what was routed ahead, once a partition's records up to an offset have been taken.
func (p *Pipeline) passed(partition int32, offset int64) {
	if ahead := p.ahead[partition]; ahead != nil && offset >= ahead.last {
		delete(p.ahead, partition)
	}
}
