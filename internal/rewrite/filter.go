package rewrite

import (
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/datafile/scan"
	"github.com/icefence/icefence/internal/tablefmt"
)

// applyFilter finds the rows that the task leaves out, and returns the groups without the inputs that need no copy. It
// reads only the origin column. A file with no row to remove therefore stays as it is, even if icefence would be unable
// to copy it.
func (j *job) applyFilter() ([]control.RewriteGroup, error) {
	origin, err := tablefmt.FindOrigin(j.target.Schema)
	if err != nil {
		return nil, fmt.Errorf("the table %w", err)
	}
	projection, err := scan.Project(j.target.Table, origin.Topic.ID, origin.Partition.ID, origin.Offset.ID)
	if err != nil {
		return nil, err
	}
	for _, group := range j.task.Groups {
		for _, input := range group.Inputs {
			chosen := roaring64.New()
			err := j.read(j.inputOf(input, group), projection, func(b *scan.Batch) error {
				j.charge(b.Held)
				choose(b, origin, j.task.Filter, chosen)
				return nil
			})
			if err != nil {
				return nil, err
			}
			j.dropped[input.Path] = chosen
		}
	}
	return j.groupsToCopy(), nil
}

// groupsToCopy returns the task's groups without the inputs that lose no row, or all their rows.
func (j *job) groupsToCopy() (groups []control.RewriteGroup) {
	for _, group := range j.task.Groups {
		inputs := group.Inputs
		group.Inputs = nil
		for _, input := range inputs {
			switch chosen := j.dropped[input.Path]; {
			case chosen == nil || chosen.IsEmpty():
				j.unchanged = append(j.unchanged, input.Path)
			case int64(chosen.GetCardinality()) == input.Rows:
				j.removed += input.Rows
			default:
				group.Inputs = append(group.Inputs, input)
			}
		}
		groups = append(groups, group)
	}
	return groups
}

// choose adds to chosen the positions of the rows that pass the filter. A row with no origin is another writer's, and
// is never chosen.
func choose(b *scan.Batch, origin tablefmt.Origin, filter *control.RowFilter, chosen *roaring64.Bitmap) {
	topics, partitions, offsets := b.Cursor(origin.Topic.ID), b.Cursor(origin.Partition.ID), b.Cursor(origin.Offset.ID)
	for row := range b.Rows {
		topic, hasTopic := topics.Next()
		partition, hasPartition := partitions.Next()
		offset, hasOffset := offsets.Next()
		from, named := filter.From[int32(partition.Num)]
		if hasTopic && hasPartition && hasOffset && named && offset.Num >= from && string(topic.Bytes) == filter.Topic {
			chosen.Add(uint64(b.Position) + uint64(row))
		}
	}
}
