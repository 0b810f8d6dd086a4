// Package replay works out how rows leave a table: those that a replay will read again, and the dead letters that a
// redrive has made rows of. It reads only manifests.
// Workers rewrite the files whose statistics do not show whether they stay or go.
package replay

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/icefence/icefence/control"
	"github.com/icefence/icefence/internal/catalog/deletes"
	"github.com/icefence/icefence/internal/catalog/fileio"
	"github.com/icefence/icefence/internal/catalog/snapshot"
	"github.com/icefence/icefence/internal/protocol/ledger"
)

const (
	// maxTasks bounds one batch of tasks.
	maxTasks = 64
	// A task takes files until it reaches one of these sizes. Small tasks spread over the workers.
	taskFiles = 100
	taskBytes = 128 << 20
	taskJSON  = 200 << 10
)

// Plan sorts the live data files of one snapshot by what a replay does to them.
type Plan struct {
	// Removed holds the paths of the files that leave the table.
	Removed map[string]bool

	meta table.Metadata
	// filter is nil in a redrive's plan.
	filter *control.RowFilter
	live   deletes.Files
	// undecided holds the files that may have rows on both sides of the cut.
	undecided deletes.Files
}

// NewPlan decides as many files as their statistics allow.
func NewPlan(ctx context.Context, stores fileio.Stores, meta table.Metadata, filter control.RowFilter) (*Plan, error) {
	p := &Plan{Removed: map[string]bool{}, meta: meta, filter: &filter, undecided: deletes.Files{}}
	head := meta.CurrentSnapshot()
	if head == nil {
		return p, nil
	}
	var err error
	p.live, err = deletes.LiveFiles(ctx, stores, meta, head.SnapshotID)
	if err != nil || len(p.live) == 0 {
		return p, err
	}
	rows, err := newCut(meta.CurrentSchema(), filter)
	if err != nil {
		return nil, fmt.Errorf("%w: %w; delete the rows with another engine, or load the topic into a new table",
			ledger.ErrBadFiles, err)
	}
	for path, task := range p.live {
		switch none, all := rows.byStatistics(task.File); {
		case none:
		case all:
			p.Removed[path] = true
		default:
			p.undecided[path] = task
		}
	}
	return p, nil
}

// IsLive reports whether the snapshot has a data file.
func (p *Plan) IsLive(path string) bool { return p.live[path].File != nil }

// Match notes the inputs that a finished task left unchanged, and returns the files that its outputs would replace. It
// returns none if the result is outdated: an input has left the table, has other deletes or row ids, or has been
// decided already.
func (p *Plan) Match(result ledger.Rewrite) (replaced []iceberg.DataFile) {
	if result.Task.UUID != p.meta.TableUUID().String() || !reflect.DeepEqual(result.Task.Filter, p.filter) {
		return nil
	}
	outdated := false
	for _, group := range result.Task.Groups {
		for _, input := range group.Inputs {
			task, found := p.undecided[input.Path]
			switch unchanged := slices.Contains(result.Unchanged, input.Path); {
			case !found || !reflect.DeepEqual(input, p.inputOf(task)):
				outdated = outdated || !unchanged
			case unchanged:
				delete(p.undecided, input.Path)
			default:
				replaced = append(replaced, task.File)
			}
		}
	}
	if outdated {
		return nil
	}
	return replaced
}

// Remove marks the files that [Plan.Match] returned as leaving the table.
func (p *Plan) Remove(replaced []iceberg.DataFile) {
	for _, file := range replaced {
		delete(p.undecided, file.FilePath())
		p.Removed[file.FilePath()] = true
	}
}

// Tasks returns the next batch of tasks, which is empty once every file is decided. Each file is a group of its own,
// so that its rows keep their order and their neighbours.
func (p *Plan) Tasks(name string) ([]control.RewriteTask, error) {
	return p.tasks(name, slices.Sorted(maps.Keys(p.undecided)), maxTasks)
}

func (p *Plan) tasks(name string, paths []string, limit int) (tasks []control.RewriteTask, err error) {
	var groups []control.RewriteGroup
	var bytes, text int64
	for i := 0; i < len(paths) && len(tasks) < limit; i++ {
		file := p.undecided[paths[i]]
		group := control.RewriteGroup{SpecID: int(file.File.SpecID()), Inputs: []control.RewriteInput{p.inputOf(file)}}
		partition, known := snapshot.PartitionKey(file.File, snapshot.PartitionFields(p.meta, group.SpecID))
		if !known {
			return nil, fmt.Errorf("%w: the partition values of %.300q cannot be read; "+
				"delete the rows with another engine",
				ledger.ErrBadFiles, paths[i])
		}
		if err := json.Unmarshal([]byte(partition), &group.Partition); err != nil {
			return nil, err
		}
		groups = append(groups, group)
		bytes, text = bytes+file.File.FileSizeBytes(), text+int64(len(paths[i])+len(partition))
		if i == len(paths)-1 || len(groups) == taskFiles || bytes >= taskBytes || text >= taskJSON {
			tasks = append(tasks, control.RewriteTask{
				Table: name, UUID: p.meta.TableUUID().String(), SnapshotID: p.meta.CurrentSnapshot().SnapshotID,
				Groups: groups, Filter: p.filter,
			})
			groups, bytes, text = nil, 0, 0
		}
	}
	return tasks, nil
}

func (p *Plan) inputOf(task table.FileScanTask) control.RewriteInput {
	input := control.RewriteInput{Path: task.File.FilePath(), Rows: task.File.Count(), Bytes: task.File.FileSizeBytes()}
	input.Deletes = control.DigestOf(deletes.Paths(task))
	if p.meta.Version() >= 3 {
		input.Lineage = &control.Lineage{FirstRowID: task.FirstRowID}
		if task.DataSequenceNumber != nil {
			input.Lineage.Sequence = *task.DataSequenceNumber
		}
	}
	return input
}
