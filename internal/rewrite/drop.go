package rewrite

import (
	"fmt"

	"github.com/icefence/icefence/control"
)

// dropDeleted leaves out the rows that the task's snapshot deletes from the groups' inputs. No delete file applies to a
// new file, so those rows would otherwise come back.
func (j *job) dropDeleted(groups []control.RewriteGroup) error {
	paths := control.WithDeletes(groups)
	if len(paths) == 0 {
		return nil
	}
	table, err := j.Tables.PinHead(j.ctx, j.task.Table, j.task.SnapshotID)
	if err != nil {
		return err
	}
	deleted, err := table.DeletedPositions(j.ctx, j.task.SnapshotID, paths)
	if err != nil {
		return fmt.Errorf("read the inputs' deletes: %w", err)
	}
	for path, positions := range deleted {
		if chosen := j.dropped[path]; chosen != nil {
			positions.Or(chosen)
		}
		j.dropped[path] = positions
	}
	return nil
}
